// Unpacking what items.py packed. A column has a value for each part of each item: an item with
// several labels, prompts, samples or turns has several parts, which stand together.

let data; // { tasks, terms, lines, texts }, in which a text is known by its number

async function unpackIndex() {
  data = await unpacked(byId("packed-items"));
  const column = (number) => data.columns[number];
  for (const task of data.tasks) {
    for (const name of ["item", "gold", "pictures", "question", "options", "only", "evidence", "suspicion"]) task[name] = column(task[name]);
    task.slices = new Map(task.slices.map(([key, number]) => [key, column(number)]));
    for (const model of task.models) {
      for (const name of ["row", "prompt", "reply", "flags"]) model[name] = column(model[name]);
      model.counts = new Map(model.counts.map(([metric, number]) => [metric, column(number)]));
      model.readings = new Map(Object.entries(model.readings).map(([name, [answer, correct]]) =>
        [name, { answer: column(answer), correct: column(correct) }]));
    }
  }
}

const text = (number) => data.texts[number].map((line) => data.lines[line]).join("\n");

// For each of these parts and each of the task's models, what only an open item shows.
async function unpackDetails(task, parts) {
  const packed = document.getElementsByClassName("packed-batch"), details = new Map();
  for (const [batch, inBatch] of Map.groupBy(parts, (part) => Math.floor(part / data.batchSize))) {
    const all = await unpacked(packed[task.batch + batch]);
    for (const part of inBatch) details.set(part, all[part % data.batchSize]);
  }
  return details;
}
