"""Can the model's confidence be trusted? Reliability, temperature, and accuracy against coverage."""

from functools import partial

import numpy as np

from evalkit.analysis.facts import Facts
from evalkit.analysis.results import Bin, Calibration, Coverage, CoveragePoint, Temperature
from evalkit.metrics.calibration import Reliability, fit_temperature
from evalkit.metrics.intervals import mean, proportion
from evalkit.metrics.scores import SMALLEST, Softmax, floats, logits
from evalkit.runs.run import Rows

GOALS = (0.8, 0.9, 0.95, 0.99, 0.999)
FIT_CELLS = 5_000_000  # a temperature is one number; this many validation scores fix it
FEWEST_TO_FIT = 50


def calibration(confidence: np.ndarray, correct: np.ndarray, bins: int = 15) -> Calibration:
    """Top-label calibration from (N,) confidences in 0..1 and whether each prediction was right."""
    reliability = Reliability.of(confidence, correct, bins)
    noise = reliability.noise()
    return Calibration(
        ece=reliability.ece,
        bin_count=bins,
        bins=_bins(reliability),
        noise=noise,
        miscalibrated=reliability.ece > noise + 1e-6,
        confidence=float(reliability.confidence.sum() / len(correct)),
        accuracy=float(reliability.correct.sum() / len(correct)),
    )


def _bins(reliability: Reliability) -> tuple[Bin, ...]:
    count = len(reliability.n)
    totals = zip(
        *(part.tolist() for part in (reliability.n, reliability.confidence, reliability.correct)), strict=True
    )
    return tuple(
        Bin(i / count, (i + 1) / count, n, confidence / n, proportion(correct, n))
        for i, (n, confidence, correct) in enumerate(totals)
        if n
    )


def temperature(validation: Rows, rows: Rows, facts: Facts, bins: int) -> Temperature | None:
    """Fit a temperature on `validation` and measure it on `rows`. None when there is too little to fit."""
    if (
        validation.scores is None
        or rows.scores is None
        or facts.kind is None
        or len(validation) < FEWEST_TO_FIT
    ):
        return None
    size = min(len(validation), max(FIT_CELLS // validation.scores.width, FEWEST_TO_FIT))
    sample = np.sort(np.random.default_rng(0).choice(len(validation), size, replace=False))
    value = fit_temperature(logits(validation.scores.take(sample), facts.kind), validation.target[sample])
    if value is None:
        return None
    scale = partial(_scaled, kind=facts.kind, temperature=value)
    blocks = rows.scores.sum(scale, facts.target, facts.predicted, description="Scaling")
    confidence, losses = map(np.concatenate, zip(*blocks, strict=True))
    after = Reliability.of(confidence, ~facts.loss, bins)
    return Temperature(value, validation.split or "", size, after.ece, mean(losses).value, _bins(after))


def _scaled(
    block: np.ndarray, target: np.ndarray, predicted: np.ndarray, kind: str, temperature: float
) -> list[tuple[np.ndarray, np.ndarray]]:
    softmax = Softmax(logits(block, kind) / temperature, block.argmax(axis=1))
    loss = -np.maximum(softmax.log_probability(target), float(np.log(SMALLEST)))
    return [(np.exp(softmax.log_probability(predicted)), loss)]


def coverage(confidence: np.ndarray, correct: np.ndarray) -> Coverage:
    """Accuracy among the most confident 1%, 2%, ... of rows. Rows of equal confidence stay together."""
    n = len(confidence)
    confidence = floats(confidence)
    every, wrong = np.sort(confidence), np.sort(confidence[~correct])
    cuts = np.unique(every[n * np.arange(100) // 100])[::-1]
    kept, mistakes = n - every.searchsorted(cuts), len(wrong) - wrong.searchsorted(cuts)
    points = tuple(
        CoveragePoint(cut, size / n, proportion(size - errors, size))
        for cut, size, errors in zip(cuts.tolist(), kept.tolist(), mistakes.tolist(), strict=True)
    )
    reached = {
        goal: point
        for goal in GOALS
        for point in points
        if point.accuracy.low >= goal > points[-1].accuracy.value
    }
    return Coverage(points, tuple(reached.items()))
