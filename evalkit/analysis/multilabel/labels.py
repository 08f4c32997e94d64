"""How the model does on each label."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalkit.analysis.base import Analysis, Columns, Finding, Section, Skipped, as_records, no_keys
from evalkit.analysis.classes import PER_CLASS, ClassResult, largest_confusions
from evalkit.analysis.context import Context
from evalkit.analysis.gallery import worst_examples
from evalkit.analysis.results import Results
from evalkit.errors import counted
from evalkit.formatting import number, percent
from evalkit.metrics.intervals import ratio
from evalkit.metrics.metric import measure
from evalkit.metrics.multilabel_metrics import label_outcomes
from evalkit.metrics.multilabel_ranking import label_rankings
from evalkit.metrics.ranking import OneVsRest

RECALLS = np.linspace(0, 1, 21)  # at which a label's curve is drawn


@dataclass(frozen=True)
class LabelResult(ClassResult):
    """Its counts are of rows, whatever their weights."""

    missed: int = 0
    extra: int = 0  # wrongly given
    unknown: int = 0


@dataclass(frozen=True)
class LabelCurve:
    precision: tuple[float, ...]  # at each of `RECALLS`
    best_f1: float  # that any threshold gives on these rows


def _run(context: Context) -> tuple[LabelResult, ...]:
    rows, found = context.rows, context.rows.cached(label_outcomes)
    columns = measure(context.task.class_metrics, rows)
    mistaken_for = largest_confusions(context.results.mixups)
    counts = (part.by_label().tolist() for part in (found.hits, found.misses, found.alarms, found.unknown))
    return tuple(
        LabelResult(
            name,
            hits + missed,
            hits + extra,
            {metric: column[k] for metric, column in columns.items()},
            mistaken_for.get(k),
            missed,
            extra,
            unknown,
        )
        for k, (name, hits, missed, extra, unknown) in enumerate(zip(rows.classes, *counts, strict=True))
    )


def _findings(labels: tuple[LabelResult, ...], context: Context) -> Iterator[Finding]:
    results, table = context.results, context.rows
    assert table.label_sets is not None
    true, f1 = table.label_sets.true, results.metrics["micro_f1"]
    if f1.low <= results.baseline < 1:
        verdict = "is worse than" if f1.high < results.baseline else "is not clearly better than"
        text = (
            f"On {counted(results.n, 'row')}, a micro F1 of {percent(f1.value)} {verdict} always answering "
            f"{results.baseline_answer}, which scores {percent(results.baseline)}."
        )
        yield Finding("near-baseline", text, "classes", priority=10)
    recall = results.metrics["micro_recall"].value
    unused = [k for k, one in enumerate(labels) if not one.predicted and one.support * max(recall, 0.3) >= 5]
    if unused:
        k = max(unused, key=lambda k: labels[k].support)
        more = f", nor {counted(len(unused) - 1, 'other label')}" if len(unused) > 1 else ""
        text = f"The model never gives “{labels[k].name}” ({counted(labels[k].support, 'row')}){more}."
        rows = np.unique(true.rows[np.isin(true.labels, unused)])
        examples = worst_examples(table, true.rows_with(k))
        yield Finding("never-predicted", text, "classes", k, priority=20, rows=rows, examples=examples)
    is_missed = true.within(table.cached(label_outcomes).misses)
    is_weak = table.sampling.take(true.rows).beyond_chance(
        is_missed, true.labels, true.width, 1 - recall, true.width
    )
    if weak := [k for k in np.flatnonzero(is_weak).tolist() if labels[k].predicted]:
        k = min(weak, key=lambda k: labels[k].metrics["recall"].value)
        text = (
            f"A weak label is “{labels[k].name}”: its recall is {percent(labels[k].metrics['recall'].value)}, "
            f"against {percent(recall)} for all labels together."
        )
        examples = worst_examples(table, table.cached(label_outcomes).misses.rows_with(k))
        yield Finding(
            "weak-class", text, "confusions", k, priority=30, rows=true.rows_with(k), examples=examples
        )


def _table(labels: tuple[LabelResult, ...], results: Results) -> Columns:
    columns = dict(PER_CLASS.tables["classes"](labels, results))
    columns |= {name: [getattr(one, name) for one in labels] for name in ("missed", "extra", "unknown")}
    return columns | ({"threshold": results.label_thresholds.values} if results.label_thresholds else {})


def _to_json(labels: tuple[LabelResult, ...], results: Results) -> dict[str, Any]:
    unknown = sum(one.unknown for one in labels)
    return {
        "classes": results.classes,
        "unknown_labels": unknown,
        "per_class": as_records(_table(labels, results)),
    }


def _curves(context: Context) -> tuple[LabelCurve | None, ...] | Skipped:
    rankings = context.rows.cached(label_rankings)
    if rankings is None:
        return Skipped("ROC AUC, curves and missing labels", "Needs a score for each label.")
    return tuple(_curve(one.standing) if one.standing.defined else None for one in rankings.labels)


def _curve(standing: OneVsRest) -> LabelCurve:
    _, found, alarms = standing.steps()
    found, alarms = found[::-1], alarms[::-1]
    places = np.searchsorted(found, RECALLS * found[-1] * (1 - 1e-12))
    best = (2 * found / (found + alarms + found[-1])).max()
    return LabelCurve(tuple(ratio(found, found + alarms)[places].tolist()), float(best))


def _threshold_findings(curves: tuple[LabelCurve | None, ...], context: Context) -> Iterator[Finding]:
    """Scores that rank well, behind a threshold that wastes them. Few rows would flatter the best threshold."""
    results = context.results
    figures = [
        (one.metrics["f1"].value, curve.best_f1)
        for one, curve in zip(results.per_class, curves, strict=True)
        if curve and one.support >= 50
    ]
    if not figures or context.threshold_choice:
        return
    now, best = np.mean(figures, axis=0)
    if best - now >= 0.05:
        auc = number(results.metrics["macro_roc_auc"].value)
        text = (
            f"The thresholds waste the scores, whose macro ROC AUC is {auc}. "
            f"The {counted(len(figures), 'label')} with 50 rows or more average an F1 of {percent(now)}, and would "
            f"reach up to {percent(best)} with a threshold each. Try --choose-threshold f1."
        )
        yield Finding("poor-thresholds", text, "classes", priority=15)


PER_LABEL = Analysis(
    PER_CLASS.key,
    _run,
    section=Section("classes", "Labels"),
    findings=_findings,
    to_json=_to_json,
    tables={"classes": _table},
    empty=(),
    is_cheap=True,
)
LABEL_CURVES = Analysis("label_curves", _curves, findings=_threshold_findings, to_json=no_keys, empty=())
