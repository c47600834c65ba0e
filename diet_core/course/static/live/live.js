// What `diet site --live` adds to the static site: the Unlearn tab, and lessons that train.
/** @import { LivePart } from "../site/types.js" */

import { make } from "../../../figures/static/dom.js";
import { loadJson } from "../site/load.js";
import { Refusal, keepSite } from "./downloads.js";
import { jobRunner, withSize } from "./jobs.js";
import { filesOfLesson, runLesson } from "./live-lesson.js";
import { openModel } from "./model.js";
import { unlearnTab } from "./unlearn.js";

const NEEDS_SERVER =
  "Training needs a web server, as a page from a disk may not read the model's files. " +
  "The recordings still work.";
const NEEDS_WEBASSEMBLY =
  "This browser has no WebAssembly, so it cannot train. The recordings still work.";

/** @param {Parameters<typeof keepSite>[0] & {lessons: string[]}} site @returns {LivePart} */
export function livePart(site) {
  keepSite(site).catch(() => {}); // without it, the site is only slower and needs the network
  /** @type {ReturnType<typeof openModel> | undefined} */
  let opening;
  async function open() {
    if (location.protocol === "file:") throw new Refusal(NEEDS_SERVER);
    if (!("WebAssembly" in globalThis)) throw new Refusal(NEEDS_WEBASSEMBLY);
    const manifest = await loadJson("live");
    return (opening ??= openModel(manifest));
  }

  return {
    tab: async (recording) => unlearnTab(await open(), recording),

    async lessonButton(name, status, show) {
      if (!site.lessons.includes(name)) return undefined;
      const model = await open();
      const jobs = jobRunner(model, status);
      const button = make("button");
      const showSize = () =>
        (button.textContent = withSize("Run it live", model, filesOfLesson(model, name)));
      button.onclick = async () => {
        if (button.textContent === "Stop") return jobs.stop();
        button.textContent = "Stop";
        const answer = await loadJson(`answer-${name}`);
        const board = await jobs.run((job) => runLesson(model, name, answer, job));
        if (board) show(board);
        showSize();
      };
      showSize();
      return { button, cancel: jobs.cancel };
    },
  };
}
