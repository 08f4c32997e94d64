"""Progress on standard error, for work that turns out to be slow."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

PATIENCE = 1.0  # seconds before a bar appears


def track(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield `items`. On a terminal, a bar appears once they have taken a second, and goes when they end."""
    items = iter(items)
    deadline = time.monotonic() + PATIENCE
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() > deadline and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import track as bar

            yield from bar(items, description, total, done, console=Console(stderr=True), transient=True)
