// Pure functions that work out the status lines and the playbacks (animations) from the state.
/** @import { Board, Panels, PageState, Status } from "./types.js" */

import { advance, lastMoment } from "./viewer.js";

export const NO_ANSWER =
  "The server does not answer. Your work is safe, and the page keeps trying…";

/** @param {Board | undefined} board */
export const isActive = (board) => ["waiting", "running"].includes(board?.status?.state ?? "");

/** @param {PageState} state @param {string} kind @param {Board | undefined} board @returns {Status} */
export function statusOf({ connection, pressed, playbacks }, kind, board) {
  const isAwaited = pressed === kind || isActive(board);
  if (connection !== "online" && isAwaited) return { state: "failed", text: NO_ANSWER };
  if (pressed === kind) return { state: "waiting", text: "Starting…" };
  if (board?.refusal) return { state: "failed", text: board.refusal };
  const status = board?.status ?? { state: "idle", text: "" };
  const { mode, hasEnded, clock, last } = playbacks[kind] ?? {};
  // A run is announced as finished only once it has been played.
  if (kind !== "run" || status.state !== "done" || mode !== "playing" || hasEnded) return status;
  const text = status.text.replace(/^\w+:/, "Playing");
  return { state: "running", text, progress: clock / (last || 1) };
}

/** Returns the run and the lesson that the two playbacks animate. @param {Panels} panels */
function played({ run: stage, lesson }) {
  return {
    run: { ...stage?.run, last: stage?.run.view.lastEpoch, isComplete: stage?.phase !== "live" },
    lesson: { id: lesson?.id, isNew: true, last: lastMoment(lesson?.board), isComplete: true },
  };
}

/**
 * Returns the playbacks once these panels have arrived. Only a result that this page was waiting
 * for is played. Any other is shown at its end.
 * @param {PageState} state @param {Panels} panels @param {boolean} mayMove
 */
export function playbacksWith(state, panels, mayMove) {
  const [before, now] = [played(state.panels), played(panels)];
  const playbacks = { ...state.playbacks };
  for (const kind of /** @type {const} */ (["run", "lesson"])) {
    const { id, isNew, last = 0, isComplete } = now[kind];
    const wasAwaited = state.pressed === kind || isActive(state.panels[kind]);
    const isPlayed = Boolean(isNew) && wasAwaited && mayMove;
    if (id !== before[kind].id)
      playbacks[kind] = advance(playbacks[kind], { type: "begin", isPlayed });
    playbacks[kind] = advance(playbacks[kind], { type: "extend", last, isComplete });
  }
  return playbacks;
}
