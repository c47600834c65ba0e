// Lesson 2's disks: one to move a point in, and one with real features' fixed length.
/** @import { Point } from "../../diet_core/reporting/viewer/static/types.js" */
/** @import { Lesson, Shell, State } from "./types.js" */

import { enter } from "./controls.js";
import { play, store } from "./state.js";
import { STAR, box, busemann, geodesic, make, onRim, onScreen, shape } from "./viewer.js";

const FIXED_RADIUS = Math.tanh(1);
const HOROCYCLES = [-3, -2, -1, 0, 1, 2];
/** @type {Record<string, Point>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

/** @param {Point} centre @param {number} r @param {string} kind */
const circle = ([x, y], r, kind) => shape("circle", { cx: x, cy: -y, r, class: kind });
/** @param {Point[]} points @param {string} kind */
const line = (points, kind) => shape("polyline", { points: onScreen(points), class: kind });
/** @param {Point} point */
const at = (point) => `translate(${onScreen([point])})`;
const star = (size = 1, transform = "") =>
  shape("polygon", { points: onScreen(STAR, size), class: "prototype", transform });

// The points with this Busemann value form a circle that touches the rim at the prototype.
function horocycle(angle = 0, value = 0, kind = "horocycle") {
  const radius = 1 / (1 + Math.exp(-value));
  return circle(onRim(angle, 1 - radius), radius, kind);
}

/** @param {string} key @param {string} title @param {string} caption @param {Element[]} extras */
function diskCard(key, title, caption, ...extras) {
  const [drawing, value] = [shape("g"), make("output", { ariaLive: "off" })];
  const frame = { viewBox: "-1.12 -1.12 2.24 2.24", role: "group", "aria-label": title };
  const svg = shape("svg", frame, circle([0, 0], 1, "rim"), drawing, ...extras);
  const header = make("header", {}, make("h3", {}, title), value);
  const words = make("p", { className: "diet-caption" }, caption);
  const element = make("section", { className: "diet-card" }, header, svg, words);
  element.dataset.card = key;

  /** @param {Point[][]} steps every point's place at each step @param {number[]} angles */
  function draw(steps, [angle, ...others]) {
    const points = steps[steps.length - 1];
    const [z, p] = [points[0], onRim(angle)];
    drawing.replaceChildren(
      ...HOROCYCLES.map((level) => horocycle(angle, level)),
      horocycle(angle, busemann(z, p), "horocycle own"),
      line(geodesic(z, p), "geodesic"),
      star(0.1, at(p)),
      ...others.map((each) => star(0.06, at(onRim(each)))),
      ...points.map((_, i) =>
        line(
          steps.map((step) => step[i]),
          "trail",
        ),
      ),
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
function handle(label, { drag, nudge, drop }) {
  const own = { class: "handle", r: 0.13, tabindex: 0, role: "application", "aria-label": label };
  const element = /** @type {SVGCircleElement} */ (shape("circle", own));
  element.onpointerdown = (event) => {
    event.preventDefault(); // or the browser starts to select, and the next drag takes the selection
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

/**
 * The shell's value is the point and its prototype's angle.
 * @param {Shell} shell @param {(state: State) => Lesson | undefined} lessonIn
 */
export function sandbox(shell, lessonIn) {
  const { point, angles, farthest } = shell.options;
  let [x, y, angle] = shell.props.value || [...point, angles[0]];
  /** @type {string | undefined} The result that the visitor has dragged on from. */
  let leftBehind;

  /** @param {Point} to @param {number} turned */
  function move(to, turned) {
    [x, y] = to.map((part) => part * Math.min(1, farthest / Math.hypot(...to)));
    angle = turned % (2 * Math.PI);
    leftBehind = lessonIn(store.get())?.id;
    play.lesson({ type: "skip" });
  }
  const drop = () => enter(shell, [x, y, angle]);
  const prototypeHandle = handle("Prototype", {
    drag: ([toX, toY]) => move([x, y], Math.atan2(toY, toX)),
    nudge: ([byX, byY]) => move([x, y], angle + 0.1 * (byY - byX)),
    drop,
  });
  const pointHandle = handle("Point", {
    drag: (to) => move(to, angle),
    nudge: ([byX, byY]) => move([x + 0.05 * byX, y + 0.05 * byY], angle),
    drop,
  });
  const horocycles =
    "The blue circles are horocycles, and the pale ones lie one unit of δ apart. The green arc is the geodesic.";
  const dashed = "The same point as DIET treats a real feature: it stays on the dashed circle.";
  const free = diskCard("free", "Free to move", horocycles, prototypeHandle, pointHandle);
  const fixed = diskCard(
    "fixed",
    "At a fixed length",
    dashed,
    circle([0, 0], FIXED_RADIUS, "fixed-radius"),
  );
  const element = box("diet-deck diet-sandbox", free.element, fixed.element);

  function draw() {
    const { id, board } = lessonIn(store.get()) ?? {};
    element.hidden = !board?.plane && !board?.isSandbox;
    if (element.hidden) return;
    const steps = 1 + Math.round(store.get().playbacks.lesson.clock);
    const plane = id === leftBehind ? undefined : board?.plane;
    const ways = plane?.free.slice(0, steps) ?? [[[x, y]]];
    const rim = plane?.angles ?? [angle, ...angles.slice(1)];
    free.draw(ways, rim);
    fixed.draw(plane?.fixed.slice(0, steps) ?? [[onRim(Math.atan2(y, x), FIXED_RADIUS)]], rim);
    pointHandle.setAttribute("transform", at(ways[ways.length - 1][0]));
    prototypeHandle.setAttribute("transform", at(onRim(rim[0])));
  }
  store.watch((state) => [lessonIn(state)?.board, state.playbacks.lesson], draw);
  shell.watch("value", () => {
    [x, y, angle] = shell.props.value || [x, y, angle];
    draw();
  });
  return element;
}
