"""The filters that templates write figures with. Metrics are given by name."""

import re

from markupsafe import Markup

from evalkit.analysis.recorded import written
from evalkit.analysis.slices.units import readable, readable_metric
from evalkit.errors import counted, listing
from evalkit.formatting import number, p_value, percent, precise, stretch
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.metric import Metric
from evalkit.reading.columns.no_answer import NO_ANSWER
from evalkit.runs.masking import masked
from evalkit.tasks import TASKS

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


def class_count(classes: tuple[str, ...]) -> str:
    return counted(len(classes) - (NO_ANSWER in classes[-1:]), "class", "classes")


FILTERS = {
    **{
        one.__name__: one
        for one in (
            arrow,
            breakable,
            counted,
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
            written,
        )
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
