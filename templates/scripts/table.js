// The page's rows, as columns. A row is known by its key, which is its position here.
import "./page.js";
import "./format.js";
import "./unpack.js";

const isComparison = known(page, "changes");
const hasClasses = page.classes.length > 0;
const table = {
  id: unpack(page.table.id),
  true: unpack(page.table.true),
  predicted: unpack(page.table.predicted),
  confidence: unpack(page.table.confidence),
  outcome: unpack(page.table.wrong).map((wrong) => 1 - wrong), // a position in page.outcomes
};
const LABEL_COLUMNS = { true: "True", predicted: "Predicted" };
const rowCount = table.id.length;
const idOf = (key) => String(table.id[key]);

const keysInOrder = memoised((order) =>
  known(page.table.orders, order) ? unpack(page.table.orders[order]) : new Int32Array(rowCount).map((_, key) => key),
);
const keysOfSet = memoised((name) => unpackKeys(page.sets[name].keys));
const membersOfSet = memoised((name) => {
  const isMember = new Uint8Array(rowCount);
  for (const key of keysOfSet(name)) isMember[key] = 1;
  return isMember;
});
const detailsByKey = memoised((name) => {
  const { keys, values } = page.details[name] ?? {};
  return new Map(keys && unpackKeys(keys).map((key, i) => [key, values[i]]));
});

// What only some rows have, such as "text", "picture" or "top". It is undefined for the others.
const detail = (name, key) => detailsByKey(name).get(key);

// With several labels a row, the table has three sets of them: "hits", the "true" ones that were missed, and the
// "predicted" ones that are wrong.
const hasSets = known(page.table, "sets");
const SET_SEPARATOR = "; ";
const nameInSet = (position) => page.classes[position].replaceAll(";", ",");
const setText = (positions) => positions.map(nameInSet).join(SET_SEPARATOR) || "(none)";
const labelSets = memoised((name) => {
  const [sizes, labels] = page.table.sets[name].map(unpack);
  const starts = new Uint32Array(sizes.length + 1);
  sizes.forEach((size, key) => (starts[key + 1] = starts[key] + size));
  return (key) => Array.from(labels.slice(starts[key], starts[Number(key) + 1]));
});
const wrongLabels = (column, key) => labelSets(column)(key);

function allLabels(column, key) {
  if (column === "base") return labelSets("base")(key);
  return [...labelSets("hits")(key), ...wrongLabels(column, key)].sort((a, b) => a - b);
}

// The next three are all that other scripts know of a label. `column` is "true" or "predicted".
const labelsOf = (column, key) => (hasSets ? allLabels(column, key) : [table[column][key]]);

function hasLabel(column, key, position) {
  if (!hasSets) return table[column][key] === position;
  return wrongLabels(column, key).includes(position) || labelSets("hits")(key).includes(position);
}

function labelText(column, key) {
  if (hasSets) return setText(labelsOf(column, key));
  if (hasClasses) return page.classes[table[column][key]];
  return precise(table[column][key], table[column === "true" ? "predicted" : column][key] - table.true[key]);
}

function scoreText(score) {
  if (!Number.isFinite(score)) return undefined;
  return page.table.scoresOnlyRank ? number(score) : percent(score);
}

// A row as text, by the `data-field` that shows each part.
function fieldsOf(key) {
  const error = hasClasses ? undefined : number(Math.abs(table.predicted[key] - table.true[key]));
  return {
    id: idOf(key),
    true: labelText("true", key),
    predicted: labelText("predicted", key),
    ...Object.fromEntries(page.metadata.map((_, i) => [`metadata-${i}`, detail("metadata", key)?.[i]])),
    figure: scoreText(table.confidence[key]) ?? error,
  };
}
