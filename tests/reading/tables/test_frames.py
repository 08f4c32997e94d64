"""Tables as pandas, polars, Spark and Hugging Face datasets hold and write them."""

import csv
import io

import pandas as pd
import pytest

from evalkit import evaluate


def wrong_ids(evaluation):
    text = evaluation.files()["errors.csv"].removeprefix("\ufeff")
    return [row["id"] for row in csv.DictReader(io.StringIO(text))]


@pytest.mark.parametrize(
    ("index", "columns", "expected"),
    [
        ([3, 2, 1, 0], {}, "1"),
        ([10, 20, 30, 40], {"patient_id": [7, 7, 8, 8]}, "30"),
        ([10, 20, 30, 40], {"id": list("wxyz")}, "y"),
        ([10, 20, 30, 40], {"order_id": list("wxyz")}, "y"),
        ([0, 1, 0, 1], {}, "2"),
    ],
)
def test_an_index_names_the_rows_where_nothing_else_does(index, columns, expected):
    frame = pd.DataFrame({"y_true": [0, 1, 0, 1], "y_pred": [0, 1, 1, 1]} | columns, index=index)
    assert wrong_ids(evaluate(frame)) == [expected]


def test_the_index_of_a_series_names_the_rows():
    target = pd.Series(["a", "b", "a"], index=[71, 5, 33])
    assert wrong_ids(evaluate(target=target, predicted=["a", "a", "a"])) == ["5"]
