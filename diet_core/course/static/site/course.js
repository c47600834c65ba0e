// A lesson: predict, play its recording, and read the explanation.
/** @import { Contents, State, Store } from "./types.js" */

import { box, make } from "../../../figures/static/dom.js";
import { lessonPlayer, lessonText } from "../lesson.js";
import { mayMove } from "../../../figures/static/playback.js";
import { loadJson } from "./load.js";

/**
 * @param {Store} store @param {Contents} contents
 * @param {(state: State) => string | undefined} lessonIn
 * @param {(showing: Promise<unknown>) => void} whenShown
 */
export function course(store, { lessons, plane }, lessonIn, whenShown) {
  /** @type {Record<string, string>} */
  const guesses = {};
  let plays = 0;
  const player = lessonPlayer(plane);
  const status = make("p", { id: "lesson-status", role: "status" });
  const words = box("diet-words");
  const element = box("diet-course", words, box("", status, player.element));

  /** @param {string} number */
  async function open(number) {
    player.show(undefined, false);
    status.textContent = "Make your prediction, then press Run it.";
    const board = await loadJson(`opening-${number}`);
    if (number === lessonIn(store.get())) player.show({ id: "", board }, false);
  }

  /** @param {string} number */
  async function play(number) {
    const { replies, message, ...board } = await loadJson(`answer-${number}`);
    if (number !== lessonIn(store.get())) return;
    const explanation = { ...board.explanation, answer: replies[guesses[number] ?? ""] };
    status.textContent = message;
    player.show({ id: String(++plays), board: { ...board, explanation } }, mayMove());
    if (status.getBoundingClientRect().top > innerHeight / 2) status.scrollIntoView(); // on a phone
  }

  /** @param {string} number @param {string} option */
  function choice(number, option) {
    const onchange = () => (guesses[number] = option);
    const own = { type: "radio", name: "guess", checked: guesses[number] === option, onchange };
    return make("label", {}, make("input", own), option);
  }

  store.watch(lessonIn, (number) => {
    element.hidden = !number;
    if (!number) return;
    const { introduction, question, options, equation } = lessons[number];
    const choices = options.map((option) => choice(number, option));
    words.replaceChildren(
      lessonText("", introduction),
      make("fieldset", {}, make("legend", {}, question), ...choices),
      make("button", { onclick: () => whenShown(play(number)) }, "Run it"),
      lessonText("diet-equation", equation),
    );
    whenShown(open(number));
  });
  return element;
}
