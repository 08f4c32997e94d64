import gc
import io
import json
import weakref
from collections import Counter
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from evalkit import InputError, MetricLogger, RunWriter, evaluate
from evalkit.reading.folder import open_folder
from evalkit.reading.read import read_run
from evalkit.runs import layout
from evalkit.runs.images.pictures import from_parquet
from evalkit.writing import writer

NAMES = ["ant", "bee", "cow"]


def frame(run):
    return pd.read_parquet(run / "predictions")


def about(run):
    return json.loads((run / "run.json").read_text(encoding="utf-8"))


def pictures(run):
    found = from_parquet(open_folder(run).files, "image", run)
    return [None if image is None else np.asarray(image) for image in found.load(range(len(found)))]


def noise(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_pandas_and_duckdb_open_the_parts_as_they_are(tmp_path):
    logits = np.array([[2, 0, 0], [0, 0, 1]], np.float32)
    with RunWriter(tmp_path, NAMES, score_kind="logits") as run:
        for split in ("val", "test"):
            run.log(
                logits,
                ["ant", "bee"],
                split=split,
                ids=[7, 9],
                images=noise(2, 8, 8),
                metadata={"day": [1, 2]},
            )
    table = frame(tmp_path)
    assert list(table) == ["split", "target", "logits", "id", "image", "day"]
    assert table["target"].tolist() == [0, 1, 0, 1]
    assert np.array_equal(np.stack(table["logits"][:2]), logits)
    assert np.array_equal(Image.open(io.BytesIO(table["image"][1]["bytes"])), noise(2, 8, 8)[1])
    query = "select id, logits[3] from read_parquet(?) where split = 'val'"
    assert duckdb.execute(query, [str(tmp_path / "predictions" / "*.parquet")]).fetchall() == [(7, 0), (9, 1)]
    assert about(tmp_path) == {
        "format_version": 1,
        "classes": NAMES,
        "task": "classification",
        "score_kind": "logits",
    }


@pytest.mark.parametrize(
    ("settings", "batches", "classes", "target", "predicted"),
    [
        ({}, [(["b"], ["c"]), (["a"], ["a"])], "abc", [2, 0], [1, 0]),
        ({}, [([0.0, 2.0], [0, 1])], "012", [0, 1], [0, 2]),
        ({}, [([1, -1], [1, 1])], ["-1", "1"], [1, 1], [1, 0]),
        ({"classes": NAMES}, [("cow", "ant"), (1, "bee")], NAMES, [0, 1], [2, 1]),
        ({"classes": [1, 2, 3]}, [([2, 3], [2, 2])], "123", [1, 1], [1, 2]),
        ({"classes": [2, 0, 1]}, [([2, 0, 1], [0, 0, 1])], "201", [1, 1, 2], [0, 1, 2]),
        ({"classes": ["1", "10", "2"]}, [(["2", "10"], ["10", "10"])], ["1", "10", "2"], [1, 1], [2, 1]),
        ({"classes": ["NA", "007", "7"]}, [(["NA", "7"], ["NA", "007"])], ["NA", "007", "7"], [0, 1], [0, 2]),
        ({"threshold": 0.7}, [([[0.9], [0.6]], [1, 1]), (0.1, 0)], "01", [1, 1, 0], [1, 0, 0]),
        (
            {"score_kind": "logits"},
            [([0.2, 0.3], [1, 1]), ([-0.5, 3.0], [0, 0])],
            "01",
            [1, 1, 0, 0],
            [1, 1, 0, 1],
        ),
        (
            {"classes": ["ok", "bad"], "score_kind": "probs"},
            [([0.9, 0.2], ["bad", "bad"])],
            ["ok", "bad"],
            [1, 1],
            [1, 0],
        ),
        ({}, [([[0.5], [2.0]], [0.25, 2.0]), ([3.0], [4.0])], [], [0.25, 2, 4], [0.5, 2, 3]),
        ({"task": "regression"}, [([1, 0], [1, 1]), (2, 2)], [], [1, 1, 2], [1, 0, 2]),
    ],
)
def test_each_kind_of_outcome_reads_back(tmp_path, settings, batches, classes, target, predicted):
    with RunWriter(tmp_path, **settings) as run:
        for batch in batches:
            run.log(*batch)
    found = read_run(tmp_path)
    assert found.classes == tuple(classes)
    assert found.rows.target.tolist() == target
    assert found.rows.predicted.tolist() == predicted


def test_single_rows_one_hot_targets_and_empty_batches(tmp_path):
    with RunWriter(tmp_path) as run:
        run.log([0.1, 0.7, 0.2], 1, ids="a", images=noise(3, 5, 6), embeddings=[1, 2], metadata={"by": "me"})
        run.log(np.empty((0, 3)), [])
        run.log(
            [[0, 0, 1]],
            [[1, 0, 0]],
            ids=["b"],
            images=noise(1, 5, 6),
            embeddings=[[3, 4]],
            metadata=[{"by": None}],
        )
    table = pq.read_table(tmp_path / "predictions").to_pydict()
    assert (table["target"], table["id"], table["by"]) == ([1, 0], ["a", "b"], ["me", None])
    assert table["scores"] == [[0.1, 0.7, 0.2], [0, 0, 1]]
    assert [picture.shape for picture in pictures(tmp_path)] == [(5, 6, 3), (5, 6)]


def test_metadata_keeps_its_role_whatever_it_is_called(tmp_path):
    metadata = {"label": ["x", "y"], "path": ["north", "south"], "score": [0.3, 0.9], "weight": [60, 70]}
    with RunWriter(tmp_path, NAMES) as run:
        run.log([0, 1], [0, 2], metadata=metadata)
    rows = read_run(tmp_path).rows
    assert rows.target.tolist() == [0, 2]
    assert rows.confidence is None
    assert set(rows.metadata) == set(metadata)


GOOD = {"predicted": np.eye(3)[:2], "target": [0, 1], "ids": [0, 1], "metadata": {"a": [1, 2]}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"predicted": [[np.nan] * 3, [0, 1, 0]]}, "NaN scores in row 0"),
        ({"predicted": [[-np.inf, 0, 0], [0, np.inf, 0]]}, "infinite in row 1 "),
        ({"images": {"pixels": 1}}, "Expected pictures"),
        ({"predicted": np.eye(4)[:2]}, "3 classes"),
        ({"predicted": [0.2, 0.9]}, "threshold"),
        ({"predicted": [0, 1]}, "differ in having predicted, scores"),
        ({"predicted": np.zeros((2, 3, 4, 4)), "target": np.zeros((2, 4, 4), int)}, "one label a row"),
        ({"target": [1, 3]}, "start at 1"),
        ({"target": ["ant", "dog"]}, "'dog'"),
        ({"target": [[0.7, 0.3, 0], [0, 0.4, 0.6]]}, "mixup"),
        ({"target": [0]}, "shape"),
        ({"ids": [5]}, "in ids, got 1"),
        ({"ids": [5, None]}, "missing"),
        ({"ids": [0.5, 1.5]}, "integer or text"),
        ({"ids": ["a", "b"]}, "id holds text"),
        ({"ids": None}, "differ in having id"),
        ({"images": noise(3, 8, 8)}, "in images, got 3"),
        ({"images": noise(2, 64)}, "Reshape"),
        ({"images": noise(2, 3, 8, 3)}, "layout"),
        ({"images": ["a.png", "b.png"]}, "paths="),
        ({"paths": [1, 2]}, "file name"),
        ({"embeddings": np.zeros((3, 4))}, "in embeddings, got 3"),
        ({"metadata": {"a": [1, "x"]}}, "one kind"),
        ({"metadata": {"a": np.zeros((2, 2))}}, "one value a row"),
        ({"metadata": {"target": [1, 2]}}, "another name"),
        ({"metadata": {"sample_weight": [1, -2]}}, "-2.0 in row 1"),
        ({"weight": [np.inf, 1]}, "inf in row 0"),
        ({"weight": [1, None]}, "nan in row 1"),
        ({"weight": pd.array([1, None], "Float64")}, "nan in row 1"),
        ({"weight": [1, 2, 3]}, "one a row"),
        ({"weight": ["1", "2"]}, "numbers in weight"),
        ({"weight": 1, "metadata": {"sample_weight": 1}}, "given twice"),
        ({"text": "both"}, "2 rows in text, got 1"),
        ({"text": [[101, 7], [101, 9]]}, "Decode token ids"),
        ({"text": [1, 2]}, "string or None"),
        ({"metadata": [1, 2]}, "column names"),
        ({"split": ""}, "split"),
    ],
)
def test_a_bad_batch_leaves_no_trace(tmp_path, change, message):
    for name in ("clean", "tried"):
        with RunWriter(tmp_path / name, NAMES) as run:
            run.log(**GOOD)
            if name == "tried":
                with pytest.raises(InputError, match=message):
                    run.log(**GOOD | change)
            run.log(**GOOD | {"ids": [2, 3]})
    assert contents(tmp_path / "tried") == contents(tmp_path / "clean")


