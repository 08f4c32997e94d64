"""`MetricLogger`: confusion counts for a training or evaluation loop, and all that can be read off them.

A whole evaluation::

    m = MetricLogger(classes=["cat", "dog"])
    for images, labels in loader:
        m.log(model(images), labels)
    print(m)
"""

import sys
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd
lazy from matplotlib.axes import Axes

from evalkit import charts
from evalkit.counters.figures import Figures
from evalkit.counters.labelled_counts import LabelledCounts
from evalkit.counters.single_label import SingleLabelCounter
from evalkit.errors import InputError
from evalkit.matrices import crop
from evalkit.metrics import rates
from evalkit.metrics.arrays import is_tensor, never_compiled, to_numpy
from evalkit.metrics.batches import Rules
from evalkit.metrics.classes import Classes, Label
from evalkit.metrics.estimate import Estimate, flat_summary
lazy from evalkit.counters.multilabel import MultilabelCounter
lazy from evalkit.metrics.transfers import Transfers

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


class _UnavailableError(InputError, AttributeError):
    """An AttributeError too, so that `hasattr` and debuggers can ask about a figure that a logger lacks."""


def _figure(name: str, doc: str, group: str = "averages") -> Any:
    """A property that gives a copy of one figure from that `group` of the `Figures`."""

    def read(logger: MetricLogger) -> Any:
        figures = getattr(logger._read(), group)
        if name not in figures:
            raise logger._lacks(name)
        figure = figures[name]
        return figure.value if isinstance(figure, Estimate) else copy(figure)

    return property(read, doc=doc)


def _new_counter(classes: Classes, rules: Rules) -> Any:
    return (MultilabelCounter if rules.task == "multilabel" else SingleLabelCounter)(classes, rules)


def _stays_on_device(predicted: Any) -> bool:
    return getattr(predicted, "is_cuda", False) is True


