"""Exact ROC AUC and average precision, from counts that add up across blocks of rows.

Both depend only on how many negatives score under each positive. So the positives' scores are gathered
and sorted once; then any block can sort its own columns and look the positives up in them. No argsort
of the scores is needed, and memory grows with N rather than N x K. With weights, counts are sums of weights.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from evalkit.metrics.estimate import Estimate
from evalkit.metrics.intervals import Spread, ratio, with_wilson
from evalkit.metrics.ordering import order_by_code
from evalkit.metrics.scores import Keys

if TYPE_CHECKING:
    from evalkit.runs.blocks import Matrix

SORTED_CELLS = 1 << 24  # scores in a block
STRIP = 1 << 17  # values transposed at a time, to stay in the cache
FEWEST = 20  # rows on the wrong side of some other row, under which their spread is not trusted


@dataclass(frozen=True)
class Positives:
    """Each class's own rows' keys, ascending; class k is ``keys[bounds[k]:bounds[k + 1]]``."""

    keys: np.ndarray
    bounds: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, target: np.ndarray, k: int) -> Positives:
        rows, bounds = _by_class(target, k)
        keys = keys[rows]
        for start, stop in pairwise(bounds.tolist()):
            keys[start:stop].sort()
        return cls(keys, bounds)

    def floors(self) -> np.ndarray:
        """(K,) keys just under each class's lowest. Below them, the order of negatives does not matter."""
        with np.errstate(over="ignore", under="ignore"):
            return np.nextafter(self.keys.take(self.bounds[:-1], mode="clip"), -np.inf)


