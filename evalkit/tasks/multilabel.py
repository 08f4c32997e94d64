"""Giving each row any number of labels."""

from dataclasses import replace

import numpy as np

from evalkit.analysis.multilabel import LABEL_ANALYSES
from evalkit.analysis.multilabel.thresholds import choose_thresholds
from evalkit.analysis.sampling.per_group import Pooling
from evalkit.metrics.label_sets import LabelSets, set_text, size_classes
from evalkit.metrics.multilabel_metrics import (
    DECISION_METRICS,
    LABEL_RATES,
    MACRO_F1,
    MICRO_F1,
    WRONG_LABELS,
    label_outcomes,
)
from evalkit.metrics.multilabel_ranking import AVERAGE_PRECISION, RANKING_METRICS, ROC_AUC
from evalkit.metrics.rows import RowTable
from evalkit.runs.blocks import Matrix
from evalkit.runs.run import Rows, Run
from evalkit.tasks.common import COMMON_ANALYSES
from evalkit.tasks.multilabel_rows import multilabel_rows
from evalkit.tasks.task import Direction, Task, Wording

HEADLINE = (
    *("micro_f1", "macro_f1", "macro_roc_auc", "macro_average_precision"),
    *("micro_precision", "micro_recall", "subset_accuracy", "hamming_loss"),
)


def _baseline(rows: RowTable) -> tuple[float, None]:
    """The best micro F1 of giving every row the same labels, which are the commonest few."""
    totals = rows.cached(label_outcomes).by_label
    order = np.argsort(-totals.support / np.maximum(totals.known, 1e-300))
    return float(
        np.max(2 * totals.support[order].cumsum() / (totals.known[order].cumsum() + totals.support.sum()))
    ), None


def _pool(_: Run, rows: Rows, pooling: Pooling) -> Rows:
    """A group has the labels that its mean scores give, or else those that most of its rows are given."""
    pooled = replace(rows.subset(pooling.first), predicted=None)
    assert rows.label_sets is not None and pooled.label_sets is not None
    given = rows.label_sets.predicted
    if given is not None:
        cells, places = np.unique(pooling.codes[given.rows] * given.width + given.labels, return_inverse=True)
        won = cells[np.bincount(places, pooling.weights[given.rows]) > 0.5 + 1e-9]
        groups, labels = np.divmod(won, given.width)
        given = LabelSets.of_pairs(groups, labels, len(pooled), given.width) - pooled.label_sets.unknown
    scores = rows.scores and Matrix.of(pooling.mean_scores(rows.scores))
    return replace(pooled, scores=scores, label_sets=replace(pooled.label_sets, predicted=given))


MULTILABEL = Task(
    name="multilabel",
    labels="multilabel",
    rows=multilabel_rows,
    pool=_pool,
    choose_threshold=choose_thresholds,
    metrics=(*DECISION_METRICS, *RANKING_METRICS),
    class_metrics=(*LABEL_RATES, ROC_AUC, AVERAGE_PRECISION),
    headline=lambda _: HEADLINE,
    card_metrics=("sample_f1", "subset_accuracy", "hamming_loss", "micro_roc_auc", "micro_average_precision"),
    tested=MICRO_F1,
    also_tested=(MACRO_F1,),
    level_metrics=lambda _: ("micro_f1", "micro_recall", "micro_precision", "macro_roc_auc"),
    error=WRONG_LABELS,
    baseline=_baseline,
    analyses=(*LABEL_ANALYSES, *COMMON_ANALYSES),
    strata=size_classes,
    same_truth=np.equal,
    conflict_gap=lambda target: 0,
    format_label=lambda positions, classes, error: set_text(positions, classes),
    orders=("labels", "missed", "extra"),
    wording=Wording(
        summary="multi-label, {classes}",
        description="multi-label classification with {classes}",
        label="labels",
        strata="label counts",
        stratum="label",
        all_errors="All mistakes",
        figure="wrong labels",
        error="a mean number of wrong labels",
        error_share="Share of wrong labels",
        baseline="scores",
        constant="the commonest labels",
        test="a paired t-test on each row's influence",
        fixed=Direction(
            "Improved",
            "improved",
            "Rows on which the new run has fewer wrong labels.",
            "What it improved",
            "Rows on which the new run has fewer wrong labels, the largest gains first.",
        ),
        broken=Direction(
            "Worsened",
            "worsened",
            "Rows on which the new run has more wrong labels.",
            "What it worsened",
            "Rows on which the new run has more wrong labels, the largest losses first.",
        ),
    ),
)
