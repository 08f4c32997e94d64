"""Choosing one class for each row."""

import math

import numpy as np

from evalkit.analysis.calibration import CALIBRATION, TEMPERATURE
from evalkit.analysis.classes import PER_CLASS
from evalkit.analysis.confusions import CELLS, GROUPS, MANY_CLASSES, PAIRS
from evalkit.analysis.coverage import COVERAGE
from evalkit.analysis.ranking import RANKING
from evalkit.analysis.suspects import SUSPECTS
from evalkit.metrics.label_metrics import ACCURACY, CLASS_RATES, ERROR_RATE, LABEL_METRICS, confusion_cells
from evalkit.metrics.rows import RowTable
from evalkit.metrics.score_metrics import AVERAGE_PRECISION, ROC_AUC, SCORE_METRICS
from evalkit.tasks.class_rows import class_rows
from evalkit.tasks.common import COMMON_ANALYSES
from evalkit.tasks.task import Direction, Task, Wording


def _headline(rows: RowTable) -> tuple[str, ...]:
    ranked = "top_5_accuracy" if len(rows.classes) > MANY_CLASSES else "macro_roc_auc"
    return "accuracy", "no_answer_rate", "macro_f1", "macro_precision", "macro_recall", ranked, "ece", "mcc"


def _baseline(rows: RowTable) -> tuple[float, int]:
    support = rows.cached(confusion_cells).margins[1]
    return float(support.max() / len(rows)), int(support.argmax())


CLASSIFICATION = Task(
    name="classification",
    labels="classification",
    rows=class_rows,
    metrics=(*LABEL_METRICS, *SCORE_METRICS),
    class_metrics=(*CLASS_RATES, ROC_AUC, AVERAGE_PRECISION),
    headline=_headline,
    card_metrics=("log_loss", "brier", "mcc", "macro_roc_auc", "macro_average_precision"),
    tested=ACCURACY,
    error=ERROR_RATE,
    baseline=_baseline,
    analyses=(
        CELLS,
        PAIRS,
        GROUPS,
        PER_CLASS,
        RANKING,
        COVERAGE,
        TEMPERATURE,
        CALIBRATION,
        SUSPECTS,
        *COMMON_ANALYSES,
    ),
    strata=lambda target: target,
    same_truth=np.equal,
    conflict_gap=lambda target: 0,
    format_label=lambda position, classes, error: classes[int(position)],
    orders={
        "confident": lambda example: -example.confidence,
        "close": lambda example: example.confidence if math.isnan(example.margin) else example.margin,
        "loss": lambda example: -example.loss,
    },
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
