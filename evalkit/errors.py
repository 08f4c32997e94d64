"""The one error that evalkit raises for bad input."""

from collections.abc import Iterable
from itertools import islice


class InputError(ValueError):
    """The input cannot be evaluated. The message says what was expected, what came and the remedy."""


def listing(items: Iterable[object], total: int | None = None, most: int = 5) -> str:
    """Name the first few items for a message: ``"a, b, c and 7 more"``."""
    if total is None:
        items = list(items)
        total = len(items)
    shown = ", ".join(str(item) for item in islice(items, most))
    return shown if total <= most else f"{shown} and {total - most:,} more"
