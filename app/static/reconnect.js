// Sends the page's events, again and again until they are answered. tabs/events.py says why.

const RESEND_MS = 1000;
const FAILURE_SHOWN_MS = 10_000;
const PROXY_WITHOUT_SERVER = [502, 503, 504];
const SERVER_FAILED = "Something went wrong on the server. Please repeat your last step.";

// `read` is part of each attempt, so that an answer that is cut short is asked for again.
async function fetchUntilAnswered(address, options, read) {
  for (;;) {
    try {
      const response = await fetch(address, options);
      if (!PROXY_WITHOUT_SERVER.includes(response.status)) return await read(response);
    } catch {
      // The network or the server is away.
    }
    dispatchEvent(new Event("diet-offline"));
    await pause(RESEND_MS);
  }
}

async function readOutputs(response) {
  if (response.ok) return (await response.json()).data;
  const { error } = await response.json().catch(() => ({}));
  dispatchEvent(new CustomEvent("diet-failed", { detail: error || SERVER_FAILED }));
  return []; // leaves every output as it is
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

  constructor(session) {
    this.session = session;
  }

  turnsOf(name) {
    if (!this.turnsByEvent.has(name)) this.turnsByEvent.set(name, new Turns());
    return this.turnsByEvent.get(name);
  }

  // Returns the event's outputs. `prepare` is the event's own `js`.
  async send(name, inputs, prepare) {
    if (!this.turnsOf(name).isSending) return [];
    const data = await prepare(...inputs);
    const request = {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ data, session_hash: this.session }),
    };
    return fetchUntilAnswered(`gradio_api/run/${name}`, request, readOutputs);
  }

  // For the events that only Gradio can send: returns their inputs once the server is there.
  async hold(inputs, prepare) {
    const data = await prepare(...inputs);
    return fetchUntilAnswered(".", { method: "HEAD", cache: "no-store" }, () => data);
  }
}

// Shows the server's errors, as Gradio does for the events that it sends.
function reconnect(host) {
  const failure = Diet.make("p", { className: "diet-warning", role: "alert", hidden: true });
  host.append(failure);
  let hiding;
  addEventListener("diet-failed", ({ detail }) => {
    failure.textContent = detail;
    failure.hidden = false;
    clearTimeout(hiding);
    hiding = setTimeout(() => (failure.hidden = true), FAILURE_SHOWN_MS);
  });
  return ({ session }) => {
    window.dietSender = new EventSender(session);
    dispatchEvent(new Event("diet-connected"));
  };
}
