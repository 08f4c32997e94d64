"""`evalkit report` beside its peers, as whole processes on the same file. Usage: reports.py PEERS_PYTHON DATA"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import cost, predictions, print_table, report_cost, scratch
from scipy.special import softmax

PEER = Path(__file__).parent / "peers" / "report.py"


def cifar10(data: Path) -> dict[str, np.ndarray]:
    run = np.load(data / "runs" / "cifar10-augmented" / "predictions.npz")
    test = run["split"] == "test"
    return {
        "target": run["target"][test],
        "probs": softmax(run["logits"][test], axis=1),
        "images": run["images"][test],
    }


def simulated(n: int, k: int) -> dict[str, np.ndarray]:
    return dict(zip(("probs", "target"), predictions(n, k), strict=True))


def rows(python: str, data: Path) -> Iterator[list[str]]:
    works = [
        ("10,000 x 10 with pictures (CIFAR-10)", cifar10(data), "Evidently", 4),
        ("10,000 x 100", simulated(10_000, 100), "Evidently", 7),
        ("50,000 x 1,000", simulated(50_000, 1000), "PyCM", 6),
    ]
    for work, arrays, peer, target in works:
        with scratch() as folder:
            file = Path(folder) / "predictions.npz"
            np.savez(file, **arrays)
            ours, theirs = report_cost(file, repeats=5), cost([python, PEER, peer.lower(), file, folder])
        yield [
            work,
            f"{ours.seconds:.2f} s, {ours.megabytes:,.0f} MB",
            f"{peer} {theirs.seconds:.1f} s, {theirs.megabytes:,.0f} MB",
            f"{theirs.seconds / ours.seconds:.1f}x",
            f"{target}x",
        ]


if __name__ == "__main__":
    print_table(["Report", "evalkit", "Peer", "Speed", "Target"], rows(sys.argv[1], Path(sys.argv[2])))
