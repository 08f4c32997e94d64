"""The one error that evalkit raises for bad input, and help with wording messages."""

import warnings
from collections.abc import Iterable
from itertools import islice
from pathlib import Path


class InputError(ValueError):
    """The input cannot be evaluated. The message says what was expected, what came and the remedy."""


def warn_user(message: str) -> None:
    """Warn, from the line of the user's own code that called evalkit."""
    warnings.warn(message, stacklevel=2, skip_file_prefixes=(str(Path(__file__).parent),))


def listing(items: Iterable[object], total: int | None = None, most: int = 5) -> str:
    """Name the first few items for a message: ``"a, b, c and 7 more"``."""
    if total is None:
        items = list(items)
        total = len(items)
    shown = ", ".join(str(item) for item in islice(items, most))
    return shown if total <= most else f"{shown} and {total - most:,} more"


def counted(n: int, noun: str, plural: str | None = None) -> str:
    """``"1 row"``, ``"1,200 rows"``."""
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def check_length(name: str, length: int, n: int) -> None:
    if length != n:
        raise InputError(f"Expected {n:,} rows in {name}, got {length:,}. Give one for each example.")
