"""Settle the classes and their order, from all that speaks of them: labels, score headers and lists."""

from collections.abc import Sequence
from string.templatelib import Template
from typing import NamedTuple

import numpy as np

from evalkit.errors import Advice, InputError, listing
from evalkit.metrics.classes import distinct_names
from evalkit.reading import limits
from evalkit.reading.columns import binary, classes, labels, scanning, suggestions
from evalkit.reading.columns.families import Family
from evalkit.reading.columns.labels import Labels
from evalkit.reading.columns.roles import Roles
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables.table import Table
from evalkit.runs.blocks import Matrix
from evalkit.runs.paths import public_name

type Legend = dict[str, str]  # the name of each class number


class Numbered(NamedTuple):
    """Labels as int32 positions in `classes`; -1 where one is missing."""

    classes: list[str]
    target: np.ndarray
    predicted: np.ndarray | None
    references: list[np.ndarray]
    scores: Matrix | None  # a column a class, in that order
    label_one: int | None  # the class that the label 1 stands for, where the labels are 0 and 1
    notes: list[str]


def number(
    table: Table, roles: Roles, options: ReadOptions, declared: list[str] | None, references: Sequence[Labels]
) -> Numbered:
    """`declared` is the list of classes, if there is one. Puts `roles.scores` in the classes' order."""
    target, predicted, notes = _read_labels(table, roles, declared)
    legend = dict(roles.legend)
    scores, names = None, declared
    if roles.scores is not None:
        roles.scores, names = _ordered(roles.scores, declared, legend, options.labels)
        scores = table.matrix(roles.scores.columns)
        names = _score_classes(scores, names, roles.scores)
        if predicted is not None and not legend and all(map(labels.is_integer, names)):
            legend = _legend_by_argmax(scores, names, target, predicted)
    renames, shown = _one_form(legend, names)
    target = target.renamed(renames)
    predicted = None if predicted is None else predicted.renamed(renames)
    target, predicted = _without_blanks(target, predicted, names, notes)
    columns = [target, *references] if predicted is None else [target, *references, predicted]
    if names is None:
        if predicted is not None and not classes.share_a_label(target, predicted):
            labels.check_single_labels(target, predicted.names)
            raise _no_overlap_error(table, roles, options, target, predicted)
        names = _unlisted_classes(columns, predicted, notes)
        if roles.score is not None:
            names = binary.completed(names, options.positive)
        places = classes.match(columns, names, "names")
    else:
        try:
            places = classes.match(columns, names, options.labels)
        except classes.UnknownLabelError as error:
            remedy = _unknown_label_remedy(table, roles, options, columns, names, scores)
            raise InputError(t"{error} {remedy}") from error
        names = classes.spellings(columns, places, names, notes, prefer_labels=declared is None)
    found = [column.positions(own) for column, own in zip(columns, places, strict=True)]
    guessed = None if predicted is None else found.pop()
    names = distinct_names(public_name(shown.get(name, name)) for name in names)
    return Numbered(names, found[0], guessed, found[1:], scores, _label_one(target, places[0]), notes)


def _read_labels(
    table: Table, roles: Roles, declared: list[str] | None
) -> tuple[Labels, Labels | None, list[str]]:
    """The truth, the predictions, and a note if these were renamed."""
    target = labels.read_labels(table, roles.target)
    if roles.predicted is None:
        return target, None, []
    predicted = labels.read_labels(table, roles.predicted)
    scored = roles.scores.classes if roles.scores else None
    if not set(predicted.names).isdisjoint([*(declared or ()), *(scored or ())]):
        return target, predicted, []
    renames = labels.without_affix(predicted.names, target.names)
    return target, predicted.renamed(renames), [classes.renames_note(renames)] if renames else []


def _label_one(target: Labels, places: list[int]) -> int | None:
    numbers = [labels.as_position(name) for name in target.names]
    if not set(numbers) <= {0, 1}:
        return None
    return places[0] if numbers[0] == 1 else 1 - places[0]


