"""One prediction for each group, from the mean of its rows' scores or from their majority."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from evalkit.analysis.sampling.columns import group_codes, named_groups, weight_column
from evalkit.analysis.sampling.weights import read_weights
from evalkit.analysis.settings import Settings
from evalkit.analysis.slices.screening import PEOPLES_NAMES, identifies
from evalkit.analysis.slices.variables import read_variable
from evalkit.errors import Advice, InputError, counted, listing
from evalkit.metrics.counts import Cells
from evalkit.runs import arrow
from evalkit.runs.blocks import Matrix
from evalkit.runs.ledger import SetAside
from evalkit.runs.run import Rows, Run


@dataclass(frozen=True)
class Pooling:
    """Which group each row of a split belongs to."""

    codes: np.ndarray
    first: np.ndarray  # each group's first row, ascending
    weights: np.ndarray  # of the rows, summing to 1 in each group

    def mean(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes, self.weights * values)

    def mean_scores(self, scores: Matrix) -> np.ndarray:
        return scores.sum(
            partial(_group_sums, len(self.first)), self.codes, self.weights, description="Pooling"
        )


def _group_sums(count: int, block: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sums = np.zeros((count, block.shape[1]))
    weighted = block * weights[:, None]
    np.add.at(sums, codes, weighted)
    return sums


type Pool = Callable[[Run, Rows, Pooling], Rows]  # a task's way to give each group's first row its prediction


def pool_values(_: Run, rows: Rows, pooling: Pooling) -> Rows:
    assert rows.predicted is not None
    return replace(rows.subset(pooling.first), predicted=pooling.mean(rows.predicted))


def pool_classes(run: Run, rows: Rows, pooling: Pooling) -> Rows:
    pooled = replace(rows.subset(pooling.first), confidence=None, predicted=None)
    if rows.scores is None:
        assert rows.predicted is not None
        return replace(pooled, predicted=_majority(rows, pooling, run.classes))
    scores = pooling.mean_scores(rows.scores)
    pooled = replace(pooled, scores=Matrix.of(scores))
    if run.threshold is None:
        return pooled
    positive = run.positive_class
    score = scores[:, positive] - (scores[:, 1 - positive] if run.score_kind == "logits" else 0)
    return replace(pooled, predicted=np.where(score > run.threshold, positive, 1 - positive).astype(np.int32))


def _majority(rows: Rows, pooling: Pooling, classes: tuple[str, ...]) -> np.ndarray:
    """A tie goes to the more confident votes, and then to the class whose name sorts first."""
    assert rows.predicted is not None
    size = max(len(pooling.first), len(classes))
    confidence = np.zeros(len(rows)) if rows.confidence is None else rows.confidence.astype(float)
    votes = Cells.summed(size, pooling.codes, rows.predicted, pooling.weights, confidence)
    by_name = np.argsort(np.argsort(classes))[votes.predicted]
    order = np.lexsort((by_name, -votes.squared, -votes.count.round(12), votes.true))
    return votes.predicted[order][np.unique(votes.true[order], return_index=True)[1]].astype(np.int32)


def per_group(run: Run, settings: Settings, pool: Pool | None) -> Run:
    """The run with one row for each group. Raises `InputError` without a group, or where its truths differ."""
    if pool is None:
        raise InputError("--per-group needs one class or one value a row. Leave it out.")
    named = named_groups(run, settings)
    if len(named) != 1:
        choices = [
            Advice(group=name) for name in [column.name for column in named] or list(run.rows.metadata)[:5]
        ]
        remedy = t"Name it with {choices}." if choices else t"Add a column such as patient_id."
        raise InputError(t"--per-group needs to know which column holds the groups. {remedy}")
    column, weight = named[0].name, weight_column(run.rows, settings)
    rows = _pooled(run, run.rows, column, weight, pool)
    # A temperature or a threshold is fitted on the validation split, so it must be pooled too.
    others = [other for other in run.others if other is not run.validation]
    if run.validation and column in run.validation.metadata:
        others.append(_pooled(run, run.validation, column, weight, pool))
    merged = SetAside(len(run.rows) - len(rows), f"merged into one prediction for each value of {column}")
    set_aside = (*run.set_aside, merged) if merged.count else run.set_aside
    return replace(run, rows=rows, others=tuple(others), set_aside=set_aside, examination=None)


def _pooled(run: Run, rows: Rows, column: str, weight: str | None, pool: Pool) -> Rows:
    _, first, codes = np.unique(group_codes(rows.metadata[column]), return_index=True, return_inverse=True)
    codes, first = np.argsort(np.argsort(first))[codes], np.sort(first)
    if len(differing := np.flatnonzero(rows.target != rows.target[first][codes])):
        mixed = set(codes[differing].tolist())
        row = int(differing[0])
        pair = [int(first[codes[row]]), row]
        raise InputError(
            f"--per-group needs one truth for each group, but it varies within "
            f"{counted(len(mixed), 'value')} of {column}, as in the rows "
            f"{listing(rows.names(np.array(pair)))}. Leave out --per-group: "
            "the intervals allow for the groups all the same."
        )
    weights = read_weights(rows, weight)
    shares = np.ones(len(rows)) if weights is None else weights
    pooled = pool(run, rows, Pooling(codes, first, shares / np.bincount(codes, shares)[codes]))
    metadata = {
        name: values
        for name, values in pooled.metadata.items()
        if arrow.take(values, codes).equals(
            rows.metadata[name]
        )  # what varies within a group says nothing of it
    }
    if weight is not None and weights is not None:
        metadata[weight] = arrow.chunked(arrow.from_numpy(np.bincount(codes, weights) / np.bincount(codes)))
    return replace(pooled, metadata=metadata, ids=_group_ids(column, pooled), embeddings=None, answers=None)


def _group_ids(column: str, pooled: Rows) -> arrow.Column | None:
    """Groups go by their values, so that two runs pair up, unless those are people's names or have gaps."""
    values = pooled.metadata[column]
    variable = read_variable(column, values)
    is_private = variable is None or identifies(variable) == PEOPLES_NAMES or "name" in variable.words
    return pooled.ids if is_private or values.null_count else values
