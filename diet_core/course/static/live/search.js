// What a finished run leads to: a text search before and after, and the edit as a file.
/** @import { Job, Model, Run } from "./types.js" */

import { Deck } from "../../../figures/static/cards.js";
import { box, make } from "../../../figures/static/dom.js";
import { percent } from "../../../figures/static/run.js";
import { download } from "../../../figures/static/saving.js";
import { Refusal } from "./downloads.js";
import { jobRunner, withSize } from "./jobs.js";
import { tidy } from "./task.js";
import { measurer } from "./training.js";

const RESULTS = 8;
const PHOTOS_OF_A_BREED = 2; // to search among, where no kept name has pictures

/**
 * Returns the run's test pictures, each with its class's name.
 * @param {Model} model @param {Run} run
 */
function searched({ manifest }, { task }) {
  const isTested = task.pictures.some(({ role }) => role === "heldout");
  const own = task.pictures
    .filter(({ role }) => role !== "shot" || !isTested)
    .map((picture) => ({ ...picture, title: task.names[picture.label] }));
  if (own.some(({ label }) => label)) return own.reverse(); // a tie must not favour the concept
  const others = Object.entries(manifest.breeds).flatMap(([title, { kept }]) =>
    kept
      .slice(0, PHOTOS_OF_A_BREED)
      .map((row) => ({ ...own[0], photo: undefined, ...manifest.pictures[row], title })),
  );
  return [...others.filter(({ title }) => title !== task.names[0]), ...own];
}

/** @param {Model} model @param {Run} run @param {string} query @param {Job} job */
async function searchCard(model, run, query, job) {
  if (!query) throw new Refusal("Type what to search for.");
  const [pictures, [concept]] = [searched(model, run), run.task.names];
  await model.load(model.filesFor(pictures, [query]), job);
  const rim = { angles: [0], reach: 0 };
  const measure = await measurer(model, { pictures, prompts: [query] }, rim, 0, job);
  const isConcept = (row = 0) => pictures[row].title === concept;
  const strips = [];
  for (const [side, title] of ["The untouched model", "The edited model"].entries()) {
    const { cosines } = await measure(run.edits[side]);
    const best = [...pictures.keys()]
      .sort((a, b) => cosines[b][0] - cosines[a][0])
      .slice(0, RESULTS);
    const tiles = best.map((image) => {
      return {
        image,
        lines: [pictures[image].title],
        tone: isConcept(image) ? "concept" : "",
        bold: 0,
      };
    });
    strips.push({
      heading: `${title}: ${best.filter(isConcept).length} of ${best.length} show “${concept}”`,
      tiles,
    });
  }
  const chance = percent([...pictures.keys()].filter(isConcept).length / pictures.length);
  const caption =
    `The best of ${pictures.length} pictures, from the left. By chance, ${chance} of the results ` +
    "would show the concept, which is framed in orange. A picture can lose its name and still be " +
    "found: naming compares the names for one picture, and a search compares the pictures for one text.";
  job.report("");
  return { card: { key: "service", title: `A search for “${query}”`, caption, strips }, pictures };
}

/**
 * Returns a zip file of a PEFT adapter. Each number in the template is its own place in the edit,
 * from 1.
 * @param {Model} model @param {Run} run
 */
async function adapterZip({ manifest, blobs }, { edits: [, edit] }) {
  const { zipSync } = await import(String(new URL("live/fflate.js", document.baseURI)));
  /** @type {Record<string, Uint8Array>} */
  const adapter = {};
  for (const [name, path] of Object.entries(manifest.adapter))
    adapter[name] = new Uint8Array(await blobs[path].arrayBuffer());
  const { buffer } = adapter["adapter_model.safetensors"];
  const headerBytes = 8 + new DataView(buffer).getUint32(0, true);
  const values = new Float32Array(buffer, headerBytes);
  values.set(values.map((place) => place && edit.data[place - 1]));
  return new Blob([zipSync({ adapter })]);
}

/** @param {Model} model */
export function searchPanel(model) {
  /** @type {Run} */
  let run;
  const deck = new Deck();
  const status = make("p", { role: "status" });
  const jobs = jobRunner(model, status);
  const query = make("input", { type: "search", required: true, ariaLabel: "Search for" });
  const button = make("button");
  const files = () => model.filesFor(searched(model, run), [tidy(query.value)]);
  const showSize = () => (button.textContent = withSize("Search", model, files()));
  const save = async () => download(await adapterZip(model, run), "diet-adapter.zip");
  const saveButton = make("button", { type: "button", onclick: save }, "Download the adapter");
  const form = make("form", { className: "diet-buttons" }, query, button, saveButton);
  const element = box("diet-search", form, status, deck.element);

  async function search() {
    const found = await jobs.run((job) => searchCard(model, run, tidy(query.value), job));
    if (found) deck.show([found.card], found.pictures);
    showSize();
  }
  query.oninput = showSize;
  form.onsubmit = (event) => {
    event.preventDefault();
    search();
  };

  /** Searches for a finished run's concept. @param {Run} [finished] */
  function show(finished) {
    jobs.cancel();
    deck.show();
    element.hidden = !finished;
    if (!finished) return;
    run = finished;
    [query.value] = run.task.names;
    showSize();
    search();
  }
  show();
  return { element, show };
}
