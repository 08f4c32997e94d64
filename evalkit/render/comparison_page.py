"""A comparison as one self-contained page, built from the report's parts."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from evalkit.analysis.example_table import ExampleTable
from evalkit.analysis.gallery import Example
from evalkit.analysis.training import Training
from evalkit.comparison.changes import ChangedRow, ClassChange, ComparisonResults, RunComparison
from evalkit.formatting import percent, signed
from evalkit.matrices import FULL_MATRIX, Grid, difference_grid
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.label_sets import LabelSets, MultiLabels
from evalkit.metrics.rows import RowTable
from evalkit.render.album import Album
from evalkit.render.comparison import row_accounts
from evalkit.render.geometry import Chart
from evalkit.render.page import render_document
from evalkit.render.plots import training_curves
from evalkit.render.words import change_text
from evalkit.runs.arrow import from_strings
from evalkit.tasks import TASKS
from evalkit.tasks.task import Task

CLASS_ROWS = 2000  # on the page, shared among the new runs


def render_comparison(results: ComparisonResults, templates: Path | None = None) -> str:
    """The page. A file in the `templates` folder takes the place of the built-in one of its name."""
    task = TASKS[results.task]
    rows = [row for one in results.comparisons for row in (*one.fixed_rows, *one.broken_rows)]
    pictures, text = any(row.picture for row in rows), any(row.text for row in rows)
    found, notes = _examples(rows, task, results.classes)
    places = {id(row): i for i, row in enumerate(rows)}
    album = Album(task, results.classes, _table(found, notes, results.classes), pictures=pictures, text=text)
    curves = _overlaid(results)
    sections = (
        ("verdict", "Verdict", True),
        ("metrics", "Metrics", True),
        ("classes", "Classes", results.classes),
        ("confusions", "Mistakes", results.classes),
        ("broken", task.wording.broken.label, True),
        ("fixed", task.wording.fixed.label, True),
        ("training", "Training", curves),
        ("settings", "Settings", True),
    )
    return render_document(
        "comparison.html",
        templates,
        album,
        results=results,
        sections={anchor: label for anchor, label, present in sections if present},
        curves=curves,
        accounts=row_accounts(results),
        listed_classes=lambda one: _worst_first(one)[: CLASS_ROWS // len(results.comparisons)],
        difference=lambda one: _difference(one, results.classes),
        shown=lambda changed: [[part[places[id(row)]] for row in changed] for part in (found, notes)],
        data={"metadata": ["The base said"]},
        change_text=change_text,
        signed=signed,
        reach=_reach,
    )


def _worst_first(one: RunComparison) -> list[ClassChange]:
    """Real losses, real gains, then the rest; within each, the largest change in rows first."""
    rank = {"worse": 0, "better": 1, "unclear": 2}
    return sorted(one.classes, key=lambda entry: (rank[entry.outcome], -abs(entry.fixed - entry.broken)))


def _difference(one: RunComparison, classes: tuple[str, ...]) -> Grid | None:
    if len(classes) > FULL_MATRIX:
        return None
    changes = np.zeros((len(classes), len(classes)), int)
    for cell in one.cells:
        changes[cell.true, cell.predicted] = cell.change
    for entry in one.classes:
        changes[entry.position, entry.position] = entry.fixed - entry.broken
    return difference_grid(changes, classes)


def _examples(
    rows: Iterable[ChangedRow], task: Task, classes: tuple[str, ...]
) -> tuple[list[Example], list[str]]:
    """The rows as the new run sees them, and for each a note of what the base said."""
    examples, notes = [], []
    for row in rows:
        before = task.format_label(row.base, classes, math.nan if classes else row.base - row.true)
        before += "" if math.isnan(row.base_confidence) else f" ({percent(row.base_confidence)})"
        notes.append(f"was {before}")
        examples.append(
            Example(
                row.id,
                row.true,
                row.new,
                row.new_confidence,
                loss=math.nan if classes else abs(row.new - row.true),
                text=row.text,
                picture=row.picture,
                row=len(examples),
            )
        )
    return examples, notes


def _table(found: list[Example], notes: list[str], classes: tuple[str, ...]) -> ExampleTable:
    sides = [[example.true for example in found], [example.predicted for example in found]]
    sets = None
    if found and isinstance(found[0].true, tuple):
        true_sets, given_sets = (LabelSets.of_lists(side, len(classes)) for side in sides)
        sets = MultiLabels(true_sets, LabelSets.empty(len(found), len(classes)), given_sets)
        sides = [one.fingerprints(classes).tolist() for one in (true_sets, given_sets)]
    true, predicted = map(np.array, sides)
    columns = {"confidence": np.array([example.confidence for example in found])}
    facts = RowTable(true, predicted, (true != predicted).astype(float), columns, classes, label_sets=sets)
    details = {
        "text": {example.row: example.text for example in found if example.text},
        "metadata": {row: [note.removeprefix("was ")] for row, note in enumerate(notes)},
    }
    return ExampleTable(
        np.arange(len(found)), from_strings([example.id for example in found]), facts, details
    )


def _overlaid(results: ComparisonResults) -> list[Chart]:
    """A chart for each quantity and split, with a line for each run that has a history."""
    histories = {run.name: run.training for run in results.runs if run.training}
    epochs = tuple(epoch for history in histories.values() for epoch in history.epochs)
    series: dict[str, dict[str, tuple[float, ...]]] = {}
    start = 0
    for name, history in histories.items():
        # The runs' epochs are laid end to end, and each line is blank outside its own stretch.
        stop, blank = start + len(history.epochs), (math.nan,) * len(epochs)
        for quantity, splits in history.series.items():
            for split, values in splits.items():
                lines = series.setdefault(f"{split} {quantity}".strip(), dict.fromkeys(histories, blank))
                lines[name] = blank[:start] + values + blank[stop:]
        start = stop
    return training_curves(Training(epochs, series, None))


def _reach(changes: Iterable[Estimate]) -> float:
    """Half the length of a track, centred on 0, that holds all these changes and their intervals."""
    sizes = [
        abs(end)
        for change in changes
        for end in (change.value, change.low, change.high)
        if math.isfinite(end)
    ]
    return 1.1 * max(sizes, default=0) or 1.0
