// The controls for marking a row, the bar that counts and downloads the marks, and their list.
import "./gallery.js";
import "./marks.js";

const IDS_NAMED = 5; // in the bar
const MOST_LISTED = 200; // marks drawn at a time
const picker = byId("review-label");
const marksDialog = byId("marks");
const keysById = memoised(() => new Map(Array.from(table.id, (id, key) => [String(id), key])));
const markText = (label) => (label === DROP ? "dropped" : label);
const viewedId = () => idOf(viewedKey());
const viewedLabel = () => markedLabel(viewedId()) ?? labelText("true", viewedKey());
const suggestedLabel = (key) => page.classes[detail("suggested", key)];

function showMarkOn(opener) {
  const id = idOf(opener.dataset.example);
  const label = markedLabel(id);
  if (label !== undefined) opener.dataset.marked = markText(label);
  else if (applied.has(id)) opener.dataset.marked = "corrected";
  else delete opener.dataset.marked;
  for (const cell of all("td[data-field=true]", opener)) cell.dataset.mark = opener.dataset.marked ?? "";
}

function showMarks() {
  all("[data-example]").forEach(showMarkOn);
  const labels = markedIds().map(markedLabel);
  const dropped = labels.filter((label) => label === DROP).length;
  const counts = [`${counted(labels.length - dropped, "label")} corrected`, `${counted(dropped, "row")} dropped`];
  const unsaved = idsNotDownloaded();
  byId("review-bar").hidden = !labels.length && !unsaved.length;
  byId("review-count").textContent = counts
    .slice(dropped && dropped === labels.length ? 1 : 0, dropped ? 2 : 1)
    .join(", ");
  byId("review-unsaved").replaceChildren(...unsavedText(unsaved));
  byId("review-unstored").hidden = marksStored || !unsaved.length;
  byId("review-usage").hidden = unsaved.length > 0;
  byId("review-file").textContent = downloadName();
  if (viewer.dialog.open) showReview();
  if (marksDialog.open) listMarks();
}

function unsavedText(ids) {
  if (!ids.length) return ["All downloaded"];
  const more = ids.length > IDS_NAMED ? ` and ${thousands(ids.length - IDS_NAMED)} more` : "";
  const named = ids.slice(0, IDS_NAMED).flatMap((id, i) => [i ? ", " : "", isolate(id)]);
  return [`${thousands(ids.length)} not yet downloaded: `, ...named, more];
}

const bestClasses = (key) => (detail("top", key) ?? []).map(([position]) => page.classes[position]);

function fillPicker(names) {
  const offered = [...new Set(names)].filter((name) => name !== page.noAnswer);
  picker.replaceChildren(...offered.sort(alphabet.compare).map((name) => new Option(name, name)));
}

function showReview() {
  const [key, label] = [viewedKey(), viewedLabel()];
  const [shown, predicted] = [labelText("true", key), labelText("predicted", key)];
  if (hasSets) fillSetPicker(label === DROP ? shown : label);
  else if (page.classes.length > page.reviewClasses)
    fillPicker([shown, predicted, label || shown, ...bestClasses(key)]);
  else if (!picker.length) fillPicker(page.classes);
  const original = originalLabel(viewedId()) ?? shown;
  const wasFocused = document.activeElement;
  if (!hasSets) picker.value = label === DROP ? shown : label;
  byId("review-accept").hidden = predicted === shown || predicted === page.noAnswer;
  byId("review-accept").ariaPressed = label === predicted;
  byId("review-drop").ariaPressed = label === DROP;
  byId("review-undo").hidden = label === original;
  const change = label === DROP ? ["Dropped."] : ["Marked as “", isolate(label), "”."];
  const said = label === original ? [] : [...change, " Its label was “", isolate(original), "”."];
  byId("review-state").replaceChildren(...said);
  if (wasFocused.hidden) byId("viewer-close").focus();
}

