// Elements that keep up with the store, such as a job's status line and its board (the cards that
// show its result). See serving/state.py.
/** @import { Board, List, PageState } from "./types.js" */

import { act } from "./api.js";
import { isActive, statusOf } from "./phases.js";
import { store } from "./state.js";
import { Deck, actionButton, box, make, setText } from "./viewer.js";

/** @typedef {(state: PageState) => Board | undefined} BoardIn */

export const button = (label = "", onclick = () => {}) => make("button", { onclick }, label);

/** @param {(Node | string)[]} parts */
export const caption = (...parts) => make("p", { className: "diet-caption" }, ...parts);

/** @param {() => void} onSubmit @param {Node[]} parts */
export function inlineForm(onSubmit, ...parts) {
  const form = make("form", { className: "diet-search" }, ...parts);
  form.onsubmit = (event) => {
    event.preventDefault();
    onSubmit();
  };
  return form;
}

/**
 * Returns a box that is refilled only when the selected part of the state changes in content. That
 * keeps a dropdown open, and the focus on a button.
 * @template Part
 * @param {string} className @param {(state: PageState) => Part} select
 * @param {(part: Part) => (Node | string)[]} fill
 */
export function liveBox(className, select, fill) {
  const element = box(className);
  store.watch(
    (state) => JSON.stringify(select(state)),
    () => element.replaceChildren(...fill(select(store.get()))),
  );
  return element;
}

/**
 * Returns a box that is hidden unless the state says otherwise.
 * @param {(state: PageState) => unknown} isShown @param {string} className @param {(Node | string)[]} parts
 */
export function shownIf(isShown, className, ...parts) {
  const element = box(className, ...parts);
  store.watch(isShown, (shown) => (element.hidden = !shown));
  return element;
}

/** @param {(state: PageState) => Board["buttons"]} select */
export const liveButtons = (select) =>
  liveBox("diet-buttons", select, (buttons = []) => buttons.map((spec) => actionButton(spec)));

/** @param {(state: PageState) => Board["lists"]} select */
export const liveLists = (select) =>
  liveBox("diet-lists", select, (lists = []) => lists.map((list) => listOf(list)));

/** Returns a dropdown that sends its action when it changes. @param {List} list */
export function listOf({ label, options, value, action, arguments: args }, disabled = false) {
  const listed = options.map((option) => make("option", { value: option.id }, option.label));
  const select = Object.assign(make("select", { disabled }, ...listed), { value });
  select.onchange = async () => {
    if (!(await act({ action, arguments: { ...args, value: select.value } }))) select.value = value;
  };
  return make("label", { className: "diet-choice" }, make("span", {}, label), select);
}

/** @param {string} kind @param {BoardIn} boardIn */
export function statusLine(kind, boardIn, id = "") {
  const text = make("p", { role: "status", ...(id && { id }) });
  const bar = make("progress", { max: 1, ariaLabel: "Progress" });
  const stop = liveBox(
    "",
    (state) => boardIn(state)?.stop,
    (spec) => (spec ? [actionButton(spec)] : []),
  );
  // A press that is refused while a job is under way is reported beside that job's status.
  const refusal = make("p", { className: "diet-warning", role: "alert" });
  const element = box("diet-status", text, bar, stop, refusal);
  store.watch(
    (state) => state,
    (state) => {
      const board = boardIn(state);
      const status = statusOf(state, kind, board);
      setText(text, status.text);
      text.className = status.state === "failed" ? "diet-warning" : "";
      // Always set a value: an indeterminate bar's animation would take a core from the model.
      Object.assign(bar, { hidden: !isActive({ status }), value: status.progress ?? 0 });
      setText(refusal, board?.aside ?? "");
      refusal.hidden = !refusal.textContent;
    },
  );
  // On a phone, or under open settings, the button is far from the figures that it starts.
  store.watch(
    ({ pressed }) => pressed === kind,
    (isPressed) => {
      const { top } = element.getBoundingClientRect();
      if (isPressed && (top < 0 || top > 0.7 * innerHeight))
        element.scrollIntoView({ behavior: "smooth" });
    },
  );
  return element;
}

/** Old cards stay, marked as busy, until a new job has results. @param {BoardIn} boardIn */
export function cardsOf(boardIn) {
  const deck = new Deck();
  store.watch(
    (state) => boardIn(state)?.board,
    (board) => deck.show(board?.cards, board?.thumbnails),
  );
  store.watch(
    (state) => boardIn(state)?.isOutdated,
    (isOutdated) => (deck.element.ariaBusy = String(Boolean(isOutdated))),
  );
  return deck.element;
}

/** @param {string} kind @param {BoardIn} boardIn */
export function boardOf(kind, boardIn) {
  return [
    liveLists((state) => boardIn(state)?.lists),
    statusLine(kind, boardIn),
    liveButtons((state) => boardIn(state)?.buttons),
    cardsOf(boardIn),
  ];
}
