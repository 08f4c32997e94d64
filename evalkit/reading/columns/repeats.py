"""Rows that seem to come more than once."""

import numpy as np
import pyarrow as pa

from evalkit.errors import InputError
from evalkit.reading import headers
from evalkit.runs import arrow
from evalkit.runs.run import Rows

ENOUGH = 20  # rows, under which any of these patterns may be chance


def refuse_pooled(rows: Rows, keys: pa.ChunkedArray | None) -> None:
    """Refuse one split's rows if they are several models' predictions, or the cells of a confusion matrix."""
    for name, column in rows.metadata.items():
        if headers.is_only(name, "SYSTEM") and _come_again(column, rows.target, keys):
            raise InputError(
                f"the same rows come again for each value of {name}. Save each as its own file, for "
                f"evalkit compare; or to pool them, use --drop {name}."
            )
        if headers.is_only(name, "COUNT") and len(rows.metadata) == 1 and _are_cells(rows):
            raise InputError(
                f"{name} seems to count the examples of each pair of labels. Save one row an example, or "
                f"give the counts to MetricLogger as weights. If it is no count, use --drop {name}."
            )


def _come_again(groups: pa.ChunkedArray, target: np.ndarray, keys: pa.ChunkedArray | None) -> bool:
    codes = arrow.encode(groups)[1]
    first, second = (np.flatnonzero(codes == code) for code in (0, 1))
    if len(first) < ENOUGH or not np.array_equal(target[first], target[second]):
        return False
    if keys is not None and arrow.take(keys, first).equals(arrow.take(keys, second)):
        return True
    return bool(
        np.count_nonzero(np.diff(target[first])) > len(np.unique(target[first])) + 5
    )  # not just sorted


def _are_cells(rows: Rows) -> bool:
    if rows.predicted is None or rows.scores is not None or rows.target.dtype.kind == "f" or len(rows) < 4:
        return False
    pairs = rows.target.astype(np.int64) << 32 | rows.predicted
    return len(np.unique(pairs)) == len(pairs)
