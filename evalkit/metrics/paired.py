"""Tests and 95% intervals for the change between two models scored on the same rows.

A change is always the new figure minus the base figure. docs/compare.md has the measured error rates.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import betainc, ndtr, stdtr

from evalkit.metrics.estimate import ALPHA, Estimate, TestedChange, Z
from evalkit.metrics.intervals import student
from evalkit.metrics.rates import averages

_ENUMERATED = 10  # differences whose 2 ** 10 patterns of signs are all tried
_DRAWS = (100, 500)  # resamples: the most for a small table, the fewest for a huge one
_WORK = 4_000_000  # counts resampled in all, within those limits
_BLOCK = 1 << 18  # counts resampled at a time


def mid_p(fixed: ArrayLike, broken: ArrayLike) -> np.ndarray:
    """McNemar's two-sided mid-p test on the rows that only one model gets right (Lancaster 1961).

    Elementwise. 1 where the counts are equal, both 0 included.
    """
    few, many = np.minimum(fixed, broken), np.maximum(fixed, broken)
    at_most = betainc(np.maximum(many, 1e-9), few + 1, 0.5)  # P(X <= few) for X ~ Binomial(few + many, 1/2)
    below = betainc(many + 1, np.maximum(few, 1e-9), 0.5) * (few > 0)
    return np.where(few == many, 1.0, np.minimum(at_most + below, 1.0))


def share_change(
    fixed: ArrayLike, broken: ArrayLike, n: ArrayLike, least_p: ArrayLike = 0
) -> tuple[np.ndarray, ...]:
    """(low, high, p) of the change in a share of `n` rows, elementwise. `n` must be positive.

    This is the score interval of Tango (1998), which keeps a width when no row changed. Where `mid_p` finds
    no difference it is stretched to reach 0, so that it never claims more than the test does.
    """
    fixed, broken, n = (np.asarray(count, float) for count in (fixed, broken, n))
    fixed, broken, n = np.broadcast_arrays(fixed, broken, n)
    low, mirrored = _tango_low(np.array([fixed, broken]), np.array([broken, fixed]), n)
    high = -mirrored
    p = np.maximum(mid_p(fixed, broken), least_p)
    unclear = p >= ALPHA
    low, high = np.where(unclear, np.minimum(low, 0), low), np.where(unclear, np.maximum(high, 0), high)
    return low, high, p


def _tango_low(fixed: np.ndarray, broken: np.ndarray, n: np.ndarray) -> np.ndarray:
    """The least change that the score test accepts, by bisection."""
    accepted = (fixed - broken) / n
    rejected = np.full_like(accepted, -1.0)
    for _ in range(40):
        change = (accepted + rejected) / 2
        b = (2 * n - fixed + broken) * change - fixed - broken
        root = np.sqrt(np.maximum(b**2 + 8 * n * broken * change * (1 - change), 0))
        breaking = (root - b) / (4 * n)  # the likeliest share of broken rows, given this change
        fits = (fixed - broken - n * change) ** 2 <= Z**2 * n * (2 * breaking + change * (1 - change))
        accepted, rejected = np.where(fits, change, accepted), np.where(fits, rejected, change)
    return accepted


def mean_change(differences: np.ndarray) -> TestedChange:
    """The mean of (N,) per-row differences, by the paired t-test. Without any spread, their signs decide."""
    n, value = len(differences), float(differences.mean())
    if not np.ptp(differences):
        return TestedChange(value, p=min(2.0 ** (1 - int(np.count_nonzero(differences))), 1.0))
    error = float(differences.std(ddof=1)) / math.sqrt(n)
    reach, p = float(student(n - 1)) * error, float(2 * stdtr(n - 1, -abs(value) / error))
    return despite_outliers(TestedChange(value, value - reach, value + reach, p), differences, np.ones(n))


def despite_outliers(change: TestedChange, totals: np.ndarray, sizes: np.ndarray) -> TestedChange:
    """A t-test's result, checked against each unit's total difference and weight.

    One wild row inflates the t-test's variance until nothing is significant. So where a few units hold
    the variance and it finds no change, the sign-flip test, which they cannot mask, has the last word.
    """
    wild = _has_outliers(totals - change.value * sizes)
    if change.p < ALPHA or not wild:
        return replace(change, has_outliers=wild)
    low, high = (_last_accepted(totals, sizes, change.value, end) for end in (change.low, change.high))
    return TestedChange(change.value, low, high, sign_flip_p(totals), wild)


def _has_outliers(values: np.ndarray) -> bool:
    """Whether the variance of (N,) values rests on a handful of them, among many more."""
    squares = np.square(values - values.mean())
    if not squares.any():
        return False
    shares = squares / squares.sum()
    return bool(1 / np.square(shares).sum() < min(_ENUMERATED, len(values) / 5))


def sign_flip_p(differences: np.ndarray) -> float:
    """Fisher's two-sided randomisation test: how often random signs give a sum as far from 0.

    The signs of the largest differences are enumerated, and the sum of the rest is taken to be normal.
    """
    count = min(_ENUMERATED, len(differences))
    sizes = np.partition(np.abs(differences), -count)
    signs = 1 - 2 * (np.arange(2**count)[:, None] >> np.arange(count) & 1)
    # The margin keeps rounding from excluding the observed signs themselves.
    shortfall = abs(differences.sum()) * (1 - 1e-12) - signs @ sizes[-count:]
    spread = float(np.linalg.norm(sizes[:-count]))
    as_far = ndtr(-shortfall / spread) if spread else shortfall <= 0
    return min(2 * float(as_far.mean()), 1.0)


def _last_accepted(totals: np.ndarray, sizes: np.ndarray, accepted: float, rejected: float) -> float:
    """By bisection, the furthest mean towards `rejected` that the sign-flip test accepts."""
    for _ in range(30):
        middle = (accepted + rejected) / 2
        if sign_flip_p(totals - middle * sizes) >= ALPHA:
            accepted = middle
        else:
            rejected = middle
    return rejected


def ratio_of_means(top: np.ndarray, bottom: np.ndarray) -> Estimate:
    """``mean(top) / mean(bottom)`` over (N,) rows, with the interval of Fieller (1954).

    It leaves out 0 exactly when the t-test of `top` is significant. There is none when `bottom` may average 0.
    """
    n, scale = len(top), float(bottom.mean())
    value = float(top.mean()) / scale if scale else math.nan
    if not scale or not np.ptp(top):
        return Estimate(value)
    spread = np.cov(top / scale, bottom / scale) * student(n - 1) ** 2 / n
    a, b, c = 1 - spread[1, 1], value - spread[0, 1], value**2 - spread[0, 0]
    if a <= 0 or b * b <= a * c:
        return Estimate(value)
    reach = math.sqrt(b * b - a * c)
    return Estimate(value, float((b - reach) / a), float((b + reach) / a))


def average_changes(
    target: np.ndarray,
    base: np.ndarray,
    new: np.ndarray,
    k: int,
    ignored: int | None = None,
    weights: np.ndarray | None = None,
) -> dict[str, Estimate]:
    """The change in each figure of `rates.averages`, from (N,) class positions in ``range(k)``.

    Rows are resampled, seeded, with both their predictions, and the interval is the change give or take
    the spread of those resamples. The order of the rows makes no difference.
    """
    triples, count, weight = _triples(target, base, new, k, weights)
    values = _changes(triples, (count * weight)[None], k, ignored)
    triples, count, weight = _padded(triples, count, weight, k)
    draws = int(np.clip(_WORK // len(count), *_DRAWS))
    step = max(_BLOCK // max(len(count), k), 1)
    rng = np.random.default_rng(0)
    blocks = [
        _changes(
            triples,
            rng.multinomial(round(count.sum()), count / count.sum(), min(step, draws - done)) * weight,
            k,
            ignored,
        )
        for done in range(0, draws, step)
    ]
    return {
        name: _around(float(value[0]), np.concatenate([block[name] for block in blocks]))
        for name, value in values.items()
    }


def _triples(
    target: np.ndarray, base: np.ndarray, new: np.ndarray, k: int, weights: np.ndarray | None
) -> tuple[np.ndarray, ...]:
    """The distinct (target, base, new) triples as (3, M), each as so many rows of one weight."""
    flat = np.ravel_multi_index((target, base, new), (k, k, k))
    keys, count = np.unique(flat, return_counts=True)
    weight = np.ones(len(keys))
    if weights is not None:
        places = keys.searchsorted(flat)
        total = np.bincount(places, weights)
        weight = np.bincount(places, weights**2) / total
        count = total / weight
    return np.array(np.unravel_index(keys, (k, k, k))), count, weight


def _padded(triples: np.ndarray, count: np.ndarray, weight: np.ndarray, k: int) -> tuple[np.ndarray, ...]:
    """Add one fixed and one broken row, shared among the classes, as Bonett and Price (2012) do for a share.

    Otherwise few changed rows, or none, would pass for certainty.
    """
    true = np.unique(triples[0])
    other = np.roll(true, 1) if len(true) > 1 else (true + 1) % k
    added = np.hstack([[true, other, true], [true, true, other]])
    usual = np.bincount(triples[0], count * weight)[true] / np.bincount(triples[0], count)[true]
    counts = np.concatenate([count, np.full(2 * len(true), 1 / len(true))])
    return np.hstack([triples, added]), counts, np.concatenate([weight, usual, usual])


def _changes(triples: np.ndarray, counts: np.ndarray, k: int, ignored: int | None) -> dict[str, np.ndarray]:
    """Each average's change, for every row of the (draws, M) `counts` of the triples."""
    true = triples[0]
    support = _totals(true, counts, k)
    before, after = (
        averages(
            _totals(true, counts * (predicted == true), k), support, _totals(predicted, counts, k), ignored
        )
        for predicted in triples[1:]
    )
    return {name: after[name] - before[name] for name in before}


def _totals(classes: np.ndarray, counts: np.ndarray, k: int) -> np.ndarray:
    """(draws, M) counts, added up by class into (draws, k)."""
    keys = classes + k * np.arange(len(counts))[:, None]
    return np.bincount(keys.ravel(), counts.ravel(), len(counts) * k).reshape(-1, k)


def _around(value: float, resampled: np.ndarray) -> Estimate:
    defined = resampled[~np.isnan(resampled)]
    if len(defined) < 0.9 * len(resampled) or not np.ptp(defined):
        return Estimate(value)
    reach = float(student(len(defined) - 1) * defined.std(ddof=1))
    return Estimate(value, value - reach, value + reach)
