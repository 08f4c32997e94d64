"""Labelled counts at one moment, and the figures and tables read off them."""

from collections.abc import Sequence
from functools import cached_property
from html import escape

import numpy as np

from evalkit.counters.figures import Bounded, Figures, without_formulas
from evalkit.errors import InputError, warn_user
from evalkit.formatting import amount
from evalkit.matrices import crop, most_confused
from evalkit.metrics import rates
from evalkit.metrics.arrays import to_numpy
from evalkit.metrics.classes import Classes, Label
from evalkit.metrics.counts import Cells
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.labels import as_labels
from evalkit.metrics.padding import may_be_a_class, padding_labels
lazy from evalkit.metrics.score_tally import ScoreTally


class LabelledCounts(Figures):
    """Counts by position among `classes`. Learnt labels are put in order, and any padding is left out."""

    headline = (
        "accuracy",
        "balanced_accuracy",
        "macro_precision",
        "macro_recall",
        "macro_f1",
        "mcc",
        "kappa",
    )
    shown_as = "most confused"

    def __init__(
        self, classes: Classes, cells: Cells, ignore_index: Label | None, scores: ScoreTally | None
    ) -> None:
        cells = cells if classes.fixed else _without_padding(classes, cells)
        labels, ignored = classes.labels, classes.find(ignore_index)
        if (order := classes.in_order(cells)) is not None:
            labels = [labels[position] for position in order.tolist()]
            places = np.zeros(cells.k, np.intp)
            places[order] = np.arange(len(order))
            cells = cells.moved(places, len(labels))
            ignored = labels.index(ignore_index) if ignore_index in labels else None
        self.cells, self.scores = cells, scores
        self._ignored = ignored  # the position that the averages leave out
        super().__init__(labels, cells.n, cells.margins[1], None if scores is None else scores.sketch)

    @cached_property
    def averages(self) -> dict[str, float]:
        averages = rates.averages(*self.cells.margins, self._ignored)
        return {name: float(value) for name, value in averages.items()}

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return rates.overall(self.cells, self._ignored)

    @cached_property
    def scored(self) -> dict[str, Estimate]:
        return self.scores.averages() if self.scores else {}

    @cached_property
    def rates(self) -> dict[str, Bounded]:
        return rates.per_class(self.cells, self._ignored)

    def shown(self) -> Sequence[int]:
        return most_confused(self.cells)

    def positions(self, labels: Sequence[Label]) -> list[int]:
        """The positions of some labels, each once, in the order given."""
        if not len(labels):
            raise InputError("Expected at least one class to show, got none.")
        wanted = as_labels(to_numpy(labels), "classes")
        (places,) = Classes(self.labels).positions(classes=wanted)
        return list(dict.fromkeys(places.tolist()))

    def html(self) -> str:
        """The matrix, shaded by each row's shares, and the headline figures."""
        if not self.cells.n:
            return f"<p>{self.text()}</p>"
        matrix = crop(self.cells, self.names, self.shown())
        shares = rates.ratio(matrix.counts, matrix.counts.sum(1, keepdims=True), 0.0)
        grid = [list(map(_shaded, *row, strict=True)) for row in zip(matrix.counts, shares, strict=True)]
        if matrix.has_other:
            grid[-1][-1] = "<td></td>"
        head = "".join(_heading(name, "col") for name in matrix.names)
        rows = zip(matrix.names, grid, strict=True)
        body = "".join(f"<tr>{_heading(name, 'row')}{''.join(row)}</tr>" for name, row in rows)
        return without_formulas(
            f"<table><tr><th>true ↓ predicted →</th>{head}</tr>{body}</table><pre>{self.headline_text()}</pre>"
        )


def _without_padding(classes: Classes, cells: Cells) -> Cells:
    if classes.counted or classes.named:
        return cells
    true, predicted = (
        {classes.labels[k] for k in np.unique(side).tolist()} for side in (cells.true, cells.predicted)
    )
    padding = padding_labels(true, predicted)
    if may_be_a_class(padding, (true | predicted) - {-1}):
        warn_user(
            "-1 is never predicted, so it is taken for padding. Pass classes=[-1, 0, 1] if it is a class."
        )
    return cells.without_true([classes.labels.index(label) for label in padding])


def _heading(name: str, scope: str) -> str:
    return f'<th scope="{scope}">{escape(name)}</th>'


def _shaded(count: float, share: float) -> str:
    return f'<td style="background:rgba(49,130,189,{0.7 * share:.2f})">{amount(count) if count else "·"}</td>'
