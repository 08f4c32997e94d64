"""Augmentation of whole batches (N, C, H, W) in 0..1, on their device, with a draw for each picture."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def flip(pictures: Tensor) -> Tensor:
    """Mirror half of the pictures."""
    mirrored = torch.rand(len(pictures), 1, 1, 1, device=pictures.device) < 0.5
    return torch.where(mirrored, pictures.flip(3), pictures)


def crop(pictures: Tensor) -> Tensor:
    """Crop from a black margin of an eighth of the side: 4 pixels at 32 x 32."""
    count, side = len(pictures), pictures.shape[2]
    margin = side // 8
    windows = functional.pad(pictures, (margin,) * 4).unfold(2, side, 1).unfold(3, side, 1)
    top, left = torch.randint(2 * margin + 1, (2, count), device=pictures.device)
    return windows[torch.arange(count, device=pictures.device), :, top, left]


def cutout(pictures: Tensor) -> Tensor:
    """Paint grey a square of a quarter of the side (DeVries and Taylor 2017)."""
    side = pictures.shape[2]
    corners = torch.randint(side - side // 4 + 1, (2, len(pictures), 1), device=pictures.device)
    offsets = torch.arange(side, device=pictures.device) - corners
    rows, columns = (offsets >= 0) & (offsets < side // 4)
    return pictures.masked_fill(rows[:, None, :, None] & columns[:, None, None, :], 0.5)


def affine(pictures: Tensor) -> Tensor:
    """Move each picture by up to 5% of its side, turn it by up to 3 degrees and scale it by up to 3%."""
    turn, zoom, across, down = torch.rand(4, len(pictures), device=pictures.device) * 2 - 1
    angle, scale = turn * math.radians(3), 1 + 0.03 * zoom
    cos, sin = scale * angle.cos(), scale * angle.sin()
    matrices = torch.stack([cos, -sin, 0.1 * across, sin, cos, 0.1 * down], dim=1).view(-1, 2, 3)
    grid = functional.affine_grid(matrices, list(pictures.shape), align_corners=False)
    # Blending neighbours would blur the fine texture that tells a shirt from a pullover.
    return functional.grid_sample(pictures, grid, mode="nearest", align_corners=False)


def mixup(pictures: Tensor, target: Tensor, classes: int, alpha: float) -> tuple[Tensor, Tensor]:
    """Blend each picture, and its one-hot target, with the one before it (Zhang et al. 2018)."""
    share = float(torch.distributions.Beta(alpha, alpha).sample())
    soft = functional.one_hot(target, classes).float()
    return pictures.lerp(pictures.roll(1, 0), share), soft.lerp(soft.roll(1, 0), share)


AUGMENTATIONS = {"flip": flip, "crop": crop, "cutout": cutout, "affine": affine}
