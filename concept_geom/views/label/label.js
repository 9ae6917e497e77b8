// The labeling page, in a browser's tab or in a notebook's cell. It follows grid.js.
// `host.call(request)` answers with a promise of JSON, and `host.picture(row, side)` with a promise of an address.
// Whatever a user wrote reaches the page only through textContent and attributes.

const SKIPPED = "skipped";
const NONE_FITS = "none of these";
const CHECKED = "checked";
const OPEN = [null, null];
const LOOKING = "Looking at the first images…";
const SMALL = 320; // pixels of a picture's longer side
const LARGE = 1400;
const MOST_CHIPS = 24;
const GLANCE = 300; // milliseconds: a key that comes sooner was meant for the screen before
const GAP = 8; // these three are as in label.css
const PADDING = 5;
const HEADING = 27;

const isOpen = ([label, note]) => label === null && note === null;
const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().trim();
const sameValue = (one, other) => one.normalize().toLowerCase() === other.normalize().toLowerCase();
const percent = (share) => `${Math.round(100 * share)}%`;
const many = (count, one, more = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : more}`;
const points = (share) => `${share < -0.0005 ? "−" : "+"}${Math.abs(100 * share).toFixed(1)}`;

function addButton(parent, text, key, className, onclick) {
  const button = add(parent, "button", { type: "button", className, onclick });
  add(button, "span", { textContent: text });
  if (key) add(button, "kbd", { textContent: key }).setAttribute("aria-hidden", true);
  return button;
}

// Groups that are wider than the page are cut into runs. CSS then puts each run in the first row that has room.
function runsOf(groups, columns) {
  return groups.flatMap((group) =>
    Array.from({ length: Math.ceil(group.cards.length / columns) }, (_, part) => ({
      group,
      cards: group.cards.slice(part * columns, (part + 1) * columns),
    })),
  );
}

// The number of columns at which the photographs are largest and all in view; or else of a size worth scrolling for.
function bestLayout(groups, width, height) {
  const across = (columns) => (width + GAP) / columns - GAP - 2 * PADDING;
  let best = { side: 0 };
  for (let columns = 2; columns <= 12; columns++) {
    const rooms = [];
    for (const { cards } of runsOf(groups, columns)) {
      const row = rooms.findIndex((room) => room >= cards.length);
      if (row < 0) rooms.push(columns - cards.length);
      else rooms[row] -= cards.length;
    }
    const side = Math.floor(Math.min(across(columns), (height + GAP) / rooms.length - GAP - HEADING - PADDING, 240));
    if (side > best.side) best = { columns, side };
  }
  const columns = Math.max(2, Math.floor((width + GAP) / 116));
  return best.side >= 84 ? best : { columns, side: Math.floor(across(columns)) };
}

// The panel that says how far the model has come.
function drawProgress(panel, status, onPair) {
  panel.replaceChildren();
  const { gain, concepts } = status;
  const count = add(panel, "p", { className: "tally" });
  add(count, "strong", { textContent: status.labeled.toLocaleString("en") });
  add(count, "span", { textContent: ` of ${many(status.total, "image")} labeled` });

  let [tone, headline, detail] = ["count", "Label a batch or two", "The first estimates follow."];
  if (status.started && !status.modeled) [headline, detail] = ["No guesses yet", "They come once each concept has labels of two values."];
  else if (gain) {
    [tone, headline] = gain.settled ? ["good", "More labels have stopped helping"] : ["guess", "The model is still learning"];
    const { value, low, high } = gain.accuracy ?? {};
    const gained = gain.accuracy ? `, for ${points(value)} points of accuracy (${points(low)} to ${points(high)})` : "";
    detail = `The last ${gain.labels} changed ${(100 * gain.changed).toFixed(1)}% of the guesses${gained}.`;
  } else if (status.labeled) [headline, detail] = ["Keep going", "Soon this says what the last 50 labels gained."];
  const verdict = add(panel, "div", { className: `verdict ${tone}` });
  add(verdict, "h2", { textContent: headline });
  add(verdict, "p", { textContent: detail });

  const judged = concepts.filter((concept) => concept.accuracy);
  if (judged.length) add(panel, "h3", { textContent: "Estimated accuracy" });
  for (const { name, accuracy, judges, accepted } of judged) {
    const score = add(panel, "div", { className: "score" });
    const line = add(score, "p");
    add(line, "span", { className: "name", textContent: name });
    add(line, "strong", { textContent: percent(accuracy.value) });
    add(line, "span", { className: "small", textContent: `${Math.round(100 * accuracy.low)} to ${percent(accuracy.high)}` });
    const bar = add(score, "div", { className: "interval", title: `A 95% interval, from ${many(judges, "random image")}` });
    for (const end of ["low", "value", "high"]) bar.style.setProperty(`--${end}`, `${100 * accuracy[end]}%`);
    if (!accepted) continue;
    const { precision, share, labels_needed: needed } = accepted;
    const lacking = needed ? ` That takes about ${many(needed, "random label")}; there are ${judges}.` : "";
    const said = `Auto-accepted at ${percent(precision)} precision: ${share ? percent(share) : "none yet"}.${lacking}`;
    add(score, "p", { className: "small", textContent: said });
  }
  if (status.misfits) {
    const said = `${many(status.misfits, "image")} had no fitting value. The estimates leave such images out.`;
    add(panel, "p", { className: "small", textContent: said });
  }

  if (status.unreadable[0]) {
    const said = `Left out ${many(status.unreadable[0], "image")} that can't be read, such as ${status.unreadable[1]}`;
    add(panel, "p", { className: "small", textContent: said });
  }

  const { pair, rows, columns, labeled, guessed, cut } = status.grid;
  if (!rows.length || !columns.length) return;
  const heading = add(panel, "div", { className: "heading" });
  add(heading, "h3", { textContent: "Labels so far" });
  for (const side of concepts.length > 2 ? [0, 1] : []) {
    const select = add(heading, "select", { ariaLabel: side ? "The grid's columns" : "The grid's rows" });
    concepts.forEach(({ name }, k) => add(select, "option", { textContent: name, selected: k === pair[side] }));
    select.onchange = () => onPair(select.selectedIndex === pair[1 - side] ? [pair[1], pair[0]] : pair.with(side, select.selectedIndex));
  }
  const scroll = add(panel, "div", { className: "scroll" });
  const most = Math.max(1, ...labeled.flat());
  drawGrid(scroll, {
    rows,
    columns,
    sizes: gridSizes(rows, columns, scroll.clientWidth, 240),
    cell(row, column) {
      const [count, waiting] = [labeled[row][column], guessed[row][column]];
      if (count) return { text: `${count}`, tone: "good", strength: 0.25 + 0.75 * Math.sqrt(count / most), said: many(count, "label") };
      if (waiting) return { text: "·", tone: "guess", strength: 0.3, said: "no label, but some images seem to belong here" };
      return { said: "no label" };
    },
  });
  const legend = guessed.flat().some((own, place) => own && !labeled.flat()[place]) ? "A dot: guessed, but not labeled yet. " : "";
  add(panel, "p", { className: "small", textContent: legend + (cut ? "Only the commonest values are shown." : "") });
}

