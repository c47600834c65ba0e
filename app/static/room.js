// What a student sees of a live class outside the Room tab. See tabs/room.py.
/** @import { Panel, PageState, Tally } from "./types.js" */

import { act, postUntilAnswered, refresh } from "./api.js";
import { button, liveBox, shownIf } from "./board.js";
import { say } from "./events.js";
import { keep, kept } from "./kept.js";
import { joinClass } from "./member.js";
import { navigate } from "./places.js";
import { store } from "./state.js";
import { box, make } from "./viewer.js";

const WRONG_KEY = "That is not this class's key. Use the address that the server printed last.";
const VOTE_AGAIN = "There is a new vote. Tap your answer, even if it is the same as before.";

export const isStudent = (/** @type {PageState} */ { panels }) =>
  panels.room?.isInstructor === false;

/** Sends an action, after clearing any message about the previous one. */
export function perform(action = "", args = {}) {
  say({});
  return act({ action, arguments: args });
}

/** @param {string} step */
function follow(step) {
  keep({ followed: step });
  const isInRoom = ["join", "hide", "find"].includes(step);
  navigate(isInRoom ? { tab: "room" } : { tab: "learn", lesson: step });
}

/** @type {Panel} */
export function roomBar() {
  joinClass();
  refresh();
  const step = () => store.get().panels.room?.step ?? "";
  // Whoever opens a link wants what it names, until the class moves on.
  const cameForLink = !kept.followed && Boolean(location.hash);
  let isFirst = true;
  store.watch(
    (state) => isStudent(state) && step(),
    (now) => {
      if (!now) return;
      if (isFirst && kept.key) say({ warning: WRONG_KEY });
      if (kept.isOnOwn || (isFirst && cameForLink)) keep({ followed: now });
      else if (now !== kept.followed) queueMicrotask(() => follow(now));
      isFirst = false;
    },
  );
  const isFollowing = make("input", { type: "checkbox", checked: !kept.isOnOwn });
  isFollowing.onchange = () => {
    keep({ isOnOwn: !isFollowing.checked });
    if (isFollowing.checked) follow(step());
  };
  const where = liveBox(
    "",
    ({ panels }) => panels.room?.title ?? "",
    (title) => [
      "The class is at ",
      make("button", { className: "diet-link", onclick: () => follow(step()) }, title),
    ],
  );
  const handIn = shownIf(
    ({ panels, place }) => panels.room?.step === "hide" && place.tab === "unlearn",
    "diet-buttons",
    ...handInParts(),
  );
  const choice = make("label", {}, isFollowing, "Follow the class");
  return [shownIf(isStudent, "diet-room-bar", where, handIn, choice)];
}

export function handInParts() {
  const entry = liveBox(
    "",
    ({ panels }) => panels.room?.entry ?? "",
    (text) => [text],
  );
  entry.role = "status";
  return [button("Hand in the run on show", () => perform("hand_in")), entry];
}

let predicting = Promise.resolve(true);

/** One at a time, so that the last choice is the one that counts. */
function predict(lesson = "", option = "") {
  if (!isStudent(store.get())) return;
  say({});
  const request = { action: "predict", arguments: { lesson, option } };
  predicting = predicting.then(() => act(request, postUntilAnswered));
}

/** Under a lesson's question: what was counted, and the tally once it is revealed. @type {Panel} */
export function prediction({ options }) {
  // Not Gradio's event, which an option that is already ticked does not send.
  addEventListener("click", ({ target }) => {
    if (target instanceof HTMLInputElement && target.closest(`#prediction-${options.lesson}`))
      predict(options.lesson, target.value);
  });
  const counted = (/** @type {PageState} */ state) =>
    isStudent(state) && state.panels.room?.prediction.lesson === options.lesson
      ? { ...state.panels.room?.prediction, tally: state.panels.room?.tally }
      : { tally: null };
  const words = liveBox("diet-prediction", counted, ({ option, isAskedAgain, tally }) => [
    option ? make("p", {}, `Counted: “${option}”.`) : "",
    isAskedAgain && !option ? make("p", { className: "diet-warning" }, VOTE_AGAIN) : "",
    tally ? tallyBars(tally) : "",
  ]);
  words.role = "status";
  return [words];
}

/** Without counts, it lists the options. @param {Partial<Tally>} tally */
export function tallyBars({ options = [], counts, firstVote, answer }) {
  const total = counts?.reduce((sum, count) => sum + count, 0) || 1;
  const rows = options.map((option, index) => {
    const text = make("span", {}, option === answer ? `✓ ${option}` : option);
    const row = make("li", { className: option === answer ? "answer" : "" }, text);
    if (firstVote) row.append(make("small", {}, `first vote: ${firstVote[index]}`));
    if (counts) row.append(make("b", {}, String(counts[index])));
    row.style.setProperty("--share", `${(100 * (counts?.[index] ?? 0)) / total}%`);
    return row;
  });
  return box("diet-tally", make("ul", {}, ...rows));
}
