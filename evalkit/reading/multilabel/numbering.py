"""Settle the labels and their order, from all that speaks of them, and line up the truth and the outputs."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from evalkit.errors import InputError, counted, listing
from evalkit.metrics.classes import distinct_names
from evalkit.metrics.label_sets import LabelSets, MultiLabels
from evalkit.reading import headers, limits
from evalkit.reading.columns import classes
from evalkit.reading.columns.families import Family
from evalkit.reading.columns.labels import Labels, as_position, respellings
from evalkit.reading.columns.outputs import Outputs, header_kind
from evalkit.reading.columns.roles import Roles, assign_context, sampling_columns
from evalkit.reading.multilabel import wide
from evalkit.reading.multilabel.flags import LabelColumns
from evalkit.reading.multilabel.outputs import find_outputs
from evalkit.reading.multilabel.scores import LabelScores, ListedScores, read_scores
from evalkit.reading.multilabel.truth import read_labels
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables.table import Table, data_rows
from evalkit.runs.paths import public_name
from evalkit.runs.run import Reference, ScoreKind

type Side = LabelColumns | LabelScores


def read_outputs(
    table: Table,
    roles: Roles,
    truth: LabelColumns,
    options: ReadOptions,
    declared: list[str] | None,
    references: Sequence[Reference],
) -> Outputs:
    """The truth and the model's outputs for every row. Gives `roles` the columns that they came from.

    `Outputs.target` and `predicted` are the fingerprints of the rows' sets of labels.
    """
    roles.used.update(filter(None, [roles.target, roles.id]))
    predicted, scores = _read_sides(table, roles, truth, options)
    assign_context(table, options, roles)
    sides: list[Side] = [side for side in (truth, scores, predicted) if side is not None]
    names = declared or _label_names(sides)
    limits.hold(len(names), limits.CLASSES, "labels", "Check which columns hold them.")
    width, shown = len(names), distinct_names(map(public_name, names))
    places = _places(truth, names, options)
    true, unknown = truth.present.renumbered(places, width), truth.unknown.renumbered(places, width)
    outputs = Outputs(np.where(truth.blank, -1, true.fingerprints(shown)), classes=shown)
    outputs.notes += [*truth.notes, *_order_notes(sides, declared)]
    given = None
    if predicted is not None:
        places = _places(predicted, names, options)
        gaps = predicted.unknown.renumbered(places, width) - unknown
        given = predicted.present.renumbered(places, width) - unknown
        outputs.predicted = np.where(predicted.blank | (gaps.sizes > 0), -1, given.fingerprints(shown))
        _check_overlap(truth, predicted, declared is not None)
        if declared is None and not any(side.is_complete for side in sides):
            outputs.notes += respellings(_tags(truth), _tags(predicted))
    if scores is not None:
        outputs.scores = scores.arranged(_places(scores, names, options), width)
        outputs.score_kind = cast(ScoreKind | None, options.score_kind) or header_kind(scores.columns)
        outputs.score_columns, outputs.threshold = scores.columns, options.threshold
        if isinstance(scores, ListedScores) and len(scores.values) < len(table) * width:
            outputs.notes.append("A label that a row's scores do not list has the lowest score.")
    if predicted is not None and options.threshold is not None:
        outputs.threshold = None
        outputs.notes.append("The predicted labels stand; --drop their columns to use the threshold.")
    outputs.reference_sets = [
        MultiLabels(LabelSets.of_mask(one.target == 1), LabelSets.of_mask(one.target < 0))
        for one in references
    ]
    outputs.references = [sets.true.fingerprints(shown) for sets in outputs.reference_sets]
    outputs.label_sets = MultiLabels(true, unknown, given)
    return outputs


def _read_sides(
    table: Table, roles: Roles, truth: LabelColumns, options: ReadOptions
) -> tuple[LabelColumns | None, LabelScores | None]:
    found = find_outputs(table, roles.used | sampling_columns(table, options), truth, options)
    predicted = scores = None
    if found.scores:
        is_wide = len(found.scores) > 1
        names = _header_names(found.scores) if is_wide else table.headers.get(found.scores[0])
        free = [name for name in table.names if name not in roles.used]
        scores = read_scores(table, found.scores, names, free)
        roles.scores = Family(scores.columns, None)
    if found.predicted:
        predicted = read_labels(table, found.predicted, truth.separator)
        roles.predicted = predicted.title
    roles.used.update(found.predicted, found.spare, scores.columns if scores else ())
    return predicted, scores


def _tags(side: LabelColumns) -> Labels:
    """Every use of a tag, as one column."""
    return Labels(side.title, list(side.names or ()), side.present.labels)


def _header_names(columns: list[str]) -> list[str] | None:
    is_headless = all(headers.words(name).startswith("column ") for name in columns)
    return None if is_headless else wide.label_names(columns)


def _label_names(sides: Sequence[Side]) -> list[str]:
    """Those of the first side that has a place for every label; or else the tags in use."""
    complete = [side for side in sides if side.is_complete]
    named = [side.names for side in complete if side.names is not None]
    if named:
        return distinct_names(min(named, key=classes.are_numbers))
    tags = [Labels("", list(side.names or ()), np.empty(0)) for side in sides if not side.is_complete]
    in_use = classes.found_classes(tags)
    if complete and not classes.are_numbers(in_use):
        raise InputError(
            f"nothing says which label each of the {complete[0].width:,} values in {listing(complete[0].columns)} "
            "is for. List the labels in that order with --classes."
        )
    if not complete and not in_use:
        raise InputError(f"no row has a label in {listing(sides[0].columns)}. Name them with --target.")
    return [str(k) for k in range(complete[0].width)] if complete else in_use


def _places(side: Side, names: list[str], options: ReadOptions) -> list[int]:
    """Where each of a side's labels is among `names`."""
    title = listing(side.columns, most=3)
    if side.is_complete and side.width != len(names):
        lacking = [name for name in names if name not in (side.names or names)]
        raise InputError(
            f"{title} has {counted(side.width, 'value')} a row, but there are {len(names):,} labels "
            f"({classes.some(lacking or names)}). Give each label one, or --drop its other columns."
        )
    if side.names is None:
        return list(range(len(names)))
    own = list(side.names)
    if classes.are_numbers(own) and not side.is_complete:
        found = list(classes.number_places(own, names, options.labels).values())
    else:
        found = classes.places_by_name(own, names)
    if (
        side.is_complete
        and None in found
        and (classes.are_numbers(own) or not any(k is not None for k in found))
    ):
        numbers = [as_position(name) or 0 for name in own]
        return list(
            np.argsort(np.argsort(numbers, kind="stable")).tolist()
        )  # prob_0, prob_1, or else as they come
    if unknown := [name for name, place in zip(own, found, strict=True) if place is None]:
        raise InputError(
            f"{title} has {classes.some(unknown)}{_first_row(side, own.index(unknown[0]))}, not among the "
            f"{len(names):,} labels {classes.some(names)}. Fix that, or give every label a score and a name."
        )
    return [place for place in found if place is not None]


def _first_row(side: Side, label: int) -> str:
    if side.is_complete or not isinstance(side, LabelColumns):
        return ""
    return f" (first in {data_rows(side.present.rows_with(label)[:1])})"


def _order_notes(sides: Sequence[Side], declared: list[str] | None) -> list[str]:
    named = [side for side in sides if side.is_complete and side.names is not None]
    unnamed = [side for side in sides if side.names is None]
    if declared is not None or not named or not unnamed:
        return []
    return [
        f"{listing(unnamed[0].columns, most=3)} is read in the order of {listing(named[0].columns, most=3)}, "
        "since nothing names its labels."
    ]


def _check_overlap(truth: LabelColumns, predicted: LabelColumns, are_listed: bool) -> None:
    if are_listed or truth.is_complete or predicted.is_complete or not (truth.names and predicted.names):
        return
    if set(truth.names).isdisjoint(predicted.names):
        raise InputError(
            f"{truth.title} has {classes.some(truth.names)} and {predicted.title} has "
            f"{classes.some(predicted.names)}: no label is in both. Spell them alike, or list them with --classes."
        )
