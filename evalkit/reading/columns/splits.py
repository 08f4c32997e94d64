"""Which rows belong to which split, and which split is reported."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.errors import Advice, InputError, counted, listing
from evalkit.reading import headers, limits
from evalkit.reading.columns.labels import as_position, spelling
from evalkit.reading.columns.selection import RowSelection
from evalkit.reading.split_names import PREFERRED, is_split_name, mentions_split
from evalkit.reading.tables.table import Table, data_rows
from evalkit.runs import arrow
from evalkit.runs.run import TRAINING_SPLITS

UNNAMED = "(blank)"
_MOST_VALUES = 20  # in a column that is only guessed to hold splits
_FLAG = re.compile(
    r"(?P<verb>(?:is|in|is in|for|used for|used in) )?(?P<split>train|test|val|valid|eval|holdout)"
    r"(?:ing|ation)?(?P<noun> (?:set|split|data|mask|flag|row|sample))?"
)


def split_column(table: Table, used: Collection[str] = ()) -> str | None:
    """The column called split, or else one whose values confirm that it holds splits."""
    for name in _possible_columns(table, used):
        if headers.claim(name) == ("split", headers.Rank.OWN):
            return name
        values = _few_values(table, name)
        known = [value for value in values if is_split_name(value)]
        are_all_splits = bool(known) and all(map(mentions_split, values))
        if headers.claim(name).role != "split":
            is_confirmed = are_all_splits and len(known) > 1
        elif "split" in headers.words(name):
            is_confirmed = bool(known)
        else:
            is_confirmed = are_all_splits or (len(known) > 1 and _has_training(known))
        if is_confirmed:
            return name
    return None


def split_from_flags(table: Table, used: Collection[str], wanted: str | None) -> str | None:
    """Turn true-or-false columns such as in_test_set into one column of splits, and give its name.

    A lone is_valid may mean something else, so that takes a `wanted` split.
    """
    flags = _flags(table, used)
    are_exclusive = len(flags) > 1 and np.sum(list(flags.values()), axis=0).max() == 1
    if not are_exclusive:
        named = [name for name in flags if _flagged_split(name) == str(wanted).lower()]
        plain = [name for name in flags if re.search(r"\b(set|split)$", headers.words(name))]
        chosen = named or plain or (list(flags) if wanted is not None else [])
        flags = {name: flags[name] for name in chosen[:1]}
    if not flags:
        return None
    names = list(map(_flagged_split, flags))
    codes = np.full(len(table), len(names))
    for code, mask in enumerate(flags.values()):
        codes[mask] = code
    rest = next((name for name in ("train", "test") if name not in names), None)
    column, *others = flags
    if not others:
        codes[arrow.to_numpy(pc.is_null(table.column(column)))] = -1
    table.drop(others)
    table.columns[column] = arrow.chunked(arrow.take(arrow.from_strings([*names, rest]), codes))
    return column


def doubtful_split(table: Table, used: Collection[str], wanted: str | None) -> str | None:
    """A column with only some values that name splits is the split if `wanted` is one, and else a question.

    A stage or phase with a single such value among several, as in build, test and deploy, is metadata.
    """
    for name in _possible_columns(table, used):
        values = _few_values(table, name)
        known = [value for value in values if is_split_name(value)]
        is_named = headers.claim(name).role == "split"
        if not is_named:
            is_doubtful = len(known) > 1 and _has_training(known)
        elif headers.words(name) in ("stage", "phase"):
            is_doubtful = len(known) > 1 or _has_training(known) or (len(known), len(values)) == (1, 2)
        else:
            is_doubtful = bool(known)
        if (is_doubtful or (is_named and known)) and str(wanted).casefold() in map(str.casefold, values):
            return name
        if is_doubtful:
            evaluated = [value for value in values if not _has_training([value])]
            raise _question(
                f"{name}, with the values {listing(values)},", name, _preferred(values) or evaluated[0]
            )
    return None


def refuse_flags(table: Table, used: Collection[str]) -> None:
    """Ask about a true-or-false column that `split_from_flags` could not confirm."""
    for name in _flags(table, used):
        split = _flagged_split(name)
        raise _question(name, name, "test" if split == "train" else split)


def _question(subject: str, column: str, split: str) -> InputError:
    return InputError(
        t"{subject} may mark splits, which are never pooled. Choose one, as with {Advice(split=split)}; "
        t"or if it marks something else, use {Advice(drop=column)}."
    )


def _possible_columns(table: Table, used: Collection[str]) -> list[str]:
    """Those named for splits, best first, and then those with no role."""
    claims = {name: headers.claim(name) for name in table.names if name not in used}
    named = [name for name in claims if claims[name].role == "split" and table.axes(name) == 1]
    named.sort(key=lambda name: claims[name].rank)
    return named + [name for name in claims if not claims[name].role]


def _few_values(table: Table, name: str) -> list[str]:
    """The distinct values of a text column, other than blanks; none if there are many."""
    if not table.holds_text(name) or len(pc.unique(table.sample(name))) > _MOST_VALUES:
        return []
    values = pc.unique(table.column(name)).drop_null()
    if len(values) > _MOST_VALUES:
        return []
    return list(
        {value.strip().casefold(): value.strip() for value in values.to_pylist() if value.strip()}.values()
    )


def _has_training(names: list[str]) -> bool:
    return any(name.lower() in TRAINING_SPLITS for name in names)


def _flagged_split(name: str) -> str:
    """The split that a column of this name would flag, or the empty string."""
    found = _FLAG.fullmatch(headers.words(name))
    if found is None or (found["split"] in ("val", "valid", "eval") and not (found["verb"] or found["noun"])):
        return ""
    return found["split"]


def _flags(table: Table, used: Collection[str]) -> dict[str, np.ndarray]:
    """The columns that are named for a split and hold both true and false, as masks."""
    flags = {}
    for name in table.names:
        if name in used or not _flagged_split(name) or table.axes(name) > 1:
            continue
        column = table.column(name)
        if pa.types.is_nested(column.type) or pa.types.is_float16(column.type):
            continue
        values, codes = arrow.encode(column)
        if len(values) > _MOST_VALUES:
            continue
        spelled = [spelling(value).lower() for value in values.to_pylist()]
        sides = [{"yes": 1, "no": 0}.get(value, as_position(value)) if value else 0 for value in spelled]
        if set(sides) == {0, 1}:
            flags[name] = np.array([*sides, 0], bool)[codes]
    return flags


def split_codes(table: Table, name: str) -> tuple[list[str], np.ndarray]:
    """The splits' names, and each row's place among them. Names that differ only in case are one."""
    column = table.column(name)
    if pa.types.is_nested(column.type) or pa.types.is_float16(column.type):
        raise InputError(
            t"column {name} holds {column.type} values; expected names. Use {Advice(drop=name)}."
        )
    values, codes = arrow.encode(column)
    limits.hold(len(values), limits.SPLITS, "splits", f"If that is not what {name} holds, use --drop {name}.")
    spelled = [str(value).strip() or UNNAMED for value in values.to_pylist()]
    spelled += [UNNAMED] * pc.any(pc.is_null(column)).as_py()  # which a code of -1 picks
    places: dict[str, int] = {}
    merged = [places.setdefault(name.casefold(), len(places)) for name in spelled]
    return [spelled[merged.index(place)] for place in places.values()], np.array(merged, np.int16)[codes]


def split_rows(
    table: Table, selection: RowSelection, column: str | None, wanted: str | None
) -> dict[str | None, RowSelection]:
    """The selected rows of each split, the one to report first."""
    if column is None:
        if wanted is not None:
            raise InputError(f"it has no split column, so leave out --split {wanted}. {table.listed()}")
        return {None: selection}
    all_names, codes = split_codes(table, column)
    present = np.flatnonzero(np.bincount(selection.take(codes)))
    names = {all_names[code]: code for code in present}
    chosen = _chosen(list(names), wanted, column)
    if list(names) == [UNNAMED]:
        return {None: selection}
    splits: dict[str | None, RowSelection] = {}
    for name in dict.fromkeys([chosen, *names]):
        rows = selection
        if UNNAMED in names and name != UNNAMED:
            rows = rows.keep(rows.take(codes) != names[UNNAMED], "without a split")
        splits[name] = rows.keep(rows.take(codes) == names[name], "in other splits")
    if UNNAMED in names and chosen != UNNAMED:
        blank = splits[UNNAMED].positions
        table.notes.append(f"Left out {counted(len(blank), 'row')} without a split: {data_rows(blank)}.")
    return splits


def _preferred(names: list[str]) -> str | None:
    folded = {name.casefold(): name for name in names}
    return next((folded[name] for name in PREFERRED if name in folded), None)


def _chosen(names: list[str], wanted: str | None, column: str) -> str:
    choices = [Advice(split=name) for name in names[:_MOST_VALUES]]
    if wanted is not None:
        chosen = next((name for name in names if name.casefold() == str(wanted).casefold()), None)
        if chosen is None:
            raise InputError(t"it has no split {wanted!r}. Use {choices}.")
        return chosen
    chosen = _preferred(names)
    if chosen is None and len(names) > 1:
        raise InputError(
            t"it has {len(names)} splits, which are never pooled. Choose one with {choices}; "
            t"or if they are folds of one evaluation, use {Advice(drop=column)}."
        )
    return chosen or names[0]
