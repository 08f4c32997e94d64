"""Saliency maps, by whichever of a few methods does best in a deletion test. See docs/methods/causes.md."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from evalkit.models.classifier import Classifier, batches_of
from evalkit.models.layers import INPUT, Layer, find_layers, log_odds, read_layer
from evalkit.models.painting import inpainted
from evalkit.models.pixels import PixelScale
from evalkit.runs.examination import SaliencyMaps

CHOOSING, TESTING = 16, 64  # mistakes that choose the method, and others that then test it
REMOVED = 0.05  # of each picture, in the deletion test
LARGEST_MAP = 32  # cells a side
FINE_MAP = 12  # cells a side
SMALL_PICTURE = 64  # pixels a side, up to which every layer is tried, those with fine maps first
_MARGIN = 1.1  # by which a method must beat one that is listed before it, and so costs less


def gradient_times_activation(activations: Tensor, gradients: Tensor) -> Tensor:
    """HiResCAM (Draelos and Carin 2020). Unlike Grad-CAM, it holds for a head that knows where things are."""
    return (activations * gradients).sum(dim=1)


def grad_cam(activations: Tensor, gradients: Tensor) -> Tensor:
    """Selvaraju and others 2017."""
    return (activations * gradients.mean(dim=(2, 3), keepdim=True)).sum(dim=1)


FORMULAS = {"Gradient × activation": gradient_times_activation, "Grad-CAM": grad_cam}


@dataclass(frozen=True)
class Method:
    formula: str
    layer: Layer

    def maps(self, model: Classifier, inputs: Tensor, classes: Tensor) -> Tensor:
        """(N, h, w) evidence for each input's class."""
        return _layer_maps(model, self.layer, inputs, classes)[self.formula]


def _layer_maps(model: Classifier, layer: Layer, inputs: Tensor, classes: Tensor) -> dict[str, Tensor]:
    activations, gradients = read_layer(model, layer, inputs, classes)
    if layer is INPUT:  # a pixel's value means nothing in itself, and black may be the mark
        activations = activations - activations.mean(dim=(2, 3), keepdim=True)
    shape = min(activations.shape[2], LARGEST_MAP), min(activations.shape[3], LARGEST_MAP)
    maps = {
        name: formula(activations, gradients).cpu().nan_to_num(0, 0, 0) for name, formula in FORMULAS.items()
    }
    return {name: functional.adaptive_avg_pool2d(values, shape) for name, values in maps.items()}


def saliency_maps(
    model: Classifier, scale: PixelScale, inputs: Tensor, predicted: np.ndarray, ids: np.ndarray
) -> SaliencyMaps | None:
    """Maps of what speaks for each of N inputs' `predicted` class. None for a model that gives no gradients."""
    classes = torch.from_numpy(predicted.astype(np.int64))
    order = np.random.default_rng(0).permutation(len(inputs)).tolist()
    choosing = order[: min(CHOOSING, max(len(order) // 3, 1))]
    tested = sorted(order[len(choosing) :][:TESTING])
    method = choose_method(model, scale, inputs[choosing], classes[choosing])
    if method is None:
        return None
    maps = torch.cat(
        [method.maps(model, *batch) for batch in batches_of(model, inputs, classes, task="Saliency")]
    )
    drop, random_drop = deletion_test(
        model, scale, inputs[tested], classes[tested], maps[tested], method.layer.is_transformer
    )
    maps = maps.clamp(min=0)
    maps /= maps.amax(dim=(1, 2), keepdim=True).clamp(min=1e-30)
    name = f"{method.formula} at {'the input' if method.layer is INPUT else f'layer {method.layer.name}'}"
    return SaliencyMaps(name, ids, (maps * 255).round().byte().numpy(), ids[tested], drop, random_drop)


def choose_method(model: Classifier, scale: PixelScale, inputs: Tensor, classes: Tensor) -> Method | None:
    """The best method. On large pictures, layers after the second are tried only while none does clearly."""
    best, best_advantage, is_clear = None, -np.inf, False
    candidates: Iterable[tuple[Layer, dict[str, Tensor]]] = _maps_by_layer(model, inputs, classes)
    is_small = max(inputs.shape[2:]) <= SMALL_PICTURE
    if is_small:
        candidates = sorted(candidates, key=lambda candidate: _is_coarse(candidate[1]))
    for tried, (layer, by_formula) in enumerate(candidates, 1):
        for formula, maps in by_formula.items():
            advantages = np.subtract(
                *deletion_test(model, scale, inputs, classes, maps, layer.is_transformer)
            )
            if advantages.mean() > max(best_advantage, best_advantage * _MARGIN):
                best, best_advantage = Method(formula, layer), advantages.mean()
                is_clear = best_advantage > 2 * advantages.std() / np.sqrt(len(advantages))
        if tried >= 2 and is_clear and not is_small:
            break
    return best


def _is_coarse(by_formula: dict[str, Tensor]) -> bool:
    """A coarse map may pass the deletion test and still peak beside a small mark."""
    return all(max(maps.shape[1:]) < FINE_MAP for maps in by_formula.values())


def _maps_by_layer(
    model: Classifier, inputs: Tensor, classes: Tensor
) -> Iterator[tuple[Layer, dict[str, Tensor]]]:
    for layer in find_layers(model, inputs[:2]):
        try:
            found = [_layer_maps(model, layer, *batch) for batch in batches_of(model, inputs, classes)]
        except RuntimeError:  # the scores do not depend on this layer, or have no gradient
            continue
        by_formula = {formula: torch.cat([maps[formula] for maps in found]) for formula in FORMULAS}
        if any(maps.any() for maps in by_formula.values()):
            yield layer, by_formula


def deletion_test(
    model: Classifier,
    scale: PixelScale,
    inputs: Tensor,
    classes: Tensor,
    maps: Tensor,
    smoothly: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """How far each class's log-odds fall without what its map marks most, and without that shape somewhere else."""
    if not len(inputs):
        return np.empty(0, np.float32), np.empty(0, np.float32)
    height, width = inputs.shape[2:]
    enlarged = functional.interpolate(maps[:, None], (height, width), mode="bicubic").flatten(1)
    marked = torch.zeros_like(enlarged, dtype=torch.bool)
    marked.scatter_(1, enlarged.topk(max(round(REMOVED * height * width), 1)).indices, True)
    marked = marked.reshape(-1, 1, height, width)
    shifts = np.random.default_rng(0).integers((height, width), size=(len(inputs), 2)).tolist()
    moved = torch.stack([mask.roll(shift, dims=(1, 2)) for mask, shift in zip(marked, shifts, strict=True)])

    def without(masks: Tensor) -> np.ndarray:
        scores = [
            log_odds(model.logits(scale.edited(some, _removing(mask, smoothly))), own).cpu()
            for some, own, mask in batches_of(model, inputs, classes, masks)
        ]
        return torch.cat(scores).numpy()

    whole = without(torch.zeros_like(marked))
    return whole - without(marked), whole - without(moved)


def _removing(masks: Tensor, smoothly: bool) -> Callable[[Tensor], Tensor]:
    """Fills with the picture's median colour, which is that of a plain ground where there is one.

    A transformer can be upset by any flat patch, wherever it is, so its holes are filled from their surroundings.
    """
    if smoothly:
        return lambda pixels: inpainted(pixels, masks)
    return lambda pixels: torch.where(masks, pixels.flatten(2).median(dim=2).values[..., None, None], pixels)
