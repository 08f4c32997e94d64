"""The Lightning callback, under the real library."""

import copy
import os
import subprocess
import sys
import warnings
from contextlib import contextmanager

import numpy as np
import pytest

from evalkit import InputError, evaluate
from evalkit.integrations import recorder
from evalkit.reading.read import read_run

lightning = pytest.importorskip("lightning")
torch = pytest.importorskip("torch")
ReportCallback = pytest.importorskip("evalkit.integrations.lightning").ReportCallback

# Lightning warns of its own affairs, such as a loader's few workers.
pytestmark = pytest.mark.filterwarnings("ignore:::lightning")

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}

TWO_RANKS = """
import lightning, torch
from torch.utils.data import DataLoader, TensorDataset
from evalkit.integrations.lightning import ReportCallback

class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.ones(1))
    def training_step(self, batch):
        return self.unused.sum()
    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        return {"predicted": batch[0], "metadata": {"site": "a", "lux": batch[2]}}
    test_step = validation_step
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

def loader(n, **options):  # only the first row is wrong, and it is the one that pads
    rows = torch.arange(n)
    return DataLoader(TensorDataset(torch.eye(2)[(rows == 0).long()], rows * 0, rows), 2, **options)

def trainer(epochs):
    return lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", logger=False, enable_progress_bar=False, max_epochs=epochs,
        val_check_interval=0.5, callbacks=[ReportCallback("run", 2)],
    )

first = trainer(1)
first.fit(Module(), loader(8), [loader(5), loader(1)])
second = trainer(2)
second.fit(Module(), loader(8), [loader(5), loader(1)], ckpt_path=first.checkpoint_callback.best_model_path)
second.test(second.lightning_module, loader(7, sampler=[0, 3, 2, 1, 6, 5, 4]))
"""


class Module(lightning.LightningModule):
    def __init__(self, step=None):
        super().__init__()
        torch.manual_seed(0)
        self.net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(36, 3))
        self.step, self.losses = step, []

    def training_step(self, batch):
        loss = torch.nn.functional.cross_entropy(self.net(batch[0]), batch[1])
        self.log("train/last", loss)
        self.log("train/mean", loss, on_step=False, on_epoch=True)
        self.losses.append(loss.item())
        return loss

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        scores = self.net(batch[0])
        self.log("val/loss", torch.nn.functional.cross_entropy(scores, batch[1]))
        return scores if self.step is None else self.step(self, scores, batch)

    test_step = validation_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def loader(n):
    generator = torch.Generator().manual_seed(n)
    inputs, target = torch.rand(n, 1, 6, 6, generator=generator), torch.randint(3, (n,), generator=generator)
    inputs[torch.arange(n), 0, target] += 1
    return torch.utils.data.DataLoader(torch.utils.data.TensorDataset(inputs / 2, target), 8)


def trainer(path, callback=None, **options):
    callback = callback or ReportCallback(path / "run", ["ant", "bee", "cow"], report=False)
    options = {"max_epochs": 2, "enable_checkpointing": False} | options
    return lightning.Trainer(callbacks=[callback], default_root_dir=path, **QUIET, **options)


