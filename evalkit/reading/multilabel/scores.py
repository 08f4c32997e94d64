"""A score for each label: for all of them, or for those that each row lists."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.metrics.label_sets import LabelSets
from evalkit.reading import headers
from evalkit.reading.columns import labels
from evalkit.reading.multilabel import flags, tags
from evalkit.reading.tables import cells, named_scores
from evalkit.reading.tables.table import Table, located
from evalkit.runs import arrow
from evalkit.runs.blocks import CELLS, Matrix, Source


@dataclass(frozen=True)
class DenseScores:
    columns: tuple[str, ...]
    names: tuple[str, ...] | None
    matrix: Matrix
    is_complete = True

    @property
    def width(self) -> int:
        return self.matrix.width

    def arranged(self, places: Sequence[int], width: int) -> Matrix:
        """With column k at ``places[k]``."""
        if list(places) == list(range(width)):
            return self.matrix
        return Matrix(tuple(_Reordered(source, np.argsort(places)) for source in self.matrix.sources), width)


@dataclass(frozen=True)
class _Reordered:
    source: Source
    order: np.ndarray

    def __len__(self) -> int:
        return len(self.source)

    def pieces(self) -> Iterator[np.ndarray]:
        return (piece[:, self.order] for piece in self.source.pieces())


@dataclass(frozen=True)
class ListedScores:
    """A label that a row does not list has the lowest score there is: 0, or minus infinity among logits."""

    columns: tuple[str, ...]
    names: tuple[str, ...]
    cells: LabelSets  # in the order of `values`
    values: np.ndarray
    is_complete = False

    @property
    def width(self) -> int:
        return len(self.names)

    def arranged(self, places: Sequence[int], width: int) -> Matrix:
        placed = LabelSets(self.cells.offsets, np.array(places, np.int32)[self.cells.labels], width)
        fill = -np.inf if ((self.values < 0) | (self.values > 1)).any() else 0.0
        step = max(CELLS // width, 1)
        sources = []
        for start in range(0, len(placed), step):
            block = placed[start : start + step]
            values = self.values[placed.offsets[start] :][: len(block.labels)]
            sources.append(_Expanded(block, values, fill))
        return Matrix(tuple(sources), width)


@dataclass(frozen=True)
class _Expanded:
    cells: LabelSets
    values: np.ndarray
    fill: float

    def __len__(self) -> int:
        return len(self.cells)

    def pieces(self) -> Iterator[np.ndarray]:
        block = np.full((len(self), self.cells.width), self.fill, self.values.dtype)
        block[self.cells.rows, self.cells.labels] = self.values
        yield block


type LabelScores = DenseScores | ListedScores


def holds_scores(table: Table, name: str) -> bool:
    """Whether one column holds several scores a row."""
    kind = getattr(table.columns[name], "type", pa.null())
    return table.axes(name) > 1 or arrow.is_list(kind) or named_scores.names_its_scores(table, name)


def read_scores(
    table: Table, columns: Sequence[str], names: Sequence[str] | None, free: Sequence[str]
) -> LabelScores:
    """From a column a label, or from one column. A list of their labels may be among the `free` columns."""
    if names is not None and len(columns) > 1 and _has_gaps(table, columns):
        values = np.stack([table.numbers(name) for name in columns], axis=1)
        is_listed = ~np.isnan(values)
        return ListedScores(tuple(columns), tuple(names), LabelSets.of_mask(is_listed), values[is_listed])
    if len(columns) == 1 and (listed := _listed(table, columns[0], free)) is not None:
        return listed
    return DenseScores(tuple(columns), tuple(names) if names else None, table.matrix(columns))


def _has_gaps(table: Table, columns: Sequence[str]) -> bool:
    """Whether these are the keys of a record, which some rows lack."""
    is_record = table.marks is None and all("." in name for name in columns)
    return is_record and any(table.column(name).null_count for name in columns)


def _listed(table: Table, name: str, free: Sequence[str]) -> ListedScores | None:
    if named_scores.names_its_scores(table, name):
        with located(name):
            rows = named_scores.parsed(table.stored(name))
        found = labels.labels_of(name, arrow.from_strings([label for row in rows for label in row]))
        values = np.array([score for row in rows for score in row.values()], float)
        return _of_lists((name,), tags.TagLists(found, np.array(list(map(len, rows))), np.empty(0)), values)
    for other in free:
        is_list = (
            other != name and headers.may_list_classes(other) and not flags.holds_flag_lists(table, other)
        )
        if is_list and (table.axes(other) > 1 or tags.holds_tags(table, other)):
            lists = tags.tag_lists(table, other, tags.separator_of(table, other))
            if not _could_match(table, name, lists.sizes):
                continue
            sizes, values = _number_lists(table, name)
            if np.array_equal(sizes, lists.sizes):
                return _of_lists((name, other), lists, values)
    return None


def _could_match(table: Table, name: str, sizes: np.ndarray) -> bool:
    """By a sample, so that a full matrix on disk is not loaded to find out."""
    sample = table.sample(name)
    if not arrow.is_list(sample.type):
        return True
    return bool(np.isin(arrow.to_numpy(pc.list_value_length(sample)), sizes).all())


def _number_lists(table: Table, name: str) -> tuple[np.ndarray, np.ndarray]:
    """How many numbers each row has, and all of them in one array."""
    stored = table.columns[name]
    if isinstance(stored, np.ndarray):
        return np.full(len(stored), stored[0].size), stored.ravel()
    with located(name):
        lists = cells.split_lists(table.stored(name)) if arrow.is_text(stored.type) else table.stored(name)
    return arrow.to_numpy(pc.list_value_length(lists)), cells.numbers(pc.list_flatten(lists))


def _of_lists(columns: tuple[str, ...], lists: tags.TagLists, values: np.ndarray) -> ListedScores:
    is_named = lists.tags.codes >= 0
    listed = LabelSets(np.append(0, np.cumsum(lists.sizes)), lists.tags.codes, len(lists.tags.names))
    return ListedScores(
        columns, tuple(lists.tags.names), listed.where(is_named), values[is_named].astype(float)
    )
