import assert from "node:assert/strict";
import { test } from "node:test";

import { withParts } from "../../app/static/parts.js";
import { NO_ANSWER, playbacksWith, statusOf } from "../../app/static/phases.js";
import { AT_REST } from "../../app/static/viewer.js";

const FINISHED = { state: "done", text: "Finished: 8 epochs." };
const TRAINING = { state: "running", text: "Training" };
const stage = (id, status, isNew) => ({
  phase: "stored",
  status,
  run: { id, isNew, view: { lastEpoch: 8 } },
});
const state = (more) => ({
  connection: "online",
  pressed: "",
  panels: { run: stage("old", FINISHED) },
  playbacks: { run: AT_REST, lesson: AT_REST },
  ...more,
});

test("a part that the page holds is the same object, and one that is not used is dropped", () => {
  const [held, used, view] = [new Map(), new Map(), { part: "of the value, and left alone" }];
  held.set("a", view).set("old", 1);
  const whole = withParts(
    { run: { view: { part: "a" }, more: { part: "b", value: 2 } } },
    held,
    used,
  );
  assert.equal(whole.run.view, view);
  assert.deepEqual([whole.run.more, [...used.keys()]], [2, ["a", "b"]]);
});

test("only a run that this page waited for is played", () => {
  const modeOf = (before, run, mayMove = true) => playbacksWith(before, { run }, mayMove).run.mode;
  const [pressed, made] = [state({ pressed: "run" }), stage("new", FINISHED, true)];
  assert.equal(modeOf(pressed, made), "playing");
  assert.equal(modeOf(state({ panels: { run: stage("old", TRAINING) } }), made), "playing");
  assert.equal(modeOf(state({ panels: {} }), made), "paused");
  assert.equal(modeOf(pressed, stage("earlier", FINISHED, false)), "paused");
  assert.equal(modeOf(pressed, made, false), "paused");
});

test("the status says Finished only of a run that has been shown, and of no refused press", () => {
  const textOf = (more, board = { status: FINISHED }) => statusOf(state(more), "run", board).text;
  const playbacks = { run: { ...AT_REST, mode: "playing", last: 8 } };
  assert.equal(textOf({}), "Finished: 8 epochs.");
  assert.equal(textOf({ playbacks }), "Playing 8 epochs.");
  assert.equal(textOf({ pressed: "run" }), "Starting…");
  assert.equal(textOf({ pressed: "run", connection: "offline" }), NO_ANSWER);
  assert.equal(textOf({}, { status: FINISHED, refusal: "No names." }), "No names.");
  assert.equal(textOf({}, { status: TRAINING, aside: "No names." }), "Training");
});
