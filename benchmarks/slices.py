"""False alarms and power of the slice search, in seeded simulations, as Markdown.

python benchmarks/slices.py [DATA] [--trials N]

DATA holds runs/noisy-mnist; without it, only the simulations run.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from evalkit.analysis.slices import find_slices
from evalkit.metrics.intervals import proportion

type Trial = Callable[[np.random.Generator], bool]


def columns(rng: np.random.Generator, n: int, extra: int = 0) -> dict[str, np.ndarray]:
    """Three categories, a flag and two numbers, all independent, and `extra` more of both kinds."""
    table = {
        "site": rng.integers(0, 10, n),
        "camera": rng.integers(0, 5, n),
        "shift": rng.integers(0, 3, n),
        "flash": rng.random(n) < 0.3,
        "width": rng.random(n),
        "age": rng.normal(50, 15, n),
    }
    return table | {f"x{i}": rng.random(n) if i % 2 else rng.integers(0, 4, n) for i in range(extra)}


def noise(rng: np.random.Generator, n: int, rate: float = 0.08, k: int = 10, extra: int = 0) -> bool:
    return bool(find_slices(rng.random(n) < rate, columns(rng, n, extra), target=rng.integers(0, k, n)).found)


def small_groups(rng: np.random.Generator) -> bool:
    table = {"patient": rng.integers(0, 150, 1000), "ward": rng.geometric(0.4, 1000)}
    return bool(find_slices(rng.random(1000) < 0.05, table, target=rng.integers(0, 2, 1000)).found)


def class_trackers(rng: np.random.Generator, n: int = 5000) -> bool:
    """Classes differ widely in difficulty, and the columns and embeddings only hint at the class."""
    target = rng.integers(0, 10, n)
    table = {
        "habitat": np.where(rng.random(n) < 0.8, target, rng.integers(0, 10, n)),
        "family": target // 3,
        "weight": target + rng.normal(0, 1, n),
    }
    embeddings = np.eye(10)[target] * 3 + rng.normal(size=(n, 10))
    wrong = rng.random(n) < np.geomspace(0.01, 0.7, 10)[target]
    return bool(find_slices(wrong, table, target=target, embeddings=embeddings).found)


def regression_noise(rng: np.random.Generator, freedom: float, n: int = 1000) -> bool:
    return bool(find_slices(rng.standard_t(freedom, n) ** 2, columns(rng, n), target=rng.random(n)).found)


def target_trackers(rng: np.random.Generator, n: int = 5000) -> bool:
    target = rng.lognormal(size=n)
    table = columns(rng, n) | {"rooms": target * rng.lognormal(0, 0.3, n)}
    return bool(find_slices((target * rng.standard_t(3, n)) ** 2, table, target=target).found)


PLANTED = {
    "two categories": lambda t: ({"site", "camera"}, (t["site"] == 3) & (t["camera"] == 1)),
    "a category and a number": lambda t: ({"camera", "width"}, (t["camera"] == 1) & (t["width"] > 0.9)),
    "two numbers": lambda t: ({"width", "age"}, (t["width"] < 0.2) & (t["age"] > 69.2)),
    "two numbers, between cuts": lambda t: ({"width", "age"}, (t["width"] < 0.125) & (t["age"] > 64.9)),
}


def planted(rng: np.random.Generator, shape: str, extra: int = 0, regression: bool = False) -> bool:
    """Whether the first slice is on exactly the planted columns. The planted one holds 2% of 10,000 rows."""
    n = 10_000
    table = columns(rng, n, extra)
    names, inside = PLANTED[shape](table)
    factor = np.where(inside, 3, 1)
    if regression:
        loss, target = factor * rng.standard_t(5, n) ** 2, rng.random(n)
    else:
        loss, target = rng.random(n) < 0.08 * factor, rng.integers(0, 10, n)
    return any(set(first.columns) == names for first in find_slices(loss, table, target=target).found[:1])


FALSE_ALARMS: dict[str, Trial] = {
    "1,000 rows, 8% errors": partial(noise, n=1000),
    "1,000 rows, 1% errors": partial(noise, n=1000, rate=0.01),
    "1,000 rows, 50% errors": partial(noise, n=1000, rate=0.5),
    "1,000 rows, 300 classes, 25% errors": partial(noise, n=1000, rate=0.25, k=300),
    "1,000 rows, 26 columns": partial(noise, n=1000, extra=20),
    "100 rows, 20% errors": partial(noise, n=100, rate=0.2),
    "10,000 rows": partial(noise, n=10_000),
    "150 groups of about 7 rows": small_groups,
    "columns and embeddings that only track the class": class_trackers,
    "regression, normal errors": partial(regression_noise, freedom=1000),
    "regression, Cauchy errors": partial(regression_noise, freedom=1),
    "regression, a column that tracks the target, as the error does": target_trackers,
}
POWER: dict[str, Trial] = {
    **{shape: partial(planted, shape=shape) for shape in PLANTED},
    "two categories, among 26 columns": partial(planted, shape="two categories", extra=20),
    "regression, two categories": partial(planted, shape="two categories", regression=True),
}


def table(heading: str, outcome: str, cases: dict[str, Trial], trials: int) -> None:
    print(f"| {heading} | {outcome} in {trials:,} trials | 95% interval |\n|---|---:|---:|")
    for name, trial in cases.items():
        rate = proportion(sum(trial(np.random.default_rng(seed)) for seed in range(trials)), trials)
        print(f"| {name} | {rate.value:.1%} | {rate.low:.1%} to {rate.high:.1%} |", flush=True)
    print()


def noisy_mnist(data: Path) -> None:
    run = np.load(data / "runs" / "noisy-mnist" / "predictions.npz")
    target, metadata = run["target"], {name: run[name] for name in ("digit", "noise")}
    print("| Slice of noisy-mnist | Rows | MSE | MSE of the rest |\n|---|---:|---:|---:|")
    for found in find_slices((run["predicted"] - target) ** 2, metadata, target=target).found:
        print(f"| {found.description} | {found.n:,} | {found.error.value:.5f} | {found.rest:.5f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--trials", type=int, default=500)
    arguments = parser.parse_args()
    table("Pure noise", "Any slice reported", FALSE_ALARMS, arguments.trials)
    table("Planted slice", "Found", POWER, arguments.trials)
    if arguments.data:
        noisy_mnist(arguments.data)


if __name__ == "__main__":
    main()
