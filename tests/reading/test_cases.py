"""The sample files in tests/cases, and predictions that others published."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from evalkit import evaluate
from evalkit.errors import InputError

CASES = Path(__file__).parents[1] / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("case", EXPECTED, ids=lambda case: " ".join([case["file"], *case.get("args", [])]))
def test_case(case, monkeypatch):
    monkeypatch.chdir(CASES)
    args = case.get("args", [])
    options = {
        flag[2:]: int(v) if flag == "--bins" else v for flag, v in zip(args[::2], args[1::2], strict=True)
    }
    if "error" in case:
        with pytest.raises(InputError) as raised:
            evaluate(case["file"], **options)
        assert all(word in str(raised.value) for word in [case["file"], *case["error"]])
        return
    result = evaluate(case["file"], **options).to_dict()
    got = {name: metric["value"] for name, metric in result["metrics"].items()}
    got |= {"n": result["n"], "n_classes": len(result.get("classes") or [])}
    wanted = {key: value for key, value in case.items() if key not in ("file", "args", "why", "recall")}
    assert {key: got[key] for key in wanted} == pytest.approx(wanted, abs=1e-6)
    for name, recall in case.get("recall", {}).items():
        assert result["per_class"][result["classes"].index(name)]["recall"]["value"] == pytest.approx(recall)


@pytest.mark.parametrize(
    ("file", "classes", "bins", "wanted"),
    [
        ("imagenet_resnet34.csv", "imagenet", 10, {"accuracy": 0.75112, "macro_f1": 0.74796, "ece": 0.0779}),
        ("imagenet_senet154.csv", "imagenet", 10, {"accuracy": 0.81224, "ece": 0.0506}),
        ("snacks.csv", None, 10, {"accuracy": 0.86345, "ece": 0.0244}),
        ("cifar100_wideresnet.npz", "cifar100", 15, {"accuracy": 0.7543, "ece": 0.05806}),
        ("cifar10_crossval.npz", None, 15, {"accuracy": 0.9294, "ece": 0.03259}),
        ("imdb_crossval.npz", None, 15, {"accuracy": 0.89576, "macro_roc_auc": 0.95805}),
    ],
)
def test_published(published, file, classes, bins, wanted):
    names = classes and published / f"{classes}_classes.txt"
    result = evaluate(published / file, classes=names, bins=bins).to_dict()
    assert {key: result["metrics"][key]["value"] for key in wanted} == pytest.approx(wanted, abs=5e-5)
    assert len(set(result["classes"])) == len(result["classes"])


def test_reading_loads_no_pandas():
    script = (
        "import sys; from evalkit.reading.read import read_run\n"
        "for file in sys.argv[1:]: read_run(file)\n"
        "assert 'pandas' not in sys.modules"
    )
    files = [
        "splits.csv",
        "excel_export.csv",
        "pandas_index.csv",
        "list_in_cell.csv",
        "nested.json",
        "logits.jsonl",
    ]
    subprocess.run([sys.executable, "-c", script, *files], cwd=CASES, check=True)
