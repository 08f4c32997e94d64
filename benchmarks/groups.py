"""Error rates where rows come in groups or have weights, by simulation: ``python benchmarks/groups.py [PART ...]``.

Each group has its own difficulty, drawn from a beta distribution, and its own mix of classes. Every trial goes
through the pipeline, as the commands do, with the groups in a column called patient_id.
"""

import argparse
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from common import print_table
from scipy.special import expit, ndtri

from evalkit.analysis.settings import Settings
from evalkit.analysis.slices.finder import search_slices
from evalkit.comparison.entrants import Entrant
from evalkit.comparison.runs import compare_runs
from evalkit.pipeline import analyse
from evalkit.runs import arrow
from evalkit.runs.blocks import Matrix
from evalkit.runs.run import Rows, Run
from evalkit.tasks import TASKS

BRIEF = Settings(depth="metrics")
POPULATION = 1_000_000  # groups of one row, which give the true figures


@dataclass(frozen=True)
class Case:
    groups: int
    correlation: float
    inequality: float = 0  # the standard deviation of the log of a group's size
    error: float = 0.1
    weighted: bool = False
    classes: int = 2  # 0 for regression
    size: int = 20  # of the average group

    def __str__(self) -> str:
        parts = [f"{self.groups} {'unequal' if self.inequality else 'equal'}", f"ρ = {self.correlation:g}"]
        parts = parts if self.size > 1 else [f"{self.groups:,} single rows"]
        parts += [f"{self.error:.0%} errors"] * (self.error != 0.1) + ["weighted"] * self.weighted
        return ", ".join(parts + [f"{self.classes} classes"] * (self.classes > 2))


class World:
    """One test set of a case, on which any number of models can be scored."""

    def __init__(self, case: Case, seed: int) -> None:
        self.case, self.rng = case, np.random.default_rng(seed)
        rng, spread = self.rng, case.inequality
        sizes = case.size * rng.lognormal(-(spread**2) / 2, spread, case.groups)
        self.group = np.repeat(np.arange(case.groups), np.maximum(np.rint(sizes), 1).astype(int))
        self.n = len(self.group)
        prior = 0.5 ** np.arange(case.classes or 1)
        own, shared = (rng.choice(len(prior), n, p=prior / prior.sum()) for n in (self.n, case.groups))
        is_shared = rng.random(self.n) < (0.5 if case.correlation else 0)
        self.target = np.where(is_shared, shared[self.group], own).astype(np.int32)
        self.metadata = {"patient_id": self.group}
        if case.weighted:
            self.metadata["sample_weight"] = rng.lognormal(0, 0.7, case.groups)[self.group] * rng.uniform(
                0.5, 2, self.n
            )
        if not case.classes:
            self.target = rng.normal(0, 2, case.groups)[self.group] + rng.standard_normal(self.n)

    def rates(self, error: float | np.ndarray) -> np.ndarray:
        """An error rate for each group."""
        mean = np.broadcast_to(error, self.case.groups)
        size = 1 / self.case.correlation - 1 if self.case.correlation else 0
        return self.rng.beta(mean * size, (1 - mean) * size) if size else mean

    def run(self, error: float | np.ndarray | None = None, scores: bool = False, name: str = "model") -> Run:
        """A model of its own, which finds other groups hard than the last one did."""
        rng, k = self.rng, self.case.classes
        rate = self.rates(self.case.error if error is None else error)[self.group].clip(1e-9, 1 - 1e-9)
        metadata = {key: arrow.chunked(arrow.from_numpy(values)) for key, values in self.metadata.items()}
        rows = Rows(
            "test", self.target, metadata=metadata, ids=arrow.chunked(arrow.from_numpy(np.arange(self.n)))
        )
        if not k:
            shared = self.case.correlation**0.5 * rng.standard_normal(self.case.groups)[self.group]
            noise = (shared + (1 - self.case.correlation) ** 0.5 * rng.standard_normal(self.n)) * np.sqrt(
                0.5 + 5 * rate
            )
            return Run(name, "regression", (), replace(rows, predicted=self.target + noise))
        margin = 2 * (rng.standard_normal(self.n) - ndtri(rate))  # over the strongest rival
        rival = (self.target + rng.integers(1, k, self.n)) % k
        rows = replace(rows, predicted=np.where(margin < 0, rival, self.target).astype(np.int32))
        if scores:
            odds = 0.01 * expit(-np.abs(margin))[:, None] * rng.random((self.n, k))
            odds[np.arange(self.n), self.target], odds[np.arange(self.n), rival] = (
                expit(margin),
                expit(-margin),
            )
            rows = replace(rows, scores=Matrix.of(odds / odds.sum(axis=1, keepdims=True)))
        return Run(name, "classification", tuple(map(str, range(k))), rows, positive=1 if k == 2 else None)


