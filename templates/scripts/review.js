// Marking labels as wrong, and saving the marks as the CSV that --corrections reads.
const marks = new Map(recall(page.store)); // id to class name
const picker = byId("review-label");
const viewed = () => page.examples[viewer.keys[viewer.index]];
let marksKept = true;

function showMarks() {
  for (const item of all("[data-example]")) {
    const label = marks.get(page.examples[item.dataset.example].id);
    if (label === undefined) delete item.dataset.marked;
    else item.dataset.marked = label;
  }
  byId("review-bar").hidden = !marks.size;
  byId("review-count").textContent = `${thousands(marks.size)} ${marks.size === 1 ? "label" : "labels"} corrected`;
}

function showReview() {
  const example = viewed();
  if (!picker.length) {
    for (const name of Object.values(page.classes).sort(alphabet.compare)) picker.add(new Option(name, name));
  }
  picker.value = marks.get(example.id) ?? example.true;
  byId("review-accept").hidden = example.predicted === example.true;
  byId("review-accept").ariaPressed = marks.get(example.id) === example.predicted;
  byId("review-state").textContent = marks.has(example.id)
    ? `Marked as “${picker.value}”. Pick “${example.true}” to undo.`
    : "";
}

function mark(label) {
  const example = viewed();
  if (label === example.true) marks.delete(example.id);
  else marks.set(example.id, label);
  marksKept = remember(page.store, [...marks]);
  showMarks();
  showReview();
}

function correctionsFile() {
  const escaped = new Map(page.escaped);
  const field = (text) => `"${(escaped.get(text) ?? text).replaceAll('"', '""')}"`;
  // Corrections that this report already used stay in the file, so that a second round loses none.
  const lines = [...new Map([...page.applied, ...marks])].map((row) => row.map(field).join(","));
  // The byte order mark tells Excel that the file is UTF-8.
  return new Blob(["\ufeff", ["id,label", ...lines, ""].join("\n")], { type: "text/csv" });
}

picker.addEventListener("change", () => mark(picker.value));
byId("review-accept").addEventListener("click", () => {
  const example = viewed();
  mark(marks.get(example.id) === example.predicted ? example.true : example.predicted);
});
byId("review-download").addEventListener("click", () => {
  element("a", { href: URL.createObjectURL(correctionsFile()), download: "corrections.csv" }).click();
  marksKept = true;
});
byId("review-clear").addEventListener("click", () => {
  if (!confirm("Discard every mark made on this page?")) return;
  marks.clear();
  remember(page.store, []);
  marksKept = true;
  showMarks();
});
addEventListener("beforeunload", (event) => marksKept || event.preventDefault());
viewer.dialog.addEventListener("view", showReview);
gallery.list.addEventListener("fill", showMarks);
showMarks();
