// One Plotly figure that can show any epoch. figures/style.py describes what it reads.

const NARROW_PIXELS = 460;

function make(tag, attributes = {}, ...children) {
  const element = Object.assign(document.createElement(tag), attributes);
  element.append(...children); // strings go in as text, never as markup
  return element;
}

const between = (from, to, share) =>
  from == null || to == null ? from : from + (to - from) * share;

function frameIndex(frames, clock) {
  const index = frames.findLastIndex((frame) => frame.epoch <= clock);
  return Math.max(0, index);
}

function framed(trace, clock) {
  const { frames, glide } = trace.meta;
  const index = frameIndex(frames, clock);
  const [now, next] = [frames[index], frames[index + 1]];
  const shown = { ...trace, ...now.attributes };
  if (glide && next) {
    const share = (clock - now.epoch) / (next.epoch - now.epoch);
    for (const axis of ["x", "y"]) {
      shown[axis] = shown[axis].map((value, i) => between(value, next.attributes[axis][i], share));
    }
  }
  return shown;
}

function revealed(trace, clock) {
  const epochs = trace.meta.reveal;
  const grown = (values) =>
    values.map((value, i) => {
      if (epochs[i] === null || epochs[i] <= clock) return value;
      const previous = epochs[i - 1];
      if (previous == null || previous >= clock) return null;
      return between(values[i - 1], value, (clock - previous) / (epochs[i] - previous));
    });
  return { ...trace, x: grown(trace.x), y: grown(trace.y) };
}

function traceAt(trace, clock) {
  if (trace.meta?.frames) return framed(trace, clock);
  return trace.meta?.reveal ? revealed(trace, clock) : trace;
}

// Of two labels that collide, the earlier one stays.
function declutter(plot) {
  const labels = [...plot.querySelectorAll(".textpoint text")];
  const boxes = labels.map((label) => label.getBoundingClientRect());
  const kept = [];
  boxes.forEach((a, i) => {
    const collides = kept.some(
      (b) => a.left < b.right + 3 && b.left < a.right + 3 && a.top < b.bottom && b.top < a.bottom,
    );
    labels[i].style.visibility = collides ? "hidden" : "";
    if (!collides) kept.push(a);
  });
}

class Plot {
  // Plotly.react on one lasting element keeps the zoom, and the number of nodes.
  constructor(thumbnails) {
    this.thumbnails = thumbnails;
    this.canvas = make("div", { className: "diet-canvas" });
    this.tip = make("div", { className: "diet-tip", hidden: true });
    this.faces = make("div", { className: "diet-faces" });
    this.element = make("div", { className: "diet-plot" }, this.canvas, this.faces, this.tip);
    this.element.onmouseleave = () => (this.tip.hidden = true);
    this.clock = Infinity;
    this.observers = [
      new ResizeObserver(() => this.invalidate()),
      new IntersectionObserver((entries) => {
        this.onScreen = entries.at(-1).isIntersecting;
        if (this.onScreen) this.draw();
      }),
    ];
    this.observers.forEach((observer) => observer.observe(this.element));
  }

  show(figure) {
    this.figure = figure;
    this.element.style.height = figure.layout.height ? `${figure.layout.height}px` : "";
    this.isTimed = figure.data.some((trace) => trace.meta?.frames || trace.meta?.reveal);
    this.glides = figure.data.some((trace) => trace.meta?.glide || trace.meta?.reveal);
    this.invalidate();
  }

  // Moving lines are drawn at once. Heatmaps and what is out of sight wait for a lull.
  moveTo(clock) {
    const moment = this.glides ? clock : Math.floor(clock);
    this.stale ||= this.isTimed && moment !== this.clock;
    if (moment === this.clock) return;
    this.clock = moment;
    clearTimeout(this.timer);
    if (this.glides && this.onScreen) this.drawSoon();
    else this.timer = setTimeout(() => this.draw(), this.onScreen ? 120 : 1500);
  }

  invalidate() {
    this.stale = true;
    clearTimeout(this.timer);
    if (this.onScreen) this.drawSoon();
    else this.timer = setTimeout(() => this.draw(), 1500);
  }

