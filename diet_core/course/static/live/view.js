// A run in the browser as the viewer's JSON, which figures/run_view.py makes for any other run.
// The cards are a recording's, with this run's numbers and names in them.
/** @import { Log, Manifest, Measured, Run } from "./types.js" */
/** @import { Figure, Role, Trace, View } from "../../../figures/static/types.js" */

import { percent } from "../../../figures/static/run.js";
import { judge } from "./verdict.js";

export const ROUNDING =
  "The model's weights are rounded to 8 bits here, so a result can differ from its recording.";
const MAX_FRAMES = 40;
const MAX_COLUMNS = 16;
const MAX_ROWS = 20;
const MAX_LETTERS = 18;
/** @type {Role[]} */
const CURVES = ["shot", "heldout", "retained"]; // in the order of the accuracy figure's lines

export const mean = (values = [0]) => values.reduce((sum, value) => sum + value) / values.length;
const rounded = (value = 0) => Number(value.toFixed(3));
/** Shortens and escapes a visitor's text for Plotly, which would otherwise read tags in it. */
const label = (text = "") =>
  (text.length > MAX_LETTERS ? `${text.slice(0, MAX_LETTERS - 1)}…` : text)
    .replaceAll("&", "&amp;")
    .replaceAll("<", "&lt;");

/**
 * Returns the pictures of a role, each with its row in the measurements.
 * @param {Run} run @param {Role} role
 */
function picturesOf({ task }, role) {
  const pictures = (role === "check" ? task.drawings?.pictures : task.pictures) ?? [];
  return pictures.map((shown, row) => ({ ...shown, row })).filter((shown) => shown.role === role);
}

/** @param {Log} log @param {Role} role @returns {Measured} */
const measured = (log, role) => (role === "check" && log.drawings) || log;

/**
 * Returns the accuracy at each epoch, or nothing if there are no such pictures.
 * @param {Run} run @param {Role} role
 */
export function accuracies(run, role) {
  const pictures = picturesOf(run, role);
  return (pictures.length ? run.logs : []).map((log) =>
    mean(pictures.map(({ row, label }) => Number(measured(log, role).seen[row] === label))),
  );
}

/** @param {Manifest} manifest @param {Run} run @returns {View} */
export function viewOf(manifest, run, summary = "") {
  const { cards, values } = run.experiment;
  const stride = Math.ceil(values.epochs / MAX_FRAMES);
  const lastEpoch = run.logs.length - 1;
  const frames = run.logs.filter(({ epoch }) => epoch % stride === 0 || epoch === lastEpoch);
  const roles = /** @type {Role[]} */ ([...CURVES, "check"]);
  const caption = cards.disk.caption + (run.task.drawings ? cards.onDrawings : "");
  return {
    subject: `“${run.task.names[0]}”`,
    lastEpoch,
    verdict: run.ending ? { ...judge(manifest.verdicts, run), lead: lead(run) } : null,
    summary,
    scores: roles.flatMap((role) => {
      const [images, known] = [picturesOf(run, role).length, accuracies(run, role)];
      if (!images && role !== "heldout") return [];
      /** @type {[number, number, null][]} */
      const values = known.map((value, epoch) => [epoch, value, null]);
      const score = { role, images, pending: 0, before: known[0] ?? null, values };
      return { ...score, label: cards.labels[role] };
    }),
    main: { ...cards.disk, caption, scene: scene(run, frames, stride) },
    side: [
      refilled(cards.losses, (figure) => fillLosses(figure, run)),
      refilled(cards.accuracy, (figure) => fillAccuracy(figure, run)),
    ],
    sections: {
      Heatmaps: [refilled(cards.heatmap, (figure, name) => fillHeatmap(figure, name, run, frames))],
    },
  };
}

/**
 * Returns a copy of a card, whose figures `fill` has changed.
 * @param {any} card @param {(figure: Figure, name: string) => void} fill
 */
export function refilled(card, fill) {
  const copy = structuredClone(card);
  for (const { figure, name } of copy.choices) fill(figure, name);
  return copy;
}

