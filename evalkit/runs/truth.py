"""True labels from a second file, joined by id where both files have one, and else by position."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.errors import InputError
from evalkit.runs import arrow, formats, headers, ids, labels
from evalkit.runs.options import ReadOptions
from evalkit.runs.roles import Roles, claimants, truth_column
from evalkit.runs.splits import split_codes, split_column
from evalkit.runs.table import Table, blamed, counted, loose


def join_truth(table: Table, source: str, options: ReadOptions) -> Roles:
    """Add the labels in `options.truth` to a table from `source`, with that file's other text columns.

    Gives the roles that this settles: the new column, and the id that was joined on.
    """
    path = Path(options.truth or "")
    truth = formats.read_path(path, replace(options, sheet=None))
    truth.drop(options.drop)
    with blamed(path.name):
        if not len(truth):
            raise InputError("it has no rows. Save the labels again.")
        keys = _keys(table, truth, options)
        split = split_column(truth)
        label, legend, used = _label(truth, options, {keys and keys[1], split} - {None})
    if keys is None:
        rows = _by_position(table, truth, source, path.name)
    else:
        rows = _by_id(table, truth, keys, source, path.name)
    name = f"{label} in {path.name}"
    table.columns[name] = arrow.chunked(arrow.take(truth.column(label), rows))
    table.brought = set(truth.names) - set(table.names)
    table.notes += [f"{path.name}: {note}" for note in truth.notes]
    table.marks = min(filter(None, (table.marks, truth.marks)), key=len, default=None)
    for other in truth.names:
        is_context = headers.claim(other).role in ("", "text") and not truth.holds_numbers(other)
        if truth.axes(other) == 1 and (other == split or (is_context and other not in used)):
            table.columns.setdefault(other, arrow.chunked(arrow.take(truth.column(other), rows)))
    return Roles(target=name, id=keys and keys[0], legend=legend)


def _keys(table: Table, truth: Table, options: ReadOptions) -> tuple[str, str] | None:
    """The id column of each file. Real ids come first, then file names, then a saved pandas index."""
    theirs = {loose(name): name for name in truth.names}
    if options.id is not None:
        own = table.find(options.id, "--id")
        other = theirs.get(loose(own)) or next(iter(_id_columns(truth)), None)
        return None if other is None else (own, other)
    sides = [_id_columns(side) for side in (table, truth)]
    shared = [(name, theirs[loose(name)]) for name in sides[0] if loose(name) in theirs]
    first = table.names[0]
    if not shared and loose(first) == loose(truth.names[0]) and min(len(table.names), len(truth.names)) > 1:
        is_label = headers.claim(first).role or first == options.target
        shared = [] if is_label else [(first, truth.names[0])]
    pairs = shared + [(own, other) for own in sides[0] for other in sides[1] if (own, other) not in shared]
    for own, other in sorted(pairs, key=lambda pair: _is_index(pair[0]) or _is_index(pair[1])):
        keys = [ids.as_ids(side.column(name)) for side, name in ((table, own), (truth, other))]
        if keys[0] is None or keys[1] is None:
            continue
        is_stated = all(headers.claim(name) in (("id", 0), ("id", 1)) for name in (own, other))
        overlaps = pc.any(pc.is_in(keys[0].cast(pa.string()), keys[1].cast(pa.string()))).as_py()
        is_distinct = ids.first_places(keys[1]) is None
        if is_stated or ((own, other) in shared and (is_distinct or headers.claim(own).role == "pictures")):
            return own, other
        if is_distinct and overlaps and not (_is_index(own) or _is_index(other)):
            return own, other
    return None


def _is_index(name: str) -> bool:
    return headers.claim(name) == ("id", 3)


def _id_columns(table: Table) -> list[str]:
    files = [
        n
        for n in claimants(table, "pictures")
        if table.axes(n) == 1 and not pa.types.is_nested(table.sample(n).type)
    ]
    return [name for name in claimants(table, "id") if table.axes(name) == 1] + files


def _label(
    truth: Table, options: ReadOptions, taken: set[str | None]
) -> tuple[str, dict[str, str], set[str]]:
    """The column of labels, names for its numbers, and the columns that went into it."""
    rest = [name for name in truth.names if name not in taken and name not in _id_columns(truth)]
    rest = [name for name in rest if loose(name) != "usage"]  # Kaggle's mark for public and private rows
    if options.target is None and not claimants(truth, "target") and rest:
        if len(rest) == 1:
            options = replace(options, target=rest[0])
        elif all(map(truth.holds_flags, rest)):
            truth.columns["one-hot columns"] = labels.hot_labels(truth, rest, rest)
            return "one-hot columns", {}, {*rest, "one-hot columns"}
    roles = truth_column(truth, options)
    return roles.target, roles.legend, roles.used


def _by_position(table: Table, truth: Table, source: str, name: str) -> np.ndarray:
    if len(table) != len(truth):
        raise InputError(
            f"{source or 'The table'} has {counted(len(table), 'row')} and {name} has {len(truth):,}. They share no "
            "id column, so they are joined by position and must be of one length. Look for a stray header or "
            "blank line, or name the ids with --id."
        )
    table.notes.append(f"The labels in {name} are joined by position, as the files share no id column.")
    return np.arange(len(table))


def _by_id(table: Table, truth: Table, keys: tuple[str, str], source: str, name: str) -> np.ndarray:
    splits = [split_column(side) for side in (table, truth)]
    own, other = (
        _key(side, key, split if all(splits) else None)
        for side, key, split in zip((table, truth), keys, splits, strict=True)
    )
    if own.type != other.type:
        own, other = own.cast(pa.string()), other.cast(pa.string())
    if (first := ids.first_places(other)) is not None:
        raise InputError(
            f"{name}: the ids {ids.repeated(other, first)} repeat in {keys[1]}. Give each one label."
        )
    rows = arrow.to_numpy(pc.index_in(own, other, skip_nulls=True), -1)
    missing = arrow.take(own, np.flatnonzero(rows < 0))
    extra = arrow.take(other, np.flatnonzero(np.bincount(rows + 1, minlength=len(other) + 1)[1:] == 0))
    if len(missing) and len(extra):
        raise InputError(
            f"{source or 'The table'} and {name} do not hold the same ids: {ids.shown(missing)} have no label, and "
            f"{ids.shown(extra)} have no prediction. Mend them, or name another column with --id; to join by "
            f"position, use --drop {keys[0] or repr('')}."
        )
    if len(missing):
        table.notes.append(f"{name} has no label for {counted(len(missing), 'id')}: {ids.shown(missing)}.")
    if len(extra):
        table.notes.append(
            f"{counted(len(extra), 'id')} in {name} had no prediction, and did not count: {ids.shown(extra)}."
        )
    return rows


def _key(table: Table, name: str, split: str | None) -> pa.ChunkedArray:
    key = ids.as_ids(table.column(name)) if table.axes(name) == 1 else None
    if key is None:
        raise InputError(f"column {name} does not hold ids. Name another with --id.")
    if split is None:
        return key
    names, codes = split_codes(table, split)
    prefixes = arrow.take(arrow.from_strings([name.casefold() for name in names]), codes)
    return pc.binary_join_element_wise(
        prefixes, ids.without_folders(key.cast(pa.string())), arrow.from_strings([": "])[0]
    )
