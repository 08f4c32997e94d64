"""The file of `--hierarchy`: JSON of each parent's children, or a CSV of classes and their parents."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

from evalkit.errors import InputError, counted
from evalkit.metrics.hierarchy import Hierarchy
from evalkit.reading import headers, limits
from evalkit.reading.columns.classes import are_numbers, places_by_name, some
from evalkit.reading.columns.labels import spelling
from evalkit.reading.tables import formats
from evalkit.reading.tables.cells import quoted
from evalkit.reading.tables.records import parse_json
from evalkit.reading.tables.table import blamed

type Edge = tuple[str, str]  # a child and its parent
type TreeSource = str | PathLike[str] | Mapping[Any, Any]

_FORM = 'expected {"parent": ["child", ...]}, or a CSV with a class and its parent on each line.'
_UPPER_WORDS = ("parent", "super", "coarse")


def read_hierarchy(source: TreeSource, classes: Sequence[str], encoding: str | None = None) -> Hierarchy:
    """Where each of `classes` stands in a file's or a mapping's tree, which may hold other classes too.

    Raises `InputError` for a cycle, and for a class that is missing or has two parents.

    >>> read_hierarchy({"animal": {"pet": ["cat"], "wild": ["fox"]}}, ["fox", "cat"]).paths
    (('animal', 'wild'), ('animal', 'pet'))
    """
    with blamed("hierarchy" if isinstance(source, Mapping) else f"--hierarchy {Path(source).name}"):
        parents, namesakes = _parents(read_edges(source, encoding))
        known = list(dict.fromkeys([*parents, *namesakes]))
        places = places_by_name(classes, known)
        if missing := [name for name, place in zip(classes, places, strict=True) if place is None]:
            remedy = "Name the classes with --classes." if are_numbers(missing) else "Add each to a parent."
            raise InputError(
                f"it gives no parent for {counted(len(missing), 'class', 'classes')}: {some(missing)}. {remedy}"
            )
        for name in parents:  # a cycle is a fault wherever it is
            _ancestors(name, parents)
        found = [known[place] for place in places if place is not None]
        return Hierarchy(tuple(_ancestors(name, parents) + (name,) * (name in namesakes) for name in found))


def _parents(edges: list[Edge]) -> tuple[dict[str, str], set[str]]:
    """Each name's parent, and the classes that bear their own parent's name, as in {"other": ["other"]}."""
    if not edges:
        raise InputError(f"it is empty; {_FORM}")
    parents: dict[str, str] = {}
    for child, parent in edges:
        if child != parent and parents.setdefault(child, parent) != parent:
            raise InputError(
                f"{quoted(child)} has two parents, {quoted(parents[child])} and {quoted(parent)}. Keep one."
            )
    return parents, {child for child, parent in edges if child == parent}


def _ancestors(name: str, parents: Mapping[str, str]) -> tuple[str, ...]:
    chain = [name]
    while (parent := parents.get(chain[-1])) is not None:
        if parent in chain:
            cycle = " is under ".join(map(quoted, [*chain[chain.index(parent) :], parent]))
            raise InputError(f"it has a cycle: {cycle}. Take one of these links out.")
        chain.append(parent)
        limits.hold(len(chain), limits.NESTING, "levels", "Leave out the upper ones.")
    return tuple(reversed(chain[1:]))


def read_edges(source: TreeSource, encoding: str | None = None) -> list[Edge]:
    """Each (child, parent) that a file or a mapping lists."""
    if isinstance(source, Mapping):
        tree = source
    else:
        text = formats.read_text(Path(source).expanduser(), encoding).strip()
        if formats.suffix(Path(source)) not in formats.JSON and not text.startswith("{"):
            return _table_edges(text)
        tree = parse_json(text)
    if not isinstance(tree, Mapping):
        raise InputError(_FORM)
    limits.hold(limits.nesting(tree), limits.NESTING, "levels", "Leave out the upper ones.")
    if not any(isinstance(value, Mapping | list | tuple | set) for value in tree.values()):
        return [(_name(child), _name(parent)) for child, parent in tree.items() if parent is not None]
    return [edge for parent, children in tree.items() for edge in _tree_edges(_name(parent), children)]


def _tree_edges(parent: str, children: Any) -> Iterator[Edge]:
    if isinstance(children, Mapping):
        for child, below in children.items():
            yield _name(child), parent
            yield from _tree_edges(_name(child), below)
    elif isinstance(children, list | tuple | set):
        for child in children:
            yield from _tree_edges(parent, child)
    elif children is not None:
        yield _name(children), parent


def _name(value: object) -> str:
    if not (name := spelling(value)):
        raise InputError("it has a blank name. Give every class and parent one.")
    return name


def _table_edges(text: str) -> list[Edge]:
    """Each line is a class, its parent, and perhaps further ancestors. A header may put the parent first."""
    first = text.partition("\n")[0]
    delimiter = max(",;\t|", key=first.count)
    try:
        lines = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        rows = [[spelling(cell) for cell in line] for line in lines]
    except csv.Error as error:
        raise InputError(_FORM) from error
    rows = [row for row in rows if any(row)]
    if not rows or len(rows[0]) < 2:
        raise InputError(_FORM)
    is_upper = [any(word in headers.words(cell) for word in _UPPER_WORDS) for cell in rows[0]]
    if any(is_upper) and not any(set(rows[0]) & set(row) for row in rows[1:]):
        columns = _chain_columns(rows[0], is_upper)
        rows = [[row[i] for i in columns if i < len(row)] for row in rows[1:]]
    return [edge for row in rows for edge in pairwise(filter(None, row))]


def _chain_columns(header: list[str], is_upper: list[bool]) -> list[int]:
    """The class's column and then its ancestors', nearest first. Others, such as ids or notes, are left out."""
    upper = [i for i, flag in enumerate(is_upper) if flag]
    others = [i for i, flag in enumerate(is_upper) if not flag]
    if not others:
        raise InputError(_FORM)
    named = [i for i in others if headers.says(header[i], "CLASS") and headers.claim(header[i]).role != "id"]
    own = min(named or others, key=lambda i: abs(i - upper[0]))
    return [own, *sorted(upper, key=lambda i: abs(i - own))]
