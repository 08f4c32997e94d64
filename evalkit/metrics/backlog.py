"""Small batches that wait to be handled together, since a NumPy call costs more than their arithmetic."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

type Arrays = Sequence[Any]  # of arrays with one length along axis 0, or None; the first is (N, K)


class Backlog:
    """Turns batches of any size into blocks of about `cells` values, which stay in the processor's cache."""

    def __init__(self, cells: int) -> None:
        self._cells = cells
        self._batches: list[Arrays] = []
        self._form: list[object] = []
        self._waiting = 0

    def add(self, *batch: np.ndarray | None) -> Iterator[Arrays]:
        """Take a batch, and give the blocks that are ready. What has to wait is copied."""
        assert batch[0] is not None
        rows, width = batch[0].shape
        form: list[object] = [width, *(None if array is None else array.dtype for array in batch)]
        if form != self._form:
            yield from self.drain()
            self._form = form
        if 2 * rows * width >= self._cells:
            step = -(-rows // max(round(rows * width / self._cells), 1))
            for start in range(0, rows, step):
                yield tuple(None if array is None else array[start : start + step] for array in batch)
            return
        self._batches.append([None if array is None else array.copy() for array in batch])
        self._waiting += rows * width + 64  # an array's own header counts too
        if self._waiting >= self._cells:
            yield from self.drain()

    def drain(self) -> Iterator[Arrays]:
        """All that waits, as one block or none."""
        batches, self._batches, self._waiting = self._batches, [], 0
        if batches:
            columns = zip(*batches, strict=True)
            yield tuple(None if column[0] is None else np.concatenate(column) for column in columns)
