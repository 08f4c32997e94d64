"""Mid-ranks."""

import numpy as np


def ranks(values: np.ndarray) -> np.ndarray:
    """Each value's place in 0..1. Ties share the middle of their places."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((counts.cumsum() - counts / 2) / len(values))[inverse]
