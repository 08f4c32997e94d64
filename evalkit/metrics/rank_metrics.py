"""ROC AUC and average precision as metrics. Their intervals come from each row's influence on them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evalkit.metrics.estimate import Estimate
from evalkit.metrics.intervals import ratio, with_wilson
from evalkit.metrics.label_metrics import average_of
from evalkit.metrics.metric import Metric
from evalkit.metrics.ranking import FEWEST, OneVsRest, class_members, one_vs_rest
from evalkit.metrics.rows import PairedRows, RowTable
from evalkit.metrics.sampling import INDEPENDENT

AUC, PRECISION = range(2)  # the two figures, as `OneVsRest` orders their influence
SAMPLE_CELLS, SAMPLE_ROWS = 1_000_000, 2000  # whichever is more have their influence as negatives worked out


@dataclass(frozen=True)
class Rankings:
    """Each class against the rest, and the (K, M) keys of a sample of the rows."""

    classes: list[OneVsRest]
    sampled: np.ndarray
    sample: np.ndarray
    members: list[np.ndarray]  # each class's rows, by rising key


def class_rankings(rows: RowTable) -> Rankings | None:
    """None without scores. Ask for it through `rows.cached`."""
    if rows.scores is None:
        return None
    matrix, key = rows.scores.matrix, rows.columns["_key"]
    share = max(SAMPLE_CELLS // matrix.width, SAMPLE_ROWS) / len(rows)
    sampled = np.random.default_rng(0).random(len(rows), np.float32) < share
    classes, sample = one_vs_rest(matrix, rows.target, key, rows.scores.keys, rows.sampling.weights, sampled)
    return Rankings(classes, np.flatnonzero(sampled), sample, class_members(key, rows.target, matrix.width))


class RankAverage:
    """The mean AUC and average precision of those of some classes for which they are defined."""

    def __init__(self, rows: RowTable, rankings: Rankings, positions: Sequence[int]) -> None:
        self.target, self.sampling, self.rankings = rows.target, rows.sampling, rankings
        self.classes = {k: rankings.classes[k] for k in positions if rankings.classes[k].defined}

    def value(self, figure: int) -> float:
        return self._mean(OneVsRest.roc_auc if figure == AUC else OneVsRest.average_precision)

    def bias(self, figure: int) -> float:
        return 0.0 if figure == AUC else self._mean(OneVsRest.precision_bias)

    def _mean(self, figure: Callable[[OneVsRest], float]) -> float:
        return math.fsum(map(figure, self.classes.values())) / len(self.classes) if self.classes else math.nan

    @cached_property
    def influence(self) -> np.ndarray:
        """(2, N). Outside the sample, a row's part as a negative is taken to go with its part as a positive."""
        rankings, sampled = self.rankings, self.rankings.sampled
        own, others = np.zeros((2, len(self.target)), np.float32), np.zeros((2, len(sampled)))
        target = self.target[sampled]
        for k, one in self.classes.items():
            # A class's own mean hides one row's worth of its spread.
            own[:, rankings.members[k]] = (
                one.positive_influence() * (1 + 1 / max(len(one.keys) - 1, 1)) ** 0.5
            )
            others += one.negative_influence(rankings.sample[k]) * (target != k)
        if len(sampled) == len(self.target):
            own += others
        else:
            seen = own[:, sampled]
            own *= ratio((seen + others).std(axis=1), seen.std(axis=1), 1.0)[:, None]
        one = next(iter(self.classes.values()))
        own *= (one.positives + one.negatives) / len(self.classes)
        return own

    @property
    def leverage(self) -> np.ndarray:
        """How much each row counts beyond its weight: every class counts the same, however few its rows."""
        sizes = np.array([one.positives for one in self.rankings.classes])
        return ratio(1, sizes, 0.0)[self.target]

    def estimate(self, figure: int) -> Estimate:
        value = self.value(figure)
        if not self.classes or not self.sampling.has_intervals:
            return Estimate(value)
        found = self.sampling.estimate(value, self.influence[figure], (0, 1), self.leverage)
        found = replace(found, low=max(found.low - max(self.bias(figure), 0), 0))
        if sum(one.misplaced for one in self.classes.values()) >= FEWEST and found.low < found.high:
            return found
        # Too few rows are out of place to show their spread, so take that of a share of the rarer side.
        return with_wilson(
            found, self.sampling.worth(self.leverage) / len(self.rankings.classes) * self._breadth
        )

    @property
    def _breadth(self) -> float:
        """How many classes' worth of rows the mean rests on. Two classes' figures rest on the same pairs."""
        return max(len(self.classes) / 2, 1)


