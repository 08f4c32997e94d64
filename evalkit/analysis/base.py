"""What an analysis is, and what it can produce."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from evalkit.analysis.context import Context
    from evalkit.analysis.results import Results

type Columns = Mapping[str, Sequence[Any]]


def not_in_json(default: Any = MISSING) -> Any:
    """Declare a dataclass field that is for the page or for Python alone."""
    return field(default=default, repr=False, compare=False, metadata={"json": False})


@dataclass(frozen=True)
class Finding:
    """One thing to look at. Rows are positions in the reported split."""

    code: str  # stable; listed in docs/findings.md
    text: str  # one plain sentence, the same in every output
    section: str  # the anchor of its evidence on the page
    true: int | None = None  # with `predicted`, the class or cell that its link selects
    predicted: int | None = None
    shareable: bool = True  # False when it quotes values that the card must not
    _: KW_ONLY
    priority: int = 100  # the lowest comes first; docs/findings.md has the scale
    rows: np.ndarray | None = not_in_json(None)  # those that it is about; None for the run as a whole
    examples: tuple[int, ...] = ()  # a few rows that bear it out


@dataclass(frozen=True)
class Skipped:
    """An analysis that did not run."""

    section: str  # its title, such as "Calibration"
    reason: str  # why, and what would bring it in


@dataclass(frozen=True)
class RowSet:
    """Rows that a link on the page opens in the gallery."""

    key: str  # for `data-set` in a template
    title: str
    examples: Sequence[int]  # those that must have their pictures, as its section shows them
    total: int
    rows: np.ndarray = not_in_json()  # all that it stands for, right and wrong
    _: KW_ONLY
    kind: str = "Part"  # names the gallery's menu that offers it. Two sets of one kind are never combined.
    ranking: str | None = None  # if `rows` are in an order that the gallery should keep, that order's title
    extra: Mapping[str, Any] = frozendict()  # JSON data for scripts, which find it in `selection.sets`


@dataclass(frozen=True)
class Section:
    """A part of the page, drawn by templates/report/<anchor>.html."""

    anchor: str
    label: str  # in the menu


def no_keys(*_: object) -> dict[str, Any]:
    return {}


def nothing(*_: object) -> tuple[()]:
    return ()


@dataclass(frozen=True)
class Analysis[Result]:
    """One question about a run. Its result is `results.<key>`, and by default goes under `key` in JSON.

    `run` may read the results of the analyses listed before it, and gives None when it has nothing to say.
    The other functions are called only for a result, but for `to_json`, which is given `empty` otherwise.
    """

    key: str
    run: Callable[[Context], Result | Skipped | None]
    _: KW_ONLY
    section: Section | None = None  # analyses may share one
    findings: Callable[[Result, Context], Iterable[Finding]] = nothing
    row_sets: Callable[[Result, Context], Iterable[RowSet]] = nothing
    columns: Callable[[Result, Context], Mapping[str, np.ndarray]] = no_keys  # to add to the table of rows
    # For the page's scripts: JSON data by name, and then by row. See `Album.add_details`.
    details: Callable[[Result, Results], Mapping[str, Mapping[int, Any]]] = no_keys
    to_json: Callable[[Any, Results], Mapping[str, Any]] | None = None
    tables: Mapping[str, Callable[[Result, Results], Columns]] = frozendict()  # for `Evaluation.table`
    empty: Any = None  # stands for its result when it has none
    is_cheap: bool = False  # whether it runs even at the depth "metrics"


def as_columns(items: Sequence[Any], kind: type) -> dict[str, list[Any]]:
    """Instances of a dataclass as a table, with a column for each field that JSON has."""
    return {name: [getattr(item, name) for item in items] for name in json_fields(kind)}


def as_records(columns: Columns) -> list[dict[str, Any]]:
    """A table as a list of its rows."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def json_fields(kind: Any) -> list[str]:
    return [one.name for one in fields(kind) if one.metadata.get("json", True)]
