"""True labels from a second file, joined by id where both files have one, and else by position."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.errors import Advice, InputError, counted
from evalkit.reading import headers
from evalkit.reading.columns import ids, labels
from evalkit.reading.columns.roles import Roles, candidates, sampling_columns, truth_column
from evalkit.reading.columns.splits import split_codes, split_column, split_from_flags
from evalkit.reading.multilabel.flags import LabelColumns
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables import formats
from evalkit.reading.tables.table import Table, blamed, loose
from evalkit.runs import arrow


@dataclass(frozen=True)
class JoinedTruth:
    """A file of labels, and how the predictions were matched with it."""

    roles: Roles  # those that the join settles: the new column, and the id
    table: Table
    name: str  # of the file
    rows: np.ndarray  # for each prediction, its row in `table`, or -1
    label: str  # this and the next two are columns of `table`
    id: str | None
    split: str | None

    def unpredicted(self, scored: np.ndarray, conditions: Iterable[np.ndarray]) -> np.ndarray:
        """A mask of the labelled rows, in the splits of the `scored` predictions, that have no prediction.

        `conditions` holds a mask of the predictions for each column that --where names. Where one picks
        among copies, such as one of two models, the copies that it leaves out stand in for no prediction.
        """
        counting = self.rows >= 0
        for mask in conditions:
            if (self._matched(counting & mask) & self._matched(counting & ~mask)).any():
                counting &= mask
        missing = ~self._matched(counting)
        if not missing.any():
            return missing
        if self.split is not None:
            codes = split_codes(self.table, self.split)[1]
            rows = self.rows[scored]
            seen = codes[rows]
            missing &= np.isin(codes, seen)
        column = self.table.columns[self.label]
        if not isinstance(column, np.ndarray):
            missing &= ~_is_blank(self.table.column(self.label))
        return missing

    def _matched(self, predictions: np.ndarray) -> np.ndarray:
        return np.bincount(self.rows[predictions], minlength=len(self.table)) > 0

    def shown_ids(self, mask: np.ndarray) -> str:
        """The first few ids of these rows, for a note."""
        return ids.shown(arrow.take(_key(self.table, self.id or "", None), np.flatnonzero(mask)))


def _is_blank(column: pa.ChunkedArray) -> np.ndarray:
    if arrow.is_text(column.type):
        return ~arrow.matches(column, r"\S")
    return arrow.to_numpy(pc.is_null(column, nan_is_null=True))


def open_truth(options: ReadOptions) -> Table:
    """The file that `options.truth` names."""
    path = Path(options.truth or "")
    truth = formats.read_path(path, replace(options, sheet=None))
    truth.drop(options.drop)
    if not len(truth):
        raise InputError(f"{path.name}: it has no rows. Save the labels again.")
    return truth


def join_truth(
    table: Table, truth: Table, source: str, options: ReadOptions, sets: LabelColumns | None
) -> JoinedTruth:
    """Add the labels in `truth` to a table from `source`, with that file's other text columns.

    Where it has several labels a row, they are in `sets`, and the new column only says which rows have any.
    """
    path = Path(options.truth or "")
    with blamed(path.name):
        keys = _keys(table, truth, options)
        used = set(sets.columns if sets else ())
        split = split_column(truth, used) or split_from_flags(truth, used, options.split)
        sampling = sampling_columns(truth, options) | _likely_groups(truth, keys and keys[1], options)
        legend: dict[str, str] = {}
        if sets is None:
            label, legend, used = _label(truth, options, {keys and keys[1], split, *sampling}, table.names)
        else:
            label = sets.title
            truth.columns[label] = arrow.chunked(arrow.from_numpy(~sets.blank, sets.blank))
            used.add(label)
    if keys is None:
        rows = _by_position(table, truth, source, path.name)
    else:
        rows = _by_id(table, truth, keys, source, path.name)
    name = f"{label} in {path.name}"
    table.columns[name] = arrow.chunked(arrow.take(truth.column(label), rows))
    table.orders[name] = truth.orders.get(label, [])
    table.classes = table.classes or truth.classes
    table.brought = set(truth.names) - set(table.names)
    table.notes += [f"{path.name}: {note}" for note in truth.notes]
    table.marks = min(filter(None, (table.marks, truth.marks)), key=len, default=None)
    for other in truth.names:
        is_context = headers.claim(other).role in ("", "text") and not truth.holds_numbers(other)
        if truth.axes(other) == 1 and (other in (split, *sampling) or (is_context and other not in used)):
            table.columns.setdefault(other, arrow.chunked(arrow.take(truth.column(other), rows)))
    roles = Roles(target=name, id=keys and keys[0], legend=legend)
    return JoinedTruth(roles, truth, path.name, rows, label, keys and keys[1], split)


def _likely_groups(truth: Table, key: str | None, options: ReadOptions) -> set[str]:
    """Columns such as patient_id and fold, which the intervals need though they hold numbers."""
    named = {name for name in truth.names if headers.claim(name) == ("id", headers.Rank.QUALIFIED)}
    named |= {name for name in truth.names if loose(name) == "fold"}
    return {name for name in named - {key, options.target} if not headers.says(name, "CLASS")}


def _keys(table: Table, truth: Table, options: ReadOptions) -> tuple[str, str] | None:
    """The id column of each file: the first pair that shares ids, or else one that should have."""
    if options.id is not None:
        own = table.find(options.id, "--id")
        namesakes = [name for name in truth.names if loose(name) == loose(own)]
        return next(((own, other) for other in namesakes + _id_columns(truth)), None)
    disjoint_pairs: list[tuple[str, str]] = []
    for pair in _id_pairs(table, truth, options):
        keys = [ids.as_ids(side.column(name)) for side, name in zip((table, truth), pair, strict=True)]
        if keys[0] is None or keys[1] is None:
            continue
        is_stated = all(headers.rank(name) <= headers.Rank.PLAIN for name in pair)  # so a repeat is a fault
        distinct = keys if ids.is_index(pair[0]) else keys[1:]  # predictions may have been appended
        if is_stated or all(ids.first_places(key) is None for key in distinct):
            if pc.any(pc.is_in(keys[0].cast(pa.string()), keys[1].cast(pa.string()))).as_py():
                return disjoint_pairs[0] if disjoint_pairs and ids.is_index(pair[0]) else pair
            disjoint_pairs.append(pair)
    return next(iter(disjoint_pairs), None)


def _id_pairs(table: Table, truth: Table, options: ReadOptions) -> list[tuple[str, str]]:
    """Columns that could be the same id. Namesakes come first, and a saved pandas index last."""
    pairs = list(product(_id_columns(table), _id_columns(truth)))
    first = table.names[0], truth.names[0]
    is_keyed = loose(first[0]) == loose(first[1]) and min(len(table.names), len(truth.names)) > 1
    if (
        is_keyed
        and not headers.claim(first[0]).role
        and first[0] != options.target
        and table.axes(first[0]) == truth.axes(first[1]) == 1
    ):
        pairs.append(first)
    real = [pair for pair in pairs if not any(map(ids.is_index, pair))]
    real.sort(key=lambda pair: loose(pair[0]) != loose(pair[1]))
    indices = [pair for pair in pairs if all(map(ids.is_index, pair))]
    return real + indices


def _id_columns(table: Table) -> list[str]:
    files = [
        n
        for n in candidates(table, "pictures")
        if table.axes(n) == 1 and not pa.types.is_nested(table.sample(n).type)
    ]
    return [name for name in candidates(table, "id") if table.axes(name) == 1] + files


def _label(
    truth: Table, options: ReadOptions, taken: set[str | None], beside: list[str]
) -> tuple[str, dict[str, str], set[str]]:
    """The column of labels, names for its numbers, and the columns that went into it."""
    rest = [name for name in truth.names if name not in taken and name not in _id_columns(truth)]
    rest = [name for name in rest if loose(name) != "usage"]  # Kaggle's mark for public and private rows
    if options.target is None and not candidates(truth, "target") and rest:
        namesakes = [name for name in rest if name in beside]
        if len(rest) == 1 or len(namesakes) == 1:
            options = replace(options, target=(namesakes or rest)[0])
        elif all(map(truth.holds_flags, rest)):
            truth.columns["one-hot columns"] = labels.hot_labels(truth, rest, rest, options.task is not None)
            return "one-hot columns", {}, {*rest, "one-hot columns"}
    roles = truth_column(truth, options)
    return roles.target, roles.legend, roles.used


def _by_position(table: Table, truth: Table, source: str, name: str) -> np.ndarray:
    if len(table) != len(truth):
        raise InputError(
            f"{source or 'The table'} has {counted(len(table), 'row')} and {name} has {len(truth):,}. They share no "
            "id column, so they are joined by position and must be of one length. Look for a blank line, or a "
            "header such as 0 that --target or --predicted must name; or name the ids with --id."
        )
    if table.may_open_with_header and truth.may_open_with_header:
        raise InputError(
            t"{source} and {name} both start with 0, which could be a label or the header that pandas "
            t"writes. If it is the header, add {Advice(target='0')}; if it is a label, {Advice(target='column 1')}."
        )
    for column in table.names:
        if column in truth.columns and _is_reordered(table, truth, column):
            raise InputError(
                t"{source or 'The table'} and {name} have the same values of {column} in another order, so "
                t"they cannot be joined by position. Join them with {Advice(id=column)}."
            )
    table.notes.append(f"The labels in {name} are joined by position, as the files share no id column.")
    return np.arange(len(table))


def _is_reordered(table: Table, truth: Table, name: str) -> bool:
    if headers.claim(name).role not in ("", "text") or min(len(table.names), len(truth.names)) < 2:
        return False
    if not (table.holds_text(name) and truth.holds_text(name)):
        return False
    own, other = (side.column(name).cast(pa.string()) for side in (table, truth))
    is_telling = len(pc.unique(own)) > max(0.9 * len(own), 10)
    return is_telling and not own.equals(other) and pc.all(pc.is_in(own, other)).as_py()


def _by_stem(own: pa.ChunkedArray, other: pa.ChunkedArray) -> list[pa.ChunkedArray]:
    """Where one file has test/7.jpg and the other 7: the ids without folders and extensions."""
    if pc.any(pc.is_in(own, other)).as_py() or not arrow.is_text(own.type):
        return [own, other]
    stems = [pc.replace_substring_regex(key, r"^.*[/\\]|\.[A-Za-z]\w{1,3}$", "") for key in (own, other)]
    have_folders = all(arrow.matches(key, r"[/\\]").any() for key in (own, other))  # train/7 is not test/7
    are_distinct = all(ids.first_places(stem) is None for stem in stems)
    return stems if are_distinct and not have_folders else [own, other]


def _by_id(table: Table, truth: Table, keys: tuple[str, str], source: str, name: str) -> np.ndarray:
    splits = [split_column(side) for side in (table, truth)]
    own, other = (
        _key(side, key, split if all(splits) else None)
        for side, key, split in zip((table, truth), keys, splits, strict=True)
    )
    if own.type != other.type:
        own, other = own.cast(pa.string()), other.cast(pa.string())
    own, other = _by_stem(own, other)
    if (first := ids.first_places(other)) is not None:
        raise InputError(
            f"{name}: the ids {ids.repeated(other, first)} repeat in {keys[1]}. Give each one label."
        )
    rows = arrow.to_numpy(pc.index_in(own, other, skip_nulls=True), -1)
    missing = arrow.take(own, np.flatnonzero(rows < 0))
    extra = arrow.take(other, np.flatnonzero(np.bincount(rows + 1, minlength=len(other) + 1)[1:] == 0))
    if len(missing) and len(extra):
        by_position = t"; to join by position, use {Advice(drop=keys[0])}" if len(own) == len(other) else t""
        raise InputError(
            t"{source or 'The table'} and {name} do not hold the same ids: {ids.shown(missing)} have no label, "
            t"and {ids.shown(extra)} have no prediction. Fix them, or name another column with --id{by_position}."
        )
    return rows


def _key(table: Table, name: str, split: str | None) -> pa.ChunkedArray:
    key = ids.as_ids(table.column(name)) if table.axes(name) == 1 else None
    if key is None:
        raise InputError(f"column {name} does not hold ids. Name another with --id.")
    if split is None:
        return key
    names, codes = split_codes(table, split)
    marks = arrow.take(arrow.from_strings([f"({name.casefold()})" for name in names]), codes)
    return pc.binary_join_element_wise(key.cast(pa.string()), marks, arrow.from_strings([" "])[0])
