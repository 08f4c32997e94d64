"""95% confidence intervals."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import gammaincc, stdtr

from evalkit.metrics.estimate import ALPHA, Estimate, Z

# log(t / Z) as a polynomial in 1 / freedom, fitted by least squares to SciPy's values and right to eight digits.
# Loading SciPy for this one function would double the time of a small report.
LOG_STUDENT = (
    -0.00872684,
    0.0234948739,
    0.024632016,
    -0.1546741563,
    0.1755609662,
    -0.0100871775,
    -0.0045475971,
    -0.2481121533,
    0.153755322,
    0.7075029781,
    1.2103661021,
    0,
)


def ratio(top: np.ndarray | float, bottom: np.ndarray | float, undefined: float = np.nan) -> np.ndarray:
    """`top / bottom`, and `undefined` where `bottom` is 0."""
    out = np.full(np.broadcast(top, bottom).shape, undefined)
    return np.divide(top, bottom, out=out, where=bottom != 0)


def wilson(share: ArrayLike, n: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Bounds for a proportion seen in `n` trials (Wilson 1927). NaN where `n` is 0."""
    share, n = np.asarray(share, float), np.asarray(n, float)
    with np.errstate(divide="ignore", invalid="ignore"):
        centre = (share + Z**2 / (2 * n)) / (1 + Z**2 / n)
        reach = Z * np.sqrt(share * (1 - share) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    return np.clip(centre - reach, 0, share), np.clip(centre + reach, share, 1)


def with_wilson(estimate: Estimate, trials: float) -> Estimate:
    """An estimate from 0 to 1, stretched to hold Wilson's interval for that many trials."""
    low, high = wilson(estimate.value, trials)
    return Estimate(estimate.value, float(np.fmin(estimate.low, low)), float(np.fmax(estimate.high, high)))


def student(freedom: ArrayLike) -> np.ndarray:
    """The 97.5% point of Student's t, elementwise, from one degree of freedom up."""
    return Z * np.exp(np.polyval(LOG_STUDENT, 1 / np.asarray(freedom, float)))


@dataclass(frozen=True)
class Spread:
    """How a figure would vary from one test set to another. Its fields may hold an array of figures each."""

    variance: np.ndarray
    freedom: np.ndarray  # of that variance
    skew: np.ndarray  # the third moment over the second, in the figure's units

    @classmethod
    def of_moments(cls, second: ArrayLike, third: ArrayLike, fourth: ArrayLike, units: ArrayLike) -> Spread:
        """From the sums of powers of what each of these many effective `units` adds to the figure.

        Where a few units hold the variance, they set its degrees of freedom (Satterthwaite 1946).
        """
        second, third, fourth, units = (np.asarray(one, float) for one in (second, third, fourth, units))
        noise = np.maximum(fourth - ratio(second**2, units, 0.0), 0)
        freedom = np.minimum(units - 1, ratio(2 * second**2, noise, np.inf))
        return cls(second * (1 - ratio(1, units, 1.0)), np.maximum(freedom, 1), ratio(third, second, 0.0))

    @classmethod
    def of_shifts(cls, shifts: np.ndarray, sizes: np.ndarray | None = None) -> Spread:
        """The jackknife: from how far the figure falls when each unit, along the first axis, is left out."""
        units = len(shifts) if sizes is None else effective_size(sizes)
        scale = np.abs(shifts).max(axis=0)  # keeps fourth powers within range
        shifts = shifts / np.where(scale > 0, scale, 1)
        squares = shifts * shifts
        third, fourth = (np.einsum("i...,i...->...", squares, other) for other in (shifts, squares))
        spread = cls.of_moments(squares.sum(axis=0), third, fourth, units)
        return cls(spread.variance * scale**2, spread.freedom, spread.skew * scale)

    @classmethod
    def of_residuals(cls, residuals: np.ndarray, sizes: np.ndarray | None = None) -> Spread:
        """The same for a mean, from each unit's total of deviations from it, and its weight."""
        if sizes is None:
            return cls.of_shifts(residuals / max(len(residuals) - 1, 1))
        total = sizes.sum(axis=0)
        rest = total - sizes
        return cls.of_shifts(ratio(residuals, rest * (rest > 1e-12 * total), 0.0), sizes)

    @property
    def reach(self) -> np.ndarray:
        return student(self.freedom) * np.sqrt(self.variance)

    @property
    def as_normal(self) -> np.ndarray:
        """The known variance that would give an interval as wide."""
        return (self.reach / Z) ** 2

    def around(self, value: float, bounds: tuple[float, float] = (-math.inf, math.inf)) -> Estimate:
        """Student's interval, longer on the skewed side by the Cornish-Fisher term. None without variance.

        A sample that lacks the rare large values hides its skew. So near a bound, at least the skew of a gamma
        distribution is assumed.
        """
        if not self.variance > 0:
            return Estimate(value)
        reach, variance = float(self.reach), float(self.variance)
        above, below = (1 / max(room, reach / 2) for room in (value - bounds[0], bounds[1] - value))
        leans = np.array([0, self.skew, 2 * variance * (above - below)]) * (2 * Z**2 + 1) / 6
        low, high = value - reach + float(leans.min()), value + reach + float(leans.max())
        return Estimate(value, max(low, bounds[0]), min(high, bounds[1]))

    def p_value(self, value: ArrayLike) -> np.ndarray:
        """Two-sided, of the figure's being 0. Without any variance, 0 unless the figure is."""
        size = np.abs(np.asarray(value, float))
        return np.where(size > 0, 2 * stdtr(self.freedom, -ratio(size, np.sqrt(self.variance), np.inf)), 1.0)


def effective_size(weights: np.ndarray) -> np.ndarray:
    """Kish's (Σw)² / Σw² along the first axis."""
    return ratio(weights.sum(axis=0, dtype=float) ** 2, np.square(weights, dtype=float).sum(axis=0), 0.0)


def exceeds(share: np.ndarray, trials: np.ndarray, rate: float, tests: float) -> np.ndarray:
    """Whether each share of so many trials is too high for a `rate`, as one of that many `tests`.

    The bound on the tail (Hoeffding 1963) holds with or without replacement, and at any size.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        above = np.where(share > 0, share * np.log(share / rate), 0)
        below = np.where(share < 1, (1 - share) * np.log((1 - share) / (1 - rate)), 0)
        return (share > rate) & (trials * (above + below) > math.log(tests / ALPHA))


def log_tail(excess: ArrayLike, variance: ArrayLike, jump: ArrayLike, step: float) -> np.ndarray:
    """The log chance that a sum with this variance exceeds its mean by `excess` or more.

    The sum is taken as a Poisson count of jumps, which is more skewed than the real one (Bennett 1962),
    where a normal tail would be far too light for small slices. The Poisson tail is Barndorff-Nielsen's
    r* with a continuity correction of half a `step`, and the normal tail of r* is bounded by Mills' ratio.
    """
    with np.errstate(all="ignore"):
        mean = np.asarray(variance) / np.asarray(jump) ** 2
        over = (np.asarray(excess) - step / 2) / jump
        tilt = np.log1p(over / mean)
        root = np.sqrt(2 * ((mean + over) * tilt - over))
        z = root + np.log(over / np.sqrt(mean) / root) / root
        return np.where((over > 0) & (mean > 1e-9) & (z > 1), -z * z / 2 - np.log(z * math.sqrt(math.tau)), 0)


def log_gamma_tail(excess: float, variance: float, jump: float) -> float:
    """The same for a gamma distribution of that variance and skew, whose tail is heavier still."""
    scale = jump / 2
    shape = variance / scale**2
    return math.log(max(gammaincc(shape, max(shape + excess / scale, 0)), 1e-300))
