"""A user's torch module, borrowed: pictures in, logits out, and nothing changed once it is given back."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from evalkit.errors import InputError
from evalkit.models.devices import full_float32, pick_device
from evalkit.progress import track

BATCH_VALUES = 1 << 20  # on a CPU: 6 colour pictures of 224 x 224, or 341 of 32 x 32
WIDEST_EMBEDDING = 2048  # a wider one is a whole feature map, and is averaged down to a quarter of this


def unwrapped(module: nn.Module) -> nn.Module:
    """The model inside `torch.compile` or a parallel wrapper. Hooks would make the first compile again."""
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(module.module)
    inner = getattr(module, "_orig_mod", None)
    return module if inner is None else unwrapped(inner)


@contextmanager
def borrowed(module: nn.Module, device: str | torch.device | None) -> Iterator[Classifier]:
    """`module` in evaluation mode and without gradients, on `device`, its own GPU, or the best one present."""
    homes = list(dict.fromkeys(tensor.device for tensor in chain(module.parameters(), module.buffers())))
    home = homes[0] if homes else None
    stays = len(homes) > 1 or (device is None and home is not None and home.type != "cpu")
    chosen = home if home is not None and stays else pick_device(None if device is None else str(device))
    modes = {part: part.training for part in module.modules()}
    with ExitStack() as stack:
        stack.enter_context(
            torch.inference_mode(False)
        )  # saliency needs gradients, whatever the caller is in
        stack.enter_context(torch.no_grad())
        stack.enter_context(full_float32())
        stack.callback(_restore_modes, modes)
        with suppress(NotImplementedError):  # an exported program keeps the mode that it was exported in
            module.eval()
        if home is not None and home != chosen:
            stack.callback(module.to, home)
            module.to(chosen)
        yield Classifier(module, chosen)


def _restore_modes(modes: Mapping[nn.Module, bool]) -> None:
    for part, was_training in modes.items():
        part.training = was_training


class Classifier:
    """Call `inspect` first. With `merged` set, each class is the sum of those of the module's outputs."""

    def __init__(self, module: nn.Module, device: torch.device) -> None:
        self.module, self.device = module, device
        self.dtype = next(
            (one.dtype for one in module.parameters() if one.is_floating_point()), torch.float32
        )
        self.merged: Sequence[Sequence[int]] | None = None
        self.offsets: np.ndarray | float = 0.0  # added to the logits before the highest is taken
        self._gives_probabilities = False
        self._head: nn.Module | None = None

    def inspect(self, inputs: Tensor) -> int:
        """Learn from one input what the outputs are and which layer makes them. Returns the number of classes."""
        called: list[nn.Module] = []
        with ExitStack() as hooks:
            for part in self.module.modules():
                if isinstance(part, nn.Linear | nn.Conv2d):
                    hooks.enter_context(part.register_forward_pre_hook(lambda part, _: called.append(part)))
            # Logits can lie in 0..1 by chance, but not for wild inputs too.
            factors = (1, 20, -20) if inputs.is_floating_point() else (1, 1)
            probes = torch.cat([inputs[:1] * factor for factor in factors])
            try:
                outputs = self._outputs(probes)
            except (RuntimeError, TypeError, ValueError, AssertionError) as error:
                raise InputError(
                    f"The model could not take inputs of shape {tuple(inputs.shape[1:])} and type {inputs.dtype}: "
                    f"{error} Give the `transform` that it was trained with."
                ) from error
        self._head = called[-1] if called else None
        sums_to_one = outputs.shape[1] == 1 or bool(((outputs.sum(dim=1) - 1).abs() < 0.02).all())
        self._gives_probabilities = sums_to_one and bool(((outputs >= 0) & (outputs <= 1)).all())
        return max(outputs.shape[1], 2)

    def logits(self, inputs: Tensor) -> Tensor:
        """(N, K) float32, on the device."""
        outputs = self._outputs(inputs)
        if outputs.shape[1] == 1:
            outputs = torch.cat([1 - outputs if self._gives_probabilities else outputs * 0, outputs], dim=1)
        if self._gives_probabilities:
            outputs = outputs.clamp(min=torch.finfo(torch.float32).tiny).log()
        if self.merged is not None:
            outputs = torch.stack([outputs[:, list(own)].logsumexp(dim=1) for own in self.merged], dim=1)
        return outputs

    def predicted(self, inputs: Tensor) -> np.ndarray:
        return (self.logits(inputs).cpu().numpy() + self.offsets).argmax(axis=1)

    def logits_and_embeddings(self, inputs: Tensor) -> tuple[np.ndarray, np.ndarray | None]:
        """An embedding is what the last layer receives. There are none where no such layer could be watched."""
        seen: list[Tensor] = []
        with ExitStack() as hooks:
            if self._head is not None:
                hooks.enter_context(
                    self._head.register_forward_pre_hook(lambda _, args: seen.extend(args[:1]))
                )
            logits = self.logits(inputs).cpu().numpy()
        if not seen or len(seen[-1]) != len(inputs) or seen[-1].ndim < 2:
            return logits, None
        features = seen[-1].float()
        if isinstance(self._head, nn.Conv2d):
            features = features.mean(dim=(2, 3))
        features = features.flatten(1)
        if features.shape[1] > WIDEST_EMBEDDING:
            features = functional.adaptive_avg_pool1d(features.cpu(), WIDEST_EMBEDDING // 4)
        return logits, features.cpu().numpy()

    def _outputs(self, inputs: Tensor) -> Tensor:
        given: Any = self.module(inputs.to(self.device, self.dtype if inputs.is_floating_point() else None))
        if isinstance(given, Mapping):
            given = given.get("logits", given)
        given = getattr(given, "logits", given)
        if isinstance(given, list | tuple) and given:
            given = given[0]
        if (
            not isinstance(given, Tensor)
            or given.shape[:1] != inputs.shape[:1]
            or given.shape[2:].numel() > 1
        ):
            found = (
                f"the shape {tuple(given.shape)}"
                if isinstance(given, Tensor)
                else f"a {type(given).__name__}"
            )
            raise InputError(
                f"Expected the model to give a row of class scores for each of {len(inputs)} inputs, got {found}. "
                "Wrap it in a module that returns them."
            )
        return given.reshape(len(inputs), -1).float()


def batch_size(example: Tensor, device: torch.device) -> int:
    """How many inputs like this one to give a model at once. On a CPU, a few large pictures stay in its cache."""
    values = BATCH_VALUES * (1 if device.type == "cpu" else 10)
    return int(np.clip(values // max(example.numel(), 1), 4, 512))


def batches_of(
    model: Classifier, inputs: Tensor, *beside: Tensor, task: str = ""
) -> Iterator[tuple[Tensor, ...]]:
    """`inputs` in batches, each with its share of the tensors `beside` it; under a progress bar for a `task`."""
    size = batch_size(inputs[0], model.device)
    batches = list(zip(*(values.split(size) for values in (inputs, *beside)), strict=True))
    return track(batches, task, len(batches)) if task else iter(batches)
