"""Labels saved by name or number: in lists, in printed lists, or joined in one cell."""

import ast
import json
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.errors import InputError
from evalkit.metrics.label_sets import LabelSets
from evalkit.reading.columns import labels
from evalkit.reading.multilabel.flags import LabelColumns
from evalkit.reading.tables import cells
from evalkit.reading.tables.table import Table
from evalkit.runs import arrow

_PRINTED = r"(?s)^\s*(?:array\(|tensor\(|frozenset\()?[\[{(](.*?)[\]})](?:,\s*\w+=.*)?\)?\s*$|^set\(\)$"
_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|(?<![\w.])-?\d+(?:\.0*)?""")
_PLAIN_ITEMS = re.compile(r"""['"]|^[\s\d,.-]*$|^np\.""")
_FASTTEXT = "__label__"
_SURE_SEPARATORS = ";|"


class TagLists(NamedTuple):
    """Each row's tags as they were listed: in their order, and with any repeats."""

    tags: labels.Labels  # of all the rows, one after another
    sizes: np.ndarray
    blank: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)


def holds_tags(table: Table, name: str, listed: Sequence[str] = ()) -> bool:
    """Whether a column plainly lists labels: as lists, or joined by ";" or "|", unless a `listed` class is so."""
    column = table.columns[name]
    if isinstance(column, np.ndarray):
        return column.ndim == 2 and column.dtype.kind == "U"
    if arrow.is_list(column.type):
        return arrow.is_text(column.type.value_type) or pa.types.is_integer(column.type.value_type)
    if not arrow.is_text(column.type):
        return False
    sample = table.sample(name).drop_null()
    if _are_printed(sample):
        return not arrow.matches(sample, r"^[^'\"]*\.\d*[1-9]").any()  # which are scores
    distinct = pc.unique(table.column(name)).drop_null()
    if arrow.matches(distinct, rf"\s{_FASTTEXT}").any():
        return True
    marks = [mark for mark in _SURE_SEPARATORS if arrow.matches(distinct, re.escape(mark)).any()]
    if not marks or any(marks[0] in name for name in listed):
        return False
    return labels.are_joined(distinct.to_pylist(), marks[0])


def _are_printed(text: arrow.Column) -> bool:
    filled = text.filter(pc.match_substring_regex(text, r"\S"))
    are_lists = arrow.matches(filled, _PRINTED) & ~arrow.matches(filled, cells.INTERVAL)
    return len(filled) > 0 and bool(are_lists.mean() > 0.9)


def separator_of(table: Table, name: str, other: str | None = None) -> str | None:
    """What joins a column's tags: ";", "|", "," or a space, or else the `other` side's separator."""
    if not table.holds_text(name) and not (table.marks and table.holds_numbers(name)):
        return other
    joined = pc.unique(table.column(name).cast(pa.string())).drop_null()
    if _are_printed(joined):
        return other
    for mark in f"{_SURE_SEPARATORS},":
        if mark == other or arrow.matches(joined, re.escape(mark)).any():
            return mark
    return " " if labels.are_joined(joined.to_pylist(), " ") else other


def tag_lists(table: Table, name: str, separator: str | None) -> TagLists:
    """A blank cell of text lists no tag. A missing list is a blank row."""
    stored = table.columns[name]
    if isinstance(stored, np.ndarray):
        if stored.ndim != 2:
            raise InputError(f"{name} has shape {stored.shape}; expected (rows, labels).")
        flat = arrow.from_strings([str(value) for value in stored.ravel().tolist()])
        sizes = np.full(len(stored), stored.shape[1])
        return TagLists(labels.labels_of(name, flat), sizes, np.zeros(len(stored), bool))
    column = table.stored(name)
    if arrow.is_list(column.type):
        tags = labels.labels_of(name, pc.list_flatten(column))
        return TagLists(tags, arrow.to_numpy(pc.list_value_length(column)), arrow.to_numpy(column.is_null()))
    distinct, codes = arrow.encode(column.cast(pa.string()))
    is_printed = _are_printed(distinct)
    lists = [_printed(cell) if is_printed else _split(cell, separator) for cell in distinct.to_pylist()]
    tags = labels.labels_of(name, arrow.from_strings([tag for own in lists for tag in own]))
    offsets = np.cumsum([0, *map(len, lists)])
    taken = LabelSets(offsets, tags.codes, len(tags.names)).take(codes)
    return TagLists(labels.Labels(name, tags.names, taken.labels), taken.sizes, (codes < 0) & is_printed)


def _split(cell: str, separator: str | None) -> list[str]:
    if cell.startswith(_FASTTEXT):
        return [tag.removeprefix(_FASTTEXT) for tag in cell.split()]
    if separator is None:
        return [cell]
    return cell.split() if separator == " " else cell.split(separator)


def _printed(cell: str) -> list[str]:
    match = re.match(_PRINTED, cell)
    inner = cell if match is None else match[1] or ""
    if not _PLAIN_ITEMS.search(inner):  # [cat, dog]
        return inner.split(",")
    return [_unescaped(item) for item in _ITEM.findall(inner)]


def _unescaped(item: str) -> str:
    if "\\" not in item:
        return item[1:-1] if item[0] in "'\"" else item
    try:
        return str(json.loads(item) if item[0] == '"' else ast.literal_eval(item))
    except SyntaxError, ValueError:
        return item[1:-1]


def read_tags(table: Table, name: str, separator: str | None) -> LabelColumns:
    """Padding such as -1, and marks such as NaN, are no tags."""
    lists = tag_lists(table, name, separator)
    marks = [tag for tag in lists.tags.names if _is_padding(tag)]
    tags = lists.tags.renamed(dict.fromkeys(marks))
    is_tag = tags.codes >= 0
    present = LabelSets.of_pairs(lists.rows[is_tag], tags.codes[is_tag], len(table), len(tags.names))
    repeating = np.bincount(lists.rows[is_tag], minlength=len(table)) > present.sizes
    if repeating.mean() > 0.2:
        raise SequencesError(
            f"column {name} repeats labels within a row, as the labels of a sequence's tokens do. "
            "Save each token as a row of its own, or each label once."
        )
    unknown = LabelSets.empty(len(table), present.width)
    return LabelColumns((name,), tuple(tags.names), False, present, unknown, lists.blank, separator=separator)


def _is_padding(tag: str) -> bool:
    return tag.lower() in ("-1", "-100", "nan", "<na>", "#n/a")


class SequencesError(InputError):
    """A column's lists are no sets."""
