"""One row's saliency map and neighbours, for Python."""

from typing import Any

import numpy as np
import pandas as pd

from evalkit.analysis.examined import MOST_EXPLAINED
from evalkit.analysis.results import Results
from evalkit.analysis.saliency import enlarged
from evalkit.errors import InputError
from evalkit.render.frames import find_rows
from evalkit.runs.run import Rows


def saliency_of(results: Results, source: Rows, row_id: Any) -> np.ndarray:
    """(H, W) floats from 0 to 1, in the shape of the row's stored picture."""
    row = _row(source, row_id)
    if results.saliency is None:
        raise InputError(
            "This evaluation has no saliency maps. They come from evaluate_model, examine_model or `evalkit run`, "
            "for mistakes on pictures, and no_images leaves them out."
        )
    if row not in results.saliency.maps:
        raise InputError(
            f"The row {row_id!r} has no saliency map. Only the {MOST_EXPLAINED} most confident mistakes have one."
        )
    levels = results.saliency.maps[row]
    picture = source.pictures.load([row])[0] if source.pictures else None
    return enlarged(levels, *(picture.size if picture else levels.shape[::-1]))


def neighbours_of(results: Results, source: Rows, row_id: Any) -> pd.DataFrame:
    """The `id`, `label` and `distance` of the nearest training rows, nearest first."""
    row = _row(source, row_id)
    if results.neighbours is None:
        raise InputError(
            "This evaluation has no neighbours. They need train= in evaluate_model, or a training split that was "
            "logged with embeddings, and no_images leaves them out."
        )
    (found,) = results.neighbours.source.of(np.array([row]))
    if not found:
        raise InputError(
            f"The row {row_id!r} has no neighbours: its embedding is not finite, or the run is too large for "
            "every row to have them."
        )
    return pd.DataFrame(
        {
            "id": [neighbour.id for neighbour in found],
            "label": [results.classes[neighbour.label] for neighbour in found],
            "distance": [neighbour.distance for neighbour in found],
        }
    )


def _row(source: Rows, row_id: Any) -> int:
    return int(find_rows(source, pd.DataFrame({"id": [row_id]}))[0])
