"""The change in each metric, class and cell between two runs."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from evalkit.comparison.changes import CellChange, ClassChange, MetricChange
from evalkit.comparison.label_differences import both_mixups, label_changes
from evalkit.comparison.seeds import Contest
from evalkit.metrics.counts import Cells
from evalkit.metrics.estimate import Estimate, TestedChange
from evalkit.metrics.metric import Metric
from evalkit.metrics.rates import ratio
from evalkit.metrics.rows import PairedRows

MOST_CELLS = 1000  # enough for every cell of a matrix small enough to draw


def metric_changes(metrics: Iterable[Metric], contest: Contest) -> dict[str, MetricChange]:
    """The change in each of `metrics` that both entrants have a value for."""
    base, new = contest.base.metrics, contest.new.metrics
    return {
        metric.name: MetricChange(base[metric.name].value, new[metric.name].value, contest.change(metric))
        for metric in metrics
        if metric.name in base and metric.name in new
    }


def _both_cells(pair: PairedRows) -> list[Cells]:
    if pair.base.label_sets is not None:
        return both_mixups(pair)
    return [Cells.of(pair.base.target, predicted, len(pair.classes)) for predicted in pair.predicted]


def class_changes(pair: PairedRows, is_tested: bool = True) -> tuple[ClassChange, ...]:
    """The classes that have rows, with p-values that are not corrected yet."""
    if not pair.classes:
        return ()
    if pair.base.label_sets is not None:
        return label_changes(pair, is_tested)
    target, k, (wrong, new_wrong) = pair.base.target, len(pair.classes), pair.both(lambda rows: rows.wrong)
    support = np.bincount(target, minlength=k).tolist()
    fixed = np.bincount(target[wrong > new_wrong], minlength=k).tolist()
    broken = np.bincount(target[wrong < new_wrong], minlength=k).tolist()
    margins = [Cells.of(target, predicted, k, pair.sampling.weights).margins for predicted in pair.predicted]
    recalls = np.stack([ratio(hits, true) for hits, true, _ in margins], axis=1).tolist()
    precisions = np.stack([ratio(hits, given) for hits, _, given in margins], axis=1).tolist()
    tests = pair.sampling.share_changes(~wrong, ~new_wrong, target, k)
    changes = []
    for i in np.flatnonzero(support).tolist():
        test = tests[i] if is_tested else TestedChange(tests[i].value)
        recall = MetricChange(recalls[i][0], recalls[i][1], test)
        precision = MetricChange(
            precisions[i][0], precisions[i][1], Estimate(precisions[i][1] - precisions[i][0])
        )
        changes.append(ClassChange(i, support[i], fixed[i], broken[i], recall, precision, test.p))
    return tuple(changes)


def cell_changes(pair: PairedRows) -> tuple[CellChange, ...]:
    """The cells off the diagonal whose counts differ most."""
    if not pair.classes:
        return ()
    before, after = pair.cached(_both_cells)
    # Adding the other's cells, emptied, gives both the same cells.
    base, new = (
        before + replace(after, count=0 * after.count),
        after + replace(before, count=0 * before.count),
    )
    moved = np.abs(new.count - base.count) * (base.true != base.predicted)
    largest = np.argsort(-moved, kind="stable")[: min(int(np.count_nonzero(moved)), MOST_CELLS)]
    columns = (column[largest].tolist() for column in (base.true, base.predicted, base.count, new.count))
    return tuple(map(CellChange, *columns, strict=True))
