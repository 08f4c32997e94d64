"""The mistakes at each level of a hierarchy of classes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalkit.analysis.base import Analysis, Columns, Finding, RowSet, as_records
from evalkit.analysis.confusions import confused_pairs
from evalkit.analysis.context import Context
from evalkit.analysis.gallery import worst_examples
from evalkit.analysis.results import Results
from evalkit.errors import counted
from evalkit.formatting import percent
from evalkit.metrics.counts import Cells
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.hierarchy import Hierarchy
from evalkit.metrics.rows import RowTable


@dataclass(frozen=True)
class TreeLevel:
    depth: int  # from 1 at the top
    names: tuple[str, ...]
    accuracy: Estimate
    cells: Cells  # among `names`, and last the rows without an answer

    @property
    def matrix(self) -> np.ndarray:
        return self.cells.matrix()[:-1, :-1]


@dataclass(frozen=True, eq=False)
class Parents:
    hierarchy: Hierarchy
    levels: tuple[TreeLevel, ...]  # from the top; the last is that of the classes' own parents
    across: np.ndarray  # the rows predicted under another parent


def _ancestors(rows: RowTable, hierarchy: Hierarchy, depth: int) -> tuple[list[str], np.ndarray, np.ndarray]:
    names, codes = hierarchy.level(depth)
    codes = np.append(codes, len(names))  # for no answer
    return names, codes[rows.target], codes[rows.predicted]


def _run(context: Context) -> Parents | None:
    rows, hierarchy = context.rows, context.rows.hierarchy
    if hierarchy is None:
        return None
    levels = []
    for depth in range(1, hierarchy.depth + 1):
        names, true, predicted = _ancestors(rows, hierarchy, depth)
        if len(names) > 1 or depth == hierarchy.depth:
            accuracy = rows.sampling.proportion(true == predicted)
            levels.append(TreeLevel(depth, tuple(names), accuracy, Cells.of(true, predicted, len(names) + 1)))
    return Parents(hierarchy, tuple(levels), np.flatnonzero((true != predicted) & (predicted < len(names))))


def _findings(parents: Parents, context: Context) -> Iterator[Finding]:
    if not len(parents.across):
        return
    level, share = parents.levels[-1], len(parents.across) / np.count_nonzero(context.rows.wrong)
    text = f"{counted(len(parents.across), 'mistake')} ({percent(share)}) cross from one parent to another"
    pair = next(
        one for one in confused_pairs(level.cells, len(level.names) + 1) if one.predicted < len(level.names)
    )
    if pair.count > 1:
        text += f", most often from “{level.names[pair.true]}” to “{level.names[pair.predicted]}” ({pair.count:,})"
    examples = worst_examples(context.rows, parents.across)
    yield Finding(
        "across-parents", text + ".", "confusions", priority=35, rows=parents.across, examples=examples
    )


def _row_sets(parents: Parents, context: Context) -> Iterator[RowSet]:
    rows = parents.across
    yield RowSet(
        "across",
        "Mistakes across parents",
        worst_examples(context.rows, rows),
        len(rows),
        rows,
        kind="Distance",
    )


def _table(parents: Parents, _: Results) -> Columns:
    """Each ancestor's rows, and how many of them are predicted within it."""
    lines = [
        (level.depth, name, support, hits)
        for level in parents.levels
        for name, hits, support, _ in zip(
            level.names, *(part.tolist() for part in level.cells.margins), strict=False
        )
    ]
    return dict(zip(("depth", "name", "support", "within"), map(list, zip(*lines, strict=True)), strict=True))


def _to_json(parents: Parents | None, results: Results) -> dict[str, Any]:
    if parents is None:
        return {}
    levels = [
        {"depth": one.depth, "count": len(one.names), "accuracy": one.accuracy} for one in parents.levels
    ]
    return {"hierarchy": {"levels": levels, "parents": as_records(_table(parents, results))}}


PARENTS = Analysis(
    "parents", _run, findings=_findings, row_sets=_row_sets, to_json=_to_json, tables={"parents": _table}
)
