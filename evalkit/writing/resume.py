"""Carry on a run that an earlier job left.

A resumed writer never adds to an old pass. It starts the next one, so that at no moment does a reader see a
row twice. If the old pass was still open, its rows that were not logged again join the new one once every rank
has stopped, or else when the run is next resumed.
"""

import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
lazy import pyarrow.compute as pc

from evalkit.errors import InputError, listing
from evalkit.files import set_aside
from evalkit.runs import arrow, layout
from evalkit.runs.layout import Part, Status
from evalkit.writing.part_files import retire_part, write_part

INCOMING = ".incoming-"  # starts the name of the folder in which a rank waits to replace a run


@dataclass(frozen=True)
class ResumePoint:
    """Where the earlier job stopped. The first rank to come works it out, and the others copy it."""

    passes: dict[str, dict[str, int]] = field(default_factory=dict)  # each split's last, by folder
    open: list[str] = field(default_factory=list)  # splits whose last pass of predictions was not ended
    cut_short: list[str] = field(default_factory=list)  # splits whose last pass may lack rows

    @classmethod
    def of(cls, run: Path, statuses: Mapping[int, Status]) -> ResumePoint:
        passes = {name: _last_passes(run / name) for name in (layout.PREDICTIONS, layout.REFERENCES)}
        has_every_rank = _has_every_rank(statuses)
        is_closed = has_every_rank and all(status.closed for status in statuses.values())
        earlier = cls.recorded_in(statuses.values())
        point = cls(passes)
        for split, turn in passes[layout.PREDICTIONS].items():
            is_ended = has_every_rank and all(s.ended.get(split, 0) >= turn for s in statuses.values())
            if not is_ended:
                point.open.append(split)
            is_untouched = turn == earlier.last_pass(split)
            if not is_closed and (split in earlier.cut_short if is_untouched else not is_ended):
                point.cut_short.append(split)
        return point

    @classmethod
    def recorded_in(cls, statuses: Iterable[Status]) -> ResumePoint:
        """The point from which these writers went on; an empty one if they started the run."""
        return cls(**next((status.resumed for status in statuses if status.resumed), {}))

    def last_pass(self, split: str, folder: str = layout.PREDICTIONS) -> int:
        return self.passes.get(folder, {}).get(split, 0)

    @property
    def ended(self) -> dict[str, int]:
        """The last passes that were ended, by split."""
        passes = self.passes.get(layout.PREDICTIONS, {})
        return {split: turn for split, turn in passes.items() if split not in self.open}


def _last_passes(folder: Path) -> dict[str, int]:
    return {part.split: part.turn for part in layout.parts_in(folder)}


def _has_every_rank(statuses: Mapping[int, Status]) -> bool:
    return len(statuses) >= max(status.ranks for status in statuses.values())


def have_all_stopped(statuses: Mapping[int, Status]) -> bool:
    return _has_every_rank(statuses) and not any(status.owner for status in statuses.values())


def check_parts(run: Path, statuses: Mapping[int, Status]) -> None:
    """Refuse a run that has lost rows. Resuming replaces the records that tell of that."""
    written = {name: size for status in statuses.values() for name, size in status.parts.items()}
    found = {name: (run / name).stat().st_size for name in written if (run / name).exists()}
    if damaged := [name for name, size in written.items() if found.get(name) != size]:
        raise InputError(
            f"The run in {run} cannot be resumed, since these are missing or damaged: {listing(damaged, most=3)}. "
            "Restore them, or start again with overwrite=True."
        )


def finish_replacing(run: Path) -> None:
    """If a job was killed while it waited to overwrite this run, its files are the ones to carry on."""
    for incoming in sorted(run.glob(f"{INCOMING}*")):
        waiting, present = layout.read_statuses(incoming), layout.read_statuses(run)
        has_work = (incoming / layout.HISTORY).exists() or any(incoming.glob("*/part-*.parquet"))
        launches = {status.launch for status in present.values()} - {""}
        is_same_job = any(status.launch in launches for status in waiting.values())
        if has_work and waiting and (not is_same_job or waiting.keys() & present.keys()):
            set_run_aside(run)
        for path in _own_files(incoming) if has_work else ():
            place = run / path.relative_to(incoming)
            place.parent.mkdir(exist_ok=True)
            if not place.exists():
                path.replace(place)
        shutil.rmtree(incoming)


