// A report: the viewer on its own, with what report.py has put into the file.
/** @import { Card, Thumbnails, View } from "./types.js" */

import { Deck } from "./cards.js";
import { AT_REST, playbackControl } from "./playback.js";
import { runPanel } from "./run.js";
import { createStore } from "./store.js";

/** @param {{view?: View, cards?: Card[], thumbnails: Thumbnails}} saved */
export function report({ view, cards, thumbnails }) {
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
