// The disk's rim, with its names. Lengths are in pixels, from the centre.
/** @import { Scene } from "./types.js" */

import { shape } from "./dom.js";
import { STAR, areSpokes, labelled, onRim, onScreen, wrapped } from "./geometry.js";

const LETTER_WIDTH = 0.6; // of the font's size, with room for a wide font
const LABEL_GAP = 11;

/** Returns the disk's radius, and its labels' size. @param {Scene} scene */
export function fitDisk({ names }, width = 0, height = 0) {
  const isSpoked = areSpokes(names.length);
  const isNarrow = width < 500;
  const font = isNarrow ? 10 : isSpoked ? 11 : Math.min(width, height) > 620 ? 16 : 13;
  const letters = isSpoked ? (isNarrow ? 10 : 14) : isNarrow ? 10 : 11;
  const lines = names.flatMap((name) => wrapped(name, letters, isSpoked ? 1 : 2));
  const beside = LABEL_GAP + Math.max(...lines.map(({ length }) => length)) * LETTER_WIDTH * font;
  const above = isSpoked ? beside : LABEL_GAP + 1.2 * font;
  return { radius: Math.max(40, Math.min(width / 2 - beside, height / 2 - above)), font, letters };
}

/**
 * @param {Scene} scene @param {ReturnType<typeof fitDisk>} fit
 * @param {number[]} preferred the names that matter most, where not all have room
 */
export function drawRim(
  { names, angles, concepts, classes, reach },
  { radius, font, letters },
  preferred,
) {
  const isSpoked = areSpokes(names.length);
  const kind = (name = 0) => (name < concepts ? "concept" : name < classes ? "kept" : "check");
  const star = (angle = 0, name = 0) => {
    const size = name < concepts ? 11 : Math.min(8, Math.max(3, (2.5 * radius) / names.length));
    const transform = `translate(${onScreen([onRim(angle, radius)])})`;
    const points = onScreen(STAR, size);
    return shape("polygon", { class: `name ${kind(name)}`, points, transform, "data-name": name });
  };

  const label = (name = 0) => {
    const [x, y] = onRim(angles[name]);
    const place = `translate(${onScreen([[x, y]], radius + LABEL_GAP)})`;
    const shared = { class: `label ${kind(name)}`, "font-size": font, "data-name": name };
    if (isSpoked) {
      const turn = (-angles[name] * 180) / Math.PI + (x < 0 ? 180 : 0);
      const transform = `${place} rotate(${turn})`;
      const spoke = { transform, "text-anchor": x < 0 ? "end" : "start", dy: "0.35em" };
      return shape("text", { ...shared, ...spoke }, ...wrapped(names[name], letters, 1));
    }
    // Two lines at the sides, where there is height to spare and no width.
    const isAtPole = Math.abs(y) > 0.9;
    const lines = isAtPole ? wrapped(names[name], 1.6 * letters, 1) : wrapped(names[name], letters);
    const first = 0.35 - 0.4 * y - 0.55 * (lines.length - 1) * (1 + y);
    const spans = lines.map((line, i) =>
      shape("tspan", { x: 0, dy: `${i ? 1.1 : first}em` }, line),
    );
    const anchor = Math.abs(x) < 0.15 ? "middle" : x < 0 ? "end" : "start";
    return shape("text", { ...shared, transform: place, "text-anchor": anchor }, ...spans);
  };

  // The borders between the sectors, if those are wide enough to be seen.
  const borders =
    reach < 0.07 ? [] : angles.slice(concepts).flatMap((at) => [at - reach, at + reach]);
  const spokes = borders.map((angle) => `M0,0 ${onScreen([onRim(angle, radius)])}`).join("");
  const shown = labelled(angles, preferred, isSpoked ? (1.45 * font) / radius : 0);
  const rim = shape("circle", { class: "rim", r: radius });
  return [
    rim,
    shape("path", { class: "border", d: spokes }),
    ...angles.map(star),
    ...shown.map(label),
  ];
}
