"""CSV, TSV and their kin, and text with one label a line."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from evalkit.errors import Advice, InputError, counted
from evalkit.reading import headers, limits
from evalkit.reading.tables import grid
from evalkit.reading.tables.cells import SAMPLE, quoted
from evalkit.reading.tables.table import Table, data_rows
from evalkit.runs import arrow

SEPARATORS = "\t;,| "  # in order of preference, when two fit equally well
_HEAD_BYTES = 1 << 20
_QUOTED = re.compile(rb'"[^"]*(""[^"]*)*" *')
_MEASURED = re.compile(r"-?\d+\.\d{4,}(e[-+]?\d+)?|-?\d(\.\d+)?e-\d+")  # no label or id looks like this


def read_delimited(data: bytes, named: Sequence[str], bare: bool) -> Table:
    """The table in UTF-8 text. `named` holds the columns that flags name.

    With `bare`, as for a .txt file, lines are whole labels unless they clearly have columns.
    """
    data = _unfenced(data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data)
    first = data[: data.find(b"\n", _HEAD_BYTES) + 1 or None]
    limits.hold(len(first) - _HEAD_BYTES, limits.CELL_BYTES, "bytes in one line", "Is this a text table?")
    lines = [line + "\n" for line in first.decode().removesuffix("\n").split("\n")]
    separator = _separator(lines[: grid.HEAD], named, bare)
    if separator is None:
        return _one_column(data, lines[: grid.HEAD], named, bare)
    if separator == " ":
        return read_delimited(_tabbed(data), named, False)
    is_unquoted = separator == "\t" and _has_stray_quotes(data)
    return _table(data, lines, separator, named, csv.QUOTE_NONE if is_unquoted else csv.QUOTE_MINIMAL)


def read_arff(data: bytes) -> Table:
    """The table in an ARFF file, as Weka and OpenML write predictions."""
    declarations, *body = re.split(r"(?im)^[ \t]*@data\b", data.decode(), maxsplit=1)
    attributes = re.findall(r"""(?im)^\s*@attribute\s+('[^']*'|"[^"]*"|\S+)\s*(.*?)\s*$""", declarations)
    lines = [line for line in map(str.strip, "".join(body).split("\n")) if line and line[0] != "%"]
    if not attributes or not body or any(line[0] == "{" for line in lines):
        raise InputError("it is not ARFF with @attribute lines and dense @data. Save it as CSV.")
    types = {name.strip("'\""): kind for name, kind in attributes}
    # OpenML calls the true label `correct`, a name that elsewhere says whether the prediction is right.
    is_openml = "prediction" in types and types["prediction"] == types.get("correct")
    names = ["correct label" if is_openml and name == "correct" else name for name in types]
    quote = '"' if any(re.search(r'(^|,)\s*"', line) for line in lines) else "'"
    rows = list(_reader(lines, ",", quotechar=quote, escapechar="\\"))
    if odd := [i for i, row in enumerate(rows) if len(row) != len(names)]:
        raise InputError(f"expected {len(names)} values in {data_rows(odd)}, one for each attribute.")
    rows = [["" if cell == "?" else cell for cell in row] for row in rows]
    table = Table(dict(zip(names, grid.columns_of(rows, len(names)), strict=True)), len(rows))
    table.marks = "."
    return table


def _tabbed(data: bytes) -> bytes:
    """Columns that spaces separate or align, separated by tabs. Spaces between quotes stay."""
    data = re.sub(rb"(?m)^ +| +$", b"", data)
    if b'"' not in data:
        return re.sub(rb"[ \t]+", b"\t", data)
    return re.sub(rb'("[^"\n]*")|[ \t]+', lambda found: found[1] or b"\t", data)


def _unfenced(data: bytes) -> bytes:
    """The text without Excel's separator line or a Markdown fence around it."""
    if data.startswith(b"```"):
        data = data.partition(b"\n")[2].rstrip().removesuffix(b"```")
    return data.partition(b"\n")[2] if re.match(rb'"?sep=.\W*\n', data) else data


def _reader(lines: Sequence[str] | io.StringIO, separator: str, **dialect: object) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.CELL_BYTES))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, **dialect)  # type: ignore[arg-type]


