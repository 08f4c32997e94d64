"""A metric as one value: what it is called, how it is computed, compared and written."""

import math
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from evalkit.formatting import number, percent, signed
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.rows import PairedRows, RowTable

_SURNAMES = ("Brier", "Cohen's", "Hamming")


@dataclass(frozen=True)
class Metric[Value]:
    """`compute` gives an `Estimate`, or one for each class; or None when the rows lack what it needs.

    `paired` gives the change between two models. Without it, the change is shown but not tested.

    >>> hits = Metric("hits", "Hits", "The share of rows that are right.", better="higher",
    ...               compute=lambda rows: rows.sampling.proportion(~rows.wrong))
    >>> hits.format(0.92)
    '92.0%'
    """

    name: str  # in JSON, and for --min and --max
    title: str
    meaning: str
    _: KW_ONLY
    better: Literal["higher", "lower", "nearer 0"]
    compute: Callable[[RowTable], Value | None]
    paired: Callable[[PairedRows], Estimate | None] | None = None
    bounds: tuple[float, float] = (0, 1)
    is_share: bool = True  # written as a percentage

    @property
    def phrase(self) -> str:
        """The title as it is written inside a sentence."""
        first = self.title.split()[0]
        is_plain_word = first[1:].islower() and first not in _SURNAMES
        return self.title[0].lower() + self.title[1:] if is_plain_word else self.title

    def badness(self, value: float) -> float:
        """A number that is lower for a better value."""
        return {"higher": -value, "lower": value, "nearer 0": abs(value)}[self.better]

    def format(self, value: float, digits: int = 4) -> str:
        """A value as text, "n/a" when undefined. `digits` are significant ones, and a share has one decimal."""
        return percent(value) if self.is_share else number(value, digits)

    def format_interval(self, estimate: Estimate) -> str:
        """``"91.5% to 92.5%"``, or "" when there is no interval."""
        return _interval(estimate, self.format)

    def format_change(self, change: Estimate) -> tuple[str, str]:
        """A change and its interval: ``("+2.09 points", "+1.56 to +2.63")``."""
        unit = " points" if self.is_share and math.isfinite(change.value) else ""
        interval = _interval(change, lambda bound: signed(bound, self.is_share))
        return signed(change.value, self.is_share) + unit, interval


def _interval(estimate: Estimate, write: Callable[[float], str]) -> str:
    if math.isnan(estimate.low) or math.isnan(estimate.high):
        return ""
    return f"{write(estimate.low)} to {write(estimate.high)}"


def mean_error(name: str, title: str, meaning: str, column: str) -> Metric[Estimate]:
    """The mean of a column of errors from 0 up, for the tables that have that column."""

    def compute(rows: RowTable) -> Estimate | None:
        return rows.sampling.mean(rows.columns[column], floor=0) if column in rows.columns else None

    return Metric(
        name,
        title,
        meaning,
        better="lower",
        bounds=(0, math.inf),
        is_share=False,
        compute=compute,
        paired=lambda pair: pair.change(lambda rows: rows.columns[column], floor=0),
    )


def measure[Value](metrics: Iterable[Metric[Value]], rows: RowTable) -> dict[str, Value]:
    """The values of those `metrics` that the rows can give, by name."""
    values = {metric.name: metric.compute(rows) for metric in metrics}
    return {name: value for name, value in values.items() if value is not None}
