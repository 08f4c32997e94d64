"""Search binned columns, and pairs of them, for rows that score worse than their strata explain.

The test is the stratified permutation test of a sum (Mantel and Haenszel 1959), with a skewed tail.
Slices are counted a table at a time: one table for each feature, and one for each pair.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from evalkit.analysis.binning import Feature
from evalkit.progress import track

ALPHA = 0.05
MOST = 10  # slices reported
SMALLEST = 5  # rows in a slice
LARGEST = 0.8  # of all rows: a larger slice is the norm, not a weak spot
LIFT = 1.2  # how much worse than the rest a slice must be, however many rows make it certain
NESTED_LIFT = 1.5  # and how much worse than a stronger slice that it mostly overlaps
PAIRS = 1000  # tables of pairs at most
PAIR_WORK = 60_000_000  # and their number times the rows
SHORTLIST = 30  # slices a round that get the full test


class Condition(NamedTuple):
    feature: Feature
    start: int
    stop: int


@dataclass(frozen=True)
class Hit:
    conditions: tuple[Condition, ...]
    p_adjusted: float


class Baseline:
    """What each row's stratum leads one to expect of its score, and the variance about that."""

    def __init__(self, score: np.ndarray, strata: np.ndarray) -> None:
        self.score = score
        self.strata = (np.cumsum(np.bincount(strata) > 0) - 1)[strata]
        self.sizes = np.bincount(self.strata)
        self.excess = score - (np.bincount(self.strata, score) / self.sizes)[self.strata]
        self.variances = np.bincount(self.strata, self.excess**2) / np.maximum(self.sizes - 1, 1)
        self.variance = self.variances[self.strata]
        self.total = float(self.variance.sum())
        over = self.excess.clip(0)
        squares = np.bincount(self.strata, over * over)
        # The typical upward jump, in the stratum where it is largest. It sets the weight of the tail.
        self.jump = float((np.bincount(self.strata, over * over * over) / np.maximum(squares, 1e-12)).max())

    def given(self, members: np.ndarray) -> "Baseline":
        """The baseline once a slice is known, so that what it explains counts no longer."""
        return Baseline(self.score, self.strata * 2 + members)

    def log_p(self, rows: np.ndarray) -> float:
        counts = np.bincount(self.strata[rows], minlength=len(self.sizes))
        variance = self.variances @ (counts * (1 - counts / self.sizes))
        return float(log_tail(self.excess[rows].sum(), variance, self.jump))

    def lifts(self, rows: np.ndarray) -> tuple[float, float]:
        """Observed over expected in these rows, and that over the same ratio in all the others."""
        seen, excess = float(self.score[rows].sum()), float(self.excess[rows].sum())
        others = float(self.score.sum()) - seen
        own = seen / (seen - excess)
        return own, own * (others + excess) / others if others > 1e-9 else math.inf


def log_tail(excess: ArrayLike, variance: ArrayLike, jump: float) -> np.ndarray:
    """The log chance that a sum with this variance exceeds its mean by `excess` or more.

    The sum is taken as a Poisson count of jumps, which is more skewed than the real one (Bennett 1962),
    where a normal tail would be far too light for small slices. The Poisson tail is Barndorff-Nielsen's
    r* with a continuity correction, and the normal tail of r* is bounded by Mills' ratio.
    """
    with np.errstate(all="ignore"):
        mean = np.asarray(variance) / jump**2
        over = np.asarray(excess) / jump - 0.5
        tilt = np.log1p(over / mean)
        root = np.sqrt(2 * ((mean + over) * tilt - over))
        z = root + np.log(over / np.sqrt(mean) / root) / root
        return np.where((over > 0) & (mean > 1e-9) & (z > 1), -z * z / 2 - np.log(z * math.sqrt(math.tau)), 0)


class Table:
    """Every slice of one feature, or of one pair. `peers` tables share what is allowed of false alarms."""

    def __init__(self, features: tuple[Feature, ...], peers: float) -> None:
        self.features, self.peers = features, peers
        self.runs = [feature.paired if len(features) > 1 else feature.alone for feature in features]
        self.tried = 0

    @property
    def penalty(self) -> float:
        """The log of Bonferroni's factor."""
        return math.log(self.peers * max(self.tried, 1))

    def best(self, baseline: Baseline) -> list[tuple[float, tuple[Condition, ...]]]:
        """The two most promising slices, each with an upper bound on its adjusted log p-value."""
        cells = self.features[0].bins.astype(np.intp)
        for feature in self.features[1:]:
            cells *= feature.size
            cells += feature.bins
        n, excess, variance = self._sums(cells, (None, baseline.excess, baseline.variance))
        eligible = (n >= SMALLEST) & (n <= LARGEST * len(cells))
        self.tried = int(eligible.sum())
        which = np.flatnonzero(eligible & (excess > 1e-6))
        # The exact variance needs counts by stratum. By Cauchy-Schwarz it is no larger than this.
        bound = variance[which] * (1 - variance[which] / baseline.total)
        log_p = log_tail(excess[which], bound, baseline.jump) + self.penalty
        return [(float(log_p[i]), self._conditions(which[i])) for i in np.argsort(log_p, kind="stable")[:2]]

    def _sums(self, cells: np.ndarray, weights: Sequence[np.ndarray | None]) -> np.ndarray:
        """Each weight's total in each slice, from running totals over the bins."""
        shape = [feature.size for feature in self.features]
        sums = np.stack([np.bincount(cells, weight, math.prod(shape)) for weight in weights])
        sums = sums.reshape(-1, *shape)
        for axis, runs in enumerate(self.runs, 1):
            running = sums.cumsum(axis)
            starts = runs[:, 0]
            sums = running.take(runs[:, 1] - 1, axis) - running.take(starts, axis) + sums.take(starts, axis)
        return sums.reshape(len(weights), -1)

    def _conditions(self, index: np.intp) -> tuple[Condition, ...]:
        places = np.unravel_index(index, [len(runs) for runs in self.runs])
        return tuple(
            Condition(feature, *runs[place].tolist())
            for feature, runs, place in zip(self.features, self.runs, places, strict=True)
        )


