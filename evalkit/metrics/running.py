"""Ratios of sums over rows, such as a mean, with intervals from sums that add up across batches."""

import math

import numpy as np

from evalkit.metrics.estimate import Estimate
from evalkit.metrics.intervals import student, wilson


def ratio_sums(
    part: np.ndarray, whole: np.ndarray | None = None, weight: np.ndarray | None = None
) -> np.ndarray:
    """(5,) sums for ``sum(weight * part) / sum(weight * whole)``, from (N,) columns. Both default to 1."""
    part, whole = part.astype(float), np.ones(len(part)) if whole is None else whole.astype(float)
    if weight is not None:
        part, whole = part * weight, whole * weight
    return np.array([part.sum(), whole.sum(), part @ part, part @ whole, whole @ whole])


def _summarised(sums: np.ndarray) -> tuple[float, float, float]:
    """The ratio, its variance by the delta method, and Kish's effective number of rows."""
    part, whole, part_squares, products, whole_squares = sums.tolist()
    if not whole_squares:
        return math.nan, math.nan, math.nan
    value = part / whole
    scatter = part_squares - 2 * value * products + value**2 * whole_squares
    is_rounding = scatter < 1e-12 * part_squares
    return value, 0.0 if is_rounding else scatter / whole**2, whole**2 / whole_squares


def running_share(sums: np.ndarray) -> Estimate:
    """A ratio from 0 to 1, with Wilson's interval for as many trials as would give it its variance."""
    value, variance, rows = _summarised(sums)
    value = float(np.clip(value, 0, 1))
    low, high = wilson(value, value * (1 - value) / variance if variance and 0 < value < 1 else rows)
    return Estimate(value, float(low), float(high))


def running_mean(sums: np.ndarray) -> Estimate:
    """A mean of values from 0 up, with Student's interval."""
    value, variance, rows = _summarised(sums)
    if not (variance > 0 and rows >= 2):
        return Estimate(value)
    reach = float(student(round(rows) - 1)) * math.sqrt(variance * rows / (rows - 1))
    return Estimate(value, max(value - reach, 0), value + reach)
