// One Plotly figure that can show any epoch.
/** @import { Figure, Thumbnails } from "./types.js" */

import { box, make, tooltip } from "./dom.js";
import { frameIndex, traceAt } from "./frames.js";

const NARROW_PIXELS = 460;
// Redraws are delayed, since Plotly takes many times longer than the disk and must not stall it.
const IN_SIGHT_MS = 100;
const OUT_OF_SIGHT_MS = 1500;
const CONFIG = { displayModeBar: false, showTips: false, typesetMath: false };

const plotly = () => /** @type {any} */ (window).Plotly;

/** Fetches Plotly, for a page that does not hold it. Plots wait for it. @param {string} src */
export function loadPlotly(src) {
  const onerror = () => setTimeout(() => loadPlotly(src), OUT_OF_SIGHT_MS);
  document.head.append(make("script", { src, onerror }));
}

// Calling Plotly.react on the same element keeps the zoom, and adds no DOM nodes.
export class Plot {
  /** @type {{figure: Figure, thumbnails: Thumbnails} | undefined} */
  shown;
  /** @type {any} */
  canvas = box("diet-canvas");
  element = box("diet-plot", this.canvas);
  tip = tooltip(this.element);
  clock = Infinity;
  isStale = false;
  isInSight = false;
  timer = 0;
  observers = [
    new ResizeObserver(() => this.invalidate()),
    new IntersectionObserver((entries) => {
      this.isInSight = entries[entries.length - 1].isIntersecting;
      if (this.isInSight && this.isStale) this.invalidate(true);
    }),
  ];

  constructor() {
    for (const observer of this.observers) observer.observe(this.element);
  }

  /** @param {Figure} figure @param {Thumbnails} thumbnails */
  show(figure, thumbnails) {
    this.shown = { figure, thumbnails };
    this.element.style.height = figure.layout.height ? `${figure.layout.height}px` : "";
    this.invalidate();
  }

  /** @param {number} clock */
  moveTo(clock) {
    const has = (key = "") => this.shown?.figure.data.some((trace) => trace.meta?.[key]);
    const moment = has("reveal") ? clock : has("frames") ? Math.floor(clock) : Infinity;
    if (moment === this.clock) return;
    this.clock = moment;
    this.invalidate();
  }

  // A plot in sight is redrawn at a steady rate (throttled), any other after a pause (debounced).
  invalidate(isUrgent = false) {
    const isScheduled = this.isStale && this.isInSight && !isUrgent && this.timer;
    this.isStale = true;
    if (isScheduled) return;
    clearTimeout(this.timer);
    const delay = this.isInSight ? IN_SIGHT_MS : OUT_OF_SIGHT_MS;
    this.timer = window.setTimeout(() => this.draw(), delay);
  }

  draw() {
    this.timer = 0;
    const { clientWidth: width, clientHeight: height } = this.element;
    if (!this.shown || !width) return;
    if (!plotly()) return this.invalidate();
    this.isStale = false;
    const { figure, thumbnails } = this.shown;
    /** @type {Figure["layout"]} */
    const layout = { ...structuredClone(figure.layout), width, height, uirevision: "kept" };
    // Plotly wants a thumbnail's width as a share of the axes' width, which is estimated here.
    const sizex = (layout.yaxis?.ticklen - 4) / (width - (width < NARROW_PIXELS ? 45 : 190));
    for (const image of layout.images ?? [])
      Object.assign(image, { source: thumbnails[image.name].source, sizex });
    // Long runs keep only some frames, so a heading names the frame's epoch and not the clock's.
    const frames = figure.data.find((trace) => trace.meta?.frames)?.meta.frames;
    for (const heading of frames ? (layout.annotations ?? []) : [])
      heading.text =
        heading.name?.replace("{}", frames[frameIndex(frames, this.clock)].epoch) ?? heading.text;
    if (width < NARROW_PIXELS) fitToNarrowScreen(layout);
    const isFirst = !this.canvas.on;
    const data = figure.data.map((trace) => traceAt(trace, this.clock));
    plotly().react(this.canvas, data, layout, CONFIG);
    declutter(this.canvas);
    if (!isFirst) return;
    for (const name of ["plotly_hover", "plotly_click"])
      this.canvas.on(name, this.showTooltip.bind(this));
    this.canvas.on("plotly_unhover", this.tip.hide);
    this.canvas.on("plotly_afterplot", () => declutter(this.canvas));
  }

  /** @param {{points: any[], event?: MouseEvent}} hover */
  showTooltip({ points: [point], event }) {
    const { rows, columns } = point.data.meta ?? {};
    const [image, text] = rows
      ? [rows[point.y][0], rows[point.y][1] + columns[point.x] + (point.z ?? "not measured")]
      : (point.customdata ?? []);
    if (text && event) this.tip.show(event, text, this.shown?.thumbnails[image]);
  }

  asSvgUrl() {
    this.draw();
    const { clientWidth: width, clientHeight: height } = this.element;
    return plotly().toImage(this.canvas, { format: "svg", width, height });
  }

  remove() {
    for (const observer of this.observers) observer.disconnect();
    clearTimeout(this.timer);
    plotly()?.purge(this.canvas);
  }
}

/** Of two labels that collide, the earlier one stays. @param {HTMLElement} plot */
function declutter(plot) {
  const labels = [...plot.querySelectorAll("text")].filter((text) => text.closest(".textpoint"));
  /** @type {DOMRect[]} */
  const kept = [];
  for (const [place, a] of labels.map((label) => label.getBoundingClientRect()).entries()) {
    const collides = kept.some(
      (b) => a.left < b.right + 3 && b.left < a.right + 3 && a.top < b.bottom && b.top < a.bottom,
    );
    labels[place].style.visibility = collides ? "hidden" : "";
    if (!collides) kept.push(a);
  }
}

/** @param {Figure["layout"]} layout */
function fitToNarrowScreen(layout) {
  if (layout.legend?.x > 1) layout.legend = { orientation: "h", y: 0, yref: "container" };
  if (!layout.images?.length) return;
  // A heatmap's cells need the width, so its thumbnails stand for the labels, and its bar lies flat.
  layout.font.size = layout.xaxis2 ? 9 : 10;
  layout.yaxis.showticklabels = false;
  layout.margin.l = layout.yaxis.ticklen;
  for (const axis of [layout.xaxis, layout.xaxis2]) if (axis) axis.tickangle = -90;
  const flat = { orientation: "h", y: 0, yref: "container", yanchor: "bottom", ypad: 8 };
  if (layout.coloraxis)
    Object.assign(layout.coloraxis.colorbar, flat, { len: 0.85, nticks: 5, tickangle: 0 });
}
