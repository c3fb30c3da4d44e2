// One item, closed and open. Text only ever enters the page as text nodes.

const PREVIEW_LENGTH = 280;
const MOST_CHIPS = 6;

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

function itemView({ task, item }, view) {
  // A disagreement takes two, so that filter keeps the other models in sight.
  const chosen = view.has("disagree") || view.has("versus") ? peersIn(task, view) : modelsIn(task, view);
  const models = chosen.filter((model) => model.row[item] !== null);
  const query = view.get("search")?.trim(), gold = task.gold[item];
  const slices = [...task.slices].filter(([, column]) => column[item] !== null);
  const facts = [task.name, `row ${models[0].row[item]}`, ...slices.map(([key, column]) => `${key} ${text(column[item])}`)];
  const texts = models.flatMap(({ prompt, reply }) => [prompt[item], reply[item]]).filter((number) => number !== null);
  const node = element("details", "item", element("summary", "",
    element("small", "", marked(facts.join(" · "), query)),
    task.pictures[item] !== null && element("span", "pictures", text(task.pictures[item]).split(" ").map(pictureView)),
    element("span", "preview", marked(preview([...new Set(texts)].map(text), query), query)),
    element("span", "chips",
      gold !== null && element("span", "chip", "gold ", element("b", "", marked(text(gold), query))),
      verdicts(models, item, view))));
  node.addEventListener("toggle", async () => {
    node.append(...opened(task, item, models, await unpackDetails(task, item), view));
  }, { once: true });
  return node;
}

function pictureView(name) {
  const src = byId(`picture-${name}`)?.textContent;
  return src ? Object.assign(element("img"), { src, alt: "The question's picture" }) : element("small", "", "(The run has lost this picture.)");
}

// Around the first match, or else the prompt's end, where the question follows its passage.
function preview(texts, query) {
  const flat = texts.map((line) => line.replace(/\s+/g, " ").trim());
  const pattern = query && new RegExp(patternOf(query), "i"), holder = pattern && flat.find((line) => pattern.test(line));
  const whole = holder || flat[0], last = Math.max(whole.length - PREVIEW_LENGTH, 0);
  const start = holder ? Math.min(Math.max(whole.search(pattern) - PREVIEW_LENGTH / 2, 0), last) : last;
  return (start ? "…" : "") + whole.slice(start, start + PREVIEW_LENGTH).toWellFormed() + (start < last ? "…" : "");
}

// A chip for each model or, where they are many, for each answer.
function verdicts(models, item, view) {
  if (models.length <= MOST_CHIPS) return models.map((model) => verdict([model], item, view));
  const answerKey = (model) => [readingOf(model, view).answer[item], readingOf(model, view).correct[item], model.flags[item]].join();
  const alike = [...Map.groupBy(models, answerKey).values()].sort((a, b) => b.length - a.length);
  const more = alike.length - MOST_CHIPS;
  return [...alike.slice(0, MOST_CHIPS).map((group) => verdict(group, item, view)), more > 0 && element("small", "", `and ${more} more`)];
}

function verdict(models, item, view) {
  const [model] = models, { answer, correct } = readingOf(model, view), flags = model.flags[item];
  const [kind, sign] = [["wrong", "✗ "], ["right", "✓ "]][correct[item]] ?? ["", ""];
  const missing = correct[item] === null ? "" : "no answer"; // an audit's shard asks for none
  const chip = element("span", `chip ${kind}`, `${sign}${models[1] ? `${models.length} models` : model.name} `,
    element("b", "", answer[item] === null ? missing : marked(text(answer[item]), view.get("search")?.trim())),
    flags !== null && ` (${text(flags)})`);
  chip.title = models.map(({ name }) => name).join(", ");
  return chip;
}

// Each distinct prompt, followed by the answers to it.
function opened(task, item, models, byModel, view) {
  const query = view.get("search")?.trim();
  const answerView = (model) => {
    const [options, values, span, details] = byModel[task.models.indexOf(model)];
    const listed = Object.entries(details).flatMap(([name, value]) => [element("dt", "", termButton(name)), element("dd", "", value)]);
    return element("div", "answer",
      verdict([model], item, view),
      options.length && optionsView(options, values),
      model.reply[item] !== null && replyView(text(model.reply[item]), span, query),
      listed.length && element("dl", "", listed));
  };
  return [...Map.groupBy(models, ({ prompt }) => prompt[item])].flatMap(([prompt, group]) => [
    element("h5", "", "Prompt"),
    element("pre", "prompt", marked(text(prompt), query)),
    element("div", "answers", group.map(answerView)),
  ]);
}

// Probabilities among the options alone, beside the log-probability or logit that was stored.
function optionsView(options, stored) {
  const values = stored.map((value) => value ?? -Infinity);
  const weights = values.map((value) => Math.exp(value - Math.max(...values)));
  const total = weights.reduce((sum, weight) => sum + weight);
  return element("table", "options", element("caption", "", termButton("options")), options.map((option, i) => {
    const bar = element("progress");
    bar.value = weights[i] / total || 0;
    return element("tr", "",
      element("th", "", option),
      element("td", "", bar),
      element("td", "", `${(100 * bar.value).toFixed(1)}%`),
      element("td", "", element("small", "", values[i].toFixed(2))));
  }));
}

function replyView(reply, span, query) {
  if (!span) return element("pre", "reply", marked(reply || "(an empty reply)", query));
  const characters = [...reply]; // Python counts code points, and JavaScript UTF-16 units
  const part = (start, end) => marked(characters.slice(start, end).join(""), query);
  const read = Object.assign(element("mark", "read", part(...span)), { title: "The answer was read here" });
  return element("pre", "reply", part(0, span[0]), read, part(span[1]));
}
