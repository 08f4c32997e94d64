"""An evaluation's rows and tables as pandas DataFrames."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from evalkit.analysis.base import Columns
from evalkit.analysis.results import Results
from evalkit.errors import InputError, unknown_name
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.rows import RowTable
from evalkit.runs import arrow
from evalkit.runs.run import Rows
from evalkit.tasks import TASKS


def select_rows(results: Results, table: RowTable, **wanted: Any) -> np.ndarray:
    """The positions of the rows that meet every condition of `Evaluation.rows` that is not None."""
    true, predicted = (
        None if wanted[side] is None else _label(wanted[side], table.classes)
        for side in ("true", "predicted")
    )
    keep, is_wrong = _with_labels(table, true, predicted)
    if wanted["wrong"] is not None:
        keep &= is_wrong == wanted["wrong"]
    if wanted["slice"] is not None:
        keep &= _mask(len(table), [_slice_rows(results, wanted["slice"])])
    if wanted["finding"] is not None:
        found = [finding.rows for finding in results.findings if finding.code == wanted["finding"]]
        if not found:
            raise unknown_name(
                "finding", wanted["finding"], dict.fromkeys(one.code for one in results.findings)
            )
        keep &= _mask(len(table), found)
    return np.flatnonzero(keep)


def _with_labels(table: RowTable, true: Any, predicted: Any) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the rows with these labels, and of those that are wrong.

    Of several labels a row, only those named are judged, and two different ones mean the one for the other.
    """
    keep = np.ones(len(table), bool)
    if table.label_sets is None or (true is None and predicted is None):
        for label, column in ((true, table.target), (predicted, table.predicted)):
            keep &= True if label is None else column == label
        return keep, table.wrong
    is_wrong = keep.copy()
    for label, side, other in ((true, "true", "predicted"), (predicted, "predicted", "true")):
        if label is not None:
            keep &= table.label_sets.side(side).has(label)
            is_wrong &= ~table.label_sets.side(other).has(label)
    is_pair = None not in (true, predicted) and true != predicted
    return keep & is_wrong if is_pair else keep, is_wrong


def _label(given: Any, classes: tuple[str, ...]) -> Any:
    if classes and str(given) not in classes:
        raise unknown_name("class", str(given), classes)
    return classes.index(str(given)) if classes else given


def _slice_rows(results: Results, wanted: int | str) -> np.ndarray:
    found = results.slices.found if results.slices else ()
    for i, part in enumerate(found):
        if wanted in (i, part.description):
            return part.rows
    raise unknown_name(
        "slice",
        wanted,
        [part.description for part in found] if isinstance(wanted, str) else range(len(found)),
    )


def _mask(n: int, parts: list[np.ndarray | None]) -> np.ndarray:
    """Which of `n` rows are in any of the `parts`, where None stands for all of them."""
    mask = np.zeros(n, bool)
    for rows in parts:
        mask[slice(None) if rows is None else rows] = True
    return mask


def rows_frame(source: Rows, table: RowTable, rows: np.ndarray) -> pd.DataFrame:
    """These rows, indexed by their position in the split."""
    table = table.take(rows)
    known = {name: values for name, values in table.columns.items() if not name.startswith("_")}
    columns: dict[str, Any] = {
        "id": _values(source.keys(rows)),
        "true": _labels(table, "true"),
        "predicted": _labels(table, "predicted"),
        "wrong": table.wrong,
        "confidence": known.pop("confidence", np.nan),
        "loss": known.pop("log_loss") if "log_loss" in known else table.loss.astype(float),
        "suspect": known.pop("suspect", False),
        **known,
    }
    if source.pictures is not None and any(files := source.pictures.names(rows)):
        columns["file"] = files
    if source.answers is not None:
        columns["answer"] = _values(arrow.take(source.answers, rows))
    if source.text is not None:
        columns["text"] = _values(arrow.take(source.text, rows))
    for name, column in source.metadata.items():
        columns[f"{name} (metadata)" if name in columns else name] = _values(arrow.take(column, rows))
    return pd.DataFrame(columns, index=rows)


def _values(column: arrow.Column) -> Any:
    return column.to_pandas().array


def _labels(table: RowTable, side: str) -> Any:
    if table.label_sets is not None:
        return list(map(list, table.label_sets.side(side).named(table.classes)))
    labels = table.target if side == "true" else table.predicted
    return pd.Categorical.from_codes(labels, list(table.classes)) if table.classes else labels


def find_rows(source: Rows, frame: Any) -> np.ndarray:
    """The positions of the rows that a frame's `id` column names, in its order."""
    if "id" not in getattr(frame, "columns", ()):
        raise InputError("Expected a DataFrame with an id column, such as one from rows().")
    rows = pd.Index(_values(source.keys(np.arange(len(source))))).get_indexer(list(frame["id"]))
    if (rows < 0).any():
        raise InputError(f"The id {list(frame['id'])[rows.argmin()]!r} is not among this evaluation's rows.")
    return rows


def table_frame(results: Results, name: str) -> pd.DataFrame:
    """The table of this name. An estimate's bounds get columns of their own, ending in `_low` and `_high`."""
    tables = dict(_tables(results))
    if name not in tables:
        raise unknown_name("table", name, tables)
    columns: dict[str, Any] = {}
    for heading, values in tables[name]().items():
        if values and isinstance(values[0], Estimate):
            columns |= pd.DataFrame([estimate.flat(heading) for estimate in values]).to_dict("list")
        else:
            columns[heading] = values
    return pd.DataFrame(columns)


def _tables(results: Results) -> Iterator[tuple[str, Callable[[], Columns]]]:
    yield "metrics", lambda: {"metric": list(results.metrics), "value": list(results.metrics.values())}
    yield (
        "findings",
        lambda: {key: [getattr(one, key) for one in results.findings] for key in ("code", "text")},
    )
    for analysis in TASKS[results.task].analyses:
        if (result := results.analyses[analysis.key]) is not None:
            for name, make in analysis.tables.items():
                yield name, partial(make, result, results)
