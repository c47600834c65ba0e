// A grid of figures, tables and strips of images, from the JSON of viewer/cards.py.

function buttons({ buttons: labels, subject, name }) {
  const button = (label) => {
    const pressed = { bubbles: true, detail: { label, subject } };
    const onclick = ({ target }) => target.dispatchEvent(new CustomEvent("diet-action", pressed));
    return make("button", { onclick, ariaLabel: `${label} run ${name}` }, label);
  };
  return make("td", { className: "buttons" }, ...labels.map(button));
}

function table({ columns, rows }) {
  const cell = (each) =>
    each.buttons ? buttons(each) : make("td", { className: each.tone ?? "" }, each.text ?? each);
  const head = make("tr", {}, ...columns.map((text) => make("th", { scope: "col" }, text)));
  const body = rows.map((row) => make("tr", {}, ...row.map(cell)));
  const whole = make("table", {}, make("thead", {}, head), make("tbody", {}, ...body));
  return make("div", { className: "diet-table", tabIndex: 0 }, whole);
}

class Card {
  constructor(key, thumbnails) {
    this.thumbnails = thumbnails;
    this.title = make("h3");
    this.switcher = make("div", { className: "diet-switcher" });
    this.body = make("div", { className: "diet-body" });
    this.caption = make("p", { className: "diet-caption" });
    const header = make("header", {}, this.title, this.switcher);
    this.element = make("section", { className: "diet-card" }, header, this.body, this.caption);
    this.element.dataset.card = key;
  }

  show(card) {
    this.title.textContent = card.title;
    this.element.style.setProperty("--span", card.span ?? "");
    if (card.choices) return this.showPlot(card.choices);
    this.caption.textContent = card.caption;
    if (card.panels) return this.showPanels(card);
    if (card.rows) return this.body.replaceChildren(table(card));
    this.body.replaceChildren(...card.strips.flatMap((strip) => this.strip(strip)));
  }

  showPlot(choices) {
    if (!this.plot) {
      this.plot = new Plot(this.thumbnails);
      this.body.append(this.plot.element);
    }
    const chosen = choices.find((choice) => choice.name === this.choice) ?? choices[0];
    this.choices = choices;
    const names = choices.length > 1 ? choices.map((choice) => choice.name) : [];
    // Buttons are kept where they can be, so that an update does not take the keyboard's focus.
    if (names.join("") !== this.switcher.textContent) {
      const choose = (name) => () => {
        this.choice = name;
        this.showPlot(this.choices);
      };
      this.switcher.replaceChildren(
        ...names.map((name) => make("button", { onclick: choose(name) }, name)),
      );
    }
    for (const button of this.switcher.children)
      button.ariaPressed = button.textContent === chosen.name;
    this.caption.textContent = chosen.caption;
    this.plot.show(chosen.figure);
  }

  // The images are kept from one frame of a live drawing to the next, or they would flicker.
  showPanels({ panels, verdict }) {
    if (this.row?.children.length !== panels.length) {
      const figure = () => make("figure", {}, make("img"), make("b"), make("span"));
      this.row = make("div", { className: "diet-panels" }, ...panels.map(figure));
      this.row.dataset.count = panels.length;
      this.verdict = make("p", { className: "diet-drawn-verdict" });
      this.body.replaceChildren(this.row, this.verdict);
    }
    panels.forEach(({ source, label, reading }, place) => {
      const [image, name, line] = this.row.children[place].children;
      Object.assign(image, { src: source, alt: `Drawing: ${label}` });
      setText(name, label);
      setText(line, reading);
    });
    setText(this.verdict, verdict);
  }

  strip({ heading, tiles }) {
    const tile = ({ image, lines, tone, bold }) => {
      const { source, name } = this.thumbnails()[image];
      const texts = lines.map((line, place) => make(place === bold ? "b" : "span", {}, line));
      return make(
        "figure",
        { className: tone },
        make("img", { src: source, alt: name, title: name }),
        ...texts,
      );
    };
    return [make("h4", {}, heading), make("div", { className: "diet-strip" }, ...tiles.map(tile))];
  }

  remove() {
    this.plot?.remove();
    this.element.remove();
  }
}

class Deck {
  constructor() {
    this.element = make("div", { className: "diet-deck" });
    this.cards = new Map();
    this.thumbnails = [];
  }

  show(cards) {
    for (const [key, card] of this.cards) {
      if (cards.some((wanted) => wanted.key === key)) continue;
      card.remove();
      this.cards.delete(key);
    }
    cards.forEach((wanted, place) => {
      if (!this.cards.has(wanted.key))
        this.cards.set(wanted.key, new Card(wanted.key, () => this.thumbnails));
      const card = this.cards.get(wanted.key);
      const there = this.element.children[place] ?? null;
      if (there !== card.element) this.element.insertBefore(card.element, there);
    });
    cards.forEach((wanted) => this.cards.get(wanted.key).show(wanted));
  }

  moveTo(clock) {
    for (const card of this.cards.values()) card.plot?.moveTo(clock);
  }
}
