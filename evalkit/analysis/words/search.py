"""Find the phrases whose texts go wrong more often than their true classes explain.

Each phrase is tried across all the classes, and within each. docs/methods/causes.md gives the method's figures.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evalkit.analysis.ranks import ranks
from evalkit.analysis.words.phrases import (
    Phrases,
    Tokens,
    awkwardness,
    frequent_phrases,
    phrase_words,
    tokenise,
)
from evalkit.metrics.estimate import ALPHA
from evalkit.metrics.excess import Expectation
from evalkit.metrics.intervals import log_tail
from evalkit.metrics.sampling import Sampling
from evalkit.runs import arrow

MOST = 10  # phrases reported
FEWEST = 8  # texts that a phrase must be in
ODDS = 2.0  # how many times the odds of an error must rise; for a regression, the score
EXPLAINED = 0.001  # the p-value that a phrase needs beside the stronger ones
_SHORTLIST = 200
_LENGTH_BANDS = 4


@dataclass(frozen=True)
class WordHit:
    words: tuple[str, ...]
    stratum: int | None  # the true class, if the hit is about one alone
    p_adjusted: float


@dataclass(frozen=True, eq=False)
class _Candidate:
    log_p: float  # as if rows were independent, and before any correction
    words: tuple[str, ...]
    stratum: int | None
    rows: np.ndarray


def search_words(
    texts: arrow.Column, score: np.ndarray, strata: np.ndarray, sampling: Sampling, by_class: bool
) -> tuple[list[WordHit], int]:
    """The phrases that stand out, strongest first, and how many tests were made.

    `score` is (N,) and higher for worse rows. `by_class` says that it is 0 or 1 and that `strata` are classes.
    """
    order = np.argsort(strata, kind="stable")  # which keeps a phrase's rows of one class together
    score, strata, sampling = score[order], strata[order], sampling.take(order)
    tokens = tokenise(arrow.take(texts, order))
    expectation = Expectation(score, strata, sampling)
    by_length = frequent_phrases(tokens, FEWEST)
    tests = [_across_classes(phrases, expectation) for phrases in by_length]
    tests += [_within_classes(phrases, score, strata) for phrases in by_length if by_class]
    tried = sum(len(test.log_p) for test in tests)
    if not tried:
        return [], 0
    level = math.log(ALPHA / tried)
    candidates = [candidate for test in tests for candidate in test.candidates(tokens, level)]
    candidates.sort(key=_precedence)
    lengths = np.bincount(tokens.rows, minlength=len(score))
    hits = [
        WordHit(candidate.words, candidate.stratum, max(math.exp(log_p) * tried, 1e-300))
        for candidate, log_p in _distinct(candidates[:_SHORTLIST], expectation, lengths, level)
    ]
    return hits, tried


def _precedence(candidate: _Candidate) -> tuple[float, int]:
    """The strongest first, but a bare number gives way to the phrase that it is part of, as in "note 7"."""
    words = candidate.words
    strength = candidate.log_p / 2 if "".join(words).isdecimal() else candidate.log_p
    return round(strength, 6), awkwardness(words)


@dataclass(frozen=True)
class _Tests:
    """M tests, each of a stretch of the `phrases`' rows."""

    phrases: Phrases
    starts: np.ndarray
    sizes: np.ndarray
    log_p: np.ndarray
    strata: np.ndarray | None = None  # by row, if each stretch is of one

    def candidates(self, tokens: Tokens, level: float) -> Iterator[_Candidate]:
        phrases, passed = self.phrases, np.flatnonzero(self.log_p <= level)
        for test in passed[np.argsort(self.log_p[passed], kind="stable")[:_SHORTLIST]]:
            start = self.starts[test]
            rows = phrases.rows[start : start + self.sizes[test]]
            words = phrase_words(tokens, phrases, phrases.phrases[start])
            stratum = None if self.strata is None else int(self.strata[rows[0]])
            yield _Candidate(float(self.log_p[test]), words, stratum, rows)


