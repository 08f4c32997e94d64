"""The counts and scores of rows that have one class each."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from evalkit.counters.labelled_counts import LabelledCounts
from evalkit.errors import InputError
from evalkit.metrics.arrays import is_tensor, to_numpy
from evalkit.metrics.batches import Batch, Rules, Shortcut, read_batch, refuse_multilabel
from evalkit.metrics.classes import Classes
from evalkit.metrics.counts import Cells, Tally
from evalkit.metrics.labels import has_classes_on_axis_1, with_classes_first
from evalkit.metrics.narrow import MOST_CLASSES, NarrowBatches
from evalkit.metrics.score_kind import settled_kind
lazy from evalkit.counters.packing import pack, unpack
lazy from evalkit.metrics.device import DeviceTally, hold
lazy from evalkit.metrics.score_tally import ScoreTally


class SingleLabelCounter:
    """Batches may settle the `classes` and `rules`. A bad one changes nothing."""

    def __init__(self, classes: Classes, rules: Rules, cells: Cells | None = None) -> None:
        self.rules = rules
        self.counts_on_device = not rules.scores  # otherwise `log` takes NumPy arrays alone
        self.devices: dict[object, DeviceTally] = {}
        self._tally = Tally(cells)
        self._narrow: NarrowBatches | None = None
        self._scores: ScoreTally | None = None  # from the first row on
        self._figures: LabelledCounts | None = None
        self._use(classes)

    def _use(self, classes: Classes) -> None:
        self.classes = classes
        self._tally.grow(len(classes))
        self._shortcut = Shortcut(classes, self.rules)
        if not self._narrow and self._shortcut.only_needs_winners and len(classes) <= MOST_CLASSES:
            self._narrow = NarrowBatches(len(classes), self._tally)

    def log(self, predicted: Any, target: Any, weight: Any) -> None:
        self._figures = None
        if (
            self._narrow
            and weight is None
            and type(predicted) is np.ndarray
            and self._narrow.take(predicted, target)
        ):
            return
        if predicted.ndim <= 2 and target.ndim <= 1:
            self._count(predicted, target, weight)
        elif predicted.ndim <= 2 and target.ndim == 2:
            settles_task = refuse_multilabel(predicted, target, self.classes, self.rules)
            self._count(predicted, target, weight)
            if settles_task:
                self.rules = replace(self.rules, task="classification")
        elif self.rules.class_axis == -1:
            weight = weight if weight is None or is_tensor(weight) else to_numpy(weight)
            self._count(*with_classes_first(predicted, target, weight))
        else:
            settles_axis = self.rules.class_axis is None and has_classes_on_axis_1(predicted, target)
            self._count(predicted, target, weight)
            if settles_axis:
                self.rules = replace(self.rules, class_axis=1)

    def _count(self, predicted: Any, target: Any, weight: Any) -> None:
        if not isinstance(predicted, np.ndarray):
            if self._count_on_device(predicted, target, weight):
                return
            predicted, target = to_numpy(predicted), to_numpy(target)
            if target.ndim == 2:
                refuse_multilabel(predicted, target, self.classes, self.rules)
        keys = self._shortcut.keys(predicted, target) if weight is None else None
        if keys is not None:
            if self.rules.scores:
                scores = predicted.reshape(len(keys), -1)
                self._add_scores(Batch(self.classes, target, keys % len(self.classes), None, scores))
            self._tally.add_keys(keys)
            return
        weight = None if weight is None else to_numpy(weight)
        batch = read_batch(predicted, target, weight, self.classes, self.rules)
        if batch is not None:
            if self.rules.scores:
                self._add_scores(batch)
            self._use(batch.classes)
            self._tally.add_rows(batch.target, batch.predicted, batch.weight)

    def _add_scores(self, batch: Batch) -> None:
        assert batch.scores is not None
        declared, threshold = self.rules.score_kind, self.rules.threshold
        if declared is None and threshold is not None and not 0 < threshold < 1:
            declared = "logits"  # no one cuts probabilities there, and logits may all happen to lie in 0..1
        so_far = self._scores.kind if self._scores else None
        kind = settled_kind(batch.scores, declared, so_far, threshold is None)
        self._scores = self._scores or ScoreTally(len(batch.classes), kind)
        self._scores.add(batch.scores, batch.target, batch.predicted, batch.weight)

    def _count_on_device(self, predicted: Any, target: Any, weight: Any) -> bool:
        held = hold(predicted, target, weight, self.classes, self.rules)
        if held is None:
            return False
        classes, batch = held
        device = predicted.device
        if device not in self.devices:
            self._use(classes)
            self.devices[device] = DeviceTally(device, classes, self.rules, self._tally)
        self.devices[device].add(batch)
        return True

    def _cells(self) -> Cells:
        if self._narrow:
            self._narrow.count()
        devices, self.devices = self.devices, {}
        complaints = [complaint for tally in devices.values() if (complaint := tally.drain())]
        if complaints:
            raise InputError(" ".join(complaints))
        return self._tally.cells()

    def figures(self) -> LabelledCounts:
        if self._figures is None:
            scores = self._scores
            if scores is None and self.rules.scores:
                scores = ScoreTally(len(self.classes), "probs")  # of no rows, so that every figure is NaN
            self._figures = LabelledCounts(self.classes, self._cells(), self.rules.ignore_index, scores)
        return self._figures

    def plus(self, other: SingleLabelCounter) -> SingleLabelCounter:
        """A new counter with the rows of both, matched by label."""
        classes, cells = self.classes.joined(self._cells(), other.classes, other._cells())
        total = SingleLabelCounter(classes, self.rules, cells)
        for counter in (self, other):
            if counter._scores is not None:
                counter.classes.check_same_columns(classes)
                total._scores = total._scores or ScoreTally(len(classes), counter._scores.kind)
                total._scores.absorb(counter._scores)
        return total

    def state(self) -> dict[str, Any]:
        state: dict[str, Any] = {"cells": self._cells().state()}
        if self._scores is not None:
            state |= {"score_kind": self._scores.kind, "scores": pack(self._scores.arrays())}
        return state

    def restore(self, state: Mapping[str, Any]) -> None:
        """Fill a new counter from another's `state`."""
        self._tally.add(Cells.restored(len(self.classes), **state["cells"]))
        if self.rules.scores and state["cells"]["count"]:
            self._scores = ScoreTally(len(self.classes), state["score_kind"])
            self._scores.restore(unpack(state["scores"]))
