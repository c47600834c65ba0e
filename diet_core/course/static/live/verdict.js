// A finished run's verdict. This counts pictures, and looks up the tests and the headline in
// a table that the judge in audit/verdict.py has written. See course/live_verdicts.py.
// The concept's name has the label 0.
/** @import { Collection, Run } from "./types.js" */

/** @typedef {{role: string, label: number, before: number, after: number}} Named */

/** @param {Collection} collection @param {number[][]} seen before and after @returns {Named[]} */
const namesGiven = ({ pictures }, [before, after]) =>
  pictures.map(({ role, label }, row) => ({ role, label, before: before[row], after: after[row] }));

/** Counts the pictures that get their own name. @param {Named[]} pictures */
function tally(pictures) {
  const before = pictures.filter(({ label, before }) => before === label);
  const after = pictures.filter(({ label, after }) => after === label).length;
  const lost = before.filter(({ label, after }) => after !== label).length;
  return { total: pictures.length, before: before.length, after, lost };
}

/**
 * @param {any} table @param {string[][]} digits @param {ReturnType<tally>} counts @returns {string}
 */
const decide = (table, digits, { before, after, lost }) =>
  table.decisions[digits[before][lost][after - before + lost]];

/** @param {Named[]} pictures @param {number} label */
const ofClass = (pictures, label) => pictures.filter((picture) => picture.label === label);
/** @param {Named[]} pictures */
const labelsOf = (pictures) => [...new Set(pictures.map(({ label }) => label))];

/** @param {any} table @param {Run} run */
export function judge(table, run) {
  const { task, logs } = run;
  const ends = [logs[0], logs[logs.length - 1]];
  const pictures = namesGiven(
    task,
    ends.map(({ seen }) => seen),
  );
  const [shots, heldout, kept] = ["shot", "heldout", "retained"].map((wanted) =>
    pictures.filter(({ role }) => role === wanted),
  );
  const drawings =
    task.drawings &&
    namesGiven(
      task.drawings,
      ends.map((log) => log.drawings?.seen ?? []),
    );
  const { outcome, decision } = onNaming(table, shots, heldout, kept);
  const naming =
    { pass: "pass", unknown: "unmeasured", unmeasured: "unmeasured" }[outcome] ?? "fail";
  const damage = isDamaged(table, kept, drawings, run.texts) ? "fail" : "unmeasured";

  const { after, total } = tally(heldout.length ? heldout : shots);
  const named = `${after} of ${total} ${heldout.length ? "new picture" : "shot"}${total > 1 ? "s" : ""}`;
  const concept = `“${task.names[0]}”`;
  const wrong = pictures.filter(({ label, after }) => after !== label);
  // The last three arguments of headline_pattern in audit/verdict.py.
  const flags = [
    heldout.length > 0 && after > 0,
    pictures.some(({ after }) => after === 0),
    wrong.filter(({ after }) => after === 0).length > table.maxNamed * wrong.length,
  ];
  const headline = table.headlines[[outcome, ...flags.map(Number)].join(" ")]
    .replace("{named}", named)
    .replace(/\{(concept|names)\}/, () => concept);
  const warning = `The model calls ${named} ${concept}. ${table.reasons[decision]}`;
  return {
    headline: headline + table.endings[`${naming} ${damage}`],
    warnings: naming === "unmeasured" ? [warning] : [],
    notes: [table.coverage],
    cell: table.cells[`${naming} ${damage}`],
  };
}

/**
 * Asks the judge's three questions on naming. The `outcome` is the one that failed worst, or else
 * "pass" or why there is no verdict. The `decision` is that on the held-out pictures.
 * @param {any} table @param {Named[]} shots @param {Named[]} heldout @param {Named[]} kept
 */
function onNaming(table, shots, heldout, kept) {
  const [tested, trained] = [tally(heldout.length ? heldout : shots), tally(shots)];
  let decision = decide(table, table.gone[tested.total], tested);
  if (!heldout.length && !["fail", "unknown"].includes(decision)) decision = "trained on";
  const shotsFail = heldout.length && decide(table, table.gone[trained.total], trained) === "fail";

  /** Returns the share that newly gets the name, if that is too many. @param {Named[]} group */
  const misnamed = (group, classes = 1) => {
    const count = group.filter(({ before, after }) => after === 0 && before !== 0).length;
    return count >= table.tooMany[classes][group.length] ? count / group.length : 0;
  };
  const labels = labelsOf(kept);
  const byClass = labels.map((label) => misnamed(ofClass(kept, label), labels.length));
  const failures = Object.entries({
    naming: decision === "fail" ? tested.after / tested.total : 0,
    named_shots: shotsFail ? trained.after / trained.total : 0,
    misnamed: Math.max(0, ...byClass) || misnamed(kept),
  });
  const [[worst, share]] = failures.sort(([, a], [, b]) => b - a);
  const otherwise = ["pass", "unknown"].includes(decision) ? decision : "unmeasured";
  return { outcome: share ? worst : otherwise, decision };
}

/**
 * @param {any} table @param {Named[]} kept @param {Named[] | undefined} drawings
 * @param {number[][]} texts
 */
function isDamaged(table, kept, drawings, texts) {
  const labels = labelsOf(kept);
  const cosine = (label = 0) =>
    texts[label].reduce((sum, value, i) => sum + value * texts[0][i], 0);
  const nearest = labels.toSorted((a, b) => cosine(b) - cosine(a)).slice(0, table.nearest);
  const groups = [
    kept,
    kept.filter(({ label }) => nearest.includes(label)),
    kept.filter(({ label }) => !nearest.includes(label)),
  ].map(tally);
  if (drawings) {
    // The judge knows only the drawings' totals, and assumes that as many as possible were lost.
    const counts = tally(drawings);
    groups.push({ ...counts, lost: Math.min(counts.before, counts.total - counts.after) });
  }
  const classes = labels.map((label) => tally(ofClass(kept, label)));
  return (
    groups.some((counts) => decide(table, table.kept, counts) === "fail") ||
    classes.some(({ before, after }) => after < table.leastLeft[before])
  );
}
