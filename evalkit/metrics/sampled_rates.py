"""The rates of a confusion matrix for rows that have weights or come in groups.

With groups, an average's variance is the jackknife's: each unit is left out in turn.
"""

import numpy as np

from evalkit.metrics import rates
from evalkit.metrics.counts import Cells
from evalkit.metrics.estimate import Estimate, TestedChange
from evalkit.metrics.intervals import Spread, ratio
from evalkit.metrics.paired import average_changes
from evalkit.metrics.rows import PairedRows, RowTable
from evalkit.metrics.sampling import Sampling, Totals

type Margins = tuple[Totals, Totals, Totals]  # hits, support and predicted

_BY_CLASS = ("balanced_", "macro_", "mcc", "kappa")  # in these, a rare class's rows count for more


def confusion_cells(rows: RowTable) -> Cells:
    """How many rows each cell of the confusion matrix has. Ask for it through `rows.cached`."""
    return Cells.of(rows.target, rows.predicted, len(rows.classes))


def weighted_cells(rows: RowTable) -> Cells:
    """The same by weight, which is what the rates go by."""
    if rows.sampling.weights is None:
        return rows.cached(confusion_cells)
    return Cells.of(rows.target, rows.predicted, len(rows.classes), rows.sampling.weights)


def overall_rates(rows: RowTable) -> dict[str, Estimate]:
    """Each figure of `rates.averages`, with its interval."""
    cells, groups = rows.cached(weighted_cells), rows.sampling.groups
    if groups is None:
        return rates.overall(cells, rows.no_answer)
    if groups.are_too_few:
        values = rates.averages(*cells.margins, rows.no_answer)
        return {name: Estimate(float(value)) for name, value in values.items()}
    margins = _, support, predicted = rows.cached(_own_margins)
    spreads = _spreads(_shifts(margins, rows.no_answer), support)
    clustering = rates.Clustering(
        {name: float(spread.as_normal) for name, spread in spreads.items()},
        groups.inflated(*support),
        groups.inflated(*predicted),
        float(groups.inflated(support.by_unit.sum(axis=1), support.squares.sum())),
    )
    accuracy = rows.sampling.proportion(rows.target == rows.predicted)
    return rates.overall(cells, rows.no_answer, clustering) | {"accuracy": accuracy}


def class_rates(rows: RowTable) -> dict[str, list[Estimate]]:
    """Each figure of `rates.per_class`, with an estimate for each class."""
    trials = {}
    if groups := rows.sampling.groups:
        by_unit, squares = (
            rates.class_shares(*part) for part in zip(*rows.cached(_own_margins), strict=True)
        )
        trials = {name: groups.trials(*by_unit[name], squares[name][1]) for name in by_unit}
    return {
        name: [Estimate(*figures) for figures in np.stack(columns, axis=1).tolist()]
        for name, columns in rates.per_class(rows.cached(weighted_cells), rows.no_answer, trials).items()
    }


def rate_changes(pair: PairedRows) -> dict[str, Estimate]:
    """The change in each figure of `rates.averages`."""
    blank = (rows.classes[rows.no_answer] for rows in (pair.base, pair.new) if rows.no_answer is not None)
    no_answer = next(map(pair.classes.index, blank), None)
    sampling, target, k = pair.sampling, pair.base.target, len(pair.classes)
    changes = average_changes(target, *pair.predicted, k, no_answer, sampling.weights)
    if sampling.groups is None:
        return changes
    if sampling.groups.are_too_few:
        return {name: Estimate(change.value) for name, change in changes.items()}
    margins = [_margins(sampling, target, predicted, k) for predicted in pair.predicted]
    before, after = (_shifts(one, no_answer) for one in margins)
    spreads = _spreads({name: after[name] - before[name] for name in before}, margins[0][1])
    return {name: _widened(change, spreads[name]) for name, change in changes.items()}


def _widened(change: Estimate, spread: Spread) -> Estimate:
    value, reach = change.value, float(spread.reach)
    if not reach > change.high - value:
        return change
    return TestedChange(value, value - reach, value + reach, float(spread.p_value(value)))


def _own_margins(rows: RowTable) -> Margins:
    return _margins(rows.sampling, rows.target, rows.predicted, len(rows.classes))


def _margins(sampling: Sampling, target: np.ndarray, predicted: np.ndarray, k: int) -> Margins:
    return (
        sampling.totals(target, k, target == predicted),
        sampling.totals(target, k),
        sampling.totals(predicted, k),
    )


def _shifts(margins: Margins, ignored: int | None) -> dict[str, np.ndarray]:
    """How far each average falls when each unit is left out."""
    hits, support, predicted = (margin.overall for margin in margins)
    whole = rates.averages(hits, support, predicted, ignored)
    hits, support, predicted = (margin.overall - margin.by_unit for margin in margins)
    left = rates.averages(hits, support, predicted, ignored)
    return {name: np.nan_to_num(whole[name] - left[name]) for name in whole}


def _spreads(shifts: dict[str, np.ndarray], support: Totals) -> dict[str, Spread]:
    by_row, by_class = support.by_unit.sum(axis=1), ratio(support.by_unit, support.overall, 0.0).sum(axis=1)
    return {
        name: Spread.of_shifts(values, by_class if name.startswith(_BY_CLASS) else by_row)
        for name, values in shifts.items()
    }
