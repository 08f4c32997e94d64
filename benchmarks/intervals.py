"""How often the 95% intervals cover the truth, by simulation: ``python benchmarks/intervals.py``.

Each case is a known population of (true, predicted) pairs. Test sets are drawn from it, and each interval is
set beside the population's own figure and beside a percentile bootstrap of the same test set.
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy.sparse import eye_array

from evalkit.metrics import rates
from evalkit.metrics.counts import Cells

OVERALL = ("accuracy", "macro_f1", "macro_precision", "macro_recall", "weighted_f1", "mcc", "kappa")
PER_CLASS = ("precision", "recall", "f1")
RESAMPLES = 400


@dataclass(frozen=True)
class Case:
    """`n` rows of `k` classes, the commonest `imbalance` times as common as the rarest."""

    n: int
    accuracy: float
    k: int = 10
    imbalance: float = 1
    rare_recall: float | None = None  # recall falls to this for the rarest class; otherwise all are alike
    balancing_weights: bool = False

    def __str__(self) -> str:
        parts = [f"{self.k:,} classes", f"n = {self.n:,}", f"{self.accuracy:.0%}"]
        parts += [f"{self.imbalance:g}:1"] * (self.imbalance > 1)
        parts += [f"rarest at {self.rare_recall:.0%}"] if self.rare_recall else []
        return ", ".join(parts + ["weighted"] * self.balancing_weights)

    def population(self) -> Cells:
        """Each cell's probability. A class's errors fall evenly on the next nine classes at most."""
        prior = self.imbalance ** -np.linspace(0, 1, self.k)
        recall = np.linspace(self.accuracy, self.rare_recall or self.accuracy, self.k)
        spread = min(self.k, 10)
        true, step = np.divmod(np.arange(self.k * spread), spread)
        share = np.where(step == 0, recall[true], (1 - recall[true]) / (spread - 1))
        return Cells.summed(self.k, true, (true + step) % self.k, share * prior[true] / prior.sum())

    def observed(self, population: Cells, rows: np.ndarray) -> Cells:
        """The cells of a test set with this many `rows` in each of the population's."""
        seen = rows > 0
        true, predicted, rows = population.true[seen], population.predicted[seen], rows[seen]
        if not self.balancing_weights:
            return Cells(self.k, true, predicted, rows)
        weight = 1 / population.margins[1][true]
        return Cells(self.k, true, predicted, rows * weight, rows * weight**2)


TARGETS = (Case(2000, 0.9), Case(360, 0.98), Case(100, 0.98), Case(500, 0.9, imbalance=50))
HARDER = (
    Case(500, 0.95, imbalance=50, rare_recall=0.5),
    Case(2000, 0.95, imbalance=50, rare_recall=0.5, balancing_weights=True),
    Case(200, 0.9, imbalance=50),
    Case(50, 0.7, k=3),
    Case(200, 0.9, k=2),
    Case(1000, 0.99, k=2, imbalance=100, rare_recall=0.8),
    Case(1000, 0.75, k=100),
    Case(50_000, 0.75, k=1000),
    Case(5000, 0.75, k=1000),
)


def bootstrap_f1(cells: Cells, rng: np.random.Generator) -> np.ndarray:
    """The percentile bootstrap's bounds for macro F1."""
    weight = cells.squared / cells.count
    rows = np.rint(cells.count / weight)
    draws = rng.multinomial(int(rows.sum()), rows / rows.sum(), RESAMPLES) * weight
    as_true, as_predicted = (eye_array(cells.k, format="csr")[axis] for axis in (cells.true, cells.predicted))
    margins = (draws * (cells.true == cells.predicted)) @ as_true, draws @ as_true, draws @ as_predicted
    return np.quantile(rates.averages(*margins)["macro_f1"], [0.025, 0.975])


def simulate(case: Case, trials: int, bootstraps: int) -> dict[str, float]:
    """The coverage of each interval, that of the bootstrap, and the ratio of their mean macro-F1 widths."""
    rng = np.random.default_rng(0)
    population = case.population()
    whole = case.observed(population, population.count)
    truth, class_truth = rates.averages(*whole.margins), rates.per_class(whole)
    covered: dict[str, list] = {name: [] for name in (*OVERALL, *PER_CLASS, "bootstrap")}
    widths = np.zeros(2)
    for trial in range(trials):
        cells = case.observed(population, rng.multinomial(case.n, population.count))
        overall, per_class = rates.overall(cells), rates.per_class(cells)
        bounds = {name: (overall[name].low, truth[name], overall[name].high) for name in OVERALL}
        bounds |= {name: (per_class[name][1], class_truth[name][0], per_class[name][2]) for name in PER_CLASS}
        if trial < bootstraps:
            low, high = bootstrap_f1(cells, rng)
            bounds["bootstrap"] = low, truth["macro_f1"], high
            widths += overall["macro_f1"].high - overall["macro_f1"].low, high - low
        for name, (low, value, high) in bounds.items():
            covered[name].append(
                np.atleast_1d((low <= value) & (value <= high))[~np.isnan(np.atleast_1d(low))]
            )
    coverage = {name: float(np.concatenate(hits).mean()) for name, hits in covered.items()}
    return coverage | {"width": widths[0] / widths[1]}


def table(columns: dict[str, str], results: dict[Case, dict[str, float]]) -> str:
    lines = [f"| Case | {' | '.join(columns.values())} |", "|---" * (len(columns) + 1) + "|"]
    for case, result in results.items():
        cells = [f"{result[name]:.2f}x" if name == "width" else f"{result[name]:.1%}" for name in columns]
        lines.append(f"| {case} | {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--trials", type=int, default=2000, help="test sets a case; a quarter for 1,000 classes"
    )
    trials = parser.parse_args().trials
    results = {}
    for case in (*TARGETS, *HARDER):
        results[case] = (
            simulate(case, trials, trials) if case.k < 1000 else simulate(case, trials // 4, trials // 40)
        )
    print(
        table(
            {"macro_f1": "Macro F1", "bootstrap": "Bootstrap", "width": "Width over the bootstrap's"}, results
        )
    )
    print()
    others = {name: f"`{name}`" for name in (*OVERALL, *PER_CLASS) if name != "macro_f1"}
    print(table(others, results))


if __name__ == "__main__":
    main()
