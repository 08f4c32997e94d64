"""A comparison as JSON, as text for the terminal, and as one offline page."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalkit.analysis.comparison.changes import ClassChange, Comparison, ComparisonResults
from evalkit.analysis.comparison.verdicts import signed, signed_interval
from evalkit.analysis.phrases import percent
from evalkit.errors import counted
from evalkit.metrics.intervals import Estimate
from evalkit.metrics.table import printable, table
from evalkit.render.data import FORMAT_VERSION, ledger_dict, plain
from evalkit.render.words import figure, row_account, term, title
lazy from evalkit.render.comparison_page import render

MARKED = 10  # classes named in the terminal


def render_comparison(results: ComparisonResults, templates: Path | None = None) -> str:
    """The page. A file in the `templates` folder takes the place of the built-in one of its name."""
    return render(results, templates)


def comparison_dict(results: ComparisonResults) -> dict[str, Any]:
    """The contents of comparison.json, with None for what is undefined. docs/compare.md lists the keys."""
    return {
        "format_version": FORMAT_VERSION,
        "task": results.task,
        "split": results.split,
        "base": results.base.name,
        "rows": ledger_dict(results.base.ledger),
        "complete": results.complete,
        "on_training_rows": results.on_training_rows,
        "comparisons": [_entry(results, one) for one in results.comparisons],
        "settings": plain(results.settings),
        "notes": list(results.notes),
    }


def _entry(results: ComparisonResults, one: Comparison) -> dict[str, Any]:
    entry = {
        "name": one.run.name,
        "verdict": one.verdict,
        "outcome": one.outcome,
        "n": results.n,
        "rows": ledger_dict(one.run.ledger),
        "fixed": one.fixed,
        "broken": one.broken,
        "p_value": one.p_value,
        "p_adjusted": one.p_adjusted,
        f"{results.tested}_change": one.metrics[results.tested].change,
        "metrics": {
            name: vars(metric) | {"outcome": one.marks[name]} for name, metric in one.metrics.items()
        },
    }
    if names := results.classes:
        entry["per_class"] = [_class_entry(names[change.position], change) for change in one.classes]
        entry["changed_pairs"] = [
            {"true": names[cell.true], "predicted": names[cell.predicted], "base": cell.base, "new": cell.new}
            for cell in one.cells[:100]
        ]
    return plain(entry)


def _class_entry(name: str, change: ClassChange) -> dict[str, Any]:
    return {"name": name} | {key: value for key, value in vars(change).items() if key != "position"}


def change_text(change: Estimate, metric: str) -> tuple[str, str]:
    """A change and its interval as text: ``("+2.09 points", "+1.56 to +2.63")``."""
    share = term(metric).is_share
    value = signed(change.value, share)
    return f"{value} points" if share and value != "n/a" else value, signed_interval(change, share)


def comparison_text(results: ComparisonResults) -> str:
    """For each new run: the verdict, every metric's change, and the classes that really changed."""
    parts = [part for one in results.comparisons for part in _text(results, one)]
    if accounts := row_accounts(results):
        parts.append("\n".join(map(printable, accounts)))
    return "\n\n".join(parts)


def row_accounts(results: ComparisonResults) -> list[str]:
    """A line for each run that had rows set aside, or one line when the runs' ledgers are all the same."""
    if results.base.ledger.set_aside and all(run.ledger == results.base.ledger for run in results.runs):
        return [f"Each run: {row_account(results.base.ledger)}"]
    return [f"{run.name}: {row_account(run.ledger)}" for run in results.runs if run.ledger.set_aside]


def _text(results: ComparisonResults, one: Comparison) -> Iterator[str]:
    rows = counted(results.n, f"{results.split} row" if results.split else "row")
    gained, lost = ("fixed", "broken") if results.classes else ("closer to the truth", "further from it")
    yield f"{printable(one.verdict)}\nOf {printable(rows)}, {one.fixed:,} {gained} and {one.broken:,} {lost}."
    lines = [
        [title(name), figure(metric.base, name), figure(metric.new, name), *change_text(metric.change, name)]
        for name, metric in one.metrics.items()
    ]
    yield table([["", "base", "new", "change", "95% interval"], *lines])
    marked = [change for change in one.classes if change.outcome != "unclear"]
    if marked:
        marked.sort(key=lambda change: (change.outcome == "better", -abs(change.recall.change.value)))
        lines = [
            [
                results.classes[change.position],
                percent(change.recall.base),
                percent(change.recall.new),
                *change_text(change.recall.change, "recall"),
            ]
            for change in marked[:MARKED]
        ]
        more = f"\nand {counted(len(marked) - MARKED, 'more class', 'more classes')}" * (len(marked) > MARKED)
        yield table([["Real changes in recall", "base", "new", "change", "95% interval"], *lines]) + more
