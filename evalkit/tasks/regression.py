"""Predicting a number for each row."""

import numpy as np

from evalkit.analysis.regression import FIT, LARGEST_ERRORS
from evalkit.analysis.sampling.per_group import pool_values
from evalkit.analysis.settings import Settings
from evalkit.analysis.slices import value_strata
from evalkit.formatting import precise
from evalkit.metrics.regression import MSE, REGRESSION_METRICS, regression_rows, target_deviation
from evalkit.metrics.rows import RowTable
from evalkit.runs.run import Run
from evalkit.tasks.common import COMMON_ANALYSES
from evalkit.tasks.task import Direction, Task, Wording


def _rows(run: Run, _: Settings) -> RowTable:
    assert run.rows.predicted is not None
    return regression_rows(run.rows.predicted, run.rows.target)


def _same_truth(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """The same value may have passed through float32, or through text."""
    return np.isclose(ours, theirs, rtol=2e-7, atol=1e-5 * ours.std())


REGRESSION = Task(
    name="regression",
    labels="regression",
    rows=_rows,
    pool=pool_values,
    metrics=REGRESSION_METRICS,
    headline=lambda rows: ("rmse", "mae", "mse", "r2", "bias"),
    tested=MSE,
    level_metrics=lambda rows: ("rmse", "mae", "bias"),
    error=MSE,
    baseline=lambda rows: (target_deviation(rows), None),
    analyses=(FIT, LARGEST_ERRORS, *COMMON_ANALYSES),
    strata=value_strata,
    same_truth=_same_truth,
    conflict_gap=lambda target: float(target.std()) / 10,
    format_label=lambda value, classes, error: precise(value, error),
    orders=("error", "over", "under"),
    most_listed=10_000,
    most_shown=200,
    wording=Wording(
        summary="regression",
        description="regression",
        label="value",
        strata="true values",
        stratum="the true value",
        all_errors="All rows",
        figure="error",
        error="an RMSE",
        error_share="Share of squared error",
        baseline="gives an RMSE of",
        test="the paired t-test on squared errors",
        fixed=Direction(
            "Closer",
            "closer to the truth",
            "Rows whose error shrank.",
            "Where it got better",
            "The rows whose error shrank most.",
        ),
        broken=Direction(
            "Further",
            "further from it",
            "Rows whose error grew.",
            "Where it got worse",
            "The rows whose error grew most.",
        ),
    ),
)
