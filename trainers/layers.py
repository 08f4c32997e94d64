"""Layers that train faster on a CPU than torch's own, with the same weights and the same results.

Each takes its short cut only while training on a CPU. Prediction and export see the ordinary layer.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

# Winograd's F(4 x 4, 3 x 3), from Lavin and Gray 2016, "Fast algorithms for convolutional neural networks".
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


def _cpu_training(layer: nn.Module, inputs: Tensor) -> bool:
    return layer.training and inputs.is_cpu and not torch.is_autocast_enabled("cpu")


class Dropout(nn.Dropout):
    """On a CPU, comparing uniform numbers is much quicker than torch's Bernoulli draw."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.p and _cpu_training(self, input)):
            return super().forward(input)
        return input * torch.rand_like(input).ge_(self.p).div_(1 - self.p)


class NormedConv(nn.Module):
    """A 3 x 3 convolution without bias, then batch norm."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        if _cpu_training(self, inputs) and self.conv.stride == (1, 1):
            if self.conv.in_channels <= 3:
                return self._folded(inputs)
            if self.conv.in_channels >= 64 and inputs.shape[2] % 4 == inputs.shape[3] % 4 == 0:
                return self.norm(Winograd.apply(inputs, self.conv.weight))
        return self.norm(self.conv(inputs))

    def _folded(self, pictures: Tensor) -> Tensor:
        """Batch norm folded into the filters, which saves several passes over the largest activation.

        A convolution is linear, so its outputs' mean and variance follow from the mean and covariance
        of the 3 x 3 patches, and with few input channels those are tiny.
        """
        windows = functional.pad(pictures, (1, 1, 1, 1)).unfold(2, 3, 1).unfold(3, 3, 1)
        patches = windows.permute(1, 4, 5, 0, 2, 3).reshape(9 * pictures.shape[1], -1)
        count, centre = patches.shape[1], patches.mean(1)
        patches = patches - centre[:, None]
        filters, norm = self.conv.weight.flatten(1), self.norm
        mean = filters @ centre
        variance = (filters @ (patches @ patches.T / count) * filters).sum(1).clamp(min=0)
        with torch.no_grad():
            norm.get_buffer("running_mean").lerp_(mean, 0.1)
            norm.get_buffer("running_var").lerp_(variance * count / (count - 1), 0.1)
            norm.get_buffer("num_batches_tracked").add_(1)
        scale = norm.weight * (variance + norm.eps).rsqrt()
        folded = self.conv.weight * scale.view(-1, 1, 1, 1)
        return functional.conv2d(pictures, _channels_last(folded), norm.bias - scale * mean, padding=1)


def _channels_last(filters: Tensor) -> Tensor:
    """With one input channel both layouts are the same memory: only strides tell torch which is meant."""
    return filters.clone(memory_format=torch.channels_last)


class Winograd(torch.autograd.Function):
    """A 3 x 3 convolution with padding 1 in a quarter of the multiplications, for sides divisible by 4."""

    @staticmethod
    def forward(ctx, inputs: Tensor, weight: Tensor) -> Tensor:  # type: ignore[no-untyped-def]
        to_tile, to_filter, to_output = _transforms(inputs.dtype)
        (count, channels, height, width), outputs = inputs.shape, len(weight)
        filters = (to_filter @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(36, channels, outputs)
        result = inputs.new_empty(count, height, width, outputs)
        size = max(1, 16 * CHUNK_TILES // (height * width))
        ctx.size, ctx.filters, ctx.tiles = size, filters, []
        for chunk, out in zip(inputs.permute(0, 2, 3, 1).split(size), result.split(size), strict=True):
            windows = _tiles(functional.pad(chunk, (0, 0, 1, 1, 1, 1)), 6)
            tiles = (to_tile @ windows.reshape(36, -1)).view(36, -1, channels)
            blocks = _tiles(out, 4)
            blocks.copy_((to_output @ torch.bmm(tiles, filters).view(36, -1)).view(blocks.shape))
            ctx.tiles.append(tiles)
        return result.permute(0, 3, 1, 2)

    @staticmethod
    def backward(ctx, gradient: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[no-untyped-def]
        to_tile, to_filter, to_output = _transforms(gradient.dtype)
        (count, outputs, height, width), channels = gradient.shape, ctx.filters.shape[1]
        at_filters = torch.zeros_like(ctx.filters)
        at_padded = gradient.new_zeros(count, height + 2, width + 2, channels)
        chunks = gradient.permute(0, 2, 3, 1).split(ctx.size)
        for chunk, tiles, padded in zip(chunks, ctx.tiles, at_padded.split(ctx.size), strict=True):
            at_products = (to_output.T @ _tiles(chunk, 4).reshape(16, -1)).view(36, -1, outputs)
            at_filters.baddbmm_(tiles.mT, at_products)
            windows = _tiles(padded, 6)
            at_windows = (to_tile.T @ torch.bmm(at_products, ctx.filters.mT).view(36, -1)).view(windows.shape)
            # Neighbouring windows overlap by two pixels, so they are added in four parts that do not.
            for rows in (slice(4), slice(4, 6)):
                for columns in (slice(4), slice(4, 6)):
                    windows[rows, columns].add_(at_windows[rows, columns])
        at_weight = (to_filter.T @ at_filters.view(36, -1)).view(3, 3, channels, outputs)
        return at_padded[:, 1:-1, 1:-1].permute(0, 3, 1, 2), at_weight.permute(3, 2, 0, 1)


def _transforms(dtype: torch.dtype) -> list[Tensor]:
    """The three transforms in two dimensions, each as one matrix on a flattened tile."""
    matrices = (torch.tensor(rows, dtype=dtype) for rows in (TO_TILE, TO_FILTER, TO_OUTPUT))
    return [torch.kron(matrix, matrix) for matrix in matrices]


def _tiles(maps: Tensor, side: int) -> Tensor:
    """A view (side, side, N, rows, columns, C) of the squares at every fourth pixel of (N, H, W, C)."""
    return maps.unfold(1, side, 4).unfold(2, side, 4).permute(4, 5, 0, 1, 2, 3)