@contextmanager
def warns(pattern):
    """As `pytest.warns`, without raising Lightning's own warnings again."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    assert any(pattern in str(warning.message) for warning in caught), [str(one.message) for one in caught]


def scores_of(module, rows):
    return module.net(rows.dataset.tensors[0]).detach().numpy()


def test_one_line_gives_the_history_the_run_and_the_report(tmp_path):
    module, val = Module(), loader(21)
    fitting = trainer(
        tmp_path, ReportCallback(tmp_path / "run", 3), val_check_interval=0.5, accumulate_grad_batches=2
    )
    fitting.fit(module, loader(32), val)
    run = read_run(tmp_path / "run")
    assert (run.rows.split, run.rows.ids.to_pylist(), run.complete) == ("val", list(range(21)), True)
    np.testing.assert_allclose(run.rows.scores.take(np.arange(21)), scores_of(module, val), atol=1e-6)
    history = run.history
    assert set(history) == {"epoch", "train_loss", "train_mean", "val_loss", "val_accuracy", "val_macro_f1"}
    assert history["epoch"].tolist() == [0.5, 1, 1.5, 2]
    np.testing.assert_allclose(history["train_loss"], np.reshape(module.losses, (4, 2)).mean(1), rtol=1e-6)
    np.testing.assert_allclose(
        history["train_mean"][1::2], np.reshape(module.losses, (2, 4)).mean(1), rtol=1e-6
    )
    assert history["val_accuracy"][-1] == evaluate(tmp_path / "run").summary()["accuracy"]
    assert len(run.rows.pictures) == 21 and not list(tmp_path.glob("run/earlier/*"))

    fitting.test(module, [loader(30), loader(9)], verbose=False)
    run = read_run(tmp_path / "run")
    assert {rows.split: len(rows) for rows in (run.rows, *run.others)} == {"test": 30, "test_1": 9, "val": 21}
    assert (len(run.history["epoch"]), run.complete) == (4, True)
    assert "30 rows" in (tmp_path / "run" / "report" / "report.html").read_text("utf-8")
    assert "leak" not in [finding["code"] for finding in evaluate(tmp_path / "run").to_dict()["findings"]]
    copy.deepcopy(fitting.callbacks[0])


def test_a_training_that_dies_in_a_validation_is_resumed(tmp_path):
    def dying(module, scores, batch):
        if module.current_epoch == 2 and len(batch[1]) < 8:
            raise RuntimeError("pre-empted")
        return scores

    first = trainer(tmp_path, max_epochs=4, enable_checkpointing=True)
    with pytest.raises(RuntimeError, match="pre-empted"):
        first.fit(Module(dying), loader(32), loader(21))
    before = read_run(tmp_path / "run")
    assert (len(before.rows), before.complete) == (16, False)
    checkpoint = first.checkpoint_callback.best_model_path
    trainer(tmp_path, max_epochs=4).fit(Module(), loader(32), loader(21), ckpt_path=checkpoint)
    run = read_run(tmp_path / "run")
    assert (len(run.rows), run.complete, run.history["epoch"].tolist()) == (21, True, [1, 2, 3, 4])
    assert run.history["val_loss"][:2].tolist() == before.history["val_loss"].tolist()


def test_a_new_training_keeps_the_old_run_aside_unless_told(tmp_path):
    first = trainer(tmp_path)
    first.validate(Module(), loader(9), verbose=False)
    first.fit(Module(), loader(16), loader(9))
    trainer(tmp_path, fast_dev_run=True).fit(Module(), loader(16), loader(10))
    with warns("replaced-1"):
        trainer(tmp_path, max_epochs=1).fit(Module(), loader(16), loader(11))
    assert len(read_run(tmp_path / "run" / "replaced-1").rows) == 9
    callback = ReportCallback(tmp_path / "run", overwrite=True, report=False)
    trainer(tmp_path, callback, max_epochs=1).fit(Module(), loader(16), loader(12))
    assert len(read_run(tmp_path / "run").rows) == 12 and not (tmp_path / "run" / "replaced-2").exists()


@pytest.mark.parametrize(("bad_epoch", "complete"), [(0, True), (1, False)])
def test_a_bad_batch_is_a_warning_and_never_a_complete_pass(tmp_path, bad_epoch, complete):
    def step(module, scores, batch):
        return scores * np.nan if module.current_epoch == bad_epoch and len(scores) < 8 else scores

    fitting = trainer(tmp_path)
    with warns("NaN scores"):
        fitting.fit(Module(step), loader(16), loader(21))
    run = read_run(tmp_path / "run")
    assert (fitting.current_epoch, run.complete) == (2, complete)
    assert np.isnan(run.history["val_accuracy"]).tolist() == [bad_epoch == 0, bad_epoch == 1]


def test_no_failure_of_ours_ends_the_training(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setattr(recorder, "evaluate", lambda path: 1 / 0)
    for folder, step, message in (
        ("file/run", None, "cannot record this run"),
        ("loss", lambda module, scores, batch: scores.sum(), "must return the scores"),
        ("report", None, "ZeroDivisionError"),
    ):
        fitting = trainer(tmp_path, ReportCallback(tmp_path / folder))
        fitting.fit(Module(step), loader(16), loader(9))  # here even a warning would be raised
        assert fitting.current_epoch == 2 and message in caplog.text
    with pytest.raises(InputError, match="takes no clases"):
        ReportCallback(tmp_path, clases=3)


def test_other_weights_than_those_validated_get_a_warning(tmp_path):
    fitting = trainer(tmp_path)
    fitting.fit(Module(), loader(16), loader(9))
    with warns("other weights"):
        fitting.test(Module(), loader(9), verbose=False)


def test_a_step_may_return_the_writers_keywords(tmp_path):
    def step(module, scores, batch):
        names = [f"row {x:.6f}" for x in batch[0][:, 0, 0, 0]]
        return {"loss": 1.0, "predicted": scores, "text": names, "weight": 2, "metadata": {"ward": batch[1]}}

    callback = ReportCallback(tmp_path / "run", group="ward", images=False, report=False)
    trainer(tmp_path, callback).validate(Module(step), {"near": loader(9), "far": loader(5)}, verbose=False)
    run = read_run(tmp_path / "run")
    assert {rows.split: len(rows.text) for rows in (run.rows, *run.others)} == {"val": 9, "val_far": 5}
    assert (run.about["group"], run.rows.pictures) == ("ward", None)


def test_multilabel(tmp_path):
    def step(module, scores, batch):
        return {"predicted": scores, "target": torch.arange(3) <= batch[1][:, None]}

    callback = ReportCallback(tmp_path / "run", task="multilabel", report=False)
    trainer(tmp_path, callback).fit(Module(step), loader(16), loader(21))
    figures = evaluate(tmp_path / "run").summary()
    assert figures["n"] == 21
    assert read_run(tmp_path / "run").history["val_macro_f1"][-1] == pytest.approx(figures["macro_f1"])


def test_tokens_are_rows(tmp_path):
    def step(module, scores, batch):
        target = torch.stack([batch[1], batch[1], batch[1] * 0 - 100], 1)
        return {"predicted": scores[:, None].expand(-1, 3, -1), "target": target}

    trainer(tmp_path).test(Module(step), loader(9), verbose=False)
    assert len(read_run(tmp_path / "run").rows) == 18


def test_two_ranks_count_each_row_once(tmp_path):
    (tmp_path / "script.py").write_text(TWO_RANKS)
    done = subprocess.run(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        env=os.environ | LOOPBACK,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0 and "evalkit cannot" not in done.stderr, done.stderr
    run = read_run(tmp_path / "run")
    found = {rows.split: sorted(rows.metadata["lux"].to_pylist()) for rows in (run.rows, *run.others)}
    assert found == {"test": list(range(7)), "val": list(range(5)), "val_1": [0]}
    assert run.complete and (tmp_path / "run" / "report" / "report.html").exists()
    assert (run.history["epoch"].tolist(), run.history["val_accuracy"].tolist()) == (
        [0.5, 1, 1.5, 2],
        [0.8] * 4,
    )
