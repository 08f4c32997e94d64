"""The change in each label, and in each pair of labels, between two multi-label runs."""

import numpy as np

from evalkit.analysis.multilabel.mixups import mixup_cells
from evalkit.comparison.changes import ClassChange, MetricChange
from evalkit.metrics.counts import Cells
from evalkit.metrics.estimate import Estimate, TestedChange
from evalkit.metrics.label_sets import LabelSets
from evalkit.metrics.multilabel_metrics import LabelOutcomes
from evalkit.metrics.rows import PairedRows, RowTable


def _places(rows: RowTable, pair: PairedRows) -> list[int]:
    position = {name: k for k, name in enumerate(pair.classes)}
    return [position[name] for name in rows.classes]


def lined_up(pair: PairedRows) -> list[LabelOutcomes]:
    """Both runs' outcomes in the base's order of rows, among `pair.classes`. Ask through `pair.cached`."""
    outcomes = []
    for rows, order in ((pair.base, None), (pair.new, pair.order)):
        assert rows.label_sets is not None
        sets = rows.label_sets if order is None else rows.label_sets.subset(order)
        outcomes.append(
            LabelOutcomes.of(sets.renumbered(_places(rows, pair), len(pair.classes)), pair.sampling.weights)
        )
    return outcomes


def both_mixups(pair: PairedRows) -> list[Cells]:
    k = len(pair.classes)
    return [
        rows.cached(mixup_cells).moved(np.array(_places(rows, pair)), k) for rows in (pair.base, pair.new)
    ]


def label_changes(pair: PairedRows, is_tested: bool) -> tuple[ClassChange, ...]:
    """The labels that have rows. As for a class, the test is of the change in recall, and is not corrected yet."""
    base, new = pair.cached(lined_up)
    true: LabelSets = base.hits | base.misses
    before, after = true.within(base.hits), true.within(new.hits)
    support, fixed, broken = (
        true.where(mask).by_label().tolist() for mask in (before | True, after > before, after < before)
    )
    tests = pair.sampling.take(true.rows).share_changes(before, after, true.labels, true.width)
    rates = [side.by_label.rates() for side in (base, new)]
    changes = []
    for k in np.flatnonzero(support).tolist():
        test = tests[k] if is_tested else TestedChange(tests[k].value)
        recalls, precisions = ([float(side[name][k]) for side in rates] for name in ("recall", "precision"))
        recall = MetricChange(recalls[0], recalls[1], test)
        precision = MetricChange(precisions[0], precisions[1], Estimate(precisions[1] - precisions[0]))
        changes.append(ClassChange(k, support[k], fixed[k], broken[k], recall, precision, test.p))
    return tuple(changes)
