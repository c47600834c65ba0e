// What lets a page find its work again: an id, the form and the choices made, kept for this tab.
// Not for the whole browser, or the next user of a shared computer would find them too.

const STORAGE_KEY = "diet-lab";

function randomId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return [...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

class Visitor {
  runs = []; // the newest first, and the recording last
  jobs = [];
  chosen = {}; // what the lists of runs show now, chosen or not
  isFormBack = false;
  refreshed = Promise.resolve();

  constructor() {
    try {
      this.kept = JSON.parse(sessionStorage.getItem(STORAGE_KEY)) ?? {};
    } catch {
      this.kept = {}; // a frame may be denied storage
    }
    this.id = this.kept.id ?? randomId();
    this.remember("id", this.id);
  }

  remember(key, value) {
    this.kept[key] = value;
    try {
      sessionStorage.setItem(STORAGE_KEY, JSON.stringify(this.kept));
    } catch {
      // The page works on, until it is reloaded.
    }
  }

  // See tabs/form_memory.py. Until the saved form is back, the controls hold their defaults.
  saveForm(names, values) {
    if (!this.isFormBack) return;
    const form = Object.fromEntries(names.map((name, place) => [name, values[place]]));
    const { key, clicked } = form.picker ?? {};
    this.remember("form", { ...form, picker: { key, clicked } });
  }

  // Every list of runs on the page follows this.
  refresh() {
    // In turn, so that an older answer never comes last.
    this.refreshed = this.refreshed.then(async () => {
      const { runs = this.runs, jobs = this.jobs } = await ask("work");
      Object.assign(this, { runs, jobs });
      announce("work");
    });
    return this.refreshed;
  }

  jobOf(kind, about = "") {
    return this.jobs.find((job) => job.kind === kind && job.about === about);
  }

  async deleteWork() {
    const answer = await ask("delete_work");
    if (answer.state === "failed") return announce("failed", answer.status);
    this.isFormBack = false;
    this.kept = {};
    this.remember("isDeleted", true);
    location.reload();
  }
}

window.dietVisitor = new Visitor();

// A labelled list that keeps the visitor's choice for as long as it is on offer.
class Choice {
  constructor(key, label, onChange) {
    this.key = key;
    this.select = Diet.make("select");
    this.select.onchange = () => {
      dietVisitor.remember(key, this.value);
      onChange();
    };
    const words = Diet.make("span", {}, label);
    this.element = Diet.make("label", { className: "diet-choice" }, words, this.select);
  }

  get value() {
    return this.select.value;
  }

  offer(options, fallback = options[0]?.id ?? "") {
    const option = ({ id, label }) => Diet.make("option", { value: id }, label);
    // An open list would close if it were drawn again.
    const listed = JSON.stringify(options);
    if (listed !== this.listed) this.select.replaceChildren(...options.map(option));
    this.listed = listed;
    const kept = dietVisitor.kept[this.key];
    this.select.value = options.some(({ id }) => id === kept) ? kept : fallback;
  }
}

function privacy(host, { options }) {
  const question = "Delete your uploads, your runs and all that you typed? This cannot be undone.";
  const button = Diet.make("button", {}, "Delete my work now");
  button.onclick = () => {
    if (!confirm(question)) return;
    button.disabled = true;
    dietVisitor.deleteWork().finally(() => (button.disabled = false));
  };
  host.classList.add("diet-buttons");
  host.append(Diet.make("p", { className: "diet-caption" }, options.notice), button);
}
