"""Whether a count of mistakes is more than chance explains."""

import math

import numpy as np

ALPHA = 0.05


def beyond_chance(count: np.ndarray, n: np.ndarray, rate: float, tests: float) -> np.ndarray:
    """Whether `count` in `n` draws at `rate` is too many for luck, as one of that many `tests`.

    The bound on the tail (Hoeffding 1963) holds with or without replacement, and at any size.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        above = np.where(count > 0, count * np.log(count / (n * rate)), 0)
        below = np.where(count < n, (n - count) * np.log((n - count) / (n * (1 - rate))), 0)
    return (count > n * rate) & (above + below > math.log(tests / ALPHA))


def weak_classes(missed: np.ndarray, support: np.ndarray) -> np.ndarray:
    """A mask of the classes whose rows are missed more often than the overall error rate explains."""
    return beyond_chance(missed, support, missed.sum() / support.sum(), int(np.count_nonzero(support)))
