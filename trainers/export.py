"""Export a trained network with torch.export, for programs that have no evalkit."""

import io

import numpy as np
import torch

from .learner import Arrays, Blueprint
from .networks import Network
from .torch_learner import as_input


def export(blueprint: Blueprint, weights: Arrays, images: np.ndarray) -> bytes:
    """A saved CPU program that takes any number of pictures (N, C, H, W) in 0..1.

    It is returned only once a reloaded copy agrees with the network on some of the uint8 `images`.
    """
    network = Network(blueprint).eval()
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    pictures = as_input(torch.tensor(images[np.arange(7) % len(images)])).contiguous()
    # An example batch of one would fix the batch size at one.
    example, free = pictures[:2].clone().zero_(), {0: torch.export.Dim("batch")}
    program = torch.export.export(network, (example,), dynamic_shapes=(free,))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it names source files by their absolute paths
    saved = io.BytesIO()
    torch.export.save(program, saved)
    reloaded = torch.export.load(io.BytesIO(saved.getvalue())).module()
    with torch.no_grad():
        for batch in (pictures[:1], pictures):
            torch.testing.assert_close(reloaded(batch), network(batch), rtol=1e-4, atol=1e-4)
    return saved.getvalue()
