"""Pass or fail a run: limits on its metrics, and no significant drop from a base run."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, Literal

from evalkit.analysis.privacy import public
from evalkit.analysis.results import Results
from evalkit.analysis.settings import Settings
from evalkit.comparison.changes import ComparisonResults
from evalkit.comparison.runs import compare_runs
from evalkit.errors import InputError, unknown_name
from evalkit.metrics.estimate import Estimate
from evalkit.pipeline import analyse
from evalkit.runs.ledger import Ledger
from evalkit.runs.run import Run
from evalkit.tasks import TASKS

type Bound = Literal["min", "max"]


@dataclass(frozen=True)
class Gate:
    """A limit on one metric's value. The interval is for the reader, and plays no part."""

    metric: str
    label: str | None  # the class, for a limit such as recall[cat]
    bound: Bound
    limit: float
    estimate: Estimate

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

    @property
    def dropped(self) -> bool:
        """Whether the run is significantly worse than the base."""
        return self.against is not None and self.against.comparisons[0].outcome == "worse"

    @property
    def passed(self) -> bool:
        return all(gate.passed for gate in self.limits) and not self.dropped and not self.incomplete

    def __bool__(self) -> bool:
        """So that ``assert check(...)`` cannot pass merely because it returned something."""
        return self.passed


def check_run(
    run: Run,
    settings: Settings,
    minimum: Mapping[str, float],
    maximum: Mapping[str, float],
    against: Run | None = None,
    common: bool = False,
) -> Gates:
    """Hold `run` to limits by metric name, such as ``{"accuracy": 0.9, "recall[cat]": 0.8}``.

    Limits apply to all of the run's rows; `common` concerns only the comparison with `against`. No gate at
    all, or a name that is not one of this run's metrics, is an `InputError`.
    """
    if not (minimum or maximum or against):
        raise InputError(
            "There is nothing to check. Give --min, --max or --against, as in --min accuracy=0.9."
        )
    settings = replace(settings, depth="metrics")
    results, _ = analyse(run, settings)
    bounds: dict[Bound, Mapping[str, float]] = {"min": minimum, "max": maximum}
    limits = [_gate(results, name, bound, limit) for bound in bounds for name, limit in bounds[bound].items()]
    compared = compare_runs(against, [run], settings, common) if against else None
    incomplete = tuple(public(one.name) for one in (run, against) if one and not one.complete)
    notes = compared.notes if compared else _notes(results)
    return Gates(
        results.name,
        results.split,
        results.n,
        tuple(limits),
        compared,
        incomplete,
        notes,
        results.roles,
        results.ledger,
    )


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


def _notes(results: Results) -> tuple[str, ...]:
    training = ["These are training rows, which flatter the model."] if results.on_training_rows else []
    return *training, *results.notes
