import csv
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import evalkit

NAMES = ["<unk>", "R&D", '12" pipe', "</script>", "a|b", "=1+1", "[bold]", "猫 → ł", "T-shirt/top", "-1"]


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "week.csv"
    path.write_text(
        "id,target,predicted,confidence\na,cat,cat,0.9\nb,cat,dog,0.6\nc,dog,cat,0.8\nd,dog,dog,0.7\n"
    )
    return path


@pytest.fixture
def awkward(tmp_path):
    path = tmp_path / "awkward.csv"
    frame = pd.DataFrame(
        {"id": [f"@{i}" for i in range(20)], "target": NAMES * 2, "predicted": NAMES + NAMES[::-1]}
    )
    frame.to_csv(path, index=False)
    return path


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_report_writes_beside_the_file_and_every_interface_agrees(cli, table):
    code, out, err = cli("report", table)
    folder = table.with_name("week-report")
    assert code == 0
    assert out.splitlines()[-1] == f"Report: {folder / 'report.html'}"
    assert "The page contains" in err and "target" in err
    assert {"report.html", "model_card.md", "metrics.json", "errors.csv"} <= files(folder).keys()
    assert (folder / "errors.csv").read_text().split() == [
        "id,true,predicted,confidence,slices,findings",
        "c,dog,cat,0.8,,",
        "b,cat,dog,0.6,,",
    ]
    saved = json.loads((folder / "metrics.json").read_text("utf-8"))
    assert saved == json.loads(cli("metrics", table, "--json")[1]) == evalkit.evaluate(table).to_dict()
    assert saved["metrics"]["accuracy"] == pytest.approx(
        {"value": 0.5, "low": 0.15004, "high": 0.84996}, abs=1e-5
    )
    assert (saved["split"], saved["cells"]) == (None, [[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1]])


def test_metrics_writes_nothing(cli, table):
    code, out, _ = cli("metrics", table)
    assert code == 0 and "50.0%" in out
    assert list(table.parent.iterdir()) == [table]


def test_an_edited_card_is_kept(cli, table, tmp_path):
    cli("report", table, "-o", tmp_path / "out")
    (tmp_path / "out" / "model_card.md").write_text("my words")
    code, out, err = cli("card", table, "-o", tmp_path / "out")
    assert (code, (tmp_path / "out" / "model_card.md").read_text()) == (0, "my words")
    assert "model_card.new.md" in out and "Kept model_card.md" in err


def test_card_init_writes_a_form_once(cli, table):
    assert cli("card", table, "--init")[0] == 0
    assert "intended_use" in table.with_name("card.yaml").read_text("utf-8")
    assert cli("card", table, "--init")[0] == 2
    table.with_name("card.yaml").write_text("license: mit")
    cli("card", table)
    assert "license: mit" in (table.with_name("week-report") / "model_card.md").read_text("utf-8")


def test_corrections_show_before_and_after(cli, table, tmp_path):
    (tmp_path / "fixes.csv").write_text("id,label\nb,dog\nd,dog\n")
    data = json.loads(cli("metrics", table, "--json", "--corrections", tmp_path / "fixes.csv")[1])
    assert data["metrics"]["accuracy"]["value"] == 0.75
    assert (data["corrections"]["changed"], data["corrections"]["before"]["accuracy"]["value"]) == (1, 0.5)


@pytest.mark.parametrize(
    ("limits", "code"),
    [
        (["--min", "accuracy=0.5", "--min", "recall[cat]=0.5"], 0),
        (["--min", "accuracy=0.9", "--min", "accuracy=0.1"], 1),
        (["--max", "ece=0.01"], 1),
        (["--min", "acuracy=0.1"], 2),
        (["--min", "accuracy=nan"], 2),
        (["--min", "accuracy"], 2),
        ([], 2),
    ],
)
def test_check_exit_codes(cli, table, limits, code):
    assert cli("check", table, *limits)[0] == code


