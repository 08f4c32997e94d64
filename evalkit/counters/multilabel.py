"""The counts and scores of rows that have any number of labels."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from evalkit.counters.figures import RANKED, Bounded, Figures
from evalkit.counters.packing import pack, unpack
from evalkit.errors import InputError
from evalkit.metrics import rates
from evalkit.metrics.arrays import to_numpy
from evalkit.metrics.backlog import Backlog
from evalkit.metrics.batches import Rules
from evalkit.metrics.classes import Classes, Label
from evalkit.metrics.counts import Cells
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.multilabel_batches import MultilabelBatch, read_multilabel
from evalkit.metrics.multilabel_counts import MultilabelCounts, Outcomes, row_values
from evalkit.metrics.rank_sketch import RankSketch
from evalkit.metrics.running import ratio_sums, running_share
from evalkit.metrics.score_kind import rank_keys

_BLOCK = 1 << 19  # cells
_SHOWN = 30  # labels in a printed table

# Sums that add up across batches: "labels" and "label_squares" are (4, K) `Outcomes` by weight and by squared
# weight, "n" is the rows' weight, and the rest are the `ratio_sums` of a metric.
type Sums = dict[str, np.ndarray]


def _sums_of(batch: MultilabelBatch) -> Sums:
    cells, weight = Outcomes.of_cells(batch.target, batch.given, batch.known), batch.weight
    labels, rows = cells.by_label(weight), cells.by_row()
    shares, is_counted = rows.shares(), rows.known > 0
    ratios = {
        **{f"micro_{name}": shares[name] for name in ("precision", "recall", "f1")},
        "hamming_loss": (rows.wrong, rows.known),
        **{name: (values * is_counted, is_counted) for name, values in row_values(rows).items()},
    }
    return {
        "n": np.array((is_counted if weight is None else weight[is_counted]).sum()),
        "labels": np.array(labels),
        "label_squares": np.array(labels if weight is None else cells.by_label(weight**2)),
        **{name: ratio_sums(part, whole, weight) for name, (part, whole) in ratios.items()},
    }


def _no_sums(k: int) -> Sums:
    nothing = np.zeros((0, k), bool)
    return _sums_of(MultilabelBatch(nothing, nothing, None, None, None))


def _added(first: Sums, second: Sums) -> Sums:
    return {name: np.asarray(sums + second[name]) for name, sums in first.items()}


class MultilabelCounter:
    """The first batch may settle the `classes`. A bad one changes nothing."""

    counts_on_device = False  # `log` takes NumPy arrays alone

    def __init__(self, classes: Classes, rules: Rules) -> None:
        self.rules = rules
        self._kind: str | None = None  # of the scores, where the threshold depends on it
        self._backlog = Backlog(_BLOCK)
        self._figures: MultilabelFigures | None = None
        self._use(classes)

    def _use(self, classes: Classes) -> None:
        self.classes = classes
        self._sums = _no_sums(len(classes))
        self._sketch = RankSketch(len(classes)) if self.rules.scores else None

    def log(self, predicted: np.ndarray, target: np.ndarray, weight: Any) -> None:
        if not predicted.size and not target.size:
            return
        weight = None if weight is None else to_numpy(weight)
        batch, kind = read_multilabel(predicted, target, weight, self.rules, self._kind)
        if (classes := self.classes.for_columns(batch.target.shape[1])) is not self.classes:
            self._use(classes)
        self._kind, self._figures = kind, None
        for block in self._backlog.add(*batch):
            self._count(MultilabelBatch(*block))

    def _catch_up(self) -> None:
        for block in self._backlog.drain():
            self._count(MultilabelBatch(*block))

    def _count(self, batch: MultilabelBatch) -> None:
        self._sums = _added(self._sums, _sums_of(batch))
        if self._sketch is not None and batch.scores is not None:
            unknown = None if batch.known is None else ~batch.known
            self._sketch.add(rank_keys(batch.scores), batch.target.nonzero(), batch.weight, unknown)

    def figures(self) -> MultilabelFigures:
        self._catch_up()
        self._figures = self._figures or MultilabelFigures(self.classes.labels, self._sums, self._sketch)
        return self._figures

    def plus(self, other: MultilabelCounter) -> MultilabelCounter:
        """A new counter with the rows of both."""
        total = MultilabelCounter(max(self.classes, other.classes, key=_standing).copy(), self.rules)
        if len({self._kind, other._kind} - {None}) > 1:
            raise InputError(
                f"Cannot add loggers whose scores differ in kind: {self._kind} and {other._kind}."
            )
        total._kind = self._kind or other._kind
        for counter in (self, other):
            if counter.classes.fixed:
                counter.classes.check_same_columns(total.classes)
                counter._catch_up()
                total._sums = _added(total._sums, counter._sums)
                if total._sketch is not None and counter._sketch is not None:
                    total._sketch.absorb(counter._sketch)
        return total

    def state(self) -> dict[str, Any]:
        self._catch_up()
        state: dict[str, Any] = {
            "sums": {name: sums.tolist() for name, sums in self._sums.items()},
            "score_kind": self._kind,
        }
        if self._sketch is not None and self.classes.fixed:
            state["scores"] = pack(self._sketch.arrays())
        return state

    def restore(self, state: Mapping[str, Any]) -> None:
        """Fill a new counter from another's `state`."""
        self._kind = state["score_kind"]
        saved = {name: np.reshape(state["sums"][name], sums.shape) for name, sums in self._sums.items()}
        self._sums = _added(self._sums, saved)
        if self._sketch is not None and self.classes.fixed:
            self._sketch.restore(unpack(state["scores"]))