class MetricLogger:
    """Counts predictions batch by batch. 0/0 is NaN, and every array that it returns is a fresh copy.

    Args:
        classes: A count, or the labels in score-column order. With text classes, integer labels are
            positions in the list. With None they are learnt: integers from 0 to 999,999 mean
            ``range(max + 1)``, and other labels are sorted.
        task: "classification" for one class a row, or "multilabel" for a column of 0 and 1 for each label.
            With None it is the first, and a batch that could be either is refused.
        scores: True to get `top_k_accuracy`, `log_loss`, `brier`, `ece`, AUC and average precision too.
        score_kind: "probs", "logits", or "ranking" for scores such as margins. With None the first batch
            settles it, and a later one that contradicts it is refused.
        one_hot: True if `predicted` holds scores or one-hot rows; False if it holds labels. With None,
            one more axis than `target` means scores, and so do floats beside one-hot targets.
        threshold: For one column of binary scores: above it is the second class. 0.5 for probabilities,
            0 for logits. For multi-label, a label is given above it, and those are the defaults.
        ignore_index: Rows with this target are dropped, and its class is left out of the averages. For
            multi-label, a cell with this target is unknown, as are -1, -100 and NaN.
        class_axis: For scores with more than two axes: 1 for (N, K, ...), or -1 for (N, ..., K). With None it
            is 1, and a shape that fits both is refused unless an earlier batch has settled it.
    """

    def __init__(
        self,
        classes: Any = None,
        *,
        task: str | None = None,
        scores: bool = False,
        score_kind: str | None = None,
        one_hot: bool | None = None,
        threshold: float | None = None,
        ignore_index: Label | None = None,
        class_axis: int | None = None,
    ) -> None:
        rules = Rules.checked(one_hot, threshold, ignore_index, class_axis, task, scores, score_kind)
        declared = Classes(classes)
        rules.check_classes(declared)
        self._start(_new_counter(declared, rules), declared.fixed)

    def _start(self, counter: Any, declared: bool) -> None:
        self._counter: SingleLabelCounter | MultilabelCounter = counter
        self._declared = declared
        self._transfers: Transfers | None = None

    @never_compiled
    def log(self, predicted: Any, target: Any, weight: Any = None) -> None:
        """Count a batch, or one row. Predicted comes first, as in PyTorch and unlike scikit-learn.

        `predicted` is (N, ...) labels or (N, K, ...) scores; `target` is (N, ...) labels or (N, K, ...)
        one-hot rows; `weight` is one number, (N,) or (N, ...). For multi-label, both are (N, K, ...).
        Nothing passed in is kept.

        Bad input raises `InputError` and changes nothing. On a CUDA device this does not wait to look at
        the values, so a batch with bad ones is left out and raised once, at the next read.
        """
        counter = self._counter
        labels = counter.classes.labels
        if not _stays_on_device(predicted):
            counter.log(to_numpy(predicted, labels), to_numpy(target, labels), weight)
            return
        target = target if is_tensor(target) else to_numpy(target, labels)
        if counter.counts_on_device:
            counter.log(predicted, target, weight)
            return
        self._transfers = self._transfers or Transfers()
        self._transfers.deliver(self._log_on_host, wait=False)
        self._transfers.start(
            predicted, target, weight if weight is None or is_tensor(weight) else to_numpy(weight)
        )

    def _log_on_host(self, predicted: Any, target: Any, weight: Any) -> None:
        self._counter.log(to_numpy(predicted), to_numpy(target), weight)

    def reset(self) -> None:
        """Forget every row, and any classes or kind of score that were learnt from them."""
        classes = self._counter.classes if self._declared else Classes()
        self._start(_new_counter(classes, self._counter.rules), self._declared)

    def _settled(self) -> Any:
        """The counter, once the batches that are on their way from a device have reached it."""
        transfers, self._transfers = self._transfers, None
        if transfers is not None:
            transfers.deliver(self._log_on_host, wait=True)
            transfers.raise_faults()
        return self._counter

    def _read(self) -> Figures:
        return self._settled().figures()

    def _read_matrix(self, name: str) -> LabelledCounts:
        figures = self._read()
        if not isinstance(figures, LabelledCounts):
            raise self._lacks(name)
        return figures

    def _lacks(self, name: str) -> InputError:
        rules = self._counter.rules
        is_ranked = name.endswith(("roc_auc", "average_precision"))
        if rules.task == "multilabel" and not is_ranked:
            return _UnavailableError(
                f"{name} is for one class a row, and this logger is multi-label. summary() lists its figures."
            )
        is_multilabel = name in ("sample_f1", "subset_accuracy", "hamming_loss") or name.startswith("micro_")
        needs = ["task='multilabel'"] * is_multilabel + ["scores=True"] * (is_ranked or not is_multilabel)
        return _UnavailableError(f"{name} needs MetricLogger({', '.join(needs)}).")

    @property
    def classes(self) -> list[Label]:
        """The labels, in the order of the matrix and of every per-class array."""
        return list(self._read().labels)

    @property
    def n(self) -> int | float:
        """The number of rows counted, or their total weight."""
        return self._read().n

    @property
    def matrix(self) -> np.ndarray:
        """``matrix[true, predicted]``: int64, or float64 with weights. Refuses over 10,000 classes."""
        return self._read_matrix("matrix").cells.matrix()

    def cells(self) -> list[Cell]:
        """The matrix's non-zero (true, predicted, count), row by row, for any number of classes."""
        cells = self._read_matrix("cells").cells
        return list(
            map(Cell, cells.true.tolist(), cells.predicted.tolist(), cells.count.tolist(), strict=True)
        )

    @property
    def support(self) -> np.ndarray:
        """The rows of each true class."""
        return self._read().support.copy()

    accuracy = _figure("accuracy", "The share of rows that are right.")
    balanced_accuracy = _figure("balanced_accuracy", "Mean recall over the classes found in truth.")
    macro_precision = _figure(
        "macro_precision", "Mean precision over the classes found; undefined counts as 0."
    )
    macro_recall = _figure("macro_recall", "Mean recall over the classes found; undefined counts as 0.")
    macro_f1 = _figure("macro_f1", "Mean F1 over the classes found in truth or predictions.")
    macro_iou = _figure("macro_iou", "Mean IoU over the classes found in truth or predictions.")
    micro_precision = _figure("micro_precision", "Accuracy, unless the ignored class is predicted.")
    micro_recall = _figure("micro_recall", "The same as accuracy.")
    micro_f1 = _figure("micro_f1", "Accuracy, unless the ignored class is predicted.")
    weighted_precision = _figure("weighted_precision", "Mean precision, weighted by support.")
    weighted_recall = _figure("weighted_recall", "The same as accuracy.")
    weighted_f1 = _figure("weighted_f1", "Mean F1, weighted by support.")
    mcc = _figure("mcc", "Matthews correlation; NaN if truth or predictions hold one class only.")
    kappa = _figure("kappa", "Cohen's kappa.")

    sample_f1 = _figure("sample_f1", "For multi-label: the mean of each row's F1; undefined counts as 0.")
    subset_accuracy = _figure("subset_accuracy", "For multi-label: the share of rows with no mistake.")
    hamming_loss = _figure("hamming_loss", "For multi-label: the share of known cells that are wrong.")

    log_loss = _figure("log_loss", "Mean surprise at the true class, in nats.", "scored")
    brier = _figure("brier", "The mean squared error of the probabilities.", "scored")
    ece = _figure("ece", "The mean gap between confidence and accuracy, over 15 bins.", "scored")
    roc_auc = _figure("roc_auc", "Each class's ROC AUC against the rest.", "ranked")
    average_precision = _figure("average_precision", "Each class's, against the rest.", "ranked")
    macro_roc_auc = _figure("macro_roc_auc", "The mean over the classes that have one.", "ranked_averages")
    macro_average_precision = _figure(
        "macro_average_precision", "The mean over the classes that have one.", "ranked_averages"
    )
    micro_roc_auc = _figure("micro_roc_auc", "For multi-label: that of all the cells.", "ranked_averages")
    micro_average_precision = _figure(
        "micro_average_precision", "For multi-label: that of all the cells.", "ranked_averages"
    )

    precision = _figure("precision", "TP / (TP + FP) for each class.", "class_values")
    recall = _figure("recall", "TP / (TP + FN) for each class.", "class_values")
    f1 = _figure("f1", "2TP / (2TP + FP + FN) for each class.", "class_values")
    specificity = _figure("specificity", "TN / (TN + FP) for each class.", "class_values")
    iou = _figure("iou", "TP / (TP + FP + FN) for each class.", "class_values")
    class_accuracy = _figure(
        "class_accuracy", "One against the rest, (TP + TN) / N. See also `recall`.", "class_values"
    )

    def top_k_accuracy(self, k: int) -> float:
        """How often the true class is among the `k` best scored, for `k` up to 255. The lowest class wins a tie."""
        scores = self._read_matrix("top_k_accuracy").scores
        if scores is None:
            raise self._lacks("top_k_accuracy")
        return scores.top_k(k).value

    def interval(self, metric: str) -> tuple[Any, Any]:
        """The 95% (low, high) of the attribute named `metric`: floats, or arrays for a per-class one.

        They are NaN for a figure that has no interval.
        """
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
        counts = self._read_matrix("most_confused")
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
        return flat_summary(counts.n, figures, prefix)

    def to_frame(self) -> pd.DataFrame:
        """One row a class, indexed by label: support, and each rate with its `_low` and `_high`."""
        counts = self._read()
        columns = {"support": counts.support}
        for name, arrays in counts.rates.items():
            columns.update(zip((name, f"{name}_low", f"{name}_high"), arrays, strict=True))
        return pd.DataFrame(
            columns | counts.ranked, index=pd.Index(list(counts.labels), name="class"), copy=True
        )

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
        counts = self._read_matrix("plot")
        if not counts.labels:
            raise InputError("There is nothing to plot yet: log a batch first.")
        shown = counts.shown() if classes is None else counts.positions(classes)
        matrix = crop(counts.cells, counts.names, shown)
        return charts.confusion_matrix(matrix, ax, normalize=normalize, truth_axis=truth_axis)

    def __str__(self) -> str:
        return self._read().text()

    def __repr__(self) -> str:
        # Debuggers call this, so it must not wait for a device or use up its one error.
        defaults, given = asdict(Rules()), asdict(self._counter.rules)
        settings = [f"{name}={value!r}" for name, value in given.items() if value is not defaults[name]]
        return f"<MetricLogger of {', '.join([f'{len(self._counter.classes):,} classes', *settings])}>"

    def _repr_html_(self) -> str:
        return self._read().html()

    def __add__(self, other: MetricLogger) -> MetricLogger:
        """A new logger with the rows of both, matched by label, and the settings of the first."""
        if not isinstance(other, MetricLogger):
            return NotImplemented
        first, second = self._settled(), other._settled()
        if type(first) is not type(second):
            raise InputError("Cannot add a multi-label logger to one with one class a row.")
        for name in ("ignore_index", "scores"):
            if (own := getattr(first.rules, name)) != (theirs := getattr(second.rules, name)):
                raise InputError(f"Cannot add loggers whose {name} differs: {own!r} and {theirs!r}.")
        total = MetricLogger()
        total._start(first.plus(second), self._declared or other._declared)
        return total

    def __radd__(self, other: int) -> MetricLogger:
        """Lets ``sum(loggers)`` start from 0."""
        if other != 0:
            return NotImplemented
        return self + MetricLogger(**asdict(self._counter.rules))

    def state_dict(self) -> dict[str, Any]:
        """Settings, classes and counts as plain values, which JSON and ``torch.load`` take as they are."""
        counter = self._settled()
        return {
            "version": _STATE_VERSION,
            **counter.state(),
            "classes": counter.classes.state(),
            "declared": self._declared,
            "rules": asdict(counter.rules),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Become the logger that gave `state`, settings included."""
        try:
            if state["version"] != _STATE_VERSION:
                raise ValueError(f"its version is {state['version']}, not {_STATE_VERSION}")
            counter = _new_counter(Classes.restored(**state["classes"]), Rules.checked(**state["rules"]))
            counter.restore(state)
            self._start(counter, state["declared"])
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"Expected the result of MetricLogger.state_dict(), got {error!r}.") from error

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
