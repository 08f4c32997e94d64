"""The commonest batch: a few classes' float32 scores beside int64 positions.

NumPy's argmax pays for each short row. So these batches are checked at once, and their winners found later,
for many rows together and by whole columns.
"""

import math

import numpy as np

from evalkit.metrics.counts import Tally

MOST_CLASSES = 24  # past which argmax is as fast
_MOST_ROWS = 1024  # in a batch
_WAITING_BYTES = 1 << 18
_FLOAT32, _INT64, _UINT64 = np.dtype(np.float32), np.dtype(np.int64), np.dtype(np.uint64)


class NarrowBatches:
    """Batches of `k` scores a row that wait to be added to `tally`."""

    def __init__(self, k: int, tally: Tally) -> None:
        self._k, self._tally = k, tally
        self._scores: list[bytes] = []
        self._targets: list[bytes] = []
        self._rows_left = _WAITING_BYTES // (4 * k)

    def take(self, scores: np.ndarray, target: np.ndarray) -> bool:
        """Copy a batch if it is of this form and sound. Any other is left to the full checks."""
        n = target.size
        if not (
            scores.dtype is _FLOAT32
            and target.dtype is _INT64
            and target.ndim == 1
            and scores.shape == (n, self._k)
            and 0 < n <= _MOST_ROWS
            and 0 <= target.item(target.view(_UINT64).argmax()) < self._k  # a negative one reads as huge
            and not math.isnan(scores.item(scores.argmax()))  # argmax picks a NaN if there is one
        ):
            return False
        self._scores.append(scores.tobytes())
        self._targets.append(target.tobytes())
        self._rows_left -= n
        if self._rows_left <= 0:
            self.count()
        return True

    def count(self) -> None:
        """Add all that waits to the tally."""
        if not self._targets:
            return
        columns = np.frombuffer(b"".join(self._scores), _FLOAT32).reshape(-1, self._k).T.copy()
        countdown = np.arange(self._k, 0, -1, dtype=np.uint8)[:, None]  # so that the lowest class wins a tie
        winners = self._k - ((columns == columns.max(axis=0)) * countdown).max(axis=0)
        self._tally.add_rows(np.frombuffer(b"".join(self._targets), _INT64), winners)
        self._scores, self._targets, self._rows_left = [], [], _WAITING_BYTES // (4 * self._k)
