// Following a job on the server, and the board that shows a job's cards.

const POLL_MS = 300;
const FAR_BACK_POLL_MS = 1000;
const NO_ANSWER = { state: "waiting", status: "The server does not answer. Trying again…" };
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const isActive = ({ state }) => state === "waiting" || state === "running";

// Asks until the answer is final or no longer wanted. A lost connection only delays it.
async function keepAsking(ask, onAnswer, isWanted, ms = POLL_MS) {
  while (isWanted()) {
    const answer = (await ask().catch(() => null)) ?? { ...NO_ANSWER };
    if (!isWanted()) return;
    onAnswer(answer);
    if (!isActive(answer)) return;
    await pause(answer.ahead > 1 ? FAR_BACK_POLL_MS : ms);
  }
}

class Follower {
  constructor(server) {
    this.server = server;
  }

  async follow(job, onAnswer) {
    this.job = job;
    let seen = 0;
    const take = (answer) => {
      seen = answer.version ?? seen;
      if (!isActive(answer)) this.job = null;
      onAnswer(answer);
    };
    await keepAsking(
      () => this.server.poll({ job, seen }),
      take,
      () => this.job === job,
    );
  }

  stop() {
    if (this.job) this.server.stop({ job: this.job });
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

// Shows cards, or follows a job that returns some. Its `submit` event says that the job has ended.
function board(host, { server, trigger }) {
  const follower = new Follower(server);
  const status = new StatusLine(null, follower);
  const deck = new Diet.Deck();
  host.append(status.element, deck.element);
  const show = ({ cards = [], thumbnails = [], message }) => {
    status.show({ status: message });
    deck.thumbnails = thumbnails;
    deck.show(cards);
  };
  const take = (answer) => {
    if (answer.board) show(answer.board);
    else status.show(answer);
    if (!isActive(answer)) trigger("submit");
  };
  return ({ job, error, ...ready }) => {
    if (job) return follower.follow(job, take);
    follower.job = null;
    if (error) status.show({ state: "failed", status: error });
    else show(ready);
  };
}

const DRAWING_MAP = "Drawing the latent map. The first one takes a minute, while UMAP compiles…";

function askForMap(server, run, isWanted, note, onCard) {
  const take = ({ state, status, card }) => {
    note.textContent = status ?? (state === "running" ? DRAWING_MAP : "");
    if (card) onCard(card);
  };
  keepAsking(() => server.latent_map({ run }), take, isWanted, 1000);
}

// UMAP is slow, so a map is drawn only for a reader who scrolls to its place.
function whenInSight(element, onChange) {
  const take = (entries) => onChange(entries.at(-1).isIntersecting);
  new IntersectionObserver(take, { rootMargin: "300px" }).observe(element);
}

// One of two runs that stand side by side.
function side(host, { server }) {
  const deck = new Diet.Deck();
  const note = Diet.make("p", { className: "diet-caption" });
  host.append(deck.element, note);
  let wanted, shown, inSight;
  const addMap = () => {
    if (!inSight || !shown || shown.hasMap) return;
    const { run, cards } = Object.assign(shown, { hasMap: true });
    askForMap(
      server,
      run,
      () => wanted === run,
      note,
      (map) => deck.show([...cards, map]),
    );
  };
  whenInSight(note, (now) => {
    inSight = now;
    addMap();
  });
  return async ({ run }) => {
    wanted = run;
    shown = null;
    const { cards = [], thumbnails, status } = run ? await server.open_side({ run }) : {};
    if (wanted !== run) return;
    note.textContent = status ?? "";
    deck.thumbnails = thumbnails;
    deck.show(cards);
    shown = cards.length ? { run, cards } : null;
    setTimeout(addMap, 200); // once the cards have pushed the note down
  };
}
