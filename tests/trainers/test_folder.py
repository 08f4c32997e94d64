import shutil

import numpy as np
import pytest
from evalkit.trainers import folder
from evalkit.trainers.predict import predict
from evalkit.trainers.recipes import FOLDER
from evalkit.trainers.train import train
from PIL import Image

from evalkit import InputError, evaluate


def fill(root, counts):
    random = np.random.default_rng(0)
    for name, count in counts.items():
        (root / name).mkdir(parents=True)
        for number in range(count):
            picture = Image.fromarray(random.integers(256, size=(12, 16), dtype=np.uint8))
            picture.save(root / name / f"{number}.PNG")
    return root


def read(root):
    return folder.read_folder(root, FOLDER.settings({}))


def test_class_folders_are_split_three_ways_and_litter_is_passed_over(tmp_path):
    fill(tmp_path, {"猫": 20, "train": 20, "dog/puppies": 3, ".ipynb_checkpoints": 2, "__MACOSX/dog": 1})
    for litter in ("dog/._0.PNG", "dog/Thumbs.db", "README.txt"):
        (tmp_path / litter).write_bytes(b"junk")
    data = read(tmp_path)
    assert data.classes == ["dog", "train", "猫"]
    splits = (data.train, data.val, data.test)
    assert [np.bincount(split.target).tolist() for split in splits] == [[1, 14, 14], [1, 3, 3], [1, 3, 3]]
    for split in splits:
        assert [name.split("/")[0] for name in split.ids] == [data.classes[k] for k in split.target]
    assert data.train.images.shape[1:] == (96, 96, 3)
    assert (data.train.images == data.train.images[..., :1]).all()


def test_split_folders_are_respected_and_a_missing_one_comes_from_training(tmp_path):
    data = read(fill(tmp_path, {"Train/a": 7, "Train/b": 7, "test/b": 2}))
    assert data.test.ids.tolist() == ["test/b/0.PNG", "test/b/1.PNG"]
    assert data.test.target.tolist() == [1, 1]
    assert [name[:7] for name in data.val.ids] == ["Train/a", "Train/b"]
    assert len(data.train) == 12


def test_copies_of_a_picture_stay_in_one_split(tmp_path):
    fill(tmp_path, {"a": 10, "b": 10})
    for path in list(tmp_path.glob("*/*")):
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    data = read(tmp_path)
    kinds = [{image.tobytes() for image in split.images} for split in (data.train, data.val, data.test)]
    assert sum(map(len, kinds)) == 20


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({}, "holds no pictures"),
        ({"a": 5}, "one class"),
        ({"a": 5, "b": 2}, "'b' needs 3 different pictures"),
        ({"train/a": 5, "train/b": 5, "val/B": 1}, "'B', which has no training pictures"),
        ({"train/a": 5, "train/b": 5, "test": 1}, "in no class folder"),
        ({"train/a": 5, "train/b": 5, "extra/a": 1}, "has split folders"),
    ],
)
def test_a_bad_layout_is_explained(counts, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(fill(tmp_path, counts))


def test_a_broken_picture_is_named(tmp_path):
    (fill(tmp_path, {"a": 5, "b": 5}) / "b" / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    with pytest.raises(InputError, match=r"cut\.jpg"):
        read(tmp_path)


def test_too_many_pictures_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "MOST_BYTES", 9 * 96 * 96 * 3)
    with pytest.raises(InputError, match=r"holds 10 pictures.* takes 9"):
        read(fill(tmp_path, {"a": 5, "b": 5}))


def test_without_the_pretrained_weights_the_message_says_what_to_do(tmp_path, monkeypatch):
    def unreachable(*arguments, **options):
        raise OSError("Network is unreachable")

    monkeypatch.setattr(pytest.importorskip("timm"), "create_model", unreachable)
    with pytest.raises(InputError, match="HF_HOME"):
        train("folder", tmp_path / "run", data=fill(tmp_path / "pictures", {"a": 5, "b": 5}))


def test_fine_tuning_on_cifar_files(data_dir, tmp_path, request):
    torchvision = pytest.importorskip("torchvision")
    cifar = torchvision.datasets.CIFAR10(data_dir, train=False)
    for label in (6, 8):
        (tmp_path / "pictures" / cifar.classes[label]).mkdir(parents=True)
        for row in np.flatnonzero(np.equal(cifar.targets, label))[:120]:  # with fewer, the seed decides
            cifar[row][0].save(tmp_path / "pictures" / cifar.classes[label] / f"{row}.png")
    run = train("folder", tmp_path / "run", data=tmp_path / "pictures", epochs=2, batch_size=8)
    assert evaluate(run).to_dict()["metrics"]["accuracy"]["value"] > 0.8
    request.getfixturevalue("offline")
    assert ": ship (" in predict(run, [min((tmp_path / "pictures" / "ship").iterdir())])[0]
