"""The digit reader: one hidden ReLU layer, with its gradients and optimisers written out in NumPy."""

import numpy as np

from .data import DataSplit
from .learner import Arrays, Blueprint, log_softmax, mean_loss


def forward(weights: Arrays, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Logits (N, K) and hidden activations (N, H) for inputs (N, D)."""
    hidden = np.maximum(x @ weights["w1"] + weights["b1"], 0)
    return hidden @ weights["w2"] + weights["b2"], hidden


def backward(weights: Arrays, x: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, Arrays]:
    """The logits, and the gradient of their mean cross-entropy for each weight."""
    logits, hidden = forward(weights, x)
    at_logits = (np.exp(log_softmax(logits)) - np.eye(logits.shape[1])[target]) / len(x)
    at_hidden = (at_logits @ weights["w2"].T) * (hidden > 0)
    first = {"w1": x.T @ at_hidden, "b1": at_hidden.sum(axis=0)}
    return logits, first | {"w2": hidden.T @ at_logits, "b2": at_logits.sum(axis=0)}


def shift(images: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Move each picture (N, H, W, 1) by up to one pixel each way, filling with black."""
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, images.shape[1:3], axis=(1, 2))
    top, left = random.integers(3, size=(2, len(images)))
    return np.moveaxis(windows[np.arange(len(images)), top, left], 1, -1)


class NumpyLearner:
    def __init__(self, blueprint: Blueprint) -> None:
        self._settings, self._white = blueprint.settings, blueprint.preprocessing.white
        sizes = (blueprint.preprocessing.size**2, self._settings.hidden, len(blueprint.classes))
        random = np.random.default_rng(self._settings.seed)
        self._weights: Arrays = {}
        for layer in (1, 2):
            inputs, outputs = sizes[layer - 1], sizes[layer]
            # He et al. 2015: a variance of 2 / inputs keeps the signal's size through a ReLU.
            self._weights[f"w{layer}"] = random.normal(0, np.sqrt(2 / inputs), (inputs, outputs))
            self._weights[f"b{layer}"] = np.zeros(outputs)
        self._moments = {name: np.zeros((2, *value.shape)) for name, value in self._weights.items()}
        self._moments["step"] = np.zeros(())
        self.parameters = sum(value.size for value in self._weights.values())

    def fit(
        self, split: DataSplit, order: np.ndarray, rates: np.ndarray, seed: int
    ) -> tuple[float, np.ndarray]:
        images, target, size = split.images[order], split.target[order], self._settings.batch_size
        x = self._inputs(shift(images, np.random.default_rng(seed)) if self._settings.augment else images)
        outputs = np.empty((len(x), len(self._weights["b2"])))
        # The loop reports a loss that is not finite, with the remedy.
        with np.errstate(all="ignore"):
            for step, rate in enumerate(rates):
                batch = slice(step * size, (step + 1) * size)
                outputs[batch], gradients = backward(self._weights, x[batch], target[batch])
                self._moments["step"] += 1
                for name, gradient in gradients.items():
                    self._weights[name] -= rate * self._direction(name, gradient)
            return mean_loss(outputs, target), outputs

    def _direction(self, name: str, gradient: np.ndarray) -> np.ndarray:
        optimizer, (mean, square) = self._settings.optimizer, self._moments[name]
        decay = self._settings.weight_decay * self._weights[name] if name.startswith("w") else 0
        if optimizer == "sgd":
            mean[:] = 0.9 * mean + gradient + decay
            return mean
        if optimizer == "adam":
            gradient, decay = gradient + decay, 0
        # Kingma and Ba 2015. AdamW (Loshchilov and Hutter 2019) keeps the decay out of the moments.
        mean += 0.1 * (gradient - mean)
        square += 0.001 * (gradient**2 - square)
        step = self._moments["step"]
        return mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8) + decay

    def _inputs(self, images: np.ndarray) -> np.ndarray:
        return images.reshape(len(images), -1) / self._white

    def predict(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits, hidden = forward(self._weights, self._inputs(images))
        return logits.astype(np.float32), hidden.astype(np.float32)

    def weights(self) -> Arrays:
        return {name: value.copy() for name, value in self._weights.items()}

    def moments(self) -> Arrays:
        return self._moments

    def restore(self, weights: Arrays, moments: Arrays | None = None) -> None:
        for name, value in self._weights.items():
            value[:] = weights[name].reshape(value.shape)
        self._moments = moments or self._moments
