"""A tall matrix of scores or embeddings, worked on in blocks of rows.

All work on scores is `Matrix.sum`: a function of one block whose results add up. It goes through a
`concurrent.futures.Executor`, so threads and a cluster run the same code. Blocks pickle, and one
that lives in a Parquet file pickles as its address, so that a worker reads the rows itself.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from threading import Event
from typing import Any, Protocol

import numpy as np

from evalkit.progress import track

CELLS = 1 << 20  # values in one piece of work; a few copies of it stay in the processor's cache
THREADS = min(os.cpu_count() or 1, 4)  # each holds a block, so this also bounds memory


class Source(Protocol):
    """Consecutive rows that can be read again and again, a bounded piece at a time."""

    def __len__(self) -> int: ...

    def pieces(self) -> Iterator[np.ndarray]: ...


class Column(Protocol):
    """One value a row, such as an array or sets of labels."""

    def __getitem__(self, rows: slice, /) -> Any: ...


@dataclass(frozen=True)
class ArraySource:
    array: np.ndarray

    def __len__(self) -> int:
        return len(self.array)

    def pieces(self) -> Iterator[np.ndarray]:
        yield self.array


@dataclass(frozen=True)
class Selection:
    """Some rows of another source, by ascending position."""

    source: Source
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def pieces(self) -> Iterator[np.ndarray]:
        start = 0
        for piece in self.source.pieces():
            first, last = np.searchsorted(self.rows, [start, start + len(piece)])
            yield piece[self.rows[first:last] - start]
            if last == len(self.rows):
                return
            start += len(piece)


@dataclass(frozen=True)
class Matrix:
    """(N, width) floats, in memory or on disk."""

    sources: tuple[Source, ...]
    width: int
    executor: Executor | None = None  # None: this machine's threads
    stored: Matrix | None = None  # the same rows on disk, when `sources` are a copy in memory
    threads = THREADS

    @classmethod
    def of(cls, array: np.ndarray) -> Matrix:
        step = max(CELLS // max(array.shape[1], 1), 1)
        return cls(
            tuple(ArraySource(array[i : i + step]) for i in range(0, len(array), step)), array.shape[1]
        )

    def __len__(self) -> int:
        return sum(map(len, self.sources))

    def on(self, executor: Executor | None) -> Matrix:
        """The same rows, worked on by `executor`, whose workers read them from disk where they can."""
        return self if executor is None else replace(self.stored or self, executor=executor)

    def head(self) -> np.ndarray:
        """The first few rows, cheaply."""
        return next(piece for source in self.sources for piece in source.pieces() if len(piece))

    def subset(self, rows: np.ndarray) -> Matrix:
        """The rows at these ascending, distinct positions. Nothing is read."""
        kept: list[Source] = []
        start = 0
        for source in self.sources:
            first, last = np.searchsorted(rows, [start, start + len(source)])
            if last > first:
                whole = last - first == len(source)
                kept.append(source if whole else Selection(source, rows[first:last] - start))
            start += len(source)
        return replace(self, sources=tuple(kept), stored=self.stored.subset(rows) if self.stored else None)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """The rows at any positions, in that order, as one array."""
        if not len(rows):
            return np.empty((0, self.width))
        distinct, order = np.unique(rows, return_inverse=True)
        return np.concatenate(self.subset(distinct).sum(_listed, description="Fetching rows"))[order]

    def sum[T](
        self,
        function: Callable[..., T],
        *columns: Column,
        description: str = "Scoring",
        cells: int = CELLS,
    ) -> T:
        """Add up ``function(block, *those rows of each column)`` over all blocks, in row order.

        A block holds about `cells` values at most and must not be changed. To collect per-row results,
        return them in a list: lists add up by joining. For a cluster, `function` must pickle.
        """
        abandoned = Event()  # after Ctrl-C or an error, a thread on a long task stops at its next block
        function = function if self.executor else partial(_unless, abandoned, function)
        step = max(cells // self.width, 1)
        groups = list(_grouped(self.sources, step))
        stops = np.cumsum([sum(map(len, group)) for group in groups])
        tasks = (
            (function, group, step, [column[start:stop] for column in columns])
            for group, start, stop in zip(groups, [0, *stops], stops, strict=False)
        )
        with ThreadPoolExecutor(THREADS) as threads:
            results = _in_order(self.executor or threads, tasks, ahead=32 if self.executor else THREADS + 1)
            try:
                return reduce(add, track(results, description, len(groups)))
            finally:
                abandoned.set()


def _unless[T](abandoned: Event, function: Callable[..., T], *args: np.ndarray) -> T:
    if abandoned.is_set():
        raise CancelledError
    return function(*args)


def _listed(block: np.ndarray) -> list[np.ndarray]:
    return [block]


def _grouped(sources: Iterable[Source], rows: int) -> Iterator[list[Source]]:
    """Neighbouring sources, gathered into tasks of at most `rows` rows (or one larger source)."""
    group: list[Source] = []
    held = 0
    for source in sources:
        if group and held + len(source) > rows:
            yield group
            group, held = [], 0
        group.append(source)
        held += len(source)
    yield group


def _blocks(sources: Sequence[Source], rows: int) -> Iterator[np.ndarray]:
    """The sources' rows, cut or joined into blocks of `rows`."""
    left = sum(map(len, sources))
    block, filled = None, 0
    for piece in (piece for source in sources for piece in source.pieces()):
        while len(piece):
            size = min(rows, left)
            part, piece = piece[: size - filled], piece[size - filled :]
            if len(part) == size:
                block = part
            else:
                if block is None:
                    block = np.empty((size, part.shape[1]), part.dtype)
                block[filled : filled + len(part)] = part
            filled += len(part)
            if filled == size:
                yield block
                block, filled, left = None, 0, left - size


def _work[T](function: Callable[..., T], sources: Sequence[Source], rows: int, columns: list[Column]) -> T:
    results = (
        function(block, *(column[i * rows : (i + 1) * rows] for column in columns))
        for i, block in enumerate(_blocks(sources, rows))
    )
    return reduce(add, results)


def _in_order(executor: Executor, tasks: Iterable[tuple[Any, ...]], ahead: int) -> Iterator[Any]:
    """Like `Executor.map`, but with few tasks in flight, so that waiting results cannot fill memory."""
    pending: deque[Future[Any]] = deque()
    try:
        for task in tasks:
            pending.append(executor.submit(_work, *task))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
