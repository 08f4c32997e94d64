"""Reduce each row of scores to the few classes that could be its true one."""

import math
from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from evalkit.errors import InputError, listing
from evalkit.metrics.scores import floats
from evalkit.runs.blocks import Matrix

RIVALS = 3  # classes kept beside the given one
POWERS = (0, 0.25, 0.5, 1)  # to which the probabilities of all other classes are raised and summed


@dataclass(frozen=True)
class Candidates:
    """The last axis runs over rows. Slot 0 is the given class; its best rivals follow, best first."""

    rows: np.ndarray
    top: np.ndarray  # the best-scored class
    classes: np.ndarray  # (slots, rows)
    logits: np.ndarray  # (slots, rows), 0 for the best
    others: np.ndarray  # (powers, rows): the log of those sums

    def take(self, which: np.ndarray) -> Candidates:
        return Candidates(*(getattr(self, field.name).take(which, axis=-1) for field in fields(self)))

    def others_at(self, power: float) -> tuple[np.ndarray, np.ndarray]:
        """The other classes as (logit, log count) of equal ones, which weigh as much near this power."""
        i = min(int(np.searchsorted(POWERS, power, "right")), len(POWERS) - 1)
        logit = (self.others[i] - self.others[i - 1]) / (POWERS[i] - POWERS[i - 1])
        return logit, self.others[i] - POWERS[i] * logit


def candidates(target: np.ndarray, scores: Matrix, kind: str, wanted: np.ndarray) -> Candidates:
    """In one pass, the `wanted` rows (a mask) and all those where the model disagrees with the label."""
    reduce = partial(_reduce, kind)
    positions = np.arange(len(target), dtype=np.int32)
    parts = list(
        zip(*scores.sum(reduce, positions, target, wanted, description="Checking labels"), strict=True)
    )
    # Popped, so that each field's pieces are freed before the next is joined.
    rows, top, classes, roots, sums = (np.concatenate(parts.pop(0), axis=-1) for _ in range(5))
    floor = _floor(roots)
    logits = np.log(np.maximum(roots, floor, out=roots), out=roots)
    logits *= 4
    best = logits.max(axis=0)
    logits -= best
    count = math.log(scores.width - len(classes) or 1e-30)
    others = np.full((len(POWERS), len(rows)), count, np.float32)
    for total, power, out in zip(sums, POWERS[1:], others[1:], strict=True):
        with np.errstate(divide="ignore"):
            out[:] = np.maximum(np.log(total), count + 4 * power * math.log(floor)) - power * best
    return Candidates(rows, top, classes, logits, others)


def _floor(roots: np.ndarray) -> float:
    """What stands in for 0, which means "less than this model can express" and not "impossible"."""
    least = float(roots.min(where=roots > 0, initial=1))
    return 1e-37 if roots.all() else max(min(least * 0.5**0.25, 0.01**0.25), 1e-37)


def _reduce(
    kind: str, block: np.ndarray, rows: np.ndarray, target: np.ndarray, wanted: np.ndarray
) -> list[tuple[np.ndarray, ...]]:
    block = floats(block)
    top = block.argmax(axis=1)
    best = block[np.arange(len(block)), top]
    if len(bad := rows[~np.isfinite(best)]):
        raise InputError(f"scores are NaN or infinite in rows {listing(bad, len(bad))}. Drop those rows.")
    if not (kept := wanted | (top != target)).all():
        block, rows, target, top, best = (part[kept] for part in (block, rows, target, top, best))
    roots = _fourth_roots(block, best, kind)
    index, classes, values = np.arange(len(rows)), [target], []
    for slot in range(min(RIVALS + 1, block.shape[1])):
        if slot:
            classes.append(roots.argmax(axis=1))
        values.append(roots[index, classes[-1]])
        roots[index, classes[-1]] = -1
    roots[index, classes] = 0
    sums = [np.einsum("ij->i", roots)]
    roots *= roots
    sums += [np.einsum("ij->i", roots), np.einsum("ij,ij->i", roots, roots)]
    narrow = np.min_scalar_type(-block.shape[1])
    return [(rows, top.astype(narrow), np.array(classes, narrow), np.array(values), np.array(sums))]


def _fourth_roots(block: np.ndarray, best: np.ndarray, kind: str) -> np.ndarray:
    """Of the probabilities, up to a factor a row. Squaring gives the other powers, and little underflows."""
    if kind == "logits":
        roots = block - best[:, None]
        roots *= 0.25
        np.exp(roots, out=roots)
    else:
        roots = np.maximum(block, 0)
        np.sqrt(np.sqrt(roots, out=roots), out=roots)
    return roots.astype(np.float32, order="C", copy=False)
