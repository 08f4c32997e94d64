"""What a batch holds: labels or scores, and which label each row has.

    predicted, target = to_numpy(predicted), to_numpy(target)
    predicted, target, scored = arrange(predicted, target, one_hot=None, threshold=None)

`evalkit.metrics.classes.Classes` then turns labels into positions.
"""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from evalkit.errors import InputError, listing

_THRESHOLD_HINT = (
    "For one column of binary scores, pass threshold (0.5 for probabilities, 0 for logits); "
    "for one score a class, put the classes on axis 1."
)
_MULTILABEL_HINT = "For several labels a row, pass task='multilabel'."
_SOFT_HINT = (
    "Soft (mixup or smoothed) targets have no one true class: pass the labels. "
    "Check too that predicted comes first and target second."
)


class Text(NamedTuple):
    """Text labels, as each row's place among the distinct `names`."""

    names: list[str]
    codes: np.ndarray


class Arranged(NamedTuple):
    """A batch with its axes in order. Labels are (N, ...), and scores (N, K, ...) where `scored`."""

    predicted: Any
    target: Any
    scored: bool

    @property
    def rows(self) -> tuple[int, ...]:
        """The shape (N, ...) of one label a row."""
        shape = tuple(self.predicted.shape)
        return shape[:1] + shape[2:] if self.scored else shape

    @property
    def hot(self) -> bool:
        """Whether the target has a class axis, and so should be one-hot."""
        return self.target.ndim > len(self.rows)


def arrange(
    predicted: Any, target: Any, one_hot: bool | None = None, threshold: float | None = None
) -> Arranged:
    """Decide whether `predicted` holds labels or scores, and give both arrays their standard axes.

    A single row gains its batch axis, and a column of labels loses its second one. One column of binary
    scores comes back as (N, 1, ...). A target that comes back with a class axis, (N, K, ...), should be
    one-hot: see `hot_positions`. Tensors work too; values are read only if `shapes_decide` is false.
    """
    shapes = f"predicted has shape {tuple(predicted.shape)} and target {tuple(target.shape)}"
    if target.ndim == 0:
        target = target[None]
        predicted = predicted[None] if predicted.ndim < 2 else predicted
    elif predicted.ndim == 0:
        predicted = predicted[None]
    elif one_hot and threshold is None and predicted.ndim == target.ndim == 1 and is_hot(target[None]):
        predicted, target = predicted[None], target[None]
    column = target.ndim > 1 and target.shape[1] == 1 and _is_column(target, predicted)
    if column:
        target = target[:, 0]

    if predicted.shape == target.shape:
        scored = not column and _alike_are_scores(predicted, target, one_hot, threshold)
        if not scored and _is_binary_score(predicted, one_hot, threshold):
            return Arranged(predicted[:, None], target, True)
    elif _without_classes(predicted) == tuple(target.shape):
        scored = predicted.shape[1] != 1 or _is_binary_score(predicted, one_hot, threshold)
        predicted = predicted if scored else predicted[:, 0]
    elif _without_classes(target) == tuple(predicted.shape):
        scored = _is_binary_score(predicted, one_hot, threshold)
        predicted = predicted[:, None] if scored else predicted
    elif predicted.ndim > 2 and predicted.shape[:-1] == target.shape:
        raise InputError(
            f"{shapes}, so the classes seem to be on the last axis. Move the class axis to axis 1, "
            "as in scores.movedim(-1, 1), or count them with MetricLogger(class_axis=-1)."
        )
    else:
        raise InputError(
            f"{shapes}. Expected N labels in target, and N labels or (N, K) scores in predicted."
        )

    if one_hot is not None and scored != one_hot:
        held = "(N, K) scores, or one column of them and a threshold" if one_hot else "one label a row"
        raise InputError(f"{shapes}, but one_hot={one_hot} says that predicted holds {held}.")
    if scored and threshold is not None and predicted.shape[1] != 1:
        raise InputError(
            f"{shapes}, but threshold is for one column of binary scores. Pass the positive class's "
            "scores alone, with an axis 1 of length 1, or leave threshold out."
        )
    return Arranged(predicted, target, scored)


def with_classes_first(predicted: Any, target: Any, weight: Any) -> tuple[Any, Any, Any]:
    """A batch of arrays or tensors whose class axis is last, with that axis moved to axis 1.

    Label maps of one shape have no class axis. They and their weights all move alike, which changes no count.
    """
    ndim = max(predicted.ndim, target.ndim)
    if predicted.ndim > target.ndim and predicted.shape[:-1] != target.shape:
        raise InputError(
            f"predicted has shape {tuple(predicted.shape)} and target {tuple(target.shape)}, but class_axis=-1 "
            "says that the classes are on the last axis. If they are on axis 1, pass class_axis=1."
        )

    def moved(array: Any) -> Any:
        if array is None or array.ndim != ndim:
            return array
        return np.moveaxis(array, -1, 1) if isinstance(array, np.ndarray) else array.movedim(-1, 1)

    return moved(predicted), moved(target), moved(weight)