@cache
def truth(case: Case) -> dict[str, float]:
    world = World(replace(case, groups=POPULATION, inequality=0, weighted=False, size=1), 0)
    return {name: one.value for name, one in analyse(world.run(scores=True), BRIEF)[0].metrics.items()}


type Outcome = dict[str, float]  # NaN where a trial does not count


def coverage(case: Case, seed: int) -> Outcome:
    run = World(case, seed).run(scores=True)
    metrics = analyse(run, BRIEF)[0].metrics
    found = {
        name: math.nan if math.isnan(one.low) else float(one.low <= truth(case)[name] <= one.high)
        for name, one in metrics.items()
    }
    lead = metrics[TASKS[run.task].tested.name]
    return found | {"given": float(not math.isnan(lead.low))}


def width(case: Case, seed: int) -> Outcome:
    run = World(case, seed).run(scores=True)
    grouped, plain = (analyse(run, replace(BRIEF, no_group=off))[0].metrics for off in (False, True))
    return {
        name: (one.high - one.low) / (plain[name].high - plain[name].low) for name, one in grouped.items()
    }


def verdicts(case: Case, seed: int) -> Outcome:
    world = World(case, seed)
    base, same, better = (Entrant.of(world.run(error)) for error in (None, None, case.error / 2))
    false, real = (compare_runs(base, [new], BRIEF).comparisons[0] for new in (same, better))
    return {"false": float(false.outcome != "unclear"), "real": float(real.outcome == "better")}


def changes(case: Case, seed: int) -> Outcome:
    world = World(case, seed)
    base, same = (Entrant.of(world.run(scores=True)) for _ in range(2))
    found = compare_runs(base, [same], BRIEF).comparisons[0].metrics
    return {name: float(one.change.low > 0 or one.change.high < 0) for name, one in found.items()}


def recipes(case: Case, seed: int) -> Outcome:
    """Three seeds each, whose error rates lie about 1.5 points apart."""
    world = World(case, seed)

    def recipe(error: float) -> Entrant:
        runs = (world.run(error * world.rng.lognormal(0, 0.015 / error)) for _ in range(3))
        return Entrant("recipe", tuple(runs), is_recipe=True)

    base = recipe(case.error)
    false, real = (
        compare_runs(base, [recipe(error)], BRIEF).comparisons[0] for error in (case.error, 2 * case.error)
    )
    return {"false": float(false.outcome != "unclear"), "real": float(real.outcome == "worse")}


def slices(case: Case, seed: int) -> Outcome:
    world = World(case, seed)
    rng, site = world.rng, np.arange(case.groups) % 5
    by_group = {
        "site": site,
        "sex": rng.integers(0, 2, case.groups),
        "age": rng.integers(20, 90, case.groups),
    }
    metadata = {name: values[world.group] for name, values in by_group.items()} | {
        "hour": rng.random(world.n)
    }

    def found(error: float | np.ndarray) -> list[str]:
        run = world.run(error)
        table, strata = analyse(run, BRIEF)[1], TASKS[run.task].strata
        return [part.condition for part in search_slices(table, strata, metadata, None, None, ()).found]

    planted = found(np.where(site == 2, 3 * case.error, case.error))
    return {"false": float(bool(found(case.error))), "real": float("site = 2" in planted)}


