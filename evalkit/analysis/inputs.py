"""Checks on the arrays that users hand to an analysis directly."""

from typing import Any

import numpy as np

from evalkit.errors import InputError, check_length, listing
from evalkit.metrics.arrays import to_numpy
from evalkit.runs.blocks import Matrix


def numbers(name: str, values: Any, n: int | None = None) -> np.ndarray:
    """`values` as (n,) finite numbers or booleans."""
    array = to_numpy(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or not len(array):
        raise InputError(f"Expected one value an example in {name}, got the shape {array.shape}.")
    check_length(name, len(array), n or len(array))
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"Expected numbers in {name}, got values such as {array[:1].tolist()[0]!r}. "
            "Drop missing values, and give classes as positions from 0."
        )
    if array.dtype.kind == "f" and len(rows := np.flatnonzero(~np.isfinite(array))):
        raise InputError(f"{name} is NaN or infinite in rows {listing(rows, len(rows))}. Drop those rows.")
    return array


def matrix(name: str, values: Any, n: int) -> Matrix:
    """`values` as a Matrix of `n` rows."""
    if not isinstance(values, Matrix):
        array = to_numpy(values)
        if array.ndim != 2 or not array.shape[1] or array.dtype.kind not in "biuf":
            raise InputError(
                f"Expected a row of numbers an example in {name}, got {array.dtype} of shape {array.shape}."
            )
        values = Matrix.of(array)
    check_length(name, len(values), n)
    return values


def as_loss(values: Any) -> np.ndarray:
    """`values` as (N,) booleans that are true for mistakes, or else as squared errors."""
    loss = numbers("loss", values)
    if loss.dtype == bool or (loss.dtype.kind in "iu" and loss.min() >= 0 and loss.max() <= 1):
        return loss.astype(bool, copy=False)
    if loss.min() < 0:
        raise InputError(
            f"loss is negative in row {loss.argmin()}. Give `predicted != target` for a classifier, "
            "or `(predicted - target) ** 2` for a regressor."
        )
    return loss.astype(np.float64, copy=False)
