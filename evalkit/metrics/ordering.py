"""Rows in the order of a small whole number, such as their class or group."""

import numpy as np


def order_by_code(codes: np.ndarray, width: int) -> np.ndarray:
    """The positions that sort (N,) `codes` in range(`width`). Equal codes keep their order.

    >>> order_by_code(np.array([2, 0, 2, 0]), 3).tolist()
    [1, 3, 0, 2]
    """
    # The narrowest integers get NumPy's radix sort.
    return np.argsort(codes.astype(np.min_scalar_type(width)), kind="stable")
