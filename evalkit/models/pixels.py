"""Between a model's inputs and plain pixels in 0..1, for thumbnails and edits."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from evalkit.models.sources import Transform, as_input

_SLACK = 0.02  # of the range, by which resizing may overshoot black and white


@dataclass(frozen=True)
class PixelScale:
    """An input is ``black + pixel * span``. Both are (C, 1, 1)."""

    black: Tensor
    span: Tensor

    def pixels(self, inputs: Tensor) -> Tensor:
        """(N, C, H, W) float32 in 0..1, on the CPU."""
        return (inputs.cpu().float() - self.black).div_(self.span).clamp_(0, 1)

    def as_bytes(self, inputs: Tensor) -> np.ndarray:
        """(N, H, W, C) uint8."""
        return self.pixels(inputs).mul_(255).add_(0.5).to(torch.uint8).permute(0, 2, 3, 1).numpy()

    def edited(self, inputs: Tensor, edit: Callable[[Tensor], Tensor]) -> Tensor:
        """The inputs after an `edit` of their pixels. What it leaves alone stays exactly as it was."""
        pixels = self.pixels(inputs)
        changed = inputs.cpu() + (edit(pixels).clamp(0, 1) - pixels) * self.span
        return changed if inputs.is_floating_point() else changed.round().to(inputs.dtype)


def find_scale(inputs: Tensor, transform: Transform | None) -> PixelScale | None:
    """From what `transform` makes of black and white, or else from some `inputs`. None if they are no pictures."""
    if inputs.ndim != 4 or inputs.shape[1] not in (1, 3) or min(inputs.shape[2:]) < 4:
        return None
    inputs = inputs.cpu().float()
    low, high = float(inputs.min()), float(inputs.max())
    probed = [_probed_range(transform, inputs.shape[1:], mode) for mode in ("L", "RGB")] if transform else []
    usual = [(0, 1), (-1, 1), (0, 255)] if high > 16 else [(0, 1), (-1, 1)]
    ranges: list[tuple[Tensor | int, Tensor | int]] = [*filter(None, probed), *usual]
    for black, white in ranges:
        scale = PixelScale(
            *(torch.as_tensor(end).float().reshape(-1, 1, 1) for end in (black, white - black))
        )
        if ((inputs - scale.black) / scale.span - 0.5).abs().max() <= 0.5 + _SLACK:
            return scale
    return PixelScale(torch.full((1, 1, 1), low), torch.full((1, 1, 1), high - low or 1.0))


def _probed_range(transform: Transform, shape: torch.Size, mode: str) -> tuple[Tensor, Tensor] | None:
    try:
        with torch.random.fork_rng(devices=[]):
            black, white = (
                as_input(Image.new(mode, (shape[2], shape[1]), end), transform) for end in ("black", "white")
            )
    except Exception:  # the transform is the user's, and may take other things than pictures
        return None
    if black.ndim != 3 or len(black) != shape[0] or black.shape != white.shape:
        return None
    black, white = (end.float().flatten(1).median(dim=1).values for end in (black, white))
    return (black, white) if (black != white).all() else None
