// One item, closed and open. Text only ever enters the page as text nodes.

const PREVIEW_LENGTH = 280;
const CHIP_LENGTH = 100;
const MOST_CHIPS = 6;
const MOST_PARTS = 6;
// A chat template's marks, with the role that follows one.
const MARKS = /(?:<[|｜][^<>\n]{1,40}>|\[\/?INST\]|<\/?(?:s|bos|think)>|<(?:start|end)_of_turn>)(?:(?:system|user|assistant|model)(?=\n|<|$))?/g;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flat().filter(Boolean));
  return node;
}

// The text in pieces, with what was searched for marked.
function marked(string, query) {
  if (!query) return [string];
  const pieces = string.split(new RegExp(`(${patternOf(query)})`, "i"));
  return pieces.map((piece, n) => (n % 2 ? element("mark", "match", piece) : piece));
}

function termButton(name) {
  const [words, anchor] = data.terms[name], button = element("button", "term", words);
  button.setAttribute("popovertarget", anchor);
  return button;
}

function itemView({ task, parts }, view) {
  // A disagreement takes two, so those filters keep the other models in sight.
  const chosen = view.has("disagree") || view.has("versus") ? peersIn(task, view) : modelsIn(task, view);
  const modelsOf = (part) => chosen.filter((model) => model.row[part] !== null);
  const differs = (part) => new Set(modelsOf(part).map((model) => readingOf(model, view).answer[part])).size > 1;
  if (view.has("versus") && parts.some(differs)) parts = parts.filter(differs);

  // The slices in which an item's parts differ name the parts, and the others describe the item.
  const [first] = parts, query = view.get("search")?.trim(), slices = [...task.slices];
  const varies = ([, column]) => parts.some((part) => column[part] !== column[first]);
  const describe = (some, part) => some.filter(([, column]) => column[part] !== null).map(([key, column]) => `${key} ${text(column[part])}`);
  const partName = (part) => describe(slices.filter(varies), part).join(" · ");
  const facts = [task.name, `row ${modelsOf(first)[0].row[first]}`, ...describe(slices.filter((slice) => !varies(slice)), first)];
  const chips = (part) => element("span", "chips",
    partName(part) && element("small", "", partName(part)),
    task.gold[part] !== null && element("span", "chip", "gold ", element("b", "", marked(text(task.gold[part]), query))),
    verdicts(modelsOf(part), part, view));
  const texts = parts.flatMap((part) => modelsOf(part).flatMap(({ prompt, reply }) => [prompt[part], reply[part]]));
  const evidence = new Set(parts.map((part) => task.evidence[part]).filter((number) => number !== null));
  const node = element("details", "item", element("summary", "",
    element("small", "", marked(facts.join(" · "), query)),
    task.pictures[first] !== null && element("span", "pictures", text(task.pictures[first]).split(" ").map(pictureView)),
    element("span", "preview", marked(preview(task, first, [...new Set(texts)].filter((number) => number !== null), query), query)),
    parts.slice(0, MOST_PARTS).map(chips),
    parts.length > MOST_PARTS && element("small", "", `and ${parts.length - MOST_PARTS} more`),
    [...evidence].map((number) => element("span", "evidence", text(number)))));
  node.addEventListener("toggle", async () => {
    const answers = parts.flatMap((part) => modelsOf(part).map((model) => ({ part, model, name: partName(part) })));
    node.append(...opened(task, answers, await unpackDetails(task, parts), view));
    for (const box of node.querySelectorAll("pre")) scrollToWhatMatters(box);
    if (node.contains(document.activeElement)) node.scrollIntoView({ block: "nearest" });
  }, { once: true });
  return node;
}

// A long text is scrolled to what was searched for, or else to its question's end or to its answer.
function scrollToWhatMatters(box) {
  const place = box.querySelector(".match") ?? box.querySelector(".read, .asked");
  if (place) box.scrollTop = place.offsetTop - box.clientHeight / 2;
}

function pictureView(name) {
  const src = byId(`picture-${name}`)?.textContent;
  return src ? Object.assign(element("img"), { src, alt: "The question's picture" }) : element("small", "", "(The run has lost this picture.)");
}

// The question with its options, or else the words around what was searched for.
function preview(task, part, texts, query) {
  const flat = (number) => (number === null ? "" : text(number).replace(MARKS, " ").replace(/\s+/g, " ").trim());
  const question = flat(task.question[part] ?? texts[0]), options = flat(task.options[part]);
  const usual = `${excerpt(question, Infinity)} ${excerpt(options, 0)}`.trim();
  const pattern = query && new RegExp(patternOf(query), "i");
  const holder = pattern && !pattern.test(usual) && texts.map(flat).find((whole) => pattern.test(whole));
  return holder ? excerpt(holder, holder.search(pattern) - PREVIEW_LENGTH / 2) : usual;
}

