"""Slices are tested on squared errors, which nobody can read: outputs give their root, in the target's units."""

import math
from typing import overload

from evalkit.metrics.estimate import Estimate

_ROOTS = {"mse": "rmse"}


def readable_metric(name: str) -> str:
    """The metric in which outputs give an error that was measured as the metric `name`."""
    return _ROOTS.get(name, name)


@overload
def readable(error: float, name: str) -> float: ...
@overload
def readable(error: Estimate, name: str) -> Estimate: ...
def readable(error: float | Estimate, name: str) -> float | Estimate:
    """An error that was measured as the metric `name`, in `readable_metric`.

    >>> readable(9.0, "mse"), readable(0.25, "error_rate")
    (3.0, 0.25)
    """
    if name not in _ROOTS:
        return error
    if isinstance(error, Estimate):
        return Estimate(*map(math.sqrt, (error.value, error.low, error.high)))
    return math.sqrt(error)
