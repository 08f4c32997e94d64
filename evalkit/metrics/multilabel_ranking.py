"""Exact ROC AUC and average precision of each label, and of all labels together.

As in `ranking.py`, the positives' scores are gathered once, and each block of rows looks them up in its own
sorted columns. Sorting the same block once more, as a whole, gives the micro averages.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from evalkit.metrics.estimate import Estimate
from evalkit.metrics.influence import Linearised
from evalkit.metrics.label_sets import LabelSets, MultiLabels
from evalkit.metrics.metric import Metric
from evalkit.metrics.multilabel_metrics import averaged
from evalkit.metrics.rank_metrics import AUC, PRECISION, design_effect
from evalkit.metrics.ranking import FEWEST, STRIP, OneVsRest, places_among
from evalkit.metrics.rows import RowTable
from evalkit.metrics.score_bins import ScoreBins, row_sums
from evalkit.metrics.scores import floats

if TYPE_CHECKING:
    from evalkit.runs.blocks import Matrix

SORTED_CELLS = 1 << 23  # scores in a block
MOST_POINTS = 512  # that negatives' scores are rounded to, for intervals alone
TABLE_CELLS = 2_000_000  # labels times points
INTERVAL_CELLS = 2_000_000  # scores, up to which each label's average precision has an interval


@dataclass(frozen=True, eq=False)
class RankedCells:
    """The cells of one label or of all, with the row of each positive in the order of `standing.keys`."""

    standing: OneVsRest
    rows: np.ndarray


@dataclass(frozen=True, eq=False)
class _Positives:
    """The true cells in pools: pool k is ``keys[bounds[k]:bounds[k + 1]]``, ascending."""

    keys: np.ndarray
    rows: np.ndarray
    bounds: list[int]

    @classmethod
    def of(cls, scores: np.ndarray, rows: np.ndarray, bounds: list[int]) -> _Positives:
        orders = [start + scores[start:stop].argsort() for start, stop in pairwise(bounds)]
        order = np.concatenate(orders)
        return cls(scores[order], rows[order], bounds)

    def ranked(
        self, counts: np.ndarray, negatives: Sequence[float], weights: np.ndarray | None
    ) -> list[RankedCells]:
        found = []
        for (start, stop), total in zip(pairwise(self.bounds), negatives, strict=True):
            rows = self.rows[start:stop]
            own = None if weights is None else weights[rows]
            under, no_higher = counts[:, start:stop]
            found.append(RankedCells(OneVsRest(self.keys[start:stop], under, no_higher, total, own), rows))
        return found


def _true_scores(block: np.ndarray, true: LabelSets) -> list[np.ndarray]:
    return [floats(block[true.rows, true.labels])]


def _count_negatives(
    pools: list[tuple[np.ndarray, list[int]]],
    dtype: np.dtype,
    block: np.ndarray,
    true: LabelSets,
    unknown: LabelSets,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """(2, P): for every positive of every pool, this block's negatives under it, and those no higher."""
    n, k = block.shape
    columns = np.empty((k, n), pools[0][0].dtype)
    step = max(STRIP // k, 16)
    for start in range(0, n, step):
        columns[:, start : start + step] = block[start : start + step].T
    for cells in (true, unknown):
        columns[cells.labels, cells.rows] = np.inf  # over every positive, so never counted
    counts = np.zeros((2, sum(len(keys) for keys, _ in pools)), dtype)
    for i, (keys, bounds) in enumerate(pools):
        lines = columns.reshape(len(bounds) - 1, -1)
        for line, (start, stop) in zip(lines, pairwise(bounds), strict=True):
            if stop > start:
                counts[:, i * len(keys) + start : i * len(keys) + stop] = _weight_under(
                    line, keys[start:stop], weights
                )
    return counts


def _weight_under(scores: np.ndarray, keys: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Without `weights`, which repeat for each label in `scores`, it sorts `scores` in place."""
    if weights is None:
        scores.sort()
        return places_among(scores, keys)
    order = scores.argsort()
    return np.append(0, weights[order % len(weights)].cumsum())[places_among(scores[order], keys)]


def rank_labels(
    scores: Matrix, sets: MultiLabels, weights: np.ndarray | None = None, pooled: bool = True
) -> list[RankedCells]:
    """Each label's cells ranked by (N, K) `scores` and then, if `pooled`, all cells as one more label.

    Unknown cells play no part. The scores of the others must be under infinity, and not NaN.
    """
    true, (n, k) = sets.true, (len(sets.true), sets.true.width)
    own = np.concatenate(scores.sum(_true_scores, true, description="Ranking"))
    order = true.label_order()
    pools = [_Positives.of(own[order], true.rows[order], true.transposed.offsets.tolist())]
    pools += [_Positives.of(own, true.rows, [0, len(own)])] if pooled else []
    dtype = np.min_scalar_type(-n * k - 1) if weights is None else np.dtype(float)
    count = partial(_count_negatives, [(pool.keys, pool.bounds) for pool in pools], dtype)
    # Every block looks up all the positives, so blocks are as large as memory and the threads allow.
    cells = min(SORTED_CELLS, max(math.ceil(n / scores.threads) * k, 1 << 20))
    weighing = [] if weights is None else [weights]
    joined = scores.sum(count, true, sets.unknown, *weighing, description="Ranking", cells=cells)
    counts = np.split(joined, len(pools), axis=1)
    has_negatives = true.by_label() + sets.unknown.by_label() < n
    total = n if weights is None else weights.sum()
    negatives = (total - true.by_label(weights) - sets.unknown.by_label(weights)) * has_negatives
    totals = negatives.tolist(), [negatives.sum().item()]
    return [
        one for each in zip(pools, counts, totals, strict=False) for one in each[0].ranked(*each[1:], weights)
    ]


class LabelRankings:
    """The rankings of a table's labels, and each row's influence on their averages."""

    def __init__(self, rows: RowTable) -> None:
        assert rows.scores is not None and rows.label_sets is not None
        self.sampling, self.sets, self.scores = rows.sampling, rows.label_sets, rows.scores.matrix
        *self.labels, self.pooled = rank_labels(self.scores, self.sets, rows.sampling.weights)
        self.n, self.kind = len(rows), rows.score_kind

    def _points(self) -> np.ndarray:
        """Scores from wherever any label has positives, since only there does a negative's influence change."""
        count = int(np.clip(TABLE_CELLS // len(self.labels), 16, MOST_POINTS))
        keys = [one.standing.keys for one in self.labels if len(one.rows)]
        balanced = np.sort(np.concatenate([_spread(own, 32) for own in keys]))
        pooled = self.pooled.standing.keys
        lowest = np.nextafter(pooled[:1], -np.inf)
        return np.unique(np.concatenate([lowest, _spread(balanced, count // 2), _spread(pooled, count // 2)]))

    @cached_property
    def _as_negatives(self) -> np.ndarray:
        """(2, 2, N): the influence of each row's negative cells on the sum over labels, and on the pool."""
        points = self._points()
        # The real part is the AUC's and the imaginary part the average precision's, so one lookup gives both.
        tables = np.zeros((2, len(self.labels), len(points) + 1), np.complex64)
        for k, one in enumerate(self.labels):
            if one.standing.defined:
                tables[0, k, :-1] = [1, 1j] @ one.standing.negative_influence(points)
        tables[1, :, :-1] = [1, 1j] @ self.pooled.standing.negative_influence(points)
        lookup = partial(row_sums, ScoreBins(points, self.kind == "probs"), tables)
        sums = np.hstack(self.scores.sum(lookup, self.sets.true, self.sets.unknown, description="Intervals"))
        return np.stack([sums.real, sums.imag], axis=1)

    def _figures(
        self, ranked: Sequence[RankedCells], as_negatives: Callable[[], np.ndarray]
    ) -> tuple[Linearised, Linearised]:
        """The mean AUC and average precision of those of some rankings for which they are defined."""
        ranked = [one for one in ranked if one.standing.defined]
        if not ranked:
            return (Linearised(math.nan, np.zeros(self.n)),) * 2
        standings, rows = [one.standing for one in ranked], np.concatenate([one.rows for one in ranked])
        # A label's own mean hides one row's worth of its spread.
        parts = [one.positive_influence() * (1 + 1 / max(len(one.keys) - 1, 1)) ** 0.5 for one in standings]
        as_positives = np.array([np.bincount(rows, part, self.n) for part in np.hstack(parts)])
        total = self.n if self.sampling.weights is None else self.sampling.weights.sum()
        influence = (as_positives + as_negatives()) * (total / len(ranked))
        shares = np.repeat([1 / one.positives for one in standings], [len(one.keys) for one in standings])
        leverage = np.bincount(rows, shares, self.n)
        # Too few cells out of place do not show their spread, so take that of a share of the positives.
        is_shown = sum(one.misplaced for one in standings) >= FEWEST
        trials = math.inf if is_shown else self.sampling.worth(leverage)

        def mean(figure: Callable[[OneVsRest], float]) -> float:
            return math.fsum(map(figure, standings)) / len(standings)

        precision, bias = mean(OneVsRest.average_precision), mean(OneVsRest.precision_bias)
        return (
            Linearised(mean(OneVsRest.roc_auc), influence[AUC], leverage, trials=trials),
            Linearised(precision, influence[PRECISION], leverage, bias, trials),
        )

    @cached_property
    def macro(self) -> tuple[Linearised, Linearised]:
        return self._figures(self.labels, lambda: self._as_negatives[0])

    @cached_property
    def micro(self) -> tuple[Linearised, Linearised]:
        return self._figures([self.pooled], lambda: self._as_negatives[1])

    def precisions(self) -> list[Estimate]:
        """Each label's average precision. An interval takes a pass over the rows, so large runs go without."""
        if self.n * len(self.labels) > INTERVAL_CELLS:
            return [Estimate(one.standing.average_precision()) for one in self.labels]
        columns = floats(self.scores.take(np.arange(self.n))).T
        are_negative = ~(self.sets.true.mask() | self.sets.unknown.mask()).T
        return list(map(self._precision, self.labels, columns, are_negative, strict=True))

    def _precision(self, ranked: RankedCells, scores: np.ndarray, is_negative: np.ndarray) -> Estimate:
        figures = self._figures([ranked], lambda: ranked.standing.negative_influence(scores) * is_negative)
        return figures[PRECISION].estimate(self.sampling)


def _spread(ordered: np.ndarray, count: int) -> np.ndarray:
    """`count` evenly spaced quantiles, with both ends."""
    return ordered[np.linspace(0, len(ordered) - 1, count).round().astype(int)]


def label_rankings(rows: RowTable) -> LabelRankings | None:
    """None without scores. Ask for it through `rows.cached`."""
    return LabelRankings(rows) if rows.scores else None


def _label_aucs(rows: RowTable) -> list[Estimate] | None:
    rankings = rows.cached(label_rankings)
    if rankings is None:
        return None
    return [
        one.standing.roc_auc_estimate(design_effect(rows, one.standing, one.rows)) for one in rankings.labels
    ]


def _label_precisions(rows: RowTable) -> list[Estimate] | None:
    rankings = rows.cached(label_rankings)
    return rankings.precisions() if rankings else None


def _figure(average: str, figure: int, rows: RowTable) -> Linearised | None:
    rankings = rows.cached(label_rankings)
    return getattr(rankings, average)[figure] if rankings else None


ROC_AUC = Metric(
    "roc_auc",
    "ROC AUC",
    "The chance that a row with this label outscores a row without it.",
    better="higher",
    is_share=False,
    compute=_label_aucs,
)
AVERAGE_PRECISION = Metric(
    "average_precision",
    "Average precision",
    "Precision averaged over every level of recall.",
    better="higher",
    is_share=False,
    compute=_label_precisions,
)
RANKING_METRICS = tuple(
    averaged(average, metric, partial(_figure, average, figure))
    for figure, metric in ((AUC, ROC_AUC), (PRECISION, AVERAGE_PRECISION))
    for average in ("macro", "micro")
)
