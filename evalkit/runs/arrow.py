"""NumPy and Python values to Arrow and back, through buffers.

pyarrow's own ways (`pa.array`, `pa.scalar`, `to_numpy`, and any kernel given a Python value) import
pandas, which costs a small report more than reading does.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

type Column = pa.Array | pa.ChunkedArray

_GOLDEN_RATIO = (1 + 5**0.5) / 2


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def is_binary(kind: pa.DataType) -> bool:
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def from_numpy(values: np.ndarray, missing: np.ndarray | None = None) -> pa.Array:
    """(N,) numbers or booleans as an Arrow array that is null where `missing` is true."""
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    data = _bits(values) if values.dtype == bool else pa.py_buffer(values)
    valid = None if missing is None else _bits(~missing)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [valid, data])


def from_strings(values: Sequence[str | None]) -> pa.Array:
    """Python strings as an Arrow array. None becomes null."""
    array = from_bytes([None if value is None else value.encode(errors="replace") for value in values])
    return array.view(pa.string() if array.type == pa.binary() else pa.large_string())


def from_bytes(values: Sequence[bytes | None] | np.ndarray) -> pa.Array:
    """Python bytes, or the rows of an (N, length) uint8 array, as an Arrow array. None becomes null."""
    if isinstance(values, np.ndarray):
        offsets = np.arange(len(values) + 1) * values.shape[1]
        content, valid = pa.py_buffer(np.ascontiguousarray(values)), None
    else:
        filled = [value or b"" for value in values]
        offsets = np.cumsum([0, *map(len, filled)])
        content = pa.py_buffer(b"".join(filled))
        valid = _bits(np.array([value is not None for value in values], bool))
    kind, width = (pa.binary(), np.int32) if offsets[-1] < 2**31 else (pa.large_binary(), np.int64)
    return pa.Array.from_buffers(kind, len(values), [valid, pa.py_buffer(offsets.astype(width)), content])


def without_views(column: Column) -> pa.ChunkedArray:
    """A column in which text, bytes and lists have their classic layout. Few kernels take polars' views."""
    column = chunked(column)
    kind = classic_type(column.type)
    if kind == column.type:
        return column
    if pa.types.is_list_view(column.type) or pa.types.is_large_list_view(column.type):
        return pa.chunked_array([_as_list(chunk).cast(kind) for chunk in column.chunks], kind)
    return column.cast(kind)


def classic_type(kind: pa.DataType) -> pa.DataType:
    """The type that `without_views` gives a column of this type."""
    if pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(classic_type(field.type)) for field in kind])
    if pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind):
        return pa.large_list(classic_type(kind.value_type))
    if is_list(kind) and (inner := classic_type(kind.value_type)) != kind.value_type:
        return pa.large_list(inner)
    return kind


def _as_list(views: pa.Array) -> pa.Array:
    offsets = np.cumsum([0, *to_numpy(pc.list_value_length(views))], dtype=np.int64)
    return pa.LargeListArray.from_arrays(from_numpy(offsets), views.flatten(), mask=views.is_null())


def to_numpy(column: Column, fill: Any = None) -> np.ndarray:
    """A column of numbers or booleans as (N,) NumPy, which may be read-only.

    Nulls become `fill`: by default NaN among floats, and otherwise 0 or False.
    """
    if pa.types.is_boolean(column.type):
        return to_numpy(column.cast(pa.uint8()), fill).view(bool)
    kind = "f" if pa.types.is_floating(column.type) else "ui"[pa.types.is_signed_integer(column.type)]
    dtype = np.dtype(f"{kind}{column.type.bit_width // 8}")
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    parts = [
        np.frombuffer(c.buffers()[1], dtype, len(c), c.offset * dtype.itemsize) for c in chunks if len(c)
    ]
    values = parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, dtype), *parts])
    if not column.null_count:
        return values
    fill = (np.nan if kind == "f" else 0) if fill is None else fill
    return np.where(to_numpy(pc.is_null(column)), dtype.type(fill), values)


def take(column: Column, rows: np.ndarray) -> Column:
    """The cells at these positions. A negative position gives null."""
    if (
        len(rows) > 1000
        and rows[0] >= 0
        and rows[-1] - rows[0] == len(rows) - 1
        and (np.diff(rows) == 1).all()
    ):
        return column[rows[0] : rows[-1] + 1]  # a split is usually one stretch, which needs no copy
    missing = rows < 0
    return column.take(from_numpy(rows, missing if missing.any() else None))


def spread_rows(length: int, count: int) -> np.ndarray:
    """At most `count` ascending positions from all over `length` rows, the same on every call.

    One is drawn from each of `count` equal stretches, since a fixed step could follow a cycle in the rows.
    """
    if length <= count:
        return np.arange(length)
    edges = np.arange(count + 1) * length // count
    offsets = np.arange(count) ** 2 * _GOLDEN_RATIO % 1  # evenly scattered, without loading numpy.random
    return edges[:-1] + (offsets * np.diff(edges)).astype(np.intp)


def sample(column: Column, count: int) -> pa.ChunkedArray:
    """At most `count` cells from all over a column, in their order."""
    column = chunked(column)
    rows = spread_rows(len(column), count)
    # Taking from the whole column would first copy all its chunks into one.
    starts = np.cumsum([0, *map(len, column.chunks)])
    rows_by_chunk = np.split(rows, np.searchsorted(rows, starts[1:]))
    pieces = zip(column.chunks, starts, rows_by_chunk, strict=False)
    taken = [take(chunk, own - start) for chunk, start, own in pieces if len(own)]
    return chunked(pa.concat_arrays(taken)) if taken else column


def blank(column: Column, where: np.ndarray) -> Column:
    """`column` with nulls where the mask is true."""
    return take(column, np.where(where, -1, np.arange(len(column)))) if where.any() else column


def matches(column: Column, pattern: str) -> np.ndarray:
    """Which cells of a text column hold a regular expression. Nulls do not."""
    return to_numpy(pc.match_substring_regex(column, pattern))


def encode(column: Column) -> tuple[pa.Array, np.ndarray]:
    """The distinct values in order of appearance, and each row's int32 place among them (-1 for null)."""
    coded = pc.dictionary_encode(chunked(column))
    if not len(coded):
        return pa.nulls(0, column.type), np.empty(0, np.int32)
    indices = pa.chunked_array([chunk.indices for chunk in coded.chunks])
    return coded.chunks[-1].dictionary, to_numpy(indices, -1)


def chunked(column: Column) -> pa.ChunkedArray:
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def _bits(mask: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))
