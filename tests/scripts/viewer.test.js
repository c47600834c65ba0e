import assert from "node:assert/strict";
import { test } from "node:test";

import { describe } from "../../diet_core/figures/static/disk.js";
import { groupAt, traceAt } from "../../diet_core/figures/static/frames.js";
import * as geometry from "../../diet_core/figures/static/geometry.js";
import { AT_REST, advance } from "../../diet_core/figures/static/playback.js";
import { MARK_RADIUS, spreadGroups } from "../../diet_core/figures/static/spread.js";
import { createStore } from "../../diet_core/figures/static/store.js";

const after = (...events) => events.reduce(advance, AT_REST);
const PLAY = { type: "begin", isPlayed: true };
const upTo = (last, isComplete) => ({ type: "extend", last, isComplete });
const tick = (seconds) => ({ type: "tick", seconds });

test("a watcher draws only when its own part changes", () => {
  const store = createStore({ a: 1, b: 1 });
  const drawn = [];
  store.watch(
    ({ a }) => [a],
    ([a]) => drawn.push(a),
  );
  for (const change of [{ b: 2 }, { a: 2 }, { a: 2 }]) store.update(change);
  assert.deepEqual(drawn, [1, 2]);
});

test("a whole run is played in six seconds, and then rests", () => {
  assert.equal(after(PLAY, upTo(30, true), tick(3)).clock, 15);
  const { mode, clock, hasEnded } = after(PLAY, upTo(30, true), tick(7));
  assert.deepEqual([mode, clock, hasEnded], ["paused", 30, true]);
});

test("playback waits for a run that is slower, and never passes it", () => {
  const { mode, clock, hasEnded } = after(PLAY, upTo(2, false), tick(60));
  assert.deepEqual([mode, clock, hasEnded], ["playing", 2, false]);
});

test("Skip follows the newest epoch, and a seek stays where it is", () => {
  const begun = [PLAY, upTo(2, false)];
  assert.equal(after(...begun, { type: "skip" }, upTo(9, false)).clock, 9);
  assert.equal(after(...begun, { type: "seek", clock: 1 }, upTo(9, true)).clock, 1);
});

test("Play at the end starts again", () => {
  const { mode, clock } = after(upTo(8, true), { type: "toggle" });
  assert.deepEqual([mode, clock], ["playing", 0]);
});

const frames = [0, 1, 5].map((epoch) => ({ epoch, points: [[epoch / 10, 0]] }));
const xAt = (frames, clock) => groupAt({ frames }, clock, 1).paths[0].at(-1)[0];

test("a picture moves only into an epoch that measured it", () => {
  const places = [0.5, 3, 4.5, 5].map((clock) => xAt(frames, clock).toFixed(2));
  assert.deepEqual(places, ["0.05", "0.10", "0.30", "0.50"]);
  assert.deepEqual(
    [1, 3].map((clock) => groupAt({ frames }, clock, 1).isMeasured),
    [true, false],
  );
});

test("later frames do not change what was drawn live", () => {
  for (const clock of [0, 0.3, 1]) assert.equal(xAt(frames.slice(0, 2), clock), xAt(frames, clock));
});

test("a curve grows with the clock", () => {
  const trace = { x: [0, 1, 2], y: [10, 20, 40], meta: { reveal: [0, 1, 2] } };
  assert.deepEqual(traceAt(trace, 0.5).y, [10, 15, null]);
});

test("the Busemann value falls along the geodesic, which ends at the prototype", () => {
  const prototype = geometry.onRim(2);
  const path = geometry.geodesic([0.3, -0.6], prototype);
  const drop = (i) => geometry.busemann(path[0], prototype) - geometry.busemann(path[i], prototype);
  for (const i of [10, 30]) assert.ok(Math.abs(drop(i) - 2 * Math.atanh(i / 40)) < 1e-9);
  assert.ok(Math.hypot(path.at(-1)[0] - prototype[0], path.at(-1)[1] - prototype[1]) < 1e-9);
});

test("among crowded names the preferred ones keep their labels", () => {
  const angles = Array.from({ length: 200 }, (_, name) => (name * Math.PI) / 100);
  const shown = geometry.labelled(angles, [7, 8, 100], 0.07);
  assert.deepEqual(shown.slice(0, 2), [7, 100]);
  assert.ok(shown.length > 60 && !shown.includes(8));
});

test("a long name is wrapped and cut between characters", () => {
  assert.deepEqual(geometry.wrapped("american pit bull terrier", 10), ["american", "pit bull …"]);
  assert.deepEqual(geometry.wrapped("🐶🐶🐶🐶", 3, 1), ["🐶🐶…"]);
});

test("the tooltip gives each Busemann value once", () => {
  const frame = { epoch: 3, seen: [0], chance: [0.9], toOwn: [1.2], toSeen: [1.2] };
  const lines = describe(["pug"], { labels: [0] }, frame, 0).split("\n");
  assert.deepEqual([lines[0], lines.slice(2)], ["Epoch 3: called “pug” (90%)", ["1.200 to pug"]]);
});

test("marks on one spot are spread within their sector, and a lone one stays", () => {
  const frame = (points, name) => ({ epoch: 0, points, seen: points.map(() => name) });
  const groups = [
    { role: "shot", frames: [frame(Array(12).fill([0.5, 0]), 0)] },
    { role: "retained", frames: [frame([[-0.8, 0]], 1)] },
  ];
  const reach = Math.PI / 12;
  const [shots, lone] = spreadGroups({ groups, angles: [0, Math.PI], reach }).map(
    ({ frames }) => frames[0].points,
  );
  assert.deepEqual(lone, [[-0.8, 0]]);
  for (const [i, [x, y]] of shots.entries()) {
    assert.ok(Math.abs(Math.atan2(y, x)) < reach);
    for (const [a, b] of shots.slice(0, i))
      assert.ok(Math.hypot(x - a, y - b) > 1.6 * MARK_RADIUS.shot);
  }
});
