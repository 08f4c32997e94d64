"""Does confidence match accuracy? ECE, its sampling noise, and temperature scaling (Guo et al. 2017)."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evalkit.metrics.estimate import ALPHA, Estimate
from evalkit.metrics.sampling import INDEPENDENT, Sampling
from evalkit.metrics.scores import probabilities

TEMPERATURES = (0.02, 50.0)  # a fit that runs to either end has found no optimum
DRAWS = 2000
CLEAR = 2.5  # standard errors, beyond which the sign of a bin's gap is taken as known


def bin_of(confidence: np.ndarray, bins: int) -> np.ndarray:
    """Which of some equal-width bins each confidence lies in."""
    # Edges are rounded as the input was, so that a float32 0.6 lies on the edge 0.6 and not past it.
    return (np.arange(1, bins) / bins).astype(confidence.dtype).searchsorted(confidence).astype(np.int16)


@dataclass(frozen=True)
class Reliability:
    """Totals in each of some equal-width bins of confidence."""

    n: np.ndarray
    confidence: np.ndarray
    correct: np.ndarray

    @classmethod
    def of(
        cls, confidence: np.ndarray, correct: np.ndarray, bins: int, weights: np.ndarray | None = None
    ) -> Reliability:
        return cls.in_bins(bin_of(confidence, bins), confidence, correct, bins, weights)

    @classmethod
    def in_bins(
        cls,
        index: np.ndarray,
        confidence: np.ndarray,
        correct: np.ndarray,
        bins: int,
        weights: np.ndarray | None,
    ) -> Reliability:
        columns = (
            (None, confidence, correct)
            if weights is None
            else (weights, weights * confidence, weights * correct)
        )
        return cls(*(np.bincount(index, values, bins) for values in columns))

    @property
    def ece(self) -> float:
        return float(np.abs(self.correct - self.confidence).sum() / self.n.sum())


class BinnedGaps:
    """The gap between accuracy and confidence in each bin, and how much of it may be luck.

    ECE adds up the sizes of the gaps. Luck can only add to a gap that is really 0, and goes either way in a
    clear one, so an interval reaches further down than up. docs/methods/scores.md has the reasoning.
    """

    def __init__(
        self, confidence: np.ndarray, correct: np.ndarray, bins: int, sampling: Sampling = INDEPENDENT
    ) -> None:
        self.confidence, self.correct, self.bins, self.sampling = confidence, correct, bins, sampling
        self.index = bin_of(confidence, bins)
        self.totals = Reliability.in_bins(self.index, confidence, correct, bins, sampling.weights)
        self.gaps = (self.totals.correct - self.totals.confidence) / self.totals.n.sum()

    @property
    def column(self) -> tuple[np.ndarray, np.ndarray]:
        return self.index, np.subtract(self.correct, self.confidence, dtype=float)

    @cached_property
    def _errors(self) -> np.ndarray:
        return self.sampling.draw_errors([self.column], self.bins, DRAWS)[:, 0]

    @cached_property
    def _calibrated_errors(self) -> np.ndarray:
        """(draws, bins) gaps of a calibrated model with these confidences, on independent rows."""
        weights = self.sampling.ungrouped.totals(self.index, self.bins)
        used = np.flatnonzero(self.totals.n)
        n, chance = self.totals.n[used], (self.totals.confidence[used] / self.totals.n[used]).clip(0, 1)
        trials = np.rint(n**2 / weights.squares[used]).astype(int)
        errors = np.zeros((DRAWS, self.bins))
        errors[:, used] = (
            np.random.default_rng(0).binomial(trials, chance, (DRAWS, len(used))) / trials - chance
        )
        return errors * self.totals.n / n.sum()

    def noise(self) -> float:
        """The ECE that a calibrated model with these confidences stays under 95% of the time."""
        if not self.sampling.has_intervals:
            return math.nan
        draws = [self._calibrated_errors, *([self._errors] if self.sampling.groups else [])]
        return max(float(np.quantile(np.abs(one).sum(axis=1), 1 - ALPHA, method="higher")) for one in draws)

    def ece(self) -> Estimate:
        """With an interval for the ECE that these bins would give on unlimited data."""
        value = self.totals.ece
        if not self.sampling.has_intervals:
            return Estimate(value)
        # A bin without errors shows none of the spread that its confidence implies.
        unseen = np.maximum(self._calibrated_errors.var(axis=0) - self._errors.var(axis=0), 0)
        errors = self._errors + np.sqrt(unseen) * np.random.default_rng(1).standard_normal(self._errors.shape)
        low, high = _bounds(value, *self.luck(errors))
        return Estimate(value, max(low, 0), min(high, 1))

    def luck(self, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the most that (draws, bins) errors of the gaps add to the ECE."""
        signed = errors * np.where(self.gaps < 0, -1, 1)
        is_clear = np.abs(self.gaps) > CLEAR * errors.std(axis=0)
        return signed.sum(axis=1), np.where(is_clear, signed, np.abs(errors)).sum(axis=1)


def ece_change(base: BinnedGaps, new: BinnedGaps) -> Estimate:
    """The change in ECE between two models, whose rows are in one order."""
    value = new.totals.ece - base.totals.ece
    if not base.sampling.has_intervals:
        return Estimate(value)
    errors = base.sampling.draw_errors([base.column, new.column], base.bins, DRAWS)
    (base_least, base_most), (least, most) = base.luck(errors[:, 0]), new.luck(errors[:, 1])
    return Estimate(value, *_bounds(value, least - base_most, most - base_least))


def _bounds(value: float, least: np.ndarray, most: np.ndarray) -> tuple[float, float]:
    return value - float(np.quantile(most, 1 - ALPHA / 2)), value - float(np.quantile(least, ALPHA / 2))


def fit_temperature(
    logits: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None
) -> float | None:
    """The T that minimises the log loss of ``logits / T``, or None when there is none, as with no errors."""
    logits = logits - logits.max(axis=1, keepdims=True)
    own = logits[np.arange(len(target)), target]
    possible = np.isfinite(own)  # no temperature helps a class that was ruled out
    logits, own = np.maximum(logits[possible], -1e6), own[possible]
    weights = np.ones(len(own)) if weights is None else weights[possible]
    if not (own < 0).any():
        return None
    # The loss is convex in 1 / T: take Newton steps, and bisect when one leaves the bracket.
    low, high, inverse = 1 / TEMPERATURES[1], 1 / TEMPERATURES[0], 1.0
    for _ in range(60):
        weighted = probabilities(logits * inverse, "logits") * logits
        mean = weighted.sum(axis=1)
        slope = float(weights @ (mean - own))
        bend = float(weights @ (np.einsum("ij,ij->i", weighted, logits) - mean**2))
        if abs(slope) < 1e-5 * inverse * bend:
            return 1 / inverse
        low, high = (low, inverse) if slope > 0 else (inverse, high)
        newton = inverse - slope / bend if bend > 0 else low
        inverse = newton if low < newton < high else (low * high) ** 0.5
        if high < low * (1 + 1e-6):
            break
    return None
