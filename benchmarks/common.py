"""Seeded predictions to measure on, and a stopwatch for whole processes."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

EVALKIT = [sys.executable, "-m", "evalkit"]
QUIET = {  # the peers' telemetry and version checks
    "DO_NOT_TRACK": "1",
    "EVIDENTLY_DISABLE_TELEMETRY": "1",
    "DISABLE_DEEPCHECKS_ANONYMOUS_TELEMETRY": "1",
    "DISABLE_LATEST_VERSION_CHECK": "1",
    "FIFTYONE_DO_NOT_TRACK": "1",
}
# Peak memory is inherited through fork, so the command is started by a fresh, small process.
PEAK = (
    "import resource, subprocess, sys, time; start = time.perf_counter();"
    "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost(command: Sequence[object], repeats: int = 3) -> Cost:
    """The median wall time and the highest memory of a whole process."""
    runs = []
    for _ in range(repeats):
        done = subprocess.run(
            [sys.executable, "-c", PEAK, *map(str, command)],
            env=os.environ | QUIET,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            sys.exit(done.stderr)
        runs.append(tuple(map(float, done.stdout.split())))
    seconds, peaks = zip(*runs, strict=True)
    return Cost(median(seconds), max(peaks) * (1 if sys.platform == "darwin" else 1024) / 1e6)


def fastest(function: object, repeats: int = 3) -> float:
    """The least wall time of a call in this process."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()  # type: ignore[operator]
        times.append(time.perf_counter() - start)
    return min(times)


def batches(n: int, k: int, seed: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Float32 logits and targets of a model that is right about 80% of the time, a batch at a time."""
    labels, noise = np.random.default_rng(0), np.random.default_rng(seed + 1)
    step = max(4_000_000 // k, 1)
    for start in range(0, n, step):
        target = labels.integers(0, k, min(step, n - start))
        logits = noise.standard_normal((len(target), k), np.float32)
        logits[np.arange(len(target)), target] += 1.5 + 0.38 * np.log(k)
        yield logits * 3, target


def predictions(n: int, k: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The same as probabilities, all at once."""
    logits, target = map(np.concatenate, zip(*batches(n, k, seed), strict=True))
    np.exp(logits, out=logits)
    logits /= logits.sum(axis=1, keepdims=True)
    return logits, target


def scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="evalkit-bench-")


def report_cost(source: Path, *flags: object, repeats: int = 3) -> Cost:
    with scratch() as out:
        return cost([*EVALKIT, "report", source, "-o", out, *flags], repeats)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A Markdown table, each row as soon as it is measured."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
