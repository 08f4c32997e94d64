"""Multi-label counts, which add up across batches, and the metrics that are read off them.

A cell is one label of one row. An unknown cell is left out alone, and a row with no known cell is no row.
The averages follow scikit-learn: a label or a row whose own figure is 0/0 counts as 0. A label with no known
cell is left out of them, and an average that is itself 0/0 is NaN.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evalkit.metrics.rates import Arrays, ratio


class Outcomes(NamedTuple):
    """Cells by outcome: (K,) sums for each label, or (N,) counts for each row. Leading axes are allowed."""

    hits: np.ndarray  # true and given
    support: np.ndarray  # true
    given: np.ndarray
    known: np.ndarray

    @classmethod
    def of_cells(cls, target: np.ndarray, predicted: np.ndarray, known: np.ndarray | None = None) -> Outcomes:
        """(N, K) boolean masks, from (N, K) booleans. Without `known`, every cell is known."""
        if known is None:
            known = np.broadcast_to(True, target.shape)
        else:
            target, predicted = target & known, predicted & known
        return cls(target & predicted, target, predicted, known)

    def by_label(self, weight: np.ndarray | None = None) -> Outcomes:
        """(K,) sums of (N, K) masks: int64, or float64 with (N,) weights."""
        if weight is None:
            return Outcomes(*(_count(mask, axis=0) for mask in self))
        return Outcomes(*(np.einsum("i,ij->j", weight, mask, dtype=float) for mask in self))

    def by_row(self) -> Outcomes:
        """(N,) int64 counts of (N, K) masks."""
        return Outcomes(*(_count(mask, axis=1) for mask in self))

    @property
    def wrong(self) -> np.ndarray:
        """Misses and false alarms together. For counts, not masks."""
        return (self.support - self.hits) + (self.given - self.hits)

    def shares(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each rate's part and whole. For counts, not masks."""
        negatives = self.known - self.support
        return {
            "precision": (self.hits, self.given),
            "recall": (self.hits, self.support),
            "f1": (2 * self.hits, self.support + self.given),
            "class_accuracy": (self.known - self.wrong, self.known),
            "specificity": (negatives - (self.given - self.hits), negatives),
            "iou": (self.hits, self.hits + self.wrong),
        }

    def rates(self) -> Arrays:
        """Precision, recall, f1, class_accuracy, specificity and iou of each label or row. 0/0 is NaN."""
        return {name: np.clip(ratio(part, whole), 0, 1) for name, (part, whole) in self.shares().items()}


def _count(mask: np.ndarray, axis: int) -> np.ndarray:
    if not any(mask.strides):  # one value stands for every cell
        return np.full(mask.shape[1 - axis], mask.shape[axis] * mask[:1, :1].sum())
    # The narrowest sum that cannot overflow is several times as fast as one in int64.
    narrow = np.min_scalar_type(mask.shape[axis])
    return np.einsum(mask.view(np.uint8), [0, 1], [1 - axis], dtype=narrow).astype(np.int64)


def label_averages(labels: Outcomes) -> Arrays:
    """Micro and macro precision, recall and F1, and the Hamming loss: (..., K) counts in, (...) out."""
    pooled = Outcomes(*(counts.sum(axis=-1) for counts in labels))
    micro, each = pooled.rates(), labels.rates()
    scored = np.count_nonzero(labels.known, axis=-1)
    names = ("precision", "recall", "f1")
    return {
        **{f"micro_{name}": micro[name] for name in names},
        **{f"macro_{name}": ratio(np.nansum(each[name], axis=-1), scored) for name in names},
        "hamming_loss": ratio(pooled.wrong, pooled.known),
    }


def row_values(rows: Outcomes) -> Arrays:
    """The (N,) values whose means over the rows with a known cell are `sample_f1` and `subset_accuracy`."""
    return {
        "sample_f1": ratio(2 * rows.hits, rows.support + rows.given, 0.0),
        "subset_accuracy": rows.wrong == 0,
    }


@dataclass(frozen=True, eq=False)
class MultilabelCounts:
    """All that the metrics need of some rows. Counts of different rows add with ``+``.

    >>> target = np.array([[1, 0, 1], [0, 1, 0]], bool)
    >>> counts = MultilabelCounts.of(target, np.array([[1, 0, 0], [0, 1, 0]], bool))
    >>> counts.metrics()["micro_f1"], counts.metrics()["subset_accuracy"]
    (0.8, 0.5)
    """

    labels: Outcomes  # (K,)
    n: int | float  # rows with a known cell, or their total weight
    row_sums: dict[str, float]  # of `row_values`

    @classmethod
    def of(
        cls,
        target: np.ndarray,
        predicted: np.ndarray,
        known: np.ndarray | None = None,
        weight: np.ndarray | None = None,
    ) -> MultilabelCounts:
        """Count (N, K) booleans. `known` is (N, K) booleans too, and `weight` (N,) numbers of 0 or more."""
        cells = Outcomes.of_cells(target, predicted, known)
        return cls.of_outcomes(cells.by_label(weight), cells.by_row(), weight)

    @classmethod
    def of_outcomes(cls, labels: Outcomes, rows: Outcomes, weight: np.ndarray | None) -> MultilabelCounts:
        """From the same cells' sums by label, with `weight`, and counts by row."""
        counted = rows.known > 0 if weight is None else weight * (rows.known > 0)
        sums = {name: float((counted * values).sum()) for name, values in row_values(rows).items()}
        return cls(labels, counted.sum().item(), sums)

    def __add__(self, other: MultilabelCounts) -> MultilabelCounts:
        return MultilabelCounts(
            Outcomes(*map(np.add, self.labels, other.labels, strict=True)),
            self.n + other.n,
            {name: total + other.row_sums[name] for name, total in self.row_sums.items()},
        )

    def metrics(self) -> dict[str, float]:
        """Those of `label_averages`, with `sample_f1` and `subset_accuracy`."""
        means = {name: ratio(total, self.n) for name, total in self.row_sums.items()}
        return {name: float(value) for name, value in (label_averages(self.labels) | means).items()}
