// Which epoch is on show. A quick run computes too fast to follow, so its epochs are played.
/** @import { Playback, PlaybackEvent, Store, ViewerState } from "./types.js" */

export const PACES = { Slow: 15, Normal: 6, Fast: 2 }; // seconds for a whole run
const MIN_EPOCHS_EXPECTED = 8;
const FRAME_MS = 30;

/** @type {Playback} */
export const AT_REST = {
  mode: "following",
  clock: 0,
  last: 0,
  isComplete: false,
  hasEnded: false,
  seconds: PACES.Normal,
};

export const mayMove = () => !matchMedia("(prefers-reduced-motion: reduce)").matches;

/** @param {Playback} playback */
export const isAtEnd = ({ isComplete, clock, last }) => isComplete && clock >= last;

/** @param {Playback} playback @param {PlaybackEvent} event @returns {Playback} */
export function advance(playback, event) {
  const next = { ...playback, ...changeBy(playback, event) };
  if (next.mode === "following") next.clock = next.last;
  return isAtEnd(next) ? { ...next, mode: "paused", hasEnded: true } : next;
}

/** @param {Playback} playback @param {PlaybackEvent} event @returns {Partial<Playback>} */
function changeBy(playback, event) {
  const { mode, clock, last, isComplete, seconds } = playback;
  switch (event.type) {
    case "begin":
      return { ...AT_REST, seconds, mode: event.isPlayed ? "playing" : "following" };
    case "extend":
      return { last: event.last, isComplete: event.isComplete };
    case "seek":
      return { mode: "paused", clock: event.clock };
    case "pace":
      return { seconds: event.seconds };
    case "skip":
      return { mode: "following" };
    case "toggle":
      if (mode !== "paused") return { mode: "paused", clock: Math.round(clock) };
      return { mode: "playing", clock: isAtEnd(playback) ? 0 : clock };
    case "tick": {
      const epochs = isComplete ? last : Math.max(last, MIN_EPOCHS_EXPECTED);
      return { clock: Math.min(last, clock + (epochs * event.seconds) / seconds) };
    }
  }
}

/**
 * Returns the function that sends events to one of the store's playbacks, and keeps it running.
 * @template {ViewerState} State @param {Store<State>} store @param {string} name
 */
export function playbackControl(store, name) {
  const send = (/** @type {PlaybackEvent} */ event) => {
    const { playbacks } = store.get();
    const change = { playbacks: { ...playbacks, [name]: advance(playbacks[name], event) } };
    store.update(/** @type {Partial<State>} */ (change));
  };
  let timer = 0;
  store.watch(
    ({ playbacks: { [name]: state } }) => state.mode === "playing" && state.clock < state.last,
    (isMoving) => {
      clearInterval(timer);
      let lastTick = performance.now();
      const tick = () => {
        const seconds = (performance.now() - lastTick) / 1000;
        lastTick = performance.now();
        send({ type: "tick", seconds });
      };
      // A timer, since animation frames stop in a tab that is out of sight.
      if (isMoving) timer = window.setInterval(tick, FRAME_MS);
    },
  );
  return send;
}
