"""A set of labels for each row, stored sparsely: memory follows the labels in use, and not rows times labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b

import numpy as np

from evalkit.metrics.ordering import order_by_code

NO_LABELS = "(none)"
_SIZE_CLASSES = 16
_DENSE_CELLS = 1 << 25  # up to which a mask of all cells is quicker than a search


@dataclass(frozen=True, eq=False)
class LabelSets:
    """Row i holds ``labels[offsets[i]:offsets[i + 1]]``: ascending positions among `width` labels.

    A cell is one label of one row.

    >>> sets = LabelSets.of_mask(np.array([[1, 0, 1], [0, 0, 0]], bool))
    >>> sets.sizes.tolist(), sets.named(["a", "b", "c"])
    ([2, 0], [('a', 'c'), ()])
    """

    offsets: np.ndarray  # (N + 1,) int64
    labels: np.ndarray  # int32
    width: int

    @classmethod
    def of_mask(cls, mask: np.ndarray) -> LabelSets:
        """From (N, K) booleans."""
        return cls._of_cells(np.flatnonzero(mask), *mask.shape)

    @classmethod
    def of_pairs(cls, rows: np.ndarray, labels: np.ndarray, n: int, width: int) -> LabelSets:
        """From the row and the label of each cell, in any order. A cell that comes twice counts once."""
        cells = np.sort(rows.astype(np.int64) * width + labels)
        return cls._of_cells(cells[np.diff(cells, prepend=-1) > 0], n, width)

    @classmethod
    def of_lists(cls, lists: Sequence[Sequence[int]], width: int) -> LabelSets:
        rows = np.repeat(np.arange(len(lists)), list(map(len, lists))).astype(int)
        return cls.of_pairs(rows, np.array([k for own in lists for k in own], int), len(lists), width)

    @classmethod
    def _of_cells(cls, cells: np.ndarray, n: int, width: int) -> LabelSets:
        offsets = np.searchsorted(cells, np.arange(n + 1) * width)
        return cls(offsets, (cells % max(width, 1)).astype(np.int32), width)

    @classmethod
    def empty(cls, n: int, width: int) -> LabelSets:
        return cls(np.zeros(n + 1, np.int64), np.empty(0, np.int32), width)

    @classmethod
    def stacked(cls, parts: Sequence[LabelSets]) -> LabelSets:
        """The rows of one part after another."""
        sizes = np.concatenate([part.sizes for part in parts])
        return cls(_offsets(sizes), np.concatenate([part.labels for part in parts]), parts[0].width)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, rows: slice) -> LabelSets:
        """A stretch of the rows, so that `Matrix.sum` can hand each block its own."""
        start, stop, _ = rows.indices(len(self))
        offsets = self.offsets[start : stop + 1]
        return LabelSets(offsets - offsets[0], self.labels[offsets[0] : offsets[-1]], self.width)

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    @cached_property
    def rows(self) -> np.ndarray:
        """The row of each cell, beside `labels`."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.sizes)

    def _cells(self) -> np.ndarray:
        return self.rows.astype(np.int64) * self.width + self.labels

    def mask(self) -> np.ndarray:
        """As (N, K) booleans."""
        mask = np.zeros((len(self), self.width), bool)
        mask[self.rows, self.labels] = True
        return mask

    def take(self, rows: np.ndarray) -> LabelSets:
        """The rows at these positions. A negative position gives an empty row."""
        starts = self.offsets[rows]
        sizes = np.where(rows < 0, 0, self.offsets[rows + 1] - starts)
        offsets = _offsets(sizes)
        cells = np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])
        return LabelSets(offsets, self.labels[cells], self.width)

    def where(self, keep: np.ndarray) -> LabelSets:
        """Only the cells that `keep`, which lies beside `labels`, is true for."""
        return LabelSets(_offsets(keep)[self.offsets], self.labels[keep], self.width)

    def within(self, other: LabelSets) -> np.ndarray:
        """For each cell, whether `other` has it too."""
        if not len(other.labels):
            return np.zeros(len(self.labels), bool)
        if len(self) * self.width <= _DENSE_CELLS:
            return other.mask()[self.rows, self.labels]
        own, theirs = self._cells(), other._cells()
        return np.asarray(theirs.take(theirs.searchsorted(own), mode="clip") == own)

    def __sub__(self, other: LabelSets) -> LabelSets:
        return self.where(~self.within(other)) if len(other.labels) else self

    def __or__(self, other: LabelSets) -> LabelSets:
        rows, labels = np.append(self.rows, other.rows), np.append(self.labels, other.labels)
        return LabelSets.of_pairs(rows, labels, len(self), self.width)

    def renumbered(self, places: Sequence[int], width: int) -> LabelSets:
        """With label k at ``places[k]`` among `width` labels."""
        if list(places) == list(range(len(places))):
            return LabelSets(self.offsets, self.labels, width)
        return LabelSets.of_pairs(self.rows, np.array(places, np.int32)[self.labels], len(self), width)

    def by_label(self, weight: np.ndarray | None = None) -> np.ndarray:
        """(K,) counts of each label's rows, or sums of their (N,) `weight`."""
        return np.bincount(self.labels, None if weight is None else weight[self.rows], self.width)

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """(N,) sums of the (K,) `values` of each row's labels."""
        return np.bincount(self.rows, values[self.labels], len(self))

    def label_order(self) -> np.ndarray:
        """The order of the cells by label, and then by row."""
        return order_by_code(self.labels, self.width)

    @cached_property
    def transposed(self) -> LabelSets:
        """The rows of each label."""
        return LabelSets(_offsets(self.by_label()), self.rows[self.label_order()], len(self))

    def row(self, i: int) -> np.ndarray:
        return self.labels[self.offsets[i] : self.offsets[i + 1]]

    def rows_with(self, label: int) -> np.ndarray:
        """The ascending positions of the rows that hold a label."""
        return self.transposed.row(label)

    def has(self, label: int) -> np.ndarray:
        """(N,) booleans."""
        mask = np.zeros(len(self), bool)
        mask[self.rows_with(label)] = True
        return mask

    def texts(self, names: Sequence[str]) -> list[str]:
        return [set_text(positions, names) for positions in self.named(range(self.width))]

    def named[T](self, names: Sequence[T]) -> list[tuple[T, ...]]:
        """Each row's labels, as their entries in `names`."""
        flat, offsets = [names[k] for k in self.labels.tolist()], self.offsets.tolist()
        return [tuple(flat[offsets[i] : offsets[i + 1]]) for i in range(len(self))]

    def fingerprints(self, names: Sequence[str]) -> np.ndarray:
        """(N,) numbers from 0 that are equal for equal sets, in any run and any order of the labels.

        They have 52 bits, so that a float holds them exactly. `size_classes` reads the last four.
        """
        digests = b"".join(blake2b(name.encode(errors="replace"), digest_size=8).digest() for name in names)
        totals = np.append(np.uint64(0), np.frombuffer(digests, "<u8")[self.labels].cumsum())
        hashes = (np.diff(totals[self.offsets]) >> np.uint64(16)).astype(np.int64)
        return hashes * _SIZE_CLASSES + np.minimum(self.sizes, _SIZE_CLASSES - 1)


