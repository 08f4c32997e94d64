"""Ordered classes, hierarchies and free-text answers, from the metrics to the outputs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score, mean_absolute_error

from evalkit import check, compare, evaluate

TREE = {"animal": {"pet": ["cat", "dog"], "wild": ["fox"]}, "plant": ["oak"]}


@given(st.integers(0, 10**6), st.integers(3, 60), st.integers(3, 7))
def test_ordinal_metrics_agree_with_scikit_learn(seed, n, k):
    rng = np.random.default_rng(seed)
    target = np.append([0, 1, k - 1], rng.integers(0, k, n - 3))
    predicted, weight = np.append(0, rng.integers(0, k, n - 1)), rng.random(n) + 0.1
    found = evaluate(
        target=target,
        predicted=predicted,
        metadata={"sample_weight": weight},
        ordinal=True,
        classes=k,
        depth="metrics",
    ).summary()
    kappa = cohen_kappa_score(target, predicted, labels=range(k), weights="quadratic", sample_weight=weight)
    assert found["quadratic_kappa"] == pytest.approx(kappa)
    assert found["mae"] == pytest.approx(mean_absolute_error(target, predicted, sample_weight=weight))
    assert found["within_one"] == pytest.approx(np.average(abs(target - predicted) <= 1, weights=weight))


def test_the_interval_of_kappa_is_the_bootstraps():
    rng = np.random.default_rng(0)
    target = rng.choice(5, 800, p=[0.5, 0.1, 0.2, 0.1, 0.1])
    predicted = np.clip(np.rint(target + rng.normal(0.3, 1, 800)), 0, 4).astype(int)
    found = evaluate(target=target, predicted=predicted, ordinal=True, depth="metrics").results.metrics
    draws = [
        cohen_kappa_score(target[i], predicted[i], weights="quadratic")
        for i in rng.integers(0, 800, (300, 800))
    ]
    kappa = found["quadratic_kappa"]
    assert kappa.high - kappa.low == pytest.approx(3.92 * np.std(draws), rel=0.15)


def test_far_misses_lead_however_unsure():
    found = evaluate(
        target=[0, 1, 4, 2], predicted=[1, 1, 0, 4], confidence=[0.99, 0.9, 0.4, 0.5], ordinal=True
    )
    assert found.results.mistakes.rows.tolist() == [2, 3, 0]
    assert found.rows(finding="far-misses")["distance"].tolist() == [4, 2]
    assert found.table("offsets")["grades"].tolist() == [-4, 0, 1, 2]


def test_no_answer_is_the_farthest_grade():
    answers = ["low", "?", "high", None]
    found = evaluate(
        target=["low", "low", "mid", "mid"],
        predicted=answers,
        classes="low,mid,high",
        ordinal=True,
        free_text=True,
    ).summary()
    assert (found["mae"], found["within_one"]) == (1, 0.5)


def test_a_deeper_tree():
    found = evaluate(
        target=["cat", "cat", "dog", "fox", "oak"],
        predicted=["dog", "fox", "oak", "fox", "oak"],
        confidence=[0.9, 0.8, 0.7, 0.9, 0.9],
        hierarchy=TREE,
    )
    assert found.summary()["superclass_accuracy"] == 0.6
    assert [level["accuracy"]["value"] for level in found.to_dict()["hierarchy"]["levels"]] == [0.8, 0.6]
    assert found.results.mistakes.rows.tolist() == [2, 1, 0]
    assert found.rows(finding="across-parents").index.tolist() == [1, 2]


def test_cifar100_superclasses(published):
    found = evaluate(
        published / "cifar100_wideresnet.npz",
        classes=published / "cifar100_classes.txt",
        hierarchy=published / "cifar100_superclasses.json",
        depth="metrics",
    )
    assert found.summary()["superclass_accuracy"] == 0.8459


def test_kappa_can_decide_a_comparison():
    target = np.random.default_rng(0).integers(0, 5, 400)
    is_wrong = np.arange(400) % 4 == 0
    near, far = (np.where(is_wrong, wrong, target) for wrong in (abs(target - 1), (target + 2) % 5))
    runs = [{"id": np.arange(400), "target": target, "predicted": one} for one in (near, far)]
    assert (
        compare(*runs, ordinal=True, metric="quadratic_kappa").to_dict()["comparisons"][0]["outcome"]
        == "worse"
    )
    assert not check(runs[1], ordinal=True, minimum={"within_one": 0.9}).passed


def test_answers_are_listed_only_where_raw_text_is():
    rows = {
        "label": ["yes", "no"] * 4,
        "response": ["Yes.", "NO", "Yes.", "no", "Ask Bo", "Ask Bo", None, "yes"],
    }
    found = evaluate(rows)
    assert found.table("answers")[["answer", "n"]].to_numpy().tolist() == [
        ["Ask Bo", 2],
        ["", 1],
        ["Yes.", 2],
        ["NO", 1],
    ]
    assert found.rows(finding="no-answer")["answer"].tolist()[:2] == ["Ask Bo"] * 2
    assert "2 classes" in found.files()["model_card.md"]
    assert "Ask Bo" in found.to_html()
    assert "Ask Bo" not in found.files()["model_card.md"] + evaluate(rows, no_images=True).to_html()


def test_a_model_that_always_answers_meets_a_limit_on_no_answers():
    rows = {"label": ["yes", "no"], "response": ["Yes.", "yes"]}
    assert check(rows, free_text=True, maximum={"no_answer_rate": 0.05}).passed
