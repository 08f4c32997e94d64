// The larger view of one row. It steps through the list that it was opened from, and is `open` in the address.
import "./address.js";
import "./examples.js";

const viewer = { dialog: byId("viewer"), list: null, keys: [], index: 0, justOpened: false };
const viewedKey = () => viewer.keys[viewer.index];
// Each gives further lines about a row, as pairs of a name and a text.
const factSources = [];
// Each gives an element to show under a row, or nothing.
const panelSources = [];

function view(index) {
  viewer.index = index;
  const key = viewedKey();
  byId("viewer-place").textContent = `${thousands(index + 1)} of ${thousands(viewer.keys.length)}`;
  byId("viewer-facts").replaceChildren(...factsOf(key));
  byId("viewer-top").replaceChildren(...(detail("top", key) ?? []).map((score) => scoreBar(key, ...score)));
  byId("viewer-panels").replaceChildren(...panelSources.flatMap((source) => source(key) ?? []));
  fillExample(viewer.dialog, key);
  if (!viewer.dialog.open) {
    viewer.dialog.showModal();
    byId("viewer-close").focus();
  }
  const passage = viewer.dialog.querySelector(".passage");
  passage.scrollTop = Math.max((passage.querySelector("mark")?.offsetTop ?? 0) - 40, 0);
  viewer.dialog.dispatchEvent(new Event("view"));
}

function factsOf(key) {
  const metadata = detail("metadata", key);
  const facts = [
    ...Object.entries(LABEL_COLUMNS).map(([column, title]) => [title, labelText(column, key)]),
    [byId("viewer-facts").dataset.figure, fieldsOf(key).figure],
    ...factSources.flatMap((source) => source(key)),
    ["File", detail("file", key) || undefined],
    ...(metadata?.map((value, i) => [page.metadata[i], value]) ?? []),
    ["Metadata", page.metadata.length && !metadata ? NOT_HELD : undefined],
    ["Other scores", detailsByKey("top").size && !detail("top", key) ? NOT_HELD : undefined],
  ];
  return facts
    .filter(([, value]) => value !== undefined && value !== null)
    .flatMap(([name, value]) => [element("dt", {}, isolate(name)), element("dd", {}, isolate(value))]);
}

function scoreBar(key, position, score) {
  const className = hasLabel("true", key, position) ? "true" : "";
  const name = element("span", {}, isolate(page.classes[position]));
  const bar = element("li", { className }, name, element("span", {}, score));
  const share = Number(score.replace(/[<>%,]/g, "")) / (score.endsWith("%") ? 100 : 1);
  bar.style.setProperty("--w", `${share >= 0 && share <= 1 ? 100 * share : 0}%`);
  return bar;
}

const keysOfList = (list) => list.exampleKeys ?? all("[data-example]", list).map((one) => Number(one.dataset.example));

function openViewer(keys, index, list = null) {
  Object.assign(viewer, { keys, list });
  view(index);
  update({ open: idOf(viewedKey()) }, true);
}

function step(by) {
  if (!(viewer.index + by in viewer.keys)) return;
  view(viewer.index + by);
  update({ open: idOf(viewedKey()) });
}

// Leaves the keyboard on the row that was last in view.
function closeViewer() {
  viewer.dialog.close();
  if (viewer.list?.focusPlace && viewer.keys === viewer.list.exampleKeys) viewer.list.focusPlace(viewer.index);
  else viewer.list?.querySelectorAll("button")[viewer.index]?.focus();
}

function dismissViewer() {
  undoStep({ open: "" });
  if (viewer.dialog.open) closeViewer();
}

// For Back, Forward, a reload or a link.
function followAddress() {
  if (!state.open && viewer.dialog.open) closeViewer();
  if (!state.open || (viewer.dialog.open && idOf(viewedKey()) === state.open)) return;
  const isWanted = (key) => idOf(key) === state.open;
  const listed = viewer.defaultList?.exampleKeys ?? [];
  const keys = listed.some(isWanted) ? listed : [...keysInOrder().filter(isWanted)];
  if (!keys.length) return;
  Object.assign(viewer, { keys, list: viewer.defaultList });
  view(keys.findIndex(isWanted));
}

// After the gallery's watchers, which choose the rows.
queueMicrotask(() => {
  watch(followAddress);
  followAddress();
});

onClick("[data-example]", (opener) => {
  const list = opener.closest("[data-examples]");
  const keys = keysOfList(list);
  openViewer(keys, keys.indexOf(Number(opener.dataset.example)), list);
  viewer.justOpened = true;
});

// The first click of a double-click opens the view, so the second lands on whatever is now under the pointer.
function ignoreRestOfDoubleClick(event) {
  if (event.detail < 2) viewer.justOpened = false;
  if (!viewer.justOpened) return;
  event.preventDefault();
  event.stopPropagation();
}

for (const type of ["mousedown", "click"]) viewer.dialog.addEventListener(type, ignoreRestOfDoubleClick, true);

onClick("[data-step]", (stepper) => step(Number(stepper.dataset.step)));
byId("viewer-close").addEventListener("click", dismissViewer);
viewer.dialog.addEventListener("cancel", (event) => {
  event.preventDefault();
  dismissViewer();
});

viewer.dialog.addEventListener("click", ({ target, clientX: x, clientY: y }) => {
  const { left, right, top, bottom } = viewer.dialog.getBoundingClientRect();
  if (target === viewer.dialog && (x < left || x > right || y < top || y > bottom)) dismissViewer();
});

viewer.dialog.addEventListener("keydown", (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!by || event.altKey || event.metaKey || event.target.matches("input[type=text], input[type=search]")) return;
  // Left to itself, a focused menu would take these keys and change the label.
  event.preventDefault();
  step(by);
});
