"""The error and the main metrics at each value of one column, with no search."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evalkit.analysis import inputs
from evalkit.analysis.base import Analysis, Columns, Finding, RowSet, Section, as_columns, not_in_json
from evalkit.analysis.context import Context
from evalkit.analysis.gallery import worst_examples
from evalkit.analysis.privacy import public
from evalkit.analysis.results import Results
from evalkit.analysis.sampling.columns import find_column
from evalkit.analysis.slices import binning
from evalkit.analysis.slices.screening import PEOPLES_NAMES, identifies
from evalkit.analysis.slices.variables import UNREADABLE, Variable, named_columns, read_variable
from evalkit.errors import InputError
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.gaps import Gap, clearest_gap, largest_gap
from evalkit.metrics.metric import Metric, measure
from evalkit.metrics.rows import RowTable
from evalkit.runs.blocks import Matrix

MOST_LEVELS = binning.MOST_CODES  # the rarer values share one more
IN_MEMORY = 50_000_000  # scores; each level costs a pass over any that are on disk, so more are left out
LEADING_SHARE = 0.75  # of the allowed false alarms, for the first metric; the others share the rest
_DECILES = tuple(range(10, 100, 10))


@dataclass(frozen=True)
class Level:
    value: str
    n: int
    error: Estimate
    metrics: Mapping[str, Estimate]
    examples: tuple[int, ...] = not_in_json()
    wrong: int = not_in_json()
    rows: np.ndarray = not_in_json()


@dataclass(frozen=True)
class Breakdown:
    column: str
    levels: tuple[Level, ...]
    gaps: Mapping[str, Gap]  # by metric
    shareable: bool = not_in_json()  # False for identifiers, and for more than 20 single values


def breakdown(loss: Any, name: str, column: Any) -> Breakdown:
    """The error at each value of an (N,) column; `loss` is as for `find_slices`.

    Whole numbers with up to 200 values get a level each, and other numbers are cut into up to ten ranges.
    Past 200 texts, the rarest share one level. Missing values come last.

    >>> [level.error.value for level in breakdown([True, False, False], "camera", ["a", "a", "b"]).levels]
    [0.5, 0.0]
    """
    loss = inputs.as_loss(loss)
    return _break_down(RowTable(loss, loss, loss), name, column)  # only its loss is used


def _break_down(
    table: RowTable, name: str, column: Any, metrics: Sequence[Metric[Estimate]] = ()
) -> Breakdown:
    variable = _variable(name, column, len(table))
    levels = tuple(_level(value, table, rows, metrics) for value, rows in _members(variable, MOST_LEVELS))
    gaps = {metric.name: largest_gap(_by_value(levels, metric.name)) for metric in metrics}
    # Asking for a breakdown chooses its values for the card, unless they single out people or records.
    shareable = binning.is_coarse(variable) and identifies(variable) in (None, PEOPLES_NAMES)
    return Breakdown(name, levels, {name: gap for name, gap in gaps.items() if gap}, shareable)


def _by_value(levels: Sequence[Level], metric: str) -> dict[str, Estimate]:
    return {level.value: level.metrics[metric] for level in levels if metric in level.metrics}


def level_rows(name: str, column: Any, n: int) -> list[tuple[str, np.ndarray]]:
    """Each level of an (n,) column, however rare, and its rows."""
    return list(_members(_variable(name, column, n), n))


def _variable(name: str, column: Any, n: int) -> Variable:
    variable = read_variable(name, named_columns("column", {name: column}, n)[str(name)])
    if variable is None:
        raise InputError(f"Cannot break down by {name!r}: {UNREADABLE}. Choose another column.")
    return variable


def _members(variable: Variable, most: int) -> Iterator[tuple[str, np.ndarray]]:
    are_codes = variable.integers and len(variable.distinct) <= binning.MOST_CODES
    by_value = are_codes or binning.is_categorical(variable)
    feature = binning.by_value(variable) if by_value else binning.by_range(variable, _DECILES)
    counts = np.bincount(feature.bins, minlength=feature.size)
    members = np.split(np.argsort(feature.bins, kind="stable"), counts.cumsum()[:-1])
    ranked = 1 + np.argsort(-counts[1:], kind="stable")  # bin 0 holds the missing values
    yield from ((_value(feature, i), members[i]) for i in sorted(ranked[:most].tolist()) if counts[i])
    if len(rare := ranked[most:]):
        yield f"({len(rare):,} more)", np.flatnonzero(np.isin(feature.bins, rare))
    if counts[0]:
        yield "(missing)", members[0]


def _level(value: str, table: RowTable, rows: np.ndarray, metrics: Sequence[Metric[Estimate]]) -> Level:
    own = table.take(rows, with_scores=True)
    error = own.sampling.mean(own.loss, floor=0)
    return Level(
        value,
        len(rows),
        error,
        measure(metrics, own),
        worst_examples(table, rows),
        int(own.wrong.sum()),
        rows,
    )


def for_levels(table: RowTable, is_group: bool) -> RowTable:
    """The table to take levels from: with its scores in memory if they fit. One group's rows are independent."""
    scores = table.scores
    if scores and scores.matrix.width * len(table) <= IN_MEMORY:
        scores = replace(scores, matrix=Matrix.of(scores.matrix.take(np.arange(len(table)))))
    return replace(table, scores=scores, sampling=table.sampling.ungrouped if is_group else table.sampling)


