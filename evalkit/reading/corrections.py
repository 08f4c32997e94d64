"""Read a file of corrected labels, check that it was made for these rows, and find them in the run."""

import hashlib
import re
import zlib
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.errors import Advice, InputError, listing
from evalkit.metrics.label_sets import LabelSets
from evalkit.reading.columns import classes, ids, labels
from evalkit.reading.columns.roles import candidates
from evalkit.reading.multilabel.corrections import corrected_sets, with_sets
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables import formats
from evalkit.reading.tables.table import Table, blamed
from evalkit.runs import arrow
from evalkit.runs.ledger import Correction, SetAside
from evalkit.runs.masking import masked_ids
from evalkit.runs.run import Rows, Run

MADE_FOR = "made_for"  # the column in which the page's download describes its rows
DROP = "drop"
_YES, _NO = {"yes", "y", "true", "1", "1.0", "x"}, {"", "no", "n", "false", "0", "0.0"}
DESCRIPTION = re.compile(r"\d+ rows(?: of (?P<split>.*))? \[(?P<digest>[0-9a-f]+)\]", re.DOTALL)
SAMPLE = 2_000  # ids or score rows in a digest; sorting a million strings would slow every report


class RowCorrections(NamedTuple):
    rows: np.ndarray  # ascending positions in `run.rows`
    labels: np.ndarray | LabelSets  # their new classes
    dropped: np.ndarray  # the positions of the rows to leave out


def read_corrections(path: str | PathLike[str], run: Run) -> RowCorrections:
    """From a file with the columns id and label, and optionally drop.

    Ids are the run's own, or as the page masks them. An unknown id or class, two labels for one id, or a
    `made_for` cell that describes other rows is an error.
    """
    table = formats.read_file(Path(path), ReadOptions(id="id", target="label"))
    no_rows = np.empty(0, np.int64)
    no_labels = np.empty(0, np.int32) if run.rows.label_sets is None else LabelSets.empty(0, len(run.classes))
    with blamed(Path(path).name):
        if run.task == "regression":
            raise InputError("corrections give classes, and this run is a regression.")
        is_dropped = _drop_column(table)
        only_drops = is_dropped.any() and is_dropped.all()
        if not candidates(table, "id") or not (only_drops or candidates(table, "target")):
            raise InputError(f"expected the columns id and label. {table.listed()}")
        if not len(table):
            return RowCorrections(no_rows, no_labels, no_rows)
        _check_made_for(table, run)
        rows = _rows_named(table.column(candidates(table, "id")[0]), run)
        dropped = np.unique(rows[is_dropped])
        if len(dropped) == len(run.rows):
            raise InputError("it drops every row, which leaves nothing to score.")
        if only_drops:
            return RowCorrections(no_rows, no_labels, dropped)
        return RowCorrections(*_new_labels(table, rows, ~np.isin(rows, dropped), run), dropped)


def _drop_column(table: Table) -> np.ndarray:
    """Whether each line drops its row."""
    name = next((name for name in table.names if name.strip().lower() == DROP), None)
    if name is None:
        return np.zeros(len(table), bool)
    cells = ["" if cell is None else str(cell).strip().lower() for cell in table.column(name).to_pylist()]
    if unknown := sorted(set(cells) - _YES - _NO):
        raise InputError(
            f"the column {name} holds {listing(unknown)}. Write yes to drop a row, or leave it blank."
        )
    return np.array([cell in _YES for cell in cells], bool)


def _new_labels(
    table: Table, rows: np.ndarray, is_kept: np.ndarray, run: Run
) -> tuple[np.ndarray, np.ndarray | LabelSets]:
    """Each of the lines' `rows` once, with its label."""
    if run.rows.label_sets is None:
        sets, new = None, _classes_named(table, run)
    else:
        sets, new = corrected_sets(table, candidates(table, "target")[0], run.classes)
    lines = np.flatnonzero(is_kept & (new >= 0))
    pairs, first = np.unique(np.stack([rows, new], axis=1)[lines], axis=0, return_index=True)
    corrected = pairs[:, 0]
    is_again = corrected[1:] == corrected[:-1]
    if (twice := corrected[1:][is_again]).size:
        raise InputError(f"the ids {listing(run.rows.names(twice))} have two labels. Keep one for each.")
    return corrected, pairs[:, 1].astype(np.int32) if sets is None else sets.take(lines[first])


def apply_corrections(path: str | PathLike[str], run: Run) -> tuple[Run, tuple[Correction, ...]]:
    """The run with the file's labels and without the rows that it drops, and each row that this changes."""
    rows, labels, dropped = read_corrections(path, run)
    given = run.rows
    if isinstance(labels, LabelSets):
        corrected = with_sets(given, rows, labels, run.classes)
    else:
        corrected = replace(given, target=given.target.copy())
        corrected.target[rows] = labels
    changed = np.flatnonzero(corrected.target != given.target)
    listed = np.concatenate([changed, dropped])
    new = [*corrected.label_texts(changed, run.classes), *[None] * len(dropped)]
    old = given.label_texts(listed, run.classes)
    changes = tuple(map(Correction, given.names(listed), new, old, listed.tolist(), strict=True))
    if not len(dropped):
        return replace(run, rows=corrected), changes
    kept = corrected.subset(np.delete(np.arange(len(given)), dropped))
    return replace(
        run, rows=kept, set_aside=(*run.set_aside, SetAside(len(dropped), "dropped in review"))
    ), changes


