"""The logger, the writer and `evaluate` read the same labels in the same way."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from evalkit import InputError, MetricLogger, RunWriter, check, compare, evaluate


def three_ways(folder, target, predicted, classes=None):
    logger = MetricLogger(classes)
    with RunWriter(folder, classes) as run:
        for rows in np.array_split(np.arange(len(target)), 2):
            for sink in (logger, run):
                sink.log(np.array(predicted)[rows], np.array(target)[rows])
    arrays = evaluate(
        target=target, predicted=predicted, classes=classes, task="classification", depth="metrics"
    )
    summaries = logger.summary(), evaluate(folder, depth="metrics").summary(), arrays.summary()
    return [(one["n"], round(one["accuracy"], 9), round(one["macro_f1"], 9)) for one in summaries]


@pytest.mark.parametrize(
    ("target", "predicted", "classes", "n", "accuracy"),
    [
        ([0, 1, 2, -1, -1], [0, 1, 2, 0, 1], None, 3, 1),
        ([0, 1, 2, -1, -100], [0, 1, 2, 0, 1], 3, 3, 1),
        ([0, 1, -100, 1], [0, 0, 0, 1], ["ok", "bad"], 3, 2 / 3),
        ([0, 1, 2, -1, -1], [0, 1, 2, -1, 1], None, 5, 0.8),
        ([-1, 1, 1, -1], [1, 1, 1, 1], None, 4, 0.5),
        ([-1, 0, 1, -100], [0, 0, 1, 1], [-1, 0, 1], 3, 2 / 3),
    ],
)
def test_padding_is_no_label_unless_predicted_listed_or_paired(
    tmp_path, target, predicted, classes, n, accuracy
):
    first, *others = three_ways(tmp_path, target, predicted, classes)
    assert first[:2] == pytest.approx((n, accuracy)) and others == [first, first]


@given(
    rows=st.lists(
        st.tuples(st.sampled_from([0, 1, 2, 5, -1, -100]), st.sampled_from([0, 1, 2, 5])),
        min_size=4,
        max_size=12,
    )
)
def test_any_integer_labels_give_one_result(tmp_path_factory, rows):
    target, predicted = map(list, zip((2, 2), *rows, strict=True))
    try:
        first, *others = three_ways(tmp_path_factory.mktemp("run"), target, predicted)
    except InputError:  # a question is no figure
        assume(False)
    assert others == [first, first]


def test_the_logger_does_not_take_one_of_the_pair_for_padding():
    with pytest.raises(InputError, match="got -1"):
        MetricLogger().log([[0.9, 0.1], [0.2, 0.8]], [-1, 1])


def test_a_blank_answer_is_wrong_and_no_class():
    answers = {"target": ["a", "a", "b", "b"], "predicted": ["a", None, "b", "a"]}
    found = evaluate(answers, free_text=True).summary()
    assert (found["accuracy"], found["no_answer_rate"], found["macro_recall"]) == (0.5, 0.25, 0.5)
    assert found["answered_accuracy"] == pytest.approx(2 / 3)
    assert found["macro_f1"] == pytest.approx((1 / 2 + 2 / 3) / 2)
    perfect = answers | {"predicted": answers["target"]}
    for runs, sign in (((answers, perfect), 1), ((perfect, answers), -1)):
        change = compare(*runs, free_text=True).to_dict()["comparisons"][0]["metrics"]["macro_recall"][
            "change"
        ]
        assert change["value"] == pytest.approx(sign * 0.5)


@pytest.mark.parametrize("classes", [list("abcdefghij"), ["no", "yes"]])
def test_a_truth_file_for_other_rows_is_refused(tmp_path, classes):
    rng = np.random.default_rng(0)
    target = rng.integers(len(classes), size=300)
    for name in ("old", "new"):
        with RunWriter(tmp_path / name, classes) as run:
            run.log(np.where(rng.random(300) < 0.9, target, 0), target, ids=range(300))
    fixed = np.where(np.arange(300) < 15, 1, target)
    for name, labels in (("fixed", fixed), ("other", rng.permutation(target))):
        (tmp_path / f"{name}.csv").write_text(
            "id,label\n" + "".join(f"{i},{classes[k]}\n" for i, k in enumerate(labels))
        )
    assert evaluate(tmp_path / "new", truth=tmp_path / "fixed.csv").summary()["accuracy"] > 0.8
    with pytest.raises(InputError, match="its own labels") as refusal:
        compare(tmp_path / "old", tmp_path / "new", truth=tmp_path / "other.csv")
    advised = refusal.value.advice[0].options
    assert check(tmp_path / "new", truth=tmp_path / "other.csv", maximum={"accuracy": 0.6}, **advised)
