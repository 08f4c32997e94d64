// The gallery: whatever the address selects, searched, sorted and shown a page at a time.
const PAGE = 24;
const SELECTORS = "a[data-true], a[data-predicted], a[data-set]";
const gallery = { list: byId("gallery-list"), title: byId("gallery-title").textContent, drawn: null };
const known = (table, name) => table !== undefined && Object.hasOwn(table, name);

// A title, the examples that the page holds, and how many rows there are in all.
function selection() {
  if (known(page.sets, state.set)) return { ...page.sets[state.set], ranked: state.set === "suspects" };
  const [truth, guess] = [state.true, state.predicted].map((at) => (known(page.classes, at) ? at : ""));
  if (!truth && !guess) return { title: gallery.title, keys: page.mistakes, total: page.total, whole: true };
  const total = page.totals[`${truth},${guess}`] ?? 0;
  const [trueName, guessName] = [page.classes[truth], page.classes[guess]];
  if (truth === guess) {
    return { title: `${trueName}, predicted correctly`, keys: page.correct[truth] ?? [], total, right: true };
  }
  const fits = ([t, p]) => (!truth || t === Number(truth)) && (!guess || p === Number(guess));
  const keys = page.mistakes.filter((key) => fits(page.cells[key]));
  const pair = `${trueName} → ${guessName}`;
  const title = !guess ? `${trueName} → any other class` : !truth ? `Any other class → ${guessName}` : pair;
  return { title, keys, total, classes: [truth, guess].filter(Boolean) };
}

// Until the reader picks an order, a selection that comes ranked keeps its own.
function order({ ranked }) {
  if (known(page.orders, state.sort)) return state.sort;
  return ranked ? "" : Object.keys(page.orders)[0];
}

function sorted(chosen) {
  const wanted = new Set(chosen.keys);
  return page.orders[order(chosen)]?.filter((key) => wanted.has(key)) ?? chosen.keys;
}

// An id typed in full comes before those that only contain it.
function searched(keys, query) {
  const wanted = query.trim().toLowerCase();
  const matches = ({ id, file, text }) => [id, file, text].some((value) => value?.toLowerCase().includes(wanted));
  const exact = (key) => page.examples[key].id.toLowerCase() === wanted;
  return keys.filter((key) => matches(page.examples[key])).sort((a, b) => exact(b) - exact(a));
}

function galleryItem(key) {
  const item = byId("gallery-item").content.firstElementChild.cloneNode(true);
  const opener = item.querySelector("[data-example]") ?? item;
  opener.dataset.example = key;
  opener.title = page.examples[key].id;
  opener.classList.toggle("right", page.examples[key].true === page.examples[key].predicted);
  fillExample(item, key);
  return item;
}

function correctExamples(position) {
  const keys = (page.correct[position] ?? []).filter((key) => "picture" in page.examples[key] || page.examples[key].text);
  if (!keys.length) return [];
  const pictured = "picture" in page.examples[keys[0]];
  const list = element("div", { className: pictured ? "strip" : "" }, ...keys.slice(0, pictured ? 4 : 2).map(sample));
  list.dataset.examples = "";
  return element("div", {}, element("h4", {}, `${page.classes[position]}, predicted correctly`), list);
}

function sample(key) {
  const { id, picture, text } = page.examples[key];
  const button = element("button", { type: "button" });
  button.dataset.example = key;
  if (picture === undefined) return Object.assign(button, { className: "link excerpt", textContent: text });
  button.append(element("span", { className: "frame" }, element("img", { alt: `Example ${id}` })));
  fillExample(button, key);
  return button;
}

function showMore(count) {
  const { list, chosen } = gallery;
  const keys = list.exampleKeys;
  list.append(...keys.slice(list.children.length, list.children.length + count).map(galleryItem));
  const shown = list.children.length;
  const total = state.q ? `${thousands(keys.length)} found` : thousands(chosen.total);
  byId("gallery-count").textContent = `Showing ${thousands(shown)} of ${total}`;
  byId("gallery-more").hidden = shown === keys.length;
  list.dispatchEvent(new Event("fill"));
}

function heldNote({ keys, total, right, ranked }) {
  if (keys.length >= total) return "";
  const held = `This page holds ${keys.length ? thousands(keys.length) : "none"} of these ${thousands(total)} rows`;
  const reach = keys.length > PAGE ? ", and sorts and searches only those" : "";
  const rest = right || !page.classes ? "" : ` ${ranked ? "metrics.json" : "errors.csv"} lists them all.`;
  return `${held}${reach}.${rest}`;
}

function markLinks() {
  for (const link of all(SELECTORS)) {
    const current = ["true", "predicted", "set"].every((name) => (link.dataset[name] ?? "") === (state[name] ?? ""));
    link.ariaCurrent = current && !gallery.chosen.whole ? "true" : null;
  }
}

watch(() => {
  const wanted = JSON.stringify([state.true, state.predicted, state.set, state.sort, state.q]);
  if (wanted === gallery.drawn) return;
  const chosen = selection();
  Object.assign(gallery, { chosen, drawn: wanted });
  // With nothing selected, a search also finds the correct examples on the page.
  const everything = state.q && chosen.whole ? { keys: [...page.examples.keys()] } : chosen;
  gallery.list.exampleKeys = state.q ? searched(sorted(everything), state.q) : sorted(chosen);
  gallery.list.replaceChildren();
  showMore(PAGE);
  byId("gallery-title").textContent = chosen.title;
  byId("gallery-clear").hidden = Boolean(chosen.whole);
  byId("gallery-note").textContent = heldNote(chosen);
  byId("gallery-correct").replaceChildren(...(chosen.classes ?? []).flatMap(correctExamples));
  byId("gallery-search").value = state.q ?? "";
  byId("gallery-sort").value = order(chosen);
  byId("gallery-body").scrollTop = 0;
  markLinks();
});

function select({ true: truth, predicted, set }) {
  update({ true: truth, predicted, set, q: "", at: "", ...(set === undefined ? {} : { sort: "" }) }, true);
}

onClick(SELECTORS, (link, event) => {
  event.preventDefault();
  select(link.dataset);
  const choices = link.closest(".choices")?.getBoundingClientRect();
  const panel = byId("gallery").getBoundingClientRect();
  const inView = choices && panel.left >= choices.right && panel.top >= 0;
  if (!inView) goTo("gallery");
});

byId("gallery-clear").addEventListener("click", () => {
  select({});
  byId("gallery").focus({ preventScroll: true });
});
byId("gallery-more").addEventListener("click", () => showMore(4 * PAGE));
byId("gallery-search").addEventListener("input", ({ target }) => update({ q: target.value }));
byId("gallery-sort").addEventListener("change", ({ target }) => update({ sort: target.value }));
if (!state.at && (state.q || !gallery.chosen.whole)) goTo("gallery");
