"""A metric that comes with each row's influence on it, from which its interval and its paired test follow."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evalkit.metrics.estimate import Estimate
from evalkit.metrics.intervals import with_wilson
from evalkit.metrics.metric import Metric
from evalkit.metrics.rows import PairedRows, RowTable
from evalkit.metrics.sampling import Sampling


@dataclass(frozen=True, eq=False)
class Linearised:
    """A figure, with the (N,) `influence` and `leverage` that `Sampling.estimate` takes."""

    value: float
    influence: np.ndarray
    leverage: np.ndarray | None = None
    bias: float = 0.0  # by which a test set of this size overstates the figure
    trials: float = math.inf  # a figure from 0 to 1 is no surer than a share of this many

    def estimate(self, sampling: Sampling, bounds: tuple[float, float] = (0, 1)) -> Estimate:
        """The interval is longer by the bias, on the side where the population's figure lies."""
        if math.isnan(self.value) or not sampling.has_intervals:
            return Estimate(self.value)
        found = sampling.estimate(self.value, self.influence, bounds, self.leverage)
        low, high = np.clip([found.low - max(self.bias, 0), found.high - min(self.bias, 0)], *bounds).tolist()
        found = replace(found, low=low, high=high)
        return found if math.isinf(self.trials) else with_wilson(found, self.trials)


def linearised_metric(
    name: str, title: str, meaning: str, figure: Callable[[RowTable], Linearised | None], **facts: Any
) -> Metric[Estimate]:
    """`figure` gives None for rows that lack what it needs. The `facts` are the other fields of `Metric`."""

    def compute(rows: RowTable) -> Estimate | None:
        found = figure(rows)
        return found.estimate(rows.sampling, facts.get("bounds", (0, 1))) if found else None

    def paired(pair: PairedRows) -> Estimate | None:
        base, new = figure(pair.base), figure(pair.new)
        if base is None or new is None or math.isnan(new.value - base.value):
            return None
        before, after = pair.both(lambda rows: (base if rows is pair.base else new).influence)
        return pair.sampling.change(new.value - base.value, after - before, base.leverage)

    return Metric(name, title, meaning, compute=compute, paired=paired, **facts)
