"""Time MetricLogger beside its peers and print a Markdown table: ``python benchmarks/logger.py``.

Each contender makes a metric, takes every batch and gives its figures, all inside the timing. Our
checks are on; torchmetrics' are off. Contenders take turns, the best round counts, and all must agree.
"""

import argparse
import os
import pickle
import time
from collections.abc import Callable
from functools import partial

os.environ["DO_NOT_TRACK"] = "1"

import numpy as np
import torch
from ignite.metrics import ConfusionMatrix as IgniteMatrix
from sklearn.metrics import confusion_matrix
from torchmetrics import MetricCollection, classification

from evalkit import MetricLogger
from evalkit.analysis.ranking import standings

type Batches = list[tuple[torch.Tensor, torch.Tensor]]
type Contenders = dict[str, Callable[[], np.ndarray]]

GPU_TARGET = 4


def ours(batches, k):
    m = MetricLogger(k)
    for predicted, target in batches:
        m.log(predicted, target)
    return m.matrix


def with_torchmetrics(batches: Batches, k: int) -> np.ndarray:
    m = classification.MulticlassConfusionMatrix(k, validate_args=False).to(batches[0][0].device)
    for scores, target in batches:
        m.update(scores, target)
    return m.compute().cpu().numpy()


def with_ignite(batches: Batches, k: int) -> np.ndarray:
    m = IgniteMatrix(k, device=batches[0][0].device)
    for batch in batches:
        m.update(batch)
    return m.compute().cpu().numpy()


def ours_with_scores(batches: Batches, k: int) -> np.ndarray:
    m = MetricLogger(k, scores=True)
    for scores, target in batches:
        m.log(scores, target)
    return np.array([m.macro_f1, m.top_k_accuracy(5), m.ece, m.macro_roc_auc])


def with_a_collection(batches: Batches, k: int) -> np.ndarray:
    metrics = {
        "f1": classification.MulticlassF1Score(k, validate_args=False),
        "top_5": classification.MulticlassAccuracy(k, top_k=5, average="micro", validate_args=False),
        "ece": classification.MulticlassCalibrationError(k, validate_args=False),
        "auc": classification.MulticlassAUROC(k, validate_args=False),
    }
    m = MetricCollection(metrics).to(batches[0][0].device)
    for scores, target in batches:
        m.update(scores, target)
    figures = m.compute()
    return np.array([figures[name].item() for name in metrics])


def ours_multilabel(batches: Batches, k: int) -> np.ndarray:
    m = MetricLogger(k, task="multilabel")
    for scores, target in batches:
        m.log(scores, target)
    return m.f1


def with_stat_scores(batches: Batches, k: int) -> np.ndarray:
    m = classification.MultilabelStatScores(k, average=None, validate_args=False).to(batches[0][0].device)
    for scores, target in batches:
        m.update(scores, target)
    hits, false_alarms, _, misses, _ = m.compute().cpu().numpy().T
    return 2 * hits / (2 * hits + false_alarms + misses)


def race(contenders: Contenders, rounds: int, tolerance: float = 0) -> dict[str, float]:
    """Each contender's best time in seconds."""
    best = dict.fromkeys(contenders, np.inf)
    expected = contenders["evalkit"]()
    for _ in range(rounds):
        for name, contender in contenders.items():
            start = time.perf_counter()
            figures = contender()
            best[name] = min(best[name], time.perf_counter() - start)
            np.testing.assert_allclose(figures, expected, rtol=0, atol=tolerance, err_msg=name)
    return best


