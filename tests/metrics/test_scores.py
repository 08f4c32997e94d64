from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp, softmax

from evalkit.metrics.scores import Keys, Softmax, kind_of, probabilities, score_rows, widest


def scored(block, target, kind):
    block, target = np.asarray(block), np.asarray(target)
    top = block.argmax(1)
    return SimpleNamespace(**score_rows(block, top, target, top, Keys(kind)))


@pytest.mark.parametrize(
    ("rows", "kind"),
    [
        ([[0.7, 0.3]], "probs"),
        ([[0.701, 0.301]], "probs"),
        ([[1.00001, 0.0]], "probs"),
        ([[0.33, 0.33, 0.33]], "probs"),
        ([[0.96, 0.13]], "ranking"),
        ([[2.0, 0.1]], "logits"),
        ([[-0.1, -2.3]], "logits"),
        ([[0.0, -np.inf]], "logits"),
    ],
)
def test_kind(rows, kind):
    assert kind_of(np.array(rows, np.float32)) == kind


def test_one_odd_block_decides_the_run():
    assert widest(["probs", "logits", "ranking"]) == "logits"
    assert widest(["probs", "ranking"]) == "ranking"


def test_hand_worked_rows():
    rows = scored([[0.7, 0.2, 0.1], [0.5, 0.1, 0.4]], [0, 2], "probs")
    assert rows.top.tolist() == [0, 0]
    assert rows.rank.tolist() == [0, 1]
    assert rows.margin == pytest.approx([0.5, 0.1])
    assert rows.log_loss == pytest.approx(-np.log([0.7, 0.4]))
    assert rows.brier == pytest.approx([0.09 + 0.04 + 0.01, 0.25 + 0.01 + 0.36])


def test_the_lowest_class_wins_ties():
    assert scored(np.full((4, 4), 0.25), [0, 0, 0, 1], "probs").rank.tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_log_loss_has_one_clip_for_every_precision(dtype):
    assert scored(np.array([[1, 0]], dtype), [1], "probs").log_loss == pytest.approx([34.538776])
    assert scored(np.array([[0, -np.inf]], dtype), [1], "logits").log_loss == pytest.approx([34.538776])


@pytest.mark.parametrize("k", [2, 3, 40])
def test_logits_agree_with_scipy(k):
    rng = np.random.default_rng(k)
    logits, target = rng.normal(0, 4, (200, k)), rng.integers(0, k, 200)
    direct, by_probs = scored(logits, target, "logits"), scored(softmax(logits, 1), target, "probs")
    for name in ("rank", "margin", "confidence", "brier"):
        assert getattr(direct, name) == pytest.approx(getattr(by_probs, name), abs=1e-6)
    assert direct.log_loss == pytest.approx(-log_softmax(logits, 1)[np.arange(200), target])
    assert probabilities(logits, "logits") == pytest.approx(softmax(logits, 1))
    odds = np.stack([logits[:, j] - logsumexp(np.delete(logits, j, 1), 1) for j in range(k)], 1)
    assert Softmax(logits, logits.argmax(1)).log_odds() == pytest.approx(odds)


def test_one_rows_log_odds_round_as_the_whole_blocks_do():
    rng = np.random.default_rng(0)
    logits, target = rng.normal(0, 30, (500, 7)).astype(np.float32), rng.integers(0, 7, 500)
    keys = Keys("logits")
    assert np.array_equal(scored(logits, target, "logits")._key, keys.of(logits)[np.arange(500), target])
