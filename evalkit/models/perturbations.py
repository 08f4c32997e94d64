"""Plain changes that should not alter a picture's class. Each takes and gives (N, C, H, W) pixels in 0..1."""

import io
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from evalkit.runs.images.codec import as_image, as_pixels

JPEG_QUALITY = 30


def gaussian_blur(pixels: Tensor, sigma: float) -> Tensor:
    """With a standard deviation of `sigma` pixels. The edge is repeated, so that it does not darken."""
    reach = max(round(3 * sigma), 1)
    kernel = torch.exp(-0.5 * (torch.arange(-reach, reach + 1) / sigma) ** 2)
    kernel /= kernel.sum()
    channels = pixels.shape[1]
    pixels = functional.pad(pixels, (reach,) * 4, mode="replicate")
    for shape in ((1, -1), (-1, 1)):
        pixels = functional.conv2d(pixels, kernel.view(shape).expand(channels, 1, -1, -1), groups=channels)
    return pixels


def _blur(pixels: Tensor, random: torch.Generator) -> Tensor:
    return gaussian_blur(pixels, max(min(pixels.shape[2:]) / 112, 0.75))


def _noise(pixels: Tensor, random: torch.Generator) -> Tensor:
    return pixels + 0.05 * torch.randn(pixels.shape, generator=random)


def _jpeg(pixels: Tensor, random: torch.Generator) -> Tensor:
    pictures = []
    for picture in (pixels * 255).round().byte().permute(0, 2, 3, 1).numpy():
        file = io.BytesIO()
        as_image(picture).save(file, "JPEG", quality=JPEG_QUALITY)
        pictures.append(as_pixels(Image.open(file)))
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2) / 255


def _darken(pixels: Tensor, random: torch.Generator) -> Tensor:
    return pixels * 0.6


def _shift(pixels: Tensor, random: torch.Generator) -> Tensor:
    height, width = pixels.shape[2:]
    down, right = max(round(height / 16), 1), max(round(width / 16), 1)
    return functional.pad(pixels, (right, 0, down, 0), mode="replicate")[..., :height, :width]


def _flip(pixels: Tensor, random: torch.Generator) -> Tensor:
    return pixels.flip(3)


PERTURBATIONS: dict[str, Callable[[Tensor, torch.Generator], Tensor]] = {
    "blur": _blur,
    "noise": _noise,
    "jpeg": _jpeg,
    "brightness": _darken,
    "shift": _shift,
    "flip": _flip,
}