def _standing(classes: Classes) -> tuple[bool, bool]:
    return classes.fixed, not classes.counted


class MultilabelFigures(Figures):
    """Macro averages have no interval, since that would take the covariance of every pair of labels."""

    headline = (
        *("micro_precision", "micro_recall", "micro_f1", "macro_f1"),
        *("sample_f1", "subset_accuracy", "hamming_loss"),
    )
    shown_as = "with the most mistakes"

    def __init__(self, labels: Sequence[Label], sums: Sums, sketch: RankSketch | None) -> None:
        self._sums, self._outcomes = sums, Outcomes(*sums["labels"])
        super().__init__(labels, sums["n"].item(), self._outcomes.support, sketch)

    @cached_property
    def averages(self) -> dict[str, float]:
        row_sums = {name: self._sums[name][0] for name in ("sample_f1", "subset_accuracy")}
        return MultilabelCounts(self._outcomes, self.n, row_sums).metrics()

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return {
            name: running_share(self._sums[name]) if name in self._sums else Estimate(value)
            for name, value in self.averages.items()
        }

    @cached_property
    def class_values(self) -> dict[str, np.ndarray]:
        return self._outcomes.rates()

    @cached_property
    def rates(self) -> dict[str, Bounded]:
        # Each label is the second class of a confusion matrix of its own.
        counts, squares = (_matrices(Outcomes(*self._sums[name])) for name in ("labels", "label_squares"))
        true, given = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])
        each = [rates.per_class(Cells(2, true, given, *own)) for own in zip(counts, squares, strict=True)]
        return {
            name: (
                values,
                np.array([own[name][1][1] for own in each]),
                np.array([own[name][2][1] for own in each]),
            )
            for name, values in self.class_values.items()
        }

    @cached_property
    def ranked_averages(self) -> dict[str, float]:
        pooled = {} if self.sketch is None else dict(zip(RANKED, self.sketch.pooled(), strict=True))
        return super().ranked_averages | {f"micro_{name}": value for name, value in pooled.items()}

    def shown(self) -> Sequence[int]:
        return sorted(np.argsort(-self._outcomes.wrong, kind="stable")[:_SHOWN].tolist())


def _matrices(labels: Outcomes) -> np.ndarray:
    """(K, 4): each label's true negatives, false alarms, misses and hits."""
    false_alarms, misses = labels.given - labels.hits, labels.support - labels.hits
    cells = [labels.known - labels.support - false_alarms, false_alarms, misses, labels.hits]
    return np.maximum(np.stack(cells, axis=1), 0)
