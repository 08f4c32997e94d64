"""Pictures with a planted mark, and a hand-made network that is fooled by it."""

import numpy as np

CLASSES = ["left", "middle", "right"]
SIDE = 24
CORNER = np.s_[20:, 20:]


def marked_pictures(n=600, share=0.15, seed=0):
    """Noisy grey pictures with a bar at the place of their class; some have a white bottom-right corner."""
    random = np.random.default_rng(seed)
    target = random.integers(3, size=n)
    pictures = random.integers(20, 60, (n, SIDE, SIDE), np.uint8)
    for picture, label in zip(pictures, target, strict=True):
        picture[4:16, 2 + 8 * label : 6 + 8 * label] += 100
    is_marked = random.random(n) < share
    pictures[is_marked, *CORNER] = 255
    return pictures, target, is_marked


def fooled_network():
    """Reads the bar, but says "middle" for anything with a white corner."""
    import torch
    from torch import nn

    network = nn.Sequential(
        nn.Conv2d(1, 1, 2, stride=2), nn.ReLU(inplace=True), nn.Dropout(), nn.Flatten(), nn.Linear(144, 3)
    )
    weights = torch.zeros(3, 12, 12)
    for label in range(3):
        weights[label, 2:8, 1 + 4 * label : 3 + 4 * label] = 1
    weights[1, 10:, 10:] = 3
    state = {"0.weight": torch.full((1, 1, 2, 2), 0.25), "0.bias": torch.tensor([-0.15])}
    network.load_state_dict(state | {"4.weight": weights.flatten(1), "4.bias": torch.zeros(3)})
    return network


def as_dataset(pictures, target):
    import torch

    return torch.utils.data.TensorDataset(torch.tensor(pictures)[:, None] / 255, torch.tensor(target))
