"""Write a file so that readers see all of it or none of it."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden scratch path beside `path`, which replaces `path` if the block succeeds."""
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        yield scratch
        sync(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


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
