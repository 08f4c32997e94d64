"""Reduce each row of scores to the few classes that could be its true one.

A row keeps its given class and that class's best rivals, each in a "slot". All other classes are summarised,
so that memory does not grow with their number and the temperature can still be fitted afterwards.
"""

import math
from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from evalkit.errors import InputError, listing
from evalkit.metrics.scores import floats
from evalkit.runs.blocks import Matrix

RIVALS = 3  # classes kept beside the given one
POWERS = (0, 0.25, 0.5, 1)  # the other classes' probabilities are raised to each of these, and summed
TINY = 1e-37  # near the smallest normal float32


@dataclass(frozen=True)
class Candidates:
    """The last axis of each array runs over rows. Slot 0 is the given class; its rivals follow, best first."""

    rows: np.ndarray  # positions in the input, ascending as read
    predicted: np.ndarray
    classes: np.ndarray  # (slots, rows)
    logits: np.ndarray  # (slots, rows), shifted so that the predicted class has 0
    other_log_sums: np.ndarray  # (powers, rows): log sum(exp(power * logit)) over the other classes

    @property
    def given(self) -> np.ndarray:
        return self.classes[0]

    @property
    def disagrees(self) -> np.ndarray:
        return self.predicted != self.given

    def take(self, positions: np.ndarray) -> Candidates:
        return Candidates(*(getattr(self, field.name).take(positions, axis=-1) for field in fields(self)))

    def other_classes(self, power: float) -> tuple[np.ndarray, np.ndarray]:
        """The logit and log count of equal classes that weigh as much as the other classes at this power.

        It interpolates `other_log_sums` linearly between the two nearest powers.
        """
        upper = min(int(np.searchsorted(POWERS, power, "right")), len(POWERS) - 1)
        rise = self.other_log_sums[upper] - self.other_log_sums[upper - 1]
        logit = rise / (POWERS[upper] - POWERS[upper - 1])
        return logit, self.other_log_sums[upper] - POWERS[upper] * logit


@dataclass(frozen=True)
class ConfidenceRanking:
    """Where each row stands among those with the same prediction, by its lead over the runner-up."""

    ahead: np.ndarray  # rows with a wider lead
    tied: np.ndarray  # rows with the same lead, this one included
    quantile: np.ndarray  # near 0 for the widest lead and near 1 for the narrowest; ties share their middle


def rank_by_confidence(candidates: Candidates) -> ConfidenceRanking:
    predicted = candidates.predicted
    runner_up_logit = np.sort(candidates.logits[:3], axis=0)[-2]
    # Logits lie between -1000 and 0, so one sort orders the rows by prediction and then by lead.
    _, group, group_sizes = np.unique(
        predicted * 1000.0 + runner_up_logit, return_inverse=True, return_counts=True
    )
    class_sizes = np.bincount(predicted)
    ahead = (group_sizes.cumsum() - group_sizes)[group] - (class_sizes.cumsum() - class_sizes)[predicted]
    tied = group_sizes[group]
    return ConfidenceRanking(ahead, tied, (ahead + tied / 2) / class_sizes[predicted])


def read_candidates(target: np.ndarray, scores: Matrix, kind: str, wanted: np.ndarray) -> Candidates:
    """In one pass, the `wanted` rows (a mask) and all those where the model disagrees with the label."""
    positions = np.arange(len(target), dtype=np.int32)
    blocks = scores.sum(
        partial(_reduce_block, kind), positions, target, wanted, description="Checking labels"
    )
    pieces = list(zip(*blocks, strict=True))
    del blocks  # with the popping below, each field's pieces are freed before the next field is joined
    rows, predicted, classes, roots, sums = (np.concatenate(pieces.pop(0), axis=-1) for _ in range(5))

    floor = _stand_in_for_zero(roots)
    logits = np.log(np.maximum(roots, floor, out=roots), out=roots)
    logits *= 4
    best = logits.max(axis=0)
    logits -= best

    log_count = math.log(scores.width - len(classes) or 1e-30)  # there may be no other classes
    other_log_sums = np.full((len(POWERS), len(rows)), log_count, np.float32)
    for index, power in enumerate(POWERS[1:]):
        lowest = log_count + 4 * power * math.log(floor)
        with np.errstate(divide="ignore"):
            other_log_sums[index + 1] = np.maximum(np.log(sums[index]), lowest) - power * best
    return Candidates(rows, predicted, classes, logits, other_log_sums)


def _stand_in_for_zero(roots: np.ndarray) -> float:
    """A probability of 0 means "too small to express", so use half the smallest one seen, and at most 1%."""
    if roots.all():
        return TINY
    smallest = float(roots.min(where=roots > 0, initial=1))
    return max(min(smallest * 0.5**0.25, 0.01**0.25), TINY)


def _reduce_block(
    kind: str, block: np.ndarray, rows: np.ndarray, target: np.ndarray, wanted: np.ndarray
) -> list[tuple[np.ndarray, ...]]:
    """One block's rows, predictions, slot classes, slot roots and other sums. Lists add up by joining."""
    block = floats(block)
    predicted = block.argmax(axis=1)
    best = block[np.arange(len(block)), predicted]
    if len(bad := rows[~np.isfinite(best)]):
        raise InputError(f"scores are NaN or infinite in rows {listing(bad, len(bad))}. Drop those rows.")
    kept = wanted | (predicted != target)
    if not kept.all():
        block, rows, target, predicted, best = (part[kept] for part in (block, rows, target, predicted, best))

    roots = _fourth_roots(block, best, kind)
    index = np.arange(len(rows))
    classes, slot_roots = [], []
    for slot in range(min(RIVALS + 1, block.shape[1])):
        chosen = target if slot == 0 else roots.argmax(axis=1)
        classes.append(chosen)
        slot_roots.append(roots[index, chosen])
        roots[index, chosen] = -1  # so that it is not chosen again
    roots[index, classes] = 0

    sums = [np.einsum("ij->i", roots)]
    roots *= roots
    sums += [np.einsum("ij->i", roots), np.einsum("ij,ij->i", roots, roots)]
    dtype = np.min_scalar_type(-block.shape[1])
    return [(rows, predicted.astype(dtype), np.array(classes, dtype), np.array(slot_roots), np.array(sums))]


def _fourth_roots(block: np.ndarray, best: np.ndarray, kind: str) -> np.ndarray:
    """Each probability to the power 1/4, up to a factor for each row.

    Squaring gives the other `POWERS` cheaply, and few values underflow in float32.
    """
    if kind == "logits":
        roots = block - best[:, None]
        roots *= 0.25
        np.exp(roots, out=roots)
    else:
        roots = np.maximum(block, 0)
        np.sqrt(np.sqrt(roots, out=roots), out=roots)
    return roots.astype(np.float32, order="C", copy=False)
