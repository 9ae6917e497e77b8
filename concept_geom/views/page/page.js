
// ---- The page, drawn from what views/page/packing wrote

const NO_ANSWER = -1;
const MOST_LEVELS = 40; // on a side of a grid; of more, those with the most mistakes are shown
const CARDS_AT_ONCE = 24;
const CHIPS = 5; // of each kind
const FINE = 0.85; // the accuracy at which a cell turns from orange to teal
const SURE = 3; // standard errors, since the worst of many cells is picked
const TRIFLE = 0.02; // of a number's spread; a smaller change in a cell's error isn't listed
const TONES = { better: "good", holds: "good", level: "", unclear: "" }; // any other word is bad news
const PHONE = matchMedia("(max-width: 52rem)");

let data, pictures, map;
// `concept` is the graded one, `pair` the grid's two, and `mode` what its cells show.
// A cell is a Map from concept to level. It may name more concepts than the pair, or only one.
let view, concept, pair, mode, selection, drawn;

const number = (count) => count.toLocaleString("en");
const counted = (count, thing) => `${number(count)} ${thing}${count === 1 ? "" : "s"}`;
const rounded = (value) => String(Number(value.toPrecision(Math.abs(value) < 100 ? 2 : 3)));
const concepts = () => range(data.concepts.length);
const conceptNamed = (name) => data.concepts.findIndex((own) => own.name === name);
const titleOf = (k) => data.concepts[k].name + (data.concepts[k].guessed ? " (guessed)" : "");
const labelOf = (k, level) => data.concepts[k].labels[level] ?? "unlabeled";
const cellOf = (labels) => new Map(labels.map(([k, label]) => [k, data.concepts[k].labels.indexOf(label)]));
const cellWords = (cell) => [...cell].map(([k, level]) => labelOf(k, level)).join(" · ");

