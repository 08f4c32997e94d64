"""`MetricLogger(scores=True)`."""

import json
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn import metrics

from evalkit import InputError, MetricLogger, evaluate
from evalkit.metrics import rank_sketch

NAN, INF = np.nan, np.inf


def logged(scores, target, weight=None, batch=64, **settings):
    m = MetricLogger(scores=True, **settings)
    for start in range(0, len(target), batch):
        rows = slice(start, start + batch)
        m.log(scores[rows], target[rows], None if weight is None else weight[rows])
    return m


def model(n, k, lead=2.0, seed=0, shares=None):
    random = np.random.default_rng(seed)
    target = random.choice(k, n, p=shares)
    logits = random.standard_normal((n, k), np.float32)
    logits[np.arange(n), target] += lead
    return logits, target


def exact(keys, target, weight=None):
    """scikit-learn's AUC and average precision for each class."""
    return [
        [score(target == c, keys[:, c], sample_weight=weight) for c in range(keys.shape[1])]
        for score in (metrics.roc_auc_score, metrics.average_precision_score)
    ]


def test_by_hand():
    m = logged([[0.7, 0.2, 0.1], [0.5, 0.3, 0.2], [0.1, 0.25, 0.65], [0.6, 0.4, 0]], [0, 1, 1, 0])
    assert (m.accuracy, m.top_k_accuracy(1), m.top_k_accuracy(2), m.top_k_accuracy(300)) == (0.5, 0.5, 1, 1)
    assert m.log_loss == pytest.approx(-np.log(0.7 * 0.3 * 0.25 * 0.6) / 4)
    assert m.brier == pytest.approx((0.14 + 0.78 + 0.995 + 0.32) / 4)
    assert m.ece == pytest.approx((0.3 + 0.5 + 0.65 + 0.4) / 4)
    assert_allclose(m.roc_auc, [1, 0.5, NAN])
    assert_allclose(m.average_precision, [1, (1 / 2 + 2 / 3) / 2, NAN])
    assert m.macro_roc_auc == 0.75
    assert "macro_roc_auc" in str(m) and "roc_auc" in m.to_frame() and "log_loss" in m._repr_html_()


@pytest.mark.parametrize("k", [2, 7])
@pytest.mark.parametrize("kind", ["logits", "probs", "ranking"])
def test_the_report_gives_the_same_figures(k, kind):
    logits, target = model(500, k)
    scores = {"logits": logits * 2, "probs": softmax(logits, 1), "ranking": expit(logits)}[kind]
    summary = logged(scores, target).summary()
    report = evaluate({"scores": scores, "target": target}, depth="metrics").summary()
    names = ["macro_roc_auc", "macro_average_precision"] + ["log_loss", "brier", "ece"] * (kind != "ranking")
    names += ["top_5_accuracy", "top_5_accuracy_low", "top_2_accuracy_high"] * (k > 5)
    assert [summary[name] for name in names] == pytest.approx([report[name] for name in names], abs=1e-6)
    assert ("log_loss" in summary) == (kind != "ranking")


@given(st.integers(0, 2**32 - 1), st.integers(1, 70), st.booleans())
def test_scikit_learn_agrees_with_ties_weights_and_any_batching(seed, batch, weighted):
    random = np.random.default_rng(seed)
    target = np.r_[np.arange(4), random.integers(4, size=56)]
    probs = random.multinomial(16, [0.25] * 4, 60) / 20 + 0.05
    weight = np.r_[np.ones(4), random.choice([0, 0.5, 3], 56)] if weighted else None
    m = logged(probs, target, weight, batch)
    assert_allclose([m.roc_auc, m.average_precision], exact(probs, target, weight))
    assert m.log_loss == pytest.approx(metrics.log_loss(target, probs, sample_weight=weight))
    assert m.brier == pytest.approx(metrics.brier_score_loss(target, probs, sample_weight=weight))
    assert m.top_k_accuracy(1) == pytest.approx(m.accuracy)


