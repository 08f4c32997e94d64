"""Where along the target's range a regression goes wrong."""

import numpy as np

from evalkit.analysis.results import Band, Regression
from evalkit.metrics.intervals import mean

BANDS = 10
ROWS_A_BAND = 20
GRID = 60


def regression(predicted: np.ndarray, target: np.ndarray) -> Regression:
    """Error in bands of about equal size, predictions out of range, and the density of true against predicted."""
    low, high = float(target.min()), float(target.max())
    start, stop = min(low, float(predicted.min())), max(high, float(predicted.max()))
    extent = (start, stop) if stop > start else (start - max(abs(start), 1) / 2, stop + max(abs(stop), 1) / 2)
    true, guessed = (_squares(values, *extent) for values in (target, predicted))
    counts = np.bincount(true * GRID + guessed)
    return Regression(
        low=low,
        high=high,
        below=int(np.count_nonzero(predicted < low)),
        above=int(np.count_nonzero(predicted > high)),
        bands=_bands(predicted - target, target),
        extent=extent,
        grid=GRID,
        density=tuple((*divmod(key, GRID), int(counts[key])) for key in np.flatnonzero(counts).tolist()),
    )


def _squares(values: np.ndarray, start: float, stop: float) -> np.ndarray:
    return np.minimum(((values - start) / (stop - start) * GRID).astype(np.int16), GRID - 1)


def _bands(error: np.ndarray, target: np.ndarray) -> tuple[Band, ...]:
    count = min(BANDS, max(len(target) // ROWS_A_BAND, 1))
    edges = np.sort(target)[len(target) * np.arange(1, count) // count]
    index = edges.searchsorted(target, side="right").astype(np.int8)
    bands = []
    for band in np.flatnonzero(np.bincount(index)):
        inside = np.flatnonzero(index == band)
        values, errors = target[inside], error[inside]
        span = float(values.min()), float(values.max())
        bands.append(Band(*span, len(inside), mean(np.abs(errors), floor=0), mean(errors)))
    return tuple(bands)
