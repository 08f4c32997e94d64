"""Screen the columns, search them, and measure the slices that are found."""

from collections.abc import Callable, Collection, Container, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from evalkit.analysis import inputs
from evalkit.analysis.base import not_in_json
from evalkit.analysis.gallery import worst_examples
from evalkit.analysis.ranks import ranks
from evalkit.analysis.slices import binning
from evalkit.analysis.slices.clusters import cluster
from evalkit.analysis.slices.screening import OutcomeScreen, identifies
from evalkit.analysis.slices.search import Condition, Hit, search
from evalkit.analysis.slices.variables import FLAGS, UNREADABLE, Variable, named_columns, read_variable
from evalkit.errors import InputError
from evalkit.formatting import percent
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.excess import Expectation, expected_by
from evalkit.metrics.rows import RowTable

type Strata = Callable[[np.ndarray], np.ndarray]

SAMPLE = 200_000  # rows searched at most
SAMPLE_CELLS = 10_000_000  # and rows times columns
SHOWN_COLUMNS = 30  # beside an example
STRATUM = 40  # for regression, rows with neighbouring targets that stand in for a class
CLUSTERS = "embedding cluster"
SIDE_SHARE = 0.15  # of the allowed false alarms, for each search beside the main one
MOST_BESIDE = 3  # slices from each of those
GROUP_SHARE = (
    0.05  # of all errors, for one group to be listed: where errors cluster, some group is always worst
)
MISSES, FALSE_ALARMS = "misses", "false alarms"


@dataclass(frozen=True)
class Distinction:
    """A class, condition or word that is commoner in a cluster than elsewhere."""

    description: str
    share: float
    elsewhere: float


@dataclass(frozen=True)
class Portrait:
    """What a cluster of embeddings holds."""

    classes: tuple[Distinction, ...]
    conditions: tuple[Distinction, ...]  # on metadata and picture traits
    words: tuple[Distinction, ...]
    pairs: tuple[tuple[int, int], ...] = not_in_json()  # a typical mistake, and a similar row that is right

    @property
    def summary(self) -> str:
        """Such as "62% “cat”, 80% with brightness < 0.3"; empty if nothing sets the cluster apart."""
        parts = [f"{percent(one.share, 0)} “{one.description}”" for one in self.classes[:2]]
        parts += [f"{percent(one.share, 0)} with {one.description}" for one in self.conditions[:1]]
        parts += [f"{percent(one.share, 0)} with the word “{one.description}”" for one in self.words[:1]]
        return ", ".join(parts)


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
    rows: np.ndarray = not_in_json()
    # MISSES or FALSE_ALARMS, when the slice and its figures are of the positives or of the negatives alone.
    errors: str | None = None
    phrase: str | None = None  # for a slice of words
    true_class: int | None = None  # when that slice, and `rest`, are of one class alone
    portrait: Portrait | None = None  # for a cluster

    @property
    def condition(self) -> str:
        """The description without the kind of error."""
        return self.description.removesuffix(f" ({self.errors})")

    @property
    def is_cluster(self) -> bool:
        return any(column.startswith(CLUSTERS) for column in self.columns)


@dataclass(frozen=True)
class Slices:
    found: tuple[Slice, ...]  # strongest first
    tried: int
    columns: tuple[str, ...]  # metadata columns searched
    derived: tuple[str, ...]  # picture traits and embedding clusters searched
    left_out: tuple[tuple[str, str], ...]  # a column, and why
    sample: int | None = None  # rows searched, when not all
    shown: tuple[str, ...] = ()  # up to 30 of `columns`, to show beside an example: no patient or customer
    text_sample: int | None = None  # rows whose words were searched, when not all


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
    loss = inputs.as_loss(loss)
    n, has_classes = len(loss), loss.dtype == bool
    read_labels = _classes if has_classes else inputs.numbers
    target = read_labels("target", target, n)
    # Without predictions, no column can be found to restate them rather than the target.
    predicted = target if predicted is None else read_labels("predicted", predicted, n)
    columns = {} if confidence is None else {"confidence": inputs.numbers("confidence", confidence, n)}
    strata: Strata = (lambda target: target) if has_classes else value_strata
    return search_slices(
        RowTable(target, predicted, loss, columns), strata, metadata, traits, embeddings, published
    )


