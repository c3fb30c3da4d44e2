// Unpacking what items.py packed.

let data; // { tasks, terms, lines, texts }, in which a text is known by its number

async function unpackIndex() {
  data = await unpacked(byId("packed-items"));
  const column = (number) => data.columns[number];
  for (const task of data.tasks) {
    for (const name of ["gold", "pictures"]) task[name] = column(task[name]);
    task.slices = new Map(task.slices.map(([key, number]) => [key, column(number)]));
    for (const model of task.models) {
      for (const name of ["row", "prompt", "reply", "flags"]) model[name] = column(model[name]);
      model.readings = new Map(Object.entries(model.readings).map(([name, [answer, correct]]) =>
        [name, { answer: column(answer), correct: column(correct) }]));
    }
  }
}

const text = (number) => data.texts[number].map((line) => data.lines[line]).join("\n");

// For each of the task's models, what only an open item shows.
async function unpackDetails(task, item) {
  const batch = document.getElementsByClassName("packed-batch")[task.batch + Math.floor(item / data.batchSize)];
  return (await unpacked(batch))[item % data.batchSize];
}
