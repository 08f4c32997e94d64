// Sorting and searching tables. A cell sorts by its data-value, or else by its text.
import "./keyboard.js";
import "./search.js";

function restartStops(body) {
  if ("oneStop" in body.dataset) makeOneStop(body, body.querySelector("tr:not([hidden]) :is(a, button)"));
}

function sortTable(table, heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of all("thead th", table)) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const column = heading.cellIndex;
  const keyed = all("tbody tr", table).map((row) => {
    const cell = row.children[column];
    const value = cell.getAttribute("data-value");
    return { row, key: value === null ? cell.textContent.trim() : Number(value) };
  });
  keyed.sort(({ key: a }, { key: b }) => {
    if (typeof a === "string") return sign * alphabet.compare(a, b);
    // Undefined figures go last either way.
    return Number.isNaN(a) - Number.isNaN(b) || sign * (a - b) || 0;
  });
  table.tBodies[0].replaceChildren(...keyed.map(({ row }) => row));
  restartStops(table.tBodies[0]);
}

for (const heading of all("[data-sortable] thead th")) {
  const onclick = () => sortTable(heading.closest("table"), heading);
  heading.replaceChildren(element("button", { type: "button", onclick }, heading.textContent));
}

// A search box names the element that holds its table, and matches each row's first cell.
for (const box of all("[data-filters]")) {
  box.addEventListener("input", () => {
    const wanted = fold(box.value.trim());
    for (const row of all("tbody tr", byId(box.dataset.filters))) {
      row.hidden = !fold(row.cells[0].textContent).includes(wanted);
    }
    restartStops(byId(box.dataset.filters).querySelector("tbody"));
  });
}
