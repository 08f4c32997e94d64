"""The CPU short cuts must give what torch's own layers give."""

import copy

import pytest

torch = pytest.importorskip("torch")

from evalkit.trainers import augment  # noqa: E402
from evalkit.trainers.layers import Dropout, NormedConv  # noqa: E402


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 1e-4)])
@pytest.mark.parametrize(
    "shape", [(5, 1, 7, 9), (4, 3, 8, 8), (180, 64, 8, 12), (3, 64, 4, 4), (6, 8, 7, 6)], ids=str
)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("pool", [False, True])
def test_outputs_gradients_and_running_statistics_match_torch(pool, layout, shape, dtype, tolerance):
    ours = NormedConv(shape[1], 6, pool=pool).to(dtype).to(memory_format=layout)
    ours.norm.weight.data = torch.tensor([1, -1, 0.3, -0.02, 2.5, -4], dtype=dtype)
    torch.nn.init.normal_(ours.norm.bias)
    plain = copy.deepcopy(torch.nn.Sequential(ours.conv, ours.norm, ours.pool))
    inputs = torch.rand(shape, dtype=dtype).to(memory_format=layout)
    upstream = ours.pool(torch.randn(shape[0], 6, *shape[2:], dtype=dtype))
    results = []
    for layer in (ours, plain):
        x = inputs.clone().requires_grad_()
        output = layer(x)
        results.append(
            [output, *torch.autograd.grad(output, [x, *layer.parameters()], upstream), *layer.buffers()]
        )
    for got, expected in zip(*results, strict=True):
        assert (got - expected).abs().max() <= tolerance * expected.abs().max()


def test_dropout_drops_its_share_and_keeps_the_mean():
    dropout, ones = Dropout(0.3), torch.ones(100_000)
    assert (dropout(ones) == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert dropout(ones).mean() == pytest.approx(1, abs=0.01)
    assert torch.equal(dropout.eval()(ones), ones)


def dots(count):
    pictures = torch.zeros(count, 3, 32, 32)
    pictures[:, 1, 10, 20] = 1
    return pictures


def places(pictures):
    return {tuple(place[1:]) for place in pictures.nonzero().tolist()}


def test_flips_and_crops_are_drawn_for_each_picture():
    assert places(augment.flip(dots(30))) == {(1, 10, 20), (1, 10, 11)}
    assert places(augment.crop(dots(1000))) == {(1, y, x) for y in range(6, 15) for x in range(16, 25)}


def test_affine_moves_a_little():
    moved = places(augment.affine(dots(100)))
    assert len(moved) > 8
    assert all(channel == 1 and abs(y - 10) <= 2 and abs(x - 20) <= 2 for channel, y, x in moved)


def test_cutout_covers_one_square():
    assert ((augment.cutout(torch.ones(20, 3, 32, 32)) == 0.5).sum(dim=(2, 3)) == 64).all()


def test_mixup_blends_pictures_and_targets_alike():
    pictures, target = augment.mixup(torch.eye(4).view(4, 1, 2, 2), torch.arange(4), 4, alpha=5.0)
    torch.testing.assert_close(pictures.flatten(1), target)
    assert target.max() < 1
