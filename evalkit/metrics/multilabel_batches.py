"""A multi-label batch in main memory, as a user gives it, turned into checked masks."""

import math
from typing import NamedTuple

import numpy as np

from evalkit.errors import InputError
from evalkit.metrics.batches import Rules, checked_weights
from evalkit.metrics.labels import rows_of
from evalkit.metrics.padding import PADDING
from evalkit.metrics.score_kind import USUAL_THRESHOLDS, settled_kind


class MultilabelBatch(NamedTuple):
    """(N, K) arrays, and (N,) positive weights. They may share memory with what the user gave."""

    target: np.ndarray
    given: np.ndarray
    known: np.ndarray | None  # None if every cell is
    weight: np.ndarray | None
    scores: np.ndarray | None  # only if the rules ask for them


def read_multilabel(
    predicted: np.ndarray, target: np.ndarray, weight: np.ndarray | None, rules: Rules, kind: str | None
) -> tuple[MultilabelBatch, str | None]:
    """Check a batch. `kind` is that of the scores so far, and comes back as this batch leaves it."""
    _check_form(predicted, target)
    if predicted.ndim != 2:
        predicted, target, weight = _as_rows(predicted, target, weight, rules.class_axis or 1)
    counted = None  # the rows that do
    if weight is not None:
        weight = checked_weights(weight, target.shape[:1])
        counted = None if weight.all() else weight > 0
    truth, known = _read_target(target, counted, rules)
    given, kind = _read_decisions(predicted, known, rules, kind)
    batch = MultilabelBatch(truth, given, known, weight, predicted if rules.scores else None)
    if counted is not None:
        batch = MultilabelBatch(*(None if array is None else array[counted] for array in batch))  # type: ignore[arg-type]
    return batch, kind


def _check_form(predicted: np.ndarray, target: np.ndarray) -> None:
    is_numeric = predicted.dtype.kind in "biuf" and target.dtype.kind in "biuf"
    if predicted.shape != target.shape or not target.ndim or not is_numeric:
        raise InputError(
            "task='multilabel' takes two (N, K) arrays of numbers, with a column for each label. predicted has "
            f"{predicted.dtype} values of shape {predicted.shape}, and target {target.dtype} values of shape "
            f"{target.shape}. scikit-learn's MultiLabelBinarizer makes such columns from lists of labels."
        )


def _as_rows(
    predicted: np.ndarray, target: np.ndarray, weight: np.ndarray | None, class_axis: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """A single row, or maps with a row for each pixel, as (N, K) arrays."""
    if target.ndim == 1:
        return predicted[None], target[None], weight
    predicted, target = np.moveaxis(predicted, class_axis, -1), np.moveaxis(target, class_axis, -1)
    weight = None if weight is None else checked_weights(weight, target.shape[:-1]).ravel()
    return predicted.reshape(-1, target.shape[-1]), target.reshape(-1, target.shape[-1]), weight


def _is_0_or_1(values: np.ndarray, is_1: np.ndarray) -> bool:
    return values.dtype == bool or np.count_nonzero(values != 0) == np.count_nonzero(is_1)


def _read_target(
    target: np.ndarray, counted: np.ndarray | None, rules: Rules
) -> tuple[np.ndarray, np.ndarray | None]:
    """The true cells and the known ones."""
    truth = target if target.dtype == bool else target == 1
    if counted is None and _is_0_or_1(target, truth):
        return truth, None
    known = truth | (target == 0)
    marks = PADDING if rules.ignore_index is None else (*PADDING, rules.ignore_index)
    bad = ~known & ~np.isin(target, marks) & (target == target)
    if counted is not None:
        known, bad = known & counted[:, None], bad & counted[:, None]
    if bad.any():
        raise InputError(
            f"Expected 0 or 1 in target, or -1 or NaN where a label is unknown, got {target[bad][0]:g} in "
            f"{rows_of(bad)}. Log the labels before any smoothing, and check that predicted comes first."
        )
    return truth, known


def _read_decisions(
    predicted: np.ndarray, known: np.ndarray | None, rules: Rules, kind: str | None
) -> tuple[np.ndarray, str | None]:
    """The cells that the model gives, and the kind of its scores."""
    if known is not None and not known.any():
        return known, kind
    checked = predicted if known is None else np.where(known, predicted, predicted.flat[known.argmax()])
    if predicted.dtype.kind != "f" and rules.threshold is None and rules.score_kind is None:
        given = checked == 1
        if rules.scores or not _is_0_or_1(checked, given):
            raise InputError(
                f"Expected {'scores' if rules.scores else 'scores, or 0 and 1,'} in predicted, got "
                f"{predicted.dtype} values up to {checked.max()}. If they are scores, pass threshold."
            )
        return given, kind
    if math.isnan(checked.item(checked.argmax())):  # argmax picks a NaN if there is one
        bad = np.isnan(predicted) & (True if known is None else known)
        raise InputError(f"predicted has NaN scores in {rows_of(bad)}. Fix the model's output, or drop them.")
    if rules.threshold is not None and rules.score_kind is None:
        return checked > rules.threshold, kind
    scores = predicted if known is None else predicted[known][None]
    kind = settled_kind(scores, rules.score_kind, kind, sums_to_1=False)
    return checked > (USUAL_THRESHOLDS[kind] if rules.threshold is None else rules.threshold), kind
