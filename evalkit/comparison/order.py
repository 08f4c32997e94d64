"""Whether two runs without ids really have their rows in the same order.

Equal labels show it only when they are shuffled. In files sorted by class they agree in any order.
"""

import math

import numpy as np
import pyarrow as pa

from evalkit.errors import Advice, InputError
from evalkit.metrics.rows import PairedRows
from evalkit.runs import arrow
from evalkit.runs.run import Rows, Run

FEWEST_ROWS = 30  # under this nothing could confirm an order, and a person can see it at a glance
FEWEST_CHANGES = 10  # from one row to the next, for a column to stand for an order
LEAST_Z = 4.0
PICTURES = 16  # compared


def confirm_order(pair: PairedRows, base: Run, new: Run) -> None:
    """Raise `InputError` unless the labels, another column or the models' errors bear out pairing by position."""
    target = pair.base.target
    if len(target) < FEWEST_ROWS or _is_shuffled(target):
        return
    same_label = target[1:] == target[:-1]
    ours, theirs = base.rows, new.rows
    if (
        _errors_go_together(pair, same_label)
        or _share_a_column(ours, theirs, same_label)
        or _share_pictures(ours, theirs)
    ):
        return
    raise InputError(
        t"{base.name} and {new.name} cannot be paired row by row: they have no ids in "
        t"common, their rows are sorted by label, and nothing else shows that the order is the same. Give both "
        t"an id column or, if you know that it is the same, add {Advice(same_order=True)}."
    )


def _is_shuffled(target: np.ndarray) -> bool:
    """Whether the label changes from row to row about as often as in a random order, or many times a class."""
    sizes = np.unique(target, return_counts=True)[1]
    if len(sizes) == 1:
        return False
    expected = len(target) - np.square(sizes, dtype=float).sum() / len(target)
    changes = int(np.count_nonzero(target[1:] != target[:-1]))
    return changes >= min(float(expected) / 2, FEWEST_CHANGES * len(sizes))


def _errors_go_together(pair: PairedRows, same_label: np.ndarray) -> bool:
    """Whether the two losses rise and fall together between neighbours of one class.

    Steps are compared, since the losses themselves also agree when each file is sorted by its own confidence.
    """
    ours, theirs = (np.diff(np.sqrt(loss, dtype=float))[same_label] for loss in pair.loss)
    if not (ours.any() and theirs.any()) or np.array_equal(ours, theirs):
        return True  # no order would give other figures
    correlation = ours @ theirs / (np.linalg.norm(ours) * np.linalg.norm(theirs))
    return bool(
        correlation * math.sqrt(len(ours) / 1.5) > LEAST_Z
    )  # steps overlap, which adds half the variance


def _share_a_column(ours: Rows, theirs: Rows, same_label: np.ndarray) -> bool:
    pairs = [
        (ours.text, theirs.text),
        *((column, theirs.metadata.get(name)) for name, column in ours.metadata.items()),
    ]
    return any(
        a is not None and b is not None and a.equals(b) and _marks_order(a, same_label) for a, b in pairs
    )


def _marks_order(column: pa.ChunkedArray, same_label: np.ndarray) -> bool:
    """Whether a column varies within classes. A mere count of the rows does so in any order."""
    if pa.types.is_integer(column.type) and (np.diff(arrow.to_numpy(column, 0))[same_label] == 1).all():
        return False
    codes = arrow.encode(column)[1]
    return int(np.count_nonzero((codes[1:] != codes[:-1]) & same_label)) >= FEWEST_CHANGES


def _share_pictures(ours: Rows, theirs: Rows) -> bool:
    if ours.pictures is None or theirs.pictures is None:
        return False
    rows = np.linspace(0, len(ours) - 1, PICTURES).astype(int)
    pictures = ours.pictures.data_uris(rows)
    return len(set(pictures)) > PICTURES / 2 and pictures == theirs.pictures.data_uris(rows)
