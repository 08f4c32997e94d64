"""The analyses that every task has, in the order of the page."""

from evalkit.analysis.balance import BALANCE
from evalkit.analysis.leaks import LEAKS
from evalkit.analysis.sampling.folds import FOLDS
from evalkit.analysis.sampling.summary import OVERLAPS, SAMPLING
from evalkit.analysis.slices import BREAKDOWNS, SLICES
from evalkit.analysis.training import TRAINING

COMMON_ANALYSES = (
    SAMPLING,
    OVERLAPS,
    FOLDS,
    BREAKDOWNS,
    SLICES,
    LEAKS,
    BALANCE,
    TRAINING,
)
