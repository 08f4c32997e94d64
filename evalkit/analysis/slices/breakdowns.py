"""The error at each value of one column, with no search and no test."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalkit.analysis import inputs
from evalkit.analysis.base import Analysis, Columns, RowSet, Section, as_columns, not_in_json
from evalkit.analysis.context import Context
from evalkit.analysis.gallery import worst_examples
from evalkit.analysis.privacy import public
from evalkit.analysis.results import Results
from evalkit.analysis.slices import binning
from evalkit.analysis.slices.screening import PEOPLES_NAMES, identifies
from evalkit.analysis.slices.variables import UNREADABLE, named_columns, read_variable
from evalkit.errors import InputError, listing
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.rows import RowTable

MOST_LEVELS = 50  # the rarer values share one more
_DECILES = tuple(range(10, 100, 10))


@dataclass(frozen=True)
class Level:
    value: str
    n: int
    error: Estimate
    examples: tuple[int, ...] = not_in_json()
    wrong: int = not_in_json()
    rows: np.ndarray = not_in_json()


@dataclass(frozen=True)
class Breakdown:
    column: str
    levels: tuple[Level, ...]
    shareable: bool = not_in_json()  # False for identifiers, and for more than 20 single values


def breakdown(loss: Any, name: str, column: Any) -> Breakdown:
    """The error at each value of an (N,) column; `loss` is as for `find_slices`.

    Numbers with many values are cut into up to ten ranges. Past 50 values, the rarest share one level.
    Missing values come last.

    >>> [level.error.value for level in breakdown([True, False, False], "camera", ["a", "a", "b"]).levels]
    [0.5, 0.0]
    """
    loss = inputs.as_loss(loss)
    return _break_down(RowTable(loss, loss, loss), name, column)  # only its loss is used


def _break_down(table: RowTable, name: str, column: Any) -> Breakdown:
    variable = read_variable(name, named_columns("column", {name: column}, len(table))[str(name)])
    if variable is None:
        raise InputError(f"Cannot break down by {name!r}: {UNREADABLE}. Choose another column.")
    categorical = binning.is_categorical(variable)
    feature = binning.by_value(variable) if categorical else binning.by_range(variable, _DECILES)
    counts = np.bincount(feature.bins, minlength=feature.size)
    ranked = 1 + np.argsort(-counts[1:], kind="stable")  # bin 0 holds the missing values
    shown = [i for i in sorted(ranked[:MOST_LEVELS].tolist()) if counts[i]]
    levels = [_level(_value(feature, i), table, feature.bins == i) for i in shown]
    if len(rare := ranked[MOST_LEVELS:]):
        levels.append(_level(f"({len(rare):,} more)", table, np.isin(feature.bins, rare)))
    if counts[0]:
        levels.append(_level("(missing)", table, feature.bins == 0))
    # Asking for a breakdown chooses its values for the card, unless they single out people or records.
    shareable = binning.is_coarse(variable) and identifies(variable) in (None, PEOPLES_NAMES)
    return Breakdown(name, tuple(levels), shareable)


def _level(value: str, table: RowTable, members: np.ndarray) -> Level:
    rows = np.flatnonzero(members)
    error = table.sampling.take(rows).mean(table.loss[rows], floor=0)
    return Level(value, len(rows), error, worst_examples(table, rows), int(table.wrong[rows].sum()), rows)


def _value(feature: binning.Feature, position: int) -> str:
    if feature.ordered:
        return feature.describe(position, position + 1)
    return public(feature.variable.show(feature.edges[position - 1]))


def _run(context: Context) -> tuple[Breakdown, ...]:
    metadata = context.run.rows.metadata
    for column in context.settings.by:
        if column not in metadata:
            known = f"Its metadata columns are {listing(metadata, most=20)}." if metadata else "It has none."
            raise InputError(f"--by {column}: the run has no such metadata column. {known}")
    return tuple(_break_down(context.rows, column, metadata[column]) for column in context.settings.by)


def _row_sets(breakdowns: tuple[Breakdown, ...], _: Context) -> Iterator[RowSet]:
    for i, one in enumerate(breakdowns):
        for j, level in enumerate(one.levels):
            yield RowSet(
                f"level-{i}-{j}", f"{one.column}: {level.value}", level.examples, level.wrong, level.rows
            )


def _table(breakdowns: tuple[Breakdown, ...], _: Results) -> Columns:
    levels = [level for one in breakdowns for level in one.levels]
    return {"column": [one.column for one in breakdowns for _ in one.levels], **as_columns(levels, Level)}


BREAKDOWNS = Analysis(
    "breakdowns",
    _run,
    section=Section("slices", "Slices"),
    row_sets=_row_sets,
    tables={"breakdowns": _table},
    empty=(),
)
