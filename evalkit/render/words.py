"""The filters that templates write figures with. Metrics are given by name."""

from evalkit.analysis.recorded import written
from evalkit.errors import counted, listing
from evalkit.formatting import number, p_value, percent, precise, stretch
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.metric import Metric
from evalkit.runs.masking import masked
from evalkit.tasks import TASKS

# True of a stopped writer, a lost part and labels without a prediction. The notes and the ledger say which.
INCOMPLETE = "Not every row is known to have a prediction, and the figures cover only those that do."
SCORE_KINDS = {
    "probs": "probabilities",
    "logits": "logits",
    "ranking": "ranking scores, which are not probabilities",
}


def metric(name: str) -> Metric:
    """The metric of this name, in whichever task has it."""
    for task in TASKS.values():
        if name in task.all_metrics:
            return task.all_metrics[name]
    raise KeyError(f"there is no metric {name!r}")


def change_text(change: Estimate, name: str) -> tuple[str, str]:
    return metric(name).format_change(change)


def class_count(classes: tuple[str, ...]) -> str:
    return counted(len(classes), "class", "classes")


FILTERS = {
    **{
        one.__name__: one
        for one in (counted, listing, masked, number, p_value, percent, precise, stretch, written)
    },
    "thousands": "{:,}".format,
    "metric": metric,
    "title": lambda name: metric(name).title,
    "explain": lambda name: metric(name).meaning,
    "figure": lambda value, name: metric(name).format(value),
    "interval": lambda estimate, name: metric(name).format_interval(estimate),
    "class_count": class_count,
    "score_reading": SCORE_KINDS.get,
}
