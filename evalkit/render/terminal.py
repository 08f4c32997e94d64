"""Results as plain text."""

from collections.abc import Iterator

from evalkit.analysis.classes import weakest_first
from evalkit.analysis.gallery import describe_contents
from evalkit.analysis.results import Results
from evalkit.analysis.slices.breakdowns import Breakdown
from evalkit.analysis.slices.units import readable, readable_metric
from evalkit.errors import counted
from evalkit.formatting import percent
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.metric import Metric
from evalkit.render.words import (
    INCOMPLETE,
    SCORE_KINDS,
    class_count,
    class_noun,
    gap_text,
    metric,
    true_classes,
)
from evalkit.tasks import TASKS
from evalkit.text import printable, table
lazy from evalkit.comparison.changes import ComparisonResults

CLASSES = 20
FINDINGS = 5


def summary_text(results: Results, full: bool = True) -> str:
    """The headline and findings; if `full`, every metric and the classes as well."""
    leading = results.leading
    metrics = [*leading, *(name for name in results.metrics if full and name not in leading)]
    parts = [_heading(results), _metrics(results, metrics)]
    if full and results.per_class:
        parts.append(_classes(results))
    if results.folds:
        parts.append(_folds(results))
    parts += _breakdowns(results)
    if results.findings:
        shown = results.findings if full else results.findings[:FINDINGS]
        parts.append("\n".join(f"{i}. {printable(finding.text)}" for i, finding in enumerate(shown, 1)))
    return "\n\n".join(parts)


def _heading(results: Results) -> str:
    facts = [counted(results.n, "row") + (f" of {results.split}" if results.split else "")]
    if results.sampling:
        facts = [*([f"{results.split} split"] if results.split else []), results.sampling.phrase]
    task = TASKS[results.task]
    facts.append(task.wording.summary.format(classes=class_count(results.classes, task)))
    lines = [f"{results.name}: {', '.join(facts)}"]
    if results.on_training_rows:
        lines.append("These are training rows: the figures say little about new data.")
    if not results.complete:
        lines.append(f"The run is incomplete. {INCOMPLETE}")
    if results.ledger.set_aside:
        lines.append(results.ledger.sentence)
    if results.sampling:
        lines.append(results.sampling.explanation)
    if results.decision:
        lines.append(f"The positive class is “{results.classes[results.decision.positive]}”.")
    if results.score_kind:
        lines.append(f"The scores were read as {SCORE_KINDS[results.score_kind]}.")
    if results.corrections:
        lines.append(f"Scored with {results.corrections.phrase}.")
    return "\n".join(map(printable, lines))


def _metrics(results: Results, names: list[str]) -> str:
    before = results.corrections.before if results.corrections else None
    rows = [["", "value", "95% interval", *(["before corrections"] if before else [])]]
    for name in names:
        estimate, one = results.metrics[name], metric(name)
        earlier = [one.format(before[name].value)] if before else []
        rows.append([one.title, one.format(estimate.value), one.format_interval(estimate), *earlier])
    baseline = (
        f"{TASKS[results.task].wording.baseline} {metric(results.headline[0]).format(results.baseline)}"
    )
    return f"{table(rows)}\nAlways answering {printable(results.baseline_answer)} {baseline}."


def _classes(results: Results) -> str:
    shown, caption = list(true_classes(results)), class_noun(TASKS[results.task])[0]
    if len(shown) > CLASSES:
        shown = [result for _, result in weakest_first(shown)[:CLASSES] if result.support]
        caption = f"lowest recall, {len(shown)} of {len(results.classes):,}"
    rates = ("precision", "recall", "f1")
    rows = [
        [row.name, f"{row.support:,}", *(percent(row.metrics[rate].value) for rate in rates)] for row in shown
    ]
    return table([[caption, "rows", "precision", "recall", "F1"], *rows])


def _folds(results: Results) -> str:
    folds = results.folds
    columns = [[folds.column, *folds.names, "mean", "sd"], ["rows", *(f"{n:,}" for n in folds.sizes), "", ""]]
    for one in map(metric, results.leading):
        found = folds.metrics[one.name]
        columns.append([one.phrase, *map(one.format, (*found.values, found.mean, found.sd))])
    return table(list(map(list, zip(*columns, strict=True))))


def _breakdowns(results: Results) -> Iterator[str]:
    error = metric(readable_metric(results.error_metric))
    for breakdown in results.breakdowns:
        metrics = [
            metric(name) for name in breakdown.levels[0].metrics if name not in ("accuracy", error.name)
        ]
        rows = [
            [level.value, f"{level.n:,}", _ranged(error, readable(level.error, results.error_metric))]
            + [_ranged(one, level.metrics[one.name]) for one in metrics]
            for level in breakdown.levels
        ]
        if breakdown.gaps:
            rows.append(["largest gap", "", *(_gap(breakdown, one.name) for one in (error, *metrics))])
        yield table([[breakdown.column, "rows", error.phrase, *(one.phrase for one in metrics)], *rows])


def _gap(breakdown: Breakdown, name: str) -> str:
    if name not in breakdown.gaps:
        return ""
    value, interval = gap_text(breakdown.gaps[name].size, name, 3)
    return f"{value} ({interval})" if interval else value


def _ranged(one: Metric, estimate: Estimate) -> str:
    """``"92.0% (91.5 to 92.5)"``"""
    ends = [one.format(end, 3).removesuffix("%") for end in (estimate.low, estimate.high)]
    return one.format(estimate.value, 3) + (
        f" ({ends[0]} to {ends[1]})" if one.format_interval(estimate) else ""
    )


def contents_line(results: Results) -> str:
    """What of the user's data the report holds, so that they know before sending it."""
    return results.gallery.contents


def comparison_contents(results: ComparisonResults) -> str:
    """The same for a comparison's page."""
    parts = [one.rows for one in results.detailed if one.rows is not None]
    pictures = sum(row.picture is not None for part in parts for row in part.shown)
    return describe_contents(
        sum(len(part.held) for part in parts), pictures, [part.details for part in parts]
    )
