// The geometry of the Poincaré disk, and the layout of the names on its rim. y points up.
/** @import { Point } from "./types.js" */

const MAX_UPRIGHT_NAMES = 16;

/** @returns {Point} */
export const onRim = (angle = 0, radius = 1) => [
  radius * Math.cos(angle),
  radius * Math.sin(angle),
];

export const STAR = Array.from({ length: 10 }, (_, i) =>
  onRim(((i + 2.5) * Math.PI) / 5, i % 2 ? 0.42 : 1),
);

/** Returns points for SVG, whose y points down. @param {Point[]} points */
export const onScreen = (points, scale = 1) =>
  points.map(([x, y]) => `${(scale * x).toFixed(3)},${(-scale * y).toFixed(3)}`).join(" ");

/** @param {Point} point @param {Point} prototype */
export const busemann = ([x, y], [px, py]) =>
  Math.log(((px - x) ** 2 + (py - y) ** 2) / (1 - x * x - y * y));

/**
 * Returns points on the geodesic from z to p:  w(t) = (z + t u) / (1 + z̄ t u),  u = (p − z) / (1 − z̄ p).
 * @param {Point} z @param {Point} p
 */
export function geodesic([x, y], p) {
  /** @param {number} sign @param {Point} point @returns {Point} */
  const shifted = (sign, [a, b]) => {
    const [c, d] = [1 + sign * (x * a + y * b), sign * (x * b - y * a)];
    const [e, f, norm] = [a + sign * x, b + sign * y, c * c + d * d];
    return [(e * c + f * d) / norm, (f * c - e * d) / norm];
  };
  const [u, v] = shifted(-1, p);
  return Array.from({ length: 41 }, (_, step) => shifted(1, [(u * step) / 40, (v * step) / 40]));
}

/** A few names stand upright. More point outward, as spokes do. @param {number} count */
export const areSpokes = (count) => count > MAX_UPRIGHT_NAMES;

/**
 * Returns the names that get a label: the preferred ones in order, then all that still have room.
 * @param {number[]} angles @param {number[]} preferred @param {number} minGap in radians
 */
export function labelled(angles, preferred, minGap) {
  const inRimOrder = angles.map((_, name) => name).sort((a, b) => angles[a] - angles[b]);
  /** @type {number[]} */
  const kept = [];
  for (const name of new Set([...preferred, ...inRimOrder])) {
    const isClear = (other = 0) => Math.cos(angles[name] - angles[other]) < Math.cos(minGap);
    if (kept.every(isClear)) kept.push(name);
  }
  return kept;
}

/** Returns a name in lines of at most so many characters, cut short if it needs more lines. */
export function wrapped(name = "", characters = 12, maxLines = 2) {
  const lines = [""];
  for (const word of name.split(" ")) {
    const joined = `${lines.at(-1)} ${word}`.trim();
    const fits = !lines.at(-1) || joined.length <= characters || lines.length === maxLines;
    if (fits) lines[lines.length - 1] = joined;
    else lines.push(word);
  }
  const cut = (/** @type {string[]} */ letters) =>
    letters.length > characters ? [...letters.slice(0, characters - 1), "…"] : letters;
  return lines.map((line) => cut([...line]).join(""));
}