def macro_average(rows: RowTable) -> RankAverage | None:
    rankings = rows.cached(class_rankings)
    return RankAverage(rows, rankings, range(len(rankings.classes))) if rankings else None


def positive_average(rows: RowTable) -> RankAverage | None:
    rankings = rows.cached(class_rankings)
    return None if rankings is None or rows.positive is None else RankAverage(rows, rankings, [rows.positive])


def rank_metric(
    name: str, title: str, meaning: str, average: Callable[[RowTable], RankAverage | None], figure: int
) -> Metric[Estimate]:
    """One of the two figures of an `average`."""

    def compute(rows: RowTable) -> Estimate | None:
        found = rows.cached(average)
        return found.estimate(figure) if found else None

    def paired(pair: PairedRows) -> Estimate | None:
        base, new = pair.base.cached(average), pair.new.cached(average)
        if not (base and new and base.classes and new.classes):
            return None
        before, after = pair.both(lambda rows: (base if rows is pair.base else new).influence[figure])
        return pair.sampling.change(new.value(figure) - base.value(figure), after - before, base.leverage)

    return Metric(name, title, meaning, better="higher", is_share=False, compute=compute, paired=paired)


def _class_aucs(rows: RowTable) -> list[Estimate] | None:
    rankings = rows.cached(class_rankings)
    if rankings is None:
        return None
    if len(rankings.classes) == 2:
        return [one.estimate(AUC) for one in rows.cached(_each_of_two)]
    return [
        one.roc_auc_estimate(design_effect(rows, one, members))
        for one, members in zip(rankings.classes, rankings.members, strict=True)
    ]


def design_effect(rows: RowTable, one: OneVsRest, members: np.ndarray) -> float:
    """That of a class's own rows, which hold most of its AUC's variance."""
    if rows.sampling.is_plain or not one.defined:
        return 1.0
    if not rows.sampling.has_intervals:
        return math.nan
    sampling = rows.sampling.take(members)
    own, plain = (float(each.spread(one.placements).as_normal) for each in (sampling, INDEPENDENT))
    most = len(members) / sampling.worth(np.ones(len(members)))
    return min(own / plain, most) if own else most


def _each_of_two(rows: RowTable) -> list[RankAverage]:
    rankings, positive = rows.cached(class_rankings), rows.cached(positive_average)
    assert rankings is not None
    return [
        positive if positive and k == rows.positive else RankAverage(rows, rankings, [k]) for k in range(2)
    ]


def _class_average_precisions(rows: RowTable) -> list[Estimate] | None:
    rankings = rows.cached(class_rankings)
    if rankings is None:
        return None
    if len(rankings.classes) == 2:
        return [one.estimate(PRECISION) for one in rows.cached(_each_of_two)]
    return [Estimate(one.average_precision()) for one in rankings.classes]


ROC_AUC = Metric(
    "roc_auc",
    "ROC AUC",
    "The chance that a row of this class outscores a row of another.",
    better="higher",
    is_share=False,
    compute=lambda rows: rows.cached(_class_aucs),
)
AVERAGE_PRECISION = Metric(
    "average_precision",
    "Average precision",
    "Precision averaged over every level of recall.",
    better="higher",
    is_share=False,
    compute=lambda rows: rows.cached(_class_average_precisions),
)
MACRO_RANK_METRICS = (
    rank_metric(*average_of(ROC_AUC, "macro"), macro_average, AUC),
    rank_metric(*average_of(AVERAGE_PRECISION, "macro"), macro_average, PRECISION),
)
