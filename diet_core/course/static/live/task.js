// Turns pictures and typed names into a task: which are shots, and which only test the result.
/** @import { Collection, Manifest, Picture, Task } from "./types.js" */
/** @import { Role } from "../../../figures/static/types.js" */

import { Refusal } from "./downloads.js";

// What a pasted list leaves round a name: a bullet or a number, and brackets or quotes.
const LIST_MARK = /^\s*(?:[-*•]\s|\d+[.)]\s)/;
const WRAPPING = /^[\s[({'"“‘]+|(?:['"”’]\))?[\s\]}'"”’.!?。]*$/g;

/** Returns a name in the form that the shipped ones have. The model ignores letter case. */
export const tidy = (text = "") =>
  text
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[\s_]+/g, " ")
    .replace(LIST_MARK, "")
    .replace(WRAPPING, "");

/** @param {Picture[]} pictures @param {Role} role */
const labelled = (pictures, role, label = 0) =>
  pictures.map((shown) => ({ ...shown, role, label }));
/** @param {string[]} names @param {string} template */
const promptsOf = (names, template) => names.map((name) => template.replace("{}", () => name));

/**
 * Returns the typed names without repeats, and without the concept's own.
 * @param {string} concept
 */
export function namesToKeep(concept, typed = "") {
  const stem = (name = "") => name.replace(/^(an?|the) |s$/g, "");
  const isConcept = (name = "") => stem(name) === stem(concept);
  const names = [...new Set(typed.split(/[,;|\t\n，、]/).map(tidy))].filter(Boolean);
  return { keep: names.filter((name) => !isConcept(name)), leftOut: names.filter(isConcept) };
}

/**
 * Returns the task of forgetting a built-in breed, or else what a visitor's `photos` show.
 * @param {Manifest} manifest @param {string} concept @param {string[]} keep
 * @param {Picture[]} [photos] @returns {Task}
 */
export function makeTask(manifest, concept, keep, photos) {
  const { breeds, maxNames, texts } = manifest;
  if (photos && !photos.length) throw new Refusal("Add some pictures of the thing to forget.");
  if (!concept) throw new Refusal("Type what the pictures show, such as: mug.");
  if (!keep.length) throw new Refusal("Type at least one other name to keep.");
  if (keep.length > maxNames)
    throw new Refusal(`That is ${keep.length} names to keep. A browser's limit is ${maxNames}.`);
  const builtIn = (/** @type {number[]} */ rows) => rows.map((row) => manifest.pictures[row]);
  const [shots, heldout] = photos
    ? splitPhotos(photos, manifest.shotsAmong[photos.length])
    : [builtIn(breeds[concept].shots), builtIn(breeds[concept].heldout)];
  const names = [concept, ...keep];
  const withPictures = keep.filter((name) => Object.hasOwn(breeds, name));
  const pictures = [
    ...labelled(shots, "shot"),
    ...labelled(heldout, "heldout"),
    ...withPictures.flatMap((name) =>
      labelled(builtIn(breeds[name].kept), "retained", names.indexOf(name)),
    ),
  ];
  /** @type {Collection | undefined} */
  let drawings;
  if (withPictures.length < Math.min(keep.length, manifest.enoughClasses)) {
    const others = namesToKeep(concept, Object.keys(manifest.drawings).join()).keep;
    drawings = {
      names: others,
      prompts: promptsOf(others, texts.templates.drawings),
      pictures: others.flatMap((name, k) => labelled(builtIn(manifest.drawings[name]), "check", k)),
    };
  }
  const prompts = promptsOf(names, texts.templates[photos ? "own" : "breeds"]);
  const rim = manifest.rims[keep.length + (drawings?.names.length ?? 0)];
  return { names, prompts, pictures, drawings, rim };
}

/** The shots are spread over the list, as neighbours are often alike. @param {Picture[]} photos */
function splitPhotos(photos, shots = 0) {
  const isShot = (/** @type {Picture} */ _, place = 0) => (place * shots) % photos.length < shots;
  return [photos.filter(isShot), photos.filter((photo, place) => !isShot(photo, place))];
}
