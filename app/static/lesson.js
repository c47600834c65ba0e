// The Learn tab's right-hand side. See tabs/learn.py.
/** @import { Panel, PageState } from "./types.js" */

import { statusLine } from "./board.js";
import { enter } from "./controls.js";
import { play, store } from "./state.js";
import { lessonFigures } from "./viewer.js";

/** Ignores a late answer about another lesson. @param {PageState} state */
const lessonIn = ({ panels, place }) =>
  panels.lesson?.name === place.lesson ? panels.lesson : undefined;

/** Its value is the dragged point, and the angle of its prototype. @type {Panel} */
export function lesson(shell) {
  const { element, place } = lessonFigures(store, {
    lesson: lessonIn,
    playback: (state) => state.playbacks.lesson,
    send: play.lesson,
    start: shell.options.start,
    onDrop: (moved) => enter(shell, moved),
  });
  place(shell.props.value);
  shell.watch("value", () => place(shell.props.value));
  return [statusLine("lesson", lessonIn, "lesson-status"), element];
}
