"""The rows that a page holds, as columns, and the orders that it can list them in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from evalkit.analysis.privacy import public
from evalkit.metrics.rows import RowTable
from evalkit.runs import arrow
from evalkit.runs.masking import masked
from evalkit.runs.run import Rows

MOST_ROWS = 200_000  # besides the few that sections cite
TEXT_BYTES = 5_000_000
LONGEST_TEXT = 50_000  # characters
FILE_NAME_BYTES = 1_000_000
METADATA_CELLS = 30_000
LONGEST_VALUE = 600  # characters of a metadata cell

type Details = Mapping[str, Mapping[int, Any]]  # by name, and then by row: what only some rows have


@dataclass(frozen=True, eq=False)
class ExampleTable:
    """Rows in the gallery's first order: the mistakes, worst first, and then the right rows."""

    rows: np.ndarray  # positions in the reported split
    ids: arrow.Column  # integers or strings, with e-mail addresses masked
    facts: RowTable
    details: Details = frozendict()  # `text`, `file` and `metadata`, for the rows that there is room for

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class Order:
    """A way to sort the gallery."""

    title: str
    values: Callable[[RowTable], np.ndarray | None]  # (N,), lowest first; None where a run lacks them


def _descending(column: str) -> Callable[[RowTable], np.ndarray | None]:
    return lambda rows: -rows.columns[column] if column in rows.columns else None


ORDERS = frozendict(
    far=Order("Farthest miss first", _descending("distance")),
    labels=Order("Most wrong labels first", lambda rows: -rows.loss),
    missed=Order("Most missed first", _descending("missed")),
    extra=Order("Most wrongly given first", _descending("extra")),
    confident=Order("Most confident first", _descending("confidence")),
    close=Order(
        "Closest call first", lambda rows: rows.columns.get("margin", rows.columns.get("confidence"))
    ),
    loss=Order("Highest loss first", _descending("log_loss")),
    error=Order("Largest error first", lambda rows: -rows.loss),
    over=Order("Too high first", lambda rows: rows.target - rows.predicted),
    under=Order("Too low first", lambda rows: rows.predicted - rows.target),
)


def example_details(
    source: Rows, rows: np.ndarray, cited: np.ndarray, columns: tuple[str, ...], text: bool
) -> Details:
    """These `rows`' file names, their metadata `columns` and, if `text`, their raw text.

    Where they do not all fit, the `cited` rows get theirs first.
    """
    is_cited = np.isin(rows, cited)
    by_use = np.concatenate([rows[is_cited], rows[~is_cited]])
    details: dict[str, Mapping[int, Any]] = {}
    if text and source.text is not None:
        details["text"] = _texts(source.text, by_use)
    if source.pictures is not None and (files := _file_names(source, by_use)):
        details["file"] = files
    if columns:
        details["metadata"] = _metadata(source, columns, by_use[: max(METADATA_CELLS // len(columns), 1)])
    return details


def _texts(column: arrow.Column, rows: np.ndarray) -> dict[int, str]:
    sizes = np.minimum(arrow.to_numpy(pc.binary_length(column))[rows], 4 * LONGEST_TEXT)
    rows = rows[np.cumsum(sizes, dtype=np.int64) <= TEXT_BYTES]
    texts = arrow.take(column, rows).to_pylist()
    return {row: shortened(text or "", LONGEST_TEXT) for row, text in zip(rows.tolist(), texts, strict=True)}


def _file_names(source: Rows, rows: np.ndarray) -> dict[int, str]:
    """None are kept where the first rows show that there are none, or that they are the ids."""
    assert source.pictures is not None
    first = source.pictures.names(rows[:100]) if len(rows) else []
    if not any(first) or first == source.names(rows[:100]):
        return {}
    rows = rows[: FILE_NAME_BYTES * len(first) // sum(len(name or "") for name in first)]
    names = source.pictures.names(rows)
    return {row: masked(name or "") for row, name in zip(rows.tolist(), names, strict=True)}


def _metadata(source: Rows, columns: tuple[str, ...], rows: np.ndarray) -> dict[int, tuple[str | None, ...]]:
    cells = []
    for column in columns:
        values, positions = arrow.encode(arrow.take(source.metadata[column], rows))
        shown = [*map(shown_value, values.to_pylist()), None]  # a missing value has the position -1
        cells.append([shown[position] for position in positions.tolist()])
    return dict(zip(rows.tolist(), zip(*cells, strict=True), strict=True))


def shown_value(value: object) -> str:
    """A metadata cell as a page may show it."""
    return f"{value:.6g}" if isinstance(value, float) else shortened(public(str(value)), LONGEST_VALUE)


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"
