// Two true Poincaré disks: one to move a point in, and one with real features' fixed length.

const FIXED_RADIUS = Math.tanh(1);
const HOROCYCLES = [-3, -2, -1, 0, 1, 2];
const DESCENT_MS = 4000;
const STAR = Array.from({ length: 10 }, (_, i) =>
  onRim(((i + 2.5) * Math.PI) / 5, i % 2 ? 0.42 : 1),
);

function onRim(angle, radius = 1) {
  return [radius * Math.cos(angle), radius * Math.sin(angle)];
}

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// SVG's y points down.
const onScreen = ([x, y]) => `${x},${-y}`;
const circle = ([x, y], r, kind) => shape("circle", { cx: x, cy: -y, r, class: kind });
const line = (points, kind) =>
  shape("polyline", { points: points.map(onScreen).join(" "), class: kind });
const star = (kind) => shape("polygon", { points: STAR.map(onScreen).join(" "), class: kind });
const place = (element, point, size) =>
  element.setAttribute("transform", `translate(${onScreen(point)}) scale(${size})`);

const busemann = ([x, y], [px, py]) =>
  Math.log(((px - x) ** 2 + (py - y) ** 2) / (1 - x * x - y * y));

// The points with this Busemann value form a circle that touches the rim at the prototype.
function horocycle(angle, value, kind) {
  const radius = 1 / (1 + Math.exp(-value));
  return circle(onRim(angle, 1 - radius), radius, kind);
}

// From z to p:  w(t) = (z + t u) / (1 + z̄ t u),  u = (p − z) / (1 − z̄ p).
function geodesic([x, y], [px, py]) {
  const over = ([a, b], [c, d]) =>
    [a * c + b * d, b * c - a * d].map((part) => part / (c * c + d * d));
  const shifted = (sign, [a, b]) =>
    over([a + sign * x, b + sign * y], [1 + sign * (x * a + y * b), sign * (x * b - y * a)]);
  const u = shifted(-1, [px, py]);
  return Array.from({ length: 81 }, (_, step) =>
    shifted(
      1,
      u.map((part) => part * Math.tanh(step / 10)),
    ),
  );
}

function diskCard(key, title, caption) {
  const drawing = shape("g", {});
  const svg = shape(
    "svg",
    { viewBox: "-1.12 -1.12 2.24 2.24", role: "group", "aria-label": title },
    drawing,
  );
  const value = Diet.make("output", { ariaLive: "off" });
  const header = Diet.make("header", {}, Diet.make("h3", {}, title), value);
  const words = Diet.make("p", { className: "diet-caption" }, caption);
  const element = Diet.make("section", { className: "diet-card" }, header, svg, words);
  element.dataset.card = key;
  return { element, svg, drawing, value };
}

class Sandbox {
  constructor(onMoved, onPlayed) {
    Object.assign(this, { onMoved, onPlayed });
    const horocycles =
      "The blue circles are horocycles, and the pale ones lie one unit of δ apart. The green arc is the geodesic.";
    this.free = diskCard("free", "Free to move", horocycles);
    this.fixed = diskCard(
      "fixed",
      "At a fixed length",
      "The same point as DIET treats a real feature: it stays on the dashed circle.",
    );
    this.element = Diet.make(
      "div",
      { className: "diet-deck diet-sandbox" },
      this.free.element,
      this.fixed.element,
    );
    this.prototypeHandle = this.handle("Prototype", star("prototype"), {
      drag: ([x, y]) => (this.angles[0] = Math.atan2(y, x)),
      nudge: ([x, y]) => (this.angles[0] += 0.1 * (y - x)),
    });
    this.pointHandle = this.handle("Point", circle([0, 0], 0.6, "point"), {
      drag: (to) => this.movePoint(to),
      nudge: (by) => this.movePoint(this.point.map((part, axis) => part + 0.05 * by[axis])),
    });
  }

  handle(label, mark, { drag, nudge }) {
    const attributes = { class: "handle", tabindex: 0, role: "application", "aria-label": label };
    const handle = this.free.svg.appendChild(
      shape("g", attributes, circle([0, 0], 1.6, "reach"), mark),
    );
    const moved = () => {
      this.rest();
      this.draw();
      this.onMoved();
    };
    handle.onpointerdown = (event) => handle.setPointerCapture(event.pointerId);
    handle.onpointermove = (event) => {
      if (!handle.hasPointerCapture(event.pointerId)) return;
      const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(
        this.free.svg.getScreenCTM().inverse(),
      );
      drag([x, -y]);
      moved();
    };
    handle.onkeydown = (event) => {
      const by = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[
        event.key
      ];
      if (!by) return;
      event.preventDefault();
      nudge(by);
      moved();
    };
    return handle;
  }

  movePoint(to) {
    this.point = to.map((part) => part * Math.min(1, this.farthest / Math.hypot(...to)));
  }

  begin({ point, angles, farthest }) {
    Object.assign(this, { point, angles, farthest });
    this.draw();
  }

  // `free` and `fixed` hold every point's place at each step.
  play({ angles, free, fixed }) {
    Object.assign(this, { angles, point: free[0][0] });
    const hurried = matchMedia("(prefers-reduced-motion: reduce)").matches;
    const started = performance.now();
    this.timer = setInterval(() => {
      const share = hurried ? 1 : Math.min(1, (performance.now() - started) / DESCENT_MS);
      const steps = 1 + Math.round(share * (free.length - 1));
      this.draw(free.slice(0, steps), fixed.slice(0, steps));
      if (share === 1) this.rest();
    }, 30);
  }

  rest() {
    if (!this.timer) return;
    this.timer = clearInterval(this.timer);
    this.onPlayed();
  }

  draw(
    free = [[this.point]],
    fixed = [[onRim(Math.atan2(this.point[1], this.point[0]), FIXED_RADIUS)]],
  ) {
    this.drawDisk(this.free, free, []);
    this.drawDisk(this.fixed, fixed, [circle([0, 0], FIXED_RADIUS, "fixed-radius")]);
    place(this.pointHandle, free.at(-1)[0], 0.075);
    place(this.prototypeHandle, onRim(this.angles[0]), 0.1);
  }

  drawDisk({ drawing, value }, steps, extras) {
    const angle = this.angles[0];
    const points = steps.at(-1);
    const z = points[0];
    const p = onRim(angle);
    const stars = this.angles.map((each) => {
      const mark = star("prototype");
      place(mark, onRim(each), each === angle ? 0.1 : 0.06);
      return mark;
    });
    drawing.replaceChildren(
      circle([0, 0], 1, "rim"),
      ...extras,
      ...HOROCYCLES.map((level) => horocycle(angle, level, "horocycle")),
      horocycle(angle, busemann(z, p), "horocycle own"),
      line(geodesic(z, p), "geodesic"),
      ...stars,
      ...points.map((_, i) =>
        line(
          steps.map((step) => step[i]),
          "trail",
        ),
      ),
      ...points.map((point, i) => circle(point, i ? 0.025 : 0.045, "point")),
    );
    value.textContent = `δ = ${busemann(z, p).toFixed(2)} at radius ${Math.hypot(...z).toFixed(2)}`;
  }
}
