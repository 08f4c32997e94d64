// The larger view of one example. It steps through the list that it was opened from.
const viewer = { dialog: byId("viewer"), keys: [], index: 0, justOpened: false };

function view(index) {
  if (!(index in viewer.keys)) return;
  viewer.index = index;
  const example = page.examples[viewer.keys[index]];
  fillExample(viewer.dialog, viewer.keys[index]);
  byId("viewer-place").textContent = `${index + 1} of ${thousands(viewer.keys.length)}`;
  byId("viewer-facts").replaceChildren(...factsOf(example));
  byId("viewer-top").replaceChildren(...(example.top ?? []).map((score) => scoreBar(example, ...score)));
  viewer.dialog.dispatchEvent(new Event("view"));
}

function factsOf(example) {
  const facts = [
    ["True", example.true],
    ["Predicted", example.predicted],
    [byId("viewer-facts").dataset.figure, example.figure],
    ["File", example.file],
    ...(example.metadata ?? []),
  ];
  return facts
    .filter(([, value]) => value !== undefined)
    .flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
}

function scoreBar(example, name, score, width) {
  const className = name === example.true ? "true" : "";
  const bar = element("li", { className }, element("span", {}, name), element("span", {}, score));
  bar.style.setProperty("--w", `${width}%`);
  return bar;
}

onClick("[data-example]", (opener) => {
  const list = opener.closest("[data-examples]");
  viewer.keys = list.exampleKeys ?? all("[data-example]", list).map((item) => Number(item.dataset.example));
  view(viewer.keys.indexOf(Number(opener.dataset.example)));
  viewer.dialog.showModal();
  viewer.justOpened = true;
  byId("viewer-close").focus();
});

// The first click of a double-click opens the view, so the second lands on whatever is now under the pointer.
function ignoreRestOfDoubleClick(event) {
  if (event.detail < 2) viewer.justOpened = false;
  if (!viewer.justOpened) return;
  event.preventDefault();
  event.stopPropagation();
}

for (const type of ["mousedown", "click"]) viewer.dialog.addEventListener(type, ignoreRestOfDoubleClick, true);

onClick("[data-step]", (button) => view(viewer.index + Number(button.dataset.step)));
byId("viewer-close").addEventListener("click", () => viewer.dialog.close());

viewer.dialog.addEventListener("click", ({ target, clientX: x, clientY: y }) => {
  const { left, right, top, bottom } = viewer.dialog.getBoundingClientRect();
  if (target === viewer.dialog && (x < left || x > right || y < top || y > bottom)) viewer.dialog.close();
});

viewer.dialog.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!step || event.altKey || event.metaKey) return;
  // Left to itself, a focused menu would take these keys and change the label.
  event.preventDefault();
  view(viewer.index + step);
});
