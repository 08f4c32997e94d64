"""The metrics of classes that are in order."""

import math

import numpy as np

from evalkit.metrics.estimate import Estimate
from evalkit.metrics.influence import Linearised, linearised_metric
from evalkit.metrics.metric import Metric
from evalkit.metrics.rows import RowTable


def graded(rows: RowTable) -> tuple[np.ndarray, np.ndarray]:
    """(N,) true and predicted grades. No answer is as wrong as can be: it counts as the farthest grade."""
    assert rows.grades is not None
    grades = np.array(rows.grades)
    true, low, high = grades[rows.target], grades.min(), grades.max()
    farthest = np.where(true - low > high - true, low, high)
    return true, np.where(
        rows.predicted == rows.no_answer, farthest, grades.take(rows.predicted, mode="clip")
    )


def step(grades: tuple[float, ...]) -> float:
    """The smallest distance between two grades."""
    return float(np.diff(np.sort(grades)).astype(float).min(initial=math.inf))


def distances(rows: RowTable) -> np.ndarray:
    true, predicted = rows.cached(graded)
    return np.abs(predicted - true)


def is_near(rows: RowTable) -> np.ndarray:
    assert rows.grades is not None
    return (distances(rows) <= step(rows.grades) * (1 + 1e-9)) & (rows.predicted != rows.no_answer)


def _quadratic_kappa(rows: RowTable) -> Linearised | None:
    """One minus the squared distance, over what it would be if truth and prediction were unrelated (Cohen 1968)."""
    if rows.grades is None:
        return None
    average = rows.sampling.average
    true, predicted = rows.cached(graded)
    observed = (predicted - true) ** 2

    def against_all(own: np.ndarray, other: np.ndarray) -> np.ndarray:
        """The mean squared distance from each of `own` to every one of `other`."""
        return (own - average(other)) ** 2 + average((other - average(other)) ** 2)

    by_chance = against_all(true, predicted) + against_all(predicted, true)
    expected = average(by_chance) / 2
    if not expected > 1e-12 * step(rows.grades) ** 2:
        return Linearised(math.nan, observed)
    share = average(observed) / expected
    influence = (share * (by_chance - expected) - observed) / expected
    return Linearised(1 - share, influence)


ORDINAL_METRICS: tuple[Metric[Estimate], ...] = (
    linearised_metric(
        "quadratic_kappa",
        "Quadratic kappa",
        "Agreement beyond chance, where a miss counts by its squared distance: 1 is perfect.",
        _quadratic_kappa,
        better="higher",
        bounds=(-1, 1),
        is_share=False,
    ),
    Metric(
        "within_one",
        "Within one",
        "The share of rows that are right or one grade off.",
        better="higher",
        compute=lambda rows: None if rows.grades is None else rows.sampling.proportion(is_near(rows)),
        paired=lambda pair: pair.change(is_near),
    ),
    Metric(
        "mae",
        "MAE",
        "The average distance from the true value.",
        better="lower",
        bounds=(0, math.inf),
        is_share=False,
        compute=lambda rows: None if rows.grades is None else rows.sampling.mean(distances(rows), floor=0),
        paired=lambda pair: pair.change(distances, floor=0),
    ),
)
