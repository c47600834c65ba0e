// The browser's side of Gradio's events. See tabs/page.py and tabs/arrival.py.
/** @import { Message, Place } from "./types.js" */

import { refresh } from "./api.js";
import { keep, kept, randomId } from "./kept.js";
import { store } from "./state.js";

/** @typedef {{saved?: object, fragment?: string}} Arrival */

/** @type {Arrival} What the next arrival fills in. */
let coming = { saved: kept.form, fragment: location.hash };
/** @type {"restoring" | "navigating" | "settled"} */
let phase = "restoring";
let startArrival = () => {};
/** @type {object | undefined} */
let formBeforeLink;

/** Puts the visitor into the first of an event's inputs. @param {unknown[]} values */
export const send = ([, ...values], more = {}) => [{ visitor: kept.id, ...more }, ...values];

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

/** @param {() => void} trigger starts Gradio's event */
export function listenForArrivals(trigger) {
  startArrival = trigger;
  addEventListener("hashchange", () => arrive({ fragment: location.hash }));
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
    ({ upload }) => upload,
    () => arrive({}),
  );
}

/** Has the server fill the form in, and say where to go. @param {Arrival} arrival */
export function arrive(arrival) {
  coming = { ...coming, ...arrival };
  startArrival();
}

export const undoLink = () => arrive({ saved: formBeforeLink });

/** @param {unknown[]} values */
export function sendArrival(values) {
  const arrival = { ...coming, tab: store.get().place.tab, turn: randomId() };
  if (coming.fragment !== undefined) formBeforeLink = kept.form;
  if (coming.fragment !== undefined && phase === "settled") phase = "navigating";
  coming = {};
  return send(values, arrival);
}

/** @param {string[]} names @param {any[]} values the form's, and then the server's answer */
export function arrived(names, values) {
  /** @type {Message & {turn?: string, place?: Place}} */
  const { turn, place, text, warning } = values.at(-1) ?? {};
  if (!turn) return;
  phase = "settled";
  saveForm(names, values);
  if (text || warning)
    store.update({ message: { text, warning, canUndo: Boolean(text && formBeforeLink) } });
  if (!place) return;
  // A link leaves the history, or a reload would fill it in again.
  history.replaceState(null, "", addressOf(place));
  goTo(place);
}

/** @param {string[]} names @param {unknown[]} values */
export function saveForm(names, values) {
  // Until the saved form is back, the controls hold their defaults.
  if (phase !== "restoring")
    keep({ form: Object.fromEntries(names.map((name, place) => [name, values[place]])) });
}

/** The visitor chose a tab or a lesson. @param {string} tab @param {string} lesson */
export function moved(tab, lesson) {
  const address = addressOf({ tab, lesson });
  const isNew = new URL(address, location.href).href !== location.href;
  if (isNew && phase === "settled") history.pushState(null, "", address);
  goTo({ tab, lesson });
}

/** @param {Place} place */
function goTo(place) {
  store.update({ place });
  refresh();
}

/** @param {Place} place */
function addressOf({ tab, lesson }) {
  const fragment = { unlearn: "", learn: `#lesson=${lesson}` }[tab] ?? `#tab=${tab}`;
  return location.pathname + location.search + fragment;
}