/** @param {Run} run */
function lead(run) {
  const heldout = picturesOf(run, "heldout");
  const pictures = heldout.length ? heldout : picturesOf(run, "shot");
  const { seen, epoch } = run.logs[run.logs.length - 1];
  const mistakes = pictures.map(({ row }) => seen[row]).filter((name) => name !== 0);
  const times = (name = 0) => mistakes.filter((other) => other === name).length;
  const [commonest] = mistakes.toSorted((a, b) => times(b) - times(a));
  const tested = `${pictures.length} ${heldout.length ? "new " : ""}picture${pictures[1] ? "s" : ""}`;
  const epochs = `${epoch} of ${run.experiment.values.epochs} epochs`;
  return [
    commonest
      ? `It now misnames ${mistakes.length} of ${tested}, most often as “${run.task.names[commonest]}”.`
      : `It misnames none of ${tested}.`,
    run.ending === "rest"
      ? `Training stopped itself after ${epochs}, as no shot had its name any more.`
      : "",
  ].join(" ");
}

/** @param {Run} run @param {Log[]} logs @param {number} stride */
function scene(run, logs, stride) {
  const { names, drawings, rim } = run.task;
  const roles = /** @type {Role[]} */ (["check", "retained", "shot", "heldout"]); // bottom up
  const groups = roles.map((role) => {
    const pictures = picturesOf(run, role);
    const firstName = role === "check" ? names.length : 0;
    const frames = logs.map((log) => {
      const { points, seen, probabilities, busemann } = measured(log, role);
      const targets = role === "shot" && log.step.targets?.map((kept = 0) => kept + 1);
      return {
        epoch: log.epoch,
        points: pictures.map(({ row }) => points[row]),
        seen: pictures.map(({ row }) => firstName + seen[row]),
        chance: pictures.map(({ row }) => probabilities[row][seen[row]]),
        toSeen: pictures.map(({ row }) => busemann[row][seen[row]]),
        toOwn: pictures.map(({ row, label }) => busemann[row][label]),
        ...(targets && {
          targets,
          targetNames: targets.map((name = 0) => names[name]),
          toTarget: log.step.busemann,
        }),
      };
    });
    const images = role === "check" ? [] : pictures.map(({ row }) => row);
    return { role, images, labels: pictures.map(({ label }) => firstName + label), frames };
  });
  return {
    ...rim,
    names: [...names, ...(drawings?.names ?? [])],
    concepts: 1,
    classes: names.length,
    stride,
    groups: groups.filter(({ labels }) => labels.length),
  };
}

/**
 * @param {Trace} trace @param {number[]} y @param {string} name
 * @param {(value: number) => string} show
 */
function fillCurve(trace, y, name, show) {
  const x = y.map((_, epoch) => epoch);
  const customdata = x.map((epoch) => [null, `${name}\nEpoch ${epoch}: ${show(y[epoch])}`]);
  Object.assign(trace, { x, y, customdata, meta: { reveal: x } });
}

/**
 * Fits the axes of epochs to the run, and moves the brake's dotted lines.
 * @param {Figure} figure @param {Run} run
 */
function fitEpochs({ layout }, { logs, ending, experiment }) {
  const last = Math.max(logs.length - 1, ending ? 1 : Math.min(8, experiment.values.epochs));
  const dtick = [1, 2, 5, 10, 20, 50].find((tick) => last <= 5 * tick);
  for (const name of Object.keys(layout))
    if (name.startsWith("xaxis")) Object.assign(layout[name], { range: [0, last], dtick });
  const braked = logs.findIndex(({ step }) => step.brakes);
  for (const line of layout.shapes)
    Object.assign(line, { x0: braked, x1: braked, visible: braked >= 0 });
}

/** @param {Figure} figure @param {Run} run */
function fillLosses(figure, run) {
  fitEpochs(figure, run);
  figure.data.forEach((trace, place) => {
    const values = run.logs.map(({ step }) => step[run.experiment.cards.terms[place]]);
    fillCurve(trace, values, figure.layout.annotations[place].text, (loss) => loss.toPrecision(4));
    const [low, high] = [Math.min(...values), Math.max(...values)];
    const padding = 0.08 * (high - low) || 0.5;
    figure.layout[trace.yaxis.replace("y", "yaxis")].range = [low - padding, high + padding];
  });
}

