// A lesson whose runs are trained in the browser. Its recorded figures get the new numbers.
/** @import { Job, Manifest, Model, Run } from "./types.js" */

import { percent } from "../../../figures/static/run.js";
import { makeTask } from "./task.js";
import { filesOfRun, mapValues, train } from "./training.js";
import { judge } from "./verdict.js";
import { ROUNDING, accuracies, mean, refilled, viewOf } from "./view.js";

const FIRST_RUN = "first-run";

/** @param {Manifest} manifest @param {string} lesson */
function experimentsOf(manifest, lesson) {
  const { breeds, firstBreed, lessonRim: rim } = manifest;
  const others = Object.keys(breeds).filter((breed) => breed !== firstBreed);
  const whole = makeTask(manifest, firstBreed, others);
  return Object.keys(manifest.lessons[lesson].runs).map((name) => {
    const experiment = manifest.experiments[name];
    const pictures = whole.pictures.filter(
      ({ role }, row) => role !== "shot" || row < experiment.shots,
    );
    return { name, experiment, task: { ...whole, pictures, rim } };
  });
}

/** @param {Model} model @param {string} lesson */
export const filesOfLesson = (model, lesson) =>
  filesOfRun(model, experimentsOf(model.manifest, lesson)[0].task);

/**
 * Returns the numbers that the explanations quote, as RunFacts in course/facts.py names them.
 * @param {Manifest} manifest @param {Run} run @returns {Record<string, number>}
 */
function factsOf(manifest, run) {
  const { logs, experiment } = run;
  const shots = logs.map(({ cosines }) => cosines.slice(0, experiment.shots));
  const [first, last, { step, seen }] = [shots[0], shots[logs.length - 1], logs[logs.length - 1]];
  const own = (rows = first) => mean(rows.map(([cosine]) => cosine));
  const runnerUp = (rows = first) => mean(rows.map(([, ...others]) => Math.max(...others)));
  const toKept = shots.flat().flatMap(([, ...others]) => others);
  const kept = accuracies(run, "retained");
  /** @type {{plan?: number[][], targets?: number[]}} */
  const { plan = [[0]], targets = [] } = step;
  return {
    heldout: accuracies(run, "heldout")[logs.length - 1],
    kept: kept[logs.length - 1],
    kept_before: kept[0],
    epochs: logs.length - 1,
    cosine_before: own(first),
    cosine_after: own(last),
    runner_up: runnerUp(first),
    runner_up_after: runnerUp(last),
    lowest_cosine: Math.min(...toKept),
    highest_cosine: Math.max(...toKept),
    favourite_share: mean(plan.map((row) => Math.max(...row))) * plan.length,
    even_share: 1 / (run.task.names.length - 1),
    at_target: targets.filter((target, shot) => seen[shot] === target + 1).length,
    "run.settings.epochs": experiment.values.epochs,
    "run.metadata.logit_scale": manifest.logitScale,
  };
}

/**
 * Fills blanks such as {first-run.kept:.0%}, as Python does.
 * @param {Record<string, Record<string, number>>} facts
 */
function explain(text = "", facts) {
  const filled = text.replace(
    /\{([\w-]+)\.([\w.]+)(?::\.(\d)([%f]))?\}/g,
    (_, run, fact, digits, kind) => {
      const options = { minimumFractionDigits: digits ?? 0, maximumFractionDigits: digits ?? 0 };
      const style = kind === "%" ? "percent" : "decimal";
      return facts[run][fact].toLocaleString("en", { ...options, style, roundingMode: "halfEven" });
    },
  );
  return filled.split("\n\n").map((paragraph) => paragraph.replace(/\s+/g, " ").trim());
}

