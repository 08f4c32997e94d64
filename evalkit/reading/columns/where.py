"""The rows that --where asks for."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.errors import InputError, listing
from evalkit.reading.columns.labels import spelling
from evalkit.reading.tables import cells
from evalkit.reading.tables.table import Table
from evalkit.runs import arrow

_FLAGS = {"true": "1", "false": "0"}


def matching_rows(table: Table, name: str, wanted: Sequence[str]) -> np.ndarray:
    """A mask of the rows that have any of these values in a column. Each value must occur.

    Numbers match by value, so 0.10 is 0.1, and true is 1. An empty value matches blank cells.
    """
    column = table.column(name)
    if pa.types.is_nested(column.type):
        raise InputError(f"--where needs one value a row, and {name} has several.")
    typed = cells.as_metadata(column, table.marks)
    distinct, codes = arrow.encode(column if typed is None else typed)
    shown = [*pc.cast(distinct, pa.string()).to_pylist(), ""]  # a null's code of -1 picks the last
    is_text = arrow.is_text(distinct.type)
    places: dict[object, list[int]] = {}
    for place, value in enumerate(shown):
        places.setdefault(_comparable(value, is_text), []).append(place)
    mask = np.zeros(len(table), bool)
    for value in wanted:
        is_match = np.zeros(len(shown), bool)
        is_match[places.get(_comparable(value, is_text), [])] = True
        rows = is_match[codes]
        if not rows.any():
            raise InputError(
                f"--where finds no row whose {name} is {value!r}. Its values are {listing(shown[:-1], most=10)}."
            )
        mask |= rows
    return mask


def _comparable(value: str, is_text: bool) -> object:
    value = spelling(value).removesuffix(" 00:00:00")  # a date that was saved as a time
    if is_text:
        return value
    try:
        return int(_FLAGS.get(value.lower(), value))
    except ValueError:
        pass
    try:
        return repr(float(value))  # text, so that NaN equals itself
    except ValueError:
        return value
