"""The Hugging Face callback and `compute_metrics`, under the real library."""

import itertools
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from evalkit import evaluate
from evalkit.reading.read import read_run

transformers = pytest.importorskip("transformers")
datasets = pytest.importorskip("datasets")
huggingface = pytest.importorskip("evalkit.integrations.huggingface")
ReportCallback, compute_metrics = huggingface.ReportCallback, huggingface.compute_metrics

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "film", "so"]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
SIZES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}

TWO_RANKS = """
import torch
from transformers import Trainer, TrainingArguments
from evalkit.integrations.huggingface import ReportCallback, compute_metrics

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.ones(1))
    def forward(self, x, labels):
        return {"loss": self.unused.sum(), "logits": x}

def rows(n):  # only the first row is wrong, and it is the one that pads
    return [{"x": torch.tensor([1.0 + i, 2.0 * (i == 0)]), "labels": 0} for i in range(n)]

args = TrainingArguments(
    "out", use_cpu=True, ddp_backend="gloo", num_train_epochs=2, eval_strategy="epoch", save_strategy="no",
    per_device_eval_batch_size=2, disable_tqdm=True,
)
trainer = Trainer(
    Model(), args, train_dataset=rows(8), eval_dataset=rows(5), compute_metrics=compute_metrics,
    callbacks=[ReportCallback("run", 2)],
)
assert args.world_size == 2
trainer.train()
trainer.predict(rows(7))
torch.distributed.destroy_process_group()
"""


def reviews(n):
    random = np.random.default_rng(n)
    labels = random.integers(2, size=n).tolist()
    tokens = [[2, 6 - label, *random.integers(7, 9, 6).tolist(), 3] for label in labels]
    return datasets.Dataset.from_dict({"input_ids": tokens, "label": labels})


def trainer(path, val, *, config=None, callback=None, metrics=None, callbacks=(), **arguments):
    transformers.set_seed(0)
    config = config or {"id2label": {0: "negative", 1: "positive"}}
    model = transformers.BertForSequenceClassification(
        transformers.BertConfig(vocab_size=9, **SIZES, **config)
    )
    defaults = {"num_train_epochs": 2, "eval_strategy": "epoch", "save_strategy": "no", "logging_steps": 1}
    args = transformers.TrainingArguments(
        path / "out", use_cpu=True, disable_tqdm=True, learning_rate=0.03, **defaults | arguments
    )
    return transformers.Trainer(
        model,
        args,
        train_dataset=val if config.get("problem_type") else reviews(24),
        eval_dataset=val,
        processing_class=transformers.BertTokenizer(vocab={word: i for i, word in enumerate(WORDS)}),
        compute_metrics=metrics,
        callbacks=[callback or ReportCallback(path / "run", report=False), *callbacks],
    )


def assert_holds_the_models_scores(rows, training, dataset):
    training.remove_callback(ReportCallback)
    np.testing.assert_allclose(
        rows.scores.take(np.arange(len(rows))), np.vstack(training.predict(dataset).predictions)
    )


def test_one_line_gives_the_history_the_run_and_the_report(tmp_path):
    val = reviews(21)
    training = trainer(tmp_path, val, callback=ReportCallback(tmp_path / "run"), metrics=compute_metrics)
    training.train()
    run = read_run(tmp_path / "run")
    assert (run.rows.split, len(run.rows), run.classes, run.complete) == (
        "val",
        21,
        ("negative", "positive"),
        True,
    )
    assert [text.startswith("good") for text in run.rows.text.to_pylist()] == list(val["label"])
    logged = [entry for entry in training.state.log_history if "loss" in entry]
    assert run.history["train_loss"].tolist() == [entry["loss"] for entry in logged]
    figures = evaluate(tmp_path / "run").summary()
    for name in ("accuracy", "log_loss", "macro_roc_auc"):
        assert run.history[f"val_{name}"][-1] == pytest.approx(figures[name], abs=1e-6)

    training.predict(reviews(30))
    training.predict(reviews(12).remove_columns("label"))
    run = read_run(tmp_path / "run")
    assert {rows.split: len(rows) for rows in (run.rows, *run.others)} == {"test": 30, "val": 21}
    assert "30 rows" in (tmp_path / "run" / "report" / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    "arguments",
    [
        {"eval_strategy": "no"},
        {"eval_strategy": "steps", "eval_steps": 2, "eval_on_start": True, "eval_do_concat_batches": False},
        {"save_strategy": "epoch", "load_best_model_at_end": True, "metric_for_best_model": "rank"},
    ],
)
def test_the_rows_are_those_of_the_final_model(tmp_path, arguments):
    ranks = itertools.count(0, -1)  # so the first evaluation is the best
    training = trainer(
        tmp_path,
        reviews(21),
        metrics=(lambda _: {"rank": next(ranks)}) if "metric_for_best_model" in arguments else None,
        **arguments,
    )
    training.train()
    assert training.state.best_global_step in (None, 3)
    assert_holds_the_models_scores(read_run(tmp_path / "run").rows, training, reviews(21))


