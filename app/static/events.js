// The browser's side of Gradio's events. See tabs/page.py and tabs/arrival.py.
/** @import { Message, Shell } from "./types.js" */

import { act, refresh } from "./api.js";
import { keep, kept, randomId } from "./kept.js";
import { addressOf, followAddress, followChoices } from "./places.js";
import { store } from "./state.js";

/**
 * @typedef {object} Arrival
 * @property {object} [saved] values for the form
 * @property {string} [fragment] a link
 * @property {string} [run] the id of the visitor's run that the link is of
 * @property {boolean} [isFromLesson]
 * @property {boolean} [isFresh] the page has just loaded
 * @property {boolean} [isRequested] `arrive` was called, and the arrival is not sent yet
 */

/** @type {Arrival} An arrival asks the server to fill in the form. */
let nextArrival = { saved: kept.form, fragment: location.hash, isFresh: true };
let isFormRestored = false;
let isArriving = false;
let savedForm = "";
let startArrival = () => {};
/** @type {object | undefined} */
let formBeforeLink;

/** Replaces an event's first input with the visitor's id and tab. @param {unknown[]} values */
export function send([, ...values], more = {}) {
  // Until the form is restored, no tab should start work on the controls' defaults.
  const tab = isFormRestored ? store.get().place.tab : "";
  return [{ visitor: kept.id, tab, ...more }, ...values];
}

/** @param {string} kind @param {unknown[]} values */
export function press(kind, values) {
  say({});
  store.update({ pressed: kind });
  if (!navigator.onLine) refresh();
  return send(values);
}

export async function pressed() {
  await refresh();
  store.update({ pressed: "" });
}

/** @param {Message} message */
export function say(message) {
  keep({ notice: undefined });
  store.update({ message });
}

/** @param {Shell} header whose events tabs/arrival.py handles */
export function connect({ trigger, options }) {
  startArrival = () => trigger("submit");
  followAddress(options);
  followChoices();
  store.watch(
    ({ place }) => place,
    () => trigger("select"),
  );
  addEventListener("hashchange", () => {
    const isFromLesson = store.get().place.tab === "learn";
    followAddress(options);
    const isLink = !location.href.endsWith(addressOf(store.get().place));
    if (isLink && location.hash) arrive({ fragment: location.hash, isFromLesson });
  });
  for (const name of ["online", "offline"]) addEventListener(name, refresh);
  // Gradio drops all events from a lost connection until it reloads. Typing is still kept.
  addEventListener("input", ({ target }) => {
    const isText = target instanceof HTMLTextAreaElement || target instanceof HTMLInputElement;
    const name = isText && !target.role && target.closest(".block[id]")?.id;
    if (!name || !kept.form || !(name in kept.form) || /radio|checkbox/.test(target.type)) return;
    const isNumber = /number|range/.test(target.type);
    keep({ form: { ...kept.form, [name]: isNumber ? parseFloat(target.value) : target.value } });
  });
  // Update the form whenever the visitor's upload appears or expires on the server.
  store.watch(
    ({ upload, sessions }) => [upload, sessions],
    () => arrive({}),
  );
}

/** Has the server fill the form in. @param {Arrival} arrival */
export function arrive(arrival) {
  nextArrival = { ...nextArrival, ...arrival, isRequested: true };
  // One at a time: the next would send values that are out of date, and overwrite the answer.
  if (!nextArrival.isFresh && (isArriving || !isFormRestored)) return;
  isArriving = true;
  startArrival();
}

export function arrivalEnded() {
  isArriving = false;
  if (nextArrival.isRequested) arrive({});
  refresh();
}

export const undoLink = () => arrive({ saved: formBeforeLink });

/** @param {unknown[]} values */
export function sendArrival(values) {
  const arrival = { ...nextArrival, tab: store.get().place.tab, turn: randomId() };
  if (nextArrival.fragment !== undefined) formBeforeLink = kept.form;
  nextArrival = {};
  return send(values, arrival);
}

/** @param {string[]} names @param {{updates: Record<string, object>} | null} answer */
export const updatesOf = (names, answer) =>
  names.map((name) => answer?.updates[name] ?? { __type__: "update" });

/** @param {string[]} names @param {any[]} values the form's, and then the server's answer */
export function arrived(names, values) {
  /** @type {Message & {turn?: string, fragment?: string}} */
  const { turn, fragment, text, warning } = values.at(-1) ?? {};
  if (!turn) return;
  isFormRestored = true;
  saveForm(names, values);
  if (text || warning)
    store.update({ message: { text, warning, canUndo: Boolean(text && formBeforeLink) } });
  // Remove the link from the address, or a reload would fill it in again.
  if (fragment === location.hash) history.replaceState(null, "", addressOf(store.get().place));
  arrivalEnded();
}

/** @param {string[]} names @param {unknown[]} values */
export function saveForm(names, values) {
  if (!isFormRestored) return; // until then, the controls hold their defaults
  const form = Object.fromEntries(names.map((name, index) => [name, values[index]]));
  const hasRefusal = Object.values(store.get().panels).some((board) => board?.refusal);
  if (hasRefusal && savedForm && savedForm !== JSON.stringify(form)) act({ action: "mended" });
  savedForm = JSON.stringify(form);
  keep({ form });
}
