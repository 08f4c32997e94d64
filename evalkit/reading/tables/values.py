"""Tables from values in memory: arrays, lists, DataFrames and Arrow tables."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.errors import InputError, listing
from evalkit.metrics.arrays import to_numpy
from evalkit.metrics.classes import distinct_names
from evalkit.metrics.labels import not_hot
from evalkit.reading import headers
from evalkit.reading.tables import arrow_types
from evalkit.reading.tables.table import Table
from evalkit.runs import arrow
lazy from evalkit.runs.images import codec

CLASS_KEYS = ("classes", "class names", "classnames", "target names", "label names")
_ESSENTIAL = ("target", "predicted", "scores", "confidence", "id", "split")


def from_arrow(table: pa.Table) -> Table:
    """An Arrow table in memory, with a column for each field of a column of records."""
    names = distinct_names(name.strip() for name in table.column_names)
    found = Table(_spread(dict(zip(names, map(arrow_types.plain, table.columns), strict=True))), len(table))
    found.class_names = arrow_types.class_names(table.schema)
    _add_orders(found, dict(zip(names, table.columns, strict=True)))
    return found


def _add_orders(table: Table, columns: Mapping[str, Any]) -> None:
    """Keep the order of each ordered Categorical, of pandas or of Arrow."""
    for name, column in columns.items():
        if getattr(getattr(column, "dtype", None), "ordered", False):
            table.orders[name] = list(column.dtype.categories)
        elif isinstance(column, pa.Array | pa.ChunkedArray) and arrow_types.is_ordered(column.type):
            table.orders[name] = arrow_types.categories(column)


def _spread(columns: dict[str, Any]) -> dict[str, Any]:
    """With a column for each field of a column of records."""
    spread = {}
    for name, column in columns.items():
        for own in arrow_types.fields(name, getattr(column, "type", pa.null())):
            spread[own] = column if own == name else arrow_types.field(column, name, own)
    return spread


def from_frame(frame: Any) -> Table:
    """A pandas DataFrame. An index is a column if it has a name, holds text, or is all that names the rows."""
    index = frame.index
    if any(name is not None for name in index.names) or (index.nlevels == 1 and index.dtype.kind == "O"):
        frame = frame.reset_index(drop=any(name in frame.columns for name in index.names))
    names = distinct_names(str(name).strip() for name in frame.columns)
    series = {name: frame.iloc[:, i] for i, name in enumerate(names)}
    table = Table(_spread({name: _from_series(column) for name, column in series.items()}), len(frame))
    _add_orders(table, series)
    _add_index(table, frame.index)
    return table


def _add_index(table: Table, index: Any) -> None:
    """Add a pandas index as the column `index` if it names each row, as neither positions nor a column do."""
    if index.nlevels > 1 or not index.is_unique or np.array_equal(index, np.arange(len(table))):
        return
    if not any(_names_rows(table, name) for name in table.names):
        table.columns.setdefault("index", _from_series(index.to_series()))


def _names_rows(table: Table, name: str) -> bool:
    role, rank = headers.claim(name)
    if role != "id" or table.axes(name) > 1:
        return False
    may_be_a_group = rank == headers.Rank.QUALIFIED  # such as patient_id
    return not may_be_a_group or len(pc.unique(table.column(name))) == len(table)


def _from_series(series: Any) -> pa.ChunkedArray | np.ndarray:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind != "O":
        return as_column(series.to_numpy())
    if str(getattr(series.dtype, "categories", series).dtype).startswith(("interval", "period")):
        return arrow_types.as_pandas_prints(series)
    try:
        return arrow_types.plain(pa.array(series, from_pandas=True))
    except pa.ArrowException, OverflowError, TypeError, ValueError:
        return as_column(series.astype(object).where(series.notna(), None).tolist())


def from_mapping(arrays: Mapping[Any, Any], named: Sequence[str] = ()) -> Table:
    """Arrays by name. Single values are left out, and so are arrays of another length that play no role."""
    found = {str(key).strip(): value for key, value in arrays.items() if value is not None}
    classes = next((found.pop(key) for key in list(found) if headers.words(key) in CLASS_KEYS), None)
    columns = {name: as_column(value) for name, value in found.items() if _is_sequence(value)}
    is_by_token = _flatten_tokens(columns, named)
    lengths = {name: len(column) for name, column in columns.items()}
    essential = [name for name in named if name in lengths]
    essential = essential or [name for name in lengths if headers.claim(name).role in _ESSENTIAL]
    if len({lengths[name] for name in essential}) > 1:
        sizes = listing((f"{name} has {lengths[name]:,} rows" for name in essential), most=10)
        raise InputError(f"{sizes}. Expected one length; name the arrays to use, or --drop the others.")
    usual = Counter(lengths[name] for name in essential or lengths).most_common(1)
    table = Table(
        {name: c for name, c in columns.items() if len(c) == usual[0][0]}, usual[0][0] if usual else 0
    )
    if others := [name for name in columns if name not in table.columns]:
        table.notes.append(f"Left out {listing(others)}: not {len(table):,} rows long like the rest.")
    if is_by_token:
        table.notes.append("Each token of each sequence counts as a row.")
    _name_by_frames(table, found)
    _add_orders(table, found)
    indexes = [found[name].index for name in table.names if hasattr(found.get(name), "iloc")]
    if indexes and not is_by_token and all(index.equals(indexes[0]) for index in indexes):
        _add_index(table, indexes[0])
    if classes is not None and _is_sequence(classes):
        table.classes = to_numpy(classes).ravel().tolist()
    return table


def _flatten_tokens(columns: dict[str, Any], named: Sequence[str]) -> bool:
    """Make (N, T) labels with (N, T, K) scores into N * T rows. Says whether the columns were such."""

    def arrays(roles: tuple[str, ...], axes: int, kinds: str) -> list[str]:
        return [
            name
            for name, column in columns.items()
            if isinstance(column, np.ndarray) and column.ndim == axes and column.dtype.kind in kinds
            if name in named or headers.claim(name).role in roles
        ]

    targets, outputs = arrays(("target",), 2, "iu"), arrays(("predicted", "scores"), 3, "f")
    if not targets or not outputs or not not_hot(columns[targets[0]]).any():
        return False
    target, scores = columns[targets[0]], columns[outputs[0]]
    sequences, tokens = target.shape
    if scores.shape[:2] != target.shape or scores.shape[2] == tokens:
        raise InputError(
            f"{outputs[0]} has shape {scores.shape} and {targets[0]} has shape {target.shape}, which do not "
            "show that the last axis is the classes'. Reshape the scores to (rows, classes), and the labels "
            "to (rows,)."
        )
    for name, column in list(columns.items()):
        if isinstance(column, np.ndarray) and column.shape[:2] == target.shape:
            columns[name] = as_column(column.reshape(target.size, *column.shape[2:]))
        elif not isinstance(column, np.ndarray) and len(column) == sequences:
            del columns[name]
            own = f"sequence {name}" if headers.words(name) == "id" else name  # it names no one row now
            columns[own] = arrow.take(column, np.repeat(np.arange(sequences), tokens))
    return True


def _name_by_frames(table: Table, arrays: dict[str, Any]) -> None:
    """The header of a DataFrame of scores, or of one-hot labels, names the classes."""
    for name, value in arrays.items():
        header = list(map(str, getattr(value, "columns", ())))
        if len(header) < 2 or name not in table.columns or header == list(map(str, range(len(header)))):
            continue
        parsed = [headers.per_class(column) for column in header]
        classes = [own[1] for own in parsed if own] if all(parsed) else header
        table.headers[name] = list(classes)
        if headers.claim(name).role == "target":
            table.columns[name] = _named_labels(table.columns[name], classes)
        elif headers.claim(name).role in ("scores", "predicted"):
            table.classes = list(classes)


def _named_labels(rows: Any, classes: list[str]) -> Any:
    """One-hot rows as their classes' names, with none for a row of blanks. Other values stay as they are."""
    if not isinstance(rows, np.ndarray) or rows.dtype.kind not in "biuf":
        return rows
    blank = np.isnan(rows).all(axis=1)
    if (not_hot(rows) & ~blank).any():
        return rows
    places = np.where(blank, -1, rows.argmax(axis=1))
    return arrow.chunked(arrow.take(arrow.from_strings(distinct_names(classes)), places))


