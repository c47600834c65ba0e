// Following a job on the server, and the board that shows a job's cards.

const POLL_MS = 300;
const FAR_BACK_POLL_MS = 1000;
const isActive = ({ state }) => state === "waiting" || state === "running";

// Asks until the answer is final or no longer wanted. A lost connection only delays it.
async function keepAsking(askOnce, onAnswer, isWanted, msAfter = () => 1000) {
  while (isWanted()) {
    const answer = await askOnce();
    if (!isWanted()) return;
    onAnswer(answer);
    if (!isActive(answer)) return;
    await pause(msAfter(answer));
  }
}

function pollingPause({ ahead, asksAgainAtOnce }) {
  if (ahead > 1) return FAR_BACK_POLL_MS;
  return asksAgainAtOnce ? 0 : POLL_MS;
}

class Follower {
  constructor() {
    listen("offline", (status) => this.job && this.onAnswer({ state: "waiting", status }));
  }

  async follow(job, onAnswer) {
    const turn = {};
    Object.assign(this, { job, onAnswer, turn });
    let seen = "";
    const take = (answer) => {
      seen = answer.version ?? seen;
      if (!isActive(answer)) this.job = null;
      onAnswer(answer);
    };
    const isWanted = () => this.job === job && this.turn === turn;
    await keepAsking(() => ask("poll", { job, seen }), take, isWanted, pollingPause);
  }

  stop() {
    if (this.job) ask("stop", { job: this.job });
  }
}

class StatusLine {
  constructor(id, follower) {
    this.text = Diet.make("p", { role: "status", ...(id && { id }) });
    this.bar = Diet.make("progress", { max: 1, hidden: true, ariaLabel: "Progress" });
    this.element = Diet.make("div", { className: "diet-status" }, this.text, this.bar);
    this.stop = Diet.make("button", { hidden: true, onclick: () => follower.stop() }, "Stop");
    if (follower) this.element.append(this.stop);
  }

  // On a phone, or under open settings, the button is far from the figures that it starts.
  bringIntoSight() {
    const { top } = this.element.getBoundingClientRect();
    if (top < 0 || top > innerHeight / 2) this.element.scrollIntoView({ behavior: "smooth" });
  }

  show({ state, status, progress }) {
    Diet.setText(this.text, status ?? "");
    this.text.className = state === "failed" ? "diet-warning" : "";
    this.bar.hidden = this.stop.hidden = !isActive({ state });
    if (progress == null) this.bar.removeAttribute("value");
    else this.bar.value = progress;
  }
}

// Shows cards, or follows a job that returns some.
class Board {
  constructor(onEnd = () => {}) {
    this.onEnd = onEnd;
    this.follower = new Follower();
    this.status = new StatusLine(null, this.follower);
    this.deck = new Diet.Deck();
    this.files = Diet.make("div", { className: "diet-buttons diet-files" });
    this.element = Diet.make("div", {}, this.status.element, this.files, this.deck.element);
  }

  show({ cards = [], thumbnails = [], message, files = {} }) {
    const save = (file) => (file.run ? download(file.run, file.kind, this.status) : saveFile(file));
    const offer = ([label, file]) => Diet.make("button", { onclick: () => save(file) }, label);
    this.files.replaceChildren(...Object.entries(files).map(offer));
    this.follower.job = null;
    this.deck.element.ariaBusy = false;
    this.status.show({ status: message });
    this.deck.thumbnails = thumbnails;
    this.deck.show(cards);
  }

  showFrame(cards) {
    this.deck.element.ariaBusy = false;
    this.deck.show(cards);
  }

  refuse(status) {
    this.show({});
    this.status.show({ state: "failed", status });
  }

  // What is on show stays until the job ends, but is marked as out of date.
  follow(job) {
    this.deck.element.ariaBusy = true;
    this.follower.follow(job, (answer) => {
      if (answer.frame) this.showFrame(answer.frame);
      if (isActive(answer)) return this.status.show(answer);
      this.show(answer.board ?? {});
      if (!answer.board) this.status.show(answer);
      this.onEnd();
    });
  }

  // Shows the visitor's latest job of this kind about this, or nothing if there is none.
  belongTo(kind, about) {
    const job = dietVisitor.jobOf(kind, about)?.id;
    if (job === this.job && about === this.about) return;
    Object.assign(this, { job, about });
    this.show({});
    if (job) this.follow(job);
  }
}

// A board of some `kind` finds its job again after a reload, and a `choice` says what it is about.
// Its `submit` event says that a job has ended.
function board(host, { options: { kind, choice, scrolls }, trigger }) {
  const shown = new Board(() => dietVisitor.refresh().then(() => trigger("submit")));
  // A job that is under way, or its result, outlives a press that is refused.
  const refusal = Diet.make("p", { className: "diet-warning", role: "alert", hidden: true });
  const warn = (text) => Object.assign(refusal, { textContent: text ?? "", hidden: !text });
  host.append(refusal, shown.element);
  const catchUp = () => shown.belongTo(kind, choice ? dietVisitor.chosen[choice] : "");
  if (kind) {
    listen("work", catchUp);
    listen("chosen", catchUp);
    catchUp();
  }
  return ({ job, error, ...ready }) => {
    if (job && choice) dietVisitor.remember(choice, dietVisitor.chosen[choice]);
    warn(kind && error);
    if (error && kind) refusal.scrollIntoView({ block: "nearest" });
    else if (error) shown.refuse(error);
    else if (!job) shown.show(ready);
    else if (kind) dietVisitor.refresh().then(() => scrolls && shown.status.bringIntoSight());
    else shown.follow(job);
  };
}

// The run and concept to audit.
function auditChoice(host, { props }) {
  const report = () => {
    dietVisitor.chosen.audit = choice.value;
    props.value = { chosen: choice.value };
    announce("chosen");
  };
  const choice = new Choice("audit", "Run to audit", report);
  host.append(choice.element);
  const offer = () => {
    const optionsOf = ({ id, label, concepts }) => {
      if (concepts.length === 1) return [{ id: `${id} 0`, label }];
      const singly = concepts.map((name, place) => ({
        id: `${id} ${place}`,
        label: `${label}: audit “${name}”`,
      }));
      return [{ id: `${id} all`, label: `${label}: audit every concept` }, ...singly];
    };
    choice.offer(dietVisitor.runs.flatMap(optionsOf));
    report();
  };
  listen("work", offer);
  offer();
}

const DRAWING_MAP = "Drawing the latent map. The first one takes a minute, while UMAP compiles…";

function askForMap(run, isWanted, statusLine, onCard) {
  const take = ({ state, status, card }) => {
    statusLine.show({ state, status: state === "running" ? DRAWING_MAP : status });
    if (card) onCard(card);
  };
  keepAsking(() => ask("latent_map", { run }), take, isWanted);
}
