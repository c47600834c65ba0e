// The address says which tab and lesson are open. The store and Gradio's tabs follow it.
/** @import { Place } from "./types.js" */

import { refresh } from "./api.js";
import { store } from "./state.js";

/** @param {Place} place */
export function addressOf({ tab, lesson }) {
  const fragment = { unlearn: "", learn: `#lesson=${lesson}` }[tab] ?? `#tab=${tab}`;
  return location.pathname + location.search + fragment;
}

/** @param {{tabs: string[], lessons: string[]}} known */
export function followAddress({ tabs, lessons }) {
  const named = new URLSearchParams(location.hash.slice(1));
  const lesson = lessons.find((each) => each === named.get("lesson"));
  const tab = lesson ? "learn" : tabs.find((each) => each === named.get("tab"));
  goTo({ tab: tab ?? "unlearn", lesson: lesson ?? store.get().place.lesson });
}

let isVisitorsChoice = false;

/** Only a visitor's choice of a tab comes with this, which does not say which tab it is. */
export const choosing = () => void (isVisitorsChoice = true);

/** Any tab that opens reports here, perhaps after the address has changed again. */
export function selected(tab = "") {
  if (isVisitorsChoice) moved({ tab });
  isVisitorsChoice = false;
  // A tab draws its controls only now, and has missed the updates so far.
  store.update({ place: { ...store.get().place } });
}

/** The visitor chose a tab or a lesson. @param {Partial<Place>} change */
export function moved(change) {
  const place = { ...store.get().place, ...change };
  if (addressOf(place) === addressOf(store.get().place)) return;
  history.pushState(null, "", addressOf(place));
  goTo(place);
}

/** Returns the updates of the tabs, the choice of lesson, and each lesson's controls. */
export function placed(lessons = 0) {
  const { tab, lesson } = store.get().place;
  const column = (/** @type {unknown} */ _, /** @type {number} */ index) => ({
    __type__: "update",
    visible: String(index + 1) === lesson,
  });
  return [
    { __type__: "update", selected: tab },
    lesson,
    ...Array.from({ length: lessons }, column),
  ];
}

/** @param {Place} place */
function goTo(place) {
  store.update({ place });
  refresh();
}
