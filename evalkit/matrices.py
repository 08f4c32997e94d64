"""Confusion matrices laid out for any medium: which classes are shown, and each square's text and shade."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
from numpy.typing import ArrayLike

from evalkit.formatting import percent
from evalkit.metrics import rates
from evalkit.metrics.counts import Cells

FULL_MATRIX = 30  # classes; beyond this, pairs and groups take the matrix's place
MOST_PARENTS = 60  # at the top of a hierarchy, for its matrix to be drawn
_OUTCOMES = {True: "hit", False: "miss"}
_SHORT_LABEL = 10  # characters, which even a phone has room for
_ROOMY = 12  # classes; beyond this, squares are small and figures short


@dataclass(frozen=True)
class Square:
    true: int | None  # None in the row for "other"
    predicted: int | None
    count: int
    css: str  # "hit", "miss", "better", "worse", "rest" or "empty"
    texts: tuple[
        str, ...
    ]  # a count; then, but for a difference, its share of the truth and of the prediction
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
    def label_parts(self) -> list[tuple[str, str]]:
        """Each label as the words that it starts with in common with another, and the rest, which tells it apart."""
        return [_split_label(label, self.labels) for label in self.labels]

    def shortened_labels(self, most: int) -> list[str]:
        """The labels in at most `most` characters each, cut where they are alike."""
        labels = []
        for shared, rest in self.label_parts:
            if shared and len(shared + rest) > most:
                shared = shared[: max(most - len(rest) - 1, 2)] + "…"
            labels.append(label if len(label := shared + rest) <= most else label[: most - 1] + "…")
        return labels

    @property
    def upright(self) -> bool:
        """Whether the labels are short enough to head a column without being turned."""
        if len(self.labels) <= 5 and None not in self.positions:  # wide squares, so a label can wrap
            return all(len(label) <= 30 and max(map(len, label.split(" "))) <= 12 for label in self.labels)
        return max(map(len, self.labels)) <= (2 if self.dense else 4)


@dataclass(frozen=True)
class CroppedMatrix:
    """``counts[true, predicted]`` of some classes, with the sums of the whole matrix."""

    names: list[str]
    counts: np.ndarray
    has_other: bool  # whether a last row and column stand for all the rest; their cell mixes right and wrong


def most_confused(cells: Cells, most: int = FULL_MATRIX) -> list[int]:
    """The positions of all classes or, if there are too many to show, of those in the most confused pairs."""
    pairs = rates.confused(cells, FULL_MATRIX**2)
    commonest = np.argsort(-cells.margins[1], kind="stable")[:FULL_MATRIX]
    ranked = np.concatenate([np.stack([pairs.true, pairs.predicted], 1).ravel(), commonest])
    return sorted(list(dict.fromkeys(ranked.tolist()))[:most])


def crop(cells: Cells, classes: Sequence[str], shown: Sequence[int]) -> CroppedMatrix:
    """The matrix of the classes at the positions `shown`, in that order."""
    rest = cells.k - len(shown)
    names = [classes[position] for position in shown] + ([f"other ({rest:,})"] if rest else [])
    return CroppedMatrix(names, cells.cropped(shown), rest > 0)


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
        css = "rest" if max(i, j) == named else _OUTCOMES[i == j]
        texts = (_count(count, short), _share(by_truth[i, j], short), _share(by_prediction[i, j], short))
        return Square(
            positions[i],
            positions[j],
            count,
            css if count else "empty",
            texts,
            tuple(view[i][j] for view in shades),
        )

    size = range(len(labels))
    return Grid(labels, positions, tuple(tuple(square(i, j) for j in size) for i in size))


def difference_grid(changes: ArrayLike, classes: Sequence[str]) -> Grid:
    """Lay out signed changes to a matrix. More on the diagonal, or less off it, is drawn as better."""
    changes = np.asarray(changes)
    labels, positions = _headings(classes, None)
    shades = np.round(np.abs(changes) / max(np.abs(changes).max(), 1), 2).tolist()

    def square(i: int, j: int) -> Square:
        change = int(changes[i, j])
        css = "better" if (change > 0) == (i == j) else "worse"
        text = ("+" if change > 0 else "−") + _count(abs(change), len(labels) > _ROOMY)
        return Square(
            positions[i], positions[j], change, css if change else "empty", (text,), (shades[i][j],)
        )

    size = range(len(labels))
    return Grid(labels, positions, tuple(tuple(square(i, j) for j in size) for i in size))


def _headings(
    classes: Sequence[str], shown: Sequence[int] | None
) -> tuple[tuple[str, ...], tuple[int | None, ...]]:
    if shown is None:
        return tuple(classes), tuple(range(len(classes)))
    return (*(classes[i] for i in shown), "all others"), (*map(int, shown), None)


def _split_label(label: str, labels: Sequence[str]) -> tuple[str, str]:
    common = max((_common_start(label, other) for other in labels if other != label), key=len, default="")
    # Back to the start of the word that differs, if that is near.
    shared = re.sub(r"(?<=[\W_])[^\W_]{1,6}$", "", common[: len(label) - 1])
    return (shared, label[len(shared) :]) if len(shared) > 3 and len(label) > _SHORT_LABEL else ("", label)


def _common_start(first: str, second: str) -> str:
    return "".join(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))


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
    """A percentage without its sign."""
    digits = 0 if share == 1 or (short and share >= 0.0995) else 1
    return percent(share, digits, most=digits).removesuffix("%")
