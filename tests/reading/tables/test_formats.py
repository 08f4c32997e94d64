"""One small table, saved in every format and in the ways that people really save it."""

import gzip
import json
import pickle

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from read_helpers import pairs, read, scores, write

from evalkit.errors import InputError
from evalkit.reading import limits
from evalkit.runs.spreadsheet import escape, unescape

FRAME = pd.DataFrame(
    {
        "id": [7, 8, 9],
        "label": ["käse", "NA", "käse"],
        "pred": ["käse", "käse", "NA"],
        "confidence": [0.5, 0.75, 1.0],
    }
)
CSV = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, *LINES = CSV.splitlines(keepends=True)


def assert_is_the_table(run):
    assert pairs(run) == "käse>käse NA>käse käse>NA"
    assert run.rows.confidence.tolist() == [0.5, 0.75, 1.0]
    assert run.rows.ids.to_pylist() == [7, 8, 9]


def as_arrays(path):
    np.savez_compressed(path, **{name: np.array(FRAME[name].tolist()) for name in FRAME}, accuracy=0.3)


SAVERS = {
    "p.csv": FRAME.to_csv,
    "p.CSV.gz": FRAME.to_csv,
    "p.tsv": lambda path: FRAME.to_csv(path, sep="\t"),
    "p.txt": lambda path: path.write_bytes(FRAME.to_string(index=False).encode()),
    "p.parquet": FRAME.astype({"label": "category"}).to_parquet,
    "p.xlsx": FRAME.to_excel,
    "p.npz": as_arrays,
    "p.npy": lambda path: np.save(path, FRAME.to_records(False, {"label": "U4", "pred": "U4"})),
    "p.jsonl.gz": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "lines.json": lambda path: FRAME.to_json(path, orient="records", lines=True),
    **{
        f"{orient}.json": lambda path, orient=orient: FRAME.to_json(path, orient=orient)
        for orient in ("records", "columns", "index", "split", "table")
    },
    "splits.json": lambda path: path.write_text(
        json.dumps({"test": FRAME.to_dict("list"), "val": FRAME[:1].to_dict("list")})
    ),
}


@pytest.mark.parametrize("name", SAVERS)
def test_formats(tmp_path, name):
    SAVERS[name](tmp_path / name)
    assert_is_the_table(read(tmp_path / name))


@pytest.mark.parametrize(
    "name", ["p.CSV.gz", "p.parquet", "p.xlsx", "p.npz", "p.npy", "records.json", "lines.json"]
)
def test_truncated_files(tmp_path, name):
    SAVERS[name](tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    for size in (0, 5, len(whole) // 2, len(whole) - 9):
        (tmp_path / name).write_bytes(whole[:size])
        with pytest.raises(InputError, match=rf"^{name}.*(cut short|empty)"):
            read(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.rstrip(),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t").replace(".", ","),
        CSV.replace(",", " | "),
        CSV.replace(",", ", ").replace("NA", '"NA"'),
        CSV.replace("\n", ",\n") + ",,,,\n,,,,\n",
        HEADER + "".join(LINES).replace("\n", ",\n"),
        FRAME.to_csv(index=False, quoting=1),
        FRAME.to_csv(sep="\t").lstrip("\t"),
        "sep=;\n" + CSV.replace(",", ";"),
        f"```csv\n{CSV}```\n",
        "Actual vs predicted, run 3\n\n# Exported: today\n" + CSV,
        "Row,Labels,,Scores\n" + CSV,
        HEADER + "-,-,-,(0 to 1)\n".replace("0 to 1", "share") + "".join(LINES),
        HEADER + "\n   \n,,,\n".join(LINES),
        HEADER + HEADER.join(LINES),
        HEADER + ("\ufeff" + HEADER).join(LINES),
        CSV + "Total,,,2.25\n",
        CSV.replace("0.75", "7.5E-01").replace("0.5", "０.５"),
        CSV.replace("\n7,", "\n7.0,").replace("0.5", "tensor(0.5)"),
    ],
)
def test_text_as_people_save_it(tmp_path, text):
    (tmp_path / "p.csv").write_bytes(text.encode())
    assert_is_the_table(read(tmp_path / "p.csv"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV[:-8], "line 4 has 2 cells.*cut short"),
        (CSV.replace(".", ","), "line 2 has 5 cells"),
        (CSV.replace(",NA,k", ',"NA,k'), "line 3 .*quote"),
        (CSV + "id,pred,label,confidence\n10,a,b,1", "another order"),
        (HEADER, "no rows"),
        ("y_true;y_pred\n1.234;1.250\n980;990", "'1.234' could have a decimal mark or a thousands mark"),
        ("y_true;y_pred\n1.5;1.2\n2,5;3.5\n3.5;4", "data row 2: '2,5' has another decimal mark"),
        ("label,pred,conf\na,a,92%\nb,b,0.9", "no % sign"),
    ],
)
def test_damaged_text_is_named(tmp_path, text, message):
    (tmp_path / "p.csv").write_bytes(text.encode())
    with pytest.raises(InputError, match=message):
        read(tmp_path / "p.csv")


