"""The change in macro ROC AUC, with the paired variance of DeLong, DeLong and Clarke-Pearson (1988).

A class's AUC is a mean over pairs of one positive and one negative row, so each row has a part in it:
the pairs that it loses. The variance of a change is that of the changes in those parts, class by class.
"""

import math
from itertools import pairwise

import numpy as np

from evalkit.metrics.intervals import Estimate, student
from evalkit.metrics.ranking import FEWEST, Positives
from evalkit.metrics.scores import Keys

FEWEST_ROWS = 10  # in every class that has any; a smaller class's spread is mostly unseen


def as_negative(block: np.ndarray, target: np.ndarray, positives: Positives, keys: Keys) -> list[np.ndarray]:
    """What each row of the block costs the other classes' AUCs, by outscoring their rows. A tie is half."""
    columns = np.array(keys.of(block).T, positives.keys.dtype, order="C")
    cost = np.zeros(len(block))
    for k, (start, stop) in enumerate(pairwise(positives.bounds.tolist())):
        if stop > start:
            own = positives.keys[start:stop]
            rows = np.flatnonzero((columns[k] >= own[0]) & (target != k))
            passed = own.searchsorted(columns[k, rows]) + own.searchsorted(columns[k, rows], side="right")
            cost[rows] += passed / (2 * len(own) * (len(positives.keys) - len(own)))
    return [cost]


def as_positive(key: np.ndarray, target: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """What each row costs its own class's AUC, given `ranking.count_negatives` over all rows."""
    wins = np.empty(len(key))
    wins[np.lexsort((key, target))] = counts.sum(axis=0) / 2
    sizes = np.bincount(target)[target]
    return (1 - wins / (len(key) - sizes)) / sizes


def auc_change(value: float, target: np.ndarray, base: np.ndarray, new: np.ndarray) -> Estimate:
    """An interval around the change `value`, from each row's total cost under the two models.

    There is none when a class is tiny, or when only a handful of rows changed their part.
    """
    _, classes, sizes = np.unique(target, return_inverse=True, return_counts=True)
    if len(sizes) < 2 or sizes.min() < FEWEST_ROWS or np.count_nonzero(base != new) < FEWEST:
        return Estimate(value)
    moved = (base - new) / len(sizes)
    moved -= (np.bincount(classes, moved) / sizes)[classes]
    parts = moved**2 * (sizes / (sizes - 1))[classes]
    if not parts.any():
        return Estimate(value)
    reach = student(len(target) - len(sizes)) * math.sqrt(parts.sum())
    return Estimate(value, value - reach, value + reach)
