"""The list of classes, and each label's position in it."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from evalkit.errors import Advice, InputError, listing
from evalkit.metrics.arrays import to_numpy
from evalkit.metrics.classes import distinct_names
from evalkit.metrics.padding import PADDING, may_be_a_class, padding_labels
from evalkit.reading import limits
from evalkit.reading.columns.labels import (
    BOOLEANS,
    Labels,
    as_position,
    classes_advice,
    folded,
    is_integer,
    spelling,
)
from evalkit.reading.tables import cells, formats
from evalkit.reading.tables.records import parse_json
from evalkit.reading.tables.table import blamed

_NEVER_A_CLASS = re.compile(r"(?i)nan|#n/a|<na>")


def given_classes(given: Any, encoding: str | None = None) -> list[str]:
    """Distinct class names from a file, "a,b,c", a count, or the labels themselves."""
    if isinstance(given, str | PathLike):
        path = Path(given)
        if isinstance(given, PathLike) or "," not in given or os.path.isfile(given):  # noqa: PTH113 (never raises)
            with blamed(f"--classes {path.name}"):
                given = _listed_in(path, encoding)
        else:
            given = given.split(",")
    if isinstance(given, Integral):
        limits.hold(int(given), limits.CLASSES, "classes", "Check --classes.")
        given = range(int(given))
    if isinstance(given, Mapping):
        given = _in_order(given)
    labels = given if isinstance(given, list | tuple | range) else to_numpy(given).ravel().tolist()
    limits.hold(len(labels), limits.CLASSES, "classes", "Check --classes.")
    names = [spelling(label) for label in labels]
    if not names or not all(names):
        raise InputError("the list of classes is empty or has a blank name. Give --classes a,b,c, or a file.")
    return distinct_names(names)


def _listed_in(path: Path, encoding: str | None) -> Any:
    text = formats.read_text(path, encoding)
    if formats.suffix(path) in formats.JSON:
        found = parse_json(text)
        if isinstance(found, dict):
            found = found.get("classes") or found.get("id2label") or found
        if not isinstance(found, list | dict):
            raise InputError("expected a list of class names, or an object of numbers and names.")
        return found
    lines = re.split(r"\r\n?|\n", text.strip())
    numbered = [re.fullmatch(r"(\d+)(?:\s*[,;:\t]\s*)(.+)", line.strip()) for line in lines]
    if all(numbered) and [int(match[1]) for match in numbered if match] == list(range(len(lines))):
        return [match[2] for match in numbered if match]
    return lines[0].split(",") if len(lines) == 1 else lines


def _in_order(mapping: Mapping[Any, Any]) -> list[Any]:
    """The names in {0: "cat"} or {"cat": 0}. Of a list, such as ["n01440764", "tench"], the last counts."""
    for pairs in (list(mapping.items()), [(value, key) for key, value in mapping.items()]):
        names = {str(number): name[-1] if isinstance(name, list) and name else name for number, name in pairs}
        if names.keys() == set(map(str, range(len(pairs)))):
            return [names[str(i)] for i in range(len(pairs))]
    raise InputError("the classes must be numbered from 0, without gaps. Give a list of their names.")


def some(names: Sequence[str]) -> str:
    return listing(map(cells.quoted, names[:5]), len(names))


def places_by_name(names: Sequence[str], classes: Sequence[str]) -> list[int | None]:
    """Each name's place among the classes: by its exact spelling, or else by the only one like it."""
    exact = {name: i for i, name in enumerate(classes)}
    if exact.keys() >= set(names):
        return [exact[name] for name in names]
    keys = [folded(name) for name in classes]
    uses = Counter(keys)
    alike = {key: i for i, key in enumerate(keys) if uses[key] == 1}
    return [exact.get(name, alike.get(folded(name))) for name in names]


def _place_by_position(name: str, count: int) -> int | None:
    place = as_position(name)
    return place if place is not None and 0 <= place < count else None


def are_numbers(names: Iterable[str]) -> bool:
    """Whether all these labels are integers or booleans."""
    return all(as_position(name) is not None for name in names)


class UnknownLabelError(InputError):
    """A column has labels that are not among the classes."""


def match(columns: Sequence[Labels], classes: Sequence[str], way: str | None) -> list[list[int]]:
    """The place of each column's names among the classes: by name or by position, whichever alone fits.

    Columns of numbers are all read one way: `way`, if it is given. A column of text is read by name.
    """
    numbers = [name for labels in columns if are_numbers(labels.names) for name in labels.names]
    place_of_number = number_places(list(dict.fromkeys(numbers)), classes, way)
    found = []
    for labels in columns:
        if are_numbers(labels.names):
            places = [place_of_number[name] for name in labels.names]
        else:
            places = places_by_name(labels.names, classes)
        if unknown := [name for name, place in zip(labels.names, places, strict=True) if place is None]:
            raise UnknownLabelError(
                f"column {labels.column} has {some(unknown)} (first in {labels.first_row(unknown[0])}), "
                f"not among the {len(classes):,} classes {some(classes)}."
            )
        found.append([place for place in places if place is not None])
    return found


def number_places(numbers: list[str], classes: Sequence[str], way: str | None) -> dict[str, int | None]:
    """Each number's place among the classes: as a name or as a position, whichever alone fits them all."""
    readings = {
        "names": places_by_name(numbers, classes),
        "positions": [_place_by_position(name, len(classes)) for name in numbers],
    }
    allowed = [readings[way]] if way else list(readings.values())
    fitting = [places for places in allowed if None not in places]
    if len(fitting) == 2 and fitting[0] != fitting[1]:
        raise InputError(
            t"the labels {some(numbers)} could be names of the classes {some(classes)}, or positions among "
            t"them, counted from 0. Say which with {[Advice(labels=reading) for reading in readings]}."
        )
    closest = min(allowed, key=lambda places: places.count(None))
    return dict(zip(numbers, closest, strict=True))


