// The view lives in the address alone, as #items?task=exam&wrong=1, so that any view is a link.

// Null while the address names another part of the page.
function addressedView() {
  const [, query] = location.hash.match(/^#items(?:\?(.*))?$/) ?? [null, null];
  return query === null ? null : new URLSearchParams(query);
}

// The menu leads back to the items as they were left.
function linkToView(view) {
  return (byId("to-items").hash = `#items${view.size ? "?" : ""}${view}`);
}

// In place, so that Back leads to the score that was clicked, and not through every keystroke.
function rememberView(view) {
  try {
    history.replaceState(null, "", linkToView(view));
  } catch {
    // Browsers limit how often this may be done, and the next change will do it.
  }
}
