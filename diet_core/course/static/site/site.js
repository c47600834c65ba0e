// The static site. The part of its URL after the # says whether a lesson or the explorer is open.
/** @import { SiteContents, SiteState } from "./types.js" */

import { make } from "../../../figures/static/dom.js";
import { AT_REST } from "../../../figures/static/playback.js";
import { loadPlotly } from "../../../figures/static/plot.js";
import { createStore } from "../../../figures/static/store.js";
import { course } from "./course.js";
import { explorer } from "./explorer.js";
import { load } from "./load.js";

const readAddress = () => new URLSearchParams(location.hash.slice(1));

/** @param {SiteContents} contents */
export function site(contents) {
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
  const lessons = names.map((name) =>
    make("a", { href: `#lesson=${name}` }, contents.lessons[name].title),
  );
  const links = [make("a", { href: "#runs" }, "Explore runs"), ...lessons];
  store.watch(lessonIn, (name = "") =>
    links.forEach((link, i) => (link.ariaCurrent = i === names.indexOf(name) + 1 ? "page" : null)),
  );
  const warning = make("p", { className: "diet-warning", role: "alert" });
  store.watch(
    (state) => state.error,
    (text) => Object.assign(warning, { textContent: text, hidden: !text }),
  );
  return [
    make("nav", {}, ...links),
    warning,
    explorer(store, contents.runs, (state) => !lessonIn(state), whenShown),
    course(store, contents, lessonIn, whenShown),
  ];
}