def _value(feature: binning.Feature, position: int) -> str:
    if feature.ordered:
        return feature.describe(position, position + 1)
    return public(feature.variable.show(feature.edges[position - 1]))


def _run(context: Context) -> tuple[Breakdown, ...]:
    source, rows, group = context.run.rows, context.rows, context.design.group
    if rows.scores and rows.scores.matrix.width * len(rows) > IN_MEMORY:
        rows = replace(rows, scores=None)
    names = [name for name in context.task.level_metrics(rows) if name in context.results.metrics]
    metrics = [context.task.all_metrics[name] for name in names]
    columns = [find_column(source, name, "--by") for name in context.settings.by]
    return tuple(
        _break_down(
            for_levels(rows, bool(group and group.name == name)), name, source.metadata[name], metrics
        )
        for name in columns
    )


def _findings(breakdowns: tuple[Breakdown, ...], context: Context) -> Iterator[Finding]:
    """For each column, the first of its metrics in which two levels clearly differ."""
    for one in breakdowns:
        for position, name in enumerate(one.gaps):
            share = (1 - LEADING_SHARE) / (len(one.gaps) - 1) if position else LEADING_SHARE
            gap = clearest_gap(_by_value(one.levels, name), len(breakdowns) / share)
            if gap is None:
                continue
            metric, levels = context.task.all_metrics[name], {level.value: level for level in one.levels}
            worse, better = levels[gap.lowest], levels[gap.highest]
            if metric.better != "higher" and abs(better.metrics[name].value) > abs(worse.metrics[name].value):
                worse, better = better, worse
            is_largest = (gap.lowest, gap.highest) == (one.gaps[name].lowest, one.gaps[name].highest)
            lead = f"{metric.title} differs by {one.column}:" + ("" if is_largest else " most clearly,")
            text = (
                f"{lead} {metric.format(worse.metrics[name].value)} for "
                f"{worse.value}, against {metric.format(better.metrics[name].value)} for {better.value}."
            )
            yield Finding(
                "uneven-levels",
                text,
                "slices",
                shareable=one.shareable,
                priority=45,
                rows=worse.rows,
                examples=worse.examples,
            )
            break


def _row_sets(breakdowns: tuple[Breakdown, ...], _: Context) -> Iterator[RowSet]:
    for i, one in enumerate(breakdowns):
        for j, level in enumerate(one.levels):
            yield RowSet(
                f"level-{i}-{j}",
                f"{one.column}: {level.value}",
                level.examples,
                level.wrong,
                level.rows,
                kind=one.column,
            )


def _table(breakdowns: tuple[Breakdown, ...], _: Results) -> Columns:
    levels = [level for one in breakdowns for level in one.levels]
    columns = {"column": [one.column for one in breakdowns for _ in one.levels], **as_columns(levels, Level)}
    metrics = columns.pop("metrics")
    return columns | {name: [one[name] for one in metrics] for name in metrics[0]}


BREAKDOWNS = Analysis(
    "breakdowns",
    _run,
    section=Section("slices", "Slices"),
    findings=_findings,
    row_sets=_row_sets,
    tables={"breakdowns": _table},
    empty=(),
)
