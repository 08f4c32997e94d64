"""Check a file of labels against the labels that the predictions already came with."""

import numpy as np

from evalkit.errors import Advice, InputError
from evalkit.formatting import percent
from evalkit.reading.columns import classes, labels
from evalkit.reading.columns.outputs import Outputs
from evalkit.reading.columns.roles import Roles, candidates
from evalkit.reading.columns.rows import is_missing
from evalkit.reading.columns.suggestions import kappa
from evalkit.reading.tables.table import Table

FEWEST_ROWS = 20


def check_against_own_labels(table: Table, roles: Roles, outputs: Outputs) -> None:
    """Refuse labels from --truth that mostly differ from the table's own, since its ids then mean other rows.

    Placeholders, such as a column of zeros or of blanks, contradict nothing.
    """
    for name in candidates(table, "target", roles.used):
        own = _own_labels(table, name, outputs)
        both = ~(is_missing(own) | is_missing(outputs.target))
        own, given = own[both], outputs.target[both]
        if len(own) < FEWEST_ROWS or not (np.ptp(own) and np.ptp(given)):
            continue
        agreement = np.mean(own == given)
        beyond_chance = kappa(own, given) if outputs.classes else np.corrcoef(own, given)[0, 1]
        if beyond_chance < 0.2 or (outputs.classes and agreement < 0.5):
            raise InputError(
                t"its own labels in {name} agree with {roles.target} in only {percent(agreement)} of rows, so the "
                t"two files seem to mean different rows by the same ids or positions. Check that the labels are "
                t"for this split and order. If they are, and {name} is wrong, use {Advice(drop=name)}."
            )
        return


def _own_labels(table: Table, name: str, outputs: Outputs) -> np.ndarray:
    """The column in the form of `outputs.target`, with no label in any row if it cannot be read so."""
    try:
        if not outputs.classes:
            return table.numbers(name)
        own = labels.labels_of(name, table.column(name))
        by_name = classes.places_by_name(own.names, outputs.classes)
        positions = by_name if any(one is not None for one in by_name) else map(labels.as_position, own.names)
        return own.positions(
            [one if one is not None and 0 <= one < len(outputs.classes) else -1 for one in positions]
        )
    except InputError:
        return np.full(len(table), -1 if outputs.classes else np.nan)
