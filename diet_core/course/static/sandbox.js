// The two disks of the lesson on curved space. In one a point is free, and in the other it only turns.
/** @import { Point, Store, ViewerState } from "../../figures/static/types.js" */
/** @import { LessonSource } from "./types.js" */

import { box } from "../../figures/static/dom.js";
import { onRim } from "../../figures/static/geometry.js";
import { FIXED_RADIUS, circle, diskCard, handle, translateTo } from "./plane.js";

/** @template {ViewerState} State @param {Store<State>} store @param {LessonSource<State>} source */
export function sandbox(store, { lesson: lessonIn, playback, send, start, onDrop }) {
  const { point, angles, farthest } = start;
  let [x, y, angle] = [...point, angles[0]];
  /** @type {string | undefined} The id of the result that was dismissed by dragging a handle. */
  let dismissedId;

  /** @param {Point} to @param {number} toAngle */
  function move(to, toAngle) {
    [x, y] = to.map((part) => part * Math.min(1, farthest / Math.hypot(...to)));
    angle = toAngle % (2 * Math.PI);
    dismissedId = lessonIn(store.get())?.id;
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
  const freeCaption =
    "All points on one blue circle have the same δ. The green arc is the shortest way to the star.";
  const fixedCaption =
    "The same point as DIET treats a real embedding: it stays on the dashed circle.";
  const free = diskCard("free", "Free to move", freeCaption, prototypeHandle, pointHandle);
  const fixedCircle = circle([0, 0], FIXED_RADIUS, "fixed-radius");
  const fixed = diskCard("fixed", "At a fixed length", fixedCaption, fixedCircle);
  const element = box("diet-deck diet-sandbox", free.element, fixed.element);

  function draw() {
    const { id, board } = lessonIn(store.get()) ?? {};
    element.hidden = !board?.plane && !board?.isSandbox;
    if (element.hidden) return;
    const steps = 1 + Math.round(playback(store.get()).clock);
    const plane = id === dismissedId ? undefined : board?.plane;
    const paths = plane?.free.slice(0, steps) ?? [[[x, y]]];
    const prototypeAngles = plane?.angles ?? [angle, ...angles.slice(1)];
    free.draw(paths, prototypeAngles);
    const fixedStart = onRim(Math.atan2(y, x), FIXED_RADIUS);
    fixed.draw(plane?.fixed.slice(0, steps) ?? [[fixedStart]], prototypeAngles);
    pointHandle.setAttribute("transform", translateTo(paths[paths.length - 1][0]));
    prototypeHandle.setAttribute("transform", translateTo(onRim(prototypeAngles[0])));
  }
  store.watch((state) => [lessonIn(state)?.board, playback(state)], draw);

  /** @param {number[] | null} moved the point, and its prototype's angle */
  function place(moved) {
    [x, y, angle] = moved || [x, y, angle];
    draw();
  }
  return { element, place };
}
