"""Parts of the data where the model does worse than chance or their classes explain."""

from collections.abc import Collection, Container, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from evalkit.analysis import inputs
from evalkit.analysis.privacy import public
from evalkit.analysis.ranks import ranks
from evalkit.analysis.slices import binning
from evalkit.analysis.slices.clusters import cluster
from evalkit.analysis.slices.screening import PEOPLES_NAMES, Outcome, identifies
from evalkit.analysis.slices.search import Baseline, Condition, Hit, search
from evalkit.analysis.slices.variables import FLAGS, Variable, as_column, read_variable
from evalkit.errors import InputError, check_length
from evalkit.metrics.intervals import Estimate, mean, proportion

SAMPLE = 200_000  # rows searched at most
SAMPLE_CELLS = 10_000_000  # and rows times columns
EXAMPLES = 8
SHOWN_COLUMNS = 30  # beside an example
LEVELS = 50  # in a breakdown; the rarer values share one more
STRATUM = 40  # for regression, rows with neighbouring targets that stand in for a class
CLUSTERS = "embedding cluster"
_DECILES = tuple(range(10, 100, 10))
_UNREADABLE = "its values are not single numbers, texts, flags or dates"


@dataclass(frozen=True)
class Slice:
    description: str  # such as "camera = night and width < 64"
    columns: tuple[str, ...]
    n: int
    error: Estimate  # the error rate; for regression, the mean squared error
    rest: float  # the same on all other rows
    expected: float  # what its mix of classes would give
    share: float  # of all errors
    p_adjusted: float
    examples: tuple[int, ...]  # a few of its worst rows
    shareable: bool  # False when the description quotes a value that nobody chose to publish


@dataclass(frozen=True)
class Slices:
    found: tuple[Slice, ...]  # strongest first
    tried: int
    columns: tuple[str, ...]  # metadata columns searched
    derived: tuple[str, ...]  # picture traits and embedding clusters searched
    left_out: tuple[tuple[str, str], ...]  # a column, and why
    sample: int | None = None  # rows searched, when not all
    shown: tuple[str, ...] = ()  # up to 30 of `columns`, to show beside an example: no patient or customer


@dataclass(frozen=True)
class Level:
    value: str
    n: int
    error: Estimate
    examples: tuple[int, ...]


@dataclass(frozen=True)
class Breakdown:
    """The error at each value of one column, with no search and no test."""

    column: str
    levels: tuple[Level, ...]
    shareable: bool  # False for identifiers, and for more than 20 single values


def find_slices(
    loss: Any,
    metadata: Any,
    *,
    target: Any,
    predicted: Any = None,
    confidence: Any = None,
    traits: Any = None,
    embeddings: Any = None,
    published: Collection[str] = (),
) -> Slices:
    """Search columns, pairs of columns and clusters of embeddings for rows where the model is weak.

    `loss` is (N,): booleans that are true where a classifier is wrong, or a regressor's squared errors.
    `metadata` and `traits` map names to (N,) columns, as a dict, DataFrame or Arrow table; values may be
    missing. `embeddings` is (N, D). A slice is reported when it is worse than its mix of `target` explains,
    after correction for all that were tried. `predicted` and `confidence` help to spot columns that restate
    the outcome, and to pick examples. With no errors or nothing to search, nothing is found. A slice that
    quotes a single text or number is `shareable` only if its column is among those `published`.
    """
    loss = _loss(loss)
    n, labels = len(loss), _classes if loss.dtype == bool else inputs.numbers
    target = labels("target", target, n)
    predicted = None if predicted is None else labels("predicted", predicted, n)
    confidence = None if confidence is None else inputs.numbers("confidence", confidence, n)
    given = _columns("metadata", metadata, n)
    derived = _derived(traits, embeddings, n, given)

    rows = _sample(n, len(given))
    seen = slice(None) if rows is None else rows
    outcome = Outcome(
        loss[seen], target[seen], *(None if part is None else part[seen] for part in (predicted, confidence))
    )
    searched, left_out = _screened(given, rows, outcome)
    made = [v for name in derived if (v := read_variable(name, derived[name], rows)) and len(v.distinct) > 1]
    hits, tried = _search(searched, made, outcome)

    found = []
    if hits:
        whole, expected = None if rows is None else given | derived, _expected(loss, _strata(target, outcome))
        quotable = {*published, *derived}
        found = [_measured(hit, whole, loss, expected, confidence, quotable) for hit in hits]
    return Slices(
        found=tuple(part for part in found if part.error.value > max(part.expected, part.rest)),
        tried=tried,
        columns=tuple(variable.name for variable in searched),
        derived=tuple(variable.name for variable in made),
        left_out=tuple(left_out),
        sample=None if rows is None else len(rows),
        shown=_shown_columns(searched, found),
    )


