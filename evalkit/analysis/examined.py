"""Match what a live model left in a run with the rows of a report."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.analysis.base import Section
from evalkit.analysis.gallery import worst_first
from evalkit.metrics.rows import RowTable
from evalkit.runs import arrow
from evalkit.runs.run import Rows

CAUSES = Section("causes", "Causes")
MOST_EXPLAINED = 200  # mistakes that get a saliency map, and pictures of their neighbours


def confident_mistakes(table: RowTable) -> np.ndarray:
    """The rows that get a saliency map, the most confident first."""
    return worst_first(table, np.flatnonzero(table.wrong), MOST_EXPLAINED)


def rows_with_ids(source: Rows, ids: np.ndarray) -> np.ndarray:
    """The position of each of these ids, given as text; -1 where options such as --where have left it out."""
    known = source.keys(np.arange(len(source))).cast(pa.string())
    return arrow.to_numpy(
        pc.index_in(arrow.from_strings(ids.tolist()), arrow.chunked(known).combine_chunks()), fill=-1
    )
