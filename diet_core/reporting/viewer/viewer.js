// A run: its verdict, scores, scrubber and figures, from the JSON of viewer/view.py.

const percent = (fraction) => `${Math.round(100 * fraction)}%`;
const imageCount = (count) => `${count} ${count === 1 ? "picture" : "pictures"}`;

class Viewer {
  constructor(host, onMove = () => {}) {
    this.headline = make("h2");
    this.scores = make("div", { className: "diet-scores" });
    this.remarks = make("div", { className: "diet-remarks" });
    this.summary = make("p", { className: "diet-caption diet-summary" });
    this.deck = new Deck();
    this.player = new Player(() => {
      this.move();
      onMove();
    });
    const words = make("div", {}, this.headline, this.remarks);
    const verdict = make("div", { className: "diet-verdict" }, words, this.scores);
    const parts = [verdict, this.player.element, this.deck.element, this.summary];
    this.element = make("div", { className: "diet diet-run", viewer: this }, ...parts);
    host.append(this.element);
  }

  // Call before the first view of each run.
  begin(thumbnails, played) {
    this.view = null;
    this.deck.thumbnails = thumbnails;
    this.player.restart(!played || matchMedia("(prefers-reduced-motion: reduce)").matches);
  }

  show(view) {
    this.view = view;
    this.judged = null;
    this.summary.textContent = view.summary;
    this.scores.replaceChildren(...view.scores.map(scoreTile));
    this.deck.show(view.cards);
    this.player.extend(view.lastEpoch, view.finished);
  }

  // For a run that will not finish.
  halt() {
    if (this.view)
      this.show({ ...this.view, finished: true, verdict: { headline: "This run did not finish" } });
  }

  move() {
    const { view, player } = this;
    if (!view) return;
    this.deck.moveTo(player.clock);
    view.scores.forEach((score, place) => {
      const [, value, subset] = score.values.findLast(([epoch]) => epoch <= player.clock) ?? [];
      if (value === undefined) return;
      const tile = this.scores.children[place];
      setText(tile.querySelector("b"), percent(value));
      setText(
        tile.lastChild,
        subset ? `now on ${subset} of ${score.images}` : imageCount(score.images),
      );
    });
    this.judge(view.verdict && (player.isAtEnd || !player.playing) ? view.verdict : false);
  }

  judge(verdict) {
    if (verdict === this.judged) return;
    this.judged = verdict;
    this.headline.textContent = verdict ? verdict.headline : `Forgetting ${this.view.subject}…`;
    const remark = (className) => (text) => make("p", { className }, text);
    const { warnings = [], notes = [] } = verdict || {};
    this.remarks.replaceChildren(...warnings.map(remark("diet-warning")), ...notes.map(remark("")));
  }
}

function scoreTile({ key, label, images, before }) {
  const figures =
    before === null ? [make("i", {}, "not measured")] : [`${percent(before)} → `, make("b")];
  const count = make("small", {}, imageCount(images));
  return make(
    "div",
    { className: key },
    make("small", {}, label),
    make("span", {}, ...figures),
    count,
  );
}

window.Diet = { Deck, Viewer, make, setText };
