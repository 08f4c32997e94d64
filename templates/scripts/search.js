// Searching ids, file names, texts and class names, whatever their case and accents.
import "./table.js";

const ACCENTS = /[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f]/g; // also Hebrew's and Arabic's vowel signs
const LEAD_IN = 30; // characters that an excerpt shows before a match

function fold(text) {
  if (!/[^\0-\x7f]/.test(text)) return text.toLowerCase();
  // Going through upper case makes "ß" match "ss".
  return text.normalize("NFKD").replace(ACCENTS, "").toUpperCase().toLowerCase().replaceAll("ς", "σ");
}

const foldedClasses = memoised(() => page.classes.map(fold));
const foldedIds = memoised(() => Array.from(table.id, (id) => (typeof id === "string" ? fold(id) : String(id))));
const foldedDetails = memoised((name) => new Map([...detailsByKey(name)].map(([key, text]) => [key, fold(text)])));

// Those of `keys` that match. An id typed in full comes before those that only contain it.
function searched(keys, query = "") {
  const wanted = fold(query.trim());
  if (!wanted) return keys;
  const isWantedClass = foldedClasses().map((name) => name.includes(wanted));
  const hasWantedClass = (column, key) => labelsOf(column, key).some((position) => isWantedClass[position]);
  const searchesClasses = isWantedClass.includes(true);
  const ids = Array.isArray(table.id) || /^-?\d*$/.test(wanted) ? foldedIds() : [];
  const [texts, files] = [foldedDetails("text"), foldedDetails("file")];
  const [exact, others] = [[], []];
  for (const key of keys) {
    if (ids[key] === wanted) exact.push(key);
    else if (
      ids[key]?.includes(wanted) ||
      texts.get(key)?.includes(wanted) ||
      files.get(key)?.includes(wanted) ||
      (searchesClasses && (hasWantedClass("true", key) || hasWantedClass("predicted", key)))
    ) {
      others.push(key);
    }
  }
  return exact.concat(others);
}

// Where each of `words` is in `text`, as [start, end] in ascending order.
function matchesIn(text, words) {
  let folded = "";
  const places = []; // for each unit of `folded`, where its character starts in `text`
  let at = 0;
  for (const character of text) {
    folded += fold(character);
    while (places.length < folded.length) places.push(at);
    at += character.length;
  }
  const found = [];
  for (const word of words.map(fold).filter(Boolean)) {
    for (let i = folded.indexOf(word); i >= 0; i = folded.indexOf(word, i + word.length)) {
      found.push([places[i], places[i + word.length] ?? text.length]);
    }
  }
  return found.sort(([a], [b]) => a - b);
}

// `text` as nodes, with `words` marked. An excerpt starts just before the first, and has at most `length` units.
function marked(text, words, length = Infinity) {
  const matches = words.length ? matchesIn(text, words) : [];
  let at = length < Infinity && matches[0]?.[0] > 2 * LEAD_IN ? matches[0][0] - LEAD_IN : 0;
  const nodes = at ? ["…"] : [];
  const stop = at + length;
  for (const [start, end] of matches) {
    if (start < at || start >= stop) continue;
    nodes.push(text.slice(at, start).toWellFormed(), element("mark", {}, text.slice(start, end)));
    at = end;
  }
  return [...nodes, text.slice(at, Math.max(stop, at)).toWellFormed()];
}
