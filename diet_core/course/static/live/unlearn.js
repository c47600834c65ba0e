// The Unlearn tab of the static site: it trains in the visitor's browser, and shows the run.
/** @import { Job, Model } from "./types.js" */
/** @import { ShownRun } from "../../../figures/static/types.js" */

import { box, make } from "../../../figures/static/dom.js";
import { AT_REST, mayMove, playbackControl } from "../../../figures/static/playback.js";
import { runPanel } from "../../../figures/static/run.js";
import { createStore } from "../../../figures/static/store.js";
import { unlearnForm } from "./form.js";
import { jobRunner, withSize } from "./jobs.js";
import { searchPanel } from "./search.js";
import { filesOfRun, prepare, train } from "./training.js";
import { ROUNDING, viewOf } from "./view.js";

const READY = "Ready. Press Unlearn, and the real model is trained on this device.";

/**
 * Until the first run, the tab shows a recording.
 * @param {Model} model @param {ShownRun} recording
 */
export function unlearnTab(model, recording) {
  const store = createStore({
    run: recording,
    playbacks: { run: AT_REST },
    section: "",
    isBusy: false,
  });
  const send = playbackControl(store, "run");
  send({ type: "extend", last: recording.view.lastEpoch, isComplete: true });
  const status = make("p", { id: "status", role: "status" }, READY);
  const jobs = jobRunner(model, status);
  const search = searchPanel(model);
  const form = unlearnForm(model.manifest, showButtons);
  const start = make("button", { className: "diet-start", onclick: run });
  const stop = make("button", { onclick: jobs.stop }, "Stop");
  let wasRefused = false;

  function showButtons() {
    const { isBusy } = store.get();
    [start.disabled, stop.disabled] = [isBusy || form.isReading(), !isBusy];
    try {
      const { task } = form.read();
      start.textContent = withSize("Unlearn", model, filesOfRun(model, task));
      if (wasRefused) Object.assign(status, { textContent: READY, className: "" });
      wasRefused = false;
    } catch {
      start.textContent = "Unlearn"; // a press says what is missing
    }
  }

  /** @param {Job} job */
  async function unlearn(job) {
    wasRefused = true;
    const { task, experiment } = form.read();
    wasRefused = false;
    const started = performance.now();
    for await (const run of train(model, task, experiment, job)) {
      const epoch = run.logs.length - 1;
      const epochs = `${epoch} of ${experiment.values.epochs}`;
      const seconds = ((performance.now() - started) / 1000).toFixed(1);
      const summary = `${experiment.label} · SigLIP in 8 bits · ${model.device()} · ${seconds} s`;
      if (epoch === 0) {
        search.show();
        if (panel.getBoundingClientRect().top > innerHeight / 2) panel.scrollIntoView(); // on a phone
        send({ type: "begin", isPlayed: mayMove() });
      }
      store.update({
        run: { view: viewOf(model.manifest, run, summary), thumbnails: task.pictures },
      });
      send({ type: "extend", last: epoch, isComplete: Boolean(run.ending) });
      if (!run.ending) job.report(`Training: epoch ${epochs}`, epoch / experiment.values.epochs);
      else {
        job.report(
          run.ending === "stopped"
            ? `Stopped after ${epochs} epochs.`
            : `Finished in ${seconds} s. ${ROUNDING}`,
        );
        search.show(run);
      }
    }
  }

  /** Starts the model for a visitor who has its files already, so that a run begins at once. */
  async function warmUp() {
    const { task, experiment } = form.read();
    if (model.missingBytes(filesOfRun(model, task))) return;
    await prepare(model, task, experiment, { report() {}, signal: new AbortController().signal });
  }

  async function run() {
    store.update({ isBusy: true });
    await jobs.run(unlearn);
    store.update({ isBusy: false });
  }

  store.watch(({ isBusy }) => isBusy, showButtons);
  form.update();
  warmUp().catch(() => {}); // a press meets the same fault, and explains it
  const panel = runPanel(store, {
    run: ({ run }) => run,
    playback: ({ playbacks }) => playbacks.run,
    send,
    bar: search.element,
  });
  const controls = box("diet-words", box("diet-start-stop", start, stop), status, form.element);
  return box("diet-course diet-live", controls, box("", panel));
}
