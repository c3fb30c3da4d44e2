// What each key and button does.

import { buttonsOf, describe, isTyped } from "./scales.js";
import { $, $$, complain, drawCard, drawGrades, drawList, drawProgress, drawRun, expand, say } from "./screen.js";
import { AlreadySettled, Unreachable, ask, readAddress, remember } from "./server.js";

const KEYS = {
  u: "undo", x: "clear", s: "switch", e: "evaluation", q: "queue", d: "disagreements", "/": "search",
  arrowleft: "back", k: "back", arrowright: "next", j: "next",
};
const RETRY_MILLISECONDS = 1000;
const PATIENCE_MILLISECONDS = 3000;
const GLANCE_MILLISECONDS = 350; // nobody reads an answer in less
const NO_ANSWER = "Pagella has not answered yet. If it is suspended, resume it with fg.";

let run; // the grader, and each evaluation's queue
let view; // { sheet, settling, entries, myGrades, progress, fewest, number }; a list has no number
let held = null; // { retry, isGivenUp, mayBeSaved }, of a grade that the server has not confirmed
let busy = false;
let undoWaits = false; // Undo was pressed during another action
let glance = null; // a timer, for as long as the screen is too new to have been read

const pathOf = (sheet) => `sheets/${encodeURIComponent(sheet.name)}`;
const sheetCalled = (name) => run.sheets.find((sheet) => sheet.name === name);
const byNumber = (grades) => new Map(grades.map(({ number, value }) => [number, value]));
const indexOf = (number, { entries }) => entries.findIndex((entry) => entry.number === number);
const position = () => indexOf(view.number, view);

// Moving

/** The other evaluations, going round from this one. */
function sheetsAfter({ name }) {
  const index = run.sheets.indexOf(sheetCalled(name));
  return [...run.sheets.slice(index + 1), ...run.sheets.slice(0, index)];
}

/** Once this grader's queue is done, the next evaluation that has answers left. */
function onward({ sheet, settling, progress }) {
  const isDone = ({ name, queue }) => progress[name].graded === queue.length;
  return !settling && isDone(sheet) ? sheetsAfter(sheet).find((other) => !isDone(other)) : undefined;
}

/** An evaluation as it stands now: this grader's queue, or the disagreements. */
async function fetched(sheet, settling) {
  const [grades, entries, progress] = await Promise.all([
    ask(`${pathOf(sheet)}/grades?own`),
    settling ? ask(`${pathOf(sheet)}/disagreements`) : sheet.queue,
    ask("progress"),
  ]);
  return { sheet, settling, entries, myGrades: byNumber(grades), progress, fewest: run.fewest };
}

function enter(next) {
  view = next;
  const { sheet, settling, number } = view;
  remember({ evaluation: sheet.name, ...(settling && { view: "disagreements" }), ...(number && { answer: number }) });
  drawProgress(run.sheets, view, onward(view));
}

function startGlance() {
  clearTimeout(glance);
  glance = setTimeout(() => {
    glance = null;
    markBusy();
  }, GLANCE_MILLISECONDS);
}

async function show(number, within = view) {
  const card = await ask(`${pathOf(within.sheet)}/answers/${number}`);
  enter({ ...within, number });
  drawCard(card, view);
  startGlance();
}

function list(title, entries, within) {
  enter({ ...within, number: undefined });
  drawList(title, entries, view, (number) => perform(() => show(number)));
}

/** The first answer from `start`, going round, that is wanted and still waits for this grader. */
function firstWaiting({ entries, myGrades, settling }, start = 0, wanted = () => true) {
  const waits = (entry) => (settling ? !entry.settled : !myGrades.has(entry.number)) && wanted(entry);
  return (entries.slice(start).find(waits) ?? entries.find(waits))?.number;
}

/** Show the answer of that `number`, or else the first that waits `after` another. */
async function open(sheet, settling, { number, after } = {}) {
  const within = await fetched(sheet, settling), { entries } = within;
  say("");
  if (indexOf(number, within) >= 0) return show(number, within);
  if (settling) {
    const left = entries.filter((entry) => !entry.settled).length;
    return list(`Disagreements: ${entries.length}, of which ${left} not settled`, entries, within);
  }
  const waiting = firstWaiting(within, sheet.judged ? 0 : indexOf(after, within) + 1);
  if (!waiting) say("You have graded every answer here.");
  await show(waiting ?? entries[0].number, within);
}

