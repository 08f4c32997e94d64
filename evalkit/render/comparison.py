"""A comparison as JSON, as text for the terminal, and as one offline page."""

from collections.abc import Iterator
from typing import Any

from evalkit.comparison.changes import ClassChange, ComparisonResults, RunComparison, Standing
from evalkit.errors import counted
from evalkit.formatting import percent
from evalkit.metrics.binary_metrics import BINARY_METRICS
from evalkit.render.data import FORMAT_VERSION, ledger_dict, plain
from evalkit.render.words import change_text
from evalkit.tasks import TASKS
from evalkit.text import printable, table

MARKED = 10  # classes named in the terminal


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
        "metric": results.tested,
        **({"leaderboard": [_standing(one) for one in results.leaderboard]} if results.leaderboard else {}),
        "settings": plain(results.settings),
        "notes": list(results.notes),
    }


def _standing(standing: Standing) -> dict[str, Any]:
    return {"name": standing.name, **plain(standing.estimate), "tied_with_best": standing.tied_with_best}


def _entry(results: ComparisonResults, one: RunComparison) -> dict[str, Any]:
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
        "tests": one.tests,
        **(
            {"seeds": {"base": results.base.seeds or 1, "new": one.run.seeds or 1}}
            if results.is_of_recipes
            else {}
        ),
        **{
            f"{name}_change": one.metrics[name].change
            for name in (TASKS[results.task].tested.name, *one.tests)
        },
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


def comparison_text(results: ComparisonResults) -> str:
    """The verdict, every metric's change and the classes that really changed; or for more runs, a leaderboard."""
    if results.leaderboard:
        parts = [_leaderboard(results), "\n".join(printable(one.verdict) for one in results.detailed)]
    else:
        parts = list(_text(results, results.comparisons[0]))
    if accounts := row_accounts(results):
        parts.append("\n".join(map(printable, accounts)))
    return "\n\n".join(parts)


def _leaderboard(results: ComparisonResults) -> str:
    metric = TASKS[results.task].all_metrics[results.tested]
    by_name = {one.run.name: one for one in results.comparisons}
    lines = [["", metric.phrase, "95% interval", "rank", f"against {results.base.name}", "verdict"]]
    for i, standing in enumerate(results.leaderboard):
        one = by_name.get(standing.name)
        against = (
            [metric.format_change(one.metrics[metric.name].change)[0], one.outcome] if one else ["", "base"]
        )
        rank = "best" if not i else "tied with best" if standing.tied_with_best else "behind"
        value, interval = metric.format(standing.estimate.value), metric.format_interval(standing.estimate)
        lines.append([standing.name, value, interval, rank, *against])
    return table(lines)


def metric_order(results: ComparisonResults) -> list[str]:
    """The base's metrics: those that decide, then with two classes the positive one's, and then the rest."""
    leading = [*results.comparisons[0].tests, *(metric.name for metric in BINARY_METRICS)]
    return [name for name in dict.fromkeys([*leading, *results.base.metrics]) if name in results.base.metrics]


def row_accounts(results: ComparisonResults) -> list[str]:
    """A line for each run that had rows set aside, or one line when the runs' ledgers are all the same."""
    if results.base.ledger.set_aside and all(run.ledger == results.base.ledger for run in results.runs):
        return [f"Each run: {results.base.ledger.sentence}"]
    return [f"{run.name}: {run.ledger.sentence}" for run in results.runs if run.ledger.set_aside]


def _text(results: ComparisonResults, one: RunComparison) -> Iterator[str]:
    rows = results.rows_phrase or counted(results.n, f"{results.split} row" if results.split else "row")
    task = TASKS[results.task]
    gained, lost = task.wording.fixed.counted, task.wording.broken.counted
    yield f"{printable(one.verdict)}\nOf {printable(rows)}, {one.fixed:,} {gained} and {one.broken:,} {lost}."
    lines = []
    for name in [name for name in metric_order(results) if name in one.metrics]:
        metric, found = task.all_metrics[name], one.metrics[name]
        lines.append(
            [
                metric.title,
                metric.format(found.base),
                metric.format(found.new),
                *metric.format_change(found.change),
            ]
        )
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
        more = f"\nand {len(marked) - MARKED:,} more" if marked[MARKED:] else ""
        yield table([["Real changes in recall", "base", "new", "change", "95% interval"], *lines]) + more
