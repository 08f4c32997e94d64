"""Search binned columns, and pairs of them, for rows that score worse than their strata explain.

Slices are counted a table at a time: one table for each feature, and one for each pair.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from evalkit.analysis.slices.binning import Feature
from evalkit.metrics.estimate import ALPHA
from evalkit.metrics.excess import Expectation
from evalkit.progress import track

MOST = 10  # slices reported
SMALLEST = 5  # rows in a slice
LARGEST = 0.8  # of all rows: a larger slice is the norm, not a weak spot
LIFT = 1.2  # how much worse than the rest a slice must be, however many rows make it certain
NESTED_LIFT = 1.5  # and how much worse than a stronger slice that it is related to
PAIRS = 1000  # tables of pairs at most
PAIR_WORK = 60_000_000  # and their number times the rows
EXPLAINED = 0.001  # the p-value that a pair needs beside a simpler slice
SHORTLIST = 30  # slices a round that get the full test


class Condition(NamedTuple):
    feature: Feature
    start: int
    stop: int


@dataclass(frozen=True)
class Hit:
    conditions: tuple[Condition, ...]
    p_adjusted: float


class SliceTable:
    """Every slice of one feature, or of one pair. `peers` tables share what is allowed of false alarms."""

    def __init__(self, features: tuple[Feature, ...], peers: float, fine: bool = False) -> None:
        self.features, self.peers = features, peers
        self.runs = [feature.alone if fine else feature.paired for feature in features]
        self.tried = 0

    @property
    def penalty(self) -> float:
        """The log of Bonferroni's factor."""
        return math.log(self.peers * max(self.tried, 1))

    def best(self, expectation: Expectation) -> list[tuple[float, tuple[Condition, ...]]]:
        """The two most promising slices, each with its rough adjusted log p-value."""
        cells = self.features[0].bins.astype(np.intp)
        for feature in self.features[1:]:
            cells *= feature.size
            cells += feature.bins
        n, excess, variance = self._sums(cells, (None, expectation.excess, expectation.variance))
        eligible = (n >= SMALLEST) & (n <= LARGEST * len(cells))
        self.tried = int(eligible.sum())
        which = np.flatnonzero(eligible & (excess > 1e-6))
        log_p = expectation.rough_log_p(excess[which], variance[which], cells) + self.penalty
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
    features: Sequence[Feature],
    expectation: Expectation,
    matters: Callable[[np.ndarray], bool],
    share: float = 1,
) -> tuple[list[Hit], int]:
    """The slices that stand out, strongest first, and how many were tried.

    The search has this `share` of the allowed false alarms. Half of it goes to single features and half to
    pairs, evenly among their tables. `matters` may veto a slice, given its rows.
    """
    pairable = [feature for feature in features if len(feature.paired)]
    possible = len(pairable) * (len(pairable) - 1) // 2
    singles = [
        SliceTable((feature,), len(features) * (2 if possible else 1) / share, fine=True)
        for feature in features
    ]
    candidates = _candidates(singles, expectation)
    # The pairs are picked by looking at the errors, so the correction counts those passed over too.
    promise = {candidate.table.features[0]: candidate.bound for candidate in reversed(candidates)}
    ranked = np.argsort([promise.get(feature, math.inf) for feature in pairable], kind="stable")
    chosen = ((pairable[i], pairable[j]) for i, j in _pairs(ranked.tolist(), len(expectation.score)))
    pairs = [SliceTable((a, b), 2 * possible / share) for a, b in chosen if a.variable is not b.variable]
    candidates = sorted(candidates + _candidates(pairs, expectation), key=lambda candidate: candidate.bound)
    return list(_distinct(candidates, expectation, matters)), sum(table.tried for table in singles + pairs)


class _Candidate(NamedTuple):
    bound: float
    conditions: tuple[Condition, ...]
    table: SliceTable

    def members(self) -> np.ndarray:
        return np.logical_and.reduce([(f.bins >= low) & (f.bins < high) for f, low, high in self.conditions])

    def log_p(self, expectation: Expectation) -> float:
        return expectation.log_p(np.flatnonzero(self.members())) + self.table.penalty


def _candidates(tables: Sequence[SliceTable], expectation: Expectation) -> list[_Candidate]:
    tracked = track(tables, "Searching slices", len(tables))
    found = [_Candidate(*best, table) for table in tracked for best in table.best(expectation)]
    return sorted(found, key=lambda candidate: candidate.bound)


def _pairs(ranked: Sequence[int], n: int) -> list[list[int]]:
    """As many pairs as the budget allows: the best features with nearly all, the next with fewer."""
    budget = min(PAIRS, PAIR_WORK // n)
    places = sorted(combinations(range(min(len(ranked), budget)), 2), key=lambda ij: (ij[0] + 1) * ij[1])
    return [sorted((ranked[i], ranked[j])) for i, j in places[:budget]]


def _distinct(
    candidates: list[_Candidate], first: Expectation, matters: Callable[[np.ndarray], bool]
) -> Iterator[Hit]:
    """Take the strongest slice, allow for it, and search again, so that no weakness is listed twice."""
    expectation, taken = first, list[_Candidate]()
    for _ in range(2 * MOST):  # a slice that is real but slight is allowed for without being listed
        candidate = _strongest(candidates[:SHORTLIST], first, expectation) if len(taken) < MOST else None
        if candidate is None:
            return
        members, log_p = candidate.members(), candidate.log_p(first)
        if (
            log_p <= math.log(ALPHA)
            and _adds(candidate, expectation, taken)
            and matters(np.flatnonzero(members))
        ):
            yield Hit(candidate.conditions, max(math.exp(log_p), 1e-300))
            taken.append(candidate)
        expectation = expectation.given(members)
        hopeful = (
            candidate.table for i, candidate in enumerate(candidates) if i < SHORTLIST or candidate.bound < 0
        )
        candidates = _candidates(list(dict.fromkeys(hopeful)), expectation)


def _strongest(
    candidates: Sequence[_Candidate], first: Expectation, expectation: Expectation
) -> _Candidate | None:
    """The most significant candidate, if any is; but a single condition rather than a pair that it explains."""
    tested = sorted(
        ((candidate.log_p(expectation), candidate) for candidate in candidates), key=itemgetter(0)
    )
    significant = [candidate for log_p, candidate in tested if log_p <= math.log(ALPHA)]
    if not significant:
        return None
    best = significant[0]
    if len(best.conditions) == 1:
        return best
    single = next((candidate for candidate in significant if len(candidate.conditions) == 1), None)
    if single and first.given(single.members()).log_p(np.flatnonzero(best.members())) > math.log(EXPLAINED):
        return single
    # The pair is real. Finer cuts may describe it better, if they can pay for the extra tries.
    finer = _candidates([SliceTable(best.table.features, best.table.peers, fine=True)], expectation)
    return min([best, *finer], key=lambda candidate: candidate.log_p(expectation))


def _adds(candidate: _Candidate, expectation: Expectation, taken: Sequence[_Candidate]) -> bool:
    """Whether a slice is worse by a margin that matters, given the slices already taken."""
    own, relative = expectation.lifts(np.flatnonzero(candidate.members()))
    return own >= NESTED_LIFT if any(_related(candidate, other) for other in taken) else relative >= LIFT


def _related(a: _Candidate, b: _Candidate) -> bool:
    """Whether two slices are ranges of the same columns, or one lies mostly within the other."""
    if a.table.features == b.table.features and any(feature.ordered for feature in a.table.features):
        return True
    first, second = a.members(), b.members()
    return bool(2 * (first & second).sum() > min(first.sum(), second.sum()))
