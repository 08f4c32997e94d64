"""Write a file so that readers see all of it or none of it."""

import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from evalkit.errors import listing, warn_user

PICTURE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif"),
)
FILE_SUFFIXES = (  # of any file that a row may be named after
    *PICTURE_SUFFIXES,
    *(".dcm", ".nii", ".nii.gz", ".wav", ".flac", ".mp3", ".mp4", ".ogg", ".avi", ".mov"),
    *(".npy", ".npz", ".txt", ".pdf", ".csv", ".json"),
)


def suffix_pattern(suffixes: Iterable[str], then: str = "") -> str:
    """A regular expression for the names that end in one of these, in any case, and `then` in a pattern."""
    return f"(?i)(?:{'|'.join(map(re.escape, suffixes))})(?:{then})$"


@contextmanager
def atomic(path: Path, like: Path | None = None) -> Iterator[Path]:
    """Yield a hidden scratch path beside `path`, which replaces `path` if the block succeeds.

    The new file keeps the permissions of the one that it replaces, or else takes those of `like`.
    """
    model = next((file for file in (path, like) if file is not None and file.is_file()), None)
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        if model is not None:
            scratch.touch(mode=0o600)  # private until it has the model's permissions
        yield scratch
        sync(scratch)
        if model is not None:
            _copy_permissions(model, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _copy_permissions(source: Path, target: Path) -> None:
    # Some file systems have no permissions, and only a group's members may give it a file.
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(target, -1, source.stat().st_gid)
    with suppress(OSError):
        shutil.copymode(source, target)


def sync(path: Path) -> None:
    """Wait for the disk. A full one may show only now, and a power cut must not leave an empty file."""
    with path.open("r+b") as written:
        os.fsync(written.fileno())


def digest(content: bytes) -> str:
    """By this evalkit knows a file that it wrote from one that someone has edited."""
    return hashlib.sha256(content).hexdigest()


def write_atomic(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def set_aside(folder: Path, files: Iterable[Path]) -> None:
    """Move those of these files in `folder` that exist out of the way, and say so. Someone else made them."""
    names = [file.relative_to(folder) for file in files if file.exists()]
    if not names:
        return
    aside = next(path for n in count(1) if not (path := folder / f"replaced-{n}").exists())
    for name in names:
        (aside / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).rename(aside / name)
    warn_user(f"{listing(names)} may hold someone's own work, and moved to {aside}.")


def numbered_folders(parent: Path, name: str) -> list[tuple[int, Path]]:
    """The folders `name`-1, `name`-2 and so on in `parent`, each with its number, in order."""
    paths = parent.iterdir() if parent.is_dir() else ()
    matches = ((re.fullmatch(rf"{re.escape(name)}-([0-9]+)", path.name), path) for path in paths)
    return sorted((int(match[1]), path) for match, path in matches if match)


def fresh_folder(parent: Path, name: str) -> Path:
    """Make the next of the `numbered_folders`."""
    numbers = count(max((number for number, _ in numbered_folders(parent, name)), default=0) + 1)
    while True:
        folder = parent / f"{name}-{next(numbers)}"
        try:
            folder.mkdir(parents=True)
        except FileExistsError:  # another run, started at the same moment, has taken the number
            continue
        return folder
