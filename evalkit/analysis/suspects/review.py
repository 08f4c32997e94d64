"""The search for wrong labels as an analysis: when it runs, and how its result is worded."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from evalkit.analysis.base import Analysis, Columns, Finding, RowSet, Section, Skipped, as_records
from evalkit.analysis.calibration import ONLY_RANKED
from evalkit.analysis.context import Context
from evalkit.analysis.results import Results
from evalkit.analysis.suspects.find import Suspects, find_suspects
from evalkit.errors import counted
from evalkit.formatting import percent
from evalkit.metrics.ordinal import is_near

MOST_SHOWN = 60


def _run(context: Context) -> Suspects | Skipped:
    source, scores = context.run.rows, context.rows.scores
    if source.is_training:
        return Skipped("Label suspects", "Scores on training rows are not held out; report on another split.")
    if scores is None or scores.keys.kind == "ranking":
        return Skipped("Label suspects", ONLY_RANKED if scores else "Needs a probability for each class.")
    found = _unexplained(find_suspects(source.target, scores.matrix, scores.keys.kind), context)
    return replace(
        found, ids=tuple(source.names(found.rows)), examples=tuple(found.rows[:MOST_SHOWN].tolist())
    )


def _unexplained(found: Suspects, context: Context) -> Suspects:
    """Without the rows on which the model is known to err with confidence, whatever their labels."""
    is_explained = np.zeros(len(found.rows), bool)
    if context.rows.grades is not None:
        # A middle grade has a neighbour on each side, so its mistakes never fade as confidence grows.
        is_explained |= is_near(context.rows)[found.rows]
    for shortcut in context.results.shortcuts:
        if shortcut.confirmed is not False:
            is_fooled = np.isin(found.rows, shortcut.rows) & (found.suggested == shortcut.predicted)
            is_explained |= is_fooled | (found.given == shortcut.predicted)  # the latter lack the mark
    kept = ~is_explained
    return replace(
        found,
        rows=found.rows[kept],
        given=found.given[kept],
        suggested=found.suggested[kept],
        score=found.score[kept],
        unclear=tuple(sorted({*found.unclear, *found.given[is_explained].tolist()})),
    )


def _findings(found: Suspects, context: Context) -> Iterator[Finding]:
    if not len(found.rows):
        return
    text = (
        f"{counted(len(found.rows), 'label is', 'labels are')} worth reviewing "
        f"({percent(len(found.rows) / len(context.rows))} of rows): the model's scores point to another class."
    )
    if found.unclear:
        where = counted(len(found.unclear), "class", "classes")
        text += f" In {where}, wrong labels cannot be told from the model's own mistakes, so the list is kept short."
    yield Finding("label-suspects", text, "suspects", priority=100, rows=found.rows, examples=found.examples)


def _row_sets(found: Suspects, _: Context) -> Iterator[RowSet]:
    title, ranking = "Labels worth reviewing", "Most suspect first"
    yield RowSet(
        "suspects", title, found.examples, len(found.rows), found.rows, kind="Labels", ranking=ranking
    )


def _details(found: Suspects, _: Results) -> dict[str, dict[int, int]]:
    return {"suggested": dict(zip(found.rows.tolist(), found.suggested.tolist(), strict=True))}


def _columns(found: Suspects, context: Context) -> dict[str, np.ndarray]:
    is_suspect = np.zeros(len(context.rows), bool)
    is_suspect[found.rows] = True
    return {"suspect": is_suspect}


def _table(found: Suspects, results: Results) -> Columns:
    given, suggested = (
        [results.classes[k] for k in labels.tolist()] for labels in (found.given, found.suggested)
    )
    return {"id": found.ids, "given": given, "suggested": suggested, "score": found.score.tolist()}


def _to_json(found: Suspects | None, results: Results) -> dict[str, Any]:
    if found is None:
        return {"label_suspects": []}
    return {
        "label_suspects": as_records(_table(found, results)),
        "label_suspects_unclear": [results.classes[k] for k in found.unclear],
        "samples": {"label_suspects": found.sample} if found.sample else {},
    }


SUSPECTS = Analysis(
    "suspects",
    _run,
    section=Section("suspects", "Review"),
    findings=_findings,
    row_sets=_row_sets,
    details=_details,
    columns=_columns,
    to_json=_to_json,
    tables={"suspects": _table},
)
