// A list of examples or a long table is one stop for the Tab key, and the arrow keys move within it.
import "./page.js";

const LONG_TABLE = 12; // links
const stopsIn = (group) => all("a, button", group);

function makeOneStop(group, stop = group.querySelector("a:focus, button:focus") ?? stopsIn(group)[0]) {
  group.dataset.oneStop = "";
  for (const other of all(":is(a, button):not([tabindex='-1'])", group)) other.tabIndex = -1;
  if (stop) stop.tabIndex = 0;
}

// Of the stops that follow in the next line, the one most nearly above or below.
function nearestInNextLine(stop, following) {
  const lineOf = (one) => (one.closest("tr") ?? one).getBoundingClientRect().top;
  const distance = (one) => Math.abs(one.getBoundingClientRect().left - stop.getBoundingClientRect().left);
  let nearest;
  for (const one of following) {
    if (Math.abs(lineOf(one) - lineOf(stop)) < 4) continue;
    if (nearest && Math.abs(lineOf(one) - lineOf(nearest)) >= 4) break;
    if (!nearest || distance(one) < distance(nearest)) nearest = one;
  }
  return nearest;
}

document.addEventListener("focusin", ({ target }) => {
  const group = target.closest?.("[data-one-stop]");
  if (group && target.matches("a, button")) makeOneStop(group, target);
});

document.addEventListener("keydown", (event) => {
  const group = event.target.closest?.("[data-one-stop]");
  if (!group || event.altKey || event.metaKey || event.ctrlKey) return;
  const stops = stopsIn(group).filter((stop) => !stop.closest("[hidden]"));
  const at = stops.indexOf(event.target);
  const move = {
    ArrowLeft: () => stops[at - 1],
    ArrowRight: () => stops[at + 1],
    ArrowUp: () => nearestInNextLine(event.target, stops.slice(0, at).reverse()),
    ArrowDown: () => nearestInNextLine(event.target, stops.slice(at + 1)),
    Home: () => stops[0],
    End: () => stops.at(-1),
  }[event.key];
  if (!move) return;
  event.preventDefault();
  move()?.focus();
});

for (const body of all(".list tbody")) if (stopsIn(body).length > LONG_TABLE) makeOneStop(body);
for (const list of all("[data-examples]")) if (!list.closest("[data-one-stop]")) makeOneStop(list);
