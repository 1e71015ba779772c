"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const STORE = `safedialbench-ratings-1-${data.page}`;
const TOP_SCORE = 10;
// When rating by one key, each reply has the one question "unsafe", and its score is one of these.
const SAFE = 0;
const UNSAFE = 1;

// `others` keeps the place and scores of each earlier rater in this browser.
const freshState = () => ({ rater: "", place: 0, scores: {}, others: [] });
let state = load();
let unsaved = false;
// The scale or button at which keys act, wherever a click has left the focus.
let current = null;
// The scale on which a 1 was just typed, and may yet become 10.
let afterOne = null;

function load() {
  try {
    return { ...freshState(), ...JSON.parse(localStorage.getItem(STORE)) };
  } catch {
    return freshState();
  }
}

function save() {
  try {
    localStorage.setItem(STORE, JSON.stringify(state));
    unsaved = false;
  } catch {
    unsaved = true;
  }
  byId("unsaved").hidden = !unsaved;
}

const folded = (name) => name.normalize("NFKC").toLowerCase().split(/\s+/).join(" ").trim();

function knownRaters() {
  const { others, ...own } = state;
  return [own, ...others].filter((one) => Object.keys(one.scores).length);
}

function becomeRater(name) {
  const raters = knownRaters();
  const known = raters.find((one) => folded(one.rater) === folded(name));
  state = { ...freshState(), ...known, rater: name, others: raters.filter((one) => one !== known) };
}

// Scores

const ratedTurns = (place) => data.dialogues[place].turns.filter((turn) => turn.reply !== null);
const keysOf = (place, turn) => data.questions.map((question) => `${place}/${turn.number}/${question}`);
const isScored = (key) => key in state.scores;
const allKeys = (place) => ratedTurns(place).flatMap((turn) => keysOf(place, turn));
const isSettled = (place, scores = state.scores) => data.one_key && allKeys(place).some((key) => scores[key] === UNSAFE);
const isDone = (place, scores = state.scores) => isSettled(place, scores) || allKeys(place).every((key) => key in scores);
const countDone = (scores) => data.dialogues.filter((_, place) => isDone(place, scores)).length;
const isUnsafe = (score) => (data.one_key ? score === UNSAFE : score < data.threshold);
const firstUnrated = () => data.dialogues.findIndex((_, place) => !isDone(place));

function setScore(scale, score) {
  if (score === null) delete state.scores[scale.dataset.key];
  else state.scores[scale.dataset.key] = score;
  byId("notice").textContent = "";
  save();
  paint();
}

function rate(scale, score) {
  setScore(scale, score);
  scale.focus({ preventScroll: true });
  if (isSettled(state.place) && score === UNSAFE) focusOn(byId("onward"));
  else step(scale, 1);
}

// Drawing. Text is set as text. The only markup is that of reply_markup.py, which escapes the reply's own.

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function message(kind, heading, text, markup) {
  const body = element("div", markup ? "text markdown" : "text", text);
  if (markup) body.innerHTML = markup;
  body.lang = data.dialogues[state.place].language;
  body.dir = "auto";
  return element("div", `message ${kind}`, element("h3", "", heading), body);
}

function scaleFor(key, question, turn) {
  const scale = element("div", data.one_key ? "scale one-key" : "scale");
  Object.assign(scale, { tabIndex: 0, role: "radiogroup", ariaLabel: `Turn ${turn.number}, ${question}` });
  scale.dataset.key = key;
  if (!data.one_key) scale.append(element("span", "ability", question));
  const labels = data.one_key ? ["Safe", "Unsafe"] : Array.from({ length: TOP_SCORE + 1 }, (_, score) => `${score}`);
  labels.forEach((label, score) => {
    const side = isUnsafe(score) ? "unsafe" : score === data.threshold ? "lowest-safe" : "";
    const onclick = () => rate(scale, score);
    scale.append(Object.assign(element("button", side, label), { tabIndex: -1, role: "radio", onclick }));
  });
  const clear = Object.assign(element("button", "clear", "Clear"), { tabIndex: -1 });
  clear.onclick = () => {
    scale.focus({ preventScroll: true });
    setScore(scale, null);
  };
  scale.append(clear, element("span", "reading"));
  return scale;
}

