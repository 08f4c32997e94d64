// The gallery's controls, and what it says about the selection.
import "./csv.js";
import "./gallery.js";

const TALLIED = 8; // classes named before the rest are folded
const FROM_THE_TOP = { from: "", to: "" };

function refine(changes) {
  update({ ...changes, ...FROM_THE_TOP }, true);
}

function selectionTitle() {
  const [truth, guess] = ["true", "predicted"].map((column) => page.classes[chosenClass(column)]);
  const onlyMistakes = selection.outcome === "wrong";
  const parts = selection.filters.filter(({ column }) => !column).map(({ label }) => label);
  if (isComparison && (truth ?? guess) !== undefined) {
    const given =
      guess === undefined ? [] : [truth === undefined ? "Called " : ", called ", isolate(guess), " by one run"];
    parts.unshift([...(truth === undefined ? [] : [isolate(truth)]), ...given]);
  } else if (classesAreEqual()) parts.unshift([isolate(truth), ", predicted correctly"]);
  else if (hasSets && (truth === undefined) !== (guess === undefined)) {
    const [all, wrong] = truth === undefined ? ["Given ", "Wrongly given "] : ["Has ", "Missed "];
    parts.unshift([onlyMistakes ? wrong : all, isolate(truth ?? guess)]);
  } else if (truth !== undefined || guess !== undefined) {
    const any = onlyMistakes ? "other class" : "class";
    const from = truth === undefined ? `Any ${any}` : isolate(truth);
    parts.unshift([from, " → ", guess === undefined ? `any ${any}` : isolate(guess)]);
  }
  if (parts.length) return parts.flatMap((part, i) => (i ? [" · ", ...part] : part));
  const outcome = page.outcomes.find(({ key }) => key === selection.outcome);
  return [
    outcome === page.outcomes[0]
      ? gallery.title
      : (outcome?.heading ?? (isComparison ? "All changed rows" : "All rows")),
  ];
}

function drawOutcomes() {
  const every = { key: "all", title: "All" };
  const total = selection.counts.reduce((sum, count) => sum + count, 0);
  const buttons = byId("gallery-outcomes").children;
  if (!page.outcomes.length) return;
  byId("gallery-outcomes").hidden = isOneCell() && selection.keys.length === total;
  [...page.outcomes, every].forEach(({ key, title }, i) => {
    if (!buttons[i]) byId("gallery-outcomes").append(button("", () => refine({ show: key })));
    buttons[i].dataset.test = `show-${key}`;
    buttons[i].textContent = `${title} ${thousands(selection.counts[i] ?? total)}`;
    buttons[i].ariaPressed = key === selection.outcome;
  });
}

const isOneCell = () => chosenClass("true") !== null && chosenClass("predicted") !== null;

// For one filter or one cell, the title and "Clear" are enough.
function chips() {
  if (selection.filters.length < (isOneCell() ? 3 : 2)) return [];
  return selection.filters.map(({ label, without }) => {
    const remove = () => {
      refine(without);
      gallery.panel.focus({ preventScroll: true });
    };
    const copy = label.map((part) => part.cloneNode?.(true) ?? part); // the title holds the nodes themselves
    return Object.assign(button(copy, remove), { className: "chip", title: "Remove this filter" });
  });
}

// Pairs of a class and its rows among `keys`, commonest first.
function tally(column, keys) {
  const labels = hasSets && selection.outcome === "wrong" ? wrongLabels : labelsOf;
  const counts = new Map();
  for (const key of keys) {
    for (const position of labels(column, key)) counts.set(position, (counts.get(position) ?? 0) + 1);
  }
  return [...counts].sort(([a, first], [b, second]) => second - first || a - b);
}

// For one true class, all that it is taken for; for one predicted class, all that it is given to.
function otherSide() {
  const open = ["true", "predicted"].filter((column) => chosenClass(column) === null);
  if (open.length !== 1 || !selection.keys.length || !page.outcomes.some(({ key }) => key === "wrong")) return [];
  if (hasSets && selection.outcome !== "wrong") return [];
  const [column] = open;
  const choose = (position) => {
    refine({ [column]: String(position) });
    gallery.panel.focus({ preventScroll: true });
  };
  const entry = ([position, count]) =>
    button([isolate(page.classes[position]), ` ${thousands(count)}`], () => choose(position));
  const counts = tally(column, selection.keys);
  if (!counts.length) return [];
  const lead = column === "true" ? "Really:" : "Taken for:";
  if (counts.length <= TALLIED + 3) return [lead, ...counts.map(entry)];
  const more = button(`and ${thousands(counts.length - TALLIED)} more`, () => {
    const rest = counts.slice(TALLIED).map(entry);
    more.replaceWith(...rest);
    rest[0].focus();
  });
  return [lead, ...counts.slice(0, TALLIED).map(entry), Object.assign(more, { className: "link" })];
}

