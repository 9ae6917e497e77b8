
// ---- The map of the features, and the curve of accepted answers

// Okabe and Ito's colors, which stay apart under color blindness. Past them, the shape changes too.
const COLORS = ["#2a86c8", "#e69f00", "#009e73", "#cc79a7", "#6cc6f5", "#d55e00", "#7d8494"];
const CORNERS = [16, 3, 4]; // a disc, a triangle, a diamond
const OTHERS = { color: "#9aa0ad55", corners: 16 };
const REACH = 14; // pixels within which the pointer finds a point, or Enter takes it in
const MARGIN = 12; // pixels round the map

const byId = (id) => document.getElementById(id);
const range = (length) => Array.from({ length }, (_, index) => index);
const percent = (share) => `${Math.round(100 * share)}%`;

function styleOf(index) {
  const corners = CORNERS[Math.floor(index / COLORS.length)];
  return corners ? { color: COLORS[index % COLORS.length], corners } : OTHERS;
}

function mark(pen, x, y, { color, corners }, radius = 3.6) {
  const reach = radius * (1 + 1 / corners); // evens out the shapes' areas
  pen.beginPath();
  for (const corner of range(corners)) {
    const angle = (2 * Math.PI * corner) / corners;
    pen.lineTo(x + reach * Math.sin(angle), y - reach * Math.cos(angle));
  }
  pen.closePath();
  Object.assign(pen, { fillStyle: color, strokeStyle: "#8a8f9c", lineWidth: radius / 6 }); // black and white need an edge
  pen.fill();
  pen.stroke();
}

function addKey(list, style, text) {
  const item = add(list, "li");
  mark(add(item, "canvas", { width: 28, height: 28 }).getContext("2d"), 14, 15, style, 10);
  item.append(text);
}

// Points are known by their places in the list that `show` was given.
class PointMap {
  constructor(canvas, tip, { addTip, onSelect }) {
    Object.assign(this, { canvas, tip, addTip, onSelect, current: null, box: null });
    const at = (event) => [event.offsetX, event.offsetY];
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.change({ box: [at(event), at(event)] });
    });
    canvas.addEventListener("pointermove", (event) => {
      const current = this.box ? null : this.nearest(at(event));
      if (this.box || current !== this.current) this.change({ box: this.box && [this.box[0], at(event)], current });
    });
    canvas.addEventListener("pointerup", () => this.box && this.release());
    canvas.addEventListener("pointercancel", () => this.change({ box: null }));
    canvas.addEventListener("mouseleave", () => this.change({ current: null }));
    canvas.addEventListener("blur", () => this.change({ current: null }));
    canvas.addEventListener("keydown", (event) => this.press(event));
  }

  // `shares` are the points' two coordinates, from 0 to 1.
  show(shares, styles, ringed) {
    const placed = (share, length) => MARGIN + share * (length - 2 * MARGIN);
    const points = shares.map(([x, y]) => [placed(x, this.canvas.clientWidth), placed(y, this.canvas.clientHeight)]);
    this.change({ points, styles, ringed });
  }

  change(state) {
    Object.assign(this, state);
    this.draw();
  }

  nearest([x, y], within = REACH, cost = Math.hypot) {
    let best = null;
    this.points.forEach(([px, py], index) => {
      const distance = cost(px - x, py - y);
      if (distance < within) [best, within] = [index, distance];
    });
    return best;
  }

  selectWhere(test) {
    const chosen = range(this.points.length).filter((index) => test(...this.points[index]));
    if (chosen.length) this.onSelect(chosen);
  }

  selectNear([x0, y0]) {
    this.selectWhere((x, y) => Math.hypot(x - x0, y - y0) <= 2 * REACH);
  }

  // A drag selects its box, and a tap the points near it.
  release() {
    const [[x0, y0], [x1, y1]] = this.box;
    this.change({ box: null, current: null });
    if (Math.hypot(x1 - x0, y1 - y0) < REACH / 2) this.selectNear([x1, y1]);
    else this.selectWhere((x, y) => (x - x0) * (x - x1) <= 0 && (y - y0) * (y - y1) <= 0);
  }

  press(event) {
    const from = this.points[this.current] ?? [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2];
    if (event.key === "Enter" && this.current !== null) this.selectNear(from);
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    const [dx, dy] = ARROWS[event.key];
    const ahead = (x, y) => (x * dx + y * dy > 0 ? Math.hypot(x, y) + Math.abs(x * dy - y * dx) : Infinity);
    this.change({ current: this.nearest(from, Infinity, this.current === null ? Math.hypot : ahead) ?? this.current });
  }

  drawTip() {
    const { tip, canvas } = this;
    tip.replaceChildren();
    if (this.current === null) return;
    this.addTip(tip, this.current);
    const [x, y] = this.points[this.current];
    tip.style.left = `${x > canvas.clientWidth / 2 ? x - tip.offsetWidth - REACH : x + REACH}px`;
    tip.style.top = `${clamp(y, 0, canvas.clientHeight - tip.offsetHeight)}px`;
  }

  draw() {
    const { canvas } = this;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.points.forEach(([x, y], index) => mark(pen, x, y, this.styles[index]));
    Object.assign(pen, { strokeStyle: getComputedStyle(canvas).color, lineWidth: 1.2 });
    this.points.forEach(([x, y], index) => {
      if (index !== this.current && !this.ringed[index]) return;
      pen.beginPath();
      pen.arc(x, y, index === this.current ? 9 : 6, 0, 2 * Math.PI);
      pen.stroke();
    });
    if (this.box) pen.strokeRect(...this.box[0], this.box[1][0] - this.box[0][0], this.box[1][1] - this.box[0][1]);
    this.drawTip();
  }
}

function addShape(parent, tag, attributes, textContent = "") {
  const shape = Object.assign(document.createElementNS("http://www.w3.org/2000/svg", tag), { textContent });
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  return parent.appendChild(shape);
}

// `curves` has, for each concept, the share that is accepted at each of the `precisions`.
function drawCurves(parent, precisions, curves, chosen) {
  const width = parent.clientWidth;
  const x = (step) => 44 + (step / (precisions.length - 1)) * (width - 62);
  const y = (share) => 215 - 190 * share;
  parent.replaceChildren();
  const svg = addShape(parent, "svg", { width, height: 240, role: "img", "aria-label": "Accepted share against precision" });
  addShape(svg, "text", { x: 0, y: 11 }, "Accepted");
  for (const share of [0, 0.25, 0.5, 0.75, 1]) {
    addShape(svg, "line", { x1: x(0), x2: width - 18, y1: y(share), y2: y(share) });
    addShape(svg, "text", { x: 37, y: y(share) + 4, "text-anchor": "end" }, percent(share));
  }
  precisions.forEach((precision, step) => {
    if (step % 5 && step < precisions.length - 1) return;
    addShape(svg, "text", { x: x(step), y: 235, "text-anchor": "middle" }, percent(precision));
  });
  addShape(svg, "line", { class: "chosen", x1: x(chosen), x2: x(chosen), y1: y(0), y2: y(1) });
  curves.forEach((shares, index) => {
    const { color } = styleOf(index);
    const points = shares.map((share, step) => `${x(step)},${y(share)}`).join(" ");
    addShape(svg, "polyline", { points, fill: "none", stroke: color, "stroke-width": 2.5, "stroke-linejoin": "round" });
    addShape(svg, "circle", { cx: x(chosen), cy: y(shares[chosen]), r: 4.5, fill: color });
  });
}
