"""Say what a weak cluster of embeddings holds: what sets it apart, and typical mistakes beside rows that are right."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from evalkit.analysis.slices import binning
from evalkit.analysis.slices.finder import Distinction, Portrait, Slice, Slices, Strata
from evalkit.analysis.slices.variables import read_variable
from evalkit.analysis.slices.word_slices import text_sample
from evalkit.analysis.words.phrases import (
    Phrases,
    Tokens,
    awkwardness,
    frequent_phrases,
    phrase_words,
    spelt,
    tokenise,
)
from evalkit.metrics.estimate import ALPHA
from evalkit.metrics.excess import Expectation
from evalkit.metrics.rows import RowTable
from evalkit.runs import arrow
from evalkit.runs.run import Rows

PAIRS = 4  # typical mistakes shown for each cluster
MOST_OF_A_KIND = 3  # classes, conditions on columns, or words
GAP = 0.2  # by which a share in the cluster must exceed that in the other rows; half as much for a word
SAMPLE = 20_000  # rows that a cluster is compared with
_CANDIDATES = 5_000  # embeddings that are fetched, of a cluster's mistakes or of the rows that are right

type Candidate = tuple[str, np.ndarray]  # a description, and which of the sample's rows it fits


def with_portraits(
    slices: Slices, source: Rows, table: RowTable, strata: Strata, traits: Mapping[str, Any], has_words: bool
) -> Slices:
    """`slices`, with a portrait of each that rests on a cluster."""
    columns = {name: source.metadata[name] for name in slices.shown} | dict(traits)
    painter = _Portraitist(source, table, strata, columns, has_words and source.text is not None)
    found = (
        replace(part, portrait=painter.portrait(part)) if part.is_cluster else part for part in slices.found
    )
    return replace(slices, found=tuple(found))


class _Portraitist:
    def __init__(
        self, source: Rows, table: RowTable, strata: Strata, columns: Mapping[str, Any], has_words: bool
    ) -> None:
        self._source, self._table, self._strata = source, table, strata
        self._columns, self._has_words = columns, has_words

    @cached_property
    def _sample(self) -> np.ndarray:
        if self._has_words and self._source.text is not None:
            return text_sample(self._source.text, SAMPLE)
        return _some(np.arange(len(self._table)), SAMPLE)

    def portrait(self, cluster: Slice) -> Portrait:
        members = np.isin(self._sample, cluster.rows)
        if members.all() or not members.any():
            return Portrait((), (), (), self._pairs(cluster))
        return Portrait(
            classes=self._clearest(*self._classes(members), members, GAP),
            conditions=self._clearest(*self._conditions(members), members, GAP),
            words=self._clearest(*self._words(members), members, GAP / 2) if self._has_words else (),
            pairs=self._pairs(cluster),
        )

    def _clearest(
        self, candidates: list[Candidate], tried: int, members: np.ndarray, gap: float
    ) -> tuple[Distinction, ...]:
        """The candidates that are far commoner in the cluster, beyond chance for the number `tried`."""
        sampling, inside, outside = (
            self._table.sampling.take(self._sample),
            *map(np.flatnonzero, (members, ~members)),
        )
        found = []
        for description, fits in candidates:
            share, elsewhere = (sampling.take(rows).average(fits[rows]) for rows in (inside, outside))
            if share - elsewhere >= gap and share >= 1.5 * elsewhere:
                expectation = Expectation(fits.astype(float), np.zeros(len(fits), int), sampling)
                if expectation.log_p(inside) <= math.log(ALPHA / tried):
                    found.append(Distinction(description, share, elsewhere))
        return tuple(sorted(found, key=lambda one: one.elsewhere - one.share)[:MOST_OF_A_KIND])

    def _classes(self, members: np.ndarray) -> tuple[list[Candidate], int]:
        classes, target = self._table.classes, self._table.target[self._sample]
        if not self._table.has_one_class:
            return [], 1
        commonest = np.argsort(-np.bincount(target[members]), kind="stable")[:MOST_OF_A_KIND]
        return [(classes[label], target == label) for label in commonest], len(classes)

    @cached_property
    def _features(self) -> list[binning.Feature]:
        variables = (read_variable(name, column, self._sample) for name, column in self._columns.items())
        return [binning.features(one)[0] for one in variables if one and len(one.distinct) > 1]

    def _conditions(self, members: np.ndarray) -> tuple[list[Candidate], int]:
        """The value or range of each column in which the cluster and the other rows differ most."""
        candidates = []
        for feature in self._features:
            inside, outside = (
                np.bincount(feature.bins[rows], minlength=feature.size) for rows in (members, ~members)
            )
            running = np.append(0, np.cumsum(inside / inside.sum() - outside / outside.sum()))
            if len(feature.alone):
                start, stop = feature.alone[np.diff(running[feature.alone]).argmax()].tolist()
                candidates.append(
                    (feature.describe(start, stop), (feature.bins >= start) & (feature.bins < stop))
                )
        return candidates, sum(len(feature.alone) for feature in self._features)

    @cached_property
    def _phrases(self) -> tuple[Tokens, list[Phrases]]:
        assert self._source.text is not None
        tokens = tokenise(arrow.take(self._source.text, self._sample))
        return tokens, frequent_phrases(tokens, fewest=5)

    def _words(self, members: np.ndarray) -> tuple[list[Candidate], int]:
        tokens, lengths = self._phrases
        scored = []
        for phrases in lengths:
            inside, total = (
                np.bincount(phrases.phrases, weights) for weights in (members[phrases.rows], None)
            )
            share, elsewhere = inside / members.sum(), (total - inside + 1) / (~members).sum()
            scores = share * np.log(np.maximum(share, 1e-9) / elsewhere)
            scored += [(scores[one], phrases, one) for one in np.argsort(-scores, kind="stable")[:10]]
        scored.sort(key=lambda item: (-item[0], awkwardness(phrase_words(tokens, *item[1:]))))
        return list(_without_overlaps(scored, tokens, len(members))), sum(len(one.starts) for one in lengths)

    @cached_property
    def _right(self) -> tuple[np.ndarray, np.ndarray]:
        return self._embedded(np.flatnonzero(~self._is_bad))

    @cached_property
    def _is_bad(self) -> np.ndarray:
        """For a regression, whose every row is off by something, the worse half."""
        loss = self._table.loss
        return self._table.wrong if self._table.classes else loss > np.median(loss)

    def _embedded(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert self._source.embeddings is not None
        rows = _some(rows, _CANDIDATES)
        points = self._source.embeddings.take(rows).astype(np.float32, copy=False)
        finite = np.isfinite(points).all(axis=1)
        return rows[finite], points[finite]

    def _pairs(self, cluster: Slice) -> tuple[tuple[int, int], ...]:
        """The mistakes nearest to their own centre, each with the nearest right row, of its class if there is one."""
        wrong, points = self._embedded(cluster.rows[self._is_bad[cluster.rows]])
        right, candidates = self._right
        if not len(wrong) or not len(right):
            return ()
        typical = np.argsort(np.linalg.norm(points - points.mean(axis=0), axis=1), kind="stable")[:PAIRS]
        strata, is_free, pairs = self._strata(self._table.target), np.ones(len(right), bool), []
        for row, point in zip(wrong[typical].tolist(), points[typical], strict=True):
            is_alike = is_free & (strata[right] == strata[row])
            places = np.flatnonzero(is_alike if is_alike.any() else np.ones(len(right), bool))
            nearest = places[np.linalg.norm(candidates[places] - point, axis=1).argmin()]
            is_free[nearest] = False
            pairs.append((row, int(right[nearest])))
        return tuple(pairs)


def _without_overlaps(
    scored: list[tuple[float, Phrases, int]], tokens: Tokens, n: int
) -> Iterator[Candidate]:
    """The phrases in turn, but for those that share a word with an earlier one."""
    used: set[str] = set()
    for _, phrases, phrase in scored:
        words = phrase_words(tokens, phrases, phrase)
        if used.isdisjoint(words):
            used.update(words)
            yield spelt(words), np.bincount(phrases.rows[phrases.phrases == phrase], minlength=n) > 0


def _some(rows: np.ndarray, most: int) -> np.ndarray:
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
