"""What `evaluate` and `compare` return. Each renderer loads when it is first used."""

import html
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
lazy import pandas as pd
lazy from matplotlib.axes import Axes

from evalkit.analysis.gallery import examples
from evalkit.analysis.results import Results
from evalkit.errors import warn_user
from evalkit.metrics.estimate import flat_summary
from evalkit.metrics.rows import RowTable
from evalkit.pipeline import without_dropped
from evalkit.progress import stage
from evalkit.render.data import duplicates_csv, errors_csv, json_text, metrics_dict
from evalkit.render.output import Saved, save_files
from evalkit.render.terminal import summary_text
from evalkit.runs.run import Rows, Run
lazy from evalkit.render.axes import plot
lazy from evalkit.render.card import card_files
lazy from evalkit.render.changes import changes_csv
lazy from evalkit.render.comparison import comparison_dict, comparison_text
lazy from evalkit.render.comparison_page import render_comparison
lazy from evalkit.render.explanations import neighbours_of, saliency_of
lazy from evalkit.render.frames import find_rows, rows_frame, select_rows, table_frame
lazy from evalkit.render.page import render_examples, render_page

if TYPE_CHECKING:  # a dataclass evaluates its annotations, so a lazy import would load it for every report
    from evalkit.comparison.changes import ComparisonResults

type FilePath = str | PathLike[str]


@dataclass(frozen=True, repr=False)
class ExampleView:
    """A few rows, which a notebook draws."""

    html: str

    def _repr_html_(self) -> str:
        return self.html


@dataclass(frozen=True, repr=False)
class _Document:
    """Results that make a page. It prints as text, shows itself in a notebook, and saves."""

    templates: Path | None

    def to_html(self) -> str:
        raise NotImplementedError

    def files(self) -> dict[str, str]:
        raise NotImplementedError

    def save(self, folder: FilePath) -> Saved:
        """Write `files()` into `folder`. One that you wrote or edited is kept, with a warning."""
        saved = save_files(Path(folder), self.files())
        for note in saved.notes:
            warn_user(note)
        return saved

    def _repr_html_(self) -> str:
        return (
            f'<iframe title="evalkit report" srcdoc="{html.escape(self.to_html())}" '
            'sandbox="allow-scripts allow-downloads allow-modals" '
            'style="width:100%;height:800px;border:0"></iframe>'
        )


@dataclass(frozen=True, repr=False)
class Evaluation(_Document):
    """What `evaluate` returns. `results` holds everything as plain data."""

    results: Results
    _table: RowTable
    _source: Rows

    @classmethod
    def of(cls, run: Run, results: Results, table: RowTable, templates: Path | None) -> Evaluation:
        """It keeps each row's facts, text and way to its picture, and lets go of the scores and embeddings."""
        run = without_dropped(run, results)
        return cls(
            templates, results, replace(table, scores=None), replace(run.rows, scores=None, embeddings=None)
        )

    def rows(
        self,
        *,
        true: Any = None,
        predicted: Any = None,
        wrong: bool | None = None,
        slice: int | str | None = None,
        finding: str | None = None,
    ) -> pd.DataFrame:
        """A row for each example that meets all the conditions given, in the order of the input.

        The columns are `id`, `true`, `predicted`, `wrong`, `confidence`, `loss` and `suspect`, then `file`, `text`
        and the metadata where there are any. `slice` is a weak slice's position or description, and `finding` a
        code. A class, slice or finding that the run lacks raises `InputError`.

        >>> evaluate(predicted=["cat", "dog"], target=["cat", "cat"]).rows(wrong=True)["id"].tolist()
        [1]
        """
        rows = select_rows(
            self.results,
            self._table,
            true=true,
            predicted=predicted,
            wrong=wrong,
            slice=slice,
            finding=finding,
        )
        return rows_frame(self._source, self._table, rows)

    def table(self, name: str) -> pd.DataFrame:
        """The table behind a section, such as "classes", "pairs", "slices" or "calibration".

        A name that this run has no table for raises `InputError`, which lists those that it has.

        >>> evaluate(predicted=["cat", "dog"], target=["cat", "cat"]).table("pairs")["count"].tolist()
        [1]
        """
        return table_frame(self.results, name)

    def plot(self, name: str, ax: Axes | None = None) -> Axes:
        """Draw "matrix", "roc", "pr", "reliability", "coverage", "training", "fit" or "bands" with Matplotlib.

        Without `ax`, on a new figure. A plot that this run lacks raises `InputError`, which lists those that it has.

        >>> evaluate(predicted=["cat", "dog"], target=["cat", "cat"]).plot("matrix").get_ylabel()
        'True class'
        """
        return plot(self.results, name, ax)

    def show(self, frame: pd.DataFrame, most: int = 60) -> ExampleView:
        """For a notebook, the pictures or texts of the first `most` rows of a frame from `rows`, found by `id`."""
        rows = find_rows(self._source, frame)
        return ExampleView(
            render_examples(self.results, examples(self._source, self._table, rows[:most]), len(rows))
        )

    def saliency(self, id: Any) -> np.ndarray:
        """What spoke for the wrong class in the row with this `id`: (H, W) from 0 to 1, over its stored picture.

        Maps come from a live model, for the 200 most confident mistakes. Any other row raises `InputError`.
        """
        return saliency_of(self.results, self._source, id)

    def neighbours(self, id: Any) -> pd.DataFrame:
        """The `id`, `label` and Euclidean `distance` of the five training rows whose embeddings are nearest.

        A run without training embeddings raises `InputError`.
        """
        return neighbours_of(self.results, self._source, id)

    def summary(self, prefix: str = "") -> dict[str, float]:
        """Flat floats for MLflow, TensorBoard or W&B: `n`, and each metric with its `_low` and `_high`.

        What is undefined is left out.

        >>> evaluate(predicted=[0, 1], target=[0, 0]).summary("test/")["test/accuracy"]
        0.5
        """
        return flat_summary(self.results.n, self.results.metrics, prefix)

    def to_dict(self) -> dict[str, Any]:
        """The contents of metrics.json."""
        return metrics_dict(self.results)

    def to_html(self) -> str:
        """The self-contained report."""
        return render_page(self.results, self.templates)

    def card_files(self) -> dict[str, str]:
        """model_card.md and its figures, by file name."""
        return card_files(self.results, self.templates)

    @stage("Rendering")
    def files(self) -> dict[str, str]:
        """Every output, by file name."""
        return {
            "report.html": self.to_html(),
            **self.card_files(),
            "metrics.json": json_text(self.to_dict()),
            "errors.csv": errors_csv(self.results),
            **duplicates_csv(self.results),
        }

    def __repr__(self) -> str:
        return summary_text(self.results)


@dataclass(frozen=True, repr=False)
class Comparison(_Document):
    """What `compare` returns. `results` holds everything as plain data."""

    results: ComparisonResults

    def to_dict(self) -> dict[str, Any]:
        """The contents of comparison.json."""
        return comparison_dict(self.results)

    def to_html(self) -> str:
        """The self-contained page."""
        return render_comparison(self.results, self.templates)

    @stage("Rendering")
    def files(self) -> dict[str, str]:
        """Every output, by file name."""
        return {
            "comparison.html": self.to_html(),
            "comparison.json": json_text(self.to_dict()),
            "changes.csv": changes_csv(self.results),
        }

    def __repr__(self) -> str:
        return comparison_text(self.results)
