"""Row ids: one spelling in every format, no absolute paths, and no repeats."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.errors import InputError, listing
from evalkit.reading import headers
from evalkit.reading.tables import cells
from evalkit.runs import arrow
from evalkit.runs.arrow import Column
from evalkit.runs.paths import ABSOLUTE, last_steps, without_host

_WHOLE = r"^(?:0|-?[1-9][0-9]{0,17})(?:\.0+)?$"


@dataclass(frozen=True)
class IdColumn:
    """A column that may name the rows of one split."""

    name: str
    values: pa.ChunkedArray
    is_stated: bool  # by a flag, a join or the name id, so any repeat is a fault

    @cached_property
    def first(self) -> np.ndarray | None:
        """As `first_places` gives."""
        return first_places(self.values)


def is_index(name: str) -> bool:
    """Whether a column's name is that of a saved DataFrame index, which may only number the rows."""
    return headers.claim(name) == ("id", headers.Rank.VAGUE)


def file_ids(paths: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """File names as ids. A URL loses its host and query, which may hold a key."""
    names = as_ids(paths)
    if names is None or not arrow.is_text(names.type) or not pc.any(pc.match_substring(names, "://")).as_py():
        return names
    return without_host(names)


def as_ids(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Integers if every id is one, so that a CSV's ids join an array's; else text. None for other types."""
    if pa.types.is_integer(column.type):
        return column
    if pa.types.is_floating(column.type):
        values = cells.numbers(column).astype(np.float64)
        if np.array_equal(np.floor(values), values, equal_nan=True) and not (abs(values) > 2**53).any():
            return arrow.chunked(arrow.from_numpy(np.nan_to_num(values).astype(np.int64), np.isnan(values)))
        column = arrow.chunked(arrow.from_numpy(values, np.isnan(values)))
    try:
        text = column if arrow.is_text(column.type) else column.cast(pa.string())
    except pa.ArrowException:
        return None
    if pc.any(pc.match_substring_regex(text, r"^\s|[\s)\]']$")).as_py():
        text = pc.replace_substring_regex(cells.unquoted(text), cells.WRAPPER, r"\1")
    if all(pc.all(pc.match_substring_regex(part, _WHOLE)).as_py() for part in (text.drop_null()[:1], text)):
        return pc.replace_substring_regex(text, r"\.0+$", "").cast(pa.int64())
    return text


def first_places(ids: Column) -> np.ndarray | None:
    """For each row, the first row with its id; None if no id repeats. Null ids never repeat."""
    if pa.types.is_integer(ids.type) and not ids.null_count:
        keys = np.sort(arrow.to_numpy(ids))  # far quicker than a hash table
        if not (keys[1:] == keys[:-1]).any():
            return None
    values, codes = arrow.encode(ids)
    if len(values) == len(ids) - ids.null_count:
        return None
    rows = np.arange(len(ids))
    first = np.empty(len(values) + 1, np.int64)
    first[codes[::-1]] = rows[::-1]
    return np.where(codes < 0, rows, first[codes])


def repeated(ids: Column, first: np.ndarray) -> str:
    """The ids that repeat, for a message. `first` is from `first_places`."""
    rows = np.unique(first[first != np.arange(len(first))])
    return shown(arrow.take(ids, rows))


def shown(ids: Column) -> str:
    """The first few ids, for a message or a note."""
    return listing(map(cells.quoted, without_folders(ids[:5]).to_pylist()), len(ids))


def padding(ids: Column, first: np.ndarray, ranks: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Which rows a distributed sampler added to even out the ranks: those that repeat another rank's row."""
    again = ranks != ranks[first]
    if (bad := again & (target != target[first])).any():
        raise InputError(
            f"ranks logged the ids {shown(arrow.take(ids, np.flatnonzero(bad)))} with different labels. "
            "Log each example's index in the whole data set, not a count that each rank starts from 0."
        )
    return again


def filled(ids: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """A row without an id, among rows that have one, goes by its position."""
    if ids.null_count in (0, len(ids)):
        return None if ids.null_count else ids
    places = arrow.from_numpy(np.arange(len(ids))).cast(pa.string())
    return pc.coalesce(ids.cast(pa.string()), pc.utf8_replace_slice(places, 0, 0, "row "))


def without_folders(column: Column, pattern: str = ABSOLUTE) -> Column:
    """Cells that are absolute paths, also inside quotes or `PosixPath(...)`, cut to their last step."""
    opening = r"^\s*(?:[\w.]*[(\[]?')?"  # what `cells.unquoted` takes off
    if not arrow.is_text(column.type) or not arrow.matches(column, opening + pattern[1:]).any():
        return column
    paths = cells.unquoted(column)
    return pc.if_else(pc.match_substring_regex(paths, pattern), last_steps(paths), column)


def private(columns: Sequence[pa.ChunkedArray | None]) -> list[pa.ChunkedArray | None]:
    """A run's ids, with absolute paths cut to the fewest last steps that keep different paths apart.

    So the same files get the same ids on any machine. If three steps are not enough, a hash is added.
    """
    texts = {i: c.cast(pa.string()) for i, c in enumerate(columns) if c is not None and arrow.is_text(c.type)}
    if not any(arrow.matches(text, ABSOLUTE).any() for text in texts.values()):
        return list(columns)
    paths = pc.unique(
        pa.chunked_array([chunk for text in texts.values() for chunk in text.chunks])
    ).drop_null()
    names = next((tails for n in (1, 2, 3) if first_places(tails := last_steps(paths, n)) is None), None)
    if names is None:
        pairs = zip(paths.to_pylist(), last_steps(paths, 1).to_pylist(), strict=True)
        names = arrow.from_strings(
            [f"{tail}#{hashlib.sha256(path.encode()).hexdigest()[:12]}" for path, tail in pairs]
        )
    return [names.take(pc.index_in(texts[i], paths)) if i in texts else c for i, c in enumerate(columns)]
