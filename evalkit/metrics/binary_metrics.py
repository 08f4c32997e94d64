"""With two classes, the metrics of the positive one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from evalkit.metrics.estimate import Estimate
from evalkit.metrics.label_metrics import F1, PRECISION, RECALL, SPECIFICITY
from evalkit.metrics.metric import Metric
from evalkit.metrics.rank_metrics import AUC, AVERAGE_PRECISION, ROC_AUC, positive_average, rank_metric
from evalkit.metrics.rank_metrics import PRECISION as RANKED_PRECISION
from evalkit.metrics.rows import PairedRows, RowTable


def _is_positive(rows: RowTable) -> np.ndarray:
    return rows.target == rows.positive


def _is_flagged(rows: RowTable) -> np.ndarray:
    return rows.predicted == rows.positive


def _of_positive(
    metric: Metric[list[Estimate]], paired: Callable[[PairedRows], Estimate | None]
) -> Metric[Estimate]:
    def compute(rows: RowTable) -> Estimate | None:
        per_class = None if rows.positive is None else metric.compute(rows)
        return per_class[rows.positive] if per_class and rows.positive is not None else None

    return Metric(
        metric.name, metric.title, metric.meaning, better=metric.better, compute=compute, paired=paired
    )


def _flagged_change(pair: PairedRows, among_positives: bool) -> Estimate:
    """The change in how many of the positives, or of the negatives, are called positive."""
    rows = np.flatnonzero(_is_positive(pair.base) == among_positives)
    if not len(rows):
        return Estimate(np.nan)
    base, new = pair.both(_is_flagged)
    return pair.sampling.take(rows).paired(base[rows], new[rows])


def _specificity_change(pair: PairedRows) -> Estimate:
    change = _flagged_change(pair, among_positives=False)
    return replace(change, value=0 - change.value, low=-change.high, high=-change.low)


def _hits_change(pair: PairedRows, truth_share: float) -> Estimate | None:
    """The change in hits over a blend of the positives and the rows flagged: precision, or F1 at a half."""
    positive, average = _is_positive(pair.base), pair.sampling.average
    values, influences, leverage = [], [], np.zeros(len(positive))
    for flagged in pair.both(_is_flagged):
        hits, whole = positive & flagged, truth_share * positive + (1 - truth_share) * flagged
        if not whole.any():
            return None
        values.append(average(hits) / average(whole))
        influences.append((hits - values[-1] * whole) / average(whole))
        leverage += whole / average(whole)
    return pair.sampling.change(values[1] - values[0], influences[1] - influences[0], leverage)


def _false_positive_rate(rows: RowTable) -> Estimate | None:
    found = _SPECIFICITY.compute(rows)
    return found and Estimate(1 - found.value, 1 - found.high, 1 - found.low)


_SPECIFICITY = _of_positive(SPECIFICITY, _specificity_change)
BINARY_METRICS = (
    _of_positive(PRECISION, lambda pair: _hits_change(pair, 0)),
    _of_positive(RECALL, lambda pair: _flagged_change(pair, among_positives=True)),
    _of_positive(F1, lambda pair: _hits_change(pair, 0.5)),
    _SPECIFICITY,
    Metric(
        "false_positive_rate",
        "False positive rate",
        "Of the negative rows, the share that raise a false alarm.",
        better="lower",
        compute=_false_positive_rate,
        paired=lambda pair: _flagged_change(pair, among_positives=False),
    ),
    rank_metric(ROC_AUC.name, ROC_AUC.title, ROC_AUC.meaning, positive_average, AUC),
    rank_metric(
        AVERAGE_PRECISION.name,
        AVERAGE_PRECISION.title,
        AVERAGE_PRECISION.meaning,
        positive_average,
        RANKED_PRECISION,
    ),
)
