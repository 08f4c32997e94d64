"""Check what a user logs, and copy it into the Arrow columns of a part."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from evalkit.errors import InputError, check_length, listing
from evalkit.metrics.arrays import to_numpy
from evalkit.metrics.batches import checked_weights
from evalkit.metrics.classes import Classes, Label
from evalkit.metrics.labels import Text, arrange, as_labels, hot_positions, rows_of, winners
from evalkit.runs import layout
from evalkit.runs.arrow import from_numpy, from_strings
from evalkit.writing.multilabel import checked_rows, flag_lists

type Columns = dict[str, pa.Array]

RESERVED = ("split", "target", "predicted", "scores", "probs", "logits", "id", "image", "embedding")
_SCORE_COLUMNS = {"probs": "probs", "logits": "logits", "ranking": "scores", None: "scores"}
_THRESHOLDS = {"probs": 0.5, "logits": 0.0}


@dataclass(frozen=True)
class Problem:
    """What is being predicted. What a batch settles comes back as a new value, so a bad one changes nothing."""

    classes: Classes
    task: str | None
    score_kind: str | None
    threshold: float | None

    @classmethod
    def declared(cls, classes: Any, task: str | None, score_kind: str | None, threshold: Any) -> Problem:
        if task not in (None, "classification", "multilabel", "regression"):
            raise InputError(f"task must be 'classification', 'multilabel' or 'regression', got {task!r}.")
        if score_kind not in tuple(_SCORE_COLUMNS):
            raise InputError(f"score_kind must be 'probs', 'logits' or 'ranking', got {score_kind!r}.")
        if threshold is not None and not (isinstance(threshold, Real) and math.isfinite(threshold)):
            raise InputError(f"threshold must be a finite number, got {threshold!r:.60}.")
        if not (classes is None and score_kind is None and threshold is None):
            if task == "regression":
                raise InputError("A regression has no classes, score_kind or threshold. Leave them out.")
            task = task or "classification"
        declared = Classes(classes)
        if task == "classification" and threshold is not None and declared.fixed and len(declared) != 2:
            raise InputError(
                f"threshold is for two classes, but classes has {len(declared):,}. Leave it out."
            )
        if score_kind is None and threshold is not None and not 0 < float(threshold) < 1:
            score_kind = "logits"  # no one cuts probabilities there, and logits may all happen to lie in 0..1
        return cls(declared, task, score_kind, None if threshold is None else float(threshold))

    def outcome(self, predicted: np.ndarray, target: np.ndarray) -> tuple[Problem, Columns]:
        """The columns for the truth and the model's output."""
        problem = self._with_task(target)
        if problem.task == "regression":
            return problem, _regression(predicted, target)
        if problem.task == "multilabel":
            return problem._multilabel(predicted, target)
        one_column = predicted.size == target.size and (_is_vector(target) or _is_column(target))
        threshold = self.threshold
        if threshold is None and one_column and predicted.dtype.kind == "f" and len(self.classes) in (0, 2):
            threshold = _THRESHOLDS.get(self.score_kind or "")
        # A run has no label maps, so two matrices can only be scores beside one-hot targets.
        one_hot = True if predicted.ndim == target.ndim == 2 and target.shape[1] > 1 else None
        predicted, target, scored = arrange(predicted, target, one_hot, threshold)
        if predicted.ndim > 1 + scored:
            raise InputError(
                f"A run holds one label a row, but target has shape {target.shape}. "
                "Flatten label maps, or count them with MetricLogger."
            )
        problem, target = replace(problem, threshold=threshold)._without_hot(target)
        if not scored:
            return problem, problem._labels(target=target, predicted=predicted)
        _check_scores(predicted, infinity=predicted.shape[1] == 1 and self.score_kind == "logits")
        problem = replace(problem, classes=problem.classes.for_columns(max(predicted.shape[1], 2)))
        scores = _binary_scores(predicted[:, 0], threshold) if predicted.shape[1] == 1 else lists(predicted)
        return problem, problem._labels(target=target) | {_SCORE_COLUMNS[self.score_kind]: scores}

    def truth(self, target: np.ndarray) -> tuple[Problem, Columns]:
        """The column for rows that have no predictions."""
        problem = self._with_task(target)
        if problem.task == "regression":
            return problem, {"target": _values(target, "target")}
        if problem.task == "multilabel":
            problem, columns = problem._multilabel(np.zeros(target.shape, bool), target)
            return problem, {"target": columns["target"]}
        target = target.reshape(-1) if _is_vector(target) or _is_column(target) else target
        if target.ndim > 2:
            raise InputError(f"Expected one label a row in target, got shape {target.shape}.")
        problem, target = problem._without_hot(target)
        return problem, problem._labels(False, target=target)

    def _multilabel(self, predicted: np.ndarray, target: np.ndarray) -> tuple[Problem, Columns]:
        """Whole numbers are decisions, unless a threshold or a kind of score is declared."""
        are_scores = predicted.dtype.kind == "f" or (self.threshold, self.score_kind) != (None, None)
        predicted, target = checked_rows(predicted, target, are_scores)
        problem = replace(self, classes=self.classes.for_columns(target.shape[1]))
        if not are_scores:
            return problem, {"target": flag_lists(target), "predicted": flag_lists(predicted)}
        wide = _floats(predicted)
        wide[predicted == self.threshold] = self.threshold or 0  # as in `_binary_scores`
        return problem, {"target": flag_lists(target), _SCORE_COLUMNS[self.score_kind]: lists(wide)}

    def _with_task(self, target: np.ndarray) -> Problem:
        """Unless the task is declared, the first batch settles it: fractional targets mean a regression."""
        if self.task:
            return self
        one_column = _is_vector(target) or _is_column(target)
        fractional = one_column and target.dtype.kind == "f" and (target != np.round(target)).any()
        return replace(self, task="regression" if fractional else "classification")

    def _without_hot(self, target: np.ndarray) -> tuple[Problem, np.ndarray]:
        """One-hot rows as the labels that they stand for."""
        if target.ndim == 1:
            return self, target
        classes, positions = self.classes.for_columns(target.shape[1]), hot_positions(target)
        labels = positions if classes.by_position else np.array(classes.labels)[positions]
        return replace(self, classes=classes), labels

    def _labels(self, may_pad: bool = True, /, **given: np.ndarray) -> Columns:
        try:
            labels = {what: as_labels(values, what) for what, values in given.items()}
        except InputError as error:
            if self.classes.fixed or all(values.dtype.kind != "f" for values in given.values()):
                raise
            raise InputError(f"{error} For a regression, pass task='regression'.") from None
        if self.classes.fixed:
            return {what: self._positions(what, values, may_pad) for what, values in labels.items()}
        # Without classes there are no positions that batches and ranks agree on, so labels stay as they are.
        Classes().positions(**labels)
        return {what: _as_given(values) for what, values in labels.items()}

    def _positions(self, what: str, labels: np.ndarray | Text, may_pad: bool) -> pa.Array:
        """Labels as positions among the fixed classes. A target that is padding is stored as null."""
        if isinstance(labels, Text) or not (may_pad and what == "target" and labels.min() < 0):
            return from_numpy(self.classes.positions(**{what: labels})[0].astype(np.int32))
        is_padding = np.isin(labels, self.classes.padding)
        any_class = 0 if self.classes.by_position else self.classes.labels[0]
        (positions,) = self.classes.positions(target=np.where(is_padding, any_class, labels))
        return from_numpy(positions.astype(np.int32), is_padding)


