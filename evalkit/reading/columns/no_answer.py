"""Blank predictions, which count as wrong answers with `free_text`."""

import numpy as np

from evalkit.reading.columns.labels import labels_of
from evalkit.reading.columns.roles import Roles
from evalkit.reading.tables.table import Table

NO_ANSWER = "(no answer)"


def unanswered_rows(table: Table, roles: Roles, target: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """(N,) flags for the rows with a label and a blank prediction. A split with no prediction has none."""
    is_blank = predicted < 0
    is_unanswered: np.ndarray = is_blank & (target >= 0)
    if roles.split is None or not is_unanswered.any():
        return is_unanswered
    split = labels_of(roles.split, table.column(roles.split)).codes
    return is_unanswered & np.isin(split, split[~is_blank])