async function unpacked(id) {
  const text = atob(byId(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let place = 0; place < text.length; place++) bytes[place] = text.charCodeAt(place);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

function addButton(parent, properties, onClick) {
  const button = add(parent, "button", { type: "button", ...properties });
  button.addEventListener("click", onClick);
  return button;
}

function menu(id, names, onChange) {
  names.forEach((name) => add(byId(id), "option", { textContent: name }));
  byId(id).addEventListener("change", () => onChange(byId(id).selectedIndex));
}

function press(id, chosen) {
  [...byId(id).children].forEach((button, place) => button.setAttribute("aria-pressed", place === chosen));
}

// ---- The answers. A model has, for each graded concept, the level that it `said` of each row.

const graded = () => view.tiles.map((tile) => tile.concept);
const isScored = (row, k) => view.after[k].said[row] !== NO_ANSWER && view.before?.[k].said[row] !== NO_ANSWER;
const isWrong = (model, row, k) => model[k].said[row] !== NO_ANSWER && model[k].said[row] !== data.rows.levels[k][row];
const answerOf = (model, row, k) => model[k].labels[model[k].said[row]] ?? "";
const isNumber = (k) => Boolean(view.after[k].off);
const lossOf = (model, row, k) => (isNumber(k) ? model[k].off[row] : Number(isWrong(model, row, k)));
// 1 is faultless. For a number, 0 is no better than always giving the median.
const meritOf = (loss, count) => 1 - loss / count / (view.after[concept].spread ?? 1);
const lossWords = (loss, count) => (isNumber(concept) ? `${rounded(loss / count)} off` : `${number(count - loss)} of ${number(count)} right`);

// ---- The photographs

const nameOf = (rows, row) => rows.names?.[row] || `row ${rows.numbers[row]}`;

// Each line is a text and its class.
function addCard(list, rows, row, tone, lines) {
  const picture = pictures[rows.ids[row]];
  const name = nameOf(rows, row);
  const card = add(list, "li", { className: `card ${tone} ${picture ? "" : "bare"}`, title: name });
  if (picture) add(card, "img", { src: `data:image/webp;base64,${picture}`, alt: name });
  for (const [textContent, className = ""] of lines) add(card, "p", { textContent, className });
  add(card, "p", { className: "name", textContent: name.split(/[\\/]/).pop() });
}

function addRowCard(list, row, { crowd, cell, asked }) {
  const rows = crowd?.rows ?? data.rows;
  const unsaid = concepts().filter((k) => !cell?.has(k) && (pair.includes(k) || data.concepts.length < 4));
  const labels = unsaid.map((k) => labelOf(k, rows.levels[k][row]) + (data.concepts[k].guessed ? "?" : ""));
  const lines = labels.length ? [[labels.join(" · ")]] : [];
  let tone = "";
  for (const k of crowd ? [] : asked.filter((own) => isScored(row, own))) {
    const wrong = isWrong(view.after, row, k);
    const wasWrong = view.before && isWrong(view.before, row, k);
    if (isNumber(k)) lines.push([`${rounded(view.after[k].off[row])} off`, "said"]);
    else if (wrong) lines.push([`taken for ${answerOf(view.after, row, k)}`, "said bad"], ...(view.before && !wasWrong ? [["right before"]] : []));
    else if (wasWrong && asked.length === 1) lines.push(["✓ mended", "said good"], [`was ${answerOf(view.before, row, k)}`]);
    else if (asked.length === 1) lines.push(["✓ right"]);
    if (wrong && !isNumber(k)) tone = "bad";
  }
  addCard(list, rows, row, tone, lines);
}

function showMore() {
  const shown = byId("cards").children.length;
  selection.rows.slice(shown, shown + CARDS_AT_ONCE).forEach((row) => addRowCard(byId("cards"), row, selection));
  byId("more").hidden = shown + CARDS_AT_ONCE >= selection.rows.length;
}

function show(chosen) {
  selection = chosen;
  const title = byId("chosen");
  title.replaceChildren(chosen.title ?? "");
  [...(chosen.cell ?? [])].forEach(([k, level], place) => {
    add(title, "span", { textContent: `${place ? ", " : ""}${titleOf(k)} ` });
    title.append(labelOf(k, level));
  });
  byId("summary").textContent = chosen.summary;
  byId("download").hidden = !chosen.rows.length || Boolean(chosen.crowd);
  byId("cards").replaceChildren();
  byId("photographs").scrollTo(0, 0);
  showMore();
  markSelection();
}

function summaryOf(rows) {
  const total = (model) => rows.reduce((sum, row) => sum + lossOf(model, row, concept), 0);
  const before = view.before ? ` (${view.titles[0]}: ${lossWords(total(view.before), rows.length).replace(/ of .*/, "")})` : "";
  const times = new Map();
  for (const row of rows.filter((own) => !isNumber(concept) && isWrong(view.after, own, concept))) {
    const answer = answerOf(view.after, row, concept);
    times.set(answer, (times.get(answer) ?? 0) + 1);
  }
  const commonest = [...times].sort((a, b) => b[1] - a[1]).slice(0, 3).map(([label, count]) => `${label} (${number(count)})`);
  const taken = times.size ? ` Taken for ${commonest.join(", ")}.` : "";
  return `${titleOf(concept)}: ${lossWords(total(view.after), rows.length)}${before}.${taken}`;
}

// Rows with a photograph come first. Among them the mistakes lead, and then what was mended.
function ranked(rows, asked) {
  const loss = (model, row) => asked.reduce((sum, k) => sum + (model ? lossOf(model, row, k) : 0), 0);
  const keys = rows.map((row) => [row, pictures[data.rows.ids[row]] ? 1 : 0, loss(view.after, row), loss(view.before, row)]);
  return keys.sort((a, b) => b[1] - a[1] || b[2] - a[2] || b[3] - a[3]).map(([row]) => row);
}

function selectRows(rows, more) {
  show({ rows: ranked(rows, [concept]), asked: [concept], summary: summaryOf(rows), ...more });
}

function selectMistakes() {
  const rows = range(data.rows.ids.length).filter((row) => graded().some((k) => isWrong(view.after, row, k)));
  const summary = `${counted(rows.length, "row")} with a wrong answer.`;
  show({ title: "All mistakes", file: "mistakes", rows: ranked(rows, graded()), asked: graded(), summary });
}

// A cell without scored rows shows what else it has.
function selectCell(cell) {
  const wanted = [...cell];
  const inside = (levels) => range(levels[0].length).filter((row) => wanted.every(([k, level]) => levels[k][row] === level));
  const scored = view && !mode.crowd ? inside(data.rows.levels).filter((row) => isScored(row, concept)) : [];
  if (scored.length) return selectRows(scored, { cell, file: cellWords(cell).replaceAll(" · ", "-") });
  const start = mode.crowd ? "" : "No row here was scored. ";
  for (const crowd of mode.crowd ? [mode.crowd] : data.crowds) {
    const count = inside(crowd.cells).reduce((sum, place) => sum + crowd.counts[place], 0);
    const rows = inside(crowd.rows.levels);
    const part = rows.length < count ? `, of which ${number(rows.length)} are on this page` : "";
    if (count) return show({ cell, crowd, rows, summary: `${start}${crowdWords(crowd, count)}${part}.` });
  }
  show({ cell, rows: [], summary: start || `${crowdWords(mode.crowd, 0)}.` });
}

function crowdWords(crowd, count) {
  return crowd.guessed ? `${counted(count, "unlabeled row")} guessed to be here` : counted(count, "training row");
}

// ---- Downloads

function save(name, text) {
  const mark = /^[\0-\x7f]*$/.test(text) || text.startsWith("\ufeff") ? "" : "\ufeff"; // by which Excel knows UTF-8
  const href = URL.createObjectURL(new Blob([mark + text], { type: "text/csv;charset=utf-8" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

// A spreadsheet would run a cell that starts like a formula.
function csvCell(value) {
  const text = String(value);
  const risky = /^'*[=+\-@\t\r]/.test(text) && !/^[+-]\d+(\.\d+)?$/.test(text);
  return `"${(risky ? `'${text}` : text).replaceAll('"', '""')}"`;
}

function saveSelection() {
  const { names, numbers, levels } = data.rows;
  const answers = (model, ending) => graded().map((k) => [`${data.concepts[k].name}_${ending}`, (row) => answerOf(model, row, k)]);
  const columns = [
    ...(names ? [[data.nameColumn, (row) => names[row]]] : []),
    ["row", (row) => numbers[row]],
    ...data.concepts.map(({ name, guessed, labels }, k) => [guessed ? `${name}_guessed` : name, (row) => labels[levels[k][row]] ?? ""]),
    ...answers(view.after, "predicted"),
    ...(view.before ? answers(view.before, "before") : []),
  ];
  const lines = [columns.map(([title]) => title), ...selection.rows.map((row) => columns.map(([, of]) => of(row)))];
  save(`${selection.file}.csv`, lines.map((cells) => `${cells.map(csvCell).join(",")}\r\n`).join(""));
}

// ---- The grid. A key numbers a cell of the pair; one concept alone makes a single column.

const columnCount = () => data.concepts[pair[1]]?.labels.length ?? 1;
const levelsAt = (key) => [Math.floor(key / columnCount()), key % columnCount()];
const cellAt = (key) => new Map(pair.map((k, side) => [k, levelsAt(key)[side]]));

// For each key, the sums of `values` over its rows. A row that lacks a label, or has no values, is left out.
function tally(levels, values) {
  const sums = new Map();
  const columns = columnCount();
  levels[pair[0]].forEach((down, row) => {
    const across = levels[pair[1]]?.[row] ?? 0;
    const own = down >= 0 && across >= 0 && values(row);
    if (!own) return;
    const sum = sums.get(down * columns + across);
    if (sum) own.forEach((value, place) => (sum[place] += value));
    else sums.set(down * columns + across, own);
  });
  return sums;
}

// For each key: the scored rows, their loss after, and their loss before.
function scores() {
  const losses = (row) => [1, lossOf(view.after, row, concept), view.before ? lossOf(view.before, row, concept) : 0];
  return tally(data.rows.levels, (row) => isScored(row, concept) && losses(row));
}

// Where the pair's own combinations were hidden in turn, only those that no fold lacked are seen.
function seenKeys() {
  const least = view.hidden.length && view.hidden.every((k) => pair.includes(k)) ? 2 : 1;
  return view.seenBy && tally(data.cells, (cell) => view.seenBy[cell] >= least && [1]);
}

function scoreCell(loss, count) {
  const merit = meritOf(loss, count);
  const fine = isNumber(concept) ? 0.5 : FINE;
  const color = merit < fine ? { tone: "bad", strength: 0.1 + (fine - merit) / fine } : { tone: "good", strength: 0.1 + (0.35 * (merit - fine)) / (1 - fine) };
  if (isNumber(concept)) return { text: rounded(loss / count), detail: counted(count, "row"), said: lossWords(loss, count), ...color };
  const text = loss ? clamp(Math.round(100 * merit), 0, 99) : 100;
  return { text, unit: "%", detail: `${count - loss}/${count}`, said: lossWords(loss, count), ...color };
}

function changeCell([count, after, before]) {
  const gain = meritOf(after, count) - meritOf(before, count);
  const size = isNumber(concept) ? (after - before) / count : Math.round(100 * gain);
  const text = `${size > 0 ? "+" : size < 0 ? "−" : ""}${rounded(Math.abs(size))}`;
  const said = `from ${lossWords(before, count)} to ${lossWords(after, count)}`;
  return { text, detail: counted(count, "row"), said, tone: gain < 0 ? "bad" : "good", strength: gain && 0.15 + 1.3 * Math.abs(gain) };
}

// The grids of this mode, each a caption and a function from a cell's sums to its looks.
function layers(sums) {
  if (mode.crowd) {
    const most = [...sums.values()].reduce((high, [count]) => Math.max(high, count), 1);
    const tone = mode.crowd.guessed ? "guess" : "count";
    const short = new Intl.NumberFormat("en", { notation: "compact" });
    return [["", ([count]) => ({ text: short.format(count), tone, strength: 0.7 * Math.sqrt(count / most), said: crowdWords(mode.crowd, count) })]];
  }
  if (mode.change) return [["", changeCell]];
  const after = ([count, loss]) => scoreCell(loss, count);
  return view.before ? [[view.titles[0], ([count, , loss]) => scoreCell(loss, count)], [view.titles[1], after]] : [["", after]];
}

function shownLevels(sums, side, wanted) {
  const k = pair[side];
  if (k === undefined) return [0];
  const weights = data.concepts[k].labels.map((_, level) => (level === wanted?.get(k) ? Infinity : 0));
  for (const [key, [count, loss = count]] of sums) weights[levelsAt(key)[side]] += loss + count / 1e9;
  const heaviest = range(weights.length).sort((a, b) => weights[b] - weights[a]);
  return heaviest.slice(0, MOST_LEVELS).sort((a, b) => a - b);
}

function room() {
  const controls = byId("board").querySelector(".controls");
  const top = scrollY + (PHONE.matches ? byId("board").getBoundingClientRect().top : controls.getBoundingClientRect().bottom);
  const below = PHONE.matches ? 60 : 76 + (view?.before ? 44 : 22); // for the controls, or the chips and the legend
  return [controls.clientWidth, Math.max(innerHeight - top - below, 220)];
}

const labelsOf = (levels) => levels.map((own, side) => own.map((level) => (side < pair.length ? labelOf(pair[side], level) : "all")));

function sideBySide() {
  const levels = [0, 1].map((side) => shownLevels(new Map(), side));
  return gridSizes(...labelsOf(levels), ...room(), 2).fits;
}

function drawGrids(sums, wanted) {
  const seen = mode.crowd ? null : seenKeys();
  const levels = [0, 1].map((side) => shownLevels(sums, side, wanted));
  const [rows, columns] = labelsOf(levels);
  const keyAt = (row, column) => levels[0][row] * columnCount() + levels[1][column];
  const grids = layers(sums);
  const together = grids.length > 1 && sideBySide();
  const sizes = gridSizes(rows, columns, ...room(), together ? 2 : 1);
  byId("grids").style.maxHeight = together || grids.length < 2 ? `${Math.max(room()[1], 450)}px` : "";
  const tables = grids.map(([caption, looks], place) =>
    drawGrid(byId("grids"), {
      caption,
      rows,
      columns,
      sizes: together && place ? { ...sizes, label: 0 } : sizes,
      cell(row, column) {
        const key = keyAt(row, column);
        const own = sums.has(key) ? looks(sums.get(key)) : { said: mode.crowd ? "none" : "no scored row" };
        if (sums.has(key) && !mode.crowd) own.strength *= 1 - 0.6 / sums.get(key)[0]; // one or two rows say little
        return seen?.has(key) ? { ...own, dot: true, said: `${own.said}, seen` } : own;
      },
      onChoose: (row, column) => goTo(cellAt(keyAt(row, column)), { table: place }),
    }),
  );
  drawn = { tables, levels };
  const cut = pair.filter((k) => data.concepts[k].labels.length > MOST_LEVELS).map(titleOf);
  const most = mode.crowd ? "rows" : "mistakes";
  return [legend(sums, seen), cut.length ? `Of ${cut.join(" and ")}, only the ${MOST_LEVELS} values with the most ${most} are shown.` : ""];
}

function legend(sums, seen) {
  if (mode.crowd) return mode.crowd.guessed ? "Where the model puts the unlabeled rows. These are guesses, and not scores." : "The labeled rows that there were to learn from.";
  const name = titleOf(concept);
  const measure = isNumber(concept) ? `mean error in ${name}` : `percentage of rows whose ${name} is right`;
  const start = `${view.about} A cell has the ${mode.change ? "change in the " : ""}${measure}.`;
  if (!seen || pair.length < 2) return start;
  const dotted = [...sums.keys()].filter((key) => seen.has(key)).length;
  const hidden = view.hidden.length ? ` Combinations of ${view.hidden.map(titleOf).join(" × ")} were hidden in turn.` : "";
  if (!dotted) return `${start} ${hidden ? "Each was hidden from training while it was scored." : "None of these was in training."}`;
  return `${start} ${dotted < sums.size ? "A dot marks one that was in training." : `All of these were in training, so this grid doesn't test unseen ones.${hidden}`}`;
}

// Two unlucky rows shouldn't come first, so a cell counts by the best that it is likely to be: Wilson's upper bound.
function bestCase([count, loss]) {
  const merit = meritOf(loss, count);
  if (isNumber(concept)) return merit + 1 / Math.sqrt(count);
  const doubt = SURE ** 2 / count;
  return (merit + doubt / 2 + Math.sqrt(doubt * merit * (1 - merit) + doubt ** 2 / 4)) / (1 + doubt);
}

const worstKeys = (sums) => [...sums].filter(([, own]) => own[1]).sort((a, b) => bestCase(a[1]) - bestCase(b[1])).map(([key]) => key);

function changedKeys(sums, sign) {
  const sureness = ([count, after, before]) => (sign * (before - after)) / Math.sqrt(count);
  const least = isNumber(concept) ? TRIFLE * view.after[concept].spread : 0;
  return [...sums].filter(([, [count, after, before]]) => sign * (before - after) > least * count).sort((a, b) => sureness(b[1]) - sureness(a[1])).map(([key]) => key);
}

function drawChips(sums) {
  const kinds = view.before
    ? [["Got worse", "bad", changedKeys(sums, -1)], ["Got better", "good", changedKeys(sums, 1)]]
    : [["Worst", "bad", worstKeys(sums)]];
  for (const [title, tone, keys] of kinds) {
    add(byId("chips"), "span", { className: "small", textContent: view.before ? `${title} (${keys.length})` : title });
    const line = add(byId("chips"), "p", { className: "small", textContent: keys.length ? "" : "none" });
    for (const cell of keys.slice(0, CHIPS).map(cellAt)) {
      addButton(line, { className: `badge chip ${tone}`, textContent: cellWords(cell) }, () => goTo(cell));
    }
  }
}

// ---- The map

function mapStyles() {
  const k = byId("color").selectedIndex;
  const rows = data.map.rows;
  if (k === data.concepts.length) {
    const levels = rows.map((row) => (isScored(row, concept) ? Number(isWrong(view.after, row, concept)) : -1));
    return [levels, new Map([[0, ["right", styleOf(0)]], [1, ["wrong", styleOf(5)]]]), "not scored"];
  }
  const levels = rows.map((row) => data.rows.levels[k][row]);
  const { labels, colors } = data.concepts[k];
  const counts = labels.map(() => 0);
  levels.forEach((level) => (counts[level] += 1));
  const commonest = range(labels.length).filter((level) => counts[level]).sort((a, b) => counts[b] - counts[a]);
  const named = commonest.slice(0, colors ? MOST_LEVELS : COLORS.length * CORNERS.length).sort((a, b) => a - b);
  let spare = colors ? COLORS.length : 0; // beside real colors, the others get another shape
  const style = (level) => (colors?.[level] ? { color: colors[level], corners: CORNERS[0] } : styleOf(spare++));
  return [levels, new Map(named.map((level) => [level, [labels[level], style(level)]])), "others"];
}

function drawMap() {
  const [levels, styles, rest] = mapStyles();
  const { rows, points, steps } = data.map;
  const selected = new Set(selection?.crowd ? [] : selection?.rows);
  byId("map").style.height = `${Math.min(room()[1], room()[0])}px`;
  map.show(
    points.get(view.features).map((point) => point.map((step) => step / steps)),
    levels.map((level) => styles.get(level)?.[1] ?? OTHERS),
    rows.map((row) => selected.has(row)),
  );
  byId("key").replaceChildren();
  for (const [name, style] of styles.values()) addKey(byId("key"), style, name);
  if (levels.some((level) => !styles.has(level))) addKey(byId("key"), OTHERS, rest);
  return [
    `${counted(rows.length, "row")}, placed by the two directions in which their features (${view.features}) vary most.`,
    "Drag a box to see them. By keyboard, the arrows move from point to point, and Enter selects those nearby.",
  ];
}

// ---- Moving about

function markSelection(table = drawn?.tables.length - 1) {
  if (mode.map) return void drawMap();
  const place = drawn.levels.map((own, side) => (side < pair.length ? own.indexOf(selection.cell?.get(pair[side])) : 0));
  return drawn.tables.map((own) => markInGrid(own, ...place))[table];
}

// Draws the board, and selects `cell`; by default its worst one, or its fullest.
function draw(cell) {
  byId("grids").replaceChildren();
  byId("chips").replaceChildren();
  const hidden = { grids: mode.map, "map-frame": !mode.map, coloring: !mode.map, pair: mode.map || data.concepts.length < 3 };
  for (const [id, own] of Object.entries({ ...hidden, axes: mode.map || !hidden.pair })) byId(id).hidden = Boolean(own);
  byId("axes").textContent = pair.map((k, side) => `${titleOf(k)} ${"↓→"[side]}`).join("\u2003");
  ["down", "across"].forEach((id, side) => (byId(id).selectedIndex = pair[side]));
  press("tiles", view && graded().indexOf(concept));
  press("modes", modes().findIndex((own) => own.name === mode.name));
  const sums = mode.crowd ? tally(mode.crowd.cells, (place) => [mode.crowd.counts[place]]) : scores();
  byId("legend").textContent = (mode.map ? drawMap() : drawGrids(sums, cell)).join(" ");
  if (!mode.crowd && !mode.map) drawChips(sums);
  const fullest = () => [...sums].sort((a, b) => b[1][0] - a[1][0])[0]?.[0] ?? 0;
  selectCell(cell ?? cellAt((mode.crowd ? undefined : worstKeys(sums)[0]) ?? fullest()));
  const chosen = byId("grids").querySelector("[aria-pressed=true]")?.getBoundingClientRect();
  const frame = byId("grids").getBoundingClientRect();
  if (chosen) byId("grids").scrollBy(Math.max(0, chosen.right - frame.right), Math.max(0, chosen.bottom - frame.bottom));
}

function modes() {
  const answers = !view ? [] : view.before ? [{ name: "Before and after" }, { name: "Change", change: true }] : [{ name: "Answers" }];
  const maps = data.map.points.has(view?.features) ? [{ name: "Map", map: true }] : [];
  return [...answers, ...data.crowds.map((crowd) => ({ name: crowd.name, crowd })), ...maps];
}

function chooseConcept(k) {
  concept = byId("color").selectedIndex = k;
  if (!pair.includes(k) && data.concepts.length > 2 && !view.hidden.length) pair = [k, pair[1]];
  if (mode.crowd) mode = modes()[0];
  draw();
}

function drawTiles() {
  byId("tiles").replaceChildren();
  for (const { concept: k, word, figures } of view?.tiles ?? []) {
    const tile = addButton(byId("tiles"), { className: "tile panel" }, () => chooseConcept(k));
    add(tile, "b", { textContent: titleOf(k) });
    if (word) add(tile, "span", { className: `badge ${TONES[word] ?? "bad"}`, textContent: word });
    const line = add(tile, "span", { className: "figures" });
    for (const { rows, before, value, interval } of figures) {
      const figure = add(line, "span", { textContent: before && `${before} → `, title: `95% interval: ${interval.slice(1, -1)}` });
      add(figure, "b", { textContent: value });
      add(figure, "small", { textContent: rows });
    }
  }
}

function chooseView(index) {
  view = data.views[index];
  byId("view").selectedIndex = index;
  if (view && !graded().includes(concept)) concept = graded()[0];
  drawTiles();
  byId("modes").replaceChildren();
  for (const own of modes()) addButton(byId("modes"), { textContent: own.name }, () => ((mode = own), draw(selection.cell)));
  byId("modes").hidden = modes().length < 2;
  const first = view ? modes()[view.before && !sideBySide() ? 1 : 0] : modes().at(-1);
  mode = modes().find((own) => own.name === mode?.name) ?? first;
}

// The grid's two concepts, among a cell's own if it has two. The graded one is preferred, and then the present ones.
function pairFor(cell) {
  const wanted = [...new Set([...(view?.hidden.length === 2 ? view.hidden : []), concept, ...(pair ?? []), ...concepts()])];
  const known = wanted.filter((k) => data.concepts[k]);
  return [...known.filter((k) => cell.has(k)), ...known.filter((k) => !cell.has(k))].slice(0, 2).sort((a, b) => a - b);
}

// Shows a cell's photographs, with the cell itself in sight.
function goTo(cell, { table, focus = false } = {}) {
  const shown = !mode.map && pair.every((k, side) => drawn.levels[side].includes(cell.get(k)));
  if (shown) selectCell(cell);
  else {
    if (mode.map) mode = modes()[0];
    if (!pair.every((k) => cell.has(k))) pair = pairFor(cell);
    draw(cell);
  }
  byId("selection").classList.add("docked");
  if (focus && byId("work").getBoundingClientRect().top < 0) byId("work").scrollIntoView();
  const button = markSelection(table);
  if (focus) button?.focus({ preventScroll: true });
  if (table === undefined) button?.scrollIntoView({ block: "nearest", inline: "nearest" });
  if (button) uncover(button);
}

// On a phone, lifts a cell's grid above the strip of photographs, as far as the cell itself stays in sight.
function uncover(button) {
  if (!PHONE.matches || !byId("selection").classList.contains("docked")) return;
  const bottom = Math.min(...[button.closest("table"), byId("grids")].map((own) => own.getBoundingClientRect().bottom));
  const covered = bottom + 4 - (innerHeight - byId("selection").offsetHeight);
  scrollBy(0, clamp(covered, 0, Math.max(0, button.getBoundingClientRect().top - 40)));
}

// ---- The lists

function drawSuspects({ rows, values }) {
  const list = byId("suspects").querySelector("ul");
  const more = byId("suspects").querySelector(".more");
  const showRows = (lines) => {
    const columns = getComputedStyle(list).gridTemplateColumns.split(" ").length;
    for (const row of range(values.length).slice(list.children.length).slice(0, lines * columns)) {
      const [, name, label, likelier, chance] = values[row];
      addCard(list, rows, row, "", [[`${name}: ${label}`], [`likelier ${likelier}`, "said bad"], [`chance wrong: ${percent(chance)}`]]);
    }
    more.hidden = list.children.length === values.length;
  };
  more.addEventListener("click", () => showRows(4));
  showRows(PHONE.matches ? 2 : 1);
}

function drawAccepted({ values }) {
  const names = [...new Set(values.map(([name]) => name))];
  const column = (name, place) => values.filter((row) => row[0] === name).map((row) => Number(row[place]));
  const precisions = column(names[0], 1);
  const curves = names.map((name) => column(name, 2));
  const slider = Object.assign(byId("precision"), { min: 0, max: precisions.length - 1, value: precisions.indexOf(0.95) });
  const redraw = () => {
    const step = Number(slider.value);
    drawCurves(byId("curve"), precisions, curves, step);
    slider.setAttribute("aria-valuetext", percent(precisions[step]));
    byId("flag").textContent = `predict --accept ${precisions[step].toFixed(2)}`;
    byId("shares").replaceChildren();
    curves.forEach((shares, index) => {
      const needed = column(names[index], 3)[step];
      const lack = needed ? `; that takes about ${number(needed)} held-out labels` : "";
      addKey(byId("shares"), styleOf(index), `${names[index]}: ${shares[step] ? percent(shares[step]) : "none"} accepted${lack}`);
    });
  };
  slider.addEventListener("input", redraw);
  addEventListener("resize", redraw);
  redraw();
}

function drawCollect({ values }) {
  const table = byId("collect").querySelector("table");
  table.addEventListener("keydown", moveInGrid);
  for (const row of values) {
    const line = add(table.tBodies[0], "tr");
    const cell = cellOf(concepts().map((k) => [k, row[k]]));
    const textContent = concepts().map((k) => row[k] + (data.concepts[k].guessed ? " (guessed)" : "")).join(" · ");
    addButton(add(line, "th", { scope: "row" }), { textContent, tabIndex: row === values[0] ? 0 : -1 }, () => goTo(cell, { focus: true }));
    row.slice(-2).forEach((count) => add(line, "td", { textContent: number(Number(count)) }));
  }
}

// ---- The start

function wireParts() {
  for (const button of document.querySelectorAll("[data-go]")) {
    button.addEventListener("click", () => {
      const part = Object.assign(byId(button.dataset.go), { open: true });
      part.scrollIntoView();
      (part.querySelector("summary") ?? part).focus({ preventScroll: true });
    });
  }
  for (const button of document.querySelectorAll(".command button")) {
    button.addEventListener("click", () => {
      getSelection().selectAllChildren(button.previousElementSibling);
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    });
  }
  for (const button of document.querySelectorAll("[data-list]")) {
    const { text, held, count } = data.lists[button.dataset.list];
    if (held < count) button.textContent = `Download the first ${number(held)}`;
    button.addEventListener("click", () => save(button.dataset.list, text));
  }
  if (byId("suspects")) drawSuspects(data.lists["suspects.csv"]);
  if (byId("accept")) drawAccepted(data.lists["accept.csv"]);
  if (byId("collect")) drawCollect(data.lists["collect.csv"]);
}

function wireBoard() {
  menu("view", data.views.map((own) => own.name), (index) => {
    chooseView(index);
    if (view.hidden.length) pair = pairFor(new Map());
    draw();
  });
  byId("view").hidden = data.views.length < 2;
  ["down", "across"].forEach((id, side) => {
    menu(id, concepts().map(titleOf), (k) => {
      if (pair[1 - side] === k) pair[1 - side] = pair[side];
      pair[side] = k;
      draw();
    });
  });
  menu("color", [...concepts().map(titleOf), "right or wrong"], drawMap);
  byId("grids").addEventListener("keyup", (event) => event.target.matches("button") && uncover(event.target));
  byId("more").addEventListener("click", showMore);
  byId("download").addEventListener("click", saveSelection);
  byId("mistakes").addEventListener("click", selectMistakes);
  byId("mistakes").hidden = !data.views.length;
  map = new PointMap(byId("map"), byId("tip"), {
    addTip: (tip, point) => addRowCard(tip, data.map.rows[point], { asked: [concept] }),
    onSelect(points) {
      const rows = points.map((point) => data.map.rows[point]).filter((row) => isScored(row, concept));
      byId("selection").classList.add("docked");
      if (rows.length) selectRows(rows, { title: "From the map", file: "map" });
    },
  });
  let width = innerWidth; // a phone changes its height as it scrolls
  addEventListener("resize", () => innerWidth !== width && ((width = innerWidth), draw(selection.cell)));
}

function openOnHeadline() {
  const cell = cellOf(data.headline.cell.map(([name, label]) => [conceptNamed(name), label]));
  view = data.views[0];
  concept = data.headline.concept === null ? view?.tiles[0].concept : conceptNamed(data.headline.concept);
  byId("color").selectedIndex = concept ?? 0;
  pair = pairFor(cell);
  mode = undefined;
  chooseView(0);
  draw(cell.size ? cell : undefined);
}

async function start() {
  const [answers, rest] = await Promise.all([unpacked("answers-data"), unpacked("rest-data")]);
  data = { ...answers, ...rest, map: { ...rest.map, points: new Map(rest.map.points) } };
  pictures = JSON.parse(byId("pictures-data").textContent);
  wireParts();
  if (data.views.length || data.crowds.length) {
    wireBoard();
    openOnHeadline();
  } else byId("selection").hidden = byId("modes").hidden = true;
  byId("named")?.addEventListener("click", (event) => {
    event.preventDefault();
    openOnHeadline();
    goTo(selection.cell, { focus: true });
  });
  document.body.dataset.ready = "true";
}

start();
