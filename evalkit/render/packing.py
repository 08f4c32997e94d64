"""Columns as compact JSON. templates/scripts/unpack.js reads them back."""

from base64 import b64encode
from typing import Any

import numpy as np
import pyarrow as pa

from evalkit.runs import arrow

type Packed = dict[str, Any]

EXACT = 2**52  # JavaScript's numbers hold every integer up to twice this


def pack_integers(values: np.ndarray) -> Packed:
    """(N,) integers, as their distance from the lowest in as few bits as the highest needs.

    >>> pack_integers(np.array([7, 8, 10]))
    {'length': 3, 'low': 7, 'bits': 2, 'data': 'NA=='}
    """
    low = int(values.min()) if len(values) else 0
    distances = (values.astype(np.int64) - low).astype("<u8")
    bits = int(distances.max(initial=0)).bit_length()
    digits = np.unpackbits(distances.view(np.uint8).reshape(-1, 8), axis=1, count=bits, bitorder="little")
    data = np.packbits(digits, bitorder="little") if bits else np.empty(0, np.uint8)
    return {"length": len(values), "low": low, "bits": bits, "data": _base64(data)}


def pack_floats(values: np.ndarray) -> Packed:
    """(N,) numbers, exactly: in 32 bits if they fit."""
    with np.errstate(over="ignore"):
        narrow = values.astype("<f4")
    exact = narrow if np.array_equal(narrow, values, equal_nan=True) else values.astype("<f8")
    return {"floats": 8 * exact.itemsize, "data": _base64(exact)}


def pack_keys(keys: np.ndarray, n: int, keep_order: bool = False) -> Packed:
    """Some of the positions 0 to n - 1, as the steps between them or a bit for each, whichever is shorter."""
    steps = pack_integers(np.diff(keys if keep_order else np.sort(keys), prepend=0))
    if keep_order or steps["length"] * steps["bits"] <= n:
        return {"steps": steps}
    is_member = np.zeros(n, np.uint8)
    is_member[keys] = 1
    return {"mask": pack_integers(is_member)}


def pack_ids(ids: arrow.Column) -> Packed | list[str]:
    if pa.types.is_integer(ids.type):
        values = arrow.to_numpy(ids)
        if not len(values) or -EXACT < int(values.min()) <= int(values.max()) < EXACT:
            return pack_integers(values)
    return ids.cast(pa.string()).to_pylist()


def _base64(values: np.ndarray) -> str:
    return b64encode(values.tobytes()).decode()
