"""Refuse a keyword of `evaluate`, `compare` or `check` whose value has the wrong type."""

import concurrent.futures
from collections.abc import Hashable, Iterable, Mapping
from numbers import Integral, Number, Real
from os import PathLike
from typing import Any

import numpy as np

from evalkit.errors import InputError

# What a value must be, in words and as types, and the keywords that this holds for.
TYPES: tuple[tuple[str, Any, str], ...] = (
    ("a path", str | PathLike, "truth corrections templates"),
    ("a folder, or pictures beside the other arrays", str | PathLike, "images"),
    ("a column's name when a file or table is given", Hashable, "target predicted confidence id"),
    ("a name or a number", Hashable, "split sheet positive"),
    ("a string", str, "encoding scheduler task score_kind labels repeats"),
    ("a number", Real, "bins"),
    ("True or False", Integral | np.bool, "no_images check_pictures common_rows free_text"),
    ("a string or a list", Iterable, "by drop where"),
    ("a path, a list or a count", Iterable | PathLike | Integral, "classes"),
    ("a mapping such as {'accuracy': 0.9}", Mapping, "minimum maximum"),
    ("a concurrent.futures.Executor", concurrent.futures.Executor, "executor"),
)
NO_IMAGES = "images takes pictures or their folder. To leave them out, pass no_images=True."


def check_array(keyword: str, value: object) -> None:
    """Raise `InputError` for a single number or boolean where a value for each row belongs."""
    if isinstance(value, Number | np.bool):
        message = f"{keyword} must be an array with a value for each row; got {value!r}."
        raise InputError(NO_IMAGES if keyword == "images" else message)


def check_types(options: Mapping[str, Any]) -> None:
    """Raise `InputError` for the first value of a wrong type. None passes, as it stands for the default."""
    if isinstance(options.get("images"), bool):
        raise InputError(NO_IMAGES)
    for expected, types, keywords in TYPES:
        for keyword in keywords.split():
            value = options.get(keyword)
            if value is not None and not isinstance(value, types):
                raise InputError(f"{keyword} must be {expected}; got {type(value).__name__}.")
    executor = options.get("executor")
    if executor is not None and isinstance(executor, concurrent.futures.InterpreterPoolExecutor):
        raise InputError(
            "executor cannot be an InterpreterPoolExecutor, because NumPy does not load in a subinterpreter. "
            "Use a ThreadPoolExecutor or a ProcessPoolExecutor."
        )