@pytest.mark.parametrize(
    "text",
    [
        'y_true,y_pred / "$1,234.50","1,250"',
        "y_true;y_pred / 1.234,5;1.250",
        "y_true;y_pred / 1\u00a0234,5 €;1 250",
    ],
)
def test_thousands_marks(tmp_path, text):
    assert pairs(read(write(tmp_path / "p.csv", text))) == "1234.5>1250"


def test_quotes_in_tab_separated_text_swallow_no_rows(tmp_path):
    run = read(write(tmp_path / "p.tsv", 'label\tpred\ttext / a\ta\t"Hello / b\ta\tbye" / b\tb\tok'))
    assert run.rows.text.to_pylist() == ['"Hello', 'bye"', "ok"]


def test_other_encodings_need_the_flag(tmp_path):
    for encoding in ("cp1252", "utf-16", "utf-16-le"):
        (tmp_path / "p.csv").write_bytes(CSV.encode(encoding))
        with pytest.raises(InputError, match="--encoding"):
            read(tmp_path / "p.csv")
        assert_is_the_table(read(tmp_path / "p.csv", encoding=encoding))


def test_pickles_are_refused_with_a_way_out(tmp_path):
    (tmp_path / "p.pkl").write_bytes(pickle.dumps(FRAME))
    np.save(tmp_path / "p.npy", np.array(["a", 1], object))
    np.savez(tmp_path / "p.npz", target=[0], predicted=[0], extra=np.array([{}]))
    for name in ("p.pkl", "p.npy", "p.npz"):
        with pytest.raises(InputError, match=r"pickle.*np\.savez"):
            read(tmp_path / name)
    assert pairs(read(tmp_path / "p.npz", drop="extra")) == "0>0"


def test_sheets(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the run"])
    for name in ("old", "new"):
        sheet = book.create_sheet(name)
        for row in (["Results"], [], list(FRAME), *FRAME.to_numpy().tolist()):
            sheet.append(row)
        book.save(tmp_path / f"{name}.xlsx")
    assert_is_the_table(read(tmp_path / "old.xlsx"))
    assert_is_the_table(read(tmp_path / "new.xlsx", sheet="new"))
    with pytest.raises(InputError, match=r"old, new.*--sheet"):
        read(tmp_path / "new.xlsx")
    sheet["XFD1000000"] = "stray"
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="cells in a sheet is over the limit"):
        read(tmp_path / "far.xlsx")


@pytest.mark.parametrize(
    ("limit", "size"),
    [("TEXT_BYTES", 1000), ("COLUMNS", 3), ("CLASSES", 1), ("CELL_BYTES", 4), ("LABEL_LENGTH", 3)],
)
def test_limits(tmp_path, monkeypatch, limit, size):
    (tmp_path / "p.csv.gz").write_bytes(gzip.compress((CSV + "\n" * 2000).encode()))
    monkeypatch.setattr(limits, limit, size)
    with pytest.raises(InputError, match="over the limit"):
        read(tmp_path / "p.csv.gz")


