"""The change in each metric, class, cell and row between two runs."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Literal

import numpy as np

from evalkit.analysis.gallery import examples, spread_across_cells
from evalkit.comparison.changes import CellChange, ChangedRow, ClassChange, MetricChange
from evalkit.metrics.counts import Cells
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.metric import Metric
from evalkit.metrics.rates import ratio
from evalkit.metrics.rows import PairedRows
from evalkit.runs.run import Run

MOST_CELLS = 1000  # enough for every cell of a matrix small enough to draw


def metric_changes(
    metrics: Iterable[Metric], pair: PairedRows, base: Mapping[str, Estimate], new: Mapping[str, Estimate]
) -> dict[str, MetricChange]:
    """The change in each of `metrics` that both runs have a value for."""
    changes = {}
    for metric in metrics:
        if metric.name in base and metric.name in new:
            before, after = base[metric.name].value, new[metric.name].value
            tested = metric.paired(pair) if metric.paired else None
            changes[metric.name] = MetricChange(before, after, tested or Estimate(after - before))
    return changes


def _both_cells(pair: PairedRows) -> list[Cells]:
    return [Cells.of(pair.base.target, predicted, len(pair.classes)) for predicted in pair.predicted]


def class_changes(pair: PairedRows) -> tuple[ClassChange, ...]:
    """The classes that have rows, with p-values that are not corrected yet."""
    if not pair.classes:
        return ()
    before, after = pair.cached(_both_cells)
    (hits, support, predicted), (new_hits, _, new_predicted) = before.margins, after.margins
    fixed = np.bincount(pair.base.target[pair.loss[1] < pair.loss[0]], minlength=before.k)
    broken = fixed - (new_hits - hits)
    recalls = np.stack([ratio(hits, support), ratio(new_hits, support)], axis=1).tolist()
    precisions = np.stack([ratio(hits, predicted), ratio(new_hits, new_predicted)], axis=1).tolist()
    present = np.flatnonzero(support)
    tests = pair.sampling.share_changes(fixed[present], broken[present], support[present])
    changes = []
    for k, test in zip(present.tolist(), tests, strict=True):
        recall = MetricChange(recalls[k][0], recalls[k][1], test)
        precision = MetricChange(
            precisions[k][0], precisions[k][1], Estimate(precisions[k][1] - precisions[k][0])
        )
        changes.append(
            ClassChange(k, int(support[k]), int(fixed[k]), int(broken[k]), recall, precision, test.p)
        )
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


def changed_rows(
    pair: PairedRows, runs: tuple[Run, Run], which: Literal["fixed", "broken"], budget: int, images: bool
) -> tuple[ChangedRow, ...]:
    """Up to `budget` rows, the largest or most confident losses first, with pictures from whichever run has them."""
    if not budget:
        return ()
    worse = 0 if which == "fixed" else 1  # the side that does worse on these rows
    rows = np.flatnonzero(pair.loss[worse] > pair.loss[1 - worse])
    gap = np.sqrt(pair.loss[worse][rows], dtype=float) - np.sqrt(pair.loss[1 - worse][rows], dtype=float)
    confidence = pair.both(lambda table: table.columns.get("confidence", table.loss))[worse][rows]
    rows = rows[np.lexsort((-confidence.astype(float), -gap))]
    target = pair.base.target
    rows = rows[spread_across_cells(target[rows], pair.predicted[worse][rows], len(pair.classes), budget)]

    before = examples(runs[0].rows, replace(pair.base, scores=None), rows, images=images)
    own = rows if pair.order is None else pair.order[rows]
    needs_images = images and not all(example.picture for example in before)
    after = examples(runs[1].rows, replace(pair.new, scores=None), own, images=needs_images)
    predicted = pair.predicted[1][rows].tolist()
    return tuple(
        ChangedRow(
            a.id,
            a.true,
            a.predicted,
            now,
            a.confidence,
            b.confidence,
            a.picture or b.picture,
            a.text or b.text,
        )
        for a, b, now in zip(before, after, predicted, strict=True)
    )