def detection(case: Case, seed: int) -> Outcome:
    """The groups are in a column whose header says nothing, beside an age along which errors rise."""
    world = World(case, seed)
    world.metadata = {"code": world.group}
    hidden = analyse(world.run(), BRIEF)[0].sampling
    world.metadata = {"age": world.group}
    trend = replace(case, correlation=0)
    world.case = trend
    rising = analyse(world.run(np.linspace(0.02, 0.3, case.groups)), BRIEF)[0].sampling
    return {"taken": float(hidden is not None), "trend": float(rising is not None)}


SIZES = [
    Case(15, 0.05),
    Case(15, 0.2, inequality=1),
    Case(30, 0.05),
    Case(30, 0.2),
    Case(100, 0.2, inequality=1),
    Case(100, 0.05, inequality=1, weighted=True),
    Case(100, 0.2, weighted=True),
    Case(500, 0.2, inequality=1.5, error=0.03),
    Case(100, 0.6, inequality=1),
    Case(1000, 0, weighted=True, size=1),
]
FEW = [
    Case(15, 0.2),
    Case(30, 0.2),
    Case(100, 0.2, inequality=1, weighted=True),
    Case(500, 0.05, inequality=1.5),
]
BINARY = (
    "given",
    "accuracy",
    "balanced_accuracy",
    "recall",
    "precision",
    "f1",
    "roc_auc",
    "average_precision",
    "ece",
    "log_loss",
)
MULTICLASS = ("accuracy", "macro_f1", "mcc", "macro_roc_auc", "macro_average_precision", "ece")
CHANGES = (
    "accuracy",
    "balanced_accuracy",
    "precision",
    "f1",
    "roc_auc",
    "average_precision",
    "ece",
    "log_loss",
)
PARTS: dict[str, tuple[Callable[[Case, int], Outcome], list[Case], tuple[str, ...]]] = {
    "binary": (coverage, SIZES, BINARY),
    "multiclass": (
        coverage,
        [Case(30, 0.2, classes=4), Case(100, 0.2, 1, weighted=True, classes=4)],
        MULTICLASS,
    ),
    "regression": (coverage, [replace(case, classes=0) for case in FEW], ("mse", "mae", "r2", "bias")),
    "width": (width, [Case(50, 0), Case(200, 0)], BINARY[1:]),
    "verdicts": (verdicts, [*FEW, Case(1000, 0, weighted=True, size=1)], ("false", "real")),
    "changes": (changes, [Case(30, 0.2), Case(100, 0.2, 1, weighted=True)], CHANGES),
    "recipes": (recipes, [Case(100, 0.05)], ("false", "real")),
    "slices": (slices, [*FEW, Case(150, 0.17)], ("false", "real")),
    "detection": (detection, [Case(30, 0), Case(30, 0.2), Case(100, 0), Case(100, 0.05)], ("taken", "trend")),
}


def table(part: str, trials: int, pool: ProcessPoolExecutor) -> Iterator[list[str]]:
    trial, cases, columns = PARTS[part]
    for case in cases:
        outcomes = list(pool.map(trial, [case] * trials, range(1, trials + 1), chunksize=50))
        means = (np.nanmean([outcome[name] for outcome in outcomes]) for name in columns)
        yield [str(case), *(f"{mean:.2f}x" if trial is width else f"{mean:.1%}" for mean in means)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, help="default: all")
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--processes", type=int)
    given = parser.parse_args()
    with ProcessPoolExecutor(given.processes) as pool:
        for part in given.parts or PARTS:
            print(f"\n### {part}\n")
            print_table(["Groups", *PARTS[part][2]], table(part, given.trials, pool))


if __name__ == "__main__":
    main()