def set_run_aside(run: Path) -> None:
    """Move the run in this folder, if there is one, to a new folder inside it."""
    set_aside(run, [*_own_files(run), *layout.loose_files(run)])


def _own_files(run: Path) -> list[Path]:
    parts = [path for name in layout.PART_FOLDERS for path in layout.parts_in(run / name).values()]
    records = [*run.glob(f"{layout.STATUS}/rank-*.json"), run / layout.ABOUT, run / layout.HISTORY]
    return [*filter(Path.exists, [*records, run / layout.EXAMINATION]), *parts]


def parts_of_pass(run: Path, split: str, turn: int) -> list[Part]:
    """The parts of one pass of predictions, wherever they are now."""
    found = layout.parts_in(run / layout.PREDICTIONS) | layout.parts_in(run / layout.EARLIER)
    return sorted(part for part in found if (part.split, part.turn) == (split, turn))


def open_part(run: Path, part: Part) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(run / layout.PREDICTIONS / part.name)
    except FileNotFoundError:  # another rank may have moved it just now
        return pq.ParquetFile(run / layout.EARLIER / part.name)


def ids_by_part(run: Path, parts: Iterable[Part]) -> dict[Part, pa.ChunkedArray]:
    """The ids of those parts that have any."""
    ids = {}
    for part in parts:
        with open_part(run, part) as file:
            if "id" in file.schema_arrow.names:
                ids[part] = file.read(["id"])["id"]
    return ids


def carry_over(run: Path, statuses: Mapping[int, Status]) -> None:
    """Complete each pass that these writers continued. It is safe to do again, as after a kill half way."""
    point, reached = ResumePoint.recorded_in(statuses.values()), _last_passes(run / layout.PREDICTIONS)
    for split in sorted({split for status in statuses.values() for split in status.continued}):
        turn = point.last_pass(split)
        if reached.get(split) == turn + 1:
            _carry_rows(run, parts_of_pass(run, split, turn), parts_of_pass(run, split, turn + 1))
    for part, path in layout.parts_in(run / layout.PREDICTIONS).items():
        if part.turn < reached[part.split]:  # a kill came before it was moved
            retire_part(path, run / layout.EARLIER)


def _carry_rows(run: Path, old: list[Part], new: list[Part]) -> None:
    old_ids, new_ids = ids_by_part(run, old), ids_by_part(run, new)
    if not (old_ids and new_ids):
        return
    with open_part(run, new[-1]) as file:
        new_schema = file.schema_arrow
    is_first = _is_first([*new_ids.values(), *old_ids.values()])
    start = sum(map(len, new_ids.values()))
    for part, ids in old_ids.items():
        kept = np.flatnonzero(is_first[start : start + len(ids)])
        start += len(ids)
        if len(kept):
            with open_part(run, part) as file:
                table = file.read()
            schema = pa.unify_schemas([table.schema, new_schema], promote_options="permissive")
            table = table.take(arrow.from_numpy(kept)).cast(schema.with_metadata(table.schema.metadata or {}))
            # Serial numbers go on counting after a resume, so this name is free, and sorts before the new parts.
            write_part(run / layout.PREDICTIONS / part._replace(turn=part.turn + 1).name, table)


def _is_first(columns: list[pa.ChunkedArray]) -> np.ndarray:
    """For the ids of all these columns in turn, whether each comes there for the first time."""
    ids = pa.chunked_array([chunk for column in columns for chunk in column.chunks])
    codes = arrow.to_numpy(pc.index_in(ids, pc.unique(ids)))
    is_first = np.zeros(len(codes), bool)
    is_first[np.unique(codes, return_index=True)[1]] = True
    return is_first


def still_cut_short(run: Path, statuses: Mapping[int, Status]) -> list[str]:
    """The splits that the earlier job did not finish, and that these writers have not gone back to."""
    point, reached = ResumePoint.recorded_in(statuses.values()), _last_passes(run / layout.PREDICTIONS)
    continued = {split for status in statuses.values() for split in status.continued}
    untouched = [split for split in point.cut_short if reached.get(split) == point.last_pass(split)]
    return [split for split in untouched if split not in continued]
