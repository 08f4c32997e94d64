"""Read the rows that a run holds without predictions: their labels, ids, fingerprints and metadata."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from evalkit.errors import InputError
from evalkit.runs import arrow
from evalkit.runs.images.pictures import from_column
from evalkit.runs.images.stores import open_parquet, run_range, stored_range
from evalkit.runs.images.survey import PLANES, releveled
from evalkit.runs.layout import REFERENCE_COLUMNS, Part
from evalkit.runs.run import Reference


def read_reference(split: str, parts: dict[Part, Path]) -> Reference:
    """One split from its parts, in order. Labels are as stored: text, if it was logged without classes."""
    tables = {file: _read(file) for file in parts.values()}
    table = pa.concat_tables(tables.values(), promote_options="permissive")
    ids = table["id"] if "id" in table.column_names else None
    labels = table["target"]
    target = arrow.to_numpy(labels) if arrow.is_number(labels.type) else np.array(labels.to_pylist())
    hashes = None
    if all("fingerprint" in part.column_names for part in tables.values()):
        hashes = np.concatenate([_fingerprints(file, part) for file, part in tables.items()])
    sketches = _sketches(tables)
    folder = next(iter(tables)).parent.parent
    files = from_column(table["path"], folder) if "path" in table.column_names else None
    metadata = {name: table[name] for name in table.column_names if name not in REFERENCE_COLUMNS}
    if ids is None or len({part.rank for part in parts}) == 1:
        return Reference(split, target, ids, hashes, sketches, files, metadata)
    once = np.unique(arrow.encode(ids)[1], return_index=True)[1]  # a sampler pads by repeating rows
    hashes, sketches = (None if values is None else values[once] for values in (hashes, sketches))
    files = None if files is None else files.subset(once)
    metadata = {name: arrow.take(values, once) for name, values in metadata.items()}
    return Reference(split, target[once], arrow.take(ids, once), hashes, sketches, files, metadata)


def _read(file: Path) -> pa.Table:
    with open_parquet(file) as opened:
        try:
            return opened.read()
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{file.name} is damaged. Copy it again, or delete it.") from error


def _as_bytes(column: pa.ChunkedArray) -> np.ndarray:
    values, width = column.combine_chunks(), column.type.byte_width
    return np.frombuffer(values.buffers()[1], np.uint8, len(values) * width).reshape(-1, width)


def _sketches(tables: dict[Path, pa.Table]) -> np.ndarray | None:
    """None from an older run, and where pixels were stored under another range than they are shown under."""
    for file, table in tables.items():
        stored = stored_range(table.schema)
        if "sketch" not in table.column_names or (
            stored and stored != run_range(file.parent.parent, [stored])
        ):
            return None
    sketches = np.concatenate([_as_bytes(table["sketch"]) for table in tables.values()])
    return sketches.reshape(len(sketches), PLANES, -1)


def _fingerprints(file: Path, table: pa.Table) -> np.ndarray:
    prints = _as_bytes(table["fingerprint"])
    stored = stored_range(table.schema)
    if stored is None:
        return prints
    shown = run_range(file.parent.parent, [stored])
    return prints if shown == stored else releveled(prints, stored, shown)
