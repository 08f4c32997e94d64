"""Paths among the columns: they find their pictures, and reach no output."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from read_helpers import read, write

from evalkit import evaluate

PATHS = [f"/home/alice/data/{i}.jpg" for i in range(4)]


@pytest.mark.parametrize(
    "columns",
    [
        {"id": [f"PosixPath({path!r})" for path in PATHS]},
        {"path": [f" {path}" for path in PATHS]},
        {"source": ["/home/alice", "C:\\Users\\alice\\", "('/home/alice/a',)", "b"]},
        {"label": PATHS, "pred": PATHS[:1] * 4},
        {"split": "/home/alice/test.csv"},
        {"/home/alice/model.pt": ["x", "y", "x", "y"]},
        {"text": ["one", PATHS[0], "two", "three"]},
    ],
)
def test_no_user_name_reaches_an_output(columns):
    frame = pd.DataFrame({"label": ["a", "b", "a", "b"], "pred": "a"} | columns)
    files = evaluate(frame, by=[name for name in columns if name == "source"]).files()
    assert [name for name, text in files.items() if "alice" in text] == []


def test_classes_that_only_look_like_paths_stay():
    names = ["/Arts/Music", "/m/09x0r"]
    assert list(read({"target": names, "predicted": names}).classes) == names


def test_ids_name_the_pictures_in_the_images_folder(tmp_path):
    Image.new("RGB", (3, 2)).save(tmp_path / "7.png")
    frame = pd.DataFrame({"image_id": [7], "label": "a", "pred": "a"})
    assert read(frame, images=tmp_path).rows.pictures.describe().startswith("3 × 2")
    assert "--images is not used" in read(frame.assign(image_id=8), images=tmp_path).notes[0]


@pytest.mark.parametrize(
    "rows",
    [
        "pred / train,0.png,b, / train,1.png,, / test,2.png,a,b",
        "p_a,p_b / train,0.png,b,, / test,2.png,a,.1,.9",
    ],
)
def test_training_rows_without_predictions_are_a_reference(tmp_path, rows):
    run = read(write(tmp_path / "p.csv", "split,path,label," + rows))
    (reference,) = run.references
    assert (reference.split, reference.target.tolist(), run.others) == ("train", [1], ())
    assert reference.pictures.names(np.array([0])) == reference.ids.to_pylist() == ["0.png"]
