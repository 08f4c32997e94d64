"""Winograd's F(4 x 4, 3 x 3) convolution, which needs a quarter of the multiplications.

Lavin and Gray 2016, "Fast algorithms for convolutional neural networks". Pictures go through in chunks that
stay in the cache, and a tile's numbers lie side by side, so that each thread transforms tiles of its own.
"""

import torch
from torch import Tensor
from torch.nn import functional

TO_TILE = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
TO_FILTER = [
    [1 / 4, 0, 0],
    [-1 / 6, -1 / 6, -1 / 6],
    [-1 / 6, 1 / 6, -1 / 6],
    [1 / 24, 1 / 12, 1 / 6],
    [1 / 24, -1 / 12, 1 / 6],
    [0, 0, 1],
]
TO_OUTPUT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
CHUNK_TILES = 128


class Winograd(torch.autograd.Function):
    """A 3 x 3 convolution with padding 1, for sides divisible by 4."""

    @staticmethod
    def forward(ctx, inputs: Tensor, weight: Tensor) -> Tensor:  # type: ignore[no-untyped-def]
        to_tile, to_filter, to_output = _transforms(inputs.dtype)
        (count, channels, height, width), outputs = inputs.shape, len(weight)
        filters = _each(to_filter, weight.flatten(2).mT).permute(1, 2, 0)
        result = inputs.new_empty(count, height, width, outputs)
        size = max(1, 16 * CHUNK_TILES // (height * width))
        ctx.size, ctx.filters, ctx.tiles = size, filters, []
        for chunk, out in zip(inputs.permute(0, 2, 3, 1).split(size), result.split(size), strict=True):
            windows = _squares(functional.pad(chunk, (0, 0, 1, 1, 1, 1)), 6)
            tiles = _each(to_tile, windows.reshape(-1, 36, channels)).transpose(0, 1)
            blocks = _squares(out, 4)
            blocks.copy_(_each(to_output, torch.bmm(tiles, filters).transpose(0, 1)).view(blocks.shape))
            ctx.tiles.append(tiles)
        return result.permute(0, 3, 1, 2)

    @staticmethod
    def backward(ctx, gradient: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[no-untyped-def]
        to_tile, to_filter, to_output = _transforms(gradient.dtype)
        (count, outputs, height, width), channels = gradient.shape, ctx.filters.shape[1]
        at_filters = gradient.new_zeros(36, outputs, channels)
        at_inputs = gradient.new_empty(count, height, width, channels)
        chunks = gradient.permute(0, 2, 3, 1).split(ctx.size)
        for chunk, tiles, out in zip(chunks, ctx.tiles, at_inputs.split(ctx.size), strict=True):
            at_products = _each(to_output.T, _squares(chunk, 4).reshape(-1, 16, outputs)).transpose(0, 1)
            at_filters.baddbmm_(at_products.mT, tiles)
            at_windows = _each(to_tile.T, torch.bmm(at_products, ctx.filters.mT).transpose(0, 1))
            blocks = _squares(out, 4)
            blocks.copy_(_fold_rims(at_windows.view(*blocks.shape[:3], 6, 6, channels)))
        at_weight = _each(to_filter.T, at_filters.transpose(0, 1)).view(outputs, 3, 3, channels)
        return at_inputs.permute(0, 3, 1, 2), at_weight.permute(0, 3, 1, 2)


def _transforms(dtype: torch.dtype) -> list[Tensor]:
    """The three transforms in two dimensions, each as one matrix on a flattened tile."""
    matrices = (torch.tensor(rows, dtype=dtype) for rows in (TO_TILE, TO_FILTER, TO_OUTPUT))
    return [torch.kron(matrix, matrix) for matrix in matrices]


def _each(matrix: Tensor, tiles: Tensor) -> Tensor:
    return torch.bmm(matrix.expand(len(tiles), -1, -1), tiles)


def _squares(maps: Tensor, side: int) -> Tensor:
    """A view (N, rows, columns, side, side, C) of the squares at every fourth pixel of (N, H, W, C)."""
    return maps.unfold(1, side, 4).unfold(2, side, 4).permute(0, 1, 2, 4, 5, 3)


def _fold_rims(windows: Tensor) -> Tensor:
    """The 4 x 4 cores of 6 x 6 squares, once each square's rim is added to the neighbours that it overlaps."""
    for view in (windows, windows.permute(0, 2, 1, 4, 3, 5)):
        view[:, :-1, :, 4].add_(view[:, 1:, :, 0])
        view[:, 1:, :, 1].add_(view[:, :-1, :, 5])
    return windows[:, :, :, 1:5, 1:5]
