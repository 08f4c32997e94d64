import numpy as np
import pytest

from evalkit import InputError, evaluate
from evalkit.runs import blocks


def test_the_kind_of_score_is_decided_from_the_whole_run(monkeypatch):
    monkeypatch.setattr(blocks, "CELLS", 4)
    scores = [[0.4, 0.6], [0.3, 0.7], [0.5, -3.0], [2.0, 0.0]]
    late, declared = (
        evaluate(scores=scores, target=[1, 1, 0, 0], **kind) for kind in ({}, {"score_kind": "logits"})
    )
    assert late.results.score_kind == "logits"
    assert late.to_dict()["metrics"] == declared.to_dict()["metrics"]


@pytest.mark.parametrize("bad", [[np.nan] * 3, [0.1, np.nan, 0.9], [np.inf, 0, 0], [-np.inf] * 3])
def test_unscorable_rows_are_named(bad):
    with pytest.raises(InputError, match=r"1 row has .* by id: b\."):
        evaluate(scores=[[0.2, 0.3, 0.5], bad], target=[0, 1], ids=["a", "b"])


def test_masked_logits_are_fine():
    metrics = evaluate(logits=[[0, -np.inf, -np.inf], [0, 0, -np.inf]], target=[0, 1]).results.metrics
    assert metrics["log_loss"].value == pytest.approx(np.log(2) / 2)
    assert metrics["macro_roc_auc"].value == 1


def test_declared_probabilities_must_be_probabilities():
    with pytest.raises(InputError, match="--score-kind logits"):
        evaluate(scores=[[2.0, -1.0, 0.0]], target=[0], score_kind="probs")


def test_the_prediction_column_stands():
    results = evaluate(probs=[[0.7, 0.2, 0.1], [0.6, 0.3, 0.1]], predicted=[0, 1], target=[0, 1]).results
    assert results.metrics["accuracy"].value == 1
    assert results.calibration.confidence == pytest.approx(0.5)
    assert any("disagrees with the highest score in 1 of 2 rows" in note for note in results.notes)


def calibrated_logits(n=3000, k=10):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(n, k)) * 3
    return logits, (logits + rng.gumbel(size=(n, k))).argmax(axis=1)


@pytest.mark.parametrize(
    ("scale", "kind"), [(0.01, "ranking"), (0.3, "ranking"), (1, "logits"), (3, "logits"), (50, "ranking")]
)
def test_undeclared_scores_are_logits_only_on_the_scale_of_logits(scale, kind):
    logits, target = calibrated_logits()
    found = evaluate(scores=logits * scale, target=target, depth="findings").to_dict()
    assert found["score_kind"] == kind
    assert ("ece" in found["metrics"]) == ("log_loss" in found["metrics"]) == (kind == "logits")
    if kind == "ranking":
        assert not found["label_suspects"]
        assert "miscalibrated" not in [finding["code"] for finding in found["findings"]]
        assert (
            evaluate(scores=logits * scale, target=target, score_kind="logits").to_dict()["score_kind"]
            == "logits"
        )


def test_an_unknown_depth_is_refused():
    with pytest.raises(InputError, match="metrics, findings, gallery"):
        evaluate(predicted=[0], target=[0], depth="typo")
