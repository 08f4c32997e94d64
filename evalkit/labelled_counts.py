"""Labelled counts at one moment, and the figures and tables read off them."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape

import numpy as np

from evalkit.errors import InputError, warn_user
from evalkit.formatting import amount, fixed
from evalkit.matrices import crop, most_confused
from evalkit.metrics import rates
from evalkit.metrics.arrays import to_numpy
from evalkit.metrics.classes import Classes, Label, distinct_names
from evalkit.metrics.counts import Cells
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.labels import as_labels
from evalkit.metrics.padding import may_be_a_class, padding_labels
from evalkit.metrics.sampling import INDEPENDENT
from evalkit.text import table

_HEADLINE = ("accuracy", "balanced_accuracy", "macro_precision", "macro_recall", "macro_f1", "mcc", "kappa")


@dataclass(frozen=True, eq=False)
class LabelledCounts:
    """`cells` with a label for each position. `ignored` is the position that the averages leave out."""

    labels: Sequence[Label]
    cells: Cells
    ignored: int | None = None

    @classmethod
    def of(cls, classes: Classes, cells: Cells, ignore_index: Label | None) -> LabelledCounts:
        """Counts by position among `classes`. Learnt labels are put in order, and any padding is left out."""
        cells = cells if classes.fixed else _without_padding(classes, cells)
        order = classes.in_order(cells)
        if order is None:
            return cls(classes.labels, cells, classes.find(ignore_index))
        labels = [classes.labels[position] for position in order.tolist()]
        places = np.zeros(cells.k, np.intp)
        places[order] = np.arange(len(order))
        ignored = labels.index(ignore_index) if ignore_index in labels else None
        return cls(labels, cells.moved(places, len(labels)), ignored)

    @cached_property
    def names(self) -> list[str]:
        return distinct_names(self.labels)

    @cached_property
    def keys(self) -> list[str]:
        """Distinct names of letters, digits, ``_`` and ``-`` alone, which experiment trackers all accept."""
        keys = [re.sub(r"[^\w-]+", "_", str(label))[:100] or "_" for label in self.labels]
        times = Counter(keys)
        return [f"{key}.{i}" if times[key] > 1 else key for i, key in enumerate(keys)]

    @cached_property
    def averages(self) -> dict[str, float]:
        return {
            name: float(value) for name, value in rates.averages(*self.cells.margins, self.ignored).items()
        }

    @cached_property
    def overall(self) -> dict[str, Estimate]:
        return INDEPENDENT.overall_rates(self.cells, self.ignored)

    @cached_property
    def per_class(self) -> dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]]:
        return INDEPENDENT.class_rates(self.cells, self.ignored)

    def positions(self, labels: Sequence[Label]) -> list[int]:
        """The positions of some labels, each once, in the order given."""
        if not len(labels):
            raise InputError("Expected at least one class to show, got none.")
        wanted = as_labels(to_numpy(labels), "classes")
        (places,) = Classes(self.labels).positions(classes=wanted)
        return list(dict.fromkeys(places.tolist()))

    def text(self) -> str:
        """The per-class table and the headline figures, in aligned columns."""
        if not self.cells.n:
            return "No rows logged."
        shown, columns = most_confused(self.cells), ("precision", "recall", "f1")
        rows = [["class", *columns, "support"]]
        for i in shown:
            figures = [fixed(self.per_class[column][0][i]) for column in columns]
            rows.append([self.names[i], *figures, amount(self.cells.margins[1][i])])
        lines = [table(rows)]
        if len(shown) < self.cells.k:
            lines.append(
                f"The {len(shown)} most confused of {self.cells.k:,} classes; to_frame() has them all."
            )
        return "\n".join([*lines, "", table(self._headline())])

    def _headline(self) -> list[list[str]]:
        size = "n" if self.cells.squares is None else "total weight"
        rows = [[f"{size} = {amount(self.cells.n)}", "value", "95% interval"]]
        for name in _HEADLINE:
            value, low, high = vars(self.overall[name]).values()
            rows.append([name, fixed(value), "n/a" if math.isnan(low) else f"{fixed(low)} to {fixed(high)}"])
        return rows

    def html(self) -> str:
        """The matrix, shaded by each row's shares, and the headline figures."""
        if not self.cells.n:
            return f"<p>{self.text()}</p>"
        matrix = crop(self.cells, self.names, most_confused(self.cells))
        shares = rates.ratio(matrix.counts, matrix.counts.sum(1, keepdims=True), 0.0)
        grid = [list(map(_shaded, *row, strict=True)) for row in zip(matrix.counts, shares, strict=True)]
        if matrix.has_other:
            grid[-1][-1] = "<td></td>"
        head = "".join(_heading(name, "col") for name in matrix.names)
        rows = zip(matrix.names, grid, strict=True)
        body = "".join(f"<tr>{_heading(name, 'row')}{''.join(row)}</tr>" for name, row in rows)
        headline = table(self._headline())
        # The classes keep MathJax from reading a name such as $5_to_$10 as a formula.
        return (
            '<div class="tex2jax_ignore mathjax_ignore"><table>'
            f"<tr><th>true ↓ predicted →</th>{head}</tr>{body}</table><pre>{headline}</pre></div>"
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
