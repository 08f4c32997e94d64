"""Choose the rows that a page shows, and fetch their pictures and scores."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalkit.analysis.privacy import public
from evalkit.metrics.rows import RowTable
from evalkit.metrics.scores import probabilities
from evalkit.runs import arrow
from evalkit.runs.masking import masked
from evalkit.runs.run import Rows
lazy from evalkit.runs.images.pictures import Pictures

EVIDENCE = 8  # examples beside a finding or a slice
PICTURE_BYTES = 5_000_000  # for the mistakes; the other sections' pictures are few
CROWDED = 30
CORRECT_A_CLASS = 4
CORRECT_CLASSES = 60
TEXT_LENGTH = 600


@dataclass(frozen=True)
class Example:
    id: str
    true: float  # a class position, or a value
    predicted: float
    confidence: float = math.nan
    margin: float = math.nan  # the best score's lead over the second
    loss: float = math.nan  # log loss, or absolute error
    top: tuple[tuple[int, float], ...] = ()  # up to five (class, probability or ranking score)
    file: str | None = None
    text: str | None = None
    metadata: Mapping[str, str] = frozendict()  # analysed columns only
    picture: str | None = None  # a data URI; in a gallery with pictures, None means that it is unreadable


@dataclass(frozen=True)
class Gallery:
    examples: Mapping[int, Example] = frozendict()  # by row
    mistakes: tuple[int, ...] = ()  # rows, worst first, spread across cells when not all fit
    total: int = 0  # wrong rows in the split
    correct: Mapping[int, tuple[int, ...]] = frozendict()  # a few rows a class
    pictures: bool = False
    text: bool = False
    unreadable: int = 0  # of the pictures wanted here
    columns: tuple[str, ...] = ()  # the metadata that examples carry


@dataclass(frozen=True)
class Mistakes:
    """Every wrong row, most confident first; for regression, the 10,000 largest errors."""

    rows: np.ndarray
    ids: arrow.Column  # integers or strings
    true: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray | None


def worst_first(table: RowTable, rows: np.ndarray, most: int | None = None) -> np.ndarray:
    """The `most` worst of these wrong rows: those with the largest loss, and among equals the most confident."""
    # The log loss or the margin settles confidences that saturate. The last key decides first.
    columns = table.columns.get("log_loss", table.columns.get("margin")), table.columns.get("confidence")
    keys = [column for column in columns if column is not None] if table.loss.dtype == bool else [table.loss]
    if not keys:
        return rows[:most]
    if most is not None and len(rows) > most:
        leading = keys[-1][rows]
        rows = rows[leading >= np.partition(leading, -most)[-most]]
    return rows[np.lexsort([-key[rows] for key in keys])[:most]]


def worst_examples(table: RowTable, rows: np.ndarray) -> tuple[int, ...]:
    """A few of the worst mistakes among these rows, to show beside a claim about them."""
    return tuple(worst_first(table, rows[table.wrong[rows]], EVIDENCE).tolist())


def list_mistakes(source: Rows, table: RowTable, worst: np.ndarray) -> Mistakes:
    confidence = table.columns["confidence"][worst] if "confidence" in table.columns else None
    return Mistakes(worst, source.keys(worst), table.target[worst], table.predicted[worst], confidence)


def choose_mistakes(table: RowTable, worst: np.ndarray, pictures: Pictures | None, most: int) -> np.ndarray:
    """Those of the `worst` rows that a page has room for: `most`, or fewer if their `pictures` are large."""
    sizes = [len(uri) for uri in pictures.data_uris(worst[:12]) if uri] if pictures and len(worst) else []
    budget = min(most, PICTURE_BYTES * len(sizes) // sum(sizes)) if sizes else most
    return worst[spread_across_cells(table.target[worst], table.predicted[worst], len(table.classes), budget)]


def spread_across_cells(target: np.ndarray, predicted: np.ndarray, k: int, budget: int) -> np.ndarray:
    """Ascending indices of up to `budget` of these mistakes, which come worst first; without classes, the first.

    A cell's share follows its size up to `CROWDED`, and its square root from there. While cells are few, each
    gets at least one. Every fifth mistake that a cell gives is from its mild end, so close calls are there too.
    """
    if not k or len(target) <= budget:
        return np.arange(min(len(target), budget))
    narrow = np.min_scalar_type(k * k)  # narrow integers sort fastest
    cells = target.astype(narrow) * k + predicted.astype(narrow)
    by_cell = np.argsort(cells, kind="stable")
    _, starts, sizes = np.unique(cells[by_cell], return_index=True, return_counts=True)
    place = np.arange(len(cells)) - starts.repeat(sizes)
    turn = np.minimum(place + place // 4 + 1, 5 * (sizes.repeat(sizes) - place))
    priority = np.empty(len(cells))
    priority[by_cell] = np.minimum(sizes, np.sqrt(CROWDED * sizes)).repeat(sizes) / turn
    if len(sizes) <= budget // 2:
        priority[by_cell[starts]] = np.inf
    return np.sort(np.argsort(-priority, kind="stable")[:budget])


def gather_gallery(
    source: Rows,
    table: RowTable,
    mistakes: np.ndarray,
    cited: set[int],
    confused: Sequence[int],
    columns: Sequence[str],
    images: bool,
) -> Gallery:
    """These `mistakes`, the rows `cited` elsewhere, and a few right rows of each class, the `confused` ones first."""
    columns = tuple(dict.fromkeys(columns))
    correct = _correct(
        table, list(dict.fromkeys([*confused, *range(min(len(table.classes), CORRECT_CLASSES))]))
    )
    wanted = sorted(cited.union(mistakes.tolist(), *correct.values()))
    found = examples(source, table, np.array(wanted, int), columns, images)
    has_pictures = images and source.pictures is not None
    return Gallery(
        examples=dict(zip(wanted, found, strict=True)),
        mistakes=tuple(mistakes.tolist()),
        total=int(np.count_nonzero(table.wrong)),
        correct=correct,
        pictures=has_pictures and any(example.picture for example in found),
        text=images and source.text is not None,
        unreadable=sum(example.picture is None for example in found) if has_pictures else 0,
        columns=columns,
    )


def _correct(table: RowTable, classes: list[int]) -> dict[int, tuple[int, ...]]:
    """The first rows that each class gets right: ordinary ones, rather than the most confident."""
    classes = classes[:CORRECT_CLASSES]
    right = np.flatnonzero(np.isin(table.target, classes) & ~table.wrong)
    target = table.target[right]
    found = {k: tuple(right[target == k][:CORRECT_A_CLASS].tolist()) for k in sorted(classes)}
    return {k: rows for k, rows in found.items() if rows}


def examples(
    rows: Rows, table: RowTable, wanted: np.ndarray, columns: Sequence[str] = (), images: bool = True
) -> list[Example]:
    """The `wanted` rows with their metadata `columns`, as a page may show them.

    E-mail addresses in ids and file names are masked. Without `images`, there is no picture and no raw text.
    """
    wanted = np.asarray(wanted, int)
    fields: dict[str, Sequence[Any]] = {
        "id": [masked(name) for name in rows.names(wanted)],
        "true": table.target[wanted].tolist(),
        "predicted": table.predicted[wanted].tolist(),
    }
    columns_by_field = {
        "confidence": "confidence",
        "margin": "margin",
        "loss": "log_loss" if table.scores else "error",
    }
    for field, column in columns_by_field.items():
        if column in table.columns:
            fields[field] = table.columns[column][wanted].tolist()
    if table.scores and len(wanted):
        fields["top"] = _top(probabilities(table.scores.matrix.take(wanted), table.scores.keys.kind))
    if rows.pictures is not None:
        fields["file"] = [name and masked(name) for name in rows.pictures.names(wanted)]
        if images:
            fields["picture"] = rows.pictures.data_uris(wanted)
    if rows.text is not None and images:
        fields["text"] = [_shortened(text or "") for text in arrow.take(rows.text, wanted).to_pylist()]
    values = {column: arrow.take(rows.metadata[column], wanted).to_pylist() for column in columns}
    fields["metadata"] = [
        {column: _shown(cells[i]) for column, cells in values.items() if cells[i] is not None}
        for i in range(len(wanted))
    ]
    return [
        Example(**dict(zip(fields, values, strict=True))) for values in zip(*fields.values(), strict=True)
    ]


def _top(scores: np.ndarray) -> list[tuple[tuple[int, float], ...]]:
    """Each row's five best classes. Repeated argmax keeps the tie rule, and beats a sort of wide rows."""
    scores, rows, places = scores.copy(), np.arange(len(scores)), []
    for _ in range(min(5, scores.shape[1])):
        best = scores.argmax(axis=1)
        places.append(zip(best.tolist(), scores[rows, best].tolist(), strict=True))
        scores[rows, best] = -np.inf
    return [tuple(place for place in row if math.isfinite(place[1])) for row in zip(*places, strict=True)]


def _shortened(text: str) -> str:
    return text if len(text) <= TEXT_LENGTH else text[:TEXT_LENGTH] + "…"


def _shown(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else _shortened(public(str(value)))