def breakdown(loss: Any, name: str, column: Any) -> Breakdown:
    """The error at each value of an (N,) column; `loss` is as for `find_slices`.

    Numbers with many values are cut into up to ten ranges. Past 50 values, the rarest share one level.
    Missing values come last.
    """
    loss = _loss(loss)
    variable = read_variable(name, _columns("column", {name: column}, len(loss))[str(name)])
    if variable is None:
        raise InputError(f"Cannot break down by {name!r}: {_UNREADABLE}. Choose another column.")
    categorical = binning.is_categorical(variable)
    feature = binning.by_value(variable) if categorical else binning.by_range(variable, _DECILES)
    counts = np.bincount(feature.bins, minlength=feature.size)
    ranked = 1 + np.argsort(-counts[1:], kind="stable")
    shown = [i for i in sorted(ranked[:LEVELS].tolist()) if counts[i]]
    levels = [_level(_value(feature, i), loss, feature.bins == i) for i in shown]
    if len(rare := ranked[LEVELS:]):
        levels.append(_level(f"({len(rare):,} more)", loss, np.isin(feature.bins, rare)))
    if counts[0]:
        levels.append(_level("(missing)", loss, feature.bins == 0))
    # Asking for a breakdown chooses its values for the card, unless they single out people or records.
    shareable = _is_coarse(variable) and identifies(variable) in (None, PEOPLES_NAMES)
    return Breakdown(name, tuple(levels), shareable)


def _is_coarse(variable: Variable) -> bool:
    return binning.has_few_groups(variable) or not binning.is_categorical(variable)


def _shown_columns(searched: list[Variable], found: list[Slice]) -> tuple[str, ...]:
    """Columns to show beside examples, in the file's order. Those of weak slices are the last to be cut."""
    names = [variable.name for variable in searched if _is_coarse(variable)]
    weak = {column for part in found for column in part.columns}
    kept = set(sorted(names, key=lambda name: name not in weak)[:SHOWN_COLUMNS])
    return tuple(name for name in names if name in kept)


def _loss(values: Any) -> np.ndarray:
    loss = inputs.numbers("loss", values)
    if loss.dtype == bool or (loss.dtype.kind in "iu" and loss.min() >= 0 and loss.max() <= 1):
        return loss.astype(bool, copy=False)
    if loss.min() < 0:
        raise InputError(
            f"loss is negative in row {loss.argmin()}. Give `predicted != target` for a classifier, "
            "or `(predicted - target) ** 2` for a regressor."
        )
    return loss.astype(np.float64, copy=False)


def _classes(name: str, labels: Any, n: int) -> np.ndarray:
    """Labels of any type as small integers. Only which rows share a label matters here."""
    if isinstance(labels, np.ndarray) and labels.dtype.kind == "i":
        labels = inputs.numbers(name, labels, n)
        if labels.min() >= 0 and labels.max() < n:
            return labels
    variable = read_variable(name, _columns(name, {name: labels}, n)[name])
    if variable is None:
        raise InputError(f"Expected one label an example in {name}, but {_UNREADABLE}.")
    return np.searchsorted(variable.distinct, inputs.numbers(name, variable.values))


def _columns(what: str, table: Any, n: int) -> dict[str, Any]:
    if table is None:
        return {}
    if hasattr(table, "column_names"):
        items = list(zip(table.column_names, table.columns, strict=True))
    elif isinstance(table, Mapping) or (hasattr(table, "iloc") and table.ndim == 2):
        items = list(table.items())
    else:
        raise InputError(f"Expected {what} as a dict of columns or a DataFrame, got {type(table).__name__}.")
    columns: dict[str, Any] = {}
    for name, values in items:
        if str(name) in columns:
            raise InputError(f"Two columns of {what} are called {str(name)!r}. Rename one.")
        columns[str(name)] = as_column(values)
        check_length(f"the column {str(name)!r}", len(columns[str(name)]), n)
    return columns


def _derived(traits: Any, embeddings: Any, n: int, taken: Container[str]) -> dict[str, Any]:
    """Traits and clusters as columns, under names that no metadata column has."""
    columns = _columns("traits", traits, n)
    if embeddings is not None:
        columns[CLUSTERS] = cluster(inputs.matrix("embeddings", embeddings, n))
    return {f"{name} (derived)" if name in taken else name: column for name, column in columns.items()}


