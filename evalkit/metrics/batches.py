"""A batch in main memory, as a user gives it, turned into checked class positions."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from evalkit.errors import InputError
from evalkit.metrics.classes import Classes, Label
from evalkit.metrics.labels import (
    Arranged,
    Text,
    arrange,
    as_labels,
    could_be_multilabel,
    has_nan,
    hot_positions,
    is_hot,
    rows_of,
    winners,
)
from evalkit.metrics.score_kind import KINDS


@dataclass(frozen=True)
class Rules:
    """How to read a batch. `MetricLogger` documents each field."""

    one_hot: bool | None = None
    threshold: float | None = None
    ignore_index: Label | None = None
    class_axis: int | None = None
    task: str | None = None
    scores: bool = False
    score_kind: str | None = None

    @classmethod
    def checked(
        cls,
        one_hot: Any,
        threshold: Any,
        ignore_index: Any,
        class_axis: Any = None,
        task: Any = None,
        scores: Any = False,
        score_kind: Any = None,
    ) -> Rules:
        """Rules of plain Python values, from whatever a user passed."""
        if task not in (None, "classification", "multilabel"):
            raise InputError(f"task must be 'classification', 'multilabel' or None, got {task!r:.60}.")
        if not isinstance(scores, bool | np.bool_):
            raise InputError(f"scores must be True or False, got {scores!r:.60}. Pass the scores to log.")
        if score_kind not in (None, *KINDS):
            raise InputError(f"score_kind must be 'probs', 'logits' or 'ranking', got {score_kind!r:.60}.")
        if one_hot not in (None, True, False):
            raise InputError(f"one_hot must be True, False or None, got {one_hot!r}.")
        if threshold is not None and not (isinstance(threshold, Real) and math.isfinite(threshold)):
            raise InputError(f"threshold must be a finite number or None, got {threshold!r}.")
        if threshold is not None and one_hot is not None and not one_hot:
            raise InputError("threshold is for scores, but one_hot=False says that predicted holds labels.")
        if not isinstance(ignore_index, Integral | str | None):
            raise InputError(f"ignore_index must be one label or None, got {ignore_index!r}.")
        if class_axis not in (None, 1, -1):
            raise InputError(f"class_axis must be 1, -1 (the last axis) or None, got {class_axis!r}.")
        rules = cls(
            None if one_hot is None else bool(one_hot),
            None if threshold is None else float(threshold),
            int(ignore_index) if isinstance(ignore_index, Integral) else ignore_index and str(ignore_index),
            None if class_axis is None else int(class_axis),
            task and str(task),
            bool(scores),
            score_kind and str(score_kind),
        )
        rules._check_together()
        return rules

    def _check_together(self) -> None:
        if self.task != "multilabel":
            if self.score_kind and not self.scores:
                raise InputError("score_kind is for the metrics of scores. Pass scores=True too.")
            if self.scores and self.one_hot is False:
                raise InputError(
                    "scores=True needs scores, but one_hot=False says that predicted holds labels."
                )
        elif self.one_hot is not None:
            raise InputError("one_hot is for one class a row. Leave it out with task='multilabel'.")
        elif isinstance(self.ignore_index, str) or self.ignore_index in (0, 1):
            raise InputError(
                "With task='multilabel', ignore_index is the value that marks an unknown cell of target, "
                f"such as 255. Got {self.ignore_index!r}."
            )
        elif self.score_kind == "ranking" and self.threshold is None:
            raise InputError("Scores that only rank need a threshold, above which a label is given.")

    def check_classes(self, classes: Classes) -> None:
        """Refuse declared classes that these rules cannot apply to."""
        if self.task == "multilabel" or not classes.fixed:
            return
        if self.threshold is not None and len(classes) != 2:
            raise InputError(
                f"threshold is for two classes, got {len(classes):,}. For several labels a row, pass "
                "task='multilabel'."
            )
        if isinstance(self.ignore_index, str) and not classes.named:
            raise InputError(f"ignore_index is the text {self.ignore_index!r}, but the classes are integers.")

    def ignored_numbers(self, classes: Classes) -> list[int]:
        """The integer labels to leave out: padding, and `ignore_index` or the position that it names."""
        ignored = classes.find(self.ignore_index) if isinstance(self.ignore_index, str) else self.ignore_index
        return classes.padding if ignored is None else [ignored, *classes.padding]


class Batch(NamedTuple):
    """(N,) positions among `classes`, and positive weights, for the rows that count."""

    classes: Classes
    target: np.ndarray
    predicted: np.ndarray
    weight: np.ndarray | None
    scores: np.ndarray | None = None  # (N, K), or (N, 1) with a threshold; only if the rules ask for them


def could_be_label_columns(predicted: Any, target: Any, classes: Classes, rules: Rules) -> bool:
    """Whether shapes and settings leave it open that two arrays or tensors have a column for each label."""
    is_alike = target.ndim == 2 and predicted.shape == target.shape and target.shape[1] > 1
    fits = len(classes) <= 2 or len(classes) == target.shape[-1]
    return is_alike and fits and rules.task is None and rules.one_hot is not False


def refuse_multilabel(predicted: Any, target: Any, classes: Classes, rules: Rules) -> bool:
    """Raise `InputError` if a batch could be multi-label rows as well as masks. True if it plainly holds maps.

    The values of tensors are not read.
    """
    if not could_be_label_columns(predicted, target, classes, rules):
        return False
    if rules.threshold is None:
        if not isinstance(predicted, np.ndarray) or not isinstance(target, np.ndarray):
            return False
        if rules.one_hot or not target.size or is_hot(target):
            return False
        if {predicted.dtype.kind, target.dtype.kind} - set("biuf") or not could_be_multilabel(
            predicted, target
        ):
            return True
    raise InputError(
        f"predicted and target, of shape {tuple(target.shape)}, could have a column for each label, or be masks "
        "or sequences in which each value is a row. Pass task='multilabel' for the first, or "
        "task='classification' for the second."
    )


def read_batch(
    predicted: np.ndarray, target: np.ndarray, weight: np.ndarray | None, classes: Classes, rules: Rules
) -> Batch | None:
    """Check a batch and find its positions; None if no row counts. An error leaves `classes` as they were.

    Rows that are ignored or weigh nothing are dropped, and their scores may be NaN.
    """
    if not predicted.size and not target.size:
        return None
    batch = arrange(predicted, target, rules.one_hot, rules.threshold)
    classes = with_columns(classes, batch)
    weight = None if weight is None else checked_weights(weight, batch.rows)
    keep = None if weight is None or weight.all() else weight > 0

    labels: dict[str, np.ndarray | Text] = {}
    positions = {}
    if batch.hot:
        positions["target"] = hot_positions(batch.target, keep)
        ignored = _equal(positions["target"], classes.find(rules.ignore_index))
    else:
        labels["target"] = as_labels(_filled(batch.target, keep), "target")
        ignored = _ignored(labels["target"], classes, rules)
    if ignored is not None and ignored.any():
        keep = ~ignored if keep is None else keep & ~ignored
    if keep is not None and not keep.any():
        return None
    if batch.scored:
        positions["predicted"] = winners(batch.predicted, rules.threshold, keep)
    else:
        labels["predicted"] = as_labels(_filled(batch.predicted, keep), "predicted")
    scores = _kept_scores(batch, keep) if rules.scores else None

    kept = {what: _kept(values, keep) for what, values in positions.items()}
    advice = " To leave out padding, pass ignore_index."
    found = classes.positions(advice, **{what: _kept(values, keep) for what, values in labels.items()})
    kept.update(zip(labels, found, strict=True))
    weight = None if weight is None else _kept(weight, keep)
    return Batch(classes, kept["target"], kept["predicted"], weight, scores)


def _kept_scores(batch: Arranged, keep: np.ndarray | None) -> np.ndarray:
    """The (N, K) scores of the rows that count."""
    if not batch.scored:
        raise InputError(
            "scores=True needs a score for each class, but predicted holds labels. Log the model's output "
            "without argmax; for one column of binary scores, pass threshold."
        )
    if batch.predicted.shape[1] > 1:
        infinite = np.isinf(batch.predicted.max(1)) & (True if keep is None else keep)
        if infinite.any():
            raise InputError(
                f"The highest score is infinite in {rows_of(infinite)} of predicted. "
                "Fix the model's output; half precision may have overflowed."
            )
    scores = np.moveaxis(batch.predicted, 1, -1)
    return scores.reshape(-1, scores.shape[-1]) if keep is None else scores[keep]


class Shortcut:
    """Reads the usual batch in the fewest NumPy calls that still check all of it.

    That is (N,) positions beside (N, K) scores, (N,) binary scores or (N,) positions. Anything else, a bad
    batch included, is left to `read_batch`.
    """

    def __init__(self, classes: Classes, rules: Rules) -> None:
        self._k, self._threshold = len(classes), rules.threshold
        # Padding fails the check of the range, so only `ignore_index` is worth a look in every batch.
        self._ignored = (
            classes.find(rules.ignore_index) if isinstance(rules.ignore_index, str) else rules.ignore_index
        )
        plain = self._k > 1 and classes.by_position
        self._scores = plain and classes.fixed and rules.threshold is None and rules.one_hot is not False
        self._binary = plain and classes.fixed and rules.threshold is not None and self._k == 2
        self._labels = plain and not rules.one_hot and not rules.scores
        self.only_needs_winners = self._scores and self._ignored is None and not rules.scores
        self._keeps_scores = rules.scores  # so every row must count, with a finite best score

    def keys(self, predicted: np.ndarray, target: np.ndarray) -> np.ndarray | None:
        """``true * k + predicted`` for the rows that count, or None."""
        if target.ndim != 1 or not 0 < len(target) <= 4096:
            return None
        floats = predicted.dtype.kind == "f"
        if floats and self._scores and predicted.shape == (len(target), self._k):
            best = predicted.argmax(1)
        elif predicted.shape == target.shape and (self._binary if floats else self._labels):
            best = predicted > self._threshold if floats else predicted
        else:
            return None
        if floats and has_nan(predicted, best):
            return None
        if self._keeps_scores and not self._are_all_scored(predicted, target, best):
            return None
        try:
            if self._ignored is not None:
                keep = target != self._ignored
                target, best = target[keep], best[keep]
            return np.ravel_multi_index((target, best), (self._k, self._k))
        except TypeError, ValueError:  # not integers, or out of range
            return None

    def _are_all_scored(self, predicted: np.ndarray, target: np.ndarray, best: np.ndarray) -> bool:
        if self._ignored is not None and (target == self._ignored).any():
            return False
        return predicted.ndim == 1 or bool(np.isfinite(predicted[np.arange(len(best)), best]).all())


def with_columns(classes: Classes, batch: Arranged) -> Classes:
    """`classes`, checked against the class axes of a batch, or fixed by them."""
    if batch.scored:
        classes = classes.for_columns(max(batch.predicted.shape[1], 2))
    return classes.for_columns(batch.target.shape[1]) if batch.hot else classes


def spread_weights(weight: Any, rows: tuple[int, ...]) -> Any:
    """An array or tensor of weights, shaped to broadcast over `rows`. One weight a picture covers its map."""
    shape = tuple(weight.shape)
    if shape == (rows[0], 1, *rows[1:]):
        return weight[:, 0]
    if shape not in (rows, rows[:1], ()):
        raise InputError(f"Expected one weight, or one a row with shape {rows}, got shape {shape}.")
    return weight.reshape(shape + (1,) * (len(rows) - len(shape)))


def numeric_weights(weight: np.ndarray) -> np.ndarray:
    """A float64 copy of `weight`, which must hold numbers."""
    if weight.dtype == object and all(isinstance(item, Real | None) for item in weight.flat):
        return weight.astype(float)  # None becomes NaN
    if weight.dtype.kind not in "biuf":
        raise InputError(f"Expected numbers in weight, got {weight.dtype} values.")
    return weight.astype(float)


def checked_weights(weight: np.ndarray, rows: tuple[int, ...]) -> np.ndarray:
    """Float64 weights of shape `rows`. One that is negative, missing or infinite is an error that names its row."""
    weight = np.broadcast_to(spread_weights(numeric_weights(weight), rows), rows)
    bad = ~((weight >= 0) & (weight < np.inf))
    if bad.any():
        raise InputError(f"Expected finite weights of 0 or more, got {weight[bad][0]} in {rows_of(bad)}.")
    return weight


def _equal(values: np.ndarray, number: int | None) -> np.ndarray | None:
    return None if number is None else values == number


def _ignored(target: np.ndarray | Text, classes: Classes, rules: Rules) -> np.ndarray | None:
    if not isinstance(target, Text):
        masks = [target == label for label in rules.ignored_numbers(classes)]
        return np.logical_or.reduce(masks) if masks else None
    position = classes.find(rules.ignore_index)
    name = rules.ignore_index if position is None else classes.labels[position]
    return target.codes == target.names.index(name) if name in target.names else None


def _filled(labels: np.ndarray, keep: np.ndarray | None) -> np.ndarray:
    """Labels with a kept one in each dropped row, so that it cannot fail a check and row numbers hold."""
    if keep is None or labels.dtype.kind not in "fO":
        return labels
    return np.where(keep, labels, labels.flat[keep.argmax()] if keep.any() else 0)


def _kept(values: Any, keep: np.ndarray | None) -> Any:
    if not isinstance(values, Text):
        return values.reshape(-1) if keep is None else values[keep]
    if keep is None:
        return Text(values.names, values.codes.reshape(-1))
    used, codes = np.unique(values.codes[keep], return_inverse=True)
    return Text([values.names[code] for code in used], codes)