def _other_columns(table: Table, roles: Roles, options: ReadOptions) -> list[Advice]:
    """Columns that would do better than the truth or the predictions, where no flag named these."""
    if roles.predicted is None:
        return []
    truths, predictions = [roles.target], [roles.predicted]
    unused = [name for name in table.names if name not in roles.used]
    if options.target is None and options.truth is None:
        truths += unused
    if options.predicted is None:
        predictions += unused
    return suggestions.column_advice(table, options, truths, predictions)


def _no_overlap_error(
    table: Table, roles: Roles, options: ReadOptions, target: Labels, predicted: Labels
) -> InputError:
    problem = f"{classes.labels_in_both(target, predicted)}: no label is in both."
    if advice := _other_columns(table, roles, options):
        return InputError(t"{problem} Name the columns to compare with {advice}.")
    if classes.are_numbers(target.names) and classes.are_numbers(predicted.names):
        return InputError(t"{problem} For measurements, use {Advice(task='regression')}; or renumber one.")
    for numbered, named in ((target, predicted), (predicted, target)):
        if classes.are_numbers(numbered.names):
            numbers = np.array([*map(labels.as_position, numbered.names), -1])[numbered.codes]
            return InputError(t"{problem} {_order_remedy(named, numbers, 'their numbers')}")
    return InputError(
        f"{problem} Spell the labels alike, or name other columns with --target and --predicted."
    )


def _order_remedy(named: Labels, numbers: np.ndarray, what: str) -> Template:
    """Ask for the classes in the order of `what`, and offer the order that the (N,) `numbers` suggest."""
    order = suggestions.class_order(named, numbers)
    if order is None:
        return t"List the classes with --classes, in the order of {what}."
    return t"List the classes in the order of {what}; the rows suggest {labels.classes_advice(order)}."


def _unknown_label_remedy(
    table: Table,
    roles: Roles,
    options: ReadOptions,
    columns: list[Labels],
    names: list[str],
    scores: Matrix | None,
) -> Template:
    target, found = columns[0], classes.found_classes(columns)
    from_one = [str(i + 1) for i in range(len(names))]
    if from_one[-1] in found and set(found) <= set(from_one):
        advice = labels.classes_advice(from_one)
        return t"The labels seem to start at 1: subtract 1, or declare them with {advice}."
    is_foreign = roles.predicted is not None and not classes.share_a_label(target, columns[-1])
    if is_foreign and (others := _other_columns(table, roles, options)):
        return t"Name the columns to compare with {others}."
    if scores is None:
        places = classes.places_by_name(found, names)
        unknown = [name for name, place in zip(found, places, strict=True) if place is None]
        if any(labels.as_position(name) is not None for name in unknown):
            return t"Give every class with --classes, in the order of their numbers."
        return t"Give every class with {labels.classes_advice([*names, *unknown])}."
    if not classes.are_numbers(names) or classes.are_numbers(target.names):
        return t"Fix those labels, or save a score for every class."
    top = np.full(len(target.codes), -1)
    if len(target.names) == scores.width:
        rows, sampled = scanning.sample_top_columns(scores, target.codes)
        top[rows] = sampled
    return _order_remedy(target, top, "the scores")


def _ordered(
    family: Family, declared: list[str] | None, legend: Legend, way: str | None
) -> tuple[Family, list[str] | None]:
    """The score columns in the order of the classes, and those classes. May add to `legend`."""
    if family.classes is None:
        return family, declared
    names = list(family.classes)
    if declared is None and list(map(binary.side, names)) == [1, 0] and way != "positions":
        declared = names[::-1]  # the label 1 is positive, though prob_pos comes before prob_neg
    if declared is None:
        declared = [str(i) for i in range(len(names))]
        # 0, 1, 10, 2 is a model's order when folders name its classes. Any other is only the file's.
        if set(names) != set(declared) or names == sorted(names) or way == "positions":
            return family, names
    places = _header_places(names, declared, legend)
    columns = [column for _, column in sorted(zip(places, family.columns, strict=True))]
    return Family(tuple(columns), tuple(declared)), declared


