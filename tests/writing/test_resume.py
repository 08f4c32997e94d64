"""A resumed run has its whole history and each row once, wherever the job before it was killed."""

import os
import shutil
import signal
import subprocess
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from evalkit import InputError, RunWriter, evaluate
from evalkit.reading.read import read_run

# Every file reaches its place by a rename, so killing before each in turn visits every state that a disk can be in.
KILLED = """
import os, pathlib, shutil, signal, sys, warnings
from evalkit import RunWriter
import pyarrow.compute

def job(path, skip, predicted):
    with RunWriter(path, 2, resume=True) as run:
        done = run.logged_ids()
        if not done:
            run.log([0, 0], [0, 0], split="val", ids=[20, 21])
            run.log_epoch(1, loss=0.5)
        for start in (0, 3, 6):
            ids = [i for i in range(start, start + 3) if not (skip and i in done)]
            run.log([predicted] * len(ids), [0] * len(ids), ids=ids)
            run.flush()

def is_killed(renames, *arguments):
    if child := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert code in (0, -signal.SIGKILL)
        return code != 0
    replace, left = pathlib.Path.replace, iter(range(renames))
    def counted(*paths):
        if next(left, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)
        return replace(*paths)
    pathlib.Path.replace, os.fsync = counted, lambda _: None
    job(*arguments)
    os._exit(0)

first = 0
while is_killed(first, f"once-{first}", False, 1):
    first += 1
for skip in (False, True):
    for second in range(100):
        path = f"twice-{skip}-{second}"
        shutil.copytree(f"once-{first - 2}", path)
        if not is_killed(second, path, skip, 1):
            break
"""

SLEEPER = """
import sys, time
from evalkit import RunWriter

run = RunWriter(sys.argv[1], 2, resume=True)
run.log([1, 1], [0, 0], ids=[0, 1])
run.flush()
print("ready", flush=True)
time.sleep(600)
"""


def rows(path):
    """Each id's prediction, and whether the run is complete. Other readers must see the same rows."""
    run = read_run(path)
    table = pd.read_parquet(path / "predictions")
    assert (table.split == run.rows.split).sum() == len(run.rows)
    found = dict(zip(run.rows.ids.to_pylist(), run.rows.predicted.tolist(), strict=True))
    assert len(found) == len(run.rows)
    return found, run.complete


def crash(run):
    run.__exit__(RuntimeError, RuntimeError(), None)


def log(run, ids, predicted, **more):
    run.log([predicted] * len(ids), [0] * len(ids), ids=ids, **more)


def opened(path, **variables):
    with mock.patch.dict(os.environ, {name: str(value) for name, value in variables.items()}):
        return RunWriter(path, 2, resume=True)


@pytest.fixture
def half(tmp_path):
    run = RunWriter(tmp_path, 2, name="mine", resume=True)
    run.describe(seed=3)
    log(run, [0, 1, 2], 1)
    crash(run)
    return tmp_path


def test_a_kill_before_any_write_loses_no_row_and_repeats_none(tmp_path):
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    subprocess.run([sys.executable, "-W", "ignore", "-c", KILLED], cwd=tmp_path, check=True)
    paths = sorted(tmp_path.iterdir())
    assert len(paths) > 20
    for path in paths:
        with RunWriter(path, 2, resume=True) as run:
            done = run.logged_ids()
            if not done:
                run.log([0, 0], [0, 0], split="val", ids=[20, 21])
                run.log_epoch(1, loss=0.5)
            log(run, [i for i in range(9) if i not in done], 0)
        assert rows(path) == ({i: int(i in done) for i in range(9)}, True), path
        assert len(done) >= 6 or path.name.startswith("once")
        assert read_run(path).history["loss"].tolist() == [0.5]
        assert not list(path.glob("*/.part-*"))