def test_a_weight_counts_in_ece_as_repeated_rows_do():
    logits, target = model(200, 3)
    times = np.arange(200) % 3
    assert logged(logits, target, times).ece == pytest.approx(
        logged(logits.repeat(times, 0), target.repeat(times)).ece
    )


def test_the_interval_of_a_mean_is_students():
    from scipy import stats

    logits, target = model(40, 3)
    losses = -np.log(softmax(logits, 1))[np.arange(40), target]
    expected = stats.t.interval(0.95, 39, losses.mean(), stats.sem(losses))
    assert logged(logits, target, batch=7).interval("log_loss") == pytest.approx(expected, rel=1e-4)


@pytest.fixture
def as_tight_as_1000_classes(monkeypatch):
    monkeypatch.setattr(rank_sketch, "_SCALES", (1, 1))
    monkeypatch.setattr(rank_sketch, "_WAITING_POSITIVES", 5000)


STREAMS = {
    "plain": lambda z, y: (z, y),
    "very confident": lambda z, y: (z * 300, y),
    "hardly varying": lambda z, y: (z * 1e-3, y),
    "two tight clusters": lambda z, y: (np.sign(z - 1) * 20 + z * 1e-2, y),
    "tied": lambda z, y: (z.round(), y),
    "sorted by class": lambda z, y: (z[y.argsort()], np.sort(y)),
    "drifting": lambda z, y: (z * np.linspace(0.1, 10, len(z), dtype="float32")[:, None], y),
}


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize("weighted", [False, True])
def test_thinning_stays_within_a_thousandth(stream, weighted, as_tight_as_1000_classes):
    scores, target = STREAMS[stream](*model(100_000, 4, shares=[0.9, 0.09, 0.0098, 0.0002]))
    weight = np.random.default_rng(0).lognormal(size=len(target)) if weighted else None
    parts = [
        logged(scores[i::3], target[i::3], weight[i::3] if weighted else None, 1000, score_kind="ranking")
        for i in range(3)
    ]
    m = sum(parts)
    assert_allclose([m.roc_auc, m.average_precision], exact(scores, target, weight), atol=1e-3)


def test_saturated_scores_keep_their_order():
    assert logged([40.0, 45, 50, 55], [0, 0, 1, 1], threshold=0).macro_roc_auc == 1
    assert logged([[0, 400.0], [0, 450], [0, 500], [-INF, 0]], [0, 0, 1, 1]).macro_roc_auc == 1
    assert logged([1e-300, 1e-200, 1 - 1e-12, 1 - 1e-13], [0, 1, 0, 1], threshold=0.5).macro_roc_auc == 0.75


def test_one_column_of_scores():
    m = logged([0.2, 0.3, -0.5, -3], [1, 1, 0, 0], batch=2, threshold=0)
    assert (m.accuracy, m.macro_roc_auc) == (1, 1)
    assert m.log_loss == pytest.approx(-np.log(expit([0.2, 0.3, 0.5, 3])).mean())
    m = logged([0.3, 0.1, 0.9], [1, 0, 0], threshold=0.25)
    assert (m.brier, m.ece) == pytest.approx(((0.49 + 0.01 + 0.81) / 3, (0.7 + 0.8) / 3))
    assert logged([INF, -INF, 0], [1, 0, 0], threshold=0).log_loss == pytest.approx(np.log(2) / 3)


def test_the_kind_of_score_is_settled_once():
    logits, target = model(64, 3)
    probs = softmax(logits, 1)
    for first, second in ((probs, logits), (logits, probs), (probs, expit(logits)), (expit(logits), logits)):
        m = logged(first, target)
        before = m.summary()
        with pytest.raises(InputError, match=r"first looked like.*score_kind"):
            m.log(second, target)
        assert m.summary() == before
        m.reset()
        m.log(second, target)
    with pytest.raises(InputError, match="score_kind is 'probs'"):
        logged(logits, target, score_kind="probs")
    m = logged([[-1.0, 2], [0.25, 0.75]], [1, 1], batch=1)
    assert m.log_loss == pytest.approx(-np.log(expit([3, 0.5])).mean())


