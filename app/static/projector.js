// The instructor's Room tab, for a projector. See tabs/room.py.
/** @import { Panel, Projector, PageState } from "./types.js" */

import { button, cardsOf, liveBox, liveButtons, liveLists, shownIf, statusLine } from "./board.js";
import { kept } from "./kept.js";
import { perform, tallyBars } from "./room.js";
import { store } from "./state.js";
import { box, lessonPlayer, lessonText, make, mayMove, setText } from "./viewer.js";

const END = "End the class? Its tallies and its board are deleted, so download them first.";

/** @param {PageState} state @returns {Partial<Projector>} */
const shown = ({ panels }) => (panels.room?.isInstructor && panels.projector) || {};
const heading = (text = "") => make("h2", {}, text);

/** @type {Panel} */
export function projector({ options }) {
  if (!kept.key) return [];
  const { question, figures } = lesson(options.start);
  const rules = liveBox(
    "diet-rules",
    ({ panels }) => (panels.challenge?.rules ? [panels.room?.title, panels.challenge.rules] : []),
    ([title, text]) => (title && text ? [heading(title), make("p", {}, text)] : []),
  );
  const lists = liveLists((state) => shown(state).lists);
  const board = cardsOf((state) => (shown(state).words ? undefined : state.panels.challenge));
  const element = shownIf(
    (state) => shown(state).step,
    "diet-projector",
    steps(),
    box("diet-spoken", question, rules, lists),
    invitation(),
    figures,
    board,
    ending(),
  );
  store.watch(
    (state) => shown(state).step,
    (step) => {
      element.dataset.step = step;
      if (step) scrollTo(0, 0);
    },
  );
  return [element];
}

function steps() {
  const row = liveBox(
    "diet-switcher diet-plan",
    (state) => shown(state).steps,
    (plan = []) =>
      plan.map(([step, title]) =>
        make("button", { value: step, onclick: () => perform("go_to", { step }) }, title),
      ),
  );
  store.watch(
    (state) => shown(state).step,
    (step) => {
      for (const stepButton of row.querySelectorAll("button"))
        stepButton.ariaPressed = String(stepButton.value === step);
    },
  );
  return row;
}

function invitation() {
  const code = make("img", { alt: "QR code of the address to join" });
  const [address, present] = [make("p", { id: "join-address" }), make("p", { id: "present" })];
  const warning = make("p", { className: "diet-warning" });
  store.watch(shown, (view) => {
    if (view.code && code.src !== view.code) code.src = view.code;
    setText(address, view.address?.replace(/\/$/, "") ?? "");
    setText(present, `${view.present} ${view.present === 1 ? "student is" : "students are"} here`);
    setText(warning, view.warning ?? "");
  });
  return box("diet-invitation", code, box("", address, present, warning));
}

/** @param {import("../../diet_core/course/static/types.js").PlaneStart} start */
function lesson(start) {
  /** @type {number[] | null} */
  let moved = null;
  let isAwaited = false;
  const player = lessonPlayer(start, (to) => (moved = to));
  const lessonIn = (/** @type {PageState} */ state) => shown(state).lesson;
  store.watch(
    (state) => [lessonIn(state)?.id, lessonIn(state)?.board],
    () => {
      const next = lessonIn(store.get());
      player.show(next, isAwaited && mayMove());
      const behavior = mayMove() ? "smooth" : "auto";
      if (isAwaited && next?.id) figures.scrollIntoView({ behavior });
      isAwaited = false;
    },
  );

  const step = () => shown(store.get()).step;
  const isRevealed = () => Boolean(shown(store.get()).tally);
  const toggle = () => perform(isRevealed() ? "ask_again" : "reveal", { lesson: step() });
  const reveal = button("", toggle);
  const run = button("Run it", () => {
    isAwaited = true;
    perform("run_lesson", { lesson: step(), moved });
  });
  const count = make("p", { id: "predicted", role: "status" });
  store.watch(shown, ({ predicted, tally }) => {
    setText(reveal, tally ? "Hide, and ask again" : "Reveal the predictions");
    setText(count, `${predicted} ${predicted === 1 ? "has" : "have"} predicted`);
  });
  const words = liveBox(
    "",
    (state) => shown(state).words,
    (text) =>
      text ? [lessonText("diet-introduction", text.introduction), heading(text.question)] : [],
  );
  const tally = liveBox(
    "",
    (state) => shown(state).tally ?? { options: shown(state).words?.options },
    (counts) => [tallyBars(counts)],
  );
  const equation = liveBox(
    "",
    (state) => shown(state).words?.equation,
    (html) => [
      make("details", {}, make("summary", {}, "The equation"), lessonText("diet-equation", html)),
    ],
  );
  const isLesson = (/** @type {PageState} */ state) => shown(state).words;
  const status = statusLine("lesson", lessonIn);
  const figures = shownIf(isLesson, "diet-shown-run", status, player.element, equation);
  const controls = box("diet-buttons", reveal, run, count);
  return { question: shownIf(isLesson, "diet-question", words, tally, controls), figures };
}

function ending() {
  const files = liveButtons((state) => shown(state).files);
  const end = button("End the class", () => void (confirm(END) && perform("end_class")));
  return box("diet-buttons diet-ending", files, end);
}
