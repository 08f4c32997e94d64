"""Choose the rows that a page shows, and fetch their pictures and scores."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evalkit.analysis.example_table import (
    MOST_ROWS,
    Details,
    ExampleTable,
    example_details,
    shortened,
    shown_value,
)
from evalkit.errors import counted, listing
from evalkit.metrics.label_sets import MultiLabels
from evalkit.metrics.multilabel_metrics import label_outcomes
from evalkit.metrics.rows import RowTable
from evalkit.metrics.scores import label_probabilities, probabilities
from evalkit.runs import arrow
from evalkit.runs.masking import masked, masked_ids
from evalkit.runs.run import Rows
lazy from evalkit.runs.images.pictures import Pictures

EVIDENCE = 8  # examples beside a finding or a slice
PICTURE_BYTES = 5_000_000  # for the mistakes; the other sections' pictures are few
CROWDED = 30
CORRECT_A_CLASS = 4
CORRECT_CLASSES = 60
LEADING = 100  # the very worst mistakes keep their pictures, whatever their cells
SMALL_RUN = 1_000  # rows; up to here, right rows have their pictures too if there is room
EXCERPT = 600  # characters; the page's table has whole texts


@dataclass(frozen=True)
class Example:
    """A row with all that a page can show of it."""

    id: str
    true: Any  # a class position, a value, or a tuple of positions
    predicted: Any
    confidence: float = math.nan
    margin: float = math.nan  # the best score's lead over the second
    loss: float = math.nan  # log loss, or absolute error
    top: tuple[tuple[int, float], ...] = ()  # up to five (class, probability or ranking score)
    file: str | None = None
    text: str | None = None
    metadata: Mapping[str, str] = frozendict()  # analysed columns only
    picture: str | None = None  # a data URI; in a gallery with pictures, None means that it is unreadable
    row: int = -1  # its position in the split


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
    table: ExampleTable | None = field(default=None, compare=False)  # every row, up to a limit

    @property
    def contents(self) -> str:
        """What of the user's data the page holds, so that they know before sending it."""
        pictures = sum(example.picture is not None for example in self.examples.values())
        return describe_contents(
            len(self.table or ()), pictures, [self.table.details] if self.table else [], self.columns
        )


@dataclass(frozen=True)
class Mistakes:
    """Every wrong row, most confident first; for regression, the 10,000 largest errors."""

    rows: np.ndarray
    ids: arrow.Column  # integers or strings
    true: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray | None
    label_sets: MultiLabels | None = None


def describe_contents(
    rows: int, pictures: int, details: Sequence[Details], columns: Sequence[str] = ()
) -> str:
    """A sentence on a page that has this many `rows` and `pictures`, and these `details` and metadata `columns`."""
    counts = {"pictures": pictures}
    for key, name in {
        "file": "file names",
        "text": "text",
        "metadata": f"metadata ({listing(columns, most=8)})",
    }.items():
        counts[name] = sum(len(part.get(key, ())) for part in details)
    parts = [f"the ids and labels of {counted(rows, 'row')}"]
    parts += [f"the {name} of {'all' if n == rows else f'{n:,}'}" for name, n in counts.items() if n]
    remedy = " --no-images leaves out pictures and text." if pictures or counts["text"] else ""
    return f"The page contains {'; '.join(parts)}.{remedy}"


def worst_first(table: RowTable, rows: np.ndarray, most: int | None = None) -> np.ndarray:
    """The `most` worst of these wrong rows: by their loss or distance, and among equals by their confidence."""
    # The log loss or the margin settles confidences that saturate. The last key decides first.
    columns = table.columns.get("log_loss", table.columns.get("margin")), table.columns.get("confidence")
    keys = [column for column in columns if column is not None] if table.loss.dtype == bool else [table.loss]
    keys += [table.columns["distance"]] if "distance" in table.columns else []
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
    sets = table.label_sets and table.label_sets.subset(worst)
    return Mistakes(worst, source.keys(worst), table.target[worst], table.predicted[worst], confidence, sets)


