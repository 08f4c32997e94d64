"""ROC AUC and average precision for each class, in bounded memory.

Both depend only on the order of a class's positives and negatives. So each side is kept as weighted points.
When there are too many, neighbours are pooled, and one of them, drawn by weight, stands for the pool. That
leaves every count above a threshold unbiased and assumes nothing about the scores' scale. Pools are narrowest
among the highest scores, where precision is decided, as in the sketches of Cormode et al. (2021),
"Relative error streaming quantiles".

Points are held by their *place*: the negated key, so that an ascending sort puts the highest score first.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

# What each of 1,000 classes may hold, about 33 MB in all. Fewer classes get more each, within `_SCALES`.
_BLOCK_ROWS = 2048  # rows that wait to be sorted together
_BLOCK_POINTS = 192  # to which a sorted block is thinned
_WAITING_POINTS = 2048  # of thinned blocks, before they join the negatives
_NEGATIVES, _POSITIVES = 1536, 512
_WAITING_POSITIVES = 1 << 16  # of all classes together
_SCALES = (0.25, 16)
_LARGEST = float(np.finfo(np.float32).max)


class Points(NamedTuple):
    """One side of one class: (M,) arrays."""

    places: np.ndarray
    weights: np.ndarray
    tied: np.ndarray | None = None  # for positives: the part of each weight that really has this place

    @classmethod
    def joined(cls, parts: Sequence[Points]) -> Points:
        """The points of all `parts` in order, each place once. An infinite place stands for no point."""
        places = np.concatenate([part.places for part in parts])
        order = places.argsort()[: np.count_nonzero(places < np.inf)]
        places = places.take(order)
        last = _run_ends(places)

        def summed(columns: list) -> np.ndarray:
            values = np.concatenate(columns).take(order).astype(float)
            return values if len(last) == len(values) else _steps(values.cumsum().take(last))

        tied = None if parts[0].tied is None else summed([part.tied for part in parts])
        return cls(places.take(last), summed([part.weights for part in parts]), tied)

    def thinned(self, most: int, rows: int, random: np.random.Generator) -> Points:
        """At most `most` points in single precision, for joined ones that stand for about that many `rows`."""
        kept: np.ndarray | slice = slice(None)
        weights = self.weights
        if len(weights) > most:
            kept, weights = _pools(weights, most, rows, random)
        tied = None if self.tied is None else self.tied[kept].astype(np.float32)
        return Points(self.places[kept], weights.astype(np.float32), tied)


def _run_ends(values: np.ndarray) -> np.ndarray:
    """The index of the last of each run of equal values."""
    is_last = np.empty(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_last[:-1])
    is_last[-1:] = True
    return is_last.nonzero()[0]


def _steps(totals: np.ndarray) -> np.ndarray:
    """The amounts whose running totals these are."""
    steps = totals.copy()
    steps[1:] -= totals[:-1]
    return steps


def _pools(
    weights: np.ndarray, most: int, rows: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Pool points that are in order: the index of the point that stands for each pool, and the pool's weight.

    Half of the pools are spread evenly, for the AUC, and half by the logarithm of the rank, for precision.
    No point is ever split, so thinning again moves few of them, and the error does not grow with each round.
    """
    ends = weights.cumsum()
    share = ((ends - weights * 0.5) * (1 / ends[-1])).astype(np.float32)
    scale = share + np.log1p(share * rows) * (1 / math.log1p(rows))
    last = _run_ends((scale * (most / 2)).astype(np.int32))
    totals = ends.take(last)
    pooled = _steps(totals)
    return ends.searchsorted(totals - pooled * random.random(len(last))), pooled


def roc_auc_and_precision(positives: Points, negatives: Points) -> tuple[float, float]:
    """The AUC and average precision of joined points; NaN unless there are some of each."""
    if not (len(positives.places) and len(negatives.places)):
        return math.nan, math.nan
    assert positives.tied is not None
    above = np.concatenate([[0], negatives.weights.cumsum()])
    higher = above[negatives.places.searchsorted(positives.places)]
    no_lower = above[negatives.places.searchsorted(positives.places, side="right")]
    # The rows of a pool come one after another, but those that are tied count together.
    hits = positives.weights.cumsum() - (positives.weights - positives.tied) / 2
    losses = np.average(higher + no_lower, weights=positives.weights) / (2 * above[-1])
    return float(1 - losses), float(np.average(hits / (hits + no_lower), weights=positives.weights))


