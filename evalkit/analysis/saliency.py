"""The saliency maps that a live model left, and whether they pass their deletion test."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from evalkit.analysis.base import Analysis, not_in_json
from evalkit.analysis.context import Context
from evalkit.analysis.examined import rows_with_ids
from evalkit.metrics.estimate import Estimate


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
    means = (sampling.mean(values).value for values in (drop, random_drop))
    return Saliency(stored.method, int(kept.sum()), *means, advantage, bool(advantage.low > 0), maps)  # type: ignore[call-arg]


SALIENCY = Analysis("saliency", _run)
