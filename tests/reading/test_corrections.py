"""Corrections apply only to the rows that they were made for."""

import numpy as np
import pandas as pd
import pytest
from pages import Page

from evalkit import InputError, RunWriter, compare, evaluate
from evalkit.runs.masking import masked


def predictions(n, classes="abcde", seed=0):
    """A table whose first ten rows, and no others, are mistakes."""
    target = np.random.default_rng(seed).integers(0, len(classes), n)
    predicted = (target + (np.arange(n) < 10)) % len(classes)
    names = np.array(list(classes))
    return pd.DataFrame({"target": names[target], "predicted": names[predicted]})


def download(evaluation, path):
    """The page's download once every prediction is accepted."""
    results = evaluation.results
    examples = [results.gallery.examples[row] for row in results.gallery.mistakes]
    rows = [(example.id, results.classes[example.predicted], results.made_for) for example in examples]
    pd.DataFrame(rows, columns=["id", "label", "made_for"]).to_csv(path, index=False)
    return path


def accuracy(source, **options):
    return evaluate(source, depth="metrics", **options).results.metrics["accuracy"].value


@pytest.mark.parametrize(("n", "classes", "split"), [(200, "abcde", "val"), (40, "yx", "holdout")])
def test_corrections_for_another_split_are_refused_with_that_split(tmp_path, n, classes, split):
    with RunWriter(tmp_path / "run", classes=list(classes)) as run:
        for seed, name in enumerate([split, "test"]):
            rows = predictions(n, classes, seed)
            run.log(list(rows.predicted), list(rows.target), split=name)
    file = download(evaluate(tmp_path / "run", split=split), tmp_path / "c.csv")
    with pytest.raises(InputError, match=f"made for {n} rows of {split}") as refusal:
        accuracy(tmp_path / "run", split="test", corrections=file)
    assert accuracy(tmp_path / "run", corrections=file, **refusal.value.advice[0].options) == 1


def test_splits_with_the_same_ids_and_labels_are_told_apart(tmp_path):
    rows = predictions(30).assign(id=range(30))
    file = download(evaluate(rows.assign(split="val")), tmp_path / "c.csv")
    with pytest.raises(InputError, match="30 rows of val"):
        accuracy(rows.assign(split="test"), corrections=file)
    assert accuracy(rows, corrections=file) == 1


@pytest.mark.parametrize("by_class", [False, True])
def test_rows_without_ids_must_keep_their_order(tmp_path, by_class):
    rows = predictions(120)
    shuffled = rows.sample(frac=1, random_state=0, ignore_index=True)
    if by_class:
        rows, shuffled = (table.sort_values("target", ignore_index=True) for table in (rows, shuffled))
    file = download(evaluate(rows), tmp_path / "c.csv")
    assert accuracy(rows, corrections=file) == 1
    with pytest.raises(InputError, match="delete its made_for column"):
        accuracy(shuffled, corrections=file)


@pytest.mark.parametrize(("n", "spelling"), [(50, "{}"), (3000, "scan-{}")])
def test_corrections_with_ids_fit_another_model_in_another_order(tmp_path, n, spelling):
    rows = predictions(n).assign(id=[spelling.format(i + 100) for i in range(n)])
    file = download(evaluate(rows), tmp_path / "c.csv")
    other = rows.assign(predicted=rows.target).sample(frac=1, random_state=1, ignore_index=True)
    assert accuracy(other, classes=list("edcba"), corrections=file) == pytest.approx(1 - 10 / n)


def test_without_its_made_for_column_a_file_applies_to_other_rows(tmp_path):
    rows = predictions(50).assign(id=range(100, 150))
    file = download(evaluate(rows), tmp_path / "c.csv")
    with pytest.raises(InputError, match=r"50 rows .* 40 rows"):
        accuracy(rows[:40], corrections=file)
    pd.read_csv(file).drop(columns="made_for").to_csv(file, index=False)
    assert accuracy(rows[:40], corrections=file) == 1


@pytest.mark.parametrize("classes", [["01", "02", "03"], ["true", "false"], ["1", "2", "3"]])
@pytest.mark.parametrize("name", ["saved.csv", "saved.xlsx"])
def test_a_download_survives_a_spreadsheet(tmp_path, classes, name):
    rows = predictions(40, classes).assign(id=[f"{i:04}" for i in range(40)])
    sheet = pd.read_csv(download(evaluate(rows), tmp_path / "c.csv"))  # 0007 is now 7, and true is True
    sheet = sheet.sort_values("label").assign(note="checked")
    sheet.loc[sheet.index[0], "made_for"] = None  # as in a line added by hand
    if name.endswith(".csv"):
        sheet.to_csv(tmp_path / name, index=False, sep=";", lineterminator="\r\n")
    else:
        sheet.to_excel(tmp_path / name, index=False)
    assert accuracy(rows, corrections=tmp_path / name) == 1


def test_an_address_matches_masked_or_not_and_stays_out_of_the_pages_corrections(tmp_path):
    names = ["ann@example.org", "bo@example.org", "cy@example.org"]
    (tmp_path / "c.csv").write_text(f"id,label\n{names[0]},b\n{masked(names[1])},a\n")
    run = {"ids": names, "target": list("aba"), "predicted": list("baa")}
    evaluation = evaluate(**run, corrections=tmp_path / "c.csv")
    assert evaluation.results.metrics["accuracy"].value == 1
    assert Page(evaluation.to_html()).data["applied"] == [
        [masked(names[0]), "b", "a"],
        [masked(names[1]), "a", "b"],
    ]


@pytest.mark.parametrize("text", ["id,label,drop\n0,,yes\n3,a,TRUE\n", "id,Drop\n0,1\n3,1\n"])
def test_a_dropped_row_leaves_the_figures_for_the_ledger(tmp_path, text):
    (tmp_path / "c.csv").write_text(text)
    rows = predictions(50)
    evaluation = evaluate(rows, corrections=tmp_path / "c.csv")
    assert evaluation.results.metrics["accuracy"].value == pytest.approx(40 / 48)
    assert evaluation.to_dict()["rows"] == {
        "read": 50,
        "scored": 48,
        "set_aside": [{"count": 2, "reason": "dropped in review"}],
    }
    assert sorted(evaluation.rows(wrong=True)["id"]) == [1, 2, 4, 5, 6, 7, 8, 9]
    rows = rows.assign(id=range(50))
    other = rows.assign(predicted=rows.target)[::-1]
    found = compare(rows, other, corrections=tmp_path / "c.csv").results
    assert (found.n, found.comparisons[0].fixed) == (48, 8)


@pytest.mark.parametrize(
    ("text", "cause"), [("id,label,drop\n0,a,maybe\n", "holds maybe"), ("id,drop\n0,y\n1,y", "every row")]
)
def test_a_drop_that_cannot_be_meant_is_refused(tmp_path, text, cause):
    (tmp_path / "c.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        evaluate(target=["a", "b"], predicted=["a", "a"], corrections=tmp_path / "c.csv")
