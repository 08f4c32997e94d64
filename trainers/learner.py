"""What the shared loop asks of a network, whether it is written in NumPy or in torch."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Protocol

import numpy as np

from evalkit import InputError

from .data import DataSplit, Preprocessing
from .settings import TrainingSettings
lazy from .numpy_learner import NumpyLearner
lazy from .torch_learner import TorchLearner

type Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Blueprint:
    """All that it takes to build a model afresh. `classes` is empty for a regression."""

    recipe: str
    settings: TrainingSettings
    classes: list[str]
    preprocessing: Preprocessing


class Learner(Protocol):
    """A network with its optimiser. Outputs are logits (N, K), or (N,) for a regression."""

    parameters: int

    def fit(
        self, split: DataSplit, order: np.ndarray, rates: np.ndarray, seed: int
    ) -> tuple[float, np.ndarray]:
        """Take one step a rate, over the rows `order` in batches; return their mean loss and outputs."""

    def predict(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Outputs and embeddings for one batch of uint8 pictures (N, H, W, C)."""

    def weights(self) -> Arrays:
        """A copy of the network's weights."""

    def moments(self) -> Arrays:
        """The optimiser's state."""

    def restore(self, weights: Arrays, moments: Arrays | None = None) -> None:
        """Take these weights and, if given, this optimiser state."""


def build(blueprint: Blueprint, device: str | None = None, *, pretrained: bool = False) -> Learner:
    """A newly initialised model. Only `pretrained` lets it download its recipe's starting weights."""
    if blueprint.settings.model == "numpy":
        return NumpyLearner(blueprint)
    require("torch", "torchvision", "timm", purpose=f"The {blueprint.recipe} model")
    return TorchLearner(blueprint, device, pretrained)


def require(*modules: str, purpose: str) -> None:
    """Say how to install the `train` extra, unless `modules` are all there."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(
            f"{purpose} needs {', '.join(missing)}. Install the train extra: in evalkit's source folder, "
            'run `pip install ".[train]"`.'
        )


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def mean_loss(outputs: np.ndarray, target: np.ndarray) -> float:
    """Cross-entropy of logits (N, K), or the squared error of values (N,)."""
    if outputs.ndim == 1:
        return float(np.mean(np.square(outputs - target), dtype=np.float64))
    return -float(np.mean(log_softmax(outputs)[np.arange(len(target)), target], dtype=np.float64))