def has_classes_on_axis_1(predicted: Any, target: Any) -> bool:
    """Whether the shapes show (N, K, ...) scores. Raises `InputError` if (N, ..., K) fits them as well."""
    target_shape = tuple(target.shape)
    fits = _without_classes(predicted) == target_shape
    if fits and predicted.shape[:-1] == target_shape and predicted.shape[1] > 1:
        raise InputError(
            f"predicted has shape {tuple(predicted.shape)} and target {target_shape}, so the classes could be "
            "on axis 1 or on the last. Pass class_axis=1 to MetricLogger for (N, K, ...) scores, or "
            "class_axis=-1 for (N, ..., K)."
        )
    return fits and predicted.shape[1] > 1


def shapes_decide(predicted: Any, target: Any, one_hot: bool | None, threshold: float | None) -> bool:
    """Whether `arrange` can tell labels from scores without reading any value."""
    if one_hot and threshold is None and predicted.ndim == target.ndim == 1:
        return False
    return one_hot is not None or predicted.shape != target.shape or target.ndim < 2 or target.shape[1] == 1


def _without_classes(array: Any) -> tuple[int, ...] | None:
    return (array.shape[0], *array.shape[2:]) if array.ndim > 1 else None


def _is_column(target: Any, predicted: Any) -> bool:
    """Whether the target's axis 1, of length 1, is spare, rather than a row of a label map."""
    return predicted.ndim <= target.ndim or predicted.shape[2:] != target.shape[1:]


def is_float(array: Any) -> bool:
    """Whether an array or a tensor holds floating-point numbers."""
    return array.dtype.kind == "f" if isinstance(array, np.ndarray) else array.is_floating_point()


def _is_binary_score(predicted: Any, one_hot: bool | None, threshold: float | None) -> bool:
    return threshold is not None and (is_float(predicted) if one_hot is None else one_hot)


def _alike_are_scores(predicted: Any, target: Any, one_hot: bool | None, threshold: float | None) -> bool:
    """For arrays of one shape: whether they are scores beside one-hot targets, rather than label maps."""
    if predicted.ndim < 2:
        return False
    if one_hot is not None:
        return one_hot and threshold is None
    if not is_hot(target):
        return False
    if not is_float(predicted) and is_hot(predicted):
        raise InputError(
            f"predicted and target, of shape {predicted.shape}, could both be one-hot rows or maps of the "
            f"labels 0 and 1. Pass one_hot=True or one_hot=False to say which. {_MULTILABEL_HINT}"
        )
    return is_float(predicted)


def not_hot(rows: Any) -> Any:
    """Which of (N, K, ...) rows are anything but a single 1 among zeros: (N, ...). Tensors work too."""
    return ((rows == 1).sum(1) != 1) | ((rows != 0).sum(1) != 1)


def could_be_multilabel(predicted: Any, target: Any) -> Any:
    """Whether numbers could be scores or 0/1 decisions, beside targets of 0, 1 or unknown. Tensors work too."""

    def holds_flags(values: Any) -> Any:
        return ((values == 0) | (values == 1) | (values < 0) | (values != values)).all()

    return holds_flags(target) if is_float(predicted) else holds_flags(target) & holds_flags(predicted)


def is_hot(rows: np.ndarray) -> bool:
    """Whether every one of (N, K, ...) rows is one-hot."""
    # Label maps nearly always fail on their first row, which saves reading the rest.
    return rows.dtype.kind in "biuf" and not not_hot(rows[:1]).any() and not not_hot(rows).any()


def hot_positions(target: np.ndarray, keep: np.ndarray | None = None) -> np.ndarray:
    """The position of the 1 in each of (N, K, ...) one-hot targets: (N, ...). Checks the rows to `keep`."""
    if target.dtype.kind not in "biuf":
        raise InputError(
            f"target has shape {target.shape}, so expected one-hot rows, got {target.dtype} values."
        )
    bad = not_hot(target) & (True if keep is None else keep)
    if bad.any():
        raise InputError(
            f"Expected one-hot targets, a single 1 among zeros, but not so in {rows_of(bad)}. "
            f"{_MULTILABEL_HINT} {_SOFT_HINT}"
        )
    return target.argmax(1)


def winners(scores: np.ndarray, threshold: float | None = None, keep: np.ndarray | None = None) -> np.ndarray:
    """The winning position in each of (N, K, ...) scores: (N, ...). On a tie the lowest wins.

    One column wins position 1 where it is above `threshold`. NaN is an error in the rows to `keep`.
    """
    if scores.dtype.kind not in "biuf":
        raise InputError(
            f"predicted has shape {scores.shape}, so expected scores, got {scores.dtype} values."
        )
    best = scores.argmax(1) if threshold is None else (scores[:, 0] > threshold).view(np.uint8)
    if scores.dtype.kind == "f" and scores.size and has_nan(scores, best):
        bad = np.isnan(scores).any(1) & (True if keep is None else keep)
        if bad.any():
            raise InputError(
                f"predicted has NaN scores in {rows_of(bad)}. Fix the model's output, or drop them."
            )
    return best


