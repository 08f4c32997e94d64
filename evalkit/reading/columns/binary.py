"""One score a row: the positive class's, or the prediction's confidence?"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from evalkit.errors import InputError
from evalkit.metrics.scores import SLACK
from evalkit.reading import headers
from evalkit.reading.columns.classes import places_by_name, some
from evalkit.reading.columns.labels import spelling
from evalkit.reading.options import ReadOptions
from evalkit.runs.blocks import Matrix
from evalkit.runs.run import ScoreKind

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
        raise InputError(f"--positive {name} must name one of two classes, and they are {some(classes)}.")
    return place


def completed(classes: list[str], wanted: object) -> list[str]:
    """Both classes, when the rows happen to hold one."""
    if len(classes) != 1:
        return classes
    if wanted is not None and places_by_name([spelling(wanted)], classes)[0] is None:
        return [*classes, spelling(wanted)]
    pair = next((pair for pair in PAIRS if classes[0].lower() in pair), None)
    if pair is None:
        return classes
    return [
        classes[0] if name == classes[0].lower() else name.title() if classes[0].istitle() else name
        for name in pair
    ]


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
    return (
        values / 100
        if in_unit(values / 100) and np.nanmax(values) > 10 and np.nanmedian(values) > 1
        else None
    )


def reproduced_by(values: np.ndarray, predicted: np.ndarray) -> list[int]:
    """The classes that are predicted exactly where the score is over some threshold."""
    known = ~np.isnan(values) & (predicted >= 0)
    sides = [values[known & (predicted == place)] for place in (0, 1)]
    if not all(map(len, sides)):
        # Any threshold beyond the scores would do, so go by the usual one.
        only, cut = int(not len(sides[0])), 0.5 if in_unit(values) else 0
        return [only] * bool((sides[only] >= cut).all()) + [1 - only] * bool((sides[only] <= cut).all())
    # Rounding can leave one value on both sides.
    return [
        place
        for place in (0, 1)
        if sides[1 - place].max() <= sides[place].min() and sides[1 - place].min() < sides[place].max()
    ]


def is_positive_score(name: str, values: np.ndarray, predicted: np.ndarray, positive: int | None) -> bool:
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
    reason = "could be either" if could_be_positive else "fits neither"
    raise InputError(
        f"{name} {reason} the positive class's probability {'or' if could_be_positive else 'nor'} the "
        f"prediction's confidence. Say which it is with --scores {name} (and --positive) or --confidence "
        f"{name}, or leave it out with --drop {name}."
    )


def two_columns(name: str, values: np.ndarray, positive: int, options: ReadOptions) -> Binary:
    """A score for each class from the positive one's."""
    kind = options.score_kind or ("logits" if headers.is_logit(name) else None)
    threshold = options.threshold
    is_percent = kind == "probs" or headers.says(name, "PROB") or headers.says(name, "PERCENT")
    if (
        kind in (None, "probs")
        and is_percent
        and not in_unit(values)
        and in_unit(values / 100)
        and np.nanmax(values) > 2
    ):
        values = values / 100
        threshold = threshold / 100 if threshold is not None and threshold > 1 else threshold
    if kind in (None, "probs") and not in_unit(values):
        raise InputError(
            f"{name} runs from {np.nanmin(values):g} to {np.nanmax(values):g}, so it is not a probability. "
            "Say what it is with --score-kind logits, or --score-kind ranking and a --threshold."
        )
    is_unit = kind != "logits" and in_unit(values)
    threshold = (0.5 if is_unit else 0.0) if threshold is None else threshold
    if kind in (None, "probs") and not 0 <= threshold <= 1:
        raise InputError(f"--threshold {threshold:g} is outside 0..1, and {name} holds probabilities.")
    if kind == "logits":
        values = values.clip(-1e4, 1e4) if np.isinf(values).any() else values  # +inf is a certain positive
    other = np.zeros_like(values) if kind == "logits" else 1 - values if is_unit else -values
    columns = np.stack([other, values] if positive else [values, other], axis=1)
    predicted = cut(values, threshold, positive)
    return Binary(Matrix.of(columns), cast(ScoreKind, kind or "probs"), float(threshold), predicted)


def cut(values: np.ndarray, threshold: float, positive: int) -> np.ndarray:
    """The positive class where the score is over the threshold, and -1 where it is missing."""
    return np.where(np.isnan(values), -1, (values > threshold) == bool(positive)).astype(np.int32)
