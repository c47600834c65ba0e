// The controls of the Unlearn tab: the pictures, the names, the method and its settings.
/** @import { Manifest, Picture } from "./types.js" */

import { box, make } from "../../../figures/static/dom.js";
import { cameraButton } from "../camera.js";
import { keptThroughReload } from "../site/load.js";
import { withPhotos } from "./photos.js";
import { makeTask, namesToKeep, tidy } from "./task.js";

const OWN = "My own pictures";
const STORED = "diet-lab-form";
const OFFERED_THINGS = 12;
const PRIVACY = "Your pictures and names stay on this device. A reload forgets the pictures.";

/** @param {string} title @param {(Node | string)[]} parts */
const field = (title, ...parts) => make("label", {}, make("b", {}, title), ...parts);
/** @param {string} name @param {string[]} options */
const select = (name, options) =>
  make("select", { name }, ...options.map((text) => new Option(text)));

/** @param {Manifest} manifest @param {() => void} onChange */
export function unlearnForm(manifest, onChange) {
  const { breeds, texts, methods, experiments } = manifest;
  const source = select("source", [...Object.keys(breeds), OWN]);
  const concept = make("input", { name: "concept", placeholder: "mug", maxLength: 60 });
  const keep = make("textarea", { name: "keep", rows: 4 });
  const method = select("method", Object.keys(methods));
  const experiment = () => experiments[methods[method.value]];
  const sliders = Object.entries(manifest.controls).map(([name, { title, help, limits }]) => {
    const input = make("input", { type: "range", name, ...limits, ariaLabel: title });
    input.value = String(experiment().values[name]);
    const output = make("span");
    return { name, input, output, row: field(title, output, input, make("small", {}, help)) };
  });

  /** @type {Picture[]} */
  let photos = [];
  const [strip, notice] = [box("diet-picker"), make("small", { role: "status" })];
  let adding = Promise.resolve();
  let unread = 0;
  /** @param {File[]} files */
  function add(files) {
    unread += files.length;
    update();
    adding = adding.then(async () => {
      const added = await withPhotos(photos, files, manifest.shotsAmong.length - 1);
      [photos, notice.textContent] = [added.pictures, added.notices.join(" ")];
      unread -= files.length;
      update();
    });
  }
  const chooser = make("input", { type: "file", accept: "image/*", multiple: true, hidden: true });
  chooser.onchange = () => {
    add([...(chooser.files ?? [])]);
    chooser.value = "";
  };
  const clear = () => {
    [photos, notice.textContent] = [[], ""];
    update();
  };
  const buttons = box(
    "diet-buttons",
    make("button", { onclick: () => chooser.click() }, "Choose files"),
    cameraButton(add),
    make("button", { onclick: clear }, "Clear"),
  );
  const own = box(
    "diet-fields",
    chooser,
    buttons,
    notice,
    field("What they show", concept),
    make("small", {}, PRIVACY),
  );
  const leftOut = make("small");
  const element = box(
    "diet-fields",
    field("Forget", source),
    strip,
    own,
    field("Names to keep", keep, leftOut),
    field("Method", method),
    ...sliders.map(({ row }) => row),
  );

  const isOwn = () => source.value === OWN;
  const conceptName = () => (isOwn() ? tidy(concept.value) : source.value);
  const usualNames = () =>
    (isOwn() ? texts.things.slice(0, OFFERED_THINGS) : manifest.breedsRoundTheRim)
      .filter((name) => name !== source.value)
      .join(", ");
  let offered = "";
  /** Names that the visitor has typed stay, whichever pictures are chosen. */
  function offerNames() {
    if (keep.value === offered) keep.value = usualNames();
    offered = usualNames();
  }

  function update() {
    own.hidden = !isOwn();
    const shown = isOwn()
      ? photos
      : breeds[source.value].shots.map((row) => manifest.pictures[row]);
    strip.replaceChildren(
      ...shown.map(({ source, name }) => make("img", { src: source, alt: name })),
    );
    const [twin] = namesToKeep(conceptName(), keep.value).leftOut;
    leftOut.textContent = twin ? `“${twin}” is the concept, so it is left out.` : "";
    for (const { name, input, output, row } of sliders) {
      output.textContent = input.value;
      row.hidden = !(name in experiment().values);
    }
    onChange();
  }
  element.oninput = ({ target }) => {
    if (target === source) offerNames();
    update();
  };

  source.value = manifest.firstBreed;
  offerNames();
  const controls = [source, concept, keep, method, ...sliders.map(({ input }) => input)];
  const values = () => Object.fromEntries(controls.map(({ name, value }) => [name, value]));
  const saved = keptThroughReload(STORED, values);
  for (const control of controls) control.value = saved[control.name] ?? control.value;
  source.value ||= manifest.firstBreed;
  offered = usualNames();

  /** Returns the run that the controls ask for, or throws a refusal. */
  function read() {
    const names = namesToKeep(conceptName(), keep.value).keep;
    const task = makeTask(manifest, conceptName(), names, isOwn() ? photos : undefined);
    const values = { ...experiment().values };
    for (const { name, input } of sliders) if (name in values) values[name] = input.valueAsNumber;
    return { task, experiment: { ...experiment(), values, label: method.value } };
  }
  return { element, read, update, isReading: () => unread > 0 };
}
