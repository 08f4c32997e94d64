"""Is a new run really better than the base, and what did it break?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from evalkit.analysis.recorded import differing_settings
from evalkit.analysis.results import Results
from evalkit.analysis.settings import Settings
from evalkit.comparison.changes import ComparedRun, ComparisonResults, RunComparison
from evalkit.comparison.differences import cell_changes, changed_rows, class_changes, metric_changes
from evalkit.comparison.matching import Matched, match
from evalkit.comparison.order import confirm_order
from evalkit.comparison.verdicts import judge
from evalkit.errors import InputError
from evalkit.metrics.rows import PairedRows
from evalkit.pipeline import analyse
from evalkit.runs.run import Run
from evalkit.tasks import TASKS

EXAMPLES = 600  # on a page, shared among its galleries
A_GALLERY = (12, 300)  # the fewest and the most in one


def compare_runs(
    base: Run, new: Sequence[Run], settings: Settings, common: bool = False
) -> ComparisonResults:
    """Each run of `new` against `base`, on the same rows.

    Runs on different rows are an `InputError` unless `common` asks for the rows that all of them have.
    Example rows are gathered only when `settings.depth` is "gallery".
    """
    if not new:
        raise InputError("compare needs a base run and at least one new run.")
    task = TASKS[settings.task or base.task]
    classes, (first, *others) = match([base, *new], task, common)
    budget = int(np.clip(EXAMPLES // (2 * len(new)), *A_GALLERY)) if settings.depth == "gallery" else 0
    brief = replace(settings, depth="metrics")
    base_results, base_rows = analyse(first.run, brief)
    reports, found = [base_results], []
    for other in others:  # one at a time, so that memory does not grow with the number of runs
        results, rows = analyse(other.run, brief)
        pair, runs = PairedRows(base_rows, rows, other.order, classes), (first.run, other.run)
        if not (settings.same_order or (first.has_ids and other.has_ids)):
            confirm_order(pair, *runs)
        before, after = pair.loss
        reports.append(results)
        found.append(
            RunComparison(
                _compared_run(results),
                fixed=int(np.count_nonzero(after < before)),
                broken=int(np.count_nonzero(after > before)),
                metrics=metric_changes(task.metrics, pair, base_results.metrics, results.metrics),
                classes=class_changes(pair),
                cells=cell_changes(pair),
                fixed_rows=changed_rows(pair, runs, "fixed", budget, settings.images),
                broken_rows=changed_rows(pair, runs, "broken", budget, settings.images),
            )
        )
    on_training_rows = any(results.on_training_rows for results in reports)
    return ComparisonResults(
        task=task.name,
        split=next((run.rows.split for run in (base, *new) if run.rows.split), None),
        n=base_results.n,
        classes=classes,
        tested=task.tested.name,
        base=_compared_run(base_results),
        comparisons=tuple(judge(found, _compared_run(base_results), task, on_training_rows)),
        settings=differing_settings([base, *new]),
        by_id=all(run.has_ids for run in (first, *others)),
        on_training_rows=on_training_rows,
        notes=tuple(_notes([first, *others], reports)),
    )


def _compared_run(results: Results) -> ComparedRun:
    return ComparedRun(
        results.name, results.metrics, results.training, results.complete, results.roles, results.ledger
    )


def _notes(matched: list[Matched], reports: list[Results]) -> Iterator[str]:
    if any(results.on_training_rows for results in reports):
        yield "These are training rows: they show which model fits them better, not which is better."
    if not all(run.has_ids for run in matched):
        yield "Rows are matched by position, since not every run has ids; their true values agree."
    for results in reports:
        yield from (f"{results.name}: {note}" for note in results.notes)
