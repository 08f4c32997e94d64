"""Slices are tested on squared errors, which nobody can read: outputs give their root, in the target's units."""

import math

from evalkit.metrics.estimate import Estimate

_ROOTS = {"mse": "rmse"}


def readable_metric(name: str) -> str:
    """The metric in which outputs give an error that was measured as the metric `name`."""
    return _ROOTS.get(name, name)


def readable[Figure: (float, Estimate)](error: Figure, name: str) -> Figure:
    """An error that was measured as the metric `name`, in `readable_metric`.

    >>> readable(9.0, "mse"), readable(0.25, "error_rate")
    (3.0, 0.25)
    """
    if name not in _ROOTS:
        return error
    if isinstance(error, Estimate):
        return Estimate(*map(math.sqrt, (error.value, error.low, error.high)))
    return math.sqrt(error)
