"""How the model does on each class."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalkit.analysis.base import Analysis, Columns, Finding, Section, as_records
from evalkit.analysis.context import Context
from evalkit.analysis.gallery import worst_examples
from evalkit.analysis.results import Results
from evalkit.errors import counted
from evalkit.formatting import number, percent
from evalkit.metrics import rates
from evalkit.metrics.counts import Cells
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.metric import measure
from evalkit.metrics.sampled_rates import confusion_cells, weighted_cells


@dataclass(frozen=True)
class ClassResult:
    name: str
    support: int
    predicted: int
    metrics: Mapping[str, Estimate]
    mistaken_for: tuple[int, int] | None  # the class that takes most of its errors, and how many


def weakest_first(per_class: Iterable[ClassResult]) -> list[tuple[int, ClassResult]]:
    """Each class's position and result, by rising recall and then falling size. Those without rows come last."""

    def standing(entry: tuple[int, ClassResult]) -> tuple[float, int]:
        result = entry[1]
        return result.metrics["recall"].value if result.support else np.inf, -result.support

    return sorted(enumerate(per_class), key=standing)


def largest_confusions(cells: Cells) -> dict[int, tuple[int, int]]:
    """For each class with errors, the class that takes most of them, and how many."""
    pairs = rates.confused(cells, None)
    _, first = np.unique(pairs.true, return_index=True)  # pairs come largest first
    largest = zip(pairs.predicted[first].tolist(), pairs.count[first].tolist(), strict=True)
    return dict(zip(pairs.true[first].tolist(), largest, strict=True))


def _run(context: Context) -> tuple[ClassResult, ...]:
    cells = context.rows.cached(confusion_cells)
    columns = measure(context.task.class_metrics, context.rows)
    mistaken_for = largest_confusions(cells)
    _, support, predicted = (margin.tolist() for margin in cells.margins)
    return tuple(
        ClassResult(
            name,
            support[k],
            predicted[k],
            {metric: column[k] for metric, column in columns.items()},
            mistaken_for.get(k),
        )
        for k, name in enumerate(context.rows.classes)
    )


def _findings(per_class: tuple[ClassResult, ...], context: Context) -> Iterator[Finding]:
    yield from _against_guessing(context.results)
    table = context.rows
    hits, support, predicted = table.cached(weighted_cells).margins
    rate, present = 1 - hits.sum() / support.sum(), int(np.count_nonzero(support))
    weak = np.flatnonzero(
        table.sampling.beyond_chance(table.wrong, table.target, len(support), rate, present)
    )
    unused, weak = weak[predicted[weak] == 0], weak[predicted[weak] > 0]
    if len(unused):
        k = int(unused[support[unused].argmax()])
        more = f", nor {counted(len(unused) - 1, 'other class', 'other classes')}" if len(unused) > 1 else ""
        text = (
            f"The model never predicts “{per_class[k].name}” ({counted(per_class[k].support, 'row')}){more}."
        )
        ranked = context.results.metrics.get("roc_auc")
        if k == table.positive and ranked and ranked.low > 0.5:
            text += f" Its scores do rank them, with a ROC AUC of {number(ranked.value, 3)}: try --choose-threshold f1."
        rows = np.flatnonzero(np.isin(context.rows.target, unused))
        examples = worst_examples(context.rows, rows[context.rows.target[rows] == k])
        yield Finding("never-predicted", text, "classes", k, priority=20, rows=rows, examples=examples)
    if len(weak):
        k = int(weak[(hits[weak] / support[weak]).argmin()])
        rows = np.flatnonzero(context.rows.target == k)
        if table.positive is None:
            text = _weak_class_text(per_class, k, hits, support, int(table.wrong[rows].sum()))
        else:
            text = _weak_side_text(context.results, table.positive, misses=k == table.positive)
        yield Finding(
            "weak-class",
            text,
            "confusions",
            k,
            priority=30,
            rows=rows,
            examples=worst_examples(context.rows, rows),
        )


def _weak_class_text(
    per_class: tuple[ClassResult, ...], k: int, hits: np.ndarray, support: np.ndarray, errors: int
) -> str:
    recall, rest = hits[k] / support[k], (hits.sum() - hits[k]) / (support.sum() - support[k])
    lead = "The weakest class is" if recall <= np.nanmin(rates.ratio(hits, support)) else "A weak class is"
    text = (
        f"{lead} “{per_class[k].name}”: its recall is {percent(recall)}, against {percent(rest)} for the rest"
    )
    other, count = per_class[k].mistaken_for or (k, 0)
    if len(per_class) > 2 and count > 1:
        text += f", and {count:,} of its {errors:,} errors go to “{per_class[other].name}”"
    return text + "."


def _weak_side_text(results: Results, positive: int, misses: bool) -> str:
    recall, alarms, precision = (
        results.metrics[name].value for name in ("recall", "false_positive_rate", "precision")
    )
    name = f"“{results.classes[positive]}”"
    if misses:
        return (
            f"Misses are its weak side: it misses {percent(1 - recall)} of {name}, and raises a false alarm on "
            f"{percent(alarms)} of the other rows."
        )
    return (
        f"False alarms are its weak side: it calls {percent(alarms)} of the other rows {name}, so "
        f"{percent(1 - precision)} of its alarms are false. It misses {percent(1 - recall)} of {name}."
    )


def _against_guessing(results: Results) -> Iterator[Finding]:
    accuracy, balanced = results.metrics["accuracy"], results.metrics["balanced_accuracy"]
    # A detector gives up accuracy on purpose to find a rare class, so it is judged by both its rates.
    detects = results.decision is not None and balanced.low > 0.5
    if accuracy.low <= results.baseline < 1 and not detects:
        verdict = "is worse than" if accuracy.high < results.baseline else "is not clearly better than"
        text = (
            f"On {counted(results.n, 'row')}, an accuracy of {percent(accuracy.value)} {verdict} always answering "
            f"{results.baseline_answer}, which scores {percent(results.baseline)}."
        )
        yield Finding("near-baseline", text, "classes", priority=10)
    if accuracy.value - balanced.value >= 0.05 and balanced.high < accuracy.value:
        text = (
            f"Large classes flatter the accuracy of {percent(accuracy.value)}: with every class counting the same, "
            f"it is {percent(balanced.value)}."
        )
        yield Finding("imbalance", text, "data", priority=160)


def _table(per_class: tuple[ClassResult, ...], _: Results) -> Columns:
    columns: dict[str, list[Any]] = {
        "name": [one.name for one in per_class],
        "support": [one.support for one in per_class],
    }
    return columns | {name: [one.metrics[name] for one in per_class] for name in per_class[0].metrics}


PER_CLASS = Analysis(
    "per_class",
    _run,
    section=Section("classes", "Classes"),
    findings=_findings,
    to_json=lambda per_class, results: {"per_class": as_records(_table(per_class, results))},
    tables={"classes": _table},
    empty=(),
    is_cheap=True,
)
