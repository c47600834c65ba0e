// The browser's side of Gradio's events. See tabs/page.py and tabs/arrival.py.
/** @import { Message, Shell } from "./types.js" */

import { refresh } from "./api.js";
import { keep, kept, randomId } from "./kept.js";
import { addressOf, followAddress, followChoices } from "./places.js";
import { store } from "./state.js";

/**
 * @typedef {object} Arrival
 * @property {object} [saved] values for the form
 * @property {string} [fragment] a link
 * @property {boolean} [isFromLesson]
 * @property {boolean} [isFresh] the page has just loaded
 * @property {boolean} [isWanted]
 */

/** @type {Arrival} What the next arrival fills in. */
let coming = { saved: kept.form, fragment: location.hash, isFresh: true };
let isFormBack = false;
let startArrival = () => {};
/** @type {object | undefined} */
let formBeforeLink;

/** Puts the visitor into the first of an event's inputs. @param {unknown[]} values */
export function send([, ...values], more = {}) {
  // Until the form is back, no tab should start work on the controls' defaults.
  const tab = isFormBack ? store.get().place.tab : "";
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
  // The form follows the visitor's pictures, also if they came or went while it was not looking.
  store.watch(
    ({ upload, sessions }) => [upload, sessions],
    () => arrive({}),
  );
}

/** Has the server fill the form in. @param {Arrival} arrival */
export function arrive(arrival) {
  coming = { ...coming, ...arrival, isWanted: true };
  if (isFormBack || coming.isFresh) startArrival(); // never two at once on the controls' defaults
}

export const undoLink = () => arrive({ saved: formBeforeLink });

/** @param {unknown[]} values */
export function sendArrival(values) {
  const arrival = { ...coming, tab: store.get().place.tab, turn: randomId() };
  if (coming.fragment !== undefined) formBeforeLink = kept.form;
  coming = {};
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
  isFormBack = true;
  if (coming.isWanted) startArrival();
  saveForm(names, values);
  if (text || warning)
    store.update({ message: { text, warning, canUndo: Boolean(text && formBeforeLink) } });
  // A link leaves the history, or a reload would fill it in again.
  if (fragment === location.hash) history.replaceState(null, "", addressOf(store.get().place));
}

/** @param {string[]} names @param {unknown[]} values */
export function saveForm(names, values) {
  // Until the saved form is back, the controls hold their defaults.
  if (isFormBack)
    keep({ form: Object.fromEntries(names.map((name, place) => [name, values[place]])) });
}
