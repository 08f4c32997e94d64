"""Named columns of one length, whatever the format they came in."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import Protocol
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.errors import InputError, listing
from evalkit.reading import limits
from evalkit.reading.tables import arrow_types, cells
from evalkit.reading.tables.cells import SAMPLE
from evalkit.runs import arrow
from evalkit.runs.blocks import Matrix
lazy from evalkit.runs.images import pictures
lazy from evalkit.runs.images.pictures import Pictures


class Stored(Protocol):
    """A column that stays in its file until it is asked for."""

    @property
    def type(self) -> pa.DataType: ...

    def sample(self) -> pa.ChunkedArray: ...

    def load(self) -> pa.ChunkedArray: ...


class Table:
    """Each column is an Arrow column, or a NumPy array with two or more axes (scores, pictures)."""

    def __init__(self, columns: dict[str, pa.ChunkedArray | np.ndarray | Stored], length: int):
        limits.hold(len(columns), limits.COLUMNS, "columns", "Save the scores as one list column or array.")
        self.columns = columns
        self.length = length
        self.notes: list[str] = []
        self.marks: str | None = None  # the possible decimal marks, if numbers are saved as text
        self.classes: list[object] | None = None  # when the file lists them
        self.class_names: dict[str, list[str]] = {}  # for columns of numbers that the file gives names
        self.orders: dict[str, list[object]] = {}  # the categories of each ordered Categorical
        self.headers: dict[str, list[str]] = {}  # for an array that was a DataFrame, its columns' names
        self.has_answers = False  # its format holds a language model's free text
        self.unread: list[str] = []  # columns that were dropped before they were read
        self.brought: set[str] = set()  # columns that came with the truth, from its file
        self.parts: list[int] = [length]  # the rows that each file gave
        self.may_open_with_header = False  # its first row is 0, which is also pandas' name for a column
        self.covered: dict[str, np.ndarray] = {}  # for a column that some parts lack: which have it

        # Each with the column that it came from, since columns get replaced.
        self._samples: dict[str, tuple[object, pa.ChunkedArray]] = {}
        self._sampled: dict[str, tuple[object, np.ndarray | None]] = {}

    def __len__(self) -> int:
        return self.length

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def listed(self) -> str:
        return f"Its columns are {listing((name or '(unnamed)' for name in self.columns), most=30)}."

    def find(self, wanted: object, flag: str) -> str:
        """The column that a flag names, whatever its case and spacing."""
        if str(wanted) in self.columns:
            return str(wanted)
        found = [name for name in self.columns if loose(name) == loose(str(wanted))]
        if len(found) != 1:
            raise InputError(f"{flag} names {cells.quoted(wanted)}, which is not a column. {self.listed()}")
        return found[0]

    def drop(self, wanted: Sequence[str]) -> list[str]:
        """Leave out the columns with these names or patterns. Gives the names that matched none."""
        names = [*self.columns, *self.unread]
        found = {pattern: _matching(names, pattern) for pattern in wanted}
        for name in chain.from_iterable(found.values()):
            self.columns.pop(name, None)
        return [pattern for pattern in found if not found[pattern]]

    def axes(self, name: str) -> int:
        """1 for a value a row, 2 for a list of numbers a row, and more for arrays such as pictures."""
        column = self.columns[name]
        if isinstance(column, np.ndarray):
            return column.ndim
        return 2 if not arrow.is_number(column.type) and cells.holds_lists(self.sample(name)) else 1

    def holds_numbers(self, name: str) -> bool:
        """Whether a column holds one number a row, going by its type or else a sample."""
        column = self.columns[name]
        return not isinstance(column, np.ndarray) and (
            arrow.is_number(column.type) or self.sample_numbers(name) is not None
        )

    def holds_text(self, name: str) -> bool:
        column = self.columns[name]
        return (
            not isinstance(column, np.ndarray) and arrow.is_text(column.type) and not self.holds_numbers(name)
        )

    def may_hold_numbers(self, name: str) -> bool:
        """Also a column that has lost its numbers, which is better named in an error than overlooked."""
        return self.holds_numbers(name) or 0 < len(self.sample(name)) == self.sample(name).null_count

    def holds_fractions(self, name: str) -> bool:
        values = self.sample_numbers(name)
        return values is not None and is_fractional(values)

    def holds_probabilities(self, name: str) -> bool:
        """Whether the sampled values lie in 0..1 and, unless all are 0, are not just flags."""
        values = self.sample_numbers(name)
        if values is None or values.min() < 0 or values.max() > 1:
            return False
        return is_fractional(values) or not values.any()

    def holds_flags(self, name: str) -> bool:
        values = self.sample_numbers(name)
        return values is not None and bool(np.isin(values, (0, 1)).all())

    def holds_integer_lists(self, name: str) -> bool:
        """For a column with two axes."""
        column = self.columns[name]
        if isinstance(column, np.ndarray):
            return column.dtype.kind in "biu"
        if arrow.is_list(column.type):
            return not pa.types.is_floating(column.type.value_type)
        return not arrow.matches(self.sample(name), r"[.]|\de|inf").any()

    def sample(self, name: str) -> pa.ChunkedArray:
        """Up to `SAMPLE` cells from all over the file; none for an array with several axes."""
        column = self.columns[name]
        if isinstance(column, np.ndarray):
            return pa.chunked_array([], pa.null())
        if name not in self._samples or self._samples[name][0] is not column:
            is_loaded = isinstance(column, pa.ChunkedArray)
            self._samples[name] = column, arrow.sample(column, SAMPLE) if is_loaded else column.sample()
        return self._samples[name][1]

    def sample_numbers(self, name: str) -> np.ndarray | None:
        """The sampled values, other than missing ones, if they are mostly numbers."""
        column = self.columns[name]
        if name not in self._sampled or self._sampled[name][0] is not column:
            self._sampled[name] = column, self._numbers_in(_single(self.sample(name)))
        return self._sampled[name][1]

    def _numbers_in(self, sample: pa.ChunkedArray) -> np.ndarray | None:
        if arrow.is_text(sample.type) and not arrow.matches(sample, r"\pN").any():
            return None
        for part in (sample, sample[: len(sample) // 2], sample[len(sample) // 2 :]):
            try:
                values = cells.numbers(part, (self.marks or ".")[0]) if len(part) else np.empty(0)
            except cells.CellError:
                continue
            if len(values := values[~np.isnan(values)]):
                return values.astype(np.float64)
        return None

    def column(self, name: str) -> pa.ChunkedArray:
        """One value a row. Lists of one value are unwrapped."""
        return _single(self.stored(name))

    def stored(self, name: str) -> pa.ChunkedArray:
        """A column as it was saved."""
        column = self.columns[name]
        if isinstance(column, np.ndarray):
            raise InputError(f"{name} has shape {column.shape}; expected one value a row.")
        return column if isinstance(column, pa.ChunkedArray) else column.load()

    def numbers(self, name: str) -> np.ndarray:
        with located(name):
            return cells.numbers(self.column(name), self.marks or ".")

    def matrix(self, names: Sequence[str]) -> Matrix:
        """The numbers in one column of lists, or in one column a class."""
        if len(names) > 1:
            return Matrix.of(self._side_by_side(names))
        values = self.columns[names[0]]
        if not isinstance(values, np.ndarray):
            with located(names[0]):
                return Matrix.of(cells.rows_of_numbers(self.column(names[0])))
        if values.ndim != 2 or values.dtype.kind not in "biuf" or not values.shape[1]:
            raise InputError(
                f"{names[0]} holds {values.dtype} values of shape {values.shape}; expected (rows, classes) "
                "numbers. For label maps or sequences, flatten the rows with the class axis last."
            )
        is_usual = values.dtype.kind == "f" and values.dtype.isnative and values.itemsize <= 8
        return Matrix.of(np.ascontiguousarray(values, None if is_usual else np.float64))

    def _side_by_side(self, names: Sequence[str]) -> np.ndarray:
        kinds = {getattr(self.columns[name], "type", None) for name in names}
        dtype = (
            {pa.float16(): np.float16, pa.float32(): np.float32}.get(kinds.pop()) if len(kinds) == 1 else None
        )
        values: np.ndarray = np.empty((len(self), len(names)), dtype or np.float64)
        for i in range(0, len(names), 32):  # a strip at a time, to transpose in the cache
            values[:, i : i + 32] = np.array([self.numbers(name) for name in names[i : i + 32]]).T
        return values

    def pictures(self, name: str, base: Path, **normalisation: object) -> Pictures | None:
        """The pictures in a column; None if its values are not pictures."""
        column = self.columns[name]
        if isinstance(column, np.ndarray):
            return pictures.from_array(column, **normalisation) if column.ndim > 2 else None  # type: ignore[arg-type]
        column = self.column(name)
        return pictures.from_column(cells.unquoted(column) if arrow.is_text(column.type) else column, base)


def _matching(names: list[str], pattern: str) -> list[str]:
    if pattern in names:
        return [pattern]
    if "*" in pattern:
        return [name for name in names if fnmatchcase(name.lower(), pattern.lower())]
    return [name for name in names if loose(name) == loose(pattern)]


def is_fractional(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and bool((np.floor(values) < values).any())


def _single(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not arrow.is_list(column.type):
        return column
    lengths = arrow.to_numpy(pc.list_value_length(column))
    if lengths.max(initial=0) > 1:
        return column
    return arrow_types.plain(
        arrow.take(pc.list_flatten(column), np.where(lengths, np.cumsum(lengths) - 1, -1))
    )


@contextmanager
def located(name: str, start: int = 0) -> Iterator[None]:
    """Say in which column and row a faulty cell is."""
    try:
        yield
    except cells.CellError as error:
        raise InputError(f"column {name}, {data_rows([start + error.row])}: {error}") from error


@contextmanager
def blamed(file: str) -> Iterator[None]:
    """Name the file in any input error."""
    try:
        yield
    except InputError as error:
        if not file or file in str(error).partition(" ")[0]:
            raise
        raise InputError(t"{file}: {error}") from error


def data_rows(rows: Sequence[int] | np.ndarray) -> str:
    """Name rows by their place in the file, counted from 1 below the header."""
    return f"data row{'s' * (len(rows) > 1)} {listing((int(row) + 1 for row in rows), len(rows))}"


def loose(name: str) -> str:
    """A name without its case, spacing and punctuation."""
    return "".join(filter(str.isalnum, normalize("NFKC", name).casefold())) or name
