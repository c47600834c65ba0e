// The static site. The part of its URL after the # says which part is open.
/** @import { LivePart, SiteContents, SiteState } from "./types.js" */

import { make } from "../../../figures/static/dom.js";
import { AT_REST } from "../../../figures/static/playback.js";
import { loadPlotly } from "../../../figures/static/plot.js";
import { createStore } from "../../../figures/static/store.js";
import { course } from "./course.js";
import { explorer } from "./explorer.js";
import { load, loadJson } from "./load.js";

const readAddress = () => new URLSearchParams(location.hash.slice(1));

/** @param {SiteContents} contents @param {LivePart} [live] */
export function site(contents, live) {
  const store = createStore(
    /** @type {SiteState} */ ({
      address: readAddress(),
      playbacks: { run: AT_REST },
      section: "",
      error: "",
    }),
  );
  addEventListener("hashchange", () => store.update({ address: readAddress(), error: "" }));

  /** @type {Promise<void> | undefined} */
  let plotly;
  /**
   * Loads Plotly once the first figure is shown, as it is most of the download. Reports any error.
   * @param {Promise<unknown>} showing
   */
  async function whenShown(showing) {
    try {
      await showing;
      plotly ??= load("plotly").then(async (file) =>
        loadPlotly(URL.createObjectURL(await file.blob())),
      );
      await plotly;
    } catch (error) {
      plotly = "Plotly" in window ? plotly : undefined;
      store.update({ error: /** @type {Error} */ (error).message });
    }
  }

  const names = Object.keys(contents.lessons);
  const lessonIn = (/** @type {SiteState} */ { address }) => {
    const asked = address.get("lesson") ?? "";
    return names.find((name) => [asked, contents.oldNumbers[asked]].includes(name));
  };
  const partIn = (/** @type {SiteState} */ state) =>
    lessonIn(state) ?? (live && state.address.get("tab") === "unlearn" ? "unlearn" : "runs");
  /** @type {Record<string, HTMLElement>} */
  const links = {};
  if (live) links.unlearn = make("a", { href: "#tab=unlearn" }, "Unlearn");
  links.runs = make("a", { href: "#runs" }, "Explore runs");
  for (const name of names)
    links[name] = make("a", { href: `#lesson=${name}` }, contents.lessons[name].title);

  const unlearn = make("div");
  async function openUnlearnTab() {
    const [first] = contents.runs;
    const [view, thumbnails] = await Promise.all([first.view, first.thumbnails].map(loadJson));
    const tab = await live?.tab({ view, thumbnails, badge: "Recording" });
    if (tab && !unlearn.firstChild) unlearn.append(tab);
  }
  store.watch(partIn, (open) => {
    for (const [part, link] of Object.entries(links))
      link.ariaCurrent = part === open ? "page" : null;
    unlearn.hidden = open !== "unlearn";
    if (!unlearn.hidden && !unlearn.firstChild) whenShown(openUnlearnTab());
  });
  const warning = make("p", { className: "diet-warning", role: "alert" });
  store.watch(
    (state) => state.error,
    (text) => Object.assign(warning, { textContent: text, hidden: !text }),
  );
  return [
    make("nav", {}, ...Object.values(links)),
    warning,
    unlearn,
    explorer(store, contents.runs, (state) => partIn(state) === "runs", whenShown),
    course(store, contents, lessonIn, whenShown, live),
  ];
}
