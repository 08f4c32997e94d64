"""Several columns claim one role: they repeat each other, one plainly is something else, or the user says."""

from typing import NamedTuple

import numpy as np

from evalkit.errors import Advice, InputError, listing
from evalkit.reading import headers
from evalkit.reading.columns import labels
from evalkit.reading.headers import Rank
from evalkit.reading.tables.table import Table


class LabelChoice(NamedTuple):
    chosen: str  # the column to read
    twins: list[str]  # it, and the columns that say the same
    rivals: list[str]  # those that could as well have the role


def ambiguity_error(names: list[str], what: str, advice: list[Advice] | str) -> InputError:
    return InputError(t"{listing(names, most=12)} could each be {what}. Choose with {advice}.")


def best_claims(names: list[str]) -> list[str]:
    """Those whose claim is as good as any. The run format's names are no better than other plain ones."""
    best = min(map(headers.rank, names), default=Rank.PLAIN)
    return [name for name in names if headers.rank(name) <= max(best, Rank.PLAIN)]


def distinct_scores(names: list[str]) -> list[str]:
    """The best claims to be the scores. Probabilities beside their logits are one, and stand for both."""
    names = best_claims(names)
    plain = [name for name in names if not headers.says(name, "LOGIT")]
    return plain if len(names) == 2 and len(plain) == 1 else names


def choose_labels(table: Table, names: list[str], legend: dict[str, str]) -> LabelChoice:
    """Sort out columns of labels, the best claim first. A column that names its numbers adds to `legend`."""
    best = best_claims(names)
    chosen, twins, rivals = names[0], [names[0]], []
    for other in names[1:]:
        is_plain = table.axes(chosen) == table.axes(other) == 1
        if is_plain and (preferred := _preferred_twin(table, chosen, other, legend)) is not None:
            chosen = preferred
            twins.append(other)
        elif other in best or (is_plain and alike(table, chosen, other)):
            rivals.append(other)
    return LabelChoice(chosen, twins, rivals)


def _preferred_twin(table: Table, one: str, other: str, legend: dict[str, str]) -> str | None:
    """Of two columns that say the same, the one to read: numbers, which no two classes share."""
    if table.column(one).equals(table.column(other)):
        return one
    if table.holds_fractions(one) or table.holds_fractions(other):
        return None
    has_same_stem = headers.stem(one) == headers.stem(other)
    if not (has_same_stem or alike(table, one, other)):
        return None
    first, second = (labels.labels_of(name, table.column(name)) for name in (one, other))
    if first.names == second.names and np.array_equal(first.codes, second.codes):
        return one
    for numbers, names in ((first, second), (second, first)):
        if has_same_stem and (found := labels.legend_of(numbers, names)):
            _extend_legend(legend, found, names.column)
            return numbers.column
    return None


def _extend_legend(legend: dict[str, str], more: dict[str, str], column: str) -> None:
    for number, name in more.items():
        if legend.setdefault(number, name) != name:
            raise LegendError(f"class {number} is {name!r} in {column}, but {legend[number]!r} in the truth.")


class LegendError(InputError):
    """The truth and the predictions give one class number different names."""


def alike(table: Table, one: str, other: str) -> bool:
    """Whether two columns hold the same kind of values, going by a sample of their rows."""
    if table.holds_fractions(one) or table.holds_fractions(other):
        return table.holds_fractions(one) and table.holds_fractions(other)
    known, found = _sampled_names(table, one), _sampled_names(table, other)
    return 2 * len(found & known) > len(found)


def _sampled_names(table: Table, name: str) -> set[str]:
    return set(map(labels.spelling, table.sample(name).drop_null().to_pylist()))
