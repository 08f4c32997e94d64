// Links that select rows. In the markup they point to a section, for a reader without scripts.
import "./filters.js";

const SELECTORS = "a:is([data-true], [data-predicted], [data-set], [data-show])";
let lastLink; // Escape in the gallery goes back to it

const fragmentOfSelection = (choice) => fragmentOf(addressOfSelection(choice));

// An element with `data-narrows` adds its own choices to those of each link inside it.
const choiceOf = (link) => ({ ...link.closest("[data-narrows]")?.dataset, ...link.dataset });

// With its own address, a link also works in a new tab, and can be copied.
function pointAtSelection(link) {
  link.href = `#${fragmentOfSelection(choiceOf(link)) || "gallery"}`;
}

all(SELECTORS).forEach(pointAtSelection);

watch(() => {
  const current = fragmentOfSelection({ true: state.true, predicted: state.predicted, set: state.set });
  for (const link of all("a[aria-current=location]")) link.ariaCurrent = null;
  for (const link of current ? all(`a[href="#${CSS.escape(current)}"]`) : []) link.ariaCurrent = "location";
});

onClick(SELECTORS, (link, event) => {
  if (opensElsewhere(event)) return;
  event.preventDefault();
  lastLink = link;
  update(addressOfSelection(choiceOf(link)), true);
  const choices = link.closest(".choices")?.getBoundingClientRect();
  const panel = gallery.panel.getBoundingClientRect();
  const inView = choices && panel.left >= choices.right && panel.top >= 0;
  if (!inView) goTo("gallery");
  else if (event.detail === 0) gallery.panel.focus({ preventScroll: true }); // chosen with the keyboard
});

gallery.panel.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.target.matches("input, select")) lastLink?.focus();
});

function goToSelection() {
  if (!state.at && (state.from || state.to || SELECTING.some((key) => state[key]))) goTo("gallery");
}

// Back and reload restore the place by themselves. A link that was typed or followed has no history.state yet.
addEventListener("hashchange", () => history.state ?? goToSelection());
queueMicrotask(goToSelection);
