"""Which fingerprints belong to copies of one picture. docs/methods/leaks.md gives the method's figures."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from evalkit.runs.images.survey import COLOUR, GREY, SIDE, WIDTH

TOLERANCE = 0.08  # the most that copies differ by, as a share of their contrast
PEAK = 6.0  # a cell that differs by this many times the average is an edit or a defect, not noise
BLUR = 0.12  # the most that resizing may have moved a cell towards each neighbour
COLOUR_TOLERANCE = 3  # in levels of the fingerprint's colours
ISOLATION = 2.5  # look-alikes are the pictures within this many times a pair's distance
LOOK_ALIKES = 2  # a pair may have this many, which leaves room for further copies
_MARKS = 5  # cells that must differ from the background, or the picture is blank

_BANDS = 6  # frequencies along each side that the search uses
_ORDERS, _WINDOW = 8, 3  # each picture meets `_WINDOW` neighbours on either side, in each of the orders
_BLOCK = 1 << 14


class Copies(NamedTuple):
    group: np.ndarray  # a number a row, shared by identical pictures; -1 for blank and unreadable ones
    near: np.ndarray  # (2, M) pairs of groups that are copies but not identical, each both ways round


def find_copies(prints: np.ndarray, wanted: int) -> Copies:
    """Match (N, WIDTH) fingerprints in near-linear time. A near pair involves one of the first `wanted`."""
    group = np.full(len(prints), -1)
    rows = np.flatnonzero(_blockwise(_is_marked, prints))
    _, first, group[rows] = np.unique(_blockwise(_keys, prints)[rows], return_index=True, return_inverse=True)
    if len(first) < 2:
        return Copies(group, np.empty((2, 0), np.intp))
    near = _near_pairs(prints, rows[first], wanted)
    return Copies(group, np.hstack([near, near[::-1]]))


def _blockwise(function: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    starts = range(0, max(len(values), 1), _BLOCK)
    return np.concatenate([function(values[start : start + _BLOCK]) for start in starts])


def _is_marked(prints: np.ndarray) -> np.ndarray:
    """Blank pictures are alike by nature, not through a leak. One of the two corners is background."""
    grey = prints[:, GREY]
    return np.minimum(*((grey != grey[:, [corner]]).sum(1) for corner in (0, -1))) >= _MARKS


def _keys(prints: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each fingerprint, which sorts far faster than the bytes do."""
    multipliers = np.random.default_rng(0).integers(2**64, size=WIDTH // 4, dtype=np.uint64)
    return np.ascontiguousarray(prints).view("<u4").astype(np.uint64) @ multipliers


def _cosines() -> np.ndarray:
    """Takes sketches to their lowest frequencies, scaled so that distances are in root mean square levels."""
    waves = np.cos(np.pi * np.outer(np.arange(SIDE) + 0.5, np.arange(_BANDS)) / SIDE)
    waves /= np.linalg.norm(waves, axis=0)
    return (np.kron(waves, waves) / SIDE).astype(np.float32)


def _near_pairs(prints: np.ndarray, rows: np.ndarray, wanted: int) -> np.ndarray:
    """Pairs of places in `rows`, whose fingerprints are all different."""
    basis = _cosines()
    points = _blockwise(lambda some: prints[some, GREY].astype(np.float32) @ basis, rows)
    reach = (1.5 * TOLERANCE) ** 2 * _squares(points[:, 1:])
    points -= points.mean(0, np.float64)
    found = []
    for order in _orders(points):
        found.append(_neighbours(points, order, reach, rows < wanted))
    pairs = np.array(np.divmod(np.unique(np.concatenate(found)), len(rows)))

    def are_alike(some: np.ndarray) -> np.ndarray:
        first, second = some.T
        return _alike(prints[first], prints[second])

    is_alike = _blockwise(are_alike, rows[pairs].T)
    pairs = pairs[:, is_alike]
    return pairs[:, _isolated(points, order, pairs)]


def _orders(points: np.ndarray) -> Iterator[np.ndarray]:
    """Orders in which close points tend to be adjacent: by their sides of 64 random planes (Charikar 2002)."""
    random = np.random.default_rng(0)
    for _ in range(_ORDERS):
        planes = random.standard_normal((points.shape[1], 64), np.float32)
        yield np.argsort(_blockwise(partial(_sides, planes), points), kind="stable")


def _sides(planes: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.packbits(points @ planes > 0).view(">u8").astype(np.uint64)


def _neighbours(points: np.ndarray, order: np.ndarray, reach: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Pairs that are adjacent in `order` and within `reach`, each as one number."""
    found = []
    for start in range(0, len(order), _BLOCK):
        places = order[start : start + _BLOCK + _WINDOW]
        block, limit = points.take(places, 0), reach[places]
        for step in range(1, _WINDOW + 1):
            close = np.flatnonzero(_squares(block[step:] - block[:-step]) <= limit[step:])
            pairs = np.sort([places[close], places[close + step]], axis=0)
            low, high = pairs[:, wanted[pairs].any(0)]
            found.append(low * len(points) + high)
    return np.concatenate(found)


def _alike(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether fingerprints differ only as compression and resizing make them: a little, and all over."""
    a, b = (prints[:, GREY].astype(np.float32) for prints in (first, second))
    difference, picture = a - b, (a + b) / 2
    # Resizing blurs, which moves each cell towards its neighbours. Forgive a little of that.
    blur = picture @ _laplacian()
    amount = np.vecdot(difference, blur) / np.maximum(_squares(blur), 1e-6)
    difference -= np.clip(amount, -BLUR, BLUR)[:, None] * blur
    distance = np.sqrt(_squares(difference)) / SIDE
    spread_out = np.abs(difference).max(1) <= PEAK * distance + 1
    shifts = first[:, COLOUR].astype(np.int16) - second[:, COLOUR]
    colours = np.abs(shifts).max(1)
    return (distance <= TOLERANCE * picture.std(1)) & spread_out & (colours <= COLOUR_TOLERANCE)


def _laplacian() -> np.ndarray:
    """Takes sketches to each cell's summed differences from its neighbours."""
    steps = np.diff(np.eye(SIDE, dtype=np.float32), axis=0)
    line, same = steps.T @ steps, np.eye(SIDE, dtype=np.float32)
    return np.kron(line, same) + np.kron(same, line)


def _isolated(points: np.ndarray, order: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Whether each pair is much closer to each other than to anything else.

    Among thousands of handwritten ones, or of parts under a fixed camera, some are bound to be close. But then
    many others are nearly as close, which is not so for a copy. All pictures are counted while that is
    cheap; with very many pairs, those nearby in `order`.
    """
    radius = ISOLATION**2 * np.maximum(_squares(points[pairs[0]] - points[pairs[1]]), 0.01)
    places = np.argsort(order)[pairs[0]]
    span = max(2 * 10**8 // max(len(places), 1), 2048)
    queue, lengths = np.argsort(places, kind="stable"), _squares(points)
    counts = np.zeros(len(places), np.intp)
    for start in range(0, len(queue), 128):
        some = queue[start : start + 128]
        middle = (points[pairs[0, some]] + points[pairs[1, some]]) / 2
        limit = (radius[some] - _squares(middle))[:, None]
        nearby = order[max(places[some[0]] - span, 0) : places[some[-1]] + span]
        for block in np.array_split(nearby, len(nearby) // 2048 + 1):
            counts[some] += np.count_nonzero(lengths[block] - (2 * middle) @ points[block].T <= limit, axis=1)
    return counts - 2 <= LOOK_ALIKES


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)
