"""Cells as people save them, turned into numbers, rows of numbers and metadata."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.errors import InputError
from evalkit.runs import arrow
from evalkit.runs.arrow import Column

SAMPLE = 200  # cells that show what kind of values a column holds
MISSING = r"(?i)^(|nan|-nan|na|n/a|#n/a|<na>|none|null|\\n|\?|-|--|–|—|\.)$"
# What print() leaves around one value: tensor(1, device='cuda:0'), np.float32(0.5), array([2]).
WRAPPER = r"(?s)^(?:tensor|Tensor[A-Z]\w*|array|tf\.Tensor|(?:np|numpy)\.\w+)\((.*?)(?:,\s*\w+=.*)?\)$"

INTERVAL = r"^\s*(?:\([^()]*\]|\[[^\[\]]*\))\s*$"  # (30, 60], as pandas.cut names a band
_GROUPED = r"[1-9]\d{{0,2}}(?:[{0} '’]\d{{3}})+"
_NUMBER = r"(?i)^[-+]?(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+|inf|infinity)(?:e[-+]?\d+)?$"
NUMBER = {
    mark: _NUMBER.format(grouped=_GROUPED.format(other), mark=mark) for mark, other in (".,", ",.")
}  # by decimal mark


class CellError(InputError):
    """One cell is not what its column needs. `evalkit.reading.tables.table.Table` says where it is."""

    def __init__(self, problem: str, row: int = 0):
        super().__init__(problem)
        self.row = row


def quoted(value: object) -> str:
    """A user's value in a message: short, and with no control characters."""
    text = repr(value if isinstance(value, str) else str(value))
    return text if len(text) <= 60 else f"{text[:56]}...{text[0]}"


def is_missing(cell: str) -> bool:
    """Whether a cell is blank, or a mark such as NA."""
    return bool(re.match(MISSING, cell))


def unquoted(text: Column) -> Column:
    """Text without spaces, or what Python prints around it: PosixPath('a.jpg'), ('a.jpg',), ['a.jpg']."""
    printed = r"^(?:(?:\w*Path|np\.str_)?\(|\[|b)'([^']*)'(?:,?\)|\])?$"
    return pc.replace_substring_regex(pc.utf8_trim_whitespace(text), printed, r"\1")


def decimal_marks(cells: Column) -> str:
    """Which of "." and "," could be the decimal mark in a sample of a file's cells."""
    text = _bare(cells)
    point, comma = (arrow.matches(text, NUMBER[mark]) for mark in ".,")
    return ("." if (point & ~comma).any() else "") + ("," if (comma & ~point).any() else "") or ".,"


def numbers(column: Column, marks: str = ".") -> np.ndarray:
    """(N,) floats, in the column's own precision, NaN where a value is missing. 92% is 0.92.

    `marks` holds the file's possible decimal marks, for a column that fits both (1,234).
    """
    if pa.types.is_floating(column.type):
        return arrow.to_numpy(column)
    if arrow.is_number(column.type) or pa.types.is_boolean(column.type):
        return arrow.to_numpy(column.cast(pa.float64(), safe=False))
    if not arrow.is_text(column.type):
        raise CellError(f"expected a number, got {quoted(column[0])}.")
    try:
        values = arrow.to_numpy(column.cast(pa.float64()))
    except pa.ArrowInvalid:
        return _spelled(column, marks)
    return values if marks == "." else _spelled(column, marks)


def _bare(text: Column) -> Column:
    """Numbers without what may stand around them: spaces, wrappers, brackets, currency and percent signs."""
    text = pc.replace_substring(pc.utf8_trim_whitespace(pc.utf8_normalize(text, "NFKC")), "−", "-")
    text = pc.replace_substring_regex(text, WRAPPER, r"\1")
    return pc.utf8_trim(pc.replace_substring_regex(text, r"^-[$€£¥]", "-"), " []$€£¥%")


def _spelled(column: Column, marks: str) -> np.ndarray:
    text = _bare(column)
    text = arrow.blank(text, arrow.matches(text, MISSING))
    present = arrow.to_numpy(pc.is_valid(text))
    mark = _mark(column, text, present, marks)
    text = pc.replace_substring_regex(text, "[, '’]" if mark == "." else "[. '’]", "")
    try:
        values = arrow.to_numpy(pc.replace_substring(text, ",", ".").cast(pa.float64()))
    except pa.ArrowInvalid as error:
        raise CellError(f"expected numbers: {error}.") from error
    percent = arrow.matches(column, "[%％]")
    if percent.any():
        refuse(present & ~percent, column, lambda cell: f"{cell} has no % sign, though other cells do.")
        return values / 100
    return values


