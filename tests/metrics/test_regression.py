import math

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from evalkit.metrics.regression import regression_metrics


def test_hand_worked():
    found = regression_metrics(np.array([2.0, 2.0, 5.0]), np.array([1.0, 2.0, 3.0]))
    expected = {"mse": 5 / 3, "rmse": math.sqrt(5 / 3), "mae": 1, "r2": -1.5, "bias": 1}
    assert {name: estimate.value for name, estimate in found.items()} == pytest.approx(expected)


@pytest.mark.parametrize("n", [12, 400])
def test_agrees_with_scikit_learn_and_scipy(n):
    rng = np.random.default_rng(n)
    target = rng.normal(100, 5, n)
    predicted = target + rng.normal(1, 2, n)
    found = regression_metrics(predicted, target)
    assert found["mse"].value == pytest.approx(metrics.mean_squared_error(target, predicted))
    assert found["mae"].value == pytest.approx(metrics.mean_absolute_error(target, predicted))
    assert found["r2"].value == pytest.approx(metrics.r2_score(target, predicted))
    # Student's interval, longer on the skewed side by the Cornish-Fisher term.
    error = predicted - target
    low, high = stats.ttest_1samp(error, 0).confidence_interval()
    lean = stats.moment(error, 3) / error.var() / (n - 1) * (2 * 1.96**2 + 1) / 6
    bounds = low + min(lean, 0), high + max(lean, 0)
    assert (found["bias"].low, found["bias"].high) == pytest.approx(bounds, abs=0.02 * (high - low))


def test_the_r2_interval_covers():
    rng = np.random.default_rng(0)
    covered = 0
    for _ in range(400):
        target = rng.normal(0, 1, 500)
        r2 = regression_metrics(target + rng.normal(0, 0.5, 500), target)["r2"]
        covered += r2.low <= 0.75 <= r2.high
    assert 365 <= covered <= 392


def test_r2_is_undefined_for_a_constant_target():
    assert math.isnan(regression_metrics(np.array([0.1, 0.2, 0.3]), np.full(3, 0.1))["r2"].value)