def choose_mistakes(table: RowTable, worst: np.ndarray, pictures: Pictures | None, most: int) -> np.ndarray:
    """Those of the `worst` rows that a page has room for: `most`, or fewer if their `pictures` are large."""
    budget = room_for(pictures, worst, most)
    if not table.has_one_class:
        return worst[:budget]
    leading, rest = np.split(worst, [min(LEADING, budget // 2)])
    cells = table.target[rest], table.predicted[rest]
    return np.concatenate(
        [leading, rest[spread_across_cells(*cells, len(table.classes), budget - len(leading))]]
    )


def room_for(pictures: Pictures | None, rows: np.ndarray, most: int) -> int:
    """How many rows like these fit on a page with their pictures."""
    sizes = [len(uri) for uri in pictures.data_uris(rows[:12]) if uri] if pictures and len(rows) else []
    return min(most, PICTURE_BYTES * len(sizes) // sum(sizes)) if sizes else most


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
    """The table of rows, and examples in full.

    Those are the `mistakes`, the rows `cited` elsewhere, and a few right rows of each class, the `confused`
    ones first.
    """
    columns = tuple(dict.fromkeys(columns))
    correct = _correct(
        table, list(dict.fromkeys([*confused, *range(min(len(table.classes), CORRECT_CLASSES))]))
    )
    has_pictures = images and source.pictures is not None
    wanted = np.array(sorted(cited.union(mistakes.tolist(), *correct.values())), int)
    if len(table) <= SMALL_RUN:
        every = np.arange(len(table))
        wanted = (
            every if len(table) <= room_for(source.pictures if images else None, every, SMALL_RUN) else wanted
        )
    found = examples(source, table, wanted, columns, images)
    held = _held_rows(table, wanted)
    details = example_details(source, held, wanted, columns, images)
    return Gallery(
        examples=dict(zip(wanted.tolist(), found, strict=True)),
        mistakes=tuple(mistakes.tolist()),
        total=int(np.count_nonzero(table.wrong)),
        correct=correct,
        pictures=has_pictures and any(example.picture for example in found),
        text=images and source.text is not None,
        unreadable=sum(example.picture is None for example in found) if has_pictures else 0,
        columns=columns,
        table=ExampleTable(held, masked_ids(source.keys(held)), table.take(held), details),
    )


def _held_rows(table: RowTable, cited: np.ndarray) -> np.ndarray:
    """The mistakes, worst first, and then the right rows, up to `MOST_ROWS`. The `cited` rows are never left out."""
    worst = worst_first(table, np.flatnonzero(table.wrong), MOST_ROWS)
    is_extra = np.zeros(len(table), bool)
    if room := MOST_ROWS - len(worst):
        right = np.flatnonzero(~table.wrong)
        is_extra[right[arrow.spread_rows(len(right), room)]] = True
    is_extra[cited] = True
    is_extra[worst] = False
    milder = worst_first(table, np.flatnonzero(is_extra & table.wrong))
    return np.concatenate([worst, milder, np.flatnonzero(is_extra & ~table.wrong)])


def _correct(table: RowTable, classes: list[int]) -> dict[int, tuple[int, ...]]:
    """The first rows that each class gets right: ordinary ones, rather than the most confident."""
    classes = classes[:CORRECT_CLASSES]
    if table.label_sets is None:
        right = np.flatnonzero(np.isin(table.target, classes) & ~table.wrong)
        target = table.target[right]
    else:
        hits = table.cached(label_outcomes).hits
        right, target = hits.rows, hits.labels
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
        "row": wanted.tolist(),
        "true": table.labels("true", wanted),
        "predicted": table.labels("predicted", wanted),
    }
    columns_by_field = {
        "confidence": "confidence",
        "margin": "margin",
        "loss": "log_loss" if table.scores else "error",
    }
    for name, column in columns_by_field.items():
        if column in table.columns:
            fields[name] = table.columns[column][wanted].tolist()
    if table.scores and len(wanted):
        scores, kind = table.scores.matrix.take(wanted), table.scores.keys.kind
        fields["top"] = _top((probabilities if table.has_one_class else label_probabilities)(scores, kind))
    if rows.pictures is not None:
        fields["file"] = [name and masked(name) for name in rows.pictures.names(wanted)]
        if images:
            fields["picture"] = rows.pictures.data_uris(wanted)
    if rows.text is not None and images:
        fields["text"] = [
            shortened(text or "", EXCERPT) for text in arrow.take(rows.text, wanted).to_pylist()
        ]
    values = {column: arrow.take(rows.metadata[column], wanted).to_pylist() for column in columns}
    fields["metadata"] = [
        {column: shown_value(cells[i]) for column, cells in values.items() if cells[i] is not None}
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
