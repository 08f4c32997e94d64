"""The metrics that need only true and predicted classes."""

from dataclasses import replace

import numpy as np

from evalkit.metrics.estimate import Estimate
from evalkit.metrics.metric import Metric
from evalkit.metrics.rows import RowTable
from evalkit.metrics.sampled_rates import class_rates, overall_rates, rate_changes


def _class_rate(name: str, title: str, meaning: str) -> Metric[list[Estimate]]:
    return Metric(name, title, meaning, better="higher", compute=lambda rows: rows.cached(class_rates)[name])


def _overall_rate(name: str, title: str, meaning: str) -> Metric[Estimate]:
    return Metric(
        name,
        title,
        meaning,
        better="higher",
        compute=lambda rows: rows.cached(overall_rates)[name],
        paired=lambda pair: pair.cached(rate_changes)[name],
    )


def average_of(metric: Metric, average: str) -> tuple[str, str, str]:
    """The name, title and meaning of the "macro" or "weighted" average of a per-class metric."""
    title = f"{average.title()} {metric.phrase}"
    weight = "the same" if average == "macro" else "by its size"
    return f"{average}_{metric.name}", title, f"{metric.title} averaged over classes, each counting {weight}."


def _no_answer_rate(rows: RowTable) -> Estimate | None:
    return rows.sampling.proportion(~rows.columns["answered"]) if "answered" in rows.columns else None


def _has_right_parent(rows: RowTable) -> np.ndarray:
    assert rows.hierarchy is not None
    parents = np.append(rows.hierarchy.parents, -1)  # for no answer
    return np.asarray(parents[rows.target] == parents[rows.predicted])


def _answered_accuracy(rows: RowTable) -> Estimate | None:
    if "answered" not in rows.columns:
        return None
    answered = rows.take(np.flatnonzero(rows.columns["answered"]))
    return answered.sampling.proportion(~answered.wrong)


PRECISION = _class_rate(
    "precision", "Precision", "Of the rows predicted as this class, the share that belong to it."
)
RECALL = _class_rate("recall", "Recall", "Of this class's rows, the share that the model finds.")
F1 = _class_rate("f1", "F1", "Precision and recall in one figure: their harmonic mean.")
IOU = _class_rate("iou", "IoU", "Rows both true and predicted, over rows that are either.")
SPECIFICITY = _class_rate(
    "specificity", "Specificity", "Of the other classes' rows, the share not given to this class."
)
CLASS_RATES = (
    PRECISION,
    RECALL,
    F1,
    _class_rate(
        "class_accuracy", "One-vs-rest accuracy", "How often “this class or not” is answered correctly."
    ),
    SPECIFICITY,
    IOU,
)

ACCURACY = replace(
    _overall_rate("accuracy", "Accuracy", "The share of rows predicted correctly."),
    paired=lambda pair: pair.change(lambda rows: ~rows.wrong),
)
ERROR_RATE = Metric(
    "error_rate",
    "Error rate",
    "The share of rows predicted wrongly.",
    better="lower",
    compute=lambda rows: rows.sampling.proportion(rows.wrong),
)
BALANCED_ACCURACY = _overall_rate(
    "balanced_accuracy", "Balanced accuracy", "Recall averaged over the classes that have rows."
)
_MCC = _overall_rate("mcc", "MCC", "Correlation of predictions with the truth: 0 is chance, 1 is perfect.")
_KAPPA = _overall_rate("kappa", "Cohen's kappa", "Agreement with the truth beyond chance: 1 is perfect.")
LABEL_METRICS = (
    ACCURACY,
    BALANCED_ACCURACY,
    *(_overall_rate(*average_of(metric, "macro")) for metric in (PRECISION, RECALL, F1, IOU)),
    # Weighted recall and the micro averages all equal the accuracy.
    *(_overall_rate(*average_of(metric, "weighted")) for metric in (PRECISION, F1)),
    *(replace(metric, bounds=(-1, 1), is_share=False) for metric in (_MCC, _KAPPA)),
    Metric(
        "superclass_accuracy",
        "Superclass accuracy",
        "The share of rows predicted as a class with the right parent.",
        better="higher",
        compute=lambda rows: rows.sampling.proportion(_has_right_parent(rows)) if rows.hierarchy else None,
        paired=lambda pair: pair.change(_has_right_parent),
    ),
    Metric(
        "no_answer_rate",
        "No answer",
        "The share of rows that the model left unanswered. They count as wrong.",
        better="lower",
        compute=_no_answer_rate,
        paired=lambda pair: pair.change(lambda rows: ~rows.columns["answered"]),
    ),
    Metric(
        "answered_accuracy",
        "Accuracy when answered",
        "The accuracy on the rows that have an answer.",
        better="higher",
        compute=_answered_accuracy,
    ),
)
