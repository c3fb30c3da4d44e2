// What the page does with or without its items: unfolding what a link names, and scrolling cues.
"use strict";

const byId = (id) => document.getElementById(id);

// What `packed` in items.py made.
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

async function unfoldTarget() {
  const target = byId(new URLSearchParams(`id=${location.hash.slice(1)}`).get("id"));
  if (!target) return;
  target.closest("details")?.setAttribute("open", "");
  const packed = target.querySelector(":scope > script");
  if (packed) {
    packed.outerHTML = await unpacked(packed); // markup that was escaped with the rest of the page
    watchWidths(target);
  }
  target.scrollIntoView();
}
addEventListener("hashchange", unfoldTarget);
unfoldTarget();
