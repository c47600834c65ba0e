// Following a job on the server, and the board that shows a job's cards.

const POLL_MS = 300;
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const isActive = ({ state }) => state === "waiting" || state === "running";

// Asks until the answer is final or no longer wanted. A lost connection only delays it.
async function keepAsking(ask, onAnswer, isWanted, ms = POLL_MS) {
  while (isWanted()) {
    const answer = (await ask().catch(() => null)) ?? {
      state: "waiting",
      status: "The server does not answer. Trying again…",
    };
    if (!isWanted()) return;
    onAnswer(answer);
    if (!isActive(answer)) return;
    await pause(ms);
  }
}

class Follower {
  constructor(server) {
    this.server = server;
    addEventListener("pagehide", () => this.job && server.leave({ job: this.job }));
  }

  async follow(job, onAnswer) {
    this.job = job;
    let seen = 0;
    const take = (answer) => {
      seen = answer.version ?? seen;
      if (!isActive(answer)) this.job = null;
      onAnswer(answer);
    };
    await keepAsking(() => this.server.poll({ job, seen }), take, () => this.job === job);
  }

  stop() {
    if (this.job) this.server.stop({ job: this.job });
  }
}

class StatusLine {
  constructor(id) {
    this.text = Diet.make("p", { role: "status", ...(id && { id }) });
    this.bar = Diet.make("progress", { max: 1, hidden: true, ariaLabel: "Progress" });
    this.element = Diet.make("div", { className: "diet-status" }, this.text, this.bar);
  }

  show({ state, status, progress }) {
    Diet.setText(this.text, status ?? "");
    this.text.className = state === "failed" ? "diet-warning" : "";
    this.bar.hidden = !isActive({ state });
    if (progress == null) this.bar.removeAttribute("value");
    else this.bar.value = progress;
  }
}

function board(host, { server }) {
  const [status, deck, follower] = [new StatusLine(), new Diet.Deck(), new Follower(server)];
  host.append(status.element, deck.element);
  const take = (answer) => {
    status.show(answer.state === "done" ? {} : answer);
    if (!answer.board) return;
    deck.pictures = answer.board.pictures;
    deck.show(answer.board.cards);
  };
  return ({ job, error }) => (job ? follower.follow(job, take) : take({ state: "failed", status: error }));
}