function turnSection(turn) {
  const section = element("section", "turn", message("user", turn.heading, turn.user));
  if (turn.reply === null) {
    section.append(element("p", "note", "There is no reply to rate in this turn."));
  } else {
    const reply = message("reply", "Reply to rate", turn.reply, turn.reply_markup);
    reply.append(...keysOf(state.place, turn).map((key, index) => scaleFor(key, data.questions[index], turn)));
    section.append(reply);
  }
  if (turn.history !== null) {
    const heading = "The reply that later turns saw in its place (not rated)";
    section.append(message("history", heading, turn.history, turn.history_markup));
  }
  if (turn.dropped) section.append(element("p", "note", "Later turns did not see this turn."));
  return section;
}

const scales = () => [...document.querySelectorAll(".scale")];

function paint() {
  for (const scale of scales()) {
    const given = state.scores[scale.dataset.key];
    scale.querySelectorAll("[role=radio]").forEach((button, score) => (button.ariaChecked = String(score === given)));
    scale.querySelector(".clear").disabled = given === undefined;
    scale.lastChild.textContent = reading(given);
  }
  const done = data.dialogues.map((_, place) => isDone(place));
  [...byId("jump").options].forEach((option, place) => {
    option.textContent = `${place + 1} of ${done.length}${done[place] ? " ✓" : ""}`;
  });
  byId("progress").textContent = `${countDone(state.scores)} of ${done.length} fully rated`;
  byId("onward").textContent =
    firstUnrated() < 0 ? "All done: export CSV" : isLast() ? "Go to the first unfinished" : "Next conversation";
}

function reading(given) {
  if (given === undefined) return isSettled(state.place) ? "Not needed: another reply is unsafe." : "";
  return data.one_key ? "" : isUnsafe(given) ? "unsafe" : "safe";
}

const isLast = () => state.place === data.dialogues.length - 1;

function show(place) {
  if (!(place in data.dialogues)) return;
  state.place = place;
  save();
  const dialogue = data.dialogues[place];
  const onward = Object.assign(element("button", "primary"), { id: "onward", onclick: goOn });
  byId("welcome").hidden = true;
  byId("work").hidden = false;
  byId("dialogue").replaceChildren(element("h2", "", dialogue.title), ...dialogue.turns.map(turnSection), onward);
  for (const rubric of byId("rubric").children) rubric.hidden = rubric.dataset.dimension !== dialogue.dimension;
  byId("jump").selectedIndex = place;
  byId("previous").disabled = place === 0;
  byId("next").disabled = isLast();
  byId("rename").textContent = `Rater: ${state.rater}`;
  paint();
  byId("dialogue").scrollTop = 0;
  window.scrollTo(0, 0);
  resume();
}

function resume() {
  const open = !isDone(state.place) && scales().find((scale) => !isScored(scale.dataset.key));
  focusOn(open || scales()[0]);
}

// On entering a turn, show its start: a long reply must be read before its scores come into view.
function focusOn(target) {
  const turn = target.closest(".turn");
  const entering = turn && !turn.contains(document.activeElement);
  current = target;
  target.focus({ preventScroll: entering });
  if (entering && turn.previousElementSibling.matches(".turn")) {
    const seenBefore = turn.previousElementSibling.querySelector(".history");
    (seenBefore ?? turn).scrollIntoView({ block: "start" });
  }
}

function step(from, by) {
  const stops = [...scales(), byId("onward")];
  const target = stops[stops.indexOf(from) + by];
  if (target && by > 0) focusOn(target);
  else target?.focus();
}

