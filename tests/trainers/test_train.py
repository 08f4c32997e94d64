"""The shared path, through the digit reader, which trains in a blink."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from evalkit.trainers import checks, learner, loop
from evalkit.trainers.numpy_learner import NumpyLearner
from evalkit.trainers.recipes import DIGITS
from evalkit.trainers.settings import TrainingSettings
from evalkit.trainers.train import train

from evalkit import InputError, evaluate


def facts(run):
    return json.loads((run / "run.json").read_text("utf-8"))


def contents(run):
    return {path.relative_to(run): path.read_bytes() for path in run.rglob("*") if path.is_file()}


def accuracy(run, **options):
    return evaluate(run, **options).to_dict()["metrics"]["accuracy"]["value"]


def interrupt(monkeypatch, after, *arguments, **options):
    real = loop._epoch

    def stop_early(learner, data, settings, epoch):
        if epoch > after:
            raise KeyboardInterrupt
        return real(learner, data, settings, epoch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "_epoch", stop_early)
        train(*arguments, **options)


def test_digits_reach_the_published_accuracy(digits_run):
    assert evaluate(digits_run).to_dict()["n"] == 360
    assert 0.94 <= accuracy(digits_run) <= 0.98


def test_the_best_epoch_is_kept_and_training_stops_eight_later(digits_run):
    history, kept = pd.read_csv(digits_run / "history.csv"), facts(digits_run)["kept_epoch"]
    assert kept == history.epoch[history.val_accuracy.idxmax()]
    assert len(history) == kept + 8
    assert accuracy(digits_run, split="val") == pytest.approx(history.val_accuracy.max())


def test_the_svm_reaches_its_target_and_saves_predictions_only(tmp_path):
    run = train("digits", tmp_path, model="svm")
    assert accuracy(run) >= 0.98
    assert facts(run)["score_kind"] == "ranking"
    assert not (run / "model").exists()


def test_the_same_command_gives_the_same_bytes_and_no_local_path(digits_run, tmp_path, offline):
    again = contents(train("digits", tmp_path / "again"))
    assert again == contents(digits_run)
    assert not any(str(tmp_path).encode() in content for content in again.values())


def test_digits_need_no_torch(tmp_path):
    script = """
import sys
class NoExtras:
    def find_spec(self, name, *_):
        if name in ("torch", "torchvision", "timm", "flask"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, NoExtras())
from evalkit.trainers.predict import Model
from evalkit.trainers.train import train
Model(train("digits", epochs=1))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "runs" / "digits-1" / "run.json").is_file()


def test_without_the_train_extra_the_message_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setattr(learner, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'needs torch.*pip install "\.\[train\]"'):
        train("cifar10", tmp_path / "run")


def test_folders_are_numbered_after_the_highest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("runs/digits-9").mkdir(parents=True)
    assert [train("digits", epochs=1).name for _ in range(2)] == ["digits-10", "digits-11"]


