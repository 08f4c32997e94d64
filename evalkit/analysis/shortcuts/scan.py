"""Count, for thousands of plain traits at once, the mistakes that each draws to each class."""

from collections.abc import Iterator

import numpy as np

from evalkit.analysis.shortcuts.traits import AXES, QUALITIES, Trait, axis_values, regions
from evalkit.runs.images.survey import SIDE

SHARES = (0.02, 0.1, 0.3)  # of the pictures, at either end of an axis, that count as having a quality
FEWEST_MISTAKES = 10  # that a shortcut must account for
MOST_CLASSES = 50  # those that are given wrongly most often
_CUT_ROWS = 500  # that the cuts are taken from
_BLOCK = 255  # rows, whose counts fit in a byte


def likelihood_ratio(seen: np.ndarray, expected: np.ndarray, total: float) -> np.ndarray:
    """The log likelihood ratio for `seen` of `total` mistakes in one place (Kulldorff 1997); 0 for a lack."""
    rest = np.maximum(total - seen, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        inside = seen * np.log(seen / expected)
        outside = np.where(rest > 1e-6, rest * np.log(rest / (total - expected)), 0)
    return np.where(seen > expected + 1e-6, inside + outside, 0)


class Scan:
    """Every plain trait's count of mistakes in favour of each class, beside what the true classes would give."""

    def __init__(self, sketches: np.ndarray, target: np.ndarray, predicted: np.ndarray) -> None:
        self._sketches = sketches
        wrong = np.flatnonzero(target != predicted)
        given = np.bincount(predicted[wrong], minlength=1)
        classes = np.argsort(-given, kind="stable")[:MOST_CLASSES]
        classes = np.sort(classes[given[classes] >= FEWEST_MISTAKES])
        self.tests = len(classes) * len(SHARES) * len(QUALITIES) * len(regions())
        self._strengths: dict[int, np.ndarray] = {}
        if not len(classes):
            return
        self._cuts = _cuts(sketches)
        wrong = wrong[np.isin(predicted[wrong], classes)]
        rates = np.zeros((len(classes), target.max() + 1), np.float32)
        np.add.at(rates, (np.searchsorted(classes, predicted[wrong]), target[wrong]), 1)
        rates /= np.maximum(np.bincount(target), 1)
        expected = np.zeros((len(classes), *self._cuts.shape), np.float32)
        for true, counts in self._counts(np.flatnonzero(rates.any(axis=0)[target]), target):
            for i in np.flatnonzero(rates[:, true]):
                expected[i] += rates[i, true] * counts
        for (favoured, seen), own in zip(self._counts(wrong, predicted), expected, strict=True):
            self._strengths[favoured] = likelihood_ratio(seen, own, int(given[favoured]))

    @property
    def classes(self) -> list[int]:
        """Those that were searched, the one with the strongest lead first."""
        return sorted(self._strengths, key=lambda favoured: -self._strengths[favoured].max())

    def leads(self, favoured: int) -> Iterator[Trait]:
        """Each quality's best plain trait for this class: the strongest, and then those at least half as strong."""
        strengths = self._strengths[favoured]
        peaks = strengths.max(axis=(1, 3)).T.ravel()
        for quality in np.argsort(-peaks, kind="stable"):
            if peaks[quality] <= peaks.max() / 2:
                return
            axis, end = divmod(quality, 2)
            share, region = divmod(int(strengths[end, :, axis].argmax()), len(regions()))
            cut = int(self._cuts[end, share, axis, region])
            cells = regions()[region]
            yield Trait(QUALITIES[quality], cells, (255 - cut if end else cut) + 1, cells)

    def _counts(self, rows: np.ndarray, labels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """For each label of these rows in turn, how many have each trait, in the shape of the cuts."""
        rows = rows[np.argsort(labels[rows], kind="stable")]
        distinct, starts = np.unique(labels[rows], return_index=True)
        for label, own in zip(distinct.tolist(), np.split(rows, starts[1:]), strict=True):
            counts = np.zeros(self._cuts.shape, np.float32)
            for start in range(0, len(own), _BLOCK):
                values = _region_values(self._sketches[own[start : start + _BLOCK]])[:, None]
                for end, has_trait in enumerate((values > self._cuts[0], values < self._cuts[1])):
                    counts[end] += has_trait.view(np.uint8).sum(axis=0, dtype=np.uint8)
            yield label, counts


def _region_values(sketches: np.ndarray) -> np.ndarray:
    """(n, AXES, R) uint8: each region's mean along each axis."""
    larger = regions()[SIDE * SIDE :].reshape(-1, SIDE * SIDE).T.astype(np.float32)
    sums = sketches.reshape(-1, SIDE * SIDE).astype(np.float32) @ larger
    means = (sums / larger.sum(axis=0)).astype(np.uint8).reshape(*sketches.shape[:2], -1)
    planes = np.concatenate([sketches, means], axis=2)
    return np.stack([axis_values(planes, axis) for axis in range(AXES)], axis=1)


def _cuts(sketches: np.ndarray) -> np.ndarray:
    """(2, shares, AXES, R): a picture has a quality above the first, and its opposite below the second."""
    rows = np.random.default_rng(0).permutation(len(sketches))[:_CUT_ROWS]
    ordered = np.sort(_region_values(sketches[rows]), axis=0, kind="stable")
    places = (np.array(SHARES) * len(ordered)).astype(int)
    # One step inside the extremes, or a mark in pure white on a tenth of the pictures would not be above a tenth.
    highest, lowest = ordered[-1 - places], ordered[places]
    return np.array([highest.clip(max=254), lowest.clip(min=1)])
