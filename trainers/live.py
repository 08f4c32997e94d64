"""A trained run's model as a torch module, for `evalkit run` and for the checks that follow training."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

import evalkit
from evalkit import InputError

from .checkpoint import BEST, Checkpoint, reading
from .data import Data, Preprocessing
from .learner import Arrays, Blueprint
from .networks import Network
from .pictures import prepare


def trained_model(run: Path) -> dict[str, Any]:
    """The `model`, `classes` and `transform` of the network in `run`, as keywords of `evaluate_model`."""
    blueprint, network = _load(run)
    if not blueprint.classes:
        raise InputError(
            f"{run} holds a regression, and `evalkit run` takes a classifier. Try `evalkit predict`."
        )
    return {
        "model": network,
        "classes": blueprint.classes,
        "transform": partial(_from_picture, blueprint.preprocessing),
    }


def examine_trained(run: Path, data: Data, device: str | None) -> None:
    """Add saliency, neighbours and robustness to the finished run."""
    test, train = ((split.images, split.target) for split in (data.test, data.train))
    transform = partial(_from_pixels, data.preprocessing)
    evalkit.examine_model(_load(run)[1], test, run, train=train, transform=transform, device=device)


def _load(run: Path) -> tuple[Blueprint, nn.Module]:
    if not (run / BEST).is_file():
        raise InputError(
            f"{run} holds predictions, but no finished model of `evalkit train` or `evalkit demo`."
        )
    checkpoint = Checkpoint.load(run / BEST)
    blueprint = checkpoint.blueprint
    with reading(run / BEST):
        weights = checkpoint.arrays["weights"]
        if blueprint.settings.model == "numpy":
            return blueprint, _digit_reader(weights)
        network = Network(blueprint)
        network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    return blueprint, network


def _digit_reader(weights: Arrays) -> nn.Module:
    first, second = (nn.Linear(*weights[f"w{layer}"].shape) for layer in (1, 2))
    for layer, linear in enumerate((first, second), 1):
        linear.load_state_dict(
            {"weight": torch.tensor(weights[f"w{layer}"].T), "bias": torch.tensor(weights[f"b{layer}"])}
        )
    return nn.Sequential(nn.Flatten(), first, nn.ReLU(), second)


def _from_picture(preprocessing: Preprocessing, picture: Image.Image) -> Tensor:
    return _from_pixels(preprocessing, prepare(picture.convert("RGB"), preprocessing))


def _from_pixels(preprocessing: Preprocessing, pixels: np.ndarray) -> Tensor:
    return torch.tensor(pixels).permute(2, 0, 1) / preprocessing.white
