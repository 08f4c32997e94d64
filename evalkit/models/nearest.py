"""Find each row's nearest training rows while the model is at hand, so that a run need not hold their embeddings."""

from collections.abc import Callable
from itertools import accumulate

import numpy as np

from evalkit.analysis.examined import MOST_EXPLAINED
from evalkit.analysis.gallery import worst_first
from evalkit.analysis.neighbours import NearestSearch
from evalkit.models.examine import LiveRun
from evalkit.models.pixels import find_scale
from evalkit.models.sources import IndexedSource, Source
from evalkit.runs import arrow
from evalkit.runs.examination import NearestRows
from evalkit.runs.images import codec
from evalkit.runs.run import Run

MOST_ROWS = 20_000  # that get neighbours; mistakes come first
_HELD = 4096  # training rows that are searched at once


def nearest_rows(
    live: LiveRun,
    training: Source,
    target: Callable[[Source, np.ndarray], np.ndarray],
) -> NearestRows | None:
    """None if the model has no embeddings. `target` reads a batch's labels."""
    wrong = live.table.wrong
    rows = np.concatenate([worst_first(live.table, np.flatnonzero(wrong)), np.flatnonzero(~wrong)])[
        :MOST_ROWS
    ]
    queries = _embeddings(live, rows)
    if queries is None:
        return None
    search, held, labels, positions = NearestSearch(queries), [], [], []
    for batch in training.batches("Embedding the training data"):
        labels.append(target(training, batch.labels))
        embeddings = live.model.logits_and_embeddings(batch.inputs)[1]
        if embeddings is None:
            return None
        held.append(np.where(labels[-1][:, None] >= 0, embeddings, np.nan))  # only labelled rows are of use
        positions.append(batch.positions)
        if sum(map(len, held)) >= _HELD:
            search.add(np.concatenate(held))
            held = []
    if not labels:
        return None
    if held:
        search.add(np.concatenate(held))
    nearest, distances = search.result()
    used = np.unique(nearest[nearest >= 0])
    used_positions = np.concatenate(positions)[used]
    nearest = np.where(nearest >= 0, np.searchsorted(used, nearest), -1)
    shown = nearest[: min(MOST_EXPLAINED, np.count_nonzero(wrong))]
    found = shown[shown >= 0]
    pictured = used_positions[found]
    thumbnails = _thumbnails(live, training, np.unique(pictured))
    files = [thumbnails.get(position, b"") for position in used_positions.tolist()]
    all_labels = np.concatenate(labels)
    names = _logged_ids(live.run, all_labels, used) or [training.key(position) for position in used_positions]
    return NearestRows(
        ids=live.ids(rows),
        nearest=nearest.astype(np.int32),
        distances=distances,
        training_ids=np.array(names),
        training_labels=all_labels[used].astype(np.int32),
        picture_bytes=np.frombuffer(b"".join(files), np.uint8),
        picture_ends=np.array(list(accumulate(map(len, files)))),
    )


def _logged_ids(run: Run, labels: np.ndarray, rows: np.ndarray) -> list[int] | list[str] | None:
    """The ids by which the run knows these training rows, if it has logged the same ones in the same order."""
    for known in run.training:
        if known.ids is not None and np.array_equal(known.target, labels):
            return arrow.take(known.ids, rows).to_pylist()
    return None


def _embeddings(live: LiveRun, rows: np.ndarray) -> np.ndarray | None:
    """The run's own, if they are the ones that the training rows will get; otherwise made again."""
    fresh = live.model.logits_and_embeddings(live.inputs(rows[:2]))[1]
    if fresh is None:
        return None
    stored = live.run.rows.embeddings
    if stored is not None and stored.width == fresh.shape[1]:
        queries = stored.take(rows)
        if np.linalg.norm(queries[:2] - fresh) <= 0.05 * np.linalg.norm(fresh):
            return queries
    positions = live.positions(rows)
    batches = live.source.batches("Embedding", np.sort(positions))
    pieces = []
    for batch in batches:
        embeddings = live.model.logits_and_embeddings(batch.inputs)[1]
        if embeddings is None:
            return None
        pieces.append(embeddings)
    return np.concatenate(pieces)[np.argsort(np.argsort(positions))]


def _thumbnails(live: LiveRun, training: Source, positions: np.ndarray) -> dict[int, bytes]:
    """None from data that can only be gone through, since its order may differ the next time."""
    if live.scale is None or not isinstance(training, IndexedSource) or not len(positions):
        return {}
    scale = find_scale(training.first(), training.transform) or live.scale
    return {
        position: codec.stored(codec.as_image(pixels))
        for batch in training.batches(positions=positions)
        for position, pixels in zip(batch.positions.tolist(), scale.as_bytes(batch.inputs), strict=True)
    }
