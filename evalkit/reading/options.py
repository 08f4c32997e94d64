"""What a user can say about a file that evalkit would otherwise infer."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from os import PathLike
from typing import Any

from evalkit.errors import InputError

CHOICES = {
    "task": ("classification", "regression", "multilabel"),
    "score_kind": ("probs", "logits", "ranking"),
    "labels": ("names", "positions"),
    "repeats": ("last", "pool"),
}


@dataclass(frozen=True)
class ReadOptions:
    """Each field is a keyword of `evaluate` and a flag of the reading commands."""

    split: str | None = None
    classes: str | PathLike[str] | Sequence[Any] | None = None  # a file, "a,b,c", or the labels
    truth: str | PathLike[str] | None = None  # a second file that holds the true labels
    images: str | PathLike[str] | None = None  # the folder that picture paths start from
    task: str | None = None
    drop: Sequence[str] = ()
    target: str | None = None  # this and the next four name columns
    predicted: str | None = None
    scores: str | None = None  # one column, "a,b,c", or a pattern such as "p_*"
    confidence: str | None = None
    id: str | None = None
    score_kind: str | None = None
    positive: str | None = None
    threshold: float | None = None
    encoding: str | None = None
    sheet: str | None = None
    labels: str | None = None  # whether labels are the classes' names or positions, when both would fit
    where: str | Sequence[str] | Mapping[str, Any] = ()  # "COL=VALUE" each, or values by column
    repeats: str | None = None  # what to do when all the rows seem to come again
    common_rows: bool = False  # accept predictions for only some of the labels
    free_text: bool | None = None  # predictions are a language model's answers, and a blank one is wrong
    ordinal: bool | None = None  # the classes are in order; by default, if the labels' type says so
    hierarchy: str | PathLike[str] | Mapping[Any, Any] | None = None  # the classes' parents
    weight: str | None = None  # this and the next two name columns that must stay metadata
    group: str | bool | None = None
    fold: str | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(f"--{name.replace('_', '-')} is one of {', '.join(choices)}, not {value!r}.")
        if self.threshold is not None and not (
            isinstance(self.threshold, Real) and abs(self.threshold) <= sys.float_info.max
        ):
            raise InputError(f"--threshold is a finite number, not {self.threshold!r:.40}.")
        if self.task not in (None, "classification") and (self.ordinal or self.hierarchy is not None):
            raise InputError(f"--ordinal and --hierarchy need one class a row, not --task {self.task}.")
        object.__setattr__(self, "where", _conditions(self.where))
        drop = [self.drop] if isinstance(self.drop, str) else self.drop or ()
        object.__setattr__(self, "drop", tuple(map(str, drop)))

    @property
    def named(self) -> list[str]:
        """The columns that these options name."""
        given = (self.target, self.predicted, self.scores, self.confidence, self.id)
        return [str(name) for name in given if name is not None]

    @property
    def wanted_values(self) -> dict[str, list[str]]:
        """For each column that `where` names, the values that a row may have."""
        wanted: dict[str, list[str]] = {}
        for condition in self.where:
            name, _, value = condition.partition("=")
            wanted.setdefault(name.strip(), []).append(value.strip())
        return wanted


def _conditions(where: Any) -> tuple[str, ...]:
    """Any form of `where` as "COL=VALUE" strings. A mapping may give a list of values, and None for blank."""
    conditions = []
    if isinstance(where, Mapping):
        for name, given in where.items():
            values = given if isinstance(given, list | tuple | set | range) else [given]
            if not values:
                raise InputError(f"--where has no value for {name}.")
            conditions += [f"{name}={'' if value is None else value!s}" for value in values]
    elif isinstance(where, list | tuple):
        conditions = list(where)
    elif where is not None:
        conditions = [where]
    for condition in conditions:
        if not isinstance(condition, str) or not re.match(r"[^=<>!]+=(?!=)", condition):
            raise InputError(f"--where takes COL=VALUE, not {condition!r:.60}.")
    return tuple(conditions)
