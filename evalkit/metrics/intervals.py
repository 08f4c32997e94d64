"""95% confidence intervals."""

import math

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import stdtrit

from evalkit.metrics.estimate import Estimate, Z


def wilson(share: ArrayLike, n: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Bounds for a proportion seen in `n` trials (Wilson 1927). NaN where `n` is 0."""
    share, n = np.asarray(share, float), np.asarray(n, float)
    with np.errstate(divide="ignore", invalid="ignore"):
        centre = (share + Z**2 / (2 * n)) / (1 + Z**2 / n)
        reach = Z * np.sqrt(share * (1 - share) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    return np.clip(centre - reach, 0, share), np.clip(centre + reach, share, 1)


def proportion(successes: float, n: float) -> Estimate:
    """`successes / n` with its Wilson interval."""
    share = successes / n if n else math.nan
    low, high = wilson(share, n)
    return Estimate(float(share), float(low), float(high))


def mean(values: np.ndarray, floor: float = -math.inf) -> Estimate:
    """The mean of per-row values, give or take its standard error. `floor` is the least it could be."""
    centre = float(values.mean(dtype=np.float64))
    if len(values) < 2:
        return Estimate(centre)
    reach = student(len(values) - 1) * float(values.std(ddof=1, dtype=np.float64)) / math.sqrt(len(values))
    return Estimate(centre, max(centre - reach, floor), centre + reach) if reach else Estimate(centre)


def student(freedom: int) -> float:
    """The 97.5% point of Student's t."""
    if freedom > 200:  # one term of the expansion is right to four digits, and saves loading SciPy
        return Z + (Z**3 + Z) / (4 * freedom)
    return float(stdtrit(freedom, 0.975))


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
