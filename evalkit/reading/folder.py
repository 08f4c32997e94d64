"""Open a run directory: everything in it but the prediction rows themselves."""

import csv
import io
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from evalkit.errors import InputError, listing
from evalkit.reading import limits
from evalkit.reading.card_file import read_card
from evalkit.runs import layout
from evalkit.runs.layout import Part, Status
from evalkit.runs.run import Reference
lazy from evalkit.reading.references import read_reference


@dataclass(frozen=True)
class Folder:
    about: Mapping[str, Any]  # run.json
    card: Mapping[str, Any]  # card.yaml: text, or lists of text
    history: Mapping[str, np.ndarray]  # float columns, `epoch` among them; empty without history.csv
    files: tuple[Path, ...]  # predictions.*, or the parts of each split's last pass, in row order
    ranks: tuple[int, ...] | None  # who wrote each file; None unless several ranks did
    references: tuple[Reference, ...]  # labels as in the parts
    notes: tuple[str, ...]
    complete: bool
    written: bool = False  # by RunWriter, which keeps its own record of passes
    positions: bool = False  # whether labels are known to be positions in about["classes"]


def open_folder(path: Path) -> Folder:
    """Read the small files of a run directory, and find those that hold its predictions.

    Refuses a newer format, a folder without predictions, and a part that is not as it was written.
    """
    about = _read_about(path / layout.ABOUT)
    statuses = layout.read_statuses(path)
    parts = layout.parts_in(path / layout.PREDICTIONS)
    gaps = _gaps(path, statuses) if statuses or parts else []
    last, passes = _last_passes(parts, settled=not gaps)
    several = len({part.rank for part in last}) > 1
    return Folder(
        about=about,
        card=read_card(path / layout.CARD),
        history=_read_history(path / layout.HISTORY),
        files=_files(path, parts, last, written=bool(statuses)),
        ranks=tuple(part.rank for part in last) if several else None,
        references=_read_references(path / layout.REFERENCES, settled=not gaps),
        notes=(*gaps, *passes),
        complete=not gaps,
        written=bool(parts),
        positions=bool(parts) and "classes" in about,
    )


def _files(path: Path, parts: dict[Part, Path], last: dict[Part, Path], written: bool) -> tuple[Path, ...]:
    if parts:
        return tuple(last.values())  # anything beside them is the user's, such as an export
    if written:
        raise InputError(
            f"{path.name} holds no predictions: its RunWriter logged none, or has flushed none so far. "
            "Wait for it, or run the evaluation again."
        )
    files = layout.loose_files(path)
    if not files:
        raise InputError(
            f"{path.name or '.'} is not a run: it has no predictions.* file and no predictions/ folder. "
            "Give the path of the predictions file itself."
        )
    sets = sorted({file.relative_to(path).parts[0] for file in files})
    if len(sets) > 1:
        raise InputError(
            f"{path.name} holds more than one set of predictions: {listing(sets)}. Name one of them."
        )
    return tuple(files)


def _gaps(path: Path, statuses: dict[int, Status]) -> list[str]:
    """A sentence for each reason to think that rows are missing."""
    if not statuses:
        return [f"The run's {layout.STATUS}/ folder is missing, so it is not known to be complete."]
    if len({(status.launch, status.attempt) for status in statuses.values()}) > 1:
        raise InputError(
            f"{path.name} holds the rows of two different jobs: only some ranks have overwritten theirs. "
            "Wait for the others, or write the run again to an empty folder."
        )
    ranks = max(status.ranks for status in statuses.values())
    absent = ranks - len(statuses)
    stopped = [rank for rank, status in statuses.items() if not status.closed]
    lost = _lost_parts(path, statuses)
    gaps = []
    if stopped:
        who = "its writer" if ranks == 1 else f"rank {listing(stopped)} of {ranks}"
        gaps.append(f"The run is incomplete: {who} was stopped, or is still running. Rows may be missing.")
    if absent > 0:
        gaps.append(
            f"The run is incomplete: {absent} of {ranks} ranks never opened it. "
            "If one process logs every row, pass distributed=False to RunWriter."
        )
    if lost:
        gaps.append(f"The run is incomplete: it has lost {listing(lost, most=3)}.")
    return gaps


