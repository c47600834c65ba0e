// Lesson 2's disks: one to move a point in, and one with real features' fixed length.
/** @import { Point } from "../../diet_core/reporting/viewer/static/types.js" */
/** @import { Lesson, Shell, State } from "./types.js" */

import { enter } from "./controls.js";
import { play, store } from "./state.js";
import { FIXED_RADIUS, at, box, circle, diskCard, handle, onRim } from "./viewer.js";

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
