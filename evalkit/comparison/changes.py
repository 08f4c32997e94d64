"""What differs between runs, as plain frozen data. The comparison's templates receive these.

Classes are positions in `ComparisonResults.classes`, and a change is the new figure minus the base's.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from evalkit.analysis.example_table import Details
from evalkit.analysis.training import Training
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.rows import RowTable
from evalkit.runs import arrow
from evalkit.runs.ledger import Ledger

# "mixed": one deciding metric is better and another worse. "shifted": a real change, neither good nor bad.
type Outcome = Literal["better", "worse", "unclear", "mixed", "shifted"]

BROKEN, FIXED, OTHER = range(3)  # what became of a changed row
DETAILED = 3  # new runs whose classes and rows are shown


@dataclass(frozen=True)
class MetricChange:
    base: float
    new: float
    change: Estimate


@dataclass(frozen=True)
class ClassChange:
    position: int
    support: int
    fixed: int
    broken: int
    recall: MetricChange
    precision: MetricChange  # without an interval
    p_adjusted: float  # of the change in recall, corrected for every class of every new run
    outcome: Outcome = "unclear"


@dataclass(frozen=True)
class CellChange:
    true: int
    predicted: int
    base: int
    new: int

    @property
    def change(self) -> int:
        return self.new - self.base


@dataclass(frozen=True)
class ChangedRow:
    id: str
    true: float  # these three are class positions, or values
    base: float
    new: float
    base_confidence: float = math.nan
    new_confidence: float = math.nan
    picture: str | None = None  # a data URI
    text: str | None = None
    place: int = -1  # its position in `ChangedRows`


@dataclass(frozen=True, eq=False)
class ChangedRows:
    """Every row whose prediction differs, by its outcome and then by the size of the change."""

    ids: arrow.Column
    base: RowTable  # this and the next have their labels as positions in the comparison's classes
    new: RowTable
    outcome: np.ndarray  # BROKEN, FIXED or OTHER
    held: np.ndarray  # the positions of those that the page has room for
    details: Details  # by position
    shown: tuple[ChangedRow, ...]  # those with their pictures, spread across the cells

    def shown_with(self, outcome: int) -> tuple[ChangedRow, ...]:
        return tuple(row for row in self.shown if self.outcome[row.place] == outcome)


@dataclass(frozen=True)
class ComparedRun:
    """One run, on the rows compared."""

    name: str
    metrics: Mapping[str, Estimate]
    training: Training | None
    complete: bool
    roles: str  # which column played which role
    ledger: Ledger
    seeds: int = 0  # for a recipe, how many runs its metrics are the means of


@dataclass(frozen=True)
class Standing:
    name: str
    estimate: Estimate
    tied_with_best: bool


@dataclass(frozen=True)
class RunComparison:
    """One new run against the base."""

    run: ComparedRun
    fixed: int  # rows that only the new run gets right; for regression, rows whose error shrank
    broken: int
    metrics: Mapping[str, MetricChange]  # those that both runs have
    verdict: str = ""  # one sentence
    outcome: Outcome = "unclear"  # of the test, after correction
    p_value: float = math.nan
    p_adjusted: float = math.nan  # corrected for the number of new runs and of deciding metrics
    tests: Mapping[str, float] = frozendict()  # the same for each deciding metric; NaN where there is no test
    untested: str = ""  # why there is none, as in "there are too few seeds for a test"
    marks: Mapping[str, Outcome] = frozendict()  # by metric, corrected for all of them
    classes: tuple[ClassChange, ...] = ()  # those with rows, in class order
    cells: tuple[CellChange, ...] = ()  # kinds of mistake whose count differs, largest change first
    rows: ChangedRows | None = field(default=None, compare=False)  # for the runs that are shown in full

    @property
    def broken_rows(self) -> tuple[ChangedRow, ...]:
        return self.rows.shown_with(BROKEN) if self.rows else ()

    @property
    def fixed_rows(self) -> tuple[ChangedRow, ...]:
        return self.rows.shown_with(FIXED) if self.rows else ()


@dataclass(frozen=True)
class ComparisonResults:
    task: str
    split: str | None
    n: int
    classes: tuple[str, ...]  # the base's, then any that only a new run has
    tested: str  # the first metric that verdicts are about
    base: ComparedRun
    comparisons: tuple[RunComparison, ...]
    settings: Mapping[str, tuple[str | None, ...]]  # those that differ: a value a run, the base's first
    by_id: bool  # False when some run's rows were matched by position
    on_training_rows: bool
    notes: tuple[str, ...]
    rows_phrase: str  # such as "3,000 rows from 100 patients"; "" for independent rows of equal weight
    leaderboard: tuple[Standing, ...]  # by `tested`, best first; empty for two runs

    @property
    def detailed(self) -> tuple[RunComparison, ...]:
        """The comparisons that outputs have room to show in full."""
        names = detailed_names([one.run.name for one in self.comparisons], self.leaderboard)
        return tuple(one for one in self.comparisons if one.run.name in names)

    @property
    def is_of_recipes(self) -> bool:
        return any(run.seeds for run in self.runs)

    @property
    def runs(self) -> tuple[ComparedRun, ...]:
        return self.base, *(comparison.run for comparison in self.comparisons)

    @property
    def complete(self) -> bool:
        return all(run.complete for run in self.runs)


def detailed_names(new: Sequence[str], leaderboard: Sequence[Standing]) -> list[str]:
    """Of a few new runs, all; of more, the best alone."""
    if len(new) <= DETAILED:
        return list(new)
    return [standing.name for standing in leaderboard if standing.name in new][:1]
