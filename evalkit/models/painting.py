"""Paint a suspected shortcut out of pictures and into them. Every edit has a control of the same size."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from evalkit.analysis.shortcuts.traits import Trait


class Painter(Protocol):
    """Its methods take (N, C, H, W) pixels in 0..1, and give them after the edit or after its `control`."""

    def paint_out(self, pixels: Tensor, control: bool) -> Tensor: ...

    def paint_in(self, pixels: Tensor, control: bool) -> Tensor: ...


def make_painter(trait: Trait, marked: Tensor, clean: Tensor) -> Painter:
    """From the pixels of some pictures that have the trait, and of some that lack it."""
    return OverallPainter(marked, clean) if trait.is_overall else RegionPainter(trait.extent, marked)


class RegionPainter:
    """Fills a region from its surroundings, or copies it from marked pictures. The control does so elsewhere."""

    def __init__(self, cells: np.ndarray, marked: Tensor) -> None:
        height, width = marked.shape[2:]
        # Half a cell wider, since a mark's edge may cover too little of a cell to have counted.
        halves = torch.from_numpy(cells.repeat(2, axis=0).repeat(2, axis=1)).float()[None, None]
        widened = functional.max_pool2d(halves, 3, stride=1, padding=1)
        self._region = functional.adaptive_avg_pool2d(widened, (height, width))[0] >= 0.5
        self._marked = marked
        self._random = np.random.default_rng(0)

    def paint_out(self, pixels: Tensor, control: bool) -> Tensor:
        return inpainted(pixels, self._regions(len(pixels), control))

    def paint_in(self, pixels: Tensor, control: bool) -> Tensor:
        donors = self._drawn(self._marked, len(pixels))
        return torch.where(self._regions(len(pixels), control), donors, pixels)

    def _regions(self, n: int, control: bool) -> Tensor:
        """(n, 1, H, W). A control is the region moved at random, to where it overlaps itself least."""
        region = self._region
        if not control:
            return region.expand(n, -1, -1, -1)
        shifts = self._random.integers(region.shape[1:], size=(64, 2)).tolist()
        moved = torch.stack([region.roll(shift, dims=(1, 2)) for shift in shifts])
        overlaps = (moved & region).sum(dim=(1, 2, 3))
        apart = moved[overlaps <= overlaps.sort().values[len(overlaps) // 10]] & ~region
        return self._drawn(apart, n)

    def _drawn(self, items: Tensor, n: int) -> Tensor:
        return items[self._random.integers(len(items), size=n).tolist()]


class OverallPainter:
    """Moves each pixel from the marked pictures' mean and contrast to the clean ones', or back.

    There is no elsewhere, so the control makes the same change with its sign flipped in every other block.
    """

    def __init__(self, marked: Tensor, clean: Tensor) -> None:
        self._marked, self._clean = marked.mean(dim=0), clean.mean(dim=0)
        spreads = [(pixels - pixels.mean(dim=0)).std(dim=(0, 2, 3)) + 1e-3 for pixels in (marked, clean)]
        self._contrast = (spreads[0] / spreads[1]).clamp(0.5, 2).view(-1, 1, 1)
        rows, columns = (torch.arange(side) * 8 // side for side in marked.shape[2:])
        self._signs = 1 - 2 * ((rows[:, None] + columns) % 2)

    def paint_out(self, pixels: Tensor, control: bool) -> Tensor:
        return self._towards(pixels, (pixels - self._marked) / self._contrast + self._clean, control)

    def paint_in(self, pixels: Tensor, control: bool) -> Tensor:
        return self._towards(pixels, (pixels - self._clean) * self._contrast + self._marked, control)

    def _towards(self, pixels: Tensor, edited: Tensor, control: bool) -> Tensor:
        return pixels + (edited - pixels) * self._signs if control else edited


def inpainted(pixels: Tensor, holes: Tensor) -> Tensor:
    """Each hole takes the mean of the nearest pixels outside it, from a pyramid of ever coarser averages."""
    known = (~holes).float()
    if known.all() or max(pixels.shape[2:]) == 1:
        return pixels
    halved = (pixels.shape[2] + 1) // 2, (pixels.shape[3] + 1) // 2
    weights = functional.adaptive_avg_pool2d(known, halved)
    coarse = functional.adaptive_avg_pool2d(pixels * known, halved) / weights.clamp(min=1e-6)
    smooth = functional.interpolate(inpainted(coarse, weights == 0), pixels.shape[2:], mode="bilinear")
    return torch.where(holes, smooth, pixels)
