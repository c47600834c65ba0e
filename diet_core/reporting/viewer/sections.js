// A run's further figures, of which the reader sees one section at a time.

class Sections {
  constructor() {
    this.panels = new Map();
    this.switcher = make("div", { className: "diet-switcher", role: "group", ariaLabel: "Figures" });
    this.element = make("div", { className: "diet-sections" }, this.switcher);
  }

  // Adds the page's own element to a section, which is then offered for every finished run.
  extend(name, element, onOpen) {
    Object.assign(this.panel(name), { isExtended: true, onOpen }).element.append(element);
  }

  show(sections, thumbnails, isFinished) {
    const extended = [...this.panels].filter(([, { isExtended }]) => isExtended && isFinished);
    const names = [...new Set([...Object.keys(sections), ...extended.map(([name]) => name)])];
    for (const name of new Set([...names, ...this.panels.keys()])) {
      const { deck, button } = this.panel(name);
      deck.thumbnails = thumbnails;
      deck.show(sections[name] ?? []);
      button.hidden = !names.includes(name);
    }
    // Moving a button would take the keyboard's focus from it.
    if (names.join() !== this.names?.join())
      this.switcher.append(...names.map((name) => this.panel(name).button));
    this.names = names;
    this.open(this.wanted);
  }

  open(name) {
    this.chosen = this.names.includes(name) ? name : this.names[0];
    for (const [own, { element, button }] of this.panels) {
      element.hidden = own !== this.chosen;
      button.ariaPressed = own === this.chosen;
    }
  }

  moveTo(clock) {
    for (const { deck } of this.panels.values()) deck.moveTo(clock);
  }

  panel(name) {
    if (!this.panels.has(name)) {
      const deck = new Deck();
      const element = make("div", { hidden: true }, deck.element);
      const onclick = () => {
        this.open((this.wanted = name));
        this.panels.get(name).onOpen?.();
      };
      this.panels.set(name, { deck, element, button: make("button", { onclick }, name) });
      this.element.append(element);
    }
    return this.panels.get(name);
  }
}
