import copy
import gc
import io
import json
import pickle
import subprocess
import sys
import tracemalloc
import weakref

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import confusion_matrix

from evalkit import InputError, MetricLogger
from evalkit.metrics.intervals import wilson

NAN = np.nan


def logged(predicted, target, *classes, weight=None, **settings):
    m = MetricLogger(*classes, **settings)
    m.log(predicted, target, weight)
    return m


def test_importing_and_counting_load_only_numpy():
    code = (
        "import sys; from evalkit import MetricLogger; m = MetricLogger(); m.log(['a'], ['b']); "
        "str(m), m.summary(), m.sync(); "
        "print([n for n in ('torch', 'pandas', 'matplotlib', 'scipy', 'sklearn') if n in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


# Counting


def test_rows_are_true_classes():
    m = logged([0, 1, 1, 1], [0, 0, 0, 1])
    assert m.matrix.tolist() == [[1, 2], [0, 1]]
    assert m.cells() == [(0, 0, 1), (0, 1, 2), (1, 1, 1)]
    assert m.most_confused() == [(0, 1, 2, 2 / 3)]
    assert_allclose([m.precision, m.recall], [[1, 1 / 3], [1 / 3, 1]])
    assert_allclose(m.to_frame()[["precision", "recall"]], [[1, 1 / 3], [1 / 3, 1]])
    assert m.summary(per_class=True)["recall/0"] == 1 / 3


def test_unused_classes_stay_out_of_the_average():
    assert logged([0, 1, 1, 1], [0, 0, 1, 1], 4).macro_f1 == pytest.approx(11 / 15)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_missing_class_does_not_shift_names(size):
    m = MetricLogger(["ant", "bee", "cow"])
    for start in range(0, 3, size):
        m.log([0, 2, 0][start : start + size], [0, 2, 2][start : start + size])
    assert_array_equal(m.recall, [1, NAN, 0.5])
    assert m.most_confused()[0].true == "cow"


def test_undefined_is_nan_for_a_class_and_zero_in_the_average():
    m = logged([0, 0, 1, 3, 0], [0, 0, 1, 1, 2], 5)
    assert_allclose(m.f1, [0.8, 2 / 3, 0, 0, NAN])
    assert_allclose([m.macro_precision, m.macro_recall, m.macro_f1], [5 / 12, 0.375, 11 / 30])


def test_class_accuracy_is_one_against_the_rest():
    m = logged([0, 0, 0, 0, 0, 2], [0, 0, 0, 0, 1, 2])
    assert m.accuracy == 5 / 6
    assert_allclose([m.recall, m.class_accuracy], [[1, 0, 1], [5 / 6, 5 / 6, 1]])
    assert_allclose([m.specificity, m.iou], [[0.5, 1, 1], [0.8, 0, 1]])


@pytest.mark.parametrize("ignore", [0, "pad"])
@pytest.mark.parametrize("form", ["positions", "names", "one-hot"])
def test_the_ignored_class_is_left_out(ignore, form):
    names, predicted, target = ["pad", "x", "y"], [1, 0, 1, 0, 2], [0, 0, 1, 1, 2]
    target = {"positions": target, "names": np.array(names)[target], "one-hot": np.eye(3)[target]}[form]
    m = logged(predicted, target, names, ignore_index=ignore)
    assert (m.n, m.accuracy, m.macro_recall, m.micro_precision) == (3, 2 / 3, 0.75, 1)
    assert_array_equal(m.precision, [NAN, 1, 1])


def test_padding_is_dropped_whatever_its_scores():
    m = logged([[NAN, NAN], [0.1, 0.9]], [-100, 1], ignore_index=-100)
    before = m.state_dict()
    m.log([[0.3, 0.7]], [-100])
    assert m.cells() == [(1, 1, 1)]
    assert m.state_dict() == before
    assert logged([7, 1], [-100, 1], ignore_index=-100).classes == [0, 1]
    assert logged(["x", "a"], ["pad", "a"], ignore_index="pad").classes == ["a"]


def test_a_learnt_ignored_name_stays_out_of_the_average():
    m = logged(["z", "pad", "a"], ["z", "z", "a"], ignore_index="pad")
    assert (m.classes, m.macro_recall) == (["a", "pad", "z"], 0.75)


@pytest.mark.parametrize("rows", [1, 5000, 70_000])
@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint64", ">i4"])
def test_narrow_integers_do_not_overflow(dtype, rows):
    labels = np.full(rows, 19, dtype)
    assert logged(labels, labels, 20).cells() == [(19, 19, rows)]


def test_counts_stay_exact_past_float32():
    labels = np.broadcast_to(np.uint8(1), 2**24)
    m = logged(labels, labels, 2)
    m.log(1, 1)
    assert m.matrix[1, 1] == 16_777_217
    assert m.matrix.dtype == np.int64


def test_weights():
    m = logged([0, 1, 1, 0], [0, 0, 1, 1], weight=[0.5, 1.5, 2, 0])
    assert m.accuracy == 0.625
    assert m.state_dict() == logged([0, 1, 1], [0, 0, 1], weight=[0.5, 1.5, 2]).state_dict()
    assert_allclose(m.interval("accuracy"), wilson(0.625, 4**2 / 6.5))
    m.log(1, 1)
    assert m.matrix.tolist() == [[0.5, 1.5], [0, 3]]


def test_a_row_that_weighs_nothing_is_as_good_as_absent():
    assert logged(["a", "b"], ["a", None], weight=[1, 0]).classes == ["a"]
    assert logged([1, 9], [1, NAN], weight=[1, 0]).classes == [0, 1]
    assert logged(["a"], ["a"], weight=0).classes == []


def test_a_weight_covers_a_whole_label_map():
    maps = np.full((2, 3, 2), 2)
    assert logged(maps, maps, weight=[1, 0.5]).n == 9


def test_results_are_neither_stale_nor_shared():
    m = logged([0, 1], [0, 0], 2)
    first = m.matrix, m.recall, m.support
    for array in m.matrix, m.recall, m.support, m.interval("recall")[0]:
        array[:] = 7
    assert_array_equal(m.recall, [0.5, NAN])
    assert m.support.tolist() == [2, 0]
    m.reset()
    m.log([1], [1])
    assert (m.matrix.tolist(), m.accuracy) == ([[0, 0], [0, 1]], 1)
    assert (first[0].tolist(), first[1][0]) == ([[1, 1], [0, 0]], 0.5)


def test_reset_forgets_only_learnt_classes():
    learnt, declared = logged([[0.2, 0.8]], [1]), logged([1], [1], ["a", "b"])
    learnt.reset()
    declared.reset()
    learnt.log("x", "x")
    assert (learnt.classes, declared.classes) == (["x"], ["a", "b"])


@pytest.mark.parametrize("k", [50_000, 100_000])
def test_very_many_classes(k):
    tracemalloc.start()
    m = logged([7, k - 1, 13], [7, k - 1, 12], k)
    assert (m.accuracy, m.macro_f1, m.most_confused(1)[0][:2]) == (2 / 3, 0.5, (12, 13))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * k
    assert len(str(m).splitlines()) < 50
    with pytest.raises(InputError, match=r"cells\(\)"):
        _ = m.matrix


def test_tensors_are_not_retained():
    torch = pytest.importorskip("torch")
    scores, target = torch.tensor([[0.0, 1.0]], requires_grad=True) * 2, torch.tensor([1])
    m, alive = logged(scores, target, 2), weakref.ref(scores)
    scores.detach()[0, 0] = 9
    target[0] = 0
    del scores
    gc.collect()
    assert alive() is None
    assert m.cells() == [(1, 1, 1)]


def test_an_empty_logger_can_be_read():
    for m in MetricLogger(), logged([], [], 2), logged(np.zeros((0, 3)), np.zeros(0, int)):
        assert np.isnan([m.accuracy, m.macro_f1, m.mcc, *m.interval("kappa"), *m.recall]).all()
        assert (m.summary(), m.most_confused(), m.matrix.sum()) == ({"n": 0.0}, [], 0)
        assert str(m) == "No rows logged."


# Scores and shapes


def test_logits_are_not_guessed_batch_by_batch():
    m = logged([0.2, 0.3], [1, 1], threshold=0)
    m.log([-0.5, -3], [0, 0])
    assert (m.n, m.accuracy) == (4, 1)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_score_at_the_threshold_is_a_tie_that_class_0_wins(dtype):
    assert logged(np.array([0.3, 0.31], dtype), [0, 1], threshold=np.float64(0.3)).accuracy == 1


@pytest.mark.parametrize("shape", [(64, 9), (3, 4, 4)])
def test_scores_whose_class_axis_could_be_either_are_refused_until_it_is_named(shape):
    target = np.random.default_rng(0).integers(shape[-1], size=shape)
    last = np.eye(shape[-1])[target]
    with pytest.raises(InputError, match=r"class_axis=1.*class_axis=-1"):
        logged(last, target)
    assert logged(last, target, class_axis=-1).accuracy == 1
    assert logged(last, last, class_axis=-1).n == target.size
    assert logged(target, last, class_axis=-1).accuracy == 1
    assert logged(np.moveaxis(last, -1, 1), target, class_axis=1).accuracy == 1


def test_an_earlier_batch_settles_the_class_axis():
    target = np.array([[0, 2, 2, 1], [1, 1, 0, 0]])
    scores = np.moveaxis(np.eye(3)[target], -1, 1)
    m = logged(scores, target)
    m.reset()
    m = pickle.loads(pickle.dumps(m))
    m.log(scores[..., :3], target[:, :3])
    assert (m.n, m.accuracy) == (6, 1)
    with pytest.raises(InputError, match="pass class_axis=1"):
        logged(scores, target, class_axis=-1)


def test_class_axis_changes_nothing_for_label_maps():
    predicted, target, weight = np.random.default_rng(0).integers(1, 4, size=(3, 2, 5, 6))
    expected = logged(predicted, target, weight=weight).matrix
    assert_array_equal(logged(predicted, target, weight=weight.tolist(), class_axis=-1).matrix, expected)


MAPS = np.arange(24).reshape(2, 3, 4) % 5
HOT_MAPS = np.moveaxis(np.eye(5)[MAPS], -1, 1)


@pytest.mark.parametrize(
    ("predicted", "target", "settings", "n"),
    [
        ([[0.9], [0.2], [0.7]], [1, 0, 1], {"threshold": 0.5}, 3),
        ([[0.9], [0.2]], [[1.0], [0.0]], {"threshold": 0.5}, 2),
        ([0.9, 0.2], [[True], [False]], {"threshold": 0.5}, 2),
        ([0.9, 0.2], [[0, 1], [1, 0]], {"threshold": 0.5}, 2),
        ([7, 3], [1, 0], {"threshold": 5, "one_hot": True}, 2),
        ([2.5, -1.0], [1, -1], {"threshold": 0, "classes": [-1, 1]}, 2),
        (0.9, 1, {"threshold": 0.5}, 1),
        ([[0.1, 0.7, 0.2]], [1], {}, 1),
        ([[0.1, 0.7, 0.2]], [[1]], {}, 1),
        ([0.1, 0.7, 0.2], 1, {}, 1),
        ([0.1, 0.7, 0.2], [0, 1, 0], {"one_hot": True}, 1),
        ("cat", "cat", {}, 1),
        ([[2], [0]], [2, 0], {}, 2),
        ([[-np.inf, 0.0], [np.inf, -np.inf]], [1, 0], {}, 2),
        ([[0.1, 0.9], [0.8, 0.2]], [[0, 1], [1, 0]], {}, 2),
        ([[0, 1], [1, 0]], [1, 0], {}, 2),
        ([[0, 1], [1, 0]], [[0, 1], [1, 0]], {"one_hot": True}, 2),
        ([[0, 1], [1, 0]], [[0, 1], [1, 0]], {"one_hot": False}, 4),
        (MAPS, MAPS, {}, 24),
        (MAPS, MAPS[:, None], {}, 24),
        (MAPS.astype(str), MAPS.astype(str), {}, 24),
        (HOT_MAPS, MAPS, {}, 24),
        (HOT_MAPS, MAPS[:, None], {}, 24),
        (HOT_MAPS[:, :, :1], MAPS[:, :1], {}, 8),
        (HOT_MAPS * 0.9, HOT_MAPS, {}, 24),
        (MAPS / 5, MAPS > 2, {"threshold": 0.5}, 24),
        (MAPS[:, None] / 5, MAPS[:, None] > 2, {"threshold": 0.5}, 24),
    ],
)
def test_shapes(predicted, target, settings, n):
    m = logged(predicted, target, **settings)
    m.log(predicted, target)  # again, now that the classes are known
    assert (m.n, m.accuracy) == (2 * n, 1)


@given(
    st.data(),
    st.sampled_from([{}, {"threshold": 0.5}, {"ignore_index": 1}, {"ignore_index": -1}, {"one_hot": True}]),
)
def test_the_shortcut_and_the_full_checks_agree(data, settings):
    def outcome(weight):  # any weight rules the shortcut out
        try:
            return logged(predicted, target, 2, weight=weight, **settings).cells()
        except InputError as error:
            return str(error)

    score, label = st.sampled_from([0.0, 0.5, 1.0, -np.inf, NAN]), st.sampled_from([0, 1, 0, 1, -1, 2])
    rows = data.draw(st.sampled_from([score, label, st.tuples(score, score)]))
    predicted, target = zip(*data.draw(st.lists(st.tuples(rows, label), min_size=1, max_size=3)), strict=True)
    assert outcome(None) == outcome(1)


def test_the_lowest_class_wins_a_tie():
    assert logged(np.full((4, 4), 0.25), [0, 0, 0, 1]).accuracy == 0.75


@pytest.mark.parametrize("shape", [(3, 3), (300, 100), (5000, 3), (3, 3, 2000)])
def test_one_nan_anywhere_is_found(shape):
    scores = np.ones(shape, np.float32)
    scores[:, 0] = np.inf
    scores[2].flat[-1] = NAN
    with pytest.raises(InputError, match=r"NaN scores in row 2\."):
        logged(scores, np.zeros((shape[0], *shape[2:]), int), shape[1])


@pytest.mark.parametrize(
    ("predicted", "target", "settings", "message"),
    [
        ([[NAN, NAN, NAN], [0.1, NAN, 0.9]], [0, 1], {}, "NaN scores in rows 0, 1"),
        ([NAN, 0.2], [0, 1], {"threshold": 0.5}, "NaN scores in row 0"),
        ([0.9, 0.2], [1, 0], {}, "fractional.*threshold"),
        ([[0.9], [0.2]], [1, 0], {}, "fractional.*threshold"),
        ([[0.1, 0.9]], [1], {"threshold": 0.3}, "threshold is for one column"),
        (np.ones((2, 4, 3)), np.ones((2, 4), int), {}, "Move the class axis"),
        (np.ones((2, 3)) / 3, [[0.7, 0.3, 0], [0, 0.4, 0.6]], {}, "Soft"),
        (np.ones((2, 3)) / 3, [[0.7, 0.3, 0], [0, 0.4, 0.6]], {"one_hot": True}, "Soft"),
        (np.ones((1, 3)) / 3, [[1, 1, 0]], {"one_hot": True}, "task=.multilabel"),
        ([1, 0], [[0.1, 0.9], [0.8, 0.2]], {}, "predicted comes first"),
        ([[0, 1], [1, 0]], [[0, 1], [1, 0]], {}, "one_hot"),
        ([[0.1, 0.9]], [1], {"one_hot": False}, "one_hot=False"),
        ([1, 1], [1, 1], {"one_hot": True}, "one_hot=True"),
        ([0, 1, 1], [0, 1], {}, r"\(3,\).*\(2,\)"),
        ([1], [0, 1], {"classes": 2}, r"\(1,\).*\(2,\)"),
        ([], [1], {}, r"\(0,\).*\(1,\)"),
        ([[0.1, 0.9], [0.2]], [0, 1], {}, "ragged"),
        (["0", "1"], [0, 1], {}, "integers in target, text in predicted"),
        (["a", 1], ["a", "a"], {}, "mixes text"),
        ([0, 1], [0, NAN], {}, "target is NaN.* row 1"),
        (["a", "b"], ["a", None], {}, "None in row 1"),
        (["a", "b"], pd.Series(["a", None], dtype="string"), {}, "<NA> in row 1"),
        (["a", "b"], ["a", NAN], {}, "nan in row 1"),
        ([1j], [0], {}, "complex"),
        (np.eye(3), [1, 2, 3], {}, "start at 1"),
        (np.eye(2), [0, -7], {}, "got -7.*ignore_index"),
        (np.eye(2), ["a", "b"], {}, "Pass classes"),
        (np.eye(2), [0, 1], {"classes": 3}, "for 3 classes.*got 2"),
        ([0, 5], [0, 1], {"classes": 3}, "predicted to be from 0 to 2.*got 5"),
        (["a", "c"], ["a", "b"], {"classes": ["a", "b"]}, "predicted.*got 'c'"),
        (["crane"], [0], {"classes": ["crane", "crane"]}, "more than one class"),
        ([0, 10**12], [0, 5], {}, "under 1,000,000"),
        ([0, 10**30], [0, 5], {}, "predicted"),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(predicted, target, settings, message):
    m = MetricLogger(**settings)
    before = m.state_dict()
    with pytest.raises(InputError, match=message):
        m.log(predicted, target)
    assert m.state_dict() == before


@pytest.mark.parametrize("weight", [[1, -1], [1, NAN], [np.inf, 1], [1, 1, 1], ["a", "b"]])
def test_bad_weights_change_nothing(weight):
    m = logged("a", "a")
    with pytest.raises(InputError, match="weight"):
        m.log(["b", "c"], ["b", "c"], weight)
    assert (m.classes, m.n) == (["a"], 1)


@pytest.mark.parametrize(
    "settings",
    [
        {"classes": 0},
        {"classes": 2.5},
        {"classes": True},
        {"classes": "abc"},
        {"classes": []},
        {"classes": {"a", "b"}},
        {"classes": {"b": 1, "a": 0}},
        {"classes": [1, 1]},
        {"classes": 3, "threshold": 0.5},
        {"threshold": NAN},
        {"threshold": 0.5, "one_hot": False},
        {"one_hot": "yes"},
        {"ignore_index": [0, 1]},
        {"ignore_index": "0", "classes": 3},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        MetricLogger(**settings)


# Labels


def test_whole_floats_and_booleans_are_integers():
    m = logged([0.0, 1.0, 1.0], [0, 1, 2])
    assert (m.classes, m.accuracy) == ([0, 1, 2], 2 / 3)
    assert logged([False], [False]).classes == [0, 1]
    assert logged([True, False], [1, 1], [True, False]).matrix.tolist() == [[1, 1], [0, 0]]
    assert logged([[0.2, 0.8]], [True], ["no", "yes"]).accuracy == 1


@pytest.mark.parametrize("classes", [[1, 2, 10], [1, 10, 2], ["1", "10", "2"], range(1, 4), [10**12, -5, 0]])
def test_the_order_of_score_columns_is_kept(classes):
    m = logged(np.eye(3), list(classes), classes)
    assert (m.classes, m.accuracy) == (list(classes), 1)


def test_text_stays_as_it_is():
    names = ["", "007", "07", "7", "NA", "None", "null", "猫"]
    assert logged(names, np.array(names)).classes == names


def test_a_name_used_twice_is_two_classes():
    m = logged([0, 2], [2, 2], ["crane", "owl", "crane"])
    assert_array_equal(m.recall, [NAN, NAN, 0.5])
    assert "crane (2)" in str(m) and ">crane<" in m._repr_html_() and "crane (2)" in m._repr_html_()
    assert (m + m).support.tolist() == [0, 0, 4]


def test_scores_fix_the_number_of_classes():
    m = logged([0], [1])
    m.log(np.eye(3), [0, 1, 2])
    for batch in (np.eye(4), [0, 1, 2, 2]), ([3], [3]):
        with pytest.raises(InputError, match="3 classes"):
            m.log(*batch)
    with pytest.raises(InputError, match="Pass classes"):
        logged([5], [5]).log(np.eye(3), [0, 1, 2])


POOLS = st.sampled_from([[0, 1, 2, 6], [-2, 0, 3, 40], ["b", "a", "10", "2"]])
BATCHES = POOLS.flatmap(
    lambda pool: st.lists(st.lists(st.tuples(*[st.sampled_from(pool)] * 2), min_size=1), min_size=1)
)


@given(BATCHES)
@pytest.mark.filterwarnings("ignore:A single label")
def test_batching_adding_and_restoring_agree_with_scikit_learn(batches):
    predicted, target = zip(*(row for batch in batches for row in batch), strict=True)
    labels = sorted({*predicted, *target})
    if isinstance(labels[0], int) and labels[0] >= 0:
        labels = list(range(labels[-1] + 1))
    streamed = MetricLogger()
    for batch in batches:
        streamed = pickle.loads(pickle.dumps(streamed))
        streamed.log(*zip(*batch, strict=True))
    parts = [logged(*zip(*batch, strict=True)) for batch in batches]
    for m in streamed, sum(parts), sum(parts[::-1], MetricLogger()):
        assert m.classes == labels
        assert_array_equal(m.matrix, confusion_matrix(target, predicted, labels=labels))


@pytest.mark.parametrize("k", [3, 700])
@pytest.mark.parametrize("kind", [int, str, "negative"])
def test_long_streams_and_large_batches_agree(k, kind):
    predicted, target = np.random.default_rng(0).integers(0, k, (2, 150_000))
    names = np.arange(k) - 2 if kind == "negative" else np.arange(k).astype(kind)
    streamed = MetricLogger()
    for rows in np.array_split(np.argsort(target, kind="stable"), 100):
        streamed.log(names[predicted[rows]], names[target[rows]])
    expected = confusion_matrix(target, predicted, labels=np.argsort(names))
    assert_array_equal(streamed.matrix, expected)
    assert_array_equal(logged(names[predicted], names[target]).matrix, expected)


# Reading


def test_most_confused():
    m = logged(list("bbbaaaaaaaccab"), list("aaaaaaaaaabbcb"), list("abc"))
    assert m.most_confused() == [("a", "b", 3, 0.3), ("b", "c", 2, 2 / 3), ("c", "a", 1, 1)]
    assert [pair.true for pair in m.most_confused(2, by="rate")] == ["c", "b"]
    m.log(["a", "a"], ["b", "b"])
    assert [pair[:3] for pair in m.most_confused()][1:3] == [("b", "a", 2), ("b", "c", 2)]
    assert m.most_confused(1, directed=False) == [("a", "b", 5, 5 / 15)]
    with pytest.raises(InputError, match="'count' or 'rate'"):
        m.most_confused(by="size")


def test_summary_is_flat_finite_floats_under_safe_keys():
    m = logged([0, 1, 1], [0, 1, 2], ["T-shirt/top", "a&b", "a|b", "unseen"])
    summary = m.summary("val/", per_class=True)
    assert all(type(value) is float and np.isfinite(value) for value in summary.values())
    assert summary["val/macro_f1_low"] < summary["val/macro_f1"] == m.macro_f1 < summary["val/macro_f1_high"]
    recalls = {key: value for key, value in summary.items() if key.startswith("val/recall/")}
    assert recalls == {"val/recall/T-shirt_top": 1, "val/recall/a_b.1": 1, "val/recall/a_b.2": 0}
    assert all(getattr(m, name) == value for name, value in m.summary().items() if hasattr(m, name))


def test_print():
    assert str(logged([0, 1, 1, 1], [0, 0, 0, 1], ["猫", "a\nb", "[bold]"])).splitlines()[:7] == [
        "class   precision  recall      f1  support",
        "猫         1.0000  0.3333  0.5000        3",
        "a\\nb       0.3333  1.0000  0.5000        1",
        "[bold]        n/a     n/a     n/a        0",
        "",
        "n = 4               value       95% interval",
        "accuracy           0.5000   0.1500 to 0.8500",
    ]


def test_print_survives_an_ascii_terminal(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    print(logged("猫", "猫"), flush=True)
    assert b"\\u732b" in sys.stdout.buffer.getvalue()


def test_a_notebook_shows_the_matrix_with_names_as_text():
    html = logged([0, 1, 1], [0, 0, 0], ["<unk>", "R&D"])._repr_html_()
    assert "<unk>" not in html
    row = html.split('<th scope="row">&lt;unk&gt;</th>')[1].split("</tr>")[0]
    assert row.index(">1</td>") < row.index(">2</td>")
    assert "other (970)" in logged([1], [0], 1000)._repr_html_()


# Adding and saving


def test_adding_aligns_by_label_and_changes_neither():
    left, right = logged(["b"], ["a"], ["a", "b"]), logged(["b"], ["c"], ["c", "b"])
    both = left + right
    assert (both.classes, both.matrix.tolist()) == (list("abc"), [[0, 1, 0], [0, 0, 0], [0, 1, 0]])
    both.log("a", "a")
    assert (left.n, right.n, left.classes) == (1, 1, ["a", "b"])
    assert (logged([1], [1]) + left).cells() == [(0, 1, 1), (1, 1, 1)]
    assert (logged([10], [10]) + logged([1], [1], [10, 1])).matrix.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    "other", [logged([0], [0]), logged("a", "a", ignore_index="b"), logged([0], [0], ["a", "a"])]
)
def test_loggers_that_cannot_be_added(other):
    with pytest.raises(InputError, match="Cannot"):
        logged("a", "a") + other


def test_state_survives_json_and_copies_are_independent():
    m = logged([0.9, 0.2], ["b", "b"], ["a", "b"], threshold=0.5, weight=[1, 3])
    restored = MetricLogger()
    restored.load_state_dict(json.loads(json.dumps(m.state_dict())))
    for twin in restored, copy.copy(m), m.sync():
        assert twin.summary() == m.summary()
        twin.log(0.7, "b")
        assert (twin.n, m.n) == (5, 4)


def test_state_loads_from_a_weights_only_checkpoint(tmp_path):
    torch = pytest.importorskip("torch")
    torch.save(
        logged(np.array(["a"]), np.array(["b"]), ignore_index=np.str_("c")).state_dict(), tmp_path / "m.pt"
    )
    m = MetricLogger()
    m.load_state_dict(torch.load(tmp_path / "m.pt", weights_only=True))
    assert m.most_confused() == [("b", "a", 1, 1)]


@pytest.mark.parametrize("change", [{"version": 2}, {"cells": {}}, {"classes": {"labels": 1, "fixed": True}}])
def test_a_bad_state_changes_nothing(change):
    m = logged([1], [1])
    with pytest.raises(InputError, match="state_dict"):
        m.load_state_dict(logged([2], [2]).state_dict() | change)
    assert m.cells() == [(1, 1, 1)]


@pytest.mark.parametrize(
    ("classes", "columns", "winner"),
    [([1, 10, 2], [1, 2, 10], 2), ([2, 1, 0], [0, 1, 2], 1), (list("cab"), list("xyz"), "a")],
)
def test_a_frames_columns_go_by_name_only_if_named_after_the_classes(classes, columns, winner):
    assert logged(pd.DataFrame([[0.1, 0.7, 0.2]], columns=columns), [winner], classes).accuracy == 1


@given(st.data(), st.integers(2, 4))
def test_narrow_float32_batches_count_as_any_others(data, k):
    def outcome(dtype):
        m = MetricLogger(k)
        try:
            for _ in range(2):
                m.log(np.array(scores, dtype, order="F"), np.array(target))
        except InputError as error:
            return str(error)
        return pickle.loads(pickle.dumps(m)).cells()

    score = st.sampled_from([0.0, -0.0, 0.5, 0.5, 1.0, 1.0, -np.inf, np.inf, NAN])
    row = st.tuples(st.tuples(*[score] * k), st.sampled_from([0, 1, 0, 1, 2, -1, -100]))
    scores, target = zip(*data.draw(st.lists(row, min_size=1, max_size=3)), strict=True)
    assert outcome(np.float32) == outcome(np.float64)
