"""How a run is analysed."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Literal

from evalkit.errors import InputError

type Depth = Literal["metrics", "findings", "gallery"]

MOST_BINS = 1000


@dataclass(frozen=True)
class Settings:
    task: str | None = None  # by default, the one named after the kind of label that the run has
    bins: int = 15  # for ECE
    by: Sequence[str] = ()  # metadata columns to break the error down by
    group: str | None = None  # this and the next two name metadata columns
    weight: str | None = None
    fold: str | None = None
    no_group: bool = False  # take the rows as independent, whatever their columns say
    per_group: bool = False  # score one prediction for each group
    choose_threshold: str | None = None  # a `ThresholdRule`
    metric: str | None = None  # the one that decides a comparison
    images: bool = True  # False leaves pictures and raw text out of the results
    check_pictures: bool = False  # look for duplicates and picture traits even when that is slow
    corrections: str | PathLike[str] | None = None
    same_order: bool = False  # pair runs without ids by position, even where nothing confirms it
    # "metrics" stops at the figures, "findings" adds every analysis, "gallery" the examples and pictures.
    depth: Depth = "gallery"

    def __post_init__(self) -> None:
        if self.depth not in ("metrics", "findings", "gallery"):
            raise InputError(f"depth is one of metrics, findings, gallery, not {self.depth!r}.")
        if self.no_group and (self.group is not None or self.per_group):
            raise InputError("--no-group cannot go with --group or --per-group. Leave one out.")
        if not 1 <= self.bins <= MOST_BINS or self.bins % 1:
            raise InputError(f"--bins must be a whole number from 1 to {MOST_BINS:,}, got {self.bins}.")
