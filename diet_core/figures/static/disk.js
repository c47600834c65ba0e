// A run on the Poincaré disk. figures/disk.py has placed every picture already.
/** @import { Frame, Group, Scene, Thumbnails } from "./types.js" */

import { box, setAttributes, shape, tooltip } from "./dom.js";
import { groupAt } from "./frames.js";
import { areSpokes, geodesic, onRim, onScreen } from "./geometry.js";
import { drawRim, fitDisk } from "./rim.js";
import { svgUrl } from "./saving.js";
import { MARK_RADIUS, spreadGroups } from "./spread.js";

export class Disk {
  /** @type {{scene: Scene, spread: Group[], thumbnails: Thumbnails} | undefined} */
  shown;
  /** @type {{trail: Element, marks: Element[]}[]} */
  layers = [];
  clock = Infinity;
  showsTargets = false;
  rimKey = "";
  rim = shape("g");
  targets = shape("path", { class: "targets" });
  pictures = shape("g");
  svg = shape("svg", { role: "img" }, this.rim, this.targets, this.pictures);
  element = box("diet-disk", this.svg);
  tip = tooltip(this.element);
  observer = new ResizeObserver(() => this.build());
  fit = { radius: 0, font: 0, letters: 0 };

  constructor() {
    this.observer.observe(this.element);
    this.element.onpointermove = this.element.onpointerdown = (event) => this.showTooltip(event);
  }

  /** @param {Scene} scene @param {Thumbnails} thumbnails */
  show(scene, thumbnails) {
    this.shown = { scene, spread: spreadGroups(scene), thumbnails };
    this.build();
  }

  moveTo(clock = this.clock) {
    this.clock = clock;
    if (!this.shown || !this.fit.radius) return;
    const { scene, spread } = this.shown;
    const { radius } = this.fit;
    const [predicted, keptLabels] = /** @type {number[][]} */ ([[], []]);
    let targets = "";
    for (const [place, group] of scene.groups.entries()) {
      const { frame, paths, isMeasured } = groupAt(group, clock, scene.stride);
      const { trail, marks } = this.layers[place];
      const places = groupAt(spread[place], clock, scene.stride).paths.flatMap((path) =>
        path.slice(-1),
      );
      // Only a shot's whole path is drawn. A kept picture gets a line from where it began.
      const isKept = group.role === "retained" || group.role === "check";
      const drawn = (group.role === "heldout" ? [] : paths).map((path, i) => [
        ...path.slice(0, isKept ? 1 : -2),
        places[i],
      ]);
      trail.setAttribute("d", drawn.map((path) => `M${onScreen(path, radius)}`).join(""));
      marks.forEach((mark, i) => {
        mark.setAttribute("transform", `translate(${onScreen([places[i]], radius)})`);
        mark.classList.toggle("misnamed", frame.seen[i] !== group.labels[i]);
        mark.classList.toggle("unmeasured", !isMeasured && clock < Infinity);
      });
      if (isKept) keptLabels.push(...group.labels);
      else predicted.push(...frame.seen);
      for (const [i, name] of this.showsTargets ? (frame.targets ?? []).entries() : []) {
        targets += `M${onScreen(geodesic(places[i], onRim(scene.angles[name])), radius)}`;
        predicted.push(name);
      }
    }
    this.targets.setAttribute("d", targets);
    const concepts = scene.names.slice(0, scene.concepts).map((_, name) => name);
    const preferred = areSpokes(scene.names.length)
      ? [...new Set([...concepts, ...predicted, ...keptLabels])]
      : [];
    if (this.rimKey !== `names ${preferred}`)
      this.rim.replaceChildren(...drawRim(scene, this.fit, preferred));
    this.rimKey = `names ${preferred}`;
  }

  build() {
    const { clientWidth: width, clientHeight: height } = this.element;
    if (!this.shown || !width) return;
    const { scene, thumbnails } = this.shown;
    this.fit = fitDisk(scene, width, height);
    this.rimKey = "";
    setAttributes(this.svg, {
      viewBox: `${-width / 2} ${-height / 2} ${width} ${height}`,
      "aria-label": `Poincaré disk, with ${scene.names.length} names round its rim`,
    });
    this.layers = scene.groups.map(({ role, images, labels }, group) => ({
      trail: shape("path", { class: `trail ${role}` }),
      marks: labels.map((_, place) => {
        const ids = { class: `mark ${role}`, "data-group": group, "data-place": place };
        return shape("g", ids, ...markOf(role, this.fit.radius, thumbnails[images[place]]?.source));
      }),
    }));
    const trails = this.layers.map(({ trail }) => trail);
    this.pictures.replaceChildren(...trails, ...this.layers.flatMap(({ marks }) => marks));
    this.moveTo();
  }

  /** @param {PointerEvent} event */
  showTooltip(event) {
    const pointedAt = /** @type {Element} */ (event.target).closest("[data-place], [data-name]");
    if (!(pointedAt instanceof SVGElement) || !this.shown) return this.tip.hide();
    const { scene, thumbnails } = this.shown;
    const { name, group: index, place } = pointedAt.dataset;
    if (name) return this.tip.show(event, scene.names[Number(name)]);
    const group = scene.groups[Number(index)];
    const { frame } = groupAt(group, this.clock, scene.stride);
    const text = describe(scene.names, group, frame, Number(place));
    this.tip.show(event, text, thumbnails[group.images[Number(place)]]);
  }

  asSvgUrl = () => svgUrl(this.svg);

  remove() {
    this.observer.disconnect();
  }
}

/** @param {string} role @param {number} radius @param {string} href */
function markOf(role, radius, href) {
  const size = Math.min(1, Math.max(0.65, radius / 220));
  if (role === "heldout")
    return [shape("path", { d: "M0,-6 6,0 0,6 -6,0z", transform: `scale(${size})` })];
  if (role !== "shot") return [shape("circle", { r: 4.2 * size })];
  const r = 1.1 * MARK_RADIUS.shot * radius;
  const square = { x: -r, y: -r, width: 2 * r, height: 2 * r };
  return [
    shape("image", { href, ...square, preserveAspectRatio: "xMidYMid slice" }),
    shape("circle", { r }),
  ];
}

/** @param {string[]} names @param {Group} group @param {Frame} frame @param {number} i */
export function describe(names, { labels }, frame, i) {
  const seen = names[frame.seen[i]];
  const called = `Epoch ${frame.epoch}: called “${seen}” (${Math.round(100 * frame.chance[i])}%)`;
  if (!frame.toOwn || !frame.toSeen) return `${called}\nIts true name is “${names[labels[i]]}”.`;
  const values = new Map([[names[labels[i]], frame.toOwn[i]]]).set(seen, frame.toSeen[i]);
  if (frame.toTarget) values.set(`its target, ${frame.targetNames?.[i]}`, frame.toTarget[i]);
  const lines = [...values].map(([name, value]) => `${value.toFixed(3)} to ${name}`);
  return [called, "Busemann values, where lower is nearer:", ...lines].join("\n");
}
