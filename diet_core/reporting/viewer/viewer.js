// A run: its verdict, scores, scrubber and figures, from the JSON of viewer/view.py.

// Halves are rounded as Python rounds them, so that a figure reads the same everywhere.
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0, roundingMode: "halfEven" });
const percent = (fraction) => `${whole.format(100 * fraction)}%`;
const imageCount = (count) => `${count} ${count === 1 ? "picture" : "pictures"}`;

class Viewer {
  constructor(host, onMove = () => {}) {
    this.headline = make("h2");
    this.scores = make("div", { className: "diet-scores" });
    this.remarks = make("div", { className: "diet-remarks", tabIndex: 0 });
    this.notes = make("div", { className: "diet-notes" });
    this.summary = make("p", { className: "diet-caption diet-summary" });
    this.deck = new Deck();
    this.sections = new Sections();
    this.player = new Player(() => {
      this.move();
      onMove();
    });
    const words = make("div", {}, this.headline, this.remarks);
    const verdict = make("div", { className: "diet-verdict" }, words, this.scores);
    const figures = [this.deck.element, this.notes, this.sections.element];
    const parts = [verdict, this.player.element, ...figures, this.summary];
    this.element = make("div", { className: "diet diet-run", viewer: this }, ...parts);
    host.append(this.element);
  }

  // Call before the first view of each run.
  begin(thumbnails, played) {
    this.view = null;
    this.thumbnails = thumbnails;
    this.player.restart(!played || matchMedia("(prefers-reduced-motion: reduce)").matches);
  }

  show(view) {
    this.view = view;
    this.judged = null;
    this.summary.textContent = view.summary;
    this.scores.replaceChildren(...view.scores.map((score) => scoreTile(score, view.isHalted)));
    this.deck.thumbnails = this.thumbnails;
    this.deck.show(view.cards);
    this.sections.show(view.sections, this.thumbnails, view.finished && !view.isHalted);
    this.player.extend(view.lastEpoch, view.finished);
  }

  // For a run that will not finish.
  halt() {
    const verdict = { headline: "This run did not finish" };
    if (this.view) this.show({ ...this.view, finished: true, isHalted: true, verdict });
  }

  move() {
    const { view, player } = this;
    if (!view) return;
    this.deck.moveTo(player.clock);
    this.sections.moveTo(player.clock);
    const now = Math.floor(player.clock);
    view.scores.forEach((score, place) => {
      const [epoch, value, subset] = score.values.findLast(([own]) => own <= now) ?? [];
      if (value === undefined) return;
      const tile = this.scores.children[place];
      const count = subset ? `${subset} of ${score.images}` : imageCount(score.images);
      setText(tile.querySelector("b"), percent(value));
      setText(tile.lastChild, epoch === now ? count : `${count}, epoch ${epoch}`);
    });
    // The verdict is on the last epoch, and stands beside no other's figures.
    const verdict = player.isAtEnd && view.verdict;
    const unfinished = `Forgetting ${view.subject}: epoch ${now}`;
    setText(this.headline, verdict ? verdict.headline : unfinished);
    this.remark(verdict);
  }

  remark(verdict) {
    if (verdict === this.judged) return;
    this.judged = verdict;
    const remark = (className) => (text) => make("p", { className }, text);
    const { warnings = [], notes = [] } = verdict || {};
    // The figures stay in sight, so only the warnings stand above them, or else one note.
    const all = [...warnings.map(remark("diet-warning")), ...notes.map(remark("diet-caption"))];
    this.remarks.replaceChildren(...all.splice(0, warnings.length || 1));
    this.notes.replaceChildren(...all);
  }
}

function scoreTile({ key, label, images, pending, before }, isHalted) {
  const missing = make("i", {}, pending && !isHalted ? "pending…" : "not measured");
  const figures = before === null ? [missing] : [`${percent(before)} → `, make("b")];
  const count = make("small", {}, imageCount(images || pending));
  return make(
    "div",
    { className: key },
    make("small", {}, label),
    make("span", {}, ...figures),
    count,
  );
}

window.Diet = { Deck, Viewer, make, setText };
