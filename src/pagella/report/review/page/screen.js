// What is on screen. Text from a run reaches the page as text nodes alone.

export const $ = (selector) => document.querySelector(selector);
export const verdict = (correct) => (correct ? "✓ right" : "✗ wrong");

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

const marked = (correct, by = "") => element("div", correct ? "right" : "wrong", verdict(correct), by);
const faint = (text) => element("div", "none", text);

export function say(text) {
  $("#status").textContent = text;
}

export function complain(text) {
  // The same words are left alone, or a screen reader would repeat them at every retry.
  if ($("#problem").textContent !== text) $("#problem").textContent = text;
  $("#problem").hidden = !text;
}

export function drawRun({ grader, sheets }) {
  $("#grader").textContent = `Grading as ${grader}`;
  $("#sheets").replaceChildren(...sheets.map(({ name, settings, predictions }) => {
    const about = [predictions, settings].filter(Boolean).join(", ");
    return new Option(about ? `${name} (${about})` : name, name);
  }));
  $("[data-action=evaluation]").hidden = sheets.length < 2;
  $("#tools").hidden = $("#buttons").hidden = false;
}

function turnTo(id, { sheet, settling }) {
  for (const other of ["card", "list"]) $(`#${other}`).hidden = other !== id;
  for (const name of ["right", "wrong", "clear", "back", "next", "switch"]) {
    $(`[data-action=${name}]`).disabled = id !== "card";
  }
  $("[data-action=queue]").ariaPressed = !settling;
  $("[data-action=disagreements]").ariaPressed = settling;
  $("#sheets").value = sheet.name;
  $("#model").textContent = [sheet.model, sheet.predictions].filter(Boolean).join(" · ");
}

export function drawCard(card, view) {
  turnTo("card", view);
  $("#context").hidden = !card.passage;
  for (const name of ["passage", "question", "gold"]) $(`#${name}`).textContent = card[name];
  $("#pictures").replaceChildren(
    ...card.pictures.map((src) => Object.assign(element("img", ""), { src, alt: "The question's picture" })),
  );
  $("#reply").replaceChildren(
    ...card.reply.map(([kind, text]) => element(kind === "answer" ? "mark" : "span", kind, text)),
  );
  const flags = card.flags.length ? ` (${card.flags.join(", ")})` : "";
  $("#reading").replaceChildren(
    element("bdi", card.reading ? "" : "none", card.reading ?? "nothing"),
    element("span", "none", flags),
  );
  $("#automatic").replaceChildren(marked(card.automatic));
  drawGrades(view);
  for (const pane of ["#card", "#context", "#posed"]) $(pane).scrollTop = 0;
  // An answer tends to end its reply. Only the reply's own box moves, so the question stays.
  const box = $("#replied"), mark = $("mark");
  box.scrollTop = mark ? mark.offsetTop - box.clientHeight / 2 : box.scrollHeight;
}

export function drawGrades({ sheet, settling, entries, row, myGrades }) {
  const position = entries.findIndex((entry) => entry.row === row), entry = entries[position];
  const group = settling ? "settling a disagreement" : entry.doubtful ? "doubtful" : "random sample";
  $("#place").textContent = `${position + 1} of ${entries.length} · row ${row} · ${group}`;
  $("#whose").textContent = settling ? "Graders" : "Your grade";
  $("#grades").replaceChildren(
    ...(settling ? disputed(entry) : [myGrades.has(row) ? marked(myGrades.get(row)) : faint("not yet")]),
  );
  for (const [id, name, doubtful] of [["doubtful", "Doubtful", true], ["others", "Others", false]]) {
    const alike = sheet.queue.filter((queued) => queued.doubtful === doubtful);
    const done = alike.filter((queued) => myGrades.has(queued.row)).length;
    $(`#${id}`).hidden = settling;
    $(`#${id} span`).textContent = `${name}: ${done} of ${alike.length}`;
    Object.assign($(`#${id} progress`), { max: alike.length || 1, value: done });
  }
}

function disputed({ grades, settled, correct }) {
  if (!grades) return [faint(`${settled ? `settled by ${settled}; ` : ""}hidden until you decide`)];
  const marks = Object.entries(grades).map(([name, grade]) => marked(grade, `, by ${name}`));
  return [...marks, settled ? marked(correct, `, settled by ${settled}`) : faint("not settled")];
}

/** Search results or disagreements, each of which `choose` opens. */
export function drawList(title, entries, view, choose) {
  turnTo("list", view);
  $("#list h2").textContent = title;
  $("#list ol").replaceChildren(...entries.map((entry) => {
    const notes = "settled" in entry ? disputed(entry) : [];
    const button = element("button", "", element("b", "", `Row ${entry.row} `), entry.excerpt, ...notes);
    button.addEventListener("click", () => choose(entry.row));
    return element("li", "", button);
  }));
}
