"""The change in macro ROC AUC, with the paired variance of DeLong, DeLong and Clarke-Pearson (1988).

A class's AUC is a mean over pairs of one positive and one negative row, so each row has a part in it:
the pairs that it loses. The variance of a change is that of the changes in those parts, class by class.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from evalkit.metrics.estimate import Estimate
from evalkit.metrics.intervals import student
from evalkit.metrics.ranking import FEWEST, Positives
from evalkit.metrics.scores import Keys

FEWEST_ROWS = 10  # in every class that has any; a smaller class's spread is mostly unseen


@dataclass(frozen=True)
class DeLongComponents:
    """Pairs in which the negative row outscores the positive one, a tie counting half. Blocks of rows add up."""

    negative: list[np.ndarray]  # by each row as a negative, as a share of each class's pairs, summed
    positive: np.ndarray  # by each of the `Positives`, in pairs

    def __add__(self, other: DeLongComponents) -> DeLongComponents:
        return DeLongComponents(self.negative + other.negative, self.positive + other.positive)

    def per_row(self, key: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Each row's part in what the classes' AUCs fall short of 1, given its `key` for its true class."""
        positive = np.empty(len(key))
        positive[np.lexsort((key, target))] = self.positive
        sizes = np.bincount(target)[target]
        return np.concatenate(self.negative) + positive / (sizes * (len(key) - sizes))


def delong_components(
    block: np.ndarray, target: np.ndarray, positives: Positives, keys: Keys
) -> DeLongComponents:
    """Those of the rows in one block of scores. At least two classes must have rows."""
    n = len(positives.keys)
    columns = np.array(keys.of(block).T, positives.keys.dtype, order="C")
    negative, positive = np.zeros(len(block)), np.zeros(n)
    for k, (start, stop) in enumerate(pairwise(positives.bounds.tolist())):
        if stop > start:
            own = positives.keys[start:stop]
            rows = np.flatnonzero((columns[k] >= own[0]) & (target != k))  # few, for a decent model
            under, no_higher = (own.searchsorted(columns[k, rows], side) for side in ("left", "right"))
            negative[rows] += (under + no_higher) / (2 * len(own) * (n - len(own)))
            reached = np.bincount(np.concatenate([under, no_higher]), minlength=len(own) + 1)
            positive[start:stop] = len(rows) - reached[:-1].cumsum() / 2
    return DeLongComponents([negative], positive)


def auc_change(value: float, target: np.ndarray, base: np.ndarray, new: np.ndarray) -> Estimate:
    """An interval around the change `value`, from each row's `per_row` part under the two models.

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
    # Near an AUC of 1 a few rows carry the variance, and only they count as degrees of freedom.
    carrying = round(parts.sum() ** 2 / (parts**2).sum())
    reach = student(carrying) * math.sqrt(parts.sum())
    return Estimate(value, value - reach, value + reach)
