"""How far off the mistakes are, among classes that are in order."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evalkit.analysis.base import Analysis, Finding, RowSet, as_columns, not_in_json
from evalkit.analysis.context import Context
from evalkit.analysis.gallery import worst_examples
from evalkit.errors import counted
from evalkit.formatting import percent
from evalkit.metrics.estimate import ALPHA, Estimate
from evalkit.metrics.ordinal import graded, step

FARTHEST = 4  # grades off; those beyond share its line


@dataclass(frozen=True)
class Offset:
    grades: int  # predicted minus true, from -FARTHEST to FARTHEST
    n: int
    share: Estimate
    rows: np.ndarray = not_in_json()

    @property
    def title(self) -> str:
        size = (
            f"{FARTHEST} or more grades"
            if abs(self.grades) == FARTHEST
            else counted(abs(self.grades), "grade")
        )
        return f"{size} too {'high' if self.grades > 0 else 'low'}" if self.grades else "Right"


def _run(context: Context) -> tuple[Offset, ...] | None:
    rows = context.rows
    if rows.grades is None:
        return None
    true, predicted = rows.cached(graded)
    offsets = np.rint((predicted - true) / step(rows.grades)).clip(-FARTHEST, FARTHEST)
    masks = {int(size): (offsets == size) & (rows.predicted != rows.no_answer) for size in np.unique(offsets)}
    return tuple(
        Offset(size, int(mask.sum()), rows.sampling.proportion(mask), np.flatnonzero(mask))
        for size, mask in masks.items()
        if mask.any()
    )


def _findings(offsets: tuple[Offset, ...], context: Context) -> Iterator[Finding]:
    table = context.rows
    signs = np.zeros(len(table))
    for one in offsets:
        signs[one.rows] = np.sign(one.grades)
    if far := [one.rows for one in offsets if abs(one.grades) > 1]:
        rows = np.sort(np.concatenate(far))
        text = (
            f"{counted(len(rows), 'row is', 'rows are')} two or more grades off: "
            f"{percent(len(rows) / np.count_nonzero(table.wrong))} of the mistakes."
        )
        yield Finding(
            "far-misses", text, "confusions", priority=35, rows=rows, examples=worst_examples(table, rows)
        )
    lean = table.sampling.change(table.sampling.average(signs), signs)
    if lean.p < ALPHA and abs(lean.value) >= 0.2 * table.sampling.average(np.abs(signs)):
        rows, others = (np.flatnonzero(signs * lean.value * side > 0) for side in (1, -1))
        way, other = ("high", "low") if lean.value > 0 else ("low", "high")
        text = (
            f"The model grades too {way} on {counted(len(rows), 'row')}, and too {other} on {len(others):,}."
        )
        yield Finding(
            "grade-bias", text, "confusions", priority=42, rows=rows, examples=worst_examples(table, rows)
        )


def _row_sets(offsets: tuple[Offset, ...], context: Context) -> Iterator[RowSet]:
    for i, one in enumerate(offsets):
        if one.grades:
            examples = worst_examples(context.rows, one.rows)
            yield RowSet(f"offset-{i}", one.title, examples, one.n, one.rows, kind="Distance")


OFFSETS = Analysis(
    "offsets",
    _run,
    findings=_findings,
    row_sets=_row_sets,
    tables={"offsets": lambda offsets, _: as_columns(offsets, Offset)},
    empty=(),
)