class Labeler {
  constructor(parent, host) {
    this.host = host;
    this.status = null;
    this.view = "label"; // or check
    this.screen = null; // one concept of some cards
    this.cursor = null; // a card
    this.picked = new Set();
    this.history = [];
    this.passed = []; // the suspects that were skipped
    this.pictures = new Map();
    this.pair = null;
    this.turn = Promise.resolve(); // what changes answers happens in order
    this.retry = null;
    this.unsaved = 0;
    this.build(parent);
    this.poll();
  }

  build(parent) {
    const root = (this.root = add(parent, "div", { className: "labeler", tabIndex: -1 }));
    const header = add(root, "header");
    const tabs = add(header, "nav");
    this.tabs = {
      label: addButton(tabs, "Label", "", "tab", () => this.switchTo("label")),
      check: addButton(tabs, "Suspects", "", "tab", () => this.switchTo("check")),
    };
    this.suspectCount = add(this.tabs.check, "span", { className: "badge bad", hidden: true });
    this.tabs.progress = addButton(tabs, "Progress", "", "tab narrow-only", () => this.showProgress(true));
    this.doing = add(header, "p", { className: "small doing" });
    this.saved = add(header, "p", { className: "small saved" });
    this.finishButton = addButton(header, "Finish", "", "button", () => this.finish());
    this.alert = add(root, "div", { className: "alert", role: "alert", hidden: true });

    const columns = add(root, "div", { className: "columns" });
    const work = add(columns, "main", { className: "panel work" });
    const top = add(work, "div", { className: "question" });
    this.question = add(top, "h1");
    this.advice = add(top, "p", { className: "small advice" });
    this.steps = add(top, "ul", { className: "steps" });
    const stage = add(work, "div", { className: "stage" });
    this.photos = add(stage, "div", { className: "photos", onscroll: () => this.drawControls() });
    this.zoom = add(stage, "figure", { className: "zoom", hidden: true, onclick: () => this.enlarge(false) });

    const controls = (this.controls = add(work, "div", { className: "controls" }));
    const values = add(controls, "div", { className: "values" });
    this.search = add(values, "input", { type: "text", maxLength: 200, autocomplete: "off", spellcheck: false, enterKeyHint: "done" });
    this.search.placeholder = this.search.ariaLabel = "Find or add a value";
    this.search.oninput = () => this.drawChips(0);
    this.chips = add(values, "div", { className: "chips" });
    const actions = add(controls, "div", { className: "actions" });
    addButton(actions, "None of these", "-", "button", () => this.assign([null, NONE_FITS]));
    addButton(actions, "Skip", ".", "button", () => this.assign([null, SKIPPED]));
    addButton(actions, "Enlarge", "Space", "button", () => this.enlarge(this.zoom.hidden));
    this.undoButton = addButton(actions, "Undo", "⌫", "button", () => this.undo());
    this.hint = add(actions, "p", { className: "small hint", role: "status" });
    this.acceptButton = addButton(actions, "", "Enter", "button primary", () => this.accept());
    this.progress = add(columns, "aside", { className: "panel progress" });

    root.addEventListener("keydown", (event) => this.onKey(event));
    // With a mouse or a finger, a value goes only to images that were chosen, and not to the keyboard's cursor.
    root.classList.toggle("pointing", matchMedia("(hover: none)").matches);
    this.photos.addEventListener("pointerdown", (event) => event.target.closest(".run") && root.classList.add("pointing"));
    this.resizing = new ResizeObserver(() => this.screen && this.photos.clientWidth && this.drawPhotos());
    this.resizing.observe(stage);
    this.showNothing(LOOKING);
  }