def test_a_bad_first_batch_settles_nothing(tmp_path):
    with RunWriter(tmp_path) as run:
        with pytest.raises(InputError, match="ids"):
            run.log([0.5], [0.25], ids=[1, 2])
        with pytest.raises(InputError, match="task='regression'"):
            run.log([0.5], [1.0])
        with pytest.raises(InputError, match="classes"):
            run.log(np.eye(2), ["a", "b"])
        run.log(np.eye(3), [0, 1, 2], embeddings=np.eye(3))
        with pytest.raises(InputError, match="2 values a row"):
            run.log(np.eye(3), [0, 1, 2], embeddings=np.ones((3, 2)))
    assert about(tmp_path)["task"] == "classification"


@pytest.mark.parametrize(
    "settings",
    [
        {"task": "ranking"},
        {"score_kind": "odds"},
        {"threshold": "high"},
        {"mean": 0.5},
        {"layout": "WHC"},
        {"task": "regression", "classes": 3},
    ],
)
def test_bad_settings_do_not_cost_the_run_that_was_to_be_overwritten(tmp_path, settings):
    with RunWriter(tmp_path) as run:
        run.log([0], [0])
    before = contents(tmp_path)
    with pytest.raises(InputError):
        RunWriter(tmp_path, overwrite=True, **settings)
    assert contents(tmp_path) == before


