"""One training holds a folder at a time, and destroys nothing that is not its own to replace."""

import subprocess
import sys

import numpy as np
import pytest
from evalkit.trainers import record
from evalkit.trainers.checkpoint import BEST, EXPORT, LAST, Checkpoint
from evalkit.trainers.run_folder import replace_model
from evalkit.trainers.train import train

from evalkit import InputError

PAUSED = """
import sys
from evalkit.trainers import loop
from evalkit.trainers.train import train

def pause(text):
    print(text, flush=True)
    sys.stdin.read()

loop.note = pause
train("digits", sys.argv[1], epochs=3)
"""


def contents(run):
    return {path.relative_to(run): path.read_bytes() for path in run.rglob("*") if path.is_file()}


def test_a_second_training_is_refused_and_a_killed_one_blocks_nothing(tmp_path):
    run, pipes = tmp_path / "run", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PAUSED, run], **pipes) as first:
        try:
            assert first.stdout.readline().startswith(b"Epoch 1/3")
            for options in ({}, {"overwrite": True, "model": "svm"}, {"resume": True}):
                with pytest.raises(InputError, match="Another training is using"):
                    train("digits", run, **options)
        finally:
            first.kill()
    train("digits", run, resume=True)
    assert contents(run) == contents(train("digits", tmp_path / "unbroken", epochs=3))


@pytest.mark.parametrize(
    ("files", "options"),
    [([EXPORT], {"epochs": 1}), ([BEST, LAST], {"epochs": 1}), ([LAST], {"model": "svm"})],
)
def test_model_files_of_other_programs_are_moved_aside(tmp_path, files, options):
    (tmp_path / "model").mkdir()
    for file in files:
        with (tmp_path / file).open("wb") as opened:
            np.savez(opened, mine=[1])
    before = contents(tmp_path)
    with pytest.warns(UserWarning, match="moved to"):
        train("digits", tmp_path, overwrite=True, **options)
    kept = {file: data for folder in tmp_path.glob("replaced-*") for file, data in contents(folder).items()}
    assert kept == before


def test_an_export_is_replaced_only_if_it_is_as_the_trainer_left_it(tmp_path):
    best = Checkpoint.load(train("digits", tmp_path, epochs=1) / BEST)
    replace_model(tmp_path, best, b"first")
    replace_model(tmp_path, best, b"second")
    assert (tmp_path / EXPORT).read_bytes() == b"second"
    (tmp_path / EXPORT).write_bytes(b"quantised by hand")
    with pytest.warns(UserWarning, match=r"model\.pt2"):
        replace_model(tmp_path)
    assert contents(tmp_path / "replaced-1") == {EXPORT: b"quantised by hand"}


@pytest.mark.parametrize("options", [{"epochs": 1, "seed": 1}, {"model": "svm"}])
def test_an_interruption_while_predicting_leaves_the_old_run_and_model(tmp_path, monkeypatch, options):
    before = contents(train("digits", tmp_path, epochs=1))
    predicted = record._predicted

    def stop_at_the_test_split(part, predict):
        if len(part) == 360:
            raise KeyboardInterrupt
        return predicted(part, predict)

    monkeypatch.setattr(record, "_predicted", stop_at_the_test_split)
    with pytest.raises(KeyboardInterrupt):
        train("digits", tmp_path, overwrite=True, **options)
    assert before.items() <= contents(tmp_path).items()
