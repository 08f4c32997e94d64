"""The classes of a problem, declared or learnt as they appear, and the position of each label."""

from collections import Counter
from collections.abc import Iterable, KeysView, Mapping, Sequence, Set
from numbers import Integral
from typing import Any

import numpy as np

from evalkit.errors import InputError, listing
from evalkit.metrics.arrays import to_numpy
from evalkit.metrics.counts import Cells
from evalkit.metrics.labels import Text, as_labels
from evalkit.metrics.padding import PADDING

type Label = int | str
LIMIT = 1_000_000  # undeclared integer labels stay below this, since each implies all the classes under it
_MOST = 100_000_000
_REPEATED = -1


class Classes:
    """Labels in position order. `classes` is a count, the labels in column order, or None to learn them.

    A learnt label keeps the position at which it first came, so that counts never have to move; `in_order`
    gives the order to show them in. Non-negative integers are their own positions.
    """

    def __init__(self, classes: Any = None) -> None:
        self.fixed = classes is not None
        self._hold(_declared(classes) if self.fixed else range(0))

    def _hold(self, labels: Sequence[Label]) -> None:
        self.labels: Any = labels
        self._index: dict[Label, int] = {}
        if not self.counted:
            for position, label in enumerate(labels):
                self._index[label] = _REPEATED if label in self._index else position

    @classmethod
    def restored(cls, labels: int | list[Label], fixed: bool) -> Classes:
        """The classes that gave this `state`."""
        classes = cls()
        classes.fixed = fixed
        classes._hold(range(labels) if isinstance(labels, int) else list(labels))
        return classes

    def state(self) -> dict[str, Any]:
        """Plain values for `restored`."""
        return {"labels": len(self) if self.counted else list(self.labels), "fixed": self.fixed}

    def copy(self) -> Classes:
        return Classes.restored(**self.state())

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def counted(self) -> bool:
        """Whether the labels are 0, 1, 2 and so on."""
        return isinstance(self.labels, range)

    @property
    def named(self) -> bool:
        """Whether the labels are text."""
        return bool(self.labels) and isinstance(self.labels[0], str)

    @property
    def by_position(self) -> bool:
        """Whether an integer label is a position."""
        return self.counted or (self.named and self.fixed)

    @property
    def padding(self) -> list[int]:
        """The labels that mean "no label", since these fixed classes do not list them.

        Beside two classes, -1 may be one of the pair -1 and 1, so it is refused like any unknown label.
        """
        unlisted = [label for label in PADDING if self.fixed and self.find(label) is None]
        return [label for label in unlisted if label != -1 or len(self) != 2]

    def find(self, label: Label | None) -> int | None:
        """The position of one label, or None if it is not a class."""
        if isinstance(label, int) and self.by_position:
            return label if 0 <= label < len(self) else None
        position = self._index.get(label, _REPEATED) if label is not None else _REPEATED
        return None if position == _REPEATED else position

    def for_columns(self, width: int) -> Classes:
        """These classes once scores or one-hot rows for `width` classes have come, which fixes them."""
        if self.fixed and width != len(self):
            raise InputError(
                f"Expected scores or one-hot rows for {len(self):,} classes on axis 1, got {width:,}. "
                "Give one class for each column, in the columns' order."
            )
        if not self.fixed and not (self.counted and len(self) <= width):
            raise InputError(
                f"Got scores for {width:,} classes after the labels {self._listing()}. "
                "Pass classes, in the order of the score columns."
            )
        return self if self.fixed else Classes(width)

    def check_same_columns(self, joined: Classes) -> None:
        """Refuse to add what is kept by column to the same for `joined`, unless the columns line up."""
        are_positions = self.counted and joined.by_position and len(self) == len(joined)
        if not are_positions and list(self.labels) != list(joined.labels):
            raise InputError(
                f"Cannot add the columns {self._listing()} to {joined._listing()}. Give both loggers the same "
                "classes, in the same order."
            )

    def positions(self, advice: str = "", /, **labels: np.ndarray | Text) -> list[np.ndarray]:
        """The positions of each set of (N,) labels from `as_labels`; its keyword names it in messages.

        Unless the classes are fixed, new labels are learnt: all of them or, after an error, none.
        `advice` ends the message about a target that is not a class.
        """
        if self.fixed:
            return [self._known(values, what, advice * (what == "target")) for what, values in labels.items()]
        self._refuse_mixture(labels)
        numbers = {what: values for what, values in labels.items() if not isinstance(values, Text)}
        size = max((_size(values, what) for what, values in numbers.items()), default=np.inf)
        if self.counted and size <= LIMIT:
            self.labels = range(max(len(self), int(size)))
            return list(numbers.values())
        coded = [_coded(values) for values in labels.values()]
        self._learn([name for names, _ in coded for name in names])
        return [np.array([self._index[name] for name in names])[codes] for names, codes in coded]

    def _learn(self, labels: list[Label]) -> None:
        if self.counted:
            self._hold(list(self.labels))
        for label in labels:
            if label not in self._index:
                self._index[label] = len(self.labels)
                self.labels.append(label)

    def _refuse_mixture(self, labels: dict[str, np.ndarray | Text]) -> None:
        kinds = {what: isinstance(values, Text) for what, values in labels.items()}
        if self.labels:
            kinds["earlier batches"] = self.named
        if len(set(kinds.values())) > 1:
            found = ", ".join(f"{'text' if text else 'integers'} in {what}" for what, text in kinds.items())
            raise InputError(
                f"The labels' types do not match: {found}. Convert them to one type, or pass classes as a "
                "list of names, in which integers are positions."
            )

    def _known(self, values: np.ndarray | Text, what: str, advice: str) -> np.ndarray:
        if isinstance(values, Text) and not self.named:
            raise InputError(
                f"{what} holds text labels, such as {values.names[0]!r}, but the classes are the integers "
                f"{self._listing()}. Pass classes as the list of names, in the order of any score columns."
            )
        if not isinstance(values, Text) and self.by_position:
            if _highest(values) >= len(self):
                strays = np.unique(values[(values < 0) | (values >= len(self))]).tolist()
                raise InputError(
                    f"{self.expected(what)}, got {listing(strays)}. {self._remedy(strays)}{advice}"
                )
            return values
        names, codes = _coded(values)
        unknown = [name for name in names if name not in self._index]
        if unknown:
            raise InputError(
                f"Expected {what} to be among the classes {self._listing()}, got "
                f"{listing(map(repr, unknown))}. Add them to classes.{advice}"
            )
        table = np.array([self._index[name] for name in names])
        if table.min() == _REPEATED:
            raise InputError(
                f"{what} holds {names[table.argmin()]!r}, the name of more than one class. "
                "Log positions, or give the classes different names."
            )
        return table[codes]

    def expected(self, what: str) -> str:
        """The first half of a message about integer labels that are not classes."""
        if self.by_position:
            return f"Expected {what} to be from 0 to {len(self) - 1}, for {len(self):,} classes"
        return f"Expected {what} to be among the classes {self._listing()}"

    def _remedy(self, strays: list[int]) -> str:
        if strays == [len(self)]:
            fix = "subtract 1" if self.named else f"subtract 1 or pass classes=range(1, {len(self) + 1})"
            return f"If the labels start at 1, {fix}."
        return "Pass the labels as classes, in score-column order."

    def _listing(self) -> str:
        return listing(map(repr, self.labels), len(self))

    def in_order(self, cells: Cells) -> np.ndarray | None:
        """The positions to show for these counts, in order. None means all of them, as they are."""
        if self.fixed or self.counted:
            return None
        return np.array(sorted(cells.used.tolist(), key=self.labels.__getitem__), np.intp)

    def joined(self, cells: Cells, other: Classes, other_cells: Cells) -> tuple[Classes, Cells]:
        """The classes and counts of both, matched by label. Fixed classes lead, and new labels follow."""
        if other._standing > self._standing:
            return other.joined(other_cells, self, cells)
        both, places = self.copy(), np.arange(len(other))
        if self.counted and other.counted:
            both.labels = range(max(len(self), len(other)))
        elif other.labels and other.labels != self.labels:
            kept = places.tolist() if other.fixed else sorted(other_cells.used, key=other.labels.__getitem__)
            places[kept] = both._adopt([other.labels[position] for position in kept], other)
        return both, cells + other_cells.moved(places, len(both))

    @property
    def _standing(self) -> tuple[bool, ...]:
        return self.fixed, self.named, bool(self.labels)

    def _adopt(self, labels: list[Label], other: Classes) -> list[int]:
        if self.named != other.named:
            if not (other.counted and self.by_position and len(other) <= len(self)):
                raise InputError(f"Cannot match the classes {self._listing()} with {other._listing()}.")
            return [int(label) for label in labels]
        self._learn(labels)
        if _REPEATED in (*self._index.values(), *other._index.values()):
            raise InputError("Cannot match classes by name when a name repeats. Give both the same classes.")
        return [self._index[label] for label in labels]


