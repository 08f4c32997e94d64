import math

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn import metrics

from evalkit.metrics.estimate import Z, holm
from evalkit.metrics.paired import (
    average_changes,
    mean_change,
    mid_p,
    ratio_of_means,
    share_change,
    sign_flip_p,
)

FIXED, BROKEN = np.mgrid[:120, :120].reshape(2, -1)


def test_mid_p_by_hand():
    # Of 32 equally likely ways, 0 broken has 1 and 1 broken has 5, which count half.
    assert mid_p(4, 1) == pytest.approx(2 * (1 + 5 / 2) / 32)
    assert mid_p(0, 0) == mid_p(7, 7) == 1
    assert f"{mid_p(479, 270):.3g}" == "1.57e-14"


@pytest.mark.parametrize("offset", [0, 3_000_000])
def test_mid_p_agrees_with_the_binomial(offset):
    fixed, broken = FIXED + offset, BROKEN + offset
    binomial, few = stats.binom(fixed + broken, 0.5), np.minimum(fixed, broken)
    assert mid_p(fixed, broken) == pytest.approx(2 * binomial.cdf(few) - binomial.pmf(few), rel=1e-7)


@pytest.mark.parametrize("n", [30, 200, 2000])
@pytest.mark.parametrize("discordant", [0.01, 0.08, 0.3])
def test_equally_good_models_differ_about_one_time_in_twenty_at_most(n, discordant):
    counts = np.random.default_rng(0).multinomial(n, [discordant / 2, discordant / 2, 1 - discordant], 40_000)
    assert np.mean(mid_p(counts[:, 0], counts[:, 1]) < 0.05) < 0.054


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
    assert holm([0.6, 0.7]).tolist() == [1, 1]
    assert len(holm([])) == 0


@pytest.mark.parametrize(("fixed", "broken", "n"), [(479, 270, 10_000), (7, 1, 21), (2, 12, 50)])
def test_share_bounds_are_where_the_score_test_rejects(fixed, broken, n):
    def score(change):
        def surprise(q):
            return -stats.multinomial.logpmf(
                [fixed, broken, n - fixed - broken], n, [q + change, q, 1 - 2 * q - change]
            )

        bounds = max(0, -change), (1 - change) / 2
        q = optimize.minimize_scalar(surprise, bounds=bounds, options={"xatol": 1e-10}).x
        return (fixed - broken - n * change) / math.sqrt(n * (2 * q + change * (1 - change)))

    low, high, _ = share_change(fixed, broken, n)
    assert [score(float(low)), score(float(high))] == pytest.approx([Z, -Z], abs=1e-4)


def test_no_changed_row_still_leaves_doubt():
    assert share_change(0, 0, 100) == pytest.approx([-(Z**2) / (100 + Z**2), Z**2 / (100 + Z**2), 1])


@pytest.mark.parametrize("unchanged", [0, 5, 10**7])
def test_interval_leaves_out_zero_exactly_when_the_test_is_significant(unchanged):
    n = np.maximum(FIXED + BROKEN + unchanged, 1)
    value, (low, high, _) = (FIXED - BROKEN) / n, share_change(FIXED, BROKEN, n)
    assert ((low > 0) | (high < 0)).tolist() == (mid_p(FIXED, BROKEN) < 0.05).tolist()
    assert ((low >= -1) & (low <= value) & (value <= high) & (high <= 1) & (low < high)).all()


def test_the_t_test_agrees_with_scipy_and_survives_no_spread():
    differences = np.random.default_rng(0).normal(0.3, 1, 40)
    assert mean_change(differences).p == pytest.approx(stats.ttest_1samp(differences, 0).pvalue)
    assert [mean_change(np.zeros(9)).p, mean_change(np.ones(1)).p, mean_change(np.ones(4)).p] == [1, 1, 1 / 8]


def test_equally_good_regressions_with_heavy_tails_differ_about_one_time_in_twenty_at_most():
    common, base, new = np.random.default_rng(0).standard_t(5, (3, 5000, 100))
    assert np.mean([mean_change(row).p < 0.05 for row in (common + new) ** 2 - (common + base) ** 2]) < 0.056


def test_ratio_bounds_are_where_the_t_test_rejects():
    rng = np.random.default_rng(0)
    bottom = rng.exponential(size=50)
    top = 0.4 * bottom + rng.normal(size=50)
    ratio = ratio_of_means(top, bottom)
    assert ratio.value == pytest.approx(top.mean() / bottom.mean())
    for bound in (ratio.low, ratio.high):
        assert stats.ttest_1samp(top - bound * bottom, 0).pvalue == pytest.approx(0.05)
    assert math.isnan(ratio_of_means(top, bottom - bottom.mean() + 0.01).low)


def guesses(n=600, k=4):
    rng = np.random.default_rng(1)
    target = rng.integers(k, size=n)
    base = np.where(rng.random(n) < 0.7, target, rng.integers(k, size=n))
    return target, base, np.where(rng.random(n) < 0.7, base, np.where(rng.random(n) < 0.85, target, 0))


def test_average_changes_agree_with_scikit_learn_on_resampled_rows():
    target, base, new = guesses()

    def change(rows):
        before, after = (metrics.f1_score(target[rows], said[rows], average="macro") for said in (base, new))
        return after - before

    found = average_changes(target, base, new, 4)["macro_f1"]
    spread = np.std([change(rows) for rows in np.random.default_rng(0).integers(600, size=(200, 600))])
    assert found.value == pytest.approx(change(slice(None)))
    assert (found.high - found.low) / 2 == pytest.approx(Z * spread, rel=0.15)


def test_average_changes_ignore_row_order():
    target, base, new = guesses()
    assert average_changes(target, base, new, 4) == average_changes(target[::-1], base[::-1], new[::-1], 4)


def test_identical_predictions_get_intervals_with_a_width():
    target, base, _ = guesses()
    for change in average_changes(target, base, base, 4).values():
        assert change.low < change.value == 0 < change.high < 0.01


@pytest.mark.parametrize(("n", "tolerance"), [(9, 1e-9), (40, 0.02)])
def test_sign_flips_agree_with_scipy(n, tolerance):
    differences = np.random.default_rng(n).standard_t(2, n) + 0.5
    expected = stats.permutation_test([differences], np.mean, permutation_type="samples", rng=0).pvalue
    assert sign_flip_p(differences) == pytest.approx(expected, abs=tolerance)
