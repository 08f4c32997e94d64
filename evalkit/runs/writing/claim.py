"""Take a directory for a new run, alone or as one of several ranks.

Ranks never wait on each other through `torch.distributed`, which would hang if only some of them made a
writer. They take turns under a lock in the directory, and know each other by a token of their launch.
"""

import hashlib
import os
import secrets
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from evalkit.errors import InputError, listing
from evalkit.files import write_atomic
from evalkit.runs import layout
from evalkit.runs.folder import loose_files
from evalkit.runs.layout import Status

PATIENCE = 60.0  # seconds to wait for the lock

_LAUNCH = (
    "TORCHELASTIC_RUN_ID",
    "TORCHELASTIC_RESTART_COUNT",
    "MASTER_PORT",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
)


class Team(NamedTuple):
    """This process's place among those that write a run."""

    rank: int = 0
    ranks: int = 1
    launch: str = ""


def find_team() -> Team:
    """From torch's process group if there is one, or else from the variables that torchrun sets."""
    distributed = sys.modules.get("torch.distributed")
    marks = [os.environ.get(name, "") for name in _LAUNCH]
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        rank, ranks = distributed.get_rank(), distributed.get_world_size()
        # The first rank to get here sets the key, and all of them read it back.
        store = distributed.distributed_c10d._get_default_store()
        marks = [marks[1], store.compare_set("evalkit/launch", "", secrets.token_hex(8)).decode()]
    elif os.environ.get("RANK", "").isdigit() and os.environ.get("WORLD_SIZE", "").isdigit():
        rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        if os.environ.get("LOCAL_WORLD_SIZE") == str(ranks):  # on one node, torchrun's log folder is unique
            marks.append(str(Path(os.environ.get("TORCHELASTIC_ERROR_FILE", "")).parent.parent))
    else:
        return Team()
    return Team(rank, ranks, hashlib.sha256(repr(marks).encode()).hexdigest()[:16]) if ranks > 1 else Team()


def claim(run: Path, team: Team, about: bytes, overwrite: bool) -> Status:
    """Make `run` ready for this process's rows, with `about` as its run.json. Returns the new status."""
    run.mkdir(parents=True, exist_ok=True)
    with _locked(run / f".opening{team.launch}"):
        found = _statuses(run)
        joining = team.ranks > 1 and any(
            (s.launch, s.ranks) == (team.launch, team.ranks) for s in found.values()
        )
        taken = team.rank in found if joining else bool(found or _foreign(run))
        if taken and not overwrite:
            raise InputError(
                f"{run} already holds a run. Choose another folder, or pass overwrite=True to replace its "
                "predictions and history; card.yaml and reports are kept."
            )
        status = Status(team.ranks, team.launch, owner=secrets.token_hex(8))
        if joining and taken:  # the other ranks may still be writing, or have begun again
            status.attempt = max(found[team.rank].attempt + 1, *(s.attempt for s in found.values()))
        if taken:
            _clear(run, {team.rank: found[team.rank]} if joining else found, everyone=not joining)
        (run / layout.STATUS).mkdir(exist_ok=True)
        write_atomic(layout.status_path(run, team.rank), status.encoded())
        if team.rank == 0 or not joining:
            write_atomic(run / layout.ABOUT, about)
    return status


def check_owner(run: Path, rank: int, status: Status) -> None:
    """Stop a writer whose run was overwritten, since its parts would pass for the newer writer's."""
    path = layout.status_path(run, rank)
    if not path.exists() or layout.read_json(path).get("owner") != status.owner:
        raise InputError(
            f"The run in {run} was deleted or overwritten while this RunWriter had it open. "
            "Give each writer a folder of its own."
        )


@contextmanager
def _locked(lock: Path) -> Iterator[None]:
    """Making a folder is atomic on every file system, network ones included."""
    deadline = time.monotonic() + PATIENCE
    while True:
        with suppress(FileExistsError):
            lock.mkdir()
            break
        if time.monotonic() > deadline:
            raise InputError(f"Another process is opening this run. If none is, delete the folder {lock}.")
        time.sleep(0.01)
    try:
        yield
    finally:
        lock.rmdir()


def _statuses(run: Path) -> dict[int, Status]:
    try:
        return layout.read_statuses(run)
    except InputError:  # a damaged run can be replaced like any other
        return {0: Status()}


def _foreign(run: Path) -> list[Path]:
    """What makes this folder a run, supposing that no RunWriter has left its status."""
    about = [run / layout.ABOUT] if (run / layout.ABOUT).exists() else []
    return [*about, *loose_files(run), *layout.parts_in(run / layout.PREDICTIONS).values()]


def _clear(run: Path, statuses: dict[int, Status], everyone: bool) -> None:
    """Delete what these ranks wrote. A run that something else wrote is only moved aside."""
    if not statuses:
        history = [run / layout.HISTORY] if (run / layout.HISTORY).exists() else []
        set_aside(run, [*_foreign(run), *history])
    if any(status.history for status in statuses.values()):
        (run / layout.HISTORY).unlink(missing_ok=True)
    for folder in layout.PART_FOLDERS:
        for part, path in layout.parts_in(run / folder).items():
            if everyone or part.rank in statuses:
                path.unlink()
    if everyone:
        for pattern in (
            *(f"{folder}/.part-*.partial" for folder in layout.PART_FOLDERS),
            "status/rank-*.json",
        ):
            for path in run.glob(pattern):
                path.unlink()


def set_aside(run: Path, files: list[Path]) -> None:
    """Move files that evalkit did not write out of its way, and say so."""
    folder = next(path for n in count(1) if not (path := run / f"replaced-{n}").exists())
    names = [file.relative_to(run) for file in files]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (run / name).rename(folder / name)
    warnings.warn(f"RunWriter did not write {listing(names)}; moved to {folder}.", stacklevel=2)
