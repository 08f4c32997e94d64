"""How often a comparison claims a difference that is not there, and how often its intervals hold the truth.

    python benchmarks/paired.py [--trials 1000]

Every trial goes through `compare_runs`, as the command does. Prints two Markdown tables.
"""

import argparse
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from evalkit.analysis.settings import Settings
from evalkit.comparison.changes import ComparisonResults
from evalkit.comparison.entrants import Entrant
from evalkit.comparison.runs import compare_runs
from evalkit.render.words import metric
from evalkit.runs.blocks import Matrix
from evalkit.runs.run import Rows, Run

type Simulation = Callable[[np.random.Generator, int, Sequence[float]], list[Run]]
POPULATION = 1_000_000  # rows that stand for the true change
SHOWN = ("accuracy", "macro_f1", "macro_precision", "macro_recall", "mcc", "kappa", "top_2_accuracy")
SHOWN += ("log_loss", "brier", "macro_roc_auc", "mse", "rmse", "mae", "r2", "bias")


def classifiers(
    rng: np.random.Generator,
    n: int,
    skills: Sequence[float],
    k: int = 10,
    alike: float = 0.7,
    skew: float = 0.0,
    scores: bool = True,
) -> list[Run]:
    """Logits are noise, a share `alike` of it common to all models, plus the skill on the true class."""
    shares = np.arange(1.0, k + 1) ** -skew
    target = rng.choice(k, n, p=shares / shares.sum()).astype(np.int32)
    common = math.sqrt(alike) * rng.standard_normal((n, k), np.float32)
    runs = []
    for i, skill in enumerate(skills):
        logits = common + math.sqrt(1 - alike) * rng.standard_normal((n, k), np.float32)
        logits[np.arange(n), target] += skill
        given = {"scores": Matrix.of(skill * logits)} if scores else {"predicted": logits.argmax(axis=1)}
        rows = Rows("test", target, **given)
        runs.append(Run(f"model {i}", "classification", tuple(map(str, range(k))), rows, score_kind="logits"))
    return runs


def regressors(rng: np.random.Generator, n: int, skills: Sequence[float], freedom: int = 1000) -> list[Run]:
    """Errors are Student's t with this many degrees of freedom, half common to all models, over the skill."""
    target, common = rng.standard_normal(n), rng.standard_t(freedom, n)
    guesses = (target + (common + rng.standard_t(freedom, n)) / skill for skill in skills)
    return [
        Run(f"model {i}", "regression", (), Rows("test", target, guess)) for i, guess in enumerate(guesses)
    ]


labels = partial(classifiers, scores=False)
EQUAL: dict[str, tuple[Simulation, int, int]] = {  # the simulation, its rows, and its new runs
    "10 classes, 100 rows": (labels, 100, 1),
    "10 classes, 2,000 rows": (labels, 2000, 1),
    "10 classes, 2,000 rows, models nearly the same": (partial(labels, alike=0.998), 2000, 1),
    "10 classes, 2,000 rows, 4 new runs": (labels, 2000, 4),
    "50 unequal classes, 5,000 rows": (partial(labels, k=50, skew=1), 5000, 1),
    "Regression, 200 rows": (regressors, 200, 1),
    "Regression, 1,000 rows, heavy tails": (partial(regressors, freedom=5), 1000, 1),
}
UNEQUAL: dict[str, tuple[Simulation, int]] = {
    "2 classes, 300 rows": (partial(classifiers, k=2), 300),
    "10 classes, 200 rows": (classifiers, 200),
    "10 classes, 2,000 rows": (classifiers, 2000),
    "20 unequal classes, 1,000 rows": (partial(classifiers, k=20, skew=1), 1000),
    "Regression, 200 rows": (regressors, 200),
    "Regression, 1,000 rows, heavy tails": (partial(regressors, freedom=5), 1000),
}


def compared(runs: list[Run]) -> ComparisonResults:
    return compare_runs(Entrant.of(runs[0]), list(map(Entrant.of, runs[1:])), Settings(depth="metrics"))


def false_claims(simulate: Simulation, n: int, new: int, trials: int) -> list[str]:
    """How often any verdict, any other metric and any class is marked better or worse between equally good models."""
    rng = np.random.default_rng(0)
    verdicts = metrics = classes = 0
    for _ in range(trials):
        results = compared(simulate(rng, n, [2.8] * (new + 1)))
        verdicts += any(one.outcome != "unclear" for one in results.comparisons)
        others = ((name, mark) for one in results.comparisons for name, mark in one.marks.items())
        metrics += any(mark != "unclear" for name, mark in others if name != results.tested)
        classes += any(entry.outcome != "unclear" for one in results.comparisons for entry in one.classes)
    return [
        f"{verdicts / trials:.1%}",
        f"{metrics / trials:.1%}",
        f"{classes / trials:.1%}" if results.classes else "",
    ]


def coverage(simulate: Simulation, n: int, trials: int) -> dict[str, str]:
    """For each metric, how often an interval, where one is given, holds the population's change."""
    rng, skills = np.random.default_rng(0), [2.4, 2.7]
    truth = compared(simulate(rng, POPULATION, skills)).comparisons[0].metrics
    held: dict[str, list[bool]] = {name: [] for name in truth}
    for _ in range(trials):
        for name, found in compared(simulate(rng, n, skills)).comparisons[0].metrics.items():
            if not math.isnan(found.change.low):
                held[name].append(found.change.low <= truth[name].change.value <= found.change.high)
    return {
        name: f"{np.mean(hits):.1%}" + (f" of {len(hits):,}" if len(hits) < trials else "")
        for name, hits in held.items()
        if hits
    }


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    print(f"{trials:,} trials a figure; simulation error ±{1.96 * math.sqrt(0.05 * 0.95 / trials):.1%}.\n")
    rows = [[name, *false_claims(*scenario, trials)] for name, scenario in EQUAL.items()]
    print(
        table(
            [
                "Equally good models",
                "A verdict claims a difference",
                "Another metric is marked",
                "A class is marked",
            ],
            rows,
        ),
        flush=True,
    )
    covered = [coverage(*scenario, trials) for scenario in UNEQUAL.values()]
    rows = [[metric(name).title, *(column.get(name, "") for column in covered)] for name in SHOWN]
    print(table(["95% interval of the change in", *UNEQUAL], rows))


if __name__ == "__main__":
    main()