  // Talking to the session

  async call(request) {
    const reply = await this.host.call({ ...request, pair: this.pair });
    if (reply.ended && !this.unsaved && !this.ended) {
      this.ended = this.finishButton.hidden = true;
      this.showNothing("Finished", reply.error);
    }
    if (reply.error) throw Object.assign(new Error(reply.error), { refused: reply.refused });
    this.showStatus(reply.status);
    return reply;
  }

  async poll() {
    if (this.ended) return;
    try {
      await this.call({ do: "status" });
      if (!this.screen && !this.unsaved && this.status.started) await this.inTurn(() => this.screen || this.advance());
    } catch (error) {
      if (!this.retry && !this.ended) this.warn(error.message, "lost");
    }
    const busy = !this.status?.started || this.status.doing;
    if (!this.ended) this.timer = setTimeout(() => this.poll(), busy && !document.hidden ? 700 : 3000);
  }

  inTurn(work) {
    const done = this.turn.then(work);
    this.turn = done.catch((error) => this.warn(error.message, error.refused ? "refusal" : "lost"));
    return this.turn;
  }

  // Nothing moves on until the changes are on the disk. Returns those that were made.
  async save(changes) {
    const sent = changes.map(({ card, concept, was, now }) => [card.row, concept, was, now]);
    this.unsaved++;
    this.saved.textContent = "Saving…";
    let reply;
    while (!reply) {
      try {
        reply = await this.call({ do: "answer", changes: sent });
      } catch (error) {
        this.saved.textContent = "Not saved";
        if (error.refused) {
          this.unsaved--;
          throw error;
        }
        await new Promise((resolve) => {
          this.retry = resolve;
          this.warn(`Your last answer isn't saved. ${error.message}`, "unsaved");
        });
        this.retry = null;
      }
    }
    this.unsaved--;
    this.saved.textContent = "✓ Saved";
    this.calm("unsaved", "stale", "refusal");
    changes.forEach(({ card, concept }, place) => (card.answers[concept] = reply.answers[place]));
    if (reply.stale.length) {
      this.warn(`${many(reply.stale.length, "answer")} had been given otherwise in another tab. Those were kept.`, "stale");
    }
    const made = changes.filter((_, place) => !reply.stale.includes(place));
    return made.map((change) => ({ ...change, now: change.card.answers[change.concept] }));
  }

  async record(changes, screen) {
    const made = changes.length ? await this.save(changes) : [];
    if (made.length) this.history.push({ changes: made, screen });
  }

