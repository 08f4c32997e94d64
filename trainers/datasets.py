"""The four public data sets."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
lazy import torchvision
lazy from sklearn.datasets import load_digits

from evalkit import InputError

from .data import SPLIT_SEED, Data, DataSplit, Preprocessing, hold_out
from .settings import TrainingSettings


def digits(folder: Path | None, settings: TrainingSettings) -> Data:
    if folder is not None:
        raise InputError("--data does not apply to digits, which comes with scikit-learn. Leave it out.")
    bunch = load_digits()
    everything = DataSplit(
        bunch.images.astype(np.uint8)[..., None], bunch.target, np.arange(len(bunch.target))
    )
    rest, test = hold_out(everything, 0.2)
    preprocessing = Preprocessing(8, (0.0,), (1.0,), white=16, ink="light", box=8, narrow=6, stroke=1.2)
    return Data("scikit-learn digits", list("0123456789"), preprocessing, *hold_out(rest, 0.2), test)


def fashion_mnist(folder: Path | None, settings: TrainingSettings) -> Data:
    classes, rest, test = _fetch("FashionMNIST", folder)
    preprocessing = Preprocessing(28, (0.5,), (0.5,), ink="light", box=28)
    return Data("Fashion-MNIST", classes, preprocessing, *hold_out(rest, 10_000), test)


def cifar10(folder: Path | None, settings: TrainingSettings) -> Data:
    classes, rest, test = _fetch("CIFAR10", folder)
    preprocessing = Preprocessing(32, (0.4914, 0.4822, 0.4465), (0.247, 0.2435, 0.2616))
    return Data("CIFAR-10", classes, preprocessing, *hold_out(rest, 5_000), test)


def noisy_mnist(folder: Path | None, settings: TrainingSettings) -> Data:
    _, rest, test = _fetch("MNIST", folder)
    # Splitting first keeps both copies of a source picture on the same side.
    sources = (*hold_out(rest, 6_000), test)
    random = np.random.RandomState(SPLIT_SEED)
    train, val, test = (add_noise(split, settings.variant, random) for split in sources)
    preprocessing = Preprocessing(28, (0.5,), (0.5,), ink="dark", box=20, stroke=2.2, speckled=True)
    name = "Noisy MNIST, ink removed" if settings.variant == "removed" else "Noisy MNIST"
    return Data(name, [], preprocessing, train, val, test, _non_digits())


def add_noise(digits: DataSplit, variant: str, random: np.random.RandomState) -> DataSplit:
    """Turn white-on-black `digits` into spoilt black-on-white ones, whose target is how much is left."""
    clean = 255 - digits.images
    t = random.uniform(size=len(digits))
    mask = (random.uniform(size=clean.shape) >= t[:, None, None, None]) * np.uint8(255)
    if variant == "removed":
        kinds = {"removed": (np.maximum(clean, mask), _legibility(t))}
    else:
        kinds = {"added": (np.minimum(clean, mask), 1 - t), "removed": (np.maximum(clean, mask), t)}
    images, target = (np.concatenate(parts) for parts in zip(*kinds.values(), strict=True))
    noise = np.repeat(list(kinds), len(digits))
    ids = np.tile(digits.ids, len(kinds)).astype(str) + "-" + noise
    metadata = {"digit": np.tile(digits.target, len(kinds)).astype(str)}
    if len(kinds) > 1:
        metadata["noise"] = noise
    return DataSplit(images, target.astype(np.float32), ids, metadata)


def _legibility(p: np.ndarray) -> np.ndarray:
    """A target that rises steeply once about 65% of the ink is kept."""
    return p / (1 + np.exp(-0.5 * (p - 0.65))) + 0.5 / (1 + np.exp(-20 * (p - 0.65)))


def _non_digits() -> dict[str, np.ndarray]:
    blank = np.full((28, 28, 1), 255, np.uint8)
    y, x = np.indices((28, 28)) - 13.5
    blob = blank * (np.hypot(x, y) > 7)[..., None]
    return {"a blank picture": blank, "an all-black picture": blank * 0, "a round blob of ink": blob}


def cache_folder() -> Path:
    """Where data sets are kept when --data is not given."""
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local") / "evalkit"
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Caches" / "evalkit"
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "evalkit"


def _fetch(name: str, folder: Path | None) -> tuple[list[str], DataSplit, DataSplit]:
    """The classes, training rows and test rows of a torchvision data set, downloaded if need be."""
    source, folder = getattr(torchvision.datasets, name), folder or cache_folder()
    try:
        with redirect_stdout(sys.stderr):
            train, test = (source(folder, train=train, download=True) for train in (True, False))
    except (OSError, RuntimeError) as error:
        place = folder / getattr(source, "base_folder", f"{name}/raw")
        raise InputError(
            f"{name} is missing or damaged in {place}, and could not be downloaded "
            f"({' '.join(str(error).split())}). Connect to the network and try again, or copy that folder "
            "from a machine that has it; --data DIR names another place to look. If the files are damaged, "
            "delete the folder first. `evalkit train digits` needs no network."
        ) from error
    return list(train.classes), _rows(train.data, train.targets), _rows(test.data, test.targets)


def _rows(images: np.ndarray, target: list[int]) -> DataSplit:
    pixels = np.asarray(images)
    return DataSplit(pixels.reshape(*pixels.shape[:3], -1), np.asarray(target), np.arange(len(pixels)))
