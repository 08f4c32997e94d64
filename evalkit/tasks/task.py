"""A task as one value: all that differs between classifying and, say, predicting a number."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from evalkit.analysis.base import Analysis
from evalkit.analysis.sampling.design import Design
from evalkit.analysis.sampling.per_group import Pool
from evalkit.analysis.settings import Settings
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.metric import Metric
from evalkit.metrics.rows import RowTable
from evalkit.metrics.thresholds import ThresholdChoice, ThresholdRule
from evalkit.runs.run import LabelKind, Run


@dataclass(frozen=True)
class Direction:
    """How a comparison speaks of the rows that got better, or of those that got worse."""

    label: str  # on a tile and in the menu
    counted: str  # follows a count of rows
    meaning: str
    heading: str  # of their gallery
    lead: str


@dataclass(frozen=True)
class Wording:
    """The phrases that outputs fill in. `{classes}` stands for a count such as "10 classes"."""

    summary: str  # in a byline
    description: str  # in the card
    label: str  # what one truth is
    strata: str  # what `Task.strata` goes by
    stratum: str
    all_errors: str  # the gallery's title
    figure: str  # the number under a picture
    error: str  # `Task.error` in a sentence
    error_share: str
    baseline: str  # follows "Always answering the mean", and comes before a figure
    test: str  # behind a comparison's verdict
    fixed: Direction
    broken: Direction
    constant: str = "the mean"  # the baseline's answer, where that is not a class


@dataclass(frozen=True, kw_only=True)
class Task:
    """Outputs loop over these parts, and so name no task themselves."""

    name: str
    labels: LabelKind  # how a run's truths and predictions are read
    rows: Callable[[Run, Settings], RowTable]
    wording: Wording
    pool: Pool | None = None  # for --per-group
    choose_threshold: Callable[[Run, RowTable, Design, ThresholdRule], tuple[Run, ThresholdChoice]] | None = (
        None
    )

    metrics: tuple[Metric[Estimate], ...]
    class_metrics: tuple[Metric[list[Estimate]], ...] = ()
    headline: Callable[[RowTable], tuple[str, ...]]  # the first six that a run has lead every output
    card_metrics: tuple[str, ...] = ()  # follow the headline in the card
    tested: Metric[Estimate]  # decides a comparison, so its `paired` must give a `TestedChange`
    also_tested: tuple[Metric[Estimate], ...] = ()  # count too, where they differ from `tested`
    level_metrics: Callable[[RowTable], tuple[str, ...]] = lambda _: ()  # for each level of --by
    error: Metric[Estimate]  # the mean loss, by which slices are measured
    baseline: Callable[[RowTable], tuple[float, int | None]]  # the best constant's figure, and its class

    analyses: tuple[Analysis, ...]  # in the order of the page
    strata: Callable[[np.ndarray], np.ndarray]  # (N,) targets as small integers that are alike within
    same_truth: Callable[[np.ndarray, np.ndarray], np.ndarray]  # whether two files' (N,) targets agree
    conflict_gap: Callable[[np.ndarray], float]  # how far the targets of one picture's copies may differ

    format_label: Callable[
        [Any, tuple[str, ...], float], str
    ]  # one of `RowTable.labels`, the classes, and its error
    orders: tuple[str, ...]  # the gallery's, from `ORDERS`; the first that a run has is the default
    most_listed: int | None = None  # wrong rows in errors.csv
    most_shown: int = 1000  # and in the gallery

    @cached_property
    def all_metrics(self) -> dict[str, Metric]:
        return {metric.name: metric for metric in (*self.class_metrics, *self.metrics, self.error)}
