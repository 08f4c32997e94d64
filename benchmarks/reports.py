"""`evalkit report` beside its peers, as whole processes on the same file."""

import argparse
import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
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


@contextmanager
def database() -> Iterator[None]:
    """A MongoDB for FiftyOne on a free local port. Its start and its memory are not counted."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    os.environ["FIFTYONE_DATABASE_URI"] = f"mongodb://127.0.0.1:{port}"
    with scratch() as folder:
        command = [
            "mongod",
            "--dbpath",
            folder,
            "--bind_ip",
            "127.0.0.1",
            "--port",
            str(port),
            "--nounixsocket",
        ]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
            try:
                yield
            finally:
                server.terminate()


def rows(pythons: dict[str, str | None], data: Path) -> Iterator[list[str]]:
    """`pythons` has each peer's interpreter. A peer without one is left out."""
    works = {
        "10,000 x 10 with pictures (CIFAR-10)": (
            cifar10(data),
            {"Evidently": "8x", "Deepchecks": "none", "FiftyOne": "none"},
        ),
        "10,000 x 100": (simulated(10_000, 100), {"Evidently": "20x"}),
        "50,000 x 1,000": (simulated(50_000, 1000), {"PyCM": "15x"}),
    }
    for work, (arrays, targets) in works.items():
        with scratch() as folder:
            file = Path(folder) / "predictions.npz"
            np.savez(file, **arrays)
            ours = report_cost(file, repeats=5)
            for peer in filter(pythons.get, targets):
                with database() if peer == "FiftyOne" else nullcontext():
                    theirs = cost([pythons[peer], PEER, peer.lower(), file, folder])
                yield [
                    work,
                    f"{ours.seconds:.2f} s, {ours.megabytes:,.0f} MB",
                    f"{peer} {theirs.seconds:.1f} s, {theirs.megabytes:,.0f} MB",
                    f"{theirs.seconds / ours.seconds:.1f}x",
                    targets[peer],
                ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", help="a Python with peers/requirements.txt installed")
    parser.add_argument("data", type=Path)
    parser.add_argument("--deepchecks", help="a Python with peers/deepchecks.txt installed")
    parser.add_argument("--fiftyone", help="a Python with peers/fiftyone.txt installed")
    given = parser.parse_args()
    pythons = {
        "Evidently": given.peers,
        "PyCM": given.peers,
        "Deepchecks": given.deepchecks,
        "FiftyOne": given.fiftyone,
    }
    print_table(["Report", "evalkit", "Peer", "Speed", "Target"], rows(pythons, given.data))
