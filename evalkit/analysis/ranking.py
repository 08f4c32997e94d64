"""How well the scores rank the classes: ROC and precision-recall curves, and the choice of a threshold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from evalkit.analysis.base import Analysis, Section, Skipped, not_in_json
from evalkit.analysis.context import Context
from evalkit.errors import InputError
from evalkit.metrics.arrays import to_numpy
from evalkit.metrics.rank_metrics import AVERAGE_PRECISION, class_rankings
from evalkit.metrics.ranking import OneVsRest, one_vs_rest
from evalkit.metrics.rows import ClassScores
from evalkit.metrics.scores import Keys, probabilities
from evalkit.metrics.thresholds import threshold_between
from evalkit.runs.blocks import Matrix

MOST_CURVES = 12
POINTS = 150
MOST_STEPS = 500  # thresholds at which the explorer gains a positive
SCORE_TILES = (
    "top_2_accuracy",
    "top_5_accuracy",
    "macro_roc_auc",
    "macro_average_precision",
    "log_loss",
    "brier",
)


@dataclass(frozen=True)
class Curve:
    """One class against the rest, thinned for drawing. Points run from the highest threshold down."""

    position: int
    threshold: list[float]  # a row is positive from this score up; in the explorer, above it
    true_positives: list[float]  # these four are sums of weights, where rows have them
    false_positives: list[float]
    positives: float
    negatives: float


@dataclass(frozen=True)
class Ranking:
    defined: int  # classes that the macro AUC and average precision run over
    curves: tuple[Curve, ...]  # of up to 12 classes, lowest average precision first
    # With two classes: the positive one's rows at each useful threshold. Probabilities, unless the scores only rank.
    explorer: Curve | None = None
    threshold: float = math.nan  # the explorer's threshold that is in use
    weighted: Curve | None = None  # the explorer by weight, which is what its rates go by
    levels: np.ndarray | None = not_in_json(
        None
    )  # (N,): how many of the explorer's thresholds a row is above


def standings(scores: ArrayLike, target: ArrayLike, kind: str = "probs") -> list[OneVsRest]:
    """Each class against the rest, from (N, K) `scores` of a `kind` and (N,) class positions.

    A class without positives or without negatives gives NaN.

    >>> [one.roc_auc() for one in standings([[0.8, 0.2], [0.4, 0.6]], [0, 1])]
    [1.0, 1.0]
    """
    scores, target = to_numpy(scores), to_numpy(target)
    if (
        scores.ndim != 2
        or target.shape != scores.shape[:1]
        or target.dtype.kind not in "iu"
        or not len(target)
    ):
        raise InputError(f"Expected (N, K) scores and (N,) integers, got {scores.shape} and {target.shape}.")
    if target.min() < 0 or target.max() >= scores.shape[1] or not scores.max() < np.inf:
        raise InputError(f"Expected finite scores, and targets from 0 to {scores.shape[1] - 1}.")
    matrix, keys = Matrix.of(scores), Keys(kind)
    key = np.concatenate(matrix.sum(lambda block, own: [keys.own(block, own)], target))
    return one_vs_rest(matrix, target, key, keys)[0]


def _run(context: Context) -> Ranking | Skipped:
    rows = context.rows
    scores, rankings, precisions = rows.scores, rows.cached(class_rankings), AVERAGE_PRECISION.compute(rows)
    if scores is None or rankings is None or precisions is None:
        return Skipped("ROC, precision-recall and top-k", "Needs a score for each class.")
    classes = rankings.classes
    defined = [k for k, one in enumerate(classes) if one.defined]
    drawn = sorted(defined, key=lambda k: precisions[k].value)[:MOST_CURVES]
    curves = tuple(_curve(k, classes[k], scores.keys) for k in drawn)
    if len(classes) == len(defined) == 2 and rows.positive is not None:
        return Ranking(len(defined), curves, *_explorer(context, scores, rows.positive))
    return Ranking(len(defined), curves)


def _curve(position: int, one: OneVsRest, keys: Keys) -> Curve:
    threshold, true, false = one.curve(POINTS)
    if keys.kind == "logits":
        threshold = _sigmoid(threshold)
    elif keys.kind == "probs":
        is_mirrored = keys.mirror not in (None, position)  # then its key is -p, and its probability 1 - p
        threshold = (threshold + is_mirrored).clip(0, 1)
    return Curve(position, threshold.tolist(), true.tolist(), false.tolist(), one.positives, one.negatives)


def _sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def _explorer(context: Context, scores: ClassScores, positive: int) -> tuple[Curve, float, Curve, np.ndarray]:
    """`Ranking.explorer`, the threshold that gave the predictions if any did, `weighted` and `levels`."""
    run, rows, kind = context.run, context.rows, scores.keys.kind
    score = np.concatenate(scores.matrix.sum(partial(_column, position=positive, kind=kind)))
    in_use = math.nan if kind == "ranking" else 0.5
    if run.threshold is not None:
        in_use = float(_sigmoid(np.array(run.threshold))) if kind == "logits" else run.threshold
    is_positive = rows.target == positive
    sides = np.sort(score[is_positive]), np.sort(score[~is_positive])
    finite = score[np.isfinite(score)]
    grid = np.linspace(finite.min(), finite.max(), 101) if kind == "ranking" else np.arange(101) / 100
    fine = [] if context.settings.depth == "metrics" else _recall_steps(*sides)
    steps = [*grid, *fine, *([] if math.isnan(in_use) else [in_use])]
    thresholds = np.unique(steps)[::-1]
    cuts = thresholds.astype(score.dtype)
    true, false = (len(side) - side.searchsorted(cuts, "right") for side in sides)
    counted = weighted = Curve(positive, thresholds.tolist(), true.tolist(), false.tolist(), *map(len, sides))
    levels = cuts[::-1].searchsorted(score).astype(np.int16)
    if (weights := rows.sampling.weights) is not None:
        first_under = len(cuts) - levels
        true, false = (
            np.bincount(first_under, weights * side, len(cuts) + 1).cumsum()
            for side in (is_positive, ~is_positive)
        )
        weighted = Curve(
            positive, counted.threshold, true[:-1].tolist(), false[:-1].tolist(), true[-1], false[-1]
        )
    if run.rows.predicted is not None and context.threshold_choice is None:
        disagree = (score > in_use) != (run.rows.predicted == positive)
        in_use = math.nan if np.any(disagree, where=score != in_use) else in_use
    return counted, in_use, weighted, levels


def _recall_steps(positives: np.ndarray, negatives: np.ndarray) -> Iterator[float]:
    """From ascending scores, the highest threshold for each recall. Any other only adds false alarms."""
    found = -(-np.arange(1, MOST_STEPS + 1) * len(positives) // MOST_STEPS)
    for least in np.unique(positives[len(positives) - found]):
        places = [(side, side.searchsorted(least)) for side in (positives, negatives)]
        below = max((side[place - 1] for side, place in places if place), default=type(least)(-np.inf))
        yield threshold_between(below, least)


def _column(block: np.ndarray, position: int, kind: str) -> list[np.ndarray]:
    return [probabilities(block, kind)[:, position].copy()]


RANKING = Analysis(
    "ranking",
    _run,
    section=Section("scores", "Scores"),
    to_json=lambda found, _: {"ranked_classes": found.defined} if found else {},
    is_cheap=True,
)
