"""The multi-label metrics that need only each row's true and predicted labels."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evalkit.metrics.estimate import Estimate
from evalkit.metrics.influence import Linearised, linearised_metric
from evalkit.metrics.intervals import ratio
from evalkit.metrics.label_sets import LabelSets, MultiLabels
from evalkit.metrics.metric import Metric
from evalkit.metrics.multilabel_counts import Outcomes, label_averages, row_values
from evalkit.metrics.rows import RowTable
from evalkit.metrics.sampling import Sampling, Totals

LARGEST_TABLE = 20_000_000  # groups times labels, past which single labels get no interval
# What one cell of each kind adds to a label's hits, support and given.
_ADDS = {"hits": (1, 1, 1), "misses": (0, 1, 0), "alarms": (0, 0, 1)}


@dataclass(frozen=True, eq=False)
class LabelOutcomes:
    """The cells that are true or given, by outcome. All other known cells are rightly left out."""

    hits: LabelSets
    misses: LabelSets
    alarms: LabelSets
    unknown: LabelSets
    weights: np.ndarray | None = None

    @classmethod
    def of(cls, sets: MultiLabels, weights: np.ndarray | None = None) -> LabelOutcomes:
        assert sets.predicted is not None
        is_found = sets.true.within(sets.predicted)
        hits, misses = sets.true.where(is_found), sets.true.where(~is_found)
        return cls(hits, misses, sets.predicted - hits, sets.unknown, weights)

    @property
    def total(self) -> float:
        return len(self.hits) if self.weights is None else float(self.weights.sum())

    @cached_property
    def by_label(self) -> Outcomes:
        """(K,) sums of weights."""
        hits, misses, alarms = (part.by_label(self.weights) for part in (self.hits, self.misses, self.alarms))
        is_known = self.unknown.by_label() < len(self.hits)
        known = (self.total - self.unknown.by_label(self.weights)) * is_known
        return Outcomes(hits, hits + misses, hits + alarms, known)

    @cached_property
    def by_row(self) -> Outcomes:
        """(N,) counts."""
        hits = self.hits.sizes
        known = self.hits.width - self.unknown.sizes
        return Outcomes(hits, hits + self.misses.sizes, hits + self.alarms.sizes, known)


def label_outcomes(rows: RowTable) -> LabelOutcomes:
    """Ask for it through `rows.cached`."""
    assert rows.label_sets is not None
    return LabelOutcomes.of(rows.label_sets, rows.sampling.weights)


def _averages(rows: RowTable) -> dict[str, np.ndarray]:
    return label_averages(rows.cached(label_outcomes).by_label)


def _pooled(name: str, rate: str, rows: RowTable) -> Linearised:
    """A rate of all cells together, which is a ratio of two sums over the rows."""
    by_row, value = rows.cached(label_outcomes).by_row, float(rows.cached(_averages)[name])
    part, whole = (by_row.wrong, by_row.known) if rate == "wrong" else by_row.shares()[rate]
    influence = ratio(part - value * whole, rows.sampling.average(whole), 0.0)
    return Linearised(value, influence, whole, trials=float(whole.sum()))


def _macro(rate: str, rows: RowTable) -> Linearised:
    """A row's influence is the jackknife's, since a rare label's rate is far from linear in its few rows."""
    found, value = rows.cached(label_outcomes), float(rows.cached(_averages)[f"macro_{rate}"])
    totals, weights = found.by_label, rows.sampling.weights
    part, whole = totals.shares()[rate]
    each, scored = ratio(part, whole, 0.0), np.count_nonzero(totals.known)
    shifts, leverage, cells_counted = np.zeros(len(rows)), np.zeros(len(rows)), 0
    for kind, adds in _ADDS.items():
        cells: LabelSets = getattr(found, kind)
        own_part, own_whole = Outcomes(*np.array([*adds, 1])).shares()[rate]
        if not own_whole:
            continue
        k, weight = cells.labels, 1.0 if weights is None else weights[cells.rows]
        left = whole[k] - own_whole * weight
        without = ratio(part[k] - own_part * weight, left * (left > 1e-9 * whole[k]), 0.0)
        shifts += np.bincount(cells.rows, each[k] - without, len(rows)) / scored
        leverage += cells.by_row(ratio(own_whole, whole, 0.0))
        cells_counted += len(k)
    influence = shifts * found.total / (1 if weights is None else weights)
    if not cells_counted:
        return Linearised(value, influence)
    return Linearised(value, influence, leverage, bias=-float(shifts.sum()), trials=cells_counted)


