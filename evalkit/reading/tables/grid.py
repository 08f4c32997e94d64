"""From the cells of a text file or a sheet to a table: find the header, and leave out what is not data."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.errors import InputError, counted
from evalkit.metrics.classes import distinct_names
from evalkit.reading import headers, limits
from evalkit.reading.tables import cells
from evalkit.reading.tables.table import Table, loose
from evalkit.runs import arrow
from evalkit.runs.spreadsheet import unescape

HEAD = 50  # the rows in which the header is looked for
_SHEET_ROWS = 1 << 20  # the most that a spreadsheet holds

type Row = Sequence[str]

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?%?")
_TOTAL = re.compile(
    r"(?i)((grand|sub|overall|test|val|macro|micro|weighted|balanced|total)[ _-]?)?"
    r"(totals?|sum|count|mean|average|avg|median|min|max|std|stdev|overall|accuracy|precision"
    r"|recall|f1|auc|mae|r?mse|mape|r2|summary)([ _-]score)?\s*(\(%\))?\s*[:=]?"
    rf"((?<=[:=])\s*{_NUMBER.pattern})?"
)
_CAPTION = re.compile(r"[^\W\d][^\d:=]*[:=](\s.*)?")  # such as "Summary:" or "Source: our survey"
_UNIT = re.compile(r"[-–—:%]*|[(\[][^\d]*[)\]]")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def starts_footer(row: Row, follows_gap: bool, above: Sequence[Row]) -> bool:
    """Whether a line with too few cells is a closing remark, rather than a data row that was cut short."""
    title = row[0].strip()
    is_remark = _TOTAL.fullmatch(title) or (follows_gap and _CAPTION.fullmatch(title))
    return bool(is_remark and above) and all(other[0].strip() != title for other in above)


def role_count(row: Row, named: Sequence[str]) -> int:
    """How many roles these cells would play as a header. `named` holds the columns that flags name."""
    wanted = set(map(loose, named))
    cells = [cell.strip() for cell in (*row[:100], *row[100:][-100:]) if 0 < len(cell.strip()) < 80]
    flagged = wanted.intersection(map(loose, cells)) if wanted else set()
    worded = [cell for cell in cells if not cell[0].isdigit() and not (flagged and loose(cell) in flagged)]
    return len(flagged) + len({headers.claim(cell).role for cell in worded} - {""})


def find_header(head: Sequence[Row], named: Sequence[str]) -> tuple[int, list[str] | None]:
    """The place of the first data row among the first rows, and the names above it, if there are any."""
    widths = Counter(filled(row) for row in head if filled(row))
    if not widths:
        raise InputError("it is empty. Save the predictions again.")
    usual = max(widths, key=lambda width: (widths[width], width))
    full = [i for i, row in enumerate(head) if filled(row) >= max(usual - 1, min(usual, 2))]
    roles = {i: role_count(head[i], named) for i in full}
    best = max(full, key=lambda i: roles[i])
    if roles[best] < 2:
        # The unnamed index of a pandas Series leaves one name above two columns.
        best = full[0] - 1 if full[0] and _is_index_header(head[full[0] - 1]) else full[0]
        if _is_data(head[best], [row for row in head[best + 1 :] if filled(row)], roles.get(best, 0)):
            return best, None
    return best + 1, [cell.strip() for cell in head[best]]


def _is_index_header(row: Row) -> bool:
    return len(row) == 2 and not row[0].strip() and bool(row[1].strip())


def _is_data(first: Row, below: Sequence[Row], roles: int) -> bool:
    """Whether a first row that names fewer than two roles is like the rows below it."""
    if not first[0].strip():
        return False
    pairs = [
        (cell.strip(), [row[i].strip() for row in below if i < len(row)]) for i, cell in enumerate(first)
    ]
    if any(cell and column and not is_number(cell) and all(map(is_number, column)) for cell, column in pairs):
        return False
    numbered = [
        (cell, column) for cell, column in pairs if cell.isdigit() and not all(map(str.isdigit, column))
    ]
    if len(numbered) > 1 and len({cell for cell, _ in numbered}) == len(numbered) >= len(pairs) - 2:
        return False  # scores under the classes' numbers
    if any(
        is_number(cell) and (not roles or not cell.isdigit()) and all(map(is_number, column))
        for cell, column in pairs
    ):
        return True
    return any(cell in column for cell, column in pairs if not is_number(cell))


def columns_of(rows: Sequence[Row], width: int) -> list[pa.ChunkedArray]:
    """Rows of `width` cells or fewer as text columns, with blank cells null."""
    return [
        arrow.chunked(arrow.from_strings([row[i] or None if i < len(row) else None for row in rows]))
        for i in range(width)
    ]


def tidy(names: list[str] | None, columns: list[pa.ChunkedArray], head: Sequence[Row], start: int) -> Table:
    """The table of the data rows. `head[start:]` are the first of them, and `names` is from `find_header`."""
    for column in filter(lambda column: arrow.is_text(column.type), columns):
        longest = pc.max(pc.binary_length(column)).as_py() or 0
        limits.hold(longest, limits.CELL_BYTES, "bytes in one cell", "Look for a quote that is never closed.")
    notes = []
    if above := sum(map(bool, map(filled, head[: start - bool(names)]))):
        notes.append(f"Left out {counted(above, 'line')} above the table.")
    length = len(columns[0])
    keep = np.ones(length, bool) if len(columns) == 1 else ~_all_blank(columns)
    if names and (repeats := _header_rows(names, columns)):
        keep[repeats] = False
        notes.append(f"Left out {counted(len(repeats), 'repeat')} of the header among the rows.")
    if len(columns) > 1:
        notes += _leave_out_margins(columns, keep)
    if not keep.all():
        columns = [column.filter(arrow.from_numpy(keep)) for column in columns]
    names = names or [f"column {i + 1}" for i in range(len(columns))]
    names = [*names, *[""] * (len(columns) - len(names))]
    kept = [
        (name, column) for name, column in zip(names, columns, strict=False) if name or not _empty(column)
    ]
    told_apart = distinct_names(name for name, _ in kept)
    table = Table(
        {name: _text(pair[1]) for name, pair in zip(told_apart, kept, strict=True)}, int(keep.sum())
    )
    table.notes = notes
    table.marks = _decimal_marks(columns[:200], head[start:])
    return table


def _decimal_marks(columns: Sequence[pa.ChunkedArray], head: Sequence[Row]) -> str:
    """From the first rows, which show the columns that are numbers already, and from rows all over."""
    first = arrow.from_strings([cell for row in head for cell in row[:200]])
    samples = [arrow.sample(column, cells.SAMPLE) for column in columns if column.type == first.type]
    return cells.decimal_marks(pa.chunked_array([first, *(c for sample in samples for c in sample.chunks)]))


def _text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return unescape(column) if arrow.is_text(column.type) else column


def _blank(column: pa.ChunkedArray) -> np.ndarray:
    if not arrow.is_text(column.type):
        return arrow.to_numpy(pc.is_null(column))
    return arrow.to_numpy(pc.utf8_is_space(column), fill=True)


def _empty(column: pa.ChunkedArray) -> bool:
    return bool(_blank(column).all())


def _all_blank(columns: Sequence[pa.ChunkedArray]) -> np.ndarray:
    blank = _blank(columns[0])
    for column in columns[1:]:
        if not blank.any():
            break
        blank = blank & _blank(column)
    return blank


def _cells(columns: Sequence[pa.ChunkedArray], row: int) -> list[str]:
    values = (column[row].as_py() for column in columns)
    return ["" if value is None else str(value).strip().lstrip("\ufeff") for value in values]


def _header_rows(names: list[str], columns: Sequence[pa.ChunkedArray]) -> list[int]:
    """Where the header comes again, as it does when files are joined end to end."""
    if all(is_number(name) or not name for name in names) or not all(arrow.is_text(c.type) for c in columns):
        return []
    known = arrow.from_strings([form for name in names for form in (name, f" {name}", f"{name} ") if name])
    found = np.ones(len(columns[0]), bool)
    for name, column in list(zip(names, columns, strict=False))[-3:]:
        if name:
            found &= arrow.to_numpy(pc.is_in(column, known.cast(column.type)))
    rows = []
    for row in np.flatnonzero(found)[:10_000].tolist():
        again = _cells(columns, row)[: len(names)]
        if again == names:
            rows.append(row)
        elif sorted(again) == sorted(names):
            raise InputError(
                f"data row {row + 1} is the header again with its columns in another order. "
                "Join the files by column name, as pandas.concat does."
            )
    return rows


def _leave_out_margins(columns: Sequence[pa.ChunkedArray], keep: np.ndarray) -> list[str]:
    """Unmark in `keep` a row of units below the header, and rows of totals at the end."""
    rows = np.flatnonzero(keep)
    notes: list[str] = []
    if len(rows) < 2:
        return notes
    first = _cells(columns, int(rows[0]))
    if all(map(_UNIT.fullmatch, first)) and _is_alone(columns, first):
        keep[rows[0]] = False
        notes.append("Left out a row of units below the header.")
    for row in rows[:0:-1][:10].tolist():
        title, *rest = filter(None, last := _cells(columns, row))
        is_titled = _TOTAL.fullmatch(title) and _is_alone(columns, [c if c == title else "" for c in last])
        are_figures = all(is_number(cell) or _TOTAL.fullmatch(cell) for cell in rest)
        if not are_figures or not (is_titled or _adds_up(columns, last, rows[rows < row])):
            break
        if is_titled and _could_be_data(columns, last, rows[rows < row]):
            break
        keep[row] = False
        notes.append(f"Left out the closing row {cells.quoted(title) if is_titled else 'of sums'}.")
    return notes


def _could_be_data(columns: Sequence[pa.ChunkedArray], row: Row, above: np.ndarray) -> bool:
    """Whether a row that starts like a total is as likely about a dog called Max, or the word "count"."""
    if not all(row) or not arrow.is_text(columns[0].type) or not _TOTAL.fullmatch(row[0]):
        return False
    if all(map(is_number, arrow.sample(arrow.take(columns[0], above), cells.SAMPLE).drop_null().to_pylist())):
        return False
    labels = ["" if i == 0 or not cell.isdigit() else cell for i, cell in enumerate(row)]
    return not _is_alone(columns, labels)


def _adds_up(columns: Sequence[pa.ChunkedArray], row: Row, above: np.ndarray) -> bool:
    """Whether each filled cell of a row is the sum of those above it, as a sheet's AutoSum leaves it."""
    if not 10 <= len(above) <= _SHEET_ROWS or filled(row) < 2 or not all(map(is_number, filter(None, row))):
        return False
    for column, cell in zip(columns, row, strict=True):
        if cell:
            try:
                values = cells.numbers(arrow.take(column, above))
                total = cells.numbers(arrow.from_strings([cell]))[0]
            except cells.CellError:
                return False
            if not (abs(total) > abs(values).max() and np.isclose(values.sum(), total, rtol=1e-4)):
                return False
    return True


def _is_alone(columns: Sequence[pa.ChunkedArray], row: Row) -> bool:
    """Whether no other row holds one of these cells in the same column."""
    return all(
        pc.sum(pc.equal(column, arrow.from_strings([cell])[0])).as_py() <= 1
        for column, cell in zip(columns, row, strict=True)
        if cell and arrow.is_text(column.type)
    )
