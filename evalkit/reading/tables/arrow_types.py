"""Arrow's many types, reduced to numbers, booleans, text, bytes, and lists and records of those."""

import json
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pandas as pd

from evalkit.runs import arrow
from evalkit.runs.arrow import Column

_SPARK_VECTOR = {"type", "size", "indices", "values"}
_DENSE_VALUES = 1 << 26  # the most that sparse vectors are expanded to at once


def plain(column: Column) -> pa.ChunkedArray:
    """The same values without categories, views, decimals or dates, which few kernels take."""
    if arrow.is_number(column.type):  # of which a table may have many thousands
        return arrow.chunked(column)
    column = arrow.without_views(column)
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name.startswith("pandas."):
            return as_pandas_prints(column.to_pandas())
        return plain(pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type))
    if pa.types.is_dictionary(kind):
        chunks = [arrow.take(plain(c.dictionary), _codes(c)) for c in column.chunks]
        return pa.chunked_array([c for own in chunks for c in own.chunks], plain_type(kind.value_type))
    if pa.types.is_decimal(kind):
        return column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_timestamp(kind):
        return _timestamps_as_text(column)
    if pa.types.is_interval(kind):
        return arrow.chunked(arrow.from_strings([cell and str(tuple(cell)) for cell in column.to_pylist()]))
    if pa.types.is_temporal(kind) or pa.types.is_null(kind):
        return column.cast(pa.string())
    return column


@cache
def _plain_builtin_type(kind: pa.DataType) -> pa.DataType:
    return plain(pa.chunked_array([], kind)).type


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type that `plain` gives a column of this type."""
    if isinstance(kind, pa.BaseExtensionType):
        return pa.string() if kind.extension_name.startswith("pandas.") else plain_type(kind.storage_type)
    return _plain_builtin_type(kind)


def _codes(categories: pa.DictionaryArray) -> np.ndarray:
    return arrow.to_numpy(categories.indices.cast(pa.int64()), -1)


def is_ordered(kind: pa.DataType) -> bool:
    return bool(pa.types.is_dictionary(kind) and kind.ordered)


def categories(column: Column) -> list[object]:
    """Those of an ordered dictionary column, from the lowest. Empty if its chunks disagree on them."""
    orders = [plain(chunk.dictionary).to_pylist() for chunk in arrow.chunked(column).chunks]
    return orders[0] if orders and all(order == orders[0] for order in orders) else []


def as_pandas_prints(series: pd.Series) -> pa.ChunkedArray:
    """Periods and intervals as text, such as 2024-01 and (30, 60]."""
    codes, distinct = series.factorize()
    return arrow.chunked(arrow.take(arrow.from_strings([str(value) for value in distinct]), codes))


def register_pandas_types(schema: pa.Schema) -> None:
    """Teach Arrow pandas' own types, if a file's schema holds one. Without that, a month reads as 648."""
    names = ((field.metadata or {}).get(b"ARROW:extension:name", b"") for field in schema)
    if any(name.startswith(b"pandas.") for name in names):
        pa.array(pd.PeriodIndex([], freq="D"))  # pandas registers its types when it first converts one


def _timestamps_as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid:  # the machine does not know the time zone, so the times stay in UTC
        in_utc = column.cast(pa.timestamp(column.type.unit)).cast(pa.string())
        return pc.replace_substring_regex(in_utc, "$", "Z", max_replacements=1)


def fields(name: str, kind: pa.DataType) -> dict[str, pa.DataType]:
    """The columns that a column of a plain type stands for: itself, or each field of a record: probs.cat."""
    own = {field.name: field.type for field in kind} if pa.types.is_struct(kind) else {}
    if not own or "bytes" in own or own.keys() == {"path"}:  # a picture is one value
        return {name: kind}
    if own.keys() == _SPARK_VECTOR:
        return {f"{name}.values": own["values"]}
    return {f"{name}.{key}": plain_type(inner) for key, inner in own.items()}


def field(column: Column, outer: str, name: str) -> pa.ChunkedArray:
    """The plain column that `fields` calls `name`, from the column called `outer`."""
    column = plain(column)
    if name == outer:
        return column
    if set(column.type.names) == _SPARK_VECTOR:
        return _dense(column)
    return plain(pc.struct_field(column, [name.removeprefix(f"{outer}.")]))


def _dense(vectors: pa.ChunkedArray) -> pa.ChunkedArray:
    """Spark's vectors as lists. Sparse ones too large to expand, such as word counts, stay records."""
    sizes, indices, values = (pc.struct_field(vectors, key) for key in ("size", "indices", "values"))
    is_sparse = arrow.to_numpy(pc.is_valid(sizes))
    if not is_sparse.any():
        return values
    stored = arrow.to_numpy(pc.list_value_length(values))
    lengths = np.where(is_sparse, arrow.to_numpy(sizes), stored)
    offsets = np.cumsum([0, *lengths])
    if offsets[-1] > _DENSE_VALUES:
        return vectors
    rows = np.repeat(np.arange(len(vectors)), stored)
    places = np.arange(len(rows)) - (np.cumsum(stored) - stored)[rows]
    places[is_sparse[rows]] = arrow.to_numpy(pc.list_flatten(indices))
    dense = np.zeros(offsets[-1])
    dense[offsets[rows] + places] = arrow.to_numpy(pc.list_flatten(values))
    return arrow.chunked(pa.LargeListArray.from_arrays(arrow.from_numpy(offsets), arrow.from_numpy(dense)))


def class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """For each `ClassLabel` column that Hugging Face's datasets wrote, the names that its numbers stand for."""
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        return {
            column: [str(name) for name in feature["names"]]
            for column, feature in features.items()
            if isinstance(feature, dict)
            and feature.get("_type") == "ClassLabel"
            and column in schema.names
            and pa.types.is_integer(schema.field(column).type)
        }
    except AttributeError, KeyError, TypeError, ValueError:
        return {}
