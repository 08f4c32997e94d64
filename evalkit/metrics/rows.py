"""The table of rows that every metric and analysis works from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from evalkit.metrics.estimate import TestedChange
from evalkit.metrics.hierarchy import Hierarchy
from evalkit.metrics.label_sets import MultiLabels
from evalkit.metrics.sampling import INDEPENDENT, Sampling
from evalkit.metrics.scores import Keys

if TYPE_CHECKING:
    from evalkit.runs.blocks import Matrix


@dataclass(frozen=True)
class ClassScores:
    """The (N, K) scores behind a table's rows, which may be on disk."""

    matrix: Matrix
    keys: Keys

    def take(self, rows: np.ndarray) -> ClassScores:
        """Those of the rows at these ascending, distinct positions."""
        return replace(self, matrix=self.matrix.subset(rows))


class _Memoised:
    @cached_property
    def _values(self) -> dict[object, Any]:
        return {}

    def cached[T](self, compute: Callable[[Any], T]) -> T:
        """``compute(self)``, worked out once, for what several metrics and analyses share."""
        if compute not in self._values:
            self._values[compute] = compute(self)
        return self._values[compute]


@dataclass(frozen=True, eq=False)
class RowTable(_Memoised):
    """One row an example. Every array is (N,).

    `target` and `predicted` are positions in `classes`, or values where there are none. `loss` is what
    comparisons and slices are tested on: 0 or False for a row that is right. `columns` holds whatever
    else the task knows of each row, such as `confidence`; users get those whose names start without `_`.
    With `label_sets`, `target` and `predicted` are only those sets' fingerprints.
    """

    target: np.ndarray
    predicted: np.ndarray
    loss: np.ndarray
    columns: Mapping[str, np.ndarray] = frozendict()
    classes: tuple[str, ...] = ()
    no_answer: int | None = None  # the position in `classes` that stands for a blank prediction
    positive: int | None = None  # of two classes, the one that the model is there to find
    grades: tuple[float, ...] | None = None  # these three are as in `Run` and `Rows`
    hierarchy: Hierarchy | None = None
    label_sets: MultiLabels | None = None
    scores: ClassScores | None = None
    bins: int = 15  # for the calibration error
    sampling: Sampling = INDEPENDENT
    notes: tuple[str, ...] = ()  # what a reader must know about how the rows were scored

    def __len__(self) -> int:
        return len(self.target)

    @cached_property
    def wrong(self) -> np.ndarray:
        return self.loss.astype(bool, copy=False)

    @property
    def score_kind(self) -> str | None:
        return self.scores.keys.kind if self.scores else None

    @property
    def has_one_class(self) -> bool:
        """Whether `target` and `predicted` are positions in `classes`."""
        return bool(self.classes) and self.label_sets is None

    def labels(self, side: str, rows: np.ndarray) -> list[Any]:
        """The "true" or "predicted" label of these rows: a value, a position, or a tuple of positions."""
        if self.label_sets is not None:
            return self.label_sets.side(side).take(rows).named(range(len(self.classes)))
        return list((self.target if side == "true" else self.predicted)[rows].tolist())

    def take(self, rows: np.ndarray, with_scores: bool = False) -> RowTable:
        """The rows at these positions, which must ascend for their scores to come too."""
        return replace(
            self,
            target=self.target[rows],
            predicted=self.predicted[rows],
            loss=self.loss[rows],
            columns={name: values[rows] for name, values in self.columns.items()},
            scores=self.scores.take(rows) if self.scores and with_scores else None,
            label_sets=self.label_sets and self.label_sets.subset(rows),
            sampling=self.sampling.take(rows),
        )


@dataclass(frozen=True, eq=False)
class PairedRows(_Memoised):
    """Two models' tables of the same examples, each in its own order of rows and of classes."""

    base: RowTable
    new: RowTable
    order: np.ndarray | None  # for each row of `base`, its row in `new`; None when they line up as they are
    classes: tuple[str, ...]  # those of `base`, and then any others

    @cached_property
    def sampling(self) -> Sampling:
        """The base's, unless only the new run shows groups. Both have the same weights."""
        if self.base.sampling.groups or not self.new.sampling.groups:
            return self.base.sampling
        return self.new.sampling if self.order is None else self.new.sampling.take(self.order)

    def both(self, values: Callable[[RowTable], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Each table's (N,) `values`, in the order of `base`."""
        new = values(self.new)
        return values(self.base), new if self.order is None else new[self.order]

    def change(self, values: Callable[[RowTable], np.ndarray], floor: float = -np.inf) -> TestedChange:
        """The change in the mean of per-row `values`."""
        return self.sampling.paired(*self.both(values), floor)

    @cached_property
    def loss(self) -> tuple[np.ndarray, np.ndarray]:
        return self.both(lambda rows: rows.loss)

    @cached_property
    def predicted(self) -> tuple[np.ndarray, np.ndarray]:
        """Both predictions, as positions in `classes` where there are any."""
        if not self.base.has_one_class:
            return self.both(lambda rows: rows.predicted)
        return self.both(lambda rows: relabelled(rows.predicted, rows.classes, self.classes))


def relabelled(labels: np.ndarray, own: tuple[str, ...], classes: tuple[str, ...]) -> np.ndarray:
    """Positions in `own` as positions in `classes`. Values, which have no classes, stay as they are."""
    if own == classes[: len(own)]:
        return labels
    position = {name: i for i, name in enumerate(classes)}
    return np.array([position[name] for name in own], np.int32)[labels]
