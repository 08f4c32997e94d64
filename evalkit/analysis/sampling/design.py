"""Decide how the rows of a run were drawn."""

from dataclasses import dataclass

import numpy as np

from evalkit.analysis.sampling import columns
from evalkit.analysis.sampling.clustering import errors_cluster
from evalkit.analysis.sampling.columns import GroupColumn
from evalkit.analysis.sampling.weights import read_weights
from evalkit.analysis.settings import Settings
from evalkit.metrics.excess import excess_over
from evalkit.metrics.groups import MOST_UNITS, Groups
from evalkit.metrics.rows import RowTable
from evalkit.metrics.sampling import INDEPENDENT, Sampling
from evalkit.runs import arrow
from evalkit.runs.run import Run
lazy from evalkit.analysis.slices.finder import Strata, sample_rows, tested_score
lazy from evalkit.analysis.slices.screening import OutcomeScreen
lazy from evalkit.analysis.slices.variables import read_variable

TABLE_CELLS = 1_000_000  # of units by classes
FEWEST_UNITS = 64


@dataclass(frozen=True)
class Design:
    """A `Sampling`, and the columns that it came from."""

    sampling: Sampling = INDEPENDENT
    weight: str | None = None
    fold: str | None = None
    group: GroupColumn | None = None
    is_inferred: bool = False  # whether the errors, and not its header, made it the group
    named: tuple[GroupColumn, ...] = ()  # every column that a flag, the run or a header calls a group


def choose_design(run: Run, rows: RowTable, strata: Strata, settings: Settings) -> Design:
    """Of several columns that may be the group, the one that widens intervals most."""
    weight, fold = columns.weight_column(run.rows, settings), columns.fold_column(run.rows, settings)
    weights = read_weights(run.rows, weight)
    named = tuple(columns.named_groups(run, settings))
    finder = _GroupFinder(run, rows, strata, weights)
    repeating = [column for column in named if column.codes.max() + 1 < len(rows)]
    group = max(repeating, key=finder.design_effect, default=None)
    inferred = None
    if not (settings.no_group or settings.per_group or any(column.is_stated for column in named)):
        taken = {weight, fold, *(column.name for column in named)}
        inferred = finder.wider_than(group, [name for name in run.rows.metadata if name not in taken])
    group = inferred or group
    sampling = Sampling(weights, finder.groups(group) if group else None)
    return Design(sampling, None if weights is None else weight, fold, group, inferred is not None, named)


class _GroupFinder:
    def __init__(self, run: Run, rows: RowTable, strata: Strata, weights: np.ndarray | None) -> None:
        self.metadata, self.rows, self.strata, self.weights = run.rows.metadata, rows, strata, weights
        self._groups: dict[str, Groups] = {}

    def groups(self, column: GroupColumn) -> Groups:
        if column.name not in self._groups:
            most = int(np.clip(TABLE_CELLS // max(len(self.rows.classes), 1), FEWEST_UNITS, MOST_UNITS))
            excess = excess_over(self.rows.loss, self.strata(self.rows.target))
            self._groups[column.name] = Groups.of(column.codes, excess, self.weights, most)
        return self._groups[column.name]

    def design_effect(self, column: GroupColumn) -> float:
        return Sampling(self.weights, self.groups(column)).design_effect(self.rows.loss)

    def wider_than(self, group: GroupColumn | None, names: list[str]) -> GroupColumn | None:
        """Finest first, each of these columns replaces the group if errors cluster in it beyond that group."""
        names = [name for name in names if columns.is_discrete(self.metadata[name])]
        if not names or self.rows.loss.min() == self.rows.loss.max():
            return None
        sample = sample_rows(len(self.rows), len(names))
        sample = np.arange(len(self.rows)) if sample is None else sample
        codes = {name: columns.group_codes(arrow.take(self.metadata[name], sample)) for name in names}
        names = [name for name in names if columns.MANY <= codes[name].max() + 1 < len(sample)]
        if not names:
            return None
        table, found = self.rows.take(sample), None
        score, strata = tested_score(table.loss), self.strata(table.target)
        for name in sorted(names, key=lambda name: -codes[name].max()):
            known = self.groups(group).take(sample) if group else None
            if errors_cluster(codes[name], score, strata, known) and not self._restates(name, sample, table):
                column = GroupColumn(name, columns.group_codes(self.metadata[name]), is_stated=False)
                if group is None or self.design_effect(column) > self.design_effect(group):
                    group = found = column
        return found

    def _restates(self, name: str, sample: np.ndarray, table: RowTable) -> bool:
        variable = read_variable(name, self.metadata[name], sample)
        return variable is None or OutcomeScreen(table).restated_by(variable) is not None
