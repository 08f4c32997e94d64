"""Read the rows that a run holds without predictions: their labels, ids and fingerprints."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from evalkit.errors import InputError
from evalkit.runs import arrow
from evalkit.runs.images.stores import open_parquet, run_range, stored_range
from evalkit.runs.images.survey import WIDTH, releveled
from evalkit.runs.layout import Part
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
    if ids is None or len({part.rank for part in parts}) == 1:
        return Reference(split, target, ids, hashes)
    once = np.unique(arrow.encode(ids)[1], return_index=True)[1]  # a sampler pads by repeating rows
    return Reference(split, target[once], arrow.take(ids, once), None if hashes is None else hashes[once])


def _read(file: Path) -> pa.Table:
    with open_parquet(file) as opened:
        try:
            return opened.read()
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{file.name} is damaged. Copy it again, or delete it.") from error


def _fingerprints(file: Path, table: pa.Table) -> np.ndarray:
    column = table["fingerprint"].combine_chunks()
    prints = np.frombuffer(column.buffers()[1], np.uint8, len(column) * WIDTH).reshape(-1, WIDTH)
    stored = stored_range(table.schema)
    if stored is None:
        return prints
    shown = run_range(file.parent.parent, [stored])
    return prints if shown == stored else releveled(prints, stored, shown)
