"""Where along the target's range a regression goes wrong."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evalkit.analysis.base import Analysis, Finding, RowSet, Section, as_columns, no_keys, not_in_json
from evalkit.analysis.context import Context
from evalkit.analysis.extent import readable_range
from evalkit.analysis.gallery import worst_examples, worst_first
from evalkit.errors import counted
from evalkit.formatting import number, percent, stretch
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.sampling import INDEPENDENT, Sampling

BANDS = 10
ROWS_A_BAND = 20
GRID = 60
WILD_SHARE = 0.005  # of the rows at either end, at most, are left out of the plot
MOST_OUTLIERS, ROWS_AN_OUTLIER = 10, 100
PICTURED = 12  # rows of each band


@dataclass(frozen=True)
class Band:
    """The rows whose true value lies in one stretch of the range."""

    low: float
    high: float
    n: int
    mae: Estimate
    bias: Estimate  # predicted minus true
    median: float = not_in_json()  # of its true values

    def holds(self, target: np.ndarray) -> np.ndarray:
        return (self.low <= target) & (target <= self.high)


@dataclass(frozen=True)
class Regression:
    low: float  # the range of the true values
    high: float
    below: int  # predictions outside that range
    above: int
    bands: tuple[Band, ...]
    extent: tuple[float, float] = not_in_json()  # what both axes of `density` span
    grid: int = not_in_json()  # squares along each axis
    density: tuple[tuple[int, int, int], ...] = not_in_json()  # (true square, predicted square, rows)
    off_the_scale: int = not_in_json(0)  # rows outside `extent`


def regression(predicted: np.ndarray, target: np.ndarray, sampling: Sampling = INDEPENDENT) -> Regression:
    """From (N,) values: the error in bands of about equal size, and how predictions lie against the truth.

    >>> regression(np.array([2.0, 2.0, 5.0]), np.array([1.0, 2.0, 3.0])).above
    1
    """
    low, high = float(target.min()), float(target.max())
    ends = [end for values in (target, predicted) for end in readable_range(values, WILD_SHARE)]
    start, stop = min(ends), max(ends)
    margin = 0 if stop > start else max(abs(start), 1) / 2
    extent = start - margin, stop + margin
    drawn = (np.minimum(target, predicted) >= start) & (np.maximum(target, predicted) <= stop)
    counts = np.bincount(_squares(target[drawn], *extent) * GRID + _squares(predicted[drawn], *extent))
    return Regression(
        low=low,
        high=high,
        below=int(np.count_nonzero(predicted < low)),
        above=int(np.count_nonzero(predicted > high)),
        bands=tuple(_bands(predicted - target, target, sampling)),
        extent=extent,
        grid=GRID,
        density=tuple((*divmod(key, GRID), int(counts[key])) for key in np.flatnonzero(counts).tolist()),
        off_the_scale=int(np.count_nonzero(~drawn)),
    )


def _squares(values: np.ndarray, start: float, stop: float) -> np.ndarray:
    return np.minimum(((values - start) / (stop - start) * GRID).astype(np.int16), GRID - 1)


def _bands(error: np.ndarray, target: np.ndarray, sampling: Sampling) -> Iterator[Band]:
    count = min(BANDS, max(len(target) // ROWS_A_BAND, 1))
    edges = np.sort(target)[len(target) * np.arange(1, count) // count]
    index = edges.searchsorted(target, side="right").astype(np.int8)
    for band in np.flatnonzero(np.bincount(index)):
        rows = np.flatnonzero(index == band)
        values, errors, mean = target[rows], error[rows], sampling.take(rows).mean
        low, median, high = np.quantile(values, [0, 0.5, 1]).tolist()
        yield Band(low, high, len(rows), mean(np.abs(errors), floor=0), mean(errors), median)


def _findings(fit: Regression, context: Context) -> Iterator[Finding]:
    table = context.rows
    r2, bias, rmse, mae = (context.results.metrics[name] for name in ("r2", "bias", "rmse", "mae"))
    if r2.low <= 0 or r2.value <= 0:
        verdict = "is worse than" if r2.high < 0 else "is not clearly better than"
        text = f"With an R² of {number(r2.value, 3)}, the model {verdict} always answering the mean."
        yield Finding("near-baseline", text, "regression", priority=10)
    yield from _outliers(context)
    if (bias.low > 0 or bias.high < 0) and abs(bias.value) >= 0.2 * rmse.value:
        text = f"Predictions run {'high' if bias.value > 0 else 'low'} by {number(abs(bias.value), 3)} on average."
        yield Finding("biased", text, "regression", priority=60)
    band = max(fit.bands, key=lambda band: band.mae.value)
    if band.mae.low > 1.25 * mae.high:
        text = (
            f"Errors are largest where the true value is {stretch(band.low, band.high, 3)}: "
            f"the MAE there is {number(band.mae.value, 3)}, against {number(mae.value, 3)} overall."
        )
        rows = np.flatnonzero(band.holds(table.target))
        yield Finding(
            "uneven-error",
            text,
            "regression",
            priority=70,
            rows=rows,
            examples=worst_examples(context.rows, rows),
        )
    rows = np.flatnonzero((table.predicted < fit.low) | (table.predicted > fit.high))
    if len(rows) >= max(10, len(table) / 100):  # about two would fall outside by chance, at any size
        text = (
            f"{len(rows):,} predictions ({percent(len(rows) / len(table))}) fall outside the range of the true values, "
            f"{stretch(fit.low, fit.high, 3)}."
        )
        yield Finding(
            "out-of-range",
            text,
            "regression",
            priority=150,
            rows=rows,
            examples=worst_examples(context.rows, rows),
        )


def _outliers(context: Context) -> Iterator[Finding]:
    """The fewest rows that hold half of the squared error, if they are so few as to be outliers."""
    table, sampling = context.rows, context.rows.sampling
    held = table.loss if sampling.weights is None else table.loss * sampling.weights
    most = min(len(table) // ROWS_AN_OUTLIER, MOST_OUTLIERS)
    if not (most and held.any()):
        return
    worst = np.argpartition(held, -most)[-most:]
    worst = worst[np.argsort(-held[worst], kind="stable")]
    shares = held[worst].cumsum() / held.sum()
    if shares[-1] <= 0.5:
        return
    rows = worst[: np.count_nonzero(shares <= 0.5) + 1]
    rest = np.delete(np.arange(len(table)), rows)
    without = sampling.take(rest).average(table.loss[rest]) ** 0.5
    text = (
        f"{counted(len(rows), 'row holds', 'rows hold')} {percent(float(shares[len(rows) - 1]))} of the squared error, "
        f"which can hide weak slices. The other rows have an RMSE of {number(without, 3)}."
    )
    yield Finding("outliers", text, "errors", priority=25, rows=np.sort(rows), examples=tuple(rows.tolist()))


def _row_sets(fit: Regression, context: Context) -> Iterator[RowSet]:
    for i, band in enumerate(fit.bands):
        rows = np.flatnonzero(band.holds(context.rows.target))
        title, pictured = (
            f"True value {stretch(band.low, band.high)}",
            worst_first(context.rows, rows, PICTURED),
        )
        yield RowSet(f"band-{i}", title, pictured.tolist(), band.n, rows, kind="Band")


FIT = Analysis(
    "regression",
    lambda context: regression(context.rows.predicted, context.rows.target, context.rows.sampling),
    section=Section("regression", "Fit"),
    findings=_findings,
    row_sets=_row_sets,
    tables={"bands": lambda fit, _: as_columns(fit.bands, Band)},
)
# Without a confusion matrix to stand beside, the gallery has a section of its own.
LARGEST_ERRORS = Analysis(
    "errors",
    lambda context: len(context.rows),
    section=Section("errors", "Largest errors"),
    to_json=no_keys,
    is_cheap=True,
)
