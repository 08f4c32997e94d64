"""A trait of a picture: some cells of its sketch are bright, red, patterned or the like."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from evalkit.runs.images.survey import SIDE

type Box = tuple[float, float, float, float]  # left, top, right and bottom, from 0 to 1

# Each axis's high end and then its low end. A quality's position here is twice its axis, plus one if low.
QUALITIES = ("bright", "dark", "patterned", "smooth", "red", "cyan", "green", "magenta", "blue", "yellow")
AXES = len(QUALITIES) // 2
_LEVEL_SIZES = (1, 0.25, 2, 2, 2)  # by axis. Colours are stored halved, and any mark has some texture.
OVERALL = 0.6  # of the cells: a trait that covers more is one of the whole picture
_THIRDS = (
    ("top-left", "top", "top-right"),
    ("left", "centre", "right"),
    ("bottom-left", "bottom", "bottom-right"),
)


@dataclass(frozen=True, eq=False)
class Trait:
    quality: str
    cells: np.ndarray  # (SIDE, SIDE) booleans: where the quality is measured
    cut: int  # the least level that counts
    extent: (
        np.ndarray
    )  # where it shows. A faint tint covers everything, and is best measured on a plain corner.

    def holds(self, sketches: np.ndarray) -> np.ndarray:
        """Whether each of N sketches has the trait."""
        return levels(sketches, self.quality, self.cells) >= self.cut

    def visibility(self, sketches: np.ndarray) -> float:
        """By how many levels of a pixel the pictures with the trait differ from the others, on average."""
        values = levels(sketches, self.quality, self.cells)
        has_trait = values >= self.cut
        if has_trait.all() or not has_trait.any():
            return 0.0
        gap = values[has_trait].mean() - values[~has_trait].mean()
        return float(gap * _LEVEL_SIZES[QUALITIES.index(self.quality) // 2])

    @property
    def is_overall(self) -> bool:
        return bool(self.extent.mean() > OVERALL)

    @property
    def box(self) -> Box:
        rows, columns = np.nonzero(self.extent)
        edges = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        return tuple((edges / SIDE).tolist())

    @property
    def description(self) -> str:
        """What follows "pictures with", such as "a bright bottom-right corner"."""
        if self.is_overall:
            return f"a {self.quality} look all over"
        return f"a {self.quality} {_place(self.extent, self.box)}"


def axis_values(planes: np.ndarray, axis: int) -> np.ndarray:
    """(N, M) uint8 values along one axis, from (N, 4, M) planes of sketches."""
    if axis < 2:
        return planes[:, (0, 3)[axis]]
    red, blue = (planes[:, plane].astype(np.int16) - 128 for plane in (1, 2))
    # Half of each colour's lead over the mean of the other two, about 128.
    lead = (2 * red - blue) if axis == 2 else (-red - blue) if axis == 3 else (2 * blue - red)
    return np.clip((lead >> 1) + 128, 0, 255).astype(np.uint8)


def strengths(planes: np.ndarray, quality: str) -> np.ndarray:
    """As `axis_values`, turned so that more means more of the quality."""
    axis, is_low = divmod(QUALITIES.index(quality), 2)
    values = axis_values(planes, axis)
    return 255 - values if is_low else values


def levels(sketches: np.ndarray, quality: str, cells: np.ndarray) -> np.ndarray:
    """(N,) uint8: how much of the quality these cells have."""
    planes = sketches[:, :, cells.ravel()]
    means = planes.sum(axis=2, keepdims=True, dtype=np.uint16) // planes.shape[2]
    return strengths(means.astype(np.uint8), quality)[:, 0]


@cache
def regions() -> np.ndarray:
    """(R, SIDE, SIDE) masks that the search starts from: each cell, larger squares, lines and the border."""
    spans = [
        (slice(top, top + size), slice(left, left + size))
        for size in (1, 2, 4, 6, SIDE)
        for top, left in product(range(0, SIDE, size), repeat=2)
    ]
    spans += [(slice(line, line + 1), slice(None)) for line in range(SIDE)]
    spans += [(slice(None), slice(line, line + 1)) for line in range(SIDE)]
    masks = np.zeros((len(spans) + 1, SIDE, SIDE), bool)
    for mask, span in zip(masks, spans, strict=False):
        mask[span] = True
    masks[-1] = True
    masks[-1, 1:-1, 1:-1] = False
    return masks


def _place(cells: np.ndarray, box: Box) -> str:
    left, top, right, bottom = box
    is_wide, is_tall = right - left > 0.7, bottom - top > 0.7
    row, column = (min(int(1.5 * (low + high)), 2) for low, high in ((top, bottom), (left, right)))
    if is_wide and is_tall:
        third = SIDE // 3
        return "area" if cells[third:-third, third:-third].any() else "border"
    if is_wide:
        return f"band across the {('top', 'middle', 'bottom')[row]}"
    if is_tall:
        return f"band down the {('left', 'middle', 'right')[column]}"
    place = _THIRDS[row][column]
    if (left == 0 or right == 1) and (top == 0 or bottom == 1) and "-" in place:
        return f"{place} corner"
    return f"patch {'in' if place == 'centre' else 'at'} the {place.replace('-', ' ')}"
