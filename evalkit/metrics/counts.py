"""Confusion counts, in memory that follows the cells in use."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import iadd

import numpy as np

from evalkit.errors import InputError

MATRIX_LIMIT = 10_000  # classes; the dense matrix then takes 800 MB
_BLOCK = 1 << 16  # rows whose keys stay in the processor's cache
_PATIENCE = 1 << 16  # rows or cells that may wait to be counted


@dataclass(frozen=True, eq=False)
class Cells:
    """The non-zero cells of a `k` x `k` confusion matrix, sorted by true and then predicted position.

    `count` is int64. For weighted rows it is the float64 sum of their weights, and `squares` is the sum
    of their squared weights, which intervals need for the effective sample size.
    """

    k: int
    true: np.ndarray
    predicted: np.ndarray
    count: np.ndarray
    squares: np.ndarray | None = None

    @classmethod
    def of(cls, target: np.ndarray, predicted: np.ndarray, k: int, weight: np.ndarray | None = None) -> Cells:
        """Count (N,) integer positions, which must lie in ``range(k)``. Weights must be positive."""
        if weight is not None:
            return cls.summed(k, target, predicted, weight, weight**2)
        if k * k >= 2 * len(target):
            return cls.of_keys(_keys(target, predicted, k, np.int32 if k * k < 2**31 else np.int64), k)
        step = max(_BLOCK, 4 * k * k)  # each block also pays for a pass over the whole table
        blocks = (slice(start, start + step) for start in range(0, len(target), step))
        tables = (np.bincount(_keys(target[b], predicted[b], k, np.intp), minlength=k * k) for b in blocks)
        return cls._of_table(reduce(iadd, tables), k)

    @classmethod
    def of_keys(cls, keys: np.ndarray, k: int) -> Cells:
        """Count rows given as ``true * k + predicted``. May sort `keys` in place."""
        if k * k < len(keys):
            return cls._of_table(np.bincount(keys), k)
        keys.sort()
        starts = _starts(keys)
        return cls.at(keys[starts], k, np.diff(starts, append=len(keys)))

    @classmethod
    def _of_table(cls, table: np.ndarray, k: int) -> Cells:
        keys = np.flatnonzero(table > 0)
        return cls.at(keys, k, table[keys])

    @classmethod
    def at(cls, keys: np.ndarray, k: int, count: np.ndarray, squares: np.ndarray | None = None) -> Cells:
        """The cells at distinct, sorted ``true * k + predicted``."""
        keys = keys.astype(np.int64, copy=False)
        true = keys // max(k, 1)  # several times faster than divmod
        return cls(k, true, keys - true * k, count, squares)

    @classmethod
    def empty(cls, k: int = 0) -> Cells:
        """No rows yet."""
        return cls(k, *np.zeros((3, 0), np.int64))

    @classmethod
    def summed(
        cls,
        k: int,
        true: np.ndarray,
        predicted: np.ndarray,
        count: np.ndarray,
        squares: np.ndarray | None = None,
    ) -> Cells:
        """Put cells in order, adding up those that repeat."""
        keys = _keys(true, predicted, k, np.int64)
        order = np.argsort(keys, kind="stable")
        starts = _starts(keys[order])
        count = np.add.reduceat(count[order], starts)
        squares = None if squares is None else np.add.reduceat(squares[order], starts)
        return cls.at(keys[order[starts]], k, count, squares)

    @classmethod
    def total(cls, parts: Sequence[Cells], k: int) -> Cells:
        """The counts of `parts`, added by position."""
        parts = [part for part in parts if len(part.count)]
        if len(parts) < 2:
            return replace(parts[0], k=k) if parts else cls.empty(k)
        weighted = any(part.squares is not None for part in parts)
        return cls.summed(
            k,
            np.concatenate([part.true for part in parts]),
            np.concatenate([part.predicted for part in parts]),
            np.concatenate([part.count for part in parts]),
            np.concatenate([part.squared for part in parts], dtype=float) if weighted else None,
        )

    @classmethod
    def restored(
        cls, k: int, true: list[int], predicted: list[int], count: list, squares: list | None
    ) -> Cells:
        """The cells that gave this `state`. Raises ValueError if no cells could have."""
        positions = np.array([true, predicted], np.int64)
        sums = np.array([count], np.int64) if squares is None else np.array([count, squares], float)
        if (
            positions.shape[1:] != sums.shape[1:]
            or not ((positions >= 0) & (positions < k) & (sums > 0)).all()
        ):
            raise ValueError(f"its cells are not positive counts among {k:,} classes")
        return cls.summed(k, *positions, *sums)

    def state(self) -> dict[str, list | None]:
        """Plain lists for `restored`."""
        arrays = {name: getattr(self, name) for name in ("true", "predicted", "count", "squares")}
        return {name: None if array is None else array.tolist() for name, array in arrays.items()}

    def __add__(self, other: Cells) -> Cells:
        """The counts of both, by position."""
        return Cells.total([self, other], max(self.k, other.k))

    def moved(self, positions: np.ndarray, k: int) -> Cells:
        """The same counts among `k` classes, with class `i` at ``positions[i]``."""
        return Cells.summed(k, positions[self.true], positions[self.predicted], self.count, self.squares)

    def without_true(self, positions: Sequence[int]) -> Cells:
        """The counts of the rows whose true class is not at one of these positions."""
        kept = ~np.isin(self.true, positions)
        squares = None if self.squares is None else self.squares[kept]
        return Cells(self.k, self.true[kept], self.predicted[kept], self.count[kept], squares)

    def cropped(self, shown: Sequence[int]) -> np.ndarray:
        """A dense matrix of the classes `shown`. Any others make one last row and column, so no error is hidden."""
        places = np.full(self.k, len(shown))
        places[list(shown)] = np.arange(len(shown))
        return self.moved(places, min(len(shown) + 1, self.k)).matrix()

    @property
    def used(self) -> np.ndarray:
        """The positions found in truth or predictions, in order."""
        return np.union1d(self.true, self.predicted)

    @property
    def n(self) -> int | float:
        """The number of rows, or their total weight."""
        return self.count.sum().item()

    @property
    def squared(self) -> np.ndarray:
        """Each cell's sum of squared weights. A row without a weight weighs 1."""
        return self.count if self.squares is None else self.squares

    @cached_property
    def margins(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(hits, support, predicted): the matrix's diagonal, row sums and column sums, each (k,)."""
        return self.margins_of(self.count)

    def margins_of(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The margins of a matrix that holds `values` in these cells."""
        hits, support, predicted = np.zeros((3, self.k), values.dtype)
        right = self.true == self.predicted
        hits[self.true[right]] = values[right]
        np.add.at(support, self.true, values)
        np.add.at(predicted, self.predicted, values)
        return hits, support, predicted

    def matrix(self) -> np.ndarray:
        """A dense (k, k) copy, ``matrix[true, predicted]``. Refuses more than `MATRIX_LIMIT` classes."""
        if self.k > MATRIX_LIMIT:
            raise InputError(
                f"A dense matrix of {self.k:,} classes would take {self.k**2 * 8 / 1e9:,.1f} GB; the limit is "
                f"{MATRIX_LIMIT:,} classes. Use cells(), which lists the non-zero counts."
            )
        dense = np.zeros((self.k, self.k), self.count.dtype)
        dense[self.true, self.predicted] = self.count
        return dense


class Tally:
    """Counts that grow batch by batch. Batches wait to be counted together, which costs far less."""

    def __init__(self, cells: Cells | None = None) -> None:
        self._total = Cells.empty() if cells is None else cells
        self.k = self._total.k
        self._keys: list[np.ndarray] = []
        self._parts: list[Cells] = []
        self._waiting = 0

    def grow(self, k: int) -> None:
        """Make room for `k` classes."""
        if k != self.k:
            self._count_keys()
            self.k = k

    def add_keys(self, keys: np.ndarray) -> None:
        """Take (N,) rows given as ``true * k + predicted``. The array is kept."""
        self._keys.append(keys)
        self._waiting += len(keys) + 16  # an array's own header counts too
        if self._waiting > _PATIENCE:
            self._catch_up()

    def add_rows(self, target: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None = None) -> None:
        """Take (N,) positions, as `Cells.of` does."""
        if weight is None and len(target) < _PATIENCE // 4:
            self.add_keys(_keys(target, predicted, self.k, np.int64))
        else:
            self.add(Cells.of(target, predicted, self.k, weight))

    def add(self, cells: Cells) -> None:
        """Take counts."""
        self._parts.append(cells)
        self._waiting += len(cells.count) + 128
        self._catch_up()

    def cells(self) -> Cells:
        """Everything so far: the same object until more is added."""
        self._count_keys()
        if self._parts or self._total.k != self.k:
            self._total = Cells.total([self._total, *self._parts], self.k)
            self._parts, self._waiting = [], 0
        return self._total

    def _catch_up(self) -> None:
        # Merging only once half as much waits as is held keeps the cost linear however many cells there are.
        if self._waiting > max(_PATIENCE, len(self._total.count) // 2):
            self.cells()

    def _count_keys(self) -> None:
        if self._keys:
            self._parts.append(Cells.of_keys(np.concatenate(self._keys), self.k))
            self._keys = []


def _keys(target: np.ndarray, predicted: np.ndarray, k: int, dtype: type) -> np.ndarray:
    # Widened first: in the labels' own type, such as uint8, the product would wrap.
    keys = np.multiply(target, k, dtype=dtype, casting="unsafe")
    return np.add(keys, predicted, out=keys, dtype=dtype, casting="unsafe")


def _starts(keys: np.ndarray) -> np.ndarray:
    """Where each run of equal sorted keys begins."""
    fresh = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=fresh[1:])
    return np.flatnonzero(fresh)
