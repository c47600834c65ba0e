// Shows a lesson's figures and, once they have played, its explanation. See course/answers.py.
/** @import { Store, ViewerState } from "../../figures/static/types.js" */
/** @import { Explanation, Lesson, LessonSource, PlaneStart } from "./types.js" */

import { Deck } from "../../figures/static/cards.js";
import { box, make } from "../../figures/static/dom.js";
import { AT_REST, playbackControl } from "../../figures/static/playback.js";
import { runPanel } from "../../figures/static/run.js";
import { sandbox } from "./sandbox.js";
import { createStore } from "../../figures/static/store.js";

/** Returns the last epoch or step to play. @param {Lesson["board"]} board */
export const lastMoment = ({ view, plane } = {}) =>
  view?.lastEpoch ?? (plane ? plane.free.length - 1 : 0);

/** This sets innerHTML, so it is only for the lessons' own markup, never for a user's text. */
export const lessonText = (className = "", innerHTML = "") => make("div", { className, innerHTML });

/** @template {ViewerState} State @param {Store<State>} store @param {LessonSource<State>} source */
export function lessonFigures(store, source) {
  const { lesson, playback, send } = source;
  const deck = new Deck();
  store.watch(
    (state) => lesson(state)?.board,
    (board) => deck.show(board?.cards, board?.thumbnails),
  );
  store.watch(
    (state) => lesson(state)?.isOutdated,
    (isOutdated) => (deck.element.ariaBusy = String(Boolean(isOutdated))),
  );
  const disks = sandbox(store, source);
  const run = runPanel(store, {
    run: (state) => {
      const board = lesson(state)?.board;
      return board?.view && { view: board.view, thumbnails: board.thumbnails ?? [] };
    },
    playback,
    send,
  });
  const explanation = make("div", { className: "diet-explanation", ariaLive: "polite" });
  store.watch(
    (state) => playback(state).hasEnded && lesson(state)?.board?.explanation,
    (texts) => explanation.replaceChildren(...(texts ? explain(texts) : [])),
  );
  const element = box("diet-figures", deck.element, disks.element, run, explanation);
  return { element, place: disks.place };
}

/**
 * Returns the figures with a store of their own. A lesson with a new id is played from its start.
 * @param {PlaneStart} start @param {(moved: number[]) => void} [onDrop]
 */
export function lessonPlayer(start, onDrop) {
  const store = createStore({
    lesson: /** @type {Lesson | undefined} */ (undefined),
    playbacks: { lesson: AT_REST },
    section: "",
  });
  const send = playbackControl(store, "lesson");
  const { element, place } = lessonFigures(store, {
    lesson: ({ lesson }) => lesson,
    playback: ({ playbacks }) => playbacks.lesson,
    send,
    start,
    onDrop,
  });
  /** @param {Lesson | undefined} lesson @param {boolean} isPlayed */
  function show(lesson, isPlayed) {
    if (lesson?.id !== store.get().lesson?.id) send({ type: "begin", isPlayed });
    store.update({ lesson });
    send({ type: "extend", last: lastMoment(lesson?.board), isComplete: true });
  }
  return { element, show, place };
}

/** @param {Explanation} explanation */
function explain({ answer, warning, paragraphs, links, onward, next }) {
  const [anchors, toNext] = [links, next].map((hrefs) =>
    Object.entries(hrefs).map(([label, href]) => make("a", { href }, label)),
  );
  return [
    make("h3", {}, answer),
    warning && make("p", { className: "diet-warning" }, warning),
    box("diet-paragraphs", ...paragraphs.map((text) => make("p", {}, text))),
    anchors.length ? box("diet-buttons", "Open in the Unlearn tab:", ...anchors) : "",
    make("p", { className: "diet-onward" }, `${onward} `, ...toNext),
  ];
}