def distinct_names(labels: Iterable[Label]) -> list[str]:
    """Labels as text, with repeats told apart: crane, crane (2)."""
    names = list(map(str, labels))
    taken, last = set(names), dict.fromkeys(names, 0)
    told_apart = []
    for name in names:
        last[name] += 1
        if last[name] > 1:
            while f"{name} ({last[name]})" in taken:
                last[name] += 1
            taken.add(name := f"{name} ({last[name]})")
        told_apart.append(name)
    return told_apart


def _declared(classes: Any) -> Sequence[Label]:
    expected = "classes must be a count, or a list of the labels in score-column order"
    if isinstance(classes, str | Mapping | Set | bool) and not isinstance(classes, KeysView):
        raise InputError(f"{expected}, got a {type(classes).__name__}.")
    values = to_numpy(
        list(classes) if isinstance(classes, Iterable) and not hasattr(classes, "shape") else classes
    )
    if values.ndim == 0 and isinstance(values.item(), Integral) and 0 < values.item() <= _MOST:
        return range(values.item())
    if values.ndim != 1 or not len(values):
        raise InputError(f"{expected}, from 1 to {_MOST:,} of them; got {classes!r:.60}.")
    checked = as_labels(values, "classes")
    if isinstance(checked, Text):
        return [checked.names[code] for code in checked.codes]
    labels = checked.tolist()
    if len(set(labels)) < len(labels):
        raise InputError(
            f"classes holds {Counter(labels).most_common(1)[0][0]} more than once. List each once."
        )
    return range(len(labels)) if labels == list(range(len(labels))) else labels


