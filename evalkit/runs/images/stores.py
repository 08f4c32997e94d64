"""Where pictures are kept: in an array, in an Arrow column, or in a column of Parquet files."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pyarrow.parquet as pq

from evalkit.errors import InputError
from evalkit.runs import arrow, layout
from evalkit.runs.images import codec
from evalkit.runs.images.pixels import Range, Style, extent, releveling, shown_range

type Item = bytes | Path | None

_VALUES = 1 << 22  # in one chunk of pixels
_ROWS = 1024  # in one chunk of a column
_FILES = 128  # in one chunk that is still to be decoded
_BYTES = 1 << 24  # read from a file at a time


class Chunk(NamedTuple):
    items: np.ndarray | list[Item]  # (n, H, W, 1 or 3) uint8, or pictures still to be decoded
    levels: np.ndarray | None = None  # a table to pass the pixels through


class Store(Protocol):
    """Both methods take ascending positions, and answer for each of them in turn."""

    shrunk: bool  # whether larger pictures were stored as thumbnails

    def __len__(self) -> int: ...

    def chunks(self, rows: np.ndarray) -> Iterator[Chunk]: ...

    def paths(self, rows: np.ndarray) -> list[str | None]: ...


class ArrayStore:
    shrunk = False

    def __init__(self, array: np.ndarray, style: Style) -> None:
        self.array, self.style = style.channels_last(array), style

    def __len__(self) -> int:
        return len(self.array)

    @cached_property
    def _shown(self) -> Range | None:
        return shown_range(*extent(self.array)) if self.style.needs_range(self.array) else None

    def chunks(self, rows: np.ndarray) -> Iterator[Chunk]:
        step = max(_VALUES // int(np.prod(self.array.shape[1:])), 1)
        for start in range(0, len(rows), step):
            yield Chunk(self.style.to_bytes(self.array[rows[start : start + step]], self._shown))

    def paths(self, rows: np.ndarray) -> list[str | None]:
        return [None] * len(rows)


class ColumnStore:
    shrunk = False

    def __init__(self, column: pa.Array | pa.ChunkedArray, base: Path) -> None:
        self.column, self.base = column, base

    @staticmethod
    def holds(kind: pa.DataType) -> bool:
        """Whether values of this type could be pictures."""
        kind = arrow.classic_type(kind)
        if pa.types.is_struct(kind):
            return any(field.name in ("bytes", "path") and _plain(field.type) for field in kind)
        return _plain(kind) is not None

    def __len__(self) -> int:
        return len(self.column)

    def first_filled(self, most: int) -> np.ndarray:
        """The first rows that hold anything."""
        filled = np.zeros(len(self), bool)
        for field in ("bytes", "path"):
            values = _field(self.column, field)
            if values is not None and len(values):
                filled |= arrow.to_numpy(pc.binary_length(values.cast(pa.large_binary()))) > 0
        return np.flatnonzero(filled)[:most]

    def chunks(self, rows: np.ndarray) -> Iterator[Chunk]:
        for start in range(0, len(rows), _ROWS):
            items = self._items(_take(self.column, rows[start : start + _ROWS]))
            step = len(items) if isinstance(items, np.ndarray) else _FILES
            yield from (Chunk(items[i : i + step]) for i in range(0, len(items), step))

    def _items(self, values: pa.Array) -> np.ndarray | list[Item]:
        encoded = _field(values, "bytes")
        pixels = None if encoded is None else _unpacked(encoded)
        if pixels is not None:
            return pixels
        pairs = zip(_listed(values, "bytes"), _listed(values, "path"), strict=True)
        return [content or self._file(path) for content, path in pairs]

    def _file(self, path: str | None) -> Path | None:
        path = (path or "").replace("\\", "/")
        remote = "://" in path or path.startswith("//")  # Windows would ask the server in //server/share
        return self.base / path if path and not remote else None

    def paths(self, rows: np.ndarray) -> list[str | None]:
        paths = _field(self.column, "path")
        return [None] * len(rows) if paths is None else _take(paths, rows).to_pylist()


class _Group(NamedTuple):
    """One row group of one file."""

    file: Path
    number: int
    start: int
    stop: int
    batch: int  # rows to read at a time
    stored: Range | None  # the values that its pixels' 0 and 255 stand for


class ParquetStore:
    def __init__(self, files: Sequence[Path], column: str, base: Path) -> None:
        self.column, self.base = column, base
        self.shrunk = any(layout.Part.parse(file.name) for file in files)
        self.groups: list[_Group] = []
        self.length = 0
        for file in files:
            self._add(file)
        ranges = [group.stored for group in self.groups if group.stored]
        self.shown = run_range(files[0].parent.parent, ranges) if ranges else None

    def _add(self, file: Path) -> None:
        with open_parquet(file) as opened:
            about, schema = opened.metadata, opened.schema_arrow
        held = self.column in schema.names and ColumnStore.holds(schema.field(self.column).type)
        for number in range(about.num_row_groups):
            group = about.row_group(number)
            start, self.length = self.length, self.length + group.num_rows
            if held and group.num_rows:
                batch = int(np.clip(_BYTES * group.num_rows // max(group.total_byte_size, 1), 1, 8 * _ROWS))
                self.groups.append(_Group(file, number, start, self.length, batch, stored_range(schema)))

    def __len__(self) -> int:
        return self.length

    def _batches(self, group: _Group, field: str = "") -> Iterator[tuple[int, ColumnStore]]:
        """Each stretch of a row group and where it starts; of structs, only the `field` if one is named."""
        start = group.start
        try:
            with open_parquet(group.file) as opened:
                kind = opened.schema_arrow.field(self.column).type
                nested = field and pa.types.is_struct(kind) and kind.get_field_index(field) >= 0
                name = f"{self.column}.{field}" if nested else self.column
                for batch in opened.iter_batches(group.batch, [group.number], [name], use_threads=False):
                    yield start, ColumnStore(arrow.without_views(batch.column(0)), self.base)
                    start += len(batch)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"The pictures in {group.file.name} are damaged. Copy it again.") from error

    def _pieces(self, rows: np.ndarray, field: str = "") -> Iterator[tuple[Any, np.ndarray, Range | None]]:
        """For each run of `rows`: the column that holds them, or None; where in it; and its stored range."""
        done = 0
        for group in self.groups:
            first, last = np.searchsorted(rows, [group.start, group.stop]).tolist()
            if first == last:
                continue
            yield None, rows[done:first], None
            done = first
            for start, column in self._batches(group, field):
                stop = int(np.searchsorted(rows, start + len(column)))
                yield column, rows[done:stop] - start, group.stored
                done = stop
                if done == last:
                    break
        yield None, rows[done:], None

    def first_filled(self, most: int) -> np.ndarray:
        batches = (batch for group in self.groups for batch in self._batches(group))
        filled = (start + column.first_filled(most) for start, column in batches)
        return next((rows for rows in filled if len(rows)), np.empty(0, np.intp))

    def chunks(self, rows: np.ndarray) -> Iterator[Chunk]:
        for column, places, stored in self._pieces(rows):
            levels = (
                releveling(stored, self.shown) if stored and self.shown and stored != self.shown else None
            )
            if column is not None:
                yield from (Chunk(chunk.items, levels) for chunk in column.chunks(places))
            elif len(places):
                yield Chunk([None] * len(places))

    def paths(self, rows: np.ndarray) -> list[str | None]:
        pieces = self._pieces(rows, "path")
        named = ([None] * len(at) if column is None else column.paths(at) for column, at, _ in pieces)
        return [path for paths in named for path in paths]


def open_parquet(file: Path) -> Any:
    try:
        return pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file.name} is not a whole Parquet file. Copy it again.") from error


def stored_range(schema: pa.Schema) -> Range | None:
    """The range under which a part's pixels were stored, if they came as unscaled numbers."""
    recorded = (schema.metadata or {}).get(layout.PIXEL_RANGE)
    return None if recorded is None else tuple(json.loads(recorded))