@pytest.mark.parametrize("class_axis", [1, -1])
def test_padded_sequences_count_as_their_rows(class_axis):
    logits, target = model(60, 5)
    target[::7], logits[::7] = -100, NAN
    m = MetricLogger(scores=True, class_axis=class_axis)
    m.log(np.moveaxis(logits.reshape(12, 5, 5), -1, class_axis), target.reshape(12, 5))
    assert m.summary() == pytest.approx(logged(logits[target >= 0], target[target >= 0]).summary())


def test_named_one_hot_and_ignored_targets():
    logits, target = model(90, 3)
    expected = logged(logits[target != 1], target[target != 1]).macro_roc_auc
    names = np.array(["c", "a", "b"])
    for given_target in (target, names[target], np.eye(3)[target]):
        assert logged(logits, given_target, classes=names, ignore_index="a").macro_roc_auc == expected


def test_buffers_may_be_reused():
    logits, target = model(10, 3)
    expected, m = logged(logits, target).summary(), logged(logits, target)
    logits[:], target[:] = 0, 0
    assert m.summary() == expected


@pytest.mark.parametrize(
    ("scores", "message"),
    [([0, 1], "holds labels"), ([[INF, 0], [0, 1]], "infinite in row 0"), ([[0, 1], [-INF, -INF]], "row 1")],
)
def test_a_bad_batch_changes_nothing(scores, message):
    m = logged([[2.0, -1]], [0])
    with pytest.raises(InputError, match=message):
        m.log(scores, [0, 1])
    assert (m.n, m.top_k_accuracy(1)) == (1, 1)


def test_what_a_logger_lacks_is_named():
    with pytest.raises(InputError, match=r"ece needs MetricLogger\(scores=True\)"):
        _ = MetricLogger().ece
    assert not hasattr(MetricLogger(), "macro_roc_auc")
    with pytest.raises(InputError, match="scores=True too"):
        MetricLogger(score_kind="logits")
    with pytest.raises(InputError, match="from 1 to 255"):
        MetricLogger(1000, scores=True).top_k_accuracy(256)
    for empty in (MetricLogger(scores=True), MetricLogger(3, scores=True)):
        assert np.isnan([empty.ece, empty.log_loss, empty.macro_roc_auc, empty.top_k_accuracy(1)]).all()
        assert pickle.loads(pickle.dumps(empty)).summary() == {"n": 0}


def test_adding_saving_and_reading_change_nothing(as_tight_as_1000_classes):
    logits, target = model(30_000, 3)
    m, restored = logged(logits, target, batch=500), MetricLogger()
    expected = m.summary()
    restored.load_state_dict(json.loads(json.dumps(m.state_dict())))
    for twin in restored, pickle.loads(pickle.dumps(m)), m.sync(), MetricLogger(scores=True) + m:
        assert twin.summary() == pytest.approx(expected, abs=1e-12)
        twin.log(-logits, target)
        assert twin.macro_roc_auc == pytest.approx(0.5, abs=0.1)
    assert pickle.loads(pickle.dumps(m)).summary() == pytest.approx(expected, abs=1e-12)
    with pytest.raises(InputError, match="damaged"):
        restored.load_state_dict(m.state_dict() | {"scores": m.state_dict()["scores"][:400]})


@pytest.mark.parametrize(
    "other",
    [
        MetricLogger(),
        logged([[0.5, 0.5]], [0], classes=["a", "b"]),
        logged([[2.0, 0]], [0], classes=["b", "a"]),
    ],
)
def test_loggers_that_cannot_be_added(other):
    with pytest.raises(InputError, match="Cannot add"):
        logged([[2.0, 0]], [0], classes=["a", "b"]) + other


def test_the_state_of_1000_classes_stops_growing():
    tracemalloc.start()
    logits, target = model(1024, 1000)
    start, m, most = tracemalloc.get_traced_memory()[0], MetricLogger(scores=True), 0
    for step in range(64):
        m.log(logits * np.float32(1 + step / 64), target)
        most = max(most, tracemalloc.get_traced_memory()[0] - start)
    tracemalloc.stop()
    assert most < 35e6
    assert len(pickle.dumps(m)) < 48e6
