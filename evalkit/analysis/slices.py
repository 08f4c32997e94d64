"""Parts of the data where the model does worse than chance or their classes explain."""

from dataclasses import dataclass

from evalkit.metrics.intervals import Estimate


@dataclass(frozen=True)
class Slice:
    description: str  # such as "camera = night and width < 64"
    columns: tuple[str, ...]
    n: int
    error: Estimate  # the error rate; for regression, the mean squared error
    rest: float  # the same on all other rows
    expected: float  # what its mix of classes would give
    share: float  # of all errors
    p_adjusted: float
    examples: tuple[int, ...]  # a few of its worst rows
    shareable: bool  # False when the description holds a value of a many-valued column


@dataclass(frozen=True)
class Slices:
    found: tuple[Slice, ...]  # strongest first
    tried: int
    columns: tuple[str, ...]  # metadata columns searched; safe to show beside an example
    derived: tuple[str, ...]  # picture traits and embedding clusters searched
    left_out: tuple[tuple[str, str], ...]  # a column, and why
    sample: int | None = None  # rows searched, when not all


@dataclass(frozen=True)
class Level:
    value: str
    n: int
    error: Estimate
    examples: tuple[int, ...]


@dataclass(frozen=True)
class Breakdown:
    """The error at each value of one column, with no search and no test."""

    column: str
    levels: tuple[Level, ...]
    shareable: bool
