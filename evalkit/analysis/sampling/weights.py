"""Row weights, read from a metadata column."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from evalkit.analysis.sampling.columns import weight_column
from evalkit.analysis.settings import Settings
from evalkit.errors import Advice, InputError, counted, listing
from evalkit.runs import arrow
from evalkit.runs.ledger import SetAside
from evalkit.runs.run import Rows, Run

NUMBER = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"


def read_weights(rows: Rows, column: str | None) -> np.ndarray | None:
    """(N,) weights with a mean of 1, or None where the rows have no such column or all weigh the same.

    A negative, missing or infinite weight raises `InputError`.
    """
    if column is None or column not in rows.metadata:
        return None
    values = rows.metadata[column]
    if arrow.is_text(values.type):
        values = arrow.blank(values, ~arrow.matches(values, NUMBER))
    weights = arrow.to_numpy(values.cast(pa.float64(), safe=False))
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        where = "id" if rows.ids is not None else "position (from 0)"
        raise InputError(
            t"In {column}, {counted(len(bad), 'row has', 'rows have')} a weight that is negative, missing, infinite "
            t"or no number; by {where}: {listing(rows.names(bad[:5]), len(bad))}. Fix those weights, or count "
            t"every row once with {Advice(drop=column)}."
        )
    if not weights.any():
        raise InputError(
            t"In {column}, every weight is 0. To count every row once, use {Advice(drop=column)}."
        )
    if not np.ptp(weights):
        return None
    weights = weights / weights.max()
    return weights / weights.mean()


def without_weightless(run: Run, settings: Settings) -> Run:
    """The run with its rows of weight 0 set aside."""
    weights = read_weights(run.rows, weight_column(run.rows, settings))
    if weights is None or weights.all():
        return run
    kept = np.flatnonzero(weights)
    weightless = SetAside(len(weights) - len(kept), "with a weight of 0")
    return replace(run, rows=run.rows.subset(kept), set_aside=(*run.set_aside, weightless))
