"""Ranks that Lightning, SLURM, torchrun or torch.multiprocessing start: all their rows, or no complete run."""

import copy
import os
import pickle
import socket
import subprocess
import sys
from contextlib import contextmanager
from unittest import mock

import pytest

from evalkit import InputError, RunWriter
from evalkit.reading.read import read_run

LIGHTNING = """
import lightning, torch
from torch.utils.data import DataLoader, TensorDataset
from evalkit import RunWriter

runs = [RunWriter("new", 2), RunWriter("old", 2, overwrite=True)]
for run in runs:
    run.describe(model="identity")

class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.unused = torch.nn.Linear(1, 1)

    def test_step(self, batch):
        for run in runs:
            run.log(batch % 2, batch % 2, ids=batch)

trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", logger=False)
trainer.test(Module(), DataLoader(torch.arange(40), 4))
for run in runs:
    run.close()
trainer.strategy.barrier()
"""

HELD_BY_WORKERS = """
import multiprocessing
from evalkit import InputError, RunWriter

def work(data):
    try:
        data["run"].log([1], [1])
    except InputError as error:
        print(data["rows"], error)

if __name__ == "__main__":
    with RunWriter("run", 2) as run:
        worker = multiprocessing.get_context("spawn").Process(target=work, args=({"run": run, "rows": 7},))
        worker.start()
        worker.join()
        run.log([0, 1], [0, 0])
"""

RESTARTED = """
import os, pathlib, time
from evalkit import RunWriter

rank, failed = int(os.environ["RANK"]), pathlib.Path("failed")
if not failed.exists():
    RunWriter("run", 2).log([1], [0], ids=[100 + rank])
    pathlib.Path(f"opened-{rank}").touch()
    while not (rank == 1 and pathlib.Path("opened-0").exists()):
        time.sleep(0.05)
    failed.touch()
    os._exit(1)
with RunWriter("run", 2, overwrite=True) as run:
    run.log([0, 1], [0, 1], ids=[2 * rank, 2 * rank + 1])
"""

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "OMP_NUM_THREADS": "1"}


def run_processes(folder, script, *commands):
    (folder / "script.py").write_text(script)
    options = {"cwd": folder, "env": os.environ | LOOPBACK, "stdout": subprocess.PIPE, "text": True}
    jobs = [subprocess.Popen([sys.executable, *command, "script.py"], **options) for command in commands]
    try:
        output = "".join(job.communicate(timeout=600)[0] for job in jobs)
    finally:
        for job in jobs:
            job.terminate()
    assert not any(job.returncode for job in jobs)
    return output


@contextmanager
def variables(**values):
    with mock.patch.dict(os.environ, {name: str(value) for name, value in values.items()}):
        yield


def lightning_rank(rank, ranks=3, node=0):
    return variables(LOCAL_RANK=rank, NODE_RANK=node, WORLD_SIZE=ranks, MASTER_PORT=4000)


def slurm_task(task, tasks=3):
    return variables(SLURM_PROCID=task, SLURM_NTASKS=tasks, SLURM_JOB_ID=81, SLURM_STEP_ID=0)


def outcome(path):
    run = read_run(path)
    return sorted(run.rows.ids.to_pylist()), run.complete


def write(path, row, **settings):
    with RunWriter(path, 2, **settings) as run:
        run.describe(seed=row)
        run.log([0], [0], ids=[row])
        run.log_epoch(loss=row)


def test_lightning_with_writers_made_before_it_starts_the_other_rank(tmp_path):
    pytest.importorskip("lightning")
    write(tmp_path / "old", 99)
    run_processes(tmp_path, LIGHTNING, [])
    for name in ("new", "old"):
        assert outcome(tmp_path / name) == (list(range(40)), True)
        assert read_run(tmp_path / name).about["model"] == "identity"


@pytest.mark.parametrize("old_run", [None, "finished", "stopped before any rows"])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_lightning_ranks_may_write_in_any_order(tmp_path, old_run, order):
    if old_run == "finished":
        write(tmp_path, 99)
    elif old_run:
        RunWriter(tmp_path, 2)
    runs = [RunWriter(tmp_path, 2, overwrite=bool(old_run))]
    for rank in (1, 2):
        with lightning_rank(rank):
            runs.append(RunWriter(tmp_path, 2, overwrite=bool(old_run)))
    for rank in order:
        with lightning_rank(rank), runs[rank] as run:
            run.log([0], [0], ids=[rank])
    assert outcome(tmp_path) == ([0, 1, 2], True)