@pytest.mark.parametrize(
    "option",
    [
        {"seed": 1},
        {"learning_rate": 0.01},
        {"optimizer": "sgd"},
        {"batch_size": 7},
        {"hidden": 8},
        {"augment": True},
    ],
    ids=str,
)
def test_each_option_changes_the_training_and_the_name(option, tmp_path, digits_run):
    run = train("digits", tmp_path, epochs=1, **option)
    assert pd.read_csv(run / "history.csv").val_loss[0] != pd.read_csv(digits_run / "history.csv").val_loss[0]
    assert next(iter(option)).replace("_", " ") in facts(run)["name"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("digit", {}, "Choose from digits, fashion-mnist"),
        ("digits", {"model": "cnn"}, "Choose from numpy, svm"),
        ("digits", {"variant": "removed"}, "no --variant"),
        ("digits", {"model": "svm", "epochs": 3}, "--epochs does not apply"),
        ("digits", {"model": "svm", "seed": 3}, "--seed does not apply"),
        ("digits", {"mixup": 0.2}, "--mixup does not apply"),
        ("digits", {"device": "cuda"}, "CPU alone"),
        ("digits", {"data": Path("pictures")}, "--data does not apply"),
        ("digits", {"epochs": 0}, "--epochs must be"),
        ("digits", {"seed": -1}, "--seed must be"),
        ("digits", {"learning_rate": float("nan")}, "--learning-rate must be"),
        ("digits", {"optimizer": "lion"}, "one of adam, adamw, sgd"),
        ("digits", {"resume": True}, "no unfinished digits run"),
        ("digits", {"resume": True, "overwrite": True}, "only one"),
        ("fashion-mnist", {"hidden": 32}, "--hidden does not apply"),
        ("noisy-mnist", {"augment": True}, "--augment does not apply"),
        ("cifar10", {"model": "resnet9", "mixup": 0.2, "augment": False}, "cannot go with"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(name, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(name, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_a_run_is_replaced_only_when_asked_and_keeps_its_card(tmp_path):
    run = train("digits", tmp_path, epochs=1)
    card = yaml.safe_load((run / "card.yaml").read_text("utf-8"))
    assert {"intended_use", "out_of_scope", "training_data"} <= set(card)
    assert not {"license", "authors"} & set(card)
    (run / "card.yaml").write_text("summary: mine\n", "utf-8")
    before = contents(run)
    with pytest.raises(InputError, match="--overwrite"):
        train("digits", run)
    assert contents(run) == before
    train("digits", run, model="svm", overwrite=True)
    assert (run / "card.yaml").read_text("utf-8") == "summary: mine\n"
    assert not (run / "model" / "best.npz").exists()
    assert not (run / "history.csv").exists()


def test_an_interrupted_overwrite_leaves_the_old_run_whole(tmp_path, monkeypatch):
    before = contents(train("digits", tmp_path, epochs=1))
    interrupt(monkeypatch, 2, "digits", tmp_path, overwrite=True)
    assert before.items() <= contents(tmp_path).items()


def test_a_file_in_the_way_is_refused_before_training(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match="is a file"):
        train("digits", tmp_path / "taken" / "run")


@pytest.mark.parametrize("after", [0, 3, 15])
def test_a_resumed_run_equals_an_unbroken_one(after, digits_run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    interrupt(monkeypatch, after, "digits")
    assert "--resume" in capsys.readouterr().err
    assert contents(train("digits", resume=True)) == contents(digits_run)


def test_an_unfinished_run_is_guarded(tmp_path, monkeypatch):
    interrupt(monkeypatch, 1, "digits", tmp_path, epochs=5)
    with pytest.raises(InputError, match="unfinished run"):
        train("digits", tmp_path)
    with pytest.raises(InputError, match="started with --epochs 5, not 9"):
        train("digits", tmp_path, epochs=9, resume=True)
    with pytest.raises(InputError, match="is a digits run"):
        train("cifar10", tmp_path, resume=True)


def test_divergence_names_the_learning_rate(tmp_path):
    with pytest.raises(InputError, match=r"diverged.*--learning-rate"):
        train("digits", tmp_path, optimizer="sgd", learning_rate=1e12)


def test_the_first_loss_may_be_a_little_above_ln_k_but_not_twice():
    checks.check_first_loss(2.6, 10)
    for broken in (2 * np.log(10), 0.1, float("nan")):
        with pytest.raises(InputError, match="near ln 10"):
            checks.check_first_loss(broken, 10)


def test_unscaled_inputs_stop_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(NumpyLearner, "_inputs", lambda self, images: images.reshape(-1, 64) * 1.0)
    with pytest.raises(InputError, match="first loss"):
        train("digits", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_network_that_cannot_learn_stops_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(NumpyLearner, "_direction", lambda self, name, gradient: 0)
    with pytest.raises(InputError, match="cannot memorise"):
        train("digits", tmp_path)


def test_neither_the_checks_nor_the_test_split_shape_the_model(digits_run, tmp_path, monkeypatch):
    def load(folder, settings):
        data = DIGITS.load(folder, settings)
        return replace(data, test=replace(data.test, images=data.test.images * 0))

    monkeypatch.setattr("evalkit.trainers.train.check_model", lambda *_: "")
    monkeypatch.setattr("evalkit.trainers.train.find_recipe", lambda name: replace(DIGITS, load=load))
    best = Path("model", "best.npz")
    assert contents(train("digits", tmp_path))[best] == contents(digits_run)[best]


def test_schedules():
    def rates(schedule):
        settings = TrainingSettings("any", epochs=2, learning_rate=1.0, schedule=schedule)
        return np.concatenate([loop.learning_rates(settings, epoch, 50) for epoch in (1, 2)])

    assert set(rates("constant")) == {1}
    assert rates("cosine")[[0, 50, 99]] == pytest.approx([1, 0.5, 0], abs=1e-3)
    assert rates("one-cycle")[[0, 15, 30, 65, 99]] == pytest.approx([0.04, 0.52, 1, 0.5, 0], abs=1e-3)
