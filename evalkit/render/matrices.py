"""Confusion matrices laid out for drawing: each square's text and shade, in each of the three views."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

FULL_MATRIX = 30  # classes; beyond this, pairs and groups take the matrix's place
_ROOMY = 12  # classes; beyond this, squares are small and figures short


@dataclass(frozen=True)
class Square:
    true: int | None  # None in the row for "other"
    predicted: int | None
    count: int
    css: str  # "hit", "miss", "better", "worse", "rest" or "empty"
    texts: tuple[
        str, ...
    ]  # as a count; then, unless it is a difference, as a share of truth and of prediction
    shades: tuple[float, ...]  # 0..1, one for each text


@dataclass(frozen=True)
class Grid:
    labels: tuple[str, ...]
    positions: tuple[int | None, ...]  # each label's class; None for "other"
    rows: tuple[tuple[Square, ...], ...]  # [true][predicted]

    @property
    def dense(self) -> bool:
        return len(self.labels) > _ROOMY

    @property
    def upright(self) -> bool:
        """Whether the labels are short enough to head a column without being turned."""
        if len(self.labels) <= 5 and None not in self.positions:  # wide squares, so a label can wrap
            return all(len(label) <= 30 and max(map(len, label.split(" "))) <= 12 for label in self.labels)
        return max(map(len, self.labels)) <= (2 if self.dense else 4)


def confusion_grid(counts: ArrayLike, classes: Sequence[str], shown: Sequence[int] | None = None) -> Grid:
    """Lay out ``counts[true, predicted]``, shading the errors and leaving the diagonal plain.

    With `shown`, the counts are those of these classes, followed by a row and a column for all others.
    """
    counts = np.asarray(counts)
    labels, positions = _headings(classes, shown)
    short = len(labels) > _ROOMY or shown is not None
    by_truth = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    by_prediction = counts / np.maximum(counts.sum(0, keepdims=True), 1)
    named = len(labels) - (shown is not None)
    shades = [_shades(view, named) for view in (counts, by_truth, by_prediction)]

    def square(i: int, j: int) -> Square:
        count = int(counts[i, j])
        css = "empty" if not count else "rest" if max(i, j) == named else "miss" if i != j else "hit"
        texts = (_count(count, short), _share(by_truth[i, j], short), _share(by_prediction[i, j], short))
        return Square(positions[i], positions[j], count, css, texts, tuple(view[i][j] for view in shades))

    size = range(len(labels))
    return Grid(labels, positions, tuple(tuple(square(i, j) for j in size) for i in size))


def difference_grid(changes: ArrayLike, classes: Sequence[str], shown: Sequence[int] | None = None) -> Grid:
    """Lay out signed changes to a matrix. More on the diagonal, or less off it, is drawn as better."""
    changes = np.asarray(changes)
    labels, positions = _headings(classes, shown)
    shades = np.round(np.abs(changes) / max(np.abs(changes).max(), 1), 2).tolist()

    def square(i: int, j: int) -> Square:
        change = int(changes[i, j])
        css = "better" if (change > 0) == (i == j) else "worse"
        css = "empty" if not change else "rest" if i == j and positions[i] is None else css
        text = ("+" if change > 0 else "−") + _count(abs(change), len(labels) > _ROOMY)
        return Square(positions[i], positions[j], change, css, (text,), (shades[i][j],))

    size = range(len(labels))
    return Grid(labels, positions, tuple(tuple(square(i, j) for j in size) for i in size))


def _headings(
    classes: Sequence[str], shown: Sequence[int] | None
) -> tuple[tuple[str, ...], tuple[int | None, ...]]:
    if shown is None:
        return tuple(classes), tuple(range(len(classes)))
    return (*(classes[i] for i in shown), "all others"), (*map(int, shown), None)


def _shades(values: np.ndarray, named: int) -> list[list[float]]:
    """Shades for the errors among the `named` classes; "all others" would drown them, so it stays grey."""
    errors = np.where(np.eye(len(values), dtype=bool), 0, values)
    errors[named:] = errors[:, named:] = 0
    # A power under 1 keeps small errors visible beside one large confusion.
    return np.round((errors / (errors.max() or 1)) ** 0.7, 2).tolist()


def _count(count: int, short: bool) -> str:
    if count < (10_000 if short else 100_000):
        return str(count) if short else f"{count:,}"
    return f"{count / 1e3:.0f}k" if count < 999_500 else f"{count / 1e6:.1f}M"


def _share(share: float, short: bool) -> str:
    """A percentage without its sign, which never rounds some to none, or most to all."""
    digits = 0 if short and share >= 0.0995 else 1
    least = math.pow(10, -digits)
    if 0 < share * 100 < least:
        return f"<{least:g}"
    if share < 1 and share * 100 > 100 - least:
        return f">{100 - least:g}"
    return "100" if share == 1 else f"{share * 100:.{digits}f}"
