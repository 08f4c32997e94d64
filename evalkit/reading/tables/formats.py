"""From a file to a table, by the file's extension."""

import gzip
import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq
lazy from python_calamine import CalamineError, CalamineWorkbook

from evalkit.errors import Advice, InputError, listing
from evalkit.reading import limits
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables import fasttext, grid, joining, values
from evalkit.reading.tables.class_labels import apply_class_names
from evalkit.reading.tables.delimited import read_arff, read_delimited
from evalkit.reading.tables.records import read_json
from evalkit.reading.tables.table import Table, blamed, loose
from evalkit.runs.layout import in_counting_order
lazy from evalkit.reading.tables.parquet import ParquetTable

PARQUET = (".parquet", ".pq", ".parq")
JSON = (".json", ".jsonl", ".ndjson")
SHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
DELIMITED = (".csv", ".tsv", ".tab", ".psv")
PICKLES = (".pkl", ".pickle", ".p", ".pt", ".pth", ".pt2", ".ckpt", ".joblib", ".sav")
OTHERS = (".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".h5", ".hdf5", ".feather", ".arrow", ".mat")
_CONVERT = (
    "If you trust it, load it in Python and save plain arrays: "
    'np.savez("predictions.npz", target=np.array(list(target)), predicted=np.array(list(predicted))).'
)


def stem(name: str) -> str:
    """A file's name without its format: week.csv.gz is week."""
    return Path(name.removesuffix(".gz")).stem


def suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_files(files: Sequence[Path], root: Path, options: ReadOptions) -> Table:
    """The parts under the folder `root`, as one table."""
    if all(file.suffix.lower() in PARQUET for file in files):
        table: Table = ParquetTable(files)
        apply_class_names(table, options)
    else:
        tables = [read_file(file, options) for file in files]
        table = joining.concatenate(tables, files) if len(files) > 1 else tables[0]
    joining.add_path_columns(table, files, root)
    return table


def read_path(path: Path, options: ReadOptions) -> Table:
    """One file, or a folder of Parquet parts."""
    return read_files(files, path, options) if (files := parquet_parts(path)) else read_file(path, options)


def parquet_parts(folder: Path) -> list[Path]:
    """The Parquet files in a folder, and in folders such as split=test/ within it."""
    found = []
    for entry in sorted(folder.iterdir(), key=in_counting_order) if folder.is_dir() else ():
        if entry.is_dir():
            found += parquet_parts(entry) if "=" in entry.name else []
        elif entry.suffix.lower() in PARQUET and not entry.name.startswith((".", "_")):
            found.append(entry)
    return found


def read_file(path: Path, options: ReadOptions) -> Table:
    kind = suffix(path)
    with blamed(path.name), _in_memory():
        if kind in PICKLES:
            raise InputError(
                f"it is a pickle, which could run any code, so evalkit does not open it. {_CONVERT}"
            )
        if kind in OTHERS:
            raise InputError(f"evalkit does not read {kind} files. Save it as Parquet, CSV, JSON or NPZ.")
        if kind in PARQUET:
            return _read_parquet(path, options)
        if kind in (".npz", ".npy"):
            return _read_arrays(path, options)
        if kind in SHEETS:
            return _read_sheet(path, options)
        data = read_text(path, options.encoding).encode(errors="replace")
        if kind == ".arff":
            return read_arff(data)
        if kind not in DELIMITED and data.startswith(fasttext.PREFIX.encode()):
            return fasttext.read_fasttext(data.decode())
        if kind in JSON:
            return read_json(data, options.named, by_line=kind != ".json")
        return read_delimited(data, options.named, bare=kind not in DELIMITED)


@contextmanager
def _in_memory() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise InputError("it does not fit in memory. Save it as Parquet, which is read in blocks.") from error


@contextmanager
def _readable(kind: str, *faults: type[BaseException]) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError("there is no such file or folder. Check the path.") from error
    except (PermissionError, IsADirectoryError) as error:
        raise InputError(f"it cannot be opened ({error.strerror}). Give a file that you may read.") from error
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) + faults as error:  # noqa: RUF005
        raise InputError(f"it is cut short, damaged or not {kind}. Save or copy it again.") from error


def _unpacked(path: Path) -> bytes:
    remedy = "Save it as Parquet, which is read in blocks."
    with _readable("gzip"), path.open("rb") as file:
        limits.hold(path.stat().st_size, limits.TEXT_BYTES, "bytes", remedy)
        if path.suffix.lower() != ".gz":
            return file.read()
        # Counted before it is kept, so that a file over the limit never fills memory.
        with gzip.GzipFile(fileobj=file) as stream:
            size = stream.seek(limits.TEXT_BYTES + 1) if path.stat().st_size * 1100 > limits.TEXT_BYTES else 0
            limits.hold(size, limits.TEXT_BYTES, "bytes or more, unpacked,", remedy)
            stream.seek(0)
            return stream.read()


def read_text(path: Path, encoding: str | None) -> str:
    data = _unpacked(path)
    try:
        text = data.decode(encoding or "utf-8").removeprefix("\ufeff")
    except LookupError as error:
        raise _not_text(f"{encoding} is not a text encoding", "cp1252", "utf-16") from error
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise _not_text(f"line {line} is not {encoding or 'UTF-8'} text", "cp1252", "utf-16") from error
    if "\0" in text[:2]:
        raise _not_text("it is not UTF-8 text", "utf-16-le", "utf-16-be")
    return text