def _by_class(target: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    rows = order_by_code(target, k)
    return rows, np.concatenate([[0], np.bincount(target, minlength=k).cumsum()])


def class_members(keys: np.ndarray, target: np.ndarray, k: int) -> list[np.ndarray]:
    """Each class's rows, in the order of `Positives`."""
    rows, bounds = _by_class(target, k)
    rows = rows.astype(np.promote_types(np.min_scalar_type(-len(rows)), np.int32))
    return [own[keys[own].argsort()] for own in np.split(rows, bounds[1:-1])]


@dataclass(frozen=True)
class _Counted:
    negatives: np.ndarray  # (2, N): for every positive, those that score under it, and those no higher
    sample: list[np.ndarray]  # (K, rows) keys

    def __add__(self, other: _Counted) -> _Counted:
        return _Counted(self.negatives + other.negatives, self.sample + other.sample)


def _count_negatives(
    positives: Positives,
    keys: Keys,
    block: np.ndarray,
    target: np.ndarray,
    sampled: np.ndarray,
    weights: np.ndarray | None = None,
) -> _Counted:
    n, k = block.shape
    columns = np.empty((k, n), positives.keys.dtype)
    step = max(STRIP // k, 16)
    for start in range(0, n, step):
        columns[:, start : start + step] = keys.of(block[start : start + step]).T
    sample = columns.compress(sampled, axis=1)
    np.maximum(columns, positives.floors()[:, None], out=columns)  # equal values sort much faster
    columns[target, np.arange(n)] = np.inf  # sorts the positives to the end, to be cut off
    sizes = (n - np.bincount(target, minlength=k)).tolist()
    total = len(positives.keys)
    counts = np.zeros((2, total), np.min_scalar_type(-total - 1) if weights is None else float)
    if weights is None:
        columns.sort(axis=1)
    for column, size, (start, stop) in zip(columns, sizes, pairwise(positives.bounds.tolist()), strict=True):
        if size and stop > start:
            own = positives.keys[start:stop]
            if weights is None:
                # Most positives of a decent model outscore all the negatives of a block, and need no search.
                clear = start + own.searchsorted(column[size - 1], side="right")
                counts[:, start:clear] = places_among(column[:size], own[: clear - start])
                counts[:, clear:stop] = size
            else:
                order = column.argsort()[:size]
                counts[:, start:stop] = _running(weights[order])[places_among(column[order], own)]
    return _Counted(counts, [sample])


def _running(values: np.ndarray) -> np.ndarray:
    """The sums of the first 0, 1, 2, ... values."""
    return np.cumulative_sum(values, include_initial=True)


def places_among(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(2, M): how many of `ordered` lie under each of `values`, and how many no higher."""
    under = ordered.searchsorted(values)
    places = np.array([under, under])
    tied = np.flatnonzero(ordered.take(under, mode="clip") == values)
    places[1, tied] = ordered.searchsorted(values[tied], side="right")
    return places


@dataclass(frozen=True)
class OneVsRest:
    """One class against all others."""

    keys: np.ndarray  # its rows' keys, ascending
    under: np.ndarray  # negatives under each
    no_higher: np.ndarray
    negatives: float
    weights: np.ndarray | None = None  # of its rows

    @property
    def defined(self) -> bool:
        return bool(len(self.keys) and self.negatives)

    @cached_property
    def positives(self) -> float:
        return len(self.keys) if self.weights is None else float(self.weights.sum())

    @cached_property
    def _steps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each distinct key starts, the positives that have it, and those that score at least as high."""
        differs = self.keys[1:] != self.keys[:-1]
        edges = np.flatnonzero(np.concatenate([[True], differs, [True]]))
        below = edges if self.weights is None else _running(self.weights)[edges]
        narrow = np.min_scalar_type(-len(self.keys) - 1)  # these are kept, for nearly every row
        sizes = np.diff(below).astype(narrow if self.weights is None else float)
        return edges[:-1].astype(narrow), sizes, below[-1] - below[:-1]

    @cached_property
    def _alarms(self) -> np.ndarray:
        """The negatives that score at least as high as each distinct key."""
        first, _, _ = self._steps
        under = self.under[first].astype(float)
        return (self.negatives - under).clip(0)

    def steps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each distinct key of a positive, ascending, with the positives and the negatives at or above it."""
        first, _, hits = self._steps
        return self.keys[first], hits, self._alarms

    def average_precision(self) -> float:
        if not self.defined:
            return math.nan
        _, sizes, hits = self._steps
        return min(float((sizes * hits / (hits + self._alarms)).sum() / self.positives), 1.0)

    def precision_bias(self) -> float:
        """How much `average_precision` gains from each positive's counting towards its own precision."""
        _, sizes, hits = self._steps
        own = self.positives / len(self.keys)
        others = np.maximum(hits - own, 0)
        return (
            self.average_precision()
            - float(sizes @ ratio(others, others + self._alarms, 1.0)) / self.positives
        )

    def roc_auc(self) -> float:
        if not self.defined:
            return math.nan
        if self.weights is not None:
            return min(float(self.weights @ self.placements) / self.positives, 1.0)
        wins = int(self.under.sum(dtype=np.int64)) + int(self.no_higher.sum(dtype=np.int64))
        return wins / (2 * len(self.keys) * self.negatives)

    @property
    def placements(self) -> np.ndarray:
        """The share of the negatives that each positive outscores, a tie counting half."""
        return np.add(self.under, self.no_higher, dtype=float) / (2 * self.negatives)

    @property
    def misplaced(self) -> float:
        """The rows, on the side that has fewer, that score on the wrong side of some other row."""
        lowest = self._alarms[0] * len(self.keys) / self.positives
        return min(float(np.count_nonzero(self.under < self.negatives * (1 - 1e-12))), float(lowest))

    def roc_auc_estimate(self, design_effect: float = 1) -> Estimate:
        """With the variance of DeLong, DeLong and Clarke-Pearson (1988), times `design_effect`."""
        auc = self.roc_auc()
        if not self.defined or math.isnan(design_effect):
            return Estimate(auc)
        first, sizes, hits = self._steps
        under, no_higher = self.under[first], self.no_higher[first]
        p, n = self.positives, self.negatives
        rows = len(self.keys) / p / design_effect  # that one unit of weight is worth
        # A negative lies between two neighbouring positive keys, or on one, or above them all.
        counts = np.concatenate(
            [sizes, under - np.concatenate([[0], no_higher[:-1]]), no_higher - under, [n - no_higher[-1]]]
        )
        of_negatives = np.concatenate([hits, hits - sizes / 2, [0]]) / p
        shifts = np.concatenate(
            [
                (self.placements[first] - auc) / max(p * rows - 1, 1),
                (of_negatives - auc) / max(n * rows - 1, 1),
            ]
        )
        squares = rows * counts * shifts * shifts
        moments = squares.sum(), squares @ shifts, squares @ (shifts * shifts)
        estimate = Spread.of_moments(*moments, max((p + n) * rows, 2)).around(auc, (0, 1))
        if self.misplaced >= FEWEST * design_effect and estimate.low < estimate.high:
            return estimate
        return with_wilson(
            estimate, min(p, n) * rows
        )  # the most that an AUC can vary (Birnbaum and Klose 1957)

    def positive_influence(self) -> np.ndarray:
        """(2, P): the derivatives of the AUC and the average precision by each positive's weight."""
        first, sizes, hits = self._steps
        given = hits + self._alarms
        precision = hits / given - self.average_precision() + (sizes * self._alarms / given**2).cumsum()
        by_row = np.repeat(precision, np.diff(first, append=len(self.keys)))
        return np.array([self.placements - self.roc_auc(), by_row]) / self.positives

    def negative_influence(self, keys: np.ndarray) -> np.ndarray:
        """(2, M): the same for negatives that have these keys."""
        first, sizes, hits = self._steps
        influence = np.zeros((2, len(keys)))
        rows = np.flatnonzero(keys >= self.keys[0])  # few, for a decent model
        places = places_among(self.keys[first], keys[rows])
        outscored = _running(sizes)[places].mean(axis=0)
        influence[0, rows] = -outscored / self.negatives
        influence[1, rows] = -_running(sizes * hits / (hits + self._alarms) ** 2)[places[1]]
        influence /= self.positives
        influence[0] += (1 - self.roc_auc()) / self.negatives
        return influence

    def curve(self, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Keys, true positives and false positives at up to `most` evenly spread corners of the ROC curve."""
        first, sizes, hits = (part[::-1] for part in self._steps)

        def corners(before: np.ndarray, at: np.ndarray, last: float) -> np.ndarray:
            return np.concatenate([np.stack([before, at], axis=1).ravel(), [last]])

        keys = corners(np.nextafter(self.keys[first], np.inf), self.keys[first], -np.inf)
        true = corners(hits - sizes, hits, self.positives)
        false = np.maximum(self.negatives - corners(self.no_higher[first], self.under[first], 0), 0)
        length = true / self.positives + false / self.negatives
        kept = np.unique(length.searchsorted(np.linspace(0, 2, most)).clip(max=len(length) - 1))
        return keys[kept], true[kept], false[kept]


def one_vs_rest(
    scores: Matrix,
    target: np.ndarray,
    key: np.ndarray,
    keys: Keys,
    weights: np.ndarray | None = None,
    sampled: np.ndarray | None = None,
) -> tuple[list[OneVsRest], np.ndarray]:
    """Each class against the rest, from (N, K) `scores` and every row's `key` for its true class.

    The same pass gives the (K, M) keys of the rows that the mask `sampled` marks.
    """
    n, k = len(target), scores.width
    positives = Positives.of(key, target, k)
    columns = [
        target,
        np.zeros(n, bool) if sampled is None else sampled,
        *([] if weights is None else [weights]),
    ]
    # Every block looks up all N positives, so blocks are as large as memory and the threads allow.
    cells = min(SORTED_CELLS, max(math.ceil(n / scores.threads) * k, 1 << 20))
    counted = scores.sum(
        partial(_count_negatives, positives, keys), *columns, description="Ranking", cells=cells
    )
    under, no_higher = counted.negatives
    sizes = np.bincount(target, weights, k)
    negatives = (sizes.sum() - sizes).tolist()
    own = [None] * k if weights is None else [weights[rows] for rows in class_members(key, target, k)]
    classes = [
        OneVsRest(positives.keys[start:stop], under[start:stop], no_higher[start:stop], negatives[i], own[i])
        for i, (start, stop) in enumerate(pairwise(positives.bounds.tolist()))
    ]
    return classes, np.hstack(counted.sample)
