"""A comparison's outcomes, corrected for the number of tests, and the sentence that states the main one."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from evalkit.analysis.slices.units import readable_metric
from evalkit.comparison.changes import ClassChange, ComparedRun, Outcome, RunComparison
from evalkit.errors import counted
from evalkit.formatting import number, p_value, percent
from evalkit.metrics.estimate import ALPHA, Estimate, holm
from evalkit.metrics.metric import Metric
from evalkit.tasks.task import Task

ABOUT_MODELS = "This is about these two models, and another seed may differ."
_CLAIMS = {
    "better": "is better than",
    "worse": "is worse than",
    "mixed": "is better in one way and worse in another than",
    "unclear": "is not clearly better or worse than",
}


def judge(
    found: list[RunComparison],
    base: ComparedRun,
    deciding: Sequence[Metric],
    task: Task,
    on_training_rows: bool,
) -> Iterator[RunComparison]:
    """Fill in the outcomes. The deciding tests are corrected as one family, and all the classes' as another."""
    p_values = np.array([[one.metrics[metric.name].change.p_value for metric in deciding] for one in found])
    corrected = holm(p_values.ravel()).reshape(p_values.shape)
    # A class in which no row changed could never be marked, so it is no test and weakens no other.
    class_tests = [entry.p_adjusted for one in found for entry in one.classes if entry.fixed or entry.broken]
    class_p = iter(holm(class_tests).tolist())
    for one, p, own in zip(found, p_values[:, 0].tolist(), corrected.tolist(), strict=True):
        tests = {metric.name: value for metric, value in zip(deciding, own, strict=True)}
        outcomes = {
            metric.name: _outcome(
                metric, base.metrics[metric.name], one.run.metrics[metric.name], tests[metric.name]
            )
            for metric in deciding
        }
        one = replace(
            one,
            outcome=_overall(set(outcomes.values())),
            p_value=p,
            p_adjusted=own[0],
            tests=tests,
            untested=one.untested or ("there is no test for it" if np.isnan(own).all() else ""),
            marks=_marks(one, base, task, len(found)) | outcomes,
            classes=tuple(
                _marked(entry, next(class_p)) if entry.fixed or entry.broken else entry
                for entry in one.classes
            ),
        )
        scope = " on training rows" if on_training_rows else ""
        if not (base.complete and one.run.complete):
            scope += " as far as an incomplete run shows"
        yield replace(one, verdict=_verdict(one, base, scope, deciding, task, len(found)))


def _overall(outcomes: set[Outcome]) -> Outcome:
    if {"better", "worse"} <= outcomes:
        return "mixed"
    return "better" if "better" in outcomes else "worse" if "worse" in outcomes else "unclear"


def _outcome(metric: Metric, base: Estimate, new: Estimate, p: float) -> Outcome:
    if not p < ALPHA:
        return "unclear"
    if metric.better == "nearer 0" and base.low + new.low <= 0 <= base.high + new.high:
        return "shifted"  # it is not known on which side of 0 it moved
    return "better" if metric.badness(new.value) < metric.badness(base.value) else "worse"


def _marks(one: RunComparison, base: ComparedRun, task: Task, runs: int) -> dict[str, Outcome]:
    """Each metric's outcome, corrected for having looked at all of them in each of the new `runs`."""
    tests = {name: metric.change.p_value for name, metric in one.metrics.items()}
    corrected = dict(zip(tests, runs * holm(list(tests.values())), strict=True))
    return {
        name: _outcome(task.all_metrics[name], base.metrics[name], one.run.metrics[name], corrected[name])
        for name in one.metrics
    }


def _marked(entry: ClassChange, p: float) -> ClassChange:
    direction: Outcome = "better" if entry.recall.change.value > 0 else "worse"
    return replace(entry, p_adjusted=p, outcome=direction if p < ALPHA else "unclear")


def _verdict(
    one: RunComparison, base: ComparedRun, scope: str, deciding: Sequence[Metric], task: Task, runs: int
) -> str:
    """It cites the first deciding metric, and the others unless that one settles the matter alone."""
    claim = _CLAIMS[one.outcome]
    is_settled = one.outcome != "unclear" and one.marks[deciding[0].name] == one.outcome
    telling = [metric for metric in deciding[1:] if one.untested or one.marks[metric.name] != "unclear"]
    cited = [deciding[0], *([] if is_settled else telling)]
    evidence = ", and ".join(_evidence(one, metric.name, task, runs) for metric in cited)
    text = f"{one.run.name} {claim} {base.name}{scope}: {evidence}"
    if one.untested:
        return f"{text}, but {one.untested}."
    if one.run.seeds:
        return f"{text}. These are means of {one.run.seeds} and {base.seeds} seeds, and the test allows for their luck."
    return f"{text}." if one.outcome == "unclear" else f"{text}. {ABOUT_MODELS}"


def _evidence(one: RunComparison, tested: str, task: Task, runs: int) -> str:
    metric = task.all_metrics[readable_metric(tested)]
    change, p = one.metrics[metric.name], one.tests[tested]
    before, after = (
        percent(value, 2) if metric.is_share else number(value) for value in (change.base, change.new)
    )
    if not change.change.value:
        return f"{metric.phrase} stayed at {before}"
    test = (
        ""
        if math.isnan(p)
        else f"; {p_value(p)}" + (f", corrected for {counted(runs, 'run')}" if runs > 1 else "")
    )
    return f"{metric.phrase} went from {before} to {after} ({metric.format_change(change.change)[0]}{test})"
