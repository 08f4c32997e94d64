"""Parquet files as one table. A column is read when it is asked for, and large scores stay on disk."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from io import BufferedIOBase, BytesIO
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from evalkit.errors import InputError, listing
from evalkit.progress import track
from evalkit.reading import limits
from evalkit.reading.tables import arrow_types, cells
from evalkit.reading.tables.cells import SAMPLE
from evalkit.reading.tables.joining import joined
from evalkit.reading.tables.table import Table, blamed, located
from evalkit.runs import arrow
from evalkit.runs.blocks import CELLS, THREADS, Matrix, Source
lazy from evalkit.runs.images import pictures
lazy from evalkit.runs.images.pictures import Pictures

IN_MEMORY = 256 << 20  # bytes of scores that are read once and kept
SIDE_BY_SIDE = 4 << 20  # values in a row group whose columns can all be open at once, a page or two each
WIDE = 200  # columns, from which even those of whole numbers may not fit in memory
SAMPLED_CHUNKS = 64  # row groups times columns that samples are taken from
SAMPLED_VALUES = 4 << 20  # read from those, in all
UNPACKED = 128 << 20  # bytes of a larger row group that are unpacked in memory, not into a temporary file


@lru_cache(maxsize=16)
def _footer(path: str, stamp: tuple[int, int]) -> pq.FileMetaData:
    footer = pq.read_metadata(path)
    if b"pandas" in (footer.metadata or {}):
        arrow_types.register_pandas_types(footer.schema.to_arrow_schema())
    return footer


@contextmanager
def _opened(path: str, verify: bool = True) -> Iterator[pq.ParquetFile]:
    file = Path(path)
    try:
        status = file.stat()
        footer = _footer(path, (status.st_size, status.st_mtime_ns))
        with pq.ParquetFile(
            path, metadata=footer, buffer_size=1 << 18, pre_buffer=False, page_checksum_verification=verify
        ) as opened:
            yield opened
    except (pa.ArrowException, OSError, UnicodeError) as error:
        reason = getattr(error, "errno", None) and f"cannot be read ({error.__class__.__name__})"
        raise InputError(
            f"{file.name} {reason or 'is cut short, damaged or not Parquet'}. Save or copy it again."
        ) from error


@dataclass(frozen=True)
class ParquetPart:
    path: str  # absolute, so that a worker in another folder finds it
    schema: pa.Schema
    groups: tuple[int, ...]  # the rows in each row group

    @classmethod
    def at(cls, path: Path) -> ParquetPart:
        with _opened(str(path.absolute())) as file:
            sizes = (file.metadata.row_group(i).num_rows for i in range(file.num_row_groups))
            return cls(str(path.absolute()), file.schema_arrow, tuple(sizes))

    @cached_property
    def types(self) -> dict[str, pa.DataType]:
        found = [arrow_types.fields(f.name, arrow_types.plain_type(f.type)) for f in self.schema]
        types = {name: kind for fields in found for name, kind in fields.items()}
        if len(types) < sum(map(len, found)):
            raise InputError("two of its columns have one name. Rename one, and save it again.")
        return types

    def __len__(self) -> int:
        return sum(self.groups)


def _stored_name(schema: pa.Schema, name: str) -> str:
    """The file's own column for a name: the same, or the record of which it names a field."""
    if schema.get_field_index(name) >= 0:
        return name
    return next(f.name for f in schema if pa.types.is_struct(f.type) and name.startswith(f"{f.name}."))


def _column(read: pa.Table | pa.RecordBatch, name: str) -> pa.ChunkedArray:
    outer = _stored_name(read.schema, name)
    return arrow_types.field(read.column(outer), outer, name)


def _wanted(names: Sequence[str]) -> list[str]:
    """What to read for these columns. The values of a sparse Spark vector need the fields beside them."""
    vectors = [name.removesuffix(".values") for name in names if name.endswith(".values")]
    return [*names, *(f"{vector}.{key}" for vector in vectors for key in ("type", "size", "indices"))]


