"""The list of classes, and each label's position in it."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from evalkit.errors import InputError, listing
from evalkit.metrics.arrays import to_numpy
from evalkit.metrics.classes import distinct_names
from evalkit.reading import limits
from evalkit.reading.columns.labels import BOOLEANS, Labels, as_position, folded, is_integer, spelling
from evalkit.reading.tables import cells, formats
from evalkit.reading.tables.records import parse_json
from evalkit.reading.tables.table import blamed

_IGNORED = ("-1", "-100")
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


def _places_by_position(names: Sequence[str], count: int) -> list[int | None]:
    return [place if place is not None and 0 <= place < count else None for place in map(as_position, names)]


def match(columns: Sequence[Labels], classes: Sequence[str], way: str | None) -> list[list[int]]:
    """The place of each column's names among the classes: by name or by position, whichever alone fits.

    Columns of numbers are all read one way. A column of text beside them is read by name.
    """
    numeric = [labels for labels in columns if all(as_position(name) is not None for name in labels.names)]
    names = list(dict.fromkeys(name for labels in numeric for name in labels.names))
    readings = {
        "names": places_by_name(names, classes),
        "positions": _places_by_position(names, len(classes)),
    }
    readings = {way: readings[way]} if way else readings
    fitting = [places for places in readings.values() if None not in places]
    if len(fitting) == 2 and fitting[0] != fitting[1]:
        raise InputError(
            f"the labels {some(names)} could be names of the classes {some(classes)}, or positions among "
            "them, counted from 0. Say which with --labels names or --labels positions."
        )
    closest = min(readings.values(), key=lambda places: places.count(None))
    known = dict(zip(names, closest, strict=True))
    found = []
    for labels in columns:
        is_numeric = any(labels is other for other in numeric)
        places = (
            [known[name] for name in labels.names] if is_numeric else places_by_name(labels.names, classes)
        )
        if None in places:
            raise _misfit(
                labels, [n for n, place in zip(labels.names, places, strict=True) if place is None], classes
            )
        found.append([place for place in places if place is not None])
    return found


def _misfit(labels: Labels, unknown: list[str], classes: Sequence[str]) -> InputError:
    problem = (
        f"column {labels.column} has {some(unknown)} (first in {labels.first_row(unknown[0])}), "
        f"not among the {len(classes):,} classes {some(classes)}."
    )
    if unknown == [str(len(classes))] and "0" not in labels.names:
        return InputError(
            f"{problem} The labels seem to start at 1: subtract 1, or declare them with --classes "
            f"{','.join(map(str, range(1, min(len(classes), 3) + 1)))}{',...' * (len(classes) > 3)}"
        )
    return InputError(f"{problem} Give every class with --classes, in the order of any scores.")


def unlabelled(target: Labels, predicted: Labels | None, classes: Sequence[str] | None) -> list[str]:
    """The names in `target` that stand for "no label", such as -1 or NA, rather than for a class."""
    elsewhere = {*(classes if classes is not None else predicted.names if predicted else ())}
    marks = [name for name in target.names if name not in elsewhere and re.match(cells.MISSING, name)]
    ignored = [name for name in target.names if name not in elsewhere and name in _IGNORED]
    rest = {*target.names, *(predicted.names if predicted and classes is None else ())} - {*marks, *ignored}
    if classes is not None:
        return marks + ignored
    if not all(as_position(name) is not None for name in rest):
        return [name for name in marks if _NEVER_A_CLASS.fullmatch(name)] + ignored
    if any(name.startswith("-") for name in rest) or (ignored == ["-1"] and rest == {"1"}):
        return marks
    if ignored == ["-1"] and predicted and rest == {"0", "1"}:
        raise InputError(
            f"-1 is in {target.column} but never in {predicted.column}, so it could be a class or mean "
            "'no label'. Say which with --classes=-1,0,1 or --classes 0,1."
        )
    return marks + ignored


def unpredicted(target: Labels, predicted: Labels, classes: Sequence[str] | None) -> list[str]:
    """The names in `predicted` that stand for a missing prediction."""
    known = set(target.names if classes is None else classes)
    marks = [name for name in predicted.names if name not in known and re.match(cells.MISSING, name)]
    is_numeric = all(as_position(name) is not None for name in known)
    return [name for name in marks if is_numeric or classes is not None or _NEVER_A_CLASS.fullmatch(name)]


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
    names = [
        used[i].most_common(1)[0][0] if prefer_labels and i in used else c for i, c in enumerate(classes)
    ]
    if others := [(name, names[i]) for i, own in used.items() for name in own if name != names[i]]:
        notes.append(f"Read {listing(' as '.join(map(cells.quoted, pair)) for pair in others)}.")
    return names


def found_classes(columns: Sequence[Labels]) -> list[str]:
    """The classes when nothing lists them: the labels in use, numbers in their order and then text."""
    names = list(dict.fromkeys(name for labels in columns for name in labels.names))
    if all(as_position(name) in (0, 1) for name in names) and any(name.lower() in BOOLEANS for name in names):
        spelled = {as_position(name): name for name in reversed(names)}
        return [spelled[place] for place in (0, 1) if place in spelled]
    return sorted(names, key=lambda name: (0, int(name), "") if is_integer(name) else (1, 0, name))


def refuse_strangers(target: Labels, predicted: Labels) -> None:
    """Refuse two columns that seem not to use the same labels, which would give a plausible low accuracy."""
    true, guessed = ({BOOLEANS.get(name.lower(), name) for name in c.names} for c in (target, predicted))
    if not guessed or true | guessed <= {"0", "1"}:
        return
    both = f"{target.column} has {some(target.names)} and {predicted.column} has {some(predicted.names)}"
    if not true & guessed:
        raise InputError(
            f"{both}: no label is in both. List the classes with --classes, in the order of their numbers "
            "if one column has numbers. For measurements, use --task regression."
        )
    if true != guessed and all(map(is_integer, true | guessed)):
        _refuse_shift(target, predicted, both)


def _refuse_shift(target: Labels, predicted: Labels, both: str) -> None:
    true, guessed = (np.array(list(map(as_position, labels.names))) for labels in (target, predicted))
    rows = np.flatnonzero((target.codes >= 0) & (predicted.codes >= 0))[:100_000]
    gaps = true[target.codes[rows]] - guessed[predicted.codes[rows]]
    shift = true.min() - guessed.min()
    is_shifted = abs(shift) == 1 and true.max() - guessed.max() == shift
    is_recoded = {frozenset(true.tolist()), frozenset(guessed.tolist())} == {
        frozenset((-1, 1)),
        frozenset((0, 1)),
    }
    if is_recoded or (is_shifted and (gaps == shift).sum() > (gaps == 0).sum()):
        raise InputError(
            f"{both}: they seem to number the classes differently, such as from 1 and from 0. Renumber "
            "one, or if they are right as they are, list every class with --classes."
        )
