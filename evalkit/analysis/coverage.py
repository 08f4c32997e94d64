"""How accurate the model is when it answers only where it is confident."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evalkit.analysis.base import Analysis, Columns, RowSet, Section, as_columns
from evalkit.analysis.context import Context
from evalkit.analysis.results import Results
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
    missed: Estimate | None = None  # with two classes, the share of all positives that are kept and wrong

    def reaches(self, goal: float) -> bool:
        """Where positives are rare, any cut is accurate, so it must let few enough of them through too."""
        return self.accuracy.low >= goal and (self.missed is None or self.missed.high <= 1 - goal)


@dataclass(frozen=True)
class Coverage:
    points: tuple[CoveragePoint, ...]  # by growing coverage, ending at 1
    goals: tuple[tuple[float, CoveragePoint], ...]  # an accuracy, and the widest cut that clearly reaches it


def coverage(
    confidence: np.ndarray,
    correct: np.ndarray,
    sampling: Sampling = INDEPENDENT,
    positives: np.ndarray | None = None,
) -> Coverage:
    """Accuracy among the most confident 1%, 2%, ... of (N,) rows. Rows of equal confidence stay together.

    `positives` marks the rows of the positive class, where there are two.

    >>> [point.accuracy.value for point in coverage(np.array([0.9, 0.6]), np.array([True, False])).points]
    [1.0, 0.5]
    """
    n = len(confidence)
    confidence = floats(confidence)
    cuts = np.unique(np.sort(confidence)[n * np.arange(100) // 100])
    levels = len(cuts) - cuts.searchsorted(confidence, "right")  # 0 for the most confident
    kept = sampling.totals(levels, len(cuts)).running()
    accuracies = sampling.estimates(sampling.totals(levels, len(cuts), correct).running(), kept)
    missed: list[Estimate] | list[None] = [None] * len(cuts)
    if positives is not None and positives.any():
        passed = sampling.totals(levels, len(cuts), positives & ~correct).running()
        missed = sampling.estimates(passed, sampling.totals(0 * levels, len(cuts), positives).running())
    shares = (kept.overall / kept.overall[-1]).tolist()
    points = tuple(map(CoveragePoint, cuts[::-1].tolist(), shares, accuracies, missed, strict=True))
    everything = points[-1]
    as_given = min(everything.accuracy.value, 1 - everything.missed.value if everything.missed else 1)
    widest = {goal: point for goal in GOALS if goal > as_given for point in points if point.reaches(goal)}
    return Coverage(points, tuple(widest.items()))


def _run(context: Context) -> Coverage | None:
    rows = context.rows
    if "confidence" not in rows.columns:
        return None
    positives = None if rows.positive is None else rows.target == rows.positive
    return coverage(rows.columns["confidence"], ~rows.wrong, rows.sampling, positives)


def _table(found: Coverage, _: Results) -> Columns:
    columns = as_columns(found.points, CoveragePoint)
    return {name: values for name, values in columns.items() if values[0] is not None}


def _row_sets(found: Coverage, context: Context) -> Iterator[RowSet]:
    confidence = context.rows.columns["confidence"]
    for i, (_, point) in enumerate(found.goals):
        rows = np.flatnonzero(confidence >= point.confidence)
        title, wrong = f"Confidence of at least {cut(point.confidence)}", int(context.rows.wrong[rows].sum())
        yield RowSet(f"goal-{i}", title, (), wrong, rows, kind="Confidence")


COVERAGE = Analysis(
    "coverage",
    _run,
    section=Section("scores", "Scores"),
    row_sets=_row_sets,
    tables={"coverage": _table},
)
