"""Two classes, thresholds and --by."""

import numpy as np
import pandas as pd
import pytest
from grouped import scored
from pages import Page
from sklearn import metrics

from evalkit import InputError, check, evaluate
from evalkit.render.gates import gates_table


def test_the_positive_class_leads():
    frame = scored(positives=0.03)
    evaluation = evaluate(frame)
    found, flagged = evaluation.to_dict(), frame["score"] > 0.5
    (passed, alarms), _ = metrics.confusion_matrix(frame["label"], flagged)
    expected = {
        "recall": metrics.recall_score(frame["label"], flagged),
        "precision": metrics.precision_score(frame["label"], flagged),
        "false_positive_rate": alarms / (passed + alarms),
        "average_precision": metrics.average_precision_score(frame["label"], frame["score"]),
    }
    assert {name: found["metrics"][name]["value"] for name in expected} == pytest.approx(expected)
    assert (found["positive"], found["threshold"]) == ("1", 0.5)
    assert all(estimate["low"] is not None for estimate in found["metrics"].values())
    files = evaluation.files()
    assert "How well does it find" in Page(files["report.html"])["metric-recall"]
    assert "Macro average precision" not in files["model_card.md"] and "**Recall" in files["model_card.md"]


@pytest.mark.parametrize("names", [("ok", "fraud"), ("ham", "spam")])
def test_where_nothing_names_the_positive_class_it_is_the_rarer(names):
    labels = np.array(names)[[0, 0, 1, 0, 0, 1, 0]]
    frame = {"target": labels, "predicted": np.roll(labels, 3)}
    assert evaluate(frame).to_dict()["positive"] == names[1]
    assert evaluate(frame, positive=names[0]).to_dict()["positive"] == names[0]
    assert f"positive class is “{names[1]}”" in gates_table(check(frame, minimum={"recall": 0.1}))


def test_the_slider_reaches_every_recall_at_a_threshold_that_gives_it():
    frame = scored(20_000, 0.005)
    curve = evaluate(frame).results.ranking.explorer
    assert set(curve.true_positives) == set(range(frame["label"].sum() + 1))
    for threshold, found, alarms in zip(
        curve.threshold, curve.true_positives, curve.false_positives, strict=True
    ):
        flagged = frame["label"][frame["score"] > threshold]
        assert (flagged.sum(), len(flagged) - flagged.sum()) == (found, alarms)


def test_a_confidence_cut_must_catch_the_positives_too():
    frame = scored(20_000, 0.02, skill=3)
    goals = evaluate(frame).results.coverage.goals
    assert goals
    for goal, point in goals:
        passed = (frame["label"] == 1) & (1 - frame["score"] >= point.confidence)
        assert (
            passed.sum() / frame["label"].sum() == pytest.approx(point.missed.value)
            and point.missed.value < 1 - goal
        )


def test_a_low_threshold_is_not_called_worse_than_guessing():
    assert "near-baseline" not in [
        one.code for one in evaluate(scored(positives=0.02), threshold=0.005).results.findings
    ]
    assert "near-baseline" in [
        one.code for one in evaluate(scored(positives=0.02), threshold=1).results.findings
    ]


def test_a_threshold_is_chosen_on_the_validation_rows_alone():
    frame = scored().assign(split=np.where(np.arange(2000) < 1000, "val", "test"))
    found = evaluate(frame, choose_threshold="recall>=0.9").to_dict()
    validation, test = frame[:1000], frame[1000:]
    recall = metrics.recall_score(validation["label"], validation["score"] > found["threshold"])
    assert 0.9 <= recall < 0.9 + 1 / validation["label"].sum()
    assert found["metrics"] == evaluate(frame, threshold=found["threshold"]).to_dict()["metrics"]
    assert found["threshold_choice"] == {
        "rule": "recall>=0.9",
        "split": "val",
        "n": 1000,
        "cross_fitted": False,
    }
    flipped = pd.concat([validation, test.assign(label=test["label"].sample(frac=1, random_state=0).values)])
    assert evaluate(flipped, choose_threshold="recall>=0.9").to_dict()["threshold"] == found["threshold"]