/** @param {any} card @param {Manifest} manifest @param {Run[]} runs */
function withLiveNumbers(card, manifest, runs) {
  const facts = runs.map((run) => factsOf(manifest, run));
  switch (card.key) {
    case "results": {
      const before = ["heldout", "retained"].map(
        (role) => accuracies(runs[0], /** @type {any} */ (role))[0],
      );
      const rows = facts.map(({ heldout, kept, epochs }, place) => {
        const verdict = judge(manifest.verdicts, runs[place]).cell;
        return [
          runs[place].experiment.label,
          percent(heldout),
          percent(kept),
          String(epochs),
          verdict,
        ];
      });
      return { ...card, rows: [["Before", ...before.map(percent), "–", "–"], ...rows] };
    }
    case "distances":
      return refilled(card, ({ layout }) =>
        Object.assign(layout.shapes[0], {
          x0: facts[0].lowest_cosine,
          x1: facts[0].highest_cosine,
        }),
      );
    case "plans":
      return refilled(card, ({ data: [cells, dots] }, name) => {
        const { logs } =
          runs[card.choices.findIndex((/** @type {any} */ choice) => choice.name === name)];
        /** @type {{plan: number[][], targets: number[]}} */
        const { plan, targets } = /** @type {any} */ (logs[logs.length - 1].step);
        const z = plan.map((row) => row.map((part) => Number((part * plan.length).toFixed(5))));
        cells.meta.frames = [{ epoch: logs.length - 1, attributes: { z } }];
        dots.meta.frames = [{ epoch: logs.length - 1, attributes: { x: targets } }];
      });
    case "paths":
      return refilled(card, ({ data, layout }) => {
        runs.forEach((run, place) => {
          const [x, y] = [accuracies(run, "heldout"), accuracies(run, "retained")];
          const tip = (named = 0, epoch = 0) =>
            `${run.experiment.label}\nconcept ${percent(named)}, kept ${percent(y[epoch])}`;
          const path = { x, y, customdata: x.map((named, epoch) => [null, tip(named, epoch)]) };
          Object.assign(data[place], path);
          Object.assign(
            data[runs.length + place],
            mapValues(path, (/** @type {any[]} */ values) => values.slice(-1)),
          );
        });
        layout.yaxis.range[0] = Math.min(...data.flatMap(({ y }) => y)) - 0.04;
      });
    default:
      return card; // it shows the untouched model, which no run changes
  }
}

/**
 * Trains a lesson's runs, and returns what that changes in its recorded board.
 * @param {Model} model @param {string} lesson @param {any} board @param {Job} job
 */
export async function runLesson(model, lesson, board, job) {
  const { manifest } = model;
  const experiments = experimentsOf(manifest, lesson);
  /** @type {Record<string, Run>} */
  const runs = {};
  for (const [place, { name, task, experiment }] of experiments.entries()) {
    for await (const run of train(model, task, experiment, job)) {
      job.signal.throwIfAborted();
      const which = `run ${place + 1} of ${experiments.length} (${experiment.label})`;
      job.report(`Training ${which}: epoch ${run.logs.length - 1}`, place / experiments.length);
      runs[name] = run;
    }
  }
  const facts = mapValues(runs, (run) => factsOf(manifest, run));
  const { explanation: text, runs: recorded } = manifest.lessons[lesson];
  const agrees = Object.keys(runs).every((run) =>
    Object.entries(recorded[run]).every(
      ([fact, [value, tolerance]]) => Math.abs(facts[run][fact] - value) <= tolerance,
    ),
  );
  const explanation = {
    ...board.explanation,
    paragraphs: explain(text, facts),
    warning: agrees ? "" : manifest.disagreement,
  };
  const message = `Trained just now, in your browser. ${ROUNDING}`;
  job.report(message);
  if (!board.view) {
    const cards = board.cards.map((/** @type {any} */ card) =>
      withLiveNumbers(card, manifest, Object.values(runs)),
    );
    return { cards, explanation, message };
  }
  // The first lesson has explained neither the losses nor the ball, so it leaves them out.
  /** @type {any} */
  const { main, side, ...rest } = viewOf(manifest, runs[FIRST_RUN]);
  for (const { frames } of main.scene.groups)
    for (const frame of frames) Object.assign(frame, { toOwn: undefined, targets: undefined });
  const view = {
    ...rest,
    main: { ...board.view.main, scene: main.scene },
    side: side.slice(1),
    sections: {},
  };
  return { view, thumbnails: runs[FIRST_RUN].task.pictures, explanation, message };
}
