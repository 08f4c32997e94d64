"""What the scores of a stream of batches add up to, in bounded memory."""

import math
from collections.abc import Mapping
from numbers import Integral

import numpy as np

from evalkit.errors import InputError
from evalkit.metrics.backlog import Backlog
from evalkit.metrics.calibration import Reliability
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.rank_sketch import RankSketch
from evalkit.metrics.running import ratio_sums, running_mean, running_share
from evalkit.metrics.score_kind import rank_keys
from evalkit.metrics.scores import Keys, Softmax, floats, score_rows

BINS = 15  # of the calibration error, as in a report
TOP_K = (2, 3, 5)  # in summaries
RANKS = 256  # `score_rows` counts no further
_BLOCK = 1 << 17  # scores
_SUREST = 1e30  # stands for an infinite logit


class ScoreTally:
    """The scores of `k` classes, of one `kind`, for rows that have one class each."""

    def __init__(self, k: int, kind: str) -> None:
        self.k, self.kind = k, kind
        self._backlog = Backlog(_BLOCK)
        self._sketch = RankSketch(k)
        self._sums = {
            "ranks": np.zeros((2, RANKS)),  # the weights and squared weights of the rows with each rank
            "log_loss": np.zeros(5),
            "brier": np.zeros(5),
            "reliability": np.zeros((3, BINS)),
        }

    def add(
        self, scores: np.ndarray, target: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None
    ) -> None:
        """Take (N, K) scores, or (N, 1) for the second of two classes, with (N,) positions and weights."""
        for block in self._backlog.add(scores, target, predicted, weight):
            self._count(*block)

    def _catch_up(self) -> None:
        for block in self._backlog.drain():
            self._count(*block)

    def _count(
        self, scores: np.ndarray, target: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None
    ) -> None:
        target, predicted = target.astype(np.intp, copy=False), predicted.astype(np.intp, copy=False)
        is_one_score = scores.shape[1] == 1 or (self.k == 2 and self.kind == "probs")
        top = predicted
        if scores.shape[1] == 1:
            scores = _two_columns(scores[:, 0], self.kind)
            top = scores.argmax(1)
        softmax = Softmax(floats(scores), top) if self.kind == "logits" else None
        columns = score_rows(scores, top, target, predicted, Keys(self.kind), softmax)
        if softmax is not None:
            keys = softmax.rank_keys()
        else:
            keys = rank_keys(scores[:, 1:]) * np.float32([-1, 1]) if is_one_score else rank_keys(scores)
        self._sketch.add(keys, (np.arange(len(target)), target), weight)
        for sums, weights in zip(
            self._sums["ranks"], (weight, None if weight is None else weight**2), strict=True
        ):
            sums += np.bincount(columns["rank"], weights, RANKS)
        if self.kind != "ranking":
            for name in ("log_loss", "brier"):
                self._sums[name] += ratio_sums(columns[name], weight=weight)
            bins = Reliability.of(columns["confidence"], predicted == target, BINS, weight)
            self._sums["reliability"] += bins.n, bins.confidence, bins.correct

    def top_k(self, k: int) -> Estimate:
        """How often the true class is among the `k` best scored."""
        if not isinstance(k, Integral) or k < 1 or RANKS <= k < self.k:
            raise InputError(f"k must be a whole number from 1 to {RANKS - 1}, got {k!r}.")
        self._catch_up()
        hits, hit_squares = self._sums["ranks"][:, :k].sum(axis=1)
        weights, squares = self._sums["ranks"].sum(axis=1)
        return running_share(np.array([hits, weights, hit_squares, hit_squares, squares]))

    def averages(self) -> dict[str, Estimate]:
        """Top-k accuracy, log loss, the Brier score and ECE. The last three are NaN for scores that only rank."""
        self._catch_up()
        bins = Reliability(*self._sums["reliability"])
        return {
            **{f"top_{k}_accuracy": self.top_k(k) for k in TOP_K if k < self.k},
            **{name: running_mean(self._sums[name]) for name in ("log_loss", "brier")},
            "ece": Estimate(bins.ece if bins.n.any() else math.nan),
        }

    @property
    def sketch(self) -> RankSketch:
        self._catch_up()
        return self._sketch

    def absorb(self, other: ScoreTally) -> None:
        """Add the rows of another tally of the same classes, which is left as it is."""
        if other.kind != self.kind:
            raise InputError(f"Cannot add loggers whose scores differ in kind: {self.kind} and {other.kind}.")
        self.sketch.absorb(other.sketch)
        self._sums = {name: sums + other._sums[name] for name, sums in self._sums.items()}

    def arrays(self) -> dict[str, np.ndarray]:
        """Everything that `restore` needs."""
        return self.sketch.arrays() | self._sums

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Fill a new tally from another's `arrays`."""
        self._sketch.restore(arrays)
        self._sums = {name: arrays[name].reshape(sums.shape) for name, sums in self._sums.items()}


def _two_columns(second: np.ndarray, kind: str) -> np.ndarray:
    """The scores of both classes, from those of the second."""
    if kind != "probs":
        second = floats(second).clip(-_SUREST, _SUREST)
    return np.stack([1 - second if kind == "probs" else np.zeros_like(second), second], axis=1)
