"""Which rows belong to which split, and which split is reported."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.errors import InputError, counted, listing
from evalkit.reading import headers, limits
from evalkit.reading.columns.labels import as_position, labels_of
from evalkit.reading.split_names import PREFERRED, is_split_name
from evalkit.reading.tables.table import Table, data_rows
from evalkit.runs import arrow

UNNAMED = "(blank)"


def split_column(table: Table, used: Collection[str] = ()) -> str | None:
    """The column called split, or else one whose values are train, test and so on."""
    claims = {name: headers.claim(name) for name in table.names if name not in used}
    for name in sorted(claims, key=lambda name: claims[name].rank):
        role, rank = claims[name]
        if role == "split" and table.axes(name) == 1:
            if rank == 0 or any(map(is_split_name, table.sample(name).to_pylist())):
                return name
        elif not role and _holds_split_names(table, name):
            return name
    return None


def split_from_flags(table: Table, used: Collection[str], wanted: str | None) -> str | None:
    """Turn a column such as fastai's is_valid into names of splits. It may mean something else, so ask."""
    for name in table.names:
        found = re.fullmatch("is (train|test|val|valid)(ing|ation)?", headers.words(name))
        if found is None or name in used or table.axes(name) > 1:
            continue
        flags = labels_of(name, table.column(name))
        sides = [as_position(flag) for flag in flags.names]
        if set(sides) != {0, 1}:
            continue
        names = ["test", "train"] if found[1] == "train" else ["train", found[1]]
        if wanted is None:
            raise InputError(
                f"{name} seems to mark splits, which are never pooled. Choose one with --split "
                f"{' or --split '.join(names)}; or if it marks something else, use --drop {name}."
            )
        places = flags.positions([side or 0 for side in sides])
        table.columns[name] = arrow.chunked(arrow.take(arrow.from_strings(names), places))
        return name
    return None


def _holds_split_names(table: Table, name: str) -> bool:
    if not table.holds_text(name) or not all(map(is_split_name, table.sample(name).to_pylist())):
        return False
    values = pc.unique(table.column(name))
    return 1 < len(values) < 10 and all(map(is_split_name, values.to_pylist()))


def split_codes(table: Table, name: str) -> tuple[list[str], np.ndarray]:
    """The splits' names, and each row's place among them. Names that differ only in case are one."""
    column = table.column(name)
    if pa.types.is_nested(column.type) or pa.types.is_float16(column.type):
        raise InputError(f"column {name} holds {column.type} values; expected names. Use --drop {name}.")
    values, codes = arrow.encode(column)
    limits.hold(len(values), limits.SPLITS, "splits", f"If that is not what {name} holds, use --drop {name}.")
    spelled = [str(value).strip() or UNNAMED for value in values.to_pylist()]
    spelled += [UNNAMED] * pc.any(pc.is_null(column)).as_py()  # which a code of -1 picks
    places: dict[str, int] = {}
    merged = [places.setdefault(name.casefold(), len(places)) for name in spelled]
    return [spelled[merged.index(place)] for place in places.values()], np.array(merged, np.int16)[codes]


def split_rows(table: Table, column: str | None, wanted: str | None) -> dict[str | None, np.ndarray | None]:
    """The rows of each split, the one to report first. None stands for every row."""
    if column is None:
        if wanted is not None:
            raise InputError(f"it has no split column, so leave out --split {wanted}. {table.listed()}")
        return {None: None}
    names, codes = split_codes(table, column)
    chosen = _chosen(names, wanted, column)
    if UNNAMED in names and chosen != UNNAMED:
        blank = np.flatnonzero(codes == names.index(UNNAMED))
        table.notes.append(f"Left out {counted(len(blank), 'row')} without a split: {data_rows(blank)}.")
    if len(names) == 1:
        return {None if chosen == UNNAMED else chosen: None}
    return {name: np.flatnonzero(codes == names.index(name)) for name in dict.fromkeys([chosen, *names])}


def _chosen(names: list[str], wanted: str | None, column: str) -> str:
    folded = {name.casefold(): name for name in names}
    if wanted is not None:
        if str(wanted).casefold() not in folded:
            raise InputError(f"it has no split {wanted!r}. --split takes one of {listing(names, most=20)}.")
        return folded[str(wanted).casefold()]
    chosen = next((folded[name] for name in PREFERRED if name in folded), None)
    if chosen is None and len(names) > 1:
        raise InputError(
            f"it has the splits {listing(names, most=20)}, which are never pooled. Choose one with --split, "
            f"or use --drop {column} if they are folds of one evaluation."
        )
    return chosen or names[0]


def last_pass(epochs: np.ndarray, target: np.ndarray, ids: pa.ChunkedArray | None) -> np.ndarray | None:
    """Where the same examples come again in each epoch, the rows of the last one."""
    numbers, sizes = np.unique(epochs, return_counts=True)
    if len(numbers) < 2 or np.isnan(numbers[-1]):
        return None
    last, before = (np.flatnonzero(epochs == number) for number in numbers[:-3:-1])
    if ids is not None:
        again = pc.all(pc.is_in(arrow.take(ids, last), arrow.take(ids, before))).as_py()
        return last if again else None
    is_same = sizes.min() == sizes.max() and len(np.unique(target[last])) > 1
    return last if is_same and np.array_equal(np.sort(target[last]), np.sort(target[before])) else None
