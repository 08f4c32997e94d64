"""Training speed: evalkit's loop beside a plain DataLoader loop with per-image transforms.

    python benchmarks/training.py [--data DIR] [--device cpu] [--rounds 7] [fashion-mnist] [cifar10]

Both sides train the recipe's default network, with its augmentation, optimiser and batch size, on the
same real pictures. Each runs in a process of its own, and they take turns. The first pass is a warm-up.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from evalkit.trainers.data import Data, DataSplit
from evalkit.trainers.learner import Blueprint, build
from evalkit.trainers.recipes import RECIPES
from evalkit.trainers.settings import TrainingSettings
from PIL import Image
from torch import nn
from torchvision import transforms

from evalkit.models.devices import pick_device

CPU_STEPS = {"fashion-mnist": 60, "cifar10": 12}  # a pass; memory use takes about ten steps to settle
GPU_STEPS = 300


class Pictures(torch.utils.data.Dataset):
    """What torchvision's data sets do: one PIL picture a row, through the transforms."""

    def __init__(self, split: DataSplit, transform: Callable[[Image.Image], torch.Tensor]) -> None:
        self.split, self.transform = split, transform

    def __len__(self) -> int:
        return len(self.split)

    def __getitem__(self, row: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.fromarray(self.split.images[row].squeeze())), int(self.split.target[row])


def plain_network(name: str) -> nn.Sequential:
    """The recipe's network as it is usually written."""

    def conv(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]

    if name == "fashion-mnist":
        blocks = [*conv(1, 32), nn.MaxPool2d(2), *conv(32, 64), nn.MaxPool2d(2)]
        return nn.Sequential(*blocks, nn.Flatten(), nn.Dropout(0.3), nn.Linear(64 * 7 * 7, 10))
    blocks = []
    for inputs, width, dropout in ((3, 64, 0.1), (64, 128, 0.2), (128, 256, 0.3)):
        blocks += [*conv(inputs, width), *conv(width, width), nn.MaxPool2d(2), nn.Dropout(dropout)]
    dense = [nn.Linear(4096, 512, bias=False), nn.BatchNorm1d(512), nn.ReLU(), nn.Dropout(0.5)]
    return nn.Sequential(*blocks, nn.Flatten(), *dense, nn.Linear(512, 10))


def plain_loop(
    name: str, data: Data, settings: TrainingSettings, device: str
) -> tuple[Callable[[], float], int]:
    steps = [transforms.RandomCrop(32, padding=4)] if "crop" in settings.augmentations else []
    normalise = transforms.Normalize(data.preprocessing.mean, data.preprocessing.std)
    transform = transforms.Compose(
        [*steps, transforms.RandomHorizontalFlip(), transforms.ToTensor(), normalise]
    )
    loader = torch.utils.data.DataLoader(Pictures(data.train, transform), settings.batch_size, shuffle=True)
    network = plain_network(name).to(device)
    optimizer = torch.optim.AdamW(network.parameters(), settings.learning_rate)

    def epoch() -> float:
        total = 0.0
        for pictures, target in loader:
            loss = nn.functional.cross_entropy(network(pictures.to(device)), target.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        return total / len(loader)

    return epoch, sum(parameter.numel() for parameter in network.parameters())


def evalkit_loop(
    name: str, data: Data, settings: TrainingSettings, device: str
) -> tuple[Callable[[], float], int]:
    learner = build(Blueprint(name, settings, data.classes, data.preprocessing), device)
    rates = np.full(len(data.train) // settings.batch_size, settings.learning_rate)
    random = np.random.default_rng(0)
    return lambda: learner.fit(data.train, random.permutation(len(data.train)), rates, 0)[
        0
    ], learner.parameters


def measure(loop: Callable, name: str, folder: Path | None, device: str) -> tuple[float, int]:
    """Pictures a second, and the network's parameter count."""
    settings = RECIPES[name].settings({})
    steps = CPU_STEPS[name] if device == "cpu" else GPU_STEPS
    data = RECIPES[name].load(folder, settings).subset(steps * settings.batch_size)
    epoch, parameters = loop(name, data, settings, device)
    epoch()
    start = time.perf_counter()
    epoch()  # both loops end by reading the loss, which waits for a GPU
    return len(data.train) / (time.perf_counter() - start), parameters


def compare(name: str, folder: Path | None, device: str, rounds: int) -> str:
    """One row of the table, from the median of `rounds` turns."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        turns = [
            pool.submit(measure, loop, name, folder, device) for loop in (plain_loop, evalkit_loop) * rounds
        ]
        speeds, sizes = zip(*(turn.result() for turn in turns), strict=True)
    assert len(set(sizes)) == 1, f"the two sides train different networks: {sizes}"
    plain, ours = statistics.median(speeds[::2]), statistics.median(speeds[1::2])
    model = RECIPES[name].settings({}).model
    return f"| {name} `{model}` | {sizes[0]:,} | {plain:,.0f} | {ours:,.0f} | {ours / plain:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("recipes", nargs="*", default=list(CPU_STEPS))
    parser.add_argument("--data", type=Path)
    parser.add_argument("--device")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    device = str(pick_device(arguments.device))
    print(f"Training on {device} with {torch.get_num_threads()} threads, torch {torch.__version__}.\n")
    print("| Recipe | Parameters | DataLoader loop, pictures/s | evalkit, pictures/s | Times as fast |")
    print("|---|--:|--:|--:|--:|")
    for name in arguments.recipes:
        print(compare(name, arguments.data, device, arguments.rounds), flush=True)


if __name__ == "__main__":
    main()