// `options` gives pairs of a value and its text. There may be thousands, so it waits until the menu is used.
function menu(label, test, chosen, options, choose) {
  const select = element("select", { onchange: () => choose(select.value) }, new Option("Any", ""));
  select.dataset.test = test;
  if (chosen) select.add(new Option(chosen.text, chosen.value, true, true));
  const fill = () => {
    select.onfocus = select.onpointerdown = null;
    select.replaceChildren(select[0], ...options().map(([value, text]) => new Option(text, value)));
    select.value = chosen?.value ?? "";
  };
  select.onfocus = select.onpointerdown = fill;
  return element("label", {}, element("span", {}, label), select);
}

function classMenu(column, label) {
  const position = chosenClass(column);
  const options = () => {
    const counts = new Map(tally(column, listRows(selection.filters.filter((one) => one.column !== column)).keys));
    if (position !== null && !counts.has(position)) counts.set(position, 0);
    return [...counts]
      .sort(([a], [b]) => alphabet.compare(page.classes[a], page.classes[b]))
      .map(([other, count]) => [other, `\u2068${page.classes[other]}\u2069 (${thousands(count)})`]);
  };
  const chosen = position === null ? null : { value: position, text: page.classes[position] };
  return menu(label, `filter-${column}`, chosen, options, (value) => refine({ [column]: value }));
}

function setMenu([kind, names]) {
  const others = chosenSets().filter((name) => !names.includes(name));
  const choose = (name) => refine({ set: [...others, name].filter(Boolean).join(",") });
  const options = () => names.map((name) => [name, page.sets[name].title]);
  const value = chosenSets().find((name) => names.includes(name));
  return menu(kind, `filter-${names[0]}`, value && { value, text: page.sets[value].title }, options, choose);
}

function drawMenus() {
  const menus = byId("gallery-menus");
  if (menus.hidden) return;
  const focused = all("select", menus).indexOf(document.activeElement);
  const kinds = Map.groupBy(Object.keys(page.sets), (name) => page.sets[name].kind);
  const classMenus = hasClasses ? [classMenu("true", "True class"), classMenu("predicted", "Predicted")] : [];
  menus.replaceChildren(...classMenus, ...[...kinds].map(setMenu));
  all("select", menus)[focused]?.focus();
}

function limitsNote() {
  const notes = [];
  if (rowCount < page.n) {
    const wrong = table.outcome.reduce((count, outcome) => count + (outcome === 0), 0);
    const which = isComparison
      ? "the largest changes"
      : wrong < page.total
        ? "the worst"
        : `all ${page.outcomes[0]?.title.toLowerCase() ?? "errors"}`;
    const held = `${thousands(rowCount)} of the ${thousands(page.n)} rows`;
    notes.push(`This page holds ${held}, ${which} first, so a count here can be lower than elsewhere.`);
  }
  for (const [name, noun] of Object.entries(state.q ? { text: "text", file: "file name" } : {})) {
    const held = detailsByKey(name);
    const missing = held.size && passing(keysInOrder(), selection.filters).filter((key) => !held.has(key)).length;
    if (missing) notes.push(`${counted(missing, noun)} did not fit on this page and could not be searched.`);
  }
  const cut = state.q && [...detailsByKey("text").values()].filter((text) => text.length > page.longestText).length;
  if (cut)
    notes.push(`${counted(cut, "text")} could be searched only up to ${thousands(page.longestText)} characters.`);
  return notes.join(" ");
}

