"""The change in each metric, class, cell and row between two runs whose rows are lined up."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from evalkit.analysis.comparison.changes import CellChange, ChangedRow, MetricChange
from evalkit.analysis.comparison.matching import Matched
from evalkit.analysis.facts import Facts
from evalkit.analysis.gallery import examples, spread
from evalkit.analysis.results import Example
from evalkit.metrics.counts import Cells
from evalkit.metrics.intervals import Estimate
from evalkit.metrics.paired import (
    TestedChange,
    average_changes,
    has_outliers,
    mean_change,
    ratio_of_means,
    share_change,
)
from evalkit.metrics.paired_auc import auc_change, upsets
from evalkit.metrics.ranking import Positives

CELLS = 1000  # enough for every cell of a matrix small enough to draw
AUC_BLOCK = 1 << 22  # scores; each block is a Python loop over the classes
AUC_ROWS, AUC_SCORES = 1_000_000, 100_000_000  # past either, the AUC's interval is not worth another pass


@dataclass(frozen=True)
class Scored:
    """A run's metrics, and its per-row facts in the base's order, with classes as all runs number them."""

    matched: Matched
    metrics: Mapping[str, Estimate]
    own: Facts  # in the run's own order and class positions

    def column(self, name: str) -> np.ndarray:
        return self.matched.lined_up(getattr(self.own, name))

    def labels(self, name: str) -> np.ndarray:
        return self.matched.classes[self.column(name)] if len(self.matched.classes) else self.column(name)

    @cached_property
    def target(self) -> np.ndarray:
        return self.labels("target")

    @cached_property
    def predicted(self) -> np.ndarray:
        return self.labels("predicted")

    @cached_property
    def loss(self) -> np.ndarray:
        return self.column("loss")

    @cached_property
    def auc_costs(self) -> np.ndarray | None:
        """Each row's part in what the classes' AUCs fall short of 1."""
        scores, target, key, keys = self.matched.run.rows.scores, self.own.target, self.own.key, self.own.keys
        if scores is None or key is None or keys is None or target.min() == target.max():
            return None
        if len(target) > min(AUC_ROWS, AUC_SCORES // scores.width):
            return None
        positives = Positives.of(key, target, scores.width)
        count = partial(upsets, positives=positives, keys=keys)
        found = scores.sum(count, target, description="Pairing ranks", cells=AUC_BLOCK)
        return self.matched.lined_up(found.costs(key, target))


def metric_changes(base: Scored, new: Scored, k: int) -> dict[str, MetricChange]:
    """Every metric that both runs have. `k` counts the classes of all runs, and is 0 for regression."""
    paired = dict(_classification(base, new, k) if k else _regression(base, new))
    changes = {}
    for name, before in base.metrics.items():
        if after := new.metrics.get(name):
            change = paired.get(name, Estimate(after.value - before.value))
            changes[name] = MetricChange(before.value, after.value, change)
    return changes


def _classification(base: Scored, new: Scored, k: int) -> Iterator[tuple[str, Estimate]]:
    blanks = (side.matched for side in (base, new) if side.matched.run.no_answer is not None)
    no_answer = next((int(one.classes[one.run.no_answer]) for one in blanks), None)
    yield from average_changes(base.target, base.predicted, new.predicted, k, no_answer).items()
    yield "accuracy", _share(base.loss, new.loss)  # in place of the resampled one: this agrees with the test
    for name in base.metrics.keys() & new.metrics.keys():
        if name.startswith("top_"):
            top = int(name.split("_")[1])
            yield name, _share(base.column("rank") >= top, new.column("rank") >= top)
        elif name in ("log_loss", "brier"):
            yield (
                name,
                _error_change(
                    np.subtract(new.column(name), base.column(name), dtype=float), base.metrics[name].value
                ),
            )
        elif name == "macro_roc_auc" and base.auc_costs is not None and new.auc_costs is not None:
            value = new.metrics[name].value - base.metrics[name].value
            yield name, auc_change(value, base.target, base.auc_costs, new.auc_costs)


def _share(base_wrong: np.ndarray, new_wrong: np.ndarray) -> Estimate:
    fixed, broken = np.count_nonzero(base_wrong > new_wrong), np.count_nonzero(base_wrong < new_wrong)
    return Estimate(*map(float, share_change(fixed, broken, len(base_wrong))))


def _regression(base: Scored, new: Scored) -> Iterator[tuple[str, Estimate]]:
    change = new.loss - base.loss
    before, variance = base.metrics["mse"].value, float(base.target.var())
    mse = _error_change(change, before)
    yield "mse", mse
    yield "mae", _error_change(np.sqrt(new.loss) - np.sqrt(base.loss), base.metrics["mae"].value)
    yield "bias", mean_change(new.predicted - base.predicted)
    if has_outliers(change):  # beside them, the luck of the base and of the targets is nothing
        ends = (mse.value, mse.low, mse.high)
        value, low, high = (math.sqrt(max(before + end, 0)) - math.sqrt(before) for end in ends)
        yield "rmse", TestedChange(value, low, high, mse.p)
        if variance:
            yield "r2", TestedChange(-mse.value / variance, -mse.high / variance, -mse.low / variance, mse.p)
        return
    # b - a = (b² - a²) / (a + b), and to first order a root mean square a is the mean of (e² / a + a) / 2.
    roots = [(side.loss, math.sqrt(side.loss.mean())) for side in (base, new)]
    total = np.sum([(loss / root + root) / 2 if root else loss for loss, root in roots], axis=0)
    if total.any():
        yield "rmse", ratio_of_means(change, total)
    if np.ptp(base.target):
        yield "r2", ratio_of_means(-change, (base.target - base.target.mean()) ** 2)


def _error_change(differences: np.ndarray, before: float) -> TestedChange:
    """The change in a mean error. Outliers can stretch its interval to an error under 0, which cannot be."""
    change = mean_change(differences)
    return replace(change, low=max(change.low, -before)) if has_outliers(differences) else change


def cell_changes(before: Cells, after: Cells) -> tuple[CellChange, ...]:
    """The cells off the diagonal whose counts differ most."""
    base, new = (
        before + replace(after, count=0 * after.count),
        after + replace(before, count=0 * before.count),
    )
    moved = np.abs(new.count - base.count) * (base.true != base.predicted)
    differing = int(np.count_nonzero(moved))
    largest = np.argsort(-moved, kind="stable")[: min(differing, CELLS)]
    columns = (column[largest].tolist() for column in (base.true, base.predicted, base.count, new.count))
    return tuple(CellChange(*cell) for cell in zip(*columns, strict=True))


def sample(right: Scored, wrong: Scored, k: int, budget: int) -> np.ndarray:
    """Up to `budget` rows on which `wrong` does worse than `right`: its most confident or largest losses."""
    rows = np.flatnonzero(wrong.loss > right.loss)
    if not k:
        gap = np.sqrt(wrong.loss[rows]) - np.sqrt(right.loss[rows])
        return rows[np.argsort(-gap, kind="stable")[:budget]]
    confidence = np.zeros(len(rows)) if wrong.own.confidence is None else wrong.column("confidence")[rows]
    return rows[spread(wrong.target[rows].astype(np.int64) * k + wrong.predicted[rows], confidence, budget)]


def changed_rows(base: Scored, new: Scored, rows: np.ndarray, images: bool) -> tuple[ChangedRow, ...]:
    """These rows with both predictions, and with pictures and text from whichever run has them."""
    before = _examples(base, rows, images)
    after = _examples(new, rows, images and not all(example.picture for example in before))
    values = (column[rows].tolist() for column in (base.target, base.predicted, new.predicted))
    return tuple(
        ChangedRow(a.id, true, was, now, a.confidence, b.confidence, a.picture or b.picture, a.text or b.text)
        for a, b, true, was, now in zip(before, after, *values, strict=True)
    )


def _examples(side: Scored, rows: np.ndarray, images: bool) -> list[Example]:
    own = rows if side.matched.order is None else side.matched.order[rows]
    found = examples(replace(side.matched.run.rows, scores=None), side.own, own, images=images)
    return [found[row] for row in own.tolist()]
