// Lesson 2's disks: one to move a point in, and one with real features' fixed length.
/** @import { Point, Store, ViewerState } from "../../figures/static/types.js" */
/** @import { LessonSource } from "./types.js" */

import { box } from "../../figures/static/dom.js";
import { onRim } from "../../figures/static/geometry.js";
import { FIXED_RADIUS, at, circle, diskCard, handle } from "./plane.js";

/** @template {ViewerState} State @param {Store<State>} store @param {LessonSource<State>} own */
export function sandbox(store, { lesson: lessonIn, playback, send, start, onDrop }) {
  const { point, angles, farthest } = start;
  let [x, y, angle] = [...point, angles[0]];
  /** @type {string | undefined} The result that the visitor has dragged on from. */
  let leftBehind;

  /** @param {Point} to @param {number} turned */
  function move(to, turned) {
    [x, y] = to.map((part) => part * Math.min(1, farthest / Math.hypot(...to)));
    angle = turned % (2 * Math.PI);
    leftBehind = lessonIn(store.get())?.id;
    send({ type: "skip" });
  }
  const drop = () => onDrop?.([x, y, angle]);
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
    const steps = 1 + Math.round(playback(store.get()).clock);
    const plane = id === leftBehind ? undefined : board?.plane;
    const ways = plane?.free.slice(0, steps) ?? [[[x, y]]];
    const rim = plane?.angles ?? [angle, ...angles.slice(1)];
    free.draw(ways, rim);
    fixed.draw(plane?.fixed.slice(0, steps) ?? [[onRim(Math.atan2(y, x), FIXED_RADIUS)]], rim);
    pointHandle.setAttribute("transform", at(ways[ways.length - 1][0]));
    prototypeHandle.setAttribute("transform", at(onRim(rim[0])));
  }
  store.watch((state) => [lessonIn(state)?.board, playback(state)], draw);

  /** @param {number[] | null} moved the point, and its prototype's angle */
  function place(moved) {
    [x, y, angle] = moved || [x, y, angle];
    draw();
  }
  return { element, place };
}
