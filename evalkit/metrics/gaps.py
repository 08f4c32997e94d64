"""The gap in a metric between the levels of a column."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from statistics import NormalDist

import numpy as np

from evalkit.metrics.estimate import ALPHA, Estimate, Z


@dataclass(frozen=True)
class Gap:
    lowest: str  # this and the next are levels
    highest: str
    size: Estimate


def largest_gap(levels: Mapping[str, Estimate]) -> Gap | None:
    """Between the levels with the lowest and the highest value; None unless two have one.

    The interval joins the two levels' own (Newcombe 1998), and is widened for having picked them from all pairs.

    >>> gap = largest_gap({"a": Estimate(0.5, 0.2, 0.8), "b": Estimate(0.75, 0.35, 0.95)})
    >>> round(gap.size.low, 4)
    -0.25
    """
    names, gaps, down, up = _pairs(levels, 1)
    if len(names) < 2:
        return None
    i, j = np.unravel_index(np.nanargmax(gaps), gaps.shape)
    size = gaps[i, j]
    return Gap(names[j], names[i], Estimate(float(size), float(size - down[i, j]), float(size + up[i, j])))


def clearest_gap(levels: Mapping[str, Estimate], tests: float) -> Gap | None:
    """The gap that is furthest beyond chance as one of that many `tests`, if any is."""
    names, gaps, down, up = _pairs(levels, tests)
    least = np.nan_to_num(gaps - down)
    if not (least > 0).any():
        return None
    i, j = np.unravel_index(least.argmax(), least.shape)
    return Gap(
        names[j], names[i], Estimate(float(gaps[i, j]), float(least[i, j]), float(gaps[i, j] + up[i, j]))
    )


def _pairs(
    levels: Mapping[str, Estimate], tests: float
) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray]:
    """The levels that have a value, and for each over each other the gap and the two arms of its interval."""
    names = [name for name, estimate in levels.items() if np.isfinite(estimate.value)]
    value, low, high = np.reshape([astuple(levels[name])[:3] for name in names], (-1, 3)).T
    stretch = NormalDist().inv_cdf(1 - ALPHA / max(tests * len(names) * (len(names) - 1), 2)) / Z
    down = stretch * np.hypot((value - low)[:, None], high - value)
    gaps = value[:, None] - value
    np.fill_diagonal(gaps, np.nan)
    return names, gaps, down, down.T