async function search(query) {
  const within = await fetched(view.sheet, false);
  const { count, found } = await ask(`${pathOf(view.sheet)}/answers?search=${encodeURIComponent(query)}`);
  say("");
  if (count === 1 || `${found[0]?.row}` === query) return show(found[0].number, within);
  const some = count > found.length ? `, of which the first ${found.length}` : "";
  list(`Answers with “${query}”: ${count}${some}`, found, within);
}

async function switchGroup() {
  const wanted = (entry) => entry.doubtful !== view.entries[position()].doubtful;
  const number = firstWaiting(view, 0, wanted);
  if (number) await show(number);
  else say("The other group has no answer left to grade.");
}

const step = (by) => show((view.entries[position() + by] ?? view).number);
const nextEvaluation = () => open(onward(view) ?? sheetsAfter(view.sheet)[0] ?? view.sheet, view.settling);

// Grading

/** Send a grade. The server writes it once, however often it is sent. */
async function grade(value, grader = run.grader) {
  const { sheet, number, settling } = view, start = position(), { label, settled, time } = view.entries[start];
  if (value === null && !(settling ? settled : view.myGrades.has(number))) return say("There is nothing here to clear.");
  held ??= { retry: () => grade(value, grader) };
  say("Saving…");
  const path = `${pathOf(sheet)}/${settling ? `disagreements/${number}` : `grades/${number}?own`}`;
  let now;
  try {
    now = await ask(path, "PUT", { value, grader, replaces: time });
  } catch (error) {
    if (!(error instanceof AlreadySettled)) throw error;
    held = null;
    await open(sheet, true, { number });
    throw new Error(`Not saved: ${error.message} To replace their decision, decide again.`);
  }
  held = null;
  const done = value === null ? `Cleared ${label}.` : `${settling ? "Settled" : "Saved"} ${label} as ${describe(value).words}.`;
  say(done);
  if (settling && indexOf(number, { entries: now }) < 0) return open(sheet, true);
  view = { ...view, ...(settling ? { entries: now } : { myGrades: byNumber(now) }) };
  drawGrades(view);
  enter({ ...view, progress: await ask("progress") });
  const next = value !== null && firstWaiting(view, start);
  if (next) return show(next);
  drawGrades(view);
  startGlance();
  const scores = onward(view) ? "." : ": Ctrl-C in the terminal shows the scores.";
  if (value !== null) say(`${done} Nothing is left here${scores}`);
}

function choose(value) {
  if (view?.number && !glance) perform(() => grade(value));
}

function enterRating() {
  if (!$("#rating").reportValidity()) return;
  $("#rating").blur();
  choose($("#rating").valueAsNumber);
}

/** It is never tried again unasked, since twice would undo two changes. */
async function undo() {
  say("Saving…");
  const { act, places } = await ask("undo", "POST", { grader: run.grader });
  const here = places.filter((place) => place.sheet === view.sheet.name);
  const { sheet, number, label } = here[0] ?? places[0];
  await open(sheetCalled(sheet), act === "settle", { number });
  say(`Undid your last change, to ${label}.`);
}

/** Stop trying to save a grade. One that is on its way cannot be called back. */
function giveUp() {
  if (!held) return;
  held.isGivenUp = true;
  if (busy) return say("That grade is already on its way, and may yet be saved.");
  say(held.mayBeSaved ? "Pagella never confirmed that grade: look at this answer again once it is back." : "That grade was not saved.");
  held = null;
  complain("");
}

// Acting

const ACTIONS = {
  undo,
  back: () => step(-1),
  next: () => step(1),
  switch: switchGroup,
  queue: () => open(view.sheet, false),
  disagreements: () => open(view.sheet, true),
  evaluation: nextEvaluation,
  onward: nextEvaluation,
  search: () => $("#search").select(),
};

function act(name) {
  if (!view || $(`[data-action=${name}]`)?.matches(":disabled, [hidden]")) return;
  if (name === "clear") choose(null);
  else if (name === "undo" && busy) undoWaits = true;
  else perform(ACTIONS[name]);
}

function markBusy() {
  document.body.ariaBusy = busy || glance !== null;
}