def test_several_sets_and_a_resumed_training(tmp_path):
    class Dying(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            if state.global_step == 5:
                raise RuntimeError("pre-empted")

    sets = {"near": reviews(21), "far": reviews(10)}
    first = trainer(tmp_path, sets, callbacks=[Dying()], save_strategy="epoch")
    with pytest.raises(RuntimeError, match="pre-empted"):
        first.train()
    assert not read_run(tmp_path / "run").complete
    trainer(tmp_path, sets).train(resume_from_checkpoint=True)
    run = read_run(tmp_path / "run")
    assert {rows.split: len(rows) for rows in (run.rows, *run.others)} == {"val": 21, "val_far": 10}
    assert run.complete and run.history["epoch"] == pytest.approx(np.arange(1, 7) / 3, abs=1e-6)


def test_a_regression(tmp_path):
    rows = reviews(16).map(lambda row: {"labels": row["label"] + 0.5}, remove_columns="label")
    trainer(tmp_path, rows, config={"num_labels": 1, "problem_type": "regression"}).train()
    run = read_run(tmp_path / "run")
    assert (run.task, run.rows.target.tolist()) == ("regression", list(rows["labels"]))


def test_multilabel(tmp_path):
    rows = reviews(16).map(lambda row: {"labels": [1.0, float(row["label"]), 0.0]}, remove_columns="label")
    config = {"num_labels": 3, "problem_type": "multi_label_classification"}
    trainer(tmp_path, rows, config=config, metrics=compute_metrics).train()
    history, figures = read_run(tmp_path / "run").history, evaluate(tmp_path / "run").summary()
    for name in ("micro_f1", "macro_f1", "hamming_loss", "macro_roc_auc"):
        assert history[f"val_{name}"][-1] == pytest.approx(figures[name])


def test_no_failure_of_ours_ends_the_training(tmp_path, caplog):
    training = trainer(tmp_path, reviews(9), callback=ReportCallback(tmp_path / "run", classes=5))
    training.train()  # here even a warning would be raised
    assert training.state.global_step == 6 and "5 classes" in caplog.text
    assert np.isnan(compute_metrics((np.full((2, 2), np.nan), np.array([0, 1])))["macro_f1"])


def test_compute_metrics_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    logits, labels = random.random((60, 2)), random.integers(2, size=60)  # as small as a new model's
    figures = compute_metrics(transformers.EvalPrediction((logits, "hidden states"), labels))
    assert figures["f1"] == pytest.approx(metrics.f1_score(labels, logits.argmax(1)))
    assert figures["log_loss"] == pytest.approx(metrics.log_loss(labels, softmax(logits, 1)))
    assert figures["roc_auc"] == pytest.approx(metrics.roc_auc_score(labels, logits[:, 1] - logits[:, 0]))
    assert compute_metrics((np.diff(logits), labels)) == pytest.approx(figures)
    assert compute_metrics((softmax(logits, 1), labels)) == pytest.approx(figures)

    tokens, tags = random.normal(size=(9, 7, 7)), random.choice([-100, *range(7)], (9, 7))
    expected = metrics.f1_score(tags[tags >= 0], tokens.argmax(2)[tags >= 0], average="macro")
    for predictions in (tokens, tokens.argmax(2)):
        assert compute_metrics((predictions, tags))["macro_f1"] == pytest.approx(expected)

    logits, flags = random.normal(size=(40, 4)), random.integers(2, size=(40, 4)).astype("float32")
    expected = metrics.f1_score(flags, logits > 0, average="micro")
    assert compute_metrics((logits, flags))["micro_f1"] == pytest.approx(expected)


def test_two_ranks_count_each_row_once(tmp_path):
    (tmp_path / "script.py").write_text(TWO_RANKS)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = f"-m torch.distributed.run --master-addr=127.0.0.1 --master-port={port} --nproc-per-node=2"
    done = subprocess.run(
        [sys.executable, *torchrun.split(), "script.py"],
        cwd=tmp_path,
        env=os.environ | LOOPBACK,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0 and "evalkit cannot" not in done.stderr, done.stderr
    run = read_run(tmp_path / "run")
    assert {rows.split: len(rows) for rows in (run.rows, *run.others)} == {"test": 7, "val": 5}
    assert (run.complete, run.history["val_accuracy"].tolist()) == (True, [0.8, 0.8])
