// A report: the viewer on its own, with what report.py has put into the file.
/** @import { Card, Thumbnails, View } from "./types.js" */

import { Deck } from "./cards.js";
import { AT_REST, playbackControl } from "./playback.js";
import { loadPlotly } from "./plot.js";
import { runPanel } from "./run.js";
import { createStore } from "./store.js";

/**
 * In a notebook, this is a frame, and another cell's output holds Plotly. See notebook.py.
 * @param {string} fallback Plotly's own address, for a notebook whose outputs cannot see each other
 */
function fitIntoNotebook(fallback) {
  const frame = /** @type {HTMLElement | null} */ (frameElement);
  const source = frame && Reflect.get(parent, "dietPlotly");
  loadPlotly(
    source ? URL.createObjectURL(new Blob([source], { type: "text/javascript" })) : fallback,
  );
  document.body.classList.add("diet-framed");
  const fit = () => frame?.style.setProperty("height", `${document.body.offsetHeight}px`);
  new ResizeObserver(fit).observe(document.body);
}

/** @param {{view?: View, cards?: Card[], thumbnails: Thumbnails, plotly?: string}} saved */
export function report({ view, cards, thumbnails, plotly }) {
  if (plotly) fitIntoNotebook(plotly);
  if (!view) {
    const deck = new Deck();
    deck.show(cards, thumbnails);
    return deck.element;
  }
  const store = createStore({
    run: { view, thumbnails },
    playbacks: { run: AT_REST },
    section: "",
  });
  const send = playbackControl(store, "run");
  send({ type: "extend", last: view.lastEpoch, isComplete: true });
  return runPanel(store, {
    run: ({ run }) => run,
    playback: ({ playbacks }) => playbacks.run,
    send,
  });
}
