// The right-hand side: the recording at first, then each run that the visitor starts.

const RECORDING = "Recording of a real run. Press Unlearn to make your own.";
const DOWNLOADS = { run: "Whole run (.zip)", adapter: "Adapter (.zip)", report: "Report (.html)" };

class Stage {
  constructor(host, { server, props }) {
    Object.assign(this, { server, props, follower: new Follower(server) });
    this.status = new StatusLine("status");
    host.append(this.status.element);
    this.viewer = new Diet.Viewer(host, () => this.showStatus());
    this.mapNote = Diet.make("p", { className: "diet-caption" });
    const download = ([kind, label]) =>
      Diet.make("button", { onclick: () => this.download(kind) }, label);
    this.downloads = Diet.make("div", { className: "diet-buttons" }, "Download:");
    this.downloads.append(...Object.entries(DOWNLOADS).map(download));
    host.append(this.mapNote, this.downloads);

    whenInSight(this.mapNote, (now) => {
      this.mapInSight = now;
      this.fetchMap();
    });
    addEventListener("diet-start", () => this.expect());
    addEventListener("diet-stop", () => this.stop());
    addEventListener("diet-offline", () => this.isExpecting && this.report({ ...NO_ANSWER }));
    addEventListener(
      "diet-failed",
      ({ detail }) => this.isExpecting && this.start({ error: detail }),
    );
    this.showRecording();
  }

  async showRecording() {
    this.report({ status: RECORDING });
    const { view, thumbnails } = await this.server.open_run({ run: "recording" });
    if (this.viewer.view) return;
    this.viewer.element.dataset.recording = "";
    this.viewer.begin(thumbnails, false);
    this.viewer.show(view);
    this.settle("recording");
    const take = ({ state, status }) => {
      this.report({ status: `${RECORDING} ${status}`.trim() });
      if (state === "done") this.settle("recording");
    };
    keepAsking(
      () => this.server.readiness({}),
      take,
      () => !this.hasStarted,
      1000,
    );
  }

  expect() {
    Object.assign(this, { hasStarted: true, isExpecting: true, stopWanted: false });
    this.follower.job = null;
    this.report({ state: "waiting", status: "Starting…" });
    this.status.bringIntoSight();
  }

  start({ job, error }) {
    if (!job && !error) return; // our own value, come back
    Object.assign(this, { hasStarted: true, isExpecting: false });
    if (error) return this.take({ state: "failed", status: error });
    this.follower.follow(job, (answer) => this.take(answer));
    if (this.stopWanted) this.follower.stop();
  }

  take(answer) {
    this.answer = answer;
    if (answer.thumbnails) {
      delete this.viewer.element.dataset.recording;
      this.settle(null);
      this.viewer.begin(answer.thumbnails, !this.stopWanted);
    }
    if (answer.view) this.viewer.show(answer.view);
    if (!isActive(answer)) this.settle(answer.run ?? this.run);
    if (answer.state === "done" && this.stopWanted) this.viewer.player.skip();
    else if (!isActive(answer) && !this.viewer.view?.finished) this.viewer.halt();
    this.showStatus();
  }

  stop() {
    const { player } = this.viewer;
    if (this.isExpecting || this.follower.job) {
      this.stopWanted = true;
      this.follower.stop();
    } else if (player.playing) {
      const epoch = Math.floor(player.clock);
      const status = `Stopped the playback at epoch ${epoch}. The run itself was already complete.`;
      if (this.answer.state === "done") this.report({ status });
      player.pauseAt(epoch);
    }
  }

  report(answer) {
    this.answer = answer;
    this.showStatus();
  }

  // A run is announced as finished only once it has been played.
  showStatus() {
    const { answer, viewer } = this;
    if (answer.state !== "done" || !viewer.player.playing || answer.announced) {
      answer.announced = true;
      return this.status.show(answer);
    }
    const status = answer.status.replace(/^\w+:/, "Playing");
    this.status.show({
      state: "running",
      status,
      progress: viewer.player.clock / (viewer.player.last || 1),
    });
  }

  // The finished run on show, if any: downloads, the map and trial images use it.
  settle(run) {
    if (run !== this.run) this.mapNote.textContent = "";
    this.run = run;
    this.props.value = { run, at: Date.now() };
    for (const button of this.downloads.children) button.disabled = !run;
    this.fetchMap();
  }

  fetchMap() {
    const { run, viewer } = this;
    const hasMap = viewer.view?.cards.some(({ key }) => key === "map");
    if (!run || !this.mapInSight || hasMap || this.mapped === run) return;
    this.mapped = run;
    const add = (card) => viewer.show({ ...viewer.view, cards: [...viewer.view.cards, card] });
    askForMap(this.server, run, () => this.run === run, this.mapNote, add);
  }

  async download(kind) {
    const answer = await this.server.download({ run: this.run, kind }).catch(() => null);
    if (!answer?.content) {
      this.mapNote.textContent = answer?.status ?? "The download failed. Try again.";
      return;
    }
    const file = await (
      await fetch(`data:application/octet-stream;base64,${answer.content}`)
    ).blob();
    const link = Diet.make("a", { href: URL.createObjectURL(file), download: answer.name });
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  }
}

function stage(host, shell) {
  const shown = new Stage(host, shell);
  return (value) => shown.start(value);
}