  picture(row, side = SMALL) {
    if (side !== SMALL) return this.host.picture(row, side);
    if (!this.pictures.has(row)) {
      const loading = this.host.picture(row, side);
      loading.catch(() => this.pictures.delete(row));
      this.pictures.set(row, loading);
      if (this.pictures.size > 300) this.pictures.delete(this.pictures.keys().next().value);
    }
    return this.pictures.get(row);
  }

  // What the person does

  get targets() {
    if (!this.zoom.hidden) return [this.cursor];
    if (this.picked.size) return [...this.picked];
    return this.cursor && !this.root.classList.contains("pointing") ? [this.cursor] : [];
  }

  isAnswered(card, screen = this.screen) {
    const answer = card.answers[screen.concept];
    return screen.view === "check" ? answer[1] !== null || answer[0] !== card.guesses[screen.concept][0] : !isOpen(answer);
  }

  changesFor(card, screen, [label, note]) {
    const now = [label, label !== null && screen.view === "check" ? CHECKED : note];
    const concepts = card.answers.map((_, k) => k).filter((k) => k === screen.concept || (note === SKIPPED && isOpen(card.answers[k])));
    const changes = concepts.map((concept) => ({ card, concept, was: card.answers[concept], now }));
    if (note === SKIPPED || card.answers[screen.concept][1] !== SKIPPED) return changes;
    const skipped = card.answers.flatMap((was, concept) => (concept > screen.concept && was[1] === SKIPPED ? [{ card, concept, was, now: OPEN }] : []));
    return [...changes, ...skipped]; // it is no longer skipped
  }

  assign(answer) {
    const { screen, targets } = this;
    if (!screen || this.retry) return;
    if (!targets.length) return this.say("First choose the images that it is for.");
    this.picked.clear();
    this.search.value = "";
    const later = this.order.slice(this.order.indexOf(this.cursor));
    const unguessed = later.find((card) => !targets.includes(card) && !this.isAnswered(card) && !card.guesses[screen.concept].length);
    this.moveTo(unguessed ?? this.cursor);
    this.inTurn(async () => {
      // Skipping a suspect leaves its label as it is, and open to doubt.
      if (screen.view === "check" && answer[1] === SKIPPED) {
        targets.forEach((card) => (card.passed = true));
      } else await this.record(targets.flatMap((card) => this.changesFor(card, screen, answer)), screen);
      this.drawMarks();
    });
  }

  get rest() {
    return this.screen.cards.filter((card) => !this.isAnswered(card) && !card.passed);
  }

  get unseen() {
    const { bottom } = this.photos.getBoundingClientRect();
    for (const [card, tile] of this.tiles) {
      const box = tile.getBoundingClientRect();
      if (box.height && box.top + 0.6 * box.height <= bottom) this.seen.add(card);
    }
    return this.rest.filter((card) => !this.seen.has(card));
  }

  // A guess becomes a label only here, and only if its photograph has been on the screen.
  accept() {
    const { screen } = this;
    if (this.retry) return this.retry();
    if (!screen || performance.now() - this.shownAt < GLANCE) return;
    if (!this.zoom.hidden) return this.enlarge(false);
    if (this.picked.size) return this.say("Give the chosen images a value first, or press Esc.");
    if (this.unseen.length) return this.photos.scrollBy({ top: this.photos.clientHeight - 40 });
    if (this.rest.some((card) => card.shown === undefined)) return this.say("Some images are still loading.");
    this.inTurn(async () => {
      if (screen !== this.screen) return;
      const changes = this.rest.flatMap((card) => {
        const [guess] = card.guesses[screen.concept];
        if (card.shown && guess !== undefined) return this.changesFor(card, screen, [guess, null]);
        return screen.view === "check" ? [] : this.changesFor(card, screen, [null, SKIPPED]);
      });
      await this.record(changes, screen);
      screen.cards.forEach((card) => screen.view === "check" && !this.isAnswered(card) && this.passed.push([card.row, screen.concept]));
      await this.advance();
    });
  }

  undo() {
    if (this.retry || this.ended) return;
    this.inTurn(async () => {
      const last = this.history.at(-1);
      if (!last) return;
      await this.save(last.changes.map((change) => ({ ...change, was: change.now, now: change.was })));
      this.history.pop();
      if (last.screen !== this.screen) this.show(last.screen);
      this.moveTo(last.changes[0].card);
      this.say(`Took back ${many(new Set(last.changes.map(({ card }) => card)).size, "answer")}.`);
    });
  }