def test_a_lightning_rank_that_never_comes_leaves_the_run_incomplete(tmp_path):
    run = RunWriter(tmp_path, 2)
    with lightning_rank(0), run:
        run.log([0], [0], ids=[0])
    assert outcome(tmp_path) == ([0], False)


def test_lightning_on_two_nodes(tmp_path):
    for row, (node, rank) in enumerate([(1, 0), (0, 0), (1, 1), (0, 1)]):
        with lightning_rank(rank, 4, node):
            write(tmp_path, row)
    assert outcome(tmp_path) == ([0, 1, 2, 3], True)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_slurm_tasks_that_share_a_folder_are_one_run(tmp_path, order):
    for overwrite in (False, True):
        for task in order:
            with slurm_task(task):
                write(tmp_path, 10 * overwrite + task, overwrite=overwrite)
            if task == order[1] and not overwrite:
                assert not read_run(tmp_path).complete
    assert outcome(tmp_path) == ([10, 11, 12], True)
    assert read_run(tmp_path).about["seed"] == 10


@pytest.mark.parametrize("task", [0, 2])
def test_a_slurm_task_with_a_folder_to_itself_writes_a_whole_run(tmp_path, task):
    with slurm_task(task):
        write(tmp_path, 4)
        write(tmp_path, 5, overwrite=True)
    run = read_run(tmp_path)
    assert outcome(tmp_path) == ([5], True)
    assert (run.about["seed"], run.history["loss"].tolist()) == (5, [5])


def test_a_process_group_that_starts_later_says_how_many_ranks_to_expect(tmp_path, monkeypatch):
    with slurm_task(0):
        run = RunWriter(tmp_path, 2)
    group = mock.Mock(is_initialized=lambda: True, get_world_size=lambda: 3)
    with monkeypatch.context() as patch, run:
        patch.setitem(sys.modules, "torch.distributed", group)
        run.log([0], [0], ids=[0])
    assert outcome(tmp_path) == ([0], False)


@pytest.mark.parametrize("opened_before", [(), (0,), (0, 1, 2)])
def test_nodes_that_count_restarts_differently_share_the_run(tmp_path, opened_before):
    def node(rank, restarts):
        return variables(RANK=rank, WORLD_SIZE=3, LOCAL_WORLD_SIZE=1, TORCHELASTIC_RESTART_COUNT=restarts)

    for rank in opened_before:
        with node(rank, 0):
            write(tmp_path, 99 + rank)
    for rank in range(3):
        with node(rank, restarts=rank):
            write(tmp_path, rank, overwrite=True)
    assert outcome(tmp_path) == ([0, 1, 2], True)


def test_a_rank_that_lags_behind_a_second_writing_catches_up(tmp_path):
    for rank in (0, 1):
        with variables(RANK=rank, WORLD_SIZE=2):
            write(tmp_path, 99 + rank)
            write(tmp_path, rank, overwrite=True)
    assert outcome(tmp_path) == ([0, 1], True)


def test_torchrun_restarts_two_nodes_after_one_fails(tmp_path):
    pytest.importorskip("torch")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    agent = (
        "-m torch.distributed.run --nnodes 2 --max-restarts 3 --rdzv-backend c10d --rdzv-id job "
        f"--rdzv-endpoint 127.0.0.1:{port} --local-addr 127.0.0.1"
    ).split()
    run_processes(tmp_path, RESTARTED, agent, agent)
    assert outcome(tmp_path / "run") == ([0, 1, 2, 3], True)


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.deepcopy])
def test_a_writer_cannot_be_pickled(tmp_path, duplicate):
    with RunWriter(tmp_path, 2) as run, pytest.raises(InputError, match="RunWriter cannot be pickled"):
        duplicate({"run": run})


def test_a_new_worker_may_hold_a_writer_but_not_log_to_it(tmp_path):
    assert run_processes(tmp_path, HELD_BY_WORKERS, []).startswith("7 This RunWriter belongs to another")
    run = read_run(tmp_path / "run")
    assert (len(run.rows), run.complete) == (2, True)
