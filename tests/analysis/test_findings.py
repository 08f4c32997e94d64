import numpy as np
import pytest

from evalkit import evaluate
from evalkit.analysis.training import training, training_findings


def said(**arrays):
    return {finding.code: finding.text for finding in evaluate(**arrays).results.findings}


def from_matrix(matrix, classes):
    true, predicted = np.indices(np.shape(matrix)).reshape(2, -1).repeat(np.ravel(matrix), axis=1)
    return said(target=true, predicted=predicted, classes=classes)


def test_the_weak_class_and_its_pair():
    matrix = [[98, 1, 1, 0], [1, 60, 38, 1], [0, 10, 89, 1], [1, 0, 0, 99]]
    found = from_matrix(matrix, ["ant", "cat", "dog", "eel"])
    assert found == {
        "weak-class": "The weakest class is “cat”: its recall is 60.0%, against 95.3% for the rest, "
        "and 38 of its 40 errors go to “dog”.",
        "confused-pair": "The model takes “cat” for “dog” 38 times and the reverse 10 times: 88.9% of all errors.",
    }


def test_a_model_that_names_the_majority():
    found = from_matrix([[90, 0], [10, 0]], ["ok", "defect"])
    assert list(found) == ["near-baseline", "never-predicted", "imbalance"]
    assert found["never-predicted"] == "The model never predicts “defect” (10 rows)."


def slice_finding(counts):
    """`counts` holds the right and wrong rows, by class and then by day and night."""
    rows = np.indices((2, 2, 2)).reshape(3, -1).repeat(np.ravel(counts), axis=1)
    target, night, wrong = np.random.default_rng(0).permutation(rows, axis=1)
    light = np.array(["day", "night"])[night]
    return said(target=target, predicted=target ^ wrong, metadata={"light": light})["weak-slice"]


def test_a_slice_of_an_easy_class_says_what_was_expected():
    assert slice_finding([[[800, 0], [170, 30]], [[800, 200], [0, 0]]]) == (
        "The 200 rows where light = night have an error rate of 15.0% against 11.1% elsewhere, and hold "
        "13.0% of all errors. Their mix of classes would give an error rate of 3.0%."
    )


def test_a_slice_with_the_usual_classes_needs_no_second_comparison():
    assert slice_finding([[[855, 95], [35, 15]]] * 2).endswith(
        "10.0% elsewhere, and hold 13.6% of all errors."
    )


def test_a_perfect_run_has_nothing_to_fix():
    assert from_matrix(np.eye(3, dtype=int) * 50, ["a", "b", "c"]) == {}


def test_evenly_spread_errors_seldom_give_a_finding():
    rng = np.random.default_rng(0)
    alarms = 0
    for _ in range(60):
        target = rng.integers(0, 10, 1000)
        predicted = (target + (rng.random(1000) < 0.2) * rng.integers(1, 10, 1000)) % 10
        alarms += bool(said(target=target, predicted=predicted))
    assert alarms <= 3


def test_overconfidence():
    target = np.arange(1000) % 3
    found = said(
        target=target,
        predicted=np.where(np.arange(1000) < 800, target, (target + 1) % 3),
        confidence=np.full(1000, 0.99),
    )
    assert found["miscalibrated"] == (
        "The model is overconfident: it averages 99.0% confidence and is right 80.0% of the time."
    )


def test_regression_findings():
    rng = np.random.default_rng(0)
    target = rng.random(2000)
    assert said(target=target, predicted=(target + rng.normal(0, 0.05, 2000)).clip(0.001, 0.999)) == {}
    found = said(target=target, predicted=target + 0.1 + rng.normal(0, 0.02 + 0.4 * (target > 0.9)))
    assert list(found) == ["biased", "uneven-error", "out-of-range"]
    assert "near-baseline" in said(target=target, predicted=rng.random(2000))


@pytest.mark.parametrize(
    ("train", "val", "kept", "codes"),
    [
        ([1, 0.5, 0.3, 0.2, 0.1], [1, 0.6, 0.7, 0.8, 0.9], None, ["overfitting"]),
        ([1, 0.5, 0.3, 0.2, 0.1], [1, 0.6, 0.7, 0.8, 0.9], 2, []),
        ([1, 0.8, 0.6, 0.5, 0.4], [1, 0.8, 0.7, 0.6, 0.5], None, ["still-improving"]),
        ([1, 0.6, 0.5, 0.45, 0.44], [1, 0.6, 0.52, 0.5, 0.499], None, []),
        ([1, 0.6, 0.5, 0.45, 0.44], [1, 0.6, 0.52, 0.5, 0.9], None, []),
        ([1, 0.5], [1, 0.5], None, []),
    ],
)
def test_training_findings(train, val, kept, codes):
    history = {"epoch": np.arange(1.0, len(val) + 1), "loss": np.array(train), "val_loss": np.array(val)}
    assert [finding.code for finding in training_findings(training(history, kept))] == codes


@pytest.mark.parametrize("wild", [0, 1, 3])
def test_rows_that_hold_the_squared_error_are_named(wild):
    target = np.arange(1000) / 7
    error = np.where(np.arange(1000) % 2, 2.0, -2.0)
    error[10 : 10 + wild] = 100
    evaluation = evaluate(predicted=target + error, target=target, task="regression")
    texts = [finding.text for finding in evaluation.results.findings if finding.code == "outliers"]
    if wild == 1:  # 10,000 of 13,996
        assert texts == [
            "1 row holds 71.4% of the squared error, which can hide weak slices. The other rows have an RMSE of 2.00."
        ]
    assert (len(evaluation.rows(finding="outliers")) if texts else 0) == {0: 0, 1: 1, 3: 2}[wild]


def test_a_neighbouring_grade_is_no_label_suspect():
    rng = np.random.default_rng(1)
    grade = rng.choice(5, 3000, p=[0.5, 0.15, 0.2, 0.1, 0.05])
    logits = -(((grade + rng.normal(0, 0.7, 3000))[:, None] - np.arange(5)) ** 2)
    wrong = np.flatnonzero(grade == 0)[:20]
    grade[wrong] = 4
    found = evaluate(logits=logits, target=grade, ordinal=True).results.suspects
    assert len(found.rows) < 0.03 * 3000 and np.isin(wrong, found.rows).sum() >= 15


def test_positives_that_never_reach_the_threshold_get_advice_that_works():
    rng = np.random.default_rng(0)
    target = np.arange(5000) < 50
    given = {"target": target * 1, "probs": 1 / (1 + np.exp(13 - 5 * target - rng.standard_normal(5000)))}
    (text,) = (one.text for one in evaluate(**given).results.findings if one.code == "never-predicted")
    assert "--choose-threshold f1" in text
    assert evaluate(**given, choose_threshold="f1").summary()["recall"] > 0.8