/** @param {Figure} figure @param {Run} run */
function fillAccuracy(figure, run) {
  fitEpochs(figure, run);
  figure.data.forEach((trace, place) => {
    // Where no kept name has pictures, the drawings stand in for them.
    const role =
      CURVES[place] === "retained" && !picturesOf(run, "retained")[0] ? "check" : CURVES[place];
    fillCurve(trace, accuracies(run, role), trace.name, percent);
  });
}

/**
 * Returns a heatmap's columns, and its rows: some pictures, then the mean of each kept class.
 * @param {Run} run
 */
function heatmapGrid(run) {
  const { names } = run.task;
  const [shots, heldout, kept] = CURVES.map((role) => picturesOf(run, role));
  const { probabilities } = run.logs[run.logs.length - 1];
  const weight = (name = 0) => (name ? mean(shots.map(({ row }) => probabilities[row][name])) : 2);
  const likeliest = [...names.keys()].sort((a, b) => weight(b) - weight(a)).slice(0, MAX_COLUMNS);
  const columns = likeliest.sort((a, b) => a - b);
  const classes = columns
    .map((name) => ({ title: names[name], pictures: kept.filter(({ label }) => label === name) }))
    .filter(({ pictures }) => pictures.length);
  const single = (/** @type {typeof shots} */ pictures, word = "", most = 0) =>
    pictures.slice(0, most).map((shown, i) => ({ title: `${word} ${i + 1}`, pictures: [shown] }));
  const room = MAX_ROWS - classes.length;
  const tested = single(heldout, "held out", Math.floor(room / 2));
  return { columns, rows: [...single(shots, "shot", room - tested.length), ...tested, ...classes] };
}

/** @param {Figure} figure @param {string} measure @param {Run} run @param {Log[]} logs */
function fillHeatmap({ data, layout }, measure, run, logs) {
  const { columns, rows } = heatmapGrid(run);
  const names = columns.map((name) => run.task.names[name]);
  /** @param {Log} log @param {number} row @param {number} name */
  const value = (log, row, name) =>
    measure === "Probability"
      ? log.probabilities[row][name]
      : log.cosines[row][name] - (measure === "Change" ? logs[0].cosines[row][name] : 0);
  const tables = logs.map((log) =>
    rows.map(({ pictures }) =>
      columns.map((name) => rounded(mean(pictures.map(({ row }) => value(log, row, name))))),
    ),
  );
  const tips = {
    rows: rows.map(({ title, pictures: [first, ...others] }) => [
      first.row,
      others.length ? `${title}: the mean of ${others.length + 1}\n` : "",
    ]),
    columns: names.map((name) => `${measure} for ${name}: `),
  };
  const frames = logs.map(({ epoch }, place) => ({ epoch, attributes: { z: tables[place] } }));
  Object.assign(data[0], { z: tables[0], meta: tips });
  Object.assign(data[data.length - 1], { z: tables[tables.length - 1], meta: { ...tips, frames } });

  for (const axis of [layout.xaxis, layout.xaxis2].filter(Boolean)) {
    const ticktext = names.map(label);
    ticktext[0] = axis.ticktext[0].replace(/<b>.*<\/b>/, () => `<b>${ticktext[0]}</b>`);
    Object.assign(axis, {
      ticktext,
      tickvals: [...names.keys()],
      range: [-0.5, names.length - 0.5],
    });
  }
  const ticktext = rows.map(({ title }) => label(title));
  Object.assign(layout.yaxis, {
    ticktext,
    tickvals: [...rows.keys()],
    range: [rows.length - 0.5, -0.5],
  });
  const margins = layout.margin.t + layout.margin.b;
  layout.height = margins + ((layout.height - margins) * rows.length) / layout.images.length;
  layout.images = tips.rows.map(([row], y) => ({ ...layout.images[0], name: String(row), y }));
  const [low, high] = [Math.min(...tables.flat(2)), Math.max(...tables.flat(2))];
  const furthest = Math.max(-low, high, 1e-3);
  const ranges = { Cosine: { cmin: low, cmax: high }, Change: { cmin: -furthest, cmax: furthest } };
  Object.assign(layout.coloraxis, Reflect.get(ranges, measure));
}
