"""Results as plain text."""

from collections.abc import Iterator, Sequence

from evalkit.analysis.phrases import number, percent
from evalkit.analysis.results import Results
from evalkit.errors import counted, listing
from evalkit.metrics.table import printable, table
from evalkit.render.words import INCOMPLETE, figure, headline, interval, row_account, score_reading, title
lazy from evalkit.analysis.comparison import ComparisonResults

CLASSES = 20
FINDINGS = 5
PARTS = {"file": "file names", "picture": "pictures", "text": "text"}


def summary_text(results: Results, full: bool = True) -> str:
    """The headline and findings; if `full`, every metric and the classes as well."""
    leading = headline(results)
    metrics = [*leading, *(name for name in results.metrics if full and name not in leading)]
    parts = [_heading(results), _metrics(results, metrics)]
    if full and results.per_class:
        parts.append(_classes(results))
    parts += _breakdowns(results)
    if results.findings:
        shown = results.findings if full else results.findings[:FINDINGS]
        parts.append("\n".join(f"{i}. {printable(finding.text)}" for i, finding in enumerate(shown, 1)))
    return "\n\n".join(parts)


def _heading(results: Results) -> str:
    facts = [counted(results.n, "row") + (f" of {results.split}" if results.split else "")]
    facts.append(counted(len(results.classes), "class", "classes") if results.classes else "regression")
    lines = [f"{results.name}: {', '.join(facts)}"]
    if results.on_training_rows:
        lines.append("These are training rows: the figures say little about new data.")
    if not results.complete:
        lines.append(f"The run is incomplete. {INCOMPLETE}")
    if results.ledger.set_aside:
        lines.append(row_account(results.ledger))
    if results.score_kind:
        lines.append(f"The scores were read as {score_reading(results.score_kind)}.")
    if results.corrections:
        lines.append(f"Scored with {counted(results.corrections.changed, 'corrected label')}.")
    return "\n".join(map(printable, lines))


def _metrics(results: Results, names: list[str]) -> str:
    before = results.corrections.before if results.corrections else None
    rows = [["", "value", "95% interval", *(["before corrections"] if before else [])]]
    for name in names:
        estimate = results.metrics[name]
        earlier = [figure(before[name].value, name)] if before else []
        rows.append([title(name), figure(estimate.value, name), interval(estimate, name), *earlier])
    if results.baseline_class is None:
        return f"{table(rows)}\nAlways answering the mean gives an RMSE of {number(results.baseline)}."
    commonest = printable(results.classes[results.baseline_class])
    return f"{table(rows)}\nAlways answering “{commonest}” scores {percent(results.baseline)}."


def _classes(results: Results) -> str:
    shown, caption = list(results.per_class), "class"
    if len(shown) > CLASSES:
        present = (row for row in shown if row.support)
        shown = sorted(present, key=lambda row: row.metrics["recall"].value)[:CLASSES]
        caption = f"lowest recall, {len(shown)} of {len(results.classes):,}"
    rates = ("precision", "recall", "f1")
    rows = [
        [row.name, f"{row.support:,}", *(percent(row.metrics[rate].value) for rate in rates)] for row in shown
    ]
    return table([[caption, "rows", "precision", "recall", "F1"], *rows])


def _breakdowns(results: Results) -> Iterator[str]:
    caption, like = ("MSE", "mse") if results.task == "regression" else ("error rate", "accuracy")
    for breakdown in results.breakdowns:
        rows = [
            [level.value, f"{level.n:,}", figure(level.error.value, like), interval(level.error, like)]
            for level in breakdown.levels
        ]
        yield table([[breakdown.column, "rows", caption, "95% interval"], *rows])


def contents_line(results: Results) -> str:
    """What of the user's data the report holds, so that they know before sending it."""
    return _contents(list(results.gallery.examples.values()), results.gallery.columns)


def comparison_contents(results: ComparisonResults) -> str:
    """The same for a comparison's page."""
    rows = {row.id: row for one in results.comparisons for row in (*one.fixed_rows, *one.broken_rows)}
    return _contents(list(rows.values()), ())


def _contents(rows: Sequence[object], columns: Sequence[str]) -> str:
    held = [name for field, name in PARTS.items() if any(getattr(row, field, None) for row in rows)]
    metadata = f", with {listing(columns, most=8)}" if columns else ""
    remedy = " --no-images leaves out pictures and text." if {"pictures", "text"} & set(held) else ""
    parts = ", ".join(["ids", *held])
    return f"The page contains the {parts} and labels of {counted(len(rows), 'row')}{metadata}.{remedy}"
