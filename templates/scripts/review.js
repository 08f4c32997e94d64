// The controls for marking a label as wrong, and the bar that counts and downloads the marks.
const IDS_NAMED = 5; // in the bar
const picker = byId("review-label");
const unstoredNote = noteInBar("not-stored", "Marks cannot be stored here. Download them before you leave.");
const unsavedNote = noteInBar("not-downloaded", "");
const viewed = () => page.examples[viewer.keys[viewer.index]];

function noteInBar(name, textContent) {
  const note = Object.assign(document.createElement("small"), { textContent });
  note.dataset.test = name;
  byId("review-count").after(note);
  return note;
}

function showMarks() {
  for (const item of all("[data-example]")) {
    const label = markedLabel(page.examples[item.dataset.example].id);
    if (label === undefined) delete item.dataset.marked;
    else item.dataset.marked = label;
  }
  const count = markedIds().length;
  const unsaved = idsNotDownloaded();
  byId("review-bar").hidden = !count && !unsaved.length;
  byId("review-count").textContent = `${thousands(count)} ${count === 1 ? "label" : "labels"} corrected`;
  unsavedNote.textContent = unsavedText(unsaved);
  unstoredNote.hidden = marksStored || !unsaved.length;
  if (viewer.dialog.open) showReview();
}

function unsavedText(ids) {
  if (!ids.length) return "All downloaded";
  const more = ids.length > IDS_NAMED ? ` and ${thousands(ids.length - IDS_NAMED)} more` : "";
  return `${thousands(ids.length)} not yet downloaded: ${ids.slice(0, IDS_NAMED).join(", ")}${more}`;
}

function showReview() {
  const example = viewed();
  const label = markedLabel(example.id);
  if (!picker.length) {
    const names = Object.values(page.classes).filter((name) => name !== page.noAnswer);
    for (const name of names.sort(alphabet.compare)) picker.add(new Option(name, name));
  }
  picker.value = label ?? example.true;
  byId("review-accept").hidden = example.predicted === example.true;
  byId("review-accept").ariaPressed = label === example.predicted;
  byId("review-state").textContent = label === undefined ? "" : `Marked as “${label}”. Pick “${example.true}” to undo.`;
}

function mark(label) {
  setMark(viewed(), label);
  showMarks();
}

picker.addEventListener("change", () => mark(picker.value));
byId("review-accept").addEventListener("click", () => {
  const example = viewed();
  mark(markedLabel(example.id) === example.predicted ? example.true : example.predicted);
});
byId("review-download").addEventListener("click", () => {
  changeMarks(() => {
    element("a", { href: URL.createObjectURL(correctionsFile()), download: "corrections.csv" }).click();
    for (const saved of marks.values()) saved.downloaded = saved.label;
  });
  showMarks();
});
byId("review-clear").addEventListener("click", () => {
  if (!confirm("Discard every mark made on this run?")) return;
  changeMarks(() => marks.clear());
  showMarks();
});
addEventListener("storage", () => {
  loadMarks();
  showMarks();
});
addEventListener("beforeunload", (event) => {
  if (!marksStored && idsNotDownloaded().length) event.preventDefault();
});
viewer.dialog.addEventListener("view", showReview);
gallery.list.addEventListener("fill", showMarks);
showMarks();
