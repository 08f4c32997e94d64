// The page's rows, as columns. A row is known by its key, which is its position here.
import "./page.js";
import "./format.js";
import "./unpack.js";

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

// The next three are all that scripts know of a label. `column` is "true" or "predicted".
const hasLabel = (column, key, position) => table[column][key] === position;
const labelsOf = (column, key) => [table[column][key]];

function labelText(column, key) {
  if (hasClasses) return page.classes[table[column][key]];
  return precise(table[column][key], table.predicted[key] - table.true[key]);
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
    figure: scoreText(table.confidence[key]) ?? error,
  };
}
