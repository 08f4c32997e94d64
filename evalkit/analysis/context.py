"""What an analysis is given."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from evalkit.analysis.gallery import choose_mistakes, worst_first
from evalkit.analysis.results import Results
from evalkit.analysis.settings import Settings
from evalkit.metrics.rows import RowTable
from evalkit.metrics.thresholds import ThresholdChoice
from evalkit.runs.images.survey import Survey, costly, survey
from evalkit.runs.run import Run

if TYPE_CHECKING:
    from evalkit.analysis.sampling.design import Design
    from evalkit.tasks.task import Task


@dataclass
class Context:
    run: Run
    task: Task
    rows: RowTable  # of the reported split
    settings: Settings
    results: Results  # the metrics, and the analyses that have run so far
    design: Design  # the columns behind `rows.sampling`
    threshold_choice: ThresholdChoice | None = None

    @cached_property
    def mistakes(self) -> np.ndarray:
        """The wrong rows that errors.csv lists, worst first."""
        return worst_first(self.rows, np.flatnonzero(self.rows.wrong), self.task.most_listed)

    @cached_property
    def shown(self) -> np.ndarray:
        """Those of `mistakes` that the gallery has room for."""
        pictures = self.run.rows.pictures if self.settings.images else None
        return choose_mistakes(self.rows, self.mistakes, pictures, self.task.most_shown)

    @cached_property
    def surveys(self) -> dict[str | None, Survey]:
        """Fingerprints and traits of each split's pictures, where they are cheap or asked for.

        There are none unless the reported split has them.
        """
        surveys = {}
        for rows in (self.run.rows, *self.run.others):
            if rows.pictures is not None and (self.settings.check_pictures or not costly(rows.pictures)):
                found = survey(rows.pictures, sketched=rows is self.run.rows and self.rows.has_one_class)
                if found.readable.any():
                    surveys[rows.split] = found
            if not surveys:
                break
        return surveys