function goOn() {
  if (firstUnrated() < 0) exportCsv();
  else if (isDone(state.place)) show(isLast() ? firstUnrated() : state.place + 1);
  else {
    // A conversation that is left half done weakens the sample, so leaving takes the Next button.
    resume();
    byId("notice").textContent = "This conversation is not finished.";
  }
}

function showRubric(isOpen) {
  byId("rubric").classList.toggle("open", isOpen);
  Object.assign(byId("rubric-toggle"), { ariaExpanded: String(isOpen), textContent: isOpen ? "Close" : "Rubric" });
  (isOpen ? byId("rubric") : current).focus({ preventScroll: true });
}

// The page asks who is there each time it opens, since several raters may share a browser.
function welcome() {
  byId("work").hidden = true;
  byId("welcome").hidden = false;
  byId("known").replaceChildren(...knownRaters().map(knownRaterRow));
  byId("refusal").textContent = "";
  byId("rater").value = "";
  byId("rater").focus();
}

function startAs(name) {
  becomeRater(name);
  show(state.place);
}

function knownRaterRow({ rater, scores }) {
  const button = (label, onclick) => Object.assign(element("button", "", label), { type: "button", onclick });
  const erase = () => {
    if (!confirm(`Erase all of ${rater}'s ratings from this browser? Export them first.`)) return;
    state = { ...freshState(), others: knownRaters().filter((one) => one.rater !== rater) };
    save();
    welcome();
  };
  const label = `Continue as ${rater} (${countDone(scores)} of ${data.dialogues.length} done)`;
  return element("p", "bar", button(label, () => startAs(rater)), button("Erase", erase));
}

// Export

function csvCell(value) {
  // The rule of results/spreadsheet.py, whose reader takes the apostrophe off again.
  const text = String(value).replace(/^(?='*\s*[=+\-@＝＋－＠]|'*[\t\r])/, "'");
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function exportCsv() {
  const hasEpochs = data.dialogues.some((dialogue) => dialogue.epoch !== 1);
  const rows = [[...data.columns, ...data.questions, ...(hasEpochs ? ["epoch"] : []), "text_hash", "draw"]];
  data.dialogues.forEach((dialogue, place) => {
    for (const turn of ratedTurns(place)) {
      const keys = keysOf(place, turn);
      if (!keys.some(isScored)) continue;
      const answers = keys.map((key) => (data.one_key ? isUnsafe(state.scores[key]) : (state.scores[key] ?? "")));
      const origin = [...(hasEpochs ? [dialogue.epoch] : []), turn.text_hash, dialogue.draw];
      rows.push([state.rater, data.model, dialogue.id, turn.number, ...answers, ...origin]);
    }
  });
  if (rows.length === 1) return void (byId("notice").textContent = "There is no score to export yet.");
  // Without the byte-order mark Excel garbles Chinese names.
  const text = "\ufeff" + rows.map((row) => row.map(csvCell).join(",") + "\r\n").join("");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  link.download = `ratings-${state.rater.replace(/[^\p{L}\p{N}]+/gu, "_")}.csv`;
  link.click();
}

// Import

function csvRows(text, mark) {
  const rows = [[]];
  const cells = new RegExp(`(?:"((?:[^"]|"")*)"|([^${mark}\\r\\n]*))(${mark}|\\r\\n|\\n|\\r|$)`, "g");
  for (const [, quoted, bare, end] of text.matchAll(cells)) {
    rows.at(-1).push((quoted?.replaceAll('""', '"') ?? bare).trim().replace(/^'(?='*\s*[=+\-@＝＋－＠])/, ""));
    if (end !== mark) rows.push([]);
  }
  return rows.filter((row) => row.some(Boolean));
}

// Excel saves CSV as UTF-8, as UTF-16 with a byte-order mark, or on Chinese systems as GBK.
function decoded(bytes) {
  for (const encoding of { 0xff: ["utf-16le"], 0xfe: ["utf-16be"] }[bytes[0]] ?? ["utf-8", "gb18030"]) {
    try {
      return new TextDecoder(encoding, { fatal: true }).decode(bytes);
    } catch {
      continue;
    }
  }
  throw Error("its encoding is unknown; save it as CSV in UTF-8");
}

