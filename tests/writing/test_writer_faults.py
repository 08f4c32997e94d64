"""Kills, full disks and damaged files: a clear message, and nothing half-written."""

import errno
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pandas as pd
import pytest

from evalkit import InputError, RunWriter
from evalkit.reading.read import read_run
from evalkit.writing import claim, writer

OPENING = """
import sys, time
import numpy as np
from evalkit.writing import writer
writer.FLUSH_SECONDS = (0.05, 0.05)
run = writer.RunWriter(sys.argv[1], 2)
"""


def kill_after_parts(path, script, parts):
    with subprocess.Popen([sys.executable, "-c", OPENING + script, path]) as process:
        deadline = time.monotonic() + 60
        while len(list(path.glob("predictions/part-*"))) < parts and time.monotonic() < deadline:
            time.sleep(0.01)
        process.kill()


def full_disk(_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def two_parts(path):
    with RunWriter(path, 2) as run:
        run.log([0, 1], [0, 0])
        run.flush()
        run.log([1], [1])
    return sorted(path.glob("predictions/*"))


def test_a_kill_amid_writing_leaves_whole_batches_in_order(tmp_path):
    script = """
writer.FLUSH_BYTES = 1
for start in range(0, 10**9, 100):
    run.log([0] * 100, [1] * 100, ids=range(start, start + 100), images=np.zeros((100, 32, 32), np.uint8))
"""
    kill_after_parts(tmp_path, script, 3)
    run = read_run(tmp_path)
    assert not run.complete
    assert any("incomplete" in note for note in run.notes)
    assert len(run.rows) >= 300
    assert len(run.rows) % 100 == 0
    assert run.rows.ids.to_pylist() == pd.read_parquet(tmp_path / "predictions")["id"].tolist()
    assert run.rows.ids.to_pylist() == list(range(len(run.rows)))
    with RunWriter(tmp_path, overwrite=True) as again:
        again.log([0], [0])
    assert len(list(tmp_path.glob("predictions/*"))) == 1


def test_rows_are_flushed_even_if_the_loop_then_hangs(tmp_path):
    kill_after_parts(tmp_path, "run.log([0, 1], [1, 1]); time.sleep(600)", 1)
    assert len(read_run(tmp_path).rows) == 2


def test_a_writer_that_is_never_closed_keeps_its_rows(tmp_path):
    script = OPENING + "writer.FLUSH_SECONDS = (600, 600); run.log([0, 1], [1, 1])"
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    run = read_run(tmp_path)
    assert (len(run.rows), run.complete) == (2, False)


def test_an_interrupted_block_keeps_its_rows_and_is_incomplete(tmp_path):
    with pytest.raises(KeyboardInterrupt), RunWriter(tmp_path, 2) as run:
        run.log([0, 1], [1, 1])
        raise KeyboardInterrupt
    found = read_run(tmp_path)
    assert (len(found.rows), found.complete) == (2, False)


def test_a_full_disk_says_so_and_the_writer_can_go_on(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "FLUSH_BYTES", 1)
    run = RunWriter(tmp_path, 2)
    run.log([0], [0], ids=[0])
    run.flush()
    run.log([0], [0], ids=[1])
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        run.log([0], [0], ids=[2])  # starts a write in the background, whose failure the next one reports
        for attempt in (lambda: run.log([0], [0], ids=[3]), run.close):
            with pytest.raises(OSError, match=r"Could not write the run.*No space") as caught:
                attempt()
            assert caught.value.errno == errno.ENOSPC
            assert str(caught.value).count("Could not write") == 1
    assert not list(tmp_path.rglob("*.partial"))
    assert not read_run(tmp_path).complete
    run.log([0], [0], ids=[3])
    run.close()
    found = read_run(tmp_path)
    assert (found.rows.ids.to_pylist(), found.complete) == ([0, 1, 2, 3], True)


def test_a_read_only_folder_is_refused_before_anything_is_removed(tmp_path, monkeypatch):
    def refuse(path, **_):
        raise PermissionError(errno.EACCES, "Permission denied", str(path))

    two_parts(tmp_path)
    monkeypatch.setattr(Path, "mkdir", refuse)  # permission bits would not bind an administrator
    with pytest.raises(PermissionError, match="a folder that can be written"):
        RunWriter(tmp_path, overwrite=True)
    assert len(read_run(tmp_path).rows) == 3


def test_an_overwritten_writer_cannot_put_its_rows_in_the_new_run(tmp_path):
    old = RunWriter(tmp_path, 2)
    old.log([0], [1])
    with RunWriter(tmp_path, 2, overwrite=True) as new:
        new.log([1], [1])
    with pytest.raises(InputError, match="overwritten"):
        old.close()
    assert read_run(tmp_path).rows.predicted.tolist() == [1]


def test_nor_can_it_when_a_wider_pixel_range_starts_a_part(tmp_path):
    old = RunWriter(tmp_path, 2)
    old.log([0], [1], split="val", images=[[[0.5]]])
    with RunWriter(tmp_path, 2, overwrite=True) as new:
        new.log([1], [1])
    with pytest.raises(InputError, match="overwritten"):
        old.log([0], [1], split="val", images=[[[200.0]]])
    assert len(list(tmp_path.glob("predictions/*"))) == 1


def test_logging_goes_on_while_the_disk_is_slow(tmp_path, monkeypatch):
    run = RunWriter(tmp_path, 2)
    run.log([0], [0], ids=[0])
    disk = threading.Event()
    monkeypatch.setattr(writer, "FLUSH_BYTES", 1)
    monkeypatch.setattr(os, "fsync", lambda _: disk.wait(10))
    run.log([0], [0], ids=[1])
    assert not list(tmp_path.glob("predictions/part-*"))
    disk.set()
    run.close()
    assert read_run(tmp_path).rows.ids.to_pylist() == [0, 1]


def test_a_held_lock_is_named_and_one_left_by_a_kill_blocks_nothing(tmp_path, monkeypatch):
    script = (
        "import filelock, sys; lock = filelock.SoftFileLock(sys.argv[1]); lock.acquire(); print(); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", script, tmp_path / ".opening"], **pipes) as holder:
        holder.stdout.readline()
        with monkeypatch.context() as patch, pytest.raises(InputError, match=r"delete .*\.opening"):
            patch.setattr(claim, "PATIENCE", 0.02)
            RunWriter(tmp_path)
        holder.kill()
    assert len(two_parts(tmp_path)) == 2


