"""timm and Hugging Face classifiers, with their own preprocessing and class names. No pickle or remote code is run."""

import json
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from torch import nn
lazy import huggingface_hub
lazy import safetensors.torch
lazy import timm
lazy import timm.data
lazy import transformers

from evalkit.errors import InputError
from evalkit.models.names import OutputNames
from evalkit.models.sources import Transform

CONFIG, WEIGHTS = "config.json", "model.safetensors"
_SAFELY = frozendict(local_files_only=True, trust_remote_code=False)
_FILES = [CONFIG, "preprocessor_config.json", "processor_config.json", "model*.safetensors*"]


@dataclass(frozen=True)
class Pretrained:
    module: nn.Module
    transform: Transform | None = None
    names: OutputNames | None = None
    channels: int = 3


def load_model(name: str) -> Pretrained:
    """From a folder, a repository on the Hugging Face Hub, or one of timm's names such as "resnet18.a1_in1k"."""
    folder = Path(name).expanduser()
    if folder.is_file():
        raise InputError(
            f"{folder.name} is a file. Give a folder that holds {CONFIG} and {WEIGHTS}, or build the model in "
            "Python and call evalkit.evaluate_model. Pickled models are never loaded, since they can run code."
        )
    if not folder.is_dir():
        folder = _download(name)
    if not (folder / CONFIG).is_file() or not any(folder.glob("model*.safetensors")):
        raise InputError(
            f"{name} has no {CONFIG} beside a {WEIGHTS}. Other weights are pickles, which can run code and are "
            "never loaded: save them as safetensors, or build the model in Python and call evalkit.evaluate_model."
        )
    try:
        config = json.loads((folder / CONFIG).read_bytes())
        is_timm = "architecture" in config
        _require(name, *(("timm",) if is_timm else ("transformers", "torchvision")))
        return _from_timm(folder) if is_timm else _from_transformers(folder)
    except InputError:
        raise
    except Exception as error:  # each library raises errors of many kinds
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"{name} could not be loaded as a picture classifier: {reason}") from error


def described(module: Any) -> Pretrained:
    """A module that the user built, with whatever it says of its own preprocessing and classes."""
    if getattr(module, "pretrained_cfg", None):
        return _timm_facts(module)
    if hasattr(getattr(module, "config", None), "id2label"):
        try:
            return _transformers_facts(module, module.name_or_path)
        except OSError, ValueError:  # it was built from a bare configuration
            return Pretrained(module, None, _transformers_names(module.config))
    first = next((part for part in module.modules() if isinstance(part, nn.Conv2d)), None)
    return Pretrained(module, channels=first.in_channels if first else 3)


def _require(name: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(
            f"{name} needs {', '.join(missing)}. Install the models extra: in evalkit's source folder, "
            'run `pip install ".[models]"`.'
        )


def _download(name: str) -> Path:
    _require(name, "huggingface_hub", "timm")
    repository = name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    if "/" not in repository and timm.is_model(repository):
        try:
            config = timm.models.get_pretrained_cfg(repository)
        except RuntimeError as error:
            raise InputError(f"timm has no weights called {name}: {error}") from error
        repository = getattr(config, "hf_hub_id", None) or repository
    try:
        return Path(huggingface_hub.snapshot_download(repository, allow_patterns=_FILES))
    except Exception as error:  # the Hub's client raises errors of many kinds
        raise InputError(
            f"{name} is no folder here, and could not be fetched from the Hugging Face Hub "
            f"({type(error).__name__}). Check the name and the network. For a private model, log in first."
        ) from error


def _from_timm(folder: Path) -> Pretrained:
    # The weights are read here, since timm would fall back on a pickle.
    module = timm.create_model(f"local-dir:{folder}", pretrained=False)
    module.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
    if not module.num_classes:
        raise InputError(
            "This model has no classifier: it only makes features. Choose one that was fine-tuned."
        )
    return _timm_facts(module)


def _timm_facts(module: Any) -> Pretrained:
    config, settings = module.pretrained_cfg, timm.data.resolve_model_data_config(module)
    names = None
    if module.num_classes == config.get("num_classes"):  # or else its head was replaced
        labels = config.get("label_names")
        if labels:
            listed = [labels[key] for key in sorted(labels, key=int)] if isinstance(labels, dict) else labels
            names = OutputNames([str(label) for label in listed])
        elif subset := timm.data.infer_imagenet_subset(module):
            names = _imagenet_names(subset)
    return Pretrained(module, timm.data.create_transform(**settings), names, settings["input_size"][0])


def _imagenet_names(subset: str) -> OutputNames:
    """Each class by its first word. Its other words and its WordNet id, which names its folder, find it too."""
    info = timm.data.ImageNetInfo(subset)
    described = info.label_descriptions(as_dict=True).items()
    aliases = [(*text.split(", "), text, wordnet_id) for wordnet_id, text in described]
    return OutputNames([own[0] for own in aliases], aliases)


def _from_transformers(folder: Path) -> Pretrained:
    module, report = transformers.AutoModelForImageClassification.from_pretrained(
        folder, use_safetensors=True, output_loading_info=True, **_SAFELY
    )
    if missing := report["missing_keys"]:
        raise InputError(
            f"This model has no weights for {min(missing)}, so its answers would be random. Choose one that was "
            "fine-tuned to classify pictures."
        )
    return _transformers_facts(module, folder)


def _transformers_facts(module: Any, origin: str | Path) -> Pretrained:
    processor = transformers.AutoImageProcessor.from_pretrained(origin, **_SAFELY)
    channels = getattr(module.config, "num_channels", 3)
    return Pretrained(module, partial(_processed, processor), _transformers_names(module.config), channels)


def _processed(processor: Any, picture: Any) -> Any:
    return processor(picture, return_tensors="pt")["pixel_values"][0]


def _transformers_names(config: Any) -> OutputNames | None:
    names = [str(config.id2label[key]) for key in sorted(config.id2label, key=int)]
    if names[0] == "LABEL_0":  # the library's stand-in for no name
        return None
    if len(names) == 1000 and names[0] == "tench, Tinca tinca" and find_spec("timm"):
        return _imagenet_names("imagenet-1k")
    return OutputNames(names, [name.split(", ") for name in names])
