// While a slice of words is open, its phrase is marked in the texts, wherever it is whole.
import "./links.js";

const UNSPACED =
  /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}ー\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}\p{sc=Tibetan}]/v;
const LETTER = String.raw`[[\p{L}\p{N}\p{M}]--${UNSPACED.source}]`;
const isLetter = (character) => new RegExp(LETTER, "v").test(character);

const phrasePattern = memoised((phrase) => {
  const characters = [...phrase];
  const inner = phrase.replaceAll("'", "['’]").replaceAll(" ", String.raw`\s+`);
  const before = isLetter(characters[0]) ? `(?<!${LETTER}['’]?)` : "";
  const after = isLetter(characters.at(-1)) ? `(?!['’]?${LETTER})` : "";
  return new RegExp(before + inner + after, "giv");
});

wordSources.push(() => selection.sets.flatMap(({ phrase }) => (phrase ? phrasePattern(phrase) : [])));
