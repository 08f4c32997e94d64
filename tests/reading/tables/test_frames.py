"""Tables as pandas, polars, Spark and Hugging Face datasets hold and write them."""

import csv
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from read_helpers import pairs, read, scores, write

from evalkit import InputError, evaluate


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


LABELS = {"label": ["a", "b", "b"], "pred": ["a", "b", "a"]}


def png(level):
    file = io.BytesIO()
    Image.new("L", (4, 4), level).save(file, "PNG")
    return file.getvalue()


def levels(run):
    return [image.getpixel((0, 0)) for image in run.rows.pictures.load(np.arange(len(run.rows)))]


@pytest.fixture(params=["in memory", "saved"])
def given(request, tmp_path):
    """Turns a table of any library into what `read` is given: itself, or the file that its library writes."""

    def source(table):
        if request.param == "in memory":
            return table
        path = tmp_path / "p.parquet"
        if isinstance(table, pa.Table):
            pq.write_table(table, path)
        else:
            (getattr(table, "to_parquet", None) or table.write_parquet)(path)
        return path

    return source


def test_polars_categories_and_pictures(given):
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame(LABELS | {"site": ["x", None, "y"], "image": [png(0), png(90), png(200)]})
    run = read(
        given(frame.cast({"label": pl.Enum(["b", "a"]), "pred": pl.Categorical, "site": pl.Categorical}))
    )
    assert pairs(run) == "a>a b>b b>a"
    assert run.rows.metadata["site"].to_pylist() == ["x", None, "y"]
    assert levels(run) == [0, 90, 200]


def test_series_of_other_libraries():
    pl = pytest.importorskip("polars")
    views = pd.arrays.ArrowExtensionArray(pa.array(LABELS["label"], pa.string_view()))
    for target in (pd.Series(views), pl.Series(LABELS["label"], dtype=pl.Categorical)):
        assert pairs(read({"target": target, "predicted": LABELS["pred"]})) == "a>a b>b b>a"


def test_arrow_views(given):
    pictures = pa.array([png(5), png(6)], pa.binary_view())
    names = pa.array(["5.png", "6.png"], pa.string_view())
    table = pa.table(
        {
            "label": [0, 0],
            "probs": pa.array([[0.75, 0.25], [0.0, 1.0]], pa.list_view(pa.float64())),
            "image": pa.StructArray.from_arrays([pictures, names], ["bytes", "path"]),
        }
    )
    run = read(given(table))
    assert (pairs(run), levels(run)) == ("0>0 0>1", [5, 6])


def test_bands_are_metadata_or_labels(tmp_path):
    bands = pd.cut([10, 45, 99], [0, 30, 60])
    frame = pd.DataFrame(LABELS | {"age": bands})
    frame.to_csv(tmp_path / "p.csv", index=False)
    for source in (frame, tmp_path / "p.csv"):
        assert read(source).rows.metadata["age"].to_pylist() == ["(0, 30]", "(30, 60]", None]
    left_closed = pd.cut([1, 7], [0, 5, 9], right=False)
    assert pairs(read(pd.DataFrame({"y_true": left_closed, "y_pred": left_closed[[0, 0]]}))) == (
        "[0, 5)>[0, 5) [5, 9)>[0, 5)"
    )


@pytest.mark.parametrize("periods", [["2024-01", None, "2024-02"], ["1999Q4", "2000Q1", None]])
def test_periods_keep_their_names(given, periods):
    frame = pd.DataFrame(LABELS | {"when": pd.PeriodIndex(periods, freq="Q" if "Q" in periods[0] else "M")})
    assert read(given(frame)).rows.metadata["when"].to_pylist() == periods


def test_periods_keep_their_names_where_pandas_is_not_loaded(tmp_path):
    pd.DataFrame(LABELS | {"when": pd.PeriodIndex(["2024-01"] * 3, freq="M")}).to_parquet(tmp_path / "p.pq")
    script = "from evalkit.reading.read import read_run; print(read_run('p.pq').rows.metadata['when'][0])"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "2024-01\n"


def test_times_in_an_unknown_zone_stay_in_utc(given):
    table = pa.table(LABELS | {"at": pa.array([0, 60_000, None], pa.timestamp("ms", "No/Such_Zone"))})
    times = read(given(table)).rows.metadata["at"].to_pylist()
    assert times == ["1970-01-01 00:00:00.000Z", "1970-01-01 00:01:00.000Z", None]


