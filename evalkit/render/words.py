"""The filters that templates write figures with. Metrics are given by name."""

import re
from collections.abc import Sequence

from markupsafe import Markup

from evalkit.analysis.classes import ClassResult
from evalkit.analysis.recorded import written
from evalkit.analysis.results import Results
from evalkit.analysis.slices.units import readable, readable_metric
from evalkit.errors import counted, listing
from evalkit.formatting import number, p_value, percent, precise, stretch
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.metric import Metric
from evalkit.reading.columns.no_answer import NO_ANSWER
from evalkit.runs.masking import masked
from evalkit.tasks import TASKS
from evalkit.tasks.task import Task

# True of a stopped writer, a lost part and labels without a prediction. The notes and the ledger say which.
INCOMPLETE = "Not every row is known to have a prediction, and the figures cover only those that do."
SCORE_KINDS = {
    "probs": "probabilities",
    "logits": "logits",
    "ranking": "ranking scores, which are not probabilities",
}
_SHORT_NAME = 16  # characters
_RIGHT_TO_LEFT = r"\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_QUOTATION = rf"(?<=“)(?=[^“”]*[{_RIGHT_TO_LEFT}])[^“”]*(?=”)"
_WORDS = rf"[{_RIGHT_TO_LEFT}](?:[{_RIGHT_TO_LEFT} \d\u200c]*[{_RIGHT_TO_LEFT}])?"
_OTHER_DIRECTION = re.compile(f"({_QUOTATION}|{_WORDS})")


def isolated(sentence: str) -> Markup:
    """One of our sentences as HTML, in which a user's right-to-left words cannot reorder their neighbours."""
    parts = _OTHER_DIRECTION.split(sentence)
    return Markup().join(
        Markup("<bdi>{}</bdi>").format(part) if i % 2 else part for i, part in enumerate(parts)
    )


def breakable(name: str) -> str:
    """A long name as HTML that may wrap after each underscore or slash. HTML that is given stays as it is."""
    if len(name) <= _SHORT_NAME or isinstance(name, Markup):
        return name
    return Markup("<wbr>").join(re.split(r"(?<=[_/])", name))


def arrow(true: str, predicted: str) -> Markup:
    """``true → predicted`` as HTML, pointing that way in any script."""
    if not _OTHER_DIRECTION.search(true + predicted):
        return Markup("{} → {}").format(breakable(true), breakable(predicted))
    return Markup("<bdi>{}</bdi> → <bdi>{}</bdi>").format(true, predicted)


def metric(name: str) -> Metric:
    """The metric of this name, in whichever task has it."""
    for task in TASKS.values():
        if name in task.all_metrics:
            return task.all_metrics[name]
    raise KeyError(f"there is no metric {name!r}")


def change_text(change: Estimate, name: str) -> tuple[str, str]:
    return metric(name).format_change(change)


def gap_text(gap: Estimate, name: str, digits: int = 4) -> tuple[str, str]:
    """A gap between two values of a metric, and its interval: ``("48.4 points", "3.4 to 91.8")``."""
    one = metric(name)
    ends = (one.format(end, digits).removesuffix("%") for end in (gap.low, gap.high))
    interval = " to ".join(ends) if one.format_interval(gap) else ""
    return one.format(gap.value, digits).replace("%", " points"), interval


def true_classes(results: Results) -> Sequence[ClassResult]:
    """`per_class` without the entry for no answer, which is the last and is never a row's truth."""
    per_class: Sequence[ClassResult] = results.per_class
    return per_class[:-1] if NO_ANSWER in results.classes[-1:] else per_class


def class_noun(task: Task) -> tuple[str, str]:
    """The singular and the plural."""
    return ("label", "labels") if task.labels == "multilabel" else ("class", "classes")


def class_count(classes: Sequence[object], task: Task | None = None) -> str:
    noun = class_noun(task or TASKS["classification"])
    return counted(len(classes) - (NO_ANSWER in classes[-1:]), *noun)


FILTERS = {
    **{
        one.__name__: one
        for one in (
            arrow,
            breakable,
            class_count,
            class_noun,
            counted,
            gap_text,
            isolated,
            listing,
            masked,
            number,
            p_value,
            percent,
            precise,
            readable,
            readable_metric,
            stretch,
            true_classes,
            written,
        )
    },
    "thousands": "{:,}".format,
    "metric": metric,
    "title": lambda name: metric(name).title,
    "explain": lambda name: metric(name).meaning,
    "figure": lambda value, name: metric(name).format(value),
    "interval": lambda estimate, name: metric(name).format_interval(estimate),
    "score_reading": SCORE_KINDS.get,
}
