// A lesson's figure, and then its explanation. See tabs/learn.py.
/** @import { Explanation, Panel, State } from "./types.js" */

import { cardsOf, following, statusLine } from "./board.js";
import { sandbox } from "./sandbox.js";
import { play, store } from "./state.js";
import { box, make, runPanel } from "./viewer.js";

/** An answer about another lesson is not shown. @param {State} state */
const lessonIn = ({ panels, place }) =>
  panels.lesson?.number === place.lesson ? panels.lesson : undefined;

/** @type {Panel} */
export function lesson(shell) {
  const run = runPanel(store, {
    run: (state) => {
      const board = lessonIn(state)?.board;
      return board?.view && { view: board.view, thumbnails: board.thumbnails ?? [] };
    },
    playback: (state) => state.playbacks.lesson,
    send: play.lesson,
  });
  const explanation = following(
    "diet-explanation",
    (state) => state.playbacks.lesson.hasEnded && lessonIn(state)?.board?.explanation,
    (own) => (own ? explain(own) : []),
  );
  explanation.ariaLive = "polite";
  const status = statusLine("lesson", lessonIn, "lesson-status");
  return [status, cardsOf(lessonIn), sandbox(shell, lessonIn), run, explanation];
}

/** @param {Explanation} explanation */
function explain({ answer, warning, paragraphs, links }) {
  const tries = Object.entries(links).map(([label, href]) => make("a", { href }, label));
  return [
    make("h3", {}, answer),
    warning && make("p", { className: "diet-warning" }, warning),
    box("diet-paragraphs", ...paragraphs.map((text) => make("p", {}, text))),
    tries.length ? box("diet-buttons", "Open in the Unlearn tab:", ...tries) : "",
  ];
}
