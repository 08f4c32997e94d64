"""Write a file so that readers see all of it or none of it."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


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
