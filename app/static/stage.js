// The right-hand side: the recording at first, then the run that the visitor starts or chooses.
/** @import { Panel, Stage, State } from "./types.js" */

import { act } from "./api.js";
import { boardOf, following, listOf, statusLine } from "./board.js";
import { kept } from "./kept.js";
import { isActive } from "./phases.js";
import { play, store } from "./state.js";
import { uploader } from "./uploads.js";
import { actionButton, box, make, runPanel } from "./viewer.js";

const stageIn = (/** @type {State} */ state) => state.panels.run;
const runId = () => stageIn(store.get())?.run.id;

/** @type {Panel} */
export function stage({ options, trigger }) {
  const loading = uploader("run", options, () => ({ model: kept.form?.model ?? "" }));
  const trying = uploader("trial", options, () => ({ run: runId() }));
  const tryButton = trying.button("Try any picture on both models", { multiple: true });
  const own = (id = "", /** @type {Node[]} */ ...parts) => make("div", { id }, ...parts);
  const more = {
    "Latent map": own("map", ...boardOf("map", (state) => stageIn(state)?.map)),
    "Try a search": own(
      "service",
      searchForm(),
      ...boardOf("search", (state) => stageIn(state)?.search),
    ),
    "Try a picture": own(
      "trial",
      tryButton,
      trying.line,
      ...boardOf("trial", (state) => stageIn(state)?.trial),
    ),
  };
  const choice = following(
    "diet-lists",
    (state) => ({ runs: stageIn(state)?.runs, isBusy: isActive(stageIn(state)) }),
    ({ runs, isBusy }) => (runs ? [listOf(runs, isBusy)] : []),
  );
  const files = following(
    "diet-buttons",
    (state) => stageIn(state)?.downloads,
    (buttons = []) => buttons.map((each) => actionButton(each)),
  );
  const link = following("diet-buttons", (state) => stageIn(state)?.link, linkButtons);
  const bar = box(
    "diet-run-bar",
    choice,
    link,
    files,
    own("load-run", loading.button("Load a run"), loading.line),
  );
  const run = runPanel(store, {
    run: (state) => stageIn(state)?.run,
    playback: (state) => state.playbacks.run,
    send: play.run,
    bar,
    more,
  });
  store.watch(
    (state) =>
      state.pressed === "run" && !isActive(stageIn(state)) ? "waiting" : stageIn(state)?.phase,
    (phase) => {
      // A run fills the caches, so the estimate under the button is out of date.
      const hasEnded = phase === "stored" && ["waiting", "live"].includes(run.dataset.phase ?? "");
      if (hasEnded) trigger("submit");
      run.dataset.phase = phase;
      run.ariaBusy = String(phase === "waiting"); // it still shows the run before
    },
  );
  const status = statusLine("run", stageIn, "status");
  status.addEventListener("diet-action", () => play.run({ type: "skip" })); // which is Stop
  return [status, run];
}

/** @param {Stage["link"]} link */
function linkButtons(link) {
  if (!link) return [];
  const address = new URL(link.fragment, location.href).href;
  const field = make("input", { readOnly: true, hidden: true, ariaLabel: "Link", value: address });
  field.onfocus = () => field.select();
  const words = make("span", { className: "diet-caption", role: "status" });
  const share = async () => {
    field.hidden = false;
    field.focus();
    words.textContent = link.text;
    // Browsers offer the clipboard only on HTTPS and localhost.
    await navigator.clipboard?.writeText(address).then(
      () => words.append(" It is copied."),
      () => {},
    );
  };
  const adopt = make(
    "button",
    { onclick: () => (location.hash = link.fragment) },
    "Use its settings",
  );
  return [adopt, make("button", { onclick: share }, "Link"), field, words];
}

function searchForm() {
  const query = make("input", {
    type: "search",
    ariaLabel: "Query",
    placeholder: "Any query, or leave it empty for the concept",
  });
  const backwards = make("input", { type: "checkbox", onchange: () => form.requestSubmit() });
  const label = make("label", {}, backwards, "Sort backwards");
  const form = make(
    "form",
    { className: "diet-search" },
    query,
    make("button", {}, "Search"),
    label,
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    act({
      action: "search",
      arguments: { run: runId(), query: query.value, backwards: backwards.checked },
    });
  };
  return form;
}
