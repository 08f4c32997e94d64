"""The metrics that need a score for each class, or a confidence."""

import math
from functools import partial

import numpy as np

from evalkit.metrics.calibration import Reliability
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.label_metrics import average_of
from evalkit.metrics.metric import Metric, mean_error
from evalkit.metrics.paired_auc import delong_components
from evalkit.metrics.ranking import OneVsRest, Positives, one_vs_rest
from evalkit.metrics.rows import PairedRows, RowTable

AUC_BLOCK = 1 << 22  # scores; each block is a Python loop over the classes
AUC_ROWS, AUC_SCORES = 1_000_000, 100_000_000  # past either, a change's interval is not worth another pass


def class_rankings(rows: RowTable) -> list[OneVsRest]:
    """Each class against the rest; none without scores. Ask for it through `rows.cached`."""
    if rows.scores is None:
        return []
    return one_vs_rest(rows.scores.matrix, rows.target, rows.columns["_key"], rows.scores.keys)


def reliability(rows: RowTable) -> Reliability | None:
    """The rows in bins of confidence; None without one that is a probability. Ask through `rows.cached`."""
    if "confidence" not in rows.columns or rows.score_kind == "ranking":
        return None
    return Reliability.of(rows.columns["confidence"], ~rows.wrong, rows.bins)


def _class_aucs(rows: RowTable) -> list[Estimate] | None:
    return [rows.sampling.auc(one) for one in rows.cached(class_rankings)] or None


def _class_average_precisions(rows: RowTable) -> list[Estimate] | None:
    return [Estimate(one.average_precision()) for one in rows.cached(class_rankings)] or None


def _macro(per_class: list[Estimate] | None) -> Estimate | None:
    """The mean over the classes for which a figure is defined."""
    if per_class is None:
        return None
    defined = [estimate.value for estimate in per_class if not math.isnan(estimate.value)]
    return Estimate(math.fsum(defined) / len(defined) if defined else math.nan)


def _macro_auc(rows: RowTable) -> Estimate | None:
    aucs = rows.cached(_class_aucs)
    # Two classes that share one score have one AUC, so its interval is the average's too.
    if (
        aucs
        and rows.scores
        and len(aucs) == 2
        and (rows.scores.keys.mirror is not None or rows.score_kind == "logits")
    ):
        return aucs[1]
    return _macro(aucs)


def _auc_shortfalls(rows: RowTable) -> np.ndarray:
    """Each row's part in what the classes' AUCs fall short of 1."""
    assert rows.scores is not None
    matrix, key = rows.scores.matrix, rows.columns["_key"]
    positives = Positives.of(key, rows.target, matrix.width)
    count = partial(delong_components, positives=positives, keys=rows.scores.keys)
    return matrix.sum(count, rows.target, description="Pairing ranks", cells=AUC_BLOCK).per_row(
        key, rows.target
    )


def _macro_auc_change(pair: PairedRows) -> Estimate | None:
    base, new = _macro_auc(pair.base), _macro_auc(pair.new)
    target = pair.base.target
    if not (base and new and np.ptp(target)) or len(target) > min(AUC_ROWS, AUC_SCORES // len(pair.classes)):
        return None
    shortfalls = pair.both(lambda rows: rows.cached(_auc_shortfalls))
    return pair.sampling.auc_change(new.value - base.value, target, *shortfalls)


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
    """It is biased upwards, so no interval around it is sound."""
    bins = rows.cached(reliability)
    return None if bins is None else Estimate(bins.ece)


ROC_AUC = Metric(
    "roc_auc",
    "ROC AUC",
    "The chance that a row of this class outscores a row of another.",
    better="higher",
    is_share=False,
    compute=lambda rows: rows.cached(_class_aucs),
)
AVERAGE_PRECISION = Metric(
    "average_precision",
    "Average precision",
    "Precision averaged over every level of recall.",
    better="higher",
    is_share=False,
    compute=lambda rows: rows.cached(_class_average_precisions),
)
SCORE_METRICS = (
    *map(_top_k, (2, 3, 5)),
    Metric(
        *average_of(ROC_AUC, "macro"),
        better="higher",
        is_share=False,
        compute=_macro_auc,
        paired=_macro_auc_change,
    ),
    Metric(
        *average_of(AVERAGE_PRECISION, "macro"),
        better="higher",
        is_share=False,
        compute=lambda rows: _macro(AVERAGE_PRECISION.compute(rows)),
    ),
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
    ),
)