def test_cross_fitting_does_not_flatter_scores_that_know_nothing():
    """A threshold that is scored on its own rows gets a balanced accuracy of about 0.57 here."""
    values = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        frame = {"target": rng.permutation(100) % 2, "score": rng.random(100)}
        evaluation = evaluate(frame, choose_threshold="cost:fn=1,fp=1", positive=1, depth="metrics")
        values.append(evaluation.results.metrics["balanced_accuracy"].value)
    assert np.mean(values) < 0.52 and "cross-fitted" in " ".join(evaluation.results.notes)


@pytest.mark.parametrize(
    "rule", ["recall", "recall>=90", "recall>0.9", "cost:fn=1", "cost:fn=1,fn=2", "youden"]
)
def test_a_bad_rule_gets_the_good_ones(rule):
    with pytest.raises(InputError, match="takes f1"):
        evaluate(scored(100), choose_threshold=rule)


def test_a_threshold_needs_scores_and_a_goal_in_reach():
    with pytest.raises(InputError, match="two classes and a score"):
        evaluate(target=[0, 1, 1], predicted=[0, 1, 0], choose_threshold="f1")
    with pytest.raises(InputError, match="No threshold meets"):
        evaluate(
            target=[0, 1, 0, 1, 0],
            scores=[0.9, 0.8, 0.9, 0.2, 0.1],
            positive=1,
            choose_threshold="precision>=0.99",
        )


@pytest.fixture(scope="module")
def sites():
    """A third of the positives at site C get no score, among many false alarms everywhere."""
    frame = scored(20_000, 0.02, skill=4).assign(site=np.array(list("ABCDE"))[np.arange(20_000) % 5])
    frame.loc[(frame["site"] == "C") & (frame["label"] == 1) & (frame["id"] % 3 == 0), "score"] = 0
    return frame


def test_misses_are_searched_apart(sites):
    evaluation = evaluate(sites, threshold=1e-4)
    (part,) = evaluation.to_dict()["slices"]
    assert (part["description"], part["errors"]) == ("site = C (misses)", "misses")
    assert set(evaluation.rows(slice=0)["true"]) == {"1"}


def test_each_level_has_its_metrics_and_the_largest_gap(sites):
    evaluation = evaluate(sites, threshold=1e-4, by="site")
    (breakdown,) = evaluation.to_dict()["breakdowns"]
    for level, (_, part) in zip(breakdown["levels"], sites.groupby("site"), strict=True):
        assert level["metrics"]["recall"]["value"] == pytest.approx(
            metrics.recall_score(part["label"], part["score"] > 1e-4)
        )
        assert level["metrics"]["roc_auc"]["value"] == pytest.approx(
            metrics.roc_auc_score(part["label"], part["score"])
        )
    gap = breakdown["gaps"]["recall"]
    assert gap["lowest"] == "C" and 0 < gap["size"]["low"] < gap["size"]["value"]
    assert set(evaluation.rows(finding="uneven-levels")["site"]) == {"C"}
    assert evaluation.table("breakdowns")["recall"].idxmin() == 2


def test_whole_numbers_get_a_level_each():
    frame = scored().assign(store=100 + np.arange(2000) % 150)
    assert len(evaluate(frame, by="store").results.breakdowns[0].levels) == 150


def test_a_gate_holds_every_level(sites):
    options = {"minimum": {"recall": 0.85}, "threshold": 1e-4}
    assert check(sites, **options).passed
    gates = check(sites, by="site", **options)
    assert [gate.level for gate in gates.limits if not gate.passed] == ["site = C"]
    tiny = sites.assign(site=sites["site"].where(sites["id"] != sites["label"].idxmin(), "new"))
    assert "| **FAIL** | recall at least 0.85 where site = new, on few rows | undefined" in gates_table(
        check(tiny, by="site", **options)
    )
    with pytest.raises(InputError, match="Add a limit"):
        check(sites, by="site", against=sites)
