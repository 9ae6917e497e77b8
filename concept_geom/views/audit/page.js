// Draws the audit's grids, photographs and map from the rows that views/audit/packing wrote.
// Whatever a user wrote reaches the page only through textContent and attributes.
"use strict";

const NO_ANSWER = -1;
const MOST_LEVELS = 40; // on a side of a grid; of more, those with the most mistakes are shown
const CARDS_AT_ONCE = 24;
const MOST_CARD_LINES = 4; // of concepts, beside the wrong ones
const REACH = 14; // pixels within which the pointer finds a point, or Enter takes it in
const MARGIN = 10; // pixels round the map
// Okabe and Ito's colors, which stay apart under color blindness. Past them, the shape changes too.
const COLORS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#555555"];
const CORNERS = [16, 3, 4]; // a disc, a triangle, a diamond
const REST = "#cccccc"; // levels past all colors and shapes
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const byId = (id) => document.getElementById(id);
const range = (length) => Array.from({ length }, (_, index) => index);
const counted = (count, thing) => `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : "s"}`;

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

async function unpacked(id) {
  const text = atob(byId(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let place = 0; place < text.length; place++) bytes[place] = text.charCodeAt(place);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

// Fills a menu, and shows it if there is a choice to make.
function menu(id, names, chosen, onChange, shown = names.length > 1) {
  const select = byId(id);
  names.forEach((name) => add(select, "option", { textContent: name }));
  select.selectedIndex = chosen;
  select.parentElement.hidden = !shown;
  select.addEventListener("change", () => onChange(select.selectedIndex));
}

// ---- The rows

let data, pictures, source, pair;
let selection = { title: "", rows: [], cell: null, concept: null };

const concepts = () => range(data.concepts.length);
const answered = () => concepts().filter((k) => source.predicted[k]);
const answer = (row, k) => source.predicted[k]?.[row] ?? NO_ANSWER;
const isWrong = (row, k) => answer(row, k) !== NO_ANSWER && answer(row, k) !== data.levels[k][row];
const truth = (row, k) => source.labels[k][data.levels[k][row]];
const guess = (row, k) => source.labels[k][answer(row, k)] ?? "";
const nameOf = (row) => data.names?.[row] || `row ${data.numbers[row]}`;
const rowsWhere = (test) => range(data.numbers.length).filter(test);
const isScored = (row) => source.predicted.some((own) => own && own[row] !== NO_ANSWER);
const isMistake = (row) => source.predicted.some((own, k) => own && isWrong(row, k));

function addCard(list, row) {
  const card = add(list, "li", { className: isMistake(row) ? "card mistake" : "card", title: nameOf(row) });
  if (pictures[row]) add(card, "img", { src: `data:image/webp;base64,${pictures[row]}`, alt: nameOf(row) });
  else add(card, "div", { textContent: nameOf(row) });
  for (const k of concepts()) {
    if (data.concepts.length > MOST_CARD_LINES && !pair.includes(k) && !isWrong(row, k)) continue;
    const mark = answer(row, k) === data.levels[k][row] ? "\u00a0✓" : "";
    add(card, "div", { textContent: `${data.concepts[k]}: ${truth(row, k)}${mark}` });
    if (isWrong(row, k)) add(card, "div", { className: "wrong", textContent: `taken for ${guess(row, k)}` });
  }
  if (pictures[row]) add(card, "div", { className: "name", textContent: nameOf(row).split("/").pop() });
}

// ---- The selection

function showMore() {
  const shown = byId("cards").children.length;
  selection.rows.slice(shown, shown + CARDS_AT_ONCE).forEach((row) => addCard(byId("cards"), row));
  byId("more").hidden = shown + CARDS_AT_ONCE >= selection.rows.length;
}

function commonestMistakes(rows, k) {
  const times = new Map();
  for (const row of rows) if (isWrong(row, k)) times.set(guess(row, k), (times.get(guess(row, k)) ?? 0) + 1);
  const commonest = [...times].sort((a, b) => b[1] - a[1]).slice(0, 3);
  const listed = commonest.map(([label, count]) => `${label} (${count})`).join(", ");
  return times.size ? `The ${data.concepts[k]} is most often taken for ${listed}.` : "";
}

// Mistakes come first, those in `concept` before the others; and of each kind, the rows that have a photograph.
function select(title, rows, cell = null, concept = null) {
  const ranked = range(6).map(() => []);
  for (const row of rows) {
    const kind = concept !== null && isWrong(row, concept) ? 0 : isMistake(row) ? 1 : 2;
    ranked[2 * kind + (pictures[row] ? 0 : 1)].push(row);
  }
  selection = { title, rows: ranked.flat(), cell, concept };
  const mistakes = rows.length - ranked[4].length - ranked[5].length;
  byId("chosen").textContent = `${title}: ${counted(rows.length, "row")}, ${mistakes.toLocaleString("en")} wrong`;
  const told = answered().filter((k) => data.concepts.length <= MOST_CARD_LINES || pair.includes(k));
  byId("summary").textContent = told.map((k) => commonestMistakes(rows, k)).join(" ");
  byId("cards").replaceChildren();
  showMore();
  for (const button of byId("grids").querySelectorAll("button")) {
    button.setAttribute("aria-pressed", button.dataset.cell === String(cell));
  }
  map?.draw();
}

// A place is a level of each concept of the pair, which is only one concept if the audit has no other.
function selectCell(place, concept) {
  const title = place.map((level, side) => `${data.concepts[pair[side]]} ${source.labels[pair[side]][level]}`);
  const rows = rowsWhere((row) => pair.every((k, side) => data.levels[k][row] === place[side]) && isScored(row));
  select(title.join(", "), rows, place, concept);
}

function showSelection() {
  const top = byId("selection").getBoundingClientRect().top;
  const lowest = innerHeight * 0.55; // leaves a row of photographs in sight, and the grid above it
  if (top > lowest) scrollBy(0, top - lowest);
  else if (top < 0) scrollBy(0, top);
}

// A spreadsheet would run a cell that starts like a formula.
function csvCell(value) {
  const text = String(value);
  const risky = /^'*[=+\-@\t\r]/.test(text) && !/^[+-]\d+(\.\d+)?$/.test(text);
  return `"${(risky ? `'${text}` : text).replaceAll('"', '""')}"`;
}

function download() {
  const columns = [
    ...(data.names ? [[data.nameColumn, (row) => data.names[row]]] : []),
    ["row", (row) => data.numbers[row]],
    ...concepts().map((k) => [data.concepts[k], (row) => truth(row, k)]),
    ...answered().map((k) => [`${data.concepts[k]}_predicted`, (row) => guess(row, k)]),
  ];
  const lines = [columns.map(([title]) => title), ...selection.rows.map((row) => columns.map(([, of]) => of(row)))];
  const text = lines.map((cells) => `${cells.map(csvCell).join(",")}\r\n`).join("");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv;charset=utf-8" }));
  Object.assign(document.createElement("a"), { href, download: "selection.csv" }).click();
}

// ---- The grids

function shownLevels(k, graded) {
  const mistakes = new Array(data.sizes[k]).fill(0);
  if (data.sizes[k] > MOST_LEVELS) {
    data.levels[k].forEach((level, row) => (mistakes[level] += graded.some((own) => isWrong(row, own))));
  }
  const worst = range(data.sizes[k]).sort((a, b) => mistakes[b] - mistakes[a]);
  return worst.slice(0, MOST_LEVELS).sort((a, b) => a - b);
}

const columnCount = () => data.sizes[pair[1]] ?? 1;
const keyOf = (levels, row) => levels[pair[0]][row] * columnCount() + (levels[pair[1]]?.[row] ?? 0);
const placeOf = (key) => [Math.floor(key / columnCount()), key % columnCount()].slice(0, pair.length);

function tally(k) {
  const cells = new Map();
  for (let row = 0; row < data.numbers.length; row++) {
    if (answer(row, k) === NO_ANSWER) continue;
    const key = keyOf(data.levels, row);
    if (!cells.has(key)) cells.set(key, { rows: 0, wrong: 0, seen: 0 });
    const cell = cells.get(key);
    cell.rows += 1;
    cell.wrong += isWrong(row, k);
    cell.seen += source.seen?.[row] ?? 0;
  }
  return cells;
}

function addGrid(caption, [downs, acrosses = [0]], fill) {
  const table = add(add(byId("grids"), "div", { className: "scroll" }), "table", { className: "grid" });
  add(table, "caption", { textContent: caption });
  const head = add(add(table, "thead"), "tr");
  add(head, "td");
  acrosses.forEach((level) => add(head, "th", { scope: "col", textContent: source.labels[pair[1]]?.[level] ?? "all" }));
  const body = add(table, "tbody");
  for (const down of downs) {
    const line = add(body, "tr");
    add(line, "th", { scope: "row", textContent: source.labels[pair[0]][down] });
    for (const key of acrosses.map((across) => down * columnCount() + across)) fill(add(line, "td"), placeOf(key), key);
  }
  return table;
}

// A grid is one stop for the Tab key, and the arrows move within it.
function moveFocus(event) {
  if (!ARROWS[event.key]) return;
  event.preventDefault();
  const [across, down] = ARROWS[event.key];
  const cell = event.target.parentElement;
  const line = event.currentTarget.rows[cell.parentElement.rowIndex + down];
  const next = line?.cells[cell.cellIndex + across]?.querySelector("button");
  if (!next) return;
  [event.target.tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
}

function addAccuracyGrid(k, cells, levels) {
  const table = addGrid(`Is the ${data.concepts[k]} right?`, levels, (parent, place, key) => {
    const { rows, wrong, seen } = cells.get(key) ?? { rows: 0 };
    const button = add(parent, "button", { type: "button", tabIndex: -1 });
    const labels = place.map((level, side) => source.labels[pair[side]][level]).join(", ");
    const said = rows ? `${rows - wrong} of ${rows} right${seen === rows ? ", seen" : ""}` : "no scored row";
    button.textContent = rows ? `${rows - wrong}/${rows}` : "–";
    button.setAttribute("aria-label", (button.title = `${labels}: ${said}`));
    button.dataset.cell = place;
    button.classList.toggle("seen", seen === rows);
    if (rows) button.style.background = wrong ? `hsl(22 90% ${94 - (36 * wrong) / rows}%)` : "#dcecf7";
    button.addEventListener("click", () => (selectCell(place, k), showSelection()));
  });
  table.querySelector("button").tabIndex = 0;
  table.addEventListener("keydown", moveFocus);
}

function addTrainingGrid(levels) {
  const counts = new Map();
  data.training.rows.forEach((rows, cell) => {
    const key = keyOf(data.training.levels, cell);
    counts.set(key, (counts.get(key) ?? 0) + rows);
  });
  const most = [...counts.values()].reduce((a, b) => Math.max(a, b), 1);
  addGrid("Training rows", levels, (parent, _, key) => {
    const rows = counts.get(key) ?? 0;
    const cell = add(parent, "span", { textContent: rows.toLocaleString("en") });
    cell.style.background = `hsl(0 0% ${98 - (26 * rows) / most}%)`;
  });
}

function drawGrids() {
  const inPair = answered().filter((k) => pair.includes(k));
  const graded = data.concepts.length <= MOST_CARD_LINES || !inPair.length ? answered() : inPair;
  const levels = pair.map((k) => shownLevels(k, graded));
  let start = { mistakes: -1, place: levels.map((own) => own[0]), concept: null };
  byId("grids").replaceChildren();
  for (const k of graded) {
    const cells = tally(k);
    addAccuracyGrid(k, cells, levels);
    for (const [key, { rows, wrong }] of cells) {
      const place = placeOf(key);
      if ((wrong * wrong) / rows > start.mistakes) start = { mistakes: (wrong * wrong) / rows, place, concept: k };
    }
  }
  if (data.training) addTrainingGrid(levels);
  const cut = pair.filter((k) => data.sizes[k] > MOST_LEVELS).map((k) => data.concepts[k]);
  byId("legend").textContent = [
    `Right answers of ${source.name}, out of the scored rows. Choose a cell to see them.`,
    byId("grids").querySelector(".seen")
      ? "A dot marks a cell that it was trained on."
      : source.seen?.includes(1) === false && data.concepts.length === 2
        ? "None of these cells was in its training rows when it answered."
        : "",
    cut.length ? `Of ${cut.join(" and ")}, only the ${MOST_LEVELS} values with the most mistakes are shown.` : "",
  ].join(" ");
  selectCell(start.place, start.concept);
}

function choosePair(side, k) {
  if (pair[1 - side] === k) pair[1 - side] = pair[side];
  pair[side] = k;
  [byId("down").selectedIndex, byId("across").selectedIndex] = pair;
  drawGrids();
}

// ---- The map

let map;

function mark(pen, x, y, style, radius = 3.4) {
  const corners = CORNERS[Math.floor(style / COLORS.length)];
  const sides = corners ?? CORNERS[0];
  const reach = radius * (1 + 1 / sides); // evens out the shapes' areas
  pen.fillStyle = corners ? COLORS[style % COLORS.length] : REST;
  pen.beginPath();
  for (const corner of range(sides)) {
    const angle = (2 * Math.PI * corner) / sides;
    pen.lineTo(x + reach * Math.sin(angle), y - reach * Math.cos(angle));
  }
  pen.fill();
}

class RowMap {
  constructor({ mapped, maps, steps }) {
    Object.assign(this, { rows: mapped, maps, steps, shown: 0, colorBy: 0, current: null, box: null });
    const canvas = (this.canvas = byId("map"));
    menu("features", maps.map((own) => own.name), 0, (index) => this.change({ shown: index, current: null }));
    menu("color", [...data.concepts, "right or wrong"], 0, (index) => this.change({ colorBy: index }));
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
    addEventListener("resize", () => this.draw());
  }

  change(state) {
    Object.assign(this, state);
    this.draw();
  }

  nearest([x, y], within = REACH, cost = Math.hypot) {
    let best = null;
    this.points.forEach(([px, py], index) => {
      const distance = cost(px - x, py - y, 0);
      if (distance < within) [best, within] = [index, distance];
    });
    return best;
  }

  selectWhere(test) {
    const rows = this.rows.filter((_, index) => test(...this.points[index]));
    if (!rows.length) return;
    select("From the map", rows);
    showSelection();
  }

  // A drag selects its box. A tap shows the nearest point, as a finger can't hover.
  release() {
    const [[x0, y0], [x1, y1]] = this.box;
    const dragged = Math.hypot(x1 - x0, y1 - y0) > REACH / 2;
    this.change({ box: null, current: dragged ? null : this.nearest([x1, y1]) });
    if (dragged) this.selectWhere((x, y) => (x - x0) * (x - x1) <= 0 && (y - y0) * (y - y1) <= 0);
  }

  press(event) {
    const from = this.points[this.current] ?? [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2];
    if (event.key === "Enter" && this.current !== null) {
      this.selectWhere((x, y) => Math.hypot(x - from[0], y - from[1]) <= 2 * REACH);
    } else if (ARROWS[event.key]) {
      event.preventDefault();
      const [dx, dy] = ARROWS[event.key];
      const ahead = (x, y) => (x * dx + y * dy > 0 ? Math.hypot(x, y) + Math.abs(x * dy - y * dx) : Infinity);
      this.change({ current: this.nearest(from, Infinity, this.current === null ? Math.hypot : ahead) ?? this.current });
    }
  }

  // Each point's style, and the name of each style. The commonest levels get the colors.
  styles() {
    const k = this.colorBy;
    if (k === data.concepts.length) {
      const styles = this.rows.map((row) => (isMistake(row) ? 1 : isScored(row) ? 0 : Infinity));
      return [styles, ["right", "wrong"], "not scored"];
    }
    const counts = new Array(data.sizes[k]).fill(0);
    this.rows.forEach((row) => (counts[data.levels[k][row]] += 1));
    const present = range(data.sizes[k]).filter((level) => counts[level]);
    const styled = present.sort((a, b) => counts[b] - counts[a]).slice(0, COLORS.length * CORNERS.length);
    styled.sort((a, b) => a - b);
    const styles = this.rows.map((row) => styled.indexOf(data.levels[k][row])).map((own) => (own < 0 ? Infinity : own));
    return [styles, styled.map((level) => source.labels[k][level]), "others"];
  }

  drawKey(names, rest) {
    byId("key").replaceChildren();
    for (const [style, name] of [...names.entries(), ...(rest ? [[Infinity, rest]] : [])]) {
      const item = add(byId("key"), "li");
      mark(add(item, "canvas", { width: 28, height: 28 }).getContext("2d"), 14, 15, style, 10);
      item.append(name);
    }
  }

  drawTip() {
    const tip = byId("tip");
    tip.replaceChildren();
    if (this.current === null) return;
    addCard(tip, this.rows[this.current]);
    const [x, y] = this.points[this.current];
    tip.style.left = `${x > this.canvas.clientWidth / 2 ? x - tip.offsetWidth - REACH : x + REACH}px`;
    tip.style.top = `${Math.max(0, Math.min(y, this.canvas.clientHeight - tip.offsetHeight))}px`;
  }

  draw() {
    const { canvas } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    const placed = (step, length) => MARGIN + (step / this.steps) * (length - 2 * MARGIN);
    this.points = this.maps[this.shown].points.map(([x, y]) => [placed(x, width), placed(y, height)]);
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const [styles, names, rest] = this.styles();
    pen.globalAlpha = 0.8;
    this.points.forEach(([x, y], index) => mark(pen, x, y, styles[index]));
    pen.globalAlpha = 1;
    const selected = new Set(selection.rows);
    this.points.forEach(([x, y], index) => {
      if (index !== this.current && !selected.has(this.rows[index])) return;
      pen.beginPath();
      pen.arc(x, y, index === this.current ? 8 : 5, 0, 2 * Math.PI);
      pen.stroke();
    });
    if (this.box) pen.strokeRect(...this.box[0], this.box[1][0] - this.box[0][0], this.box[1][1] - this.box[0][1]);
    this.drawKey(names, styles.includes(Infinity) && rest);
    this.drawTip();
  }
}

// ---- The start

function copyCommand() {
  getSelection().selectAllChildren(byId("command"));
  byId("copy").textContent = document.execCommand("copy") ? "Copied" : "Selected";
}

async function start() {
  byId("copy")?.addEventListener("click", copyCommand);
  if (byId("grids")) {
    const extras = await unpacked("extras-data");
    data = await unpacked("rows-data");
    [pictures, source, pair] = [JSON.parse(byId("pictures-data").textContent), data.sources[0], extras.pair];
    menu("source", data.sources.map((own) => own.name), 0, (index) => ((source = data.sources[index]), drawGrids()));
    ["down", "across"].forEach((id, side) => {
      menu(id, data.concepts, pair[side], (k) => choosePair(side, k), data.concepts.length > 2);
    });
    byId("more").addEventListener("click", showMore);
    byId("download").addEventListener("click", download);
    byId("mistakes").addEventListener("click", () => select("All mistakes", rowsWhere(isMistake)));
    if (extras.maps.length) map = new RowMap(extras);
    drawGrids();
  }
  document.body.dataset.ready = "true";
}

start();
