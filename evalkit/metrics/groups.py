"""Rows that come in groups, such as the frames of one patient. docs/methods/groups.md has the reasoning."""

from dataclasses import dataclass, replace

import numpy as np

from evalkit.metrics.intervals import Spread, ratio

MOST_UNITS = 4096
FEWEST_GROUPS = 5  # effective ones, under which their spread says too little
FEWEST_HOLDERS = 10  # groups that hold an error, under which their clustering is mostly unseen
ASSUMED_CORRELATION = 0.2  # for errors that are too few to show their own


@dataclass(frozen=True, eq=False)
class Groups:
    """Which sampling unit each row belongs to.

    A unit is a group, or several where there are thousands: independent groups make independent units, and
    a table of units by classes then stays small. All but `units` describes the whole test set, also after `take`.
    """

    units: np.ndarray  # (N,), in range(width)
    width: int
    count: int  # of groups
    effective: float  # as many groups of equal size as these are worth
    correlation: float  # of the errors of two rows in one unit

    @classmethod
    def of(
        cls, codes: np.ndarray, excess: np.ndarray, weights: np.ndarray | None = None, most: int = MOST_UNITS
    ) -> Groups:
        """From (N,) group numbers without gaps, and each row's `excess` of error over what was expected.

        >>> Groups.of(np.array([0, 0, 1, 1]), np.array([0.5, 0.5, -0.5, -0.5])).correlation
        1.0
        """
        sizes, totals = np.bincount(codes), np.bincount(codes, weights)
        width = min(len(sizes), most)
        units = codes % width
        pairs, unit_pairs = (float(n @ (n - 1.0)) for n in (sizes, np.bincount(units)))
        seen = correlation_within(units, excess)
        holders = np.count_nonzero(np.bincount(units, excess > 0))
        assumed = ASSUMED_CORRELATION * float(ratio(pairs, unit_pairs, 0.0)) * (holders < FEWEST_HOLDERS)
        effective = float(totals.sum() ** 2 / np.square(totals, dtype=float).sum())
        return cls(units, width, len(sizes), effective, max(seen, assumed))

    @property
    def are_too_few(self) -> bool:
        """Whether no interval or test would be honest."""
        return self.effective < FEWEST_GROUPS

    def take(self, rows: np.ndarray) -> Groups:
        return replace(self, units=self.units[rows])

    def totals(self, values: np.ndarray | None = None) -> np.ndarray:
        """Each unit's sum of (N,) values, or its number of rows."""
        return np.bincount(self.units, values, self.width)

    def inflated(self, totals: np.ndarray, squares: np.ndarray | float) -> np.ndarray:
        """Sums of squared weights times Kish's design effect, given the (units, ...) `totals` of those weights."""
        return (1 - self.correlation) * squares + self.correlation * np.square(totals, dtype=float).sum(
            axis=0
        )

    def trials(self, part: np.ndarray, whole: np.ndarray, squares: np.ndarray) -> np.ndarray:
        """How many independent rows each of M shares is worth, from (units, M) totals and (M,) squared weights."""
        total = whole.sum(axis=0, dtype=float)
        if self.are_too_few:
            return np.full(total.shape, np.nan)
        share = ratio(part.sum(axis=0), total, 0.0)
        spread = Spread.of_residuals(part - share * whole, whole)
        seen = ratio(share * (1 - share), spread.as_normal, np.inf)
        # A few large groups may happen to be typical, and so show less spread than the correlation implies.
        trials = np.minimum(seen, ratio(total**2, self.inflated(whole, squares), 0.0))
        # At worst, all the rows of a group are one observation.
        fewest = ratio(total**2, np.square(whole, dtype=float).sum(axis=0), 0.0)
        return np.where(fewest < FEWEST_GROUPS, fewest, np.maximum(trials, fewest))


def correlation_within(units: np.ndarray, excess: np.ndarray) -> float:
    """The mean product of two rows in a unit, over their variance. Each unit counts by its precision."""
    sizes, squares = np.bincount(units), np.bincount(units, excess**2)
    products, pairs = np.bincount(units, excess) ** 2 - squares, sizes * (sizes - 1.0)
    variance, found = squares.sum() / len(excess), 0.0
    for _ in range(3):
        precision = (1 + np.maximum(sizes - 1, 0) * found) ** -2.0
        found = float(ratio(precision @ products, variance * precision @ pairs, 0.0).clip(0, 1))
    return found
