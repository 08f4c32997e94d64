"""Kills, Ctrl-C, lost workers and unwritable folders, with real processes."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evalkit import evaluate

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


@pytest.fixture
def run(tmp_path):
    """Eight Parquet parts, enough for several blocks of work."""
    rng = np.random.default_rng(0)
    (tmp_path / "run" / "predictions").mkdir(parents=True)
    for part in range(8):
        target = rng.integers(0, 200, 3000)
        logits = rng.standard_normal((3000, 200), np.float32) + np.float32(4) * (
            np.arange(200) == target[:, None]
        )
        table = pa.table({"target": target, "logits": pa.FixedSizeListArray.from_arrays(logits.ravel(), 200)})
        pq.write_table(table, tmp_path / "run" / "predictions" / f"part-{part}.parquet")
    return tmp_path / "run"


@pytest.fixture
def reported(cli, tmp_path):
    """A file, and the outputs of an earlier version of it."""
    table = tmp_path / "week.csv"
    table.write_text("target,predicted\na,a\nb,a\n")
    cli("report", table)
    table.write_text("target,predicted\na,a\nb,b\na,b\n")
    return table, tmp_path / "week-report"


def visible(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def start(prelude, *args):
    script = f"""import os, resource, signal
from evalkit.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs start by ignoring it
{prelude}
main()"""
    command = [sys.executable, "-c", script, *map(str, args)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@posix
@pytest.mark.parametrize(("name", "code"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_a_signal_while_saving_leaves_the_old_outputs_and_the_next_report_works(cli, reported, name, code):
    table, folder = reported
    before = visible(folder)
    process = start(f"os.fsync = lambda _: signal.raise_signal(signal.{name})", "report", table)
    assert "Traceback" not in process.communicate()[1]
    assert (process.returncode, visible(folder)) == (code, before)
    assert cli("report", table)[0] == 0
    assert visible(folder).keys() == before.keys()


@posix
def test_a_disk_that_fills(reported):
    table, folder = reported
    before = visible(folder)
    process = start("resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))", "report", table)
    message = process.communicate()[1]
    assert (process.returncode, visible(folder)) == (2, before)
    assert f"Cannot write to {folder}" in message and not list(folder.glob("*.partial"))


def test_a_read_only_run_folder_points_to_another(cli, reported, monkeypatch, tmp_path):
    def refuse(path, *args):
        raise PermissionError(13, "Permission denied", str(path))

    with monkeypatch.context() as patch:  # permissions do not bind root, as whom CI runs
        patch.setattr(os, "mkdir", refuse)
        code, _, message = cli("report", reported[0], "-o", tmp_path / "locked")
    assert code == 2 and "Permission denied" in message and "-o" in message


@posix
def test_two_reports_at_once(reported):
    table, folder = reported
    names = visible(folder).keys()
    processes = [start("", "report", table) for _ in range(2)]
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0, 0]
    assert visible(folder) == {name: evaluate(table).files()[name].encode() for name in names}


def test_a_truncated_part_is_named(cli, run):
    part = run / "predictions" / "part-3.parquet"
    part.write_bytes(part.read_bytes()[:5000])
    code, _, message = cli("report", run)
    assert code == 2 and "part-3.parquet" in message and not (run / "report").exists()


def test_any_executor_gives_the_same_numbers(run):
    with ProcessPoolExecutor(1, get_context("spawn")) as processes:
        assert evaluate(run, executor=processes).to_dict() == evaluate(run).to_dict()


@posix
def test_a_cluster_gives_the_same_numbers_when_a_worker_is_killed(cli, run, tmp_path):
    distributed = pytest.importorskip("distributed")
    marks = tmp_path / "reads"

    def watch_reads(marks):
        """On a worker: leave a mark for each read of a part, and die during the fourth."""
        opened = pq.ParquetFile.__init__

        def watched(*args, **options):
            with marks.open("a") as file:
                file.write(f"{os.getpid()}\n")
            if len(marks.read_text().split()) >= 4 and not marks.with_suffix(".died").exists():
                marks.with_suffix(".died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            opened(*args, **options)

        pq.ParquetFile.__init__ = watched

    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": tmp_path,
        "silence_logs": 50,
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        with distributed.Client(cluster) as client:
            client.run(watch_reads, marks)
        code, out, _ = cli("metrics", run, "--json", "--scheduler", cluster.scheduler_address)
    assert code == 0 and marks.with_suffix(".died").exists()
    assert json.loads(out) == evaluate(run).to_dict()
