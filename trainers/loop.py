"""The training loop that every network shares: epochs, validation, early stopping and resuming."""

import math
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from evalkit import InputError, MetricLogger
from evalkit.progress import track

from .checkpoint import Checkpoint
from .data import Data, DataSplit
from .learner import Learner, mean_loss
from .settings import TrainingSettings

BATCH_PIXELS = 2**17  # a batch for prediction: 167 pictures at 28 x 28


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def fit(learner: Learner, data: Data, state: Checkpoint, path: Path) -> None:
    """Train on from `state`, saving it to `path` after each epoch. Leaves the best weights in `learner`."""
    settings, history = state.blueprint.settings, state.history
    while not finished(history, settings):
        row = _epoch(learner, data, settings, len(history) + 1)
        history.append(row)
        state.arrays |= {"weights": learner.weights(), "moments": learner.moments()}
        if best_epoch(history) == len(history):
            state.arrays["best"] = state.arrays["weights"]
        state.save(path)
        figures = (
            f"{name.replace('_', ' ')} {row[name]:#.4g}" for name in row if name.startswith(("tr", "val"))
        )
        note(f"Epoch {len(history)}/{settings.epochs}: {', '.join(figures)}")
    learner.restore(state.arrays["best"])


def best_epoch(history: list[dict[str, float]]) -> int:
    """The first epoch with the best validation accuracy, or for a regression the lowest loss. From 1."""
    return 1 + int(np.argmax([row.get("val_accuracy", -row["val_loss"]) for row in history]))


def finished(history: list[dict[str, float]], settings: TrainingSettings) -> bool:
    if history and settings.patience and len(history) - best_epoch(history) >= settings.patience:
        return True
    return len(history) >= settings.epochs


def learning_rates(settings: TrainingSettings, epoch: int, steps: int) -> np.ndarray:
    """The rate at each of the `steps` steps of `epoch`, which counts from 1."""
    done = (epoch - 1 + np.arange(steps) / steps) / settings.epochs
    if settings.schedule == "constant":
        return np.full(steps, settings.learning_rate)
    # Half a cosine down; one-cycle (Smith and Topin 2019) first climbs one from a 25th of the peak.
    peak = 0.3 if settings.schedule == "one-cycle" else 0.0
    share = (1 + np.cos(np.pi * (done - peak) / (1 - peak))) / 2
    rising = done < peak
    share[rising] = 0.04 + 0.96 * (1 - np.cos(np.pi * done[rising] / peak)) / 2
    return settings.learning_rate * share


def batches(split: DataSplit, description: str = "", pixels: int = BATCH_PIXELS) -> Iterator[DataSplit]:
    """`split` in order, in batches of about `pixels` pixels, under a progress bar if `description` names one."""
    size = max(16, pixels // math.prod(split.images.shape[1:3]))
    starts = range(0, len(split), size)
    shown = track(starts, description, len(starts)) if description else starts
    return (split[start : start + size] for start in shown)


def accuracy(outputs: np.ndarray, target: np.ndarray) -> float:
    logger = MetricLogger(outputs.shape[1])
    logger.log(outputs, target)
    return logger.accuracy


def _epoch(learner: Learner, data: Data, settings: TrainingSettings, epoch: int) -> dict[str, float]:
    # An epoch's randomness comes from the seed and its number, so a resumed run repeats an unbroken one.
    random = np.random.default_rng([settings.seed, epoch])
    order = random.permutation(len(data.train))
    if len(order) % settings.batch_size == 1:
        order = order[:-1]  # batch norm cannot train on a last batch of one row
    rates = learning_rates(settings, epoch, math.ceil(len(order) / settings.batch_size))
    train_loss, outputs = learner.fit(data.train, order, rates, int(random.integers(2**32)))
    _check_finite(train_loss, epoch, settings)
    val_outputs = np.concatenate(
        [learner.predict(batch.images)[0] for batch in batches(data.val, "Validating")]
    )
    row = {"epoch": epoch, "train_loss": train_loss, "val_loss": mean_loss(val_outputs, data.val.target)}
    _check_finite(row["val_loss"], epoch, settings)
    if data.classes and not settings.mixup:  # a blend of two pictures has no one right answer
        row["train_accuracy"] = accuracy(outputs, data.train.target[order])
    if data.classes:
        row["val_accuracy"] = accuracy(val_outputs, data.val.target)
    return row | {"learning_rate": float(rates[0])}


def _check_finite(loss: float, epoch: int, settings: TrainingSettings) -> None:
    if not math.isfinite(loss):
        raise InputError(
            f"Training diverged in epoch {epoch}: the loss is {loss}. Start again with --overwrite and a "
            f"--learning-rate below {settings.learning_rate:g}."
        )
