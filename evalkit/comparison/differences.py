"""The change in each metric, class, cell and row between two runs."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

import numpy as np

from evalkit.analysis.gallery import examples, spread_across_cells
from evalkit.comparison.changes import CellChange, ChangedRow, ClassChange, MetricChange
from evalkit.comparison.label_differences import both_mixups, label_changes, lined_up
from evalkit.comparison.seeds import Contest
from evalkit.metrics.counts import Cells
from evalkit.metrics.estimate import Estimate, TestedChange
from evalkit.metrics.metric import Metric
from evalkit.metrics.rates import ratio
from evalkit.metrics.rows import PairedRows
from evalkit.runs.run import Run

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
    k = len(pair.classes) * pair.base.has_one_class
    rows = rows[spread_across_cells(target[rows], pair.predicted[worse][rows], k, budget)]

    before = examples(runs[0].rows, replace(pair.base, scores=None), rows, images=images)
    own = rows if pair.order is None else pair.order[rows]
    needs_images = images and not all(example.picture for example in before)
    after = examples(runs[1].rows, replace(pair.new, scores=None), own, images=needs_images)
    predicted = pair.predicted[1][rows].tolist()
    if pair.base.label_sets is not None:
        new = pair.cached(lined_up)[1]
        predicted = (new.hits.take(rows) | new.alarms.take(rows)).named(range(len(pair.classes)))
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
