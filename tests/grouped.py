"""Simulated test sets whose rows come in groups."""

import numpy as np
import pandas as pd


def patients(count=100, rows=30, correlation=0.1, error=0.1, seed=0, model=0, classes=2, column="patient_id"):
    """Every `model` has the same rows, and finds other patients hard."""
    world, own = np.random.default_rng(seed), np.random.default_rng([seed, model, 1])
    group = np.repeat(np.arange(count), rows)
    target = world.integers(0, classes, len(group))
    mean, size = np.broadcast_to(error, count), 1 / correlation - 1 if correlation else 0
    rate = own.beta(mean * size, (1 - mean) * size) if size else mean
    wrong = own.random(len(group)) < rate[group]
    predicted = (target + wrong * own.integers(1, classes, len(group))) % classes
    codes = world.permutation(count)[group]
    return pd.DataFrame({"id": np.arange(len(group)), column: codes, "label": target, "pred": predicted})


def scored(n=2000, positives=0.1, skill=2.0, seed=0, model=0):
    """Calibrated probabilities of a rare class."""
    target = (np.random.default_rng(seed).random(n) < positives).astype(int)
    signal = np.random.default_rng([seed, model, 1]).standard_normal(n) + skill * target
    log_odds = skill * signal - skill**2 / 2 + np.log(positives / (1 - positives))
    return pd.DataFrame({"id": np.arange(n), "label": target, "score": 1 / (1 + np.exp(-log_odds))})