def name_in_set(name: str) -> str:
    """A label's name without the semicolon, which separates labels."""
    return name.replace(";", ",")


def set_text(positions: Iterable[int], names: Sequence[str]) -> str:
    """A row's labels as every output writes them. templates/scripts/table.js does the same."""
    return "; ".join(name_in_set(names[k]) for k in positions) or NO_LABELS


def size_classes(fingerprints: np.ndarray) -> np.ndarray:
    """How many labels each set has, up to 15."""
    return fingerprints % _SIZE_CLASSES


def _offsets(sizes: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(sizes, dtype=np.int64))


@dataclass(frozen=True, eq=False)
class MultiLabels:
    """What is true of each row, and what the model gave it. No `unknown` cell is in either."""

    true: LabelSets
    unknown: LabelSets  # the cells without a label
    predicted: LabelSets | None = None  # None when the scores decide

    def subset(self, rows: np.ndarray) -> MultiLabels:
        predicted = None if self.predicted is None else self.predicted.take(rows)
        return MultiLabels(self.true.take(rows), self.unknown.take(rows), predicted)

    def renumbered(self, places: Sequence[int], width: int) -> MultiLabels:
        predicted = None if self.predicted is None else self.predicted.renumbered(places, width)
        return MultiLabels(
            self.true.renumbered(places, width), self.unknown.renumbered(places, width), predicted
        )

    def side(self, name: str) -> LabelSets:
        """The "true" or the "predicted" labels, once there are any."""
        return getattr(self, name)
