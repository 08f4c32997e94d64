"""The one error that evalkit raises for bad input, and help with wording messages."""

import shlex
import warnings
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from string.templatelib import Interpolation, Template, convert


class Advice:
    """Options that take a user past a refusal. It prints as flags, and holds them as keywords.

    >>> print(Advice(drop="test set", free_text=True))
    --drop 'test set' --free-text
    """

    def __init__(self, **options: object) -> None:
        self.options = options

    def arguments(self) -> list[str]:
        """The options as a command line's arguments. A list gives its flag once for each item."""
        arguments = []
        for keyword, given in self.options.items():
            name = keyword.replace("_", "-")
            for value in given if isinstance(given, list) else [given]:
                if isinstance(value, bool):
                    arguments.append(f"--{name}" if value else f"--no-{name}")
                elif str(value).startswith("-"):
                    arguments.append(f"--{name}={value}")
                else:
                    arguments += [f"--{name}", str(value)]
        return arguments

    def __str__(self) -> str:
        return shlex.join(self.arguments())


class InputError(ValueError):
    """The input cannot be evaluated. The message says what was expected, what came and the remedy.

    Given as a t-string, the message supplies `advice` too: each `Advice` in it, alone, in a list of
    alternatives, or in another `InputError`. So the words and the options cannot disagree.

    >>> InputError(t"Choose one with {[Advice(split='a'), Advice(split='b')]}.")
    InputError('Choose one with --split a or --split b.')
    """

    def __init__(self, message: str | Template) -> None:
        self.advice: list[Advice] = []
        super().__init__(self._text(message))

    def _text(self, part: object) -> str:
        match part:
            case Template():
                return "".join(map(self._text, part))
            case Interpolation(value, _, conversion, spec) if conversion or spec:
                return format(convert(value, conversion), spec)
            case Interpolation(value):
                return self._text(value)
            case [Advice(), *_]:
                return " or ".join(map(self._text, part))
            case Advice():
                self.advice.append(part)
            case InputError():
                self.advice += part.advice
        return str(part)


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


def unknown_name(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a class, table or the like that a run does not have. It lists those that it has."""
    return InputError(
        f"This run has no {kind} {name!r}. It has {listing(map(repr, known), most=30) or 'none'}."
    )