def _is_vector(values: np.ndarray) -> bool:
    """Whether the shape is (N,), or that of a single value."""
    return values.ndim < 2


def _is_column(values: np.ndarray) -> bool:
    return values.shape[1:] == (1,)


def _check_scores(scores: np.ndarray, infinity: bool) -> None:
    """Refuse now what a report would refuse, while the user can still fix it."""
    best = winners(scores)
    infinite = np.isinf(scores[np.arange(len(scores)), best])
    if infinite.any() and not infinity:
        raise InputError(
            f"The highest score is infinite in {rows_of(infinite)} of predicted. "
            "Fix the model's output; half precision may have overflowed."
        )


def _binary_scores(scores: np.ndarray, threshold: Any) -> pa.Array:
    wide = _floats(scores)
    wide[scores == threshold] = threshold  # or a tie in half precision would be none once widened
    return from_numpy(wide)


def visible(label: Label) -> Label:
    """Blank text in quotes, since a reader of tables takes a blank for a missing value."""
    return repr(label) if isinstance(label, str) and not label.strip() else label


def _as_given(labels: np.ndarray | Text) -> pa.Array:
    if isinstance(labels, Text):
        return from_strings([str(visible(name)) for name in labels.names]).take(from_numpy(labels.codes))
    return from_numpy(labels.astype(np.int32))


def _regression(predicted: np.ndarray, target: np.ndarray) -> Columns:
    if predicted.size != target.size:
        raise InputError(
            f"predicted has shape {predicted.shape} and target {target.shape}. "
            "A regression has one value a row in each."
        )
    return {"target": _values(target, "target"), "predicted": _values(predicted, "predicted")}


def _values(values: np.ndarray, what: str) -> pa.Array:
    if values.dtype.kind not in "biuf" or math.prod(values.shape[1:]) != 1:
        raise InputError(
            f"A regression has one number a row, but {what} has {values.dtype} values of shape {values.shape}."
        )
    values = values.astype(np.float64).ravel()
    if not np.isfinite(values).all():
        raise InputError(f"{what} is NaN or infinite in {rows_of(~np.isfinite(values))}. Drop those rows.")
    return from_numpy(values)


def _floats(values: np.ndarray) -> np.ndarray:
    """A copy in the values' own precision, but at least float32, which every Parquet reader knows."""
    wide = values.dtype.kind == "f" and values.itemsize > 4
    return values.astype(np.float64 if wide else np.float32, order="C")