// Whole words, from about this place. A question follows its passage, so its end matters most.
function excerpt(whole, place, length = PREVIEW_LENGTH) {
  const last = Math.max(whole.length - length, 0), start = Math.min(Math.max(place, 0), last);
  let piece = whole.slice(Math.max(start - 1, 0), start + length + 1).toWellFormed();
  if (start > 0) piece = `… ${piece.replace(/^\S{0,40} /, "")}`;
  return start < last ? `${piece.replace(/ \S{0,40}$/, "")} …` : piece;
}

// A chip for each model or, where they are many, for each answer.
function verdicts(models, part, view) {
  if (models.length <= MOST_CHIPS) return models.map((model) => verdict([model], part, view));
  const answerKey = (model) => [readingOf(model, view).answer[part], readingOf(model, view).correct[part], model.flags[part]].join();
  const alike = [...Map.groupBy(models, answerKey).values()].sort((a, b) => b.length - a.length);
  const more = alike.length - MOST_CHIPS;
  return [...alike.slice(0, MOST_CHIPS).map((group) => verdict(group, part, view)), more > 0 && element("small", "", `and ${more} more`)];
}

function verdict(models, part, view, besideReply = false) {
  const [model] = models, { answer, correct } = readingOf(model, view), flags = model.flags[part];
  const [kind, sign] = [["wrong", "✗ "], ["right", "✓ "]][correct[part]] ?? ["", ""];
  const missing = correct[part] === null ? "" : "no answer"; // an audit's shard asks for none
  const given = answer[part] === null ? missing : text(answer[part]);
  const isRepeated = besideReply && given.length > CHIP_LENGTH / 2 && model.reply[part] !== null && text(model.reply[part]).trim() === given;
  const chip = element("span", `chip ${kind}`, `${sign}${models[1] ? `${models.length} models` : model.name} `,
    element("b", "", !isRepeated && marked(excerpt(given, 0, CHIP_LENGTH), view.get("search")?.trim())),
    flags !== null && ` (${text(flags)})`);
  chip.title = models.map(({ name }) => name).join(", ");
  return chip;
}

// Each distinct prompt, followed by the answers to it.
function opened(task, answers, detailsByPart, view) {
  const query = view.get("search")?.trim();
  const answerView = ({ part, model, name }) => {
    const [options, scores, span, details] = detailsByPart.get(part)[task.models.indexOf(model)];
    const listed = Object.entries(details).flatMap(([term, value]) => [element("dt", "", termButton(term)), element("dd", "", value)]);
    return element("div", "answer",
      name && element("small", "", `${name} `),
      verdict([model], part, view, true),
      options.length && optionsView(options, scores, model.readings.has(view.get("reading")) && view.get("reading")),
      model.reply[part] !== null && replyView(text(model.reply[part]), span, query),
      listed.length && element("dl", "", listed));
  };
  return [...Map.groupBy(answers, ({ part, model }) => model.prompt[part])].flatMap(([prompt, group]) => [
    element("h5", "", "Prompt"),
    promptView(text(prompt), task.question[group[0].part], query),
    element("div", "answers", group.map(answerView)),
  ]);
}

function promptView(prompt, question, query) {
  const ending = question === null ? "" : text(question).split("\n").at(-1);
  const at = prompt.lastIndexOf(ending), end = at < 0 ? prompt.length : prompt.indexOf("\n", at + ending.length);
  if (query || end < 0) return element("pre", "prompt", marked(prompt, query), element("span", "asked"));
  return element("pre", "prompt", prompt.slice(0, end), element("span", "asked"), prompt.slice(end));
}

// The probabilities that decided the answer, beside their logarithms or logits.
function optionsView(options, [plain, calibrated], reading) {
  const isPerCharacter = reading === "per character", isCalibrated = reading === "calibrated" && calibrated;
  const values = (isCalibrated || plain).map((value, i) => (value ?? -Infinity) / (isPerCharacter ? [...options[i]].length : 1));
  const weights = values.map((value) => Math.exp(value - Math.max(...values)));
  const total = weights.reduce((sum, weight) => sum + weight);
  const caption = element("caption", "", termButton("options"), (isPerCharacter || isCalibrated) && `, ${reading}`);
  return element("table", "options", caption, options.map((option, i) => {
    const bar = element("progress");
    bar.value = weights[i] / total || 0;
    return element("tr", "",
      element("th", "", option),
      element("td", "", bar),
      element("td", "", `${(100 * bar.value).toFixed(1)}%`),
      element("td", "", element("small", "", values[i].toFixed(2).replace(/^-(?=0\.00$)/, ""))));
  }));
}

function replyView(reply, span, query) {
  if (!span) return element("pre", "reply", marked(reply || "(an empty reply)", query));
  const characters = [...reply]; // Python counts code points, and JavaScript UTF-16 units
  const piece = (start, end) => marked(characters.slice(start, end).join(""), query);
  const read = Object.assign(element("mark", "read", piece(...span)), { title: "The answer was read here" });
  return element("pre", "reply", piece(0, span[0]), read, piece(span[1]));
}
