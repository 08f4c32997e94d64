"""Passes, repeated ids, and a history that is long or locked."""

import os
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evalkit import InputError, RunWriter, evaluate
from evalkit.writing import seen_ids, writer
from evalkit.writing.history import History


def summary(path):
    found = evaluate(path).to_dict()
    return found["n"], found["metrics"]["accuracy"]["value"], found["complete"]


@pytest.mark.parametrize("ids", [np.arange(6), np.array(["é", "b", "10", "a.jpg", "1", ""])])
def test_a_second_pass_is_refused_when_logged_until_the_first_is_ended(tmp_path, ids):
    target = np.arange(6) % 2
    with RunWriter(tmp_path, 2) as run:
        run.log(1 - target[:2], target[:2], split="val", ids=ids[:2])
        run.flush()
        with pytest.raises(InputError, match=r"already logged.*'val'.*end_pass\(\)"):
            run.log(target, target, split="val", ids=ids[::-1])
        run.end_pass()
        run.end_pass()
        run.log(target, target, split="val", ids=ids[::-1])
    assert summary(tmp_path) == (6, 1, True)
    assert not (tmp_path / "history.csv").exists()


def test_a_refused_batch_uses_up_no_ids_and_splits_may_share_them(tmp_path):
    with RunWriter(tmp_path, 2) as run:
        run.log([0], [0], ids=[1])
        with pytest.raises(InputError, match="within this batch: 3"):
            run.log([0] * 3, [0] * 3, ids=[3, 2, 3])
        with pytest.raises(InputError, match="'test': 1"):
            run.log([0, 0], [0, 0], ids=[2, 1])
        run.log([0, 0], [0, 1], ids=[2, 3])
        run.log([1], [1], split="val", ids=[1])
    assert summary(tmp_path) == (3, pytest.approx(2 / 3), True)


@pytest.mark.parametrize("size", [1, 7, 50])
def test_an_id_is_recognised_however_long_ago_it_came(tmp_path, monkeypatch, size):
    monkeypatch.setattr(seen_ids, "RECENT_IDS", 16)
    ids = np.random.default_rng(size).permutation(np.arange(-175, 175)) * 10**15
    with RunWriter(tmp_path, 2) as run:
        for some in ids.reshape(-1, size):
            run.log([0] * size, [0] * size, ids=some)
        for again in ids:
            with pytest.raises(InputError, match=f": {again}\\."):
                run.log(0, 0, ids=again)


def test_the_memory_for_ids_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(seen_ids, "MOST_IDS", 50_000)
    seen = seen_ids.SeenIds("test")
    tracemalloc.start()
    for start in range(0, 2_000_000, 100_000):
        seen.add(np.arange(start, start + 100_000))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 500_000


def test_many_quick_epochs_do_not_each_rewrite_the_history(tmp_path, monkeypatch):
    lengths, to_csv = [], History.to_csv
    monkeypatch.setattr(History, "to_csv", lambda history: lengths.append(len(history)) or to_csv(history))
    monkeypatch.setattr(writer, "SHORT_HISTORY", 3)
    with RunWriter(tmp_path, 2) as run:
        for epoch in range(1500):
            run.log_epoch(loss=epoch)
        run.log_epoch(late=1)
    assert sum(lengths) < 20 * 1500
    history = pd.read_csv(tmp_path / "history.csv")
    assert history.epoch.tolist() == list(range(1, 1502))
    assert (history.loss.sum(), history.late.count()) == (sum(range(1500)), 1)


@pytest.fixture
def open_elsewhere(monkeypatch):
    """Names of files that cannot be replaced or deleted, as on Windows while another program has them open."""
    names = set()

    def guarded(function):
        def call(*paths, **options):
            if (
                Path(paths[-1]).name in names
                and Path(paths[-1]).exists()
                and ".incoming" not in str(paths[-1])
            ):
                raise PermissionError(13, "Access is denied", str(paths[-1]))
            return function(*paths, **options)

        return call

    for name in ("replace", "unlink"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    return names


def test_training_goes_on_while_the_history_is_open_elsewhere(tmp_path, open_elsewhere):
    with RunWriter(tmp_path, 2) as run:
        run.log_epoch(loss=3)
        open_elsewhere |= {"history.csv", "run.json"}
        run.describe(seed=5)
        run.log_epoch(loss=2)
        run.log([0], [0])
        run.flush()
        open_elsewhere.clear()
    assert pd.read_csv(tmp_path / "history.csv").loss.tolist() == [3, 2]
    assert '"seed": 5' in (tmp_path / "run.json").read_text()


def test_a_history_that_stays_open_is_saved_beside_it(tmp_path, open_elsewhere):
    open_elsewhere.add("history.csv")
    with pytest.warns(UserWarning, match=r"rename history\.new\.csv"), RunWriter(tmp_path, 2) as run:
        for loss in (3, 2, 1):
            run.log([0, 1], [0, 1])
            run.log_epoch(loss=loss)
    assert pd.read_csv(tmp_path / "history.new.csv").loss.tolist() == [3, 2, 1]
    assert summary(tmp_path) == (2, 1, True)


def test_overwriting_waits_for_a_file_of_the_old_run_to_be_closed(tmp_path, open_elsewhere):
    with RunWriter(tmp_path, 2) as run:
        run.log([0, 1, 1], [0, 1, 1])
        run.log_epoch(loss=9)
    open_elsewhere.add("history.csv")
    run = RunWriter(tmp_path, 2, overwrite=True)
    run.log([0], [1])
    run.log_epoch(loss=1)
    with pytest.raises(PermissionError, match="Close any program"):
        run.close()
    assert summary(tmp_path) == (3, 1, True)
    open_elsewhere.clear()
    run.close()
    assert summary(tmp_path) == (1, 0, True)
    assert pd.read_csv(tmp_path / "history.csv").loss.tolist() == [1]