def run_range(run: Path, ranges: list[Range]) -> Range:
    """The one range to show a run's pictures under: it spans these, and those of every rank."""
    recorded = [status.pixel_range for status in layout.read_statuses(run).values() if status.pixel_range]
    return shown_range(*extent(np.array([*ranges, *recorded])))


def _plain(kind: pa.DataType) -> str | None:
    """Which field of a picture struct the values of this type would be."""
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    if arrow.is_text(kind):
        return "path"
    return "bytes" if arrow.is_binary(kind) else None


def _field(values: Any, name: str) -> Any:
    """The `bytes` or the `path` of each picture, or None if the column has none."""
    if pa.types.is_struct(values.type):
        place = values.type.get_field_index(name)
        values = values.flatten()[place] if place >= 0 else None
    return values if values is not None and _plain(values.type) == name else None


def _listed(values: pa.Array, name: str) -> list[Any]:
    field = _field(values, name)
    return [None] * len(values) if field is None else field.to_pylist()


def _take(column: Any, rows: np.ndarray) -> pa.Array:
    if not len(rows):
        return pa.nulls(0, column.type)
    values = column.slice(rows[0], rows[-1] - rows[0] + 1)
    if (np.diff(rows) != 1).any():
        values = arrow.take(values, rows - rows[0])
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _unpacked(encoded: pa.Array) -> np.ndarray | None:
    """The pixels of a column of PGM or PPM files of one shape, without copying; otherwise None."""
    if encoded.null_count or encoded.type != pa.binary():
        return None
    _, offsets, content = encoded.buffers()
    ends = np.frombuffer(offsets, np.int32, len(encoded) + 1, encoded.offset * 4)
    if ends[1] == ends[0] or (np.diff(ends) != ends[1] - ends[0]).any():
        return None
    return codec.unpack(np.frombuffer(content, np.uint8)[ends[0] : ends[-1]].reshape(len(encoded), -1))
