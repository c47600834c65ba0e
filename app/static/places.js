// The address says which tab and lesson are open. The store and Gradio's tabs follow it.
/** @import { Place } from "./types.js" */

import { refresh } from "./api.js";
import { store } from "./state.js";

/** @param {Place} place */
export function addressOf({ tab, lesson }) {
  const fragment = { unlearn: "", learn: `#lesson=${lesson}` }[tab] ?? `#tab=${tab}`;
  return location.pathname + location.search + fragment;
}

/** @param {{tabs: string[], lessons: string[], oldNumbers: Record<string, string>}} known */
export function followAddress({ tabs, lessons, oldNumbers }) {
  const named = new URLSearchParams(location.hash.slice(1));
  const asked = named.get("lesson") ?? "";
  const lesson = lessons.find((name) => [asked, oldNumbers[asked]].includes(name));
  const tab = lesson ? "learn" : tabs.find((name) => name === named.get("tab"));
  goTo({ tab: tab ?? "unlearn", lesson: lesson ?? store.get().place.lesson });
}

/** Follows clicks on tabs and lessons. Gradio's own events may come too late, after Back. */
export function followChoices() {
  addEventListener("click", ({ target }) => {
    const tab = target instanceof Element && target.closest("#tabs [role=tab]");
    if (tab instanceof HTMLElement) navigate({ tab: tab.dataset.tabId });
  });
  addEventListener("change", ({ target }) => {
    if (target instanceof HTMLInputElement && target.closest("#lesson"))
      navigate({ lesson: target.value });
  });
}

/** Repeats the place's updates, since Gradio draws a tab's controls only once it opens. */
export const opened = () => store.update({ place: { ...store.get().place } });

/** The visitor chose a tab or a lesson. @param {Partial<Place>} change */
export function navigate(change) {
  const place = { ...store.get().place, ...change };
  if (addressOf(place) === addressOf(store.get().place)) return;
  history.pushState(null, "", addressOf(place));
  goTo(place);
}

/** Returns the updates of the tabs, the choice of lesson, and each lesson's controls. */
export function placeUpdates(/** @type {string[]} */ lessons) {
  const { tab, lesson } = store.get().place;
  const columns = lessons.map((name) => ({ __type__: "update", visible: name === lesson }));
  return [{ __type__: "update", selected: tab }, lesson, ...columns];
}

/** @param {Place} place */
function goTo(place) {
  store.update({ place });
  refresh();
}
