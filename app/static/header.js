// The parts outside the tabs: the heading, messages, the tour, and the button that deletes.
/** @import { Message, Panel } from "./types.js" */

import { act } from "./api.js";
import { button, caption, liveBox } from "./board.js";
import { connect, say, undoLink } from "./events.js";
import { NO_ANSWER } from "./phases.js";
import { play, store } from "./state.js";
import { box, make } from "./viewer.js";

const PURPOSE =
  "Make a real image model forget one thing from a few pictures, and see what that does to the rest.";
const LOGGED_OUT = "The server has restarted, and asks you to log in again.";

const warn = (text = "") => make("p", { className: "diet-warning", role: "alert" }, text);

/** @type {Panel} */
export function header(shell) {
  connect(shell);
  const startTour = () => {
    if (location.hash) location.hash = "";
    store.update({ tourStep: 0 });
  };
  const tourButton = button("New here? Take the tour", startTour);
  const purpose = make("p", { id: "purpose" }, PURPOSE);
  const heading = box("diet-heading", make("h1", {}, "DIET Lab"), purpose, tourButton);
  const trouble = liveBox("diet-message", ({ connection }) => connection, troubleWith);
  const message = liveBox("diet-message", (state) => state.message, messageParts);
  const messages = make("div", { id: "messages" }, trouble, message);
  store.watch(
    ({ message, connection }) => message.warning || message.text || connection !== "online",
    (hasMessage) => hasMessage && messages.scrollIntoView({ block: "nearest" }),
  );
  return [heading, messages, tour(shell.options.tour)];
}

/** @param {string} connection */
function troubleWith(connection) {
  if (connection === "logged out")
    return [warn(LOGGED_OUT), button("Log in", () => location.reload())];
  return connection === "offline" ? [warn(NO_ANSWER)] : [];
}

/** @param {Message} message */
function messageParts({ text, warning, canUndo }) {
  if (!text && !warning) return [];
  const undo = () => {
    say({});
    undoLink();
  };
  return [
    warning ? warn(warning) : make("p", { role: "status" }, text ?? ""),
    canUndo ? button("Bring my form back", undo) : "",
    button("Close", () => say({})),
  ];
}

/** @param {{target: string, text: string, playback?: string}[]} steps from tabs/widgets.py */
function tour(steps) {
  const text = make("p", { ariaLive: "polite" });
  const go = (/** @type {number | null} */ step) => store.update({ tourStep: step });
  const next = button("Next", () => go((store.get().tourStep ?? 0) + 1));
  const end = button("End the tour", () => go(null));
  const buttons = box("diet-buttons", next, end);
  const card = make("aside", { className: "diet-tour", ariaLabel: "Tour" }, text, buttons);
  store.watch(
    ({ tourStep, pressed }) => (pressed ? null : tourStep),
    (step) => {
      document.querySelector(".diet-toured")?.classList.remove("diet-toured");
      card.hidden = step === null;
      if (step === null) return go(null);
      const { target, playback } = steps[step];
      text.textContent = `${step + 1} of ${steps.length}. ${steps[step].text}`;
      next.hidden = step === steps.length - 1;
      next.focus({ preventScroll: true });
      document.querySelector(target)?.classList.add("diet-toured");
      document.querySelector(target)?.scrollIntoView({ block: "nearest" });
      if (playback) play.run({ type: "seek", clock: 0 });
      if (playback === "play") play.run({ type: "toggle" });
    },
  );
  return card;
}

/** @type {Panel} */
export function privacy({ options }) {
  const question = "Delete your uploads, your runs and all that you typed? This cannot be undone.";
  const remove = () => void (confirm(question) && act({ action: "delete" }));
  return [box("diet-buttons", caption(options.notice), button("Delete my work now", remove))];
}
