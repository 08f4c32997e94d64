"""How far predicted values lie from true ones."""

import math
from dataclasses import replace

import numpy as np

from evalkit.metrics.estimate import Estimate, TestedChange
from evalkit.metrics.metric import Metric, mean_error, measure
from evalkit.metrics.rows import PairedRows, RowTable
from evalkit.metrics.sampling import Sampling


def regression_rows(predicted: np.ndarray, target: np.ndarray) -> RowTable:
    """The table of (N,) predicted and true values. Its loss is the squared error."""
    error = np.abs(predicted - target)
    squared = error**2
    return RowTable(target, predicted, squared, {"error": error, "_squared_error": squared})


def regression_metrics(predicted: np.ndarray, target: np.ndarray) -> dict[str, Estimate]:
    """`mse`, `rmse`, `mae`, `r2` and `bias` of (N,) values. R² is NaN for a constant target.

    >>> regression_metrics(np.array([2.0, 2.0, 5.0]), np.array([1.0, 2.0, 3.0]))["mae"].value
    1.0
    """
    return measure(REGRESSION_METRICS, regression_rows(predicted, target))


def _rmse(rows: RowTable) -> Estimate:
    mse = rows.sampling.mean(rows.loss, floor=0)
    return Estimate(math.sqrt(mse.value), math.sqrt(mse.low), math.sqrt(mse.high))


def _squared_deviations(rows: RowTable) -> np.ndarray:
    return (rows.target - rows.sampling.average(rows.target)) ** 2


def target_deviation(rows: RowTable) -> float:
    """The RMSE of always answering the mean."""
    return math.sqrt(rows.sampling.average(_squared_deviations(rows)))


def _r2(rows: RowTable) -> Estimate:
    if not np.ptp(rows.target):
        return Estimate(math.nan)
    spread, average = _squared_deviations(rows), rows.sampling.average
    unexplained = average(rows.loss) / average(spread)
    # The delta method: a ratio of two means varies as the mean of this per-row value does.
    ratio = rows.sampling.mean(unexplained + (rows.loss - unexplained * spread) / average(spread), floor=0)
    return Estimate(1 - unexplained, 1 - ratio.high, 1 - ratio.low)


def _mse_change(pair: PairedRows) -> TestedChange:
    return pair.sampling.paired(*pair.loss, floor=0)


def _rmse_change(pair: PairedRows) -> Estimate | None:
    (base, new), mse = pair.loss, pair.cached(_mse_change)
    if mse.has_outliers:  # beside them, the luck of the base is nothing
        before = pair.sampling.average(base)
        ends = (math.sqrt(max(before + end, 0)) - math.sqrt(before) for end in (mse.value, mse.low, mse.high))
        value, low, high = ends
        return TestedChange(value, low, high, mse.p)
    # b - a = (b² - a²) / (a + b), so this is a ratio of means.
    total = _root_terms(base, pair.sampling) + _root_terms(new, pair.sampling)
    return pair.sampling.ratio(new - base, total) if total.any() else None


def _root_terms(squares: np.ndarray, sampling: Sampling) -> np.ndarray:
    """Per-row values whose mean varies, to first order, as the root of the mean of `squares` does."""
    root = math.sqrt(sampling.average(squares))
    return (squares / root + root) / 2 if root else squares


def _r2_change(pair: PairedRows) -> Estimate | None:
    (base, new), target, mse = pair.loss, pair.base.target, pair.cached(_mse_change)
    if not np.ptp(target):
        return None
    if mse.has_outliers:  # beside them, the luck of the targets is nothing
        variance = target_deviation(pair.base) ** 2
        return TestedChange(-mse.value / variance, -mse.high / variance, -mse.low / variance, mse.p)
    return pair.sampling.ratio(base - new, _squared_deviations(pair.base))


MSE = replace(
    mean_error("mse", "MSE", "The mean squared error.", "_squared_error"),
    paired=lambda pair: pair.cached(_mse_change),
)
REGRESSION_METRICS = (
    MSE,
    Metric(
        "rmse",
        "RMSE",
        "The typical error in the target's units, with large ones weighing more.",
        better="lower",
        bounds=(0, math.inf),
        is_share=False,
        compute=_rmse,
        paired=_rmse_change,
    ),
    mean_error("mae", "MAE", "The average distance from the true value.", "error"),
    Metric(
        "r2",
        "R²",
        "The share of variance explained: 0 matches guessing the mean, 1 is perfect.",
        better="higher",
        bounds=(-math.inf, 1),
        is_share=False,
        compute=_r2,
        paired=_r2_change,
    ),
    Metric(
        "bias",
        "Bias",
        "The average of predicted minus true.",
        better="nearer 0",
        bounds=(-math.inf, math.inf),
        is_share=False,
        compute=lambda rows: rows.sampling.mean(rows.predicted - rows.target),
        paired=lambda pair: pair.sampling.paired(*pair.predicted),
    ),
)
