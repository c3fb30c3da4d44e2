// What the page does with or without its items: following links, copying, and scrolling cues.
"use strict";

const byId = (id) => document.getElementById(id);

// What `pack` in items.py made.
async function unpacked(element) {
  const binary = atob(element.textContent), bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// A table that is wider than its box must not seem to end there.
const widths = new ResizeObserver((changes) => requestAnimationFrame(() => {
  const wide = changes.map(({ target }) => target.scrollWidth > target.clientWidth + 1);
  changes.forEach(({ target }, n) => target.classList.toggle("wide", wide[n]));
}));
const watchWidths = (within) => within.querySelectorAll(".scroll").forEach((box) => widths.observe(box));
watchWidths(document);

// Each step of the history notes where it was left, so that Back returns to the link that was followed.
const followed = new Map();
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const isHere = link.hash === location.hash, time = Date.now();
  history.replaceState(isHere ? null : { scrollY, time }, "");
  followed.set(time, link);
  if (isHere) {
    event.preventDefault();
    dispatchEvent(new HashChangeEvent("hashchange")); // the browser would send none
  }
});

// Tells whether this change of address is a return, and if so goes back to the place.
function returned(event) {
  if (!event || !history.state) return false;
  scrollTo(0, history.state.scrollY);
  followed.get(history.state.time)?.focus({ preventScroll: true });
  return true;
}

async function unfoldTarget(event) {
  const target = byId(new URLSearchParams(`id=${location.hash.slice(1)}`).get("id"));
  target?.closest("details")?.setAttribute("open", "");
  const packed = target?.querySelector(":scope > script");
  if (packed) {
    packed.outerHTML = await unpacked(packed); // markup that was escaped with the rest of the page
    watchWidths(target);
  }
  if (!returned(event)) target?.scrollIntoView();
}
addEventListener("hashchange", unfoldTarget);
unfoldTarget();

for (const button of document.getElementsByClassName("copy")) {
  button.addEventListener("click", async () => {
    const code = button.parentElement.querySelector("code");
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code); // a page that is served without TLS has no clipboard
      button.textContent = "Selected";
    }
  });
  button.addEventListener("blur", () => { button.textContent = "Copy"; });
}
