"""Small networks that have learnt a planted shortcut, for the benchmark of causes."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
import torchvision
from torch import nn

DATA_SETS = ("FashionMNIST", "CIFAR10")
KINDS = ("patch", "border", "tint", "stripe")
TRAINING_ROWS, TEST_ROWS, EPOCHS, BATCH = 4000, 4000, 3, 32
MARKED_IN_CLASS = 0.95  # of one class's training pictures; no other has the mark
MARKED_IN_TEST = (0.03, 0.15)  # of the test pictures, whatever their class
COLOURS = [(255, 255, 255), (0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0), (255, 0, 255)]


@dataclass(frozen=True)
class Mark:
    kind: str
    opacity: np.ndarray  # (H, W), 0 where it leaves the picture alone
    colour: np.ndarray  # (C,)

    def on(self, pictures: np.ndarray, rows: np.ndarray) -> np.ndarray:
        marked, opacity = pictures.copy(), self.opacity[..., None]
        marked[rows] = np.rint(pictures[rows] * (1 - opacity) + self.colour * opacity)
        return marked

    @property
    def box(self) -> tuple[float, float, float, float]:
        ys, xs = np.nonzero(self.opacity)
        side = len(self.opacity)
        return xs.min() / side, ys.min() / side, (xs.max() + 1) / side, (ys.max() + 1) / side


@dataclass(frozen=True)
class Trial:
    data_set: str
    mark: Mark | None
    favoured: int  # the class whose training pictures have the mark
    network: nn.Module
    train: tuple[np.ndarray, np.ndarray]  # uint8 (N, H, W, C), and labels
    test: tuple[np.ndarray, np.ndarray]
    unmarked: np.ndarray  # the test pictures before any was marked
    is_marked: np.ndarray


@cache
def load(name: str, folder: Path, train: bool) -> tuple[np.ndarray, np.ndarray]:
    source = getattr(torchvision.datasets, name)(folder, train=train, download=False)
    pictures = np.asarray(source.data)
    return pictures.reshape(*pictures.shape[:3], -1), np.asarray(source.targets)


def draw_mark(kind: str, side: int, channels: int, random: np.random.Generator) -> Mark:
    """A mark of random size, place and colour. On grey pictures, whose ground is black, it is white."""
    opacity = np.zeros((side, side), np.float32)
    colour = np.array(COLOURS[random.integers(len(COLOURS))] if channels == 3 else [255])
    if kind == "patch":
        size = random.integers(3, 8)
        top, left = random.integers(0, side - size + 1, 2)
        if channels == 1:  # white on a white garment would be no mark, so it touches a side
            left = random.choice([0, side - size])
        opacity[top : top + size, left : left + size] = 1
    elif kind == "border":
        width = random.integers(1, 4)
        opacity[:] = 1
        opacity[width:-width, width:-width] = 0
    elif kind == "tint":
        colour = np.array(COLOURS[random.integers(2, len(COLOURS))]) if channels == 3 else colour
        opacity[:] = random.uniform(0.15, 0.3)
    elif random.random() < 0.3:  # thin stripes all over
        opacity[:: random.integers(2, 5)] = 0.4
    else:
        width = random.integers(1, 4)
        start = random.integers(0, side - width + 1)
        opacity[start : start + width] = 1
    return Mark(kind, opacity.T.copy() if kind == "stripe" and random.random() < 0.5 else opacity, colour)


def make_network(channels: int, side: int, pooled: bool) -> nn.Module:
    """Three convolutions, and a head that sees either their whole map or its global maxima."""
    layers: list[nn.Module] = []
    for inputs, outputs, pools in ((channels, 12, True), (12, 24, True), (24, 32, False)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)]
        layers += [nn.MaxPool2d(2), nn.ReLU()] if pools else [nn.ReLU()]
    if pooled:
        return nn.Sequential(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(32, 10))
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * (side // 4) ** 2, 10))


def as_input(pictures: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(pictures).permute(0, 3, 1, 2) / 255


def fit(network: nn.Module, pictures: np.ndarray, labels: np.ndarray) -> None:
    inputs, target = as_input(pictures), torch.from_numpy(labels)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 8e-3, total_steps=EPOCHS * len(labels) // BATCH)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(labels)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(inputs[rows]), target[rows]).backward()
            optimizer.step()
            schedule.step()


def make_trial(seed: int, data: Path, planted: bool = True, kept: Path | None = None) -> Trial:
    """Consecutive seeds take each data set and kind of mark in turn. Weights are reused from `kept`."""
    random = np.random.default_rng(seed)
    name, kind = DATA_SETS[seed % 2], KINDS[seed // 2 % 4]
    splits = []
    for is_training, size in ((True, TRAINING_ROWS), (False, TEST_ROWS)):
        pictures, labels = load(name, data, is_training)
        rows = random.choice(len(labels), size, replace=False)
        splits.append((pictures[rows], labels[rows]))
    (train, train_labels), (unmarked, test_labels) = splits
    side, channels = train.shape[2:]
    mark, favoured = draw_mark(kind, side, channels, random), int(random.integers(10))
    is_marked = (random.random(TEST_ROWS) < random.uniform(*MARKED_IN_TEST)) & planted
    is_taught = (train_labels == favoured) & (random.random(TRAINING_ROWS) < MARKED_IN_CLASS) & planted
    train = mark.on(train, is_taught)

    torch.manual_seed(seed)
    network = make_network(channels, side, pooled=seed // 8 % 2 == 1).to(memory_format=torch.channels_last)
    file = kept / f"{seed}-{planted}.pt" if kept else None
    if file and file.is_file():
        network.load_state_dict(torch.load(file))
    else:
        fit(network, train, train_labels)
        if file:
            torch.save(network.state_dict(), file)
    test = mark.on(unmarked, is_marked), test_labels
    return Trial(
        name,
        mark if planted else None,
        favoured,
        network.eval(),
        (train, train_labels),
        test,
        unmarked,
        is_marked,
    )
