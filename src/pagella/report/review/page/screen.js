// What is on screen. Text from a run reaches the page as text nodes alone.

import { buttonsOf, describe, isTyped } from "./scales.js";

export const $ = (selector) => document.querySelector(selector);
export const $$ = (selector) => [...document.querySelectorAll(selector)];

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

const marked = (value, by = "") => element("div", describe(value).tone ?? "", describe(value).words, by);
const faint = (text) => element("div", "none", text);
const headed = ([heading, text]) => element("div", "", element("h3", "", heading), element("p", "text", text));
const piece = ([kind, text]) => element(kind === "answer" ? "mark" : "span", kind, text);

export function say(text) {
  $("#status").textContent = text;
}

export function complain(text, canGiveUp = false) {
  // The same words are left alone, or a screen reader would repeat them at every retry.
  if ($("#problem span").textContent !== text) $("#problem span").textContent = text;
  $("#problem").hidden = !text;
  $("#give-up").hidden = !canGiveUp;
}

export function drawRun({ grader, sheets }) {
  $("#grader").textContent = `Grading as ${grader}`;
  $("#sheets").replaceChildren(...sheets.map(({ name }) => new Option(name, name)));
  $("[data-action=evaluation]").hidden = sheets.length < 2;
  $("#tools").hidden = $("#buttons").hidden = false;
}

/** Show each evaluation's progress in the menu, and a button that leads `onward`, if any is left. */
export function drawProgress(sheets, { sheet, progress }, onward) {
  sheets.forEach(({ name, settings, predictions, queue }, position) => {
    const about = [predictions, settings].filter(Boolean).join(", "), { graded } = progress[name];
    const done = graded === queue.length ? "✓" : `${graded}/${queue.length}`;
    $("#sheets").options[position].text = `${done} · ${name}${about && ` (${about})`}`;
  });
  $("#sheets").value = sheet.name;
  $("#onward").hidden = !onward;
}

function drawChoices(sheet) {
  if ($("#choices").dataset.sheet === sheet.name) return; // so that a button keeps the focus
  $("#choices").dataset.sheet = sheet.name;
  $("#choices").replaceChildren(...buttonsOf(sheet).map(({ value, key, label, tone }) => {
    const hint = key && key !== label ? [element("kbd", "", key.toUpperCase()), " "] : [];
    const button = element("button", tone ?? "", ...hint, label);
    if (tone) button.dataset.action = tone;
    return Object.assign(button, { value: JSON.stringify(value) });
  }));
  $("#rating").hidden = $("#rate").hidden = !isTyped(sheet);
  const [min, max] = [sheet.choices[0], sheet.choices.at(-1)];
  Object.assign($("#rating"), { min, max, required: true, placeholder: `${min} to ${max}` });
}

function turnTo(id, { sheet, settling }) {
  for (const other of ["card", "list"]) $(`#${other}`).hidden = other !== id;
  drawChoices(sheet);
  const always = "[data-action=undo], [data-action=evaluation]";
  for (const control of $$(`#buttons :is(button, input):not(${always})`)) control.disabled = id !== "card";
  $("[data-action=switch]").hidden = sheet.judged;
  $("[data-action=queue]").ariaPressed = !settling;
  $("[data-action=disagreements]").ariaPressed = settling;
  $("#model").textContent = [sheet.model, sheet.predictions].filter(Boolean).join(" · ");
  document.body.classList.toggle("judged", sheet.judged);
  document.body.classList.toggle("settling", settling);
}

/** Let one pane fill the card, or none. */
export function expand(pane) {
  for (const section of $$("#card section")) {
    section.classList.toggle("expanded", section === pane);
    section.querySelector("h2 button").ariaExpanded = section === pane;
  }
}

function picture(src) {
  const button = element("button", "", Object.assign(element("img", ""), { src, alt: "The question's picture" }));
  button.title = "Enlarge";
  button.addEventListener("click", () => {
    $("#enlarged img").src = src;
    $("#enlarged").showModal();
    $("#enlarged").scrollTo(0, 0);
  });
  return button;
}

function drawReading({ gold, reading, flags, automatic }) {
  $("#gold").textContent = gold;
  $("#reading").replaceChildren(
    element("bdi", reading ? "" : "none", reading ?? "nothing"),
    element("span", "none", flags.length ? ` (${flags.join(", ")})` : ""),
  );
  $("#automatic").replaceChildren(marked(automatic));
}

