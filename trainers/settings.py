"""What a training run may vary, and how a user's options meet a recipe's defaults."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

from evalkit import InputError

# Learning rate and weight decay mean something else to each optimiser, so a change of one resets both.
OPTIMIZERS = {"adam": (2e-3, 1e-4), "adamw": (2e-3, 1e-2), "sgd": (5e-2, 5e-4)}
WHOLE_NUMBERS = {
    "epochs": (1, 10_000),
    "batch_size": (1, 65_536),
    "seed": (0, 2**32 - 1),
    "hidden": (1, 16_384),
    "limit": (32, 10**9),
}
DESCRIPTIONS = {
    "numpy": "NumPy network with one hidden ReLU layer",
    "svm": "Support vector machine with a radial kernel",
    "cnn": "Convolutional network of two blocks (32 and 64 channels)",
    "mlp": "Perceptron with two hidden ReLU layers",
    "deep": "Convolutional network of three blocks with global average pooling",
    "vgg": "VGG-style network of three blocks (64, 128 and 256 channels)",
    "resnet9": "ResNet-9",
    "small": "Four convolutions (16 to 64 channels) with average pooling",
    "resnet34": "ResNet-34 with one input channel, trained from scratch",
    "resnet18": "ResNet-18, fine-tuned from timm's resnet18.a1_in1k",
}


@dataclass(frozen=True)
class TrainingSettings:
    """One model's training settings. Zero or empty means that the model has no such thing."""

    model: str
    epochs: int = 0
    optimizer: str = ""
    learning_rate: float = 0.0
    head_boost: float = 0.0  # the last layer's learning rate, as a multiple of the others'
    weight_decay: float = 0.0
    schedule: str = ""
    batch_size: int = 0
    patience: int = 0
    hidden: int = 0
    augmentations: tuple[str, ...] = ()
    augment: bool = False
    mixup: float = 0.0
    variant: str = ""
    limit: int = 0
    seed: int = 0

    def facts(self) -> dict[str, Any]:
        """The settings that are in force, for run.json."""
        facts = {name: value for name, value in asdict(self).items() if value}
        for name in ("model", "seed", "augment", "augmentations"):
            facts.pop(name, None)
        return facts | {"augmentation": ", ".join(self.augmentations) if self.augment else "none"}


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def customise(defaults: TrainingSettings, options: dict[str, Any], recipe: str) -> TrainingSettings:
    """Lay `options` over `defaults`, refusing values out of range and options that would do nothing."""
    for option, value in options.items():
        if not _honours(defaults, option, value):
            raise InputError(
                f"{flag(option)} does not apply to {recipe} --model {defaults.model}. Leave it out."
            )
        _check_value(option, value)
    optimizer = options.get("optimizer", defaults.optimizer)
    if optimizer != defaults.optimizer:
        rate, decay = OPTIMIZERS[optimizer]
        defaults = replace(defaults, learning_rate=rate, weight_decay=decay)
    settings = replace(defaults, **options)
    if settings.mixup and not settings.augment:
        raise InputError("--mixup is an augmentation, so it cannot go with --no-augment. Leave one out.")
    return settings


def _honours(defaults: TrainingSettings, option: str, value: Any) -> bool:
    match option:
        case "augment":
            return not value or bool(defaults.augmentations)
        case "mixup":
            return not value or defaults.model == "resnet9"
        case "seed":
            return bool(defaults.epochs)
        case "epochs" | "learning_rate" | "optimizer" | "batch_size" | "hidden":
            return bool(getattr(defaults, option))
    return True


def _check_value(option: str, value: Any) -> None:
    if option in WHOLE_NUMBERS:
        low, high = WHOLE_NUMBERS[option]
        valid = isinstance(value, int) and low <= value <= high
        wanted = f"a whole number from {low} to {high:,}"
    elif option == "learning_rate":
        valid, wanted = 0 < value < math.inf, "a number above 0"
    elif option == "mixup":
        valid, wanted = 0 <= value < math.inf, "0 or more (0.2 is usual)"
    elif option == "optimizer":
        valid, wanted = value in OPTIMIZERS, "one of " + ", ".join(OPTIMIZERS)
    else:
        return
    if not valid:
        raise InputError(f"{flag(option)} must be {wanted}, but is {value!r}.")