def lists(matrix: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(from_numpy(_floats(matrix).ravel()), matrix.shape[1])


def id_column(ids: Any, n: int) -> pa.Array:
    column = _column(to_numpy(ids), n, "ids")
    if column.null_count or column.type not in (pa.int64(), pa.string()):
        got = "missing values" if column.null_count else f"{column.type} values"
        raise InputError(f"Expected an integer or text in ids for every row, got {got}.")
    return column


def embedding_column(embeddings: Any, n: int) -> pa.Array:
    values = to_numpy(embeddings)
    values = values[None] if n == 1 and values.ndim == 1 else values
    if values.dtype.kind not in "biuf" or values.ndim < 2 or not values.size:
        raise InputError(
            f"Expected (N, D) numbers in embeddings, got {values.dtype} of shape {values.shape}."
        )
    check_length("embeddings", len(values), n)
    return lists(values.reshape(n, -1))


def weight_column(weight: Any, n: int) -> pa.Array:
    return from_numpy(checked_weights(to_numpy(weight), (n,)).copy())


def text_column(text: Any, n: int) -> pa.Array:
    values = to_numpy(text)
    column = _column(values, n, "text") if values.ndim < 2 else None
    if column is None or column.type not in (pa.string(), pa.null()):
        raise InputError(
            f"Expected a string or None in text for every row, got {values.dtype} values of shape "
            f"{values.shape}. Decode token ids first, and join a pair of sentences."
        )
    return column


def checked_group(group: Any) -> str | None:
    if group is not None and not _is_metadata_name(group):
        raise InputError(f"group must name a metadata column, such as 'patient', got {group!r:.60}.")
    return group


def context_columns(n: int, metadata: Any, weight: Any, text: Any, group: str | None) -> Columns:
    """The metadata, weights and texts of `n` rows. The column named `group` must be among them."""
    columns = {} if metadata is None else _metadata_columns(metadata, n)
    for name, given, to_column in ((layout.WEIGHT, weight, weight_column), (layout.TEXT, text, text_column)):
        if given is not None and name in columns:
            raise InputError(f"{name} is given twice, as an argument and in metadata. Leave one out.")
        if given is not None:
            columns[name] = to_column(given, n)
    if group is not None and group not in columns:
        raise InputError(
            f"The run's group is {group!r}, but this batch's metadata has "
            f"{listing(map(repr, columns)) or 'no columns'}. Give every batch metadata={{{group!r}: ...}}."
        )
    return columns


def reference_metadata(metadata: Any, n: int) -> Columns:
    columns = _metadata_columns(metadata, n)
    if taken := [name for name in columns if name in layout.REFERENCE_COLUMNS]:
        raise InputError(
            f"A reference's metadata cannot have a column named {taken[0]!r}. Give it another name."
        )
    return columns


def _is_metadata_name(name: Any) -> bool:
    return isinstance(name, str) and name.strip().lower() not in ("", *RESERVED)


def _metadata_columns(metadata: Any, n: int) -> Columns:
    """From a mapping or a DataFrame of columns, or a list of one mapping a row. A lone value fills a column."""
    if isinstance(metadata, list | tuple) and all(isinstance(row, Mapping) for row in metadata):
        names = dict.fromkeys(name for row in metadata for name in row)
        metadata = {name: [row.get(name) for row in metadata] for name in names}
    if not hasattr(metadata, "items"):
        raise InputError(f"metadata must map column names to values, got a {type(metadata).__name__}.")
    columns = {}
    for name, given in metadata.items():
        if not _is_metadata_name(name):
            raise InputError(f"metadata cannot have a column named {name!r}. Give it another name, as text.")
        if name == layout.WEIGHT:
            columns[name] = weight_column(given, n)
            continue
        values = to_numpy(given)
        columns[name] = _column(
            np.repeat(values, n) if values.ndim == 0 else values, n, f"metadata[{name!r}]"
        )
    return columns


def _column(values: np.ndarray, n: int, what: str) -> pa.Array:
    """One plain value a row, as int64, float64, booleans or text; nulls where values are missing."""
    if math.prod(values.shape[1:]) != 1:
        raise InputError(f"Expected one value a row in {what}, got shape {values.shape}.")
    values = values.ravel()
    check_length(what, len(values), n)
    if values.dtype.kind == "f":
        missing = np.isnan(values)
        return pa.nulls(n) if missing.all() else from_numpy(values.astype(np.float64), missing)
    if values.dtype.kind in "biu" and values.dtype != np.uint64:
        return from_numpy(values.astype(bool if values.dtype == bool else np.int64))
    if values.dtype.kind in "Mm":
        values = np.where(np.isnat(values), np.array(None), values.astype(str))
    items = values.tolist()
    if all(type(item) is str for item in items):
        return from_strings(items)
    try:
        return pa.array([_plain(item) for item in items])
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise InputError(
            f"Expected numbers, booleans or text in {what}, all of one kind: {error}. Convert them to text."
        ) from error


def _plain(item: Any) -> Any:
    item = item.item() if isinstance(item, np.generic) else item
    if isinstance(item, bytes | os.PathLike):
        return os.fsdecode(item)
    if type(item).__name__ in ("NoneType", "NAType", "NaTType") or (isinstance(item, float) and item != item):
        return None
    return item if isinstance(item, str | int | float) else str(item)
