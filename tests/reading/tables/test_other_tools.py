"""Files as pipelines, fastText, OpenML and people's scripts write them."""

import json

import numpy as np
import pandas as pd
import pytest
from read_helpers import pairs, read, scores, write

from evalkit.errors import InputError
from evalkit.reading.tables import formats


def answers(*rows):
    return [[{"label": label, "score": score} for label, score in row.items()] for row in rows]


SAVERS = {
    "p.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "p.csv": lambda frame, path: frame.to_csv(path, index=False),
    "p.parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.mark.parametrize("file", SAVERS)
@pytest.mark.parametrize("column", ["predictions", "output", "scores"])
def test_a_pipelines_scores_for_every_class(tmp_path, file, column):
    outputs = answers({"oak": 0.75, "elm": 0.25}, {"elm": 0.5625, "oak": 0.4375})
    SAVERS[file](pd.DataFrame({"label": ["oak", "oak"], column: outputs}), tmp_path / file)
    run = read(tmp_path / file)
    assert pairs(run) == "oak>oak oak>elm"
    assert scores(run.rows).tolist() == [[0.25, 0.75], [0.5625, 0.4375]]


@pytest.mark.parametrize("file", SAVERS)
@pytest.mark.parametrize("column", ["pred", "scores"])
def test_a_pipelines_best_few_classes(tmp_path, file, column):
    outputs = answers({"b": 0.25, "a": 0.5}, {"c": 0.75}, {"c": 0.5, "b": 0.25})
    SAVERS[file](pd.DataFrame({column: outputs, "gold": ["a", "c", "b"]}), tmp_path / file)
    run = read(tmp_path / file)
    assert pairs(run) == "a>a c>c b>c" and run.rows.confidence.tolist() == [0.5, 0.75, 0.5]


def test_a_pipelines_bare_output(tmp_path):
    (tmp_path / "p.json").write_text(json.dumps(answers({"a": 0.75, "b": 0.25}, {"b": 1.0, "a": 0.0})))
    run = read(tmp_path / "p.json", truth=write(tmp_path / "truth.txt", "a / a"))
    assert pairs(run) == "a>a a>b" and scores(run.rows).tolist() == [[0.75, 0.25], [0, 1]]


@pytest.mark.parametrize("truth", ["@a / @b / @c", "@a so good / @b 1 of 2, at best / @c 0.5"])
@pytest.mark.parametrize(
    "predictions",
    ["@a / @b / @b", "@a 1.00001 / @b 0.5 / @b 0.75", "@a 1.00001 @b 1e-05 / @b 0.5 @c 0.3 / @b 0.75 @a 0.2"],
)
def test_fasttext(tmp_path, truth, predictions):
    files = [
        write(tmp_path / f"{i}.txt", text.replace("@", "__label__"))
        for i, text in enumerate((predictions, truth))
    ]
    run = read(files[0], truth=files[1])
    assert pairs(run).replace("__label__", "") == "a>a b>b c>b"
    if "0.5" in predictions:
        assert run.rows.confidence.tolist() == [1, 0.5, 0.75]


def test_arff(tmp_path):
    header = (
        "% A run / @RELATION demo / @attribute row_id NUMERIC / @attribute 'the site' STRING / "
        "@attribute prediction {no, 'yes, sir'} / @attribute correct {no, 'yes, sir'} /  / @DATA / "
    )
    run = read(write(tmp_path / "p.arff", header + "4,x,no,no / % more / 2,?,'yes, sir',no"))
    assert pairs(run) == "no>no no>yes, sir" and run.rows.metadata["the site"].to_pylist() == ["x", None]
    with pytest.raises(InputError, match="4 values in data row 2"):
        read(write(tmp_path / "p.arff", header + "4,x,no,no / 2,y,no"))


def test_scores_for_each_token(tmp_path):
    labels = np.array([[0, 1, -100, -100], [2, 1, 0, -100]])
    logits = 3 * np.eye(3)[[[0, 1, 0, 0], [2, 0, 0, 1]]]
    np.savez(tmp_path / "p.npz", predictions=logits, label_ids=labels, lang=["de", "fr"])
    run = read(tmp_path / "p.npz")
    assert pairs(run) == "0>0 1>1 2>2 1>0 0>0"
    assert run.rows.metadata["lang"].to_pylist() == ["de", "de", "fr", "fr", "fr"]
    assert pairs(read({"target": labels[:, :2], "logits": logits[:, :2], "id": [5, 6]})) == "0>0 1>1 2>2 1>0"


@pytest.mark.parametrize("shape", [(2, 3, 3), (2, 5, 3)])
def test_tokens_whose_class_axis_is_not_plainly_the_last(shape):
    with pytest.raises(InputError, match="last axis"):
        read({"target": np.array([[0, 1, 2], [2, 1, 0]]), "logits": np.zeros(shape)})


ROWS = "n,pred,actual,ok / 0,a,a,True / 1,a,b,False"


@pytest.mark.parametrize(
    "footer",
    [
        '"" / Summary:,Accuracy: 0.50',
        "Summary:,Accuracy: 0.50,,",
        "Accuracy,0.5",
        "Accuracy: 50%",
        " / Source: our survey / Exported on Monday",
    ],
)
def test_footers_are_left_out_with_a_note(tmp_path, footer):
    run = read(write(tmp_path / "p.csv", f"{ROWS} / {footer}"))
    assert pairs(run) == "a>a b>a" and any("Left out" in note for note in run.notes)


@pytest.mark.parametrize("ending", ["2,a", " / 2,a", "Note: fine", "Accuracy,0.5 / 2,a,a,True"])
def test_a_short_line_that_may_be_data_is_an_error(tmp_path, ending):
    with pytest.raises(InputError, match="cells where the table has 4"):
        read(write(tmp_path / "p.csv", f"{ROWS} / {ending}"))


@pytest.mark.parametrize("name", ["Max", "count"])
def test_a_last_row_named_like_a_total_is_data(tmp_path, name):
    run = read(write(tmp_path / "p.csv", f"name,label,pred / Rex,0,0 / Fido,1,1 / {name},1,0"))
    assert pairs(run) == "0>0 1>1 1>0"


def test_the_decimal_mark_may_show_only_far_down_the_file(tmp_path):
    rows = ["1.250;1.500;7"] * 300 + ["1.250;1.500;7,5"] * 300
    run = read(write(tmp_path / "p.csv", " / ".join(["y_true;y_pred;size", *rows])), task="regression")
    assert set(run.rows.target) == {1250}


def test_a_file_that_does_not_fit_in_memory_is_refused(tmp_path, monkeypatch):
    def run_out(*args, **options):
        raise MemoryError

    monkeypatch.setattr(formats, "read_delimited", run_out)
    with pytest.raises(InputError, match=r"p.csv.*memory.*Parquet"):
        read(write(tmp_path / "p.csv", ROWS))


def test_advice_on_encodings_and_headers_can_be_followed(tmp_path):
    (tmp_path / "p.csv").write_bytes("label,pred\né,é\nà,é\n".encode("cp1252"))
    with pytest.raises(InputError) as refusal:
        read(tmp_path / "p.csv")
    assert pairs(read(tmp_path / "p.csv", **refusal.value.advice[0].options)) == "é>é à>é"
    files = write(tmp_path / "p.txt", "a / a"), write(tmp_path / "truth.csv", "kind / a / b")
    with pytest.raises(InputError) as refusal:
        read(files[0], truth=files[1])
    assert pairs(read(files[0], truth=files[1], **refusal.value.advice[0].options)) == "a>a b>a"


@pytest.mark.parametrize(
    ("about", "message"),
    [('{"a":' * 500 + "1" + "}" * 500, "nesting"), ('{"threshold": 1' + "0" * 400 + "}", "finite number")],
    ids=["deep", "huge"],
)
def test_run_facts_beyond_any_use_are_refused(tmp_path, about, message):
    write(tmp_path / "predictions.csv", ROWS)
    write(tmp_path / "run.json", about)
    with pytest.raises(InputError, match=message):
        read(tmp_path)