def value_strata(target: np.ndarray) -> np.ndarray:
    """For (N,) values, narrow stretches of their range that stand in for classes."""
    size = max(STRATUM, STRATUM * len(target) // SAMPLE)
    return np.searchsorted(np.unique(np.sort(target)[size::size]), target, side="right")


@dataclass(frozen=True)
class _Scope:
    """What one search covers."""

    errors: str | None = None  # as in `Slice`
    group: str | None = None  # the column whose own values are searched, if only those are

    def rows(self, table: RowTable) -> np.ndarray | slice:
        if self.errors is None:
            return slice(None)
        return np.flatnonzero((table.target == table.positive) == (self.errors == MISSES))

    def table(self, table: RowTable) -> RowTable:
        rows = self.rows(table)
        part = table if isinstance(rows, slice) else table.take(rows)
        return replace(part, sampling=part.sampling.ungrouped) if self.group else part

    def features(self, features: list[binning.Feature], table: RowTable) -> list[binning.Feature]:
        if self.group:
            return [binning.by_value(one.variable) for one in features if one.variable.name == self.group][:1]
        rows = self.rows(table)
        return [replace(feature, bins=feature.bins[rows]) for feature in features]


def search_slices(
    table: RowTable,
    strata: Strata,
    metadata: Any,
    traits: Any,
    embeddings: Any,
    published: Collection[str],
    group: str | None = None,
) -> Slices:
    """As `find_slices`, for a table of rows and its task's `strata`.

    With two classes, misses and false alarms are also searched apart; and so are the values of the `group` column.
    """
    given = named_columns("metadata", metadata, len(table))
    derived = _derived(traits, embeddings, len(table), given)
    rows = sample_rows(len(table), len(given))
    sample = table if rows is None else table.take(rows)
    searched, left_out = _screened(given, rows, OutcomeScreen(sample))
    variables = (read_variable(name, column, rows) for name, column in derived.items())
    made = [variable for variable in variables if variable and len(variable.distinct) > 1]
    features = [feature for variable in searched for feature in binning.features(variable)]
    features += map(_derived_feature, made)

    sides = [] if table.positive is None else [_Scope(MISSES), _Scope(FALSE_ALARMS)]
    sides += [_Scope(group=group)] if any(variable.name == group for variable in searched) else []
    whole = None if rows is None else given | derived
    found, tried = list[Slice](), 0
    for scope in (_Scope(), *sides):
        share = SIDE_SHARE if scope in sides else 1 - SIDE_SHARE * len(sides)
        hits, count = _search(scope.features(features, sample), scope.table(sample), strata, share)
        measured = (_measured(hit, whole, table, scope, strata, {*published, *derived}) for hit in hits)
        worse = [part for part in measured if part.error.value > max(part.expected, part.rest)]
        worse = [part for part in worse if not scope.group or part.share >= GROUP_SHARE]
        fresh = [part for part in worse if not any(_covers(other, part, table.wrong) for other in found)]
        found += fresh[:MOST_BESIDE] if scope in sides else worse
        tried += count
    return Slices(
        found=tuple(found),
        tried=tried,
        columns=tuple(variable.name for variable in searched),
        derived=tuple(variable.name for variable in made),
        left_out=tuple(left_out),
        sample=None if rows is None else len(rows),
        shown=_shown_columns(searched, found),
    )


def _covers(listed: Slice, part: Slice, wrong: np.ndarray) -> bool:
    """Whether a listed slice holds most of another's errors, and they are not lost among its own."""
    errors, own = part.rows[wrong[part.rows]], listed.rows[wrong[listed.rows]]
    shared = len(np.intersect1d(errors, own, assume_unique=True))
    return shared > len(errors) / 2 and shared >= len(own) / 4


def _shown_columns(searched: list[Variable], found: list[Slice]) -> tuple[str, ...]:
    """Columns to show beside examples, in the file's order. Those of weak slices are the last to be cut."""
    names = [variable.name for variable in searched if binning.is_coarse(variable)]
    weak = {column for part in found for column in part.columns}
    kept = set(sorted(names, key=lambda name: name not in weak)[:SHOWN_COLUMNS])
    return tuple(name for name in names if name in kept)


def _classes(name: str, labels: Any, n: int) -> np.ndarray:
    """Labels of any type as small integers. Only which rows share a label matters here."""
    if isinstance(labels, np.ndarray) and labels.dtype.kind == "i":
        labels = inputs.numbers(name, labels, n)
        if labels.min() >= 0 and labels.max() < n:
            return labels
    variable = read_variable(name, named_columns(name, {name: labels}, n)[name])
    if variable is None:
        raise InputError(f"Expected one label an example in {name}, but {UNREADABLE}.")
    return np.searchsorted(variable.distinct, inputs.numbers(name, variable.values))


def _derived(traits: Any, embeddings: Any, n: int, taken: Container[str]) -> dict[str, Any]:
    """Traits and clusters as columns, under names that no metadata column has."""
    columns = named_columns("traits", traits, n)
    if embeddings is not None:
        columns[CLUSTERS] = cluster(inputs.matrix("embeddings", embeddings, n))
    return {f"{name} (derived)" if name in taken else name: column for name, column in columns.items()}


def sample_rows(n: int, columns: int) -> np.ndarray | None:
    """The rows to search in that many columns; None for all."""
    size = min(SAMPLE, max(SAMPLE_CELLS // max(columns, 1), SAMPLE // 10))
    return np.sort(np.random.default_rng(0).choice(n, size, replace=False)) if n > size else None


def _screened(
    columns: Mapping[str, Any], rows: np.ndarray | None, outcome: OutcomeScreen
) -> tuple[list[Variable], list[tuple[str, str]]]:
    """The columns that may be searched, and the others with their reasons."""
    searched, left_out = [], []
    for name, column in columns.items():
        variable = read_variable(name, column, rows)
        if variable is None:
            left_out.append((name, UNREADABLE))
        elif len(variable.distinct) + np.isnan(variable.values).any() < 2:
            left_out.append((name, "it is the same in every row"))
        elif reason := identifies(variable) or outcome.restated_by(variable):
            left_out.append((name, reason))
        else:
            searched.append(variable)
    return searched, left_out


def _search(
    features: list[binning.Feature], rows: RowTable, strata: Strata, share: float
) -> tuple[list[Hit], int]:
    if not len(rows) or not rows.sampling.has_intervals:
        return [], 0
    expectation = Expectation(tested_score(rows.loss), strata(rows.target), rows.sampling)
    matters = partial(_is_worse, rows.loss, expected_by(rows.loss, expectation.strata))
    return search(features, expectation, matters, share)


def _derived_feature(variable: Variable) -> binning.Feature:
    if not variable.name.startswith(CLUSTERS):
        return binning.features(variable)[0]
    # A cluster mostly follows the prediction, so beside a column that follows the class it restates errors.
    feature = binning.by_value(variable)
    return replace(feature, paired=feature.paired[:0])


def tested_score(loss: np.ndarray) -> np.ndarray:
    """What is tested. Squared errors become capped Savage scores, so that no outlier can make a slice."""
    return loss.astype(float) if loss.dtype == bool else -np.log(np.maximum(1 - ranks(loss), 0.01))


def _is_worse(loss: np.ndarray, expected: np.ndarray, rows: np.ndarray) -> bool:
    return bool(loss[rows].mean() > max(expected[rows].mean(), loss.mean()))


def _measured(
    hit: Hit,
    whole: Mapping[str, Any] | None,
    table: RowTable,
    scope: _Scope,
    strata: Strata,
    published: Container[str],
) -> Slice:
    """A slice's figures on all the rows in scope. `whole` holds the columns when only a sample was searched."""
    members = np.ones(len(table), bool)
    for feature, start, stop in hit.conditions:
        name = feature.variable.name
        variable = (
            feature.variable if whole is None else read_variable(name, whole[name], like=feature.variable)
        )
        assert variable is not None
        members &= feature.holds(start, stop, variable)
    description = " and ".join(feature.describe(start, stop) for feature, start, stop in hit.conditions)
    description = f"{description} ({scope.errors})" if scope.errors else description
    columns = tuple(condition.feature.variable.name for condition in hit.conditions)
    in_scope = np.arange(len(table))[scope.rows(table)]
    return replace(
        measure_slice(
            description, columns, members, table, in_scope, scope.table(table), strata, hit.p_adjusted
        ),
        errors=scope.errors,
        shareable=all(_is_shareable(condition, published) for condition in hit.conditions),
    )


def measure_slice(
    description: str,
    columns: tuple[str, ...],
    members: np.ndarray,
    table: RowTable,
    in_scope: np.ndarray,
    part: RowTable,
    strata: Strata,
    p_adjusted: float,
) -> Slice:
    """The figures of the table's (N,) `members`, among the rows `in_scope`, whose own table is `part`."""
    inside, outside = np.flatnonzero(members[in_scope]), np.flatnonzero(~members[in_scope])
    loss, sampling, own = part.loss, part.sampling, part.sampling.take(inside)
    return Slice(
        description=description,
        columns=columns,
        n=len(inside),
        error=own.mean(loss[inside], floor=0),
        rest=sampling.take(outside).average(loss[outside]),
        expected=own.average(expected_by(loss, strata(part.target), sampling.weights)[inside]),
        share=sampling.average(loss * members[in_scope]) / sampling.average(loss),
        p_adjusted=p_adjusted,
        examples=worst_examples(table, in_scope[inside]),
        shareable=False,
        rows=in_scope[inside],
    )


def _is_shareable(condition: Condition, published: Container[str]) -> bool:
    """A range, a flag and "is missing" quote nothing that a row holds, so they are safe by their type."""
    feature, start, _ = condition
    variable = feature.variable
    return feature.ordered or start == 0 or variable.labels == FLAGS or variable.name in published
