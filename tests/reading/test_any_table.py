"""Any table either evaluates or raises evalkit's own input error."""

import csv
import json
import os
import random

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evalkit import evaluate
from evalkit.errors import InputError

TABLES = int(os.environ.get("EVALKIT_TEST_TABLES", "120"))  # of each format
NAN, INF = float("nan"), float("inf")

TRUTH = ["target", "label", "y_true", "True Class", "Rent Actual", "true_idx"]
OUTPUT = ["predicted", "pred", "Rent Predicted", "score", "probs", "logits", "prob_a", "prob_0", "logit"]
FAMILIES = [["prob_a", "prob_b"], ["p_0", "p_1", "p_2"], ["a", "b"], ["0", "1"], ["logit_1", "logit_2"]]
OTHER = [
    "id",
    "",
    "split",
    "confidence",
    "text",
    "path",
    "image",
    "embedding",
    "epoch",
    "label_name",
    "x",
    "x_id",
]
KINDS = [
    [0, 1],
    [0, 1],
    [0, 1, 2],
    [-1, 0, 1],
    ["a", "b"],
    ["a", "b", "c", "A", " a"],
    [True, False],
    [0.0, 0.2, 0.5, 0.9, 1.0],
    [0.1, 0.35, 0.8],
    [-3.5, 0.0, 2.25, 70.0],
    [[0.2, 0.8], [0.9, 0.1]],
    [[1, 0], [0, 1]],
    [[2.0, -1.0, 0.5], [0.0, 0.0, 0.0]],
    ["test", "val", "train"],
    ["a.png", "/home/ann/b.png", "92%"],
    list(range(40)),
]
ODD = [
    None,
    "",
    NAN,
    INF,
    -INF,
    "NA",
    -100,
    1e300,
    2**70,
    "1,5",
    [],
    [1],
    ["a", "b"],
    {"a": 1},
    '"',
    "a\nb",
    "\0",
    "猫",
]
OPTIONS = [
    *[{}] * 12,
    *({"task": task} for task in ("regression", "classification")),
    *({"score_kind": kind} for kind in ("probs", "logits", "ranking")),
    {"classes": "a,b"},
    {"classes": "a,b,c"},
    {"positive": "a"},
    {"threshold": 0.3},
    {"split": "val"},
]


def expected(name, labels):
    """The values that a column of this name usually has, so that many tables get past the reader."""
    if name in ("probs", "logits", "embedding"):
        return [[0.2, 0.8], [0.9, 0.1], [1.0, 0.0]]
    if name in ("score", "confidence", "a", "b", "0", "1") or name.startswith(("prob", "p_", "logit")):
        return [0.0, 0.2, 0.5, 0.9, 1.0]
    return {"id": range(1000), "split": ["test", "val"], "path": ["/home/ann/b.png"]}.get(name, labels)


def some_table(draw):
    names = [draw.choice(TRUTH), *draw.choice([[draw.choice(OUTPUT)]] * 2 + [draw.choice(FAMILIES)])]
    names += draw.sample(OTHER + OUTPUT[:4] + TRUTH[:1], draw.randrange(4))
    length, labels = draw.choice([0, 1, 2, 3, 5, 12, 30, 30]), draw.choice(KINDS[:7] + KINDS)
    table = {}
    for name in names:
        kind = expected(name, labels) if draw.random() < 0.8 else draw.choice(KINDS)
        table[name] = [draw.choice(kind) for _ in range(length)]
        if length and draw.random() < 0.12:
            table[name][draw.randrange(length)] = draw.choice(ODD)
    return table


def saved(table, form, path):
    rows = list(zip(*table.values(), strict=True))
    if form == "csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([list(table), *rows])
    elif form == "jsonl":
        path.write_text("".join(json.dumps(dict(zip(table, row, strict=True))) + "\n" for row in rows))
    elif form == "parquet":
        pq.write_table(pa.table({name: as_arrow(values) for name, values in table.items()}), path)
    else:
        return pd.DataFrame(table) if form == "frame" else table
    return path


def as_arrow(values):
    try:
        return pa.array(values)
    except pa.ArrowException, OverflowError:
        return pa.array(map(str, values))


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "frame", "dict"])
def test_any_table(tmp_path, form):
    evaluated = 0
    for seed in range(TABLES):
        draw = random.Random(f"{form}{seed}")
        table, options = some_table(draw), dict(draw.choice(OPTIONS))
        if draw.random() < 0.1:
            options["truth"] = saved(some_table(draw), "csv", tmp_path / "truth.csv")
        try:
            result = evaluate(saved(table, form, tmp_path / f"{seed}.{form}"), **options).to_dict()
        except InputError as error:
            assert str(tmp_path) not in str(error)
            continue
        except Exception as error:
            error.add_note(f"{table} {options}")
            raise
        assert 0 < result["n"] <= len(next(iter(table.values())))
        assert "/home/ann" not in json.dumps(
            [result.get("label_suspects"), result.get("slices")], allow_nan=False
        )
        evaluated += 1
    assert evaluated > TABLES / 10
