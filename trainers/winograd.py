"""Winograd's F(4 x 4, 3 x 3) convolution, which needs a quarter of the multiplications.

Lavin and Gray 2016, "Fast algorithms for convolutional neural networks". Pictures go through in chunks that
stay in the cache, with a tile's rows and columns as the leading axes, so that each product is a long one.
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
CHUNK_TILES = 1024
# Tiles added at a time to the filters' gradient, so that the chunk size does not change its rounding.
SUMMED_TILES = 256


class Winograd(torch.autograd.Function):
    """A 3 x 3 convolution with padding 1, for sides divisible by 4."""

    @staticmethod
    def forward(ctx, inputs: Tensor, weight: Tensor) -> Tensor:  # type: ignore[no-untyped-def]
        to_tile, to_filter, to_output = map(inputs.new_tensor, (TO_TILE, TO_FILTER, TO_OUTPUT))
        (count, channels, height, width), outputs = inputs.shape, len(weight)
        filters = _both_ways(to_filter, weight.permute(2, 3, 0, 1)).view(36, outputs, channels)
        result = inputs.new_empty(count, height, width, outputs)
        size = max(1, 16 * CHUNK_TILES // (height * width))
        ctx.size, ctx.filters, ctx.tiles = size, filters, []
        for chunk, out in zip(inputs.permute(0, 2, 3, 1).split(size), result.split(size), strict=True):
            windows = _squares(functional.pad(chunk, (0, 0, 1, 1, 1, 1)), 6)
            tiles = _both_ways(to_tile, windows).view(36, -1, channels)
            blocks = _squares(out, 4)
            blocks.copy_(_both_ways(to_output, torch.bmm(tiles, filters.mT)).view(blocks.shape))
            ctx.tiles.append(tiles)
        return result.permute(0, 3, 1, 2)

    @staticmethod
    def backward(ctx, gradient: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[no-untyped-def]
        to_tile, to_filter, to_output = map(gradient.new_tensor, (TO_TILE, TO_FILTER, TO_OUTPUT))
        (count, outputs, height, width), channels = gradient.shape, ctx.filters.shape[2]
        at_filters = torch.zeros_like(ctx.filters)
        at_inputs = gradient.new_empty(count, height, width, channels)
        chunks = gradient.permute(0, 2, 3, 1).split(ctx.size)
        for chunk, tiles, out in zip(chunks, ctx.tiles, at_inputs.split(ctx.size), strict=True):
            at_products = _both_ways(to_output.T, _squares(chunk, 4)).view(36, -1, outputs)
            for start in range(0, tiles.shape[1], SUMMED_TILES):
                part = slice(start, start + SUMMED_TILES)
                at_filters.baddbmm_(at_products[:, part].mT, tiles[:, part])
            at_windows = _both_ways(to_tile.T, torch.bmm(at_products, ctx.filters))
            blocks = _squares(out, 4)
            blocks.copy_(_fold_rims(at_windows.view(6, 6, *blocks.shape[2:])))
        at_weight = _both_ways(to_filter.T, at_filters).view(3, 3, outputs, channels)
        return at_inputs.permute(0, 3, 1, 2), at_weight.permute(2, 3, 0, 1)


def _both_ways(matrix: Tensor, squares: Tensor) -> Tensor:
    """`matrix @ square @ matrix.T` for squares whose rows and columns are the leading axes."""
    squares = squares.reshape(matrix.shape[1], matrix.shape[1], -1)
    for _ in range(2):
        squares = torch.bmm(matrix.expand(squares.shape[1], -1, -1), squares.transpose(0, 1))
    return squares


def _squares(maps: Tensor, side: int) -> Tensor:
    """A view (side, side, N, rows, columns, C) of the squares at every fourth pixel of (N, H, W, C)."""
    return maps.unfold(1, side, 4).unfold(2, side, 4).permute(4, 5, 0, 1, 2, 3)


def _fold_rims(windows: Tensor) -> Tensor:
    """The 4 x 4 cores of 6 x 6 squares, once each square's rim is added to the neighbours that it overlaps."""
    for view in (windows, windows.permute(1, 0, 2, 4, 3, 5)):
        view[4, :, :, :-1].add_(view[0, :, :, 1:])
        view[1, :, :, 1:].add_(view[5, :, :, :-1])
    return windows[1:5, 1:5]