function explain(error) {
  const isGone = error instanceof Unreachable;
  if (held && isGone) held.mayBeSaved = true;
  const state = held ? `Not saved${held.mayBeSaved ? ", as far as this tab knows. It" : ". This tab"} keeps the grade and tries again. ` : "";
  const options = `--port ${location.port}${run ? ` --grader "${run.grader}"` : ""}`;
  const gone = `Pagella does not answer: run pagella review again with ${options}, and paste its link into this tab.`;
  complain(`⚠ ${state}${isGone ? gone : error.message}`, held !== null);
  if ($("#status").textContent === "Saving…") say("");
}

/** One action at a time, so that a key never grades an answer that is not yet on screen. */
async function perform(action) {
  if (busy || (held && action !== held.retry)) return;
  busy = true;
  markBusy();
  const patience = setTimeout(() => complain(`⚠ ${NO_ANSWER}`), PATIENCE_MILLISECONDS);
  try {
    await action();
    complain("");
  } catch (error) {
    undoWaits = false; // it would undo an earlier change than the one that was meant
    explain(error);
  }
  clearTimeout(patience);
  busy = false;
  if (held?.isGivenUp) giveUp();
  if (undoWaits) {
    undoWaits = false;
    return perform(undo);
  }
  markBusy();
}

async function learnRun() {
  run = await ask("sheets");
  drawRun(run);
}

/** Open the place in the address, or else the one on screen, or else go on from the last change. */
async function start() {
  await learnRun();
  const { evaluation, view: which, answer } = readAddress();
  if (sheetCalled(evaluation)) return open(sheetCalled(evaluation), which === "disagreements", { number: Number(answer) });
  if (view && sheetCalled(view.sheet.name)) return open(sheetCalled(view.sheet.name), view.settling, view);
  const { act, places: [last] } = await ask("last");
  await open(last ? sheetCalled(last.sheet) : run.sheets[0], Boolean(last) && act === "settle", { after: last?.number });
}

addEventListener("keydown", (event) => {
  if ($("#enlarged").open) return;
  const key = event.key.toLowerCase(), name = KEYS[key];
  if (key === "escape") held ? giveUp() : expand(null);
  // A key that is held down may move, but must not grade one answer after another.
  if (key === "enter" && event.repeat) return event.preventDefault();
  if (!view || event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (isTyped(view.sheet) && /^[-\d]$/.test(key)) return $("#rating").select();
  const choice = buttonsOf(view.sheet).find((button) => button.key === key);
  if (!name && !choice) return;
  event.preventDefault();
  if (event.repeat && name !== "back" && name !== "next") return;
  if (choice) choose(choice.value);
  else act(name);
});
addEventListener("click", ({ target, detail }) => {
  const button = target.closest("#choices button, [data-action]");
  if (detail) target.closest("button")?.blur(); // or else the space bar would press it again, not scroll
  if (!button || (detail > 1 && (button.value || ["undo", "clear"].includes(button.dataset.action)))) return;
  if (button.value) choose(JSON.parse(button.value));
  else act(button.dataset.action);
});
for (const pane of $$("#card section")) {
  pane.querySelector("h2 button").addEventListener("click", () => expand(pane.matches(".expanded") ? null : pane));
}
$("#enlarged").addEventListener("click", () => $("#enlarged").close());
$("#give-up").addEventListener("click", giveUp);
$("#rate").addEventListener("click", enterRating);
$("#rating").addEventListener("keydown", ({ key, target }) => {
  if (key === "Enter") enterRating();
  if (key === "Escape") target.blur();
});
$("#search").addEventListener("keydown", ({ key, target }) => {
  if (key === "Enter" || key === "Escape") target.blur();
  if (key === "Enter" && target.value.trim()) perform(() => search(target.value.trim()));
});
$("#sheets").addEventListener("change", async ({ target }) => {
  await perform(() => open(sheetCalled(target.value), view.settling));
  target.value = view.sheet.name;
  target.blur();
});
// A new link may be another grader's. A grade that is held keeps the name it was given under.
addEventListener("hashchange", () => (held ? learnRun().catch(() => {}) : perform(start)));
addEventListener("beforeunload", (event) => held && event.preventDefault());
setInterval(() => held && perform(held.retry), RETRY_MILLISECONDS);
perform(start);
