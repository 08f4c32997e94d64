// Picking one class's curves out of the bundle, and the threshold explorer.
function highlight(event) {
  const leaving = event.type === "pointerleave" || event.type === "focusout";
  const chosen = leaving ? null : event.target.closest("[data-highlights]")?.dataset.highlights;
  for (const series of all("#curves [data-series]")) series.classList.toggle("lit", series.dataset.series === chosen);
}

for (const type of ["pointerover", "pointerleave", "focusin", "focusout"]) {
  byId("curves")?.addEventListener(type, highlight);
}

if (byId("threshold")) {
  const [explorer, slider] = [byId("threshold"), byId("threshold-slider")];
  const steps = JSON.parse(explorer.dataset.steps);
  slider.ariaValueText = steps[slider.value].threshold;
  slider.addEventListener("input", () => {
    const step = steps[slider.value];
    fillFields(explorer, step);
    slider.ariaValueText = step.threshold;
    explorer.querySelector(".mark").setAttribute("transform", `translate(${step.left})`);
  });
}
