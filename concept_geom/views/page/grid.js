// The grid of cells, for any page that has base.css. It keeps no state but the table that it draws.
// Whatever a user wrote reaches the page only through textContent and attributes.
"use strict";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const CELL_GAP = 2;

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

function widthOf(labels) {
  const pen = document.createElement("canvas").getContext("2d");
  pen.font = `600 12.2px ${getComputedStyle(document.body).fontFamily}`; // as base.css shows a chosen label
  return labels.reduce((most, label) => Math.max(most, Math.ceil(pen.measureText(label).width)), 0);
}

// The sizes at which `copies` grids, side by side, fill so many pixels. They share the first one's row labels.
function gridSizes(rows, columns, width, height, copies = 1) {
  const label = Math.min(widthOf(rows) + 10, Math.max(0.24 * width, width - 90 * copies * columns.length), 260);
  const across = (width - label - 20 * copies + 14) / copies / columns.length - CELL_GAP;
  const cellWidth = Math.floor(clamp(across, 24, 120));
  const upright = widthOf(columns) > cellWidth;
  const heading = 28 + (upright ? Math.min(widthOf(columns), 88) : 18);
  const cellHeight = Math.floor(clamp((height - heading) / rows.length - CELL_GAP, 24, clamp(cellWidth, 30, 76)));
  return { label, cellWidth, cellHeight, upright, fits: across >= 24 };
}

// Labels that are too wide lose the words that they all start with, and not the ends that tell them apart.
function shortened(labels, width) {
  if (labels.length < 2 || widthOf(labels) <= width) return labels;
  let shared = 0;
  while (labels.every((label) => shared < label.length - 1 && label[shared] === labels[0][shared])) shared++;
  const start = labels[0].slice(0, shared).replace(/[^\s_/.-]*$/, "").length;
  return start > 3 ? labels.map((label) => `…${label.slice(start)}`) : labels;
}

// A grid is one stop for the Tab key, and the arrows move within it.
function moveInGrid(event) {
  if (!ARROWS[event.key]) return;
  event.preventDefault();
  const [across, down] = ARROWS[event.key];
  const cell = event.target.parentElement;
  const line = event.currentTarget.rows[cell.parentElement.rowIndex + down];
  const next = line?.cells[cell.cellIndex + across]?.querySelector("button");
  if (!next) return;
  event.target.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
}

// `rows` and `columns` are labels, and `sizes` come from gridSizes. `cell(row, column)` describes a cell:
//   text, unit, detail   what it shows; the last two only where there is room. Without text, it is empty
//   tone, strength       "good", "bad", "count" or "guess", and from 0 to 1
//   dot                  whether it has a dot in its corner
//   said                 what a tooltip and a screen reader say after its labels
function drawGrid(parent, { caption, rows, columns, sizes, cell, onChoose }) {
  const table = add(parent, "table", { className: "grid" });
  table.classList.toggle("upright", sizes.upright);
  table.classList.toggle("narrow", sizes.cellWidth < 42);
  table.classList.toggle("tiny", sizes.cellWidth < 30);
  table.classList.toggle("roomy", sizes.cellWidth >= 54 && sizes.cellHeight >= 40);
  table.style.setProperty("--label-width", `${sizes.label}px`);
  table.style.setProperty("--cell-width", `${sizes.cellWidth}px`);
  table.style.setProperty("--cell-height", `${sizes.cellHeight}px`);
  if (caption) add(add(table, "caption"), "span", { textContent: caption, title: caption });
  const addLabel = (line, scope, title, textContent) => add(add(line, "th", { scope, title }), "span", { textContent });
  const shortRows = shortened(rows, sizes.label);
  const shortColumns = shortened(columns, Math.max(sizes.cellWidth, 88));
  const head = add(add(table, "thead"), "tr");
  add(head, "td");
  columns.forEach((label, column) => addLabel(head, "col", label, shortColumns[column]));
  const body = add(table, "tbody");
  rows.forEach((label, row) => {
    const line = add(body, "tr");
    addLabel(line, "row", label, shortRows[row]);
    columns.forEach((other, column) => {
      const { text = "", unit, detail, tone = "", strength = 0, dot = false, said } = cell(row, column);
      const title = `${label}, ${other}: ${said}`;
      const button = add(add(line, "td"), "button", { type: "button", tabIndex: -1, textContent: text, title });
      if (unit) add(button, "span", { className: "unit", textContent: unit });
      if (detail) add(button, "small", { textContent: detail });
      button.className = text === "" ? "empty" : tone;
      button.classList.toggle("dot", dot);
      button.style.setProperty("--strength", `${Math.round(100 * clamp(strength, 0, 1))}%`);
      button.setAttribute("aria-label", title);
      button.addEventListener("click", () => onChoose?.(row, column));
    });
  });
  table.addEventListener("keydown", moveInGrid);
  markInGrid(table, -1, -1);
  return table;
}

// Shows which cell is chosen, and returns its button. With -1, none is.
function markInGrid(table, row, column) {
  const line = table.tBodies[0].rows[row];
  const chosen = column < 0 ? undefined : line?.cells[column + 1].firstChild;
  const labels = chosen ? [line.cells[0], table.tHead.rows[0].cells[column + 1]] : [];
  for (const label of table.querySelectorAll("th")) label.classList.toggle("chosen", labels.includes(label));
  table.querySelectorAll("button").forEach((button, place) => {
    button.setAttribute("aria-pressed", button === chosen);
    button.tabIndex = (chosen ? button === chosen : place === 0) ? 0 : -1;
  });
  return chosen;
}
