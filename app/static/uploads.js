// Upload buttons, which also take dropped files. See serving/uploads.py.
/** @import { Panel } from "./types.js" */

import { postUntilAnswered, refresh } from "./api.js";
import { arrive, say as announce } from "./events.js";
import { kept, randomId } from "./kept.js";
import { box, cameraButton, make } from "./viewer.js";

const UPLOADS_AT_ONCE = 4;

/**
 * Returns a way to send files, a maker of buttons for it, and the line that shows its progress.
 * @param {string} action the server's action that claims the files
 * @param {{mostBytes: number, mostFiles: number}} limits
 * @param {() => object} more gives the action's further arguments
 * @param {(answer: any) => void} onTaken
 */
export function uploader(action, { mostBytes, mostFiles }, more = () => ({}), onTaken = refresh) {
  const line = make("p", { role: "status" });
  const say = (textContent = "", className = "diet-caption") =>
    Object.assign(line, { textContent, className });
  let latest = "";

  /** @param {File[]} files */
  async function send(files, purpose = action) {
    if (!files.length) return;
    const batch = (latest = randomId());
    const queue = [...files.entries()];
    const sendInTurn = async () => {
      for (let next; batch === latest && (next = queue.shift());) {
        say(`Sending ${files.length - queue.length} of ${files.length}…`);
        await next[1].slice(0, 1).arrayBuffer(); // a dropped folder fails here, before any retry
        await postUntilAnswered(`upload/${purpose}/${batch}/${next[0]}`, next[1]);
      }
    };
    try {
      if (files.length > mostFiles)
        throw new Error(`That is more than the limit of ${mostFiles} files at once.`);
      if (files.reduce((sum, file) => sum + file.size, 0) > mostBytes)
        throw new Error(`That is larger than the limit of ${mostBytes / 1e6} MB an upload.`);
      await Promise.all(Array.from({ length: UPLOADS_AT_ONCE }, sendInTurn));
      if (batch !== latest) return;
      const names = files.map((file) => file.webkitRelativePath || file.name);
      const claim = { action, arguments: { purpose, batch, names, ...more() } };
      onTaken(await postUntilAnswered("do", JSON.stringify(claim)));
      say();
    } catch (error) {
      queue.length = 0;
      if (batch === latest) say(/** @type {Error} */ (error).message, "diet-warning");
    }
  }

  /** @param {string} label @param {object} kind the file input's properties */
  function button(label, kind = {}) {
    const input = make("input", { type: "file", hidden: true, ...kind });
    input.onchange = () => send([...(input.files ?? [])]).finally(() => (input.value = ""));
    const target = make("span", {}, input, make("button", { onclick: () => input.click() }, label));
    target.ondragover = (event) => event.preventDefault();
    target.ondrop = (event) => {
      event.preventDefault();
      send([...(event.dataTransfer?.files ?? [])]);
    };
    return target;
  }

  return { send, button, line };
}

/** @type {Panel} */
export function pictureUpload({ options }) {
  const inUse = () => ({ upload: kept.form?.upload, newest_upload: kept.form?.newest_upload });
  const { send, button, line } = uploader("pictures", options, inUse, () => {
    announce({}); // a link's request for pictures is met
    refresh();
  });
  const camera = cameraButton((photos) => send(photos, "photos"));
  const files = button("Upload files", { multiple: true });
  return [box("diet-buttons", files, button("A folder", { webkitdirectory: true }), camera), line];
}

/** @type {Panel} */
export function namesUpload({ options }) {
  const fillIn = (/** @type {{text: string}} */ { text }) =>
    arrive({ saved: { ...options.also, [options.into]: text } });
  const { button, line } = uploader("names", options, undefined, fillIn);
  return [button(options.label), line];
}
