"""Layers that train faster on a CPU than torch's own, with the same weights and the same results.

Each takes its short cut only while training on a CPU. Prediction and export see the ordinary layer.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .winograd import Winograd


def _cpu_training(layer: nn.Module, inputs: Tensor) -> bool:
    return layer.training and inputs.is_cpu and not torch.is_autocast_enabled("cpu")


class Dropout(nn.Dropout):
    """On a CPU, NumPy's random bits, 16 to a unit, are many times quicker than torch's Bernoulli draw."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.p and _cpu_training(self, input)):
            return super().forward(input)
        bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(input.numel() // 4 + 1)
        kept = torch.empty_like(input)
        draws = torch.from_numpy(bits.view(np.int16)).as_strided(kept.shape, kept.stride())
        return input * kept.copy_(draws).ge_((self.p - 0.5) * 2**16).div_(1 - self.p)


class NormedConv(nn.Module):
    """A 3 x 3 convolution without bias, then batch norm, and with `pool` a 2 x 2 max-pool."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1, pool: bool = False) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.pool = nn.MaxPool2d(2) if pool else nn.Identity()

    def forward(self, inputs: Tensor) -> Tensor:
        if not _cpu_training(self, inputs) or self.conv.stride != (1, 1):
            return self.pool(self.norm(self.conv(inputs)))
        if self.conv.in_channels <= 3:
            return self.pool(self._folded(inputs))
        if isinstance(self.pool, nn.MaxPool2d):
            return self._pooled_first(inputs)
        return self.norm(_convolve(inputs, self.conv.weight))

    def _folded(self, pictures: Tensor) -> Tensor:
        """Batch norm folded into the filters, which saves several passes over the largest activation.

        A convolution is linear, so its outputs' mean and variance follow from the mean and covariance
        of the 3 x 3 patches, and with few input channels those are tiny.
        """
        windows = functional.pad(pictures, (1, 1, 1, 1)).unfold(2, 3, 1).unfold(3, 3, 1)
        patches = windows.permute(1, 4, 5, 0, 2, 3).reshape(9 * pictures.shape[1], -1)
        count, centre = patches.shape[1], patches.mean(1)
        patches = patches - centre[:, None]
        filters = self.conv.weight.flatten(1)
        variance = (filters @ (patches @ patches.T / count) * filters).sum(1).clamp(min=0)
        scale, shift = self._normalisation(filters @ centre, variance, count)
        folded = self.conv.weight * scale.view(-1, 1, 1, 1)
        # With one input channel both layouts are the same memory: only strides tell torch which is meant.
        return functional.conv2d(pictures, folded.clone(memory_format=torch.channels_last), shift, padding=1)

    def _pooled_first(self, inputs: Tensor) -> Tensor:
        """Batch norm after the pool, on a quarter of the numbers, with the statistics of all of them.

        The two commute where the norm's weight is positive. Elsewhere filter and weight are both negated.
        """
        sign = torch.where(self.norm.weight < 0, -1, 1)
        maps = _convolve(inputs, self.conv.weight * sign.view(-1, 1, 1, 1))
        pooled, mean, variance = PoolWithMoments.apply(maps)
        scale, shift = self._normalisation(sign * mean, variance, maps[:, 0].numel())
        return torch.addcmul(shift.view(-1, 1, 1), pooled, (sign * scale).view(-1, 1, 1))

    def _normalisation(self, mean: Tensor, variance: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Batch norm's scale and shift for a batch with these moments, which join its running statistics."""
        with torch.no_grad():
            self.norm.get_buffer("running_mean").lerp_(mean, 0.1)
            self.norm.get_buffer("running_var").lerp_(variance * count / (count - 1), 0.1)
            self.norm.get_buffer("num_batches_tracked").add_(1)
        scale = self.norm.weight * (variance + self.norm.eps).rsqrt()
        return scale, self.norm.bias - scale * mean


def _convolve(inputs: Tensor, weight: Tensor) -> Tensor:
    if inputs.shape[1] >= 64 and inputs.shape[2] % 4 == inputs.shape[3] % 4 == 0:
        return Winograd.apply(inputs, weight)
    return functional.conv2d(inputs, weight, padding=1)


class PoolWithMoments(torch.autograd.Function):
    """The 2 x 2 maxima of maps (N, C, H, W), and each channel's mean and variance before pooling."""

    @staticmethod
    def forward(ctx, maps: Tensor) -> tuple[Tensor, Tensor, Tensor]:  # type: ignore[no-untyped-def]
        mean, variance = torch.batch_norm_update_stats(maps, None, None, 0.0)
        pooled, places = functional.max_pool2d(maps, 2, return_indices=True)
        ctx.save_for_backward(maps, places, mean)
        return pooled, mean, variance

    @staticmethod
    def backward(ctx, at_pooled: Tensor, at_mean: Tensor, at_variance: Tensor) -> Tensor:  # type: ignore[no-untyped-def]
        maps, places, mean = ctx.saved_tensors
        count = maps[:, 0].numel()
        slope = 2 * at_variance / count
        # Nothing else reads the maps again, so their memory takes the gradient.
        torch.addcmul((at_mean / count - slope * mean).view(-1, 1, 1), maps, slope.view(-1, 1, 1), out=maps)
        maps.flatten(2).mT.scatter_add_(1, places.flatten(2).mT, at_pooled.flatten(2).mT)
        return maps
