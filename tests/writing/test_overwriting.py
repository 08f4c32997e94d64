"""An old run stays whole until its replacement has rows, and a worker's copy of a writer harms nothing."""

import errno
import os
import subprocess
import sys

import pytest

from evalkit import InputError, RunWriter, evaluate

AT_THE_TOP = """
import multiprocessing, sys
import torch
from torch.utils.data import DataLoader, TensorDataset
from evalkit import RunWriter

run = RunWriter("run", classes=2, overwrite=sys.argv[2] == "overwrite")
run.describe(model="linear")
run.log_reference([0, 1, 1])

if __name__ == "__main__":
    data = TensorDataset(torch.randn(40, 2), torch.arange(40) % 2)
    loader = DataLoader(data, 8, num_workers=1, multiprocessing_context=sys.argv[1])
    for scores, target in loader:
        run.log(scores, target)
    run.close()
    list(loader)
"""

IN_A_POOL = """
import multiprocessing, sys
from evalkit import InputError, RunWriter

run = RunWriter("run", classes=2)

def work(_):
    run.log([1], [1])

if __name__ == "__main__":
    with run, multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
        try:
            pool.map(work, [0])
        except InputError as error:
            print(error)
        run.log([0, 1], [0, 0])
"""


def run_script(folder, script, *args):
    (folder / "script.py").write_text(script)
    done = subprocess.run([sys.executable, "script.py", *args], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def old(tmp_path):
    with RunWriter(tmp_path / "run", 2) as run:
        run.log([0, 1, 1], [0, 1, 0])
        run.log_epoch(1, val_loss=1)
    return tmp_path / "run"


@pytest.mark.parametrize(
    ("start", "mode"), [("forkserver", "overwrite"), ("forkserver", "new"), ("spawn", "overwrite")]
)
def test_a_writer_at_the_top_of_a_script_keeps_every_row(tmp_path, start, mode):
    pytest.importorskip("torch")
    run_script(tmp_path, AT_THE_TOP, start, mode)
    found = evaluate(tmp_path / "run").to_dict()
    assert (found["n"], found["complete"]) == (40, True)
    assert sorted(path.name for path in tmp_path.glob("run/*")) == [
        "predictions",
        "references",
        "run.json",
        "status",
    ]


@pytest.mark.parametrize("start", ["fork", "forkserver"])
def test_logging_in_a_worker_is_an_error_there(tmp_path, start):
    assert "belongs to another process" in run_script(tmp_path, IN_A_POOL, start)
    assert evaluate(tmp_path / "run").to_dict()["n"] == 2


def test_a_bad_first_batch_leaves_the_old_run(old):
    before = contents(old)
    with pytest.raises(InputError), RunWriter(old, 2, overwrite=True) as run:
        run.log([0, 1, 1], [0, 1])
    assert contents(old) == before


def test_closing_without_rows_says_that_the_old_run_stays(old):
    before = contents(old)
    with pytest.warns(UserWarning, match="earlier run .* was kept"):
        RunWriter(old, overwrite=True).close()
    assert contents(old) == before


def test_history_and_references_wait_for_the_first_predictions(old):
    before = contents(old)
    with RunWriter(old, 2, overwrite=True) as run:
        run.log_reference([0, 1, 1, 1])
        run.log_epoch(7, train_loss=2)
        assert before.items() <= contents(old).items()
        assert evaluate(old).to_dict()["n"] == 3
        run.log([1], [1])
    found = evaluate(old).results
    assert (found.n, found.complete, found.training.epochs) == (1, True, (7,))
    assert [part.n for part in found.balance] == [1, 4]
    assert not list(old.glob(".*"))


def test_a_full_disk_at_the_first_rows_leaves_the_old_run(old, monkeypatch):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(old)
    run = RunWriter(old, 2, overwrite=True)
    run.log([1], [1])
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        with pytest.raises(OSError, match="No space"):
            run.close()
    assert before.items() <= contents(old).items()
    run.close()
    assert evaluate(old).to_dict()["n"] == 1


@pytest.mark.parametrize(
    ("name", "text"), [("history.csv", "epoch,mine\n1,2\n"), ("run.json", '{"name": "mine"}')]
)
def test_an_edited_file_is_kept(old, name, text):
    (old / name).write_text(text)
    with pytest.warns(UserWarning, match=name), RunWriter(old, 2, overwrite=True) as run:
        run.log([1], [1])
    assert contents(old / "replaced-1") == {old / "replaced-1" / name: text.encode()}
    assert evaluate(old).to_dict()["n"] == 1


def test_of_two_waiting_writers_the_later_one_wins(old):
    first = RunWriter(old, 2, overwrite=True)
    first.log([0], [0])
    with RunWriter(old, 2, overwrite=True) as second:
        second.log([1, 1], [1, 1])
    with pytest.raises(InputError, match="overwritten"):
        first.close()
    assert evaluate(old).to_dict()["n"] == 2