def search(
    features: Sequence[Feature], baseline: Baseline, matters: Callable[[np.ndarray], bool]
) -> tuple[list[Hit], int]:
    """The slices that stand out, strongest first, and how many were tried.

    Half of the allowed false alarms go to single features and half to pairs, evenly among their tables.
    `matters` may veto a slice, given its rows.
    """
    if not features or baseline.total < 1e-9:
        return [], 0
    pairable = [feature for feature in features if len(feature.paired)]
    possible = len(pairable) * (len(pairable) - 1) // 2
    singles = [Table((feature,), len(features) * (2 if possible else 1)) for feature in features]
    leads = _leads(singles, baseline)
    # The pairs are picked by looking at the errors, so the correction counts those passed over too.
    order = dict.fromkeys(id(lead.table.features[0]) for lead in leads)
    place = {key: i for i, key in enumerate(order)}
    pairable.sort(key=lambda feature: place.get(id(feature), len(place)))
    pairs = [Table(pair, 2 * possible) for pair in _pairs(pairable, len(baseline.score))]
    leads = sorted(leads + _leads(pairs, baseline), key=lambda lead: lead.bound)
    return list(_distinct(leads, baseline, matters)), sum(table.tried for table in singles + pairs)


class _Lead(NamedTuple):
    bound: float
    conditions: tuple[Condition, ...]
    table: Table


def _leads(tables: Sequence[Table], baseline: Baseline) -> list[_Lead]:
    tracked = track(tables, "Searching slices", len(tables))
    found = [_Lead(*best, table) for table in tracked for best in table.best(baseline)]
    return sorted(found, key=lambda lead: lead.bound)


def _pairs(ranked: Sequence[Feature], n: int) -> list[tuple[Feature, Feature]]:
    """As many pairs as the budget allows: the best features with nearly all, the next with fewer."""
    budget = min(PAIRS, PAIR_WORK // n)
    places = sorted(combinations(range(min(len(ranked), budget)), 2), key=lambda ij: (ij[0] + 1) * ij[1])
    pairs = [(ranked[i], ranked[j]) for i, j in places[:budget]]
    return [(a, b) for a, b in pairs if a.variable is not b.variable]


def _distinct(leads: list[_Lead], first: Baseline, matters: Callable[[np.ndarray], bool]) -> Iterator[Hit]:
    """Take the strongest slice, allow for it, and search again, so that no weakness is listed twice."""
    baseline, taken = first, list[np.ndarray]()
    while leads and len(taken) < MOST:
        tested = [(lead, _members(lead.conditions)) for lead in leads[:SHORTLIST]]
        log_ps = [baseline.log_p(np.flatnonzero(members)) + lead.table.penalty for lead, members in tested]
        for i in np.argsort(log_ps, kind="stable"):
            if log_ps[i] > math.log(ALPHA):
                return
            lead, members = tested[i]
            rows = np.flatnonzero(members)
            log_p = first.log_p(rows) + lead.table.penalty
            if log_p <= math.log(ALPHA) and _adds(rows, baseline, taken) and matters(rows):
                yield Hit(lead.conditions, max(math.exp(log_p), 1e-300))
                taken.append(members)
                break
        else:
            leads = leads[SHORTLIST:]
            continue
        baseline = baseline.given(members)
        hopeful = (lead.table for i, lead in enumerate(leads) if i < SHORTLIST or lead.bound < 0)
        leads = _leads(list(dict.fromkeys(hopeful)), baseline) if baseline.total > 1e-9 else []


def _members(conditions: Sequence[Condition]) -> np.ndarray:
    return np.logical_and.reduce([(f.bins >= start) & (f.bins < stop) for f, start, stop in conditions])


def _adds(rows: np.ndarray, baseline: Baseline, taken: Sequence[np.ndarray]) -> bool:
    """Whether a slice is worse by a margin that matters, given the slices already taken."""
    own, relative = baseline.lifts(rows)
    nested = any(2 * members[rows].sum() > min(len(rows), members.sum()) for members in taken)
    return own >= NESTED_LIFT if nested else relative >= LIFT
