"""Counting on a GPU without ever waiting for it.

Launching a kernel costs more than a batch's arithmetic. So a batch costs two launches, one to pick the
winners and one to copy the targets, and then waits; batches of one shape are checked and counted together.
A check cannot raise without waiting, so a bad batch is masked out and its fault noted for the next read.
No index that came from the user reaches a kernel unmasked, where it could trip a device-side assert.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from evalkit.errors import InputError
from evalkit.metrics.arrays import to_numpy
from evalkit.metrics.batches import (
    Rules,
    could_be_label_columns,
    numeric_weights,
    spread_weights,
    with_columns,
)
from evalkit.metrics.classes import Classes
from evalkit.metrics.counts import Cells, Tally
from evalkit.metrics.labels import Text, arrange, as_labels, could_be_multilabel, not_hot, shapes_decide

DENSE_LIMIT = 4096  # classes; their counts then take 134 MB
_MOST_BATCHES = 128
_MOST_ROWS = 1 << 20
_UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)

_FAULTS = {
    "nan": "predicted has NaN scores",
    "target": "{target}, got {value:g}",
    "predicted": "{predicted}, got {value:g} (one column of binary scores needs threshold)",
    "hot": "Expected one-hot targets, a single 1 among zeros (for maps pass one_hot=False, for multi-label task)",
    "ambiguous": "predicted and target could be one-hot rows, label maps or multi-label rows (pass one_hot or task)",
    "weight": "Expected finite weights of 0 or more, got {value:g}",
}


class PendingBatch(NamedTuple):
    """A batch, reduced to (N, ...) tensors that are ours to keep. What does not apply is None."""

    target: Tensor  # labels; positions where `not_one_hot` is given
    predicted: Tensor | None  # labels; positions where `top` is given; None for one column of scores
    top: Tensor | None  # the highest score, NaN if any is
    not_one_hot: Tensor | None  # rows of a one-hot target that are not one-hot
    weight: Tensor | None
    ambiguous: Tensor | None  # one flag for the whole batch


def _stacked(batches: list[PendingBatch]) -> PendingBatch:
    """Batches of one shape, as (batches, rows) tensors."""
    columns = zip(*batches, strict=True)
    return PendingBatch(*(None if c[0] is None else torch.stack(c).reshape(len(c), -1) for c in columns))  # type: ignore[arg-type]


def hold(
    predicted: Tensor, target: Any, weight: Any, classes: Classes, rules: Rules
) -> tuple[Classes, PendingBatch] | None:
    """Reduce a batch, reading none of its values. None if that cannot be done, and the host must take it."""
    top: Tensor | None
    if weight is None and _is_usual(predicted, target, classes, rules):
        top, best = _winners(predicted.detach() if predicted.requires_grad else predicted, None)
        return classes, PendingBatch(target.clone(), best, top, None, None, None)
    target = _target_beside(predicted, target, classes)
    if target is None or not predicted.numel() or predicted.is_complex() or predicted.layout != torch.strided:
        return None
    predicted, target = _widened(predicted.detach()), _widened(target)
    one_hot, ambiguous = rules.one_hot, None
    if not shapes_decide(predicted, target, one_hot, rules.threshold):
        if one_hot or not classes.fixed:
            return None
        one_hot, ambiguous = _guess(predicted, target, len(classes), rules.threshold)
        if ambiguous is not None and could_be_label_columns(predicted, target, classes, rules):
            ambiguous = ambiguous | could_be_multilabel(predicted, target)
    batch = arrange(predicted, target, one_hot, rules.threshold)
    classes = with_columns(classes, batch)
    if not classes.fixed:
        return None
    if weight is not None:
        weight = _widened(_weight_beside(predicted, weight))
        weight = spread_weights(weight, batch.rows).expand(batch.rows).clone()
    top, best = (
        _winners(batch.predicted, rules.threshold) if batch.scored else (None, batch.predicted.clone())
    )
    if batch.hot:
        return classes, PendingBatch(
            (batch.target == 1).byte().argmax(1), best, top, not_hot(batch.target), weight, ambiguous
        )
    return classes, PendingBatch(batch.target.clone(), best, top, None, weight, ambiguous)


def _widened(tensor: Tensor) -> Tensor:
    """The same values in a type that torch can compute with: it only stores float8 and wide unsigned integers."""
    if tensor.dtype in _UNSIGNED:
        return tensor.long()
    return tensor.float() if tensor.is_floating_point() and tensor.itemsize == 1 else tensor


def _without_autocast(device: torch.device) -> AbstractContextManager[Any]:
    if not torch.amp.is_autocast_available(device.type):
        return nullcontext()
    return torch.autocast(device.type, enabled=False)


def _is_usual(predicted: Tensor, target: Any, classes: Classes, rules: Rules) -> bool:
    """(N, K) scores beside (N,) labels. Finding that out the long way costs as much as the kernels do."""
    return (
        isinstance(target, Tensor)
        and target.dtype is torch.int64
        and target.ndim == 1
        and predicted.shape == (target.numel() or None, len(classes))
        and predicted.is_floating_point()
        and predicted.itemsize > 1
        and predicted.layout is torch.strided
        and target.device == predicted.device
        and classes.fixed
        and len(classes) > 1
        and rules.threshold is None
        and rules.one_hot is not False
    )


def _guess(predicted: Tensor, target: Tensor, k: int, threshold: float | None) -> tuple[bool, Tensor | None]:
    """`one_hot` for tensors of one shape, and a flag that is set if their values leave it in doubt."""
    floats = predicted.is_floating_point()
    if floats and threshold is None and predicted.shape[1] == k:
        return True, None
    doubt = ~not_hot(target).any()
    return floats and threshold is not None, doubt if floats else doubt & ~not_hot(predicted).any()


def _winners(scores: Tensor, threshold: float | None) -> tuple[Tensor, Tensor | None]:
    if threshold is not None:
        return scores[:, 0].clone(), None
    top, best = (scores.byte() if scores.dtype == torch.bool else scores).max(1)
    return top, best


def _target_beside(predicted: Tensor, target: Any, classes: Classes) -> Tensor | None:
    if isinstance(target, Tensor) and target.layout == torch.strided:
        return _moved(target, predicted.device)
    values = to_numpy(target, classes.labels)
    if values.dtype.kind in "biuf":
        return _uploaded(values, predicted.device)
    if not (classes.fixed and classes.named and values.size):
        return None
    try:
        labels = as_labels(values, "target")
        positions = classes.positions(target=labels)[0] if isinstance(labels, Text) else labels
    except InputError:  # the label may be in a row that does not count, which the host can tell
        return None
    return _uploaded(positions, predicted.device)


def _weight_beside(predicted: Tensor, weight: Any) -> Tensor:
    if isinstance(weight, Tensor):
        return _moved(weight, predicted.device)
    return _uploaded(numeric_weights(to_numpy(weight)), predicted.device)


def _moved(tensor: Tensor, device: torch.device) -> Tensor:
    tensor = tensor.detach() if tensor.requires_grad else tensor
    if tensor.device == device:
        return tensor
    if tensor.is_cpu:
        # An upload from ordinary memory may wait for the device, and the caller may refill its own pinned one.
        pinned = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=device.type == "cuda")
        tensor = pinned.copy_(tensor)
    return tensor.to(device, non_blocking=True)


def _uploaded(values: Any, device: torch.device) -> Tensor:
    values = np.asarray(values)
    own = np.array(values, np.float64 if values.dtype.kind == "f" else np.int64, order="C")
    return _moved(torch.from_numpy(own), device)


class DeviceTally:
    """The counts of one device, for fixed `classes`. `drain` moves them to `host`.

    With more than `DENSE_LIMIT` classes the counts go to `host` as they are made, which waits now and then.
    """

    def __init__(self, device: torch.device, classes: Classes, rules: Rules, host: Tally) -> None:
        self._device, self._classes, self._rules, self._host = device, classes, rules, host
        self._k = len(classes)
        self._batches: list[PendingBatch] = []
        self._form: list[Any] = []
        self._counted = 0
        self._sums: dict[str, Tensor] = {}
        self._faults: dict[str, Tensor] = {}  # of each kind: its first batch, from 1, and a value at fault
        self._dropped: Tensor | int = 0
        if not classes.by_position:
            self._order = _uploaded(np.argsort(classes.labels), device)
            self._sorted = _uploaded(np.sort(classes.labels), device)

    def add(self, batch: PendingBatch) -> None:
        """Take a batch from `hold`."""
        form = [batch.target.shape, *(None if tensor is None else tensor.dtype for tensor in batch)]
        if form != self._form:
            self._count()
            self._form = form
        self._batches.append(batch)
        if len(self._batches) >= _MOST_BATCHES or len(self._batches) * batch.target.numel() >= _MOST_ROWS:
            self._count()

    @torch.inference_mode()
    def drain(self) -> str | None:
        """Wait for the device and move its counts to the host. Says what was wrong, if a batch was bad."""
        self._count()
        for names in ("rows",), ("weights", "squares"):
            if names[0] in self._sums:
                keys = self._sums[names[0]].nonzero()[:, 0]
                sums = [to_numpy(self._sums[name][keys]) for name in names]
                self._host.add(Cells.at(to_numpy(keys), self._k, *sums))
        return self._complaint(int(self._dropped))

    def _complaint(self, dropped: int) -> str | None:
        if not dropped:
            return None
        expected = {what: self._classes.expected(what) for what in ("target", "predicted")}
        faults = sorted((first.tolist(), kind) for kind, first in self._faults.items())
        causes = [
            f"Batch {batch:.0f}: {_FAULTS[kind].format(value=value, **expected)}."
            for (batch, value), kind in faults
            if batch < np.inf
        ]
        return (
            f"Left out {dropped:,} of the {self._counted:,} batches logged on {self._device} since the last "
            f"read; the others are counted. {' '.join(causes)} To see the rows, log that batch from the CPU."
        )

    @torch.inference_mode()
    def _count(self) -> None:
        if not self._batches:
            return
        # Under autocast, torch refuses to stack the other half-precision type.
        with _without_autocast(self._device):
            batch, self._batches = _stacked(self._batches), []
        target, predicted, keep, faults = self._positions(batch)
        bad = torch.stack([self._note(kind, *fault) for kind, fault in faults.items()]).any(0)
        self._dropped = self._dropped + bad.sum()
        self._counted += len(bad)
        keep = keep & ~bad[:, None]
        weight = None if batch.weight is None else torch.where(keep, batch.weight.double(), 0)
        if self._k > DENSE_LIMIT:
            weights = None if weight is None else to_numpy(weight[keep])
            self._host.add_rows(to_numpy(target[keep]), to_numpy(predicted[keep]), weights)
            return
        keys = torch.where(keep, target * self._k + predicted, 0).flatten()
        for name, values in (
            {"rows": keep.long()} if weight is None else {"weights": weight, "squares": weight**2}
        ).items():
            if name not in self._sums:
                self._sums[name] = values.new_zeros(self._k**2)
            self._sums[name].index_add_(0, keys, values.flatten())

    def _positions(
        self, batch: PendingBatch
    ) -> tuple[Tensor, Tensor, Tensor, dict[str, tuple[Tensor, Tensor]]]:
        """Target and predicted positions, the rows that count, and each fault's rows and values."""
        faults = {}
        keep = torch.ones_like(batch.target, dtype=torch.bool)
        if batch.weight is not None:
            faults["weight"] = ~((batch.weight >= 0) & batch.weight.isfinite()), batch.weight
            keep = batch.weight > 0
        if batch.ambiguous is not None:
            faults["ambiguous"] = batch.ambiguous, batch.ambiguous
        if batch.not_one_hot is None:
            target, stray = self._find(batch.target)
            for label in self._rules.ignored_numbers(self._classes):
                keep = _without(keep, batch.target, label)
            faults["target"] = stray & keep, batch.target
        else:
            target, faults["hot"] = batch.target, (batch.not_one_hot & keep, batch.not_one_hot)
            keep = _without(keep, target, self._classes.find(self._rules.ignore_index))
        if batch.top is None:
            assert batch.predicted is not None
            predicted, stray = self._find(batch.predicted)
            faults["predicted"] = stray & keep, batch.predicted
        else:
            predicted = (
                _above(batch.top, self._rules.threshold) if batch.predicted is None else batch.predicted
            )
            faults["nan"] = batch.top.isnan() & keep, batch.top
        return target, predicted, keep, faults

    def _find(self, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The positions of labels, and which are not classes; the positions of those mean nothing."""
        whole = labels.long()
        if self._classes.by_position:
            positions, stray = whole, (whole < 0) | (whole >= self._k)
        else:
            place = torch.searchsorted(self._sorted, whole).clamp(max=self._k - 1)
            positions, stray = self._order[place], self._sorted[place] != whole
        return positions, stray | (whole != labels.double()) if labels.is_floating_point() else stray

    def _note(self, kind: str, rows: Tensor, values: Tensor) -> Tensor:
        """Remember the first batch with a fault in `rows`, and say which batches have one."""
        bad = rows.any(1)
        first = rows.flatten().byte().argmax(0, keepdim=True)
        number = (first // rows.shape[1] + self._counted + 1).double().masked_fill(~bad.any(), np.inf)
        found = torch.cat([number, values.flatten().double().gather(0, first)])
        earlier = self._faults.get(kind, found)
        self._faults[kind] = torch.where(earlier[:1] <= number, earlier, found)
        return bad


def _without(keep: Tensor, labels: Tensor, ignored: int | None) -> Tensor:
    # Widened first, or torch would compare uint8 labels with -100 as 156.
    wide = labels.double() if labels.is_floating_point() else labels.long()
    return keep if ignored is None else keep & (wide != ignored)


def _above(scores: Tensor, threshold: Any) -> Tensor:
    """The comparison that NumPy makes on the host: in the scores' own precision, float32 for bfloat16."""
    own: dict[torch.dtype, type] = {
        torch.float16: np.float16,
        torch.float32: np.float32,
        torch.bfloat16: np.float32,
    }
    return (scores.double() > float(own.get(scores.dtype, float)(threshold))).long()
