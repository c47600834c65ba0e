// The browser's history, links in and out, and the form's return. See tabs/address_bar.py.

const TABS = ["unlearn", "learn", "compare", "audit", "subspaces", "draw"];

class Router {
  place = { tab: "unlearn", lesson: "1" };

  get address() {
    const { tab, lesson } = this.place;
    const fragment = { unlearn: "", learn: `#lesson=${lesson}` }[tab] ?? `#tab=${tab}`;
    return location.pathname + location.search + fragment;
  }

  // The visitor chose a tab or a lesson.
  moved(change) {
    const earlier = this.address;
    Object.assign(this.place, change);
    if (this.address !== earlier) history.pushState(null, "", this.address);
  }

  // A script of ours sends the visitor somewhere.
  go(change) {
    this.moved(change);
    announce("place");
  }

  // The history has the entry already. A link leaves it, or a reload would fill it in again.
  arrived(change) {
    Object.assign(this.place, change);
    history.replaceState(null, "", this.address);
    announce("place");
  }
}

window.dietRouter = new Router();

// Returns the place that a fragment names, or null if it is a link for the server to read.
function placeIn(fragment, lessons) {
  if (!fragment.includes("=")) return { tab: "unlearn" };
  const [, key, value] = fragment.match(/^#(tab|lesson)=(\w+)$/) ?? [];
  if (key === "tab" && TABS.includes(value)) return { tab: value };
  const isLesson = key === "lesson" && /^[1-9]$/.test(value) && value <= lessons;
  return isLesson ? { tab: "learn", lesson: value } : null;
}

class AddressBar {
  constructor(host, { props, trigger, options }) {
    Object.assign(this, { host, props, trigger, lessons: options.lessons });
    this.text = Diet.make("p", { role: "status" });
    this.field = Diet.make("input", { readOnly: true, ariaLabel: "Link" });
    this.field.onfocus = () => this.field.select();
    this.undo = Diet.make("button", {}, "Bring my form back");
    this.undo.onclick = () => this.send({ saved: this.formBeforeLink });
    const close = Diet.make("button", { onclick: () => this.say({}) }, "Close");
    host.append(this.text, this.field, this.undo, close);
    host.classList.add("diet-address");
    host.hidden = true;

    listen("place", () => trigger("select"));
    listen("lesson-link", (opened) => this.send({ opened, isFromLesson: true }));
    listen("start", () => this.say({}));
    addEventListener("hashchange", () => this.follow());
    connected.then(() => this.begin());
  }

  begin() {
    const { form, isDeleted } = dietVisitor.kept;
    dietVisitor.remember("isDeleted", false);
    if (isDeleted) this.say({ text: "Your uploads and runs are deleted." });
    dietVisitor.isFormBack = !form;
    this.follow(form);
    dietVisitor.refresh();
  }

  follow(saved) {
    this.wanted = placeIn(location.hash, this.lessons);
    if (!this.wanted) this.send({ saved, opened: location.hash });
    else if (saved) this.send({ saved });
    else this.arrive();
  }

  send(request) {
    if (request.opened) this.formBeforeLink = dietVisitor.kept.form;
    this.host.hidden = true;
    this.props.value = { ...request, at: Date.now() };
    setTimeout(() => this.trigger("submit"));
  }

  arrive(place = this.wanted) {
    this.wanted = null;
    if (place) dietRouter.arrived(place);
  }

  take({ arrival, place, ...message }) {
    if (arrival) {
      dietVisitor.isFormBack = true;
      // Once Gradio has filled the controls in, since a tab reads them as it opens.
      setTimeout(() => this.arrive(place), 50);
    }
    if (message.text || message.warning) this.say(message, arrival && this.formBeforeLink);
  }

  async say({ link, text, warning }, canUndo) {
    this.host.hidden = !text && !warning;
    this.field.hidden = !link;
    this.undo.hidden = !canUndo || !text;
    this.text.textContent = warning || text || "";
    this.text.className = warning ? "diet-warning" : "";
    if (this.host.hidden) return (this.props.value = {}); // so that the same link shows again
    this.host.scrollIntoView({ block: "nearest" });
    if (!link) return;
    this.field.value = new URL(link, location.href);
    this.field.focus();
    // Browsers offer the clipboard only on HTTPS and localhost.
    await navigator.clipboard?.writeText(this.field.value).then(
      () => this.text.append(" It is copied."),
      () => {},
    );
  }
}

function address(host, shell) {
  const bar = new AddressBar(host, shell);
  return (value) => bar.take(value);
}

function lessonLink(label, fragment) {
  const onclick = (event) => {
    event.preventDefault();
    dietRouter.moved({ tab: "unlearn" });
    announce("lesson-link", fragment);
  };
  return Diet.make("a", { href: fragment, onclick }, label);
}
