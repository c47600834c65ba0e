// A lesson on the static site: the reader guesses, plays the recording and reads the explanation.
/** @import { SiteContents, SiteState, SiteStore } from "./types.js" */

import { box, make } from "../../../figures/static/dom.js";
import { lessonPlayer, lessonText } from "../lesson.js";
import { mayMove } from "../../../figures/static/playback.js";
import { loadJson } from "./load.js";

/**
 * @param {SiteStore} store @param {SiteContents} contents
 * @param {(state: SiteState) => string | undefined} lessonIn
 * @param {(showing: Promise<unknown>) => void} whenShown
 */
export function course(store, { lessons, plane }, lessonIn, whenShown) {
  /** @type {Record<string, string>} */
  const guesses = {};
  let plays = 0;
  const player = lessonPlayer(plane);
  const status = make("p", { id: "lesson-status", role: "status" });
  const questionBox = box("diet-words");
  const element = box("diet-course", questionBox, box("", status, player.element));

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
    const radio = { type: "radio", name: "guess", checked: guesses[number] === option, onchange };
    return make("label", {}, make("input", radio), option);
  }

  store.watch(lessonIn, (number) => {
    element.hidden = !number;
    if (!number) return;
    const { introduction, question, options, equation } = lessons[number];
    const choices = options.map((option) => choice(number, option));
    questionBox.replaceChildren(
      lessonText("", introduction),
      make("fieldset", {}, make("legend", {}, question), ...choices),
      make("button", { onclick: () => whenShown(play(number)) }, "Run it"),
      lessonText("diet-equation", equation),
    );
    whenShown(open(number));
  });
  return element;
}