def _separator(lines: Sequence[str], named: Sequence[str], bare: bool) -> str | None:
    """The separator that gives the best header, and then the most rows of one width. None: one column."""
    merits: dict[str, tuple[int, int]] = {}
    for separator in SEPARATORS:
        stripped = [line.strip() for line in lines] if separator == " " else lines
        rows = [row for row in _reader(stripped, separator) if grid.filled(row)]
        alike = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
        roles = max((grid.role_count(row, named) for row in rows if len(row) > 1), default=0)
        if separator == " ":
            # R and pandas print no name above the row names.
            is_headed = roles > 1 and alike >= len(rows) - 1 and len(rows[0]) >= len(rows[-1]) - 1
            fits = (
                not merits
                and len(rows) > 1
                and (is_headed or (alike == len(rows) and _are_spaced_values(rows)))
            )
        else:
            fits = roles > 1 or (alike == len(rows) > 0 if bare else 2 * alike > len(rows))
        if fits:
            merits[separator] = (min(roles, 2), alike)
    return max(merits, key=lambda separator: merits[separator], default=None)


def _are_spaced_values(rows: Sequence[grid.Row]) -> bool:
    """Whether spaces separate numbers, or an id from its label, rather than the words of a label."""
    firsts = {row[0] for row in rows}
    if (
        len(firsts) == len(rows) >= 10
        and len(rows[0]) == 2
        and all(re.search(r"\d", cell) for cell in firsts)
    ):
        return True
    return all(grid.is_number(cell) for row in rows[1:] for cell in row["." in row[0] :])


def _one_column(data: bytes, head: Sequence[str], named: Sequence[str], bare: bool) -> Table:
    """One value a line. A blank line is a missing value, since it holds a row's place."""
    values = [line.strip() for line in data.decode().rstrip().split("\n")]
    if b'"' in data:
        values = [v[1:-1].replace('""', '"') if len(v) > 1 and v[0] == v[-1] == '"' else v for v in values]
    if not any(values):
        raise InputError("it is empty. Save the predictions again.")
    start = int(_is_lone_header(values[0], values[1:], named, bare))
    column = arrow.chunked(arrow.from_strings([value or None for value in values[start:]]))
    table = grid.tidy(values[:start] or None, [column], [[line] for line in head], start)
    table.may_open_with_header = values[0] == "0" and not (
        start or bare or "column 1" in map(str.lower, named)
    )
    return table


