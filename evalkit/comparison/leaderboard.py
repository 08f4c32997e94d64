"""Rank three runs or more, and say which cannot be told from the best."""

import math
from collections.abc import Sequence

from evalkit.comparison.changes import Standing
from evalkit.comparison.seeds import Contest, ScoredEntrant
from evalkit.metrics.estimate import ALPHA
from evalkit.metrics.metric import Metric

FEWEST = 3


def leaderboard(
    entrants: Sequence[ScoredEntrant], metric: Metric, classes: tuple[str, ...]
) -> tuple[Standing, ...]:
    """Best first. The best is picked by looking, so each test against it is corrected for every pair of runs."""
    if len(entrants) < FEWEST:
        return ()
    ranked = sorted(entrants, key=lambda one: _badness(metric, one.metrics[metric.name].value))
    best, pairs = ranked[0], math.comb(len(entrants), 2)
    standings = []
    for entrant in ranked:
        estimate = entrant.metrics[metric.name]
        is_behind = (
            entrant is not best and Contest(best, entrant, classes).change(metric).p_value * pairs < ALPHA
        )
        standings.append(Standing(entrant.name, estimate, not is_behind and not math.isnan(estimate.value)))
    return tuple(standings)


def _badness(metric: Metric, value: float) -> float:
    return math.inf if math.isnan(value) else metric.badness(value)
