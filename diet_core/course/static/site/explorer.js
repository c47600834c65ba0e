// Recorded runs, chosen by breed, method and λ. See lessons/explorer.py.
/** @import { Recording, State, Store } from "./types.js" */

import { box, make, switcher } from "../../../figures/static/dom.js";
import { mayMove, playbackControl } from "../../../figures/static/playback.js";
import { runPanel } from "../../../figures/static/run.js";
import { loadJson } from "./load.js";

/**
 * Returns the run that an address names. Each question narrows the runs, if it can.
 * @param {Recording[]} runs @param {URLSearchParams} address
 */
function chosenRun(runs, address) {
  for (const question of Object.keys(runs[0].choice)) {
    const answer = address.get(question);
    const matching = runs.filter(({ choice }) => choice[question] === answer);
    runs = matching.length ? matching : runs;
  }
  return runs[0];
}

/**
 * @param {Store} store @param {Recording[]} runs @param {(state: State) => boolean} isOpen
 * @param {(showing: Promise<unknown>) => void} whenShown
 */
export function explorer(store, runs, isOpen, whenShown) {
  const chosen = (/** @type {State} */ state) => isOpen(state) && chosenRun(runs, state.address);
  const send = playbackControl(store, "run");
  const rows = Object.keys(runs[0].choice).map((question) => {
    const answers = [...new Set(runs.map(({ choice }) => choice[question]).filter(Boolean))];
    answers.sort((a, b) => Number(a) - Number(b) || 0);
    const { element, show } = switcher((answer) => {
      const now = chosenRun(runs, store.get().address).choice;
      location.hash = String(new URLSearchParams({ ...now, [question]: answer }));
    });
    const row = make("div", { role: "group", ariaLabel: question }, question, element);
    store.watch(chosen, (run) => {
      row.hidden = !run || !run.choice[question];
      show(answers, run ? run.choice[question] : "");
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
