"""Several passes over the same examples, in rows that have no ids."""

from math import gcd, isqrt, log, pi

import numpy as np

from evalkit.runs import arrow
from evalkit.runs.run import Rows

MIN_ROWS = 20  # in a pass; a shorter sequence of labels may repeat by chance or by design
_OPENING_CHANGES = 16  # changes of label that make the start of a pass recognisable
_LONGEST_LEAD_IN = 2048  # rows
_SAMPLE = 32  # rows whose pictures or text are compared


def passes_in_order(labels: np.ndarray) -> np.ndarray | None:
    """The first row of each pass, if the labels repeat in one order. Some passes may stop early."""
    changes = np.flatnonzero(labels[1:] != labels[:-1]) + 1
    if not len(changes):
        return None
    if (period := _period(labels)) < len(labels):
        return np.arange(0, len(labels), period)
    if len(changes) <= _OPENING_CHANGES:
        return None
    starts = _occurrences(labels, int(changes[_OPENING_CHANGES]) + 1)
    passes = np.split(labels, starts[1:])
    longest = max(passes, key=len)
    if len(passes) < 2 or not all(np.array_equal(one, longest[: len(one)]) for one in passes):
        return None
    # The opening may itself span several short passes, as when the labels take turns.
    cycle = _cycle(labels, len(passes[0]))
    return starts if cycle is None else np.arange(0, len(labels), cycle)


def _cycle(labels: np.ndarray, length: int) -> int | None:
    """The shortest stretch that fits into `length` several times and that all of `labels` repeats, if any."""
    return next((n for n in _divisors(length)[:-1] if np.array_equal(labels[n:], labels[:-n])), None)


def _period(labels: np.ndarray) -> int:
    """The length of the shortest stretch that gives `labels` when repeated a whole number of times."""
    change = int((labels != labels[0]).argmax())
    for length in _divisors(len(labels))[:-1]:
        is_possible = length > change and labels[length + change] == labels[change]
        if is_possible and np.array_equal(labels[length:], labels[:-length]):
            return length
    return len(labels)


def shuffled_passes(labels: np.ndarray) -> np.ndarray | None:
    """The first row of each pass, if equal stretches of the rows hold the same labels in any order."""
    counts = np.unique(labels, return_counts=True)[1]
    if len(counts) < 2:
        return None
    for number in reversed(_divisors(gcd(*counts.tolist()))[1:]):
        passes = labels.reshape(number, -1)
        if passes.shape[1] < MIN_ROWS or not np.array_equal(np.sort(passes[0]), np.sort(passes[-1])):
            continue
        if (np.sort(passes) == np.sort(passes[0])).all():
            return np.arange(0, len(labels), passes.shape[1])
    return None


def lead_in(rows: Rows) -> np.ndarray | None:
    """The first rows of a short pass and of the whole one after it, as Lightning's sanity check leaves."""
    labels = rows.target
    lengths = range(4, min(len(labels) // 2, _LONGEST_LEAD_IN))
    found = np.array([n for n in lengths if np.array_equal(labels[:n], labels[n : 2 * n])], int)
    if len(found) > 1 and has_inputs(rows):  # sorted labels fit many lengths
        first, *others = _inputs(rows, np.append(0, found))
        found = found[[other == first for other in others]]
    return np.array([0, found[-1]]) if len(found) else None


def is_irregular(labels: np.ndarray) -> bool:
    """Whether labels are in no order that a design would give, such as sorted or taking turns."""
    steps = np.diff(labels)
    if min(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)) < 3:
        return False
    if labels.dtype.kind == "f":
        return True
    return bool(np.count_nonzero(steps) > len(np.unique(labels)) + 3)


def is_beyond_chance(labels: np.ndarray, passes: int) -> bool:
    """Whether shuffled rows would give this many stretches like `labels` under once in a million times."""
    counts = np.unique(labels, return_counts=True)[1]
    if counts.min() == counts.max():  # as a balanced sampler gives
        return False
    surprise = (np.log(2 * pi * counts).sum() - log(2 * pi * len(labels))) / 2  # by Stirling's formula
    return bool((passes - 1) * surprise > log(1e6))


def has_inputs(rows: Rows) -> bool:
    return rows.pictures is not None or rows.text is not None


def inputs_repeat(rows: Rows, last: np.ndarray, twins: np.ndarray | None = None) -> bool:
    """Whether a sample of the rows outside the mask `last` have their picture or text again inside it.

    `twins` gives each row's counterpart in the last pass, where the passes have one order.
    """
    if not has_inputs(rows):
        return False
    earlier = np.flatnonzero(~last)
    if twins is None:  # search one label's rows, so that few pictures are decoded
        labels, counts = np.unique(rows.target[earlier], return_counts=True)
        rare = np.isin(rows.target, labels[np.argsort(counts)[: max(len(labels) // _SAMPLE, 1)]])
        earlier = np.flatnonzero(~last & rare)
    sample = earlier[np.unique(np.linspace(0, len(earlier) - 1, _SAMPLE).astype(int))]
    pool = np.flatnonzero(last & rare) if twins is None else twins[sample]
    seen = set(_inputs(rows, sample))
    is_telling = len(seen) > 1 and None not in seen
    return is_telling and seen <= set(_inputs(rows, pool))


def _inputs(rows: Rows, positions: np.ndarray) -> list[object]:
    """A value for each row's picture, or else its text; None where that cannot be read."""
    if rows.pictures is None:
        return arrow.take(rows.text, positions).to_pylist()
    found: list[object] = [None] * len(positions)
    for group in rows.pictures.decoded(positions):
        for place, pixels in zip(group.places, group.pixels, strict=True):
            found[place] = hash(pixels.tobytes())
    return found


def _divisors(n: int) -> list[int]:
    small = [d for d in range(1, isqrt(n) + 1) if n % d == 0]
    return sorted({*small, *(n // d for d in small)})


def _occurrences(labels: np.ndarray, length: int) -> np.ndarray:
    """Where the first `length` labels occur, without overlap."""
    data, opening = labels.tobytes(), labels[:length].tobytes()
    starts, offset = [], 0
    while (offset := data.find(opening, offset)) >= 0:
        row, remainder = divmod(offset, labels.itemsize)
        if remainder:
            offset += 1
        else:
            starts.append(row)
            offset += len(opening)
    return np.array(starts)
