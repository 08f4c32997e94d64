"""The numbers that are logged for each epoch, and their form in history.csv."""

import csv
import io
import math
from collections.abc import Mapping
from typing import Any

from evalkit.errors import InputError, listing
from evalkit.metrics.arrays import to_numpy


class History:
    """Named numbers by epoch. Adding to it takes the same time however long it is."""

    def __init__(self) -> None:
        self._rows: dict[float, dict[str, float]] = {}
        self._highest_epoch = -math.inf

    def __len__(self) -> int:
        return len(self._rows)

    def check(self, epoch: Any, values: Mapping[str, Any]) -> tuple[float, dict[str, float]]:
        """The arguments for `add`, from what a user gave. An `epoch` of None is the next one."""
        if epoch is None:
            epoch = self._highest_epoch + 1 if self._rows else 1
        epoch = _number("epoch", epoch)
        if not math.isfinite(epoch):
            raise InputError(f"epoch must be a finite number, got {epoch}.")
        row = {name: _number(name, value) for name, value in values.items() if value is not None}
        if repeated := sorted(row.keys() & self._rows.get(epoch, {}).keys()):
            raise InputError(
                f"Epoch {epoch:g} already has {listing(repeated)}. Call log_epoch once an epoch, outside "
                "the loop over batches, and keep counting epochs from one phase of training to the next."
            )
        return epoch, row

    def add(self, epoch: float, row: dict[str, float]) -> None:
        self._rows.setdefault(epoch, {}).update(row)
        self._highest_epoch = max(self._highest_epoch, epoch)

    def to_csv(self) -> bytes:
        text = io.StringIO()
        names = dict.fromkeys(name for row in self._rows.values() for name in row)
        table = csv.DictWriter(text, ["epoch", *names], lineterminator="\n")
        table.writeheader()
        table.writerows({"epoch": f"{epoch:.15g}", **self._rows[epoch]} for epoch in sorted(self._rows))
        return text.getvalue().encode()


def _number(name: str, value: Any) -> float:
    array = to_numpy(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise InputError(f"log_epoch takes single numbers, but {name} is {value!r:.60}.")
    return float(array.item())