def test_a_process_that_is_killed_from_outside(tmp_path):
    with subprocess.Popen([sys.executable, "-c", SLEEPER, tmp_path], stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        job.send_signal(signal.SIGTERM)
    assert rows(tmp_path) == ({0: 1, 1: 1}, False)
    with RunWriter(tmp_path, resume=True) as run:
        log(run, [1, 2], 0)
    assert rows(tmp_path) == ({0: 1, 1: 0, 2: 0}, True)


def test_no_row_counts_twice_while_the_writer_is_at_work(half):
    with RunWriter(half, resume=True) as run:
        log(run, [2, 3], 0)
        run.flush()
        assert rows(half) == ({2: 0, 3: 0}, False)
        with pytest.raises(InputError, match="already logged"):
            log(run, [3], 0)
    assert rows(half) == ({0: 1, 1: 1, 2: 0, 3: 0}, True)
    assert read_run(half).about == {
        "format_version": 1,
        "classes": [0, 1],
        "task": "classification",
        "name": "mine",
        "seed": 3,
    }


def test_a_closed_run_can_be_added_to(tmp_path):
    for ids in ([0, 1], [], [2]):
        with RunWriter(tmp_path, 2, resume=True) as run:
            log(run, ids, 1)
    assert rows(tmp_path) == ({0: 1, 1: 1, 2: 1}, True)


def test_an_ended_pass_is_not_continued(half):
    with RunWriter(half, resume=True) as run:
        run.end_pass()
        assert run.logged_ids() == set()
        log(run, [7], 0)
        run.log_epoch(loss=1)
    assert rows(half) == ({7: 0}, True)
    with RunWriter(half, resume=True) as run:
        log(run, [8], 0)
    assert rows(half) == ({8: 0}, True)


def test_rows_without_ids_start_again(tmp_path):
    run = RunWriter(tmp_path, 2)
    run.log([1, 1], [0, 0])
    crash(run)
    with pytest.warns(UserWarning, match="starts again"), RunWriter(tmp_path, resume=True) as run:
        run.log([0, 0, 0], [0, 0, 0])
    assert read_run(tmp_path).rows.predicted.tolist() == [0, 0, 0]


def test_a_pass_that_was_cut_short_keeps_the_run_incomplete(half):
    for _ in range(2):
        with pytest.warns(UserWarning, match="stays incomplete"), RunWriter(half, resume=True) as run:
            run.log_epoch(loss=1)
        assert not read_run(half).complete


def test_history_after_going_back_to_a_checkpoint(tmp_path):
    def history_after(*epochs):
        with RunWriter(tmp_path, 2, resume=True) as run:
            for epoch, loss in epochs:
                run.log([0], [0], split="val")
                run.log_epoch(epoch, loss=loss)
        history = read_run(tmp_path).history
        return dict(zip(history["epoch"], history["loss"], strict=True))

    history_after((1, 0.1), (2, 0.2), (3, 0.3), (4, 0.4))
    assert history_after((1, 0.15)) == {1: 0.15, 2: 0.2, 3: 0.3, 4: 0.4}
    assert history_after((3, 0.35)) == {1: 0.15, 2: 0.2, 3: 0.35}
    assert history_after((None, 0.45)) == {1: 0.15, 2: 0.2, 3: 0.35, 4: 0.45}


@pytest.mark.parametrize(
    "settings", [{"classes": 3}, {"score_kind": "probs"}, {"group": "site"}, {"task": "regression"}]
)
def test_other_settings_are_refused_and_change_nothing(half, settings):
    before = {path: path.read_bytes() for path in half.rglob("*.*")}
    with pytest.raises(InputError, match="cannot be resumed with"):
        RunWriter(half, resume=True, **settings)
    assert {path: path.read_bytes() for path in half.rglob("*.*")} == before


def test_what_cannot_be_resumed(half, tmp_path_factory):
    with pytest.raises(InputError, match="only one"):
        RunWriter(half, resume=True, overwrite=True)
    with pytest.raises(InputError, match="differ in having id"), RunWriter(half, resume=True) as run:
        run.log([0], [0])
    next(half.glob("predictions/*")).unlink()
    with pytest.raises(InputError, match="missing or damaged"):
        RunWriter(half, resume=True)
    foreign = tmp_path_factory.mktemp("foreign")
    (foreign / "predictions.csv").write_text("target,predicted\n0,1\n")
    with pytest.raises(InputError, match="already holds a run"):
        RunWriter(foreign, resume=True)


def test_every_kind_of_column_is_carried_over(tmp_path):
    for ids, site, pixel in ((["a", "b"], None, 4.0), (["b", "c"], "north", -1.0)):
        with RunWriter(tmp_path, ["no", " "], group="ward", resume=True) as run:
            run.log_reference([0] * len(site or "x"))
            run.log(
                np.eye(2),
                ["no", " "],
                ids=ids,
                images=np.full((2, 2, 2), pixel),
                metadata={"ward": 1, "site": site},
                text=ids,
            )
    run = read_run(tmp_path)
    assert run.rows.text.to_pylist() == ["a", "b", "c"]
    assert pd.read_parquet(tmp_path / "predictions").site.fillna("").tolist() == ["", "north", "north"]
    assert [np.max(picture) for picture in run.rows.pictures.load([0, 1])] == [255, 0]
    assert (run.about["group"], len(run.references[0].target)) == ("ward", 5)


def test_a_multilabel_run(tmp_path):
    with RunWriter(tmp_path, ["rain", "fog"], task="multilabel") as run:
        run.log([[0.9, 0.2], [0.9, 0.9]], [[1, 0], [0, 0]], ids=[0, 1])
    with RunWriter(tmp_path, resume=True) as run:
        run.log([[0.1, 0.1], [0.2, 0.3]], [[0, 0], [0, 1]], ids=[1, 2])
    figures = evaluate(tmp_path).summary()
    assert (figures["n"], figures["hamming_loss"]) == (3, pytest.approx(1 / 6))


def test_a_run_of_the_first_release(tmp_path, request):
    shutil.copytree(request.path.parents[1] / "fixtures" / "format-1", tmp_path, dirs_exist_ok=True)
    with RunWriter(tmp_path, resume=True) as run:
        assert run.logged_ids() == {0, 1, 2, 3, 4}
        run.log_epoch(train_loss=0.25)
    run = read_run(tmp_path)
    assert (len(run.rows), run.complete, run.history["train_loss"].tolist()) == (5, True, [1, 0.5, 0.25])


def test_an_overwrite_that_had_no_rows_yet_is_the_run_that_goes_on(half):
    run = RunWriter(half, 3, overwrite=True)
    run.log_epoch(1, loss=2)
    crash(run)
    with pytest.warns(UserWarning, match="replaced-1"), RunWriter(half, 3, resume=True) as run:
        run.log_epoch(2, loss=1)
        log(run, [9], 2)
    assert (rows(half), read_run(half).history["loss"].tolist()) == (({9: 2}, True), [2, 1])
    assert rows(half / "replaced-1")[0] == {0: 1, 1: 1, 2: 1}


LAUNCHERS = {
    "torchrun": lambda rank, ranks, job: {"RANK": rank, "WORLD_SIZE": ranks, "TORCHELASTIC_RUN_ID": job},
    "one token": lambda rank, ranks, job: {"RANK": rank, "WORLD_SIZE": ranks},
    "srun": lambda rank, ranks, job: {"SLURM_PROCID": rank, "SLURM_NTASKS": ranks, "SLURM_JOB_ID": job},
}


@pytest.mark.parametrize("launcher", LAUNCHERS.values(), ids=LAUNCHERS)
@pytest.mark.parametrize("order", [(0, 1), (1, 0), (2, 0, 1)])
def test_ranks_may_change_in_number_and_take_each_others_rows(tmp_path, launcher, order):
    for rank in (0, 1):
        run = opened(tmp_path, **launcher(rank, 2, "first"))
        log(run, [rank], 1)
        run.log_epoch(1, loss=rank)
        log(run, [rank, rank + 2, 4], 1)
        crash(run)
    for rank in order:
        with opened(tmp_path, **launcher(rank, len(order), "second")) as run:
            assert run.logged_ids() == {0, 1, 2, 3, 4}
            log(run, [[1, 5], [0], []][rank], 0)
            run.log_epoch(2, loss=rank)
        assert read_run(tmp_path).complete == (rank == order[-1])
    assert rows(tmp_path) == ({0: 0, 1: 0, 2: 1, 3: 1, 4: 1, 5: 0}, True)
    assert read_run(tmp_path).history["loss"].tolist() == [0, 0]


def test_lightnings_rank_0_resumes_before_it_starts_the_other(half):
    first = RunWriter(half, resume=True)
    for rank in (1, 0):
        variables = {"LOCAL_RANK": str(rank), "NODE_RANK": "0", "WORLD_SIZE": "2"}
        with mock.patch.dict(os.environ, variables), RunWriter(half, resume=True) if rank else first as run:
            log(run, [2 + rank], 0)
    assert rows(half) == ({0: 1, 1: 1, 2: 0, 3: 0}, True)
