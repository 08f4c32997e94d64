import os
import subprocess
import sys

import numpy as np
import pytest

from evalkit import InputError, RunWriter
from evalkit.reading.folder import open_folder
from evalkit.reading.read import read_run

JOB = """
import sys, time
from pathlib import Path
import torch, torch.distributed as dist
from evalkit import InputError, RunWriter

root, rank = Path(sys.argv[1]), int(sys.argv[2])
dist.init_process_group("gloo", (root / "store").as_uri(), rank=rank, world_size=2)
ids = torch.tensor(list(torch.utils.data.DistributedSampler(range(5), shuffle=False)))

def write(name, **settings):
    with RunWriter(root / name, 2, **settings) as run:
        run.describe(seed=rank)
        run.log_reference(ids % 2, ids=ids)
        for epoch in (1, 2):
            run.log((ids == 0).long() if epoch == 2 else ids % 2, ids * 0, ids=ids)
            run.log_epoch(epoch=epoch, loss=rank)

for attempt in range(5):
    dist.barrier()
    write(f"race-{attempt}")
for late in (0, 1):
    dist.barrier()
    time.sleep(0.2 * (rank == late))
    write(f"late-{late}", overwrite=True)
write("race-0", overwrite=True)
for name in ("taken", "race-1"):
    try:
        write(name)
    except InputError:
        (root / f"refused-{name}-{rank}").touch()
if rank == 0:
    write("alone", distributed=False)
dist.barrier()
dist.destroy_process_group()
"""


@pytest.fixture
def as_rank(monkeypatch):
    """Open a writer as torchrun's variables would place it."""

    def opened(path, rank, ranks=2, launch="first", **settings):
        with monkeypatch.context() as patch:
            for name, value in {"RANK": rank, "WORLD_SIZE": ranks, "TORCHELASTIC_RUN_ID": launch}.items():
                patch.setenv(name, str(value))
            return RunWriter(path, 2, **settings)

    return opened


def test_real_processes_start_refuse_and_overwrite_together(tmp_path, as_rank):
    pytest.importorskip("torch")
    for name in ("late-0", "late-1", "taken"):
        for rank in range(3):
            with as_rank(tmp_path / name, rank, ranks=3) as run:
                run.log([1], [1], ids=[100 + rank])
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "OMP_NUM_THREADS": "1"}
    commands = ([sys.executable, "-c", JOB, tmp_path, rank] for rank in "01")
    jobs = [subprocess.Popen(command, env=os.environ | loopback) for command in commands]
    try:
        assert [job.wait(180) for job in jobs] == [0, 0]
    finally:
        for job in jobs:
            job.kill()

    for name in ("late-0", "late-1", *(f"race-{attempt}" for attempt in range(5))):
        run = read_run(tmp_path / name)
        assert run.complete
        assert sorted(run.rows.ids.to_pylist()) == [0, 1, 2, 3, 4]
        assert np.mean(run.rows.predicted == run.rows.target) == 0.8
        assert (run.about["seed"], run.history["loss"].tolist()) == (0, [0, 0])
        assert np.bincount(run.references[0].target).tolist() == [3, 2]
        assert len(list((tmp_path / name).glob("predictions/*"))) == 2
    assert len(list(tmp_path.glob("refused-*"))) == 4
    assert read_run(tmp_path / "taken").rows.ids.to_pylist() == [100, 101, 102]
    assert read_run(tmp_path / "alone").complete


def test_a_run_is_incomplete_until_every_rank_has_closed(tmp_path, as_rank):
    with as_rank(tmp_path, 1) as run:
        run.log([0], [0])
    assert "1 of 2 ranks never opened" in open_folder(tmp_path).notes[0]
    without_rows = as_rank(tmp_path, 0)
    assert "rank 0 of 2" in open_folder(tmp_path).notes[0]
    assert not open_folder(tmp_path).complete
    without_rows.close()
    assert open_folder(tmp_path).complete


def test_rows_without_ids_are_never_taken_for_padding(tmp_path, as_rank):
    for rank in (1, 0):
        with as_rank(tmp_path, rank) as run:
            run.log([rank, rank], [0, 0])
    assert open_folder(tmp_path).ranks == (0, 1)
    assert read_run(tmp_path).rows.predicted.tolist() == [0, 0, 1, 1]


def test_a_later_job_cannot_slip_into_a_rank_that_never_came(tmp_path, as_rank):
    as_rank(tmp_path, 0).close()
    with pytest.raises(InputError, match="already holds a run"):
        as_rank(tmp_path, 1, launch="second")


def test_two_jobs_that_look_alike_are_never_mixed(tmp_path, as_rank):
    for rank, predicted in ((0, 0), (1, 0), (0, 1)):
        with as_rank(tmp_path, rank, overwrite=True) as run:
            run.log([predicted], [0])
    with pytest.raises(InputError, match="two different jobs"):
        open_folder(tmp_path)
    with as_rank(tmp_path, 1, overwrite=True) as run:
        run.log([1], [0])
    assert read_run(tmp_path).rows.predicted.tolist() == [1, 1]


def write_with_epochs_on_rank_0(as_rank, path, each_epoch, at_end):
    for rank in (0, 1):
        with as_rank(path, rank) as run:
            for epoch in range(2):
                run.log([0], [0], split=each_epoch)
                if rank == 0:
                    run.log_epoch(epoch=epoch, loss=1)
            run.log([0], [0], split=at_end)


def test_a_split_whose_passes_the_ranks_disagree_on_is_never_used(tmp_path, as_rank):
    write_with_epochs_on_rank_0(as_rank, tmp_path / "spare", each_epoch="val", at_end="test")
    run = read_run(tmp_path / "spare")
    assert (len(run.rows), run.others) == (2, ())
    assert "Call log_epoch or end_pass on every rank" in run.notes[0]
    write_with_epochs_on_rank_0(as_rank, tmp_path / "needed", each_epoch="test", at_end="val")
    with pytest.raises(InputError, match="Call log_epoch or end_pass on every rank"):
        read_run(tmp_path / "needed")
