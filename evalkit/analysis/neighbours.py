"""The training rows that lie nearest to a row, in the model's own embeddings."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from evalkit.analysis.base import Analysis, RowSet, no_keys
from evalkit.analysis.context import Context
from evalkit.analysis.examined import CAUSES, confident_mistakes, rows_with_ids
from evalkit.analysis.example_table import shortened
from evalkit.analysis.results import Results
from evalkit.runs import arrow
from evalkit.runs.blocks import Matrix
from evalkit.runs.examination import NearestRows
from evalkit.runs.masking import masked
from evalkit.runs.run import Rows
lazy from evalkit.runs.images import codec

NEAREST = 5
_SHOWN_SIDE, _SHOWN_TEXT = 72, 200  # pixels, and characters
_PICTURE_BYTES = 1_500_000
_CELLS = 1 << 22  # distances held at a time


@dataclass(frozen=True)
class Neighbour:
    id: int | str
    label: int  # a class position
    distance: float
    picture: str | None = None  # a data URI
    text: str | None = None  # its start


class NeighbourSource(Protocol):
    def of(self, rows: np.ndarray, pictured: int = 0) -> list[tuple[Neighbour, ...]]:
        """Each row's neighbours, nearest first; none where unknown. The first `pictured` rows' have pictures."""


@dataclass(frozen=True)
class Neighbours:
    source: NeighbourSource  # for any row
    shown: Mapping[int, tuple[Neighbour, ...]] = frozendict()  # by row, for the most confident mistakes
    with_true: float = math.nan  # the share of those neighbours that have their row's true label
    with_predicted: float = math.nan


class NearestSearch:
    """The nearest rows to each of (Q, D) `queries`, by Euclidean distance, among blocks that come one by one."""

    def __init__(self, queries: np.ndarray) -> None:
        self._is_finite = np.isfinite(queries).all(axis=1)
        queries = np.where(self._is_finite[:, None], queries, 0)
        self._origin = queries.mean(axis=0)  # far from it, single precision would lose the distances
        self._queries = (queries - self._origin).astype(np.float32)
        self._seen = 0
        self._positions = np.full((len(queries), NEAREST), -1)
        self._squares = np.full((len(queries), NEAREST), np.inf, np.float32)  # less each query's own square

    def add(self, block: np.ndarray) -> None:
        finite = np.flatnonzero(np.isfinite(block).all(axis=1))
        step = max(_CELLS // len(self._queries), NEAREST)
        for start in range(0, len(finite), step):
            rows = finite[start : start + step]
            self._merge((block[rows] - self._origin).astype(np.float32), rows + self._seen)
        self._seen += len(block)

    def _merge(self, points: np.ndarray, positions: np.ndarray) -> None:
        squares = self._queries @ (-2 * points.T)
        squares += np.vecdot(points, points)
        nearer = np.flatnonzero(squares.min(axis=1) < self._squares[:, -1])
        squares = squares[nearer]
        few = np.argpartition(squares, min(NEAREST, len(points)) - 1, axis=1)[:, :NEAREST]
        squares = np.hstack([self._squares[nearer], np.take_along_axis(squares, few, axis=1)])
        positions = np.hstack([self._positions[nearer], positions[few]])
        best = np.lexsort([positions, squares])[:, :NEAREST]
        self._squares[nearer] = np.take_along_axis(squares, best, axis=1)
        self._positions[nearer] = np.take_along_axis(positions, best, axis=1)

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        """(Q, NEAREST) positions among all the rows added, -1 where there is none; and their distances."""
        squares = self._squares + np.vecdot(self._queries, self._queries)[:, None]
        return np.where(self._is_finite[:, None], self._positions, -1), np.sqrt(squares.clip(0))


@dataclass(frozen=True)
class _TrainingSplit:
    """Searches a training split that was logged with its embeddings."""

    embeddings: Matrix
    training: Rows

    def of(self, rows: np.ndarray, pictured: int = 0) -> list[tuple[Neighbour, ...]]:
        training, queries = self.training, self.embeddings.take(rows)
        assert training.embeddings is not None
        search = NearestSearch(queries)
        for source in training.embeddings.sources:
            for piece in source.pieces():
                search.add(piece)
        nearest, _ = search.result()
        used = np.unique(nearest[nearest >= 0])
        ids, labels = training.keys(used).to_pylist(), training.target[used]
        points = training.embeddings.take(used)
        texts = [None] * len(used) if training.text is None else arrow.take(training.text, used).to_pylist()
        wanted = np.intersect1d(used, nearest[:pictured])
        uris = training.pictures.data_uris(wanted, _SHOWN_SIDE) if training.pictures else []
        pictures = dict(zip(wanted.tolist(), uris, strict=False))

        def neighbour(query: np.ndarray, at: int) -> Neighbour:
            distance = np.linalg.norm(points[at] - query.astype(float))  # exact, so that a copy is at 0
            whole = texts[at]
            text = shortened(whole, _SHOWN_TEXT) if whole else None
            return Neighbour(ids[at], int(labels[at]), float(distance), pictures.get(used[at]), text)

        return [
            tuple(map(partial(neighbour, query), np.searchsorted(used, own[own >= 0])))
            for query, own in zip(queries, nearest, strict=True)
        ]


@dataclass(frozen=True)
class _StoredNeighbours:
    """Looks up what was found while the model was at hand."""

    stored: NearestRows
    places: np.ndarray  # of each reported row in `stored`, or -1

    def of(self, rows: np.ndarray, pictured: int = 0) -> list[tuple[Neighbour, ...]]:
        return [
            self._at(place, i < pictured) if place >= 0 else () for i, place in enumerate(self.places[rows])
        ]

    def _at(self, place: int, pictures: bool) -> tuple[Neighbour, ...]:
        stored = self.stored
        return tuple(
            Neighbour(
                stored.training_ids[at].item(),
                int(stored.training_labels[at]),
                distance,
                self._picture(at) if pictures else None,
            )
            for at, distance in zip(
                stored.nearest[place].tolist(), stored.distances[place].tolist(), strict=True
            )
            if at >= 0
        )

    def _picture(self, at: int) -> str | None:
        start, stop = self.stored.picture_ends[at - 1] if at else 0, self.stored.picture_ends[at]
        found = (
            codec.decode(self.stored.picture_bytes[start:stop].tobytes(), _SHOWN_SIDE)
            if stop > start
            else None
        )
        return None if found is None else codec.data_uri(found[0])


def _source(context: Context) -> NeighbourSource | None:
    run = context.run
    if run.examination and (stored := run.examination.neighbours):
        rows, places = rows_with_ids(run.rows, stored.ids), np.full(len(run.rows), -1)
        places[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
        return _StoredNeighbours(stored, places)
    own = run.rows.embeddings
    for other in run.others:
        if other.is_training and own is not None and other.embeddings is not None:
            return _TrainingSplit(own, other) if other.embeddings.width == own.width else None
    return None


def _run(context: Context) -> Neighbours | None:
    source = _source(context) if context.settings.images else None
    if source is None:
        return None
    table, rows = context.rows, confident_mistakes(context.rows)
    shown = _within_budget(source, rows) if context.settings.depth == "gallery" and len(rows) else {}
    if not shown:
        return Neighbours(source)
    owners = [row for row, neighbours in shown.items() for _ in neighbours]
    labels = np.array([neighbour.label for neighbours in shown.values() for neighbour in neighbours])
    with_true, with_predicted = (
        float((labels == own[owners]).mean()) for own in (table.target, table.predicted)
    )
    return Neighbours(source, shown, with_true, with_predicted)


def _within_budget(source: NeighbourSource, rows: np.ndarray) -> dict[int, tuple[Neighbour, ...]]:
    """The first rows' neighbours keep their pictures, for as long as a page has room."""
    size = sum(len(one.picture or "") for own in source.of(rows[:4], pictured=4) for one in own)
    found = source.of(rows, pictured=_PICTURE_BYTES * len(rows[:4]) // size if size else 0)
    return {row: neighbours for row, neighbours in zip(rows.tolist(), found, strict=True) if neighbours}


def _row_sets(neighbours: Neighbours, context: Context) -> Iterator[RowSet]:
    if rows := list(neighbours.shown):
        yield RowSet(
            "neighbours", "With nearest training rows", rows, len(rows), np.sort(rows), kind="Explained"
        )


def _details(neighbours: Neighbours, results: Results) -> dict[str, dict[int, Any]]:
    def record(neighbour: Neighbour) -> dict[str, Any]:
        shown = {"id": masked(str(neighbour.id)), "distance": float(f"{neighbour.distance:.4g}")}
        return {key: value for key, value in (vars(neighbour) | shown).items() if value is not None}

    return {"neighbours": {row: list(map(record, own)) for row, own in neighbours.shown.items()}}


NEIGHBOURS = Analysis(
    "neighbours", _run, section=CAUSES, row_sets=_row_sets, details=_details, to_json=no_keys
)
