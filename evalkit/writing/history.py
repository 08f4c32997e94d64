"""The numbers that are logged for each epoch, and their form in history.csv."""

import csv
import io
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evalkit.errors import InputError, listing
from evalkit.metrics.arrays import to_numpy
from evalkit.runs import layout


class History:
    """Named numbers by epoch. Adding to it takes the same time however long it is."""

    def __init__(self) -> None:
        self._rows: dict[float, dict[str, float]] = {}
        self._highest_epoch = -math.inf
        self._inherited: dict[float, dict[str, float]] = {}  # from the job before, and free to be replaced

    def __len__(self) -> int:
        return len(self._rows) + len(self._inherited)

    def load(self, path: Path) -> None:
        """Go on from the history.csv of an earlier job."""
        try:
            for cells in csv.DictReader(io.StringIO(layout.read_text(path))):
                row = {name: float(cell) for name, cell in cells.items() if cell}
                self._inherited.setdefault(row.pop("epoch"), {}).update(row)
        except (csv.Error, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{path} cannot be carried on, since it is not a table of numbers with a column epoch. "
                "Restore it, or move it away."
            ) from error

    def drop_abandoned(self) -> bool:
        """Forget the earlier job's epochs past this one's last, as after going back to a checkpoint.

        Says whether there were any. Logging only the first epoch again, such as a baseline, drops none.
        """
        if self._highest_epoch <= min(self._inherited, default=math.inf):
            return False
        abandoned = [epoch for epoch in self._inherited if epoch > self._highest_epoch]
        for epoch in abandoned:
            del self._inherited[epoch]
        return bool(abandoned)

    def check(self, epoch: Any, values: Mapping[str, Any]) -> tuple[float, dict[str, float]]:
        """The arguments for `add`, from what a user gave. An `epoch` of None is the next one."""
        if epoch is None:
            epoch = 1 + (self._highest_epoch if self._rows else max(self._inherited, default=0))
        epoch = float(_as_written(_number("epoch", epoch)))  # so that it is the same one after a resume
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
        rows = self._inherited | {
            epoch: self._inherited.get(epoch, {}) | row for epoch, row in self._rows.items()
        }
        names = dict.fromkeys(name for row in rows.values() for name in row)
        table = csv.DictWriter(text, ["epoch", *names], lineterminator="\n")
        table.writeheader()
        table.writerows({"epoch": _as_written(epoch), **rows[epoch]} for epoch in sorted(rows))
        return text.getvalue().encode()


def _as_written(epoch: float) -> str:
    return f"{epoch:.15g}"


def _number(name: str, value: Any) -> float:
    array = to_numpy(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise InputError(f"log_epoch takes single numbers, but {name} is {value!r:.60}.")
    return float(array.item())
