"""How accurate the model is when it answers only where it is confident."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evalkit.analysis.base import Analysis, RowSet, Section, as_columns
from evalkit.analysis.context import Context
from evalkit.formatting import cut
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.sampling import INDEPENDENT, Sampling
from evalkit.metrics.scores import floats

GOALS = (0.8, 0.9, 0.95, 0.99, 0.999)


@dataclass(frozen=True)
class CoveragePoint:
    """What is left when only predictions at least this confident are kept."""

    confidence: float
    coverage: float
    accuracy: Estimate


@dataclass(frozen=True)
class Coverage:
    points: tuple[CoveragePoint, ...]  # by growing coverage, ending at 1
    goals: tuple[tuple[float, CoveragePoint], ...]  # an accuracy, and the widest cut that clearly reaches it


def coverage(confidence: np.ndarray, correct: np.ndarray, sampling: Sampling = INDEPENDENT) -> Coverage:
    """Accuracy among the most confident 1%, 2%, ... of (N,) rows. Rows of equal confidence stay together.

    >>> [point.accuracy.value for point in coverage(np.array([0.9, 0.6]), np.array([True, False])).points]
    [1.0, 0.5]
    """
    n = len(confidence)
    confidence = floats(confidence)
    every, wrong = np.sort(confidence), np.sort(confidence[~correct])
    cuts = np.unique(every[n * np.arange(100) // 100])[::-1]
    kept, mistakes = n - every.searchsorted(cuts), len(wrong) - wrong.searchsorted(cuts)
    points = tuple(
        CoveragePoint(least, size / n, sampling.share(size - errors, size))
        for least, size, errors in zip(cuts.tolist(), kept.tolist(), mistakes.tolist(), strict=True)
    )
    goals = [goal for goal in GOALS if goal > points[-1].accuracy.value]
    widest = {goal: point for goal in goals for point in points if point.accuracy.low >= goal}
    return Coverage(points, tuple(widest.items()))


def _run(context: Context) -> Coverage | None:
    rows = context.rows
    return (
        coverage(rows.columns["confidence"], ~rows.wrong, rows.sampling)
        if "confidence" in rows.columns
        else None
    )


def _row_sets(found: Coverage, context: Context) -> Iterator[RowSet]:
    confidence = context.rows.columns["confidence"]
    for i, (_, point) in enumerate(found.goals):
        shown = context.shown[confidence[context.shown] >= point.confidence]
        total = int(np.count_nonzero(confidence[context.rows.wrong] >= point.confidence))
        title = f"Mistakes with confidence of at least {cut(point.confidence)}"
        yield RowSet(
            f"goal-{i}", title, shown.tolist(), total, np.flatnonzero(confidence >= point.confidence)
        )


COVERAGE = Analysis(
    "coverage",
    _run,
    section=Section("scores", "Scores"),
    row_sets=_row_sets,
    tables={"coverage": lambda found, _: as_columns(found.points, CoveragePoint)},
)
