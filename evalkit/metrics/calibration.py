"""Does confidence match accuracy? ECE, its sampling noise, and temperature scaling (Guo et al. 2017)."""

from dataclasses import dataclass

import numpy as np

from evalkit.metrics.scores import probabilities

TEMPERATURES = (0.02, 50.0)  # a fit that runs to either end has found no optimum


@dataclass(frozen=True)
class Reliability:
    """Totals in each of some equal-width bins of confidence."""

    n: np.ndarray
    confidence: np.ndarray
    correct: np.ndarray

    @classmethod
    def of(cls, confidence: np.ndarray, correct: np.ndarray, bins: int) -> Reliability:
        # Edges are rounded as the input was, so that a float32 0.6 lies on the edge 0.6 and not past it.
        index = (np.arange(1, bins) / bins).astype(confidence.dtype).searchsorted(confidence)
        return cls(*(np.bincount(index, weights, bins) for weights in (None, confidence, correct)))

    @property
    def ece(self) -> float:
        return float(np.abs(self.correct - self.confidence).sum() / self.n.sum())


def fit_temperature(logits: np.ndarray, target: np.ndarray) -> float | None:
    """The T that minimises the log loss of ``logits / T``, or None when there is none, as with no errors."""
    logits = logits - logits.max(axis=1, keepdims=True)
    own = logits[np.arange(len(target)), target]
    possible = np.isfinite(own)  # no temperature helps a class that was ruled out
    logits, own = np.maximum(logits[possible], -1e6), own[possible]
    if not (own < 0).any():
        return None
    # The loss is convex in 1 / T: take Newton steps, and bisect when one leaves the bracket.
    low, high, inverse = 1 / TEMPERATURES[1], 1 / TEMPERATURES[0], 1.0
    for _ in range(60):
        weighted = probabilities(logits * inverse, "logits") * logits
        mean = weighted.sum(axis=1)
        slope = float((mean - own).sum(dtype=float))
        bend = float((np.einsum("ij,ij->i", weighted, logits) - mean**2).sum(dtype=float))
        if abs(slope) < 1e-5 * inverse * bend:
            return 1 / inverse
        low, high = (low, inverse) if slope > 0 else (inverse, high)
        newton = inverse - slope / bend if bend > 0 else low
        inverse = newton if low < newton < high else (low * high) ** 0.5
        if high < low * (1 + 1e-6):
            break
    return None
