"""Time RunWriter and the reading of pictures, and print Markdown tables: ``python benchmarks/writer.py``.

Each timing covers opening the run, every `log` and closing it, with the parts synced to disk. The pictures are
random, which is the worst case for compression; the work does not otherwise depend on them.
"""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from common import fastest, print_table, scratch
from evalkit.trainers.data import Preprocessing
from evalkit.trainers.learner import Blueprint
from evalkit.trainers.networks import Network
from evalkit.trainers.recipes import RECIPES

from evalkit import RunWriter
from evalkit.reading.folder import open_folder
from evalkit.runs.images.pictures import from_parquet
from evalkit.runs.images.survey import survey

BATCH = 128
NORMALISED = {"mean": (0.49, 0.48, 0.45), "std": (0.25, 0.24, 0.26)}


def write(path: Path, batches: int, images: object, **settings: object) -> None:
    logits, target = torch.randn(BATCH, 10), torch.randint(10, (BATCH,))
    with RunWriter(path, 10, overwrite=True, **settings) as run:
        for start in range(0, batches * BATCH, BATCH):
            run.log(logits, target, ids=np.arange(start, start + BATCH), images=images)


def speeds(path: Path) -> Iterator[tuple[str, str, str]]:
    floats = torch.randn(BATCH, 3, 32, 32)
    cases = [
        ("none", 4000, None, {}),
        ("32 x 32 colour, bytes", 400, torch.randint(256, (BATCH, 32, 32, 3), dtype=torch.uint8), {}),
        ("32 x 32 colour, normalised floats", 400, floats, NORMALISED),
        ("32 x 32 colour, floats without mean and std", 400, floats, {}),
        ("224 x 224 colour, normalised floats", 8, torch.randn(BATCH, 3, 224, 224), NORMALISED),
    ]
    for name, batches, images, settings in cases:
        seconds = fastest(lambda: write(path, batches, images, **settings))  # noqa: B023
        size = sum(part.stat().st_size for part in path.glob("predictions/*"))
        yield name, f"{batches * BATCH / seconds:,.0f}", f"{size / (batches * BATCH):,.0f}"


def share_of_loop(path: Path, batches: int = 16) -> tuple[str, str]:
    """The writer's time is taken inside the loop, as the difference of two whole loops would be mostly noise."""
    blueprint = Blueprint(
        "cifar10", RECIPES["cifar10"].models[0], list("abcdefghij"), Preprocessing(32, **NORMALISED)
    )
    model = Network(blueprint).eval()
    images, target = torch.rand(BATCH, 3, 32, 32), torch.randint(10, (BATCH,))
    in_model = 0.0
    with torch.inference_mode():
        model(images)
        start = time.perf_counter()
        with RunWriter(path, 10, overwrite=True) as run:
            for _ in range(batches):
                before = time.perf_counter()
                logits = model(images)
                in_model += time.perf_counter() - before
                run.log(logits, target, images=images)
    whole = time.perf_counter() - start
    return f"{batches * BATCH / in_model:,.0f}", f"{1 - in_model / whole:.1%}"


def reading(path: Path) -> Iterator[tuple[str, str]]:
    write(path, 15_000 // BATCH + 1, torch.randn(BATCH, 3, 32, 32), **NORMALISED)
    pictures = from_parquet(open_folder(path).files, "image", path).subset(np.arange(15_000))
    yield "Fingerprints and traits of 15,000", f"{fastest(lambda: survey(pictures)):.2f}"
    yield "Encoding 1,100 for a page", f"{fastest(lambda: pictures.data_uris(np.arange(1100) * 13)):.2f}"


def main() -> None:
    torch.manual_seed(0)
    with scratch() as folder:
        path = Path(folder)
        print_table([f"Pictures, in batches of {BATCH}", "Rows a second", "Bytes a row"], speeds(path))
        print_table(
            ["CIFAR-10 model on the CPU, rows a second", "RunWriter's share of the loop"],
            [share_of_loop(path)],
        )
        print_table(["32 x 32 pictures in a run", "Seconds"], reading(path))


if __name__ == "__main__":
    main()
