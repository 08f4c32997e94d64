"""How often the 95% intervals of the multi-label and ordinal metrics cover the population's figure, and how often
two equally good models are told apart. Test sets are drawn group by group from a population of 400,000 rows."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from common import print_table

from evalkit import evaluate
from evalkit.metrics.groups import Groups
from evalkit.metrics.label_sets import LabelSets, MultiLabels
from evalkit.metrics.metric import Metric
from evalkit.metrics.ordinal import ORDINAL_METRICS
from evalkit.metrics.rows import ClassScores, PairedRows, RowTable
from evalkit.metrics.sampling import Sampling
from evalkit.metrics.scores import Keys
from evalkit.runs.blocks import Matrix
from evalkit.tasks import TASKS

POPULATION = 400_000
LABELS = 12
# Each takes a generator and every row's group, and gives two equally good models' tables.
type Draw = Callable[[np.random.Generator, np.ndarray], list[RowTable]]


def noise(rng: np.random.Generator, groups: np.ndarray, *shape: int) -> np.ndarray:
    """Standard normal, with 30% of its variance shared within a group."""
    shared = rng.standard_normal((groups[-1] + 1, *shape))[groups]
    return 0.3**0.5 * shared + 0.7**0.5 * rng.standard_normal((len(groups), *shape))


def multilabel(rng: np.random.Generator, groups: np.ndarray) -> list[RowTable]:
    """Labels on 31% of the rows down to 2%, which go together, as do a row's errors."""

    def by_cell() -> np.ndarray:
        return 0.2**0.5 * noise(rng, groups, 1) + 0.8**0.5 * noise(rng, groups, LABELS)

    target, tables = by_cell() > np.linspace(0.5, 2.05, LABELS), []
    for _ in range(2):
        scores = by_cell() + 2 * target - np.linspace(1.2, 2, LABELS)
        sets = MultiLabels(*map(LabelSets.of_mask, (target, target & False, scores > 0)))
        loss = (target != (scores > 0)).sum(axis=1).astype(float)
        tables.append(
            RowTable(loss, loss, loss, label_sets=sets, scores=ClassScores(Matrix.of(scores), Keys("logits")))
        )
    return tables


def ordinal(rng: np.random.Generator, groups: np.ndarray) -> list[RowTable]:
    """Five grades, half the rows in the lowest."""
    target = np.digitize(noise(rng, groups), [0, 0.4, 1.1, 1.6])
    models = [np.rint(target + 0.9 * noise(rng, groups)).clip(0, 4).astype(int) for _ in range(2)]
    return [RowTable(target, one, one != target, grades=(0, 1, 2, 3, 4)) for one in models]


def simulate(
    draw: Draw, metrics: tuple[Metric, ...], count: int, size: int, weighted: bool, trials: int
) -> list[str]:
    rng = np.random.default_rng(0)
    population = draw(rng, np.arange(POPULATION))[0]
    truths = [metric.compute(population).value for metric in metrics]
    groups, covered, told_apart = (
        np.arange(count).repeat(size),
        np.zeros(len(metrics)),
        np.zeros(len(metrics)),
    )
    for _ in range(trials):
        tables, weights = draw(rng, groups), rng.lognormal(0, 0.7, len(groups)) if weighted else None
        excess = tables[0].loss - tables[0].loss.mean()
        sampling = Sampling(weights, Groups.of(groups, excess, weights) if size > 1 else None)
        base, new = (replace(table, sampling=sampling) for table in tables)
        pair = PairedRows(base, new, None, ())
        for i, (metric, truth) in enumerate(zip(metrics, truths, strict=True)):
            estimate = metric.compute(base)
            covered[i] += estimate.low <= truth <= estimate.high
            told_apart[i] += metric.paired(pair).p_value < 0.05
    return [
        f"{one / trials:.1%} / {other / trials:.1%}" for one, other in zip(covered, told_apart, strict=True)
    ]


CASES = {
    "300 rows": (300, 1, False),
    "2,000 rows": (2000, 1, False),
    "1,000 weighted rows": (1000, 1, True),
    "50 groups of 20": (50, 20, False),
}


def rows(trials: int) -> Iterator[list[str]]:
    for draw, metrics in ((multilabel, TASKS["multilabel"].metrics), (ordinal, ORDINAL_METRICS)):
        run = partial(simulate, draw, metrics, trials=trials)
        columns = [run(*case) for case in CASES.values()]
        yield from ([f"`{metric.name}`", *cells] for metric, *cells in zip(metrics, *columns, strict=True))


def findings(skill: float, missing: float, trials: int) -> list[str]:
    """On 2,000 rows of unrelated labels, of which this share is erased, scored by a model that is `skill` apart."""
    rng, totals, pairings = np.random.default_rng(0), np.zeros(3), 0
    for _ in range(trials):
        target = rng.random((2000, LABELS)) < np.linspace(0.3, 0.03, LABELS)
        is_erased = target & (rng.random(target.shape) < missing)
        logits = skill * (target - 0.6) + rng.standard_normal(target.shape)
        results = evaluate(target=target & ~is_erased, logits=logits, depth="findings").results
        flagged = results.missing_labels
        totals += flagged.total, is_erased[flagged.rows, flagged.labels].sum(), is_erased.sum()
        pairings += bool(results.together)
    shares = [f"{totals[1] / total:.0%}" if missing and total else "" for total in totals[::2]]
    auc = results.metrics["macro_roc_auc"].value
    return [f"{missing:.0%}", f"{auc:.2f}", f"{totals[0] / trials:.0f}", *shares, f"{pairings / trials:.0%}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    trials = parser.parse_args().trials
    print_table(
        ["Labels erased", "Macro AUC", "Flagged", "Precision", "Recall", "False pairings"],
        (findings(skill, missing, 50) for missing in (0, 0.1) for skill in (1.5, 3, 4.5)),
    )
    print_table(["Coverage / false differences", *CASES], rows(trials))
