"""The metrics that need a score for each class, or a confidence."""

import numpy as np

from evalkit.metrics.calibration import BinnedGaps, ece_change
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.metric import Metric, mean_error
from evalkit.metrics.rank_metrics import MACRO_RANK_METRICS
from evalkit.metrics.rows import PairedRows, RowTable


def binned_gaps(rows: RowTable) -> BinnedGaps | None:
    """The rows in bins of confidence; None without one that is a probability. Ask through `rows.cached`."""
    if "confidence" not in rows.columns or rows.score_kind == "ranking":
        return None
    return BinnedGaps(rows.columns["confidence"], ~rows.wrong, rows.bins, rows.sampling)


def _top_k(k: int) -> Metric[Estimate]:
    def hits(rows: RowTable) -> np.ndarray:
        return rows.columns["rank"] < k

    def compute(rows: RowTable) -> Estimate | None:
        return rows.sampling.proportion(hits(rows)) if rows.scores and k < len(rows.classes) else None

    return Metric(
        f"top_{k}_accuracy",
        f"Top-{k} accuracy",
        f"How often the true class is among the {k} best scored.",
        better="higher",
        compute=compute,
        paired=lambda pair: pair.change(hits),
    )


def _ece(rows: RowTable) -> Estimate | None:
    gaps = rows.cached(binned_gaps)
    return gaps.ece() if gaps else None


def _ece_change(pair: PairedRows) -> Estimate:
    confidence, correct = (
        pair.both(lambda rows: rows.columns["confidence"]),
        pair.both(lambda rows: ~rows.wrong),
    )
    base, new = (
        BinnedGaps(*one, pair.base.bins, pair.sampling) for one in zip(confidence, correct, strict=True)
    )
    return ece_change(base, new)


SCORE_METRICS = (
    *map(_top_k, (2, 3, 5)),
    *MACRO_RANK_METRICS,
    mean_error(
        "log_loss", "Log loss", "Surprise at the true class, which punishes confident mistakes.", "log_loss"
    ),
    mean_error("brier", "Brier score", "The squared error of the probabilities. Lower is better.", "brier"),
    Metric(
        "ece",
        "Calibration error",
        "ECE: the average gap between confidence and accuracy. Lower is better.",
        better="lower",
        compute=_ece,
        paired=_ece_change,
    ),
)