def test_sparse_spark_vectors_keep_their_places(given):
    vectors = [
        {"type": 0, "size": 3, "indices": [1, 2], "values": [0.25, 0.75]},
        {"type": 1, "size": None, "indices": None, "values": [0.5, 0.25, 0.25]},
        {"type": 0, "size": 3, "indices": [1], "values": [1.0]},
    ]
    words = [{"type": 0, "size": 1 << 28, "indices": [7], "values": [1.0]}] * 3
    run = read(given(pa.table({"label": [2, 0, 0], "probability": vectors, "features": words})))
    assert scores(run.rows).tolist() == [[0, 0.25, 0.75], [0.5, 0.25, 0.25], [0, 1, 0]]


def test_scores_in_a_map(given):
    rows = [[("b", 0.25), ("a", 0.75)], [("a", 0.0), ("b", 1.0)]]
    run = read(
        given(pa.table({"label": ["a", "a"], "probs": pa.array(rows, pa.map_(pa.string(), pa.float64()))}))
    )
    assert scores(run.rows).tolist() == [[0.75, 0.25], [0, 1]] and pairs(run) == "a>a a>b"


def save_dataset(path, names, **columns):
    """Saves the columns with Hugging Face's writer. `names` lists the classes of some of them."""
    datasets = pytest.importorskip("datasets")
    dataset = datasets.Dataset.from_dict(columns)
    for column, own in names.items():
        dataset = dataset.cast_column(column, datasets.ClassLabel(names=own))
    path.parent.mkdir(exist_ok=True)
    dataset.to_parquet(path)
    return path


ANIMALS = ["cow", "ant", "bee"]


@pytest.mark.parametrize(
    ("names", "outputs"),
    [
        ({}, {"pred": [0, 2, 2, 0]}),
        ({}, {"pred": ["cow", "bee", "bee", "cow"]}),
        ({}, {"logits": (3 * np.eye(3)[[0, 2, 2, 0]]).tolist()}),
        ({"pred": ANIMALS}, {"pred": [0, 2, 2, 0]}),
        ({"pred": ["bee", "cow"]}, {"pred": [1, 0, 0, 1]}),
    ],
)
def test_class_labels_name_the_classes(tmp_path, names, outputs):
    run = read(
        save_dataset(tmp_path / "p.parquet", {"label": ANIMALS} | names, label=[0, 1, 2, -1], **outputs)
    )
    assert pairs(run) == "cow>cow ant>bee bee>bee" and list(run.classes) == ANIMALS


def test_each_class_label_has_its_own_names(tmp_path):
    names = {"label": ANIMALS, "farm": ["north", "south"]}
    path = save_dataset(tmp_path / "p.parquet", names, label=[2, 1], farm=[1, 0], pred=[1, 1])
    assert read(path).rows.metadata["farm"].to_pylist() == ["south", "north"]
    assert pairs(read(path, target="farm")) == "south>south north>south"


def test_class_labels_in_a_folder_of_parts(tmp_path):
    for i in range(2):
        save_dataset(tmp_path / "data" / f"test-{i}.parquet", {"label": ANIMALS}, label=[i], pred=[1])
    assert pairs(read(tmp_path / "data")) == "cow>ant ant>ant"
    save_dataset(tmp_path / "data" / "test-2.parquet", {"label": sorted(ANIMALS)}, label=[0], pred=[0])
    with pytest.raises(InputError, match="numbers the classes of label differently"):
        read(tmp_path / "data")


@pytest.mark.parametrize("predictions", ["pred / 0 / 2", "pred / cow / bee"])
def test_class_labels_in_a_file_of_truth(tmp_path, predictions):
    truth = save_dataset(tmp_path / "truth.parquet", {"label": ANIMALS}, label=[0, 1])
    assert pairs(read(write(tmp_path / "p.csv", predictions), truth=truth)) == "cow>cow ant>bee"


def test_class_labels_in_an_arrow_table(tmp_path):
    path = save_dataset(tmp_path / "p.parquet", {"label": ANIMALS}, label=[0, 1], pred=[0, 2])
    assert pairs(read(pq.read_table(path))) == "cow>cow ant>bee"