_NONE = np.zeros(0, np.float32)


class RankSketch:
    """The order of the positives and negatives of `k` classes. It is exact until a class has to be thinned.

    >>> sketch = RankSketch(1)
    >>> sketch.add(np.array([[0.9], [0.8], [0.3]]), (np.array([0, 2]), np.array([0, 0])))
    >>> [round(float(figures[0]), 4) for figures in sketch.per_class()]
    [0.5, 0.8333]
    """

    def __init__(self, k: int) -> None:
        self.k, self._rows = k, 0
        self._scale = min(max(1000 / max(k, 1), _SCALES[0]), _SCALES[1])
        self._negatives = [Points(_NONE, _NONE)] * k
        self._positives = [Points(_NONE, _NONE, _NONE)] * k
        self._unsorted, self._filled = np.empty((k, self._limit(_BLOCK_ROWS)), np.float32), 0
        self._blocks: list[Points] = []  # negatives that wait: (K, M) places, which share (M,) weights
        self._has_merged = False
        self._new_positives: list[tuple[np.ndarray, ...]] = []  # classes, places and weights
        self._new_count = 0

    def _limit(self, at_1000_classes: int) -> int:
        return int(at_1000_classes * self._scale)

    def _random(self) -> np.random.Generator:
        return np.random.default_rng(self._rows)

    def add(
        self,
        keys: np.ndarray,
        positives: tuple[np.ndarray, ...],
        weight: np.ndarray | None = None,
        unknown: np.ndarray | None = None,
    ) -> None:
        """Take (N, K) `keys`, which are overwritten, and the (rows, classes) of the positives among them.

        `weight` is (N,) and positive. Cells in the (N, K) mask `unknown` are on neither side.
        """
        places = np.clip(keys, -_LARGEST, _LARGEST, out=keys).astype(np.float32, copy=False)
        np.negative(places, out=places)
        rows, classes = positives
        own = np.ones(len(rows), np.float32) if weight is None else weight[rows].astype(np.float32)
        if unknown is not None:
            places[unknown] = np.inf
        self._new_positives.append((classes.astype(np.int32), places[rows, classes], own))
        self._new_count += len(rows) + 32  # the arrays' own headers count too
        places[rows, classes] = np.inf
        if weight is None:
            self._add_unsorted(places.T)
        else:
            self._blocks.append(Points(places.T.copy(), weight.astype(np.float32)))
        self._rows += len(keys)
        self._thin_if_full()

    def _add_unsorted(self, places: np.ndarray) -> None:
        size = self._unsorted.shape[1]
        while places.shape[1]:
            room = size - self._filled
            taken, places = places[:, :room], places[:, room:]
            self._unsorted[:, self._filled : self._filled + taken.shape[1]] = taken
            self._filled += taken.shape[1]
            if self._filled == size:
                self._unsorted.sort(axis=1)
                random = np.random.default_rng([self._rows, places.shape[1]])
                kept, weights = _pools(np.ones(size), self._limit(_BLOCK_POINTS), size, random)
                self._blocks.append(Points(self._unsorted.take(kept, axis=1), weights.astype(np.float32)))
                self._filled = 0

    def _thin_if_full(self) -> None:
        waiting = sum(len(block.weights) for block in self._blocks)
        # Until blocks are first merged, they may use the negatives' memory too, at half as much a point.
        if waiting > self._limit(_WAITING_POINTS + (0 if self._has_merged else 2 * _NEGATIVES)):
            self._negatives = self._thinned(self._with_blocks(self._blocks), _NEGATIVES)
            self._blocks, self._has_merged = [], True
        if self._new_count > _WAITING_POSITIVES:
            self._positives = self._thinned(self._all_positives(), _POSITIVES)
            self._new_positives, self._new_count = [], 0

    def _thinned(self, sides: Iterable[Points], most: int) -> list[Points]:
        random = self._random()
        return [points.thinned(self._limit(most), self._rows, random) for points in sides]

    def _with_blocks(self, blocks: list[Points]) -> Iterator[Points]:
        places = np.concatenate([block.places for block in blocks], axis=1)
        weights = np.concatenate([block.weights for block in blocks])
        for old, new in zip(self._negatives, places, strict=True):
            yield Points.joined([old, Points(new, weights)])

    def _all_negatives(self) -> Iterator[Points]:
        return self._with_blocks([*self._blocks, self._unsorted_block()])

    def _unsorted_block(self) -> Points:
        return Points(self._unsorted[:, : self._filled], np.ones(self._filled, np.float32))

    def _waiting_positives(self) -> list[np.ndarray]:
        nothing = (_NONE.astype(np.int32), _NONE, _NONE)
        return [np.concatenate(column) for column in zip(nothing, *self._new_positives, strict=True)]

    def _all_positives(self) -> Iterator[Points]:
        classes, places, weights = self._waiting_positives()
        by_class = np.split(classes.argsort(), np.bincount(classes, minlength=self.k).cumsum())[:-1]
        for old, rows in zip(self._positives, by_class, strict=True):
            yield Points.joined([old, Points(places[rows], weights[rows], weights[rows])])

    def per_class(self) -> tuple[np.ndarray, np.ndarray]:
        """Each class's AUC and average precision, (K,) each; NaN without both positives and negatives."""
        figures = list(map(roc_auc_and_precision, self._all_positives(), self._all_negatives(), strict=True))
        roc_auc, average_precision = np.reshape(figures, (self.k, 2)).T
        return roc_auc, average_precision

    def pooled(self) -> tuple[float, float]:
        """The AUC and average precision of all the classes' cells together."""
        if not self._rows:
            return math.nan, math.nan
        sides = self._all_positives(), self._all_negatives()
        return roc_auc_and_precision(*(Points.joined(list(side)) for side in sides))

    def absorb(self, other: RankSketch) -> None:
        """Add the rows of another sketch of the same classes, which is left as it is."""
        if self._rows:
            self._rows += other._rows
            negatives = zip(self._negatives, other._negatives, strict=True)
            positives = zip(self._positives, other._positives, strict=True)
            self._negatives = self._thinned(map(Points.joined, negatives), _NEGATIVES)
            self._positives = self._thinned(map(Points.joined, positives), _POSITIVES)
        else:
            self._rows, self._negatives, self._positives = other._rows, other._negatives, other._positives
        self._has_merged |= other._has_merged
        self._blocks += other._blocks
        self._new_positives += other._new_positives
        self._new_count += other._new_count
        self._add_unsorted(other._unsorted_block().places)
        self._thin_if_full()

    def arrays(self) -> dict[str, np.ndarray]:
        """Everything that `restore` needs."""
        blocks = [Points(self._unsorted[:, :0], _NONE), *self._blocks]
        return {
            "rows": np.array(self._rows),
            "unsorted": self._unsorted_block().places,
            "block_places": np.concatenate([block.places for block in blocks], axis=1),
            "block_weights": np.concatenate([block.weights for block in blocks]),
            "new_positives": np.array(self._waiting_positives(), float),
            "negative_counts": np.array([len(points.places) for points in self._negatives]),
            "negatives": np.concatenate([points[:2] for points in self._negatives], axis=1),
            "positive_counts": np.array([len(points.places) for points in self._positives]),
            "positives": np.concatenate([np.array(points) for points in self._positives], axis=1),
        }

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Fill a new sketch from another's `arrays`."""

        def by_class(side: str) -> list[Points]:
            bounds = arrays[f"{side}_counts"].reshape(self.k).cumsum()[:-1]
            return [Points(*columns) for columns in np.split(arrays[f"{side}s"], bounds, axis=1)]

        self._rows = int(arrays["rows"])
        self._negatives, self._positives = by_class("negative"), by_class("positive")
        self._has_merged = bool(arrays["negatives"].size)
        self._blocks = [Points(arrays["block_places"], arrays["block_weights"])]
        classes, *columns = arrays["new_positives"]
        self._new_positives = [(classes.astype(np.int32), *(one.astype(np.float32) for one in columns))]
        self._new_count = len(classes)
        self._add_unsorted(arrays["unsorted"])
