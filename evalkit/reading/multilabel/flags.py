"""Labels saved as 0 and 1: in an array, a column of lists, or a column a label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.errors import InputError, listing
from evalkit.metrics.label_sets import LabelSets
from evalkit.metrics.padding import PADDING
from evalkit.reading.columns import labels
from evalkit.reading.tables import cells
from evalkit.reading.tables.table import Table, data_rows
from evalkit.runs import arrow
from evalkit.runs.blocks import Matrix

_WORDS = {"false": 0, "no": 0, "true": 1, "yes": 1}
_VALUES = (0, 1, *PADDING)


@dataclass(frozen=True)
class LabelColumns:
    """The labels that some columns give each row, in those columns' own order."""

    columns: tuple[str, ...]
    names: tuple[str, ...] | None  # None where only their positions tell the labels apart
    is_complete: bool  # there is a place for every label, and not only for those in use
    present: LabelSets
    unknown: LabelSets
    blank: np.ndarray  # (N,) for the rows that have no value at all; they are empty in both sets
    notes: tuple[str, ...] = ()
    separator: str | None = None  # of tags that were joined

    @property
    def width(self) -> int:
        return self.present.width

    @property
    def title(self) -> str:
        return listing(self.columns, most=3)

    def take(self, rows: np.ndarray) -> LabelColumns:
        """The rows at these positions. A negative position gives a blank row."""
        blank = self.blank[rows] | (rows < 0)
        return replace(self, present=self.present.take(rows), unknown=self.unknown.take(rows), blank=blank)


def holds_flags(table: Table, name: str) -> bool:
    """Whether a sample of a column has only 0 and 1, or words for them, and marks for what is unknown."""
    column = table.columns[name]
    if isinstance(column, np.ndarray):
        is_matrix = column.ndim == 2 and column.shape[1] > 0 and column.dtype.kind in "biuf"
        return is_matrix and _are_flags(column[arrow.spread_rows(len(column), cells.SAMPLE)])
    sample = _numbered(table.sample(name).drop_null())
    if cells.holds_lists(sample):
        try:
            values = cells.rows_of_numbers(sample)
        except InputError:  # lists of several lengths hold the labels' numbers
            return False
        is_filled = not np.isnan(values).all(axis=1).any() or values.shape[1] > 2
        return _are_flags(values) and is_filled
    if pa.types.is_nested(sample.type):
        return False
    return all(_flag(labels.spelling(cell)) is not None for cell in set(sample.to_pylist()))


def holds_flag_lists(table: Table, name: str) -> bool:
    """Whether one column has a 0 or a 1 for every label."""
    return (table.axes(name) > 1 or cells.holds_lists(_numbered(table.sample(name)))) and holds_flags(
        table, name
    )


def _are_flags(values: np.ndarray) -> bool:
    return bool((np.isin(values, _VALUES) | np.isnan(values)).all())


def _numbered(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Printed lists of True and False as lists of 1 and 0."""
    if not arrow.is_text(column.type) or not arrow.matches(column[:1000], r"\[\s*(True|False)").any():
        return column
    return pc.replace_substring(pc.replace_substring(column, "True", "1"), "False", "0")


def _flag(name: str) -> float | None:
    if cells.is_missing(name):
        return np.nan
    value = _WORDS.get(name.lower(), labels.as_position(name.replace("−", "-")))
    return value if value in _VALUES else None


class _Block(NamedTuple):
    ones: LabelSets
    unknown: LabelSets  # but for those in `minus_ones`
    minus_ones: LabelSets
    has_zero: bool
    fault: tuple[int, int, float] | None  # a row, a column and its value, which is no flag


def read_flags(table: Table, columns: Sequence[str], names: Sequence[str] | None) -> LabelColumns:
    """Blank, -1 and -100 are unknown. But where there is no 0, and there is -1, that means absent."""
    blocks = _matrix(table, columns).sum(_read_block, description="Reading labels")
    start = 0
    for block in blocks:
        if block.fault is not None:
            row, place, value = block.fault
            raise _not_a_flag(columns[place % len(columns)], data_rows([start + row]), f"{value:g}")
        start += len(block.ones)
    ones, unknown, minus_ones = (LabelSets.stacked([block[i] for block in blocks]) for i in range(3))  # type: ignore[misc]
    notes = []
    if any(block.has_zero for block in blocks):
        unknown |= minus_ones
    elif len(minus_ones.labels):
        notes.append(f"{listing(columns, most=3)} has no 0, so -1 is read as absent.")
    elif len(unknown.labels) and len(ones.labels):
        raise InputError(
            f"{listing(columns, most=3)} has only 1 and blanks. A blank is an unknown label, so no label would "
            "be known to be absent. Fill in 0 where it is."
        )
    blank = unknown.sizes == unknown.width
    unknown = unknown.where(~blank[unknown.rows])
    return LabelColumns(
        tuple(columns), tuple(names) if names else None, True, ones, unknown, blank, tuple(notes)
    )


def _read_block(block: np.ndarray) -> list[_Block]:
    ones = LabelSets.of_mask(block == 1)
    zeros = block.size - int(np.count_nonzero(block != 0))
    if len(ones.labels) + zeros == block.size:
        nothing = LabelSets.empty(*block.shape)
        return [_Block(ones, nothing, nothing, zeros > 0, None)]
    is_unknown, is_minus_one = np.isnan(block) | (block == np.int16(-100)), block == np.int16(-1)
    faults = np.argwhere(~(is_unknown | is_minus_one | (block == 0) | (block == 1)))
    fault = None
    if len(faults):
        row, column = map(int, faults[0])
        fault = row, column, float(block[row, column])
    return [_Block(ones, LabelSets.of_mask(is_unknown), LabelSets.of_mask(is_minus_one), zeros > 0, fault)]


def _matrix(table: Table, columns: Sequence[str]) -> Matrix:
    first = table.columns[columns[0]]
    if isinstance(first, np.ndarray) and first.ndim == 2 and first.dtype.kind in "biu":
        return Matrix.of(first)  # without the copy in floats
    if len(columns) == 1 and isinstance(first, pa.ChunkedArray):
        table.columns[columns[0]] = _numbered(first)
    are_text = [arrow.is_text(getattr(table.columns[name], "type", pa.null())) for name in columns]
    if table.axes(columns[0]) > 1 or (len(columns) > 1 and not any(are_text)):
        return table.matrix(columns)
    return Matrix.of(np.stack([_spelled_flags(table, name) for name in columns], axis=1))


def _spelled_flags(table: Table, column: str) -> np.ndarray:
    found = labels.labels_of(column, table.column(column))
    values = [_flag(name) for name in found.names]
    if None in values:
        name = found.names[values.index(None)]
        raise _not_a_flag(column, found.first_row(name), cells.quoted(name))
    return np.array([*values, np.nan], np.float16)[found.codes]


def _not_a_flag(column: str, row: str, value: str) -> InputError:
    return InputError(
        f"column {column}, {row}: expected 0 or 1, or -1 or a blank for an unknown label, got {value}. "
        "Round soft labels, and --drop a column that is no label."
    )
