"""What a logger's reader sees, whatever the task: figures by name, and their text."""

import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from html import escape
from typing import ClassVar

import numpy as np

from evalkit.formatting import amount, fixed
from evalkit.metrics.classes import Label, distinct_names
from evalkit.metrics.estimate import Estimate
from evalkit.text import table
lazy from evalkit.metrics.rank_sketch import RankSketch

type Bounded = tuple[np.ndarray, np.ndarray, np.ndarray]  # a value for each class, and its 95% bounds

RANKED = ("roc_auc", "average_precision")
_SCORE_HEADLINE = ("top_5_accuracy", "log_loss", "ece", "macro_roc_auc", "macro_average_precision")


class Figures(ABC):
    """One moment's figures. Each group of them is worked out when it is first asked for."""

    headline: ClassVar[tuple[str, ...]]
    shown_as: ClassVar[str]  # words for the classes that a table picks

    def __init__(
        self, labels: Sequence[Label], n: int | float, support: np.ndarray, sketch: RankSketch | None
    ) -> None:
        self.labels, self.n, self.support, self.sketch = labels, n, support, sketch

    @property
    @abstractmethod
    def averages(self) -> dict[str, float]:
        """The overall figures that counts give, without the cost of their intervals."""

    @property
    @abstractmethod
    def estimates(self) -> dict[str, Estimate]:
        """The same with intervals."""

    @property
    @abstractmethod
    def rates(self) -> dict[str, Bounded]:
        """The figures for each class that counts give."""

    @property
    def class_values(self) -> dict[str, np.ndarray]:
        """The same without their bounds."""
        return {name: values for name, (values, _, _) in self.rates.items()}

    @abstractmethod
    def shown(self) -> Sequence[int]:
        """The positions of the classes to print."""

    @property
    def scored(self) -> dict[str, Estimate]:
        """The overall figures that scores give without being ranked."""
        return {}

    @cached_property
    def ranked(self) -> dict[str, np.ndarray]:
        """Each class's AUC and average precision; nothing without scores."""
        return {} if self.sketch is None else dict(zip(RANKED, self.sketch.per_class(), strict=True))

    @cached_property
    def ranked_averages(self) -> dict[str, float]:
        """Their means over the classes for which they are defined."""
        defined = {name: values[~np.isnan(values)] for name, values in self.ranked.items()}
        return {f"macro_{name}": float(own.mean()) if len(own) else math.nan for name, own in defined.items()}

    @property
    def overall(self) -> dict[str, Estimate]:
        ranked = {name: Estimate(value) for name, value in self.ranked_averages.items()}
        return self.estimates | self.scored | ranked

    @property
    def per_class(self) -> dict[str, Bounded]:
        unbounded = np.full(len(self.labels), np.nan)
        return self.rates | {name: (values, unbounded, unbounded) for name, values in self.ranked.items()}

    @cached_property
    def names(self) -> list[str]:
        return distinct_names(self.labels)

    @cached_property
    def keys(self) -> list[str]:
        """Distinct names of letters, digits, ``_`` and ``-`` alone, which experiment trackers all accept."""
        keys = [re.sub(r"[^\w-]+", "_", str(label))[:100] or "_" for label in self.labels]
        times = Counter(keys)
        return [f"{key}.{i}" if times[key] > 1 else key for i, key in enumerate(keys)]

    def text(self) -> str:
        """The per-class table and the headline figures, in aligned columns."""
        if not self.n:
            return "No rows logged."
        shown, per_class = self.shown(), self.per_class
        columns = ("precision", "recall", "f1", *self.ranked)
        rows = [["class", *columns, "support"]]
        for i in shown:
            figures = [fixed(per_class[column][0][i]) for column in columns]
            rows.append([self.names[i], *figures, amount(self.support[i])])
        lines = [table(rows)]
        if len(shown) < len(self.labels):
            lines.append(
                f"The {len(shown)} {self.shown_as} of {len(self.labels):,} classes; to_frame() has them all."
            )
        return "\n".join([*lines, "", self.headline_text()])

    def headline_text(self) -> str:
        size = "total weight" if isinstance(self.n, float) else "n"
        rows, overall = [[f"{size} = {amount(self.n)}", "value", "95% interval"]], self.overall
        for name in filter(overall.__contains__, (*self.headline, *_SCORE_HEADLINE)):
            value, low, high = overall[name].value, overall[name].low, overall[name].high
            rows.append([name, fixed(value), "n/a" if math.isnan(low) else f"{fixed(low)} to {fixed(high)}"])
        return table(rows)

    def html(self) -> str:
        return without_formulas(f"<pre>{escape(self.text())}</pre>")


def without_formulas(html: str) -> str:
    """The classes keep MathJax from reading a name such as $5_to_$10 as a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
