"""What saliency, a model's run and the searches for causes cost, beside peers and bare loops. One thread, CPU time."""

import argparse
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch
import torchvision
from captum.attr import LayerGradCam
from common import print_table, scratch
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

import evalkit
from evalkit.models.classifier import batch_size, borrowed
from evalkit.models.layers import find_layers
from evalkit.models.saliency import Method

MAPS, PICTURES, TEXTS = 12, 300, 100_000
REPORT = "import sys; from evalkit.cli import main; main(['report', *sys.argv[1:]])"
WITHOUT_SEARCHES = """
from evalkit.analysis import context
from evalkit.analysis.shortcuts import report
from evalkit.analysis.slices import weak_slices
survey = context.survey
context.survey = lambda pictures, sketched: survey(pictures, False)
report.find_suspects = lambda *_: []
weak_slices.with_portraits = lambda slices, *_: slices
"""


def cpu_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def in_turns(*calls: Callable[[], object], rounds: int) -> np.ndarray:
    """The least time of each call. They take turns, so that a busy spell falls on all of them."""
    times = np.empty((rounds, len(calls)))
    for turn, i in np.ndindex(times.shape):
        start = cpu_time()
        calls[i]()
        times[turn, i] = cpu_time() - start
    return times.min(axis=0)


def maps(network: torch.nn.Module, place: int) -> list[str]:
    pictures, classes = torch.rand(MAPS, 3, 224, 224), torch.arange(MAPS)
    batches = list(
        zip(
            *(one.split(batch_size(pictures[0], pictures.device)) for one in (pictures, classes)), strict=True
        )
    )
    with borrowed(network, "cpu") as model:
        layer = find_layers(model, pictures[:2])[place]

    def ours() -> None:
        with borrowed(network, "cpu") as model:
            for batch in batches:
                Method("Grad-CAM", layer).maps(model, *batch)

    def captum() -> None:
        for some, own in batches:
            LayerGradCam(network, layer.module).attribute(some, own)

    def grad_cam() -> None:
        with GradCAM(network, [layer.module]) as cam:
            for some, own in batches:
                cam(some, [ClassifierOutputTarget(one) for one in own.tolist()])

    own, *peers = in_turns(ours, captum, grad_cam, rounds=4) * 1000 / MAPS
    return [layer.name, f"{own:.1f} ms", *(f"{peer:.1f} ms, {peer / own:.2f}x" for peer in peers)]


def model_run(network: torch.nn.Module) -> list[str]:
    smooth = torch.nn.functional.interpolate(torch.rand(PICTURES, 3, 32, 32), 224, mode="bilinear")
    data = torch.utils.data.TensorDataset(smooth, torch.arange(PICTURES) % 10)

    def bare(size: int) -> None:
        with torch.inference_mode():
            torch.cat([network(pictures) for pictures, _ in torch.utils.data.DataLoader(data, size)])

    def ours() -> None:
        evalkit.evaluate_model(network, data, examine=False, device="cpu")

    own, *loops = in_turns(
        ours, lambda: bare(batch_size(smooth[0], smooth.device)), lambda: bare(32), rounds=2
    )
    return [
        f"ResNet-18, {PICTURES} pictures",
        f"{own:.2f} s",
        f"{min(loops):.2f} s",
        f"{own / min(loops) - 1:+.1%}",
    ]


def report(run: Path) -> list[str]:
    def make(code: str) -> None:
        with scratch() as out:
            command = [sys.executable, "-c", code, run, "-o", out]
            subprocess.run(
                command, capture_output=True, check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
            )

    whole, without = in_turns(lambda: make(REPORT), lambda: make(WITHOUT_SEARCHES + REPORT), rounds=7)
    return ["CIFAR-10 report", f"{whole:.2f} s", f"{without:.2f} s", f"{whole / without - 1:+.1%}"]


def words(file: Path) -> list[str]:
    """Each text joins the halves of two tweets, so that none comes twice."""
    tweets, random = (
        [text.split() for text in pq.read_table(file)["text"].to_pylist()],
        np.random.default_rng(0),
    )
    pairs = ((tweets[a], tweets[b]) for a, b in random.integers(len(tweets), size=(TEXTS, 2)))
    texts = [" ".join(first[: len(first) // 2] + second[len(second) // 2 :]) for first, second in pairs]
    target = random.integers(3, size=TEXTS)
    is_wrong = random.random(TEXTS) < [0.6 if "love" in text.lower() else 0.25 for text in texts]
    given = {"target": target, "predicted": (target + is_wrong) % 3, "text": texts, "depth": "findings"}
    whole, without = in_turns(
        lambda: evalkit.evaluate(**given), lambda: evalkit.evaluate(**given, no_images=True), rounds=3
    )
    return [f"Words in {TEXTS:,} tweets", f"{whole:.2f} s", f"{without:.2f} s", f"{whole - without:+.2f} s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("published", type=Path)
    given = parser.parse_args()
    torch.set_num_threads(1)
    network = torchvision.models.resnet18().eval()
    print_table(
        ["A map at", "evalkit", "Captum", "pytorch-grad-cam"], (maps(network, place) for place in (0, 1))
    )
    jobs = (
        (model_run, network),
        (report, given.data / "runs" / "cifar10-augmented"),
        (words, given.published / "tweet_sentiment.parquet"),
    )
    print_table(
        ["Work", "evalkit", "Bare loop, or without the searches", "Added"], (job(one) for job, one in jobs)
    )


if __name__ == "__main__":
    main()
