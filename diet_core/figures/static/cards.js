// A grid of figures, tables and strips of images, from the JSON of figures/cards.py.
/** @import { Button, Card, Cell, Thumbnails, Tile } from "./types.js" */

import { Disk } from "./disk.js";
import { box, make, setText, switcher } from "./dom.js";
import { Plot } from "./plot.js";
import { saveButtons } from "./saving.js";

/** A press is a `diet-action` event, which the page answers. @param {Button} detail */
export function actionButton(detail, ariaLabel = detail.label) {
  const pressed = () => new CustomEvent("diet-action", { bubbles: true, detail });
  const button = make("button", { ariaLabel }, detail.label);
  button.onclick = () => button.dispatchEvent(pressed());
  return button;
}

/** @param {Cell} cell */
function tableCell(cell) {
  if (typeof cell === "string") return make("td", {}, cell);
  const { text = "", tone, buttons, subject } = cell;
  const pressable = buttons?.map((button) => actionButton(button, `${button.label} ${subject}`));
  return make("td", { className: tone ?? "buttons" }, ...(pressable ?? [text]));
}

/** @param {{columns: string[], rows: Cell[][]}} card */
function table({ columns, rows }) {
  const head = make("tr", {}, ...columns.map((text) => make("th", { scope: "col" }, text)));
  const body = rows.map((row) => make("tr", {}, ...row.map(tableCell)));
  const whole = make("table", {}, make("thead", {}, head), make("tbody", {}, ...body));
  return make("div", { className: "diet-table", tabIndex: 0 }, whole);
}

/** @param {{heading: string, tiles: Tile[]}} strip @param {Thumbnails} thumbnails */
function imageStrip({ heading, tiles }, thumbnails) {
  const figures = tiles.map(({ image, lines, tone, bold }) => {
    const { source, name } = thumbnails[image];
    const texts = lines.map((line, place) => make(place === bold ? "b" : "span", {}, line));
    const picture = make("img", { src: source, alt: name, title: name });
    return make("figure", { className: tone }, picture, ...texts);
  });
  return [make("h4", {}, heading), box("diet-strip", ...figures)];
}

class CardView {
  /** @type {Plot | undefined} */
  plot;
  /** @type {Disk | undefined} */
  disk;
  choice = "";
  redraw = () => {};
  title = make("h3");
  switcher = switcher((name) => {
    this.choice = this.disk && this.choice ? "" : name;
    this.redraw();
  });
  answer = make("p", { className: "diet-answer" });
  body = box("diet-body");
  caption = make("p", { className: "diet-caption" });
  header = make("header", {}, this.title, this.switcher.element);
  parts = [this.header, this.answer, this.body, this.caption];
  element = make("section", { className: "diet-card" }, ...this.parts);

  /** @param {Card} card @param {Thumbnails} thumbnails */
  show(card, thumbnails) {
    this.redraw = () => this.show(card, thumbnails);
    this.element.dataset.card = card.key;
    this.element.style.setProperty("--span", String(card.span ?? ""));
    setText(this.title, card.title);
    setText(this.answer, card.answer ?? "");
    if ("choices" in card) {
      const chosen = card.choices.find(({ name }) => name === this.choice) ?? card.choices[0];
      this.switcher.show(card.choices[1] ? card.choices.map(({ name }) => name) : [], chosen.name);
      this.plot ??= this.attach(new Plot());
      this.plot.show(chosen.figure, thumbnails);
      return setText(this.caption, chosen.caption);
    }
    setText(this.caption, card.caption ?? "");
    if ("scene" in card) this.showDisk(card, thumbnails);
    else if ("panels" in card) this.showPanels(card);
    else if ("rows" in card) this.body.replaceChildren(table(card));
    else this.body.replaceChildren(...card.strips.flatMap((row) => imageStrip(row, thumbnails)));
  }

  /** @template {Plot | Disk} Part @param {Part} part */
  attach(part) {
    this.body.append(part.element);
    this.title.after(
      saveButtons(
        () => this.title.textContent,
        () => part.asSvgUrl(),
      ),
    );
    return part;
  }

  /** @param {Extract<Card, {scene: object}>} card @param {Thumbnails} thumbnails */
  showDisk({ scene, explanation }, thumbnails) {
    if (!this.disk) {
      const summary = make("summary", {}, "What this map keeps and loses");
      this.element.append(make("details", { className: "diet-caption" }, summary, explanation));
      this.disk = this.attach(new Disk());
    }
    const hasTargets = scene.groups.some(({ frames }) => frames[0].targets);
    this.switcher.show(hasTargets ? ["Targets"] : [], this.choice);
    this.disk.showsTargets = Boolean(this.choice);
    this.disk.show(scene, thumbnails);
  }

  /**
   * The image elements are reused from one update to the next, or they would flicker.
   * @param {Extract<Card, {panels: object}>} card
   */
  showPanels({ panels, verdict }) {
    if (this.body.querySelectorAll("img").length !== panels.length) {
      const figure = () => make("figure", {}, make("img"), make("b"), make("span"));
      const row = box("diet-panels", ...panels.map(figure));
      row.dataset.count = String(panels.length);
      this.body.replaceChildren(row, make("p", { className: "diet-drawn-verdict" }));
    }
    const [row, words] = this.body.children;
    panels.forEach(({ source, label, reading }, place) => {
      const [image, name, line] = row.children[place].children;
      Object.assign(image, { src: source, alt: `Drawing: ${label}` });
      setText(name, label);
      setText(line, reading);
    });
    setText(words, verdict);
  }
}

export class Deck {
  element = box("diet-deck");
  /** @type {Map<string, CardView>} */
  views = new Map();

  /** @param {Card[]} cards @param {Thumbnails} thumbnails */
  show(cards = [], thumbnails = []) {
    for (const [key, view] of this.views) {
      if (cards.some((card) => card.key === key)) continue;
      (view.plot ?? view.disk)?.remove();
      view.element.remove();
      this.views.delete(key);
    }
    cards.forEach((card, place) => {
      const view = this.views.get(card.key) ?? new CardView();
      this.views.set(card.key, view);
      const occupant = this.element.children[place] ?? null;
      if (occupant !== view.element) this.element.insertBefore(view.element, occupant);
      view.show(card, thumbnails);
    });
  }

  /** @param {number} clock */
  moveTo(clock) {
    for (const view of this.views.values()) (view.plot ?? view.disk)?.moveTo(clock);
  }
}
