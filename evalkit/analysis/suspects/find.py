"""From labels and scores to a ranked list of the labels that may be wrong."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evalkit.analysis import inputs
from evalkit.analysis.suspects.candidates import Candidates, read_candidates
from evalkit.analysis.suspects.noise import NoiseModel
from evalkit.analysis.suspects.unclear import limits_by_class
from evalkit.errors import InputError, listing
from evalkit.metrics.intervals import exceeds, ratio
from evalkit.metrics.scores import kind_of
from evalkit.runs.blocks import Matrix

SAMPLE = 50_000  # the noise model is fitted on at most this many rows; every row is then checked
MIN_PROBABILITY = 0.3  # a label less likely than this to be wrong is never flagged
CHUNK_ROWS = 1 << 16  # rows scored at a time


@dataclass(frozen=True)
class Suspects:
    """The flagged rows, most suspect first. The four arrays have one entry for each."""

    rows: np.ndarray
    given: np.ndarray
    suggested: np.ndarray
    score: np.ndarray  # the estimated probability that the label is wrong
    ids: tuple[str, ...] = ()
    examples: tuple[int, ...] = ()  # the leading rows, which the gallery holds
    sample: int | None = None  # rows that the noise rates were estimated from, when not all
    # Classes in which wrong labels cannot be told from the model's mistakes, so few or none are listed.
    unclear: tuple[int, ...] = ()


def find_suspects(target: Any, scores: Any, kind: str = "probs") -> Suspects:
    """The rows whose label is worth reviewing, each with the class that the model would give it.

    `target` is (N,) class positions and `scores` is (N, K) `probs` or `logits`, from a model that was not
    trained on these rows. No noise rate is needed, and a row on which model and label agree is never flagged.

    Where the model is too weak, or a class too rare, to tell wrong labels from the model's own mistakes,
    only the class's strongest suspects are listed and the class is named in `unclear`. None is listed when
    the model does little better than guess, nor in a class that it is unable to predict.
    """
    target, scores = _validate(target, scores, kind)
    n_classes = scores.width
    support = np.bincount(target, minlength=n_classes)
    sampled = _sample_mask(len(target))
    sample_size = None if sampled.all() else SAMPLE
    candidates = read_candidates(target, scores, kind, sampled)

    judged = ~_never_predicted(candidates, support)  # a mask of classes
    fit_rows = np.flatnonzero(sampled[candidates.rows] & judged[candidates.given])
    noise = NoiseModel(candidates.take(fit_rows), n_classes) if len(fit_rows) else None
    if noise is None or not noise.beats_guessing:
        empty = np.empty(0, np.int32)
        unclear = tuple(np.flatnonzero(support).tolist())
        return Suspects(empty, empty, empty, np.empty(0), sample=sample_size, unclear=unclear)

    flagged, score = _flag(candidates, noise, judged, int(support[judged].sum()))
    limits = limits_by_class(noise.sample, noise.ranking, flagged, support * judged)
    counts = np.bincount(flagged.given, minlength=n_classes)
    shortened = counts > limits
    # If only `limits` of a class's suspects are taken to be wrong labels, each is that much less likely one.
    score *= np.where(shortened, limits / np.maximum(counts, 1), 1)[flagged.given]
    kept = np.flatnonzero(_position_in_class(flagged.given, counts) < limits[flagged.given])
    kept = kept[np.argsort(-score[kept], kind="stable")]
    rows = flagged.rows[kept]
    return Suspects(
        rows,
        given=target[rows],
        suggested=flagged.predicted[kept].astype(np.int32),
        score=score[kept],
        sample=sample_size,
        unclear=tuple(np.flatnonzero(shortened | ~judged).tolist()),
    )


def _sample_mask(n_rows: int) -> np.ndarray:
    if n_rows <= SAMPLE:
        return np.ones(n_rows, bool)
    mask = np.zeros(n_rows, bool)
    mask[np.random.default_rng(0).choice(n_rows, SAMPLE, replace=False)] = True
    return mask


def _never_predicted(candidates: Candidates, support: np.ndarray) -> np.ndarray:
    """A mask of the classes that are never predicted, and not by chance. That is the model's fault."""
    disagrees = candidates.disagrees
    missed = np.bincount(candidates.given[disagrees], minlength=len(support))
    wrongly_predicted = np.bincount(candidates.predicted[disagrees], minlength=len(support))
    is_weak = exceeds(
        ratio(missed, support), support, missed.sum() / support.sum(), int(np.count_nonzero(support))
    )
    return is_weak & (missed == support) & (wrongly_predicted == 0)


def _flag(
    candidates: Candidates, noise: NoiseModel, judged: np.ndarray, n_rows: int
) -> tuple[Candidates, np.ndarray]:
    """The list with the best expected F1 under the noise model, and each label's probability of being wrong."""
    disputed = np.flatnonzero(candidates.disagrees & judged[candidates.given])
    chunks = np.split(disputed, range(CHUNK_ROWS, len(disputed), CHUNK_ROWS))
    probability = np.concatenate([noise.probability_wrong(candidates.take(chunk)) for chunk in chunks])
    expected_wrong = max(probability.sum(), noise.rate * n_rows)

    likely = np.flatnonzero(probability >= MIN_PROBABILITY)
    given_logit = candidates.logits[0, disputed[likely]]  # breaks ties
    order = likely[np.lexsort((given_logit, -probability[likely]))]
    lengths = np.arange(1, len(order) + 1)
    expected_f1 = 2 * probability[order].cumsum() / (lengths + expected_wrong)
    best_length = np.concatenate([[0], expected_f1]).argmax()
    order = order[:best_length]
    return candidates.take(disputed[order]), probability[order]


def _position_in_class(classes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each entry, how many earlier ones have the same class."""
    starts = counts.cumsum() - counts
    positions = np.empty(len(classes), int)
    positions[np.argsort(classes, kind="stable")] = np.arange(len(classes))
    return positions - starts[classes]


def _validate(target: Any, scores: Any, kind: str) -> tuple[np.ndarray, Matrix]:
    if kind not in ("probs", "logits"):
        raise InputError(
            f"Expected kind to be 'probs' or 'logits', got {kind!r}. Margins can pass as logits."
        )
    target = inputs.numbers("target", target)
    scores = inputs.matrix("scores", scores, len(target))
    if scores.width < 2:
        raise InputError("Expected a column of scores for each class, got one. For two, stack 1 - p and p.")
    valid = (target >= 0) & (target < scores.width)
    if target.dtype.kind == "f":
        valid &= target % 1 == 0
    if len(rows := np.flatnonzero(~valid)):
        raise InputError(
            f"Expected target to hold positions from 0 to {scores.width - 1}, one for each column of scores, "
            f"got {target[rows[0]]}. Check rows {listing(rows, len(rows))}."
        )
    if kind == "probs" and kind_of(scores.head()) == "logits":
        raise InputError("Expected probabilities, got scores outside 0..1. For logits, pass kind='logits'.")
    return target.astype(np.int32, copy=False), scores
