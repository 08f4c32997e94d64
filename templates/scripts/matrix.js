// The matrices' views, their swapped axes, and moving about them with the arrow keys.
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

function transpose(matrix) {
  const rows = all("tr", matrix);
  const cells = rows.map((row) => [...row.cells]);
  rows.forEach((row, i) => row.replaceChildren(...cells.map((line) => line[i])));
  for (const heading of all("th", matrix)) heading.scope = heading.scope === "row" ? "col" : "row";
  const [across, down] = all(".across, .down", matrix);
  [across.textContent, down.textContent] = [down.textContent, across.textContent];
  matrix.classList.toggle("swapped");
}

watch(() => {
  const shows = ["truth", "prediction"].includes(state.view) ? state.view : "";
  for (const matrix of all(".matrix")) {
    if (shows) matrix.dataset.shows = shows;
    else delete matrix.dataset.shows;
    if (matrix.classList.contains("swapped") !== Boolean(state.swap)) transpose(matrix);
  }
  for (const button of all("[data-view]")) button.ariaPressed = button.dataset.view === shows;
  for (const button of all("[data-swap]")) button.ariaPressed = Boolean(state.swap);
});

onClick("[data-view]", (button) => update({ view: button.dataset.view }));
onClick("[data-swap]", () => update({ swap: state.swap ? "" : "1" }));

// The nearest link in a direction, passing over empty squares.
function neighbour(link, [down, across]) {
  const rows = link.closest("table").rows;
  let [i, j] = [link.closest("tr").rowIndex, link.parentElement.cellIndex];
  for (let cell; (cell = rows[(i += down)]?.cells[(j += across)]);) {
    if (cell.querySelector("a")) return cell.querySelector("a");
  }
  return link;
}

// A matrix is one stop for the Tab key.
function addArrowKeys(matrix) {
  const rest = (stop) => all("a", matrix).forEach((link) => (link.tabIndex = link === stop ? 0 : -1));
  rest(matrix.querySelector("tbody a"));
  matrix.addEventListener("focusin", ({ target }) => target.matches("a") && rest(target));
  matrix.addEventListener("keydown", (event) => {
    if (!(event.key in ARROWS) || event.altKey || !event.target.matches("a")) return;
    event.preventDefault();
    neighbour(event.target, ARROWS[event.key]).focus();
  });
}

all(".matrix:has(a)").forEach(addArrowKeys);
