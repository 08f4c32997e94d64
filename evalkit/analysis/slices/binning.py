"""Cut a column into bins, and list the runs of bins that a slice may be made of."""

import math
from dataclasses import dataclass, replace
from itertools import combinations, pairwise

import numpy as np

from evalkit.analysis.slices.screening import CODES, MANY, names_people
from evalkit.analysis.slices.variables import Variable
from evalkit.metrics.thresholds import roundest

FEW = 12  # numbers with at most this many values are categories
MOST_CODES = 200  # integers with at most this many values may be codes, and are also tried one by one
PAIRED = 50  # categories with more values than this stay out of pairs

# Where numbers are cut, in percent of the rows. Pairs multiply the tries, so they get fewer cuts.
_GRID = (1, 2, 3, *np.arange(5, 96, 2.5).tolist(), 97, 98, 99)
_BANDS = tuple(combinations(range(10, 100, 10), 2))
_PAIR_TAILS = (5, 10, 15, 20, 25, 30, 40, 50, 70)
_PAIR_BANDS = tuple(pairwise((20, 40, 60, 80)))


@dataclass(frozen=True, eq=False)
class Feature:
    """A binned column. Bin 0 holds missing values; a condition is the bins from `start` up to `stop`."""

    variable: Variable
    edges: np.ndarray  # the cuts between bins, or each bin's value
    ordered: bool
    bins: np.ndarray  # one a row
    alone: np.ndarray  # (conditions, 2): start and stop
    paired: np.ndarray  # the same, for use beside another feature

    @property
    def size(self) -> int:
        return len(self.edges) + 1 + self.ordered

    def describe(self, start: int, stop: int) -> str:
        name = self.variable.name
        if start == 0:
            return f"{name} is missing"
        if not self.ordered:
            return f"{name} = {self.variable.show(self.edges[start - 1])}"
        if start == 1:
            return f"{name} < {self.variable.show(self.edges[stop - 2])}"
        low = self.variable.show(self.edges[start - 2])
        if stop == self.size:
            return f"{name} ≥ {low}"
        return f"{low} ≤ {name} < {self.variable.show(self.edges[stop - 2])}"

    def holds(self, start: int, stop: int, whole: Variable) -> np.ndarray:
        """The rows that meet a condition in `whole`, of which this feature may have seen just a sample."""
        if start == 0:
            return np.isnan(whole.values)
        if self.ordered:
            edges = [-math.inf, *self.edges, math.inf]
            return (whole.values >= edges[start - 1]) & (whole.values < edges[stop - 1])
        return whole.values == self.edges[start - 1]


def features(variable: Variable) -> list[Feature]:
    """The ways to slice a column: by its values, by ranges of them, or both when it could be either."""
    if is_categorical(variable):
        return [by_value(variable)]
    if variable.integers and len(variable.distinct) <= MOST_CODES:
        codes = by_value(variable)
        return [by_range(variable), codes if has_few_groups(variable) else replace(codes, paired=_runs([]))]
    return [by_range(variable)]


def is_categorical(variable: Variable) -> bool:
    coded = variable.integers and (bool(variable.words & CODES) or names_people(variable))
    return variable.labels is not None or len(variable.distinct) <= FEW or coded


def has_few_groups(variable: Variable) -> bool:
    """Whether the column has few values, and its header does not say that each stands for a person."""
    return len(variable.distinct) <= MANY and not names_people(variable)


def by_value(variable: Variable) -> Feature:
    levels = variable.distinct
    alone = _runs([(i, i + 1) for i in range(not _has_gaps(variable), len(levels) + 1)])
    return Feature(
        variable,
        levels,
        ordered=False,
        bins=_binned(variable, levels, 0),
        alone=alone,
        paired=alone if len(levels) <= PAIRED else _runs([]),
    )


def by_range(variable: Variable, grid: tuple[float, ...] = _GRID) -> Feature:
    """Bins cut at round numbers near the percentiles in `grid`. Needs two distinct values."""
    cuts = dict(zip(grid, _cuts(variable, np.array(grid) / 100), strict=True))
    edges = np.unique(np.array(list(cuts.values()), variable.values.dtype))
    at = dict(zip(grid, (np.searchsorted(edges, list(cuts.values())) + 2).tolist(), strict=True))
    at |= {0: 1, 100: len(edges) + 2}

    def conditions(tails: tuple[float, ...], bands: tuple[tuple[int, int], ...]) -> np.ndarray:
        spans = [*((0, tail) for tail in tails), *((100 - tail, 100) for tail in tails), *bands]
        runs = {(at[low], at[high]) for low, high in spans if at.get(low, math.inf) < at.get(high, 0)}
        return _runs(sorted(runs) + [(0, 1)] * _has_gaps(variable))

    alone, paired = conditions(grid, _BANDS), conditions(_PAIR_TAILS, _PAIR_BANDS)
    return Feature(variable, edges, True, _binned(variable, edges, 1), alone, paired)


def _has_gaps(variable: Variable) -> bool:
    return len(variable.ordered) < len(variable.values)


def _runs(runs: list[tuple[int, int]]) -> np.ndarray:
    return np.array(runs, np.intp).reshape(-1, 2)


def _binned(variable: Variable, edges: np.ndarray, first: int) -> np.ndarray:
    bins = np.searchsorted(edges, variable.values, side="right").astype(np.min_scalar_type(len(edges) + 2))
    bins += first
    bins[np.isnan(variable.values)] = 0
    return bins


def _cuts(variable: Variable, shares: np.ndarray) -> list[np.floating]:
    """For each share, a round number with about that share of the values below it, and some on each side."""
    values, n = variable.ordered, len(variable.ordered)
    wanted = shares * n
    tied = values[wanted.astype(int)]
    first, last = np.searchsorted(values, tied, "left"), np.searchsorted(values, tied, "right")
    below = np.where((first > 0) & ((wanted - first <= last - wanted) | (last == n)), first, last)
    slack = (np.minimum(np.minimum(below, n - below), n / 10) / 10).astype(int)
    whole = variable.integers or variable.dates
    lows, highs = values[below - 1 - slack], values[below + slack]
    return [roundest(low, high, whole) for low, high in zip(lows, highs, strict=True)]


def is_coarse(variable: Variable) -> bool:
    """Whether its values, or ranges of them, each stand for many rows."""
    return has_few_groups(variable) or not is_categorical(variable)