def test_reused_buffers_are_copied(tmp_path):
    given = {
        "predicted": np.eye(2, dtype=np.float32),
        "target": np.array([1, 1], np.int32),
        "ids": np.array([4, 5]),
    }
    given |= {"images": noise(2, 8, 8), "embeddings": np.ones((2, 1), np.float32)}
    day = np.array([1.5, 2.5])
    with RunWriter(tmp_path) as run:
        run.log(**given, metadata={"day": day})
        for buffer in (*given.values(), day):
            buffer[:] = 0
    row = pq.read_table(tmp_path / "predictions").drop_columns("image").to_pylist()[1]
    assert row == {"split": "test", "target": 1, "scores": [0, 1], "id": 5, "embedding": [1], "day": 2.5}
    assert np.array_equal(pictures(tmp_path), noise(2, 8, 8))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_tensors_are_copied_and_their_graphs_let_go(tmp_path, device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    scores = (torch.eye(2, device=device, requires_grad=True) * 2).bfloat16()
    alive = weakref.ref(scores)
    with RunWriter(tmp_path, mean=torch.tensor([0.5]), std=torch.tensor([0.5])) as run:
        run.log(scores, torch.arange(2, device=device), images=torch.ones(2, 1, 5, 5, device=device))
        run.log_epoch(epoch=1, loss=scores.sum())
        del scores
        gc.collect()
        assert alive() is None
    assert frame(tmp_path)["scores"][1].tolist() == [0, 2]
    assert pictures(tmp_path)[0].min() == 255


def test_types_widen_in_the_parts_already_written(tmp_path):
    with RunWriter(tmp_path) as run:
        run.log([0], [0], metadata={"age": [3], "town": [None]})
        run.flush()
        run.log([0], [0], metadata=pd.DataFrame({"age": [2.5], "town": ["Łódź"]}))
    assert frame(tmp_path)["age"].tolist() == [3, 2.5]
    assert frame(tmp_path)["town"][1] == "Łódź"
    assert open_folder(tmp_path).complete


@given(st.lists(st.integers(0, 9), min_size=1, max_size=6).filter(any), st.integers(1, 20_000))
def test_each_row_keeps_its_id_and_picture_under_any_batching(tmp_path_factory, sizes, flush_bytes):
    path = tmp_path_factory.mktemp("run")
    ids = np.random.default_rng(0).permutation(sum(sizes))
    images = noise(len(ids), 5, 6, 3)
    with pytest.MonkeyPatch.context() as patch, RunWriter(path, 3) as run:
        patch.setattr(writer, "FLUSH_BYTES", flush_bytes)
        for some in np.split(ids, np.cumsum(sizes)[:-1]):
            run.log(some % 3, some % 2, ids=some, images=images[some])
    table = frame(path)
    assert table["id"].tolist() == ids.tolist()
    assert table["predicted"].tolist() == (ids % 3).tolist()
    assert np.array_equal(pictures(path), images[ids])


def test_rows_do_not_pile_up_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "FLUSH_BYTES", 100_000)
    with RunWriter(tmp_path) as run:
        for logged in range(10, 201, 10):
            run.log([0] * 10, [0] * 10, images=noise(10, 32, 32, 3))
            on_disk = sum(pq.read_metadata(part).num_rows for part in tmp_path.glob("predictions/part-*"))
            assert logged - on_disk <= 2 * 40  # a part that is filling, and one on its way to the disk


