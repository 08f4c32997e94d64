"""How the rows were drawn. Every variance, interval and test asks this one object."""

import math
from dataclasses import dataclass, replace

import numpy as np

from evalkit.metrics import intervals, paired, paired_auc, rates
from evalkit.metrics.estimate import ALPHA, Estimate, TestedChange
from evalkit.metrics.paired import average_changes
from evalkit.metrics.ranking import OneVsRest


@dataclass(frozen=True)
class Sampling:
    """Independent rows of equal weight.

    >>> round(Sampling().proportion(np.array([True] * 9 + [False])).low, 3)
    0.596
    """

    def take(self, rows: np.ndarray) -> Sampling:
        """The sampling of the rows at these positions."""
        return self

    def mean(self, values: np.ndarray, floor: float = -math.inf) -> Estimate:
        """The mean of (N,) numbers, which cannot be under `floor`, or the share of (N,) booleans."""
        return self.proportion(values) if values.dtype == bool else intervals.mean(values, floor)

    def proportion(self, hits: np.ndarray) -> Estimate:
        """The share of (N,) booleans that are true; NaN without rows."""
        return self.share(int(np.count_nonzero(hits)), len(hits))

    def share(self, hits: float, n: float) -> Estimate:
        """As `proportion`, for rows that are already counted."""
        return intervals.proportion(hits, n)

    def paired(self, base: np.ndarray, new: np.ndarray, floor: float = -math.inf) -> TestedChange:
        """The change in `mean` between two models' (N,) values for the same rows."""
        if base.dtype == bool:
            gained, lost = np.count_nonzero(new > base), np.count_nonzero(new < base)
            return self.share_changes(np.array([gained]), np.array([lost]), np.array([len(base)]))[0]
        change = paired.mean_change(np.subtract(new, base, dtype=float))
        if change.has_outliers:  # they can stretch the interval to a mean that cannot be
            return replace(change, low=max(change.low, floor - float(base.mean())))
        return change

    def share_changes(self, gained: np.ndarray, lost: np.ndarray, n: np.ndarray) -> list[TestedChange]:
        """As `paired`, for M sets of `n` rows whose gains and losses are already counted."""
        columns = (*paired.share_change(gained, lost, n), paired.mid_p(gained, lost))
        return [TestedChange(*figures) for figures in np.stack(columns, axis=1).tolist()]

    def ratio(self, top: np.ndarray, bottom: np.ndarray) -> Estimate:
        """The ratio of the means of two (N,) columns."""
        return paired.ratio_of_means(top, bottom)

    # Figures read off a confusion matrix, by metric name. `ignored` is a class left out of the averages.
    overall_rates = staticmethod(rates.overall)
    class_rates = staticmethod(rates.per_class)
    rate_changes = staticmethod(average_changes)

    log_tail = staticmethod(intervals.log_tail)  # of a slice's excess of errors

    auc = staticmethod(OneVsRest.roc_auc_estimate)
    auc_change = staticmethod(paired_auc.auc_change)

    def beyond_chance(self, count: np.ndarray, n: np.ndarray, rate: float, tests: float) -> np.ndarray:
        """Whether each `count` in `n` rows is too many for a `rate`, as one of that many `tests`.

        The bound on the tail (Hoeffding 1963) holds with or without replacement, and at any size.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            above = np.where(count > 0, count * np.log(count / (n * rate)), 0)
            below = np.where(count < n, (n - count) * np.log((n - count) / (n * (1 - rate))), 0)
        return (count > n * rate) & (above + below > math.log(tests / ALPHA))

    def weak_classes(self, missed: np.ndarray, support: np.ndarray) -> np.ndarray:
        """A (K,) mask of the classes that are missed more often than the overall error rate explains."""
        return self.beyond_chance(
            missed, support, missed.sum() / support.sum(), int(np.count_nonzero(support))
        )

    def draw_hits(self, n: np.ndarray, chance: np.ndarray, draws: int) -> np.ndarray:
        """(draws, M) seeded counts of hits, in M sets of `n` rows that each hit with this `chance`."""
        return np.random.default_rng(0).binomial(n, chance, (draws, len(n)))


INDEPENDENT = Sampling()
