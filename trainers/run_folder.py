"""Hold a run's folder while training, and put a model in it without destroying anyone else's."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from evalkit import InputError
from evalkit.files import digest, set_aside, write_atomic

from .checkpoint import BEST, EXPORT, LAST, Checkpoint

LOCK = ".training.lock"


@contextmanager
def hold_folder(folder: Path) -> Iterator[None]:
    """Keep other trainers out. The system releases the lock if this process is killed.

    Folders that are made for the lock are removed again if they stay empty.
    """
    check_path(folder)
    made = list(takewhile(lambda path: not path.exists(), (folder, *folder.parents)))
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another training is using {folder}. Wait for it, or choose another -o.") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows refuses, and deletes the file on release instead
            (folder / LOCK).unlink()
        lock.release()
        with suppress(OSError):
            for path in made:
                path.rmdir()


def check_path(folder: Path) -> None:
    """Refuse now, not after hours of training, a folder that the run could not be written to."""
    for path in (folder / BEST.parent, folder, *folder.parents):
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file, where the run needs a folder. Choose another -o.")


def save_progress(folder: Path, state: Checkpoint) -> None:
    """Write the first state to resume from."""
    if _own_checkpoint(folder / LAST) is None:
        set_aside(folder, [folder / LAST])
    state.save(folder / LAST)


def replace_model(folder: Path, best: Checkpoint | None = None, program: bytes | None = None) -> None:
    """End a training: leave these as the folder's only model files. Those that no trainer wrote move aside."""
    old = _own_checkpoint(folder / BEST)
    foreign = [file for file in (BEST, LAST) if _own_checkpoint(folder / file) is None]
    exported = folder / EXPORT
    if not (old and exported.is_file() and digest(exported.read_bytes()) == old.export_digest):
        foreign.append(EXPORT)
    set_aside(folder, [folder / file for file in foreign])

    if program is None:
        exported.unlink(missing_ok=True)
    else:
        write_atomic(exported, program)
    if best is None:
        (folder / BEST).unlink(missing_ok=True)
    else:
        replace(best, export_digest=digest(program) if program else "").save(folder / BEST)
    (folder / LAST).unlink(missing_ok=True)


def _own_checkpoint(path: Path) -> Checkpoint | None:
    try:
        return Checkpoint.load(path)
    except InputError:
        return None
