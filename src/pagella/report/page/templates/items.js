// The item browser: its controls change the view, and the view decides what is listed.

const PAGE_SIZE = 20;
const thousands = (number) => number.toLocaleString("en");
let view = new URLSearchParams(), matches = [];

const lastPage = () => Math.max(Math.ceil(matches.length / PAGE_SIZE), 1);
const currentPage = () => Math.min(Math.max(Math.floor(view.get("page")) || 1, 1), lastPage());
const nameOf = ({ task, parts }) => `${task.name}:${task.item[parts[0]] + 1}`;

// A filter that the address names always has its control, so that none is at work unseen.
function drawControls() {
  const choices = choicesIn(view), names = choices.map(([name]) => name);
  const foreign = [...view.keys()].filter((name) => !names.includes(name) && /^(by\.|gold$|answer$)/.test(name));
  const focused = document.activeElement.matches("#choices select") && document.activeElement.name;
  byId("choices").replaceChildren(...[...choices, ...foreign.map((name) => [name, name.replace("by.", ""), []])]
    .filter(([name, , values]) => values.length || view.has(name))
    .map(([name, label, values]) => {
      const offered = new Set([...values, ...view.getAll(name)]);
      const none = new Option({ reading: "plain", versus: "–", only: "–", metric: "–" }[name] ?? "all", "");
      const select = element("select", "", none, [...offered].map((value) => new Option(value, value)));
      return element("label", "", element("small", "", label), Object.assign(select, { name, id: name, value: view.get(name) ?? "" }));
    }));
  if (focused) byId(focused)?.focus();
  byId("search").value = view.get("search") ?? "";
  for (const name of ["wrong", "disagree"]) byId(name).checked = view.has(name);
}

function drawPage() {
  const start = (currentPage() - 1) * PAGE_SIZE, shown = matches.slice(start, start + PAGE_SIZE);
  byId("found").replaceChildren(...shown.map((match) => {
    const node = itemView(match, view), name = nameOf(match);
    node.open = view.has("open", name);
    node.addEventListener("toggle", () => {
      if (!node.isConnected || node.open === view.has("open", name)) return;
      view[node.open ? "append" : "delete"]("open", name);
      rememberView(view);
    });
    return node;
  }));
  for (const count of document.getElementsByClassName("count")) {
    count.textContent = matches.length
      ? `${thousands(start + 1)}–${thousands(start + shown.length)} of ${thousands(matches.length)}`
      : "No item fits these filters.";
  }
  for (const button of document.querySelectorAll("[data-turn]")) {
    button.disabled = currentPage() === (button.dataset.turn < 0 ? 1 : lastPage());
  }
  byId("found").nextElementSibling.hidden = lastPage() === 1;
}

function change({ target }) {
  const value = target.type === "checkbox" ? (target.checked ? "1" : "") : target.value;
  const outdated = { task: /^(by\.|gold$|answer$|rows$|metric$)/, model: /^(versus|metric)$/, versus: /^metric$/ }[target.name];
  for (const name of [...view.keys()]) {
    if (name === "page" || name === "open" || name === target.name || outdated?.test(name)) view.delete(name);
  }
  if (value) view.set(target.name, value);
  rememberView(view);
  matches = itemsIn(view);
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

function followAddress(event) {
  const addressed = addressedView();
  if (event && !addressed) return;
  view = addressed ?? view;
  matches = itemsIn(view);
  // The item that a link names is shown, whichever page it is on.
  const named = view.has("open") ? matches.findIndex((match) => view.has("open", nameOf(match))) : -1;
  if (named >= 0) view.set("page", Math.floor(named / PAGE_SIZE) + 1);
  drawControls();
  drawPage();
  linkToView(view);
  if (!addressed || returned(event)) return;
  const open = document.querySelector(".item[open]");
  (open ?? byId("items")).scrollIntoView();
  (open?.firstChild ?? byId("filters")).focus({ preventScroll: true }); // so that Tab goes on from here
}

unpackIndex().then(() => {
  byId("disagree").parentElement.hidden = data.tasks.every(({ models }) => models.length < 2);
  byId("filters").addEventListener("input", change);
  for (const button of document.querySelectorAll("[data-turn]")) button.addEventListener("click", turn);
  addEventListener("hashchange", followAddress);
  byId("filters").disabled = false;
  followAddress();
});
