"""The keywords of `evaluate`, `compare` and `check`, checked and gathered into one value."""

import concurrent.futures
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Number, Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from evalkit.analysis.settings import Settings
from evalkit.errors import InputError
from evalkit.reading.options import ReadOptions
from evalkit.tasks import TASKS

# What a value must be, in words and as types, and the keywords that this holds for.
TYPES: tuple[tuple[str, Any, str], ...] = (
    ("a path", str | PathLike, "truth corrections templates"),
    ("a folder, or pictures beside the other arrays", str | PathLike, "images"),
    ("a column's name when a file or table is given", Hashable, "target predicted confidence id"),
    (
        "an array, given with `target` and without a file or table",
        (),
        "probs logits ids embeddings text metadata",
    ),
    ("a name or a number", Hashable, "split sheet positive"),
    (
        "a string",
        str,
        "encoding scheduler task score_kind labels repeats group weight fold choose_threshold metric",
    ),
    ("a number", Real, "bins"),
    (
        "True or False",
        Integral | np.bool,
        "no_images check_pictures same_order no_group per_group common_rows free_text ordinal",
    ),
    ("a string or a list", Iterable, "by drop where"),
    ("a path, a list or a count", Iterable | PathLike | Integral, "classes"),
    ("a path or a mapping", str | PathLike | Mapping, "hierarchy"),
    ("a mapping such as {'accuracy': 0.9}", Mapping, "minimum maximum"),
    ("a concurrent.futures.Executor", concurrent.futures.Executor, "executor"),
)
# The keywords of `evaluate` that take arrays, and the column that each becomes.
ARRAYS = {
    name: name
    for name in ("target", "predicted", "scores", "probs", "logits", "confidence", "id", "images", "text")
}
ARRAYS |= {"ids": "id", "embeddings": "embedding"}
NO_IMAGES = "images takes pictures or their folder. To leave them out, pass no_images=True."


@dataclass(frozen=True)
class Options:
    """What the caller asked for, divided by the step that uses it."""

    reading: ReadOptions
    settings: Settings
    templates: Path | None
    scheduler: str | None
    executor: concurrent.futures.Executor | None

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Options:
        """From a function's arguments by name, where None stands for the default."""
        _check_types(keywords)
        given = {name: value for name, value in keywords.items() if value is not None}
        task, by = given.get("task"), given.get("by", ())
        if task is not None and task not in TASKS:
            raise InputError(f"--task is one of {', '.join(TASKS)}, not {task!r}.")
        reading = given | {"task": TASKS[task].labels if task else None}
        settings = given | {
            "by": (by,) if isinstance(by, str) else tuple(by),
            "images": not given.get("no_images"),
        }
        templates = Path(given["templates"]) if "templates" in given else None
        return cls(
            _filled(ReadOptions, reading),
            _filled(Settings, settings),
            templates,
            given.get("scheduler"),
            given.get("executor"),
        )


def _filled(kind: Any, given: Mapping[str, Any]) -> Any:
    return kind(**{field.name: given[field.name] for field in fields(kind) if field.name in given})


def take_arrays(keywords: dict[str, Any]) -> dict[str, Any]:
    """Move the arrays out of `evaluate`'s keywords, into a table. Those that are text name columns, and stay."""
    table = {}
    for keyword, column in ARRAYS.items():
        if keywords[keyword] is not None and not isinstance(keywords[keyword], str | PathLike):
            table[column] = keywords.pop(keyword)
            if isinstance(table[column], Number | np.bool):
                message = f"{keyword} must be an array with a value for each row; got {table[column]!r}."
                raise InputError(NO_IMAGES if keyword == "images" else message)
    if "target" not in table:
        raise InputError("evaluate needs a path or a table, or else arrays as predicted=... and target=...")
    metadata = keywords.pop("metadata")
    if metadata is None:
        return table
    if not hasattr(metadata, "keys"):
        raise InputError(f"metadata must be a mapping of columns by name; got {type(metadata).__name__}.")
    if clash := sorted(table.keys() & set(metadata.keys())):
        raise InputError(f"The metadata column {clash[0]!r} has the name of another argument. Rename it.")
    return table | dict(metadata)


def _check_types(options: Mapping[str, Any]) -> None:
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
