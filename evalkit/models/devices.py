"""Choose a device, and compute on it in full precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from evalkit.errors import InputError


def pick_device(name: str | None) -> torch.device:
    """The device called `name`, or without one the best at hand: CUDA, then MPS, then the CPU."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    present = [*["cuda"][: len(gpus)], *gpus, *(["mps"] if torch.backends.mps.is_available() else []), "cpu"]
    if name is not None and name not in present:
        raise InputError(f"There is no --device {name!r} on this machine. Choose from {', '.join(present)}.")
    return torch.device(name or present[0])


@contextmanager
def full_float32() -> Iterator[None]:
    """Turn off TF32, by which CUDA devices round float32 inputs to 10 bits, as cuDNN does by default."""
    backends: list[Any] = [torch.backends.cudnn.conv, torch.backends.cuda.matmul]  # type: ignore[attr-defined]
    before = [backend.fp32_precision for backend in backends]
    for backend in backends:
        backend.fp32_precision = "ieee"
    try:
        yield
    finally:
        for backend, precision in zip(backends, before, strict=True):
            backend.fp32_precision = precision
