"""The change in a metric between two entrants. For recipes, it allows for the luck of training too."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from evalkit.comparison.scoring import ScoredRun, paired
from evalkit.metrics.estimate import Estimate, TestedChange, Z
from evalkit.metrics.intervals import Spread
from evalkit.metrics.metric import Metric
from evalkit.metrics.rows import PairedRows

FEWEST_SEEDS = 2
MOST_PAIRS = 3  # of runs, from which the luck of the rows is averaged


@dataclass(frozen=True, eq=False)
class ScoredEntrant:
    name: str
    seeds: tuple[ScoredRun, ...]
    is_recipe: bool

    @cached_property
    def metrics(self) -> Mapping[str, Estimate]:
        """A run's own, or the means over a recipe's seeds."""
        first = self.seeds[0].results.metrics
        if not self.is_recipe:
            return first
        shared = (name for name in first if all(name in seed.results.metrics for seed in self.seeds))
        return {name: Estimate(float(self.values(name).mean())) for name in shared}

    def values(self, metric: str) -> np.ndarray:
        return np.array([seed.results.metrics[metric].value for seed in self.seeds])

    def typical(self, metric: str) -> ScoredRun:
        """The seed with the median value."""
        return self.seeds[np.argsort(self.values(metric), kind="stable")[len(self.seeds) // 2]]


class Contest:
    """Two entrants. It keeps the pairs of their runs, which several metrics share."""

    def __init__(self, base: ScoredEntrant, new: ScoredEntrant, classes: tuple[str, ...]) -> None:
        self.base, self.new, self.classes = base, new, classes
        self._pairs: dict[tuple[ScoredRun, ScoredRun], PairedRows] = {}

    @property
    def is_of_recipes(self) -> bool:
        return self.base.is_recipe or self.new.is_recipe

    @property
    def has_too_few_seeds(self) -> bool:
        return self.is_of_recipes and min(len(self.base.seeds), len(self.new.seeds)) < FEWEST_SEEDS

    def pair(self, base: ScoredRun, new: ScoredRun) -> PairedRows:
        if (base, new) not in self._pairs:
            self._pairs[base, new] = paired(base, new, self.classes)
        return self._pairs[base, new]

    def change(self, metric: Metric) -> Estimate:
        """New minus base. It has no interval where the metric has no test, or the groups or seeds are too few."""
        untested = Estimate(self.new.metrics[metric.name].value - self.base.metrics[metric.name].value)
        if metric.paired is None or self.has_too_few_seeds:
            return untested
        if not self.is_of_recipes:
            return metric.paired(self.pair(self.base.seeds[0], self.new.seeds[0])) or untested
        spread = self._spread(metric)
        if not spread.variance > 0:
            return untested
        value, reach = untested.value, float(spread.reach)
        return TestedChange(value, value - reach, value + reach, float(spread.p_value(value)))

    def _spread(self, metric: Metric) -> Spread:
        """Welch's variance of the seeds' means, plus the luck of the rows that all of a recipe's seeds share.

        Two seeds of one recipe differ on the rows by noise alone, so what two recipes differ by beyond that
        is what no number of seeds averages away.
        """
        sides = self.base, self.new
        noise = [self._row_variance(metric, list(pairwise(side.seeds))) / 2 for side in sides]
        across = self._row_variance(metric, list(zip(self.base.seeds, self.new.seeds, strict=False)))
        counts = np.array([len(side.seeds) for side in sides])
        seeds = np.array([side.values(metric.name).var(ddof=1) for side in sides]) / counts
        variance = seeds.sum() + np.maximum(across - sum(noise), 0)
        freedom = variance**2 / (seeds**2 / (counts - 1)).sum() if seeds.any() else math.inf
        # Seeds that happen to agree are no surer than their noise on the rows allows.
        variance = np.maximum(variance, (np.array(noise) / counts).sum())
        return Spread(variance, np.array(min(freedom, 1e6)), np.array(0.0))

    def _row_variance(self, metric: Metric, pairs: list[tuple[ScoredRun, ScoredRun]]) -> float:
        """Of the change between two runs, from one test set to another."""
        assert metric.paired is not None
        changes = [metric.paired(self.pair(*runs)) or Estimate(math.nan) for runs in pairs[:MOST_PAIRS]]
        return float(np.mean([_variance(change) for change in changes]))


def _variance(change: Estimate) -> float:
    """Two runs that do not differ have no interval, and no variance."""
    is_none = change.p_value == 1 and math.isnan(change.low)
    return 0.0 if is_none else ((change.high - change.low) / 2 / Z) ** 2
