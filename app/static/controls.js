// Two controls of the form whose choices come from the store: the shots, and the run to go on from.
/** @import { Panel, Shell } from "./types.js" */

import { store } from "./state.js";
import { make, setText } from "./viewer.js";

/** Sets a control's value as the visitor's input. @param {Shell} shell @param {unknown} value */
export function enter({ props, trigger }, value) {
  props.value = value;
  setTimeout(() => trigger("input")); // once Gradio has seen the value
}

/** @param {string[] | null} clicked @param {number} shots */
export const countOf = (clicked, shots) => (clicked ? clicked.length : shots);

/** @param {string[] | null} clicked @param {number} shots */
export const ifAsMany = (clicked, shots) => [clicked && clicked.length === shots ? clicked : null];

/** Its value is the clicked pictures, or null if the seed chooses. @type {Panel} */
export function picker(shell) {
  const grid = make("div", { className: "diet-picker", role: "group", ariaLabel: "Shots" });
  const count = make("span");
  const reset = make("button", { className: "diet-link" }, "Let the seed choose");
  const skipped = make("p", { className: "diet-warning diet-skipped", tabIndex: 0 });
  const offered = () => store.get().panels.picker;

  /** @returns {string[]} */
  function chosen() {
    const { pictures, shots } = offered() ?? {};
    return shell.props.value || pictures?.thumbnails.slice(0, shots).map(({ id }) => id) || [];
  }

  function mark() {
    const { thumbnails = [], reserved = 0 } = offered()?.pictures ?? {};
    const own = thumbnails.map(({ id }) => chosen().includes(id));
    own.forEach((isShot, place) => (grid.children[place].ariaPressed = String(isShot)));
    const shots = own.filter(Boolean).length;
    // Until a click, the pictures that more shots would take are not held out. See split.py.
    const unused = !shell.props.value && reserved > shots ? `, and ${reserved - shots} unused` : "";
    const split = `${shots} of ${own.length} are trained on${unused}. ${shell.props.value ? "" : "Click to change."}`;
    setText(count, own.length ? split : "No pictures yet.");
    reset.hidden = !shell.props.value;
  }

  store.watch(
    ({ panels }) => panels.picker?.pictures,
    (pictures) => {
      const buttons = (pictures?.thumbnails ?? []).map(({ id, name, source }, place) => {
        const toggled = () =>
          chosen().includes(id) ? chosen().filter((own) => own !== id) : [...chosen(), id];
        const own = {
          title: name,
          tabIndex: place ? -1 : 0,
          onclick: () => enter(shell, toggled()),
        };
        return make("button", own, make("img", { src: source, alt: name }));
      });
      grid.replaceChildren(...buttons);
      Object.assign(skipped, {
        textContent: pictures?.notices.join("\n"),
        hidden: !pictures?.notices.length,
      });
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
  return [grid, make("p", { className: "diet-caption" }, count, reset), skipped];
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
  const advice = make(
    "p",
    { className: "diet-caption" },
    "What an earlier run forgot stays forgotten.",
  );
  return [
    make("label", { className: "diet-choice" }, make("span", {}, "Go on from"), select),
    advice,
  ];
}
