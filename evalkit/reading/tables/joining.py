"""Several files as one table."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from evalkit.errors import InputError, listing
from evalkit.reading import headers
from evalkit.reading.split_names import is_split_name
from evalkit.reading.tables.table import Table
from evalkit.runs import arrow


def joined(name: str, columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """One column from its pieces, in a type that holds them all."""
    kinds = {column.type for column in columns} - {pa.null()}
    if len(kinds) > 1 and all(map(arrow.is_number, kinds)):
        kinds = {pa.int64() if all(map(pa.types.is_integer, kinds)) else pa.float64()}
    kind = kinds.pop() if len(kinds) == 1 else pa.string()
    try:
        return pa.chunked_array([chunk for column in columns for chunk in column.cast(kind).chunks], kind)
    except pa.ArrowException as error:
        found = sorted({str(column.type) for column in columns})
        raise InputError(f"the parts disagree on the type of {name}: {listing(found)}.") from error


def concatenate(tables: Sequence[Table], files: Sequence[Path]) -> Table:
    """The rows of tables that are in memory and have the same columns."""
    first = tables[0]
    for table, file in zip(tables, files, strict=True):
        if odd := set(table.names) ^ set(first.names):
            raise InputError(
                f"{files[0].name} and {file.name} differ in their columns: {listing(sorted(odd))}. "
                "Keep only the parts of one table in the folder, or --drop those columns."
            )
        if table.classes != first.classes:
            raise InputError(f"{files[0].name} and {file.name} list different classes. Evaluate each alone.")
    whole = Table({name: _stacked(name, tables) for name in first.names}, sum(map(len, tables)))
    whole.parts, whole.classes = [len(table) for table in tables], first.classes
    whole.notes = list(dict.fromkeys(note for table in tables for note in table.notes))
    whole.marks = min((table.marks for table in tables if table.marks), key=len, default=None)
    return whole


def _stacked(name: str, tables: Sequence[Table]) -> pa.ChunkedArray | np.ndarray:
    columns = [table.columns[name] for table in tables]
    arrays = [column for column in columns if isinstance(column, np.ndarray)]
    if not arrays:
        return joined(name, [table.column(name) for table in tables])
    if len(arrays) < len(columns) or len({array.shape[1:] for array in arrays}) > 1:
        raise InputError(f"the parts disagree on the shape of {name}. Evaluate each alone.")
    return np.concatenate(arrays)


def add_path_columns(table: Table, files: Sequence[Path], root: Path) -> None:
    """What the parts' paths say: folders such as split=test/, and names such as test-00000.parquet."""
    paths = [file.relative_to(root) for file in files]
    keyed = [dict(step.split("=", 1) for step in path.parent.parts if "=" in step) for path in paths]
    found = {key: [unquote(keys.get(key, "")) or None for keys in keyed] for keys in keyed for key in keys}
    if not any(headers.claim(name) == ("split", headers.Rank.OWN) for name in (*table.names, *found)):
        words = [list(filter(is_split_name, re.findall("[a-z]+", path.as_posix().lower()))) for path in paths]
        if len({own[-1] if own else None for own in words}) > 1:
            found["split"] = [own[-1] if own else None for own in words]
    rows = np.repeat(np.arange(len(files)), table.parts) if found else np.empty(0)
    for name, values in found.items():
        table.columns.setdefault(name, arrow.chunked(arrow.take(arrow.from_strings(values), rows)))
