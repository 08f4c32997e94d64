"""Trains a torch network from pictures that stay on its device, with no DataLoader between them."""

import ctypes
import platform
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from evalkit.models.devices import full_float32, pick_device
from evalkit.progress import track

from .augment import AUGMENTATIONS, mixup
from .data import DataSplit
from .learner import Arrays, Blueprint
from .networks import Network


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels-last is faster, but on MPS it has given batch norm wrong gradients (pytorch#175189, #174345)."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. By default it returns them, and each step faults them in anew."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)


def as_input(images: Tensor) -> Tensor:
    """Pictures (N, C, H, W) in 0..1 from uint8 (N, H, W, C), whose memory order is channels-last already."""
    return images.permute(0, 3, 1, 2) / 255


class TorchLearner:
    def __init__(self, blueprint: Blueprint, device: str | None, pretrained: bool) -> None:
        self._settings, self._classes = blueprint.settings, len(blueprint.classes)
        self._device = pick_device(device)
        self._mixed = has_bfloat16(self._device)
        self._layout = memory_format(self._device)
        torch.manual_seed(self._settings.seed)
        self._network = Network(blueprint, pretrained).to(self._device)
        self._network.to(memory_format=self._layout)
        self._optimizer = self._make_optimizer()
        self.parameters = sum(parameter.numel() for parameter in self._network.parameters())

    def _make_optimizer(self) -> torch.optim.Optimizer:
        parameters = [{"params": part.parameters()} for part in (self._network.body, self._network.head)]
        name = self._settings.optimizer
        options: dict[str, Any] = {"weight_decay": self._settings.weight_decay}
        if name == "sgd":
            return torch.optim.SGD(parameters, momentum=0.9, **options)
        return (torch.optim.AdamW if name == "adamw" else torch.optim.Adam)(parameters, fused=True, **options)

    def fit(
        self, split: DataSplit, order: np.ndarray, rates: np.ndarray, seed: int
    ) -> tuple[float, np.ndarray]:
        keep_freed_memory()
        torch.manual_seed(seed)
        self._network.train()
        images, target, rows = (self._tensor(array) for array in (split.images, split.target, order))
        # Both stay on the device: reading a number back would make a GPU wait at every step.
        total, outputs = torch.zeros((), device=self._device), []
        steps = zip(rows.split(self._settings.batch_size), rates.tolist(), strict=True)
        for batch, rate in track(steps, "Training", len(rates)):
            loss, output = self._step(*self._augment(as_input(images[batch]), target[batch]), rate)
            total += loss * len(batch)
            outputs.append(output)
        return total.item() / len(order), torch.cat(outputs).cpu().numpy()

    def _augment(self, pictures: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        for name in self._settings.augmentations if self._settings.augment else ():
            pictures = AUGMENTATIONS[name](pictures)
        if self._settings.mixup:
            pictures, target = mixup(pictures, target, self._classes, self._settings.mixup)
        return self._laid_out(pictures), target

    def _laid_out(self, pictures: Tensor) -> Tensor:
        if self._layout is torch.channels_last:
            return pictures.contiguous(memory_format=self._layout)
        # With one channel, `contiguous` would keep the strides by which convolutions choose channels-last.
        return pictures.clone(memory_format=self._layout)

    def _step(self, pictures: Tensor, target: Tensor, rate: float) -> tuple[Tensor, Tensor]:
        with torch.autocast("cuda" if pictures.is_cuda else "cpu", torch.bfloat16, enabled=self._mixed):
            output = self._network(pictures).float()
        loss = (functional.cross_entropy if self._classes else functional.mse_loss)(output, target)
        self._optimizer.zero_grad()
        loss.backward()
        body, head = self._optimizer.param_groups
        body["lr"], head["lr"] = rate, rate * (self._settings.head_boost or 1)
        self._optimizer.step()
        return loss.detach(), output.detach()

    @torch.no_grad()
    @full_float32()
    def predict(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # In float32 throughout, so that the saved predictions are those of the exported model.
        pictures = self._laid_out(as_input(self._tensor(images)))
        features = self._network.eval().features(pictures)
        outputs, features = self._network.head(features).cpu(), features.cpu()
        if features.ndim == 4:  # a whole feature map would be thousands of numbers a row
            features = functional.adaptive_avg_pool2d(features, 2).flatten(1)
        return outputs.numpy(), features.numpy()

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(self._device)

    def weights(self) -> Arrays:
        return {name: value.cpu().numpy().copy() for name, value in self._network.state_dict().items()}

    def moments(self) -> Arrays:
        states = self._optimizer.state_dict()["state"].items()
        return {f"{at}.{name}": value.cpu().numpy() for at, state in states for name, value in state.items()}

    def restore(self, weights: Arrays, moments: Arrays | None = None) -> None:
        self._network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
        if moments is None:
            return
        parameters = list(self._network.parameters())
        states: dict[int, dict[str, Tensor]] = {}
        for key, value in moments.items():
            at, name = key.split(".")
            # The fused optimisers pair numbers by their place in memory, so the layouts must match.
            like = torch.zeros(()) if name == "step" else torch.empty_like(parameters[int(at)])
            states.setdefault(int(at), {})[name] = like.copy_(torch.tensor(value))
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": states})
