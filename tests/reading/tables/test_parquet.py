"""Parquet parts, scores that stay on disk, and runs from RunWriter."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from read_helpers import pairs, read, scores, write

from evalkit import RunWriter
from evalkit.errors import InputError
from evalkit.reading.tables import parquet

VALUES = np.random.default_rng(0).normal(size=(900, 70)).astype(np.float32)
SHAPES = {
    "fixed": {"logits": pa.FixedSizeListArray.from_arrays(VALUES.ravel(), 70)},
    "list": {"logits": pa.array(list(VALUES))},
    "columns": {f"logit_{i}": VALUES[:, i] for i in range(70)},
}


def test_records_of_scores_are_spread(tmp_path):
    table = pa.table({"label": ["a", "b"], "probs": [{"b": 0.25, "a": 0.75}, {"b": 0.5, "a": 0.5}]})
    pq.write_table(table, tmp_path / "p.parquet")
    for run in map(read, (tmp_path / "p.parquet", table, table.to_pandas())):
        by_class = dict(zip(run.classes, scores(run.rows).T.tolist(), strict=True))
        assert by_class == {"a": [0.75, 0.5], "b": [0.25, 0.5]}


def test_spark_vectors_are_lists(tmp_path):
    def vectors(*rows):
        return [{"type": 1, "size": None, "indices": None, "values": row} for row in rows]

    columns = {
        "label": [0.0, 1.0],
        "features": vectors([1.0, 2.0, 3.0], [4.0]),
        "rawPrediction": vectors([2.0, -2.0], [0.0, 0.0]),
        "probability": vectors([0.75, 0.25], [0.5, 0.5]),
        "prediction": [0.0, 0.0],
    }
    pq.write_table(pa.table(columns), tmp_path / "p.parquet")
    run = read(tmp_path / "p.parquet")
    assert (pairs(run), scores(run.rows).tolist()) == ("0>0 1>0", [[0.75, 0.25], [0.5, 0.5]])


@pytest.fixture
def on_disk(monkeypatch):
    monkeypatch.setattr(parquet, "IN_MEMORY", 0)
    monkeypatch.setattr(parquet, "CELLS", 700)
    monkeypatch.setattr(parquet, "SIDE_BY_SIDE", 70 * 250)
    monkeypatch.setattr(parquet, "UNPACKED", 70 * 400 * 4)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("group", [150, 300, 900])
def test_large_scores_are_read_in_bounded_pieces_from_anywhere(tmp_path, monkeypatch, on_disk, shape, group):
    split = np.where(np.arange(900) % 3, "test", "val")
    pq.write_table(
        pa.table({"split": split, "target": np.arange(900) % 70, **SHAPES[shape]}),
        tmp_path / "p.parquet",
        group,
    )
    monkeypatch.chdir(tmp_path)
    run = read("p.parquet")
    sent = pickle.dumps(run.rows.scores.sources)
    monkeypatch.chdir(tmp_path.parent)
    pieces = [piece for source in pickle.loads(sent) for piece in source.pieces()]
    assert len(sent) < VALUES.nbytes / 10
    assert max(map(len, pieces)) <= 200
    assert np.concatenate(pieces).dtype == np.float32
    assert np.array_equal(np.concatenate(pieces), VALUES[split == "test"])
    assert np.array_equal(scores(run.validation), VALUES[split == "val"])


def test_a_file_that_is_cut_after_it_was_opened(tmp_path, on_disk):
    pq.write_table(pa.table({"target": np.arange(900) % 70, **SHAPES["fixed"]}), tmp_path / "p.parquet")
    run = read(tmp_path / "p.parquet")
    (tmp_path / "p.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match="cut short"):
        scores(run.rows)


def test_missing_scores_become_nan(tmp_path):
    pq.write_table(
        pa.table({"target": [0, 1, 1], "probs": [[0.5, 0.5], None, [None, 1.0]]}), tmp_path / "p.parquet"
    )
    assert np.isnan(scores(read(tmp_path / "p.parquet").rows)).tolist() == [[0, 0], [1, 1], [1, 0]]


def test_parts_come_in_counting_order(tmp_path):
    for i in (10, 2):
        pq.write_table(
            pa.table({"label": pa.array([i], f"int{16 if i > 2 else 64}"), "pred": [2]}),
            tmp_path / f"part-{i}.parquet",
        )
    (tmp_path / "_SUCCESS").touch()
    assert pairs(read(tmp_path)) == "2>2 10>2"


@pytest.mark.parametrize("pattern", ["split={}/0.parquet", "{}-00000.parquet", "predictions/{}.csv"])
def test_splits_that_only_the_paths_tell_are_not_pooled(tmp_path, pattern):
    for split, label in (("train", "a"), ("test", "b")):
        file = tmp_path / pattern.format(split)
        file.parent.mkdir(exist_ok=True)
        if file.suffix == ".csv":
            write(file, f"label,pred / {label},a")
        else:
            pq.write_table(pa.table({"label": [label], "pred": ["a"]}), file)
    run = read(tmp_path)
    assert (run.rows.split, pairs(run)) == ("test", "b>a")


def test_a_written_run_with_splits_that_log_different_things(tmp_path):
    images = np.arange(2, dtype=np.uint8)[:, None, None].repeat(8, 1).repeat(8, 2) * 255
    with RunWriter(tmp_path, classes=["1", "0"], score_kind="logits") as writer:
        writer.log(
            np.eye(2), [0, 0], ids=[5, 6], images=images, embeddings=np.eye(2), metadata={"label": ["x", "y"]}
        )
        writer.log([1], [1], split="val", metadata={"site": [3]})
        writer.log_reference([1, 1, 0])
    run = read(tmp_path)
    val = run.validation
    assert (pairs(run), run.score_kind, run.rows.predicted) == ("1>1 1>0", "logits", None)
    assert [image.getextrema() for image in run.rows.pictures.load([0, 1])] == [(0, 0), (255, 255)]
    assert (list(run.rows.metadata), list(val.metadata)) == (["label"], ["site"])
    assert (val.predicted.tolist(), val.scores, val.ids, val.pictures, val.embeddings) == ([1], *[None] * 4)
    assert run.references[0].target.tolist() == [1, 1, 0]
    assert pairs(read(tmp_path / "predictions")) == pairs(run)


def test_a_written_run_without_classes(tmp_path):
    with RunWriter(tmp_path) as writer:
        writer.log(["b", "c"], ["c", "c"])
        writer.log_reference(["c", "a"])
    run = read(tmp_path)
    assert (run.classes, pairs(run), run.references[0].target.tolist()) == (
        ("a", "b", "c"),
        "c>b c>c",
        [2, 0],
    )


def test_a_written_run_with_one_score(tmp_path):
    with RunWriter(tmp_path, classes=["ok", "defect"], threshold=0.3) as writer:
        writer.log([0.2, 0.4], ["ok", "ok"])
    run = read(tmp_path)
    assert (pairs(run), run.positive, run.threshold) == ("ok>ok ok>defect", 1, 0.3)


def log_ranks(folder, monkeypatch, batches):
    monkeypatch.setenv("WORLD_SIZE", str(len(batches)))
    writers = []
    for rank, (predicted, target, ids) in enumerate(batches):
        monkeypatch.setenv("RANK", str(rank))
        writers.append(RunWriter(folder, classes=2))
        writers[-1].log(predicted, target, ids=ids)
    for writer in writers:
        writer.close()


def test_sampler_padding_counts_once(tmp_path, monkeypatch):
    log_ranks(tmp_path, monkeypatch, [([1, 0, 0], [0, 0, 0], [0, 2, 4]), ([0, 0, 1], [0, 0, 0], [1, 3, 0])])
    run = read(tmp_path)
    assert pairs(run) == "0>1 0>0 0>0 0>0 0>0"
    (repeated,) = run.ledger.set_aside
    assert repeated.count == 1 and "the sampler repeated" in repeated.reason


def test_ranks_that_each_count_from_zero_are_not_padding(tmp_path, monkeypatch):
    log_ranks(tmp_path, monkeypatch, [([0, 0], [0, 0], [0, 1]), ([0, 0], [0, 1], [0, 1])])
    with pytest.raises(InputError, match="different labels"):
        read(tmp_path)
