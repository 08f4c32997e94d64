"""Labels worth reviewing."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Suspects:
    """Every flagged row, most suspect first."""

    rows: np.ndarray
    given: np.ndarray
    suggested: np.ndarray
    score: np.ndarray  # 0..1
    ids: tuple[str, ...] = ()
    examples: tuple[int, ...] = ()  # the leading rows, which the gallery holds
