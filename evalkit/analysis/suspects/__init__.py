"""Labels worth reviewing."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evalkit.analysis import inputs
from evalkit.analysis.chance import weak_classes
from evalkit.analysis.suspects.candidates import Candidates, candidates
from evalkit.analysis.suspects.noise import Noise
from evalkit.errors import InputError, listing
from evalkit.metrics.scores import kind_of
from evalkit.runs.blocks import Matrix

SAMPLE = 50_000  # rows that the noise model is fitted on at most; every row is then checked
LEAST_SCORE = 0.3
STEP = 1 << 16  # rows scored at a time


@dataclass(frozen=True)
class Suspects:
    """Every flagged row, most suspect first."""

    rows: np.ndarray
    given: np.ndarray
    suggested: np.ndarray
    score: np.ndarray  # 0..1
    ids: tuple[str, ...] = ()
    examples: tuple[int, ...] = ()  # the leading rows, which the gallery holds
    sample: int | None = None  # rows that the noise rates were estimated from, when not all


def find_suspects(target: Any, scores: Any, kind: str = "probs") -> Suspects:
    """The rows whose label is worth reviewing, each with the class that the model would give it.

    `target` is (N,) class positions and `scores` is (N, K) `probs` or `logits`, from a model that was not
    trained on these rows. A suspect's score estimates the chance that its label is wrong. No noise rate is
    needed, and a row on which model and label agree is never flagged. Nothing is flagged when the model
    does little better than guess, nor in a class that it is unable to predict.
    """
    target, scores = _checked(target, scores, kind)
    n = len(target)
    sampled = np.full(n, n <= SAMPLE)
    if n > SAMPLE:
        sampled[np.random.default_rng(0).choice(n, SAMPLE, replace=False)] = True
    found = candidates(target, scores, kind, sampled)
    known = ~_unpredictable(found, np.bincount(target, minlength=scores.width))[target]
    known |= not known[sampled].any()  # the fit needs rows, if only to find that the model guesses
    noise = Noise(found.take(np.flatnonzero((sampled & known)[found.rows])), scores.width)
    disputed = np.flatnonzero((found.top != found.classes[0]) & known[found.rows] & noise.informed)
    parts = np.split(disputed, range(STEP, len(disputed), STEP))
    chance = np.concatenate([noise.chance(found.take(part)) for part in parts])
    likely = np.flatnonzero(chance >= LEAST_SCORE)
    order = likely[np.lexsort((found.logits[0, disputed[likely]], -chance[likely]))]
    order = order[: _worth_flagging(chance[order], max(chance.sum(), noise.rate * known.sum()))]
    rows = found.rows[disputed[order]]
    return Suspects(
        rows,
        target[rows],
        found.top[disputed[order]].astype(np.int32),
        chance[order],
        sample=SAMPLE if n > SAMPLE else None,
    )


def _unpredictable(found: Candidates, support: np.ndarray) -> np.ndarray:
    """A mask of the classes that are never predicted, and not by chance. That is the model's fault."""
    disputed = found.top != found.classes[0]
    missed, claimed = (
        np.bincount(k[disputed], minlength=len(support)) for k in (found.classes[0], found.top)
    )
    return weak_classes(missed, support) & (missed == support) & (claimed == 0)


def _worth_flagging(chance: np.ndarray, wrong: float) -> int:
    """How many of the leading rows give the best expected F1, if `wrong` labels are wrong in all."""
    expected = chance.cumsum() / (np.arange(1, len(chance) + 1) + wrong)
    return int(np.concatenate([[0], expected]).argmax())


def _checked(target: Any, scores: Any, kind: str) -> tuple[np.ndarray, Matrix]:
    if kind not in ("probs", "logits"):
        raise InputError(
            f"Expected kind to be 'probs' or 'logits', got {kind!r}. Margins can pass as logits."
        )
    target = inputs.numbers("target", target)
    scores = inputs.matrix("scores", scores, len(target))
    k = scores.width
    if k < 2:
        raise InputError("Expected a column of scores for each class, got one. For two, stack 1 - p and p.")
    fits = (target >= 0) & (target < k) & (target.dtype.kind != "f" or target % 1 == 0)
    if len(rows := np.flatnonzero(~fits)):
        raise InputError(
            f"Expected target to hold positions from 0 to {k - 1}, one for each column of scores, "
            f"got {target[rows[0]]}. Check rows {listing(rows, len(rows))}."
        )
    if kind == "probs" and kind_of(scores.head()) == "logits":
        raise InputError("Expected probabilities, got scores outside 0..1. For logits, pass kind='logits'.")
    return target.astype(np.int32, copy=False), scores
