// Shows the recorded run for a chosen breed, method and λ. course/site.py lists the choices.
/** @import { Recording, SiteState, SiteStore } from "./types.js" */

import { box, make, switcher } from "../../../figures/static/dom.js";
import { mayMove, playbackControl } from "../../../figures/static/playback.js";
import { runPanel } from "../../../figures/static/run.js";
import { loadJson } from "./load.js";

/**
 * Returns the run that the URL's parameters name. A value that no remaining run has is ignored.
 * @param {Recording[]} runs @param {URLSearchParams} address
 */
function chosenRun(runs, address) {
  for (const control of Object.keys(runs[0].choice)) {
    const value = address.get(control);
    const matching = runs.filter(({ choice }) => choice[control] === value);
    runs = matching.length ? matching : runs;
  }
  return runs[0];
}

/**
 * @param {SiteStore} store @param {Recording[]} runs @param {(state: SiteState) => boolean} isOpen
 * @param {(showing: Promise<unknown>) => void} whenShown
 */
export function explorer(store, runs, isOpen, whenShown) {
  const chosen = (/** @type {SiteState} */ state) =>
    isOpen(state) && chosenRun(runs, state.address);
  const send = playbackControl(store, "run");
  const rows = Object.keys(runs[0].choice).map((control) => {
    const values = [...new Set(runs.map(({ choice }) => choice[control]).filter(Boolean))];
    values.sort((a, b) => Number(a) - Number(b) || 0);
    const { element, show } = switcher((value) => {
      const current = chosenRun(runs, store.get().address).choice;
      location.hash = String(new URLSearchParams({ ...current, [control]: value }));
    });
    const row = make("div", { role: "group", ariaLabel: control }, control, element);
    store.watch(chosen, (run) => {
      row.hidden = !run || !run.choice[control];
      show(values, run ? run.choice[control] : "");
    });
    return row;
  });
  const panel = runPanel(store, {
    run: ({ run }) => run,
    playback: ({ playbacks }) => playbacks.run,
    send,
  });
  const element = box("diet-explorer", box("diet-choices", ...rows), panel);

  /** @param {Recording} run */
  async function show(run) {
    const [view, thumbnails] = await Promise.all([run.view, run.thumbnails].map(loadJson));
    if (run !== chosen(store.get())) return;
    send({ type: "begin", isPlayed: Boolean(store.get().run) && mayMove() });
    store.update({ run: { view, thumbnails, badge: "Recording" } });
    send({ type: "extend", last: view.lastEpoch, isComplete: true });
  }
  store.watch(chosen, (run) => {
    element.hidden = !run;
    if (run) whenShown(show(run));
  });
  return element;
}