def test_compare(cli, table, tmp_path):
    better = tmp_path / "better.csv"
    better.write_text(table.read_text().replace("b,cat,dog", "b,cat,cat"))
    (result,) = json.loads(cli("compare", table, better, "--json")[1])["comparisons"]
    assert (result["fixed"], result["broken"]) == (1, 0)
    assert not (tmp_path / "better-report").exists()
    code, _, err = cli("compare", table, better)
    assert code == 0 and "better: truth: target" in err and "The page contains" in err
    assert (tmp_path / "better-report" / "comparison.html").is_file()


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--bins", "0"], "--bins"),
        (["--by", "camera"], "camera"),
        (["--split", "val"], "split"),
        (["--task", "x"], "--task"),
    ],
)
def test_bad_flags_are_named(cli, table, flags, named):
    code, out, err = cli("metrics", table, *flags)
    assert (code, out) == (2, "") and named in err


def test_a_missing_file(cli, tmp_path):
    code, _, err = cli("report", tmp_path / "nothing.csv")
    assert code == 2 and "nothing.csv" in err


def test_names_stay_text_under_an_ascii_locale(awkward, tmp_path):
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    def run(*args):
        command = [sys.executable, "-m", "evalkit", *args]
        return subprocess.run(command, env=env, capture_output=True, check=True, cwd=tmp_path).stdout

    assert b"[bold]" in run("metrics", awkward)
    assert sorted(json.loads(run("metrics", awkward, "--json"))["classes"]) == sorted(NAMES)
    run("report", awkward, "-o", "out")
    with (tmp_path / "out" / "errors.csv").open(encoding="utf-8", newline="") as errors:
        cells = [cell for row in csv.reader(errors) for cell in row]
    assert "-1" in cells and "猫 → ł" in cells
    assert not any(cell.startswith(("=", "@", "+")) for cell in cells)
    assert all(path.is_file() for path in (tmp_path / "out").iterdir())


def test_errors_csv_reads_back_as_it_was(cli, awkward, tmp_path):
    cli("report", awkward, "-o", tmp_path / "out")
    again = evalkit.evaluate(tmp_path / "out" / "errors.csv").results
    assert sorted(again.classes) == sorted(NAMES)
    assert again.mistakes.ids.to_pylist() == [f"@{i}" for i in range(10, 20)]


def test_control_codes_never_reach_the_terminal(cli, tmp_path):
    path = tmp_path / "codes.json"
    path.write_text(json.dumps({"target": ["\x1b[2Ja", "b"], "predicted": ["\x1b[2Ja", "b"]}))
    _, out, err = cli("metrics", path)
    assert "\x1b" not in out + err and "\\x1b[2Ja" in out


def test_the_same_input_gives_the_same_bytes_and_no_trace_of_the_machine(tmp_path):
    rng = np.random.default_rng(0)
    target = rng.integers(0, 3, 300)
    for seed in "12":
        home = tmp_path / f"someone{seed}" / "run"
        with evalkit.RunWriter(home, classes=["a", "b", "c"]) as run:
            rng = np.random.default_rng(1)
            run.describe(settings={"data": str(home.parent / "data")})
            run.log(
                rng.normal(size=(300, 3)) + 2 * np.eye(3)[target],
                target,
                images=rng.integers(0, 255, (300, 8, 8), np.uint8),
                ids=[str(home.parent / f"{i}.png") for i in range(300)],
                metadata={
                    "site": rng.choice(["x", "y"], 300),
                    "email": [f"p{i % 9}@example.org" for i in range(300)],
                },
            )
        command = [sys.executable, "-m", "evalkit", "report", home]
        subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": seed}, capture_output=True, check=True)
    first, second = (files(tmp_path / f"someone{seed}" / "run" / "report") for seed in "12")
    assert first == second
    assert not any(word in content for content in first.values() for word in (b"someone", b"example.org"))


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("from evalkit import MetricLogger", "pandas pyarrow torch matplotlib scipy"),
        ("import evalkit.cli", "numpy pandas pyarrow torch"),
        (
            "import evalkit; evalkit.evaluate('week.csv').files()",
            "torch pandas matplotlib scipy sklearn",
        ),
    ],
)
def test_heavy_libraries_stay_unloaded(table, code, unwanted):
    script = f"{code}; import sys; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=table.parent, capture_output=True, text=True, check=True
    )
    assert not set(done.stdout.split()) & set(unwanted.split())
