// The site: its address says whether a lesson or the explorer is open, as on the page.
/** @import { Contents, State } from "./types.js" */

import { make } from "../../../figures/static/dom.js";
import { AT_REST } from "../../../figures/static/playback.js";
import { loadPlotly } from "../../../figures/static/plot.js";
import { createStore } from "../../../figures/static/store.js";
import { course } from "./course.js";
import { explorer } from "./explorer.js";
import { load } from "./load.js";

const present = () => new URLSearchParams(location.hash.slice(1));

/** @param {Contents} contents */
export function site(contents) {
  const store = createStore(
    /** @type {State} */ ({
      address: present(),
      playbacks: { run: AT_REST },
      section: "",
      trouble: "",
    }),
  );
  addEventListener("hashchange", () => store.update({ address: present(), trouble: "" }));

  /** @type {Promise<void> | undefined} */
  let plotly;
  /**
   * Plotly is most of the site's weight, so the first figure goes before it.
   * @param {Promise<unknown>} showing
   */
  async function whenShown(showing) {
    try {
      await showing;
      plotly ??= load("plotly").then(async (own) =>
        loadPlotly(URL.createObjectURL(await own.blob())),
      );
      await plotly;
    } catch (error) {
      plotly = "Plotly" in window ? plotly : undefined;
      store.update({ trouble: /** @type {Error} */ (error).message });
    }
  }

  const lessonIn = (/** @type {State} */ { address }) =>
    Object.keys(contents.lessons).find((number) => number === address.get("lesson"));
  const lessons = Object.entries(contents.lessons).map(([number, { title }]) =>
    make("a", { href: `#lesson=${number}` }, title),
  );
  const links = [make("a", { href: "#runs" }, "Explore runs"), ...lessons];
  store.watch(lessonIn, (number = "0") =>
    links.forEach((link, place) => (link.ariaCurrent = place === Number(number) ? "page" : null)),
  );
  const trouble = make("p", { className: "diet-warning", role: "alert" });
  store.watch(
    (state) => state.trouble,
    (text) => Object.assign(trouble, { textContent: text, hidden: !text }),
  );
  return [
    make("nav", {}, ...links),
    trouble,
    explorer(store, contents.runs, (state) => !lessonIn(state), whenShown),
    course(store, contents, lessonIn, whenShown),
  ];
}
