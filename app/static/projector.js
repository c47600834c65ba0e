// The instructor's Room tab, for a projector. See room/views.py.
/** @import { Panel, Projector, State } from "./types.js" */

import { cardsOf, following, listOf, shownIf, statusLine } from "./board.js";
import { kept } from "./kept.js";
import { order, tallyBars } from "./room.js";
import { store } from "./state.js";
import { actionButton, box, lessonPlayer, lessonText, make, mayMove, setText } from "./viewer.js";

const END = "End the class? Its tallies and its board are deleted, so download them first.";

/** @param {State} state @returns {Partial<Projector>} */
const shown = ({ panels }) => (panels.room?.isInstructor && panels.projector) || {};
const button = (label = "", onclick = () => {}) => make("button", { onclick }, label);

/** @type {Panel} */
export function projector({ options }) {
  if (!kept.key) return [];
  const { question, figures } = lesson(options.start);
  const rules = following(
    "diet-rules",
    ({ panels }) => (panels.challenge?.rules ? [panels.room?.title, panels.challenge.rules] : []),
    ([title, text]) => (title && text ? [make("h2", {}, title), make("p", {}, text)] : []),
  );
  const lists = following(
    "diet-lists",
    (state) => shown(state).lists,
    (own = []) => own.map((each) => listOf(each)),
  );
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
  const row = following(
    "diet-switcher diet-plan",
    (state) => shown(state).steps,
    (own = []) =>
      own.map(([step, title]) =>
        make("button", { value: step, onclick: () => order("go_to", { step }) }, title),
      ),
  );
  store.watch(
    (state) => shown(state).step,
    (step) => {
      for (const each of row.querySelectorAll("button"))
        each.ariaPressed = String(each.value === step);
    },
  );
  return row;
}

function invitation() {
  const code = make("img", { alt: "QR code of the address to join" });
  const [address, present] = [make("p", { id: "join-address" }), make("p", { id: "present" })];
  const warning = make("p", { className: "diet-warning" });
  store.watch(shown, (own) => {
    if (own.code && code.src !== own.code) code.src = own.code;
    setText(address, own.address?.replace(/\/$/, "") ?? "");
    setText(present, `${own.present} ${own.present === 1 ? "student is" : "students are"} here`);
    setText(warning, own.warning ?? "");
  });
  return box("diet-invitation", code, box("", address, present, warning));
}

/** @param {import("../../diet_core/course/static/types.js").PlaneStart} start */
function lesson(start) {
  /** @type {number[] | null} */
  let moved = null;
  let isAwaited = false;
  const player = lessonPlayer(start, (to) => (moved = to));
  const lessonIn = (/** @type {State} */ state) => shown(state).lesson;
  store.watch(
    (state) => [lessonIn(state)?.id, lessonIn(state)?.board],
    () => {
      const own = lessonIn(store.get());
      player.show(own, isAwaited && mayMove());
      if (isAwaited && own?.id) figures.scrollIntoView({ behavior: mayMove() ? "smooth" : "auto" });
      isAwaited = false;
    },
  );

  const step = () => shown(store.get()).step;
  const isRevealed = () => Boolean(shown(store.get()).tally);
  const reveal = button("", () => order("reveal", { lesson: step(), is_revealed: !isRevealed() }));
  const run = button("Run it", () => {
    isAwaited = true;
    order("run_lesson", { lesson: step(), moved });
  });
  const count = make("p", { id: "predicted", role: "status" });
  store.watch(shown, ({ predicted, tally }) => {
    setText(reveal, tally ? "Hide, and ask again" : "Reveal the predictions");
    setText(count, `${predicted} ${predicted === 1 ? "has" : "have"} predicted`);
  });
  const words = following(
    "",
    (state) => shown(state).words,
    (own) =>
      own ? [lessonText("diet-introduction", own.introduction), make("h2", {}, own.question)] : [],
  );
  const tally = following(
    "",
    (state) => shown(state).tally ?? { options: shown(state).words?.options },
    (own) => [tallyBars(own)],
  );
  const equation = following(
    "",
    (state) => shown(state).words?.equation,
    (own) => [
      make("details", {}, make("summary", {}, "The equation"), lessonText("diet-equation", own)),
    ],
  );
  const isLesson = (/** @type {State} */ state) => shown(state).words;
  const status = statusLine("lesson", lessonIn);
  const figures = shownIf(isLesson, "diet-shown-run", status, player.element, equation);
  const controls = box("diet-buttons", reveal, run, count);
  return { question: shownIf(isLesson, "diet-question", words, tally, controls), figures };
}

function ending() {
  const files = following(
    "diet-buttons",
    (state) => shown(state).files,
    (own = []) => own.map((each) => actionButton(each)),
  );
  const end = button("End the class", () => void (confirm(END) && order("end_class")));
  return box("diet-buttons diet-ending", files, end);
}
