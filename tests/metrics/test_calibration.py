import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from evalkit.analysis.calibration import calibration
from evalkit.metrics.calibration import Reliability, fit_temperature


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("confidence", "ece"), [([0.92, 1.0], 0.46), ([0.6, 0.65], 0.525)])
def test_full_confidence_and_bin_edges(confidence, ece, dtype):
    assert Reliability.of(np.array(confidence, dtype), np.array([True, False]), 10).ece == pytest.approx(ece)


def test_ece_agrees_with_a_plain_loop():
    rng = np.random.default_rng(0)
    confidence, correct = rng.random(500), rng.random(500) < 0.7
    bins = [(confidence > i / 15) & (confidence <= (i + 1) / 15) for i in range(15)]
    expected = sum(rows.mean() * abs(correct[rows].mean() - confidence[rows].mean()) for rows in bins)
    assert Reliability.of(confidence, correct, 15).ece == pytest.approx(expected)


def test_a_calibrated_model_seldom_exceeds_the_noise():
    rng = np.random.default_rng(1)
    alarms = 0
    for _ in range(300):
        confidence = rng.beta(5, 1, 300)
        alarms += calibration(confidence, rng.random(300) < confidence).miscalibrated
    assert 3 <= alarms <= 24


@pytest.mark.parametrize("heat", [0.2, 1.0, 6.0])
def test_temperature_agrees_with_scipy(heat):
    rng = np.random.default_rng(2)
    logits = rng.normal(0, 2, (2000, 5))
    target = (softmax(logits, 1).cumsum(1) < rng.random((2000, 1))).sum(1)
    loss = lambda t: -log_softmax(logits * heat / t, 1)[np.arange(2000), target].mean()  # noqa: E731
    best = minimize_scalar(loss, bounds=(0.05, 20), method="bounded").x
    assert fit_temperature((logits * heat).astype(np.float32), target) == pytest.approx(best, rel=1e-3)
    assert best == pytest.approx(heat, rel=0.1)


def test_no_temperature_without_errors_or_without_signal():
    logits = np.array([[2.0, 0.0], [0.0, 1.0]])
    assert fit_temperature(logits, np.array([0, 1])) is None
    assert fit_temperature(logits, np.array([1, 0])) is None


def test_masked_logits_do_not_move_the_temperature():
    rng = np.random.default_rng(3)
    logits = rng.normal(0, 2, (300, 3))
    target = (logits + rng.gumbel(size=(300, 3))).argmax(1)
    masked = np.column_stack([logits, np.full(300, -np.inf)])
    assert fit_temperature(masked, target) == pytest.approx(fit_temperature(logits, target))
