// The right-hand side: the recording at first, then the run that the visitor starts or chooses.

const RECORDING_ID = "recording";
const RECORDING = "Recording of a real run. Press Unlearn to make your own.";
const RUN_GONE = "The server no longer has the run that you were looking at.";
const BUSY = "Another run can be shown once this one has ended, or is stopped.";
const MAP = "Latent map";

class Stage {
  constructor(host, shell) {
    Object.assign(this, { props: shell.props, follower: new Follower(), answer: {} });
    this.onStarted = () => shell.trigger("select");
    this.status = new StatusLine("status");
    this.runBar = new RunBar(shell, (run) => this.choose(run));
    this.mapStatus = new StatusLine();
    host.append(this.runBar.element, this.status.element);
    this.viewer = new Diet.Viewer(host, () => this.showStatus());
    this.viewer.sections.extend(MAP, this.mapStatus.element, () => this.fetchMap());
    this.trials = new Trials(shell, this.viewer.sections);

    listen("start", () => this.expect());
    listen("stop", () => this.stop());
    listen("show-run", (run) => this.choose(run));
    listen("offline", (status) => this.isExpecting && this.report({ state: "waiting", status }));
    listen("failed", (error) => this.isExpecting && this.start({ error }));
    this.report({ state: "waiting", status: "Opening…" });
    dietVisitor.refresh().then(() => this.resume());
  }

  get isBusy() {
    return Boolean(this.isExpecting || this.follower.job);
  }

  // Takes up what was on show before a reload.
  resume() {
    listen("work", () => this.catchUp());
    if (this.isBusy || this.run !== undefined) return;
    const { shown, job: followed } = dietVisitor.kept;
    const job = dietVisitor.jobOf("run");
    if (job && (isActive(job) || job.id === followed)) return this.follow(job.id, false);
    const isThere = dietVisitor.runs.some(({ id }) => id === shown);
    this.open(isThere ? shown : RECORDING_ID, !isThere && (shown || followed) ? RUN_GONE : "");
  }

  catchUp() {
    const isRemoved = this.run && !dietVisitor.runs.some(({ id }) => id === this.run);
    if (isRemoved && !this.isBusy) this.open(dietVisitor.runs[0].id);
    else this.settle(this.run);
  }

  choose(run) {
    if (this.isBusy) this.runBar.status.show({ state: "failed", status: BUSY });
    else if (run) this.open(run);
  }

  async open(run, remark = "") {
    const turn = (this.turn = {});
    const answer = await ask("open_run", { run });
    if (turn !== this.turn) return;
    if (!answer.view) return this.report(answer);
    this.viewer.element.toggleAttribute("data-recording", run === RECORDING_ID);
    this.viewer.begin(answer.thumbnails, false);
    this.viewer.show(answer.view);
    this.settle(run);
    if (run !== RECORDING_ID) return this.report({ status: answer.status });
    const take = ({ status }) => this.report({ status: `${RECORDING} ${remark} ${status}`.trim() });
    take({ status: "" });
    const isWanted = () => turn === this.turn;
    keepAsking(() => ask("readiness"), take, isWanted);
  }

  expect() {
    Object.assign(this, { turn: {}, isExpecting: true, stopWanted: false });
    // The run under way is replaced only if the server accepts the new one.
    this.interrupted = this.follower.job ?? this.interrupted;
    this.follower.job = null;
    this.runBar.status.show({});
    this.report({ state: "waiting", status: "Starting…" });
    this.status.bringIntoSight();
  }

  start({ job, error }) {
    if (!job && !error) return; // our own value, come back
    const { interrupted } = this;
    Object.assign(this, { isExpecting: false, interrupted: null });
    if (error && !interrupted) return this.take({ state: "failed", status: error });
    this.follow(job ?? interrupted, job && !this.stopWanted);
    if (error) this.runBar.status.show({ state: "failed", status: error });
    else this.onStarted();
    if (this.stopWanted) this.follower.stop();
  }

  follow(job, isPlayed) {
    Object.assign(this, { isPlayed, hasBegun: false });
    dietVisitor.remember("job", job);
    this.follower.follow(job, (answer) => this.take(answer));
    this.settle(this.run);
    this.viewer.element.ariaBusy = true; // it still shows the run before
  }

  take(answer) {
    const { viewer } = this;
    if (answer.thumbnails && !this.hasBegun) {
      this.hasBegun = true;
      viewer.element.removeAttribute("data-recording");
      viewer.begin(answer.thumbnails, this.isPlayed && !this.stopWanted);
      this.settle(null);
    } else if (answer.thumbnails) viewer.thumbnails = answer.thumbnails;
    if (answer.view || !isActive(answer)) viewer.element.ariaBusy = false;
    if (answer.view) viewer.show(answer.view);
    if (!isActive(answer)) return this.end(answer);
    this.report(answer);
  }

  async end(answer) {
    const { viewer, turn } = this;
    if (answer.state === "done" && this.stopWanted) viewer.player.skip();
    else if (!viewer.view?.finished) viewer.halt();
    await dietVisitor.refresh();
    if (turn !== this.turn) return;
    dietVisitor.remember("job", null);
    this.settle(answer.run ?? this.run);
    this.report(answer);
  }

  stop() {
    const { player } = this.viewer;
    if (this.isBusy) {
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
    const progress = viewer.player.clock / (viewer.player.last || 1);
    this.status.show({ state: "running", status, progress });
  }

  // Names the finished run on show, if any. All that belongs to a run follows from here.
  settle(run) {
    if (run !== this.run) {
      this.mapStatus.show({});
      this.mapped = null;
      this.props.value = { run, at: Date.now() };
    }
    this.run = run;
    this.runBar.show(run ?? null, this.isBusy);
    this.trials.belongTo(run);
    this.fetchMap();
  }

  // UMAP is slow, so a map is drawn only for a reader who asks for it.
  fetchMap() {
    const { run, viewer } = this;
    const isWanted = viewer.sections.chosen === MAP && !viewer.view?.sections[MAP];
    if (!run || !isWanted || this.mapped === viewer.view) return;
    const view = (this.mapped = viewer.view);
    const add = (card) => viewer.show({ ...view, sections: { ...view.sections, [MAP]: [card] } });
    askForMap(run, () => viewer.view === view, this.mapStatus, add);
  }
}

function stage(host, shell) {
  const shown = new Stage(host, shell);
  return (value) => shown.start(value);
}