def _header_places(names: list[str], declared: list[str], legend: Legend) -> list[int]:
    """The declared class that each header is for: by name, by number from 0 or 1, or else in order."""
    count = len(declared)
    by_name = [place for place in classes.places_by_name(names, declared) if place is not None]
    if len(set(by_name)) == len(names) == count:
        return by_name
    for first in (0, 1):
        if set(names) == {str(i + first) for i in range(count)}:
            if first == 1:
                legend.update({name: declared[int(name) - 1] for name in names})
            return [int(name) - first for name in names]
    if by_name or len(names) != count:
        raise InputError(
            t"the {len(names):,} score columns are for {classes.some(names)}, but the {count:,} classes are "
            t"{classes.some(declared)}. Use {labels.classes_advice(names)}, or name other columns with --scores."
        )
    return list(range(count))


def _score_classes(scores: Matrix, names: list[str] | None, family: Family) -> list[str]:
    limits.hold(scores.width, limits.CLASSES, "scores a row", "Name the scores with --scores.")
    if names is not None and len(names) != scores.width:
        raise InputError(
            f"{listing(family.columns)} holds {scores.width:,} scores a row, but there are {len(names):,} "
            f"classes ({classes.some(names)}). Give one class for each score with --classes."
        )
    return [str(i) for i in range(scores.width)] if names is None else names


def _legend_by_argmax(scores: Matrix, names: list[str], target: Labels, predicted: Labels) -> Legend:
    """The names of numbered score columns, if the predicted labels give every one of them away."""
    if all(labels.as_position(name) is not None for name in predicted.names):
        return {}
    top = np.concatenate(scores.sum(lambda block: [block.argmax(axis=1)], description="Naming the scores"))
    legend = labels.legend_of(Labels("", names, top), predicted) or {}
    unnamed = set(names) - set(legend)
    unplaced = set(target.names) - set(legend.values())
    if legend and len(unnamed) == len(unplaced) == 1:  # a class that is never predicted
        legend[unnamed.pop()] = unplaced.pop()
    return legend if len(set(legend.values())) == len(names) else {}


def _one_form(legend: Legend, names: list[str] | None) -> tuple[dict[str, str], Legend]:
    """Renames that make all labels names, if the classes have those, or else numbers; and what to show."""
    numbers = sorted(legend, key=int)
    legend = dict(zip(numbers, distinct_names(legend[number] for number in numbers), strict=True))
    if names is not None and not all(map(labels.is_integer, names)):
        is_listed = None not in classes.places_by_name(list(legend.values()), names)
        return (legend if is_listed else {}), {}
    return {name: number for number, name in legend.items() if not labels.is_integer(name)}, legend


def _without_blanks(
    target: Labels, predicted: Labels | None, names: list[str] | None, notes: list[str]
) -> tuple[Labels, Labels | None]:
    absent = classes.unlabelled(target, predicted, names)
    target = target.renamed(dict.fromkeys(absent))
    if not target.names:
        raise InputError(f"no row has a label in {target.column}. Give them with --truth or --target.")
    if predicted is not None:
        predicted = predicted.renamed(dict.fromkeys(classes.unpredicted(target, predicted, names)))
    if absent:
        notes.append(f"In {target.column}, {classes.some(absent)} is read as no label.")
    return target, predicted


def _unlisted_classes(columns: list[Labels], predicted: Labels | None, notes: list[str]) -> list[str]:
    """The classes when only the labels tell them, and so nothing else would catch a slip in the labels."""
    target = columns[0]
    labels.check_single_labels(target, predicted.names if predicted else ())
    if predicted is not None:
        classes.check_same_numbering(target, predicted)
    names = classes.found_classes(columns)
    if any(labels.as_position(name) not in (0, 1) for name in names):
        notes += labels.respellings(target, predicted)
    return names