def unlabelled(target: Labels, predicted: Labels | None, classes: Sequence[str] | None) -> list[str]:
    """The names in `target` that stand for "no label", such as -1 or NA, rather than for a class."""
    guessed = predicted.names if predicted else []
    real = set(guessed if classes is None else classes)
    marks = [name for name in target.names if name not in real and cells.is_missing(name)]
    ignored = [name for name in target.names if name not in real and as_position(name) in PADDING]
    if classes is not None:
        return marks + ignored
    rest = {*target.names, *guessed} - {*marks, *ignored}
    if not are_numbers(rest):
        return [name for name in marks if _NEVER_A_CLASS.fullmatch(name)] + ignored
    true, numbers = _numbers(target.names), _numbers(guessed)
    padding = padding_labels(true, numbers)
    if predicted and may_be_a_class(padding, (true | numbers) - {-1}):
        raise InputError(
            t"-1 is in {target.column} but never in {predicted.column}, so it could be a class or mean "
            t"'no label'. Say which with {[Advice(classes='-1,0,1'), Advice(classes='0,1')]}."
        )
    return marks + list(map(str, padding))


def _numbers(names: Iterable[str]) -> set[int]:
    return {number for number in map(as_position, names) if number is not None}


def unpredicted(target: Labels, predicted: Labels, classes: Sequence[str] | None) -> list[str]:
    """The names in `predicted` that stand for a missing prediction."""
    known = set(target.names if classes is None else classes)
    marks = [name for name in predicted.names if name not in known and cells.is_missing(name)]
    if classes is not None or are_numbers(known):
        return marks
    return [name for name in marks if _NEVER_A_CLASS.fullmatch(name)]


def spellings(
    columns: Sequence[Labels],
    places: Sequence[Sequence[int]],
    classes: Sequence[str],
    notes: list[str],
    prefer_labels: bool,
) -> list[str]:
    """The classes, spelled as the labels are if only headers name them. Other spellings go in `notes`."""
    used: dict[int, Counter[str]] = defaultdict(Counter)
    for labels, own in zip(columns, places, strict=True):
        for (name, count), place in zip(labels.counts().items(), own, strict=True):
            if as_position(name) is None:
                used[place][name] += count
    names = list(classes)
    if prefer_labels:
        for place, counts in used.items():
            names[place] = counts.most_common(1)[0][0]
    if others := {name: names[place] for place, own in used.items() for name in own if name != names[place]}:
        notes.append(renames_note(others))
    return names


def renames_note(renames: Mapping[str, str]) -> str:
    pairs = (f"{cells.quoted(old)} as {cells.quoted(new)}" for old, new in renames.items())
    return f"Read {listing(pairs)}."


def found_classes(columns: Sequence[Labels]) -> list[str]:
    """The classes when nothing lists them: the labels in use, numbers in their order and then text."""
    names = list(dict.fromkeys(name for labels in columns for name in labels.names))
    if all(as_position(name) in (0, 1) for name in names) and any(name.lower() in BOOLEANS for name in names):
        spelled = {as_position(name): name for name in reversed(names)}
        return [spelled[place] for place in (0, 1) if place in spelled]
    return sorted(names, key=lambda name: (0, int(name), "") if is_integer(name) else (1, 0, name))


def share_a_label(target: Labels, predicted: Labels) -> bool:
    """False for two columns that use different labels altogether. All of 0, 1, true and false are one kind."""
    true, guessed = _plain_names(target), _plain_names(predicted)
    return not guessed or true | guessed <= {"0", "1"} or not true.isdisjoint(guessed)


def _plain_names(labels: Labels) -> set[str]:
    return {BOOLEANS.get(name.lower(), name) for name in labels.names}


def labels_in_both(target: Labels, predicted: Labels) -> str:
    """The start of a message that compares two columns' labels."""
    return f"{target.column} has {some(target.names)} and {predicted.column} has {some(predicted.names)}"


def check_same_numbering(target: Labels, predicted: Labels) -> None:
    """Refuse class numbers that are shifted or recoded, which would give a plausible low accuracy."""
    if not predicted.names or not are_numbers([*target.names, *predicted.names]):
        return
    true, guessed = (np.array(list(map(as_position, labels.names))) for labels in (target, predicted))
    is_recoded = (set(true), set(guessed)) in (({-1, 1}, {0, 1}), ({0, 1}, {-1, 1}))
    shift = true.min() - guessed.min()
    is_shifted = abs(shift) == 1 and true.max() - guessed.max() == shift and {*true, *guessed} != {0, 1}
    if is_shifted:
        both = (target.codes >= 0) & (predicted.codes >= 0)
        gaps = true[target.codes[both]] - guessed[predicted.codes[both]]
        is_shifted = np.count_nonzero(gaps == shift) > np.count_nonzero(gaps == 0)
    if is_recoded or is_shifted:
        raise InputError(
            t"{labels_in_both(target, predicted)}: they seem to number the classes differently, such as "
            t"from 1 and from 0. Renumber one. Only if they are right as they are, use "
            t"{classes_advice(found_classes([target, predicted]))}."
        )
