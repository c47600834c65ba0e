// A student's Room tab: the nickname, the two rounds, and the board. See tabs/room.py.
/** @import { Panel, PageState } from "./types.js" */

import { button, cardsOf, inlineForm, liveBox, liveLists, shownIf, statusLine } from "./board.js";
import { keep, kept } from "./kept.js";
import { handInParts, isStudent, perform } from "./room.js";
import { store } from "./state.js";
import { box, make } from "./viewer.js";

const WELCOME =
  "You have joined the class. This page follows the lessons, and the class sees only how many " +
  "chose each answer. A nickname is optional, and is shown on the projector.";

const isAt =
  (step = "") =>
  (/** @type {PageState} */ { panels }) =>
    panels.room?.step === step;

/** @type {Panel} */
export function challenge({ options }) {
  const words = liveBox(
    "",
    ({ panels }) => (panels.challenge?.rules ? [panels.room?.title, panels.challenge.rules] : []),
    ([title = "Welcome", text = WELCOME]) => [make("h2", {}, title), make("p", {}, text)],
  );
  const setUp = () => (location.hash = store.get().panels.challenge?.link ?? "");
  const hiding = shownIf(
    isAt("hide"),
    "diet-round",
    box("", button("Set it up in the Unlearn tab", setUp)),
    liveLists(({ panels }) => (panels.entryRuns ? [panels.entryRuns] : [])),
    box("diet-buttons", ...handInParts()),
  );
  const attempt = (/** @type {PageState} */ { panels }) => panels.attempt;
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

/** @param {number} maxLength */
function nicknameForm(maxLength) {
  const labels = { ariaLabel: "Nickname", placeholder: "Nickname, if you like" };
  const field = drafted("nickname", make("input", { type: "text", maxLength, ...labels }));
  const saved = liveBox(
    "",
    ({ panels }) => panels.room?.nickname,
    (nickname) => (nickname ? [`You are “${nickname}”.`] : []),
  );
  const save = make("button", {}, "Save");
  return inlineForm(() => perform("rename", { nickname: field.value }), field, save, saved);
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
  const labels = { ariaLabel: "Query", placeholder: "A name, or a description" };
  const query = drafted("query", make("input", { type: "search", ...labels }));
  const search = () => perform("attempt", { entry_id: target.value, typed: query.value });
  return inlineForm(search, target, query, make("button", {}, "Search"));
}
