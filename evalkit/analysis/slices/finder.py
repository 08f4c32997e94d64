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
from evalkit.analysis.slices.search import Condition, Expectation, Hit, search
from evalkit.analysis.slices.variables import FLAGS, UNREADABLE, Variable, named_columns, read_variable
from evalkit.errors import InputError
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.rows import RowTable

type Strata = Callable[[np.ndarray], np.ndarray]

SAMPLE = 200_000  # rows searched at most
SAMPLE_CELLS = 10_000_000  # and rows times columns
SHOWN_COLUMNS = 30  # beside an example
STRATUM = 40  # for regression, rows with neighbouring targets that stand in for a class
CLUSTERS = "embedding cluster"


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
    strata: Strata = np.asarray if has_classes else value_strata
    return search_slices(
        RowTable(target, predicted, loss, columns), strata, metadata, traits, embeddings, published
    )


def value_strata(target: np.ndarray) -> np.ndarray:
    """For (N,) values, narrow stretches of their range that stand in for classes."""
    size = max(STRATUM, STRATUM * len(target) // SAMPLE)
    return np.searchsorted(np.unique(np.sort(target)[size::size]), target, side="right")


def search_slices(
    table: RowTable, strata: Strata, metadata: Any, traits: Any, embeddings: Any, published: Collection[str]
) -> Slices:
    """As `find_slices`, for a table of rows and its task's `strata`."""
    given = named_columns("metadata", metadata, len(table))
    derived = _derived(traits, embeddings, len(table), given)
    rows = _sample(len(table), len(given))
    sample = table if rows is None else table.take(rows)
    searched, left_out = _screened(given, rows, OutcomeScreen(sample))
    variables = (read_variable(name, column, rows) for name, column in derived.items())
    made = [variable for variable in variables if variable and len(variable.distinct) > 1]
    hits, tried = _search(searched, made, sample, strata)

    found = []
    if hits:
        whole, expected = (
            None if rows is None else given | derived,
            _expected(table.loss, strata(table.target)),
        )
        found = [_measured(hit, whole, table, expected, {*published, *derived}) for hit in hits]
    return Slices(
        found=tuple(part for part in found if part.error.value > max(part.expected, part.rest)),
        tried=tried,
        columns=tuple(variable.name for variable in searched),
        derived=tuple(variable.name for variable in made),
        left_out=tuple(left_out),
        sample=None if rows is None else len(rows),
        shown=_shown_columns(searched, found),
    )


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


def _sample(n: int, columns: int) -> np.ndarray | None:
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
    given: list[Variable], derived: list[Variable], sample: RowTable, strata: Strata
) -> tuple[list[Hit], int]:
    features = [feature for variable in given for feature in binning.features(variable)]
    features += map(_derived_feature, derived)
    expectation = Expectation(_score(sample.loss), strata(sample.target), sample.sampling)
    matters = partial(_is_worse, sample.loss, _expected(sample.loss, expectation.strata))
    return search(features, expectation, matters)


def _derived_feature(variable: Variable) -> binning.Feature:
    if not variable.name.startswith(CLUSTERS):
        return binning.features(variable)[0]
    # A cluster mostly follows the prediction, so beside a column that follows the class it restates errors.
    feature = binning.by_value(variable)
    return replace(feature, paired=feature.paired[:0])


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
    table: RowTable,
    expected: np.ndarray,
    published: Container[str],
) -> Slice:
    """A slice's figures on all rows. `whole` holds the columns when only a sample was searched."""
    loss, members = table.loss, np.ones(len(table), bool)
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
        error=table.sampling.take(rows).mean(loss[rows], floor=0),
        rest=float(loss.mean(where=~members)),
        expected=float(expected[rows].mean()),
        share=float(loss[rows].sum() / loss.sum()),
        p_adjusted=hit.p_adjusted,
        examples=worst_examples(table, rows),
        rows=rows,
        shareable=all(_is_shareable(condition, published) for condition in hit.conditions),
    )


def _is_shareable(condition: Condition, published: Container[str]) -> bool:
    """A range, a flag and "is missing" quote nothing that a row holds, so they are safe by their type."""
    feature, start, _ = condition
    variable = feature.variable
    return feature.ordered or start == 0 or variable.labels == FLAGS or variable.name in published
