"""The rows on which two runs' predictions differ, and which of them a page has room for."""

import math
from dataclasses import replace

import numpy as np

from evalkit.analysis.example_table import example_details
from evalkit.analysis.gallery import choose_mistakes, examples, room_for
from evalkit.comparison.changes import BROKEN, FIXED, OTHER, ChangedRow, ChangedRows
from evalkit.metrics.rows import PairedRows, RowTable, relabelled
from evalkit.runs.masking import masked
from evalkit.runs.run import Rows


def changed_rows(
    pair: PairedRows, sources: tuple[Rows, Rows], most: int, pictured: int, images: bool
) -> ChangedRows:
    """Every changed row. A page holds `most` of them, and `pictured` with a picture from whichever run has one."""
    rows, outcome = _by_outcome(pair)
    own = rows, rows if pair.order is None else pair.order[rows]  # each run's positions
    base, new = (
        _in_classes(table.take(at), pair.classes)
        for table, at in zip((pair.base, pair.new), own, strict=True)
    )
    groups = [np.flatnonzero(outcome == kind) for kind in (BROKEN, FIXED, OTHER)]

    side = int(sources[0].pictures is None and (sources[1].pictures is not None or sources[0].text is None))
    pictures = sources[side].pictures if images else None
    shares = _shares(groups, room_for(pictures, own[side], pictured))
    chosen = [
        choose_mistakes(table, group, None, share)
        for table, group, share in zip((new, base, new), groups, shares, strict=True)
    ]
    shown = np.concatenate(chosen)
    held = np.concatenate([group[:share] for group, share in zip(groups, _shares(groups, most), strict=True)])
    held = np.union1d(held, shown)

    source, at = sources[side], own[side]
    details = example_details(source, at[held], at[shown], (), images)
    place = dict(zip(at[held].tolist(), held.tolist(), strict=True)) if details else {}
    found = examples(source, replace((pair.base, pair.new)[side], scores=None), at[shown], images=images)
    named = int(sources[0].ids is None and sources[1].ids is not None)
    ids = sources[named].keys(own[named])
    fields = zip(
        map(masked, sources[named].names(own[named][shown])),
        new.labels("true", shown),
        *(table.labels("predicted", shown) for table in (base, new)),
        *(_confidence(table, shown) for table in (base, new)),
        [example.picture for example in found],
        [example.text for example in found],
        shown.tolist(),
        strict=True,
    )
    return ChangedRows(
        ids,
        base,
        new,
        outcome,
        held,
        {name: {place[row]: value for row, value in values.items()} for name, values in details.items()},
        tuple(ChangedRow(*values) for values in fields),
    )


def _by_outcome(pair: PairedRows) -> tuple[np.ndarray, np.ndarray]:
    """The changed rows and their outcomes: broken first, and within each the largest or most confident change."""
    rows = np.flatnonzero(np.not_equal(*pair.predicted) | np.not_equal(*pair.loss))
    before, after = (np.sqrt(loss[rows], dtype=float) for loss in pair.loss)
    outcome = np.select([after > before, after < before], [BROKEN, FIXED], OTHER)
    base, new = (
        values[rows] for values in pair.both(lambda table: table.columns.get("confidence", table.loss))
    )
    confidence = np.where(outcome == FIXED, base, new).astype(float)  # of the prediction that is the worse
    order = np.lexsort((-confidence, -np.abs(after - before), outcome))
    return rows[order], outcome[order]


def _in_classes(table: RowTable, classes: tuple[str, ...]) -> RowTable:
    """With its labels as positions in `classes`, which hold all its own."""
    if table.label_sets is not None:
        places = relabelled(np.arange(len(table.classes)), table.classes, classes).tolist()
        return replace(table, classes=classes, label_sets=table.label_sets.renumbered(places, len(classes)))
    target, predicted = (
        relabelled(labels, table.classes, classes) for labels in (table.target, table.predicted)
    )
    return replace(table, classes=classes, target=target, predicted=predicted)


def _shares(groups: list[np.ndarray], room: int) -> list[int]:
    """How many of each group fit in `room`: equal shares, and what a small group leaves goes to the others."""
    shares = [0] * len(groups)
    for done, i in enumerate(sorted(range(len(groups)), key=lambda i: len(groups[i]))):
        shares[i] = min(len(groups[i]), (room - sum(shares)) // (len(groups) - done))
    return shares


def _confidence(table: RowTable, rows: np.ndarray) -> list[float]:
    return (
        table.columns["confidence"][rows].tolist()
        if "confidence" in table.columns
        else [math.nan] * len(rows)
    )