def _row_mean(name: str, title: str, meaning: str) -> Metric[Estimate]:
    def values(rows: RowTable) -> np.ndarray:
        return row_values(rows.cached(label_outcomes).by_row)[name]

    def compute(rows: RowTable) -> Estimate:
        own = values(rows)
        if own.dtype == bool:
            return rows.sampling.proportion(own)
        found = Linearised(rows.sampling.average(own), own)
        is_alike = np.count_nonzero(own != np.median(own)) < 20  # too few to show their spread
        return replace(found, trials=len(rows) if is_alike else math.inf).estimate(rows.sampling)

    return Metric(
        name, title, meaning, better="higher", compute=compute, paired=lambda pair: pair.change(values)
    )


def label_totals(sampling: Sampling, cells: LabelSets) -> Totals:
    """The weight of each label's cells."""
    return sampling.take(cells.rows).totals(cells.labels, cells.width)


def _label_rates(rows: RowTable) -> dict[str, list[Estimate]]:
    found, sampling = rows.cached(label_outcomes), rows.sampling
    values = found.by_label.rates()
    if sampling.groups and sampling.groups.width * found.hits.width > LARGEST_TABLE:
        return {name: list(map(Estimate, column.tolist())) for name, column in values.items()}
    parts = [
        label_totals(sampling, cells) for cells in (found.hits, found.misses, found.alarms, found.unknown)
    ]
    everything = sampling.totals(np.zeros(len(rows), np.int8), 1)
    by_unit, squares = (
        Outcomes(hits, hits + misses, hits + alarms, np.maximum(whole - unknown, 0)).shares()
        for hits, misses, alarms, unknown, whole in zip(*parts, everything, strict=True)
    )
    rates = {
        name: sampling.estimates(*map(Totals, by_unit[name], squares[name], strict=True))
        for name in ("precision", "recall", "specificity", "iou")
    }
    return rates | {"f1": list(map(_f1_of_iou, rates["iou"]))}


def _f1_of_iou(iou: Estimate) -> Estimate:
    return Estimate(*(2 * one / (1 + one) for one in (iou.value, iou.low, iou.high)))


def _label_rate(name: str, title: str, meaning: str) -> Metric[list[Estimate]]:
    return Metric(name, title, meaning, better="higher", compute=lambda rows: rows.cached(_label_rates)[name])


def averaged(
    average: str, metric: Metric, figure: Callable[[RowTable], Linearised | None]
) -> Metric[Estimate]:
    """The "micro" or "macro" average of a metric of single labels."""
    meaning = {
        "micro": f"{metric.title} of all labels together, so that common labels count most.",
        "macro": f"{metric.title} averaged over labels, each counting the same.",
    }[average]
    name, title = f"{average}_{metric.name}", f"{average.title()} {metric.phrase}"
    return linearised_metric(name, title, meaning, figure, better="higher", is_share=metric.is_share)


def _rate_averages(metric: Metric) -> tuple[Metric[Estimate], Metric[Estimate]]:
    rate = metric.name
    micro = averaged("micro", metric, lambda rows: _pooled(f"micro_{rate}", rate, rows))
    return micro, averaged("macro", metric, lambda rows: _macro(rate, rows))


PRECISION = _label_rate("precision", "Precision", "Of the rows given this label, the share that have it.")
RECALL = _label_rate("recall", "Recall", "Of the rows that have this label, the share that are given it.")
F1 = _label_rate("f1", "F1", "Precision and recall in one figure: their harmonic mean.")
SPECIFICITY = _label_rate(
    "specificity", "Specificity", "Of the rows without this label, the share not given it."
)
LABEL_RATES = (PRECISION, RECALL, F1, SPECIFICITY)

MICRO_F1, MACRO_F1 = _rate_averages(F1)
WRONG_LABELS = Metric(
    "wrong_labels",
    "Wrong labels a row",
    "How many labels a row has missed or wrongly given, on average.",
    better="lower",
    bounds=(0, math.inf),
    is_share=False,
    compute=lambda rows: rows.sampling.mean(rows.loss, floor=0),
)
DECISION_METRICS = (
    MICRO_F1,
    MACRO_F1,
    *_rate_averages(PRECISION),
    *_rate_averages(RECALL),
    _row_mean("sample_f1", "Sample F1", "The F1 of each row's own labels, averaged over rows."),
    _row_mean("subset_accuracy", "Subset accuracy", "The share of rows with every label right."),
    linearised_metric(
        "hamming_loss",
        "Hamming loss",
        "The share of all yes-or-no answers that are wrong.",
        lambda rows: _pooled("hamming_loss", "wrong", rows),
        better="lower",
    ),
)
