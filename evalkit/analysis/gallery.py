"""Choose the rows that a page shows, and fetch their pictures and scores."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from evalkit.analysis.facts import Facts
from evalkit.analysis.privacy import public
from evalkit.analysis.results import Example, Gallery, Mistakes, Pair
from evalkit.metrics.scores import probabilities
from evalkit.runs import arrow
from evalkit.runs.masking import masked
from evalkit.runs.run import Rows

MISTAKES = 1000
LARGEST_ERRORS = 200  # for regression
LISTED_ERRORS = 10_000  # for regression, in errors.csv
PICTURE_BYTES = 5_000_000  # for the mistakes; the other sections' pictures are few
CROWDED = 30
CORRECT_A_CLASS = 4
CORRECT_CLASSES = 60
TEXT_LENGTH = 600


def worst_first(facts: Facts) -> np.ndarray:
    """Wrong rows, most confident first; for regression, the rows with the largest errors."""
    if facts.loss.dtype != bool:
        last = max(len(facts.loss) - LISTED_ERRORS, 0)
        rows = np.flatnonzero(facts.loss >= np.partition(facts.loss, last)[last])
        return rows[np.argsort(-facts.loss[rows], kind="stable")[:LISTED_ERRORS]]
    rows = np.flatnonzero(facts.loss)
    lead = facts.margin if facts.log_loss is None else facts.log_loss  # settles confidences that saturate
    keys = [-key[rows] for key in (lead, facts.confidence) if key is not None]
    return rows[np.lexsort(keys)] if keys else rows


def mistakes(rows: Rows, facts: Facts, worst: np.ndarray) -> Mistakes:
    confidence = None if facts.confidence is None else facts.confidence[worst]
    return Mistakes(rows.keys(worst), facts.target[worst], facts.predicted[worst], confidence)


def spread(cells: np.ndarray, badness: np.ndarray, budget: int) -> np.ndarray:
    """Indices of up to `budget` items, worst first, shared among their `cells`.

    A cell's share follows its size up to `CROWDED`, and its square root from there. While cells are few, each
    gets at least one. Every fifth item that a cell gives is from its mild end, so close calls are there too.
    """
    order = np.argsort(-badness, kind="stable")
    if len(order) <= budget:
        return order
    by_cell = np.argsort(cells[order], kind="stable")
    _, starts, sizes = np.unique(cells[order][by_cell], return_index=True, return_counts=True)
    place = np.arange(len(order)) - starts.repeat(sizes)
    turn = np.minimum(place + place // 4 + 1, 5 * (sizes.repeat(sizes) - place))
    claim = np.empty(len(order))
    claim[by_cell] = np.minimum(sizes, np.sqrt(CROWDED * sizes)).repeat(sizes) / turn
    if len(sizes) <= budget // 2:
        claim[by_cell[starts]] = np.inf
    return order[np.sort(np.argsort(-claim, kind="stable")[:budget])]


def gallery(
    rows: Rows,
    facts: Facts,
    worst: np.ndarray,
    k: int,
    pairs: Sequence[Pair],
    evidence: Iterable[int],
    columns: Sequence[str],
    images: bool,
) -> Gallery:
    """The mistakes that fit, a few correct rows a class, and the `evidence` that other sections cite."""
    budget = _budget(rows, worst) if images else MISTAKES
    correct: dict[int, tuple[int, ...]] = {}
    if k:
        cells = facts.target[worst].astype(np.min_scalar_type(k * k)) * k  # narrow integers sort fastest
        cells += facts.predicted[worst].astype(cells.dtype)
        shown, total = worst[spread(cells, -np.arange(len(worst)), budget)], len(worst)
        confused = (position for pair in pairs for position in (pair.true, pair.predicted))
        correct = _correct(facts, list(dict.fromkeys([*confused, *range(min(k, CORRECT_CLASSES))])))
    else:
        shown, total = worst[: min(budget, LARGEST_ERRORS)], len(rows)
    wanted = {*shown.tolist(), *evidence, *(row for some in correct.values() for row in some)}
    found = examples(rows, facts, np.array(sorted(wanted), int), columns, images)
    pictures = images and rows.pictures is not None
    return Gallery(
        examples=found,
        mistakes=tuple(shown.tolist()),
        total=total,
        correct=correct,
        pictures=pictures and any(example.picture for example in found.values()),
        text=images and rows.text is not None,
        unreadable=sum(example.picture is None for example in found.values()) if pictures else 0,
        columns=tuple(columns),
    )


def _budget(rows: Rows, worst: np.ndarray) -> int:
    if rows.pictures is None or not len(worst):
        return MISTAKES
    sizes = [len(uri) for uri in rows.pictures.data_uris(worst[:12]) if uri]
    return min(MISTAKES, PICTURE_BYTES * len(sizes) // sum(sizes)) if sizes else MISTAKES


def _correct(facts: Facts, classes: list[int]) -> dict[int, tuple[int, ...]]:
    """The first rows that each class gets right: ordinary ones, rather than the most confident."""
    classes = classes[:CORRECT_CLASSES]
    right = np.flatnonzero(np.isin(facts.target, classes) & ~facts.loss)
    target = facts.target[right]
    found = {k: tuple(right[target == k][:CORRECT_A_CLASS].tolist()) for k in sorted(classes)}
    return {k: rows for k, rows in found.items() if rows}


def examples(
    rows: Rows, facts: Facts, wanted: np.ndarray, columns: Sequence[str] = (), images: bool = True
) -> dict[int, Example]:
    """The `wanted` rows with their metadata `columns`, as a page may show them.

    E-mail addresses in ids and file names are masked. Without `images`, there is no picture and no raw text.
    """
    wanted = np.asarray(wanted, int)
    fields: dict[str, Sequence[object]] = {
        "id": [masked(name) for name in rows.names(wanted)],
        "true": facts.target[wanted].tolist(),
        "predicted": facts.predicted[wanted].tolist(),
    }
    per_row = {"confidence": facts.confidence, "margin": facts.margin, "loss": facts.log_loss}
    fields |= {name: values[wanted].tolist() for name, values in per_row.items() if values is not None}
    if facts.loss.dtype != bool:
        fields["loss"] = np.sqrt(facts.loss[wanted]).tolist()
    if rows.scores is not None and facts.kind and len(wanted):
        fields["top"] = _top(probabilities(rows.scores.take(wanted), facts.kind))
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
    return {
        row: Example(**{name: values[i] for name, values in fields.items()})  # type: ignore[arg-type]
        for i, row in enumerate(wanted.tolist())
    }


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
