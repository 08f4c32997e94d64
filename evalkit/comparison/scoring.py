"""Score matched runs under one sampling, and pair any two of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evalkit.analysis.results import Results
from evalkit.analysis.sampling.columns import weight_column
from evalkit.analysis.settings import Settings
from evalkit.comparison.matching import Matched, match
from evalkit.comparison.order import confirm_order
from evalkit.errors import Advice, InputError
from evalkit.metrics.rows import PairedRows, RowTable
from evalkit.pipeline import analyse, scored_units
from evalkit.reading.corrections import apply_corrections
from evalkit.runs import arrow, layout
from evalkit.runs.run import Run
from evalkit.tasks.task import Task


@dataclass(frozen=True, eq=False)
class ScoredRun:
    matched: Matched
    results: Results
    rows: RowTable

    @cached_property
    def order(self) -> np.ndarray:
        """For each row of the first run, this one's."""
        return np.arange(len(self.rows)) if self.matched.order is None else self.matched.order


def score_runs(
    runs: Sequence[Run], task: Task, settings: Settings, common: bool
) -> tuple[tuple[str, ...], list[ScoredRun]]:
    """The classes of all runs, and each run's metrics on the rows compared.

    A column that only some runs have, such as the patient or the weight, is lent to the others.
    """
    declared = next(filter(None, (layout.declared_group(run.about) for run in runs)), None)
    if declared and settings.group is None and not settings.no_group:
        settings = replace(settings, group=declared)
    settings = replace(settings, depth="metrics")
    classes, matched = match(runs, task, common)
    shared = _with_shared_metadata(matched)
    units = [scored_units(one.run, settings) for one in shared]
    if (
        corrections := settings.corrections
    ) is not None:  # they may drop rows, which must then be matched again
        units = [apply_corrections(corrections, unit)[0] for unit in units]
        settings = replace(settings, corrections=None)
    lent = [
        set(new.run.rows.metadata) - set(old.run.rows.metadata)
        for old, new in zip(matched, shared, strict=True)
    ]
    if any(unit is not one.run for unit, one in zip(units, shared, strict=True)):
        _, again = match(units, task)
        shared = [replace(new, has_ids=old.has_ids) for old, new in zip(shared, again, strict=True)]
    scored = [ScoredRun(one, *analyse(one.run, settings)) for one in shared]
    first = scored[0]
    for other, names in zip(scored[1:], lent[1:], strict=True):
        pair = paired(first, other, classes)
        _check_weights(pair, first, other, settings)
        if not (settings.same_order or (first.matched.has_ids and other.matched.has_ids)):
            confirm_order(pair, _without(first.matched.run, lent[0]), _without(other.matched.run, names))
    return classes, scored


def paired(base: ScoredRun, new: ScoredRun, classes: tuple[str, ...]) -> PairedRows:
    order = None
    if base.matched.order is not None or new.matched.order is not None:
        order = np.empty_like(base.order)
        order[base.order] = new.order
    return PairedRows(base.rows, new.rows, order, tuple(dict.fromkeys(base.rows.classes + classes)))


def _with_shared_metadata(matched: list[Matched]) -> list[Matched]:
    columns = {}  # in the order of the first run
    for one in reversed(matched):
        for name, column in one.run.rows.metadata.items():
            if any(name not in other.run.rows.metadata for other in matched):
                columns[name] = column if one.order is None else arrow.take(column, one.order)
    shared = []
    for one in matched:
        own = one.run.rows.metadata
        lacking = {name: column for name, column in columns.items() if name not in own}
        if lacking and one.order is not None:
            back = np.argsort(one.order)
            lacking = {name: arrow.take(column, back) for name, column in lacking.items()}
        shared.append(
            replace(one, run=replace(one.run, rows=replace(one.run.rows, metadata={**own, **lacking})))
        )
    return shared


def _without(run: Run, columns: set[str]) -> Run:
    metadata = {name: column for name, column in run.rows.metadata.items() if name not in columns}
    return replace(run, rows=replace(run.rows, metadata=metadata))


def _check_weights(pair: PairedRows, base: ScoredRun, new: ScoredRun, settings: Settings) -> None:
    if pair.base.sampling.weights is None and pair.new.sampling.weights is None:
        return
    weights = pair.both(
        lambda rows: np.ones(len(rows)) if rows.sampling.weights is None else rows.sampling.weights
    )
    if not np.allclose(*weights, rtol=1e-4, atol=0):
        column = weight_column(base.matched.run.rows, settings)
        raise InputError(
            t"{base.results.name} and {new.results.name} give the same rows different weights in {column}. "
            t"Use one set of weights, or count every row once with {Advice(drop=column)}."
        )
