"""Which classes are mistaken for which."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalkit.analysis.base import Analysis, Columns, Finding, Section, as_columns, as_records, no_keys
from evalkit.analysis.context import Context
from evalkit.analysis.gallery import worst_examples
from evalkit.analysis.results import Results
from evalkit.errors import counted
from evalkit.formatting import percent
from evalkit.metrics import rates
from evalkit.metrics.counts import Cells
from evalkit.metrics.sampled_rates import confusion_cells

MOST_PAIRS = 100
MOST_GROUPS = 12
GROUP_SIZE = 7
MANY_CLASSES = 30


@dataclass(frozen=True)
class Pair:
    true: int
    predicted: int
    count: int
    rate: float  # of the true class's rows


@dataclass(frozen=True)
class Group:
    """Classes that are mistaken for each other."""

    classes: tuple[int, ...]
    matrix: tuple[tuple[int, ...], ...]  # [true][predicted], with a last row and column for "other"
    errors: int  # among these classes


def confused_pairs(cells: Cells, n: int = MOST_PAIRS, directed: bool = True) -> tuple[Pair, ...]:
    """The `n` commonest kinds of mistake. Unless `directed`, both ways count as one."""
    columns = (column.tolist() for column in rates.confused(cells, n, directed=directed))
    return tuple(map(Pair, *columns, strict=True))


def confused_groups(cells: Cells) -> tuple[Group, ...]:
    """Join classes along their most confused pairs, keeping groups small enough to read. None for few classes."""
    if cells.k <= MANY_CLASSES:
        return ()
    group_of: dict[int, frozenset[int]] = {}
    for pair in confused_pairs(cells, min(cells.k // 2, 500), directed=False):
        joined = frozenset().union(*(group_of.get(k, {k}) for k in (pair.true, pair.predicted)))
        if pair.count > 1 and len(joined) <= GROUP_SIZE:
            group_of |= dict.fromkeys(joined, joined)
    members = sorted({tuple(sorted(group)) for group in group_of.values()})
    index = np.full(cells.k, -1)
    for i, classes in enumerate(members):
        index[list(classes)] = i
    inside = (index[cells.true] == index[cells.predicted]) & (cells.true != cells.predicted)
    errors = np.bincount(index[cells.true[inside]] + 1, cells.count[inside], len(members) + 1)[1:]
    return tuple(
        Group(members[i], tuple(map(tuple, cells.cropped(members[i]).tolist())), int(errors[i]))
        for i in np.argsort(-errors, kind="stable")[:MOST_GROUPS]
    )


def _findings(pairs: tuple[Pair, ...], context: Context) -> Iterator[Finding]:
    """The pair confused most often, if that is more than an even spread of those classes' errors gives."""
    table, cells = context.rows, context.results.cells
    hits, support, predicted = cells.margins
    k = np.count_nonzero(support + predicted)
    if k < 3:
        return
    (pair,) = confused_pairs(cells, 1, directed=False)
    if table.no_answer in (pair.true, pair.predicted):  # which has a finding of its own
        return
    a, b, missed = pair.true, pair.predicted, support - hits
    errors = np.flatnonzero(table.wrong & np.isin(table.target, (a, b)))
    between, level = np.isin(table.predicted[errors], (a, b)), np.zeros(len(errors), np.int8)
    if not table.sampling.take(errors).beyond_chance(between, level, 1, 1 / (k - 1), k * (k - 1) / 2)[0]:
        return
    forth = np.flatnonzero((table.target == a) & (table.predicted == b))
    back = np.flatnonzero((table.target == b) & (table.predicted == a))
    if len(forth) < len(back):
        a, b, forth, back = b, a, back, forth
    reverse = f" and the reverse {counted(len(back), 'time')}" if len(back) else ""
    text = (
        f"The model takes “{table.classes[a]}” for “{table.classes[b]}” {counted(len(forth), 'time')}{reverse}: "
        f"{percent(pair.count / missed.sum())} of all errors."
    )
    rows, examples = np.union1d(forth, back), worst_examples(context.rows, forth)
    yield Finding("confused-pair", text, "confusions", a, b, priority=40, rows=rows, examples=examples)


def _cells_json(cells: Cells, results: Results) -> dict[str, Any]:
    return {"classes": results.classes, "cells": np.stack([cells.true, cells.predicted, cells.count], axis=1)}


def _pairs_table(pairs: tuple[Pair, ...], results: Results) -> Columns:
    columns = as_columns(pairs, Pair)
    return columns | {side: [results.classes[k] for k in columns[side]] for side in ("true", "predicted")}


CELLS = Analysis(
    "cells",
    lambda context: context.rows.cached(confusion_cells),
    section=Section("confusions", "Mistakes"),
    to_json=_cells_json,
    is_cheap=True,
)
PAIRS = Analysis(
    "pairs",
    lambda context: confused_pairs(context.results.cells),
    findings=_findings,
    to_json=lambda pairs, results: {"confused_pairs": as_records(_pairs_table(pairs, results))},
    tables={"pairs": _pairs_table},
    empty=(),
    is_cheap=True,
)
GROUPS = Analysis("groups", lambda context: confused_groups(context.results.cells), to_json=no_keys, empty=())
