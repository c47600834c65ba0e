// Draws the Poincaré disk with its horocycles, and the handles by which its points are dragged.
/** @import { Point } from "../../figures/static/types.js" */

import { make, shape } from "../../figures/static/dom.js";
import { STAR, busemann, geodesic, onRim, onScreen } from "../../figures/static/geometry.js";
import { saveButtons, svgUrl } from "../../figures/static/saving.js";

export const FIXED_RADIUS = Math.tanh(1);
const HOROCYCLES = [-3, -2, -1, 0, 1, 2];
/** @type {Record<string, Point>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

/** @param {Point} centre @param {number} r @param {string} kind */
export const circle = ([x, y], r, kind) => shape("circle", { cx: x, cy: -y, r, class: kind });
/** @param {Point[]} points @param {string} kind */
const line = (points, kind) => shape("polyline", { points: onScreen(points), class: kind });
/** @param {Point} point */
export const translateTo = (point) => `translate(${onScreen([point])})`;
const star = (size = 1, transform = "") =>
  shape("polygon", { points: onScreen(STAR, size), class: "prototype", transform });

// The points with this Busemann value form a circle that touches the rim at the prototype.
function horocycle(angle = 0, value = 0, kind = "horocycle") {
  const radius = 1 / (1 + Math.exp(-value));
  return circle(onRim(angle, 1 - radius), radius, kind);
}

/** @param {string} key @param {string} title @param {string} caption @param {Element[]} extras */
export function diskCard(key, title, caption, ...extras) {
  const [drawing, value] = [shape("g"), make("output", { ariaLive: "off" })];
  const frame = { viewBox: "-1.12 -1.12 2.24 2.24", role: "group", "aria-label": title };
  const svg = shape("svg", frame, circle([0, 0], 1, "rim"), drawing, ...extras);
  const save = saveButtons(
    () => title,
    () => svgUrl(svg),
  );
  const header = make("header", {}, make("h3", {}, title), save, value);
  const captionLine = make("p", { className: "diet-caption" }, caption);
  const element = make("section", { className: "diet-card" }, header, svg, captionLine);
  element.dataset.card = key;

  /** @param {Point[][]} steps every point's position at each step @param {number[]} angles */
  function draw(steps, [angle, ...others]) {
    const points = steps[steps.length - 1];
    const trails = points.map((_, i) => steps.map((step) => step[i]));
    const [z, p] = [points[0], onRim(angle)];
    drawing.replaceChildren(
      ...HOROCYCLES.map((level) => horocycle(angle, level)),
      horocycle(angle, busemann(z, p), "horocycle own"),
      line(geodesic(z, p), "geodesic"),
      star(0.1, translateTo(p)),
      ...others.map((other) => star(0.06, translateTo(onRim(other)))),
      ...trails.map((trail) => line(trail, "trail")),
      ...points.map((point, i) => circle(point, i ? 0.025 : 0.045, "point")),
    );
    value.textContent = `δ = ${busemann(z, p).toFixed(2)} at radius ${Math.hypot(...z).toFixed(2)}`;
  }
  return { element, draw };
}

/**
 * @param {string} label
 * @param {{drag(to: Point): void, nudge(by: Point): void, drop(): void}} on
 */
export function handle(label, { drag, nudge, drop }) {
  const attrs = { class: "handle", r: 0.13, tabindex: 0, role: "application", "aria-label": label };
  const element = /** @type {SVGCircleElement} */ (shape("circle", attrs));
  element.onpointerdown = (event) => {
    event.preventDefault(); // or the browser selects text, and the next drag moves the selection
    element.setPointerCapture(event.pointerId);
  };
  element.onpointermove = ({ pointerId, clientX, clientY }) => {
    if (!element.hasPointerCapture(pointerId)) return;
    const toDisk = element.ownerSVGElement?.getScreenCTM()?.inverse();
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(toDisk);
    drag([x, -y]);
  };
  element.onlostpointercapture = drop;
  element.onkeydown = (event) => {
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    nudge(ARROWS[event.key]);
    drop();
  };
  return element;
}
