"""Cells that name the class of each score: {'cat': 0.7, 'dog': 0.3}, or a list of labels and scores."""

import ast
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.reading import headers
from evalkit.reading.tables import cells
from evalkit.reading.tables.table import Table, located
from evalkit.runs import arrow

type Scores = dict[str, float]  # one row's, by class

_PRINTED_RECORDS = r"""^\s*\[+\s*\{\s*['"](label['"]:.*['"]score|score['"]:.*['"]label)['"]:"""
_PRINTED_MAPPING = r"""^\s*\{\s*('[^']*'|"[^"]*"|\d+)\s*:"""


def spread_named_scores(table: Table) -> None:
    """Replace columns of such cells by what they hold: a score a class, or the best label and its score."""
    found = [name for name in table.names if _lists_scores(table, name)]
    outputs = [name for name in found if headers.claim(name).role or len(table.names) == 1]
    for name in found:
        with located(name):
            columns = as_columns(parsed(table.column(name)))
        table.columns[name] = columns.pop("predicted")
        if outputs == [name]:  # the scores of several models could not be told apart
            for key, column in columns.items():
                table.columns.setdefault(key, column)
            if headers.claim(name).role == "scores":
                best = table.columns.pop(name)
                if not any(headers.claim(other).role == "predicted" for other in table.names):
                    table.columns["predicted"] = best
    for name in table.names:
        if headers.claim(name).role == "scores" and table.holds_text(name):
            _spread_printed_mapping(table, name)


def as_columns(rows: Sequence[Scores]) -> dict[str, pa.ChunkedArray]:
    """The column `predicted`; and `score.<class>` if all rows score the same classes, or else `confidence`."""
    best = [max(row, key=row.__getitem__, default=None) for row in rows]
    classes = dict.fromkeys(label for row in rows for label in row)
    if len(classes) > 1 and all(len(row) in (0, len(classes)) for row in rows):
        numbers = {f"score.{label}": [row.get(label, np.nan) for row in rows] for label in sorted(classes)}
    else:
        numbers = {"confidence": [max(row.values(), default=np.nan) for row in rows]}
    columns = {name: arrow.from_numpy(np.array(values)) for name, values in numbers.items()}
    return {name: arrow.chunked(c) for name, c in ({"predicted": arrow.from_strings(best)} | columns).items()}


def _lists_scores(table: Table, name: str) -> bool:
    role = headers.claim(name).role
    kind = getattr(table.columns[name], "type", pa.null())
    if role not in ("predicted", "scores", ""):
        return False
    if pa.types.is_map(kind):
        return bool(role) and arrow.is_number(kind.item_type)
    if arrow.is_list(kind):
        return pa.types.is_struct(kind.value_type) and set(kind.value_type.names) == {"label", "score"}
    if not arrow.is_text(kind):
        return False
    sample = table.sample(name).drop_null()
    return 2 * arrow.matches(sample, _PRINTED_RECORDS).sum() > len(sample)


def names_its_scores(table: Table, name: str) -> bool:
    """Whether a column's cells are labels with their scores, in any form that `parsed` takes."""
    if _lists_scores(table, name):
        return True
    return table.holds_text(name) and bool(arrow.matches(table.sample(name), _PRINTED_MAPPING).any())


def parsed(column: pa.ChunkedArray) -> list[Scores]:
    rows = []
    for row, cell in enumerate(column.to_pylist()):
        try:
            rows.append(_scores(ast.literal_eval(cell.strip()) if isinstance(cell, str) else cell))
        except (KeyError, RecursionError, SyntaxError, TypeError, ValueError) as error:
            problem = f"expected labels with their scores, got {cells.quoted(cell)}. Fix that cell."
            raise cells.CellError(problem, row) from error
    return rows


def _scores(items: Any) -> Scores:
    if isinstance(items, dict):
        items = list(items.items())
    if items and isinstance(items[0], list):  # a pipeline's answer to a batch of one
        (items,) = items
    pairs = (item if isinstance(item, tuple) else (item["label"], item["score"]) for item in items or ())
    return {str(label): float(score) for label, score in pairs}


def _spread_printed_mapping(table: Table, name: str) -> None:
    """Give each class a column. The numbers stay text, since they may be printed as tensor(0.7)."""
    first = next(iter(table.sample(name).drop_null().to_pylist()), "")
    if not first.startswith("{"):
        return
    keys = re.findall(r"""[{,]\s*['"]?([^{'",:]+)['"]?:\s*[-\w.(]*\d""", first)
    if 1 < len(keys) == first.count(":") <= 1000:
        text = table.column(name)
        for key in keys:
            pattern = rf"""[{{,]\s*['"]?\Q{key}\E['"]?:(?P<value>[^,}}]+)"""
            table.columns[f"{name}.{key}"] = pc.struct_field(pc.extract_regex(text, pattern), "value")
        del table.columns[name]