def has_nan(scores: np.ndarray, best: np.ndarray) -> bool:
    """Whether (N, K, ...) `scores` hold a NaN, given their argmax over axis 1."""
    # argmax picks the first NaN there is, so among many classes only the winners need a look.
    if scores.size > 8192 and scores.ndim == 2 and scores.shape[1] > 32:
        scores = scores[np.arange(len(best)), best]
    top = scores.item(scores.argmax()) if scores.size <= 8192 else scores.max()
    return top != top


def rows_of(bad: np.ndarray) -> str:
    """Name the rows of a batch in which a (N, ...) mask is set: ``"rows 0, 3"``."""
    rows = np.flatnonzero(bad.reshape(len(bad), -1).any(1))
    return f"row{'s' * (len(rows) > 1)} {listing(rows, len(rows))}"


def as_labels(values: np.ndarray, what: str) -> np.ndarray | Text:
    """Check (N, ...) labels, named `what` in messages. Gives integers, booleans or `Text`, of that shape.

    Whole floats become integers. Fractions, missing values and a mix of text and numbers are errors.
    """
    kind = values.dtype.kind
    if kind in "biu":
        return values
    if kind == "f":
        return _whole(values, what)
    if kind == "U" and values.size > 4096:
        return _from_fixed_width(values, what)
    if kind in "USTO":
        return _from_objects(values, what)
    raise InputError(f"Expected integer, boolean or text labels in {what}, got {values.dtype} values.")


def _whole(values: np.ndarray, what: str) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64)
    bad = whole != values
    if not bad.any():
        return whole
    if not np.isfinite(values).all():
        raise InputError(
            f"{what} is NaN or infinite in {rows_of(~np.isfinite(values))}. Drop or label those rows."
        )
    raise InputError(
        f"Expected labels in {what}, got fractional values such as {values[bad][0]:g} in {rows_of(bad)}. "
        + (_THRESHOLD_HINT if what == "predicted" else _SOFT_HINT)
    )


def _from_fixed_width(values: np.ndarray, what: str) -> Text:
    """Number a large NumPy text array without making a Python string of every row.

    It factorises: rows are hashed into buckets, and one representative of each bucket is kept. A row that
    differs from its bucket's representative is kept too, so a collision costs time and nothing else.
    """
    flat = np.ascontiguousarray(values).reshape(-1)
    letters = flat.view(np.uint32).reshape(len(flat), -1)
    multipliers = np.random.default_rng(0).integers(2**32, size=letters.shape[1], dtype=np.uint32) | 1
    buckets = (np.einsum("ij,j->i", letters, multipliers) >> 12).astype(np.intp)
    rows, row_of_bucket = np.arange(len(flat)), np.empty(1 << 20, np.intp)
    row_of_bucket[buckets] = rows
    representative = row_of_bucket[buckets]
    for start in range(0, len(flat), 8192):  # in blocks that stay in the cache
        block = slice(start, start + 8192)
        differs = letters[block] != letters.take(representative[block], axis=0)
        if differs.any():
            np.copyto(representative[block], rows[block], where=differs.any(1))
    kept = np.flatnonzero(representative == rows)
    codes = rows  # reuses the memory
    names, codes[kept] = _numbered(flat[kept], what)
    return Text(names, codes[representative].reshape(values.shape))


class _Numbering(dict):
    def __missing__(self, label: object) -> int:
        self[label] = code = len(self)
        return code


def _numbered(values: np.ndarray, what: str) -> tuple[list[Any], np.ndarray]:
    """The distinct values as they first come, and each one's place among them."""
    numbering = _Numbering()
    try:
        codes = np.fromiter(map(numbering.__getitem__, values.ravel().tolist()), np.intp, values.size)
    except TypeError as error:
        raise InputError(f"Expected one label a row in {what}, got lists or arrays. Stack them.") from error
    return list(numbering), codes.reshape(values.shape)


def _from_objects(values: np.ndarray, what: str) -> np.ndarray | Text:
    names, codes = _numbered(values, what)
    is_text = np.array([isinstance(name, str | bytes) for name in names], bool)
    if is_text.all():
        return Text(
            [name.decode() if isinstance(name, bytes) else str.__str__(name) for name in names], codes
        )
    is_number = np.array([isinstance(name, Real | np.bool_) and name == name for name in names])
    if is_number.all():
        return as_labels(np.array(names, None if max(names) < 2**63 else float)[codes], what)
    odd = ~is_text & ~is_number
    if odd.any():
        raise InputError(
            f"Expected integer, boolean or text labels in {what}, got {names[odd.argmax()]!r:.60} in "
            f"{rows_of(odd[codes])}. Drop or label the rows that have none."
        )
    raise InputError(
        f"{what} mixes text, such as {names[is_text.argmax()]!r}, and numbers, such as "
        f"{names[is_number.argmax()]!r}. Convert them to one type."
    )
