from dataclasses import replace

import numpy as np
import pytest
from evalkit.trainers.learner import Blueprint, build, mean_loss
from evalkit.trainers.numpy_learner import backward, forward, shift
from evalkit.trainers.recipes import DIGITS


def digit_reader(**changes):
    settings = replace(DIGITS.settings({}), **changes)
    data = DIGITS.load(None, settings)
    return build(Blueprint("digits", settings, data.classes, data.preprocessing)), data


def test_gradients_match_central_differences():
    learner, data = digit_reader(hidden=5)
    weights, x, target = learner.weights(), data.train.images[:9].reshape(9, 64) / 16, data.train.target[:9]
    _, gradients = backward(weights, x, target)
    for name, values in weights.items():
        numeric = np.empty_like(values)
        for at in np.ndindex(values.shape):
            losses = []
            for nudge in (1e-6, -2e-6):
                values[at] += nudge
                losses.append(mean_loss(forward(weights, x)[0], target))
            values[at] += 1e-6
            numeric[at] = (losses[0] - losses[1]) / 2e-6
        np.testing.assert_allclose(gradients[name], numeric, atol=1e-8)


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "sgd"])
def test_optimisers_take_the_steps_that_torch_takes(optimizer):
    torch = pytest.importorskip("torch")
    learner, data = digit_reader(optimizer=optimizer, weight_decay=0.1)
    w = {name: torch.tensor(value, requires_grad=True) for name, value in learner.weights().items()}
    groups = [{"params": [w["w1"], w["w2"]], "weight_decay": 0.1}, {"params": [w["b1"], w["b2"]]}]
    kind = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "sgd": torch.optim.SGD}[optimizer]
    peer = kind(groups, lr=0.01, weight_decay=0, **({"momentum": 0.9} if optimizer == "sgd" else {}))
    for rows in np.arange(96).reshape(3, 32):
        x, y = (
            torch.tensor(data.train.images[rows].reshape(32, 64) / 16),
            torch.tensor(data.train.target[rows]),
        )
        peer.zero_grad()
        torch.nn.functional.cross_entropy((x @ w["w1"] + w["b1"]).relu() @ w["w2"] + w["b2"], y).backward()
        peer.step()
    learner.fit(data.train, np.arange(96), np.full(3, 0.01), seed=0)
    for name, value in learner.weights().items():
        np.testing.assert_allclose(value, w[name].detach().numpy(), atol=1e-9)


def test_the_network_is_64_64_10_with_he_initialisation():
    learner, _ = digit_reader()
    assert learner.parameters == 64 * 64 + 64 + 64 * 10 + 10
    assert learner.weights()["w1"].var() == pytest.approx(2 / 64, rel=0.1)


def test_shift_moves_by_at_most_one_pixel_in_all_nine_ways():
    images = np.zeros((200, 8, 8, 1), np.uint8)
    images[:, 2, 5] = 16
    _, rows, columns, _ = np.nonzero(shift(images, np.random.default_rng(0)))
    assert set(zip(rows, columns, strict=True)) == {(r, c) for r in (1, 2, 3) for c in (4, 5, 6)}
