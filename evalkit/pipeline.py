"""From a `Run` to its `Results`: make the table of rows, measure it, and run the task's analyses."""

from dataclasses import replace

import numpy as np

from evalkit.analysis.base import Analysis, Skipped
from evalkit.analysis.context import Context
from evalkit.analysis.gallery import Gallery, gather_gallery, list_mistakes
from evalkit.analysis.privacy import public, published_facts
from evalkit.analysis.results import Corrections, Results
from evalkit.analysis.sampling.design import Design, choose_design
from evalkit.analysis.sampling.per_group import per_group
from evalkit.analysis.sampling.weights import without_weightless
from evalkit.analysis.settings import Settings
from evalkit.errors import InputError
from evalkit.metrics.metric import measure
from evalkit.metrics.rows import RowTable
from evalkit.metrics.thresholds import ThresholdChoice, ThresholdRule
from evalkit.reading.corrections import apply_corrections, describe_rows, run_digest
from evalkit.runs.run import Rows, Run
from evalkit.tasks import TASKS
from evalkit.tasks.task import Task

HEADLINE = 6  # metrics
DEFAULTS = Settings()


def scored_units(run: Run, settings: Settings) -> Run:
    """The run without its rows of weight 0, and with one row for each group if the settings ask for that."""
    run = without_weightless(run, settings)
    return per_group(run, settings, TASKS[settings.task or run.task].pool) if settings.per_group else run


def analyse(run: Run, settings: Settings = DEFAULTS) -> tuple[Results, RowTable]:
    """Everything that evalkit has to say about the run's reported split, and the rows behind it."""
    task = TASKS[settings.task or run.task]
    original = run
    run, corrections = _apply_corrections(original, task, settings)
    run, rows, design, choice = _tabulate(run, task, settings)
    context = Context(
        run, task, rows, settings, _measure(run, task, rows, settings, corrections), design, choice
    )
    finished = _run_analyses(context)
    if settings.depth != "metrics":
        findings = [found for analysis, result in finished for found in analysis.findings(result, context)]
        findings.sort(key=lambda finding: finding.priority)
        context.results = replace(context.results, findings=tuple(findings))
    if settings.depth == "gallery":
        _collect_examples(context, finished, original)
    columns = dict(rows.columns)
    for analysis, result in finished:
        columns |= analysis.columns(result, context)
    return context.results, replace(rows, columns=columns)


def without_dropped(run: Run, results: Results) -> Run:
    """The run that `analyse` was given, without the rows that its corrections dropped: in step with `results`."""
    if not (results.corrections and results.corrections.dropped):
        return run
    dropped = [one.row for one in results.corrections.labels if one.label is None]
    return replace(run, rows=run.rows.subset(np.delete(np.arange(len(run.rows)), dropped)))


def _tabulate(
    run: Run, task: Task, settings: Settings
) -> tuple[Run, RowTable, Design, ThresholdChoice | None]:
    """The table of rows with its sampling, at the threshold that the settings ask for."""
    rows = task.rows(run, settings)
    design, choice = choose_design(run, rows, task.strata, settings), None
    if settings.choose_threshold is not None:
        if task.choose_threshold is None:
            raise InputError(f"--choose-threshold does not apply to {task.name}. Leave it out.")
        rule = ThresholdRule.parse(settings.choose_threshold)
        run, choice = task.choose_threshold(run, replace(rows, sampling=design.sampling), design, rule)
        rows = task.rows(run, settings)
        design = choose_design(run, rows, task.strata, settings)
    return run, replace(rows, sampling=design.sampling), design, choice


def _apply_corrections(run: Run, task: Task, settings: Settings) -> tuple[Run, Corrections | None]:
    if settings.corrections is None:
        return run, None
    corrected, changes = apply_corrections(settings.corrections, run)
    before = measure(task.metrics, _tabulate(run, task, settings)[1])
    dropped = len(run.rows) - len(corrected.rows)
    return corrected, Corrections(len(changes) - dropped, before, changes, dropped)


def _measure(
    run: Run, task: Task, rows: RowTable, settings: Settings, corrections: Corrections | None
) -> Results:
    """The results before any analysis has run."""
    metrics = measure(task.metrics, rows)
    baseline, baseline_class = task.baseline(rows)
    return Results(
        name=public(run.name),
        task=task.name,
        split=run.rows.split,
        n=len(rows),
        ledger=run.ledger,
        classes=run.classes,
        metrics=metrics,
        headline=tuple(name for name in task.headline(rows) if name in metrics)[:HEADLINE],
        baseline=baseline,
        baseline_class=baseline_class,
        constant=task.wording.constant,
        error_metric=task.error.name,
        depth=settings.depth,
        on_training_rows=run.rows.is_training,
        complete=run.complete,
        roles=run.roles,
        notes=run.notes + rows.notes,
        score_kind=rows.score_kind,
        input=None if settings.depth == "metrics" else _describe_input(run.rows),
        about=published_facts(run.about, run.card),
        card=run.card,
        corrections=corrections,
        analyses={analysis.key: analysis.empty for known in TASKS.values() for analysis in known.analyses},
        gallery=Gallery(total=int(np.count_nonzero(rows.wrong))),
    )


def _describe_input(rows: Rows) -> str | None:
    if rows.pictures is not None:
        return rows.pictures.describe()
    return None if rows.text is None else "text"


def _run_analyses(context: Context) -> list[tuple[Analysis, object]]:
    """Run those that the depth allows, each seeing the ones before. Returns those that have a result."""
    finished = []
    is_brief = context.settings.depth == "metrics"
    for analysis in context.task.analyses:
        result = analysis.run(context) if analysis.is_cheap or not is_brief else None
        results = context.results
        if isinstance(result, Skipped):
            context.results = results if is_brief else replace(results, skipped=(*results.skipped, result))
        elif result:
            context.results = replace(results, analyses={**results.analyses, analysis.key: result})
            finished.append((analysis, result))
    return finished


def _collect_examples(context: Context, finished: list[tuple[Analysis, object]], uncorrected: Run) -> None:
    results, source = context.results, context.run.rows
    row_sets = tuple(rows for analysis, result in finished for rows in analysis.row_sets(result, context))
    cited = {row for rows in row_sets for row in rows.examples}
    cited |= {row for finding in results.findings for row in finding.examples}
    columns = [*(results.slices.shown if results.slices else ()), *context.settings.by]
    confused = [position for pair in results.pairs for position in (pair.true, pair.predicted)]
    context.results = replace(
        results,
        row_sets=row_sets,
        gallery=gather_gallery(
            source, context.rows, context.shown, cited, confused, columns, context.settings.images
        ),
        mistakes=list_mistakes(source, context.rows, context.mistakes),
        made_for=describe_rows(uncorrected) if results.classes else "",
        run_digest=run_digest(uncorrected),
    )
