import numpy as np
import pandas as pd
import pytest

from evalkit import evaluate
from evalkit.analysis.calibration import coverage


def test_coverage_keeps_equal_confidences_together():
    points = coverage(np.array([0.9, 0.9, 0.6, 0.5]), np.array([True, False, True, False])).points
    assert [(p.confidence, p.coverage, p.accuracy.value) for p in points] == [
        (0.9, 0.5, 0.5),
        (0.6, 0.75, 2 / 3),
        (0.5, 1, 0.5),
    ]


def test_a_goal_needs_the_whole_interval_above_it():
    confidence = np.repeat([0.99, 0.6], 100)
    goals = dict(coverage(confidence, np.arange(200) < 140).goals)
    assert {goal: point.coverage for goal, point in goals.items()} == {0.8: 0.5, 0.9: 0.5, 0.95: 0.5}


def test_the_temperature_comes_from_validation_rows_alone():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (6000, 4))
    target = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    split = np.repeat(["val", "test"], 3000)
    frame = pd.DataFrame(
        {"split": split, "target": target, "logits": list(logits * np.where(split == "val", 3, 1)[:, None])}
    )
    calibration = evaluate(frame).results.calibration
    assert calibration.temperature.value == pytest.approx(3, rel=0.1)
    assert calibration.temperature.ece > 5 * calibration.ece
    assert evaluate(frame, split="val").results.calibration.temperature is None