def _mark(column: Column, text: Column, present: np.ndarray, marks: str) -> str:
    wrong = {mark: present & ~arrow.matches(text, NUMBER[mark]) for mark in ".,"}
    fitting = [mark for mark in ".," if not wrong[mark].any()]
    if not fitting:
        refuse(wrong["."] & wrong[","], column, lambda cell: f"expected a number, got {cell}. Fix that cell.")
        rarer = min(wrong.values(), key=np.count_nonzero)
        refuse(rarer, column, lambda cell: f"{cell} has another decimal mark than the rest. Use one.")
    if len(fitting) == 2 and len(marks) == 2:
        refuse(
            arrow.matches(text, "[.,]"),
            column,
            lambda cell: (
                f"{cell} could have a decimal mark or a thousands mark. Save it as plain numbers, "
                "with commas between the columns and points before the decimals."
            ),
        )
    return fitting[0] if len(fitting) == 1 else marks[0]


def refuse(bad: np.ndarray, column: Column, problem: Callable[[str], str]) -> None:
    """Raise for the first row in the mask `bad`, if there is one. `problem` is given its cell, quoted."""
    if bad.any():
        row = int(bad.argmax())
        raise CellError(problem(quoted(column[row].as_py())), row)


def holds_lists(sample: Column) -> bool:
    """Whether the cells are lists of numbers, real or printed, with two or more in a row."""
    sample = sample.drop_null()
    if arrow.is_list(sample.type):
        kind = sample.type.value_type
        is_flat = arrow.is_number(kind) or pa.types.is_boolean(kind)
        return is_flat and (pc.max(pc.list_value_length(sample)).as_py() or 0) > 1
    if not arrow.is_text(sample.type) or not len(sample):
        return False
    cell = r"(?:np\.\w+\()?[-+]?(?:[\d.][\d.eE+-]*|inf|nan)\)?"
    are_lists = arrow.matches(sample, rf"^\s*(?:\w+\()?[\[(]+\s*{cell}[,;\s]+{cell}")
    return bool((are_lists & ~arrow.matches(sample, INTERVAL)).mean() >= 0.5)


def rows_of_numbers(column: Column, width: int | None = None) -> np.ndarray:
    """A column of lists, real or printed, as (N, width) floats. A missing list is a row of NaN."""
    if arrow.is_text(column.type):
        column = split_lists(column)
    lengths = arrow.to_numpy(pc.list_value_length(column))
    present = lengths > 0
    width = width or int(lengths[present.argmax()])
    if (ragged := present & (lengths != width)).any():
        row = int(ragged.argmax())
        raise CellError(
            f"expected {width} values, as in other rows, got {lengths[row]}. Give each row a value "
            "for every class.",
            row,
        )
    try:
        values = numbers(pc.list_flatten(column)).reshape(-1, width)
    except CellError as error:
        raise CellError(str(error), int(np.flatnonzero(present)[error.row // width])) from error
    if present.all():
        return values
    filled = np.full((len(column), width), np.nan, values.dtype)
    filled[present] = values
    return filled


def split_lists(text: Column) -> Column:
    """Printed lists of numbers as lists of text."""
    refuse(
        arrow.to_numpy(pc.match_substring(text, "...")),
        text,
        lambda cell: f"{cell} was shortened with '...' when it was printed. Save it with .tolist().",
    )
    inner = text
    if pc.any(pc.match_substring(text, "(")).as_py():
        inner = pc.replace_substring_regex(text, r"(?s),\s*\w+=.*|[\w.]*\(|\)", "")
    for separator in ",;":
        inner = pc.replace_substring(inner, separator, " ")
    inner = pc.ascii_trim(inner, "[] \t\r\n")
    return pc.ascii_split_whitespace(arrow.blank(inner, arrow.matches(inner, MISSING)))


def as_metadata(column: Column, marks: str | None) -> pa.ChunkedArray | None:
    """A column as numbers, booleans or strings; None if it is none of these, or empty.

    `marks` is None where the format has types of its own, so that text stays text.
    """
    column = arrow.chunked(column)
    if column.null_count == len(column):
        return None
    if pa.types.is_float16(column.type):
        return arrow.chunked(arrow.from_numpy(numbers(column).astype(np.float32)))
    if arrow.is_number(column.type) or pa.types.is_boolean(column.type):
        return column
    if not arrow.is_text(column.type):
        return None
    return column if marks is None else arrow.chunked(_typed(pc.utf8_trim_whitespace(column), marks))


def _typed(text: Column, marks: str) -> Column:
    sample = arrow.sample(text.drop_null(), SAMPLE)
    if arrow.matches(sample, "(?i)^(true|false)$").all():
        kind = pa.bool_()
    elif arrow.matches(sample, r"^(0\d|\+|0x)").any():  # codes
        return text
    else:
        kind = pa.int64()
    try:
        return text.cast(kind)
    except pa.ArrowInvalid:
        pass
    try:
        numbers(sample, marks)
        values = numbers(text, marks)
    except CellError:
        return text
    return text if np.isnan(values).all() else arrow.from_numpy(values, np.isnan(values))
