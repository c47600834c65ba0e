// The entry point. Gradio's events call these exports, and `mount` fills its empty components.
/** @import { Panel, Shell } from "./types.js" */

import { act, refresh as refreshState } from "./api.js";
import { boardOf } from "./board.js";
import { challenge } from "./challenge.js";
import { picker, start } from "./controls.js";
import { header, privacy } from "./header.js";
import { lesson } from "./lesson.js";
import { projector } from "./projector.js";
import { prediction, roomBar } from "./room.js";
import { stage } from "./stage.js";
import { namesUpload, pictureUpload } from "./uploads.js";
import { box, loadPlotly } from "./viewer.js";

export { keepIfCountMatches, shotCount } from "./controls.js";
export { arrivalEnded, arrived, sendArrival, updatesOf } from "./events.js";
export { press, pressed, saveForm, send } from "./events.js";
export { opened, placeUpdates } from "./places.js";

export const refresh = () => void refreshState();

/** @type {Panel} */
const board = ({ options: { name } }) => boardOf(name, ({ panels }) => panels[name]);

/** @type {Panel} */
const room = (shell) => [...challenge(shell), ...projector(shell)];

/** @type {Record<string, Panel>} */
const PANELS = {
  board,
  header,
  lesson,
  namesUpload,
  picker,
  pictureUpload,
  prediction,
  privacy,
  room,
  roomBar,
  stage,
  start,
};

/** @param {string} kind @param {Shell} shell */
export function mount(kind, shell) {
  if (shell.options.plotly) loadPlotly(shell.options.plotly);
  // Beside the shell's template, which Gradio draws again when the value changes.
  shell.element.after(box("diet", ...PANELS[kind](shell)));
}

addEventListener("diet-action", (event) => {
  const { action, arguments: args } = /** @type {CustomEvent} */ (event).detail;
  act({ action, arguments: args });
});
