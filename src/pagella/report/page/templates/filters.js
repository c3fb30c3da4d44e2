// Which items a view holds, and what it could be narrowed by.

const MOST_CHOICES = 200; // free text has as many answers as items, and is left to the search
const ACCENTS = /[\u0300-\u036f]/g;
const withoutAccents = (string) => string.normalize("NFD").replace(ACCENTS, "").normalize().toLowerCase();

// The characters that a plain one stands for in a search.
const ALIKE = new Map(["'’‘", '"“”«»', "-–—−", "dđ", "lł", "oø"].map((group) => [group[0], group]));
for (let code = 0xc0; code < 0x2000; code++) {
  const character = String.fromCharCode(code), plain = withoutAccents(character);
  if (/^\p{L}$/u.test(plain) && plain !== character.toLowerCase()) ALIKE.set(plain, (ALIKE.get(plain) ?? plain) + character);
}

// A pattern for the query as it is, but for case, accents and the spaces between its words.
function patternOf(query) {
  return [...withoutAccents(query).replace(/[\s_]+/g, " ")].map((character) => {
    if (character === " ") return "[\\s_]+";
    const alike = ALIKE.get(character) ?? [...ALIKE.values()].find((group) => group.includes(character));
    return alike ? `[${alike}]${ACCENTS.source}*` : character.replace(/[\\^$.*+?()[\]{}|]/, "\\$&");
  }).join("");
}

// Tests a text by its number. Each is tested once, however many items have it.
function onTexts(test) {
  const cache = new Int8Array(data.texts.length);
  return (number) => number !== null && (cache[number] ||= test(number) ? 1 : -1) > 0;
}

const equalTo = (wanted) => (wanted === null ? () => true : onTexts((number) => text(number) === wanted));

// Words are looked for within texts, but a slice must be named whole: history is not art_history.
function searcher(query) {
  const within = new RegExp(patternOf(query), "i"), whole = new RegExp(`^${patternOf(query)}$`, "i");
  const [first, ...others] = query.split(/\s+/), start = new RegExp(patternOf(first), "i");
  const lines = data.lines.map((line) => start.test(line));
  // Several words may run over a line's end.
  const holds = onTexts((number) => data.texts[number].some((line) => lines[line]) && (!others.length || within.test(text(number))));
  const names = onTexts((number) => whole.test(text(number)));
  const row = Number(query.replace(/^row\s*/i, ""));
  return {
    isRow: (model, part) => model.row[part] === row,
    inItem: (task, slices, part) => holds(task.gold[part]) || slices.some((column) => names(column[part])),
    inAnswer: (model, read, part) => holds(model.prompt[part]) || holds(model.reply[part]) || holds(read.answer[part]),
  };
}

const tasksIn = (view) => data.tasks.filter(({ name }) => [null, name].includes(view.get("task")));
const isCalled = (model, name) => model.name === name || model.run === name;
const readingOf = (model, view) => model.readings.get(view.get("reading")) ?? model.readings.get("");
const modelsIn = (task, view) =>
  task.models.filter((model) => !view.has("model") || isCalled(model, view.get("model")));

// Those that the chosen model is held against, and that model itself.
const peersIn = (task, view) => task.models.filter((model) =>
  !view.has("versus") || ["model", "versus"].some((name) => isCalled(model, view.get(name))));

// Two right answers agree, however each is written.
function disagree(readings, models, part) {
  const answered = readings.filter((_, n) => models[n].row[part] !== null);
  return answered.some(({ answer }) => answer[part] !== answered[0].answer[part])
    && !answered.every(({ correct }) => correct[part]);
}

const listing = (wanted) => (wanted === null ? () => true : onTexts((number) => text(number).split(", ").includes(wanted)));

// Tests whether a model differs from the one that it is held against: by a metric, or in being right.
function differsFromRival(task, view) {
  const rival = task.models.find((model) => isCalled(model, view.get("versus"))), metric = view.get("metric");
  if (!view.has("versus") || (view.has("disagree") && !metric)) return () => true;
  const valuesOf = (model) => (metric ? model.counts.get(metric) : readingOf(model, view).correct) ?? [];
  const theirs = rival ? valuesOf(rival) : [], ours = new Map(task.models.map((model) => [model, valuesOf(model)]));
  return (model, part) => {
    const [a, b] = [ours.get(model)[part] ?? null, theirs[part] ?? null];
    return a !== null && b !== null && a !== b;
  };
}

