"""One score a row: the positive class's, or the prediction's confidence?"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from evalkit.errors import Advice, InputError
from evalkit.metrics.scores import SLACK
from evalkit.reading import headers
from evalkit.reading.columns.classes import places_by_name, some
from evalkit.reading.columns.labels import spelling
from evalkit.reading.options import ReadOptions
from evalkit.runs.blocks import Matrix
from evalkit.runs.run import ScoreKind

ENOUGH = 20  # rows, under which a pattern in the values may be chance

# Negative and positive, where the names leave no doubt.
PAIRS = (("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("negative", "positive"), ("neg", "pos"))


class Binary(NamedTuple):
    scores: Matrix
    kind: ScoreKind
    threshold: float
    predicted: np.ndarray  # by the threshold; -1 where the score is missing


def side(name: str) -> int | None:
    """0 for a name such as no or negative, and 1 for its opposite."""
    return next((pair.index(name.lower()) for pair in PAIRS if name.lower() in pair), None)


def positive_class(classes: Sequence[str], wanted: object) -> int | None:
    """The place of the positive class: the one that --positive names, else 1 or true."""
    if wanted is None:
        names = [name.lower() for name in classes]
        return next((names.index(pair[1]) for pair in PAIRS if sorted(names) == sorted(pair)), None)
    name = spelling(wanted)
    place = places_by_name([name], classes)[0]
    if place is None and name in ("0", "1"):
        place = int(name)
    if place is None or len(classes) != 2:
        problem = f"--positive {name} must name one of two classes, and they are {some(classes)}."
        if len(classes) != 2:
            raise InputError(f"{problem} Leave it out.")
        raise InputError(t"{problem} Use {positive_advice(classes)}.")
    return place


def positive_advice(classes: Sequence[str]) -> list[Advice]:
    return [Advice(positive=name) for name in classes]


def score_advice(name: str, classes: Sequence[str], options: ReadOptions) -> list[Advice]:
    """The ways to read a column as the score of one of two classes."""
    is_known = options.positive is not None or positive_class(classes, None) is not None
    if is_known or header_class(name, classes) is not None:
        return [Advice(scores=name)]
    return [Advice(scores=name, positive=positive) for positive in classes]


def completed(classes: list[str], wanted: object) -> list[str]:
    """Both classes, when the rows happen to hold one."""
    if len(classes) != 1:
        return classes
    if wanted is not None and places_by_name([spelling(wanted)], classes)[0] is None:
        return [*classes, spelling(wanted)]
    pair = next((pair for pair in PAIRS if classes[0].lower() in pair), None)
    if pair is None:
        return classes
    only = classes[0]
    names = [name.title() for name in pair] if only.istitle() else list(pair)
    names[pair.index(only.lower())] = only
    return names


def header_class(name: str, classes: Sequence[str]) -> int | None:
    """The class that a lone column such as prob_cat is for."""
    found = headers.per_class(name)
    if found is None:
        return None
    place = places_by_name([spelling(found[1])], classes)[0]
    if place is None and side(found[1]) is not None and set(map(side, classes)) == {0, 1}:
        return [side(other) for other in classes].index(side(found[1]))  # prob_negative beside 0 and 1
    is_position = found[1] in ("0", "1") and not any(other.isdigit() for other in classes)
    return int(found[1]) if place is None and is_position else place


def in_unit(values: np.ndarray) -> bool:
    return not ((values < -SLACK) | (values > 1 + SLACK)).any()


def as_fraction(values: np.ndarray) -> np.ndarray | None:
    """Values in 0..1 as they are, and percentages scaled down; None if they are neither."""
    if in_unit(values):
        return values
    # Mostly small values under 100 are more likely logits, or a scale of 1 to 5.
    is_percent = in_unit(values / 100) and np.nanmax(values) > 10 and np.nanmedian(values) > 1
    return values / 100 if is_percent else None


def reproduced_by(values: np.ndarray, predicted: np.ndarray) -> list[int]:
    """The classes that are predicted exactly where the score is over some threshold."""
    known = ~np.isnan(values) & (predicted >= 0)
    sides = [values[known & (predicted == place)] for place in (0, 1)]
    if not all(map(len, sides)):
        # Any threshold beyond the scores would do, so go by the usual one.
        only = 0 if len(sides[0]) else 1
        usual = 0.5 if in_unit(values) else 0
        fits = {only: (sides[only] >= usual).all(), 1 - only: (sides[only] <= usual).all()}
        return [place for place in fits if fits[place]]
    # Rounding can leave one value on both sides.
    return [
        place
        for place in (0, 1)
        if sides[1 - place].max() <= sides[place].min() and sides[1 - place].min() < sides[place].max()
    ]


def is_positive_score(
    name: str, values: np.ndarray, predicted: np.ndarray, classes: Sequence[str], positive: int | None
) -> bool:
    """Whether a vaguely named score is P(positive), or else top-1 confidence. If both or neither, ask."""
    fraction = as_fraction(values)
    could_be_confidence = fraction is not None and not (fraction < 0.5).any()
    places = reproduced_by(values if fraction is None else fraction, predicted)
    is_uniform = len(np.unique(predicted[predicted >= 0])) < 2
    could_be_positive = bool(places) if positive is None else positive in places
    if could_be_confidence and is_uniform and (positive is None or could_be_positive):
        return False  # the two readings then agree
    if could_be_confidence != could_be_positive:
        return could_be_positive
    if could_be_positive:
        problem = "could be either the positive class's probability or the prediction's confidence"
    else:
        problem = "fits neither the positive class's probability nor the prediction's confidence"
    kind = {} if in_unit(values) else {"score_kind": "logits" if headers.is_logit(name) else "ranking"}
    owners = places or ([0, 1] if positive is None else [positive])
    advice = [Advice(scores=name, positive=classes[place], **kind) for place in owners]
    if fraction is not None:
        advice.append(Advice(confidence=name))
    raise InputError(
        t"{name} {problem}. Say which it is with {advice}, or leave it out with {Advice(drop=name)}."
    )


def two_columns(name: str, values: np.ndarray, positive: int, options: ReadOptions) -> Binary:
    """A score for each class from the (N,) scores of the positive one."""
    kind = cast(ScoreKind | None, options.score_kind) or _header_kind(name, values)
    threshold = options.threshold
    if kind == "probs":
        if _is_percent(name, values, options):
            values = values / 100
            if threshold is not None and threshold > 1:
                threshold /= 100
        _check_probabilities(name, values, threshold)
    if kind == "logits":
        if np.isinf(values).any():
            values = values.clip(-1e4, 1e4)  # +inf is a certain positive
        other, usual_threshold = np.zeros_like(values), 0.0
    elif in_unit(values):
        other, usual_threshold = 1 - values, 0.5
    else:
        other, usual_threshold = -values, 0.0
    threshold = usual_threshold if threshold is None else float(threshold)
    columns = np.stack([other, values] if positive else [values, other], axis=1)
    return Binary(Matrix.of(columns), kind, threshold, cut(values, threshold, positive))


def _header_kind(name: str, values: np.ndarray) -> ScoreKind:
    """Log-odds that fill 0..1 and never leave it have been through a sigmoid, whatever the header says."""
    known = values[~np.isnan(values)]
    fills_unit = len(known) >= ENOUGH and in_unit(known) and known.min() < 0.5 < known.max()
    return "logits" if headers.is_logit(name) and not fills_unit else "probs"


def _is_percent(name: str, values: np.ndarray, options: ReadOptions) -> bool:
    is_said = options.score_kind == "probs" or headers.says(name, "PROB") or headers.says(name, "PERCENT")
    return is_said and not in_unit(values) and in_unit(values / 100) and bool(np.nanmax(values) > 2)


def _check_probabilities(name: str, values: np.ndarray, threshold: float | None) -> None:
    if not in_unit(values):
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        if threshold is None:
            threshold = (
                0 if low < 0 < high or not np.isfinite(low + high) else float(f"{(low + high) / 2:.3g}")
            )
        raise InputError(
            t"{name} runs from {low:g} to {high:g}, so it is not a probability. If it is log-odds, use "
            t"{Advice(score_kind='logits')}. If it only ranks the rows, say so and give the model's "
            t"threshold, as in {Advice(score_kind='ranking', threshold=threshold)}."
        )
    if threshold is not None and not 0 <= threshold <= 1:
        advice = Advice(threshold=threshold / 100 if 1 < threshold <= 100 else 0.5)
        raise InputError(
            t"--threshold {threshold:g} is outside 0..1, and {name} holds probabilities. Try {advice}."
        )


def from_confidence(confidence: np.ndarray, predicted: np.ndarray) -> Matrix:
    """(N, 2) probabilities from the (N,) predictions among two classes, and the probability of each."""
    is_predicted = predicted[:, None] == np.arange(2)
    return Matrix.of(np.where(is_predicted, confidence[:, None], 1 - confidence[:, None]))


def cut(values: np.ndarray, threshold: float, positive: int) -> np.ndarray:
    """The positive class where the score is over the threshold, and -1 where it is missing."""
    return np.where(np.isnan(values), -1, (values > threshold) == bool(positive)).astype(np.int32)
