"""A figure with its uncertainty."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

Z = 1.959963984540054  # the normal distribution's 97.5% point
ALPHA = 0.05  # the level of every test


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval. NaN stands for an undefined figure, or for no sound interval."""

    value: float
    low: float = math.nan
    high: float = math.nan

    @property
    def p_value(self) -> float:
        """Of the figure's being 0, reading the interval's longer arm as Z standard errors. NaN without one."""
        error = max(self.value - self.low, self.high - self.value) / Z
        return math.erfc(abs(self.value) / error / math.sqrt(2)) if error else 1.0

    def flat(self, name: str) -> dict[str, float]:
        """The figure and its bounds, as `name`, `name_low` and `name_high`."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


@dataclass(frozen=True)
class TestedChange(Estimate):
    """The new figure minus the base figure, with the two-sided p-value of there being no change."""

    p: float = math.nan
    has_outliers: bool = False  # whether a handful of rows hold its variance

    @property
    def p_value(self) -> float:
        return self.p


def holm(p: ArrayLike) -> np.ndarray:
    """(M,) p-values, corrected for having run M tests (Holm 1979). NaN is no test, and stays."""
    p = np.asarray(p, float)
    order = np.argsort(p, kind="stable")[: np.count_nonzero(~np.isnan(p))]
    corrected = np.full_like(p, np.nan)
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1.0)


def flat_summary(n: float, metrics: Mapping[str, Estimate], prefix: str) -> dict[str, float]:
    """`n` and every defined figure and bound, under names that start with `prefix`."""
    figures = {"n": float(n)}
    for name, estimate in metrics.items():
        figures |= estimate.flat(name)
    return {prefix + name: value for name, value in figures.items() if not math.isnan(value)}
