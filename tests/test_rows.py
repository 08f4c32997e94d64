"""An evaluation's rows, tables, plots and summary, in Python."""

import inspect
import io
import pickle

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pages
import pandas as pd
import pytest
from sklearn import metrics

from evalkit import InputError, RunWriter, check, compare, evaluate
from evalkit.arguments import COMMANDS, READING, SCORING

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def animals():
    return evaluate(**pages.animals())


@pytest.fixture(scope="module")
def cameras():
    rng = np.random.default_rng(0)
    target, camera = rng.integers(3, size=3000), rng.choice(["day", "dusk", "night"], 3000)
    wrong = rng.random(3000) < np.where(camera == "night", 0.4, 0.05)
    frame = pd.DataFrame(
        {"label": target, "pred": np.where(wrong, (target + 1) % 3, target), "camera": camera}
    )
    return frame, evaluate(frame)


def test_rows_hold_each_example_with_its_own_facts(animals):
    given, rows = pages.animals(), animals.rows()
    assert list(rows)[:7] == ["id", "true", "predicted", "wrong", "confidence", "loss", "suspect"]
    assert rows["id"].tolist() == given["ids"]
    assert rows["true"].tolist() == [pages.ANIMALS[k] for k in given["target"]]
    assert rows["camera"].tolist() == given["metadata"]["camera"].tolist()
    assert rows["confidence"].to_numpy() == pytest.approx(given["probs"].max(1))
    assert rows["loss"].mean() == pytest.approx(metrics.log_loss(given["target"], given["probs"]))
    assert set(rows[rows["suspect"]]["id"]) == {row["id"] for row in animals.to_dict()["label_suspects"]}


def test_conditions_combine(animals):
    assert len(animals.rows(true="ant", predicted="bee")) == 30
    assert [len(animals.rows(wrong=wrong)) for wrong in (True, False)] == [38, 170]
    assert len(animals.rows(finding="confused-pair")) == 35
    assert len(animals.rows(finding="confused-pair", true="bee")) == 5
    assert animals.rows(true="bee", predicted="cow").empty


def test_a_slice_and_its_finding_lead_to_the_same_rows_in_python_and_the_file(cameras):
    frame, evaluation = cameras
    night = frame.index[frame["camera"] == "night"].tolist()
    for wanted in ({"slice": 0}, {"slice": "camera = night"}, {"finding": "weak-slice"}):
        assert evaluation.rows(**wanted)["id"].tolist() == night
    listed = pd.read_csv(io.StringIO(evaluation.files()["errors.csv"]), keep_default_na=False)
    expected = evaluation.rows(slice=0, wrong=True)["id"].tolist()
    assert listed[listed["slices"] == "camera = night"]["id"].tolist() == expected
    assert listed[listed["findings"].str.contains("weak-slice")]["id"].tolist() == expected
    assert len(evaluation.rows(true=2)) == (frame["label"] == 2).sum()


def test_ids_stay_those_of_the_input_when_rows_are_set_aside():
    evaluation = evaluate(
        {"target": ["a", None, "b", "b"], "predicted": ["a", "a", "a", "b"], "loss": [1, 2, 3, 4]}
    )
    rows = evaluation.rows(wrong=True)
    assert (rows["id"].tolist(), rows["loss"].tolist(), rows["loss (metadata)"].tolist()) == ([2], [1], [3])


def test_a_regression_has_values_and_squared_errors():
    given = pages.regression()
    rows = evaluate(**given).rows()
    assert rows["true"].tolist() == given["target"].tolist()
    assert rows["loss"].mean() == pytest.approx(
        metrics.mean_squared_error(given["target"], given["predicted"])
    )


