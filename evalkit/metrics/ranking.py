"""Exact ROC AUC and average precision, from counts that add up across blocks of rows.

Both depend only on how many negatives score under each positive. So the positives' scores are gathered
and sorted once; then any block can sort its own columns and look the positives up in them. No argsort
of the scores is needed, and memory grows with N rather than N x K.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from evalkit.metrics.estimate import Estimate, Z
from evalkit.metrics.scores import Keys

if TYPE_CHECKING:
    from evalkit.runs.blocks import Matrix

SORTED_CELLS = 1 << 24  # scores in a block
STRIP = 1 << 17  # values transposed at a time, to stay in the cache
FEWEST = 20  # rows on the wrong side of some other row, under which DeLong's interval is not trusted


@dataclass(frozen=True)
class Positives:
    """Each class's own rows' keys, ascending; class k is ``keys[bounds[k]:bounds[k + 1]]``."""

    keys: np.ndarray
    bounds: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, target: np.ndarray, k: int) -> Positives:
        # The narrowest integers get NumPy's radix sort.
        keys = keys[np.argsort(target.astype(np.min_scalar_type(k)), kind="stable")]
        bounds = np.concatenate([[0], np.bincount(target, minlength=k).cumsum()])
        for start, stop in pairwise(bounds.tolist()):
            keys[start:stop].sort()
        return cls(keys, bounds)


def count_negatives(block: np.ndarray, target: np.ndarray, positives: Positives, keys: Keys) -> np.ndarray:
    """(2, N): for every positive, this block's negatives that score under it, and that score no higher."""
    n, k = block.shape
    columns = np.empty((k, n), positives.keys.dtype)
    step = max(STRIP // k, 16)
    for start in range(0, n, step):
        columns[:, start : start + step] = keys.of(block[start : start + step]).T
    columns[target, np.arange(n)] = np.inf  # sorts the positives to the end, to be cut off
    columns.sort(axis=1)
    sizes = (n - np.bincount(target, minlength=k)).tolist()
    counts = np.zeros((2, len(positives.keys)), np.min_scalar_type(-len(positives.keys) - 1))
    for column, size, (start, stop) in zip(columns, sizes, pairwise(positives.bounds.tolist()), strict=True):
        if size and stop > start:
            negatives, own = column[:size], positives.keys[start:stop]
            counts[:, start:stop] = under = negatives.searchsorted(own)
            tied = np.flatnonzero(negatives.take(under, mode="clip") == own)
            counts[1, start + tied] = negatives.searchsorted(own[tied], side="right")
    return counts


@dataclass(frozen=True)
class OneVsRest:
    """One class against all others."""

    keys: np.ndarray  # its rows' keys, ascending
    under: np.ndarray  # negatives under each
    no_higher: np.ndarray
    negatives: int

    @property
    def defined(self) -> bool:
        return bool(len(self.keys) and self.negatives)

    @cached_property
    def _steps(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each distinct key starts, and how many positives have it."""
        edges = np.flatnonzero(np.concatenate([[True], self.keys[1:] != self.keys[:-1], [True]]))
        return edges[:-1], edges[1:] - edges[:-1]

    def average_precision(self) -> float:
        if not self.defined:
            return math.nan
        first, sizes = self._steps
        hits = len(self.keys) - first
        return float((sizes * hits / (hits + (self.negatives - self.under[first]))).sum() / len(self.keys))

    def roc_auc(self) -> float:
        if not self.defined:
            return math.nan
        wins = int(self.under.sum(dtype=np.int64)) + int(self.no_higher.sum(dtype=np.int64))
        return wins / (2 * len(self.keys) * self.negatives)

    def roc_auc_estimate(self) -> Estimate:
        """With the variance of DeLong, DeLong and Clarke-Pearson (1988), on the logit scale."""
        auc, p, n = self.roc_auc(), len(self.keys), self.negatives
        if not 0 < auc < 1 or min(np.count_nonzero(self.under < n), n - self.under[0]) < FEWEST:
            return Estimate(auc)
        first, sizes = self._steps
        under, no_higher = self.under[first].astype(float), self.no_higher[first].astype(float)
        of_positives = (sizes * ((under + no_higher) / (2 * n) - auc) ** 2).sum()
        # A negative lies between two neighbouring positive keys, or on one, or above them all.
        between = (under - np.concatenate([[0], no_higher[:-1]])) * ((p - first) / p - auc) ** 2
        tied = (no_higher - under) * ((p - first - sizes / 2) / p - auc) ** 2
        of_negatives = between.sum() + tied.sum() + (n - no_higher[-1]) * auc**2
        variance = of_positives / (p * (p - 1)) + of_negatives / (n * (n - 1))
        if not variance:
            return Estimate(auc)
        factor = math.exp(min(Z * math.sqrt(variance) / (auc * (1 - auc)), 50))
        return Estimate(auc, auc / (auc + (1 - auc) * factor), auc / (auc + (1 - auc) / factor))

    def curve(self, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Keys, true positives and false positives at up to `most` evenly spread corners of the ROC curve."""
        first, sizes = (part[::-1] for part in self._steps)
        hits = len(self.keys) - first

        def corners(before: np.ndarray, at: np.ndarray, last: float) -> np.ndarray:
            return np.concatenate([np.stack([before, at], axis=1).ravel(), [last]])

        keys = corners(np.nextafter(self.keys[first], np.inf), self.keys[first], -np.inf)
        true = corners(hits - sizes, hits, len(self.keys))
        false = self.negatives - corners(self.no_higher[first], self.under[first], 0)
        length = true / len(self.keys) + false / self.negatives
        kept = np.unique(length.searchsorted(np.linspace(0, 2, most)))
        return keys[kept], true[kept], false[kept]


def one_vs_rest(scores: Matrix, target: np.ndarray, key: np.ndarray, keys: Keys) -> list[OneVsRest]:
    """Each class against the rest, from (N, K) `scores` and every row's `key` for its true class."""
    n, positives = len(target), Positives.of(key, target, scores.width)
    count = partial(count_negatives, positives=positives, keys=keys)
    # Every block looks up all N positives, so blocks are as large as memory and the threads allow.
    cells = min(SORTED_CELLS, max(math.ceil(n / scores.threads) * scores.width, 1 << 20))
    under, no_higher = scores.sum(count, target, description="Ranking", cells=cells)
    return [
        OneVsRest(positives.keys[start:stop], under[start:stop], no_higher[start:stop], n - stop + start)
        for start, stop in pairwise(positives.bounds.tolist())
    ]
