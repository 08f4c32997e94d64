"""`MetricLogger`: confusion counts for a training or evaluation loop, and all that can be read off them.

A whole evaluation::

    m = MetricLogger(classes=["cat", "dog"])
    for images, labels in loader:
        m.log(model(images), labels)
    print(m)
"""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd
lazy from matplotlib.axes import Axes

from evalkit import charts
from evalkit.errors import InputError
from evalkit.labelled_counts import LabelledCounts
from evalkit.matrices import crop, most_confused
from evalkit.metrics import rates
from evalkit.metrics.arrays import is_tensor, never_compiled, to_numpy
from evalkit.metrics.batches import Rules, Shortcut, read_batch
from evalkit.metrics.classes import Classes, Label
from evalkit.metrics.counts import Cells, Tally
from evalkit.metrics.estimate import Estimate, flat_summary
from evalkit.metrics.labels import has_classes_on_axis_1, with_classes_first
lazy from evalkit.metrics.device import DeviceTally, hold

_STATE_VERSION = 1


class Cell(NamedTuple):
    """A non-zero cell of the matrix. `true` and `predicted` are positions in `classes`."""

    true: int
    predicted: int
    count: int | float  # type: ignore[assignment]


class Confusion(NamedTuple):
    """Two labels, how often one was taken for the other, and that count's share of the true class's rows."""

    true: Label
    predicted: Label
    count: int | float  # type: ignore[assignment]
    rate: float


def _average(name: str, doc: str) -> Any:
    return property(lambda logger: logger._read().averages[name], doc=doc)


def _per_class(name: str, doc: str) -> Any:
    return property(lambda logger: logger._read().per_class[name][0].copy(), doc=doc)


def _stays_on_device(predicted: Any) -> bool:
    return getattr(predicted, "is_cuda", False) is True


