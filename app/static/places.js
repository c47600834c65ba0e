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

/** Not through Gradio's events, which may come after the visitor has pressed Back. */
export function followChoices() {
  addEventListener("click", ({ target }) => {
    const tab = target instanceof Element && target.closest("#tabs [role=tab]");
    if (tab instanceof HTMLElement) moved({ tab: tab.dataset.tabId });
  });
  addEventListener("change", ({ target }) => {
    if (target instanceof HTMLInputElement && target.closest("#lesson"))
      moved({ lesson: target.value });
  });
}

/** A tab draws its controls only as it opens, and has missed the updates so far. */
export const opened = () => store.update({ place: { ...store.get().place } });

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
