"""One short recipe a data set: its loader, its models with their defaults, and its card."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from evalkit import InputError

from . import datasets
from .data import Data
from .folder import read_folder
from .settings import TrainingSettings, customise


@dataclass(frozen=True)
class Recipe:
    """The first of `models`, and of `variants`, is the default."""

    name: str
    load: Callable[[Path | None, TrainingSettings], Data]
    models: list[TrainingSettings]
    card: dict[str, Any]
    variants: tuple[str, ...] = ()

    def settings(self, options: dict[str, Any]) -> TrainingSettings:
        """The chosen model's defaults, with the user's `options` laid over them."""
        models = {settings.model: settings for settings in self.models}
        defaults = models[self._choose("model", options, tuple(models))]
        defaults = replace(defaults, variant=self._choose("variant", options, self.variants))
        return customise(defaults, options, self.name)

    def _choose(self, option: str, options: dict[str, Any], choices: tuple[str, ...]) -> str:
        if option not in options:
            return choices[0] if choices else ""
        if options[option] not in choices:
            remedy = f"Choose from {', '.join(choices)}." if choices else "Leave it out."
            raise InputError(f"{self.name} has no --{option} {options[option]!r}. {remedy}")
        return options[option]


SVM = TrainingSettings("svm")
_adamw = partial(TrainingSettings, optimizer="adamw", batch_size=128, schedule="one-cycle")
_augmented = partial(_adamw, augment=True)
_fashion = partial(
    _augmented, learning_rate=2e-3, weight_decay=0.01, schedule="cosine", patience=4, augmentations=("flip",)
)

DIGITS = Recipe(
    "digits",
    datasets.digits,
    [
        TrainingSettings(
            "numpy",
            epochs=60,
            optimizer="adam",
            learning_rate=3e-3,
            weight_decay=1e-4,
            schedule="constant",
            batch_size=32,
            patience=8,
            hidden=64,
            # Off unless asked for: one pixel is an eighth of the picture, and the shift costs accuracy.
            augmentations=("shift",),
        ),
        SVM,
    ],
    {
        "summary": "Reads one handwritten digit from an 8 x 8 grey picture.",
        "intended_use": "Teaching, and trying out evaluation tools, on single centred digits at 8 x 8.",
        "out_of_scope": "Reading forms, cheques or addresses; letters; several digits in one picture.",
        "training_data": "Optical Recognition of Handwritten Digits (Alpaydin and Kaynak, UCI), in the "
        "1,797 pictures that come with scikit-learn.",
        "caveats": [
            "The same writers appear in every split, so expect lower accuracy on a new person's hand.",
            "The model names a digit for any picture, even one that holds none.",
        ],
    },
)

FASHION_MNIST = Recipe(
    "fashion-mnist",
    datasets.fashion_mnist,
    [
        _fashion("cnn", epochs=15),
        _fashion("mlp", epochs=15, hidden=256),
        _augmented(
            "deep", epochs=30, learning_rate=6e-3, weight_decay=0.05, augmentations=("flip", "affine")
        ),
        SVM,
    ],
    {
        "summary": "Sorts a 28 x 28 grey product shot into one of ten kinds of clothing.",
        "intended_use": "Teaching and benchmarking, on grey 28 x 28 product shots of one centred item.",
        "out_of_scope": "Photographs of people, worn clothes, cluttered scenes, and other kinds of item.",
        "training_data": "Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research).",
        "caveats": [
            "The pictures come from one retailer's catalogue, and the classes are that retailer's.",
            "Shirts, T-shirts, pullovers and coats are hard to tell apart at this size.",
        ],
    },
)

CIFAR10 = Recipe(
    "cifar10",
    datasets.cifar10,
    [
        _augmented(
            "vgg",
            epochs=30,
            learning_rate=3e-3,
            weight_decay=0.05,
            hidden=512,
            augmentations=("crop", "flip"),
        ),
        _augmented(
            "resnet9",
            epochs=30,
            learning_rate=3e-3,
            weight_decay=0.2,
            augmentations=("crop", "flip", "cutout"),
        ),
    ],
    {
        "summary": "Sorts a 32 x 32 colour photograph into one of ten kinds of animal and vehicle.",
        "intended_use": "Research and teaching, on 32 x 32 photographs with one prominent subject.",
        "out_of_scope": "Driving, surveillance or decisions about safety; subjects outside the ten classes.",
        "training_data": "CIFAR-10 (Krizhevsky, Nair and Hinton).",
        "caveats": [
            "Some test pictures have near-duplicates among the training pictures, which flatters the result.",
            "The model names one of its classes for any picture, even one that shows none of them.",
        ],
    },
)

NOISY_MNIST = Recipe(
    "noisy-mnist",
    datasets.noisy_mnist,
    [
        _adamw("small", epochs=6, learning_rate=5e-3, weight_decay=0.01),
        _adamw("resnet34", epochs=6, learning_rate=1e-3, weight_decay=0.01),
    ],
    {
        "summary": "Scores from 0 to 1 how much a 28 x 28 black-on-white picture looks like a clean digit.",
        "intended_use": "Teaching regression on pictures: rating handwritten digits spoilt by speckle.",
        "out_of_scope": "Telling digits from letters or other shapes, and reading which digit it is.",
        "training_data": "MNIST (LeCun, Cortes and Burges), inverted, with random pixels inked or erased.",
        "caveats": [
            "Every training picture began as a digit, so the model measures speckle: a clean shape that is "
            "no digit can score high. See its scores for a blank, an all-black and a blob picture.",
            "The target is a formula of the noise level, not a person's judgement or a true probability.",
        ],
        "publish_columns": ["digit", "noise"],
    },
    variants=("both", "removed"),
)

FOLDER = Recipe(
    "folder",
    read_folder,
    [
        _augmented(
            "resnet18",
            epochs=10,
            learning_rate=1e-3,
            # The new last layer has everything to learn, and a small folder gives it few steps.
            head_boost=10,
            weight_decay=0.01,
            batch_size=32,
            augmentations=("crop", "flip"),
        )
    ],
    {
        "summary": "A ResNet-18, pretrained on ImageNet and fine-tuned on a folder of labelled pictures.",
        "intended_use": "Sorting pictures like those it was trained on into the same classes.",
        "out_of_scope": "Pictures from other cameras, places or subjects, and classes it was not shown.",
        "training_data": "The user's own pictures. The starting weights are timm's resnet18.a1_in1k "
        "(Wightman, Touvron and Jégou), trained on ImageNet-1k.",
        "caveats": [
            "Shots of one subject that fall in different splits flatter the result.",
            "The model sees only the central square of a picture.",
        ],
    },
)

RECIPES = {recipe.name: recipe for recipe in (DIGITS, FASHION_MNIST, CIFAR10, NOISY_MNIST, FOLDER)}


def find_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        raise InputError(f"There is no recipe called {name!r}. Choose from {', '.join(RECIPES)}.")
    return RECIPES[name]
