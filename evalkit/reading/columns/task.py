"""Classification or regression? Declared, or plain from the values; otherwise the user is asked."""

import numpy as np
import pyarrow as pa

from evalkit.errors import InputError
from evalkit.reading import headers, limits
from evalkit.reading.columns.roles import Roles
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables.table import Table, is_fractional
from evalkit.runs import arrow
from evalkit.runs.run import Task

_MEASURED = "For measurements, use --task regression; for classes, name the labels with --target."
_ASK = "Say which with --task classification or --task regression."


def decide_task(table: Table, roles: Roles, options: ReadOptions, has_classes: bool) -> Task:
    """Also moves a prediction column that holds one binary score to `roles.score`."""
    if options.task == "regression":
        return _regression(table, roles)
    hints = (options.task, options.score_kind, options.positive, options.threshold, roles.scores)
    is_declared = has_classes or any(hint is not None for hint in hints)
    target = _values(table, roles.target, lenient=is_declared)
    predicted = None if roles.predicted is None else _values(table, roles.predicted, is_declared)
    if target is not None and is_fractional(target):
        if is_declared:
            what = f"different fractions in {roles.target}"
            limits.hold(len(np.unique(target)), limits.FRACTIONAL_CLASSES, what, _MEASURED)
            return "classification"
        if predicted is not None:
            _refuse_few_values(target, predicted, roles)
        elif roles.score is not None and headers.claim(roles.score).rank > 1:
            roles.score = None  # credit_score is no prediction
        return _regression(table, roles)
    if predicted is not None and is_fractional(predicted):
        return _beside_fractions(table, roles, target, predicted, is_declared)
    if target is not None and predicted is not None and not is_declared and roles.confidence is None:
        _refuse_measurements(target, predicted, roles)
    return "classification"


def _values(table: Table, name: str, lenient: bool) -> np.ndarray | None:
    """A column's numbers, or None if it holds text. A stray word among fractions is an error."""
    if pa.types.is_integer(table.column(name).type) and not table.column(name).null_count:
        return arrow.to_numpy(table.column(name))
    if not table.holds_numbers(name):
        return None
    try:
        return table.numbers(name)
    except InputError:
        if table.holds_fractions(name) and not lenient:
            raise
        return None


def _regression(table: Table, roles: Roles) -> Task:
    if roles.predicted is None and roles.scores is None:
        roles.predicted, roles.score = roles.score, None
    if roles.predicted is None:
        raise InputError(
            f"regression needs one predicted value a row. Name it with --predicted. {table.listed()}"
        )
    roles.used -= {roles.score, roles.confidence}
    roles.scores = roles.score = roles.confidence = None
    return "regression"


def _refuse_few_values(target: np.ndarray, predicted: np.ndarray, roles: Roles) -> None:
    """Ratings such as 1.5 and 2.5 that often agree exactly are not plainly measurements, nor are 0 and 1."""
    if len(target) >= 20 and predicted.min() == 0 and predicted.max() == 1 and not is_fractional(predicted):
        raise InputError(
            f"{roles.target} holds fractions, but {roles.predicted} only 0 and 1. Name the columns with "
            "--target and --predicted, or for measurements, use --task regression."
        )
    if len(target) < 4 or np.mean(target == predicted) < 0.3:
        return
    levels = np.unique(np.concatenate([target, predicted]))
    if len(levels) <= min(50, len(target) - 1):
        raise InputError(
            f"{roles.target} and {roles.predicted} share {len(levels)} values, some of them fractions, so "
            f"they could be classes or measurements. {_ASK}"
        )


def _beside_fractions(
    table: Table, roles: Roles, target: np.ndarray | None, predicted: np.ndarray, is_declared: bool
) -> Task:
    """Whole or text targets beside fractional predictions: a binary score, or regression on counts."""
    levels = set() if target is None else set(np.unique(target[~np.isnan(target)])[:5].tolist())
    is_binary = (
        target is None or len(levels) <= 2 or levels <= {-100, 0, 1} or (levels == {-1, 0, 1} and is_declared)
    )
    is_unit = np.nanmin(predicted) >= -1e-3 and np.nanmax(predicted) <= 1 + 1e-3
    if target is None and not is_unit and not is_declared and table.holds_numbers(roles.target):
        table.numbers(roles.target)  # names the word among the measurements
    if is_binary and (is_unit or is_declared or target is None):
        roles.used -= {roles.score}
        roles.score, roles.predicted = roles.predicted, None
        roles.is_score_declared = True
        return "classification"
    if is_declared:
        raise InputError(
            f"{roles.predicted} holds fractions, but {roles.target} has more than two classes. Give a label "
            "a row, or a score for every class; for measurements, use --task regression."
        )
    if is_unit or (is_binary and levels <= {-1, 0, 1, 2}):
        raise InputError(
            f"{roles.target} holds a few whole numbers and {roles.predicted} holds fractions: one score for "
            "two classes, or measurements? Say which with --score-kind probs, logits or ranking, or with "
            "--task regression."
        )
    return _regression(table, roles)


def _refuse_measurements(target: np.ndarray, predicted: np.ndarray, roles: Roles) -> None:
    """Whole numbers that seldom agree but lie close, or that hardly ever recur, are not plainly classes."""
    step = max(len(target) // 100_000, 1)
    pairs = np.stack([target[::step], predicted[::step]]).astype(np.float64)
    true, guessed = pairs[:, np.isfinite(pairs).all(axis=0)]
    levels = len(np.unique(true))
    is_called_class = headers.says(roles.target, "CLASS") and levels <= len(true) / 2
    if len(true) < 3 or np.mean(true == guessed) >= 0.5 or is_called_class:
        return
    with np.errstate(all="ignore"):
        is_close = np.corrcoef(true, guessed)[0, 1] > 0.6
    is_sparse = np.ptp(true) > 10 * levels
    if (is_close and (levels > 20 or is_sparse)) or levels > max(0.8 * len(true), 50):
        raise InputError(
            f"{roles.target} and {roles.predicted} hold {levels:,} or more different whole numbers that "
            f"seldom agree, so they could be classes, or measurements such as ages. {_ASK}"
        )
