"""Find the layers of any network at which a saliency map can be read, and read activations and gradients there."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from evalkit.models.classifier import Classifier

MOST_EXTRA_TOKENS = 9  # a class token, and registers


@dataclass(frozen=True)
class Layer:
    """A module whose output has a place for each part of the picture; or with no module, the input itself."""

    name: str
    module: nn.Module | None
    is_transformer: bool = False


INPUT = Layer("", None)


def log_odds(logits: Tensor, classes: Tensor) -> Tensor:
    """(N,) log-odds of each row's class. Unlike a probability, they do not saturate."""
    own = nn.functional.one_hot(classes.to(logits.device), logits.shape[1]).bool()
    return logits[own] - logits.masked_fill(own, -math.inf).logsumexp(dim=1)


def as_map(output: Any, inputs: Tensor) -> Tensor | None:
    """A layer's output as (N, C, h, w), if it is a feature map, channels first or last, or a grid of tokens."""
    if not (
        isinstance(output, Tensor) and output.is_floating_point() and output.shape[:1] == inputs.shape[:1]
    ):
        return None
    height, width = inputs.shape[2:]
    if output.ndim == 4:
        for grid in (output, output.permute(0, 3, 1, 2)):
            rows, columns = grid.shape[2:]
            if min(rows, columns) > 1 and rows <= 2 * height and abs(rows * width / height - columns) < 1.5:
                return grid
    if output.ndim == 3:
        rows = math.isqrt(output.shape[1] * height // width)
        columns = round(rows * width / height)
        extra = output.shape[1] - rows * columns
        if rows > 1 and 0 <= extra <= MOST_EXTRA_TOKENS:
            return output[:, extra:].unflatten(1, (rows, columns)).permute(0, 3, 1, 2)
    return None


def read_layer(model: Classifier, layer: Layer, inputs: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
    """The layer's (N, C, h, w) activations, and the gradients of the `classes`' log-odds there.

    Nothing before the layer is recorded or differentiated, so a late layer costs about one forward pass.
    """
    leaves: list[Tensor] = []

    def start_recording(output: Tensor) -> Tensor:
        leaves.append(output.detach().requires_grad_())
        torch.set_grad_enabled(True)
        return leaves[0].clone()  # the next layer may work in place

    with torch.no_grad(), ExitStack() as hooks:
        if layer.module is None:
            inputs = start_recording(inputs.to(model.device, model.dtype))
        else:
            hooks.enter_context(layer.module.register_forward_hook(_replacing(start_recording)))
        (gradient,) = torch.autograd.grad(log_odds(model.logits(inputs), classes).sum(), leaves)
    activations, gradients = (as_map(values.detach().float(), inputs) for values in (leaves[0], gradient))
    assert activations is not None and gradients is not None
    return activations, gradients


def find_layers(model: Classifier, inputs: Tensor) -> list[Layer]:
    """Up to three layers that are worth trying, in order; and but for a transformer, then the input."""
    called: list[tuple[Layer, Tensor | None, bool]] = []

    def watch(layer: Layer) -> Callable[[Tensor], Tensor]:
        def record(output: Tensor) -> Tensor:
            called.append((layer, as_map(output, inputs), output.ndim == 3))
            return output

        return record

    with ExitStack() as hooks:
        for name, module in list(model.module.named_modules())[1:]:
            with suppress(RuntimeError):  # TorchScript takes no hooks
                hooks.enter_context(module.register_forward_hook(_replacing(watch(Layer(name, module)))))
        model.logits(inputs)
    calls = Counter(layer for layer, _, _ in called)
    usable = [
        (layer, grid, is_tokens)
        for layer, grid, is_tokens in called
        if grid is not None and calls[layer] == 1
    ]
    blocks = _outermost_blocks(model.module, [layer for layer, _, is_tokens in usable if is_tokens])
    if len(blocks) > 1:
        # A transformer that reads only its class token takes nothing from the last block's patches.
        # By the late ones, each patch has taken in much of the others.
        places = ((len(blocks) - 1) // 2, (len(blocks) - 1) * 3 // 4, len(blocks) - 2)
        return [replace(blocks[place], is_transformer=True) for place in dict.fromkeys(places)]
    last_of_size = {grid.shape[2]: layer for layer, grid, _ in usable}
    return [*(last_of_size[size] for size in sorted(last_of_size)[:3]), INPUT]


def _outermost_blocks(model: nn.Module, layers: list[Layer]) -> list[Layer]:
    """Those of the layers that are items of a list of modules, and lie least deep."""
    listed = [
        layer
        for layer in layers
        if isinstance(model.get_submodule(layer.name.rpartition(".")[0]), nn.Sequential | nn.ModuleList)
    ]
    depth = min((layer.name.count(".") for layer in listed), default=0)
    return [layer for layer in listed if layer.name.count(".") == depth]


def _replacing(function: Callable[[Tensor], Tensor]) -> Callable[..., Any]:
    """A forward hook that passes a module's output, or the first of a plain tuple, through `function`."""

    def hook(module: nn.Module, args: Any, output: Any) -> Any:
        if type(output) is tuple and output and isinstance(output[0], Tensor):
            return (function(output[0]), *output[1:])
        return function(output) if isinstance(output, Tensor) else None

    return hook
