"""Labelled counts at one moment, and the figures and tables read off them."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape

import numpy as np

from evalkit.errors import InputError
from evalkit.metrics import rates
from evalkit.metrics.arrays import to_numpy
from evalkit.metrics.classes import Classes, Label, distinct_names
from evalkit.metrics.counts import Cells
from evalkit.metrics.intervals import Estimate
from evalkit.metrics.labels import as_labels
from evalkit.metrics.table import table

SHOWN = 30  # classes in a printed table, a notebook's matrix or a plot
_HEADLINE = ("accuracy", "balanced_accuracy", "macro_precision", "macro_recall", "macro_f1", "mcc", "kappa")


@dataclass(frozen=True, eq=False)
class LabelledCounts:
    """`cells` with a label for each position. `ignored` is the position that the averages leave out."""

    labels: Sequence[Label]
    cells: Cells
    ignored: int | None = None

    @classmethod
    def of(cls, classes: Classes, cells: Cells, ignore_index: Label | None) -> LabelledCounts:
        """Counts by position among `classes`, with learnt labels put in order."""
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
        return rates.overall(self.cells, self.ignored)

    @cached_property
    def per_class(self) -> dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]]:
        return rates.per_class(self.cells, self.ignored)

    def worst(self, most: int = SHOWN) -> np.ndarray:
        """The positions of all classes or, if there are too many, of those in the most confused pairs."""
        if self.cells.k <= most:
            return np.arange(self.cells.k)
        pairs = rates.confused(self.cells, most * most)
        commonest = np.argsort(-self.cells.margins[1], kind="stable")[:most]
        ranked = np.concatenate([np.stack([pairs.true, pairs.predicted], 1).ravel(), commonest])
        return np.sort(list(dict.fromkeys(ranked.tolist()))[:most])

    def places(self, labels: Sequence[Label]) -> np.ndarray:
        """The positions of some labels, each once, in the order given."""
        if not len(labels):
            raise InputError("Expected at least one class to show, got none.")
        wanted = as_labels(to_numpy(labels), "classes")
        (places,) = Classes(self.labels).positions(classes=wanted)
        return np.array(list(dict.fromkeys(places.tolist())), np.intp)

    def cropped(self, shown: np.ndarray) -> tuple[list[str], np.ndarray]:
        """Names and a dense matrix for the positions `shown`. All the rest make one last row and column.

        So no error is hidden, and sums are those of the whole matrix. The last cell mixes right and wrong.
        """
        names = [self.names[position] for position in shown]
        rest = self.cells.k - len(names)
        if rest:
            names.append(f"other ({rest:,})")
        places = np.full(self.cells.k, len(shown))
        places[shown] = np.arange(len(shown))
        return names, self.cells.moved(places, len(names)).matrix()

    def text(self) -> str:
        """The per-class table and the headline figures, in aligned columns."""
        if not self.cells.n:
            return "No rows logged."
        shown, columns = self.worst(), ("precision", "recall", "f1")
        rows = [["class", *columns, "support"]]
        for i in shown:
            figures = [_figure(self.per_class[column][0][i]) for column in columns]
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
            rows.append([name, _figure(value), "n/a" if math.isnan(low) else f"{low:.4f} to {high:.4f}"])
        return rows

    def html(self) -> str:
        """The matrix, shaded by each row's shares, and the headline figures."""
        if not self.cells.n:
            return f"<p>{self.text()}</p>"
        shown = self.worst()
        names, matrix = self.cropped(shown)
        shares = rates.ratio(matrix, matrix.sum(1, keepdims=True), 0.0)
        grid = [
            [_shaded(*cell) for cell in zip(*row, strict=True)] for row in zip(matrix, shares, strict=True)
        ]
        if len(names) > len(shown):
            grid[-1][-1] = "<td></td>"
        head = "".join(_heading(name, "col") for name in names)
        body = "".join(
            f"<tr>{_heading(n, 'row')}{''.join(row)}</tr>" for n, row in zip(names, grid, strict=True)
        )
        headline = table(self._headline())
        # The classes keep MathJax from reading a name such as $5_to_$10 as a formula.
        return (
            '<div class="tex2jax_ignore mathjax_ignore"><table>'
            f"<tr><th>true ↓ predicted →</th>{head}</tr>{body}</table><pre>{headline}</pre></div>"
        )


def amount(count: float) -> str:
    """A count, or a sum of weights, as text."""
    return f"{count:,.0f}" if count >= 1000 or count == int(count) else f"{count:.3g}"


def _figure(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{value:.4f}"


def _heading(name: str, scope: str) -> str:
    return f'<th scope="{scope}">{escape(name)}</th>'


def _shaded(count: float, share: float) -> str:
    return f'<td style="background:rgba(49,130,189,{0.7 * share:.2f})">{amount(count) if count else "·"}</td>'
