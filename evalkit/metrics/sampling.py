"""How the rows were drawn. Every variance, interval and test asks this one object."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evalkit.metrics import paired
from evalkit.metrics.estimate import Estimate, TestedChange
from evalkit.metrics.groups import Groups, correlation_within
from evalkit.metrics.intervals import Spread, effective_size, exceeds, ratio, wilson
from evalkit.metrics.rates import weighted_trials

UNBOUNDED = (-math.inf, math.inf)


class Totals(NamedTuple):
    """The weight of some rows at each of M levels."""

    by_unit: np.ndarray  # (units, M); without groups, one unit holds every row
    squares: np.ndarray  # (M,) sums of squared weights

    @property
    def overall(self) -> np.ndarray:
        return self.by_unit.sum(axis=0)

    def running(self) -> Totals:
        """Each level together with those before it."""
        return Totals(self.by_unit.cumsum(axis=1), self.squares.cumsum())


@dataclass(frozen=True, eq=False)
class Sampling:
    """Rows with positive `weights`, in `groups`; by default independent and of equal weight.

    With too few groups, figures keep their values and have no interval or p-value.

    >>> round(Sampling().proportion(np.array([True] * 9 + [False])).low, 3)
    0.596
    """

    weights: np.ndarray | None = None
    groups: Groups | None = None

    @property
    def is_plain(self) -> bool:
        return self.weights is None and self.groups is None

    @property
    def has_intervals(self) -> bool:
        return self.groups is None or not self.groups.are_too_few

    def take(self, rows: np.ndarray) -> Sampling:
        """The sampling of the rows at these positions."""
        return Sampling(
            None if self.weights is None else self.weights[rows], self.groups and self.groups.take(rows)
        )

    @cached_property
    def ungrouped(self) -> Sampling:
        """For what is said of one group, whose rows are then all that varies."""
        return Sampling(self.weights)

    def average(self, values: np.ndarray) -> float:
        """The weighted mean of (N,) values."""
        if self.weights is None:
            return float(values.mean(dtype=np.float64))
        return float(self.weights @ values / self.weights.sum())

    # Shares

    def proportion(self, hits: np.ndarray) -> Estimate:
        """The share of (N,) booleans that are true; NaN without rows."""
        if self.is_plain:
            share = float(ratio(int(np.count_nonzero(hits)), len(hits)))
            return Estimate(share, *map(float, wilson(share, len(hits))))
        return self.shares(hits, np.zeros(len(hits), np.int8), 1)[0]

    def shares(self, hits: np.ndarray, levels: np.ndarray, m: int) -> list[Estimate]:
        """`proportion` at each of `m` levels, given (N,) `levels`."""
        return self.estimates(self.totals(levels, m, hits), self.totals(levels, m))

    def estimates(self, part: Totals, whole: Totals) -> list[Estimate]:
        """The share that `part` is of `whole` at each level."""
        share, trials = self.share_trials(part, whole)
        return [Estimate(*figures) for figures in np.stack([share, *wilson(share, trials)], axis=1).tolist()]

    def totals(self, levels: np.ndarray, m: int, where: np.ndarray | None = None) -> Totals:
        """The weight at each of `m` levels, of all rows or of those that the (N,) mask `where` marks."""
        rows = slice(None) if where is None else np.flatnonzero(where)
        levels, weights = levels[rows], None if self.weights is None else self.weights[rows]
        width, cells = 1, levels
        if self.groups:
            width, cells = self.groups.width, self.groups.units[rows] * m + levels
        by_unit = np.bincount(cells, weights, width * m).reshape(width, m)
        return Totals(by_unit, by_unit.sum(axis=0) if weights is None else np.bincount(levels, weights**2, m))

    def share_trials(self, part: Totals, whole: Totals) -> tuple[np.ndarray, np.ndarray]:
        """(M,) shares, and how many independent rows each is worth."""
        share = ratio(part.overall, whole.overall).clip(0, 1)
        trials = weighted_trials(share, whole.overall, part.squares, whole.squares)
        if self.groups:
            trials = np.minimum(trials, self.groups.trials(part.by_unit, whole.by_unit, whole.squares))
        return share, trials

    def beyond_chance(
        self, hits: np.ndarray, levels: np.ndarray, m: int, rate: float, tests: float
    ) -> np.ndarray:
        """Whether each of `m` levels has too many `hits` for a `rate`, as one of that many `tests`."""
        return exceeds(*self.share_trials(self.totals(levels, m, hits), self.totals(levels, m)), rate, tests)

    # Means, and any figure that varies as a mean does

    def mean(self, values: np.ndarray, floor: float = -math.inf) -> Estimate:
        """The mean of (N,) numbers, which cannot be under `floor`, or the share of (N,) booleans."""
        if values.dtype == bool:
            return self.proportion(values)
        return self.estimate(self.average(values), values, (floor, math.inf))

    def estimate(
        self,
        value: float,
        influence: np.ndarray,
        bounds: tuple[float, float] = UNBOUNDED,
        leverage: np.ndarray | None = None,
    ) -> Estimate:
        """An interval for any figure whose error is, to first order, the weighted mean of (N,) `influence`.

        A row's influence is the figure's derivative by that row's weight, times the total weight. `leverage` is
        how much each row counts beyond its weight, as those of rare classes do in a macro average.
        """
        return self.spread(influence, leverage).around(value, bounds)

    def spread(self, influence: np.ndarray, leverage: np.ndarray | None = None) -> Spread:
        """How the weighted mean of (N,) `influence` varies. Groups never make it surer than single rows do."""
        if not self.has_intervals or _is_constant(influence):
            return Spread(*np.array([0.0, 1.0, 0.0]))
        residuals = self._weighted(np.subtract(influence, self.average(influence), dtype=float))
        sizes = self.weights if leverage is None else self._weighted(leverage / self.average(leverage))
        by_row = Spread.of_residuals(residuals, sizes)
        if self.groups is None:
            return by_row
        totals = self.groups.totals(sizes)
        if np.count_nonzero(totals) < 2:
            return Spread(*np.array([0.0, 1.0, 0.0]))
        by_group = Spread.of_residuals(self.groups.totals(residuals), totals)
        # As for a share, the correlation sets a floor.
        own = np.ones(len(residuals)) if sizes is None else sizes
        alike = correlation_within(self.groups.units, ratio(residuals, own, 0.0))
        implied = replace(
            by_row, variance=by_row.variance * (1 - alike + alike * (totals @ totals) / (own @ own))
        )
        return max(by_group, implied, key=lambda spread: float(spread.reach))

    def design_effect(self, values: np.ndarray) -> float:
        """How many rows are worth one independent row of equal weight, for the mean of (N,) values. At least 1."""
        residuals = np.subtract(values, self.average(values), dtype=float)
        weights = np.ones(len(values)) if self.weights is None else self.weights
        sizes, squares = self._by_unit(weights), weights @ weights
        implied = self.groups.inflated(sizes, squares) if self.groups else squares
        effect = float(len(values) * implied / weights.sum() ** 2)
        if _is_constant(values) or np.count_nonzero(sizes) < 2:
            return effect
        variance = float(Spread.of_residuals(self._by_unit(weights * residuals), sizes).variance)
        return max(variance * (len(values) - 1) / self.average(residuals**2), effect)

    def worth(self, leverage: np.ndarray) -> float:
        """The fewest independent rows that a mean is worth in which each row counts by its (N,) `leverage`."""
        return float(effective_size(self._by_unit(self._weighted(leverage))))

    def draw_errors(self, columns: Sequence[tuple[np.ndarray, np.ndarray]], m: int, draws: int) -> np.ndarray:
        """(draws, columns, m) seeded errors of what each of `m` levels adds to a column's weighted mean.

        A column is (N,) levels and (N,) values. The errors are normal, and go together as the real ones do.
        """
        total = len(columns[0][0]) if self.weights is None else self.weights.sum()
        terms = [(levels.astype(np.intp), self._weighted(values) / total) for levels, values in columns]
        rng = np.random.default_rng(0)
        if self.groups:
            factor = np.hstack([self._unit_errors(self.groups, *term, m) for term in terms])
            covariance = factor.T @ factor
        else:
            covariance = np.block(
                [[np.bincount(a * m + b, x * y, m * m).reshape(m, m) for b, y in terms] for a, x in terms]
            )
        used = np.flatnonzero(covariance.diagonal())
        sizes, axes = np.linalg.eigh(covariance[np.ix_(used, used)])
        errors = np.zeros((draws, len(covariance)))
        errors[:, used] = rng.standard_normal((draws, len(used))) @ (axes * np.sqrt(sizes.clip(0))) @ axes.T
        return errors.reshape(draws, len(columns), m)

    def _unit_errors(self, groups: Groups, levels: np.ndarray, terms: np.ndarray, m: int) -> np.ndarray:
        """(units, m): what each unit adds to each level's error, stretched as Student's t would be."""
        sizes = groups.totals(self.weights)
        share = (sizes / sizes.sum())[:, None]
        table = np.bincount(groups.units * m + levels, terms, groups.width * m).reshape(-1, m)
        shifts = ratio(table - share * table.sum(axis=0), 1 - share, 0.0)
        overall = Spread.of_shifts(shifts.sum(axis=1), sizes)
        return shifts * np.sqrt(ratio(overall.as_normal, np.square(shifts.sum(axis=1)).sum(), 1.0))

    # Changes between two models on the same rows

    def paired(self, base: np.ndarray, new: np.ndarray, floor: float = -math.inf) -> TestedChange:
        """The change in `mean` between two models' (N,) values for the same rows."""
        if base.dtype == bool:
            return self.share_changes(base, new, np.zeros(len(base), np.int8), 1)[0]
        differences = np.subtract(new, base, dtype=float)
        if self.is_plain:
            change = paired.mean_change(differences)
        else:
            change = self.change(self.average(differences), differences)
            totals, sizes = self._by_unit(self._weighted(differences)), self._by_unit(self.weights)
            if self.has_intervals:
                change = paired.despite_outliers(change, totals[sizes > 0], sizes[sizes > 0])
        if change.has_outliers:  # they can stretch the interval to a mean that cannot be
            return replace(change, low=max(change.low, floor - self.average(base)))
        return change

    def change(self, value: float, influence: np.ndarray, leverage: np.ndarray | None = None) -> TestedChange:
        """As `estimate`, for the change in a figure, given the change in each row's influence."""
        spread = self.spread(influence, leverage)
        if not spread.variance:
            return TestedChange(value, p=1.0 if self.has_intervals and not value else math.nan)
        reach = float(spread.reach)
        return TestedChange(value, value - reach, value + reach, float(spread.p_value(value)))

    def share_changes(
        self, base: np.ndarray, new: np.ndarray, levels: np.ndarray, m: int
    ) -> list[TestedChange]:
        """As `paired`, for (N,) booleans at each of `m` levels. A level without rows gives NaN."""
        gained, lost, whole = (self.totals(levels, m, where) for where in (new > base, new < base, None))
        value, n = ratio(gained.overall - lost.overall, whole.overall), whole.overall
        if not self.has_intervals:
            return [TestedChange(one) for one in value.tolist()]
        # Counts are put in units of the weight that gives them their variance.
        changed = gained.overall + lost.overall
        unit = np.where(changed > 0, ratio(gained.squares + lost.squares, changed), ratio(whole.squares, n))
        least_p = np.zeros(m)
        if self.groups:
            net = gained.by_unit - lost.by_unit
            spread = Spread.of_residuals(net - np.nan_to_num(value) * whole.by_unit, whole.by_unit)
            unit = np.maximum(unit, ratio(spread.as_normal * n**2, changed, 0.0))
            least_p = np.maximum(
                spread.p_value(value), 2.0 ** (1 - np.count_nonzero(net, axis=0)).clip(-1000, 0)
            )
        figures = paired.share_change(gained.overall / unit, lost.overall / unit, n / unit, least_p)
        return [TestedChange(*one) for one in np.stack([value, *figures], axis=1).tolist()]

    def ratio(self, top: np.ndarray, bottom: np.ndarray) -> Estimate:
        """The ratio of the means of two (N,) columns, the second of them positive."""
        if self.is_plain:
            return paired.ratio_of_means(top, bottom)
        scale = self.average(bottom)
        value = self.average(top) / scale
        return self.change(value, (top - value * bottom) / scale)

    def _weighted(self, values: np.ndarray) -> np.ndarray:
        return values if self.weights is None else values * self.weights

    def _by_unit(self, values: np.ndarray | None) -> np.ndarray:
        """Each unit's total. Without groups, every row is a unit."""
        if self.groups:
            return self.groups.totals(values)
        assert values is not None
        return values


def _is_constant(values: np.ndarray) -> bool:
    return not len(values) or values.min() == values.max()


INDEPENDENT = Sampling()
