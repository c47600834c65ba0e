// The epoch scrubber. A quick run computes too fast to follow, so its epochs are played.

const PACES = { Slow: 15, Normal: 6, Fast: 2 }; // seconds for a whole run
const FEWEST_EPOCHS_EXPECTED = 8;
const SHORTEST_FRAME_MS = 30;

class Player {
  constructor(onMove) {
    this.onMove = onMove;
    Object.assign(this, { clock: 0, last: 0, finished: true, playing: false });
    this.button = make("button", { className: "diet-play", onclick: () => this.toggle() });
    this.slider = make("input", { type: "range", min: 0, step: 1, ariaLabel: "Epoch shown" });
    this.slider.oninput = () => this.pauseAt(this.slider.valueAsNumber);
    this.label = make("span", { className: "diet-epoch" });
    const paces = Object.entries(PACES).map(([name, value]) => make("option", { value }, name));
    this.pace = make("select", { ariaLabel: "Playback pace" }, ...paces);
    this.pace.value = PACES.Normal;
    const skip = make("button", { onclick: () => this.skip() }, "Skip");
    const parts = [this.button, this.slider, this.label, this.pace, skip];
    this.element = make("div", { className: "diet-player" }, ...parts);
  }

  // `hurried` follows the newest epoch at once.
  restart(hurried) {
    Object.assign(this, { clock: 0, last: 0, finished: false, hurried });
    this.play();
  }

  extend(last, finished) {
    Object.assign(this, { last, finished });
    if (this.hurried) this.clock = last;
    this.playing &&= !this.isAtEnd;
    this.changed();
  }

  get isAtEnd() {
    return this.finished && this.clock >= this.last;
  }

  toggle() {
    if (this.playing) return this.pauseAt(Math.round(this.clock));
    if (this.isAtEnd) this.clock = 0;
    this.play();
  }

  skip() {
    Object.assign(this, { hurried: true, playing: true });
    this.extend(this.last, this.finished);
  }

  pauseAt(epoch) {
    Object.assign(this, { clock: epoch, playing: false, hurried: false });
    this.changed();
  }

  play() {
    this.playing = true;
    this.then = performance.now();
    clearTimeout(this.timer);
    this.tick();
  }

  // A timer, since animation frames stop in a tab that is out of sight.
  tick() {
    if (!this.playing) return;
    const now = performance.now();
    const epochs = this.finished ? this.last : Math.max(this.last, FEWEST_EPOCHS_EXPECTED);
    const advance = (epochs * (now - this.then)) / (1000 * this.pace.value);
    this.then = now;
    this.clock = Math.min(this.last, this.clock + advance);
    this.playing = !this.isAtEnd;
    this.changed();
    this.timer = setTimeout(() => this.tick(), SHORTEST_FRAME_MS);
  }

  changed() {
    this.slider.max = this.last;
    this.slider.value = Math.round(this.clock);
    setText(this.label, `Epoch ${Math.floor(this.clock)} of ${this.last}`);
    setText(this.button, this.playing ? "Pause" : "Play");
    this.onMove();
  }
}

// Screen readers announce every write, and a write ends the reader's selection.
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
