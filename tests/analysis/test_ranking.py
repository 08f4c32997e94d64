from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import norm
from sklearn import metrics

from evalkit import evaluate
from evalkit.analysis.ranking import standings
from evalkit.metrics.ranking import one_vs_rest
from evalkit.metrics.scores import Keys
from evalkit.runs.blocks import ArraySource, Matrix


def values(**arrays):
    return {name: metric["value"] for name, metric in evaluate(**arrays).to_dict()["metrics"].items()}


@given(st.integers(0, 2**32 - 1), st.integers(2, 6), st.integers(2, 60), st.sampled_from([3, 1000]))
def test_agrees_with_scikit_learn_under_ties_and_any_blocking(seed, k, n, levels):
    rng = np.random.default_rng(seed)
    scores, target = rng.integers(0, levels, (n, k)) / levels, rng.integers(0, k, n)
    keys, cut = Keys("ranking"), rng.integers(1, n)
    matrix = Matrix((ArraySource(scores[:cut]), ArraySource(scores[cut:])), k)
    with patch("evalkit.metrics.ranking.SORTED_CELLS", int(cut) * k):
        classes, _ = one_vs_rest(matrix, target, keys.own(scores, target), keys)
    for j, one in enumerate(classes):
        if 0 < (target == j).sum() < n:
            assert one.roc_auc() == pytest.approx(metrics.roc_auc_score(target == j, scores[:, j]))
            assert one.average_precision() == pytest.approx(
                metrics.average_precision_score(target == j, scores[:, j])
            )
            for threshold, true, false in zip(*one.curve(20), strict=True):
                above = scores[:, j] >= threshold
                assert (true, false) == ((above & (target == j)).sum(), (above & (target != j)).sum())
        else:
            assert np.isnan(one.roc_auc())


def test_logits_rank_as_their_probabilities_do():
    rng = np.random.default_rng(0)
    logits, target = rng.normal(0, 2, (300, 7)), rng.integers(0, 7, 300)
    probs, found = softmax(logits, 1), values(logits=logits, target=target)
    assert found["macro_roc_auc"] == pytest.approx(metrics.roc_auc_score(target, probs, multi_class="ovr"))
    assert found["macro_average_precision"] == pytest.approx(metrics.average_precision_score(target, probs))
    assert found["top_3_accuracy"] == pytest.approx(metrics.top_k_accuracy_score(target, probs, k=3))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(target, probs))


def test_saturation_does_not_erase_the_ranking():
    logits = np.array([[0, 40], [0, 45], [0, 150], [0, 155]], np.float32)
    assert values(logits=logits, target=[0, 0, 1, 1])["macro_roc_auc"] == 1


def test_tiny_probabilities_rank_for_both_classes():
    assert values(scores=[1e-30, 1e-25, 1e-20], target=[0, 0, 1])["macro_roc_auc"] == 1


def test_one_ranking_score_serves_both_classes():
    found = values(scores=[-2.0, 0.5, -0.1, 3.0], target=[0, 0, 1, 1], score_kind="ranking", threshold=0)
    assert found["macro_roc_auc"] == 0.75
    assert "ece" not in found and "log_loss" not in found


@pytest.mark.parametrize("target", [[1, 0, 0, 0, 0], [0, 0, 0, 0, 1]])
def test_ties_count_half(target):
    positive = evaluate(scores=[0.3] * 5, target=target).to_dict()["per_class"][1]
    assert positive["roc_auc"]["value"] == 0.5
    assert positive["average_precision"]["value"] == pytest.approx(0.2)


def test_a_class_without_positives_is_undefined():
    data = evaluate(probs=np.eye(3)[[0, 0, 1, 1]], target=[0, 0, 1, 1]).to_dict()
    assert [row["roc_auc"]["value"] for row in data["per_class"]] == [1, 1, None]
    assert (data["metrics"]["macro_roc_auc"]["value"], data["ranked_classes"]) == (1, 2)


def test_the_positive_class_gets_the_score():
    data = evaluate(
        scores=[0.8, 0.4, 0.2, 0.1], target=["defect", "ok", "ok", "ok"], positive="defect"
    ).to_dict()
    assert {row["name"]: row["average_precision"]["value"] for row in data["per_class"]}["defect"] == 1


def test_the_threshold_explorer_counts_at_each_threshold():
    ranking = evaluate(
        scores=np.float32([0.9, 0.7, 0.7, 0.2]), target=[1, 1, 0, 0], threshold=0.75
    ).results.ranking
    curve = ranking.explorer
    at = dict(
        zip(curve.threshold, zip(curve.true_positives, curve.false_positives, strict=True), strict=True)
    )
    assert (ranking.threshold, at[0.75], at[0.69], at[0.0]) == (0.75, (1, 0), (2, 1), (2, 2))
    assert at[0.7] == (1, 0)


def one_class(scores, target):
    return standings(np.column_stack([-scores, scores]), target, "ranking")[1]


def test_the_auc_interval_is_delongs():
    rng = np.random.default_rng(0)
    target = rng.integers(0, 2, 200)
    scores = np.round(target + rng.normal(0, 1, 200), 1)
    wins = (np.sign(scores[target == 1, None] - scores[target == 0]) + 1) / 2
    spread = np.sqrt(wins.mean(1).var(ddof=1) / wins.shape[0] + wins.mean(0).var(ddof=1) / wins.shape[1])
    auc = wins.mean()
    found = one_class(scores, target).roc_auc_estimate()
    assert found.high - auc == pytest.approx(norm.ppf(0.975) * spread, rel=0.02)
    assert 1 < (auc - found.low) / (found.high - auc) < 1.25  # it leans away from 1
