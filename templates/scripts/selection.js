// The one selection: the rows that pass every filter in the address.
import "./address.js";
import "./search.js";
import "./table.js";

// The keys of the address that choose rows. A link gives them as data attributes.
const SELECTING = ["true", "predicted", "set", "show", "q", "sort"];
// Each gives the filters that the address asks for, as { label, passes(key), without }.
// `without` is the change to the address that removes the filter.
const filterSources = [classFilters, setFilters];
const selection = { filters: [], sets: [], keys: [], counts: [] };

const chosenClass = (column) =>
  column !== "base" && /^\d+$/.test(state[column]) && known(page.classes, state[column]) ? Number(state[column]) : null;
const chosenSets = () => [...new Set(state.set?.split(","))].filter((name) => known(page.sets, name));
const classesAreEqual = () => chosenClass("true") !== null && chosenClass("true") === chosenClass("predicted");

const chosenLabels = () =>
  Object.keys(LABEL_COLUMNS)
    .map((column) => [column, chosenClass(column)])
    .filter(([, position]) => position !== null);

// Gives each row's outcome. Of several labels a row, only a chosen one is judged.
function judge(filters) {
  const [column, position] = chosenLabels().find(([own]) => filters.some((one) => one.column === own)) ?? [];
  if (!hasSets || !column) return (key) => table.outcome[key];
  const rightOrWrong = (key) => Number(!wrongLabels(column, key).includes(position));
  const isSame = (key) => labelsOf("base", key).includes(position) === hasLabel("predicted", key, position);
  return (key) => (isComparison && isSame(key) ? 2 : rightOrWrong(key));
}

function classFilters() {
  return Object.entries(LABEL_COLUMNS).flatMap(([column, title]) => {
    const position = chosenClass(column);
    if (position === null) return [];
    // Of several labels a row, two different ones mean that the one was given in place of the other.
    const isPair = hasSets && !classesAreEqual() && chosenLabels().length === 2;
    const has = (key) => (isPair ? wrongLabels(column, key).includes(position) : hasLabel(column, key, position));
    // In a comparison, a prediction is that of either run.
    const isEither = isComparison && column === "predicted";
    const passes = isEither ? (key) => has(key) || labelsOf("base", key).includes(position) : has;
    return { column, label: [`${title}: `, isolate(page.classes[position])], passes, without: { [column]: "" } };
  });
}

function setFilters() {
  return chosenSets().map((name) => {
    const isMember = membersOfSet(name);
    const others = chosenSets().filter((other) => other !== name);
    const { title, kind } = page.sets[name];
    return { kind, label: prose(title), passes: (key) => isMember[key], without: { set: others.join(",") } };
  });
}

// The outcome to list, or "all". It is the first, such as the mistakes, unless other rows are plainly meant.
function chosenOutcome() {
  if (!page.outcomes.length) return "all";
  if (state.show === "all" || page.outcomes.some(({ key }) => key === state.show)) return state.show;
  return classesAreEqual() || (state.q && !selection.filters.length) ? "all" : page.outcomes[0].key;
}

// Until the reader picks an order, a set that comes ranked keeps its own.
function chosenOrder() {
  const ranked = chosenSets().find((name) => page.sets[name].ranking);
  if (ranked && !known(page.orders, state.sort)) return { order: "", keys: keysOfSet(ranked) };
  const order = known(page.orders, state.sort) ? state.sort : (Object.keys(page.orders)[0] ?? "");
  return { order, keys: keysInOrder(order) };
}

function passing(keys, filters) {
  return filters.reduce((left, { passes }) => left.filter(passes), keys);
}

// What the gallery would list under these filters, with the number of rows of each outcome.
function listRows(filters) {
  const passed = searched(passing(chosenOrder().keys, filters), state.q);
  const wanted = page.outcomes.findIndex(({ key }) => key === selection.outcome);
  const counts = page.outcomes.map(() => 0);
  const keys = [];
  const outcomeOf = judge(filters);
  for (const key of passed) {
    const outcome = outcomeOf(key);
    counts[outcome]++;
    if (wanted < 0 || outcome === wanted) keys.push(key);
  }
  return { keys, counts };
}

// Keys that were in the address for the last selection are dropped: a link opens just the rows that it counts.
function addressOfSelection(choice) {
  return Object.fromEntries([...SELECTING, "from", "to", "open", "at"].map((key) => [key, choice[key]]));
}

watch(() => {
  const address = JSON.stringify(SELECTING.map((key) => state[key]));
  if (address === selection.address) return;
  selection.address = address;
  selection.filters = filterSources.flatMap((source) => source());
  selection.sets = chosenSets().map((name) => page.sets[name]);
  selection.outcome = chosenOutcome();
  Object.assign(selection, listRows(selection.filters));
});
