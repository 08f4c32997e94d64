"""How far predicted values lie from true ones."""

import math

import numpy as np

from evalkit.metrics.intervals import Estimate, mean


def regression_metrics(predicted: np.ndarray, target: np.ndarray) -> dict[str, Estimate]:
    """`mse`, `rmse`, `mae`, `r2` and `bias` (predicted minus true). R² is NaN for a constant target."""
    error = predicted - target
    squared = error**2
    mse = mean(squared, floor=0)
    return {
        "mse": mse,
        "rmse": Estimate(math.sqrt(mse.value), math.sqrt(mse.low), math.sqrt(mse.high)),
        "mae": mean(np.abs(error), floor=0),
        "r2": _r2(squared, target),
        "bias": mean(error),
    }


def _r2(squared: np.ndarray, target: np.ndarray) -> Estimate:
    if target.min() == target.max():
        return Estimate(math.nan)
    spread = (target - target.mean()) ** 2
    unexplained = float(squared.sum() / spread.sum())
    # The delta method: a ratio of two means varies as the mean of this per-row value does.
    ratio = mean(unexplained + (squared - unexplained * spread) / spread.mean(), floor=0)
    return Estimate(1 - unexplained, 1 - ratio.high, 1 - ratio.low)
