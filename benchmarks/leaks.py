"""How well copies of pictures are found, as Markdown tables: ``python benchmarks/leaks.py [--data DIR]``.

DIR holds CIFAR-10, MNIST and Fashion-MNIST where torchvision finds them; nothing is downloaded. For recall, altered
copies of the last test pictures are hidden among the training pictures, and a copy counts only if it is paired
with its own original. For false matches, the published splits are searched as they are.
"""

import argparse
import io
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from common import fastest, print_table
from PIL import Image
from sklearn.datasets import load_digits
from torchvision import datasets

from evalkit.analysis.leaks.copies import find_copies
from evalkit.runs.images.pictures import from_array
from evalkit.runs.images.survey import survey

COPIES = 500
type Change = Callable[[Image.Image], Image.Image]


def jpeg(quality: int) -> Change:
    def change(image: Image.Image) -> Image.Image:
        file = io.BytesIO()
        image.save(file, "JPEG", quality=quality)
        return Image.open(file)

    return change


def resized(factor: float) -> Change:
    return lambda image: image.resize((round(image.width * factor), round(image.height * factor)))


CHANGES: dict[str, Change] = {
    "Identical": lambda image: image,
    "JPEG 90": jpeg(90),
    "JPEG 75": jpeg(75),
    "JPEG 50": jpeg(50),
    "Twice the size": resized(2),
    "8 times, then JPEG 75": lambda image: jpeg(75)(resized(8)(image)),
    "3/4 the size": resized(0.75),
}


def data_sets(folder: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    kinds = {"CIFAR-10": datasets.CIFAR10, "MNIST": datasets.MNIST, "Fashion-MNIST": datasets.FashionMNIST}
    for name, kind in kinds.items():
        yield name, *(np.asarray(kind(folder, train=train).data) for train in (False, True))
    digits = np.round(load_digits().images * 255 / 16).astype(np.uint8)
    yield "Digits (8 x 8)", digits[-COPIES:], digits[:-COPIES]


def prints(pictures: np.ndarray) -> np.ndarray:
    return survey(from_array(pictures)).hashes


def recall(test: np.ndarray, known: np.ndarray, change: Change) -> float:
    altered = prints(np.array([change(Image.fromarray(picture)) for picture in test[-COPIES:]]))
    group, near = find_copies(np.concatenate([known, altered]), len(test))
    pairs = set(zip(*near.tolist(), strict=True))
    planted = zip(group[len(test) - COPIES : len(test)].tolist(), group[-COPIES:].tolist(), strict=True)
    return float(np.mean([a == b >= 0 or (a, b) in pairs for a, b in planted]))


def matches(known: np.ndarray, wanted: int) -> int:
    """Pairs that involve one of the first `wanted` pictures."""
    group, near = find_copies(known, wanted)
    return near.shape[1] // 2 + int((np.bincount(group[group >= 0])[group[:wanted]] - 1).sum())


def scaling() -> Iterator[tuple[str, str]]:
    random = np.random.default_rng(0)
    known = np.concatenate(
        [prints(random.integers(256, size=(10_000, 12, 12), dtype=np.uint8)) for _ in range(100)]
    )
    for n in (10_000, 100_000, 1_000_000):
        yield f"{n:,}", f"{fastest(lambda: find_copies(known[:n], n), 2):.2f}"  # noqa: B023


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path.home() / ".cache" / "evalkit")
    found, unplanted = [], []
    for name, test, train in data_sets(parser.parse_args().data):
        known = np.concatenate([prints(test), prints(train)])
        found.append([name, *(f"{recall(test, known, change):.1%}" for change in CHANGES.values())])
        small = sum(matches(part, len(part)) for part in np.array_split(known, max(len(known) // 2000, 1)))
        unplanted.append([name, f"{len(test):,}", f"{len(train):,}", matches(known, len(test)), small])
    print_table(["Copies found", *CHANGES], found)
    print_table(
        ["As published", "Test", "Training", "Pairs with a test picture", "Pairs within sets of 2,000"],
        unplanted,
    )
    print_table(["Fingerprints", "Seconds to search"], scaling())


if __name__ == "__main__":
    main()
