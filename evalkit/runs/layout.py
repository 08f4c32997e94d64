"""The names and records of a run directory, shared by the writer and the reader. See docs/runs.md."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from evalkit.errors import InputError

FORMAT_VERSION = 2  # the newest that can be read; `version_for` gives the one to write

ABOUT, CARD, HISTORY = "run.json", "card.yaml", "history.csv"
EXAMINATION = "examination.npz"
PREDICTIONS, EARLIER, REFERENCES, STATUS = "predictions", "earlier", "references", "status"
PART_FOLDERS = (PREDICTIONS, EARLIER, REFERENCES)

WEIGHT, TEXT = "sample_weight", "text"  # columns of a part
REFERENCE_COLUMNS = ("split", "target", "id", "path", "fingerprint", "sketch")  # any others are metadata
PIXEL_RANGE = b"evalkit.pixel_range"  # in a part's Parquet metadata: the values stored as 0 and as 255

_PART = re.compile(r"part-(.+)-p(\d{4,})-r(\d{4,})-(\d{6,})\.parquet")
_STATUS = re.compile(r"rank-(\d{4,})\.json")


def version_for(task: str | None, group: str | None) -> int:
    """The lowest format version whose readers would all get such a run right."""
    return 2 if task == "multilabel" or group is not None else 1


def declared_group(about: Mapping[str, Any]) -> Any:
    """The group column that run.json declares, or None. In version 1, `group` is a fact like any other."""
    return about.get("group") if about.get("format_version", 1) > 1 else None


class Part(NamedTuple):
    """What a part's file name says. Parts sort into the order of their rows."""

    split: str
    turn: int  # the pass over the split, from 1
    rank: int
    serial: int  # counts all the parts of one rank

    @property
    def name(self) -> str:
        return f"part-{quote(self.split, safe='')}-p{self.turn:04}-r{self.rank:04}-{self.serial:06}.parquet"

    @classmethod
    def parse(cls, name: str) -> Part | None:
        found = _PART.fullmatch(name)
        return cls(unquote(found[1]), int(found[2]), int(found[3]), int(found[4])) if found else None


def parts_in(folder: Path) -> dict[Part, Path]:
    """The files in `folder` that RunWriter named, in the order of their rows."""
    found = ((Part.parse(path.name), path) for path in folder.glob("part-*.parquet"))
    return dict(sorted((part, path) for part, path in found if part))


def loose_files(path: Path) -> list[Path]:
    """The predictions in a run directory that RunWriter did not write."""
    named = [path / PREDICTIONS, *path.glob(f"{PREDICTIONS}.*")]
    found = [file for one in named for file in (one.rglob("*") if one.is_dir() else [one])]
    kept = (file for file in found if file.is_file() and not _is_hidden(file.relative_to(path)))
    return sorted((file for file in kept if not Part.parse(file.name)), key=in_counting_order)


def in_counting_order(path: Path) -> str:
    """So that part-2 comes before part-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix())


def _is_hidden(path: Path) -> bool:
    """Scratch files, and markers such as Spark's _SUCCESS."""
    return any(name.startswith((".", "_")) for name in path.parts)


@dataclass
class Status:
    """One writing process's record of itself."""

    ranks: int = 1  # processes that write this run
    launch: str = ""  # the same for all of them, and different the next time
    attempt: int = 1  # counts the times that this rank has opened the run under that `launch`
    owner: str = ""  # a token of the writer, while it is at work
    closed: bool = False
    digests: dict[str, str] = field(default_factory=dict)  # of run.json and history.csv, as it wrote them
    pixel_range: list[float] | None = None
    parts: dict[str, int] = field(default_factory=dict)  # bytes by path, once the writer has stopped
    ended: dict[str, int] = field(default_factory=dict)  # the last pass that it ended, by split
    resumed: dict[str, Any] = field(default_factory=dict)  # where the job before it stopped
    continued: list[str] = field(default_factory=list)  # the splits whose open pass it went on with

    def encoded(self) -> bytes:
        return encode_json(asdict(self) | {"history": HISTORY in self.digests})


def status_path(run: Path, rank: int) -> Path:
    return run / STATUS / f"rank-{rank:04}.json"


def read_statuses(run: Path) -> dict[int, Status]:
    """The records of the ranks that opened this run; none, unless RunWriter wrote it."""
    named = ((_STATUS.fullmatch(path.name), path) for path in sorted((run / STATUS).glob("rank-*.json")))
    return {int(found[1]): _read_status(path) for found, path in named if found}


def _read_status(path: Path) -> Status:
    record = read_json(path)
    status = Status(**{key.name: record[key.name] for key in fields(Status) if key.name in record})
    if not (
        isinstance(status.ranks, int)
        and isinstance(status.launch, str)
        and isinstance(status.attempt, int)
        and isinstance(status.parts, dict)
        and isinstance(status.digests, dict)
        and isinstance(status.ended, dict)
        and isinstance(status.resumed, dict)
        and isinstance(status.continued, list)
    ):
        raise InputError(f"{STATUS}/{path.name} is damaged. Restore it, or delete it to read what is left.")
    return status


def encode_json(record: dict[str, Any]) -> bytes:
    return (json.dumps(record, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode(errors="replace")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from error


def read_json(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path.name} is not valid JSON: {error}. Fix it or restore it.") from error
    if not isinstance(record, dict):
        raise InputError(f"{path.name} must hold one JSON object, {{...}}, not a {type(record).__name__}.")
    return record
