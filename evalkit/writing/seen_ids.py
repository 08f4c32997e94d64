"""Notice an id that comes twice in one pass, while the user can still do something about it."""

import numpy as np
import pyarrow as pa

from evalkit.errors import InputError, listing
from evalkit.runs import arrow

MOST_IDS = 1 << 22  # remembered for a pass, in 32 MB. Reading the run checks all of them.
RECENT_IDS = 1 << 15  # gathered in a set before they join the sorted array


class SeenIds:
    """The ids of one pass over a split, as 64-bit keys: an integer itself, or the hash of a text."""

    def __init__(self, split: str) -> None:
        self._split = split
        self._recent: set[int] = set()
        self._sorted = np.empty(0, np.int64)

    def check(self, ids: pa.Array) -> np.ndarray:
        """The batch's keys, for `add`. Raises `InputError` if an id repeats, in the batch or from before."""
        keys = _keys(ids)
        ordered = np.sort(keys)
        is_again = ordered[1:] == ordered[:-1]
        twice = ordered[1:][is_again]
        if len(twice):
            raise InputError(
                f"ids repeat within this batch: {_named(ids, keys, twice)}. Give each row an id of its own, "
                "and put what rows share, such as a patient, in metadata."
            )
        if len(earlier := self._among_earlier(ordered)):
            raise InputError(
                f"These ids were already logged in this pass over the split {self._split!r}: "
                f"{_named(ids, keys, earlier)}. If the split is being evaluated again, as it is after "
                "Lightning's sanity check, call end_pass() or log_epoch() first. Otherwise give each row an id "
                "of its own, such as its index in the whole data set."
            )
        return ordered

    def _among_earlier(self, keys: np.ndarray) -> np.ndarray:
        if self._recent and (recent := self._recent.intersection(keys.tolist())):
            return np.array(list(recent))
        if not len(self._sorted):
            return keys[:0]
        return keys[self._sorted.take(self._sorted.searchsorted(keys), mode="clip") == keys]

    def add(self, keys: np.ndarray) -> None:
        if len(self._recent) + len(keys) <= RECENT_IDS:
            self._recent.update(keys.tolist())
            return
        if room := MOST_IDS - len(self._sorted):
            new = np.concatenate([np.fromiter(self._recent, np.int64), keys])[:room]
            self._sorted = np.concatenate([self._sorted, np.sort(new)])
            self._sorted.sort(kind="stable")  # which merges two sorted runs in linear time
        self._recent.clear()


def _keys(ids: pa.Array) -> np.ndarray:
    if arrow.is_text(ids.type):
        return np.fromiter(map(hash, ids.to_pylist()), np.int64, len(ids))
    return arrow.to_numpy(ids)


def _named(ids: pa.Array, keys: np.ndarray, wanted: np.ndarray) -> str:
    found = arrow.take(ids, np.flatnonzero(np.isin(keys, wanted)))
    return listing(map(repr, dict.fromkeys(found.to_pylist())))
