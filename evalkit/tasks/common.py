"""The analyses that every task has, in the order of the page."""

from evalkit.analysis.balance import BALANCE
from evalkit.analysis.leaks import LEAKS
from evalkit.analysis.neighbours import NEIGHBOURS
from evalkit.analysis.robustness import ROBUSTNESS
from evalkit.analysis.saliency import SALIENCY
from evalkit.analysis.sampling.folds import FOLDS
from evalkit.analysis.sampling.summary import OVERLAPS, SAMPLING
from evalkit.analysis.shortcuts import SHORTCUTS
from evalkit.analysis.slices import BREAKDOWNS, SLICES
from evalkit.analysis.training import TRAINING

COMMON_ANALYSES = (
    SAMPLING,
    OVERLAPS,
    FOLDS,
    SHORTCUTS,
    BREAKDOWNS,
    SLICES,
    ROBUSTNESS,
    SALIENCY,
    NEIGHBOURS,
    LEAKS,
    BALANCE,
    TRAINING,
)