def describe_rows(run: Run) -> str:
    """What corrections to this uncorrected run are made for, such as ``1000 rows of test [3fa9c1d2e4b5]``.

    Another model's run on the same rows has the same digest, in any order if the rows have ids.
    """
    split = f" of {run.rows.split}" if run.rows.split else ""
    return f"{len(run.rows)} rows{split} [{_rows_digest(run.rows, run.classes)}]"


def run_digest(run: Run) -> str:
    """Tells this uncorrected run from another on the same rows. Labels play no part."""
    # A report with another threshold is still of the same run.
    decisions = (
        b"" if run.rows.predicted is None or run.threshold is not None else run.rows.predicted.tobytes()
    )
    return _digest(ascii(run.name).encode(), _outputs(run.rows), decisions)


def _rows_digest(rows: Rows, class_names: tuple[str, ...]) -> str:
    codes = np.array([zlib.crc32(ascii(name).encode()) for name in class_names], "<u4")
    # By name, since two models may order their classes differently. A set's fingerprint is so already.
    target = codes[rows.target] if rows.label_sets is None else rows.target.astype("<u4")
    if rows.ids is not None:
        first = arrow.to_numpy(pc.bottom_k_unstable(rows.ids, SAMPLE)).astype(np.int64)
        totals = (len(rows), int(target.sum(dtype=np.uint64)))
        return _digest(ascii((totals, rows.names(first))).encode(), target[first].tobytes())
    positions = np.arange(len(rows)) if rows.positions is None else rows.positions
    # Labels that are sorted by class would look the same after a shuffle within each class.
    is_sorted = np.count_nonzero(np.diff(rows.target)) < len(class_names)
    return _digest(positions.astype("<i8").tobytes(), target.tobytes(), _outputs(rows) if is_sorted else b"")


def _outputs(rows: Rows) -> bytes:
    """The first rows' scores, or else all the predictions."""
    if rows.scores is not None:
        return rows.scores.head()[:SAMPLE].tobytes()
    return b"".join(column.tobytes() for column in (rows.predicted, rows.confidence) if column is not None)


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:12]


def _check_made_for(table: Table, run: Run) -> None:
    """A line without a `made_for` cell was written by hand, and is taken on trust."""
    cells = table.column(MADE_FOR).unique().to_pylist() if MADE_FOR in table.columns else []
    for description in map(str, filter(None, cells)):
        if _describes(description, run.rows, run):
            continue
        mismatch = f"it was made for {description}, but the report is on {describe_rows(run)}."
        for other in run.others:
            if _describes(description, other, run):
                raise InputError(t"{mismatch} Use {Advice(split=other.split)}.")
        raise InputError(
            f"{mismatch} The rows, their order or their labels differ, so its ids may mean other rows. "
            f"If you are sure that they mean the same ones, delete its {MADE_FOR} column."
        )


def _describes(description: str, rows: Rows, run: Run) -> bool:
    parts = DESCRIPTION.fullmatch(description.strip())
    if parts is None:
        return False
    is_other_split = parts["split"] and rows.split and parts["split"].casefold() != rows.split.casefold()
    return not is_other_split and parts["digest"] == _rows_digest(rows, run.classes)


def _rows_named(column: pa.ChunkedArray, run: Run) -> np.ndarray:
    wanted = ids.as_ids(column)
    if wanted is None:
        raise InputError("expected one id a row.")
    wanted = wanted.cast(pa.string())
    known = arrow.chunked(run.rows.keys(np.arange(len(run.rows)))).cast(pa.string())
    rows = arrow.to_numpy(pc.index_in(wanted, known), -1)
    for respell in (masked_ids, _without_leading_zeros):
        if (rows < 0).any() and ids.first_places(spelt := respell(known)) is None:
            rows = np.where(rows < 0, arrow.to_numpy(pc.index_in(wanted, spelt), -1), rows)
    if (rows < 0).any():
        unknown = ids.shown(arrow.take(wanted, np.flatnonzero(rows < 0)))
        raise InputError(
            f"the ids {unknown} are not among the reported rows. Is it for another run or split?"
        )
    return rows.astype(np.int64)


def _classes_named(table: Table, run: Run) -> np.ndarray:
    given = labels.read_labels(table, candidates(table, "target")[0])
    known = list(run.classes[: run.no_answer])
    # The page writes names, so a number in its download is never a class's position.
    is_download = MADE_FOR in table.columns
    all_found = None not in classes.places_by_name(given.names, known)
    if is_download and not all_found:
        respelt = _without_leading_zeros(arrow.from_strings(known)).to_pylist()
        if len(set(respelt)) == len(known):
            known = respelt
    return given.positions(classes.match([given], known, "names" if is_download or all_found else None)[0])


def _without_leading_zeros(names: arrow.Column) -> arrow.Column:
    """Names as a spreadsheet saves them: 007 becomes 7."""
    return pc.replace_substring_regex(names, r"^0+(\d+)$", r"\1")
