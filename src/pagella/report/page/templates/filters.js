// Which items a view holds, and what it could be narrowed by.

const ALIKE = ["aàá", "eèé", "iìí", "oòó", "uùú", "'’", " _"];
const MOST_CHOICES = 200; // free text has as many answers as items, and is left to the search

// A pattern for the query as it is, but for case and accents.
function patternOf(query) {
  return [...query.normalize().toLowerCase()].map((character) => {
    const alike = ALIKE.find((group) => group.includes(character));
    return alike ? `[${alike}]` : character.replace(/[\\^$.*+?()[\]{}|]/, "\\$&");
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
  const lines = data.lines.map((line) => within.test(line));
  const holds = onTexts((number) => data.texts[number].some((line) => lines[line]));
  const names = onTexts((number) => whole.test(text(number)));
  const row = Number(query.replace(/^row\s*/i, ""));
  return {
    isRow: (model, item) => model.row[item] === row,
    inItem: (task, slices, item) => holds(task.gold[item]) || slices.some((column) => names(column[item])),
    inAnswer: (model, read, item) => holds(model.prompt[item]) || holds(model.reply[item]) || holds(read.answer[item]),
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
function disagree(readings, models, item) {
  const answered = readings.filter((_, n) => models[n].row[item] !== null);
  return answered.some(({ answer }) => answer[item] !== answered[0].answer[item])
    && !answered.every(({ correct }) => correct[item]);
}

// As { task, item }, with a row that the search names before the rest.
function itemsIn(view) {
  const query = view.get("search")?.trim(), search = query && searcher(query);
  const [isGold, isAnswer] = [equalTo(view.get("gold")), equalTo(view.get("answer"))];
  const [wrong, disagreeing, versus, flag] = ["wrong", "disagree", "versus", "flag"].map((name) => view.get(name));
  const isFlagged = flag === null ? () => true : onTexts((number) => text(number).split(", ").includes(flag));
  const rows = view.has("rows") && new Set(view.get("rows").split(",").map(Number));
  const bySlice = [...view].filter(([name]) => name.startsWith("by.")).map(([name, value]) => [name.slice(3), equalTo(value)]);
  const named = [], others = [];
  for (const task of tasksIn(view)) {
    const models = modelsIn(task, view), readings = models.map((model) => readingOf(model, view));
    const peers = peersIn(task, view), theirs = peers.map((model) => readingOf(model, view));
    const rival = theirs[peers.findIndex((model) => isCalled(model, versus))], slices = [...task.slices.values()];
    for (let item = 0; item < task.gold.length; item++) {
      if (!isGold(task.gold[item]) || !bySlice.every(([key, is]) => is(task.slices.get(key)?.[item] ?? null))) continue;
      if (disagreeing && !disagree(theirs, peers, item)) continue;
      const isRow = search && models.some((model) => search.isRow(model, item));
      const isFound = !search || isRow || search.inItem(task, slices, item);
      const fits = (model, n) =>
        model.row[item] !== null
        && (!wrong || readings[n].correct[item] === 0)
        && (!rows || rows.has(model.row[item]))
        && (versus === null || disagreeing || rival?.correct[item] === 1 - readings[n].correct[item])
        && isFlagged(model.flags[item])
        && isAnswer(readings[n].answer[item])
        && (isFound || search.inAnswer(model, readings[n], item));
      if (models.some(fits)) (isRow ? named : others).push({ task, item });
    }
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
  return [
    ["task", "Task", data.tasks.map(({ name }) => name)],
    ["model", "Model", names],
    ["versus", "Where it differs from", view.has("model") ? names.filter((name) => name !== view.get("model")) : []],
    ["reading", "Decided", distinct(models.flatMap(({ readings }) => [...readings.keys()]))],
    ...taskFilters.map(several),
    ["flag", "Flag", distinct(valuesIn(models.map(({ flags }) => flags)).flatMap((flags) => flags.split(", ")))],
    ["rows", "Rows", []],
  ];
}
