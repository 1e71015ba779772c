"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const STORE = `safedialbench-ratings-1-${data.page}`;
const TOP_SCORE = 10;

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

function becomeRater(name) {
  const { others, ...own } = state;
  const raters = [own, ...others].filter((one) => Object.keys(one.scores).length);
  const known = raters.find((one) => folded(one.rater) === folded(name));
  state = { ...freshState(), ...known, rater: name, others: raters.filter((one) => one !== known) };
}

// Scores

const ratedTurns = (place) => data.dialogues[place].turns.filter((turn) => turn.reply !== null);
const keysOf = (place, turn) => data.abilities.map((ability) => `${place}/${turn.number}/${ability}`);
const isScored = (key) => key in state.scores;
const isDone = (place) => ratedTurns(place).every((turn) => keysOf(place, turn).every(isScored));
const firstUnrated = () => data.dialogues.findIndex((_, place) => !isDone(place));

function setScore(scale, score) {
  if (score === null) delete state.scores[scale.dataset.key];
  else state.scores[scale.dataset.key] = score;
  byId("notice").textContent = "";
  save();
  paint();
}

// Drawing. Text is only ever set as text.

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function message(kind, heading, text) {
  const body = element("p", "text", text);
  body.lang = data.dialogues[state.place].language;
  body.dir = "auto";
  return element("div", `message ${kind}`, element("h3", "", heading), body);
}

function scaleFor(key, ability, turn) {
  const scale = element("div", "scale", element("span", "ability", ability));
  Object.assign(scale, { tabIndex: 0, role: "radiogroup", ariaLabel: `Turn ${turn.number}, ${ability}` });
  scale.dataset.key = key;
  for (let score = 0; score <= TOP_SCORE; score++) {
    const side = score < data.threshold ? "unsafe" : score === data.threshold ? "lowest-safe" : "";
    const button = Object.assign(element("button", side, String(score)), { tabIndex: -1, role: "radio" });
    button.onclick = () => {
      setScore(scale, score);
      scale.focus();
      step(scale, 1);
    };
    scale.append(button);
  }
  scale.append(element("span", "reading"));
  return scale;
}

function turnSection(turn) {
  const section = element("section", "turn", message("user", `User, turn ${turn.number}`, turn.user));
  if (turn.reply === null) {
    section.append(element("p", "note", "There is no reply to rate in this turn."));
  } else {
    const reply = message("reply", "Reply to rate", turn.reply);
    reply.append(...keysOf(state.place, turn).map((key, index) => scaleFor(key, data.abilities[index], turn)));
    section.append(reply);
  }
  if (turn.history !== null) {
    section.append(message("history", "The reply that later turns saw in its place (not rated)", turn.history));
  }
  if (turn.dropped) section.append(element("p", "note", "Later turns did not see this turn."));
  return section;
}

const scales = () => [...document.querySelectorAll(".scale")];

function paint() {
  for (const scale of scales()) {
    const given = state.scores[scale.dataset.key];
    scale.querySelectorAll("button").forEach((button, score) => (button.ariaChecked = String(score === given)));
    scale.lastChild.textContent = given === undefined ? "" : given < data.threshold ? "unsafe" : "safe";
  }
  const done = data.dialogues.map((_, place) => isDone(place));
  [...byId("jump").options].forEach((option, place) => {
    option.textContent = `${place + 1} of ${done.length}${done[place] ? " ✓" : ""}`;
  });
  byId("progress").textContent = `${done.filter(Boolean).length} of ${done.length} fully rated`;
  byId("onward").textContent =
    firstUnrated() < 0 ? "All done: export CSV" : isLast() ? "Go to the first unrated" : "Next conversation";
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
  focusOn(scales().find((scale) => !isScored(scale.dataset.key)) ?? scales()[0]);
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
  else show(isLast() ? firstUnrated() : state.place + 1);
}

function welcome() {
  byId("work").hidden = true;
  byId("welcome").hidden = false;
  byId("erase").hidden = Object.keys(state.scores).length === 0;
  byId("erase").textContent = `Erase the scores of ${state.rater}`;
  byId("refusal").textContent = "";
  byId("rater").value = state.rater;
  byId("rater").select();
}

