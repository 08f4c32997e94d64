"""A metadata column as numbers, whatever it arrived as."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.analysis.privacy import name_words
from evalkit.errors import InputError, check_length
from evalkit.metrics.arrays import to_numpy
from evalkit.runs import arrow

type Column = np.ndarray | pa.ChunkedArray

UNREADABLE = "its values are not single numbers, texts, flags or dates"
FLAGS = ("false", "true")
EXACT_INTEGERS = 2**53  # float64 tells larger ones apart no longer
_EPOCH = date(1970, 1, 1)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")


@dataclass(frozen=True)
class Variable:
    """One float a row, NaN where missing: a number, a day since 1970, or a position in `labels`."""

    name: str
    values: np.ndarray
    labels: tuple[str, ...] | None = None  # sorted
    dates: bool = False

    @cached_property
    def ordered(self) -> np.ndarray:
        """The values that are there, ascending."""
        return np.sort(self.values[~np.isnan(self.values)])

    @cached_property
    def distinct(self) -> np.ndarray:
        is_first = np.ones(len(self.ordered), bool)
        is_first[1:] = self.ordered[1:] != self.ordered[:-1]
        return self.ordered[is_first]

    @cached_property
    def integers(self) -> bool:
        return self.labels is None and not self.dates and bool((self.distinct % 1 == 0).all())

    @cached_property
    def words(self) -> set[str]:
        return set(name_words(self.name))

    def show(self, value: float) -> str:
        if self.labels is not None:
            return self.labels[int(value)]
        if self.dates:
            return str(_EPOCH + timedelta(days=int(value)))
        return str(self.values.dtype.type(value) + 0).removesuffix(".0")


def as_column(values: Any) -> Column:
    """A list, array, tensor, Series or Arrow array as NumPy numbers, or else as Arrow."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return pa.chunked_array([values]) if isinstance(values, pa.Array) else values
    if not isinstance(values, list | tuple) and not hasattr(values, "iloc"):
        values = np.atleast_1d(to_numpy(values))
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim > 1 or values.dtype.kind in "biuf":
            return values
    try:
        return as_column(pa.array(values, from_pandas=True))
    except pa.ArrowException, OverflowError:  # a mixture of types, which only text can hold
        return as_column(pa.array([None if v is None or v != v else str(v) for v in values], pa.string()))


def read_variable(
    name: str, column: Column, rows: np.ndarray | None = None, like: Variable | None = None
) -> Variable | None:
    """These `rows` of a column, or all. None unless it holds one number, text, flag or date a row.

    `like` is the same column as read from a sample, whose coding is kept. Texts that it lacks become -1.
    """
    if isinstance(column, np.ndarray):
        if column.ndim != 1:
            return None
        array = arrow.from_numpy(column if rows is None else column[rows])
    else:
        array = (column if rows is None else arrow.take(column, rows)).combine_chunks()
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    kind = array.type
    if pa.types.is_integer(kind) and (like.labels if like else _is_long(array)):
        return _from_text(name, array.cast(pa.string()), like)
    if arrow.is_text(kind):
        return _from_text(name, array, like)
    if pa.types.is_boolean(kind):
        return Variable(name, _floats(array), FLAGS)
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return Variable(name, _floats(array.cast(pa.date32(), safe=False).cast(pa.int32())), dates=True)
    numeric = arrow.is_number, pa.types.is_decimal, pa.types.is_null
    return Variable(name, _floats(array)) if any(test(kind) for test in numeric) else None


def _is_long(integers: pa.Array) -> bool:
    return any(abs(end or 0) > EXACT_INTEGERS for end in pc.min_max(integers).as_py().values())


def _from_text(name: str, array: pa.Array, like: Variable | None) -> Variable:
    encoded = array.dictionary_encode()
    texts = encoded.dictionary.to_pylist()
    labels = like.labels if like else _labels(texts)
    if labels is None:
        numbers = [_day(text) for text in texts]
    else:
        position = {label: i for i, label in enumerate(labels)}
        numbers = [position.get(text, -1) if text.strip() else math.nan for text in texts]
    which = arrow.to_numpy(encoded.indices, fill=-1)
    return Variable(name, np.array([*numbers, math.nan])[which], labels, dates=labels is None)


def _labels(texts: list[str]) -> tuple[str, ...] | None:
    """The texts that are not blank, in order; None if they are all dates, of more than one day."""
    labels = [text for text in texts if text.strip()]
    dated = not any(math.isnan(_day(text)) for text in labels) and len({text[:10] for text in labels}) > 1
    return None if dated else tuple(sorted(labels))


def _day(text: str) -> float:
    try:
        return (date.fromisoformat(text[:10]) - _EPOCH).days if _ISO_DATE.fullmatch(text) else math.nan
    except ValueError:
        return math.nan


def _floats(array: pa.Array) -> np.ndarray:
    """The values, with NaN for those missing or infinite."""
    # Single precision stays as it is, so that a stored 0.7 is not "less than 0.7".
    kind = pa.float32() if array.type in (pa.float16(), pa.float32()) else pa.float64()
    values = arrow.to_numpy(array.cast(kind, safe=False))
    return np.where(np.isinf(values), np.nan, values)


def named_columns(what: str, table: Any, n: int) -> dict[str, Any]:
    """The (n,) columns of a dict, DataFrame or Arrow table, by name. None has no columns."""
    if table is None:
        return {}
    if hasattr(table, "column_names"):
        items = list(zip(table.column_names, table.columns, strict=True))
    elif isinstance(table, Mapping) or (hasattr(table, "iloc") and table.ndim == 2):
        items = list(table.items())
    else:
        raise InputError(f"Expected {what} as a dict of columns or a DataFrame, got {type(table).__name__}.")
    columns: dict[str, Any] = {}
    for name, values in items:
        if str(name) in columns:
            raise InputError(f"Two columns of {what} are called {str(name)!r}. Rename one.")
        columns[str(name)] = as_column(values)
        check_length(f"the column {str(name)!r}", len(columns[str(name)]), n)
    return columns
