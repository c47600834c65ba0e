// The stage, on the right of the Unlearn tab. It shows a recording, and then the visitor's runs.
/** @import { Panel, Stage, PageState } from "./types.js" */

import { act } from "./api.js";
import { boardOf, button, inlineForm, listOf, liveBox, liveButtons, statusLine } from "./board.js";
import { arrive } from "./events.js";
import { kept } from "./kept.js";
import { isActive } from "./phases.js";
import { play, store } from "./state.js";
import { uploader } from "./uploads.js";
import { box, make, runPanel } from "./viewer.js";

const stageIn = (/** @type {PageState} */ state) => state.panels.run;
const runId = () => stageIn(store.get())?.run.id;

/** @type {Panel} */
export function stage({ options, trigger }) {
  const loading = uploader("run", options, () => ({ model: kept.form?.model ?? "" }));
  const trying = uploader("trial", options, () => ({ run: runId() }));
  const tryButton = trying.button("Try any picture on both models", { multiple: true });
  const section = (id = "", /** @type {Node[]} */ ...parts) => make("div", { id }, ...parts);
  const board = (/** @type {"map" | "search" | "trial"} */ kind) =>
    boardOf(kind, (state) => stageIn(state)?.[kind]);
  const more = {
    "Latent map": section("map", ...board("map")),
    "Try a search": section("service", searchForm(), ...board("search")),
    "Try a picture": section("trial", tryButton, trying.line, ...board("trial")),
  };
  const choice = liveBox(
    "diet-lists",
    (state) => ({ runs: stageIn(state)?.runs, isBusy: isActive(stageIn(state)) }),
    ({ runs, isBusy }) => (runs ? [listOf(runs, isBusy)] : []),
  );
  const files = liveButtons((state) => stageIn(state)?.downloads);
  const link = liveBox("diet-buttons", (state) => stageIn(state)?.link, linkButtons);
  const load = section("load-run", loading.button("Load a run"), loading.line);
  const bar = box("diet-run-bar", choice, link, files, load);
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
      run.ariaBusy = String(phase === "waiting"); // it still shows the previous run
    },
  );
  const status = statusLine("run", stageIn, "status");
  status.addEventListener("diet-action", () => play.run({ type: "skip" })); // Stop was pressed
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
  const adopt = button("Use its settings", () =>
    arrive({ fragment: link.fragment, run: link.run }),
  );
  return [adopt, button("Link", share), field, words];
}

function searchForm() {
  const query = make("input", {
    type: "search",
    ariaLabel: "Query",
    placeholder: "Any query, or leave it empty for the concept",
  });
  const backwards = make("input", { type: "checkbox", onchange: () => form.requestSubmit() });
  const label = make("label", {}, backwards, "Sort backwards");
  const search = () => {
    const args = { run: runId(), query: query.value, backwards: backwards.checked };
    act({ action: "search", arguments: args });
  };
  const form = inlineForm(search, query, make("button", {}, "Search"), label);
  return form;
}
