"""How well the scores rank: top-k accuracy, ROC AUC, average precision and their curves."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from evalkit.analysis.facts import Facts, positive_class
from evalkit.analysis.results import Curve, Ranking
from evalkit.errors import InputError
from evalkit.metrics.arrays import to_numpy
from evalkit.metrics.intervals import Estimate, proportion
from evalkit.metrics.ranking import OneVsRest, Positives, count_negatives, one_vs_rest
from evalkit.metrics.scores import Keys, probabilities
from evalkit.runs.blocks import THREADS, Matrix
from evalkit.runs.run import Run

CURVES = 12
POINTS = 150
SORTED_CELLS = 1 << 24  # every block looks up all N positives, so blocks are as large as memory allows


@dataclass(frozen=True)
class Ranked:
    metrics: dict[str, Estimate]
    per_class: list[dict[str, Estimate]]
    ranking: Ranking


def standings(scores: ArrayLike, target: ArrayLike, kind: str = "probs") -> list[OneVsRest]:
    """Each class against the rest, from (N, K) `scores` of a `kind` and (N,) class positions.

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
    return _standings(matrix, target, key, keys)


def _standings(scores: Matrix, target: np.ndarray, key: np.ndarray, keys: Keys) -> list[OneVsRest]:
    """Each class against the rest, given every row's `key` for its true class."""
    positives = Positives.of(key, target, scores.width)
    cells = min(SORTED_CELLS, max(math.ceil(len(target) / THREADS) * scores.width, 1 << 20))
    count = partial(count_negatives, positives=positives, keys=keys)
    return one_vs_rest(positives, scores.sum(count, target, description="Ranking", cells=cells))


def macro(values: list[float]) -> float:
    """The mean over the classes for which a figure is defined."""
    defined = [value for value in values if not math.isnan(value)]
    return math.fsum(defined) / len(defined) if defined else math.nan


def rank(run: Run, facts: Facts) -> Ranked | None:
    """None when the run has no scores."""
    scores, keys = run.rows.scores, facts.keys
    if scores is None or keys is None or facts.key is None or facts.rank is None:
        return None
    classes = _standings(scores, facts.target, facts.key, keys)
    aucs = [one.roc_auc_estimate() for one in classes]
    precisions = [one.average_precision() for one in classes]
    metrics = {
        f"top_{k}_accuracy": proportion(int(np.count_nonzero(facts.rank < k)), len(facts.rank))
        for k in (2, 3, 5)
        if k < len(classes)
    }
    # Two classes that share one score have one AUC, so its interval is the average's too.
    shared = len(classes) == 2 and (keys.mirror is not None or keys.kind == "logits")
    metrics["macro_roc_auc"] = aucs[1] if shared else Estimate(macro([auc.value for auc in aucs]))
    metrics["macro_average_precision"] = Estimate(macro(precisions))
    defined = [k for k, one in enumerate(classes) if one.defined]
    drawn = sorted(sorted(defined, key=precisions.__getitem__)[:CURVES])
    curves = tuple(_curve(k, classes[k], keys) for k in drawn)
    explorer = _explorer(run, scores, keys) if len(classes) == len(defined) == 2 else (None, math.nan)
    per_class = [
        {"roc_auc": auc, "average_precision": Estimate(precision)}
        for auc, precision in zip(aucs, precisions, strict=True)
    ]
    return Ranked(metrics, per_class, Ranking(len(defined), curves, *explorer))


def _curve(position: int, one: OneVsRest, keys: Keys) -> Curve:
    threshold, true, false = one.curve(POINTS)
    if keys.kind == "logits":
        threshold = _sigmoid(threshold)
    elif keys.kind == "probs":
        threshold = (threshold + (keys.mirror not in (None, position))).clip(0, 1)
    return _as_curve(position, threshold, true, false, len(one.keys), one.negatives)


def _as_curve(
    position: int, threshold: np.ndarray, true: np.ndarray, false: np.ndarray, *sizes: int
) -> Curve:
    return Curve(position, tuple(threshold.tolist()), tuple(true.tolist()), tuple(false.tolist()), *sizes)


def _sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def _explorer(run: Run, scores: Matrix, keys: Keys) -> tuple[Curve, float]:
    """The positive class at about a hundred thresholds, and the one that gave the predictions, if any did."""
    positive = positive_class(run)
    score = np.concatenate(scores.sum(partial(_column, position=positive, kind=keys.kind)))
    in_use = math.nan
    if run.threshold is not None:
        in_use = float(_sigmoid(np.array(run.threshold))) if keys.kind == "logits" else run.threshold
    elif keys.kind != "ranking":
        in_use = 0.5
    finite = score[np.isfinite(score)]
    grid = np.linspace(finite.min(), finite.max(), 101) if keys.kind == "ranking" else np.arange(101) / 100
    thresholds = np.unique(grid if math.isnan(in_use) else np.concatenate([grid, [in_use]]))[::-1]
    is_positive = run.rows.target == positive
    sides = np.sort(score[is_positive]), np.sort(score[~is_positive])
    true, false = (len(side) - side.searchsorted(thresholds.astype(score.dtype), "right") for side in sides)
    if run.rows.predicted is not None and np.any(
        (score > in_use) != (run.rows.predicted == positive), where=score != in_use
    ):
        in_use = math.nan
    return _as_curve(positive, thresholds, true, false, *map(len, sides)), in_use


def _column(block: np.ndarray, position: int, kind: str) -> list[np.ndarray]:
    return [probabilities(block, kind)[:, position].copy()]
