"""Columns of numbers whose file says which name each number stands for."""

import numpy as np

from evalkit.errors import InputError
from evalkit.reading import headers
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables.table import Table, loose
from evalkit.runs import arrow


def apply_class_names(table: Table, options: ReadOptions) -> None:
    """Take the table's classes from the names of its labels, and give other such columns their names.

    The labels themselves stay numbers, so that they line up with scores and numbered predictions.
    """
    if not table.class_names:
        return
    columns = [_likeliest(table, role, options) for role in ("target", "predicted")]
    classes = next((table.class_names[name] for name in columns if name in table.class_names), None)
    if classes:
        table.classes = list(classes)
    for column, names in table.class_names.items():
        if column in columns and names == classes:
            continue
        codes = arrow.to_numpy(table.column(column), -1)
        if codes.max(initial=-1) >= len(names):
            raise InputError(
                f"column {column} holds the number {codes.max()}, but the file names only {len(names):,} "
                "classes for it. Save it again with all their names."
            )
        table.columns[column] = arrow.chunked(arrow.take(arrow.from_strings(names), codes.astype(np.intp)))


def _likeliest(table: Table, role: str, options: ReadOptions) -> str | None:
    """The column that an option names for a role, or else the one whose name claims it best."""
    if (wanted := getattr(options, role)) is not None:
        return next((name for name in table.names if loose(name) == loose(str(wanted))), None)
    taken = set(map(loose, [*options.drop, *options.named]))
    found = [name for name in table.names if headers.claim(name).role == role and loose(name) not in taken]
    return min(found, key=lambda name: headers.claim(name).rank, default=None)