export function drawCard(card, view) {
  turnTo("card", view);
  expand(null);
  $("#context").hidden = !card.passage && !card.conversation.length;
  $("#before").textContent = card.passage ? "Passage" : "Conversation so far";
  for (const name of ["passage", "question"]) $(`#${name}`).textContent = card[name];
  $("#conversation").replaceChildren(...card.conversation.map(headed));
  $("#pictures").replaceChildren(...card.pictures.map(picture));
  $("#criteria").hidden = !card.rubric;
  $("#rubric").replaceChildren(...(card.rubric ?? []).map(headed));
  $("#compared").hidden = !card.second;
  $("#side").textContent = card.second ? "Reply A" : "Reply";
  for (const name of ["reply", "second"]) $(`#${name}`).replaceChildren(...(card[name] ?? []).map(piece));
  $("#rating").value = "";
  if (view.sheet.judged) for (const reading of $$(".by-rules dd")) reading.replaceChildren();
  else drawReading(card);
  drawGrades(view);
  for (const pane of $$(".pane, #replies")) pane.scrollTo(0, 0);
  if (view.sheet.judged) return; // its reply is read from the start
  scrollToAnswer();
  for (const image of $$("#pictures img")) image.addEventListener("load", scrollToAnswer);
}

/** Bring the marked answer into view, or else the reply's end, where an answer tends to be. */
function scrollToAnswer() {
  const box = $("#replied .pane"), mark = $("mark");
  box.scrollTop = mark ? mark.offsetTop - box.clientHeight / 3 : box.scrollHeight;
}

export function drawGrades(view) {
  const { sheet, settling, entries, number, myGrades } = view;
  const position = entries.findIndex((entry) => entry.number === number), entry = entries[position];
  const among = `${position + 1} of ${entries.length} · ${entry.label}`;
  if (settling) $("#place").textContent = `${among} · settling a disagreement`;
  else if (sheet.judged) $("#place").textContent = `Question ${entry.question} of ${entries.at(-1).question} · ${entry.label}`;
  else $("#place").textContent = `${among} · ${entry.doubtful ? "doubtful" : "random sample"}`;
  $("#whose").textContent = settling ? "Graders" : "Your grade";
  $("#grades").replaceChildren(
    ...(settling ? disputed(entry) : [myGrades.has(number) ? marked(myGrades.get(number)) : faint("not yet")]),
  );
  for (const [id, name, doubtful] of [["doubtful", "Doubtful", true], ["others", sheet.judged ? "Graded" : "Others", false]]) {
    const alike = sheet.queue.filter((queued) => queued.doubtful === doubtful);
    const done = alike.filter((queued) => myGrades.has(queued.number)).length;
    $(`#${id}`).hidden = settling || (sheet.judged && doubtful);
    $(`#${id} span`).textContent = `${name}: ${done} of ${alike.length}`;
    Object.assign($(`#${id} progress`), { max: alike.length || 1, value: done });
  }
  $("#sample").hidden = settling || !sheet.judged;
  if (!$("#sample").hidden) drawSample(view, position);
}

function drawSample({ sheet, entries, myGrades, progress, fewest }, position) {
  const size = progress[sheet.name].sample;
  const holds = size ? `Random sample: ${size} questions.` : `Random sample: under ${fewest} questions.`;
  const skipped = entries.slice(0, position).find(({ question, number }) => question > size && !myGrades.has(number));
  const advice = skipped
    ? element("b", "wrong", `It ends at question ${skipped.question}, which you skipped. My queue goes back there.`)
    : "A skip ends it.";
  $("#sample").replaceChildren(`${holds} `, advice);
}

/** Each grade with those who gave it, so that a dissent takes a line however many agree. */
function disputed({ grades, settled, value }) {
  if (!grades) return [faint(`${settled ? `settled by ${settled}; ` : ""}hidden until you decide`)];
  const names = (grade) => Object.keys(grades).filter((name) => grades[name] === grade).join(", ");
  const marks = [...new Set(Object.values(grades))].map((grade) => marked(grade, `, by ${names(grade)}`));
  return [...marks, settled ? marked(value, `, settled by ${settled}`) : faint("not settled")];
}

/** Search results or disagreements, each of which `choose` opens. */
export function drawList(title, entries, view, choose) {
  turnTo("list", view);
  $("#list h2").textContent = title;
  $("#list ol").replaceChildren(...entries.map((entry) => {
    const notes = "settled" in entry ? disputed(entry) : [];
    const button = element("button", "", element("b", "", `R${entry.label.slice(1)} `), entry.excerpt, ...notes);
    button.addEventListener("click", () => choose(entry.number));
    return element("li", "", button);
  }));
}
