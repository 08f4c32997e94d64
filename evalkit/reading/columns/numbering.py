"""Settle the classes and their order, from all that speaks of them: labels, score headers and lists."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evalkit.errors import InputError, listing
from evalkit.metrics.classes import distinct_names
from evalkit.reading import limits
from evalkit.reading.columns import binary, classes, ids, labels
from evalkit.reading.columns.families import Family
from evalkit.reading.columns.labels import Labels
from evalkit.reading.columns.roles import Roles
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables.table import Table
from evalkit.runs.blocks import Matrix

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
    target, predicted = _read(table, roles)
    legend, scores, names = dict(roles.legend), None, declared
    if roles.scores is not None:
        roles.scores, names = _ordered(roles.scores, declared, legend, options.labels)
        scores = table.matrix(roles.scores.columns)
        names = _score_classes(scores, names, roles.scores)
        if predicted is not None and not legend and all(map(labels.is_integer, names)):
            legend = _legend_by_argmax(scores, names, target, predicted)
    renames, shown = _one_form(legend, names)
    target, predicted = target.renamed(renames), predicted and predicted.renamed(renames)
    target, predicted, notes = _without_blanks(target, predicted, names)
    columns = [target, *references, *filter(None, [predicted])]
    if names is None:
        names = _unlisted(columns, predicted, notes)
        names = binary.completed(names, options.positive) if roles.score is not None else names
        places = classes.match(columns, names, "names")
    else:
        places = classes.match(columns, names, options.labels)
        names = classes.spellings(columns, places, names, notes, prefer_labels=declared is None)
    found = [column.positions(own) for column, own in zip(columns, places, strict=True)]
    guessed = None if predicted is None else found.pop()
    names = distinct_names(ids.public_name(shown.get(name, name)) for name in names)
    return Numbered(names, found[0], guessed, found[1:], scores, _label_one(target, places[0]), notes)


def _read(table: Table, roles: Roles) -> tuple[Labels, Labels | None]:
    target = labels.read_labels(table, roles.target)
    if roles.predicted is None:
        return target, None
    predicted = labels.read_labels(table, roles.predicted)
    # What a Hugging Face model calls classes that were given no names.
    unnamed = {name: name[6:] for name in predicted.names if re.fullmatch(r"LABEL_\d+", name)}
    return target, predicted if unnamed.keys() & set(target.names) else predicted.renamed(unnamed)


def _label_one(target: Labels, places: list[int]) -> int | None:
    numbers = [labels.as_position(name) for name in target.names]
    return (places[0] if numbers[0] else 1 - places[0]) if set(numbers) <= {0, 1} else None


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
            legend.update({name: declared[int(name) - 1] for name in names} if first else {})
            return [int(name) - first for name in names]
    if by_name or len(names) != count:
        raise InputError(
            f"the {len(names):,} score columns are for {classes.some(names)}, but the {count:,} classes are "
            f"{classes.some(declared)}. Make --classes agree, or name the columns with --scores."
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
    columns, left = set(names) - set(legend), set(target.names) - set(legend.values())
    if legend and len(columns) == len(left) == 1:
        legend[columns.pop()] = left.pop()
    return legend if len(set(legend.values())) == len(names) else {}


def _one_form(legend: Legend, names: list[str] | None) -> tuple[dict[str, str], Legend]:
    """Renames that make all labels names, if the classes have those, or else numbers; and what to show."""
    numbers = sorted(legend, key=int)
    legend = dict(zip(numbers, distinct_names(legend[number] for number in numbers), strict=True))
    if names is not None and not all(map(labels.is_integer, names)):
        return {} if None in classes.places_by_name(list(legend.values()), names) else legend, {}
    return {name: number for number, name in legend.items() if not labels.is_integer(name)}, legend


def _without_blanks(
    target: Labels, predicted: Labels | None, names: list[str] | None
) -> tuple[Labels, Labels | None, list[str]]:
    absent = classes.unlabelled(target, predicted, names)
    target = target.renamed(dict.fromkeys(absent))
    if not target.names:
        raise InputError(f"no row has a label in {target.column}. Give them with --truth or --target.")
    if predicted is not None:
        predicted = predicted.renamed(dict.fromkeys(classes.unpredicted(target, predicted, names)))
    notes = [f"In {target.column}, {classes.some(absent)} is read as no label."] if absent else []
    return target, predicted, notes


def _unlisted(columns: list[Labels], predicted: Labels | None, notes: list[str]) -> list[str]:
    """The classes when only the labels tell them, and so nothing else would catch a slip in the labels."""
    target = columns[0]
    labels.refuse_label_sets(target, predicted.names if predicted else ())
    if predicted is not None:
        classes.refuse_strangers(target, predicted)
    names = classes.found_classes(columns)
    if any(labels.as_position(name) not in (0, 1) for name in names):
        notes += labels.respellings(target, predicted)
    return names