def test_a_truncated_part_is_named_and_deleting_it_gives_an_incomplete_run(tmp_path):
    _, second = two_parts(tmp_path)
    second.write_bytes(second.read_bytes()[:-20])
    with pytest.raises(InputError, match=f"{second.name} is damaged"):
        read_run(tmp_path)
    second.unlink()
    run = read_run(tmp_path)
    assert (len(run.rows), run.complete) == (2, False)
    assert any(second.name in note for note in run.notes)


def test_a_damaged_status_is_named_and_does_not_block_overwriting(tmp_path):
    two_parts(tmp_path)
    (tmp_path / "status" / "rank-0000.json").write_text('{"ranks": ')
    with pytest.raises(InputError, match=r"rank-0000\.json"):
        read_run(tmp_path)
    two = RunWriter(tmp_path, overwrite=True)
    two.log([1], [1])
    with pytest.warns(UserWarning, match="run.json"):  # without a status, it is not known to be unedited
        two.close()
    assert len(read_run(tmp_path).rows) == 1


def test_writing_loads_neither_pandas_nor_torch(tmp_path):
    script = """
run.log([0], [1], ids=["a"], images=np.zeros((1, 8, 8)), paths=["a.png"], metadata={"camera": "day"})
run.close()
assert not {"pandas", "torch"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", OPENING + script, tmp_path], check=True)
    assert read_run(tmp_path).complete
