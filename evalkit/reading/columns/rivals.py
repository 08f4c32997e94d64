"""Several columns claim one role: they repeat each other, one plainly is something else, or the user says."""

import numpy as np

from evalkit.errors import InputError, listing
from evalkit.reading import headers
from evalkit.reading.columns import labels
from evalkit.reading.tables.table import Table


def ambiguous(names: list[str], what: str, flag: str) -> InputError:
    return InputError(f"{listing(names, most=12)} could each be {what}. Choose one with {flag}.")


def best_claims(names: list[str]) -> list[str]:
    """Those whose claim is as good as any. The run format's names are no better than other plain ones."""
    best = max(min((headers.claim(name).rank for name in names), default=0), 1)
    return [name for name in names if headers.claim(name).rank <= best]


def one_score(names: list[str], what: str = "the scores", flag: str = "--scores") -> str:
    """Probabilities beside their logits are one reading; two columns of one kind are two."""
    names = best_claims(names)
    plain = [name for name in names if not headers.says(name, "LOGIT")]
    if len(names) > 1 and not (len(names) == 2 and len(plain) == 1):
        raise ambiguous(names, what, flag)
    return (plain or names)[0]


def one_label(
    table: Table, names: list[str], legend: dict[str, str], what: str, flag: str
) -> tuple[str, list[str]]:
    """The column to read, and those that say the same. A column that names its numbers adds to `legend`."""
    best = best_claims(names)
    chosen, twins, rivals = names[0], [names[0]], []
    for other in names[1:]:
        is_plain = table.axes(chosen) == table.axes(other) == 1
        if is_plain and (numbers := _twin(table, chosen, other, legend)) is not None:
            chosen = numbers
            twins.append(other)
        elif other in best or (is_plain and alike(table, chosen, other)):
            rivals.append(other)
    if rivals:
        raise ambiguous([chosen, *rivals], what, flag)
    return chosen, twins


def _twin(table: Table, one: str, other: str, legend: dict[str, str]) -> str | None:
    """Of two columns that say the same, the one to read: numbers, which no two classes share."""
    if table.column(one).equals(table.column(other)):
        return one
    if headers.stem(one) != headers.stem(other) or any(map(table.holds_fractions, (one, other))):
        return None
    pair = [labels.labels_of(name, table.column(name)) for name in (one, other)]
    if pair[0].names == pair[1].names and np.array_equal(pair[0].codes, pair[1].codes):
        return one
    for numbers, names in (pair, pair[::-1]):
        if found := labels.legend_of(numbers, names):
            _extend(legend, found, names.column)
            return numbers.column
    return None


def _extend(legend: dict[str, str], more: dict[str, str], column: str) -> None:
    for number, name in more.items():
        if legend.setdefault(number, name) != name:
            raise InputError(
                f"class {number} is {name!r} in {column}, but {legend[number]!r} in the truth. "
                "Name the columns to compare with --target and --predicted."
            )


def alike(table: Table, one: str, other: str) -> bool:
    """Whether two columns hold the same kind of values, going by their first rows."""
    if table.holds_fractions(one) or table.holds_fractions(other):
        return table.holds_fractions(one) and table.holds_fractions(other)
    known, found = (set(map(labels.spelling, table.sample(n).drop_null().to_pylist())) for n in (one, other))
    return 2 * len(found & known) > len(found)