@pytest.mark.parametrize(("mean", "std"), [(0.5, 0.25), ([0.5] * 3, [0.25] * 3), (127.5, 63.75)])
def test_normalisation_is_undone(tmp_path, mean, std):
    with RunWriter(tmp_path, mean=mean, std=std, layout="CHW") as run:
        run.log([0], [0], images=np.tile([-2, -0.996, 2], (1, 3, 2, 1)))
    assert pictures(tmp_path)[0][0, :, 1].tolist() == [0, 64, 255]


def test_floats_share_one_range_however_they_were_batched(tmp_path):
    with RunWriter(tmp_path) as run:
        run.log([0], [0], images=[[[0.0, 0.5, 1.0]]])
        run.log([0], [0], images=[[[-1.0, 0.0, 1.0]]])
        run.log([0], [0], images=[[[-2.0, 0.0, 2.0]]], split="val")
    shown = np.array(pictures(tmp_path), int)[:, 0]
    assert np.abs(shown - [[128, 159, 191], [64, 128, 191], [0, 128, 255]]).max() <= 1
    assert np.array_equal(read_run(tmp_path).rows.pictures.load([1])[0], shown[[1]])


def test_large_pictures_become_thumbnails_without_metadata(tmp_path):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x013B: "a photographer"})
    photo = io.BytesIO()
    Image.new("RGB", (400, 200), "red").save(photo, "JPEG", exif=exif, comment="a remark")
    images = [Image.open(photo), photo.getvalue(), np.zeros((3, 300, 150), np.uint8), b"junk", None]
    with RunWriter(tmp_path) as run:
        run.log([0] * 5, [0] * 5, images=images)
    found = pictures(tmp_path)
    assert [picture.shape for picture in found[:3]] == [(128, 64, 3)] * 3
    assert found[3:] == [None, None]
    assert not any(word in frame(tmp_path)["image"][0]["bytes"] for word in (b"photographer", b"remark"))