def _lost_parts(path: Path, statuses: dict[int, Status]) -> list[str]:
    folders = (layout.PREDICTIONS, layout.REFERENCES)
    sizes = {
        f"{folder}/{file.name}": file.stat().st_size
        for folder in folders
        for file in layout.parts_in(path / folder).values()
    }
    written = {name: size for status in statuses.values() for name, size in status.parts.items()}
    for name, size in written.items():
        if sizes.get(name, size) != size:
            raise InputError(
                f"{name} is damaged: it has {sizes[name]:,} bytes, and was written with {size}. "
                "Copy it again, or delete it to report on the other rows."
            )
    return [name for name in written if name not in sizes]


def _last_passes(parts: dict[Part, Path], settled: bool) -> tuple[dict[Part, Path], list[str]]:
    """The parts of each split's last pass, and notes on them. Until `settled`, a rank may be a pass behind."""
    reached: dict[str, dict[int, int]] = {}
    for part in parts:
        reached.setdefault(part.split, {})[part.rank] = part.turn
    last = {split: max(turns.values()) for split, turns in reached.items()}
    notes = []
    for split, turns in reached.items():
        if last[split] - min(turns.values()) > (0 if settled else 1):
            counts = listing(f"{turn} on rank {rank}" for rank, turn in sorted(turns.items()))
            fault = (
                f"The split {split!r} cannot be used: the ranks disagree on how many passes it had ({counts}). "
                "Call log_epoch or end_pass on every rank, since they are what ends a pass."
            )
            if split == "test" or "test" not in reached:  # or else another split would stand in for it
                raise InputError(fault)
            notes.append(fault)
            del last[split]
        elif last[split] > 1:
            notes.append(f"The {split} split was logged in {last[split]} passes; only the last is used.")
    return {part: file for part, file in parts.items() if part.turn == last.get(part.split)}, notes


def _read_references(folder: Path, settled: bool) -> tuple[Reference, ...]:
    parts, _ = _last_passes(layout.parts_in(folder), settled)
    if not parts:
        return ()
    by_split = groupby(parts, key=lambda part: part.split)
    return tuple(read_reference(split, {part: parts[part] for part in own}) for split, own in by_split)


def _read_about(path: Path) -> dict[str, Any]:
    about = layout.read_json(path) if path.is_file() else {}
    limits.hold(limits.nesting(about), limits.NESTING, "levels of nesting in run.json", "Flatten it.")
    version = about.get("format_version", layout.FORMAT_VERSION)
    if type(version) is not int or version < 1:
        raise InputError(f"run.json has format_version {version!r:.40}. Expected a whole number from 1.")
    if version > layout.FORMAT_VERSION:
        raise InputError(
            f"run.json has format_version {version}, and this evalkit reads up to {layout.FORMAT_VERSION}. "
            "Upgrade evalkit to open this run."
        )
    return about


def _read_history(path: Path) -> dict[str, np.ndarray]:
    """The columns of numbers, with NaN for blanks. Columns of text, such as times, are left out."""
    if not path.is_file():
        return {}
    try:
        rows = [row for row in csv.reader(io.StringIO(layout.read_text(path))) if any(row)]
    except csv.Error as error:
        raise InputError(f"history.csv is not valid CSV: {error}. Fix it or remove it.") from error
    if len(rows) < 2:
        return {}
    header = ["epoch" if name.strip().lower() == "epoch" else name.strip() for name in rows[0]]
    if any(len(row) > len(header) for row in rows):
        raise InputError("history.csv has a row longer than its header. Use commas, and decimal points.")
    columns = {name: _numbers(rows[1:], i) for i, name in enumerate(header) if name}
    history = {name: values for name, values in columns.items() if values is not None}
    if not history:
        raise InputError("history.csv has no column of numbers. Separate its columns by commas.")
    return {"epoch": np.arange(1.0, len(rows)), **history}


def _numbers(rows: list[list[str]], column: int) -> np.ndarray | None:
    cells = [row[column].strip() if column < len(row) else "" for row in rows]
    try:
        return np.array([np.nan if cell in ("", "NA", "None", "null") else float(cell) for cell in cells])
    except ValueError:
        return None
