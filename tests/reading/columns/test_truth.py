"""Truth in a second file, ids, and corrections."""

import numpy as np
import pyarrow as pa
import pytest
from read_helpers import pairs, read, write

from evalkit.errors import InputError
from evalkit.reading.columns import ids
from evalkit.reading.corrections import read_corrections


def joined(folder, predictions, truth, suffix="csv", **options):
    truth = write(folder / f"t.{suffix}", truth)
    return read(write(folder / f"p.{suffix}", predictions), truth=truth, **options)


@pytest.mark.parametrize(
    ("predictions", "truth", "suffix", "wanted"),
    [
        (
            "PassengerId,Survived / 2,0 / 1,1",
            "PassengerId,Survived,Usage / 1,0,Public / 2,1,Private",
            "csv",
            "1>0 0>1",
        ),
        ("id,target / 2,.2 / 1,.9", "ID,target / 1,0 / 2,1", "csv", "1>0 0>1"),
        ("id,a,b / x,.2,.8 / y,.9,.1", "id,a,b / y,0,1 / x,1,0", "csv", "a>b b>a"),
        ("filename,label / b.jpg,x / a.jpg,y", "image,label / a.jpg,y / b.jpg,z", "csv", "z>x y>y"),
        ("path,pred / x/1.jpg,a / x/2.jpg,c", "image_id,label / 2,b / 1,a", "csv", "a>a b>c"),
        ("0" + " / a" * 10, "0" + " / b" * 9 + " / a", "csv", "b>a " * 9 + "a>a"),
        ("name,label / b,x / a,y", "name,label / a,y / b,z", "csv", "z>x y>y"),
        (",id,label / 0,b,x / 1,a,y", ",id,label / 0,a,y / 1,b,z", "csv", "z>x y>y"),
        ("split,id,pred / val,1,x / test,1,y", "split,id,label / test,1,x / val,1,y", "csv", "x>y"),
        ("id,label,prob_a,prob_b / 1,a,.4,.6", "id,label / 1,a", "csv", "a>b"),
        ("id,kind / 2,x / 1,y", "id,kind,site / 1,y,a / 2,z,b", "csv", "z>x y>y"),
        ("id,pred / 5,x / 6,y", "label / y / y", "csv", "y>x y>y"),
        ("1\tcat / 2\tdog", "2\tcat / 1\tcat", "txt", "cat>cat cat>dog"),
        ("0.2 0.8 / 0.9 0.1", "1 / 1", "txt", "1>1 1>0"),
        ("image / no crack / a, b", "image / crack / a, b", "txt", "image>image crack>no crack a, b>a, b"),
        ("a / b / c", "a /  / b", "txt", "a>a b>c"),
        ('{"a": "x", "b": "y"}', '{"b": "y", "a": "y"}', "json", "y>x y>y"),
    ],
)
def test_joins(tmp_path, predictions, truth, suffix, wanted):
    assert pairs(joined(tmp_path, predictions, truth, suffix)) == wanted


@pytest.mark.parametrize(
    ("predictions", "truth", "message"),
    [
        ("id,label / 0,a / 1,b", "id,label / 1,a / 2,b", "'0' have no label, and '2' have no prediction"),
        ("id,label / 1,a", "id,label / 1,a / 1,b", "t.csv: the ids '1' repeat"),
        ("id,label / 1,a / 1,b", "id,label / 1,a", "p.csv: the ids '1' repeat"),
        (
            "path,pred / x/a.jpg,a / x/b.jpg,b",
            "path,label / y/b.jpg,b / y/a.jpg,a",
            "do not hold the same ids",
        ),
        ("path,pred / x/a.jpg,a / y/a.jpg,b", "image_id,label / a,a", "do not hold the same ids"),
        ("label / a / b", "label / a", "has 2 rows and t.csv has 1"),
        ("species / oak / elm", "species / oak / oak", "could be a header or a label"),
        ("id,label / 1,a", "id,colour,shape / 1,a,b", "t.csv: .*--target"),
    ],
)
def test_joins_that_fail(tmp_path, predictions, truth, message):
    with pytest.raises(InputError, match=message):
        joined(tmp_path, predictions, truth)


