"""Cheap looks at a whole matrix of scores, whose outcome does not depend on the order of the rows."""

from collections.abc import Callable

import numpy as np

from evalkit.runs import arrow
from evalkit.runs.blocks import Matrix

_BLOCKS = 16  # of a large matrix, read for a sample


def every_row(scores: Matrix, test: Callable[[np.ndarray], np.ndarray]) -> bool:
    """Whether the rows without a NaN all pass `test`, which takes (N, K) scores and gives (N,) booleans.

    False if there are no such rows. The first rows usually fail, and then no more is read.
    """

    def count(block: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            passed = test(block[~np.isnan(block).any(axis=1)])
        return np.array([np.count_nonzero(passed), np.count_nonzero(~passed)])

    _, failed = count(scores.head()[:1000])
    if failed:
        return False
    passed, failed = scores.sum(count, description="Checking the scores")
    return bool(passed and not failed)


def sample_top_columns(scores: Matrix, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ascending positions of rows that have a label and scores, and the highest-scored column in each.

    A large matrix gives the rows of blocks from all over it, and of a block for each class in `target`,
    which is (N,) and -1 for no label.
    """
    sizes = [len(source) for source in scores.sources]
    block_of_row = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    is_read: np.ndarray = np.zeros(len(sizes), bool)
    is_read[arrow.spread_rows(len(sizes), _BLOCKS)] = True
    is_labelled = target >= 0
    is_row_read = is_read[block_of_row]
    is_missed = is_labelled & ~np.isin(target, target[is_row_read])
    _, firsts = np.unique(target[is_missed], return_index=True)
    is_read[block_of_row[is_missed][firsts]] = True
    rows = np.flatnonzero(is_read[block_of_row] & is_labelled)
    top = np.concatenate(scores.subset(rows).sum(_top_columns, description="Checking the scores"))
    return rows[top >= 0], top[top >= 0]


def _top_columns(block: np.ndarray) -> list[np.ndarray]:
    top = block.argmax(axis=1)  # the first NaN, where a row has one
    return [np.where(np.isnan(block[np.arange(len(block)), top]), -1, top)]
