"""The saliency maps that a live model left, and whether they pass their deletion test."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
lazy from PIL import Image

from evalkit.analysis.base import Analysis, RowSet, not_in_json
from evalkit.analysis.context import Context
from evalkit.analysis.examined import CAUSES, rows_with_ids
from evalkit.analysis.results import Results
from evalkit.metrics.estimate import Estimate
lazy from evalkit.runs.images import codec


@dataclass(frozen=True)
class Saliency:
    method: str
    tested: int  # mistakes in the deletion test
    drop: float  # the mean fall in the prediction's log-odds when what a map marks is removed
    random_drop: float  # and when as much is removed elsewhere
    advantage: Estimate  # the first less the second
    passed: bool  # whether that is clearly above 0
    maps: Mapping[int, np.ndarray] = not_in_json()  # by row: (H, W) uint8, spanning the picture


def _run(context: Context) -> Saliency | None:
    stored = context.run.examination.saliency if context.run.examination else None
    if stored is None or not context.settings.images:
        return None
    rows, tested = (rows_with_ids(context.run.rows, ids) for ids in (stored.ids, stored.tested_ids))
    kept = tested >= 0
    maps = {row: one for row, one in zip(rows.tolist(), stored.maps, strict=True) if row >= 0}
    if not maps:
        return None
    if not kept.any():
        return Saliency(stored.method, 0, np.nan, np.nan, Estimate(np.nan), False, maps)
    sampling = context.rows.sampling.take(tested[kept])
    drop, random_drop = stored.drop[kept].astype(float), stored.random_drop[kept].astype(float)
    advantage = sampling.mean(drop - random_drop)
    return Saliency(
        method=stored.method,
        tested=int(kept.sum()),
        drop=sampling.mean(drop).value,
        random_drop=sampling.mean(random_drop).value,
        advantage=advantage,
        passed=bool(advantage.low > 0),
        maps=maps,
    )


def enlarged(levels: np.ndarray, width: int, height: int) -> np.ndarray:
    """A stored map as (height, width) floats from 0 to 1."""
    smooth = Image.fromarray(levels.astype(np.float32)).resize((width, height), Image.Resampling.BICUBIC)
    values = np.asarray(smooth).clip(0)
    return values / (values.max() or 1)


def _overlay(levels: np.ndarray) -> str:
    """A data URI of the map in 16 colours, from clear through red to yellow. The browser smooths it."""
    image = Image.fromarray(levels >> 4)
    shares = np.linspace(0, 1, 16)
    colours = np.stack([np.ones(16), (2 * shares - 1).clip(0), np.zeros(16), 0.75 * shares**1.2], axis=1)
    image.putpalette((255 * colours).astype(np.uint8).tobytes(), "RGBA")
    return codec.encoded_uri(image, "png")


def _row_sets(saliency: Saliency, context: Context) -> Iterator[RowSet]:
    rows = list(saliency.maps)
    wrong = int(context.rows.wrong[rows].sum())
    yield RowSet("saliency", "With a saliency map", rows, wrong, np.sort(rows), kind="Explained")


def _details(saliency: Saliency, results: Results) -> dict[str, dict[int, str]]:
    return {"saliency": {row: _overlay(levels) for row, levels in saliency.maps.items()}}


SALIENCY = Analysis("saliency", _run, section=CAUSES, row_sets=_row_sets, details=_details)