def test_missing_and_extra_ids_are_named(tmp_path):
    run = joined(tmp_path, "id,label / 1,a / 2,a", "id,label / 1,a")
    assert run.notes == ("Left out 1 row without a label, of 2: ids '2'.",)
    run = joined(tmp_path, "id,label / 1,a", "id,label,site / 3,b,x / 1,a,y")
    assert run.notes[0].startswith("t.csv has 1 label without a prediction: ids '3'.")
    assert run.rows.metadata["site"].to_pylist() == ["y"]


def test_a_pair_of_npy_files(tmp_path):
    np.save(tmp_path / "predictions.npy", [[0.9, 0.1], [0.6, 0.4]])
    for labels in ([0, 1], [[0], [1]], np.eye(2)):
        np.save(tmp_path / "labels.npy", labels)
        assert pairs(read(tmp_path / "predictions.npy", truth=tmp_path / "labels.npy")) == "0>0 1>0"


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        (["/home/ann/data/1.wav", "/home/ann/data/2.wav"], ["1.wav", "2.wav"]),
        (["/srv/ann/cat/1.wav", "/srv/ann/dog/1.wav"], ["cat/1.wav", "dog/1.wav"]),
        ([r"C:\Users\ann\a\1.wav", r"C:\Users\ann\1.wav"], ["a/1.wav", "1.wav"]),
        (["cat/1.wav", "007"], ["cat/1.wav", "007"]),
        (["a", None], ["a", "row 1"]),
    ],
)
def test_ids_hold_no_absolute_paths(given, shown):
    run = read({"id": given, "target": [0, 1], "predicted": [0, 1], "origin": ["/home/ann/x.wav", "n/a"]})
    assert run.rows.names(np.arange(2)) == shown
    assert run.rows.metadata["origin"].to_pylist() == ["x.wav", "n/a"]


def test_ids_that_differ_only_in_the_user_stay_distinct():
    names = read({"id": ["/home/ann/1", "/home/bob/1"], "target": [0, 1], "predicted": [0, 1]}).rows.names(
        [0, 1]
    )
    assert len(set(names)) == 2
    assert not any(user in name for name in names for user in ("ann", "bob"))


def test_a_guessed_id_that_repeats_is_none(tmp_path):
    run = read(write(tmp_path / "p.csv", ",patient_id,label,pred / 0,5,a,a / 1,5,b,a / 0,6,b,b"))
    assert (run.rows.ids, list(run.rows.metadata)) == (None, ["patient_id"])


def test_repeats_are_found_as_by_a_dictionary():
    random = np.random.default_rng(0)
    for most in (5, 400, 10**9):
        values = [str(number) * (number % 90) for number in random.integers(0, most, 50).tolist()]
        wanted = [values.index(value) for value in values]
        found = ids.first_places(pa.chunked_array([values[:7], values[7:]]))
        assert (list(range(50)) if found is None else found.tolist()) == wanted


def test_corrections(tmp_path):
    run = read(
        {"id": ["=a", "007", "7"], "target": [0, 1, 0], "predicted": [0, 0, 0]},
        classes=["1", "-x"],
        labels="positions",
    )
    rows, labels, _ = read_corrections(
        write(tmp_path / "c.csv", "id,label / 7,'-x / '=a,1 / 007, / 7,-x"), run
    )
    assert (rows.tolist(), labels.tolist()) == ([0, 2], [0, 1])
    for text, message in [
        ("id,label / 9,1", "'9'"),
        ("id,label / 7,z", "'z'"),
        ("id,label / 7,1 / 7,-x", "two labels"),
        ("a,b / 7,1", "id and label"),
    ]:
        with pytest.raises(InputError, match=message):
            read_corrections(write(tmp_path / "c.csv", text), run)


def test_corrections_by_position_skip_rows_without_a_label(tmp_path):
    run = read({"target": ["a", None, "b"], "predicted": ["a", "a", "a"]})
    rows, labels, _ = read_corrections(write(tmp_path / "c.csv", "id,label / 2,a"), run)
    assert (rows.tolist(), labels.tolist()) == ([1], [0])


def test_two_files_that_start_with_0_are_asked_about(tmp_path):
    files = tmp_path, "0 / 1 / 0", "0 / 1 / 1"
    with pytest.raises(InputError, match="both start with 0"):
        joined(*files)
    assert len(joined(*files, target="0").rows) == 2
    assert len(joined(*files, target="column 1").rows) == 3
    assert len(joined(tmp_path, "0 / 1 / 0", "1 / 1 / 1").rows) == 3
    assert len(joined(*files, suffix="txt").rows) == 3
