"""Read a file of corrected labels, and find its rows in a run."""

from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.errors import InputError, listing
from evalkit.reading.columns import classes, ids, labels
from evalkit.reading.columns.roles import claimants
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables import formats
from evalkit.reading.tables.table import blamed
from evalkit.runs import arrow
from evalkit.runs.run import Run


def read_corrections(path: str | PathLike[str], run: Run) -> tuple[np.ndarray, np.ndarray]:
    """From a file with the columns id and label: ascending positions in `run.rows`, and their new classes.

    Ids are those that the report shows. An unknown id or class, or two labels for one id, is an error.
    """
    table = formats.read_file(Path(path), ReadOptions(id="id", target="label"))
    with blamed(Path(path).name):
        if run.task != "classification":
            raise InputError("corrections give classes, and this run is a regression.")
        if not claimants(table, "id") or not claimants(table, "target"):
            raise InputError(f"expected the columns id and label. {table.listed()}")
        if not len(table):
            return np.empty(0, np.int64), np.empty(0, np.int32)
        rows = _rows_named(table.column(claimants(table, "id")[0]), run)
        given = labels.read_labels(table, claimants(table, "target")[0])
        by_name = None not in classes.places_by_name(given.names, run.classes)
        new = given.positions(classes.match([given], run.classes, "names" if by_name else None)[0])
        pairs = np.unique(np.stack([rows, new], axis=1)[new >= 0], axis=0)
        if (twice := pairs[1:, 0][pairs[1:, 0] == pairs[:-1, 0]]).size:
            raise InputError(f"the ids {listing(run.rows.names(twice))} have two labels. Keep one for each.")
    return pairs[:, 0], pairs[:, 1].astype(np.int32)


def _rows_named(column: pa.ChunkedArray, run: Run) -> np.ndarray:
    known = run.rows.ids
    if known is None:
        known = arrow.from_numpy(
            np.arange(len(run.rows)) if run.rows.positions is None else run.rows.positions
        )
    wanted = ids.as_ids(column)
    if wanted is None:
        raise InputError("expected one id a row.")
    if wanted.type != known.type:
        wanted, known = wanted.cast(pa.string()), known.cast(pa.string())
    rows = arrow.to_numpy(pc.index_in(wanted, known), -1)
    if (rows < 0).any():
        unknown = ids.shown(arrow.take(wanted, np.flatnonzero(rows < 0)))
        raise InputError(
            f"the ids {unknown} are not among the reported rows. Is it for another run or --split?"
        )
    return rows.astype(np.int64)
