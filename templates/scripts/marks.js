// The reader's marks. They live in the browser's storage, which every tab and report of one run shares.
// By id, each is { label, was, downloaded }: the new label, the one that the page showed when it was first
// marked, and the one in the last download, if any.
import "./csv.js";
import "./table.js";

const DROP = false; // in place of a label: leave the row out
const applied = new Map(page.applied.map(([id, label]) => [id, label ?? DROP])); // what this report was scored with
const originalLabels = new Map(page.applied.map(([id, , original]) => [id, original]));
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

// `shown` is the label that this report gives the row.
function setMark(id, shown, label) {
  changeMarks(() => {
    const { downloaded, was = shown } = isSuperseded(id) ? {} : (marks.get(id) ?? {});
    if (label === shown && downloaded === undefined) marks.delete(id);
    else marks.set(id, { label, was, downloaded, original: originalLabel(id) ?? shown });
  });
}

// The row's label before any correction or mark.
function originalLabel(id) {
  return originalLabels.get(id) ?? marks.get(id)?.original ?? marks.get(id)?.was;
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
  if (!mark || isSuperseded(id) || mark.label === (applied.get(id) ?? originalLabel(id))) return undefined;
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

// Every row that is to differ from the original labels. Corrections that this report used stay in, so a second
// round loses none.
function corrections() {
  const labels = new Map([...applied, ...markedIds().map((id) => [id, markedLabel(id)])]);
  return [...labels].filter(([id, label]) => label !== originalLabel(id));
}

// The CSV that --corrections reads.
function correctionLines() {
  const rows = corrections();
  const hasDrops = rows.some(([, label]) => label === DROP);
  const line = ([id, label]) => [id, label || "", page.madeFor, ...(hasDrops ? [label === DROP ? "yes" : ""] : [])];
  return [["id", "label", "made_for", ...(hasDrops ? ["drop"] : [])], ...rows.map(line)];
}

// A browser would save a second corrections.csv under a name that the page cannot know, so each has its own.
function downloadName(count = recall(`${page.store} downloads`) ?? downloadsHere) {
  return count > 1 ? `corrections-${count}.csv` : "corrections.csv";
}

let downloadsHere = 0;

function downloadCorrections() {
  changeMarks(() => {
    downloadsHere = (recall(`${page.store} downloads`) ?? downloadsHere) + 1;
    remember(`${page.store} downloads`, downloadsHere);
    downloadCsv(downloadName(), correctionLines());
    for (const saved of marks.values()) saved.downloaded = saved.label;
  });
}
