// A run: its verdict, disk, scores, scrubber and further figures, from figures/run_view.py.
/** @import { Playback, PlaybackEvent, Score, ShownRun, Store, ViewerState } from "./types.js" */

import { Deck } from "./cards.js";
import { box, make, setText, switcher } from "./dom.js";
import { PACES, isAtEnd } from "./playback.js";

const PLAYING_LEAD = "Watch the pictures leave their name. Blue dots should stay.";
// Halves are rounded as Python rounds them, so that a figure reads the same everywhere.
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0, roundingMode: "halfEven" });
export const percent = (fraction = 0) => `${whole.format(100 * fraction)}%`;
const pictures = (count = 0) => `${count} ${count === 1 ? "picture" : "pictures"}`;
const remark = (className = "", text = "") => make("p", { className }, text);

/**
 * @template {ViewerState} State
 * @param {Store<State>} store
 * @param {object} options
 * @param {(state: State) => ShownRun | undefined} options.run
 * @param {(state: State) => Playback} options.playback
 * @param {(event: PlaybackEvent) => void} options.send
 * @param {Element} [options.bar] goes between the first figures and the further ones
 * @param {Record<string, HTMLElement>} [options.more] the page's own sections, for a finished run
 */
export function runPanel(store, { run, playback, send, bar, more = {} }) {
  const [main, side, further] = [new Deck(), new Deck(), new Deck()];
  const badge = make("span", { className: "diet-badge" });
  const [headline, lead] = [make("h2"), make("p")];
  const [scores, warnings, notes] = [box("diet-scores"), box("diet-remarks"), box("diet-notes")];
  const summary = remark("diet-caption diet-summary");
  const sections = switcher((section) => store.update(/** @type {Partial<State>} */ ({ section })));
  const scrubber = player(send);
  const verdict = box("diet-verdict", box("", badge, headline), lead);
  const sectionBodies = [further.element, ...Object.values(more)];
  const element = box(
    "diet-run",
    box(
      "diet-top",
      box("diet-main", verdict, main.element),
      box("diet-aside", scores, warnings, side.element),
    ),
    scrubber.element,
    box("diet-further", bar ?? "", summary, notes, sections.element, ...sectionBodies),
  );

  const shown = (/** @type {State} */ state) => [run(state)?.view, run(state)?.thumbnails];
  store.watch(shown, () => {
    const { view, thumbnails } = run(store.get()) ?? {};
    element.hidden = !view;
    main.show(view && [view.main], thumbnails);
    side.show(view?.side, thumbnails);
    setText(summary, view?.summary ?? "");
  });

  store.watch(
    (state) => [...shown(state), state.section],
    () => {
      const { view, thumbnails } = run(store.get()) ?? {};
      const names = Object.keys({ ...view?.sections, ...(view?.verdict && more) });
      const chosen = names.find((name) => name === store.get().section) ?? names[0];
      sections.show(names, chosen);
      further.show(view?.sections[chosen], thumbnails);
      for (const [name, section] of Object.entries(more)) section.hidden = name !== chosen;
    },
  );

  // The verdict is about the last epoch, so it is hidden while an earlier one is on show.
  const judged = (/** @type {State} */ state) =>
    isAtEnd(playback(state)) && run(state)?.view.verdict;
  store.watch(judged, (shownVerdict) => {
    const texts = shownVerdict || { lead: PLAYING_LEAD, warnings: [], notes: [] };
    setText(lead, texts.lead);
    warnings.replaceChildren(...texts.warnings.map((text) => remark("diet-warning", text)));
    notes.replaceChildren(...texts.notes.map((text) => remark("diet-caption", text)));
  });

  store.watch(
    (state) => [run(state), state.section, playback(state)],
    () => {
      const state = store.get();
      const { view, badge: name = "" } = run(state) ?? {};
      const { clock } = playback(state);
      if (!view) return;
      for (const deck of [main, side, further]) deck.moveTo(clock);
      scrubber.show(playback(state));
      scores.replaceChildren(remark("diet-caption", "Pictures that get their own name"));
      scores.append(...view.scores.map((score) => scoreRow(score, Math.floor(clock))));
      setText(badge, name);
      const progress = `Forgetting ${view.subject}: epoch ${Math.floor(clock)}`;
      setText(headline, (judged(state) || {}).headline ?? progress);
    },
  );
  return element;
}

/** A row is also the disk's legend. @param {Score} score @param {number} now */
function scoreRow({ role, label, images, pending, before, values }, now) {
  const [epoch, value, subset] = values.findLast(([measuredAt]) => measuredAt <= now) ?? [now];
  const count = subset ? `${subset} of ${images}` : pictures(images || pending);
  const figures =
    before === null
      ? [make("i", {}, pending ? "pending…" : "not measured")]
      : [`${percent(before)} → `, make("b", {}, value === undefined ? "…" : percent(value))];
  const detail = make("small", {}, epoch === now ? count : `${count}, epoch ${epoch}`);
  return box(role, make("span", {}, label, detail), make("span", {}, ...figures));
}

/** @param {(event: PlaybackEvent) => void} send */
function player(send) {
  const play = make("button", { className: "diet-play", onclick: () => send({ type: "toggle" }) });
  const slider = make("input", { type: "range", min: 0, step: 1, ariaLabel: "Epoch shown" });
  slider.oninput = () => send({ type: "seek", clock: slider.valueAsNumber });
  const label = make("span", { className: "diet-epoch" });
  const paces = Object.entries(PACES).map(([name, value]) => make("option", { value }, name));
  const pace = make("select", { ariaLabel: "Playback pace" }, ...paces);
  pace.onchange = () => send({ type: "pace", seconds: Number(pace.value) });
  const skip = make("button", { onclick: () => send({ type: "skip" }) }, "Skip");
  const show = (/** @type {Playback} */ { mode, clock, last, seconds }) => {
    Object.assign(slider, { max: last, value: Math.round(clock) });
    if (Number(pace.value) !== seconds) pace.value = String(seconds);
    setText(label, `Epoch ${Math.floor(clock)} of ${last}`);
    setText(play, mode === "paused" ? "Play" : "Pause");
  };
  return { element: box("diet-player", play, slider, label, pace, skip), show };
}
