"""Output that lists each row's classes from best to worst, beside a list of their scores."""

import ast
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.errors import InputError
from evalkit.reading import headers
from evalkit.reading.columns import classes, labels, scanning
from evalkit.reading.tables.table import Table
from evalkit.runs import arrow

_PRINTED_LIST = r"""^\[\s*['"].*['"],\s*['"].*\]$"""


class RankedClasses(NamedTuple):
    columns: tuple[str, str]  # that hold the classes and the scores
    cells: arrow.Column  # the N * k classes as they were saved
    names: list[str]
    codes: np.ndarray  # (N, k) places in `names`
    scores: np.ndarray  # (N, k)

    @property
    def is_complete(self) -> bool:
        """Whether every row has every class, rather than the best few."""
        return self.codes.shape[1] == len(self.names)


def find_ranking(table: Table, free: list[str]) -> RankedClasses | None:
    """The pair of columns among `free` that list distinct classes and as many scores in every row."""
    score_lists = [name for name in free if headers.claim(name).role == "scores" and table.axes(name) == 2]
    if len(score_lists) != 1:
        return None
    for name in filter(headers.may_list_classes, free):
        if name != score_lists[0] and (ranking := _ranking(table, name, score_lists[0])):
            return ranking
    return None


def add_score_columns(table: Table, ranking: RankedClasses) -> dict[str, str]:
    """Add a column of scores for each class of a complete ranking. Gives each new column's class."""
    by_class: np.ndarray = np.take_along_axis(ranking.scores, np.argsort(ranking.codes, axis=1), axis=1)
    added = {f"{ranking.columns[1]}.{name}": name for name in ranking.names}
    for column, values in zip(added, by_class.T, strict=True):
        table.columns[column] = arrow.chunked(arrow.from_numpy(values))
    return added


def add_best_columns(table: Table, ranking: RankedClasses) -> tuple[str, str]:
    """Add columns for each row's best class and its score, and give their names."""
    rows, best = np.arange(len(table)), ranking.scores.argmax(axis=1)
    guessed, score = (f"best of {name}" for name in ranking.columns)
    table.columns[guessed] = arrow.chunked(arrow.take(ranking.cells, rows * ranking.scores.shape[1] + best))
    table.columns[score] = arrow.chunked(arrow.from_numpy(ranking.scores[rows, best]))
    return guessed, score


def _ranking(table: Table, name: str, score_name: str) -> RankedClasses | None:
    is_numbered = table.axes(name) == 2 and table.holds_integer_lists(name)
    if not (is_numbered or _holds_name_lists(table, name)):
        return None
    scores = table.matrix([score_name])
    # Two numbers may be a one-hot row, so numbers must show that they are ranked.
    if is_numbered and not (scores.width > 2 and scanning.every_row(scores, is_descending)):
        return None
    cells = _flat_numbers(table, name) if is_numbered else _flat_names(table, name, scores.width)
    if cells is None or len(cells) != len(table) * scores.width:
        return None
    listed = labels.labels_of(name, cells)
    names = classes.found_classes([listed])
    places = {label: place for place, label in enumerate(names)}
    if places.keys() != set(listed.names):
        return None
    codes = listed.positions([places[label] for label in listed.names]).reshape(-1, scores.width)
    if (np.diff(np.sort(codes, axis=1), prepend=-1) <= 0).any():  # a class is blank, or comes twice
        return None
    return RankedClasses((name, score_name), cells, names, codes, scores.take(np.arange(len(table))))


def is_descending(scores: np.ndarray) -> np.ndarray:
    """For each row of (N, K) scores, whether it never rises from left to right."""
    return np.asarray((scores[:, :-1] >= scores[:, 1:]).all(axis=1))


def _holds_name_lists(table: Table, name: str) -> bool:
    sample = table.sample(name)
    if arrow.is_list(sample.type):
        return arrow.is_text(sample.type.value_type)
    return arrow.is_text(sample.type) and bool(arrow.matches(sample, _PRINTED_LIST).all())


def _flat_numbers(table: Table, name: str) -> pa.Array:
    return arrow.from_numpy(table.matrix([name]).take(np.arange(len(table))).ravel())


def _flat_names(table: Table, name: str, width: int) -> arrow.Column | None:
    """All the rows' names in one column, if each row has `width` of them."""
    column = table.column(name)
    if arrow.is_list(column.type):
        is_even = (arrow.to_numpy(pc.list_value_length(column)) == width).all()
        return pc.list_flatten(column) if is_even else None
    printed, codes = arrow.encode(column)
    try:
        lists = [ast.literal_eval(text) for text in printed.to_pylist()]
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError) as error:
        raise InputError(f"column {name} has a cell that is not a list of names. Fix it.") from error
    if (codes < 0).any() or not all(isinstance(row, list) and len(row) == width for row in lists):
        return None
    distinct = arrow.from_strings([str(label) for row in lists for label in row])
    return arrow.take(distinct, (codes[:, None].astype(np.int64) * width + np.arange(width)).ravel())
