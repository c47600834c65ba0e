// A line that says what the model is doing, and turns any failure into a plain message.
/** @import { Job, Model } from "./types.js" */

import { make, setText } from "../../../figures/static/dom.js";
import { Refusal, megabytes } from "./downloads.js";

const WORTH_SAYING = 1e6; // bytes

/**
 * Returns a button's label, with the size of any download.
 * @param {Model} model @param {string[]} files
 */
export function withSize(label = "", model, files) {
  const bytes = model.missingBytes(files);
  return bytes >= WORTH_SAYING ? `${label} (downloads ${megabytes(bytes)})` : label;
}

/** @param {Model} model @param {HTMLElement} line */
export function jobRunner(model, line) {
  const bar = make("progress", { className: "diet-job", ariaLabel: "Progress" });
  let stopper = new AbortController();
  /** @type {Job | undefined} */
  let newest;

  /**
   * Runs the work in place of any earlier one. Returns its result, or nothing if it did not finish.
   * @template Result @param {(job: Job) => Promise<Result>} work
   */
  async function run(work) {
    stopper.abort();
    const own = (stopper = new AbortController());
    const report = (text = "", share = NaN) => {
      if (job !== newest) return;
      setText(line, text);
      line.classList.remove("diet-warning");
      if (Number.isNaN(share)) bar.remove();
      else line.after(Object.assign(bar, { value: share }));
    };
    /** @type {Job} */
    const job = (newest = { report, signal: own.signal });
    try {
      return await work(job);
    } catch (error) {
      const { message } = /** @type {Error} */ (error);
      if (own.signal.aborted) report("Stopped.");
      else if (error instanceof Refusal) report(message);
      else {
        report(`This device could not run the model. The recordings still work. (${message})`);
        model.restart();
      }
      line.classList.toggle("diet-warning", !own.signal.aborted);
    } finally {
      if (job === newest) newest = undefined;
      own.abort(); // the other downloads, after one has failed
    }
  }
  const stop = () => stopper.abort();
  /** Stops without a word, as the line is needed for something else. */
  function cancel() {
    newest?.report("");
    line.classList.remove("diet-warning");
    newest = undefined;
    stop();
  }
  return { run, stop, cancel };
}