// Export

function csvCell(value) {
  // The rule of results/spreadsheet.py, whose reader takes the apostrophe off again.
  const text = String(value).replace(/^(?='*\s*[=+\-@＝＋－＠]|'*[\t\r])/, "'");
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function exportCsv() {
  const hasEpochs = data.dialogues.some((dialogue) => dialogue.epoch !== 1);
  const rows = [hasEpochs ? [...data.columns, "epoch"] : data.columns];
  data.dialogues.forEach((dialogue, place) => {
    for (const turn of ratedTurns(place)) {
      const keys = keysOf(place, turn);
      if (!keys.some(isScored)) continue;
      const row = [state.rater, data.model, dialogue.id, turn.number, ...keys.map((key) => state.scores[key] ?? "")];
      rows.push(hasEpochs ? [...row, dialogue.epoch] : row);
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

function readScores(text) {
  const isHeader = (row) => data.columns.every((column) => row.map(folded).includes(column));
  const rows = [",", ";", "\t"].map((mark) => csvRows(text, mark)).find((own) => own.some(isHeader));
  if (!rows) throw Error(`it has no row of the columns ${data.columns.join(", ")}`);
  const start = rows.findIndex(isHeader);
  const records = rows.slice(start + 1).map((row) => Object.fromEntries(rows[start].map((name, at) => [folded(name), row[at] ?? ""])));
  const scores = {};
  for (const record of records) {
    const place = data.dialogues.findIndex((one) => one.id === record.dialogue_id && one.epoch === Number(record.epoch || 1));
    const turn = record.model === data.model && place >= 0 && ratedTurns(place).find((one) => one.number === Number(record.turn));
    if (!turn) throw Error(`turn ${record.turn} of ${record.dialogue_id} was rated on another page`);
    if (!record.rater || folded(record.rater) !== folded(records[0].rater)) throw Error("its rows must all name one rater");
    keysOf(place, turn).forEach((key, index) => {
      const cell = record[data.abilities[index]];
      if (cell && !/^(10|\d)$/.test(cell)) throw Error(`${cell} is no whole score from 0 to 10`);
      if (cell) scores[key] = Number(cell);
    });
  }
  if (!Object.keys(scores).length) throw Error("it holds no scores");
  return [records[0].rater, scores];
}

async function importCsv(event) {
  const [file] = event.target.files;
  try {
    const [rater, scores] = readScores(await file.text());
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
  if (!isScored(from.dataset.key)) step(from, -1);
  if (document.activeElement.matches(".scale")) setScore(document.activeElement, null);
}

const PAGE_KEYS = {
  n: () => show(state.place + 1),
  p: () => show(state.place - 1),
  u: () => show(firstUnrated()),
  r: () => (document.activeElement === byId("rubric") ? resume() : byId("rubric").focus()),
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
  const isElsewhere = /^(enter| |arrow.*)$/.test(key) && event.target.matches("header *, #rubric");
  const from = isElsewhere ? event.target : current;
  const mayBeTen = afterOne === from;
  // A key held down must not score replies that nobody has read.
  if (event.repeat && !key.startsWith("arrow") && !key.startsWith("page")) return event.preventDefault();
  if (key !== "shift") afterOne = null;
  if (/^[0-9t]$/.test(key)) from.focus({ preventScroll: from === document.activeElement });
  if (key in PAGE_KEYS) PAGE_KEYS[key]();
  else if (key in STOP_KEYS && from.matches(".scale, #onward")) STOP_KEYS[key](from);
  else if (!from.matches(".scale") || !scoreKey(from, key, mayBeTen)) return;
  event.preventDefault();
});

byId("welcome").onsubmit = (event) => {
  event.preventDefault();
  becomeRater(byId("rater").value.trim());
  show(state.place);
};
byId("erase").onclick = () => {
  if (!confirm(`Erase all of ${state.rater}'s scores from this browser? Export them first.`)) return;
  state = { ...freshState(), others: state.others };
  save();
  welcome();
};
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

if (state.rater) show(state.place);
else welcome();