def _is_sequence(value: object) -> bool:
    return (
        hasattr(value, "__len__")
        and not isinstance(value, str | bytes | Mapping)
        and getattr(value, "ndim", 1) > 0
    )


def as_column(values: Any) -> pa.ChunkedArray | np.ndarray:
    """Any array or list as an Arrow column, or as a NumPy array if each row holds several values."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return arrow_types.plain(values)
    if isinstance(values, list | tuple | range):
        return _from_objects(list(values))
    if hasattr(values, "toarray"):  # a sparse matrix of SciPy
        return as_column(values.toarray())
    if hasattr(values, "notna") and values.ndim == 1:
        return _from_series(values)
    if hasattr(values, "__arrow_c_stream__") and not hasattr(values, "columns"):  # a polars Series
        return arrow_types.plain(pa.chunked_array(values))
    array = to_numpy(values)
    if array.ndim > 1 and array.size == len(array):
        array = array.reshape(-1)
    if array.dtype.kind == "O":
        return _from_objects(array.tolist())
    if array.ndim > 1:
        return array
    if array.dtype.kind in "biuf":
        return arrow.chunked(arrow.from_numpy(array if array.itemsize <= 8 else array.astype(np.float64)))
    names, codes = np.unique(array, return_inverse=True)
    if names.dtype.kind == "U" and (names.view(f"{names.dtype.str[0]}u4") > sys.maxunicode).any():
        raise InputError("an array of text is damaged: it holds what is no character. Save it again.")
    text = [
        name.decode(errors="replace") if isinstance(name, bytes) else str(name) for name in names.tolist()
    ]
    return arrow.chunked(arrow.take(arrow.from_strings(text), codes))


def _from_objects(values: list[Any]) -> pa.ChunkedArray | np.ndarray:
    kinds = set(map(type, values)) - {type(None)}
    if kinds and all(issubclass(kind, Real | np.bool_) for kind in kinds):
        array = np.array([False if value is None else value for value in values])
        is_exact = array.dtype.kind != "O" and not (kinds == {int} and array.dtype.kind == "f")
        if is_exact:
            return arrow.chunked(arrow.from_numpy(array, np.array([value is None for value in values])))
    elif "PIL.Image" in sys.modules and any(issubclass(k, sys.modules["PIL.Image"].Image) for k in kinds):
        return arrow.chunked(arrow.from_bytes([codec.lossless(value) for value in values]))
    elif kinds and (kinds <= {bytes, dict} or (kinds == {list} and _lists_records(values))):
        with suppress(pa.ArrowException, OverflowError):
            return arrow_types.plain(pa.array(values))
    elif _are_arrays(kinds) and (stacked := _stacked(values)) is not None:
        return as_column(stacked)
    return arrow.chunked(arrow.from_strings([_as_text(value) for value in values]))


def _are_arrays(kinds: set[type]) -> bool:
    has_arrays = any(
        hasattr(kind, "shape") or hasattr(kind, "tobytes") or kind in (list, tuple) for kind in kinds
    )
    return has_arrays and not any(issubclass(kind, str) for kind in kinds)


def _lists_records(lists: list[Any]) -> bool:
    return isinstance(next(filter(None, lists), [None])[0], dict)


def _stacked(values: list[Any]) -> np.ndarray | None:
    """Rows of numbers of one shape as one array, with NaN for what is missing."""
    try:
        shape = to_numpy(next(value for value in values if value is not None)).shape
        array = to_numpy([np.full(shape, np.nan) if value is None else value for value in values])
        return array.astype(np.float64) if array.dtype.kind == "O" else array
    except ValueError, TypeError, OverflowError:
        return None


def _as_text(value: object) -> str | None:
    if value is None or (isinstance(value, float) and value != value):
        return None
    return str(value.tolist() if isinstance(value, np.ndarray) else value)
