"""Can the model's confidence be trusted? Reliability, and temperature scaling."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from evalkit.analysis.base import Analysis, Finding, Section, Skipped, as_columns, no_keys
from evalkit.analysis.context import Context
from evalkit.analysis.coverage import coverage
from evalkit.analysis.sampling.weights import read_weights
from evalkit.formatting import percent
from evalkit.metrics.calibration import BinnedGaps, fit_temperature
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.score_metrics import binned_gaps
from evalkit.metrics.scores import SMALLEST, Softmax, logits

__all__ = ["CALIBRATION", "TEMPERATURE", "Bin", "Calibration", "Temperature", "calibration", "coverage"]

FIT_CELLS = 5_000_000  # a temperature is one number; this many validation scores fix it
FEWEST_TO_FIT = 50
ONLY_RANKED = "Needs probabilities or logits; these scores only rank the classes."


@dataclass(frozen=True)
class Bin:
    low: float
    high: float
    n: int  # empty bins are left out
    confidence: float
    accuracy: Estimate


@dataclass(frozen=True)
class Temperature:
    value: float
    split: str  # where it was fitted
    n: int  # on how many rows
    ece: float  # on the reported split, after scaling
    log_loss: float
    bins: tuple[Bin, ...]


@dataclass(frozen=True)
class Calibration:
    ece: float
    bin_count: int
    bins: tuple[Bin, ...]
    noise: float  # a calibrated model with these confidences stays under this ECE 95% of the time
    miscalibrated: bool
    confidence: float  # the mean
    accuracy: float
    temperature: Temperature | None = None


def calibration(confidence: np.ndarray, correct: np.ndarray, bins: int = 15) -> Calibration:
    """Top-label calibration from (N,) confidences in 0..1 and whether each prediction was right.

    >>> round(calibration(np.array([0.92, 1.0]), np.array([True, False]), bins=10).ece, 2)
    0.46
    """
    return _calibration(BinnedGaps(confidence, correct, bins))


def _calibration(gaps: BinnedGaps) -> Calibration:
    totals, noise = gaps.totals, gaps.noise()
    return Calibration(
        ece=totals.ece,
        bin_count=gaps.bins,
        bins=_bins(gaps),
        noise=noise,
        miscalibrated=totals.ece > noise + 1e-6,
        confidence=float(totals.confidence.sum() / totals.n.sum()),
        accuracy=float(totals.correct.sum() / totals.n.sum()),
    )


def _bins(gaps: BinnedGaps) -> tuple[Bin, ...]:
    count, totals = gaps.bins, gaps.totals
    sizes, accuracies = (
        np.bincount(gaps.index).tolist(),
        gaps.sampling.shares(gaps.correct, gaps.index, count),
    )
    return tuple(
        Bin(i / count, (i + 1) / count, n, float(totals.confidence[i] / totals.n[i]), accuracies[i])
        for i, n in enumerate(sizes)
        if n
    )


def _run(context: Context) -> Calibration | Skipped:
    gaps = context.rows.cached(binned_gaps)
    if gaps is None:
        return Skipped(
            "Calibration", ONLY_RANKED if context.rows.scores else "Needs a confidence column, or scores."
        )
    return replace(_calibration(gaps), temperature=context.results.temperature)


def _run_temperature(context: Context) -> Temperature | Skipped | None:
    """Fit a temperature on the validation split, and measure it on the reported one."""
    rows, validation = context.rows, context.run.validation
    if rows.cached(binned_gaps) is None:
        return None
    skipped = Skipped(
        "Temperature scaling",
        "Needs scores for this split and for a separate validation split with 50 rows and some errors.",
    )
    if rows.scores is None or context.run.rows.is_training:
        return skipped
    if validation is None or validation.scores is None or len(validation) < FEWEST_TO_FIT:
        return skipped
    kind = rows.scores.keys.kind
    size = min(len(validation), max(FIT_CELLS // validation.scores.width, FEWEST_TO_FIT))
    sample = np.sort(np.random.default_rng(0).choice(len(validation), size, replace=False))
    weights = read_weights(validation, context.design.weight)
    weights = None if weights is None else weights[sample]
    value = fit_temperature(logits(validation.scores.take(sample), kind), validation.target[sample], weights)
    if value is None:
        return skipped
    scale = partial(_scaled, kind=kind, temperature=value)
    blocks = rows.scores.matrix.sum(scale, rows.target, rows.predicted, description="Scaling")
    confidence, losses = map(np.concatenate, zip(*blocks, strict=True))
    after = BinnedGaps(confidence, ~rows.wrong, rows.bins, rows.sampling)
    log_loss = rows.sampling.average(losses)
    return Temperature(value, validation.split or "", size, after.totals.ece, log_loss, _bins(after))


def _scaled(
    block: np.ndarray, target: np.ndarray, predicted: np.ndarray, kind: str, temperature: float
) -> list[tuple[np.ndarray, np.ndarray]]:
    softmax = Softmax(logits(block, kind) / temperature, block.argmax(axis=1))
    loss = -np.maximum(softmax.log_probability(target), float(np.log(SMALLEST)))
    return [(np.exp(softmax.log_probability(predicted)), loss)]


def _findings(found: Calibration, context: Context) -> Iterator[Finding]:
    if not found.miscalibrated or found.ece < 0.01:
        return
    gap = found.confidence - found.accuracy
    if abs(gap) > found.ece / 2:
        text = (
            f"The model is {'over' if gap > 0 else 'under'}confident: it averages "
            f"{percent(found.confidence)} confidence and is right {percent(found.accuracy)} of the time"
        )
    else:
        text = f"The model's confidence is off by {percent(found.ece)} on average, in both directions"
    fitted = found.temperature
    if fitted and fitted.ece < 0.8 * found.ece:
        text += (
            f"; a temperature of {fitted.value:.2f} cuts its calibration error from "
            f"{percent(found.ece)} to {percent(fitted.ece)}"
        )
    # Margins on about the scale of logits look just like an underconfident model.
    if gap >= 0 or context.rows.score_kind != "logits" or context.run.score_kind:
        yield Finding("miscalibrated", text + ".", "calibration", priority=90)


TEMPERATURE = Analysis("temperature", _run_temperature, to_json=no_keys)
CALIBRATION = Analysis(
    "calibration",
    _run,
    section=Section("calibration", "Calibration"),
    findings=_findings,
    tables={"calibration": lambda found, _: as_columns(found.bins, Bin)},
    is_cheap=True,
)