  // To the next concept of this batch, or to the next batch.
  async advance() {
    const { view } = this;
    let batch = this.screen?.view === "label" && view === "label" ? this.screen.batch : [];
    if (!batch.some((card) => card.answers.some(isOpen))) {
      this.screen = null;
      const reply = await this.call(view === "label" ? { do: "batch" } : { do: "suspects", passed: this.passed });
      batch = reply.cards;
      if (reply.waiting) return this.showNothing(this.status.started ? "Learning from the first labels…" : LOOKING);
      if (view === "check" && batch.length) return this.show({ view, batch, concept: reply.concept, cards: batch });
    }
    const concept = this.status.concepts.findIndex((_, k) => batch.some((card) => isOpen(card.answers[k])));
    if (concept >= 0) return this.show({ view, batch, concept, cards: batch.filter((card) => isOpen(card.answers[concept])) });
    if (view === "check") this.showNothing("No label looks wrong", "After each batch, a model that hasn't met a label checks it.");
    else this.showNothing("Every image has its answers", "Go through the suspects, or finish.");
  }

  switchTo(view) {
    this.showProgress(false);
    if (view === this.view || this.retry || this.ended) return;
    this.inTurn(() => {
      this.view = view;
      this.screen = null;
      return this.advance();
    });
  }

  finish() {
    if (this.retry) return;
    this.inTurn(async () => {
      this.ended = true;
      this.showNothing("Fitting the model to every label…");
      this.finishButton.disabled = true;
      try {
        const { lines, command } = await this.call({ do: "finish" });
        const box = this.showNothing(...lines);
        if (command) add(box, "code", { textContent: command });
        this.finishButton.hidden = true;
      } catch (error) {
        this.showNothing("The model couldn't be saved", `${error.message} Your answers are saved.`);
        this.finishButton.disabled = false;
      }
    });
  }

  moveTo(card) {
    this.cursor = card;
    this.tiles.get(card)?.firstChild.focus({ preventScroll: this.root.classList.contains("pointing") });
    if (!this.zoom.hidden) this.enlarge(true);
    this.drawMarks();
  }

  step([across, down], picking) {
    const from = this.tiles.get(this.cursor).getBoundingClientRect();
    const distance = (card) => {
      const box = this.tiles.get(card).getBoundingClientRect();
      return (box.top - from.top) * down > 1 ? 100 * Math.abs(box.top - from.top) + Math.abs(box.left - from.left) : Infinity;
    };
    const nearest = down ? this.order.reduce((best, card) => (distance(card) < distance(best) ? card : best), this.cursor) : null;
    const next = nearest ?? this.order[this.order.indexOf(this.cursor) + across] ?? this.cursor;
    if (picking) this.picked.add(this.cursor).add(next);
    this.moveTo(next);
  }

  pick(card, range) {
    const ends = [this.cursor, card].map((own) => this.order.indexOf(own)).sort((a, b) => a - b);
    if (range) this.order.slice(ends[0], ends[1] + 1).forEach((own) => this.picked.add(own));
    else if (!this.picked.delete(card)) this.picked.add(card);
    this.moveTo(card);
  }

  onKey(event) {
    const { key, target } = event;
    const command = event.ctrlKey || event.metaKey;
    const searching = target === this.search;
    const onPhotos = target === this.root || target.classList.contains("photo");
    if (event.isComposing || key === "Tab" || target.closest("aside")) return;
    if ((command || event.altKey) && !event.getModifierState("AltGraph") && (key !== "z" || searching)) return;
    event.stopPropagation(); // a notebook has keys of its own
    const act = (work) => {
      event.preventDefault();
      if (!event.repeat || ARROWS[key]) work();
    };
    if (searching) {
      const move = ARROWS[key] && (ARROWS[key][0] || ARROWS[key][1]);
      if (key === "Escape" || (!this.search.value.trim() && (move || key === "Enter"))) act(() => this.clear());
      else if (key === "Enter") act(() => this.chips.querySelector(".first").click());
      else if (move) act(() => this.drawChips(this.first + move));
      return;
    }
    if (key === "Backspace" || command) return act(() => this.undo());
    if (key === "Enter" && onPhotos) return act(() => this.accept());
    if (!this.screen || (!onPhotos && [" ", "Enter"].includes(key))) return;
    const wasPointing = this.root.classList.contains("pointing");
    if (ARROWS[key]) {
      this.root.classList.remove("pointing");
      return act(() => this.step(wasPointing && !this.picked.size && this.zoom.hidden ? [0, 0] : ARROWS[key], event.shiftKey));
    }
    const numbered = /^[1-9]$/.test(key) && this.keyed[key - 1];
    if (key === "Escape") act(() => (this.zoom.hidden ? this.clear(true) : this.enlarge(false)));
    else if (key === " ") act(() => this.enlarge(this.zoom.hidden));
    else if (key === "-") act(() => this.assign([null, NONE_FITS]));
    else if (key === ".") act(() => this.assign([null, SKIPPED]));
    else if (key === "/") act(() => this.search.focus());
    else if (numbered) act(() => this.assign([numbered, null]));
    else if (key.length === 1 || key === "Dead" || key === "Process") this.search.focus(); // which then gets the letter
  }

