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

// Where `word` is in `text`, whatever the case and accents, as pairs of a start and an end.
function foldedMatches(text, word) {
  let folded = "";
  const places = []; // for each unit of `folded`, where its character starts in `text`
  let at = 0;
  for (const character of text) {
    folded += fold(character);
    while (places.length < folded.length) places.push(at);
    at += character.length;
  }
  const [wanted, found] = [fold(word), []];
  for (let i = folded.indexOf(wanted); wanted && i >= 0; i = folded.indexOf(wanted, i + wanted.length)) {
    found.push([places[i], places[i + wanted.length] ?? text.length]);
  }
  return found;
}

// Each of `words` is a string, or a regular expression with the flag g.
function matchesIn(text, words) {
  const spanOf = (match) => [match.index, match.index + match[0].length];
  return words
    .flatMap((word) => (word instanceof RegExp ? [...text.matchAll(word)].map(spanOf) : foldedMatches(text, word)))
    .sort(([a], [b]) => a - b);
}

// `text` as nodes, with `words` marked. An excerpt starts just before the first, and has at most `length` units.
function marked(text, words, length = Infinity) {
  const matches = matchesIn(text, words);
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
