"""Gather one process's batches, and write them as whole Parquet files."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from evalkit.errors import InputError, listing, warn_user
from evalkit.runs import layout
from evalkit.runs.arrow import chunked, from_strings
from evalkit.runs.images.pixels import Range
from evalkit.runs.layout import Part
from evalkit.writing import resume
from evalkit.writing.batch import Columns
from evalkit.writing.claim import RunClaim
from evalkit.writing.part_files import part_sizes, retire_part, write_part
from evalkit.writing.seen_ids import SeenIds

_OVERHEAD = 600  # bytes that an Arrow array costs beyond its values, which matters for single rows


@dataclass
class _Pass:
    """One pass over one split."""

    turn: int
    names: list[str]
    ids: SeenIds
    ended: bool = False
    held: list[Columns] = field(default_factory=list)
    size: int = 0
    shown: Range | None = None  # of the pixels that are held


class Parts:
    """The parts of one rank in the run's folder `name`. A column has the same type in all of them.

    Earlier passes move to the folder `earlier`, or are deleted without one. With `distinct_ids`, an id may
    come only once in a pass.
    """

    def __init__(self, claim: RunClaim, name: str, earlier: str | None, distinct_ids: bool) -> None:
        self._claim, self._name, self._earlier = claim, name, earlier
        self._distinct_ids = distinct_ids
        self._unsaved: dict[Part, pa.Table] = {}
        self._saving = threading.Lock()  # guards `_unsaved` and `written`
        self.written: dict[Part, pa.Schema] = {}  # of each split's last pass
        self._passes: dict[str, _Pass] = {}
        self._types: dict[str, pa.DataType] = {}
        self._widened = False
        # What the job before left, of any rank. Serial numbers go on from there.
        point, found = claim.resume_point, layout.parts_in(self.folder)
        self._inherited = {part for part in found if part.turn <= point.last_pass(part.split, name)}
        retired = layout.parts_in(claim.folder / earlier) if earlier and point.passes else {}
        self._serial = 1 + max((part.serial for part in (*self._inherited, *retired)), default=-1)

    @property
    def folder(self) -> Path:
        return self._claim.folder / self._name

    @property
    def size(self) -> int:
        """About how many bytes are waiting to be written."""
        return sum(current.size for current in self._passes.values())

    def add(self, split: str, columns: Columns, shown: Range | None) -> None:
        """Hold a batch, whose pixels were stored under `shown`. After an error, none of it is held."""
        current = self._passes.get(split)
        inherited_types = self._types_to_continue(split, columns) if current is None else {}
        if current is None or current.ended:
            turn = current.turn if current else self._claim.resume_point.last_pass(split, self._name)
            current = _Pass(turn + 1, list(columns), SeenIds(split))
        _check_names(split, current.names, columns)
        known = self._types | inherited_types
        types = {name: _common(name, known.get(name), column.type) for name, column in columns.items()}
        keys = current.ids.check(columns["id"]) if self._distinct_ids and "id" in columns else None
        if inherited_types:
            self._claim.continue_pass(split)
        if current.held and current.shown != shown:
            self.flush()
        self._widened |= any(self._types.get(name, kind) != kind for name, kind in types.items())
        self._types |= types
        self._passes[split] = current
        current.shown = shown
        current.held.append(columns)
        if keys is not None:
            current.ids.add(keys)
        current.size += sum(column.get_total_buffer_size() + _OVERHEAD for column in columns.values())

    def _types_to_continue(self, split: str, columns: Columns) -> dict[str, pa.DataType]:
        """The column types of the pass that an earlier job left open, if a first batch can go on with it."""
        parts = self._claim.open_parts(split) if self._name == layout.PREDICTIONS else []
        if not parts:
            return {}
        with resume.open_part(self._claim.run, parts[-1]) as file:
            types = {column.name: column.type for column in file.schema_arrow if column.name != "split"}
        if "id" not in types:
            warn_user(
                f"The rows that were logged for the split {split!r} have no ids, so it starts again: log all of "
                "it. To go on from the middle of a pass, give ids. To start again without this warning, call "
                "end_pass() first."
            )
            return {}
        _check_names(split, list(types), columns)
        return {name: _common(name, self._types.get(name), kind) for name, kind in types.items()}

    def end_passes(self) -> dict[str, int]:
        """After a flush: whatever comes next for a split starts a new pass. Gives each split's last pass."""
        for current in self._passes.values():
            current.ended = True
        inherited = self._claim.resume_point.passes.get(self._name, {})
        return inherited | {split: current.turn for split, current in self._passes.items()}

    def flush(self, wait: bool = True) -> None:
        """Write what is held. Unless told to `wait`, a thread does it, and the next flush reports a failure."""
        with self._saving:
            self._save_all()  # what failed before, so that no more piles up behind it
            for split, current in self._passes.items():
                self._seal(split, current)
            if wait:
                self._save_all()
                self._retire()
                if self._widened:
                    self._rewrite()
            elif self._unsaved:
                threading.Thread(target=self._save_quietly).start()

    def _save_all(self) -> None:
        for part in list(self._unsaved):
            self._save(part, self._unsaved[part])
            del self._unsaved[part]

    def _save_quietly(self) -> None:
        with self._saving, suppress(OSError, InputError):
            self._save_all()

    def _seal(self, split: str, current: _Pass) -> None:
        if not current.held:
            return
        columns = {name: self._joined(name, current.held) for name in current.names}
        table = pa.table({"split": pa.repeat(from_strings([split])[0], len(columns["target"])), **columns})
        if current.shown:
            table = table.replace_schema_metadata({layout.PIXEL_RANGE: json.dumps(current.shown)})
        self._unsaved[Part(split, current.turn, self._claim.team.rank, self._serial)] = table
        # Together, so that after Ctrl-C the next flush either writes the same file again or nothing.
        current.held, current.size, self._serial = [], 0, self._serial + 1

    def _joined(self, name: str, held: list[Columns]) -> pa.ChunkedArray:
        kind = self._types[name]
        columns = [
            batch[name] if batch[name].type == kind else batch[name].cast(kind, safe=False) for batch in held
        ]
        chunks = [chunk for column in columns for chunk in chunked(column).chunks]
        joined = pa.chunked_array(chunks, kind)
        return joined.combine_chunks() if len(joined) < 16 * len(chunks) else joined

    def _save(self, part: Part, table: pa.Table) -> None:
        self._claim.check_owner()
        write_part(self.folder / part.name, table)
        self.written[part] = table.schema

    def _retire(self) -> None:
        """Take earlier passes out of the folder, so that any reader of it sees the rows that evalkit does."""
        earlier = None if self._earlier is None else self._claim.folder / self._earlier
        for part in [*self._inherited, *self.written]:
            if part.split in self._passes and part.turn < self._passes[part.split].turn:
                retire_part(self.folder / part.name, earlier)
                self.written.pop(part, None)
                self._inherited.discard(part)

    def _rewrite(self) -> None:
        """Bring older parts up to the wider types, since pandas takes the first part's for all of them."""
        for part, schema in list(self.written.items()):
            fields = [column.with_type(self._types.get(column.name, column.type)) for column in schema]
            wider = pa.schema(fields, schema.metadata)
            if wider != schema:
                with pq.ParquetFile(self.folder / part.name) as file:
                    table = file.read()
                self._save(part, table.cast(wider, safe=False))
        self._widened = False

    def sizes(self) -> dict[str, int]:
        return part_sizes(self.folder / part.name for part in self.written)


def _check_names(split: str, names: list[str], columns: Columns) -> None:
    if columns.keys() != set(names):
        differing = sorted(columns.keys() ^ set(names))
        raise InputError(
            f"This batch and the earlier ones of the split {split!r} differ in having {listing(differing)}. "
            "Log the same things in every batch, with None for a missing value."
        )


def _common(name: str, earlier: pa.DataType | None, kind: pa.DataType) -> pa.DataType:
    """The type that holds both: missing values fit any, and integers fit floats."""
    if earlier is None or earlier == kind:
        return kind
    try:
        schemas = [pa.schema([(name, earlier)]), pa.schema([(name, kind)])]
        common = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        if not pa.types.is_list(common):  # what lists of two widths would become
            return common
    except pa.ArrowException:
        pass
    raise InputError(
        f"{name} holds {_in_words(kind)} in this batch, but held {_in_words(earlier)} before. "
        "Convert them to one type."
    )


def _in_words(kind: pa.DataType) -> str:
    if pa.types.is_fixed_size_list(kind):
        return f"{kind.list_size} values a row"
    return {"string": "text", "bool": "booleans"}.get(str(kind), "numbers")
