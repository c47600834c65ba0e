// Two controls of the form whose choices come from the store: the shots, and the run to go on from.
/** @import { Panel, Shell } from "./types.js" */

import { caption } from "./board.js";
import { store } from "./state.js";
import { make, setText } from "./viewer.js";

/** Sets a control's value as the visitor's input. @param {Shell} shell @param {unknown} value */
export function enter({ props, trigger }, value) {
  props.value = value;
  setTimeout(() => trigger("input")); // once Gradio has seen the value
}

/** @param {string[] | null} clicked @param {number} shots */
export const shotCount = (clicked, shots) => (clicked ? clicked.length : shots);

/** @param {string[] | null} clicked @param {number} shots */
export const keepIfCountMatches = (clicked, shots) =>
  clicked && clicked.length === shots ? [clicked] : [null];

/** Its value is the clicked pictures, or null if the seed chooses. @type {Panel} */
export function picker(shell) {
  const grid = make("div", { className: "diet-picker", role: "group", ariaLabel: "Shots" });
  const count = make("span");
  const reset = make("button", { className: "diet-link" }, "Undo my choice");
  const skipped = make("p", { className: "diet-warning diet-skipped", tabIndex: 0 });
  const offered = () => store.get().panels.picker;

  /** @returns {string[]} */
  function chosen() {
    const { pictures, shots } = offered() ?? {};
    return shell.props.value || pictures?.thumbnails.slice(0, shots).map(({ id }) => id) || [];
  }

  function mark() {
    const { thumbnails = [], reserved = 0 } = offered()?.pictures ?? {};
    const marks = thumbnails.map(({ id }) => chosen().includes(id));
    marks.forEach((isShot, index) => (grid.children[index].ariaPressed = String(isShot)));
    const shots = marks.filter(Boolean).length;
    // Unless shots are clicked, pictures reserved for more shots are not held out. See split.py.
    const tested = marks.length - (shell.props.value ? shots : Math.max(shots, reserved));
    const split = `It trains on the ${shots} framed ones, and is tested on ${tested} others. `;
    setText(count, marks.length ? split : "No pictures yet.");
    if (marks.length && !shell.props.value) count.append("Click a picture to change that.");
    reset.hidden = !shell.props.value;
  }

  store.watch(
    ({ panels }) => panels.picker?.pictures,
    (pictures) => {
      const buttons = (pictures?.thumbnails ?? []).map(({ id, name, source }, index) => {
        const toggled = () =>
          chosen().includes(id) ? chosen().filter((other) => other !== id) : [...chosen(), id];
        const onclick = () => enter(shell, toggled());
        const image = make("img", { src: source, alt: name });
        return make("button", { title: name, tabIndex: index ? -1 : 0, onclick }, image);
      });
      grid.replaceChildren(...buttons);
      skipped.textContent = pictures?.notices.join("\n") ?? "";
      skipped.hidden = !pictures?.notices.length;
      mark();
    },
  );
  store.watch(({ panels }) => panels.picker?.shots, mark);
  shell.watch("value", mark);
  grid.addEventListener("click", mark);
  reset.onclick = () => {
    enter(shell, null);
    mark();
  };
  // One tab stop for the grid, and the arrow keys within it.
  grid.onkeydown = ({ key, target }) => {
    const { nextSibling, previousSibling } = /** @type {Node} */ (target);
    const next = { ArrowRight: nextSibling, ArrowLeft: previousSibling }[key];
    if (next instanceof HTMLElement) next.focus();
  };
  return [grid, caption(count, reset), skipped];
}

/** Its value is a run's id, or null for the untouched model. @type {Panel} */
export function start(shell) {
  const select = make("select", { onchange: () => enter(shell, select.value || null) });
  const runs = () => store.get().panels.run?.runs.options ?? [];
  const draw = () => {
    const value = shell.props.value ?? "";
    const options = [{ id: "", label: "The untouched model" }, ...runs()];
    if (!options.some(({ id }) => id === value))
      options.push({ id: value, label: "A run that is gone" });
    select.replaceChildren(...options.map(({ id, label }) => make("option", { value: id }, label)));
    select.value = value;
  };
  store.watch(() => JSON.stringify(runs()), draw);
  shell.watch("value", draw);
  const label = make("label", { className: "diet-choice" }, make("span", {}, "Go on from"), select);
  return [label, caption("What an earlier run forgot stays forgotten.")];
}
