"""With two classes: which is the positive one, and at what threshold the model answers it."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from evalkit.analysis.base import Analysis
from evalkit.analysis.context import Context
from evalkit.analysis.results import Results
from evalkit.analysis.sampling.columns import sorted_codes
from evalkit.analysis.sampling.design import Design
from evalkit.analysis.sampling.weights import read_weights
from evalkit.errors import InputError, counted
from evalkit.metrics.rows import RowTable
from evalkit.metrics.scores import floats
from evalkit.metrics.thresholds import PARTS, ThresholdChoice, ThresholdRule, split_parts
from evalkit.runs.blocks import Matrix
from evalkit.runs.run import Run

MOST_PARTS = 20  # folds that a cross-fit follows


@dataclass(frozen=True)
class Decision:
    positive: int
    threshold: float  # in the units of --threshold; NaN when no threshold gave the predictions
    choice: ThresholdChoice | None


def with_positive(run: Run) -> Run:
    """The run with its positive class settled, if it has two. Where nothing names one, it is the rarer."""
    if run.positive is not None or len(run.classes) - (run.no_answer is not None) != 2:
        return run
    sizes = np.bincount(run.rows.target, minlength=2)
    if sizes.min() == 0 or sizes[0] == sizes[1]:  # by name, so that the order of the classes plays no part
        return replace(run, positive=int(run.classes[1] > run.classes[0]))
    return replace(run, positive=int(sizes[:2].argmin()))


def choose_threshold(
    run: Run, rows: RowTable, design: Design, rule: ThresholdRule
) -> tuple[Run, ThresholdChoice]:
    """The run with the predictions that `rule` gives. No row is scored by a threshold that it helped to choose."""
    positive, validation = rows.positive, run.validation
    if positive is None or rows.scores is None or len(rows.classes) != 2:
        raise InputError("--choose-threshold needs two classes and a score for each row. Leave it out.")
    read = partial(_scores, positive=positive, kind=rows.scores.keys.kind)
    score, is_positive, weights = read(rows.scores.matrix), rows.target == positive, rows.sampling.weights
    if validation is not None and validation.scores is not None:
        own_weights = read_weights(validation, design.weight)
        threshold = rule.choose(read(validation.scores), validation.target == positive, own_weights)
        thresholds, choice = (
            np.array(threshold),
            ThresholdChoice(rule.text, validation.split, len(validation)),
        )
    else:
        parts = cross_fit_parts(run, design, is_positive)
        threshold = rule.choose(score, is_positive, weights)
        thresholds = rule.cross_fit(score, is_positive, parts, weights)
        choice = ThresholdChoice(rule.text, None, len(rows), len(np.unique(parts)))
    if math.isnan(threshold) or np.isnan(thresholds).any():
        where = f"the {choice.split} split" if choice.split else "every part of the cross-fit"
        raise InputError(
            f"No threshold meets {rule.text} on {where}. That needs rows of both classes, and a goal that "
            "the scores can reach."
        )
    predicted = np.where(score > thresholds.astype(score.dtype), positive, 1 - positive).astype(np.int32)
    decided = replace(run.rows, predicted=predicted, confidence=None)
    return replace(
        run, rows=decided, threshold=threshold, notes=(*run.notes, _note(threshold, choice))
    ), choice


def cross_fit_parts(run: Run, design: Design, is_positive: np.ndarray) -> np.ndarray:
    """The run's own folds, if it has a few. A group's rows stay together, since they are alike."""
    if design.fold is not None and design.group is None:
        values, folds = sorted_codes(run.rows.metadata[design.fold])
        if PARTS <= len(values) <= MOST_PARTS:
            return folds
    return split_parts(is_positive, design.group.codes if design.group else None)


def _scores(scores: Matrix, positive: int, kind: str) -> np.ndarray:
    """The positive class's scores, in the units of --threshold."""
    return np.concatenate(scores.sum(partial(_block_scores, positive, kind)))


def _block_scores(positive: int, kind: str, block: np.ndarray) -> list[np.ndarray]:
    block = floats(block)
    return [block[:, positive] - (block[:, 1 - positive] if kind == "logits" else 0)]


def _note(threshold: float, choice: ThresholdChoice) -> str:
    if choice.split:
        return (
            f"The threshold {threshold:.12g} was chosen for {choice.rule} on the {counted(choice.n, 'row')} of the "
            f"{choice.split} split."
        )
    return (
        f"There is no validation split, so the figures are cross-fitted: each of {choice.parts} parts of the rows "
        f"is scored at the threshold that the others give for {choice.rule}. All the rows give {threshold:.12g}."
    )


def _run(context: Context) -> Decision | None:
    run, ranking = context.run, context.results.ranking
    if context.rows.positive is None:
        return None
    threshold = math.nan
    if run.threshold is not None:
        threshold = run.threshold
    elif ranking and not math.isnan(ranking.threshold):
        threshold = 0.0 if context.rows.score_kind == "logits" else ranking.threshold
    return Decision(context.rows.positive, threshold, context.threshold_choice)


def _to_json(decision: Decision | None, results: Results) -> dict[str, Any]:
    if decision is None:
        return {}
    data = {"positive": results.classes[decision.positive], "threshold": decision.threshold}
    return data | ({"threshold_choice": choice_json(decision.choice)} if decision.choice else {})


def choice_json(choice: ThresholdChoice) -> dict[str, Any]:
    return {"rule": choice.rule, "split": choice.split, "n": choice.n, "cross_fitted": choice.parts > 0}


DECISION = Analysis("decision", _run, to_json=_to_json, is_cheap=True)
