"""Corrections to a multi-label run. A line gives all of its row's labels, as "a; b" or "(none)"."""

from dataclasses import replace

import numpy as np

from evalkit.errors import InputError
from evalkit.metrics.label_sets import NO_LABELS, LabelSets, name_in_set
from evalkit.reading.columns import classes
from evalkit.reading.multilabel.tags import read_tags
from evalkit.reading.tables.table import Table
from evalkit.runs.run import Rows


def corrected_sets(table: Table, column: str, names: tuple[str, ...]) -> tuple[LabelSets, np.ndarray]:
    """Each line's labels, and a code that equal sets share: -1 for a blank, which corrects nothing."""
    given = read_tags(table, column, ";")
    tags = list(given.names or ())
    places = classes.places_by_name(tags, [*map(name_in_set, names), NO_LABELS])
    if unknown := [tag for tag, place in zip(tags, places, strict=True) if place is None]:
        raise InputError(
            f"column {column} has {classes.some(unknown)}, not among the labels {classes.some(names)}. "
            f'Write a row\'s labels as "a; b", or as "{NO_LABELS}".'
        )
    listed = given.present.renumbered([place or 0 for place in places], len(names) + 1)
    sets = replace(listed.where(listed.labels < len(names)), width=len(names))
    return sets, np.where(listed.sizes > 0, sets.fingerprints(names), -1)


def with_sets(source: Rows, rows: np.ndarray, sets: LabelSets, names: tuple[str, ...]) -> Rows:
    """With these true labels for `rows`. An unknown label stays so, unless its row now lists it."""
    old = source.label_sets
    assert old is not None
    places = np.full(len(source), -1)
    places[rows] = np.arange(len(rows))
    given = sets.take(places)
    # The model's decision on an unknown cell was not kept, so only scores can judge it now.
    given = given if old.predicted is None else given - old.unknown
    true = old.true.where(places[old.true.rows] < 0) | given
    return replace(
        source,
        target=true.fingerprints(names),
        label_sets=replace(old, true=true, unknown=old.unknown - given),
    )
