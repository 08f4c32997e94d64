"""Confusion counts, in memory that follows the cells in use."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evalkit.errors import InputError

MATRIX_LIMIT = 10_000  # classes; the dense matrix then takes 800 MB
_BLOCK = 1 << 15  # rows whose keys stay in the processor's cache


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
    def of(
        cls, target: np.ndarray, predicted: np.ndarray, k: int, weight: np.ndarray | None = None
    ) -> "Cells":
        """Count (N,) integer positions, which must lie in ``range(k)``. Weights must be positive."""
        if weight is not None:
            return cls.summed(k, target, predicted, weight, weight**2)
        if k * k <= 2 * len(target):
            flat = _dense(target, predicted, k)
            keys = np.flatnonzero(flat)
            count = flat[keys]
        else:
            keys = _keys(target, predicted, k, np.int32 if k * k < 2**31 else np.int64)
            keys.sort()
            starts = _starts(keys)
            keys, count = keys[starts].astype(np.int64), np.diff(starts, append=len(keys))
        return cls(k, *np.divmod(keys, k), count)

    @classmethod
    def empty(cls, k: int = 0) -> "Cells":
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
    ) -> "Cells":
        """Put cells in order, adding up those that repeat."""
        keys = _keys(true, predicted, k, np.int64)
        order = np.argsort(keys, kind="stable")
        starts = _starts(keys[order])
        count = np.add.reduceat(count[order], starts)
        squares = None if squares is None else np.add.reduceat(squares[order], starts)
        return cls(k, *np.divmod(keys[order[starts]], k), count, squares)

    def __add__(self, other: "Cells") -> "Cells":
        """The counts of both, by position."""
        weighted = self.squares is not None or other.squares is not None
        return Cells.summed(
            max(self.k, other.k),
            np.concatenate([self.true, other.true]),
            np.concatenate([self.predicted, other.predicted]),
            np.concatenate([self.count, other.count]),
            np.concatenate([self.squared, other.squared], dtype=float) if weighted else None,
        )

    def moved(self, positions: np.ndarray, k: int) -> "Cells":
        """The same counts among `k` classes, with class `i` at ``positions[i]``."""
        return Cells.summed(k, positions[self.true], positions[self.predicted], self.count, self.squares)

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


def _keys(target: np.ndarray, predicted: np.ndarray, k: int, dtype: type) -> np.ndarray:
    # Widened first: in the labels' own type, such as uint8, the product would wrap.
    keys = np.multiply(target, k, dtype=dtype, casting="unsafe")
    return np.add(keys, predicted, out=keys, dtype=dtype, casting="unsafe")


def _dense(target: np.ndarray, predicted: np.ndarray, k: int) -> np.ndarray:
    flat = np.zeros(k * k, np.int64)
    for start in range(0, len(target), _BLOCK):
        rows = slice(start, start + _BLOCK)
        np.add.at(flat, _keys(target[rows], predicted[rows], k, np.intp), 1)
    return flat


def _starts(keys: np.ndarray) -> np.ndarray:
    """Where each run of equal sorted keys begins."""
    fresh = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=fresh[1:])
    return np.flatnonzero(fresh)
