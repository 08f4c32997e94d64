"""Split texts into words, and index the words and short phrases that come often.

Where a script has no spaces, each character stands for a word, and a phrase is up to four of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.runs import arrow

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
LONGEST_UNSPACED = 4  # characters in a phrase
_BREAK = "."  # stands for any punctuation, which no phrase crosses


@dataclass(frozen=True)
class Tokens:
    """The words of N texts, end to end."""

    words: pa.Array  # the distinct ones, in lower case
    codes: np.ndarray  # each token's position in `words`; -1 for punctuation
    rows: np.ndarray  # the text that it is in


@dataclass(frozen=True)
class Phrases:
    """The phrases of one length that are in enough texts. Each (phrase, text) pair comes once, in that order."""

    length: int
    starts: np.ndarray  # by phrase: a token at which it begins
    phrases: np.ndarray
    rows: np.ndarray


def tokenise(texts: arrow.Column) -> Tokens:
    """Words are runs of letters, digits and inner apostrophes. An emoji is a word too."""
    # Texts share most of their space-separated pieces, so the slow patterns see each distinct one once.
    split = pc.utf8_split_whitespace(arrow.chunked(texts.cast(pa.large_string())).combine_chunks())
    pieces, piece_codes = arrow.encode(pc.list_flatten(split))
    words, word_codes, counts = _words_of(pieces)
    lengths = counts[piece_codes]
    first_words = (np.cumsum(counts) - counts)[piece_codes]
    places = np.arange(lengths.sum()) + np.repeat(first_words - (np.cumsum(lengths) - lengths), lengths)
    return Tokens(
        words, word_codes[places], np.repeat(arrow.to_numpy(pc.list_parent_indices(split)), lengths)
    )


def _words_of(pieces: arrow.Column) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """The distinct words; the codes of all the pieces' words, end to end; and how many each piece has."""
    pieces = pc.replace_substring(pc.utf8_lower(pieces), "’", "'")
    pieces = pc.replace_substring_regex(pieces, r"[^\pL\pN\pM\p{So}']+|^'+|'+$", f" {_BREAK} ")
    pieces = pc.replace_substring_regex(pieces, rf"[{UNSPACED}\p{{So}}]\pM*", r" \0 ")
    split = pc.ascii_split_whitespace(pieces)
    spellings, codes = arrow.encode(pc.list_flatten(split))
    kept = ~arrow.matches(spellings, "^$")[codes]
    counts = np.bincount(arrow.to_numpy(pc.list_parent_indices(split))[kept], minlength=len(pieces))
    words, word_codes = arrow.encode(pc.utf8_trim(spellings, "'"))
    word_codes = np.where(arrow.matches(words, r"[\pL\pN\p{So}]")[word_codes], word_codes, -1)
    return words, word_codes[codes[kept]], counts


def frequent_phrases(tokens: Tokens, fewest: int) -> list[Phrases]:
    """Words, pairs, and longer runs of unspaced characters, that are each in at least `fewest` texts."""
    is_unspaced = np.append(arrow.matches(tokens.words, f"^[{UNSPACED}]"), False)[tokens.codes]
    starts = np.flatnonzero(tokens.codes >= 0)
    keys, found = tokens.codes[starts].astype(np.int64), list[Phrases]()
    is_frequent_word = np.zeros(len(tokens.codes) + 1, bool)
    for length in range(1, LONGEST_UNSPACED + 1):
        if not len(starts):
            break
        phrases, starts, keys = _indexed(length, starts, keys, tokens.rows, fewest)
        found.append(phrases)
        if length == 1:
            is_frequent_word[starts] = True
        # A phrase is no more frequent than its parts, so only these can grow.
        grows = is_frequent_word[starts + length]
        grows[grows] = tokens.rows[starts[grows] + length] == tokens.rows[starts[grows]]
        if length > 1:
            ends = starts[grows] + length
            grows[grows] = is_unspaced[ends] & is_unspaced[ends - 1] & is_unspaced[ends - length]
        starts = starts[grows]
        keys = keys[grows] * len(tokens.words) + tokens.codes[starts + length]
    return found


def _indexed(
    length: int, starts: np.ndarray, keys: np.ndarray, rows: np.ndarray, fewest: int
) -> tuple[Phrases, np.ndarray, np.ndarray]:
    """The phrases with these `keys` that are frequent, and the starts and numbers of their occurrences."""
    numbers = arrow.encode(arrow.from_numpy(keys))[1].astype(np.int64)
    common = np.bincount(numbers)[numbers] >= fewest
    starts, numbers = starts[common], numbers[common]
    size = int(rows[-1]) + 1
    pairs = np.sort(numbers * size + rows[starts])
    phrases, texts = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], size)
    is_frequent = np.bincount(phrases) >= fewest
    renumbered, kept, held = np.cumsum(is_frequent) - 1, is_frequent[phrases], is_frequent[numbers]
    starts, numbers = starts[held], renumbered[numbers[held]]
    first = np.zeros(np.count_nonzero(is_frequent), np.intp)
    first[numbers] = starts
    return Phrases(length, first, renumbered[phrases[kept]], texts[kept]), starts, numbers


def phrase_words(tokens: Tokens, phrases: Phrases, phrase: int) -> tuple[str, ...]:
    start = phrases.starts[phrase]
    return tuple(arrow.take(tokens.words, tokens.codes[start : start + phrases.length]).to_pylist())


def awkwardness(words: Sequence[str]) -> int:
    """Of two phrases in the same texts the shorter says enough, but a longer run of characters is likelier a word."""
    return -len(words) if _is_unspaced(words) else len(words)


def _is_unspaced(words: Sequence[str]) -> bool:
    return bool(arrow.matches(arrow.from_strings(words), f"^[{UNSPACED}]").any())


def spelt(words: Sequence[str]) -> str:
    """A phrase as it is written."""
    return ("" if _is_unspaced(words) else " ").join(words)


def rows_with(texts: arrow.Column, words: Sequence[str]) -> np.ndarray:
    """The positions of the texts that hold this phrase."""
    longest = max((part for word in words for part in word.split("'")), key=len)
    may = np.flatnonzero(arrow.to_numpy(pc.match_substring(texts, longest, ignore_case=True)))
    tokens = tokenise(arrow.take(texts, may))
    known = tokens.words.to_pylist()
    starts = np.arange(max(len(tokens.codes) - len(words) + 1, 0))
    for offset, word in enumerate(words):
        code = known.index(word) if word in known else -2
        starts = starts[
            (tokens.codes[starts + offset] == code) & (tokens.rows[starts + offset] == tokens.rows[starts])
        ]
    return may[np.unique(tokens.rows[starts])]
