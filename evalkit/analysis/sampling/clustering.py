"""Whether errors cluster within the values of a column whose header does not say what it holds."""

import math

import numpy as np

from evalkit.analysis.sampling.columns import MANY
from evalkit.metrics.excess import excess_over
from evalkit.metrics.groups import Groups
from evalkit.metrics.intervals import effective_size

WORST = 3  # values left out, since a few bad ones are weak slices
CLEAR = 3  # standard errors; leaving out the worst values makes it about four
LEAST_EFFECT = 0.25  # added to the variance
FEWEST_EFFECTIVE = 10  # values; where a few hold most rows, the column is an attribute


def errors_cluster(codes: np.ndarray, score: np.ndarray, strata: np.ndarray, known: Groups | None) -> bool:
    """Whether rows with the same code have more alike scores than their strata and the `known` groups explain.

    All three are (N,), and codes are in the order of the column's values.
    """
    sizes = np.bincount(codes)
    if np.count_nonzero(sizes > 1) < MANY or effective_size(sizes) < FEWEST_EFFECTIVE:
        return False
    standing = np.bincount(codes, excess_over(score, strata)) / np.sqrt(np.maximum(sizes, 1))
    kept = ~np.isin(codes, np.argsort(standing)[-WORST:])
    codes, excess = codes[kept], excess_over(score[kept], strata[kept])

    # What is taken to be independent: each row, or each known group's rows that have one code.
    owners, totals, counts = codes, excess, np.ones(len(codes))
    if known is not None:
        keys, parts = np.unique(codes * known.width + known.units[kept], return_inverse=True)
        owners, totals, counts = keys // known.width, np.bincount(parts, excess), np.bincount(parts, counts)
    variances = counts * (1 + (counts - 1) * (known.correlation if known else 0))
    variances *= (totals @ totals) / variances.sum()
    if not variances.any():
        return False

    used = np.flatnonzero(np.bincount(owners))
    total, squares, variance, fourth = (
        np.bincount(owners, values)[used] for values in (totals, totals**2, variances, variances**2)
    )
    alike = float(((total**2 - squares) / variance).sum())  # 0 on average, for independent parts
    noise = math.sqrt(max(2 * (1 - fourth / variance**2).sum(), 1))
    # Where neighbouring values are alike too, as with age, errors follow a trend, which is for the slice search.
    scaled = total / np.sqrt(variance)
    is_trend = scaled[1:] @ scaled[:-1] > alike / 2
    return alike > max(CLEAR * noise, LEAST_EFFECT * len(used)) and not is_trend
