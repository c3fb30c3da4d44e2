// What the page does with or without its items: unfolding what a link names, and scrolling cues.
"use strict";

const byId = (id) => document.getElementById(id);

function unfoldTarget() {
  const target = document.querySelector(":target");
  if (!target) return;
  for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) {
    fold.open = true;
  }
  target.scrollIntoView();
}
addEventListener("hashchange", unfoldTarget);
addEventListener("DOMContentLoaded", unfoldTarget);

// A table that is wider than its box must not seem to end there.
const widths = new ResizeObserver((changes) => requestAnimationFrame(() => {
  const wide = changes.map(({ target }) => target.scrollWidth > target.clientWidth + 1);
  changes.forEach(({ target }, n) => target.classList.toggle("wide", wide[n]));
}));
for (const box of document.querySelectorAll(".scroll")) widths.observe(box);