@dataclass
class StoredColumn:
    parts: Sequence[ParquetPart]
    name: str

    @cached_property
    def _first(self) -> ParquetPart:
        having = [part for part in self.parts if self.name in part.types]
        return next((part for part in having if len(part)), having[0])

    @property
    def type(self) -> pa.DataType:
        return self._first.types[self.name]

    def sample(self) -> pa.ChunkedArray:
        if not len(self._first) or pa.types.is_struct(self.type) or arrow.is_binary(self.type):
            return pa.chunked_array([], self.type)
        is_one_of_many = len(self._first.types) > WIDE and not arrow.is_text(self.type)
        if pa.types.is_floating(self.type) or arrow.is_list(self.type) or is_one_of_many:
            return arrow.sample(joined(self.name, list(self._starts_of_groups())), SAMPLE)
        return arrow.sample(self.load(), SAMPLE)  # labels, ids and metadata are loaded in any case

    def _starts_of_groups(self) -> Iterator[pa.ChunkedArray]:
        """The first rows of row groups from all over the table, for scores, which may not fit in memory."""
        groups = [
            (part, group)
            for part in self.parts
            if self.name in part.types
            for group, rows in enumerate(part.groups)
            if rows
        ]
        width = len(self._first.types)
        chosen = arrow.spread_rows(len(groups), min(max(SAMPLED_CHUNKS // width, 2), 8))
        rows = 8 if arrow.is_list(self.type) else max(SAMPLED_VALUES // (width * len(chosen)), SAMPLE)
        for part, group in (groups[i] for i in chosen):
            with _opened(part.path) as file:
                batch = next(file.iter_batches(rows, [group], _wanted([self.name]), use_threads=False))
            yield _column(batch, self.name)

    def load(self) -> pa.ChunkedArray:
        return self._values

    @cached_property
    def _values(self) -> pa.ChunkedArray:
        return joined(self.name, [self._read(part) for part in self.parts])

    def _read(self, part: ParquetPart) -> pa.ChunkedArray:
        if self.name not in part.types:
            return pa.chunked_array([pa.nulls(len(part))])
        with _opened(part.path) as file:
            return _column(file.read(_wanted([self.name]), use_threads=False), self.name)


@dataclass
class RowGroup:
    """The scores in one row group: a `Source` that pickles as its address."""

    path: str
    group: int
    columns: tuple[str, ...]  # one of lists, or one a class; none if this part lacks them
    start: int  # the rows of the table before it, for messages
    rows: int
    width: int
    dtype: str
    is_verified: bool = False  # checksums are a quarter of the cost of a pass, so only the first checks them

    def __len__(self) -> int:
        return self.rows

    def pieces(self) -> Iterator[np.ndarray]:
        if not self.columns:
            yield np.broadcast_to(np.array(np.nan, self.dtype), (self.rows, self.width))
            return
        if len(self.columns) > 1:  # each column of a batch has a fixed cost, which long batches spread
            step = max(CELLS // self.width, min(4096, 16 * CELLS // self.width), 1)
        else:  # short ones stay in the cache, and a search for a few rows can stop sooner
            step = max(CELLS // 4 // self.width, 1)
        is_huge = len(self.columns) > 64 and self.rows * self.width > SIDE_BY_SIDE
        done = 0
        with _opened(self.path, verify=not self.is_verified) as file:
            if self.group >= file.num_row_groups or file.metadata.row_group(self.group).num_rows != self.rows:
                raise InputError(f"{Path(self.path).name} changed while it was being read. Try again.")
            if is_huge:
                yield from self._spilled(file, step)
                return
            for batch in file.iter_batches(step, [self.group], _wanted(self.columns), use_threads=False):
                yield self._values(batch, self.start + done)
                done += len(batch)
        self.is_verified = True

    def _values(self, batch: pa.RecordBatch, start: int) -> np.ndarray:
        is_flat = tuple(batch.schema.names) == self.columns and all(map(arrow.is_number, batch.schema.types))
        read = batch.columns if is_flat else [_column(batch, name) for name in self.columns]
        if len(self.columns) > 1:
            columns = np.empty((self.width, len(batch)), self.dtype)
            for row, column in zip(columns, read, strict=True):
                row[:] = cells.numbers(column)
            return np.ascontiguousarray(columns.T)
        with blamed(Path(self.path).name), located(self.columns[0], start):
            return cells.rows_of_numbers(read[0], self.width).astype(self.dtype, copy=False)

    def _spilled(self, file: pq.ParquetFile, step: int) -> Iterator[np.ndarray]:
        """Unpack one column at a time, and read the result back by rows."""
        size = np.dtype(self.dtype).itemsize
        first = (
            _column(next(file.iter_batches(SAMPLE, [self.group], [name], False)), name)
            for name in self.columns
        )
        head = np.stack([cells.numbers(column).astype(self.dtype) for column in first], axis=1)
        yield head  # often all that is wanted
        with _scratch(self.rows * self.width * size) as scratch:
            for name in self.columns:
                column = _column(file.read_row_group(self.group, [name], use_threads=False), name)
                scratch.write(cells.numbers(column).astype(self.dtype, copy=False).data)
            for start in range(len(head), self.rows, step):
                columns = np.empty((self.width, min(step, self.rows - start)), self.dtype)
                for i, row in enumerate(columns):
                    scratch.seek((i * self.rows + start) * size)
                    scratch.readinto(row.data)
                yield np.ascontiguousarray(columns.T)


def _scratch(size: int) -> BufferedIOBase:
    if size <= UNPACKED:
        return BytesIO()
    if shutil.disk_usage(tempfile.gettempdir()).free < size:
        raise InputError(
            f"A row group this large needs {size / 1e9:.1f} GB in the temporary folder. Point TMPDIR at a "
            "disk with room, or save the file with row_group_size=20_000."
        )
    return tempfile.TemporaryFile()


class ParquetTable(Table):
    def __init__(self, paths: Sequence[Path]):
        self.files = [ParquetPart.at(path) for path in paths]
        names = dict.fromkeys(name for part in self.files for name in part.types)
        super().__init__({name: StoredColumn(self.files, name) for name in names}, sum(map(len, self.files)))
        self.parts = [len(part) for part in self.files]
        self.class_names = _class_names(self.files)
        self.orders = _orders(self.files)
        for name in names:
            if not all(having := [name in part.types for part in self.files]):
                self.covered[name] = np.array(having)

    def matrix(self, names: Sequence[str]) -> Matrix:
        kinds = {part.types[name] for part in self.files for name in names if name in part.types}
        if len(names) == 1:
            kinds = {getattr(kind, "value_type", pa.string()) for kind in kinds}
        are_stored = all(isinstance(self.columns[name], StoredColumn) for name in names)
        if not are_stored or not all(arrow.is_number(kind) or pa.types.is_boolean(kind) for kind in kinds):
            return super().matrix(names)
        dtype = np.dtype(f"f{max(k.bit_width // 8 if pa.types.is_floating(k) else 8 for k in kinds)}")
        width = len(names) if len(names) > 1 else pc.max(pc.list_value_length(self.sample(names[0]))).as_py()
        limits.hold(width, limits.CLASSES, "values a row", "Check which column holds the scores.")
        sources = tuple(self._sources(tuple(names), width, dtype.str))
        if len(self) * width * dtype.itemsize > IN_MEMORY:
            return Matrix(sources, width)
        copy = Matrix.of(_gathered(sources, np.empty((len(self), width), dtype)))
        return Matrix(copy.sources, width, stored=Matrix(sources, width))

    def _sources(self, names: tuple[str, ...], width: int, dtype: str) -> Iterator[Source]:
        start = 0
        for part in self.files:
            lacking = [name for name in names if name not in part.types]
            if 0 < len(lacking) < len(names):
                raise InputError(f"{Path(part.path).name} lacks the score columns {listing(lacking)}.")
            for group, rows in enumerate(part.groups):
                if rows:
                    yield RowGroup(part.path, group, () if lacking else names, start, rows, width, dtype)
                start += rows

    def pictures(self, name: str, base: Path, **normalisation: object) -> Pictures | None:
        if not isinstance(self.columns[name], StoredColumn):
            return super().pictures(name, base, **normalisation)
        return pictures.from_parquet([Path(part.path) for part in self.files], name, base)


def _class_names(parts: Sequence[ParquetPart]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for part in parts:
        for column, names in arrow_types.class_names(part.schema).items():
            if found.setdefault(column, names) != names:
                raise InputError(
                    f"{Path(part.path).name} numbers the classes of {column} differently from the parts "
                    "before it. Evaluate each alone."
                )
    return found


def _orders(parts: Sequence[ParquetPart]) -> dict[str, list[object]]:
    """The categories of ordered columns, which a file stores with each row group."""
    part = next((part for part in parts if len(part)), None)
    names = [field.name for field in part.schema if arrow_types.is_ordered(field.type)] if part else []
    if part is None or not names:
        return {}
    with _opened(part.path) as file:
        read = file.read(names, use_threads=False)
    return {name: arrow_types.categories(read.column(name)) for name in names}


def _gathered(sources: Sequence[Source], out: np.ndarray) -> np.ndarray:
    def fill(source: Source, start: int) -> None:
        for piece in source.pieces():
            out[start : start + len(piece)] = piece
            start += len(piece)

    with ThreadPoolExecutor(THREADS) as threads:
        filling = threads.map(fill, sources, accumulate(map(len, sources), initial=0))
        for _ in track(filling, "Reading scores", len(sources)):
            pass
    return out
