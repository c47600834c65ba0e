import assert from "node:assert/strict";
import { test } from "node:test";

import { namesToKeep } from "../../diet_core/course/static/live/task.js";

const kept = (typed) => namesToKeep("pug", typed).keep;

test("a list gives the same names however it was pasted", () => {
  const lists = [
    "Bengal, great pyrenees, bengal,",
    "['bengal', 'great_pyrenees']",
    '("bengal", "great pyrenees")',
    "1. bengal\r\n2. great pyrenees.\r\n",
    "- bengal\n- great  pyrenees",
    "“bengal”\tgreat pyrenees",
  ];
  for (const list of lists) assert.deepEqual(kept(list), ["bengal", "great pyrenees"], list);
});

test("a name in any script stays as it is", () => {
  const names = ["собака", "猫", "🐶", "c++", "café", "bat (animal)", "7 up", "o'keeffe"];
  assert.deepEqual(kept(names.join(", ")), names);
});

test("no spelling of the concept is kept", () => {
  assert.deepEqual(kept("a pug, Pugs, pug., the pug, pug dog toy"), ["pug dog toy"]);
});