  clear(picks) {
    if (picks) this.picked.clear();
    this.search.value = "";
    this.moveTo(this.cursor);
  }

  // Drawing

  warn(message, kind) {
    if (this.retry && kind !== "unsaved") return;
    if (!this.alert.hidden && this.alert.dataset.kind === kind && this.alert.firstChild.textContent === message && !this.retry) return;
    this.alert.replaceChildren();
    this.alert.hidden = false;
    this.alert.dataset.kind = kind;
    add(this.alert, "p", { textContent: message });
    if (this.retry) addButton(this.alert, "Try again", "Enter", "button", () => (this.retry?.(), this.moveTo(this.cursor)));
  }

  calm(...kinds) {
    if (kinds.includes(this.alert.dataset.kind)) this.alert.hidden = true;
  }

  say(message) {
    this.drawControls();
    this.hint.textContent = message;
  }

  showProgress(shown) {
    this.root.classList.toggle("progressing", shown);
    this.drawn = null;
    if (this.status) this.showStatus(this.status);
  }

  showStatus(status) {
    const valuesChanged = JSON.stringify(status.concepts.map((own) => own.values)) !== JSON.stringify(this.status?.concepts.map((own) => own.values));
    this.status = status;
    const { doing, embedded, total, upcoming, suspects, trouble, ...shown } = status;
    const embedding = `Embedding: ${embedded.toLocaleString("en")} of ${total.toLocaleString("en")}`;
    this.doing.textContent = { embedding, fitting: "Learning from the labels", saving: "Writing the model" }[doing] ?? "";
    this.suspectCount.textContent = suspects;
    this.suspectCount.hidden = !suspects;
    const current = this.root.classList.contains("progressing") ? "progress" : this.view;
    for (const [view, tab] of Object.entries(this.tabs)) tab.setAttribute("aria-current", view === current);
    if (trouble) this.warn(`The model isn't being updated, but your answers are saved. ${trouble}`, "trouble");
    else this.calm("trouble");
    this.calm("lost");
    const state = JSON.stringify([shown, this.progress.clientWidth]);
    if (state !== this.drawn) {
      drawProgress(this.progress, status, (pair) => {
        this.pair = pair;
        this.inTurn(() => this.call({ do: "status" }));
      });
    }
    this.drawn = state;
    if (valuesChanged && this.screen) this.drawChips(this.first);
    if (this.screen?.cards.every((card) => card.shown !== undefined)) upcoming.forEach((row) => this.picture(row).catch(() => {}));
  }

  showNothing(headline, detail = "") {
    const focused = this.root.matches(":focus-within");
    this.screen = null;
    this.tiles = new Map();
    this.zoom.hidden = this.controls.hidden = true;
    for (const part of [this.question, this.advice, this.steps]) part.replaceChildren();
    if (this.photos.querySelector(".nothing h2")?.textContent === headline) return this.photos.firstChild;
    this.photos.replaceChildren();
    const box = add(this.photos, "div", { className: "nothing" });
    box.classList.toggle("waiting", headline.endsWith("…"));
    add(box, "h2", { textContent: headline });
    add(box, "p", { textContent: detail });
    if (this.history.length && !this.ended) addButton(box, "Undo", "⌫", "button", () => this.undo());
    if (focused) this.root.focus();
    return box;
  }

