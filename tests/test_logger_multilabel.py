"""`MetricLogger(task="multilabel")`."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import metrics

from evalkit import InputError, MetricLogger
from evalkit.metrics.intervals import wilson

NAN = np.nan


def logged(predicted, target, weight=None, batch=64, **settings):
    m = MetricLogger(task="multilabel", **settings)
    for start in range(0, len(target), batch):
        rows = slice(start, start + batch)
        m.log(predicted[rows], target[rows], None if weight is None else weight[rows])
    return m


def model(n, k, seed=0):
    random = np.random.default_rng(seed)
    target = (random.random((n, k)) < 0.15).astype(int)
    return target * 3 - 2.5 + random.normal(size=(n, k)), target


@given(st.integers(0, 2**32 - 1), st.integers(1, 90), st.booleans(), st.booleans())
def test_scikit_learn_agrees(seed, batch, weighted, as_logits):
    logits, y = model(80, 5, seed)
    y[0], y[1] = 1, 0
    w = np.r_[1, 1, np.random.default_rng(seed).choice([0, 0.5, 3], 78)] if weighted else None
    m, p = (
        logged(
            logits if as_logits else expit(logits),
            y,
            w,
            batch,
            scores=True,
            score_kind="logits" if as_logits else None,
        ),
        logits > 0,
    )
    options = {"sample_weight": w, "zero_division": 0}
    expected = {
        "sample_f1": metrics.f1_score(y, p, average="samples", **options),
        "subset_accuracy": metrics.accuracy_score(y, p, sample_weight=w),
        "hamming_loss": metrics.hamming_loss(y, p, sample_weight=w),
    }
    for average in ("micro", "macro"):
        figures = metrics.precision_recall_fscore_support(y, p, average=average, **options)
        expected |= {f"{average}_{name}": figures[i] for i, name in enumerate(("precision", "recall", "f1"))}
        for name in ("roc_auc", "average_precision"):
            score = getattr(metrics, f"{name}_score")
            expected[f"{average}_{name}"] = score(y, logits, average=average, sample_weight=w)
    summary = m.summary()
    assert {name: getattr(m, name) for name in expected} == pytest.approx(expected)
    assert {name: summary[name] for name in expected} == pytest.approx(expected)
    assert_allclose(m.recall, metrics.recall_score(y, p, average=None, **options))


@pytest.mark.parametrize(("unknown", "settings"), [(-1, {}), (NAN, {}), (255, {"ignore_index": 255})])
def test_an_unknown_cell_is_left_out_alone(unknown, settings):
    target = [[1, unknown], [0, 1], [unknown, 0], [unknown, unknown]]
    m = logged([[0.9, NAN], [0.6, 0.4], [7, 0.1], [NAN, NAN]], target, batch=1, scores=True, **settings)
    assert (m.n, m.support.tolist(), m.hamming_loss, m.micro_f1) == (3, [1, 1], 0.5, 0.5)
    assert (m.subset_accuracy, m.macro_roc_auc, m.micro_roc_auc) == (2 / 3, 1, 0.75)


def test_rows_that_could_be_masks_get_a_question():
    logits, target = model(1000, 6)
    probs, given_labels = expit(logits), (logits > 0).astype(int)
    for predicted, settings in ((probs, {"threshold": 0.5}), (probs, {}), (given_labels, {"classes": 6})):
        with pytest.raises(InputError, match=r"task='multilabel'.*task='classification'"):
            MetricLogger(**settings).log(predicted, target)
    masks = MetricLogger(task="classification", threshold=0.5)
    masks.log(probs, target)
    assert (masks.n, round(masks.accuracy, 3)) == (6000, 0.946)
    assert (
        logged(probs, target).micro_f1
        == logged(given_labels, target).micro_f1
        == pytest.approx(0.8, abs=1e-3)
    )


def test_sequences_of_other_labels_get_no_question():
    for settings, batches in (({}, [[[0, 2, 1]], [[0, 1, 1]]]), ({"classes": 9}, [[[0, 1, 1]]] * 2)):
        m = MetricLogger(**settings)
        for batch in batches:
            m.log(batch, batch)
        assert m.n == 6


def test_the_threshold_is_never_guessed_batch_by_batch():
    m = logged([[-0.5, 0.2], [0.3, 0.1]], [[0, 1], [1, 1]], batch=1)
    assert m.subset_accuracy == 1
    with pytest.raises(InputError, match="score_kind"):
        logged([[0.3, 0.1], [-0.5, 0.2]], [[1, 1], [0, 1]], batch=1)
    assert logged([[0.3, 0.1], [-0.5, 0.2]], [[1, 0], [0, 0]], batch=1, threshold=0.2).subset_accuracy == 1


def test_one_row_maps_and_named_columns():
    logits, target = model(24, 3)
    expected = logged(logits, target).summary()
    for axis in (1, -1):
        m = MetricLogger(task="multilabel", class_axis=axis)
        m.log(*(np.moveaxis(array.reshape(2, 3, 4, 3), -1, axis) for array in (logits, target)), np.ones(2))
        assert m.summary() == pytest.approx(expected)
    m = MetricLogger(["rain", "sun"], task="multilabel")
    m.log([True, False], [1, 0])
    m.log(pd.DataFrame({"sun": [0.9], "rain": [0.2]}), [[0, 1]])
    assert (m.n, m.subset_accuracy, m.summary(per_class=True)["f1/sun"]) == (2, 1, 1)
    assert list(m.to_frame().index) == ["rain", "sun"] and "subset_accuracy" in str(m)


@pytest.mark.parametrize(
    ("predicted", "target", "message"),
    [
        ([[0.5, 0.5]], [1], "two .N, K. arrays"),
        ([["a", "b"]], [["a", "b"]], "MultiLabelBinarizer"),
        ([[0.5, 0.5]], [[0.9, 0.1]], "0.9 in row 0"),
        ([[0.5, 0.5], [NAN, 0.5]], [[1, 0], [0, 0]], "NaN scores in row 1"),
        ([[2, 0]], [[1, 0]], "pass threshold"),
        ([[0.5, 0.5, 0.5]], [[1, 0, 0]], "2 classes"),
    ],
)
def test_a_bad_batch_changes_nothing(predicted, target, message):
    m = logged([[0.9, 0.1]], [[1, 0]])
    with pytest.raises(InputError, match=message):
        m.log(predicted, target)
    assert (m.n, m.hamming_loss) == (1, 0)


@pytest.mark.parametrize("name", ["accuracy", "matrix", "mcc", "ece"])
def test_figures_of_one_class_a_row_are_refused(name):
    with pytest.raises(InputError, match="is multi-label"):
        getattr(logged([[1, 0]], [[1, 0]]), name)


def test_intervals_allow_for_labels_that_fail_together():
    logits, target = model(300, 1)
    alone, copies = logged(logits, target), logged(logits.repeat(20, 1), target.repeat(20, 1))
    for name in ("micro_recall", "micro_f1", "hamming_loss"):
        assert copies.interval(name) == pytest.approx(alone.interval(name))
    assert_allclose(np.ravel(alone.interval("recall")), wilson(alone.micro_recall, target.sum()))
    assert_allclose(alone.interval("micro_recall"), wilson(alone.micro_recall, target.sum()))
    assert np.isnan(alone.interval("macro_f1")).all()


@pytest.mark.parametrize("scores", [False, True])
def test_adding_and_saving(scores):
    logits, target = model(200, 4)
    names = list("abcd")
    first = logged(logits[:50], target[:50], scores=scores)
    total = sum(
        [first, logged([], [], scores=scores), logged(logits[50:], target[50:], scores=scores, classes=names)]
    )
    restored = MetricLogger()
    restored.load_state_dict(json.loads(json.dumps(total.state_dict())))
    for twin in total, restored, pickle.loads(pickle.dumps(total)), total.sync():
        assert twin.summary() == pytest.approx(logged(logits, target, scores=scores).summary())
        assert (twin.classes, type(twin.n), first.n) == (names, int, 50)
    for other in (MetricLogger(), logged(logits, target, scores=scores, classes=names[::-1])):
        with pytest.raises(InputError, match="Cannot add"):
            total + other
    total.reset()
    for empty in (total, logged([], [], scores=scores)):
        assert pickle.loads(pickle.dumps(empty)).summary() == {"n": 0}
        assert len(empty.to_frame()) == len(empty.classes)