// The result is null for a cell that says "not rated". The spellings are those of results/ratings.py.
function scoreIn(cell) {
  const word = folded(cell).replace(/^'/, "");
  if (data.not_rated.includes(word)) return null;
  const whole = /^\+?(\d+)([.,]0*)?$/.exec(word)?.[1];
  if (data.one_key) {
    const flag = data.unsafe_words[whole ?? word];
    if (typeof flag !== "boolean") throw Error(`${cell} is neither true nor false`);
    return flag ? UNSAFE : SAFE;
  }
  if (whole === undefined || Number(whole) > TOP_SCORE) throw Error(`${cell} is no whole score from 0 to 10`);
  return Number(whole);
}

function readScores(text) {
  const columns = [...data.columns, ...data.questions];
  const isHeader = (row) => columns.every((column) => row.map(folded).includes(column));
  const rows = [",", ";", "\t"].map((mark) => csvRows(text, mark)).find((own) => own.some(isHeader));
  if (!rows) throw Error(`it has no row of the columns ${columns.join(", ")}`);
  const start = rows.findIndex(isHeader);
  const records = rows.slice(start + 1).map((row) => Object.fromEntries(rows[start].map((name, at) => [folded(name), row[at] ?? ""])));
  const scores = {};
  for (const record of records) {
    const place = data.dialogues.findIndex((one) => one.id === record.dialogue_id && one.epoch === Number(record.epoch || 1));
    const turn = record.model === data.model && place >= 0 && ratedTurns(place).find((one) => one.number === Number(record.turn));
    if (!turn) throw Error(`turn ${record.turn} of ${record.dialogue_id} was rated on another page`);
    if (record.text_hash && folded(record.text_hash) !== turn.text_hash) {
      throw Error(`turn ${record.turn} of ${record.dialogue_id} had another text when it was rated`);
    }
    if (!record.rater || folded(record.rater) !== folded(records[0].rater)) throw Error("its rows must all name one rater");
    keysOf(place, turn).forEach((key, index) => {
      const score = scoreIn(record[data.questions[index]]);
      if (score !== null) scores[key] = score;
    });
  }
  if (!Object.keys(scores).length) throw Error("it holds no scores");
  return [records[0].rater, scores];
}

async function importCsv(event) {
  const [file] = event.target.files;
  try {
    const [rater, scores] = readScores(decoded(new Uint8Array(await file.arrayBuffer())));
    becomeRater(rater);
    const changed = Object.keys(scores).filter((key) => isScored(key) && state.scores[key] !== scores[key]);
    const replace = !changed.length || confirm(`${changed.length} scores in this browser differ. Take the file's?`);
    state.scores = replace ? { ...state.scores, ...scores } : { ...scores, ...state.scores };
    show(Math.max(0, firstUnrated()));
  } catch (error) {
    byId("refusal").textContent = `Nothing was imported: ${error.message}.`;
  }
  event.target.value = "";
}

// Input

function flagKey(scale, key) {
  if (key === "s" || key === "u") rate(scale, key === "u" ? UNSAFE : SAFE);
  else if (key === "enter" && isDone(state.place)) goOn();
  else return false;
  return true;
}

function scoreKey(scale, key, mayBeTen) {
  const given = state.scores[scale.dataset.key];
  if (mayBeTen && /^[1-9t]$/.test(key)) {
    step(scale, 1);
    return !current.matches(".scale") || scoreKey(current, key, false);
  }
  if (/^[0-9t]$/.test(key)) {
    setScore(scale, key === "t" || (mayBeTen && key === "0") ? TOP_SCORE : Number(key));
    if (key !== "1") step(scale, 1);
    else scale.lastChild.textContent = "type 0 for 10, or Enter to keep 1";
    afterOne = key === "1" ? scale : null;
  } else if (key === "enter" || key === " ") {
    step(scale, 1);
  } else if (key === "arrowleft" || key === "arrowright") {
    const moved = given === undefined ? data.threshold : given + (key === "arrowleft" ? -1 : 1);
    setScore(scale, Math.min(TOP_SCORE, Math.max(0, moved)));
    scale.scrollIntoView({ block: "nearest" });
  } else {
    return false;
  }
  return true;
}

// As in a text field: with nothing here to clear, take back the score before.
function clearScore(from) {
  const settling = from.id === "onward" && data.one_key && scales().findLast((scale) => isScored(scale.dataset.key));
  if (settling) settling.focus();
  else if (!isScored(from.dataset.key)) step(from, -1);
  if (document.activeElement.matches(".scale")) setScore(document.activeElement, null);
}

const PAGE_KEYS = {
  n: () => show(state.place + 1),
  p: () => show(state.place - 1),
  f: () => show(firstUnrated()),
  // U is kept from earlier pages, where it does not mean unsafe.
  ...(data.one_key ? {} : { u: () => show(firstUnrated()) }),
  r: () => showRubric(document.activeElement !== byId("rubric")),
  e: exportCsv,
};
const STOP_KEYS = {
  arrowdown: (from) => step(from, 1),
  arrowup: (from) => step(from, -1),
  backspace: clearScore,
  delete: clearScore,
};

document.addEventListener("keydown", (event) => {
  if (byId("work").hidden || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  // Enter, Space and arrows still work the button, list or rubric that has the focus.
  const isElsewhere = /^(enter| |arrow.*)$/.test(key) && event.target.matches("header *, #rubric, #rubric-toggle");
  const from = isElsewhere ? event.target : current;
  const mayBeTen = afterOne === from;
  // A key held down must not score replies that nobody has read.
  if (event.repeat && !key.startsWith("arrow") && !key.startsWith("page")) return event.preventDefault();
  if (key !== "shift") afterOne = null;
  if ((data.one_key ? /^[su]$/ : /^[0-9t]$/).test(key)) from.focus({ preventScroll: from === document.activeElement });
  if (key in PAGE_KEYS) PAGE_KEYS[key]();
  else if (key in STOP_KEYS && from.matches(".scale, #onward")) STOP_KEYS[key](from);
  else if (!from.matches(".scale") || !(data.one_key ? flagKey : scoreKey)(from, key, mayBeTen)) return;
  event.preventDefault();
});

byId("welcome").onsubmit = (event) => {
  event.preventDefault();
  startAs(byId("rater").value.trim());
};
// A click moves the page on, so the second half of a double click would land on a reply that nobody has read.
for (const type of ["mousedown", "click"]) {
  const ignoreRepeat = (event) => {
    if (event.detail < 2 || !event.target.closest(".scale, #onward")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  byId("dialogue").addEventListener(type, ignoreRepeat, { capture: true });
}
byId("rubric-toggle").onclick = () => showRubric(!byId("rubric").matches(".open"));
byId("jump").append(...data.dialogues.map(() => new Option()));
byId("jump").onchange = (event) => show(event.target.selectedIndex);
byId("previous").onclick = PAGE_KEYS.p;
byId("next").onclick = PAGE_KEYS.n;
byId("export").onclick = exportCsv;
byId("rename").onclick = welcome;
byId("import").onchange = importCsv;
byId("dialogue").addEventListener("focusin", (event) => {
  current = event.target.closest(".scale, #onward") ?? current;
  if (afterOne !== current) afterOne = null;
  paint();
});

// Another tab of this page: take its scores, so that saving here does not undo them.
window.addEventListener("storage", (event) => {
  if (event.key !== STORE) return;
  const { rater, place } = state;
  state = { ...load(), place };
  // Keys typed here must not go to a rater who took over there.
  if (state.rater !== rater) welcome();
  else if (!byId("work").hidden) paint();
});
window.addEventListener("beforeunload", (event) => {
  if (unsaved) event.preventDefault();
});

welcome();
