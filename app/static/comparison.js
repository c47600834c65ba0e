// The Compare tab's results: one task's ranking and charts, and two of its runs side by side.

// One of two runs that stand side by side.
class Side {
  constructor(place) {
    this.choice = new Choice(`${place} run`, `${place} run`, () => this.open());
    this.deck = new Diet.Deck();
    this.status = new StatusLine();
    this.mapButton = Diet.make("button", { onclick: () => this.addMap() }, "Draw its latent map");
    const parts = [this.choice.element, this.deck.element, this.mapButton, this.status.element];
    this.element = Diet.make("div", { className: "diet diet-side", hidden: true }, ...parts);
  }

  offer(runs, fallback) {
    this.element.hidden = !fallback;
    this.choice.offer(fallback ? runs : [], fallback?.id);
    this.open();
  }

  async open() {
    const run = this.choice.value;
    if (run === this.run) return;
    this.run = run;
    this.deck.element.ariaBusy = true;
    const { cards = [], thumbnails, state, status } = run ? await ask("open_side", { run }) : {};
    if (run !== this.run) return;
    Object.assign(this, { cards });
    this.status.show({ state, status });
    this.mapButton.hidden = !cards.length;
    this.deck.element.ariaBusy = false;
    this.deck.thumbnails = thumbnails;
    this.deck.show(cards);
  }

  addMap() {
    const { run } = this;
    this.mapButton.hidden = true;
    const add = (map) => this.deck.show([...this.cards, map]);
    askForMap(run, () => this.run === run, this.status, add);
  }
}

class Comparison {
  constructor(host) {
    this.choice = new Choice("task", "Results on", () => this.show());
    this.status = new StatusLine();
    this.deck = new Diet.Deck();
    this.sides = ["Left", "Right"].map((place) => new Side(place));
    const sides = Diet.make("div", { className: "diet-sides" });
    sides.append(...this.sides.map((side) => side.element));
    host.append(this.choice.element, this.status.element, this.deck.element, sides);
    host.addEventListener("diet-action", ({ detail }) => this.act(detail));
    this.choice.element.hidden = true;
  }

  // The results follow the Unlearn tab's task when that changes, and else the visitor's choice.
  take({ task, subject }) {
    if (`${task} ${subject}` !== dietVisitor.kept.formTask) dietVisitor.remember("task", task);
    dietVisitor.remember("formTask", `${task} ${subject}`);
    this.own = { task, subject };
    this.show();
  }

  async show() {
    const turn = (this.turn = {});
    const answer = await ask("comparison", { task: dietVisitor.kept.task });
    if (turn !== this.turn) return;
    const { tasks = [], cards = [], runs = [] } = answer;
    const isEmpty = !cards.length;
    const none = { id: "", label: `Forget ${this.own.subject}: no runs yet` };
    this.choice.offer(isEmpty || !this.own.task ? [none, ...tasks] : tasks);
    this.choice.element.hidden = !tasks.length;
    const invitation = `No runs yet on ${this.own.subject}. Press Compare methods.`;
    this.status.show({ ...answer, status: answer.status ?? (isEmpty ? invitation : "") });
    this.deck.show(cards);
    this.sides[0].offer(runs, runs[0]);
    this.sides[1].offer(runs, runs.slice(1).at(-1));
  }

  async act({ label, subject: run }) {
    if (label === "Download") return download(run, "run", this.status);
    if (label === "Show") {
      announce("show-run", run);
      return dietRouter.go({ tab: "unlearn" });
    }
    await ask("remove_run", { run });
    dietVisitor.refresh();
    this.show();
  }
}

function comparison(host) {
  const shown = new Comparison(host);
  return (value) => shown.take(value);
}
