"""What each metric is called, what it means, and how figures are written. Every output uses these."""

import math
import re
from functools import cache
from typing import NamedTuple

from evalkit.analysis.phrases import number, p_value, percent, precise, stretch
from evalkit.analysis.recorded import written
from evalkit.analysis.results import Results
from evalkit.errors import counted
from evalkit.metrics.intervals import Estimate
from evalkit.runs.ledger import Ledger

__all__ = [
    "explain",
    "figure",
    "headline",
    "interval",
    "number",
    "p_value",
    "percent",
    "precise",
    "row_account",
    "score_reading",
    "stretch",
    "title",
    "written",
]

# True of a stopped writer, a lost part and labels without a prediction. The notes and the ledger say which.
INCOMPLETE = "Not every row is known to have a prediction, and the figures cover only those that do."
SCORE_KINDS = {
    "probs": "probabilities",
    "logits": "logits",
    "ranking": "ranking scores, which are not probabilities",
}


class Term(NamedTuple):
    title: str
    meaning: str
    is_share: bool = True  # written as a percentage


TERMS = {
    "accuracy": Term("Accuracy", "The share of rows predicted correctly."),
    "balanced_accuracy": Term("Balanced accuracy", "Recall averaged over the classes that have rows."),
    "no_answer_rate": Term("No-answer rate", "The share of rows with no answer, which count as wrong."),
    "answered_accuracy": Term("Accuracy when answered", "Accuracy on the rows that have an answer."),
    "precision": Term("Precision", "Of the rows predicted as this class, the share that belong to it."),
    "recall": Term("Recall", "Of this class's rows, the share that the model finds."),
    "f1": Term("F1", "Precision and recall in one figure: their harmonic mean."),
    "specificity": Term("Specificity", "Of the other classes' rows, the share not given to this class."),
    "iou": Term("IoU", "Rows both true and predicted, over rows that are either."),
    "class_accuracy": Term("One-vs-rest accuracy", "How often “this class or not” is answered correctly."),
    "roc_auc": Term("ROC AUC", "The chance that a row of this class outscores a row of another.", False),
    "average_precision": Term("Average precision", "Precision averaged over every level of recall.", False),
    "mcc": Term("MCC", "Correlation of predictions with the truth: 0 is chance, 1 is perfect.", False),
    "kappa": Term("Cohen's kappa", "Agreement with the truth beyond chance: 1 is perfect.", False),
    "ece": Term(
        "Calibration error", "ECE: the average gap between confidence and accuracy. Lower is better."
    ),
    "log_loss": Term("Log loss", "Surprise at the true class, which punishes confident mistakes.", False),
    "brier": Term("Brier score", "The squared error of the probabilities. Lower is better.", False),
    "mse": Term("MSE", "The mean squared error.", False),
    "rmse": Term("RMSE", "The typical error in the target's units, with large ones weighing more.", False),
    "mae": Term("MAE", "The average distance from the true value.", False),
    "r2": Term("R²", "The share of variance explained: 0 matches guessing the mean, 1 is perfect.", False),
    "bias": Term("Bias", "The average of predicted minus true.", False),
}
AVERAGES = {
    "macro": "{} averaged over classes, each counting the same.",
    "weighted": "{} averaged over classes, each counting by its size.",
    "micro": "{} with the counts of all classes pooled.",
}


@cache
def term(metric: str) -> Term:
    average, _, rest = metric.partition("_")
    if average in AVERAGES and rest in TERMS:
        base = TERMS[rest]
        name = base.title.lower() if base.title[1:].isalpha() and base.title[1:].islower() else base.title
        name = name.replace("Average", "average")
        return Term(f"{average.title()} {name}", AVERAGES[average].format(base.title), base.is_share)
    if top := re.fullmatch(r"top_(\d+)_accuracy", metric):
        return Term(f"Top-{top[1]} accuracy", f"How often the true class is among the {top[1]} best scored.")
    return TERMS[metric]


def title(metric: str) -> str:
    return term(metric).title


def explain(metric: str) -> str:
    return term(metric).meaning


def figure(value: float, metric: str) -> str:
    """A metric's value: a percentage for shares, a number otherwise, and "n/a" when undefined."""
    return percent(value) if term(metric).is_share else number(value)


def interval(estimate: Estimate, metric: str) -> str:
    """``"91.5% to 92.5%"``, or "" when there is no interval."""
    if math.isnan(estimate.low) or math.isnan(estimate.high):
        return ""
    return f"{figure(estimate.low, metric)} to {figure(estimate.high, metric)}"


def row_account(ledger: Ledger) -> str:
    """``"Scored 90 of the 100 rows read. Set aside: 10 rows without a label."``, or "" when all were scored."""
    if not ledger.set_aside:
        return ""
    reasons = "; ".join(f"{counted(entry.count, 'row')} {entry.reason}" for entry in ledger.set_aside)
    return f"Scored {ledger.scored:,} of the {ledger.read:,} rows read. Set aside: {reasons}."


def score_reading(kind: str) -> str:
    """What scores of this `score_kind` were read as."""
    return SCORE_KINDS[kind]


def headline(results: Results) -> list[str]:
    """The metrics that outputs lead with: six at most."""
    if results.task == "regression":
        return ["rmse", "mae", "mse", "r2", "bias"]
    ranked = "top_5_accuracy" if len(results.classes) > 30 else "macro_roc_auc"
    wanted = ["accuracy", "macro_f1", "macro_precision", "macro_recall", ranked, "ece", "mcc"]
    return [metric for metric in wanted if metric in results.metrics][:6]
