"""The torch networks. Each is a body that makes features and a head that makes outputs."""

import torch
from torch import Tensor, nn
lazy import timm

from evalkit import InputError

from .layers import Dropout, NormedConv
from .learner import Blueprint

PRETRAINED = "resnet18.a1_in1k"


class Network(nn.Module):
    """Takes pictures (N, C, H, W) in 0..1; gives logits (N, K), or values (N,) for a regression."""

    mean: Tensor
    std: Tensor

    def __init__(self, blueprint: Blueprint, pretrained: bool = False) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(blueprint.preprocessing.mean).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(blueprint.preprocessing.std).view(-1, 1, 1))
        self.body, features, dropout = _body(blueprint.settings.model, blueprint.settings.hidden, pretrained)
        last = nn.Linear(features, len(blueprint.classes) or 1)
        self.head = nn.Sequential(Dropout(dropout), nn.Flatten(), last)
        if not blueprint.classes:
            self.head.append(nn.Flatten(0))

    def features(self, pictures: Tensor) -> Tensor:
        return self.body((pictures - self.mean) / self.std)

    def forward(self, pictures: Tensor) -> Tensor:
        return self.head(self.features(pictures))


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class ScaleOutput(nn.Module):
    """Shrinks ResNet-9's pooled maxima, which would otherwise start it far from ln K."""

    def forward(self, features: Tensor) -> Tensor:
        return features * 0.125


def conv(inputs: int, outputs: int, *, stride: int = 1, pool: bool = False) -> nn.Sequential:
    """A 3 x 3 convolution, batch norm and ReLU, and with `pool` a 2 x 2 max-pool."""
    # ReLU and max-pool commute, and pooling first leaves the ReLU a quarter of the work.
    return nn.Sequential(NormedConv(inputs, outputs, stride, pool), nn.ReLU(inplace=True))


def _body(model: str, hidden: int, pretrained: bool) -> tuple[nn.Module, int, float]:
    """The body of `model`, how many features it gives, and the dropout on them."""
    average = [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    match model:
        case "cnn":
            return nn.Sequential(conv(1, 32, pool=True), conv(32, 64, pool=True)), 64 * 7 * 7, 0.3
        case "mlp":
            first = [nn.Flatten(), nn.Linear(28 * 28, hidden), nn.ReLU(), Dropout(0.1)]
            return nn.Sequential(*first, nn.Linear(hidden, hidden), nn.ReLU()), hidden, 0.1
        case "deep":
            # A black margin makes the sides 16 and 8 further in, which Winograd's convolution needs.
            first = [nn.ConstantPad2d(2, -1.0), conv(1, 32, pool=True)]
            rest = [conv(32, 64), conv(64, 64, pool=True), conv(64, 128), conv(128, 128)]
            return nn.Sequential(*first, *rest, *average), 128, 0.1
        case "small":
            strided = [conv(16, 32, stride=2), conv(32, 64, stride=2)]
            return nn.Sequential(conv(1, 16), *strided, conv(64, 64), *average), 64, 0.0
        case "vgg":
            return _vgg(hidden), hidden, 0.5
        case "resnet9":
            return _resnet9(), 512, 0.0
        case "resnet34":
            return _from_timm("resnet34", 1, pretrained=False), 512, 0.0
        case "resnet18":
            return _from_timm(PRETRAINED, 3, pretrained), 512, 0.0
    raise ValueError(f"no network is called {model!r}")


def _vgg(hidden: int) -> nn.Module:
    blocks = [
        nn.Sequential(conv(inputs, width), conv(width, width, pool=True), Dropout(dropout))
        for inputs, width, dropout in ((3, 64, 0.1), (64, 128, 0.2), (128, 256, 0.3))
    ]
    dense = [nn.Linear(256 * 4 * 4, hidden, bias=False), nn.BatchNorm1d(hidden), nn.ReLU()]
    return nn.Sequential(*blocks, nn.Flatten(), *dense)


def _resnet9() -> nn.Module:
    return nn.Sequential(
        conv(3, 64),
        conv(64, 128, pool=True),
        Residual(conv(128, 128), conv(128, 128)),
        conv(128, 256, pool=True),
        conv(256, 512, pool=True),
        Residual(conv(512, 512), conv(512, 512)),
        nn.MaxPool2d(4),
        nn.Flatten(),
        ScaleOutput(),
    )


def _from_timm(name: str, channels: int, pretrained: bool) -> nn.Module:
    try:
        return timm.create_model(name, pretrained=pretrained, in_chans=channels, num_classes=0)
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"The pretrained weights timm/{name} are not on this machine, and could not be downloaded from "
            "huggingface.co. Connect to the network and try again, or copy the Hugging Face cache folder "
            "(HF_HOME) from a machine that has them, and set HF_HUB_OFFLINE=1."
        ) from error