def test_paths_are_relative_to_the_run(tmp_path, monkeypatch):
    (tmp_path / "before" / "data").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "before")
    Image.new("L", (4, 4), 9).save("data/a.png")
    with RunWriter("runs/mine") as run:
        run.log([0, 0, 0], [0, 0, 0], paths=["data/a.png", Path("data/a.png").resolve(), "runs/mine/b.png"])
    monkeypatch.chdir(tmp_path)
    moved = (tmp_path / "before").rename(tmp_path / "after") / "runs" / "mine"
    assert [image["path"] for image in frame(moved)["image"]] == ["../../data/a.png"] * 2 + ["b.png"]
    assert pictures(moved)[1][0, 0] == 9


def test_a_split_logged_after_log_epoch_is_a_new_pass(tmp_path):
    with RunWriter(tmp_path, 3) as run:
        run.log([0], [0])
        for epoch in range(3):
            for row in range(2):
                run.log([epoch], [0], split="val", ids=[row])
            run.log_epoch(epoch=epoch, val_loss=1 / (epoch + 1))
    assert frame(tmp_path)[["split", "predicted"]].to_numpy().tolist() == [
        ["test", 0],
        ["val", 2],
        ["val", 2],
    ]
    assert pd.read_parquet(tmp_path / "earlier")["predicted"].tolist() == [0, 0, 1, 1]
    assert open_folder(tmp_path).notes == ("The val split was logged in 3 passes; only the last is used.",)


def test_history_merges_an_epochs_calls_and_refuses_a_repeat(tmp_path):
    with RunWriter(tmp_path) as run:
        run.log_epoch(epoch=1, train_loss=np.float32(0.5))
        run.log_epoch(epoch=1, val_loss=0.75, rate=None)
        run.log_epoch(train_loss=0.25)
        with pytest.raises(InputError, match="outside the loop"):
            run.log_epoch(epoch=2, train_loss=0.2)
        with pytest.raises(InputError, match="single numbers"):
            run.log_epoch(epoch=3, train_loss=[1, 2])
    assert (tmp_path / "history.csv").read_bytes() == b"epoch,train_loss,val_loss\n1,0.5,0.75\n2,0.25,\n"


def test_describe_merges_plain_values(tmp_path):
    with RunWriter(tmp_path, name="猫") as run:
        run.describe(seed=np.int64(3), settings={"rate": np.float32(0.5), "clip": np.nan})
        run.describe(settings={"sizes": (1, 2)})
        with pytest.raises(InputError, match="classes"):
            run.describe(classes=["a"])
    settings = {"rate": 0.5, "clip": None, "sizes": [1, 2]}
    assert about(tmp_path) == {"format_version": 1, "name": "猫", "seed": 3, "settings": settings}


@pytest.mark.parametrize("split", ["a/b", "../up", "_x", "猫", "a=b", "x-p0002-r0000"])
def test_a_splits_name_makes_no_stray_folder(tmp_path, split):
    with RunWriter(tmp_path) as run:
        run.log([0], [0], split=split)
    assert [file.parent for file in open_folder(tmp_path).files] == [tmp_path / "predictions"]
    assert frame(tmp_path)["split"].tolist() == [split]


def test_references_hold_labels_and_fingerprints(tmp_path):
    with RunWriter(tmp_path, NAMES) as run:
        run.log_reference(["cow", "ant"], ids=["a", "b"], images=noise(2, 8, 8))
        run.flush()
        run.log_reference(1, ids="c", images=noise(2, 8, 8)[0])
        run.log([0], [0])
    (reference,) = read_run(tmp_path).references
    assert (reference.split, reference.target.tolist()) == ("train", [2, 0, 1])
    assert reference.ids.to_pylist() == ["a", "b", "c"]
    assert (reference.hashes == reference.hashes[0]).all(1).tolist() == [True, False, True]


@pytest.mark.parametrize(("known", "logged"), [(["b", "c", "c"], ["c", "a"]), ([5, 7, 7], [7, -1])])
def test_references_without_classes_keep_their_labels(tmp_path, known, logged):
    with RunWriter(tmp_path) as run:
        run.log_reference(known)
        run.log(logged, logged)
    found = read_run(tmp_path)
    assert [found.classes[position] for position in found.references[0].target] == list(map(str, known))


