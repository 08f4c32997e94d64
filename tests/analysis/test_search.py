from functools import reduce

import numpy as np
import pytest
from scipy.stats import hypergeom, poisson

from evalkit.analysis.slices.search import Expectation
from evalkit.metrics.intervals import log_tail


@pytest.mark.parametrize(("mean", "count"), [(0.01, 3), (0.1, 4), (1, 9), (16, 40), (1000, 1150)])
def test_the_tail_is_poisson_s_or_just_over(mean, count):
    assert 1 <= np.exp(log_tail(count - mean, mean, 1, 1)) / poisson.sf(count - 1, mean) < 1.1


def test_no_excess_or_no_variance_is_no_evidence():
    assert log_tail([-3, 0, 0.4, 5], [1, 1, 1, 0], 1, 1).tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize("seed", range(20))
def test_small_p_values_are_no_smaller_than_the_exact_ones(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(20, 600, rng.integers(1, 6))
    strata = np.repeat(np.arange(len(sizes)), sizes)
    inside = rng.random(len(strata)) < rng.uniform(0.05, 0.6, len(sizes))[strata]
    wrong = rng.random(len(strata)) < rng.uniform(0, 0.6, len(sizes))[strata] + 0.3 * inside
    laws = [
        hypergeom.pmf(np.arange(size + 1), size, wrong[strata == k].sum(), inside[strata == k].sum())
        for k, size in enumerate(sizes)
    ]
    exact = np.log(reduce(np.convolve, laws)[wrong[inside].sum() :].sum())
    ours = Expectation(wrong.astype(float), strata).log_p(np.flatnonzero(inside))
    assert exact <= ours <= 0.6 * exact + 1
