"""Reading the order of classes, and their hierarchy."""

import json

import pandas as pd
import pyarrow as pa
import pytest
from read_helpers import pairs, read, write

from evalkit.errors import InputError
from evalkit.reading.hierarchy import read_hierarchy

LEVELS = ["low", "mid", "high", "extreme"]


@pytest.mark.parametrize("form", ["frame", "arrays", "arrow", "parquet", "truth"])
def test_an_ordered_categorical_gives_the_order(tmp_path, form):
    label = pd.Categorical(["high", "low", "mid"], LEVELS, ordered=True)
    frame = pd.DataFrame({"label": label, "pred": ["mid", "low", "high"]})
    frame.to_parquet(tmp_path / "p.parquet")
    frame[["label"]].to_parquet(tmp_path / "t.parquet")
    run = {
        "frame": lambda: read(frame),
        "arrays": lambda: read({"target": label, "predicted": frame["pred"]}),
        "arrow": lambda: read(pa.table(frame)),
        "parquet": lambda: read(tmp_path / "p.parquet"),
        "truth": lambda: read(frame[["pred"]], truth=tmp_path / "t.parquet"),
    }[form]()
    assert (run.classes, run.grades) == (tuple(LEVELS), (0, 1, 2, 3))
    assert pairs(run) == "high>mid low>low mid>high"
    assert read(frame, ordinal=False).grades is None


@pytest.mark.parametrize(
    ("text", "options", "grades"),
    [
        ("0,1 / 4,4 / 1,0", {}, {"0": 0, "1": 1, "4": 4}),
        ("1,1.5 / 1.5,1.5 / 10,2", {}, {"1": 1, "1.5": 1.5, "2": 2, "10": 10}),
        ("low,high / high,high", {"classes": "low,mid,high"}, {"low": 0, "mid": 1, "high": 2}),
    ],
)
def test_grades(tmp_path, text, options, grades):
    run = read(write(tmp_path / "p.csv", "label,pred / " + text), ordinal=True, **options)
    assert list(zip(run.classes, run.grades, strict=True)) == list(grades.items())


def test_the_alphabet_is_no_order(tmp_path):
    with pytest.raises(InputError, match="lowest to the highest with --classes"):
        read(write(tmp_path / "p.csv", "label,pred / low,high / high,mid"), ordinal=True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("h.json", json.dumps({"life": {"pet": ["cat", "dog"], "tree": ["oak", "elm"]}})),
        ("h.json", json.dumps({"pet": ["cat", "dog"], "tree": ["oak"], "life": ["pet", "tree"]})),
        ("h.json", json.dumps({"cat": "pet", "dog": "pet", "oak": "tree", "pet": "life", "tree": "life"})),
        ("h.csv", "cat,pet / dog,pet / oak,tree / pet,life / tree,life / life,"),
        ("h.csv", "\ufeffClass;Parent;Grandparent\r / cat; pet;life\r / dog;pet;life\r / oak;tree;life\r / "),
        (
            "h.csv",
            "id,class,parent,grandparent,note / 1,cat,pet,life,x / 2,dog,pet,life,y / 3,oak,tree,life,y",
        ),
        ("h.tsv", "superclass\tclass / pet\tcat / pet\tdog / tree\toak / life\tpet / life\ttree"),
    ],
)
def test_forms_of_a_hierarchy(tmp_path, name, text):
    found = read_hierarchy(write(tmp_path / name, text), ["oak", "cat", "dog"])
    assert found.paths == (("life", "tree"), ("life", "pet"), ("life", "pet"))


def test_a_class_may_bear_its_parents_name():
    assert read_hierarchy({"dog": ["dog", "puppy"]}, ["dog", "puppy"]).paths == (("dog",), ("dog",))


@pytest.mark.parametrize(
    ("tree", "cause"),
    [
        ({"a": ["cat", "b"], "b": ["dog", "a"]}, "cycle: 'a' is under 'b' is under 'a'"),
        ({"a": ["cat"], "b": ["cat", "dog"]}, "'cat' has two parents, 'a' and 'b'"),
        ({"a": ["cat"]}, "no parent for 1 class: 'dog'"),
        ({}, "empty"),
    ],
)
def test_faulty_hierarchies(tree, cause):
    with pytest.raises(InputError, match=cause):
        read({"target": ["cat", "dog"], "predicted": ["cat", "cat"]}, hierarchy=tree)
