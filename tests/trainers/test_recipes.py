"""Each torch recipe, briefly, on a small subset of its real data."""

import json
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

torch = pytest.importorskip("torch")

from evalkit.trainers import loop, torch_learner  # noqa: E402
from evalkit.trainers.data import DataSplit, Preprocessing  # noqa: E402
from evalkit.trainers.learner import Blueprint, build  # noqa: E402
from evalkit.trainers.predict import Model  # noqa: E402
from evalkit.trainers.recipes import RECIPES  # noqa: E402
from evalkit.trainers.train import train  # noqa: E402

from evalkit import InputError, evaluate  # noqa: E402

BRIEF = {"limit": 600, "epochs": 2, "batch_size": 32, "device": "cpu"}


def facts(run):
    return json.loads((run / "run.json").read_text("utf-8"))


def metric(run, name):
    return evaluate(run).to_dict()["metrics"][name]["value"]


@pytest.fixture(scope="module")
def fashion_run(tmp_path_factory, data_dir):
    return train("fashion-mnist", tmp_path_factory.mktemp("fashion"), data=data_dir, **BRIEF)


def test_the_fashion_cnn_learns_and_says_that_it_saw_a_subset(fashion_run):
    assert facts(fashion_run)["parameters"] == 50_282
    assert "at most 600 rows" in facts(fashion_run)["dataset"]
    assert metric(fashion_run, "accuracy") > 0.65


def test_the_export_takes_any_batch_size_and_repeats_the_saved_predictions(fashion_run, data_dir):
    recipe = RECIPES["fashion-mnist"]
    test = recipe.load(data_dir, recipe.settings({})).subset(600).test
    pictures = torch.tensor(test.images).permute(0, 3, 1, 2) / 255
    exported = torch.export.load(fashion_run / "model" / "model.pt2").module()
    with torch.no_grad():
        predicted = torch.cat([exported(batch) for batch in pictures.split([1, 7, 592])]).argmax(1).numpy()
    assert np.mean(predicted == test.target) == pytest.approx(metric(fashion_run, "accuracy"))
    assert Model(fashion_run).guesses(test.images[0])[0][0] == facts(fashion_run)["classes"][predicted[0]]


def test_the_export_names_no_local_path(fashion_run):
    with zipfile.ZipFile(fashion_run / "model" / "model.pt2") as archive:
        everything = b"".join(name.encode() + archive.read(name) for name in archive.namelist())
    for path in (Path(torch.__file__).parent, Path(loop.__file__).parent, fashion_run):
        assert str(path).encode() not in everything


def test_a_resumed_torch_run_equals_an_unbroken_one(fashion_run, data_dir, tmp_path, monkeypatch):
    def stop_after_one(history, settings):
        if history:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "finished", stop_after_one)
        train("fashion-mnist", tmp_path, data=data_dir, **BRIEF)
    train("fashion-mnist", tmp_path, data=data_dir, device="cpu", resume=True)
    for file in ("history.csv", "run.json", "model/best.npz"):
        assert (tmp_path / file).read_bytes() == (fashion_run / file).read_bytes(), file


def test_the_fashion_svm(data_dir, tmp_path):
    assert metric(train("fashion-mnist", tmp_path, data=data_dir, model="svm", limit=500), "accuracy") > 0.7


def test_noisy_mnist_is_a_regression_with_probes(noisy_run):
    assert metric(noisy_run, "mse") < 0.02  # guessing gives 1/12
    probes = facts(noisy_run)["probes"]
    assert [probe["input"] for probe in probes] == [
        "a blank picture",
        "an all-black picture",
        "a round blob of ink",
    ]
    blank = Model(noisy_run).guesses(np.full((28, 28, 1), 255, np.uint8))[0][1]
    assert probes[0]["output"] == pytest.approx(blank, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "options"),
    [("cifar10", {"hidden": 256}), ("fashion-mnist", {"model": "mlp", "optimizer": "sgd"})],
    ids=["vgg", "mlp"],
)
def test_a_recipe_runs_from_data_to_export(name, options, data_dir, tmp_path):
    run = train(name, tmp_path, data=data_dir, limit=33, epochs=1, batch_size=16, **options)
    results = evaluate(run).results
    assert results.n == 33 and len(results.robustness) == 6
    assert results.saliency.maps.keys() == results.neighbours.shown.keys() != set()
    assert len(pd.read_csv(run / "history.csv")) == 1
    assert sorted(path.name for path in (run / "model").iterdir()) == ["best.npz", "model.pt2"]