// A few rows of this class that the model gets right, to compare its mistakes with.
function correctExamples(position) {
  const name = detailsByKey("picture").size ? "picture" : "text";
  const keys = [];
  for (const [key, value] of detailsByKey(name)) {
    if (keys.length === (name === "picture" ? 4 : 2)) break;
    const isRight = page.outcomes[table.outcome[key]].key === "right";
    if (isRight && hasLabel("true", key, position) && value !== null && value !== "") keys.push(key);
  }
  if (!keys.length) return [];
  const list = element("div", { className: name === "picture" ? "strip" : "" }, ...keys.map(sample));
  list.dataset.examples = "";
  makeOneStop(list);
  return element("div", {}, element("h4", {}, isolate(page.classes[position]), ", predicted correctly"), list);
}

function sample(key) {
  const opener = button("");
  opener.dataset.example = key;
  if (detail("picture", key) !== undefined) opener.append(framed(detail("picture", key), `Example ${idOf(key)}`));
  else Object.assign(opener, { className: "link excerpt", textContent: detail("text", key).slice(0, EXCERPT) });
  return opener;
}

let described;
watch(() => {
  if (described === selection.keys) return;
  described = selection.keys;
  const classes = [chosenClass("true"), chosenClass("predicted")].filter((position) => position !== null);
  const compared = selection.outcome === "wrong" && !state.q ? classes : [];
  byId("gallery-title").replaceChildren(...selectionTitle());
  byId("gallery-clear").hidden = !selection.filters.length && !state.q && !state.show;
  byId("gallery-chips").replaceChildren(...chips());
  byId("gallery-tally").replaceChildren(...otherSide());
  byId("gallery-note").textContent = limitsNote();
  byId("gallery-correct").replaceChildren(...compared.flatMap(correctExamples));
  byId("gallery-download").disabled = !selection.keys.length;
  if (byId("gallery-search").value !== (state.q ?? "")) byId("gallery-search").value = state.q ?? "";
  const ranking = selection.sets.find((set) => set.ranking)?.ranking;
  const own = byId("gallery-sort").querySelector("[value='']");
  Object.assign(own, { hidden: !ranking, disabled: !ranking, textContent: ranking ?? "" });
  byId("gallery-sort").value = chosenOrder().order;
  makeOneStop(byId("gallery-tally"));
  drawOutcomes();
  drawMenus();
});

// The selection as a CSV, with each of the page's sets that a row is in.
function selectionLines() {
  const label = (column) => (key) => (hasClasses ? labelText(column, key) : table[column][key]);
  const columns = [["id", idOf], ...Object.keys(LABEL_COLUMNS).map((column) => [column, label(column)])];
  const score = (key) => Number(table.confidence[key].toPrecision(7));
  if (isComparison) columns.push(["change", (key) => page.outcomes[table.outcome[key]]?.key]);
  if (table.confidence.length) columns.push(["confidence", score]);
  for (const name of ["file", "text"]) {
    if (detailsByKey(name).size) columns.push([name, (key) => detail(name, key) ?? `(${NOT_HELD})`]);
  }
  page.metadata.forEach((name, i) => {
    columns.push([name, (key) => (detail("metadata", key) ? detail("metadata", key)[i] : `(${NOT_HELD})`)]);
  });
  const setsOfRow = new Map(selection.keys.map((key) => [key, []]));
  for (const [name, { title }] of Object.entries(page.sets)) {
    for (const key of keysOfSet(name)) setsOfRow.get(key)?.push(title);
  }
  if (Object.keys(page.sets).length) columns.push(["part_of", (key) => setsOfRow.get(key).join("; ")]);
  const lines = selection.keys.map((key) => columns.map(([, cell]) => cell(key)));
  return [columns.map(([name]) => name), ...lines];
}

byId("gallery-clear").addEventListener("click", () => {
  update(addressOfSelection({}), true);
  gallery.panel.focus({ preventScroll: true });
});
byId("gallery-filter").addEventListener("click", ({ currentTarget }) => {
  byId("gallery-menus").hidden = !byId("gallery-menus").hidden;
  currentTarget.ariaExpanded = !byId("gallery-menus").hidden;
  drawMenus();
});
byId("gallery-filter").hidden = !hasClasses && !Object.keys(page.sets).length;
byId("gallery-download").addEventListener("click", () => downloadCsv("rows.csv", selectionLines()));
// Starting a search is a step that Back undoes; each further letter is not.
byId("gallery-search").addEventListener("input", ({ target }) =>
  update({ q: target.value, ...FROM_THE_TOP }, !state.q),
);
byId("gallery-sort").addEventListener("change", ({ target }) => update({ sort: target.value, ...FROM_THE_TOP }));