  show(screen) {
    const { concept, view } = screen;
    this.screen = screen;
    this.view = view;
    this.shownAt = performance.now();
    this.seen = new Set();
    this.picked.clear();
    this.cursor = null;
    this.search.value = "";
    this.zoom.hidden = true;
    this.controls.hidden = false;
    const guessed = screen.cards.some((card) => card.guesses[concept].length);
    const [before, after] = view === "check" ? ["These labels of ", " may be wrong"] : guessed ? ["Is the ", " right?"] : ["Which ", " is it?"];
    const name = Object.assign(document.createElement("em"), { textContent: this.status.concepts[concept].name });
    this.question.replaceChildren(before, name, after);
    this.advice.textContent = `Reach ${guessed ? "a wrong one" : "an image"} with a click or the arrow keys, and give its value.`;
    this.steps.replaceChildren();
    for (const [k, own] of view === "label" && this.status.concepts.length > 1 ? this.status.concepts.entries() : []) {
      add(this.steps, "li", { textContent: own.name, className: k === concept ? "now" : k < concept ? "done" : "" });
    }
    this.keyed = [];
    this.drawChips(0); // first, since the photographs get the room that is left
    this.drawPhotos();
    this.photos.scrollTop = 0;
    this.showStatus(this.status);
  }

  drawPhotos() {
    const { concept, cards, view } = this.screen;
    const byGuess = new Map();
    for (const card of [...cards].sort((a, b) => b.confidence[concept] - a.confidence[concept])) {
      const [guess] = card.guesses[concept];
      byGuess.set(guess, [...(byGuess.get(guess) ?? []), card]);
    }
    const groups = [...byGuess].map(([guess, cards]) => ({ guess, cards })).sort((a, b) => b.cards.length - a.cards.length);
    const { columns, side } = bestLayout(groups, this.photos.clientWidth - 2 * GAP, this.photos.clientHeight - 2 * GAP);
    const layout = [this.screen, columns];
    this.photos.style.setProperty("--side", `${side}px`);
    if (this.tiles.size && layout.every((part, place) => part === this.layout[place])) return this.drawControls();
    this.layout = layout;
    const focused = this.root.matches(":focus-within") && !this.search.matches(":focus");
    this.photos.replaceChildren();
    const board = add(this.photos, "div", { className: "board" });
    board.style.setProperty("--columns", columns);
    this.tiles = new Map();
    for (const { group, cards } of runsOf(groups, columns)) {
      const guess = group.guess;
      const run = add(board, "section", { className: `run ${guess === undefined || view === "check" ? "count" : "guess"}` });
      run.style.setProperty("--span", cards.length);
      const title = guess ?? "No guess yet";
      const heading = add(run, "h2", { textContent: title, title });
      heading.onclick = () => (this.picked.size && guess !== undefined ? this.assign([guess, null]) : group.cards.forEach((card) => this.pick(card)));
      for (const card of cards) this.tiles.set(card, this.tileOf(run, card));
    }
    const place = (card) => this.tiles.get(card).getBoundingClientRect();
    this.order = [...this.tiles.keys()].sort((a, b) => Math.round(place(a).top - place(b).top) || place(a).left - place(b).left);
    this.cursor ??= this.order[0];
    if (focused) this.moveTo(this.cursor);
    else this.drawMarks();
  }

  tileOf(run, card) {
    const tile = add(run, "div", { className: "tile" });
    tile.dataset.row = card.row;
    const photo = add(tile, "button", { type: "button", className: "photo", title: card.name });
    photo.onclick = (event) => this.pick(card, event.shiftKey);
    photo.ondblclick = () => this.enlarge(true);
    const image = add(photo, "img", { alt: "", draggable: false });
    const settle = (shown) => {
      card.shown = shown;
      tile.classList.toggle("broken", !shown);
      if (this.screen) this.drawControls();
    };
    image.onload = () => settle(true);
    image.onerror = () => settle(false);
    this.picture(card.row).then((address) => (image.src = address), image.onerror);
    const mark = add(tile, "button", { type: "button", className: "mark", tabIndex: -1 });
    mark.onclick = () => {
      if (!mark.classList.contains("offer")) return this.pick(card);
      this.picked = new Set([card]);
      this.assign([card.guesses[this.screen.concept][1], null]);
    };
    return tile;
  }

  drawMarks() {
    if (!this.screen) return;
    const { concept, view } = this.screen;
    for (const [card, tile] of this.tiles) {
      const [label, note] = card.answers[concept];
      const [photo, mark] = tile.children;
      const answered = this.isAnswered(card) || card.passed;
      const offer = !answered && view === "check";
      const said = offer ? `${card.guesses[concept][1]}?` : !answered ? "" : this.isAnswered(card) ? (label ?? note) : SKIPPED;
      tile.classList.toggle("cursor", card === this.cursor);
      tile.classList.toggle("answered", this.isAnswered(card) && label !== null);
      tile.classList.toggle("passed", Boolean(answered) && (label === null || !this.isAnswered(card)));
      mark.classList.toggle("offer", offer);
      mark.textContent = mark.title = said;
      mark.hidden = !said;
      photo.tabIndex = card === this.cursor ? 0 : -1;
      photo.setAttribute("aria-pressed", this.picked.has(card));
      photo.setAttribute("aria-label", `${card.name}: ${answered ? said : (card.guesses[concept][0] ?? "no guess")}`);
    }
    if (!this.zoom.hidden) this.zoom.lastChild.textContent = this.tiles.get(this.cursor).firstChild.ariaLabel;
    this.drawChips(this.first);
    this.drawControls();
  }

