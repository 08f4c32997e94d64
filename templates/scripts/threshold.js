// The threshold explorer. While the address has a threshold, the gallery's predictions are those that it gives.
import "./links.js";

const explorer = byId("threshold");
const slider = byId("threshold-slider");
const steps = JSON.parse(explorer.dataset.steps);
const positive = Number(explorer.dataset.positive);
const ownColumns = { predicted: table.predicted, confidence: table.confidence, outcome: table.outcome };
// For each row, how many of the steps its score is above.
const levels = memoised(() => unpack(JSON.parse(explorer.dataset.levels)));

// The step nearest to the address's threshold, or null.
function chosenStep() {
  if (!Number.isFinite(Number(state.threshold))) return null;
  const distances = steps.map(({ threshold }) => Math.abs(threshold - state.threshold));
  return distances.indexOf(Math.min(...distances));
}

function columnsAt(place) {
  const predicted = levels().map((level) => (level > place ? positive : 1 - positive));
  const isKept = (key) => predicted[key] === ownColumns.predicted[key];
  return {
    predicted,
    confidence: ownColumns.confidence.map((confidence, key) => (isKept(key) ? confidence : 1 - confidence)),
    outcome: predicted.map((label, key) => Number(label === table.true[key])),
  };
}

function showStep(place) {
  const { threshold, left } = steps[place];
  slider.value = place;
  slider.ariaValueText = threshold;
  fillFields(explorer, steps[place]);
  explorer.querySelector(".mark").setAttribute("transform", `translate(${left})`);
  for (const link of all("[data-threshold]", explorer)) {
    link.dataset.threshold = threshold;
    pointAtSelection(link);
  }
}

SELECTING.push("threshold");
filterSources.push(() => {
  const place = chosenStep();
  Object.assign(table, place === null ? ownColumns : columnsAt(place));
  if (place === null) return [];
  const label = [`at a threshold of ${steps[place].threshold}`];
  return [{ label, passes: () => true, without: { threshold: "" } }];
});
watch(() => showStep(chosenStep() ?? Number(slider.defaultValue)));
slider.addEventListener("input", () => showStep(Number(slider.value)));
slider.addEventListener("change", () => {
  update({ threshold: steps[slider.value].threshold, at: "threshold", ...FROM_THE_TOP }, !state.threshold);
});
