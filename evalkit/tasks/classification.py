"""Choosing one class for each row."""

import numpy as np

from evalkit.analysis.answers import ANSWERS
from evalkit.analysis.calibration import CALIBRATION, TEMPERATURE
from evalkit.analysis.classes import PER_CLASS
from evalkit.analysis.confusions import CELLS, GROUPS, MANY_CLASSES, PAIRS
from evalkit.analysis.coverage import COVERAGE
from evalkit.analysis.decisions import DECISION, choose_threshold
from evalkit.analysis.distances import OFFSETS
from evalkit.analysis.neighbours import NEIGHBOURS
from evalkit.analysis.parents import PARENTS
from evalkit.analysis.ranking import RANKING
from evalkit.analysis.robustness import ROBUSTNESS
from evalkit.analysis.saliency import SALIENCY
from evalkit.analysis.sampling.per_group import pool_classes
from evalkit.analysis.shortcuts import SHORTCUTS
from evalkit.analysis.suspects import SUSPECTS
from evalkit.metrics.binary_metrics import BINARY_METRICS
from evalkit.metrics.label_metrics import ACCURACY, BALANCED_ACCURACY, CLASS_RATES, ERROR_RATE, LABEL_METRICS
from evalkit.metrics.ordinal import ORDINAL_METRICS
from evalkit.metrics.rank_metrics import AVERAGE_PRECISION, ROC_AUC
from evalkit.metrics.rows import RowTable
from evalkit.metrics.sampled_rates import weighted_cells
from evalkit.metrics.score_metrics import SCORE_METRICS
from evalkit.tasks.class_rows import class_rows
from evalkit.tasks.common import COMMON_ANALYSES
from evalkit.tasks.task import Direction, Task, Wording


def _headline(rows: RowTable) -> tuple[str, ...]:
    if rows.positive is not None:
        return (
            "accuracy",
            "recall",
            "precision",
            "no_answer_rate",
            "f1",
            "average_precision",
            "roc_auc",
            "specificity",
        )
    ranked = "top_5_accuracy" if len(rows.classes) > MANY_CLASSES else "macro_roc_auc"
    own = ("no_answer_rate", "superclass_accuracy", "quadratic_kappa", "within_one", "mae")
    return "accuracy", *own, "macro_f1", "macro_precision", "macro_recall", ranked, "ece", "mcc"


def _level_metrics(rows: RowTable) -> tuple[str, ...]:
    if rows.positive is not None:
        return "recall", "precision", "false_positive_rate", "roc_auc", "accuracy"
    if rows.grades is not None:
        return "accuracy", "quadratic_kappa", "within_one", "mae"
    return "accuracy", "macro_recall", "macro_precision", "macro_roc_auc"


def _baseline(rows: RowTable) -> tuple[float, int]:
    support = rows.cached(weighted_cells).margins[1]
    return float(support.max() / support.sum()), int(support.argmax())


CLASSIFICATION = Task(
    name="classification",
    labels="classification",
    rows=class_rows,
    pool=pool_classes,
    choose_threshold=choose_threshold,
    metrics=(*LABEL_METRICS, *ORDINAL_METRICS, *BINARY_METRICS, *SCORE_METRICS),
    class_metrics=(*CLASS_RATES, ROC_AUC, AVERAGE_PRECISION),
    headline=_headline,
    card_metrics=("log_loss", "brier", "mcc", "macro_roc_auc", "macro_average_precision"),
    tested=ACCURACY,
    also_tested=(BALANCED_ACCURACY,),
    level_metrics=_level_metrics,
    error=ERROR_RATE,
    baseline=_baseline,
    analyses=(
        CELLS,
        PAIRS,
        GROUPS,
        OFFSETS,
        PARENTS,
        ANSWERS,
        PER_CLASS,
        RANKING,
        DECISION,
        COVERAGE,
        TEMPERATURE,
        CALIBRATION,
        SHORTCUTS,
        SALIENCY,
        NEIGHBOURS,
        ROBUSTNESS,
        SUSPECTS,
        *COMMON_ANALYSES,
    ),
    strata=lambda target: target,
    same_truth=np.equal,
    conflict_gap=lambda target: 0,
    format_label=lambda position, classes, error: classes[int(position)],
    orders=("far", "confident", "close", "loss"),
    wording=Wording(
        summary="{classes}",
        description="classification into {classes}",
        label="class",
        strata="classes",
        stratum="class",
        all_errors="All mistakes",
        figure="confidence",
        error="an error rate",
        error_share="Share of errors",
        baseline="scores",
        test="McNemar's mid-p test",
        fixed=Direction(
            "Fixed",
            "fixed",
            "Rows that only the new run gets right.",
            "What it fixed",
            "Rows that the base got wrong and the new run gets right.",
        ),
        broken=Direction(
            "Broken",
            "broken",
            "Rows that only the base gets right.",
            "What it broke",
            "Rows that the base got right and the new run gets wrong.",
        ),
    ),
)
