"""The rows of a table that still count, with the reason that each of the others does not."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from evalkit.runs import arrow
from evalkit.runs.ledger import SetAside


@dataclass(frozen=True)
class RowSelection:
    """It narrows only through `keep`, so no row leaves without a reason."""

    size: int
    subset: np.ndarray | None = None  # ascending positions in the table; None for all its rows
    set_aside: tuple[SetAside, ...] = ()

    @property
    def positions(self) -> np.ndarray:
        return np.arange(self.size) if self.subset is None else self.subset

    def keep(self, mask: np.ndarray, reason: str) -> RowSelection:
        """The rows where `mask`, of shape (size,), is true. The others are set aside for `reason`."""
        kept = int(np.count_nonzero(mask))
        if kept == self.size:
            return self
        entry = SetAside(self.size - kept, reason)
        return replace(self, size=kept, subset=self.positions[mask], set_aside=(*self.set_aside, entry))

    def take(self, values: Any) -> Any:
        """These rows of an array, an Arrow column, a `Matrix` or `Pictures` that spans the table."""
        if self.subset is None or values is None:
            return values
        if isinstance(values, pa.ChunkedArray):
            return arrow.take(values, self.subset)
        if isinstance(values, np.ndarray):
            return values[self.subset]
        return values.subset(self.subset)