@pytest.mark.parametrize(
    ("ask", "known"),
    [
        (lambda e: e.rows(true="cat"), "'ant', 'bee', 'cow'"),
        (lambda e: e.rows(finding="leak"), "'confused-pair'"),
        (lambda e: e.rows(slice=7), "no slice 7"),
        (lambda e: e.table("bands"), "'classes'"),
        (lambda e: e.plot("fit"), "'matrix', 'roc'"),
        (lambda e: e.show(pd.DataFrame({"id": ["nobody"]})), "'nobody'"),
    ],
)
def test_an_unknown_name_gets_the_known_ones(animals, ask, known):
    with pytest.raises(InputError, match=known):
        ask(animals)


def test_tables_and_the_summary_agree_with_the_json(animals):
    data = animals.to_dict()
    classes = animals.table("classes")
    assert classes["recall"].tolist() == pytest.approx([70 / 102, 60 / 65, 40 / 41])
    assert classes["recall_low"].tolist() == [row["recall"]["low"] for row in data["per_class"]]
    assert animals.table("pairs").to_dict("records") == data["confused_pairs"]
    assert animals.table("calibration")["n"].sum() == animals.table("breakdowns")["n"].sum() == 208
    assert "description" in animals.table("slices")
    summary = animals.summary("val/")
    assert (summary["val/n"], summary["val/macro_f1_low"]) == (208, data["metrics"]["macro_f1"]["low"])
    assert all(type(value) is float and np.isfinite(value) for value in summary.values())


def test_plots_draw_the_reports_numbers(animals):
    assert animals.plot("matrix").images[0].get_array().tolist() == pages.COUNTS
    _, ax = plt.subplots()
    assert animals.plot("roc", ax) is ax
    aucs = animals.table("classes").set_index("name")["roc_auc"]
    for line, name in zip(ax.lines, ax.get_legend().get_texts(), strict=False):
        assert np.trapezoid(line.get_ydata(), line.get_xdata()) == pytest.approx(
            aucs[name.get_text()], abs=0.01
        )
    assert evaluate(**pages.regression()).plot("fit").collections[0].get_array().sum() == 120


@pytest.mark.parametrize("name", ["matrix", "roc", "pr", "reliability", "coverage", "training"])
def test_every_plot_renders_awkward_names_as_text(name, tmp_path):
    target, predicted = pages.labels(pages.COUNTS)
    with RunWriter(tmp_path, ["$5_to_$10", "_silence_", r"$\bad$"]) as run:
        run.log(pages.scores_for(predicted, 3), target)
        run.log_epoch(1, train_loss=1, val_loss=2)
    ax = evaluate(tmp_path).plot(name)
    ax.figure.savefig(io.BytesIO())
    if name in ("roc", "pr"):
        assert len(ax.get_legend().get_texts()) == 3


def test_show_pairs_each_row_with_its_own_picture_or_text(animals):
    chosen = animals.rows(wrong=True).sort_values("confidence").head(5).reset_index(drop=True)
    page = pages.Page(animals.show(chosen)._repr_html_())
    shown = [pages.number_in(attributes["src"]) for tag, attributes in page.elements if tag == "img"]
    assert [f"row-{number}" for number in shown] == chosen["id"].tolist()
    texts = evaluate(**pages.awkward())
    html = texts.show(texts.rows())._repr_html_()
    assert "&lt;i&gt;Passage 0" in html and "</script>" not in html and "Showing 60 of 96" in html


def test_an_evaluation_pickles_with_its_rows(animals):
    again = pickle.loads(pickle.dumps(animals))
    assert again.to_dict() == animals.to_dict() and again.rows().equals(animals.rows())


@pytest.mark.parametrize(
    ("function", "command"), [(evaluate, "report"), (compare, "compare"), (check, "check")]
)
def test_every_flag_is_an_explicit_keyword(function, command):
    parameters = inspect.signature(function).parameters
    keywords = {name for name, one in parameters.items() if one.kind is one.KEYWORD_ONLY}
    flags = {**READING, **SCORING, **COMMANDS[command][1]}
    wanted = {
        spec.get("dest", flag[2:].replace("-", "_")) for flag, spec in flags.items() if flag.startswith("--")
    }
    assert wanted - {"as_json"} <= keywords
    assert all(one.kind is not one.VAR_KEYWORD for one in parameters.values())
