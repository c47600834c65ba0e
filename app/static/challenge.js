// A student's Room tab: the nickname, the two rounds, and the board. See tabs/room.py.
/** @import { Panel, State } from "./types.js" */

import { cardsOf, following, listOf, shownIf, statusLine } from "./board.js";
import { keep, kept } from "./kept.js";
import { handInParts, isStudent, order } from "./room.js";
import { store } from "./state.js";
import { box, make } from "./viewer.js";

const WELCOME =
  "You have joined the class. This page follows the lessons, and the class sees only how many " +
  "chose each answer. A nickname is optional, and is shown on the projector.";

const isAt =
  (step = "") =>
  (/** @type {State} */ { panels }) =>
    panels.room?.step === step;

/** @type {Panel} */
export function challenge({ options }) {
  const words = following(
    "",
    ({ panels }) => (panels.challenge?.rules ? [panels.room?.title, panels.challenge.rules] : []),
    ([title = "Welcome", text = WELCOME]) => [make("h2", {}, title), make("p", {}, text)],
  );
  const setUp = () => (location.hash = store.get().panels.challenge?.link ?? "");
  const hiding = shownIf(
    isAt("hide"),
    "diet-round",
    box("", make("button", { onclick: setUp }, "Set it up in the Unlearn tab")),
    following(
      "diet-lists",
      ({ panels }) => panels.runs,
      (runs) => (runs ? [listOf(runs)] : []),
    ),
    box("diet-buttons", ...handInParts()),
  );
  const attempt = (/** @type {State} */ { panels }) => panels.attempt;
  const finding = shownIf(
    isAt("find"),
    "diet-round",
    attemptForm(),
    statusLine("attempt", attempt, "attempt-status"),
    cardsOf(attempt),
  );
  const board = cardsOf((state) => (isStudent(state) ? state.panels.challenge : undefined));
  const nickname = nicknameForm(options.nicknameLength);
  return [shownIf(isStudent, "diet-challenge", words, hiding, finding, nickname, board)];
}

/**
 * Returns a control whose value outlives a reload.
 * @template {HTMLInputElement | HTMLSelectElement} Field @param {string} name @param {Field} field
 */
function drafted(name, field) {
  field.value = kept.drafts?.[name] ?? "";
  field.oninput = () => keep({ drafts: { ...kept.drafts, [name]: field.value } });
  return field;
}

/** @param {() => void} onSubmit @param {Node[]} parts */
function form(onSubmit, ...parts) {
  const element = make("form", { className: "diet-search" }, ...parts);
  element.onsubmit = (event) => {
    event.preventDefault();
    onSubmit();
  };
  return element;
}

/** @param {number} maxLength */
function nicknameForm(maxLength) {
  const own = {
    type: "text",
    maxLength,
    ariaLabel: "Nickname",
    placeholder: "Nickname, if you like",
  };
  const field = drafted("nickname", make("input", own));
  const saved = following(
    "",
    ({ panels }) => panels.room?.nickname,
    (nickname) => (nickname ? [`You are “${nickname}”.`] : []),
  );
  const save = make("button", {}, "Save");
  return form(() => order("rename", { nickname: field.value }), field, save, saved);
}

function attemptForm() {
  const target = drafted("target", make("select", { ariaLabel: "Edit" }));
  const targets = () => store.get().panels.challenge?.targets ?? [];
  store.watch(
    () => JSON.stringify(targets()),
    () => {
      const option = (/** @type {{id: string, label: string}} */ { id, label }) =>
        make("option", { value: id, selected: id === kept.drafts?.target }, label);
      target.replaceChildren(...targets().map(option));
    },
  );
  const own = { type: "search", ariaLabel: "Query", placeholder: "A name, or a description" };
  const query = drafted("query", make("input", own));
  const search = () => order("attempt", { entry_id: target.value, typed: query.value });
  return form(search, target, query, make("button", {}, "Search"));
}