  // A short list keeps its order, so that its keys can be learned. Of a long one, the likeliest values show.
  drawChips(first) {
    if (!this.screen) return;
    const { concept } = this.screen;
    const { values } = this.status.concepts[concept];
    const typed = this.search.value.trim().replace(/\s+/g, " ");
    const likely = (this.targets[0] ?? this.cursor)?.guesses[concept] ?? [];
    let listed = values;
    if (typed) {
      const rank = (value) => (sameValue(value, typed) ? 0 : folded(value).startsWith(folded(typed)) ? 1 : 2);
      listed = values.filter((value) => folded(value).includes(folded(typed))).sort((a, b) => rank(a) - rank(b));
    } else if (values.length > MOST_CHIPS) listed = [...new Set([...likely, ...values])];
    const shown = listed.slice(0, values.length > MOST_CHIPS ? 9 : MOST_CHIPS);
    const adding = typed && !values.some((value) => sameValue(value, typed));
    this.keyed = typed || values.some((value) => /^\d/.test(value)) ? [] : shown.slice(0, 9);
    this.first = clamp(first, 0, Math.max(0, shown.length - !adding));
    if (typed) this.chips.style.minHeight ||= `${this.chips.offsetHeight}px`; // or the photographs would jump
    else this.chips.style.minHeight = "";
    this.chips.classList.toggle("long", values.length > MOST_CHIPS);
    this.chips.replaceChildren();
    shown.forEach((value, place) => addButton(this.chips, value, this.keyed[place] && place + 1, "chip", () => this.assign([value, null])));
    if (adding) addButton(this.chips, `Add “${typed}”`, "", "chip new", () => this.assign([typed, null]));
    if (typed) this.chips.children[this.first].classList.add("first");
    if (typed) this.chips.children[this.first].scrollIntoView({ block: "nearest", inline: "nearest" });
    const more = listed.length - shown.length;
    const note = more ? `and ${more} more: type to find one` : values.length || typed ? "" : "Type the first value, and press Enter.";
    if (note) add(this.chips, "span", { className: "small", textContent: note });
  }

  drawControls() {
    if (!this.screen) return;
    const { rest, targets, screen } = this;
    const guessed = rest.filter((card) => card.guesses[screen.concept].length && card.shown !== false).length;
    const skipped = screen.view === "label" ? rest.length - guessed : 0;
    let text = screen.view === "check" ? `Keep ${many(guessed, "label")}` : `Accept ${many(guessed, "guess", "guesses")}`;
    if (skipped) text = guessed ? `Accept ${guessed}, skip ${skipped}` : `Skip the other ${skipped}`;
    if (!guessed && !skipped) text = "Next";
    if (this.unseen.length) text = `Show ${this.unseen.length} more`;
    if (!this.zoom.hidden) text = "Back";
    this.acceptButton.firstChild.textContent = text;
    this.acceptButton.classList.toggle("primary", !skipped || guessed > 0);
    this.undoButton.disabled = !this.history.length;
    this.controls.classList.toggle("idle", !targets.length);
    const advice = matchMedia("(hover: none)").matches ? `Tap ${guessed ? "the wrong ones" : "images"}, then their value.` : "";
    this.hint.textContent = this.picked.size ? `${this.picked.size} chosen. Now give the value.` : advice;
  }

  enlarge(shown) {
    const card = this.cursor;
    if (!this.screen) return;
    this.zoom.hidden = !shown;
    this.zoom.replaceChildren();
    if (shown) {
      const image = add(this.zoom, "img", { alt: "", src: this.tiles.get(card).querySelector("img").src });
      add(this.zoom, "figcaption");
      this.picture(card.row, LARGE).then((address) => (image.src = address), () => {});
      this.picked.delete(card);
    }
    this.tiles.get(card).firstChild.focus({ preventScroll: true });
    this.drawMarks();
  }

  close() {
    this.ended = true;
    clearTimeout(this.timer);
    this.resizing.disconnect();
  }
}