def take_steps(name, options, device):
    """The losses of a few steps on six random pictures, and the outputs afterwards."""
    side, channels = (32, 3) if name == "cifar10" else (28, 1)
    classes = [] if name == "noisy-mnist" else list("abcdefghij")
    preprocessing = Preprocessing(side, (0.5,) * channels, (0.25,) * channels)
    learner = build(Blueprint(name, RECIPES[name].settings(options), classes, preprocessing), device)
    images = np.random.default_rng(0).integers(256, size=(6, side, side, channels), dtype=np.uint8)
    split = DataSplit(
        images, np.arange(6) if classes else np.linspace(0, 1, 6, dtype=np.float32), np.arange(6)
    )
    losses = [learner.fit(split, np.arange(6), np.array([2e-5]), seed=0)[0] for _ in range(3)]
    return losses, learner.predict(images)[0]


OTHER_MODELS = [
    ("fashion-mnist", {"model": "deep"}),
    ("cifar10", {"model": "resnet9", "mixup": 0.2}),
    ("noisy-mnist", {"model": "resnet34", "variant": "removed"}),
]


@pytest.mark.parametrize(("name", "options"), OTHER_MODELS, ids=str)
def test_the_other_models_learn(name, options):
    losses, outputs = take_steps(name, options, "cpu")
    assert losses[-1] < losses[0]
    assert outputs.shape == ((6,) if name == "noisy-mnist" else (6, 10))


@pytest.mark.parametrize(
    ("name", "model", "checksum"),
    [
        ("digits", "numpy", 2537958668),
        ("fashion-mnist", "cnn", 169650617),
        ("fashion-mnist", "mlp", 3629244682),
        ("fashion-mnist", "deep", 2996680368),
        ("cifar10", "vgg", 4037324271),
        ("cifar10", "resnet9", 1075214144),
        ("noisy-mnist", "small", 2745609691),
    ],
)
def test_weights_keep_the_names_and_shapes_that_stored_runs_have(name, model, checksum):
    settings = RECIPES[name].settings({"model": model})
    learner = build(Blueprint(name, settings, list("ab"), Preprocessing(8, (0.0,), (1.0,))), "cpu")
    layout = sorted((key, value.shape) for key, value in learner.weights().items())
    assert zlib.crc32(str(layout).encode()) == checksum


def test_mixed_precision_follows_full_precision(monkeypatch):
    losses = []
    for mixed in (False, True):
        monkeypatch.setattr(torch_learner, "has_bfloat16", lambda device, mixed=mixed: mixed)
        losses.append(take_steps("fashion-mnist", {}, "cpu")[0])
    assert losses[0] != losses[1]
    assert losses[1] == pytest.approx(losses[0], rel=0.25)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize(("name", "options"), [("cifar10", {}), *OTHER_MODELS], ids=str)
def test_models_learn_on_a_gpu(name, options):
    losses, outputs = take_steps(name, options, "cuda")
    assert losses[-1] < losses[0]
    assert np.isfinite(outputs).all()


def test_a_missing_device_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no --device 'cuda:99'.*cpu"):
        train("cifar10", tmp_path, device="cuda:99")


def test_prediction_turns_off_tf32_and_training_on_mps_keeps_the_plain_layout(fashion_run, monkeypatch):
    layout = torch_learner.memory_format(torch.device("mps"))
    monkeypatch.setattr(torch_learner, "memory_format", lambda device: layout)
    blueprint = Model(fashion_run).blueprint
    learner, seen = build(blueprint, "cpu"), []

    def watch(layer, inputs):
        seen.append((inputs[0].is_contiguous(), torch.backends.cudnn.conv.fp32_precision))

    last = [layer for layer in learner._network.modules() if isinstance(layer, torch.nn.Conv2d)][-1]
    last.register_forward_pre_hook(watch)
    before = torch.backends.cudnn.conv.fp32_precision
    learner.predict(np.zeros((2, 28, 28, 1), np.uint8))
    assert seen == [(True, "ieee")]
    assert last.weight.is_contiguous()
    assert torch.backends.cudnn.conv.fp32_precision == before
