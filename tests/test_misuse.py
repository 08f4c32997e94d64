"""Mistaken calls and unforeseen errors each get one clear message."""

import os
import subprocess
import sys
from concurrent.futures import InterpreterPoolExecutor

import pytest

import evalkit
from evalkit import InputError, evaluate
from evalkit.cli import main

ARRAYS = {"target": [0, 0, 1], "predicted": [0, 1, 1]}


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "week.csv"
    path.write_text("target,predicted\n猫,猫\ncafé,猫\n", encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (RecursionError("too deep"), "RecursionError: too deep"),
        (BaseException("a panic\nin two lines"), "a panic"),
        (MemoryError(), "out of memory"),
    ],
)
def test_a_crash_never_looks_like_a_failed_check(table, monkeypatch, capfd, error, words):
    def crash(*args):
        raise error

    monkeypatch.setattr("evalkit.api.read_run", crash)
    with pytest.raises(SystemExit) as stop:
        main(["check", str(table), "--min", "accuracy=0.1"])
    (message,) = capfd.readouterr().err.splitlines()
    assert stop.value.code == 2 and words in message


@pytest.mark.parametrize(("encoding", "name"), [("cp1252", "猫"), ("ascii", "café")])
def test_a_check_is_piped_as_utf8(table, encoding, name):
    command = [sys.executable, "-m", "evalkit", "check", table, "--max", f"recall[{name}]=1"]
    env = os.environ | {"PYTHONIOENCODING": encoding}
    assert name in subprocess.run(command, env=env, capture_output=True, check=True).stdout.decode("utf-8")


def test_images_false_points_to_no_images(table):
    for call in ({"source": table}, ARRAYS):
        with pytest.raises(InputError, match="no_images=True"):
            evaluate(**call, images=False)
        assert not evaluate(**call, no_images=True).results.gallery.pictures


@pytest.mark.parametrize(
    "option",
    [{"bins": "10"}, {"by": 3}, {"corrections": {"1": "a"}}, {"no_images": "no"}, {"templates": True}],
    ids=str,
)
def test_a_keyword_of_the_wrong_type_is_named(table, option):
    with pytest.raises(InputError, match=f"^{next(iter(option))} must be"):
        evaluate(table, **option)


@pytest.mark.parametrize("option", [{"probs": True}, {"ids": 5}, {"metadata": [1, 2, 3]}], ids=str)
def test_an_array_of_the_wrong_type_is_named(option):
    with pytest.raises(InputError, match=f"^{next(iter(option))} must be"):
        evaluate(**ARRAYS, **option)


def test_limits_must_be_a_mapping(table):
    with pytest.raises(InputError, match="minimum must be a mapping"):
        evalkit.check(table, minimum="accuracy=0.9")


def test_a_misspelt_keyword_gets_a_suggestion():
    with pytest.raises(TypeError, match="Did you mean 'threshold'"):
        evaluate(**ARRAYS, treshold=0.2)


def test_subinterpreters_are_refused():
    with InterpreterPoolExecutor(1) as executor, pytest.raises(InputError, match="ProcessPoolExecutor"):
        evaluate(target=[0, 1], probs=[[0.9, 0.1], [0.2, 0.8]], executor=executor)