class MetricLogger:
    """Counts predictions batch by batch. 0/0 is NaN, and every array that it returns is a fresh copy.

    Args:
        classes: A count, or the labels in score-column order. With text classes, integer labels are
            positions in the list. With None they are learnt: integers from 0 to 999,999 mean
            ``range(max + 1)``, and other labels are sorted.
        one_hot: True if `predicted` holds scores or one-hot rows; False if it holds labels. With None,
            one more axis than `target` means scores, and so do floats beside one-hot targets.
        threshold: For one column of binary scores: above it is the second class. 0.5 for probabilities,
            0 for logits.
        ignore_index: Rows with this target are dropped, and its class is left out of the averages.
        class_axis: For scores with more than two axes: 1 for (N, K, ...), or -1 for (N, ..., K). With None it
            is 1, and a shape that fits both is refused unless an earlier batch has settled it.
    """

    def __init__(
        self,
        classes: Any = None,
        *,
        one_hot: bool | None = None,
        threshold: float | None = None,
        ignore_index: Label | None = None,
        class_axis: int | None = None,
    ) -> None:
        self._rules = Rules.checked(one_hot, threshold, ignore_index, class_axis)
        declared = Classes(classes)
        if threshold is not None and declared.fixed and len(declared) != 2:
            raise InputError(f"threshold is for two classes, got {len(declared):,}.")
        if isinstance(ignore_index, str) and declared.fixed and not declared.named:
            raise InputError(f"ignore_index is the text {ignore_index!r}, but the classes are integers.")
        self._declared = declared.fixed
        self._start(declared)

    def _start(self, classes: Classes, cells: Cells | None = None) -> None:
        self._tally = Tally(cells)
        self._devices: dict[object, DeviceTally] = {}
        self._last: tuple[Cells, LabelledCounts] | None = None
        self._use(classes)

    def _use(self, classes: Classes) -> None:
        self._classes = classes
        self._tally.grow(len(classes))
        self._shortcut = Shortcut(classes, self._rules)

    @never_compiled
    def log(self, predicted: Any, target: Any, weight: Any = None) -> None:
        """Count a batch, or one row. Predicted comes first, as in PyTorch and unlike scikit-learn.

        `predicted` is (N, ...) labels or (N, K, ...) scores; `target` is (N, ...) labels or (N, K, ...)
        one-hot rows; `weight` is one number, (N,) or (N, ...). Nothing passed in is kept.

        Bad input raises `InputError` and changes nothing. On a CUDA device this does not wait to look at
        the values, so a batch with bad ones is left out and raised once, at the next read.
        """
        labels = self._classes.labels
        if not _stays_on_device(predicted):
            predicted, target = to_numpy(predicted, labels), to_numpy(target, labels)
        elif not is_tensor(target):
            target = to_numpy(target, labels)
        if predicted.ndim <= 2 and target.ndim <= 2:
            self._count(predicted, target, weight)
        elif self._rules.class_axis == -1:
            weight = weight if weight is None or is_tensor(weight) else to_numpy(weight)
            self._count(*with_classes_first(predicted, target, weight))
        else:
            settles_axis = self._rules.class_axis is None and has_classes_on_axis_1(predicted, target)
            self._count(predicted, target, weight)
            if settles_axis:
                self._rules = replace(self._rules, class_axis=1)

    def _count(self, predicted: Any, target: Any, weight: Any) -> None:
        if _stays_on_device(predicted):
            if self._log_on_device(predicted, target, weight):
                return
            predicted, target = to_numpy(predicted), to_numpy(target)
        keys = self._shortcut.keys(predicted, target) if weight is None else None
        if keys is not None:
            self._tally.add_keys(keys)
            return
        weight = None if weight is None else to_numpy(weight)
        batch = read_batch(predicted, target, weight, self._classes, self._rules)
        if batch is not None:
            self._use(batch.classes)
            self._tally.add_rows(batch.target, batch.predicted, batch.weight)

    def _log_on_device(self, predicted: Any, target: Any, weight: Any) -> bool:
        held = hold(predicted, target, weight, self._classes, self._rules)
        if held is None:
            return False
        classes, batch = held
        device = predicted.device
        if device not in self._devices:
            self._use(classes)
            self._devices[device] = DeviceTally(device, classes, self._rules, self._tally)
        self._devices[device].add(batch)
        return True

    def reset(self) -> None:
        """Forget every row, and any classes that were learnt from them."""
        self._start(self._classes if self._declared else Classes())

    def _cells(self) -> Cells:
        devices, self._devices = self._devices, {}
        complaints = [complaint for tally in devices.values() if (complaint := tally.drain())]
        if complaints:
            raise InputError(" ".join(complaints))
        return self._tally.cells()

    def _read(self) -> LabelledCounts:
        cells = self._cells()
        if self._last is None or self._last[0] is not cells:
            self._last = cells, LabelledCounts.of(self._classes, cells, self._rules.ignore_index)
        return self._last[1]

    @property
    def classes(self) -> list[Label]:
        """The labels, in the order of the matrix and of every per-class array."""
        return list(self._read().labels)

    @property
    def n(self) -> int | float:
        """The number of rows counted, or their total weight."""
        return self._read().cells.n

    @property
    def matrix(self) -> np.ndarray:
        """``matrix[true, predicted]``: int64, or float64 with weights. Refuses over 10,000 classes."""
        return self._read().cells.matrix()

    def cells(self) -> list[Cell]:
        """The matrix's non-zero (true, predicted, count), row by row, for any number of classes."""
        cells = self._read().cells
        return list(
            map(Cell, cells.true.tolist(), cells.predicted.tolist(), cells.count.tolist(), strict=True)
        )

    @property
    def support(self) -> np.ndarray:
        """The rows of each true class."""
        return self._read().cells.margins[1].copy()

    accuracy = _average("accuracy", "The share of rows that are right.")
    balanced_accuracy = _average("balanced_accuracy", "Mean recall over the classes found in truth.")
    macro_precision = _average(
        "macro_precision", "Mean precision over the classes found; undefined counts as 0."
    )
    macro_recall = _average("macro_recall", "Mean recall over the classes found; undefined counts as 0.")
    macro_f1 = _average("macro_f1", "Mean F1 over the classes found in truth or predictions.")
    macro_iou = _average("macro_iou", "Mean IoU over the classes found in truth or predictions.")
    micro_precision = _average("micro_precision", "Accuracy, unless the ignored class is predicted.")
    micro_recall = _average("micro_recall", "The same as accuracy.")
    micro_f1 = _average("micro_f1", "Accuracy, unless the ignored class is predicted.")
    weighted_precision = _average("weighted_precision", "Mean precision, weighted by support.")
    weighted_recall = _average("weighted_recall", "The same as accuracy.")
    weighted_f1 = _average("weighted_f1", "Mean F1, weighted by support.")
    mcc = _average("mcc", "Matthews correlation; NaN if truth or predictions hold one class only.")
    kappa = _average("kappa", "Cohen's kappa.")

    precision = _per_class("precision", "TP / (TP + FP) for each class.")
    recall = _per_class("recall", "TP / (TP + FN) for each class.")
    f1 = _per_class("f1", "2TP / (2TP + FP + FN) for each class.")
    specificity = _per_class("specificity", "TN / (TN + FP) for each class.")
    iou = _per_class("iou", "TP / (TP + FP + FN) for each class.")
    class_accuracy = _per_class("class_accuracy", "One against the rest, (TP + TN) / N. See also `recall`.")

    def interval(self, metric: str) -> tuple[Any, Any]:
        """The 95% (low, high) of the attribute named `metric`: floats, or arrays for a per-class one."""
        counts = self._read()
        if metric in counts.per_class:
            _, low, high = counts.per_class[metric]
            return low.copy(), high.copy()
        if metric not in counts.overall:
            raise InputError(
                f"Expected one of {', '.join([*counts.overall, *counts.per_class])}, got {metric!r}."
            )
        return counts.overall[metric].low, counts.overall[metric].high

    def most_confused(
        self, n: int | None = 10, *, by: str = "count", directed: bool = True
    ) -> list[Confusion]:
        """The `n` worst pairs (all for None), `by` "count" or "rate". Ties keep the order of `classes`.

        With ``directed=False`` both ways are summed, and the rate is a share of both classes' rows.
        """
        counts = self._read()
        pairs = zip(
            *(column.tolist() for column in rates.confused(counts.cells, n, by, directed)), strict=True
        )
        return [Confusion(counts.labels[i], counts.labels[j], count, rate) for i, j, count, rate in pairs]

    def summary(self, prefix: str = "", *, per_class: bool = False) -> dict[str, float]:
        """Flat floats for TensorBoard, W&B or MLflow: `n`, and each average with its `_low` and `_high`.

        `per_class` adds keys such as ``recall/cat``. What is undefined is left out.
        """
        counts = self._read()
        figures = dict(counts.overall)
        for name, (values, _, _) in counts.per_class.items() if per_class else ():
            figures |= {
                f"{name}/{key}": Estimate(value)
                for key, value in zip(counts.keys, values.tolist(), strict=True)
            }
        return flat_summary(counts.cells.n, figures, prefix)

    def to_frame(self) -> pd.DataFrame:
        """One row a class, indexed by label: support, and each rate with its `_low` and `_high`."""
        counts = self._read()
        columns = {"support": counts.cells.margins[1]}
        for name, arrays in counts.per_class.items():
            columns.update(zip((name, f"{name}_low", f"{name}_high"), arrays, strict=True))
        return pd.DataFrame(columns, index=pd.Index(list(counts.labels), name="class"), copy=True)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        normalize: str | None = None,
        truth_axis: str = "y",
        classes: Sequence[Label] | None = None,
    ) -> Axes:
        """Draw the matrix with Matplotlib. `normalize` is "true" or "predicted"; `truth_axis` is "y" or "x".

        Shows `classes`, or else up to 30 of the most confused. The rest make an "other" row and column.
        """
        counts = self._read()
        if not counts.labels:
            raise InputError("There is nothing to plot yet: log a batch first.")
        shown = most_confused(counts.cells) if classes is None else counts.positions(classes)
        matrix = crop(counts.cells, counts.names, shown)
        return charts.confusion_matrix(matrix, ax, normalize=normalize, truth_axis=truth_axis)

    def __str__(self) -> str:
        return self._read().text()

    def __repr__(self) -> str:
        # Debuggers call this, so it must not wait for a device or use up its one error.
        settings = [f"{name}={value!r}" for name, value in asdict(self._rules).items() if value is not None]
        return f"<MetricLogger of {', '.join([f'{len(self._classes):,} classes', *settings])}>"

    def _repr_html_(self) -> str:
        return self._read().html()

    def __add__(self, other: MetricLogger) -> MetricLogger:
        """A new logger with the rows of both, matched by label, and the settings of the first."""
        if not isinstance(other, MetricLogger):
            return NotImplemented
        ignored = self._rules.ignore_index, other._rules.ignore_index
        if ignored[0] != ignored[1]:
            raise InputError("Cannot add loggers whose ignore_index differs: {!r} and {!r}.".format(*ignored))
        classes, cells = self._classes.joined(self._cells(), other._classes, other._cells())
        return self._like(classes, cells, self._declared or other._declared)

    def __radd__(self, other: int) -> MetricLogger:
        """Lets ``sum(loggers)`` start from 0."""
        if other != 0:
            return NotImplemented
        return self._like(self._classes.copy(), self._cells(), self._declared)

    def _like(self, classes: Classes, cells: Cells, declared: bool) -> MetricLogger:
        logger = MetricLogger(**asdict(self._rules))
        logger._declared = declared
        logger._start(classes, cells)
        return logger

    def state_dict(self) -> dict[str, Any]:
        """Settings, classes and counts as plain values, which JSON and ``torch.load`` take as they are."""
        return {
            "version": _STATE_VERSION,
            "cells": self._cells().state(),
            "classes": self._classes.state(),
            "declared": self._declared,
            "rules": asdict(self._rules),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Become the logger that gave `state`, settings included."""
        try:
            if state["version"] != _STATE_VERSION:
                raise ValueError(f"its version is {state['version']}, not {_STATE_VERSION}")
            classes, rules = Classes.restored(**state["classes"]), Rules.checked(**state["rules"])
            cells, declared = Cells.restored(len(classes), **state["cells"]), state["declared"]
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"Expected the result of MetricLogger.state_dict(), got {error!r}.") from error
        self._rules, self._declared = rules, declared
        self._start(classes, cells)

    __getstate__ = state_dict
    __setstate__ = load_state_dict

    def sync(self, group: Any = None) -> MetricLogger:
        """A new logger with the counts of all ranks of `torch.distributed`; this one is unchanged.

        Every rank must call it. Without a process group it gives a copy.
        """
        distributed = sys.modules.get("torch.distributed")
        if not (distributed and distributed.is_available() and distributed.is_initialized()):
            return 0 + self
        mine: MetricLogger | InputError
        try:
            mine = 0 + self
        except InputError as error:  # raised here alone, it would leave the other ranks waiting
            mine = error
        gathered: list[Any] = [None] * distributed.get_world_size(group)
        distributed.all_gather_object(gathered, mine, group)
        faults = [
            f"Rank {rank}: {item}" for rank, item in enumerate(gathered) if isinstance(item, InputError)
        ]
        if faults:
            raise InputError(" ".join(faults))
        return sum(gathered[1:], gathered[0])