// As { task, parts }, with the parts that fit. A row that the search names comes before the rest.
function itemsIn(view) {
  const query = view.get("search")?.trim(), search = query && searcher(query);
  const [isGold, isAnswer] = [equalTo(view.get("gold")), equalTo(view.get("answer"))];
  const [isFlagged, isOnly] = [listing(view.get("flag")), listing(view.get("only"))];
  const [wrong, disagreeing] = [view.get("wrong"), view.get("disagree")];
  const rows = view.has("rows") && new Set(view.get("rows").split(",").map(Number));
  const bySlice = [...view].filter(([name]) => name.startsWith("by.")).map(([name, value]) => [name.slice(3), equalTo(value)]);
  let named = [], others = [];
  for (const task of tasksIn(view)) {
    const models = modelsIn(task, view), readings = models.map((model) => readingOf(model, view));
    const peers = peersIn(task, view), theirs = peers.map((model) => readingOf(model, view));
    const differs = differsFromRival(task, view), slices = [...task.slices.values()], items = [];
    for (let part = 0; part < task.gold.length; part++) {
      if (!isGold(task.gold[part]) || !isOnly(task.only[part])) continue;
      if (!bySlice.every(([key, is]) => is(task.slices.get(key)?.[part] ?? null))) continue;
      if (disagreeing && !disagree(theirs, peers, part)) continue;
      const isRow = search && models.some((model) => search.isRow(model, part));
      const isFound = !search || isRow || search.inItem(task, slices, part);
      const fits = (model, n) =>
        model.row[part] !== null
        && (!wrong || readings[n].correct[part] === 0)
        && (!rows || rows.has(model.row[part]))
        && differs(model, part)
        && isFlagged(model.flags[part])
        && isAnswer(readings[n].answer[part])
        && (isFound || search.inAnswer(model, readings[n], part));
      if (!models.some(fits)) continue;
      if (task.item[items.at(-1)?.parts[0]] === task.item[part]) items.at(-1).parts.push(part);
      else items.push({ task, parts: [part], isRow });
    }
    const suspicion = ({ parts }) => Math.min(...parts.map((part) => task.suspicion[part]));
    if (view.get("only") === "suspect") items.sort((a, b) => suspicion(a) - suspicion(b));
    named = named.concat(items.filter(({ isRow }) => isRow));
    others = others.concat(items.filter(({ isRow }) => !isRow));
  }
  return named.concat(others);
}

function valuesIn(columns) {
  const numbers = new Set();
  for (const column of new Set(columns)) {
    for (const number of column) if (number !== null) numbers.add(number);
    if (numbers.size > MOST_CHOICES) return [];
  }
  return [...numbers].map(text).sort(new Intl.Collator("it", { numeric: true }).compare);
}

// As [its name in the address, its label, its values]. Slices and answers are one task's.
function choicesIn(view) {
  const tasks = tasksIn(view), models = tasks.flatMap((task) => task.models), [task] = tasks;
  const distinct = (values) => [...new Set(values)].filter(Boolean);
  const names = distinct(models.map(({ name }) => name));
  const taskFilters = tasks.length === 1 ? [
    ...[...task.slices].map(([key, column]) => [`by.${key}`, key, valuesIn([column])]),
    ["gold", "Gold", valuesIn([task.gold])],
    ["answer", "Answer", valuesIn(models.map((model) => readingOf(model, view).answer))],
  ] : [];
  const several = (choice) => (choice[2].length > 1 ? choice : [choice[0], choice[1], []]);
  const listed = (columns) => distinct(valuesIn(columns).flatMap((words) => words.split(", "))).sort();
  return [
    ["only", "Only", listed(tasks.map(({ only }) => only))],
    ["task", "Task", data.tasks.map(({ name }) => name)],
    ["model", "Model", names],
    ["versus", "Where it differs from", view.has("model") ? names.filter((name) => name !== view.get("model")) : []],
    ["metric", "By the metric", []],
    ["reading", "Decided", distinct(models.flatMap(({ readings }) => [...readings.keys()]))],
    ...taskFilters.map(several),
    ["flag", "Flag", listed(models.map(({ flags }) => flags))],
    ["rows", "Rows", []],
  ];
}