def _not_text(problem: str, *encodings: str) -> InputError:
    examples = [Advice(encoding=name) for name in encodings]
    return InputError(t"{problem}. Save it as UTF-8, or name its encoding, as in {examples}.")


def _source(path: Path) -> Path | io.BytesIO:
    return io.BytesIO(_unpacked(path)) if path.suffix.lower() == ".gz" else path


def _read_parquet(path: Path, options: ReadOptions) -> Table:
    with _readable("Parquet", pa.ArrowException):
        path.stat()
        source = _source(path)
        table = ParquetTable([path]) if source is path else values.from_arrow(pq.ParquetFile(source).read())
    apply_class_names(table, options)
    return table


def _read_arrays(path: Path, options: ReadOptions) -> Table:
    # NumPy parses each array's header as Python, and a damaged one fails in many ways.
    faults = (
        ValueError,
        SyntaxError,
        TokenError,
        MemoryError,
        OverflowError,
        NotImplementedError,
        RuntimeError,
    )
    with _readable(f"an {suffix(path)[1:].upper()} file", *faults):
        source = _source(path)
        loaded = _without_pickle(lambda: np.load(source, mmap_mode="r" if source is path else None), "it")
        if isinstance(loaded, np.ndarray):
            fields = {name: loaded[name] for name in loaded.dtype.names or ()}
            return values.from_mapping(fields or {"value": loaded})
        with loaded:
            largest = max((member.file_size for member in loaded.zip.infolist()), default=0)
            limits.hold(largest, limits.ARRAY_BYTES, "bytes in one array", "Save the run with RunWriter.")
            dropped = set(map(loose, options.drop))
            arrays = {
                key: None if loose(key) in dropped else _without_pickle(partial(loaded.get, key), key)
                for key in loaded.files
            }
    table = values.from_mapping(arrays, options.named)
    table.unread = [key for key, array in arrays.items() if array is None]
    return table


def _without_pickle(load: Callable[[], Any], name: str) -> Any:
    try:
        return load()
    except ValueError as error:
        if not re.search("Object arrays|Python objects", str(error)):
            raise
        drop = "" if name == "it" else t" Or leave it out with {Advice(drop=name)}."
        raise InputError(
            t"{name} holds pickled objects, which could run any code, so evalkit does not open it. {_CONVERT}{drop}"
        ) from error


def _read_sheet(path: Path, options: ReadOptions) -> Table:
    with _readable("a spreadsheet without a password", CalamineError):
        data = io.BytesIO(_unpacked(path))
        if zipfile.is_zipfile(data):
            _check_size(zipfile.ZipFile(data))
        data.seek(0)
        book = CalamineWorkbook.from_filelike(data)
        names = book.sheet_names if options.sheet is None else [options.sheet]
        if not set(names) <= set(book.sheet_names):
            raise InputError(
                f"it has no sheet {options.sheet!r}. Its sheets are {listing(book.sheet_names)}."
            )
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of merged cells, unused
            sheets = {name: book.get_sheet_by_name(name).to_python() for name in names}
    name = _chosen_sheet(sheets, options)
    rows = [list(map(_cell_text, row)) for row in sheets[name]]
    start, header = grid.find_header(rows[: grid.HEAD], options.named)
    table = grid.tidy(header, grid.columns_of(rows[start:], len(rows[0])), rows[: grid.HEAD], start)
    table.marks = "."  # of the cells that are numbers
    if len(sheets) > 1:
        table.notes.append(f"Read the sheet {name!r}, the only one with predictions.")
    return table


def _check_size(archive: zipfile.ZipFile) -> None:
    """A sheet is held as the whole rectangle that it spans, so one far-off cell could fill memory."""
    remedy = "Delete stray cells, or save the table as CSV."
    limits.hold(
        sum(member.file_size for member in archive.infolist()), limits.TEXT_BYTES, "bytes, unpacked,", remedy
    )
    for name in archive.namelist():
        if name.startswith("xl/worksheets/"):
            with archive.open(name) as sheet:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', sheet.read(4096))
            if corner:
                width = reduce(lambda total, letter: 26 * total + letter - 64, corner[1], 0)
                limits.hold(width * int(corner[2]), limits.SHEET_CELLS, "cells in a sheet", remedy)


def _chosen_sheet(sheets: dict[str, list[list[Any]]], options: ReadOptions) -> str:
    used = [name for name, rows in sheets.items() if rows]
    headed = [
        name
        for name in used
        if any(grid.role_count(list(map(str, row)), options.named) > 1 for row in sheets[name][: grid.HEAD])
    ]
    if not used:
        raise InputError("it is empty. Save the predictions again.")
    if len(headed or used) > 1:
        choices = [Advice(sheet=name) for name in (headed or used)[:5]]
        raise InputError(t"it has the sheets {listing(headed or used, most=20)}. Choose one with {choices}.")
    return (headed or used)[0]


def _cell_text(cell: object) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
