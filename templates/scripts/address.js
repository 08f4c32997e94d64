// What is selected lives in the URL's fragment, such as #true=3&predicted=5, so that it can be shared.
// A fragment without "=" names a section; beside a selection, that is `at`.
const watchers = [];
let state = readAddress();

function readAddress() {
  const fragment = location.hash.slice(1);
  return fragment.includes("=") ? Object.fromEntries(new URLSearchParams(fragment)) : { at: fragment };
}

function watch(watcher) {
  watchers.push(watcher);
  watcher();
}

// An empty value removes its key. A `step` can be undone with the browser's Back button.
function update(changes, step = false) {
  const entries = Object.entries({ ...state, ...changes }).filter(([, value]) => value);
  state = Object.fromEntries(entries);
  const fragment = entries.length === 1 && state.at ? state.at : new URLSearchParams(entries);
  try {
    history[step ? "pushState" : "replaceState"](null, "", `#${fragment}`);
  } catch {
    // A notebook's frame has no address of its own.
  }
  watchers.forEach((watcher) => watcher());
}

function goTo(id) {
  const target = byId(id);
  if (!target) return;
  if (!target.hasAttribute("tabindex")) target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}

addEventListener("hashchange", () => {
  state = readAddress();
  watchers.forEach((watcher) => watcher());
});

onClick("a[href^='#']:not([data-true], [data-predicted], [data-set])", (link, event) => {
  event.preventDefault();
  update({ at: link.hash.slice(1) }, true);
  goTo(state.at);
});

// After the other scripts have run, since they change the page's height.
queueMicrotask(() => goTo(state.at));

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
