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
from evalkit.metrics.intervals import ratio
from evalkit.metrics.label_sets import LabelSets, MultiLabels
from evalkit.metrics.metric import Metric
from evalkit.metrics.multilabel_metrics import averaged
from evalkit.metrics.rank_metrics import AUC, PRECISION, design_effect
from evalkit.metrics.ranking import FEWEST, STRIP, OneVsRest, places_among
from evalkit.metrics.rows import RowTable
from evalkit.metrics.scores import floats

if TYPE_CHECKING:
    from evalkit.runs.blocks import Matrix

SORTED_CELLS = 1 << 23  # scores in a block
SAMPLE_CELLS, SAMPLE_ROWS = 1_000_000, 2000  # whichever is more have their influence as negatives worked out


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
    columns = [true, sets.unknown, *([] if weights is None else [weights])]
    counts = np.split(scores.sum(count, *columns, description="Ranking", cells=cells), len(pools), axis=1)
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
        self.n = len(rows)

    @cached_property
    def _sample(self) -> tuple[np.ndarray, np.ndarray]:
        """Some rows, and the (K, M) scores of their negative cells, with NaN in the others."""
        share = max(SAMPLE_CELLS // self.scores.width, SAMPLE_ROWS) / self.n
        sampled = np.flatnonzero(np.random.default_rng(0).random(self.n, np.float32) < share)
        sample = floats(self.scores.take(sampled)).T.copy()
        for cells in (self.sets.true.take(sampled), self.sets.unknown.take(sampled)):
            sample[cells.labels, cells.rows] = np.nan
        return sampled, sample

    def _influence(self, ranked: Sequence[tuple[RankedCells, np.ndarray]]) -> np.ndarray:
        """(2, N) on the mean of some rankings, each with its lines of the sample.

        Outside the sample, a row's part as a negative is taken to go with its part as a positive.
        """
        sampled = self._sample[0]
        # A label's own mean hides one row's worth of its spread.
        parts = [
            one.standing.positive_influence() * (1 + 1 / max(len(one.rows) - 1, 1)) ** 0.5
            for one, _ in ranked
        ]
        rows = np.concatenate([one.rows for one, _ in ranked])
        own = np.array([np.bincount(rows, part, self.n) for part in np.hstack(parts)])
        others = np.zeros((2, len(sampled)))
        for one, lines in ranked:
            influence = one.standing.negative_influence(lines.ravel()).reshape(2, *lines.shape)
            others += (influence * ~np.isnan(lines)).sum(axis=1)
        if len(sampled) == self.n:
            own += others
        else:
            own *= np.sqrt(1 + ratio(_added_variance(own[:, sampled], others), own.var(axis=1), 0.0))[:, None]
        weights = self.sampling.weights
        return own * ((self.n if weights is None else weights.sum()) / len(ranked))

    def _figures(self, ranked: Sequence[tuple[RankedCells, np.ndarray]]) -> tuple[Linearised, Linearised]:
        """The mean AUC and average precision of those of some rankings for which they are defined."""
        ranked = [(one, lines) for one, lines in ranked if one.standing.defined]
        if not ranked:
            return (Linearised(math.nan, np.zeros(self.n)),) * 2
        standings, influence = [one.standing for one, _ in ranked], self._influence(ranked)
        shares = np.repeat([1 / one.positives for one in standings], [len(one.keys) for one in standings])
        leverage = np.bincount(np.concatenate([one.rows for one, _ in ranked]), shares, self.n)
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
        return self._figures(list(zip(self.labels, self._sample[1][:, None], strict=True)))

    @cached_property
    def micro(self) -> tuple[Linearised, Linearised]:
        return self._figures([(self.pooled, self._sample[1])])

    def precision(self, k: int) -> Estimate:
        """One label's average precision, with an interval where the sample holds every row."""
        sampled, sample = self._sample
        if len(sampled) < self.n:
            return Estimate(self.labels[k].standing.average_precision())
        return self._figures([(self.labels[k], sample[k : k + 1])])[PRECISION].estimate(self.sampling)


def _added_variance(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """What `others` add to the variance of `own`, along the last axis, and no less than 0."""
    return np.maximum((own + others).var(axis=1) - own.var(axis=1), 0)


def label_rankings(rows: RowTable) -> LabelRankings | None:
    """None without scores. Ask for it through `rows.cached`."""
    return rows.scores and LabelRankings(rows)


def _label_aucs(rows: RowTable) -> list[Estimate] | None:
    rankings = rows.cached(label_rankings)
    if rankings is None:
        return None
    return [
        one.standing.roc_auc_estimate(design_effect(rows, one.standing, one.rows)) for one in rankings.labels
    ]


def _label_precisions(rows: RowTable) -> list[Estimate] | None:
    rankings = rows.cached(label_rankings)
    return rankings and list(map(rankings.precision, range(len(rankings.labels))))


def _figure(average: str, figure: int, rows: RowTable) -> Linearised | None:
    rankings = rows.cached(label_rankings)
    return rankings and getattr(rankings, average)[figure]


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
