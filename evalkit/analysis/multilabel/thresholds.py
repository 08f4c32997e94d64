"""The score above which each label is given, and `--choose-threshold` for each label."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from evalkit.analysis.base import Analysis
from evalkit.analysis.context import Context
from evalkit.analysis.decisions import choice_json, cross_fit_parts
from evalkit.analysis.results import Results
from evalkit.analysis.sampling.design import Design
from evalkit.analysis.sampling.weights import read_weights
from evalkit.errors import InputError, counted, listing
from evalkit.metrics.label_sets import LabelSets
from evalkit.metrics.rows import RowTable
from evalkit.metrics.scores import floats
from evalkit.metrics.thresholds import ThresholdChoice, ThresholdRule
from evalkit.runs.run import Rows, Run

DEFAULTS = frozendict(probs=0.5, logits=0.0)
HELD_CELLS = 1 << 25  # scores in memory while thresholds are chosen


@dataclass(frozen=True)
class LabelThresholds:
    values: tuple[float, ...]
    choice: ThresholdChoice | None


@dataclass(frozen=True)
class _Column:
    """One label's known cells."""

    rows: np.ndarray
    scores: np.ndarray
    is_true: np.ndarray

    def choose(
        self, rule: ThresholdRule, weights: np.ndarray | None, among: np.ndarray | None = None
    ) -> float:
        """On all the rows, or those that the (N,) mask `among` marks. NaN if no threshold meets the rule."""
        kept = np.ones(len(self.rows), bool) if among is None else among[self.rows]
        # Of the many scores under every positive, only the highest can matter.
        lowest = self.scores.min(where=kept & self.is_true, initial=np.inf)
        kept &= self.scores >= self.scores.max(where=kept & (self.scores < lowest), initial=-np.inf)
        return rule.choose(
            self.scores[kept], self.is_true[kept], None if weights is None else weights[self.rows[kept]]
        )


def common_threshold(run: Run, kind: str | None) -> float | None:
    """The one threshold for every label, unless the scores only rank and the run names none."""
    return DEFAULTS.get(kind or "") if run.threshold is None else run.threshold


def _columns(source: Rows) -> Iterator[_Column]:
    scores, sets = source.scores, source.label_sets
    assert scores is not None and sets is not None
    step = max(HELD_CELLS // len(source), 1)
    for start in range(0, scores.width, step):
        strip = np.hstack(scores.sum(partial(_strip, slice(start, start + step)), description="Thresholds"))
        for k, column in enumerate(strip, start):
            is_true = np.zeros(len(source), bool)
            is_true[sets.true.rows_with(k)] = True
            rows = np.delete(np.arange(len(source)), sets.unknown.rows_with(k))
            yield _Column(rows, column[rows], is_true[rows])


def _strip(labels: slice, block: np.ndarray) -> list[np.ndarray]:
    return [floats(block[:, labels]).T.copy()]


def choose_thresholds(
    run: Run, rows: RowTable, design: Design, rule: ThresholdRule
) -> tuple[Run, ThresholdChoice]:
    """The run with the labels that `rule` gives. No row is scored by a threshold that it helped to choose.

    A label for which no threshold meets the rule keeps the common one.
    """
    sets, validation = run.rows.label_sets, run.validation
    if rows.scores is None or sets is None:
        raise InputError("--choose-threshold needs a score for each label. Leave it out.")
    fallback = common_threshold(run, rows.score_kind)
    fallback = math.inf if fallback is None else fallback
    weights, given, unmet = rows.sampling.weights, [], []
    if validation is not None and validation.scores is not None:
        own_weights, parts = read_weights(validation, design.weight), None
        chosen = [column.choose(rule, own_weights) for column in _columns(validation)]
        choice = ThresholdChoice(rule.text, validation.split, len(validation))
    else:
        chosen, parts = (
            [],
            np.unique(cross_fit_parts(run, design, sets.true.sizes > 0), return_inverse=True)[1],
        )
        choice = ThresholdChoice(rule.text, None, len(rows), int(parts.max()) + 1)
    for k, column in enumerate(_columns(run.rows)):
        if parts is None:
            used: np.ndarray = np.array(chosen[k])
        else:
            chosen.append(column.choose(rule, weights))
            by_part = [column.choose(rule, weights, parts != part) for part in range(choice.parts)]
            used = np.array(by_part)[parts[column.rows]]
        unmet += [run.classes[k]] * bool(np.isnan(used).any())
        given.append(
            column.rows[column.scores > np.where(np.isnan(used), fallback, used).astype(column.scores.dtype)]
        )
    labels = np.repeat(np.arange(len(given)), list(map(len, given)))
    predicted = LabelSets.of_pairs(np.concatenate(given), labels, len(rows), len(given))
    chosen_run = replace(
        run,
        rows=replace(run.rows, label_sets=replace(sets, predicted=predicted)),
        label_thresholds=tuple(fallback if math.isnan(value) else value for value in chosen),
        notes=(*run.notes, *_notes(choice, unmet, fallback)),
    )
    return chosen_run, choice


def _notes(choice: ThresholdChoice, unmet: list[str], fallback: float) -> Iterator[str]:
    if choice.split:
        rows = counted(choice.n, "row")
        yield f"Each label's threshold was chosen for {choice.rule} on the {rows} of the {choice.split} split."
    else:
        yield (
            f"There is no validation split, so the figures are cross-fitted: each of {choice.parts} parts of the rows "
            f"is scored at the thresholds that the others give for {choice.rule}. Those listed are for all the rows."
        )
    if unmet:
        outcome = "is not given" if math.isinf(fallback) else f"is given above {fallback:g}"
        yield (
            f"For {counted(len(unmet), 'label')} ({listing(unmet)}), no threshold meets {choice.rule} on some of "
            f"those rows. There the label {outcome}."
        )


def _run(context: Context) -> LabelThresholds | None:
    run, sets = context.run, context.run.rows.label_sets
    if run.label_thresholds is not None:
        return LabelThresholds(run.label_thresholds, context.threshold_choice)
    common = common_threshold(run, context.rows.score_kind)
    if sets is None or sets.predicted is not None or common is None:
        return None
    return LabelThresholds((common,) * len(run.classes), None)


def _to_json(found: LabelThresholds | None, _: Results) -> dict[str, Any]:
    if found is None:
        return {}
    return {"threshold_choice": choice_json(found.choice)} if found.choice else {"threshold": found.values[0]}


LABEL_THRESHOLDS = Analysis("label_thresholds", _run, to_json=_to_json, is_cheap=True)
