"""A comparison as one self-contained page, built from the report's parts."""

import math
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
from markupsafe import Markup

from evalkit.analysis.training import Training
from evalkit.comparison.changes import ClassChange, ComparisonResults, RunComparison
from evalkit.formatting import signed
from evalkit.matrices import FULL_MATRIX, Grid, difference_grid
from evalkit.metrics.estimate import Estimate
from evalkit.render.changes import ChangesGallery
from evalkit.render.comparison import metric_order, row_accounts
from evalkit.render.geometry import Chart
from evalkit.render.page import render_document
from evalkit.render.plots import training_curves
from evalkit.render.words import change_text, class_noun
from evalkit.tasks import TASKS

CLASS_ROWS = 2000  # on the page, shared among the new runs


def render_comparison(results: ComparisonResults, templates: Path | None = None) -> str:
    """The page. A file in the `templates` folder takes the place of the built-in one of its name."""
    task = TASKS[results.task]
    gallery = ChangesGallery(results)
    curves = _overlaid(results)
    sections = (
        ("verdict", "Verdict", True),
        ("broken", task.wording.broken.label, True),
        ("classes", class_noun(task)[1].capitalize(), results.classes),
        ("confusions", "Mistakes", results.classes),
        ("fixed", task.wording.fixed.label, True),
        ("metrics", "Metrics", True),
        ("training", "Training", curves),
        ("settings", "Settings", True),
    )
    return render_document(
        "comparison.html",
        templates,
        gallery.album,
        results=results,
        sections={anchor: label for anchor, label, present in sections if present},
        curves=curves,
        accounts=row_accounts(results),
        listed_classes=lambda one: _losses_first(one, CLASS_ROWS // len(results.detailed)),
        difference=lambda one: _difference(one, results.classes),
        shown=gallery.examples,
        rows_link=partial(_rows_link, results),
        data=gallery.data(),
        change_text=change_text,
        signed=signed,
        reach=_reach,
        extent=_extent,
        metric_names=metric_order(results),
    )


def _rows_link(
    results: ComparisonResults,
    one: RunComparison,
    true: int | None = None,
    predicted: int | None = None,
    show: str = "all",
) -> Markup:
    """The attributes of a link that opens some of this run's changed rows."""
    names = [other.run.name for other in results.detailed]
    run = f"run-{names.index(one.run.name)}" if len(names) > 1 else None
    values = {"true": true, "predicted": predicted, "set": run, "show": show}
    return Markup().join(
        Markup(' data-{}="{}"').format(*item) for item in values.items() if item[1] is not None
    )


def _losses_first(one: RunComparison, most: int) -> list[ClassChange]:
    """The `most` changed classes: real losses first, and then from the largest loss to the largest gain."""
    changed = sorted(
        one.classes, key=lambda entry: (entry.outcome == "unclear", -abs(entry.fixed - entry.broken))
    )
    return sorted(changed[:most], key=lambda entry: (entry.outcome != "worse", entry.fixed - entry.broken))


def _difference(one: RunComparison, classes: tuple[str, ...]) -> Grid | None:
    if len(classes) > FULL_MATRIX:
        return None
    changes = np.zeros((len(classes), len(classes)), int)
    for cell in one.cells:
        changes[cell.true, cell.predicted] = cell.change
    for entry in one.classes:
        changes[entry.position, entry.position] = entry.fixed - entry.broken
    return difference_grid(changes, classes)


def _overlaid(results: ComparisonResults) -> list[Chart]:
    """A chart for each quantity and split, with a line for each run that has a history."""
    runs = results.base, *(one.run for one in results.detailed)
    histories = {run.name: run.training for run in runs if run.training}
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
    return 1.1 * max(map(abs, _extent(changes))) or 1.0


def _extent(estimates: Iterable[Estimate]) -> tuple[float, float]:
    """The lowest and the highest of these values and their bounds."""
    ends = [end for one in estimates for end in (one.value, one.low, one.high) if math.isfinite(end)]
    return min(ends, default=0), max(ends, default=0)
