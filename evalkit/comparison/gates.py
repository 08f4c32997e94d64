"""Pass or fail a run: limits on its metrics, and no significant drop from a base run."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, Literal

from evalkit.analysis.results import Results
from evalkit.analysis.sampling.columns import find_column
from evalkit.analysis.settings import Settings
from evalkit.analysis.slices.breakdowns import for_levels, level_rows
from evalkit.comparison.changes import ComparisonResults
from evalkit.comparison.entrants import Entrant
from evalkit.comparison.runs import compare_runs
from evalkit.errors import InputError, unknown_name
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.rows import RowTable
from evalkit.pipeline import analyse, scored_units, without_dropped
from evalkit.runs.ledger import Ledger
from evalkit.runs.run import Run
from evalkit.tasks import TASKS

type Bound = Literal["min", "max"]

FEW_ROWS = 30
WIDE = 0.3  # the interval of a share on about that many rows
MOST_LEVELS = 1000


@dataclass(frozen=True)
class Gate:
    """A limit on one metric's value. The interval is for the reader, and plays no part."""

    metric: str
    label: str | None  # the class, for a limit such as recall[cat]
    bound: Bound
    limit: float
    estimate: Estimate
    level: str | None = None  # such as "site = C", for a limit on one level of --by
    few_rows: bool = False  # whether that level has too few rows to show much

    @property
    def passed(self) -> bool:
        """An undefined value fails. One that misses the limit only by floating-point rounding passes."""
        value = self.estimate.value
        within = value >= self.limit if self.bound == "min" else value <= self.limit
        return within or math.isclose(value, self.limit, rel_tol=1e-12)


@dataclass(frozen=True)
class Gates:
    name: str
    split: str | None
    n: int
    limits: tuple[Gate, ...]
    against: ComparisonResults | None
    incomplete: tuple[str, ...]  # the runs that stopped early, whose figures prove nothing
    notes: tuple[str, ...]
    roles: str  # which column played which role
    ledger: Ledger
    rows_phrase: str  # as in a comparison
    drops: tuple[str, ...]  # the deciding metrics in which the run is worse than the base

    @property
    def dropped(self) -> bool:
        """Whether the run is clearly worse than the base or, where there is no test, worse at all."""
        return bool(self.drops)

    @property
    def passed(self) -> bool:
        return all(gate.passed for gate in self.limits) and not self.dropped and not self.incomplete

    def __bool__(self) -> bool:
        """So that ``assert check(...)`` cannot pass merely because it returned something."""
        return self.passed


def check_run(
    entrant: Entrant,
    settings: Settings,
    minimum: Mapping[str, float],
    maximum: Mapping[str, float],
    against: Entrant | None = None,
    common: bool = False,
) -> Gates:
    """Hold a run to limits by metric name, such as ``{"accuracy": 0.9, "recall[cat]": 0.8}``.

    Limits apply to all of the run's rows, and to each level of `settings.by`; `common` concerns only the
    comparison with `against`. No gate at all, or a name that is not one of this run's metrics, is an `InputError`.
    """
    _refuse_idle_options(entrant, settings, bool(minimum or maximum), against is not None)
    settings = replace(settings, depth="metrics")
    compared = compare_runs(against, [entrant], settings, common) if against else None
    runs = [run for one in (entrant, against) if one for run in one.seeds]
    incomplete = tuple(run.name for run in runs if not run.complete)
    if compared and not (minimum or maximum):
        own = compared.comparisons[0].run
        facts = (
            compared.n,
            (),
            compared,
            incomplete,
            compared.notes,
            own.roles,
            own.ledger,
            compared.rows_phrase,
        )
        return Gates(own.name, compared.split, *facts, _drops(compared))

    run = scored_units(entrant.seeds[0], settings)
    results, rows = analyse(run, settings)
    run = without_dropped(run, results)
    bounds: dict[Bound, Mapping[str, float]] = {"min": minimum, "max": maximum}
    limits = [_gate(results, name, bound, limit) for bound in bounds for name, limit in bounds[bound].items()]
    by_level = [gate for column in settings.by for gate in _level_gates(limits, run, results, rows, column)]
    return Gates(
        results.name,
        results.split,
        results.n,
        (*limits, *by_level),
        compared,
        incomplete,
        compared.notes if compared else tuple(_notes(results)),
        results.roles,
        results.ledger,
        results.sampling.phrase if results.sampling else "",
        _drops(compared) if compared else (),
    )


