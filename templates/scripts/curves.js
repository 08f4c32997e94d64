// Picking one class's curves out of the bundle.
function highlight(event) {
  const leaving = event.type === "pointerleave" || event.type === "focusout";
  const chosen = leaving ? null : event.target.closest("[data-highlights]")?.dataset.highlights;
  for (const series of all("#curves [data-series]")) series.classList.toggle("lit", series.dataset.series === chosen);
}

for (const type of ["pointerover", "pointerleave", "focusin", "focusout"]) {
  byId("curves")?.addEventListener(type, highlight);
}
