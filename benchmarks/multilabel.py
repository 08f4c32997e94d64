"""Multi-label metrics beside peers with their validation off, and a report on a run too large to hold at once.

The large run needs 5 GB of scratch disk.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from common import EVALKIT, cost, fastest, print_table, scratch
from sklearn import config_context
from sklearn.metrics import average_precision_score, roc_auc_score
from torchmetrics.functional.classification import multilabel_auroc, multilabel_average_precision

from evalkit import RunWriter, evaluate
from evalkit.metrics.label_sets import LabelSets, MultiLabels
from evalkit.metrics.multilabel_ranking import rank_labels
from evalkit.runs.blocks import Matrix


def batches(n: int, k: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Float32 probabilities and uint8 targets. A row has 5 labels on average, and the rarest is 100 times as rare."""
    rng, step = np.random.default_rng(0), max(4_000_000 // k, 1)
    prior = 100 ** -np.linspace(0, 1, k, dtype=np.float32)
    prior *= 5 / prior.sum()
    for start in range(0, n, step):
        target = rng.random((min(step, n - start), k), np.float32) < prior
        evidence = rng.standard_normal(target.shape, np.float32) + np.float32(2.5) * target
        yield 1 / (1 + np.exp(3.125 - 2.5 * evidence) * (1 - prior) / prior), target.view(np.uint8)


def ours(probs: np.ndarray, target: np.ndarray) -> np.ndarray:
    sets = MultiLabels(LabelSets.of_mask(target == 1), LabelSets.empty(*target.shape))
    ranked = rank_labels(Matrix.of(probs), sets, pooled=False)
    return np.mean([(one.standing.roc_auc(), one.standing.average_precision()) for one in ranked], axis=0)


def by_torchmetrics(probs: np.ndarray, target: np.ndarray) -> list[float]:
    given = torch.from_numpy(probs), torch.from_numpy(target), target.shape[1]
    return [
        float(one(*given, validate_args=False)) for one in (multilabel_auroc, multilabel_average_precision)
    ]


def by_scikit_learn(probs: np.ndarray, target: np.ndarray) -> list[float]:
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return [one(target, probs) for one in (roc_auc_score, average_precision_score)]


def speed() -> Iterator[list[str]]:
    probs, target = map(np.concatenate, zip(*batches(100_000, 200), strict=True))
    assert np.allclose(ours(probs, target), by_torchmetrics(probs, target), atol=1e-5)
    peers = [fastest(lambda peer=peer: peer(probs, target), 1) for peer in (by_torchmetrics, by_scikit_learn)]
    both = fastest(lambda: ours(probs, target))
    everything = fastest(lambda: evaluate(target=target, probs=probs, depth="metrics"))
    times = [f"{seconds:.2f} s" for seconds in peers]
    yield ["Macro AUC and average precision", f"{both:.2f} s", *times, f"{min(peers) / both:.1f}x", "15x"]
    yield [
        "Every metric, with intervals",
        f"{everything:.2f} s",
        times[0],
        "",
        f"{peers[0] / everything:.1f}x",
        "5x",
    ]


def scale(n: int, k: int) -> Iterator[list[str]]:
    with scratch() as folder:
        with RunWriter(Path(folder) / "run", classes=k, task="multilabel") as run:
            done = 0
            for probs, target in batches(n, k):
                run.log(probs, target, ids=np.arange(done, done := done + len(target)))
        spent = cost([*EVALKIT, "report", Path(folder) / "run", "-o", Path(folder) / "report"], repeats=1)
        page = (Path(folder) / "report" / "report.html").stat().st_size / 1e6
    yield [
        f"{n:,} x {k:,}",
        f"{spent.seconds:.0f} s",
        f"{spent.megabytes:,.0f} MB",
        f"{page:.1f} MB",
        "2 GB; 8 MB",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the large run; 0 leaves it out")
    rows = parser.parse_args().rows
    print_table(["100,000 x 200", "evalkit", "torchmetrics", "scikit-learn", "Speed", "Target"], speed())
    if rows:
        print_table(["Report from Parquet", "Time", "Memory", "Page", "Target"], scale(rows, 1000))
