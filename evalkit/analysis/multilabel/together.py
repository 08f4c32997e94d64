"""Pairs of labels that the model gives together more, or less, than they occur together."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evalkit.analysis.base import (
    Analysis,
    Columns,
    Finding,
    RowSet,
    Section,
    as_columns,
    as_records,
    not_in_json,
)
from evalkit.analysis.context import Context
from evalkit.analysis.gallery import worst_examples
from evalkit.analysis.multilabel.mixups import crossed
from evalkit.analysis.results import Results
from evalkit.errors import counted
from evalkit.metrics.counts import Cells
from evalkit.metrics.estimate import ALPHA
from evalkit.metrics.intervals import ratio
from evalkit.metrics.label_sets import LabelSets
from evalkit.metrics.rows import RowTable

TESTED = 12  # pairs in each direction
LEAST_RATIO = 1.5  # of given to expected, or its inverse


@dataclass(frozen=True)
class Pairing:
    """Counts of the rows on which both labels are known, by weight where rows have one."""

    first: int
    second: int
    true: float  # rows that have both
    expected: float  # the same, scaled by how often the model gives each label at all
    given: float  # rows that are given both
    p_adjusted: float
    rows: np.ndarray = not_in_json()  # wrongly given both; or, where that is too rare, not given both

    @property
    def is_too_common(self) -> bool:
        return self.given > self.expected


def _run(context: Context) -> tuple[Pairing, ...]:
    rows, sets = context.rows, context.rows.label_sets
    assert sets is not None and sets.predicted is not None
    pairs = len(rows.classes) * (len(rows.classes) - 1) / 2
    candidates = _candidates(sets.true, sets.predicted, rows.sampling.weights)
    tested = [_test(rows, first, second, pairs) for first, second in candidates]
    found = [one for one in tested if one and one.p_adjusted < ALPHA and len(one.rows)]
    return tuple(sorted(found, key=lambda one: -abs(one.given - one.expected)))


def _candidates(true: LabelSets, given: LabelSets, weights: np.ndarray | None) -> list[tuple[int, int]]:
    """The pairs whose counts lie farthest from what is expected, on either side."""
    scale = ratio(given.by_label(weights), true.by_label(weights), 0.0)
    both, predicted = crossed(true, true, weights), crossed(given, given, weights)
    expected = both.count * scale[both.true] * scale[both.predicted]
    first, second = np.append(both.true, predicted.true), np.append(both.predicted, predicted.predicted)
    sides = np.append(-expected, predicted.count), np.append(expected, predicted.count)
    cells = Cells.summed(true.width, first, second, *sides)
    score = ratio(cells.count, np.sqrt(cells.squared), 0.0)
    is_large = np.abs(cells.count) >= cells.squared * (LEAST_RATIO - 1) / (LEAST_RATIO + 1)
    kept = np.flatnonzero((cells.true < cells.predicted) & is_large)
    kept = kept[np.argsort(score[kept], kind="stable")]
    chosen = np.union1d(kept[:TESTED], kept[-TESTED:])
    return list(zip(cells.true[chosen].tolist(), cells.predicted[chosen].tolist(), strict=True))


def _test(rows: RowTable, first: int, second: int, tests: float) -> Pairing | None:
    sets = rows.label_sets
    assert sets is not None and sets.predicted is not None
    known = np.flatnonzero(~(sets.unknown.has(first) | sets.unknown.has(second)))
    sampling = rows.sampling.take(known)
    true, given = ([side.has(k)[known] for k in (first, second)] for side in (sets.true, sets.predicted))
    if not all(map(np.any, true + given)):
        return None
    shares = [[sampling.average(one) for one in side] for side in (true, given)]
    scale = float(np.prod(shares[1]) / np.prod(shares[0]))
    both_true, both_given = np.logical_and(*true), np.logical_and(*given)
    expected = scale * sampling.average(both_true)
    margins = sum(given[i] / shares[1][i] - true[i] / shares[0][i] for i in range(2))
    excess = sampling.average(both_given) - expected
    p = sampling.change(excess, both_given - scale * both_true - expected * margins).p
    p = np.maximum(p, _count_test(both_given, both_true, scale, sampling.weights))
    total = len(known) if sampling.weights is None else float(sampling.weights.sum())
    return Pairing(
        first,
        second,
        sampling.average(both_true) * total,
        expected * total,
        (expected + excess) * total,
        min(float(p) * tests, 1.0),
        known[both_given & ~both_true if excess > 0 else both_true & ~both_given],
    )


def _count_test(given: np.ndarray, true: np.ndarray, scale: float, weights: np.ndarray | None) -> float:
    """A floor under the p-value, as for two Poisson counts. A few rows with both labels hide their own variance."""
    weights = np.ones(len(true)) if weights is None else weights
    excess, variance = (
        weights @ given - scale * (weights @ true),
        scale * (weights**2 @ given + weights**2 @ true),
    )
    return math.erfc(abs(excess) / math.sqrt(2 * variance)) if variance else 1.0


def _findings(pairings: tuple[Pairing, ...], context: Context) -> Iterator[Finding]:
    one, names = pairings[0], context.rows.classes
    text = (
        f"The model gives “{names[one.first]}” and “{names[one.second]}” together too "
        f"{'often' if one.is_too_common else 'seldom'}: on {counted(round(one.given), 'row')}, where "
        f"{round(one.expected):,} would match the labels."
    )
    examples = worst_examples(context.rows, one.rows)
    yield Finding("label-pairing", text, "together", priority=90, rows=one.rows, examples=examples)


def _row_sets(pairings: tuple[Pairing, ...], context: Context) -> Iterator[RowSet]:
    for i, one in enumerate(pairings):
        names = " and ".join(context.rows.classes[k] for k in (one.first, one.second))
        title = f"{'Wrongly given' if one.is_too_common else 'Not given'} both {names}"
        examples = worst_examples(context.rows, one.rows)
        yield RowSet(f"together-{i}", title, examples, len(one.rows), one.rows, kind="Pair of labels")


def _table(pairings: tuple[Pairing, ...], results: Results) -> Columns:
    columns = as_columns(pairings, Pairing)
    return columns | {side: [results.classes[k] for k in columns[side]] for side in ("first", "second")}


TOGETHER = Analysis(
    "together",
    _run,
    section=Section("together", "Together"),
    findings=_findings,
    row_sets=_row_sets,
    to_json=lambda pairings, results: {"label_pairings": as_records(_table(pairings, results))},
    tables={"together": _table},
    empty=(),
)
