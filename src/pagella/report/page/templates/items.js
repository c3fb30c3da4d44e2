// The item browser: its controls change the view, and the view decides what is listed.

const PAGE_SIZE = 20;
const thousands = (number) => number.toLocaleString("en");
let view = new URLSearchParams(), found = [];

const lastPage = () => Math.max(Math.ceil(found.length / PAGE_SIZE), 1);
const currentPage = () => Math.min(Math.max(Math.floor(view.get("page")) || 1, 1), lastPage());
const nameOf = ({ task, item }) => `${task.name}:${item + 1}`;

// A filter that the address names always has its control, so that none is at work unseen.
function drawControls() {
  const choices = choicesIn(view), known = choices.map(([name]) => name);
  const foreign = [...view.keys()].filter((name) => !known.includes(name) && /^(by\.|gold$|answer$)/.test(name));
  const focused = document.activeElement.matches("#choices select") && document.activeElement.name;
  byId("choices").replaceChildren(...[...choices, ...foreign.map((name) => [name, name.replace("by.", ""), []])]
    .filter(([name, , values]) => values.length || view.has(name))
    .map(([name, label, values]) => {
      const offered = new Set([...values, ...view.getAll(name)]);
      const none = new Option({ reading: "plain", versus: "–" }[name] ?? "all", "");
      const select = element("select", "", none, [...offered].map((value) => new Option(value, value)));
      return element("label", "", element("small", "", label), Object.assign(select, { name, id: name, value: view.get(name) ?? "" }));
    }));
  if (focused) byId(focused)?.focus();
  byId("search").value = view.get("search") ?? "";
  for (const name of ["wrong", "disagree"]) byId(name).checked = view.has(name);
}

function drawPage() {
  const start = (currentPage() - 1) * PAGE_SIZE, shown = found.slice(start, start + PAGE_SIZE);
  byId("found").replaceChildren(...shown.map((each) => {
    const made = itemView(each, view), name = nameOf(each);
    made.open = view.has("open", name);
    made.addEventListener("toggle", () => {
      if (!made.isConnected || made.open === view.has("open", name)) return;
      view[made.open ? "append" : "delete"]("open", name);
      rememberView(view);
    });
    return made;
  }));
  for (const count of document.getElementsByClassName("count")) {
    count.textContent = found.length
      ? `${thousands(start + 1)}–${thousands(start + shown.length)} of ${thousands(found.length)}`
      : "No item fits these filters.";
  }
  for (const button of document.querySelectorAll("[data-turn]")) {
    button.disabled = currentPage() === (button.dataset.turn < 0 ? 1 : lastPage());
  }
  byId("found").nextElementSibling.hidden = lastPage() === 1;
}

function change({ target }) {
  const value = target.type === "checkbox" ? (target.checked ? "1" : "") : target.value;
  const outdated = { task: /^(by\.|gold$|answer$|rows$)/, model: /^versus$/ }[target.name];
  for (const name of [...view.keys()]) {
    if (name === "page" || name === "open" || name === target.name || outdated?.test(name)) view.delete(name);
  }
  if (value) view.set(target.name, value);
  rememberView(view);
  found = itemsIn(view);
  if (target.matches("select")) drawControls();
  drawPage();
}

function turn({ target }) {
  view.set("page", currentPage() + Number(target.dataset.turn));
  view.delete("open");
  rememberView(view);
  drawPage();
  if (!target.id) byId("items").scrollIntoView();
}

function followAddress() {
  const addressed = addressedView();
  if (!addressed && !byId("filters").disabled) return;
  view = addressed ?? view;
  found = itemsIn(view);
  // The item that a link names is shown, whichever page it is on.
  const named = view.has("open") ? found.findIndex((each) => view.has("open", nameOf(each))) : -1;
  if (named >= 0) view.set("page", Math.floor(named / PAGE_SIZE) + 1);
  drawControls();
  drawPage();
  if (addressed) (document.querySelector(".item[open]") ?? byId("items")).scrollIntoView();
}

unpackIndex().then(() => {
  byId("disagree").parentElement.hidden = data.tasks.every(({ models }) => models.length < 2);
  byId("filters").addEventListener("input", change);
  for (const button of document.querySelectorAll("[data-turn]")) button.addEventListener("click", turn);
  addEventListener("hashchange", followAddress);
  followAddress();
  byId("filters").disabled = false;
});
