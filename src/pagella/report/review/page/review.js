// What each key and button does.

import { $, complain, drawCard, drawGrades, drawList, drawRun, say, verdict } from "./screen.js";
import { Unreachable, ask, readAddress, remember } from "./server.js";

const KEYS = {
  y: "right", n: "wrong", u: "undo", x: "clear", s: "switch", e: "evaluation",
  q: "queue", d: "disagreements", "/": "search",
  arrowleft: "back", k: "back", arrowright: "next", j: "next",
};
const CHANGES = ["right", "wrong", "clear", "undo"];
const RETRY_MILLISECONDS = 1000;
const GLANCE_MILLISECONDS = 350; // nobody reads an answer in less

let run; // the grader, and each evaluation's queue
let view; // { sheet, settling, entries, myGrades, row }; a list has no row
let unsaved = null; // the action whose grade has not reached the disk
let busy = false;
let glance = null; // a timer, for as long as the answer on screen is too new to have been read

const pathOf = (sheet) => `sheets/${encodeURIComponent(sheet.name)}`;
const sheetCalled = (name) => run.sheets.find((sheet) => sheet.name === name);
const sheetAfter = ({ name }) => run.sheets[run.sheets.indexOf(sheetCalled(name)) + 1] ?? run.sheets[0];
const byRow = (grades) => new Map(grades.map(({ row, correct }) => [row, correct]));
const position = () => view.entries.findIndex((entry) => entry.row === view.row);

// Moving

/** An evaluation as it stands now: this grader's queue, or the disagreements. */
async function fetched(sheet, settling) {
  const myGrades = byRow(await ask(`${pathOf(sheet)}/grades?own`));
  const entries = settling ? await ask(`${pathOf(sheet)}/disagreements`) : sheet.queue;
  return { sheet, settling, entries, myGrades };
}

function enter(next) {
  view = next;
  const { sheet, settling, row } = view;
  remember({ evaluation: sheet.name, ...(settling && { view: "disagreements" }), ...(row && { row }) });
}

async function show(row, within = view) {
  const card = await ask(`${pathOf(within.sheet)}/answers/${row}`);
  enter({ ...within, row });
  drawCard(card, view);
  clearTimeout(glance);
  glance = setTimeout(() => {
    glance = null;
    markBusy();
  }, GLANCE_MILLISECONDS);
}

function list(title, entries, within) {
  enter({ ...within, row: undefined });
  drawList(title, entries, view, (row) => perform(() => show(row)));
}

/** The first row from `start`, going round, that is wanted and still waits for this grader. */
function firstWaiting({ entries, myGrades, settling }, start = 0, wanted = () => true) {
  const waits = (entry) => (settling ? !entry.settled : !myGrades.has(entry.row)) && wanted(entry);
  return (entries.slice(start).find(waits) ?? entries.find(waits))?.row;
}

async function open(sheet, settling, row = undefined) {
  const within = await fetched(sheet, settling), { entries } = within;
  say("");
  if (entries.some((entry) => entry.row === row)) return show(row, within);
  if (settling) {
    const left = entries.filter((entry) => !entry.settled).length;
    return list(`Disagreements: ${entries.length}, of which ${left} not settled`, entries, within);
  }
  const waiting = firstWaiting(within);
  if (!waiting) say("You have graded every answer here.");
  await show(waiting ?? entries[0].row, within);
}

async function search(query) {
  const within = await fetched(view.sheet, false);
  const { count, found } = await ask(`${pathOf(view.sheet)}/answers?search=${encodeURIComponent(query)}`);
  say("");
  if (count === 1 || `${found[0]?.row}` === query) return show(found[0].row, within);
  const some = count > found.length ? `, of which the first ${found.length}` : "";
  list(`Answers with “${query}”: ${count}${some}`, found, within);
}

async function switchGroup() {
  const wanted = (entry) => entry.doubtful !== view.entries[position()].doubtful;
  const row = firstWaiting(view, 0, wanted);
  if (row) await show(row);
  else say("The other group has no answer left to grade.");
}

const step = (by) => show((view.entries[position() + by] ?? view).row);

// Grading