def _is_lone_header(first: str, rest: list[str], named: Sequence[str], bare: bool) -> bool:
    if first == "0":  # what pandas calls a column that has no name
        return first in named or (not bare and _lack_zero(rest))
    if not first or grid.is_number(first):
        return False
    is_role = headers.claim(first).role in ("target", "predicted", "scores") and first.lower() != "true"
    if first in named or is_role or first in rest:
        return first in named or is_role
    if any(rest) and all(grid.is_number(value) for value in rest[:: len(rest) // SAMPLE + 1] if value):
        return True
    if not bare:
        raise InputError(
            t"its first line, {quoted(first)}, could be a header or a label. If it is the header, name it "
            t"with {[Advice(target=first[:80]), Advice(predicted=first[:80])]}; if not, add a first line that "
            t"reads: label"
        )
    return False


def _lack_zero(values: list[str]) -> bool:
    """Whether 0 would be out of place among these values: they are no integers, or a few other ones."""
    distinct = set(values)
    if len(values) < 10 or "0" in distinct:
        return False
    return 10 * len(distinct) <= len(values) or not any(value.isdigit() for value in distinct)


def _table(data: bytes, lines: Sequence[str], separator: str, named: Sequence[str], quoting: int) -> Table:
    reader = _reader(lines, separator, quoting=quoting)
    numbered = [(row, reader.line_num) for row in islice(reader, grid.HEAD)]  # type: ignore[attr-defined]
    head = [row for row, _ in numbered]
    start, names = grid.find_header(head, named)
    skipped = numbered[start - 1][1] if start else 0
    body = [row for row in head[start:] if grid.filled(row)]
    width = _width(names, body, separator)
    limits.hold(width, limits.COLUMNS, "columns", "Save the scores in a Parquet or NPZ file.")
    if names and len(names) == width - 1 and any(row[-1].strip() for row in body):
        names = ["", *names]  # R leaves the column of row names out of the header
    data = data[len("".join(lines[:skipped]).encode()) :]
    columns = _parse_quickly(data, separator, width, body, quoting)
    footer: list[list[str]] = []
    if columns is None:
        rows, footer = _parse_slowly(data, separator, width, skipped, quoting)
        columns = grid.columns_of(rows, width)
    table = grid.tidy(names and names[:width], columns, head, start)
    if footer:
        table.notes.append(
            f"Left out {counted(len(footer), 'line')} below the table, from {quoted(footer[0][0])}."
        )
    if table.marks == ".," and separator != ";" and not any("," in cell for row in body for cell in row):
        table.marks = "."
    return table


def _width(names: list[str] | None, body: Sequence[grid.Row], separator: str) -> int:
    """That of the header, unless the rows agree on another for a harmless reason."""
    usual = Counter(map(len, body)).most_common(1)[0][0] if body else len(names or ())
    if names is None or usual <= len(names):
        return len(names) if names and any(names[usual:]) else usual
    has_row_names = separator != "," and usual == len(names) + 1 and len({r[0] for r in body}) == len(body)
    is_padded = not any(grid.filled(row[len(names) :]) for row in body)
    return usual if has_row_names or is_padded else len(names)


def _has_stray_quotes(data: bytes) -> bool:
    """Tab-separated text is often written without quoting: each line is a row, and quotes are just text."""
    if b'"' not in data:
        return False
    lines = data.strip(b"\n").split(b"\n")
    if len({line.count(b"\t") for line in lines}) > 1:
        return False
    cells = (cell for line in lines if b'"' in line for cell in line.split(b"\t") if cell.startswith(b'"'))
    return not all(_QUOTED.fullmatch(cell) for cell in cells)


def _parse_quickly(
    text: bytes, separator: str, width: int, body: Sequence[grid.Row], quoting: int
) -> list[pa.ChunkedArray] | None:
    """The columns by Arrow's reader, or None if the text is too irregular for it."""
    has_quotes = quoting != csv.QUOTE_NONE and b'"' in text
    if has_quotes and (text.count(b'"') % 2 or f'{separator} "'.encode() in text):
        return None
    names = [str(i) for i in range(width)]
    as_text = dict.fromkeys(names, pa.string())
    whole = [row for row in body[:5] if len(row) == width]
    measured = {
        name: pa.float64() for i, name in enumerate(names) if any(_MEASURED.fullmatch(r[i]) for r in whole)
    }
    for types in [as_text | measured, as_text][not measured :]:
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(text),
                pyarrow.csv.ReadOptions(column_names=names, block_size=max(1 << 20, width << 14)),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    quote_char='"' if has_quotes else False,
                    newlines_in_values=has_quotes,
                ),
                pyarrow.csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True),
            ).columns
        except pa.ArrowInvalid:
            continue
    return None


def _parse_slowly(
    text: bytes, separator: str, width: int, skipped: int, quoting: int
) -> tuple[list[list[str]], list[list[str]]]:
    """The table's rows and the lines of its footer, by Python's reader, which can say where a fault is."""
    reader = _reader(io.StringIO(text.decode(), newline="\n"), separator, quoting=quoting, strict=True)
    rows: list[list[str]] = []
    footer: list[list[str]] = []
    misfit = None  # the first line of another width, which is a fault unless it starts a footer
    line, follows_gap = skipped + 1, False
    try:
        for row in reader:
            fits = len(row) == width or (len(row) > width and not grid.filled(row[width:]))
            if not grid.filled(row) or (not fits and row[0].startswith("#")):
                follows_gap = follows_gap or not grid.filled(row)
            elif not fits:
                misfit = misfit or _misfit(row, line, width, separator)
                if not footer and not (len(row) < width and grid.starts_footer(row, follows_gap, rows)):
                    raise misfit
                footer.append(row)
            elif misfit:
                raise misfit
            else:
                rows.append(row)
                follows_gap = False
            line = skipped + reader.line_num + 1  # type: ignore[attr-defined]
    except csv.Error as error:
        raise InputError(f"line {line} cannot be read ({error}). Is a quote never closed?") from error
    return rows, footer


def _misfit(row: grid.Row, line: int, width: int, separator: str) -> InputError:
    remedy = "Is the file cut short?" if len(row) < width else f"Quote cells that hold {separator!r}."
    return InputError(
        f"line {line} has {len(row)} cells where the table has {width}: "
        f"{quoted(separator.join(row))}. {remedy} Fix or delete that line."
    )
