// The item browser. Text only ever enters the page as text nodes.
"use strict";

const PAGE_SIZE = 20;
const PREVIEW_LENGTH = 280;
const ACCENTED = ["aàá", "eèé", "iìí", "oòó", "uùú", "'’"];

const byId = (id) => document.getElementById(id);
const thousands = (number) => number.toLocaleString("en");
let data, found = [], page = 0;

// ---- Unpacking what items.py packed

async function unpack() {
  const binary = atob(byId("packed-items").textContent);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const packed = await new Response(stream).json();
  return { ...packed, items: packed.items.map(unpackItem) };
}

function unpackItem([task, row, slice, gold, packedAnswers]) {
  const answers = packedAnswers.map(
    ([model, prompt, prediction, correct, flags, options, reply, span, details]) =>
      ({ model, prompt, prediction, correct, flags, options, reply, span, details }),
  );
  // Two right answers agree, however each is written.
  const disagree = answers.some((answer) => answer.prediction !== answers[0].prediction)
    && !answers.every((answer) => answer.correct);
  return { task, row, slice, gold, answers, disagree };
}

const text = (number) => data.texts[number].map((line) => data.lines[line]).join("\n");

// ---- Filtering

// Whether a text holds the query, whatever its case and accents. Each line is searched once.
function searcher(query) {
  const pattern = new RegExp([...query.normalize().toLowerCase()].map(characterPattern).join(""), "i");
  const lines = data.lines.map((line) => pattern.test(line));
  return (number) => number !== null && data.texts[number].some((line) => lines[line]);
}

function characterPattern(character) {
  const alike = ACCENTED.find((group) => group.includes(character));
  return alike ? `[${alike}]` : character.replace(/[\\^$.*+?()[\]{}|]/, "\\$&");
}

function filter() {
  const [task, model] = ["task", "model"].map((id) => byId(id).selectedIndex - 1);
  const [wrong, unreadable, disagree] = ["wrong", "unreadable", "disagree"].map((id) => byId(id).checked);
  const query = byId("search").value.trim();
  const holds = query ? searcher(query) : () => true;
  const fits = (item, answer) =>
    (model < 0 || answer.model === model)
    && (!wrong || answer.correct === false)
    && (!unreadable || answer.flags.includes("unreadable"))
    && (holds(answer.prompt) || holds(answer.reply) || holds(answer.prediction)
      || holds(item.gold) || holds(item.slice));
  found = data.items.filter((item) =>
    (task < 0 || item.task === task)
    && (!disagree || item.disagree)
    && item.answers.some((answer) => fits(item, answer)));
  turnTo(0);
}

// ---- Showing

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

function turnTo(number) {
  page = number;
  const start = page * PAGE_SIZE, shown = found.slice(start, start + PAGE_SIZE);
  byId("found").replaceChildren(...shown.map(itemView));
  byId("count").textContent = found.length
    ? `${thousands(start + 1)}–${thousands(start + shown.length)} of ${thousands(found.length)}`
    : "No item fits these filters.";
  byId("previous").disabled = page === 0;
  byId("next").disabled = start + PAGE_SIZE >= found.length;
}

function itemView(item) {
  // A disagreement takes two, so that filter keeps the other models in sight.
  const model = byId("disagree").checked ? -1 : byId("model").selectedIndex - 1;
  const answers = item.answers.filter((answer) => model < 0 || answer.model === model);
  const place = [data.tasks[item.task], `row ${item.row}`, text(item.slice)].filter(Boolean);
  const gold = item.gold !== null && element("span", "chip", "gold ", element("b", "", text(item.gold)));
  const summary = element("summary", "",
    element("small", "", place.join(" · ")),
    element("span", "preview", preview(text(answers[0].prompt))),
    element("span", "chips", gold, ...answers.map(verdict)));
  const view = element("details", "item", summary);
  view.addEventListener("toggle", () => view.append(...opened(answers)), { once: true });
  return view;
}

// The question comes last, after the passage and the examples.
function preview(prompt) {
  const characters = [...prompt.slice(-4 * PREVIEW_LENGTH).replace(/\s+/g, " ").trim()];
  return (characters.length > PREVIEW_LENGTH ? "…" : "") + characters.slice(-PREVIEW_LENGTH).join("");
}

function verdict(answer) {
  const [kind, sign] = { true: ["right", "✓ "], false: ["wrong", "✗ "] }[answer.correct] ?? ["", ""];
  const missing = answer.correct === null ? "" : "no answer"; // an audit's shard asks for none
  const prediction = answer.prediction === null ? missing : text(answer.prediction);
  return element("span", `chip ${kind}`, `${sign}${data.models[answer.model]} `,
    element("b", "", prediction), answer.flags.length && ` (${answer.flags.join(", ")})`);
}

// Each distinct prompt, followed by the answers to it.
function opened(answers) {
  return [...new Set(answers.map((answer) => answer.prompt))].flatMap((prompt) => [
    element("h5", "", "Prompt"),
    element("pre", "prompt", text(prompt)),
    element("div", "answers", ...answers.filter((answer) => answer.prompt === prompt).map(answerView)),
  ]);
}

function answerView(answer) {
  const details = answer.details.flatMap(([name, value]) => [
    element("dt", "", text(name).replaceAll("_", " ")),
    element("dd", "", text(value)),
  ]);
  return element("div", "answer",
    verdict(answer),
    answer.options.length && optionsView(answer.options),
    answer.reply !== null && replyView(text(answer.reply), answer.span),
    details.length && element("dl", "", ...details));
}

// Probabilities among the options alone, beside the log-probability or logit that was stored.
function optionsView(options) {
  const values = options.map(([, value]) => value ?? -Infinity);
  const weights = values.map((value) => Math.exp(value - Math.max(...values)));
  const total = weights.reduce((sum, weight) => sum + weight);
  return element("table", "options", ...options.map(([option], i) => {
    const bar = element("progress");
    bar.value = weights[i] / total || 0;
    return element("tr", "",
      element("th", "", text(option)),
      element("td", "", bar),
      element("td", "", `${(100 * bar.value).toFixed(1)}%`),
      element("td", "", element("small", "", values[i].toFixed(2))));
  }));
}

function replyView(reply, span) {
  if (!span) return element("pre", "reply", reply || "(an empty reply)");
  const characters = [...reply];  // Python counts code points, and JavaScript UTF-16 units
  const part = (start, end) => characters.slice(start, end).join("");
  return element("pre", "reply", part(0, span[0]), element("mark", "", part(...span)), part(span[1]));
}

unpack().then((unpacked) => {
  data = unpacked;
  byId("task").append(...data.tasks.map((name) => new Option(name)));
  byId("model").append(...data.models.map((name) => new Option(name)));
  byId("disagree").parentElement.hidden = data.models.length < 2;
  byId("filters").addEventListener("input", filter);
  byId("previous").addEventListener("click", () => turnTo(page - 1));
  byId("next").addEventListener("click", () => turnTo(page + 1));
  byId("filters").disabled = false;
  filter();
});