async function grade(correct, grader = run.grader) {
  const { sheet, row, settling } = view, start = position();
  const stands = settling ? view.entries[start].settled : view.myGrades.has(row);
  if (correct === null && !stands) return say("There is nothing here to clear.");
  unsaved = () => grade(correct, grader);
  say("Saving…");
  const path = `${pathOf(sheet)}/${settling ? `disagreements/${row}` : `grades/${row}?own`}`;
  const now = await ask(path, "PUT", { correct, grader });
  unsaved = null;
  if (settling && !now.some((entry) => entry.row === row)) return open(sheet, true);
  view = settling ? { ...view, entries: now } : { ...view, myGrades: byRow(now) };
  drawGrades(view);
  if (correct === null) return say(`Cleared row ${row}.`);
  const next = firstWaiting(view, start);
  const end = next ? "" : " Nothing is left here: Ctrl-C in the terminal shows the scores.";
  say(`${settling ? "Settled" : "Saved"} row ${row} as ${verdict(correct)}.${end}`);
  if (next) await show(next);
}

/** It is never tried again unasked, since twice would undo two changes. */
async function undo() {
  say("Saving…");
  const { act, places } = await ask("undo", "POST", { grader: run.grader });
  const { sheet, row } = places.find((answer) => answer.sheet === view.sheet.name) ?? places[0];
  await open(sheetCalled(sheet), act === "settle", row);
  say(`Undid your last change, to row ${row}.`);
}

const ACTIONS = {
  right: () => grade(true),
  wrong: () => grade(false),
  clear: () => grade(null),
  undo,
  back: () => step(-1),
  next: () => step(1),
  switch: switchGroup,
  queue: () => open(view.sheet, false),
  disagreements: () => open(view.sheet, true),
  evaluation: () => open(sheetAfter(view.sheet), view.settling),
  search: () => $("#search").select(),
};

function act(name) {
  if (!view || $(`[data-action=${name}]`)?.disabled) return;
  if (!(glance && CHANGES.includes(name))) perform(ACTIONS[name]);
}

function markBusy() {
  document.body.ariaBusy = busy || glance !== null;
}

/** One action at a time, so that a key never grades an answer that is not yet on screen. */
async function perform(action) {
  if (busy || (unsaved && action !== unsaved)) return;
  busy = true;
  markBusy();
  try {
    await action();
    complain("");
  } catch (error) {
    const held = unsaved ? "Not saved. This tab keeps the grade and tries again; Esc or a tap here gives it up. " : "";
    const options = `--port ${location.port}${run ? ` --grader "${run.grader}"` : ""}`;
    const gone = `Pagella does not answer: run pagella review again with ${options}, and paste its link into this tab.`;
    complain(`⚠ ${held}${error instanceof Unreachable ? gone : error.message}`);
    say("");
  } finally {
    busy = false;
    markBusy();
  }
}

async function learnRun() {
  run = await ask("sheets");
  drawRun(run);
}

async function start() {
  await learnRun();
  const { evaluation, view: which, row } = readAddress();
  const sheet = sheetCalled(evaluation);
  await open(sheet ?? run.sheets[0], which === "disagreements", sheet && Number(row));
}

function giveUp() {
  if (!unsaved) return;
  unsaved = null;
  complain("");
  say("That grade was not saved.");
}

addEventListener("keydown", (event) => {
  if (event.key === "Escape") giveUp();
  const name = KEYS[event.key.toLowerCase()];
  if (!name || event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  // A key that is held down may move, but must not grade one answer after another.
  if (!event.repeat || name === "back" || name === "next") act(name);
});
for (const button of document.querySelectorAll("[data-action]")) {
  const name = button.dataset.action;
  button.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());
  button.addEventListener("click", (event) => {
    if (event.detail) button.blur(); // or else the space bar would press it again, not scroll
    if (event.detail < 2 || !CHANGES.includes(name)) act(name);
  });
}
$("#problem").addEventListener("click", () => getSelection().isCollapsed && giveUp());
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
addEventListener("hashchange", () => (unsaved ? learnRun().catch(() => {}) : perform(start)));
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
setInterval(() => unsaved && perform(unsaved), RETRY_MILLISECONDS);
perform(start);
