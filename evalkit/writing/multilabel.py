"""A multi-label batch as the columns of a part."""

import numpy as np
import pyarrow as pa

from evalkit.errors import InputError
from evalkit.metrics.batches import Rules
from evalkit.metrics.labels import rows_of
from evalkit.metrics.multilabel_batches import read_multilabel
from evalkit.runs.arrow import from_numpy

UNKNOWN = -100  # in a stored target; a reader may take -1 for an absent label


def checked_rows(
    predicted: np.ndarray, target: np.ndarray, are_scores: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The (N, K) output, and the target as int8 with `UNKNOWN` cells. A single row may come as (K,)."""
    if target.ndim > 2 or target.shape[-1:] == (1,):
        raise InputError(
            f"A multi-label run takes (N, K) arrays for two labels or more, but target has shape {target.shape}."
        )
    batch, _ = read_multilabel(predicted, target, None, Rules(threshold=0 if are_scores else None), None)
    predicted = predicted.reshape(batch.target.shape)
    known = True if batch.known is None else batch.known
    if (infinite := (predicted == np.inf) & known).any():
        raise InputError(
            f"predicted has infinite scores in {rows_of(infinite)}. Half precision may have overflowed."
        )
    return predicted if are_scores else batch.given & known, np.where(known, batch.target, np.int8(UNKNOWN))


def flag_lists(flags: np.ndarray) -> pa.Array:
    """A copy of (N, K) small whole numbers or booleans, as a list a row."""
    return pa.FixedSizeListArray.from_arrays(
        from_numpy(flags.astype(np.int8, order="C").ravel()), flags.shape[1]
    )
