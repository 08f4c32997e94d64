"""A comparison's outcomes, corrected for the number of tests, and the sentence that states the main one."""

import math
from collections.abc import Iterator
from dataclasses import replace

from evalkit.comparison.changes import ClassChange, ComparedRun, Outcome, RunComparison
from evalkit.errors import counted
from evalkit.formatting import number, p_value, percent
from evalkit.metrics.estimate import ALPHA, Estimate, holm
from evalkit.metrics.metric import Metric
from evalkit.tasks.task import Task


def judge(
    found: list[RunComparison], base: ComparedRun, task: Task, on_training_rows: bool
) -> Iterator[RunComparison]:
    """Fill in the outcomes. The runs' tests are corrected as one family, and all their classes' as another."""
    tested = task.tested
    p_values = [one.metrics[tested.name].change.p_value for one in found]
    # A class in which no row changed could never be marked, so it is no test and weakens no other.
    class_tests = [entry.p_adjusted for one in found for entry in one.classes if entry.fixed or entry.broken]
    class_p = iter(holm(class_tests).tolist())
    for one, p, corrected in zip(found, p_values, holm(p_values).tolist(), strict=True):
        result = _outcome(tested, base.metrics[tested.name], one.run.metrics[tested.name], corrected)
        one = replace(
            one,
            outcome=result,
            p_value=p,
            p_adjusted=corrected,
            marks=_marks(one, base, task, len(found)) | {tested.name: result},
            classes=tuple(
                _marked(entry, next(class_p)) if entry.fixed or entry.broken else entry
                for entry in one.classes
            ),
        )
        scope = " on training rows" if on_training_rows else ""
        if not (base.complete and one.run.complete):
            scope += " as far as an incomplete run shows"
        yield replace(one, verdict=_verdict(one, base.name + scope, tested, len(found)))


def _outcome(metric: Metric, base: Estimate, new: Estimate, p: float) -> Outcome:
    if p >= ALPHA:
        return "unclear"
    if metric.better == "nearer 0":
        if base.low + new.low <= 0 <= base.high + new.high:  # it is not known on which side of 0 it moved
            return "shifted"
        return "better" if abs(new.value) < abs(base.value) else "worse"
    return "better" if (new.value > base.value) == (metric.better == "higher") else "worse"


def _marks(one: RunComparison, base: ComparedRun, task: Task, runs: int) -> dict[str, Outcome]:
    """Each metric's outcome, corrected for having looked at all of them in each of the new `runs`."""
    tests = {name: metric.change.p_value for name, metric in one.metrics.items()}
    tests = {name: p for name, p in tests.items() if not math.isnan(p)}
    corrected = dict(zip(tests, runs * holm(list(tests.values())), strict=True))
    return {
        name: _outcome(
            task.all_metrics[name], base.metrics[name], one.run.metrics[name], corrected.get(name, 1)
        )
        for name in one.metrics
    }


def _marked(entry: ClassChange, p: float) -> ClassChange:
    direction: Outcome = "better" if entry.fixed > entry.broken else "worse"
    return replace(entry, p_adjusted=p, outcome=direction if p < ALPHA else "unclear")


def _verdict(one: RunComparison, base: str, tested: Metric, runs: int) -> str:
    change = one.metrics[tested.name]
    claim = "is not clearly better or worse than" if one.outcome == "unclear" else f"is {one.outcome} than"
    before, after = (
        percent(value, 2) if tested.is_share else number(value) for value in (change.base, change.new)
    )
    test = p_value(one.p_adjusted) + (f", corrected for {counted(runs, 'run')}" if runs > 1 else "")
    moved = f"went from {before} to {after} ({tested.format_change(change.change)[0]}; {test})"
    return f"{one.run.name} {claim} {base}: {tested.phrase} {moved if change.change.value else f'stayed at {before}'}."