def labels(n: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Predicted and true labels of a model that is right about 80% of the time."""
    rng = np.random.default_rng(0)
    target = rng.integers(0, k, n)
    return np.where(rng.random(n) < 0.8, target, rng.integers(0, k, n)), target


def multilabel_batches(count: int, n: int, k: int, device: str) -> Batches:
    generator = torch.Generator().manual_seed(0)
    target = (torch.rand(count * n, k, generator=generator) < 0.05).long()
    probabilities = torch.sigmoid(torch.randn(count * n, k, generator=generator) + 4 * target - 3)
    return list(zip(probabilities.to(device).split(n), target.to(device).split(n), strict=True))


def score_batches(count: int, n: int, k: int, device: str) -> Batches:
    predicted, target = map(torch.from_numpy, labels(count * n, k))
    scores = torch.randn(count * n, k, generator=torch.Generator().manual_seed(0))
    scores[torch.arange(count * n), predicted] += 8
    return list(zip(scores.to(device).split(n), target.to(device).split(n), strict=True))


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:,.1f} µs" if seconds < 2e-3 else f"{seconds * 1e3:,.1f} ms"


def row(work: str, times: dict[str, float], peers: list[str], target: float) -> None:
    ratio = min(times[peer] for peer in peers) / times["evalkit"]
    others = ", ".join(f"{peer} {duration(times[peer])}" for peer in peers)
    verdict = "met" if ratio >= target else "missed"
    print(f"| {work} | {duration(times['evalkit'])} | {others} | {ratio:.1f}x | {target:.2g}x, {verdict} |")


def batch_by_batch(device: str, rounds: int) -> None:
    peers = {"torchmetrics": with_torchmetrics, "ignite": with_ignite}
    # 200 batches of 256 x 1,000 are about one pass over ImageNet's validation set.
    for count, n, k, target in (1000, 32, 10, 3), (1000, 128, 10, 3), (200, 256, 1000, 8):
        batches = score_batches(count, n, k, device)
        times = race(
            {name: partial(run, batches, k) for name, run in {"evalkit": ours, **peers}.items()}, rounds
        )
        each = {name: seconds / count for name, seconds in times.items()}
        where, target = ("CPU", target) if device == "cpu" else ("GPU", GPU_TARGET)
        row(f"{where} tensors, {n} x {k:,} scores a batch", each, list(peers), target)


def against_torchmetrics(
    work: str, runs: tuple[Callable, Callable], batches: Batches, target: float, rounds: int, tolerance: float
) -> None:
    scores = batches[0][0]
    n, k = scores.shape
    where, target = ("CPU", target) if scores.is_cpu else ("GPU", GPU_TARGET)
    contenders = {
        name: partial(run, batches, k) for name, run in zip(("evalkit", "torchmetrics"), runs, strict=True)
    }
    each = {name: seconds / len(batches) for name, seconds in race(contenders, rounds, tolerance).items()}
    row(f"{where} tensors, {n} x {k:,} a batch, {work}", each, ["torchmetrics"], target)


def beyond_counts(device: str, rounds: int) -> None:
    work, runs = "reading F1, top-5, ECE and AUC", (ours_with_scores, with_a_collection)
    against_torchmetrics(work, runs, score_batches(1000, 128, 10, device), 5, rounds, 1e-3)
    against_torchmetrics(work, runs, score_batches(200, 256, 1000, device), 10, min(rounds, 2), 1e-3)
    runs = ours_multilabel, with_stat_scores
    against_torchmetrics("multi-label", runs, multilabel_batches(1000, 128, 80, device), 4, rounds, 1e-9)


def all_at_once(rounds: int) -> None:
    predicted, target = labels(10_000_000, 10)
    contenders: Contenders = {
        "evalkit": partial(ours, [(predicted, target)], None),
        "scikit-learn": partial(confusion_matrix, target, predicted),
        "np.bincount": lambda: np.bincount(target * 10 + predicted, minlength=100).reshape(10, 10),
    }
    times = race(contenders, rounds)
    row("10 million integer labels at once", times, ["scikit-learn"], 20)
    row("The same, beside `np.bincount(target * 10 + predicted)`", times, ["np.bincount"], 1 / 1.5)

    names = np.array(
        ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
    )
    arrays = [names[positions] for positions in labels(1_000_000, 10)]
    for form, (predicted, target) in {"NumPy arrays": arrays, "lists": [a.tolist() for a in arrays]}.items():
        contenders = {
            "evalkit": partial(ours, [(predicted, target)], None),
            "scikit-learn": partial(confusion_matrix, target, predicted),
        }
        row(f"1 million text labels at once, as {form}", race(contenders, rounds), ["scikit-learn"], 5)


def exact_ranking(logits: np.ndarray, target: np.ndarray) -> np.ndarray:
    """(2, K): each class's exact AUC and average precision, as a report has them."""
    classes = standings(logits, target, "logits")
    return np.array([(one.roc_auc(), one.average_precision()) for one in classes]).T


def ranking_errors() -> None:
    print(
        "\n| Rows x classes | Model | Error of macro AUC | Of macro AP | Worst class's AUC | AP | Pickled |"
    )
    print("|---" * 7 + "|")
    random = np.random.default_rng(0)
    for n, k, lead, scale, rare, model in (
        (50_000, 1000, 4, 1, 0, "good"),
        (50_000, 1000, 4, 100, 0, "very confident"),
        (50_000, 1000, 3, 1, 3, "about 3 rows a class, and the rest in one"),
        (5_000, 1000, 1, 1, 0, "hardly better than chance"),
        (1_000_000, 10, 2, 30, 20, "very confident, about 20 rows a class, and the rest in one"),
        (2_000_000, 2, 3, 1, 200, "about 200 positives"),
    ):
        target = random.integers(k, size=n) * (random.random(n) < (rare * k / n or 1))
        logits = random.standard_normal((n, k), np.float32)
        logits[np.arange(n), target] += lead
        logits *= scale
        m = MetricLogger(k, scores=True)
        for start in range(0, n, 256):
            m.log(logits[start : start + 256], target[start : start + 256])
        errors = np.array([m.roc_auc, m.average_precision]) - exact_ranking(logits, target)
        figures = [*np.abs(np.nanmean(errors, axis=1)), *np.nanmax(np.abs(errors), axis=1)]
        cells = " | ".join(f"{figure:.5f}" for figure in figures)
        print(f"| {n:,} x {k:,} | {model} | {cells} | {len(pickle.dumps(m)) / 1e6:.0f} MB |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: each that is present")
    arguments = parser.parse_args()
    rounds, present = arguments.rounds, ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    print("| Work | evalkit | Peers | Speed-up over the fastest | Target |\n|---|---|---|---|---|")
    for device in [arguments.device] if arguments.device else present:
        batch_by_batch(device, rounds)
        beyond_counts(device, rounds)
    if arguments.device != "cuda":
        all_at_once(rounds)
    ranking_errors()
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "none, so not measured"
    print(
        f"\ntorch {torch.__version__} on {torch.get_num_threads()} threads, NumPy {np.__version__}. GPU: {gpu}."
    )


if __name__ == "__main__":
    main()