def test_json_keeps_codes_long_ids_and_scores_by_name(tmp_path):
    records = [
        {"id": 2**64 + i, "label": c, "probs": {"07": 0.25, "7": 0.75}} for i, c in enumerate(["07", "7"])
    ]
    run = read(write(tmp_path / "p.jsonl", "\n".join(map(json.dumps, records))))
    assert pairs(run) == "07>7 7>7"
    assert run.rows.names(np.arange(2)) == [str(2**64), str(2**64 + 1)]


def test_values_in_memory():
    for source in (
        FRAME,
        FRAME.set_index("id"),
        FRAME.convert_dtypes(),
        pa.table(FRAME),
        dict(FRAME),
        FRAME.to_dict("list"),
    ):
        assert_is_the_table(read(source))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_scores_keep_their_precision(dtype):
    values = np.array([[0.6, 0.4], [0.1, 0.9]], dtype)
    for source in (
        {"target": [0, 0], "predicted": values},
        pd.DataFrame({"y": [0, 0], "probs": list(values)}),
    ):
        found = scores(read(source).rows)
        assert found.dtype == dtype
        assert np.array_equal(found, values)


def test_tensors():
    torch = pytest.importorskip("torch")
    logits = torch.tensor([[2.0, 0.0], [1.0, 0.0]], dtype=torch.bfloat16, requires_grad=True)
    assert pairs(read({"predicted": logits, "target": torch.eye(2)})) == "0>0 1>0"
    assert pairs(read({"predicted": list(logits), "target": list(torch.arange(2))})) == "0>0 1>0"


def test_beside_a_runs_own_names_every_column_is_metadata():
    run = read({"target": [0, 1], "logits": np.eye(2), "label": [1, 1], "pred_old": [1, 0]})
    assert (pairs(run), list(run.rows.metadata)) == ("0>0 1>1", ["label", "pred_old"])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"target": [0, 1], "predicted": ["0", "1"]}, "target holds numbers.*predicted holds text"),
        ({"target": [0, 1], "predicted": [0, 1, 1]}, "target has 2 rows, predicted has 3"),
        ({"target": [0, 1], "predicted": np.zeros((2, 3, 4))}, r"shape \(2, 3, 4\)"),
        ({"target": [], "predicted": []}, "no rows"),
    ],
)
def test_bad_arrays(arrays, message):
    with pytest.raises(InputError, match=message):
        read(arrays)


def test_formulas_are_escaped_and_read_back():
    names = ["=1+1", "@a", "+x", "-x", " =1", "'=1", "-1", "-0.5", "'tis", "a-b", None]
    escaped = escape(pa.array(names))
    assert escaped.to_pylist() == [*(f"'{name}" for name in names[:6]), *names[6:]]
    assert unescape(escaped).to_pylist() == names


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.txt", '"obs" "pred" / "1" "big cat" "dog" / "2" "dog" "dog"'),
        (
            "p.jsonl",
            '{"gold": "big cat", "pred": [{"label": "dog"}]} / {"gold": "dog", "pred": [{"label": "dog"}]}',
        ),
    ],
)
def test_what_other_tools_write(tmp_path, name, text):
    assert pairs(read(write(tmp_path / name, text))) == "big cat>dog dog>dog"


def test_a_damaged_array_of_text_is_refused(tmp_path):
    np.save(tmp_path / "p.npy", np.array(["cat", "dog"]))
    (tmp_path / "p.npy").write_bytes((tmp_path / "p.npy").read_bytes()[:-2] + b"\x7f\0")
    with pytest.raises(InputError, match="damaged"):
        read(tmp_path / "p.npy")


def test_frames_given_as_arrays_name_their_classes():
    arrays = {
        "target": pd.get_dummies(pd.Series(["a", "b"])),
        "probs": pd.DataFrame({"b": [0.1, 0.2], "a": [0.9, 0.8]}),
    }
    assert pairs(read(arrays)) == "a>a b>a"
    with pytest.raises(InputError, match="another order"):
        read(arrays, classes=["a", "b"])
