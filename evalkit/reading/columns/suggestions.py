"""Which columns and class orders a refusal can offer, going by how the values agree."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import product

import numpy as np
import pyarrow as pa

from evalkit.errors import Advice, InputError
from evalkit.reading import headers
from evalkit.reading.columns import labels, scanning
from evalkit.reading.columns.labels import Labels
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables.table import Table
from evalkit.runs import arrow

_ROWS = 2000  # in which two columns are compared
_COLUMNS = 30  # from each end of a wide table
_OFFERS = 4
_AGREEMENT = 0.2  # beyond chance, from which a column is worth offering
_CORRELATION = 0.5  # the same, for measurements
_WIDEST = 1000  # classes whose order is looked for


def column_advice(
    table: Table, options: ReadOptions, truths: Sequence[str], predictions: Sequence[str]
) -> list[Advice]:
    """Pairs of one of `truths` and one of `predictions` that agree as a model and its labels do.

    A pair that never differs is left out: one is a copy of the other, and would score 100%.
    """
    truths = [name for name in _comparable(table, truths) if not headers.says(name, "PRED")]
    predictions = [name for name in _comparable(table, predictions) if not headers.is_only_truth(name)]
    sampled = cache(partial(_labels_at, table, rows=arrow.spread_rows(len(table), _ROWS)))
    advice = []
    for truth, predicted in product(truths, predictions):
        if table.holds_fractions(truth) or table.holds_fractions(predicted):
            agrees = _correlation(table, truth, predicted) > _CORRELATION
        else:
            agrees = _label_agreement(sampled(truth), sampled(predicted)) > _AGREEMENT
        if agrees and not is_copy(table, truth, predicted):
            # With a file of truth, --target would name a column of that file.
            named = {"target": truth} if options.truth is None else {}
            advice.append(Advice(**named, **prediction_options(table, truth, predicted)))
        if len(advice) == _OFFERS:
            break
    return advice


def truth_advice(table: Table, truths: Sequence[str], scores: Sequence[str]) -> list[Advice]:
    """Those of `truths` that the highest of the `scores` predicts, but for any that only repeats it."""
    try:
        matrix = table.matrix(scores)
        rows, top = scanning.sample_top_columns(matrix, np.zeros(len(table), np.int32))
    except InputError:  # scores that cannot be read show nothing
        return []
    numbers = [str(place) for place in range(matrix.width)]
    named = [labels.spelling(found[1]) for found in map(headers.per_class, scores) if found]
    kept = arrow.spread_rows(len(rows), _ROWS)
    advice = []
    for name in _comparable(table, truths):
        truth = _labels_at(table, name, rows[kept])
        if truth is None:
            continue
        is_named = len(named) == matrix.width and not set(named).isdisjoint(truth.names)
        true, guessed = _shared_codes(truth, Labels("", named if is_named else numbers, top[kept]))
        if kappa(true, guessed) > _AGREEMENT and not np.array_equal(true, guessed):
            advice.append(Advice(target=name))
    return advice[:_OFFERS]


def prediction_options(table: Table, truth: str, predicted: str) -> dict[str, object]:
    """The options that read a column as the predictions, with `free_text` if it has blank answers."""
    if not (table.holds_fractions(truth) or table.holds_fractions(predicted)) and table.axes(truth) == 1:
        true, guessed = (labels.labels_of(name, table.column(name)) for name in (truth, predicted))
        if ((true.codes >= 0) & (guessed.codes < 0)).any():
            return {"predicted": predicted, "free_text": True}
    return {"predicted": predicted}


def is_copy(table: Table, one: str, other: str) -> bool:
    """Whether two columns hold the same value in every row where both have one."""
    if table.axes(one) > 1 or table.axes(other) > 1:
        return False
    try:
        if table.holds_fractions(one) or table.holds_fractions(other):
            return np.array_equal(table.numbers(one), table.numbers(other), equal_nan=True)
        first, second = _shared_codes(*(labels.labels_of(name, table.column(name)) for name in (one, other)))
    except InputError:  # values that cannot be compared are no copies
        return False
    return len(first) > 0 and np.array_equal(first, second)


def kappa(one: np.ndarray, other: np.ndarray) -> float:
    """Agreement beyond chance of two (N,) arrays of codes from -1, and 0 where there is no room for any."""
    if not len(one):
        return 0.0
    size = max(one.max(), other.max()) + 2
    chance = np.bincount(one + 1, minlength=size) @ np.bincount(other + 1, minlength=size) / len(one) ** 2
    return float(((one == other).mean() - chance) / (1 - chance)) if chance < 1 else 0.0


def cross_counts(one: np.ndarray, other: np.ndarray, size: int) -> np.ndarray:
    """(size, size) counts of the pairs of codes in two (N,) arrays. A pair with a -1 is left out."""
    is_known = (one >= 0) & (other >= 0)
    cells = one[is_known].astype(np.int64) * size + other[is_known]
    return np.bincount(cells, minlength=size * size).reshape(size, size)


def class_order(named: Labels, numbers: np.ndarray) -> list[str] | None:
    """The labels in `named` in the order of the (N,) class numbers that go with them, if each has its own."""
    size = len(named.names)
    if size > _WIDEST or numbers.max(initial=-1) != size - 1:
        return None
    counts = cross_counts(named.codes, numbers, size)
    owners = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).argmax(axis=0)
    return [named.names[owner] for owner in owners] if len(set(owners)) == size else None


def _comparable(table: Table, names: Sequence[str]) -> list[str]:
    if len(names) > 2 * _COLUMNS:
        names = [*names[:_COLUMNS], *names[-_COLUMNS:]]
    plain = [name for name in names if table.axes(name) == 1 and not headers.is_outcome(name)]
    return [name for name in plain if table.holds_text(name) or _holds_values(table, name)]


def _holds_values(table: Table, name: str) -> bool:
    return table.holds_numbers(name) and not pa.types.is_nested(table.column(name).type)


def _labels_at(table: Table, name: str, rows: np.ndarray) -> Labels | None:
    try:
        return labels.labels_of(name, arrow.take(table.column(name), rows))
    except InputError:  # such as long text
        return None


def _label_agreement(truth: Labels | None, predicted: Labels | None) -> float:
    if truth is None or predicted is None:
        return 0.0
    return kappa(*_shared_codes(truth, predicted))


def _shared_codes(truth: Labels, predicted: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Two columns numbered alike, in the rows where both have a label."""
    predicted = predicted.renamed(labels.without_affix(predicted.names, truth.names))
    numbers: dict[str, int] = {}
    codes = []
    for column in (truth, predicted):
        keys = [labels.BOOLEANS.get(name.lower(), name) for name in column.names]
        codes.append(column.positions([numbers.setdefault(key, len(numbers)) for key in keys]))
    both = (truth.codes >= 0) & (predicted.codes >= 0)
    return codes[0][both], codes[1][both]


def _correlation(table: Table, truth: str, predicted: str) -> float:
    """Of measurements, and 0 if the predictions are on another scale than the truth."""
    if not (table.holds_numbers(truth) and table.holds_numbers(predicted)) or table.holds_flags(predicted):
        return 0.0
    try:
        pair = np.stack([table.numbers(truth), table.numbers(predicted)]).astype(np.float64)
    except InputError:
        return 0.0
    true, guessed = pair[:, np.isfinite(pair).all(axis=0)]
    with np.errstate(all="ignore"):
        if len(true) < 3 or not np.mean((true - guessed) ** 2) < 2 * true.var():
            return 0.0
        return float(np.nan_to_num(np.corrcoef(true, guessed)[0, 1]))
