// Text from a run reaches the page through textContent alone.

const KEYS = {
  y: "right", n: "wrong", u: "undo", x: "clear", s: "switch", e: "evaluation",
  arrowleft: "back", k: "back", arrowright: "next", j: "next",
};
const RETRY_MILLISECONDS = 1000;

const $ = (selector) => document.querySelector(selector);

let run; // the model, the grader, and each evaluation's queue
let view; // what is on screen: { sheet, position, grades }
let undoable = []; // { row, correct }: this grader's grades as they were before each change
let unsaved = null; // the action whose grade has not reached the disk
let busy = false;

const queue = (sheet = view.sheet) => run.sheets[sheet].queue;
const pathOf = (sheet) => `/${encodeURIComponent(run.sheets[sheet].name)}`;
const current = () => queue()[view.position];
const gradesOf = (row) => view.grades.filter((grade) => grade.row === row);
const isMine = (grade) => grade.grader === run.grader;
const verdict = (correct) => (correct ? "✓ right" : "✗ wrong");

async function ask(path, options = {}) {
  const headers = { Authorization: `Bearer ${location.hash.slice(1)}` };
  const response = await fetch(`/api/sheets${path}`, { ...options, headers }).catch(() => {
    throw new Error(
      `Pagella does not answer: run pagella review again with --port ${location.port}, ` +
        "and paste its link into this tab.",
    );
  });
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

// Showing

function element(tag, className, textContent) {
  return Object.assign(document.createElement(tag), { className, textContent });
}

async function show(position, sheet = view.sheet, grades = view.grades) {
  const card = await ask(`${pathOf(sheet)}/answers/${queue(sheet)[position].row}`);
  view = { sheet, position, grades };
  const { row, doubtful } = current();
  const group = doubtful ? "doubtful" : "random sample";
  $("main").hidden = false;
  $("#place").textContent = `${position + 1} of ${queue().length} · row ${row} · ${group}`;
  $("#context").hidden = !card.passage;
  for (const name of ["passage", "question", "gold"]) $(`#${name}`).textContent = card[name];
  $("#reply").replaceChildren(
    ...card.reply.map(([kind, text]) => element(kind === "answer" ? "mark" : "span", kind, text)),
  );
  const flags = card.flags.length ? ` (${card.flags.join(", ")})` : "";
  $("#reading").replaceChildren(
    element("bdi", card.reading ? "" : "none", card.reading ?? "nothing"),
    element("span", "none", flags),
  );
  $("#automatic").replaceChildren(
    element("span", card.automatic ? "right" : "wrong", verdict(card.automatic)),
  );
  showGrades();
  // The question follows its passage, and an answer tends to end its reply.
  for (const pane of [$("#asked"), $("#replied")]) pane.scrollTop = pane.scrollHeight;
  $("mark")?.scrollIntoView({ block: "center" });
}

function showGrades() {
  const given = gradesOf(current().row).reverse().map(({ correct, grader }) =>
    element("div", correct ? "right" : "wrong", `${verdict(correct)}, by ${grader}`),
  );
  $("#grades").replaceChildren(...(given.length ? given : [element("div", "none", "not yet")]));
  $("#sheets").value = view.sheet;
  const graded = new Set(view.grades.map((grade) => grade.row));
  for (const [id, name, doubtful] of [["doubtful", "Doubtful", true], ["others", "Others", false]]) {
    const group = queue().filter((entry) => entry.doubtful === doubtful);
    const done = group.filter((entry) => graded.has(entry.row)).length;
    $(`#${id} span`).textContent = `${name}: ${done} of ${group.length}`;
    Object.assign($(`#${id} progress`), { max: group.length || 1, value: done });
  }
}

function say(text) {
  $("#status").textContent = text;
}

// Moving

/** The first position from `start`, going round, that is wanted and has no grade; or -1. */
function firstUngraded(entries, grades, start = 0, wanted = () => true) {
  const graded = new Set(grades.map((grade) => grade.row));
  const open = (entry) => !graded.has(entry.row) && wanted(entry);
  const ahead = entries.findIndex((entry, position) => position >= start && open(entry));
  return ahead >= 0 ? ahead : entries.findIndex(open);
}

async function openSheet(sheet) {
  const grades = await ask(`${pathOf(sheet)}/grades`);
  const position = firstUngraded(queue(sheet), grades);
  await show(Math.max(position, 0), sheet, grades);
  undoable = grades.filter(isMine).map(({ row }) => ({ row, correct: null }));
  say(position < 0 ? "Every answer here has a grade." : "");
}

async function switchGroup() {
  const wanted = (entry) => entry.doubtful !== current().doubtful;
  const position = firstUngraded(queue(), view.grades, 0, wanted);
  if (position < 0) say("The other group has no answer left to grade.");
  else await show(position);
}

// Grading

async function save(row, correct, action) {
  unsaved = action;
  const body = JSON.stringify({ correct });
  view.grades = await ask(`${pathOf(view.sheet)}/grades/${row}`, { method: "PUT", body });
  unsaved = null;
  showGrades();
}

async function grade(correct) {
  const { row } = current();
  const before = gradesOf(row).find(isMine)?.correct ?? null;
  if (correct === null && before === null) return say("You have not graded this answer.");
  await save(row, correct, () => grade(correct));
  undoable.push({ row, correct: before });
  if (correct === null) return say(`Cleared your grade of row ${row}.`);
  const next = firstUngraded(queue(), view.grades, view.position);
  const end = next < 0 ? " Every answer here has a grade: Ctrl-C in the terminal shows the scores." : "";
  say(`Saved row ${row} as ${verdict(correct)}.${end}`);
  if (next >= 0) await show(next);
}

async function undo() {
  if (!undoable.length) return say("There is nothing to undo.");
  const { row, correct } = undoable.at(-1);
  await save(row, correct, undo);
  undoable.pop();
  say(`Undid your last change to row ${row}.`);
  await show(queue().findIndex((entry) => entry.row === row));
}

const ACTIONS = {
  right: () => grade(true),
  wrong: () => grade(false),
  clear: () => grade(null),
  undo,
  back: () => show(Math.max(view.position - 1, 0)),
  next: () => show(Math.min(view.position + 1, queue().length - 1)),
  switch: switchGroup,
  evaluation: () => openSheet((view.sheet + 1) % run.sheets.length),
};

/** One action at a time, so that a key never grades an answer that is not yet on screen. */
async function perform(action) {
  if (busy || (unsaved && action !== unsaved)) return;
  busy = true;
  document.body.ariaBusy = "true";
  try {
    await action();
    $("#problem").hidden = true;
  } catch (error) {
    const held = "Not saved. This tab keeps the grade and tries again; Esc gives it up. ";
    const text = `⚠ ${unsaved ? held : ""}${error.message}`;
    if ($("#problem").textContent !== text) $("#problem").textContent = text;
    $("#problem").hidden = false;
    say("");
  } finally {
    busy = false;
    document.body.ariaBusy = "false";
  }
}

async function start() {
  run = await ask("");
  $("#model").textContent = run.model;
  $("#grader").textContent = `Grading as ${run.grader}`;
  $("#sheets").replaceChildren(
    ...run.sheets.map(({ name, settings }, sheet) =>
      new Option(settings ? `${name} (${settings})` : name, sheet),
    ),
  );
  $("#sheets").hidden = false;
  $("[data-action=evaluation]").hidden = run.sheets.length < 2;
  await openSheet(0);
}

addEventListener("keydown", (event) => {
  if (event.key === "Escape" && unsaved && !busy) {
    unsaved = null;
    $("#problem").hidden = true;
    say("That grade was not saved.");
  }
  const name = KEYS[event.key.toLowerCase()];
  if (!name || !view || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  // A key that is held down may move, but must not grade one answer after another.
  if (!event.repeat || name === "back" || name === "next") perform(ACTIONS[name]);
});
for (const button of document.querySelectorAll("[data-action]")) {
  button.addEventListener("click", (event) => {
    if (event.detail) button.blur(); // or else the space bar would press it again, not scroll
    perform(ACTIONS[button.dataset.action]);
  });
}
$("#sheets").addEventListener("change", async ({ target }) => {
  const sheet = Number(target.value);
  await perform(() => openSheet(sheet));
  target.value = view.sheet;
  target.blur();
});
addEventListener("hashchange", () => unsaved || perform(start));
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
setInterval(() => unsaved && perform(unsaved), RETRY_MILLISECONDS);
perform(start);
