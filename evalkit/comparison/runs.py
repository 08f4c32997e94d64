"""Is a new run really better than the base, and what did it break?"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from evalkit.analysis.example_table import MOST_ROWS
from evalkit.analysis.recorded import differing_settings
from evalkit.analysis.settings import Settings
from evalkit.comparison.changed_rows import changed_rows
from evalkit.comparison.changes import ComparedRun, ComparisonResults, RunComparison, detailed_names
from evalkit.comparison.differences import cell_changes, class_changes, metric_changes
from evalkit.comparison.entrants import Entrant
from evalkit.comparison.leaderboard import leaderboard
from evalkit.comparison.scoring import ScoredRun, score_runs
from evalkit.comparison.seeds import Contest, ScoredEntrant
from evalkit.comparison.verdicts import judge
from evalkit.errors import InputError, listing, unknown_name
from evalkit.metrics.metric import Metric
from evalkit.tasks import TASKS
from evalkit.tasks.task import Task

PICTURED = 1_200  # rows on a page


def compare_runs(
    base: Entrant, new: Sequence[Entrant], settings: Settings, common: bool = False
) -> ComparisonResults:
    """Each entrant of `new` against `base`, on the same rows.

    Runs on different rows are an `InputError` unless `common` asks for the rows that all of them have.
    Example rows are gathered only when `settings.depth` is "gallery".
    """
    if not new:
        raise InputError("compare needs a base run and at least one new run.")
    given = [base, *new]
    runs = [run for entrant in given for run in entrant.seeds]
    task = TASKS[settings.task or runs[0].task]
    classes, scored = score_runs(runs, task, settings, common)
    rest = iter(scored)
    first, *others = entrants = [
        ScoredEntrant(one.name, tuple(islice(rest, len(one.seeds))), one.is_recipe) for one in given
    ]
    deciding = _deciding(entrants, task, settings)
    tested = deciding[0].name
    standings = leaderboard(entrants, deciding[0], classes)
    detailed = detailed_names([one.name for one in others], standings) if settings.depth == "gallery" else []
    found = [
        _comparison(
            Contest(first, one, classes),
            task,
            tested,
            len(detailed) * (one.name in detailed),
            settings.images,
        )
        for one in others
    ]
    on_training_rows = any(one.results.on_training_rows for one in scored)
    sampling = next((one.results.sampling for one in scored if one.results.sampling), None)
    compared_base = _compared_run(first, tested)
    return ComparisonResults(
        task=task.name,
        split=next((run.rows.split for run in runs if run.rows.split), None),
        n=scored[0].results.n,
        classes=classes,
        tested=tested,
        base=compared_base,
        comparisons=tuple(judge(found, compared_base, deciding, task, on_training_rows)),
        settings=differing_settings([one.typical(tested).matched.run for one in entrants]),
        by_id=all(one.matched.has_ids for one in scored),
        on_training_rows=on_training_rows,
        notes=tuple(dict.fromkeys(_notes(entrants, scored, tested))),
        rows_phrase=sampling.phrase if sampling else "",
        leaderboard=standings,
    )


def _deciding(entrants: Sequence[ScoredEntrant], task: Task, settings: Settings) -> list[Metric]:
    """The metric asked for; or the task's own, and those that count too unless they come to the same."""
    shared = [name for name in entrants[0].metrics if all(name in one.metrics for one in entrants)]
    if settings.metric is not None:
        if settings.metric not in shared:
            raise unknown_name("metric", settings.metric, shared)
        return [task.all_metrics[settings.metric]]

    def values(metric: Metric) -> list[float]:
        return [one.metrics[metric.name].value for one in entrants]

    others = (one for one in task.also_tested if not np.allclose(values(one), values(task.tested), 0, 1e-12))
    return [task.tested, *others]


def _comparison(contest: Contest, task: Task, tested: str, sharing: int, images: bool) -> RunComparison:
    """Before any outcome is filled in. A recipe's rows and classes are those of its typical seed.

    `sharing` is how many runs share the page's gallery, or 0 if this one has no place in it.
    """
    base, new = contest.base.typical(tested), contest.new.typical(tested)
    pair, sources = contest.pair(base, new), (base.matched.run.rows, new.matched.run.rows)
    before, after = pair.loss
    untested = "there are too few seeds for a test" if contest.has_too_few_seeds else ""
    return RunComparison(
        _compared_run(contest.new, tested),
        fixed=int(np.count_nonzero(after < before)),
        broken=int(np.count_nonzero(after > before)),
        metrics=metric_changes(task.metrics, contest),
        untested=untested if pair.sampling.has_intervals else "there are too few groups for a test",
        classes=class_changes(pair, is_tested=not contest.is_of_recipes),
        cells=cell_changes(pair),
        rows=changed_rows(pair, sources, MOST_ROWS // sharing, PICTURED // sharing, images)
        if sharing
        else None,
    )


def _compared_run(entrant: ScoredEntrant, tested: str) -> ComparedRun:
    results = entrant.typical(tested).results
    complete = all(seed.results.complete for seed in entrant.seeds)
    seeds = len(entrant.seeds) * entrant.is_recipe
    return ComparedRun(
        entrant.name, entrant.metrics, results.training, complete, results.roles, results.ledger, seeds
    )


def _notes(entrants: Sequence[ScoredEntrant], scored: Sequence[ScoredRun], tested: str) -> Iterator[str]:
    if any(one.results.on_training_rows for one in scored):
        yield "These are training rows: they show which model fits them better, not which is better."
    if not all(one.matched.has_ids for one in scored):
        yield "Rows are matched by position, since not every run has ids; their true values agree."
    yield from [one.results.sampling.explanation for one in scored if one.results.sampling][:1]
    if decision := scored[0].results.decision:
        yield f"The positive class is “{scored[0].results.classes[decision.positive]}”."
    if typical := [one.typical(tested).results.name for one in entrants if one.is_recipe]:
        yield f"A recipe's metrics are means over its seeds. Rows and classes are those of {listing(typical)}."
    for one in scored:
        yield from (f"{one.results.name}: {note}" for note in one.results.notes)