def _highest(values: np.ndarray) -> float:
    """The highest of some integers, or infinity if one is negative."""
    if values.dtype.kind != "i":
        return int(values.max())
    # Read as unsigned, a negative number is a huge one, so one pass checks both ends.
    highest = int(values.view(values.dtype.str.replace("i", "u")).max())
    return np.inf if highest >> (8 * values.itemsize - 1) else highest


def _size(values: np.ndarray, what: str) -> float:
    """How many classes undeclared integer labels imply; infinity if they are not positions."""
    size = 2 if values.dtype.kind == "b" else _highest(values) + 1
    if size > LIMIT and values.max().item() >= LIMIT:
        raise InputError(
            f"{what} holds the label {values.max()}. Without classes, integer labels are positions and must be "
            f"under {LIMIT:,}. Pass classes as the list of labels, or log them as text."
        )
    return size


def _coded(values: np.ndarray | Text) -> tuple[list[Any], np.ndarray]:
    """The distinct labels, and each row's place among them."""
    if isinstance(values, Text):
        return values
    low, high = int(values.min()), int(values.max())
    if high - low > len(values) or high >= 2**63:
        names, codes = np.unique(values, return_inverse=True)
        return names.tolist(), codes
    offsets = values.astype(np.int64) - low  # close together, so a table replaces the sort
    seen = np.zeros(high - low + 1, bool)
    seen[offsets] = True
    return (np.flatnonzero(seen) + low).tolist(), (seen.cumsum() - 1)[offsets]