// With several labels a row, each choice in the menu is the row's whole set, with one label added or removed.
function fillSetPicker(text) {
  const names = new Set(text.split(SET_SEPARATOR));
  const positions = [...page.classes.keys()];
  const own = new Set(positions.filter((position) => names.has(nameInSet(position))));
  const option = (position) => {
    const changed = [...own.symmetricDifference(new Set([position]))].sort((a, b) => a - b);
    return new Option(page.classes[position], setText(changed));
  };
  const group = (label, members) => (members.length ? [element("optgroup", { label }, ...members.map(option))] : []);
  const absent = positions.filter((position) => !own.has(position));
  absent.sort((a, b) => alphabet.compare(page.classes[a], page.classes[b]));
  picker.replaceChildren(new Option(text, text), ...group("Remove", [...own]), ...group("Add", absent));
  const suggested = detail("suggested", viewedKey());
  const adder = byId("review-add");
  adder.hidden = suggested === undefined || own.has(suggested);
  if (adder.hidden) return;
  adder.value = option(suggested).value;
  adder.querySelector("bdi").textContent = page.classes[suggested];
}

function mark(label) {
  setMark(viewedId(), labelText("true", viewedKey()), label);
  showMarks();
}

// Pressing a button again takes its mark back.
function toggleMark(label) {
  mark(viewedLabel() === label ? labelText("true", viewedKey()) : label);
}

function markLine([id, label]) {
  const key = keysById().get(id);
  const open = () => {
    const keys = corrections().flatMap(([other]) => keysById().get(other) ?? []);
    openViewer(keys, keys.indexOf(key));
  };
  const undo = ({ currentTarget }) => {
    const place = currentTarget.closest("tr").sectionRowIndex;
    setMark(id, applied.get(id) ?? originalLabel(id), originalLabel(id));
    showMarks();
    const buttons = all("[data-test=undo]", marksDialog);
    (buttons[place] ?? buttons.at(-1) ?? byId("marks-close")).focus();
  };
  const name = key === undefined ? isolate(id) : Object.assign(button(isolate(id), open), { className: "link" });
  const undoer = Object.assign(button("Undo", undo), { ariaLabel: `Undo ${id}` });
  undoer.dataset.test = "undo";
  const status = markedLabel(id) === undefined ? "scored" : "not yet scored";
  const cells = [isolate(originalLabel(id) ?? ""), isolate(markText(label)), status, undoer];
  const cell = (content) => element("td", { className: "text name" }, content);
  return element("tr", {}, element("th", { scope: "row" }, name), ...cells.map(cell));
}

let listed = MOST_LISTED;

function listMarks() {
  const rows = corrections().reverse();
  byId("marks-list").replaceChildren(...rows.slice(0, listed).map(markLine));
  byId("marks-more").hidden = rows.length <= listed;
  byId("marks-none").hidden = rows.length > 0;
  makeOneStop(byId("marks-list"));
}

decorators.push((root) => root !== viewer.dialog && showMarkOn(root.querySelector("[data-example]") ?? root));
factSources.push((key) => [["Suggested label", suggestedLabel(key)]]);
picker.addEventListener("change", () => mark(picker.value));
byId("review-add")?.addEventListener("click", ({ currentTarget }) => mark(currentTarget.value));
byId("review-accept").addEventListener("click", () => toggleMark(labelText("predicted", viewedKey())));
byId("review-drop").addEventListener("click", () => toggleMark(DROP));
byId("review-undo").addEventListener("click", () => mark(originalLabel(viewedId())));
viewer.dialog.addEventListener("view", showReview);
viewer.dialog.addEventListener("keydown", (event) => {
  // In the menu of labels, a letter looks for a name.
  if (event.target.matches("select, input") || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const control = all("[aria-keyshortcuts]:not([hidden])", viewer.dialog).find(
    ({ ariaKeyShortcuts }) => ariaKeyShortcuts === event.key.toUpperCase(),
  );
  if (!control) return;
  event.preventDefault();
  if (control === picker) picker.focus();
  else control.click();
});

onClick("[data-lists-marks]", () => {
  listMarks();
  marksDialog.showModal();
  byId("marks-close").focus();
});
onClick("[data-downloads-marks]", () => {
  downloadCorrections();
  showMarks();
});
byId("marks-close").addEventListener("click", () => marksDialog.close());
byId("marks-more").addEventListener("click", () => {
  listed += MOST_LISTED;
  listMarks();
  all("button", byId("marks-list").rows[listed - MOST_LISTED])[0].focus();
});
byId("review-clear").addEventListener("click", () => {
  if (!confirm("Discard every mark made on this run?")) return;
  changeMarks(() => marks.clear());
  showMarks();
  gallery.panel.focus({ preventScroll: true });
});
addEventListener("storage", () => {
  loadMarks();
  showMarks();
});
addEventListener("beforeunload", (event) => {
  if (!marksStored && idsNotDownloaded().length) event.preventDefault();
});
showMarks();
