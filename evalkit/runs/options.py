"""What a user can say about a file that evalkit would otherwise infer."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any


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
