"""Two quick checks that stop a broken run before it costs any time."""

import math
from dataclasses import replace

import numpy as np

from evalkit import InputError

from .data import DataSplit
from .learner import Blueprint, build

BATCH = 16
MOST_STEPS = 500


def check_model(blueprint: Blueprint, train: DataSplit, device: str | None) -> str:
    """Check the first loss, and that the model can memorise one batch; return a line that says so.

    The checks train a copy, with an optimiser of their own, so the real run is the same without them.
    """
    batch = _distinct(train.subset(BATCH))
    plain = replace(blueprint.settings, optimizer="adamw", batch_size=BATCH, augment=False, mixup=0.0)
    copy = build(replace(blueprint, settings=plain), device, pretrained=True)
    losses = (copy.fit(batch, np.arange(len(batch)), np.array([3e-3]), step)[0] for step in range(MOST_STEPS))
    first, classes = next(losses), len(blueprint.classes)
    if classes:
        check_first_loss(first, classes)
    # What knowing nothing of the pictures would score.
    guessing = math.log(classes) if classes else float(batch.target.var())
    for step, loss in enumerate(losses, 2):
        if loss < 0.2 * guessing:
            return (
                f"Checks passed: the first loss is {first:.2f}, and one batch is memorised in {step} steps."
            )
    raise InputError(
        f"The model cannot memorise {len(batch)} pictures: after {MOST_STEPS} steps its loss is {loss:.3g}, "
        f"where guessing gives {guessing:.3g}. It is too small (raise --hidden), or the pictures are blank."
    )


def check_first_loss(loss: float, classes: int) -> None:
    """An untrained classifier should be about evenly unsure, which costs ln K."""
    expected = math.log(classes)
    if not 0.5 * expected < loss < 1.75 * expected:
        raise InputError(
            f"The first loss is {loss:.2f}, but should be near ln {classes} = {expected:.2f}. The inputs or "
            "the initial weights are badly scaled: check the pictures, or try another --seed or --hidden."
        )


def _distinct(batch: DataSplit) -> DataSplit:
    """Drop repeated pictures: no model can memorise one picture under two labels."""
    _, rows = np.unique(batch.images.reshape(len(batch), -1), axis=0, return_index=True)
    if len(rows) < 2:
        raise InputError("The training pictures all look the same, so there is nothing to learn. Check them.")
    return batch[rows]
