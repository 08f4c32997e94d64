"""Parts of the data where the model does worse than chance or their classes explain."""

from evalkit.analysis.slices.breakdowns import BREAKDOWNS, Breakdown, Level, breakdown
from evalkit.analysis.slices.finder import Slice, Slices, find_slices, value_strata
from evalkit.analysis.slices.weak_slices import SLICES

__all__ = [
    "BREAKDOWNS",
    "SLICES",
    "Breakdown",
    "Level",
    "Slice",
    "Slices",
    "breakdown",
    "find_slices",
    "value_strata",
]
