"""Pictures that appear twice: in two splits, or under two labels."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Twin:
    split: str | None
    id: str
    label: str
    picture: str | None  # a data URI; None when only its fingerprint is known, or pictures are left out


@dataclass(frozen=True)
class Duplicate:
    first: Twin  # in the reported split
    second: Twin
    identical: bool  # False: re-encoded or nearly the same


@dataclass(frozen=True)
class Leaks:
    checked: tuple[str | None, ...]  # splits, the reported one first
    shared: tuple[tuple[str | None, int], ...]  # another split, and how many reported rows are in it too
    conflicts: int  # reported rows that have a duplicate under another label
    shared_examples: tuple[Duplicate, ...]
    conflict_examples: tuple[Duplicate, ...]
