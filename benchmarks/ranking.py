"""Exact macro AUC and average precision together, beside peers that compute the AUC alone."""

from collections.abc import Iterator

import numpy as np
import torch
from common import fastest, predictions, print_table
from sklearn.metrics import roc_auc_score
from torchmetrics.functional.classification import multiclass_auroc

from evalkit.analysis.ranking import standings


def both(probs: np.ndarray, target: np.ndarray) -> np.ndarray:
    return np.mean([(one.roc_auc(), one.average_precision()) for one in standings(probs, target)], axis=0)


def row(n: int, k: int, goal: int) -> list[str]:
    probs, target = predictions(n, k)
    tensors = torch.from_numpy(probs), torch.from_numpy(target)
    assert np.isclose(both(probs, target)[0], multiclass_auroc(*tensors, k), atol=1e-5)
    ours = fastest(lambda: both(probs, target))
    peers = [
        fastest(lambda: multiclass_auroc(*tensors, k, validate_args=False), 2),
        fastest(lambda: roc_auc_score(target, probs, multi_class="ovr"), 2),
    ]
    return [
        f"{n:,} x {k:,}",
        *(f"{seconds:.2f} s" for seconds in (ours, *peers)),
        f"{min(peers) / ours:.1f}x",
        f"{goal}x",
    ]


def rows() -> Iterator[list[str]]:
    yield row(1_000_000, 10, 5)
    yield row(50_000, 1000, 20)


if __name__ == "__main__":
    print_table(["Scores", "evalkit", "torchmetrics", "scikit-learn", "Speed", "Target"], rows())