  // A new figure and a new epoch often come together, and then cost one drawing.
  drawSoon() {
    queueMicrotask(() => this.draw());
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.element;
    if (!this.stale || !this.figure || !width) return;
    this.stale = false;
    const layout = { ...structuredClone(this.figure.layout), width, height, uirevision: "kept" };
    // A thumbnail's width is a share of the axes', which is about this in pixels.
    const sizex = (layout.yaxis?.ticklen - 4) / (width - (width < NARROW_PIXELS ? 45 : 190));
    for (const image of layout.images ?? [])
      Object.assign(image, { source: this.thumbnails()[image.name].source, sizex });
    let data = this.figure.data.map((trace) => traceAt(trace, this.clock));
    nameEpoch(layout, data, this.clock);
    if (width < NARROW_PIXELS) narrow(layout);
    data = data.map((trace) => sizedForFaces(trace, layout));
    const config = { displayModeBar: false, showTips: false, typesetMath: false };
    const isFirst = !this.canvas.on;
    Plotly.react(this.canvas, data, layout, config);
    if (isFirst) this.listen();
    declutter(this.canvas);
    this.coverWithFaces(data.at(-1));
  }

  // Thumbnails lie over the last trace's points, whose colour is left showing as a ring.
  coverWithFaces(trace) {
    const points = trace.meta?.faces
      ? this.canvas.querySelectorAll(".trace.scatter:last-child .point")
      : [];
    const origin = this.element.getBoundingClientRect();
    const boxes = [...points].map((point) => point.getBoundingClientRect());
    while (this.faces.children.length > boxes.length) this.faces.lastChild.remove();
    boxes.forEach(({ left, top, width }, place) => {
      const face = this.faces.children[place] ?? this.faces.appendChild(make("img", { alt: "" }));
      const { source } = this.thumbnails()[trace.customdata[place][0]];
      if (face.src !== source) face.src = source;
      face.style.width = face.style.height = `${width}px`;
      face.style.translate = `${left - origin.left}px ${top - origin.top}px`;
    });
  }

  listen() {
    this.canvas.on("plotly_hover", (event) => this.explain(event));
    this.canvas.on("plotly_click", (event) => this.explain(event));
    this.canvas.on("plotly_unhover", () => (this.tip.hidden = true));
    this.canvas.on("plotly_afterplot", () => declutter(this.canvas));
  }

  explain({ points: [point], event }) {
    const { rows, columns } = point.data.meta ?? {};
    const [index, text] = rows
      ? [rows[point.y][0], rows[point.y][1] + columns[point.x] + (point.z ?? "not measured")]
      : (point.customdata ?? []);
    if (!text) return;
    const thumbnail = this.thumbnails()[index];
    const image = thumbnail ? [make("img", { src: thumbnail.source, alt: "" })] : [];
    this.tip.replaceChildren(
      ...image,
      make("span", {}, thumbnail ? `${thumbnail.name}\n${text}` : text),
    );
    this.tip.hidden = false;
    const box = this.element.getBoundingClientRect();
    const left = Math.min(
      (event?.clientX ?? box.left) - box.left + 14,
      box.width - this.tip.offsetWidth,
    );
    this.tip.style.left = `${Math.max(0, left)}px`;
    this.tip.style.top = `${(event?.clientY ?? box.top) - box.top + 16}px`;
  }

  remove() {
    this.observers.forEach((observer) => observer.disconnect());
    Plotly.purge(this.canvas);
    this.figure = null;
  }
}

// Long runs keep only some frames, so a heading names the frame's epoch and not the clock's.
function nameEpoch(layout, data, clock) {
  const frames = data.find((trace) => trace.meta?.frames)?.meta.frames;
  for (const heading of layout.annotations ?? []) {
    if (frames && heading.name)
      heading.text = heading.name.replace("{}", frames[frameIndex(frames, clock)].epoch);
  }
}

function sizedForFaces(trace, { width, height, margin, xaxis }) {
  if (!trace.meta?.faces) return trace;
  const side = Math.min(width - margin.l - margin.r, height - margin.t - margin.b);
  const size = (trace.meta.faces * side) / (xaxis.range[1] - xaxis.range[0]);
  return { ...trace, marker: { ...trace.marker, size } };
}

function narrow(layout) {
  if (layout.yaxis?.scaleanchor) {
    layout.font.size = 11;
    Object.assign(layout.margin, { l: 54, r: 54 });
  }
  if (layout.legend?.x > 1) layout.legend = { orientation: "h", y: 0, yref: "container" };
  if (!layout.images?.length) return;
  // A heatmap's cells need the width, so its thumbnails stand for the labels, and its bar lies flat.
  layout.font.size = layout.xaxis2 ? 9 : 10;
  layout.yaxis.showticklabels = false;
  layout.margin.l = layout.yaxis.ticklen;
  for (const axis of [layout.xaxis, layout.xaxis2]) if (axis) axis.tickangle = -90;
  const flat = { orientation: "h", y: 0, yref: "container", yanchor: "bottom", ypad: 0 };
  if (layout.coloraxis) Object.assign(layout.coloraxis.colorbar, flat);
}
