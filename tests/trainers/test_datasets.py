import numpy as np
import pytest
from evalkit.trainers import datasets
from evalkit.trainers.data import DataSplit
from evalkit.trainers.recipes import RECIPES
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from evalkit import InputError


def load(name, folder=None, **options):
    return RECIPES[name].load(folder, RECIPES[name].settings(options))


def test_digit_splits_are_scikit_learns_whatever_the_seed():
    target = load_digits().target
    rest, test = train_test_split(np.arange(1797), test_size=0.2, stratify=target, random_state=42)
    train, val = train_test_split(rest, test_size=0.2, stratify=target[rest], random_state=42)
    data = load("digits", seed=5)
    for split, rows in ((data.train, train), (data.val, val), (data.test, test)):
        assert sorted(split.ids) == sorted(rows)
        assert (split.target == target[split.ids]).all()


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("fashion-mnist", [50_000, 10_000, 10_000]),
        ("cifar10", [45_000, 5_000, 10_000]),
        ("noisy-mnist", [108_000, 12_000, 20_000]),
    ],
)
def test_split_sizes_and_no_source_picture_on_both_sides(name, sizes, data_dir, offline):
    pytest.importorskip("torchvision")
    data = load(name, data_dir)
    assert [len(data.train), len(data.val), len(data.test)] == sizes
    train, val = ({str(row).split("-")[0] for row in split.ids} for split in (data.train, data.val))
    assert not train & val


def half_inked(count):
    images = np.zeros((count, 100, 100, 1), np.uint8)
    images[:, :50] = 255
    return DataSplit(images, np.zeros(count, int), np.arange(count))


def test_noise_targets_are_the_share_left_unspoilt():
    noisy = datasets.add_noise(half_inked(40), "both", np.random.RandomState(0))
    added, removed = (noisy[noisy.metadata["noise"] == kind] for kind in ("added", "removed"))
    assert (added.images[:, :50] == 0).all()
    assert (removed.images[:, 50:] == 255).all()
    np.testing.assert_allclose((added.images[:, 50:] == 255).mean(axis=(1, 2, 3)), added.target, atol=0.03)
    np.testing.assert_allclose((removed.images[:, :50] == 0).mean(axis=(1, 2, 3)), removed.target, atol=0.03)


def test_the_removed_variant_bends_the_target():
    both, variant = (
        datasets.add_noise(half_inked(9), kind, np.random.RandomState(0)) for kind in ("both", "removed")
    )
    p = both.target[9:]
    assert (variant.images == both.images[9:]).all()
    np.testing.assert_allclose(
        variant.target, p * expit(0.5 * (p - 0.65)) + 0.5 * expit(20 * (p - 0.65)), 1e-5
    )


@pytest.mark.parametrize("name", ["fashion-mnist", "cifar10", "noisy-mnist"])
def test_without_the_network_the_message_says_what_to_do(name, tmp_path, monkeypatch, offline):
    torchvision = pytest.importorskip("torchvision")

    def unreachable(self):
        raise OSError("Network is unreachable")

    monkeypatch.setattr(torchvision.datasets.MNIST, "download", unreachable)
    monkeypatch.setattr(torchvision.datasets.CIFAR10, "download", unreachable)
    with pytest.raises(InputError, match=r"could not be downloaded.*--data DIR") as refusal:
        load(name, tmp_path)
    assert str(tmp_path) in str(refusal.value)
