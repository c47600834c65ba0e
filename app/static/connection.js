// Sends the page's requests, again and again until they are answered. tabs/events.py says why.

const RESEND_MS = 1000;
const FAILURE_SHOWN_MS = 10_000;
const PROXY_WITHOUT_SERVER = [502, 503, 504];
const UNAUTHORIZED = 401;
const SERVER_FAILED = "Something went wrong on the server. Please repeat your last step.";
const NO_ANSWER = "The server does not answer. Trying again…";
const LOGGED_OUT = "The server has restarted, and asks you to log in again.";

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const announce = (name, detail) => dispatchEvent(new CustomEvent(`diet-${name}`, { detail }));
const listen = (name, take) => addEventListener(`diet-${name}`, ({ detail }) => take(detail));
const connected = new Promise((resolve) => listen("connected", resolve));

// Reading the answer is part of each attempt, so that one that is cut short is asked for again.
async function postUntilAnswered(address, content) {
  const headers = { "Content-Type": "application/json", "X-Diet-Visitor": dietVisitor.id };
  const request = { method: "POST", headers, body: JSON.stringify(content) };
  for (;;) {
    let trouble = NO_ANSWER;
    try {
      const response = await fetch(address, request);
      if (response.status === UNAUTHORIZED) trouble = LOGGED_OUT;
      else if (!PROXY_WITHOUT_SERVER.includes(response.status)) {
        const answer = response.ok ? await response.json() : await failureOf(response);
        announce("online");
        return answer;
      }
    } catch {
      // The network or the server is away.
    }
    announce("offline", trouble);
    await pause(RESEND_MS);
  }
}

async function failureOf(response) {
  const { error } = await response.json().catch(() => ({}));
  return { state: "failed", status: error || SERVER_FAILED };
}

// Calls a method of serving/browser_api.py.
async function ask(name, data = {}) {
  const { page, component } = await connected;
  return postUntilAnswered("gradio_api/component_server/", {
    data: { ...data, visitor: dietVisitor.id },
    component_id: component,
    fn_name: name,
    session_hash: page,
  });
}

// Gradio's `trigger_mode`, which it does not apply to events that run in the browser.
// An event's triggers take turns, and a turn sends nothing if an earlier one has covered it.
class Turns {
  unfinished = 0;
  lastTurn = Promise.resolve();
  hasNews = false;
  isSending = false;

  async begin(triggerMode) {
    if (triggerMode !== "once" || !this.unfinished) this.hasNews = true;
    this.unfinished += 1;
    const earlierTurn = this.lastTurn;
    let letNextBegin;
    this.lastTurn = new Promise((resolve) => (letNextBegin = resolve));
    await earlierTurn;
    this.letNextBegin = letNextBegin;
    this.isSending = this.hasNews;
    this.hasNews = false;
  }

  end() {
    this.unfinished -= 1;
    this.letNextBegin();
  }
}

class EventSender {
  turnsByEvent = new Map();

  constructor(page) {
    this.page = page;
  }

  turnsOf(name) {
    if (!this.turnsByEvent.has(name)) this.turnsByEvent.set(name, new Turns());
    return this.turnsByEvent.get(name);
  }

  // Returns the event's outputs, or none to leave them as they are. `prepare` is its own `js`.
  async send(name, inputs, prepare) {
    if (!this.turnsOf(name).isSending) return [];
    const content = { data: await prepare(...inputs), session_hash: this.page };
    const answer = await postUntilAnswered(`gradio_api/run/${name}`, content);
    if (answer.state === "failed") announce("failed", answer.status);
    return answer.data ?? [];
  }

  // For the events that only Gradio can send: returns their inputs once the server is there.
  async hold(inputs, prepare) {
    const data = await prepare(...inputs);
    await ask("introduce", { page: this.page });
    return data;
  }
}

// Shows trouble with the server, wherever on the page the visitor is.
function connection(host) {
  const text = Diet.make("span", { role: "alert" });
  const logIn = Diet.make("button", { onclick: () => location.reload() }, "Log in");
  const banner = Diet.make("p", { className: "diet-warning", hidden: true }, text, logIn);
  host.append(banner);
  let hiding, isOffline;
  const show = (words) => {
    clearTimeout(hiding);
    Diet.setText(text, words);
    banner.hidden = !words;
    logIn.hidden = words !== LOGGED_OUT;
    isOffline = words === LOGGED_OUT || words === NO_ANSWER;
  };
  listen("offline", show);
  listen("online", () => isOffline && show(""));
  listen("failed", (words) => {
    show(words);
    hiding = setTimeout(() => show(""), FAILURE_SHOWN_MS);
  });
  return (addresses) => {
    window.dietSender = new EventSender(addresses.page);
    announce("connected", addresses);
  };
}