def test_an_existing_run_is_refused_and_overwriting_keeps_the_users_files(tmp_path):
    with RunWriter(tmp_path, NAMES, name="old") as run:
        run.log_reference([0])
        for epoch in range(2):
            run.log([0], [0], split="val")
            run.log_epoch(epoch=epoch, loss=1)
    theirs = [
        "card.yaml",
        "report/model_card.md",
        "model/weights.npz",
        "predictions.csv",
        "references/paper.txt",
    ]
    for name in theirs:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("summary: mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="overwrite=True"):
        RunWriter(tmp_path)
    assert contents(tmp_path) == before
    with RunWriter(tmp_path, overwrite=True) as run:
        run.log([1], [1])
    after = contents(tmp_path)
    assert all(after.pop(name) == b"summary: mine" for name in theirs)
    assert sorted(after) == [
        "predictions/part-test-p0001-r0000-000000.parquet",
        "run.json",
        "status/rank-0000.json",
    ]
    assert "name" not in about(tmp_path)


def test_files_that_something_else_wrote_are_moved_aside_never_deleted(tmp_path):
    (tmp_path / "predictions.csv").write_text("target,predicted\n0,0\n")
    with pytest.raises(InputError, match="already holds a run"):
        RunWriter(tmp_path)
    run = RunWriter(tmp_path, overwrite=True)
    run.log([0], [0])
    with pytest.warns(UserWarning, match="predictions.csv"):
        run.flush()
    (tmp_path / "history.csv").write_text("from Keras")
    with run, pytest.warns(UserWarning, match="history.csv"):
        run.log_epoch(loss=1)
    assert (tmp_path / "replaced-1" / "predictions.csv").read_text() == "target,predicted\n0,0\n"
    assert (tmp_path / "replaced-2" / "history.csv").read_text() == "from Keras"


def test_a_closed_writer_takes_no_more(tmp_path):
    with RunWriter(tmp_path) as run:
        run.close()
    with pytest.raises(InputError, match="closed"):
        run.log([0], [0])
    with pytest.raises(InputError, match="holds no predictions"):
        open_folder(tmp_path)


SWAPPED = pd.DataFrame({"b": [0.9, 0.2, 0.7], "a": [0.1, 0.8, 0.3]})


@pytest.mark.parametrize(
    ("settings", "predicted", "target", "cells"),
    [
        ({"classes": [1, 0]}, [[0.9, 0.1], [0.9, 0.1]], np.eye(2), [(0, 0, 1), (1, 0, 1)]),
        ({"classes": [5, 7]}, [7, 7], np.eye(2), [(0, 1, 1), (1, 1, 1)]),
        ({"classes": ["a", "b"]}, SWAPPED, ["b", "a", "a"], [(0, 0, 1), (0, 1, 1), (1, 1, 1)]),
        ({"classes": ["a", "b"]}, [1, 0, 0], SWAPPED.round(), [(0, 0, 1), (1, 0, 1), (1, 1, 1)]),
        ({"classes": ["a", "a"], "threshold": 0.5}, [0.2, 0.8], [0, 1], [(0, 0, 1), (1, 1, 1)]),
        ({"threshold": 0}, [0.2, -3, np.inf, -np.inf], [1, 0, 1, 0], [(0, 0, 2), (1, 1, 2)]),
        ({"threshold": 0.3}, np.float16([0.3, 0.31]), [0, 1], [(0, 0, 1), (1, 1, 1)]),
        ({"classes": [" ", "a"]}, [0, 0], [" ", "a"], [(0, 0, 1), (1, 0, 1)]),
        ({}, ["", "a"], ["a", "a"], [(1, 0, 1), (1, 1, 1)]),
    ],
)
def test_a_run_counts_as_the_logger_does(tmp_path, settings, predicted, target, cells):
    m = MetricLogger(**settings)
    m.log(predicted, target)
    with RunWriter(tmp_path, **settings) as run:
        run.log(predicted, target)
    rows = read_run(tmp_path).rows
    best = rows.scores.take(np.arange(len(rows))).argmax(1) if rows.predicted is None else rows.predicted
    found = Counter(zip(rows.target.tolist(), best.tolist(), strict=True))
    assert sorted((*cell, count) for cell, count in found.items()) == m.cells() == cells


def test_one_hot_references_are_positions_too(tmp_path):
    with RunWriter(tmp_path, [1, 0]) as run:
        run.log_reference(np.eye(2)[[0, 0, 1]])
        run.log([1], [1])
    assert read_run(tmp_path).references[0].target.tolist() == [0, 0, 1]


def test_a_threshold_of_0_means_logits_though_they_lie_in_0_to_1(tmp_path):
    with RunWriter(tmp_path, threshold=0) as run:
        run.log([0.2, 0.3], [1, 0])
        with pytest.raises(InputError, match="positive"):
            run.describe(positive=0)
    assert read_run(tmp_path).score_kind == "logits"


@pytest.mark.parametrize("target", [[-7], ["dog"]])
def test_only_the_logger_suggests_ignore_index(tmp_path, target):
    with pytest.raises(InputError, match="ignore_index"):
        MetricLogger(NAMES).log([0], target)
    with RunWriter(tmp_path, NAMES) as run, pytest.raises(InputError) as caught:
        run.log([0], target)
    assert "ignore_index" not in str(caught.value)


def test_weights_and_texts_are_columns_of_a_version_1_run(tmp_path):
    weights = np.array([0.5, 0.0])
    with RunWriter(tmp_path, NAMES) as run:
        run.log([0, 1], [0, 2], weight=weights, text=("a wasp?", None))
        weights[:] = 9
        run.log([2, 2], [2, 2], weight=3, text=np.array(["猫", ""]))
        run.log(1, 1, metadata={"sample_weight": 2}, text="one row")
    assert pq.read_table(tmp_path / "predictions").select(["sample_weight", "text"]).to_pydict() == {
        "sample_weight": [0.5, 0, 3, 3, 2],
        "text": ["a wasp?", None, "猫", "", "one row"],
    }
    assert about(tmp_path)["format_version"] == 1


def test_a_declared_group_must_be_in_every_batch(tmp_path):
    with RunWriter(tmp_path, 2, group="patient") as run:
        for metadata in (None, {"Patient": 7}):
            with pytest.raises(InputError, match="group is 'patient'"):
                run.log([0], [0], metadata=metadata)
        with pytest.raises(InputError, match="cannot change group"):
            run.describe(group="site")
        run.log([0, 1], [0, 0], metadata={"patient": 7})
    assert (about(tmp_path)["format_version"], layout.declared_group(about(tmp_path))) == (2, "patient")
    assert len(frame(tmp_path)) == 2


@pytest.mark.parametrize("group", ["id", " ", ["a", "b"]])
def test_a_group_is_the_name_of_a_metadata_column(tmp_path, group):
    with pytest.raises(InputError, match="group must name"):
        RunWriter(tmp_path, group=group)


def test_a_fact_called_group_declares_nothing(tmp_path):
    with RunWriter(tmp_path, 2) as run:
        run.describe(group="ablations")
        run.log([0], [0])
    assert (about(tmp_path)["group"], layout.declared_group(about(tmp_path))) == ("ablations", None)


def test_a_group_in_the_references_and_the_test_split_is_a_leak(tmp_path):
    def findings(training_wards):
        with RunWriter(tmp_path, 2, group="ward", overwrite=True) as run:
            with pytest.raises(InputError, match="named 'path'"):
                run.log_reference([0], metadata={"path": "a"})
            run.log_reference([0, 1], metadata={"ward": training_wards})
            run.log([0, 1, 1, 0], [0, 1, 0, 0], metadata={"ward": ["a", "a", "b", "c"]})
        return [finding["code"] for finding in evaluate(tmp_path).to_dict()["findings"]]

    assert "leak" in findings(["a", "z"])
    assert "leak" not in findings(["y", "z"])
