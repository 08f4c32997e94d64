"""The columns that decide no number: ids, pictures, text, embeddings and metadata."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.errors import listing
from evalkit.files import FILE_SUFFIXES, PICTURE_SUFFIXES, suffix_pattern
from evalkit.reading import headers
from evalkit.reading.columns import ids
from evalkit.reading.columns.roles import Roles, candidates
from evalkit.reading.tables import cells
from evalkit.reading.tables.table import Table
from evalkit.runs import arrow, paths
from evalkit.runs.blocks import Matrix
lazy from evalkit.runs.images import pictures

if TYPE_CHECKING:  # a dataclass evaluates its annotations, so a lazy import would load Pillow
    from evalkit.runs.images.pictures import Pictures

_FILE_NAME = suffix_pattern(FILE_SUFFIXES, then=r"\?.*|[')\s]*")  # also in a URL, or in PosixPath('...')


@dataclass
class ExtraColumns:
    ids: dict[str, pa.ChunkedArray] = field(default_factory=dict)  # the candidates, best first
    pictures: Pictures | None = None
    text: pa.ChunkedArray | None = None
    embeddings: Matrix | None = None
    metadata: dict[str, pa.ChunkedArray] = field(default_factory=dict)
    columns: dict[str, tuple[str, ...]] = field(default_factory=dict)  # where each role came from
    notes: list[str] = field(default_factory=list)


def read_extra_columns(
    table: Table, roles: Roles, base: Path, normalisation: dict[str, Any], wants_pictures: bool
) -> ExtraColumns:
    """Everything that `roles` leaves over. Picture paths start from `base`, where ids may name files too."""
    context, used = ExtraColumns(), set(roles.used)

    def give(role: str, *names: str) -> None:
        context.columns[role] = names
        used.update(names)

    for name in _picture_columns(table, roles):
        if (pictures := table.pictures(name, base, **normalisation)) is not None:
            context.pictures = pictures
            give("pictures", name)
            break
    context.ids = _id_candidates(table, roles, context)
    # Where they turn out not to be the id, patient_id and file names are still metadata.
    used.update(
        name
        for name in context.ids
        if headers.claim(name).role == "id" and headers.rank(name) != headers.Rank.QUALIFIED
    )
    if wants_pictures and context.pictures is None:
        _add_pictures_by_stem(context, table, [*context.ids, *candidates(table, "pictures")], base)
    if names := _embedding_columns(table, used):
        context.embeddings = table.matrix(names)
        give("embeddings", *names)
    texts = [name for name in candidates(table, "text", used) if table.holds_text(name)]
    if texts:
        are_paths = arrow.matches(table.sample(texts[0]), paths.ABSOLUTE).mean() > 0.5
        context.text = ids.without_folders(
            table.column(texts[0]), paths.ABSOLUTE if are_paths else paths.ON_DISK + r"\S*$"
        )
        give("text", texts[0])
    used -= roles.sampling
    _add_metadata(context, table, [name for name in table.names if name not in used])
    return context


def _id_candidates(table: Table, roles: Roles, context: ExtraColumns) -> dict[str, pa.ChunkedArray]:
    """The columns that may name the rows, best first: ids, then file names, then a saved index."""
    names = candidates(table, "id", roles.used) if roles.id is None else [roles.id]
    found = {name: ids.as_ids(table.column(name)) for name in names if table.axes(name) == 1}
    own = found.get("id")
    if roles.id is None and (own is None or own.null_count):
        found = found | _file_names(table, roles, context)
    ordered = sorted(found, key=ids.is_index)
    return {name: column for name in ordered if (column := found[name]) is not None}


def _file_names(table: Table, roles: Roles, context: ExtraColumns) -> dict[str, pa.ChunkedArray | None]:
    found = {}
    for name in table.names:
        role = headers.claim(name).role
        if name in roles.used or role not in ("", "pictures") or not table.holds_text(name):
            continue
        sample = table.sample(name).cast(pa.string()).drop_null()
        pattern = rf"{_FILE_NAME}|^.{{1,64}}$|^[\w ./\\-]{{1,200}}\.\w+$" if role else _FILE_NAME
        if len(sample) and arrow.matches(sample, pattern).all():
            found[name] = ids.file_ids(table.column(name))
    for name in context.columns.get("pictures", ()):
        stored = context.pictures
        if stored and not table.holds_text(name) and any(stored.names(stored.sample())):
            paths = stored.store.paths(np.arange(len(stored)))
            found[name] = ids.file_ids(arrow.chunked(arrow.from_strings(paths)))
    return found


def _picture_columns(table: Table, roles: Roles) -> list[str]:
    """Those named for pictures, and then any whose values are plainly pictures' file names."""
    free = [name for name in table.names if name not in roles.used or name == roles.id]
    named = [name for name in candidates(table, "pictures") if name in free]
    pattern = suffix_pattern(PICTURE_SUFFIXES)
    return named + [
        name
        for name in free
        if name not in named and table.holds_text(name) and arrow.matches(table.sample(name), pattern).all()
    ]


def _add_pictures_by_stem(context: ExtraColumns, table: Table, names: list[str], base: Path) -> None:
    """Competitions list a picture by its file's name without the extension."""
    for name in names:
        if table.axes(name) > 1 or (stems := ids.as_ids(table.column(name))) is None:
            continue
        for suffix in PICTURE_SUFFIXES:
            if any(os.path.isfile(base / f"{stem}{suffix}") for stem in stems[:5].to_pylist()):  # noqa: PTH113 (never raises)
                files = pc.binary_join_element_wise(
                    stems.cast(pa.string()), *arrow.from_strings([suffix, ""])
                )
                context.pictures, context.columns["pictures"] = pictures.from_column(files, base), (name,)
                return
    context.notes.append("--images is not used, as no column names pictures in that folder.")


def _embedding_columns(table: Table, used: set[str]) -> list[str]:
    lists = [name for name in candidates(table, "embeddings", used) if table.axes(name) == 2]
    spread = [name for name in table.names if name not in used and headers.is_feature(name)]
    return lists[:1] or (spread if len(spread) > 1 and all(map(table.holds_numbers, spread)) else [])


def _add_metadata(context: ExtraColumns, table: Table, names: list[str]) -> None:
    unused = []
    for name in names:
        kind = getattr(table.columns[name], "type", None)
        is_heavy = (
            kind is None or pa.types.is_struct(kind) or pa.types.is_binary(kind) or table.axes(name) > 1
        )
        if is_heavy:
            unused.append(name)
        elif (column := cells.as_metadata(table.column(name), table.marks)) is not None:
            context.metadata[name] = ids.without_folders(column)
    if unused:
        context.notes.append(f"Not used: {listing(unused)}.")
