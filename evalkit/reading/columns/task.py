"""Classification or regression? Declared, or plain from the values; otherwise the user is asked."""

import numpy as np
import pyarrow as pa

from evalkit.errors import Advice, InputError
from evalkit.reading import headers, limits
from evalkit.reading.columns import binary
from evalkit.reading.columns.roles import Roles
from evalkit.reading.headers import Rank
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables.table import Table, is_fractional
from evalkit.runs import arrow
from evalkit.runs.run import LabelKind

_REGRESSION = Advice(task="regression")
_EITHER = [Advice(task="classification"), _REGRESSION]
_SAMPLE = 100_000  # rows


def decide_task(table: Table, roles: Roles, options: ReadOptions, has_classes: bool) -> LabelKind:
    """Also moves a prediction column that holds one binary score to `roles.score`."""
    if options.task == "regression":
        return _regression(table, roles)
    hints = (options.task, options.score_kind, options.positive, options.threshold, roles.scores)
    is_declared = has_classes or bool(options.free_text) or any(hint is not None for hint in hints)
    target = _values(table, roles.target, lenient=is_declared)
    predicted = None if roles.predicted is None else _values(table, roles.predicted, is_declared)
    if target is not None and is_fractional(target):
        if is_declared:
            _check_few_fractions(target, roles)
            return "classification"
        if predicted is not None:
            _check_not_ratings(target, predicted, roles, options)
        elif roles.score is not None and headers.rank(roles.score) > Rank.PLAIN:
            roles.score = None  # credit_score is no prediction
        return _regression(table, roles)
    if predicted is not None and is_fractional(predicted):
        return _beside_fractions(table, roles, target, predicted, is_declared)
    if target is not None and predicted is not None and not is_declared and roles.confidence is None:
        _check_not_measurements(target, predicted, roles)
    return "classification"


def _check_few_fractions(target: np.ndarray, roles: Roles) -> None:
    levels = len(np.unique(target))
    if levels > limits.FRACTIONAL_CLASSES:
        raise InputError(
            t"{levels:,} different fractions in {roles.target} is over the limit of "
            t"{limits.FRACTIONAL_CLASSES:,}. For measurements, use {_REGRESSION}; for classes, name the "
            t"labels with --target."
        )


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


def _regression(table: Table, roles: Roles) -> LabelKind:
    if roles.predicted is None and roles.scores is None:
        roles.predicted, roles.score = roles.score, None
    if roles.predicted is None:
        raise InputError(
            f"regression needs one predicted value a row. Name it with --predicted. {table.listed()}"
        )
    roles.used -= {roles.score, roles.confidence}
    roles.scores = roles.score = roles.confidence = None
    return "regression"


def _check_not_ratings(target: np.ndarray, predicted: np.ndarray, roles: Roles, options: ReadOptions) -> None:
    """Ratings such as 1.5 and 2.5 that often agree exactly are not plainly measurements, nor are 0 and 1."""
    if len(target) >= 20 and predicted.min() == 0 and predicted.max() == 1 and not is_fractional(predicted):
        problem = f"{roles.target} holds fractions, but {roles.predicted} only 0 and 1."
        swapped: Advice | str = "--target and --predicted"
        if binary.in_unit(target) and options.truth is None:
            swapped = Advice(target=roles.predicted, predicted=roles.target)
        raise InputError(
            t"{problem} If the columns are mixed up, name them with {swapped}; for measurements, use {_REGRESSION}."
        )
    if len(target) < 4 or np.mean(target == predicted) < 0.3:
        return
    levels = np.unique(np.concatenate([target, predicted]))
    if len(levels) <= min(50, len(target) - 1):
        raise InputError(
            t"{roles.target} and {roles.predicted} share {len(levels)} values, some of them fractions, so "
            t"they could be classes or measurements. Say which with {_EITHER}."
        )


def _beside_fractions(
    table: Table, roles: Roles, target: np.ndarray | None, predicted: np.ndarray, is_declared: bool
) -> LabelKind:
    """Whole or text targets beside fractional predictions: a binary score, or regression on counts."""
    levels = set() if target is None else set(np.unique(target[~np.isnan(target)])[:5].tolist())
    is_binary = (
        target is None or len(levels) <= 2 or levels <= {-100, 0, 1} or (levels == {-1, 0, 1} and is_declared)
    )
    is_unit = binary.in_unit(predicted)
    if target is None and not is_unit and not is_declared and table.holds_numbers(roles.target):
        table.numbers(roles.target)  # names the word among the measurements
    if is_binary and (is_unit or is_declared or target is None):
        roles.used -= {roles.score}
        roles.score, roles.predicted = roles.predicted, None
        roles.is_score_declared = True
        return "classification"
    if is_declared or (is_unit and not is_binary):
        raise InputError(
            t"{roles.predicted} holds fractions, but {roles.target} has more than two classes. Give a label "
            t"a row, or a score for every class; for measurements, use {_REGRESSION}."
        )
    if is_binary and levels <= {-1, 0, 1, 2}:
        positive = {"positive": "2"} if 2 in levels else {}
        kinds = [Advice(score_kind=kind, **positive) for kind in ("logits", "ranking")]
        raise InputError(
            t"{roles.target} holds a few whole numbers and {roles.predicted} holds fractions. If these are "
            t"one score for two classes, use {kinds}; if they are measurements, {_REGRESSION}."
        )
    return _regression(table, roles)


def _check_not_measurements(target: np.ndarray, predicted: np.ndarray, roles: Roles) -> None:
    """Whole numbers that seldom agree but lie close, or that hardly ever recur, are not plainly classes."""
    rows = arrow.spread_rows(len(target), _SAMPLE)
    pairs = np.stack([target[rows], predicted[rows]]).astype(np.float64)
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
            t"{roles.target} and {roles.predicted} hold {levels:,} or more different whole numbers that "
            t"seldom agree, so they could be classes, or measurements such as ages. Say which with {_EITHER}."
        )