def _sample(n: int, columns: int) -> np.ndarray | None:
    size = min(SAMPLE, max(SAMPLE_CELLS // max(columns, 1), SAMPLE // 10))
    return np.sort(np.random.default_rng(0).choice(n, size, replace=False)) if n > size else None


def _screened(
    columns: Mapping[str, Any], rows: np.ndarray | None, outcome: Outcome
) -> tuple[list[Variable], list[tuple[str, str]]]:
    """The columns that may be searched, and the others with their reasons."""
    searched, left_out = [], []
    for name, column in columns.items():
        variable = read_variable(name, column, rows)
        if variable is None:
            left_out.append((name, _UNREADABLE))
        elif len(variable.distinct) + np.isnan(variable.values).any() < 2:
            left_out.append((name, "it is the same in every row"))
        elif reason := identifies(variable) or outcome.restated_by(variable):
            left_out.append((name, reason))
        else:
            searched.append(variable)
    return searched, left_out


def _search(given: list[Variable], derived: list[Variable], outcome: Outcome) -> tuple[list[Hit], int]:
    features = [feature for variable in given for feature in binning.features(variable)]
    features += map(_derived_feature, derived)
    baseline = Baseline(_score(outcome.loss), _strata(outcome.target, outcome))
    matters = partial(_is_worse, outcome.loss, _expected(outcome.loss, baseline.strata))
    return search(features, baseline, matters)


def _derived_feature(variable: Variable) -> binning.Feature:
    if not variable.name.startswith(CLUSTERS):
        return binning.features(variable)[0]
    # A cluster mostly follows the prediction, so beside a column that follows the class it restates errors.
    feature = binning.by_value(variable)
    return replace(feature, paired=feature.paired[:0])


def _strata(target: np.ndarray, sample: Outcome) -> np.ndarray:
    """The classes; for regression, narrow stretches of the target's range."""
    if sample.loss.dtype == bool:
        return target
    return np.searchsorted(np.unique(np.sort(sample.target)[STRATUM::STRATUM]), target, side="right")


def _expected(loss: np.ndarray, strata: np.ndarray) -> np.ndarray:
    return (np.bincount(strata, loss) / np.maximum(np.bincount(strata), 1))[strata]


def _score(loss: np.ndarray) -> np.ndarray:
    """What is tested. Squared errors become capped Savage scores, so that no outlier can make a slice."""
    return loss.astype(float) if loss.dtype == bool else -np.log(np.maximum(1 - ranks(loss), 0.01))


def _is_worse(loss: np.ndarray, expected: np.ndarray, rows: np.ndarray) -> bool:
    return bool(loss[rows].mean() > max(expected[rows].mean(), loss.mean()))


def _measured(
    hit: Hit,
    whole: Mapping[str, Any] | None,
    loss: np.ndarray,
    expected: np.ndarray,
    confidence: np.ndarray | None,
    published: Container[str],
) -> Slice:
    """A slice's figures on all rows. `whole` holds the columns when only a sample was searched."""
    members = np.ones(len(loss), bool)
    for feature, start, stop in hit.conditions:
        name = feature.variable.name
        variable = (
            feature.variable if whole is None else read_variable(name, whole[name], like=feature.variable)
        )
        assert variable is not None
        members &= feature.holds(start, stop, variable)
    rows = np.flatnonzero(members)
    return Slice(
        description=" and ".join(feature.describe(start, stop) for feature, start, stop in hit.conditions),
        columns=tuple(condition.feature.variable.name for condition in hit.conditions),
        n=len(rows),
        error=_error(loss[rows]),
        rest=float(loss.mean(where=~members)),
        expected=float(expected[rows].mean()),
        share=float(loss[rows].sum() / loss.sum()),
        p_adjusted=hit.p_adjusted,
        examples=_worst(rows, loss, confidence),
        shareable=all(_is_shareable(condition, published) for condition in hit.conditions),
    )


def _is_shareable(condition: Condition, published: Container[str]) -> bool:
    """A range, a flag and "is missing" quote nothing that a row holds, so they are safe by their type."""
    feature, start, _ = condition
    variable = feature.variable
    return feature.ordered or start == 0 or variable.labels == FLAGS or variable.name in published


def _error(loss: np.ndarray) -> Estimate:
    return proportion(int(loss.sum()), len(loss)) if loss.dtype == bool else mean(loss, floor=0)


def _worst(rows: np.ndarray, loss: np.ndarray, confidence: np.ndarray | None = None) -> tuple[int, ...]:
    """The most confident mistakes among `rows`, or the largest errors."""
    rows = rows[loss[rows] > 0]
    badness = (loss if confidence is None or loss.dtype != bool else confidence)[rows].astype(float)
    if len(rows) > EXAMPLES:
        leading = badness >= np.partition(badness, -EXAMPLES)[-EXAMPLES]
        rows, badness = rows[leading], badness[leading]
    return tuple(rows[np.argsort(-badness, kind="stable")[:EXAMPLES]].tolist())


def _level(value: str, loss: np.ndarray, members: np.ndarray) -> Level:
    rows = np.flatnonzero(members)
    return Level(value, len(rows), _error(loss[rows]), _worst(rows, loss))


def _value(feature: binning.Feature, position: int) -> str:
    if feature.ordered:
        return feature.describe(position, position + 1)
    return public(feature.variable.show(feature.edges[position - 1]))
