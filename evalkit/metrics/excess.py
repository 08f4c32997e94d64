"""Test whether some rows score worse than their strata explain.

It is the stratified permutation test of a sum (Mantel and Haenszel 1959), with a skewed tail. With groups,
any two rows of a unit are taken to be equally correlated.
"""

import math
from functools import cached_property

import numpy as np

from evalkit.metrics.groups import correlation_within
from evalkit.metrics.intervals import log_gamma_tail, log_tail, ratio
from evalkit.metrics.ordering import order_by_code
from evalkit.metrics.sampling import INDEPENDENT, Sampling


def expected_by(values: np.ndarray, strata: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """For each of (N,) values, the mean of its stratum."""
    totals = np.bincount(strata, values if weights is None else values * weights)
    return ratio(totals, np.bincount(strata, weights), 0.0)[strata]


def excess_over(values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    return values - expected_by(values, strata)


class Expectation:
    """What each row's stratum leads one to expect of its score, and the variance about that.

    Weights play no part: they change what a slice amounts to, and not whether it is real.
    """

    def __init__(self, score: np.ndarray, strata: np.ndarray, sampling: Sampling = INDEPENDENT) -> None:
        self.score, self.sampling = score, sampling
        self.strata = (np.cumsum(np.bincount(strata) > 0) - 1)[strata]
        self.sizes = np.bincount(self.strata)
        self.excess = excess_over(score, self.strata)
        self.variances = np.bincount(self.strata, self.excess**2) / np.maximum(self.sizes - 1, 1)
        self.variance = self.variances[self.strata]
        self.total = float(self.variance.sum())
        over = self.excess.clip(0)
        squares = np.bincount(self.strata, over * over)
        # The typical upward jump, in the stratum where it is largest. It sets the weight of the tail.
        self.jump = float((np.bincount(self.strata, over * over * over) / np.maximum(squares, 1e-12)).max())

    def given(self, members: np.ndarray) -> Expectation:
        """The expectation once a slice is known, so that what it explains counts no longer."""
        return Expectation(self.score, self.strata * 2 + members, self.sampling)

    @cached_property
    def correlation(self) -> float:
        """Between two rows of one unit, allowing for what fitting the strata hides of it."""
        groups = self.sampling.groups
        if groups is None:
            return 0.0
        keys = groups.units * len(self.sizes) + self.strata
        _, cells, counts = np.unique(keys, return_inverse=True, return_counts=True)
        unfitted, deviation = 1 - counts[cells] / self.sizes[self.strata], np.sqrt(self.variance)
        apart, together = (
            self.variance @ unfitted,
            groups.totals(deviation) @ groups.totals(deviation * unfitted),
        )
        seen = np.square(groups.totals(self.excess)).sum()
        by_size = float(ratio(seen - apart, max(together - apart, 0), 0.0).clip(0, 1))
        return max(by_size, correlation_within(groups.units, self.excess))

    def log_p(self, rows: np.ndarray) -> float:
        """The log chance that as many rows, at these positions, would exceed their expectation by as much."""
        if not self.sampling.has_intervals:
            return 0.0
        counts = np.bincount(self.strata[rows], minlength=len(self.sizes))
        excess = float(self.excess[rows].sum())
        variance = float(self.variances @ (counts * (1 - counts / self.sizes)))
        groups, alike = self.sampling.groups, self.correlation
        if not (groups and alike and variance > 0):
            return float(log_tail(excess, variance, self.jump, self.jump))
        members = np.bincount(rows, minlength=len(self.score)) - (counts / self.sizes)[self.strata]
        shared = np.square(groups.totals(members * np.sqrt(self.variance)))
        variance = max(variance, (1 - alike) * variance + alike * shared.sum())
        # A group's errors come together. This is what that adds to the skew of a beta-binomial.
        together = alike * (shared @ groups.totals(members)) / variance
        added = max(self._skew * (together - 1) * 2 * alike / (1 + alike), 1e-3)
        poisson = float(log_tail(excess, variance, self.jump + added, self.jump))
        return max(poisson, log_gamma_tail(excess, variance, added))

    @cached_property
    def _skew(self) -> float:
        squares = self.excess**2
        return max(float(ratio(squares @ self.excess, squares.sum(), 0.0)), 0.0)

    def rough_log_p(self, excess: np.ndarray, variance: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """`log_p` for many slices at once, from their totals of `excess` and `variance`, to rank them by.

        They are made of the (N,) `cells`. Without groups this is an upper bound.
        """
        # The exact variance needs counts by stratum. By Cauchy-Schwarz it is no larger than this.
        variance = variance * (1 - variance / self.total)
        if self.correlation:
            partners, others = self._partners
            by_chance = np.square(np.bincount(cells) / len(cells)).sum()
            shared = ratio(others @ (cells == cells[partners]) - others.sum() * by_chance, 1 - by_chance, 0.0)
            variance = variance * (1 + self.correlation * max(float(shared), 0) / len(cells))
        return log_tail(excess, variance, self.jump, self.jump)

    @cached_property
    def _partners(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row, another of its unit, and how many others there are."""
        groups = self.sampling.groups
        assert groups is not None
        shuffled = np.random.default_rng(0).permutation(len(self.score))
        order = shuffled[order_by_code(groups.units[shuffled], groups.width)]
        partners = np.empty_like(order)
        partners[order] = np.roll(order, 1)
        return partners, groups.totals()[groups.units] - 1.0

    def lifts(self, rows: np.ndarray) -> tuple[float, float]:
        """Observed over expected in these rows, and that over the same ratio in all the others."""
        seen, excess = float(self.score[rows].sum()), float(self.excess[rows].sum())
        others = float(self.score.sum()) - seen
        own = seen / (seen - excess)
        return own, own * (others + excess) / others if others > 1e-9 else math.inf
