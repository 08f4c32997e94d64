// What is selected lives in the URL's fragment, such as #true=3&predicted=5, so that it can be shared.
// A fragment without "=" names a section; beside a selection, that is `at`.
import "./page.js";

const watchers = [];
let state = readAddress();
let lastStep; // the fragment before the last step
let stepIsSpare = false; // whether this entry in the history only repeats the one before

function readAddress() {
  const fragment = location.hash.slice(1);
  return fragment.includes("=") ? Object.fromEntries(new URLSearchParams(fragment)) : { at: fragment };
}

function fragmentOf(values) {
  const entries = Object.entries(values).filter(([, value]) => value);
  return entries.length === 1 && values.at ? values.at : String(new URLSearchParams(entries));
}

// It is called once all the scripts have run, and then at each change.
function watch(watcher) {
  watchers.push(watcher);
}

// An empty value removes its key. A `step` can be undone with the browser's Back button.
function update(changes, step = false) {
  const before = fragmentOf(state);
  state = Object.fromEntries(Object.entries({ ...state, ...changes }).filter(([, value]) => value));
  const isStep = step && fragmentOf(state) !== before;
  try {
    history[isStep && !stepIsSpare ? "pushState" : "replaceState"]({}, "", `#${fragmentOf(state)}`);
  } catch {
    // A notebook's frame has no address of its own.
  }
  lastStep = isStep ? before : lastStep;
  stepIsSpare &&= !step;
  watchers.forEach((watcher) => watcher());
}

// Takes back the last step. Going back in the history would take effect only later, so the entry stays, and
// the next step uses it or Back passes over it.
function undoStep(changes) {
  update(changes);
  stepIsSpare = lastStep === fragmentOf(state);
}

function goTo(id) {
  const target = byId(id);
  if (!target) return;
  if (!target.hasAttribute("tabindex")) target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}

addEventListener("popstate", () => {
  if (stepIsSpare && fragmentOf(readAddress()) === fragmentOf(state)) history.back();
  [state, lastStep, stepIsSpare] = [readAddress(), undefined, false];
  watchers.forEach((watcher) => watcher());
});

onClick("a[href^='#']:not([data-true], [data-predicted], [data-set], [data-show])", (link, event) => {
  if (opensElsewhere(event)) return;
  event.preventDefault();
  update({ at: link.hash.slice(1) }, true);
  goTo(state.at);
});

queueMicrotask(() => {
  watchers.forEach((watcher) => watcher());
  goTo(state.at);
});

// The menu marks the section that crosses the top of the window.
const sectionWatcher = new IntersectionObserver(
  (entries) => {
    const entered = entries.findLast((entry) => entry.isIntersecting);
    if (!entered) return;
    for (const link of all(".menu a")) link.ariaCurrent = link.hash === `#${entered.target.id}` ? "true" : null;
    const [menu, current] = [document.querySelector(".menu ul"), document.querySelector(".menu [aria-current]")];
    if (current) menu.scrollLeft = current.offsetLeft - menu.offsetLeft - menu.clientWidth / 3;
  },
  { rootMargin: "-25% 0px -74% 0px" },
);
all("main > section").forEach((section) => sectionWatcher.observe(section));