def _stretches(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of equal keys starts, and its size."""
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    return starts, np.diff(starts, append=len(keys))


def _across_classes(phrases: Phrases, expectation: Expectation) -> _Tests:
    starts, sizes = _stretches(phrases.phrases)
    excess, variance, seen = (
        np.bincount(phrases.phrases, values[phrases.rows])
        for values in (expectation.excess, expectation.variance, expectation.score)
    )
    log_p = log_tail(
        excess, variance * (1 - variance / max(expectation.total, 1e-12)), expectation.jump, expectation.jump
    )
    is_rate = bool(np.isin(expectation.score, (0, 1)).all())
    matters = _is_large(seen / sizes, (seen - excess) / sizes) if is_rate else seen >= 1.5 * (seen - excess)
    return _Tests(phrases, starts, sizes, np.where(matters, log_p, 0))


def _within_classes(phrases: Phrases, wrong: np.ndarray, strata: np.ndarray) -> _Tests:
    starts, sizes = _stretches(phrases.phrases * (strata.max() + 1) + strata[phrases.rows])
    running = np.append(0, np.cumsum(wrong[phrases.rows])).astype(np.int64)
    starts, sizes = starts[sizes >= FEWEST], sizes[sizes >= FEWEST]
    seen, own = running[starts + sizes] - running[starts], strata[phrases.rows[starts]]
    rows, errors = np.bincount(strata)[own], np.bincount(strata, wrong).astype(np.int64)[own]
    matters = (sizes < rows) & _is_large(seen / sizes, (errors - seen) / np.maximum(rows - sizes, 1))
    log_p = np.zeros(len(starts))
    log_p[matters] = hypergeometric_log_tail(seen[matters], sizes[matters], errors[matters], rows[matters])
    return _Tests(phrases, starts, sizes, log_p, strata)


def _is_large(rate: np.ndarray, usual: np.ndarray) -> np.ndarray:
    return (rate > usual) & (rate * (1 - usual) >= ODDS * usual * (1 - rate))


def hypergeometric_log_tail(
    seen: np.ndarray, n: np.ndarray, errors: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Fisher's exact test: the log chance of at least `seen` of the `errors` in `n` of the `rows`.

    `seen` must be above its mean. SciPy has this, and takes longer to import than the whole search does.
    """
    log_factorial = np.append(0, np.cumsum(np.log(np.arange(1, rows.max(initial=0) + 1))))

    def log_choose(total: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return log_factorial[total] - log_factorial[chosen] - log_factorial[total - chosen]

    first = log_choose(errors, seen) + log_choose(rows - errors, n - seen) - log_choose(rows, n)
    term, total, count = np.ones(len(seen)), np.ones(len(seen)), seen.astype(float)
    while (term > 1e-12).any():
        term *= (
            (errors - count).clip(0) * (n - count).clip(0) / ((count + 1) * (rows - errors - n + count + 1))
        )
        total += term
        count += 1
    return first + np.log(total)


def _distinct(
    candidates: list[_Candidate], first: Expectation, lengths: np.ndarray, level: float
) -> Iterator[tuple[_Candidate, float]]:
    """Those that hold up with groups, and are not explained by the length of their texts or by a stronger one."""
    expectation, taken = first, 0
    bands = np.minimum(ranks(lengths) * _LENGTH_BANDS, _LENGTH_BANDS - 1).astype(int)
    for candidate in candidates:
        # The exact tail holds only for independent rows.
        is_exact = not first.correlation and first.sampling.has_intervals
        log_p = candidate.log_p if is_exact else max(candidate.log_p, first.log_p(candidate.rows))
        is_new = not taken or expectation.log_p(candidate.rows) <= math.log(EXPLAINED)
        if log_p <= level and is_new and _outlasts_length(candidate.rows, first, bands):
            yield candidate, log_p
            if (taken := taken + 1) == MOST:
                return
            expectation = expectation.given(np.bincount(candidate.rows, minlength=len(lengths)))


def _outlasts_length(rows: np.ndarray, expectation: Expectation, bands: np.ndarray) -> bool:
    """Whether half of these rows' excess is left beside other texts of their length. Long texts hold more words."""
    is_other = np.bincount(rows, minlength=len(bands)) == 0
    totals, counts = (np.bincount(bands, weights * is_other) for weights in (expectation.excess, 1))
    return bool((totals / (counts + FEWEST))[bands[rows]].sum() <= expectation.excess[rows].sum() / 2)
