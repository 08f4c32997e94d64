"""Progress on standard error, for work that turns out to be slow. Only a terminal is shown any."""

import shutil
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

PATIENCE = 1.0  # seconds before anything shows
WIDTH = 24


@dataclass(eq=False)
class Stage:
    description: str
    total: int = 0
    done: int = 0

    def __str__(self) -> str:
        if self.total < 2:
            return f"{self.description}..."
        return f"{self.description} [{'#' * (WIDTH * self.done // self.total):<{WIDTH}}] {self.done / self.total:.0%}"


_stages: list[Stage] = []  # those under way; the last is shown


@contextmanager
def stage(description: str, total: int = 0) -> Iterator[Stage]:
    """Name a stretch of work. The outermost stage keeps one line up to date, and wipes it at the end."""
    current, over = Stage(description, total), threading.Event()
    painter = threading.Thread(target=_paint, args=(over,), daemon=True)
    _stages.append(current)
    if _stages[0] is current and sys.stderr is not None and sys.stderr.isatty():
        painter.start()
    try:
        yield current
    finally:
        over.set()
        if painter.ident:
            painter.join()
        _stages.remove(current)


def track[T](items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield `total` items, as a stage with a bar."""
    with stage(description, total) as current:
        for item in items:
            yield item
            current.done += 1


def _paint(over: threading.Event) -> None:
    start, shown = time.monotonic(), 0
    while not over.wait(0.2 if shown else PATIENCE):
        line = f"{_stages[-1]} {time.monotonic() - start:.0f} s"[: shutil.get_terminal_size().columns - 1]
        print(f"\r{line:<{shown}}", end="", file=sys.stderr, flush=True)
        shown = len(line)
    if shown:
        print(f"\r{'':<{shown}}\r", end="", file=sys.stderr, flush=True)
