import numpy as np
import pytest

from evalkit import InputError
from evalkit.reading.folder import open_folder


def opened(path, files):
    for name, content in ({"predictions.csv": ""} | files).items():
        if content is not None:
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return open_folder(path)


def test_predictions_alone_make_a_complete_run(tmp_path):
    folder = opened(tmp_path, {})
    assert folder.files == (tmp_path / "predictions.csv",)
    assert (folder.about, folder.card, folder.history, folder.notes) == ({}, {}, {}, ())
    assert folder.complete
    assert folder.ranks is None


@pytest.mark.parametrize("name", ["predictions", "predictions.parquet"])
def test_other_tools_parts_come_in_counting_order_without_their_markers(tmp_path, name):
    files = ["part.10.parquet", "part.2.parquet", "_SUCCESS", ".part.2.parquet.crc"]
    folder = opened(tmp_path, {"predictions.csv": None} | {f"{name}/{file}": "" for file in files})
    assert [file.name for file in folder.files] == ["part.2.parquet", "part.10.parquet"]


def test_card_values_stay_as_typed(tmp_path):
    card = "\ufeffname: 'run: 3'\ntags: [no, 007]\nlicense:\nsummary: 猫 → ł\n"
    assert opened(tmp_path, {"card.yaml": card}).card == {
        "name": "run: 3",
        "tags": ["no", "007"],
        "summary": "猫 → ł",
    }


def test_a_card_builds_no_objects(tmp_path):
    assert opened(tmp_path, {"card.yaml": "name: !!python/object/apply:int ['3']"}).card == {"name": ["3"]}


def test_history_as_other_tools_save_it(tmp_path):
    text = "\ufeff,Epoch, loss ,time\r\n0,0,0.5,12:00\r\n\r\n1,1,,12:01\r\n2,2\r\n"
    history = opened(tmp_path, {"history.csv": text}).history
    assert list(history) == ["epoch", "loss"]
    np.testing.assert_array_equal(history["epoch"], [0, 1, 2])
    np.testing.assert_array_equal(history["loss"], [0.5, np.nan, np.nan])
    assert opened(tmp_path, {"history.csv": "loss\n3\n2\n"}).history["epoch"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"run.json": '{"format_version": 3}', "predictions.csv": None}, "Upgrade evalkit"),
        ({"run.json": '{"format_version": "1"}'}, "whole number"),
        ({"run.json": '{"name": '}, "run.json is not valid JSON.*line 1"),
        ({"run.json": "[]"}, "one JSON object"),
        ({"run.json": "{}".encode("utf-16")}, "run.json is not UTF-8"),
        ({"card.yaml": "name: x\nsummary: a: b"}, "line 2"),
        ({"card.yaml": "- a"}, "key: text"),
        ({"history.csv": "epoch;loss\n1;0.5\n"}, "commas"),
        ({"history.csv": "epoch,loss\n1,0,5\n"}, "decimal points"),
        ({"predictions.csv": None}, "not a run"),
        ({"predictions.npz": ""}, "predictions.csv, predictions.npz"),
    ],
)
def test_faults_are_named(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        opened(tmp_path, files)
