// A job's status line, and the board of cards that it makes. See serving/job_status.py.
/** @import { Board, List, State } from "./types.js" */

import { act } from "./api.js";
import { isActive, statusOf } from "./phases.js";
import { store } from "./state.js";
import { Deck, actionButton, box, make, setText } from "./viewer.js";

/** @typedef {(state: State) => Board | undefined} BoardIn */

/**
 * Returns a box that is filled again only when its part says something else. So a list stays open,
 * and a button keeps the focus.
 * @template Part
 * @param {string} className @param {(state: State) => Part} select
 * @param {(part: Part) => (Node | string)[]} fill
 */
export function following(className, select, fill) {
  const element = box(className);
  store.watch(
    (state) => JSON.stringify(select(state)),
    () => element.replaceChildren(...fill(select(store.get()))),
  );
  return element;
}

/**
 * Returns a box that is hidden unless the state says otherwise.
 * @param {(state: State) => unknown} isShown @param {string} className @param {(Node | string)[]} parts
 */
export function shownIf(isShown, className, ...parts) {
  const element = box(className, ...parts);
  store.watch(isShown, (own) => (element.hidden = !own));
  return element;
}

/** @param {List} list */
export function listOf({ label, options, value, action, arguments: given }, disabled = false) {
  const listed = options.map((each) => make("option", { value: each.id }, each.label));
  const select = Object.assign(make("select", { disabled }, ...listed), { value });
  select.onchange = async () => {
    if (!(await act({ action, arguments: { ...given, value: select.value } })))
      select.value = value;
  };
  return make("label", { className: "diet-choice" }, make("span", {}, label), select);
}

/** @param {string} kind @param {BoardIn} boardIn */
export function statusLine(kind, boardIn, id = "") {
  const text = make("p", { role: "status", ...(id && { id }) });
  const bar = make("progress", { max: 1, ariaLabel: "Progress" });
  const stop = following(
    "",
    (state) => boardIn(state)?.stop,
    (own) => (own ? [actionButton(own)] : []),
  );
  // A job that is under way outlives a press that is refused.
  const refusal = make("p", { className: "diet-warning", role: "alert" });
  const element = box("diet-status", text, bar, stop, refusal);
  store.watch(
    (state) => state,
    (state) => {
      const board = boardIn(state);
      const status = statusOf(state, kind, board);
      setText(text, status.text);
      text.className = status.state === "failed" ? "diet-warning" : "";
      // Never the browser's endless animation, which would take a core from the model.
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

/** What is on show stays until a new job has something, but is marked. @param {BoardIn} boardIn */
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
    following(
      "diet-lists",
      (state) => boardIn(state)?.lists,
      (lists = []) => lists.map((each) => listOf(each)),
    ),
    statusLine(kind, boardIn),
    following(
      "diet-buttons",
      (state) => boardIn(state)?.buttons,
      (own = []) => own.map((each) => actionButton(each)),
    ),
    cardsOf(boardIn),
  ];
}
