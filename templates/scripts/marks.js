// The reader's marks. They live in the browser's storage, which every tab and report of one run shares.
// By id, each is { label, was, downloaded }: the new label, the one that the page showed when it was first
// marked, and the one in the last download, if any.
const applied = new Map(page.applied); // corrections that this report was scored with
const shownLabels = new Map([...page.examples.map((example) => [example.id, example.true]), ...applied]);
let marks = new Map(recall(page.store));
let marksStored = true; // false where storage is forbidden or full, so that only this tab has them

function loadMarks() {
  if (marksStored) marks = new Map(recall(page.store));
}

// Another tab may have stored marks since this one last looked, so a change starts from what is stored.
function changeMarks(change) {
  loadMarks();
  change();
  marksStored = remember(page.store, [...marks]);
}

function setMark(example, label) {
  changeMarks(() => {
    const { downloaded, was = example.true } = isSuperseded(example.id) ? {} : (marks.get(example.id) ?? {});
    if (label === example.true && downloaded === undefined) marks.delete(example.id);
    else marks.set(example.id, { label, was, downloaded });
  });
}

// Once a downloaded mark has been through --corrections, the file has the last word: it may have been edited.
function isSuperseded(id) {
  const mark = marks.get(id);
  if (!mark || !applied.has(id)) return false;
  return mark.downloaded === mark.label && applied.get(id) !== mark.was;
}

// The label that a mark gives this row, unless the report shows that label already.
function markedLabel(id) {
  const mark = marks.get(id);
  if (!mark || isSuperseded(id) || mark.label === (shownLabels.get(id) ?? mark.was)) return undefined;
  return mark.label;
}

function markedIds() {
  return [...marks.keys()].filter((id) => markedLabel(id) !== undefined);
}

// A mark that was undone after a download counts too, as the file still has it.
function idsNotDownloaded() {
  const isNew = ([id, { label, downloaded }]) =>
    downloaded === undefined ? markedLabel(id) !== undefined : downloaded !== label;
  return [...marks].filter(isNew).map(([id]) => id);
}

// The CSV that --corrections reads. Corrections that this report used stay in, so a second round loses none.
function correctionsFile() {
  const escaped = new Map(page.escaped);
  const field = (text) => `"${(escaped.get(text) ?? text).replaceAll('"', '""')}"`;
  const labels = new Map([...applied, ...markedIds().map((id) => [id, markedLabel(id)])]);
  const lines = [...labels].map((row) => [...row, page.madeFor].map(field).join(","));
  // The byte order mark tells Excel that the file is UTF-8.
  return new Blob(["\ufeff", ["id,label,made_for", ...lines, ""].join("\n")], { type: "text/csv" });
}
