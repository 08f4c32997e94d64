"""Progress on standard error. Only a terminal is shown any, and it is wiped at the end."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

lazy from tqdm import tqdm

DELAY = 1.0  # seconds before a bar shows


@contextmanager
def stage(description: str) -> Iterator[None]:
    """Name a stretch of work while it lasts."""
    if not _is_terminal():
        yield
        return
    with tqdm(bar_format=f"{description}...", leave=False):
        yield


def track[T](items: Iterable[T], description: str, total: int | None) -> Iterator[T]:
    """Yield the items, `total` of them where that is known, with a bar if they turn out to be slow."""
    yield from tqdm(items, description, total, leave=False, delay=DELAY) if _is_terminal() else items


def _is_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()
