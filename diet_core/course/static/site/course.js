// A lesson on the static site: the reader guesses, plays the recording and reads the explanation.
/** @import { LivePart, SiteContents, SiteState, SiteStore } from "./types.js" */

import { box, make } from "../../../figures/static/dom.js";
import { lessonPlayer, lessonText } from "../lesson.js";
import { mayMove } from "../../../figures/static/playback.js";
import { keptThroughReload, loadJson } from "./load.js";

const NEAREST = "Of the recorded starts, it is the nearest to yours.";
const STORED = "diet-lab-course";

/**
 * Returns the recorded descent that starts nearest to a point and its prototype. See plane.py.
 * @param {SiteContents["plane"]} start @param {number[]} moved
 */
async function nearestDescent({ angles, turns }, [x, y, angle]) {
  const turn = Math.round((turns * (angle - angles[0])) / (2 * Math.PI));
  /** @type {import("../types.js").Descent} */
  const all = await loadJson(`plane-${(turn + 2 * turns) % turns}`);
  const distances = all.free[0].slice(0, all.starts).map(([a, b]) => Math.hypot(a - x, b - y));
  const nearest = distances.indexOf(Math.min(...distances));
  const [free, fixed] = [all.free, all.fixed].map((steps) =>
    steps.map((points) => [points[nearest], ...points.slice(all.starts)]),
  );
  return { ...all, free, fixed };
}

/**
 * @param {SiteStore} store @param {SiteContents} contents
 * @param {(state: SiteState) => string | undefined} lessonIn
 * @param {(showing: Promise<unknown>) => void} whenShown @param {LivePart} [live]
 */
export function course(store, { lessons, plane }, lessonIn, whenShown, live) {
  /** @type {{guesses: Record<string, string>, moved: number[] | null}} */
  const work = { guesses: {}, moved: null, ...keptThroughReload(STORED, () => work) };
  const { guesses } = work;
  let plays = 0;
  /** @type {Awaited<ReturnType<LivePart["lessonButton"]>>} */
  let training;
  const player = lessonPlayer(plane, (moved) => (work.moved = moved));
  player.place(work.moved);
  const status = make("p", { id: "lesson-status", role: "status" });
  const [questionBox, buttons] = [box("diet-words"), box("diet-run-buttons")];
  const element = box("diet-course", questionBox, box("", status, player.element));

  /** @param {string} name */
  async function open(name) {
    player.show(undefined, false);
    status.textContent = "Make your prediction, then press Run it.";
    const board = await loadJson(`opening-${name}`);
    if (name !== lessonIn(store.get())) return;
    player.show({ id: "", board }, false);
    const offered = await live?.lessonButton(name, status, (trained) => play(name, trained));
    if (!offered || name !== lessonIn(store.get())) return;
    training = offered;
    const [recorded] = buttons.children;
    recorded.textContent = "Run it as recorded";
    buttons.replaceChildren(recorded, offered.button);
  }

  /**
   * Shows the recording, or else the board of runs that were `trained` here.
   * @param {string} name
   */
  async function play(name, trained = {}) {
    training?.cancel();
    const { replies, message, ...board } = { ...(await loadJson(`answer-${name}`)), ...trained };
    const moved = board.plane && work.moved;
    if (moved) board.plane = await nearestDescent(plane, moved);
    if (name !== lessonIn(store.get())) return;
    const guess = board.explanation.warning ? "usual" : (guesses[name] ?? "");
    const explanation = { ...board.explanation, answer: replies[guess] };
    status.textContent = moved ? `${message} ${NEAREST}` : message;
    player.show({ id: String(++plays), board: { ...board, explanation } }, mayMove());
    if (status.getBoundingClientRect().top > innerHeight / 2) status.scrollIntoView(); // on a phone
  }

  /** @param {string} name @param {string} option */
  function choice(name, option) {
    const onchange = () => (guesses[name] = option);
    const radio = { type: "radio", name: "guess", checked: guesses[name] === option, onchange };
    return make("label", {}, make("input", radio), option);
  }

  store.watch(lessonIn, (name) => {
    element.hidden = !name;
    training?.cancel();
    if (!name) return;
    const { introduction, question, options, equation } = lessons[name];
    const choices = options.map((option) => choice(name, option));
    buttons.replaceChildren(make("button", { onclick: () => whenShown(play(name)) }, "Run it"));
    questionBox.replaceChildren(
      lessonText("", introduction),
      make("fieldset", {}, make("legend", {}, question), ...choices),
      buttons,
      lessonText("diet-equation", equation),
    );
    whenShown(open(name));
  });
  return element;
}
