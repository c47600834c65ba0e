// A lesson's figure, and then its explanation. See tabs/learn.py.

class LessonStage {
  constructor(host, { props }) {
    Object.assign(this, { props, follower: new Follower(), answered: new Map() });
    this.status = new StatusLine("lesson-status", this.follower);
    this.deck = new Diet.Deck();
    this.sandbox = new Sandbox(
      () => this.report(),
      () => this.explain(),
    );
    this.explanation = Diet.make("section", { className: "diet-explanation", ariaLive: "polite" });
    host.append(this.status.element, this.deck.element, this.sandbox.element);
    this.viewer = new Diet.Viewer(host, () => this.viewer?.player.isAtEnd && this.explain());
    host.append(this.explanation);
    this.viewer.element.hidden = this.sandbox.element.hidden = true;
  }

  take({ job, error, lesson, ...shown }) {
    if (!job && !error && !shown.message) return; // our own value, come back
    // Answers can overtake each other, and the visitor may have moved on.
    const isOpening = !job && !error && !shown.explanation;
    const isLate = lesson !== dietRouter.place.lesson || (isOpening && lesson === this.lesson);
    if (lesson && isLate) return;
    if (job && lesson !== this.lesson) this.show({});
    this.lesson = lesson;
    this.follower.job = null;
    if (job || error || shown.explanation) this.status.bringIntoSight();
    if (error) this.status.show({ state: "failed", status: error });
    else if (!job) this.show((isOpening && this.answered.get(lesson)) || shown);
    else
      this.follower.follow(job, (answer) =>
        answer.board ? this.show(answer.board) : this.status.show(answer),
      );
  }

  show(shown) {
    const { message, cards = [], thumbnails = [], view, sandbox, plane, explanation } = shown;
    if (explanation && !plane) this.answered.set(this.lesson, shown);
    this.status.show({ status: message });
    this.pending = null;
    this.explanation.replaceChildren();
    this.viewer.player.pauseAt(0);
    this.viewer.element.hidden = !view;
    this.sandbox.element.hidden = !sandbox && !plane;
    this.sandbox.rest();
    this.deck.thumbnails = thumbnails;
    this.deck.show(cards);
    this.pending = explanation;
    if (sandbox) this.sandbox.begin(sandbox);
    else if (plane) this.sandbox.play(plane);
    else if (!view) this.explain();
    else {
      this.viewer.begin(thumbnails, true);
      this.viewer.show(view);
    }
    this.report();
  }

  // The value is an input of the button, so the figures are taken out of it.
  report() {
    this.props.value = {
      point: this.sandbox.point,
      angle: this.sandbox.angles?.[0],
      at: Date.now(),
    };
  }

  explain() {
    if (!this.pending) return;
    const { answer, warning, paragraphs, links } = this.pending;
    this.pending = null;
    const paragraph = (text, className = "") => Diet.make("p", { className }, text);
    const tries = Object.entries(links).map(([label, fragment]) => lessonLink(label, fragment));
    this.explanation.append(
      Diet.make("h3", {}, answer),
      ...(warning ? [paragraph(warning, "diet-warning")] : []),
      Diet.make("div", {}, ...paragraphs.map((text) => paragraph(text))),
      ...(tries.length
        ? [Diet.make("p", { className: "diet-buttons" }, "Open in the Unlearn tab:", ...tries)]
        : []),
    );
  }
}

function lesson(host, shell) {
  const shown = new LessonStage(host, shell);
  return (value) => shown.take(value);
}
