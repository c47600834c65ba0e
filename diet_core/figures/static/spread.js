// Moves marks that would cover each other apart, but never out of the sector of their name.
/** @import { Scene } from "./types.js" */

import { onRim } from "./geometry.js";

/** The room that a mark takes, as a radius in units of the disk's. */
export const MARK_RADIUS = { shot: 0.052, heldout: 0.022, retained: 0.015, check: 0.015 };
const [INNERMOST, OUTERMOST] = [0.02, 0.93];
const LEAST_REACH = 0.12; // among hundreds of names, a sector has no room for even one mark
const ROUNDS = 80;
const MOST_SOLVED = 200;
const GOLDEN_ANGLE = 2.4;

/** @typedef {{x: number, y: number, size: number, angle: number}} Mark its name is at `angle` */

/** @type {Map<string, Mark[][]>} A live run sends all its earlier epochs with each new one. */
const solved = new Map();

/** Returns the scene's groups, with the marks of each epoch spread. @param {Scene} scene */
export function spreadGroups({ groups, angles, reach }) {
  const spread = structuredClone(groups);
  if (solved.size > MOST_SOLVED) solved.clear();
  for (const epoch of new Set(groups.flatMap(({ frames }) => frames.map(({ epoch }) => epoch)))) {
    const shown = spread.flatMap(({ role, frames }) =>
      frames.filter((frame) => frame.epoch === epoch).map((frame) => ({ role, frame })),
    );
    const marks = shown.map(({ role, frame: { points, seen } }) =>
      points.map(([x, y], i) => ({ x, y, size: MARK_RADIUS[role], angle: angles[seen[i]] })),
    );
    const key = JSON.stringify([marks, reach]);
    if (!solved.has(key)) separate(marks.flat(), Math.max(reach, LEAST_REACH));
    const apart = solved.get(key) ?? marks;
    solved.set(key, apart);
    shown.forEach(({ frame }, i) => (frame.points = apart[i].map(({ x, y }) => [x, y])));
  }
  return spread;
}

/** @param {Mark[]} marks @param {number} reach */
function separate(marks, reach) {
  for (let round = 0; round < ROUNDS; round++) {
    const moved = new Set();
    for (let i = 0; i < marks.length; i++)
      for (let j = 0; j < i; j++)
        if (pushApart(marks[i], marks[j], GOLDEN_ANGLE * i)) moved.add(marks[i]).add(marks[j]);
    if (!moved.size) return;
    for (const mark of moved) keepInSector(mark, reach);
  }
}

/** The larger one gives way less. @param {Mark} a @param {Mark} b @param {number} ifEqual */
function pushApart(a, b, ifEqual) {
  const [dx, dy, room] = [a.x - b.x, a.y - b.y, a.size + b.size];
  if (dx * dx + dy * dy > 0.95 * room * room) return false;
  const [x, y] = onRim(dx || dy ? Math.atan2(dy, dx) : ifEqual, 1 - Math.hypot(dx, dy) / room);
  Object.assign(a, { x: a.x + x * b.size, y: a.y + y * b.size });
  Object.assign(b, { x: b.x - x * a.size, y: b.y - y * a.size });
  return true;
}

/** @param {Mark} mark @param {number} reach */
function keepInSector(mark, reach) {
  const clamp = (value = 0, least = 0, most = 0) => Math.min(most, Math.max(least, value));
  const turn = Math.atan2(mark.y, mark.x) - mark.angle;
  const lean = clamp(Math.atan2(Math.sin(turn), Math.cos(turn)), -0.9 * reach, 0.9 * reach);
  const radius = clamp(Math.hypot(mark.x, mark.y), INNERMOST, OUTERMOST);
  [mark.x, mark.y] = onRim(mark.angle + lean, radius);
}
