"""Looking up a function of each label's score for every cell of a large matrix, by rounding scores to a few points."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evalkit.metrics.label_sets import LabelSets

STRIP = 1 << 16  # cells at a time, to stay in the cache
_DROPPED_BITS = 14  # of a float32, which leaves a relative precision of 0.2%
_LARGEST = float(np.finfo(np.float32).max) / 2


@dataclass(frozen=True, eq=False)
class ScoreBins:
    """Rounds a score to the nearest of `points` by its leading bits, which is far quicker than a search.

    >>> ScoreBins(np.array([0.1, 0.5, 0.9999]), are_probabilities=True).of(np.array([0, 0.5, 1])).tolist()
    [0, 1, 2]
    """

    points: np.ndarray  # ascending and distinct
    are_probabilities: bool

    def _stretched(self, scores: np.ndarray) -> np.ndarray:
        """Float32 values in the same order, whose leading bits tell scores near 1, or far from 0, apart."""
        with np.errstate(over="ignore", invalid="ignore"):
            if self.are_probabilities:
                return (scores / np.maximum(1 - scores, 1e-30)).astype(np.float32, copy=False)
            return (scores - self._centre).astype(np.float32, copy=False)

    @cached_property
    def _centre(self) -> float:
        finite = self.points[np.isfinite(self.points)]
        return float(finite[len(finite) // 2]) if len(finite) else 0.0

    @cached_property
    def _by_bits(self) -> np.ndarray:
        values = (np.arange(1 << (32 - _DROPPED_BITS), dtype=np.uint32) << _DROPPED_BITS).view(np.float32)
        points = self._stretched(self.points).clip(-_LARGEST, _LARGEST)
        return np.searchsorted((points[1:] + points[:-1]) / 2, values).astype(np.uint16)

    def of(self, scores: np.ndarray) -> np.ndarray:
        """Each score's place among `points`. NaN gets any."""
        return self._by_bits.take(self._stretched(scores).view(np.uint32) >> _DROPPED_BITS)


def row_sums(
    bins: ScoreBins, tables: np.ndarray, block: np.ndarray, *left_out: LabelSets
) -> list[np.ndarray]:
    """(T, N): each row's sum over its labels of ``tables[t, label, bin]``, but for the cells in `left_out`.

    `tables` is (T, K, points + 1), and its last bin holds zeros.
    """
    count, k, width = tables.shape
    flat, starts = tables.reshape(count, -1), np.arange(k) * width
    sums, step = np.empty((count, len(block)), tables.dtype), max(STRIP // k, 1)
    for start in range(0, len(block), step):
        rows = slice(start, start + step)
        places = bins.of(block[rows].astype(bins.points.dtype, copy=False))
        for cells in (sets[rows] for sets in left_out if len(sets.labels)):
            places[cells.rows, cells.labels] = width - 1
        places = places + starts
        for table, own in zip(flat, sums, strict=True):
            own[rows] = table.take(places).sum(axis=1)
    return [sums]