def _refuse_idle_options(entrant: Entrant, settings: Settings, has_limits: bool, has_base: bool) -> None:
    if not (has_limits or has_base):
        raise InputError(
            "There is nothing to check. Give --min, --max or --against, as in --min accuracy=0.9."
        )
    if settings.by and not has_limits:
        raise InputError("--by holds each level to --min and --max, and there is neither. Add a limit.")
    if settings.metric and not has_base:
        raise InputError("--metric decides the comparison with --against. For a limit, use --min or --max.")
    if has_limits and entrant.is_recipe:
        raise InputError(
            f"--min and --max apply to one run, and {entrant.name} holds several. Name one of them."
        )


def _drops(compared: ComparisonResults) -> tuple[str, ...]:
    one, metrics = compared.comparisons[0], TASKS[compared.task].all_metrics

    def is_worse(name: str) -> bool:
        if not math.isnan(one.tests[name]):
            return one.marks[name] == "worse"
        base, new = (
            metrics[name].badness(value) for value in (one.metrics[name].base, one.metrics[name].new)
        )
        return not (new <= base or math.isclose(new, base, rel_tol=1e-12))

    return tuple(filter(is_worse, one.tests))


def _level_gates(limits: list[Gate], run: Run, results: Results, rows: RowTable, name: str) -> Iterator[Gate]:
    column, task = find_column(run.rows, name, "--by"), TASKS[results.task]
    levels = level_rows(column, run.rows.metadata[column], len(rows))
    if len(levels) > MOST_LEVELS:
        raise InputError(f"--by {column} has {len(levels):,} levels, and check takes up to {MOST_LEVELS:,}.")
    table = for_levels(rows, is_group=bool(results.sampling and results.sampling.group == column))
    overall, of_class = (
        {metric.name: metric for metric in own} for own in (task.metrics, task.class_metrics)
    )
    for value, members in levels:
        own = table.take(members, with_scores=True)
        for gate in limits:
            metric = (overall if gate.label is None else of_class)[gate.metric]
            found: Any = metric.compute(own)
            estimate = found if gate.label is None else found[rows.classes.index(gate.label)]
            estimate = estimate or Estimate(math.nan)
            is_wide = metric.bounds == (0, 1) and estimate.high - estimate.low > WIDE
            level = value if column in value.split() else f"{column} = {value}"  # a range names its column
            yield replace(gate, estimate=estimate, level=level, few_rows=len(members) < FEW_ROWS or is_wide)


def _limit(name: str, given: Any) -> float:
    try:
        limit = float(given)
    except TypeError, ValueError:
        limit = math.nan
    if not math.isfinite(limit):
        raise InputError(f"The limit on {name} must be a number, such as 0.9 for 90%, but it is {given!r}.")
    return limit


def _gate(results: Results, name: str, bound: Bound, given: Any) -> Gate:
    limit = _limit(name, given)
    of_class = re.fullmatch(r"(\w+)\[(.*)\]", name, re.DOTALL)
    metric, label = (of_class[1], of_class[2]) if of_class else (name, None)
    metrics = results.metrics if label is None else _class_metrics(results, name, label)
    if metric not in metrics:
        raise _unknown(results, name)
    if (
        bound == "max" and limit > TASKS[results.task].all_metrics[metric].bounds[1] == 1
    ):  # a percentage, most likely
        raise InputError(
            f"{name} is never over 1, so it cannot fail {limit:g}. For {limit:g}%, give {limit / 100:g}."
        )
    return Gate(metric, label, bound, limit, metrics[metric])


def _class_metrics(results: Results, name: str, label: str) -> Mapping[str, Estimate]:
    if not results.classes:
        raise _unknown(results, name)
    if label not in results.classes:
        raise unknown_name("class", label, get_close_matches(label, results.classes) or results.classes)
    return results.per_class[results.classes.index(label)].metrics


def _unknown(results: Results, name: str) -> InputError:
    known = ", ".join(results.metrics)
    if results.per_class:
        first = results.per_class[0]
        known += f"; and for one class, as in recall[{first.name}]: {', '.join(first.metrics)}"
    return InputError(f"{results.name} has no metric {name!r}. Its predictions give {known}.")


def _notes(results: Results) -> Iterator[str]:
    if results.on_training_rows:
        yield "These are training rows, which flatter the model."
    if results.sampling:
        yield results.sampling.explanation
    if results.decision:
        yield f"The positive class is “{results.classes[results.decision.positive]}”."
    yield from results.notes
