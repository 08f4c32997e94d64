"""Choosing the score above which a row is called positive."""

import math
import re
from dataclasses import dataclass

import numpy as np

from evalkit.errors import InputError
from evalkit.metrics.intervals import ratio
from evalkit.metrics.scores import floats

PARTS = 5  # of a cross-fit
_NUMBER = r"(\d*\.?\d+(?:e-?\d+)?)"


@dataclass(frozen=True)
class ThresholdChoice:
    """How --choose-threshold came by a threshold."""

    rule: str
    split: str | None  # that it was chosen on; None when the figures are cross-fitted
    n: int
    parts: int = 0  # of the cross-fit


@dataclass(frozen=True)
class ThresholdRule:
    """What makes one threshold better than another.

    >>> ThresholdRule.parse("recall>=0.9").choose(np.array([0.1, 0.24, 0.7]), np.array([False, True, True]))
    0.2
    """

    text: str
    goal: str  # "f1", "recall", "precision" or "cost"
    least: float = 0  # of the recall or precision
    costs: tuple[float, float] = (1, 1)  # of a miss and of a false alarm

    @classmethod
    def parse(cls, text: str) -> ThresholdRule:
        rule = "".join(text.lower().split())
        if rule == "f1":
            return cls(rule, rule)
        if (found := re.fullmatch(rf"(recall|precision)>={_NUMBER}", rule)) and 0 < float(found[2]) <= 1:
            return cls(rule, found[1], float(found[2]))
        if found := re.fullmatch(rf"cost:(f[np])={_NUMBER},(f[np])={_NUMBER}", rule):
            costs = {found[1]: float(found[2]), found[3]: float(found[4])}
            if len(costs) == 2 and all(0 < cost < math.inf for cost in costs.values()):
                return cls(rule, "cost", costs=(costs["fn"], costs["fp"]))
        raise InputError(
            "--choose-threshold takes f1, 'recall>=0.9', 'precision>=0.8' or cost:fn=10,fp=1, with shares "
            f"up to 1 and costs over 0; got {text!r}. In a shell, put the rule in quotes."
        )

    def choose(self, score: np.ndarray, positive: np.ndarray, weights: np.ndarray | None = None) -> float:
        """The best threshold on (N,) rows, as a round number between two scores. NaN if none meets the rule."""
        if positive.all() or not positive.any():
            return math.nan
        values, places = np.unique(floats(score), return_inverse=True)
        weights = np.ones(len(score)) if weights is None else weights
        # Candidate i flags the rows from values[i] up, and the last flags none.
        found, alarms = (
            np.cumulative_sum(np.bincount(places, weights * side)[::-1], include_initial=True)[::-1]
            for side in (positive, ~positive)
        )
        merit = self._merit(found, alarms)
        if not np.isfinite(merit).any():
            return math.nan
        best = len(merit) - 1 - int(merit[::-1].argmax())
        ends = np.concatenate([[-np.inf], values, [np.inf]], dtype=values.dtype)
        return threshold_between(ends[best], ends[best + 1])

    def _merit(self, found: np.ndarray, alarms: np.ndarray) -> np.ndarray:
        missed, least = found[0] - found, self.least * (1 - 1e-12)
        match self.goal:
            case "f1":
                return 2 * found / (2 * found + alarms + missed)
            case "recall":  # with the fewest alarms, and then the most found
                return np.where(
                    found >= least * found[0], found * 1e-9 / found[0] - alarms / alarms[0], -np.inf
                )
            case "precision":
                return np.where(ratio(found, found + alarms, 0.0) >= least, found, -np.inf)
        return -(self.costs[0] * missed + self.costs[1] * alarms)

    def cross_fit(
        self, score: np.ndarray, positive: np.ndarray, parts: np.ndarray, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Each row's threshold, chosen on the rows of the other `parts`."""
        thresholds = np.empty(len(score))
        for part in np.unique(parts):
            rest = parts != part
            thresholds[~rest] = self.choose(
                score[rest], positive[rest], None if weights is None else weights[rest]
            )
        return thresholds


def threshold_between(below: np.floating, above: np.floating) -> float:
    """A round number that the score `above` is over and the score `below` is not. Either may be infinite."""
    if np.isinf(above):
        return float(str(below)) if np.isfinite(below) else 0.0
    below = below if np.isfinite(below) else above - abs(above) / 10 - (above == 0)
    low, high = np.nextafter(below, -np.inf), np.nextafter(above, -np.inf)
    return float(str(roundest(low, high))) if low < high else float(str(high))


def split_parts(is_positive: np.ndarray, units: np.ndarray | None = None) -> np.ndarray:
    """A seeded part for each of (N,) rows, with the positives spread evenly and each unit's rows together."""
    units = np.arange(len(is_positive)) if units is None else units
    positives = np.bincount(units, is_positive)
    order = np.lexsort((np.random.default_rng(0).random(len(positives)), positives))
    parts = np.empty(len(order), np.int8)
    parts[order] = np.arange(len(order)) % PARTS
    return parts[units]


def roundest(low: np.floating, high: np.floating, whole: bool = False) -> np.floating:
    """The number with the fewest digits that is over `low` and at most `high`."""
    coarsest = -math.ceil(math.log10(max(abs(low), abs(high)))) - 1
    middle = float(low) / 2 + float(high) / 2
    with np.errstate(over="ignore"):
        for digits in range(coarsest, 1 if whole else coarsest + 17):
            for near in (middle, float(high)):
                if low < (cut := type(high)(round(near, digits))) <= high:
                    return cut
    return high
