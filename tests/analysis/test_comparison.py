import math
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from paired_runs import changed, noisy_logits, run_of
from scipy import special, stats
from sklearn import metrics

import evalkit
from evalkit.analysis.settings import Settings
from evalkit.comparison.entrants import Entrant
from evalkit.comparison.runs import compare_runs
from evalkit.errors import InputError


def compare(base, *new, common=False, **settings):
    return compare_runs(Entrant.of(base), list(map(Entrant.of, new)), Settings(**settings), common)


def only(base, new, **options):
    (one,) = compare(base, new, **options).comparisons
    return one


def test_a_case_worked_by_hand():
    target = [0, 0, 0, 1, 1, 2]
    one = only(run_of(target, [0, 1, 1, 1, 1, 0]), run_of(target, [0, 0, 0, 2, 1, 1]))
    assert (one.fixed, one.broken, one.outcome) == (2, 1, "unclear")
    assert one.p_value == pytest.approx(5 / 8)
    assert one.metrics["accuracy"].change.value == pytest.approx(1 / 6)
    assert [(c.support, c.fixed, c.broken) for c in one.classes] == [(3, 2, 0), (2, 0, 1), (1, 0, 0)]
    cells = [(c.true, c.predicted, c.base, c.new) for c in one.cells]
    assert cells == [(0, 1, 2, 0), (1, 2, 0, 1), (2, 0, 1, 0), (2, 1, 0, 1)]
    assert [(row.id, row.true, row.base, row.new) for row in one.broken_rows] == [("3", 1, 1, 2)]
    assert [row.id for row in one.fixed_rows] == ["1", "2"]


@pytest.mark.parametrize(
    ("fixed", "broken", "outcome", "claim"),
    [
        (30, 5, "better", "new is better than base"),
        (5, 30, "worse", "new is worse than base"),
        (4, 0, "unclear", "new is not clearly better or worse than base"),
        (0, 0, "unclear", "accuracy stayed at 88.24%"),
    ],
)
def test_verdict_interval_and_test_agree(fixed, broken, outcome, claim):
    one = only(*changed(fixed, broken))
    change = one.metrics["accuracy"].change
    assert one.outcome == outcome and claim in one.verdict
    assert (change.low <= 0 <= change.high) == (one.p_value >= 0.05) == (outcome == "unclear")


def test_several_runs_are_corrected_together():
    base, new = changed(12, 3)
    assert only(base, new).outcome == "better"
    first, second, _ = compare(base, new, replace(base, name="same"), replace(base, name="also")).comparisons
    assert first.p_adjusted == pytest.approx(3 * len(first.tests) * first.p_value)
    assert first.outcome == second.outcome == "unclear"
    assert "corrected for 3 runs" in first.verdict


def test_classes_are_marked_only_after_correction():
    target = np.repeat(np.arange(20), 50)
    place = np.tile(np.arange(50), 20)
    fixed = place < np.array([25, 6, *[1] * 18])[target]
    classes = [f"c{i}" for i in range(20)]
    one = only(
        *(run_of(target, said, classes=classes) for said in (np.where(fixed, 19 - target, target), target))
    )
    assert one.classes[1].recall.change.low > 0  # significant on its own
    assert [c.outcome for c in one.classes] == ["better"] + ["unclear"] * 19


def test_metrics_are_marked_by_their_own_direction_and_only_after_correction():
    target, *logits = noisy_logits(600, 3, [1, 2])
    marks = only(*(run_of(target, logits=scores) for scores in logits)).marks
    assert [marks[name] for name in ("accuracy", "log_loss", "ece")] == ["better", "better", "unclear"]
    one = only(*changed(15, 4))
    assert one.metrics["macro_recall"].change.low > 0
    assert (one.marks["accuracy"], one.marks["macro_recall"]) == ("better", "unclear")


def test_row_order_class_order_and_id_type_make_no_difference():
    target, base, new = noisy_logits(400, 3, [1, 2])
    ids, order, columns = np.arange(400), np.random.default_rng(0).permutation(400), np.array([2, 0, 1])
    first = run_of(target, logits=base, ids=ids)
    plain = only(first, run_of(target, logits=new, ids=ids))
    shuffled = run_of(
        columns.argsort()[target][order],
        logits=new[order][:, columns],
        ids=ids[order].astype(str),
        classes="cab",
    )
    other = only(first, shuffled)
    for part in ("verdict", "classes", "cells"):  # as text, since NaN equals nothing
        assert repr(getattr(other, part)) == repr(getattr(plain, part))
    assert [(r.id, r.new) for r in other.broken_rows] == [(r.id, r.new) for r in plain.broken_rows]
    for name, metric in plain.metrics.items():
        assert vars(other.metrics[name].change) == pytest.approx(vars(metric.change), nan_ok=True), name


def test_a_class_that_only_the_new_run_predicts():
    results = compare(run_of([0, 1], [0, 1], classes="bc"), run_of([1, 2], [1, 0], classes="abc"))
    (row,) = results.comparisons[0].broken_rows
    assert [results.classes[i] for i in (row.true, row.base, row.new)] == ["c", "c", "a"]


def test_changes_agree_with_scikit_learn():
    target, *logits = noisy_logits(500, 4, [1, 2])
    one = only(*(run_of(target, logits=scores, classes="abcd") for scores in logits))
    oracles = {
        "macro_f1": lambda p: metrics.f1_score(target, p.argmax(1), average="macro"),
        "mcc": lambda p: metrics.matthews_corrcoef(target, p.argmax(1)),
        "top_2_accuracy": lambda p: metrics.top_k_accuracy_score(target, p, k=2),
        "log_loss": lambda p: metrics.log_loss(target, p),
        "macro_roc_auc": lambda p: metrics.roc_auc_score(target, p, multi_class="ovr"),
    }
    before, after = (special.softmax(scores, axis=1) for scores in logits)
    for name, oracle in oracles.items():
        change = one.metrics[name].change
        assert change.low < change.value == pytest.approx(oracle(after) - oracle(before)), name
    assert one.metrics["ece"].change.low < one.metrics["ece"].change.value < one.metrics["ece"].change.high


def test_binary_auc_interval_is_delongs_with_ties():
    target, *logits = noisy_logits(300, 2, [1, 1.5])
    scores = [np.round(z[:, 1] - z[:, 0]) for z in logits]
    wins = [(np.sign(z[target == 1, None] - z[target == 0]) + 1) / 2 for z in scores]
    gain = wins[1] - wins[0]
    error = math.sqrt(sum(gain.mean(axis).var(ddof=1) / gain.shape[1 - axis] for axis in (0, 1)))
    runs = (run_of(target, logits=np.stack([0 * z, z], axis=1), classes="ab") for z in scores)
    change = only(*runs).metrics["macro_roc_auc"].change
    assert change.value == pytest.approx(gain.mean())
    assert change.high - change.value == pytest.approx(stats.t.ppf(0.975, 299) * error, rel=0.02)


@pytest.mark.parametrize("classes", ["abc", ()])
def test_a_run_against_itself_has_no_interval_of_zero_width(classes):
    target, logits = noisy_logits(200, 3, [2])
    run = run_of(target, logits=logits) if classes else run_of(target, logits[:, 0], classes=())
    results = compare(run, run)
    assert results.comparisons[0].p_value == 1
    for metric in results.comparisons[0].metrics.values():
        assert metric.change.value == 0 and not metric.change.low >= metric.change.high


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "runs",
    [
        [run_of([0], [0], classes="a")] * 2,
        [run_of([0], [1]), run_of([0], [0])],
        [run_of([0, 0], logits=[[1.0, 0, 0], [0, 1, 0]]), run_of([0, 0], [0, 0])],
        [run_of([1], [2], classes=()), run_of([1], [1], classes=())],
        [run_of([1, 1, 1], [1, 1, 1], classes=())] * 2,
        [run_of([1, 2, 3], [1, 2, 3], classes=()), run_of([1, 2, 3], [2, 3, 4], classes=())],
    ],
)
def test_tiny_runs_claim_nothing(runs):
    assert only(*runs).outcome == "unclear"


def test_regression_agrees_with_the_paired_t_test():
    rng = np.random.default_rng(0)
    target, base, new = rng.normal(size=(3, 300)) * [[1], [0.5], [0.4]]
    rounded = target.astype(np.float32)
    one = only(run_of(target, target + base, classes=()), run_of(rounded, target + new, classes=()))
    test = stats.ttest_rel(new**2, base**2)
    mse = one.metrics["mse"].change
    assert (one.outcome, one.fixed) == ("better", np.sum(np.abs(new) < np.abs(base)))
    assert one.p_value == pytest.approx(test.pvalue)
    assert [mse.low, mse.high] == pytest.approx(test.confidence_interval(), rel=1e-4)
    for metric in one.metrics.values():
        assert metric.change.low < metric.change.value == pytest.approx(metric.new - metric.base)
    assert one.broken_rows[0].id == str(np.argmax(np.abs(new) - np.abs(base)))


BASE = run_of([0, 1, 2], [0, 1, 1], ids=[1, 2, 3], name="old")


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (run_of([0, 1, 2], [0, 1, 1], ids=[1, 2, 9]), "only old has '3'; only model has '9'.*--common-rows"),
        (run_of([0, 1, 2, 0], [0] * 4, ids=[1, 2, 3, 4]), "only model has '4'.*the 3 that they share"),
        (run_of([0, 1, 2], [0, 1, 1], ids=["x", "y", "z"]), "share no id"),
        (run_of([0, 1], [0, 1]), "3 rows and model has 2.*model has no ids"),
        (run_of([0, 2, 1], [0, 1, 1]), "2 of 3 rows. Row 2 is 'b' in the first and 'c'.*by position"),
        (run_of([0, 1, 1], [0, 1, 1], ids=[1, 2, 3]), "1 of 3 rows.*--truth"),
        (run_of([0, 1, 2], [0, 1, 1], classes="012"), "--classes"),
        (run_of([0, 1, 2], [0, 1, 1], split="val"), "--split"),
        (run_of([0, 1, 2], [0, 1, 1], classes=()), "--task"),
    ],
)
def test_refusals_name_the_cause_and_the_remedy(new, message):
    with pytest.raises(InputError, match=message):
        compare(BASE, new)


def test_common_rows_are_those_in_every_run_and_truths_must_still_agree():
    second = run_of([0, 2, 1], [0, 2, 0], ids=[7, 3, 2], name="second")
    third = run_of([2, 0], [1, 0], ids=[3, 1], name="third")
    assert [row.id for row in only(BASE, second, common=True).broken_rows] == ["2"]
    results = compare(BASE, second, third, common=True)
    assert (results.n, [one.fixed for one in results.comparisons]) == (1, [1, 0])
    assert "2 rows that another run lacks" in results.base.ledger.sentence
    with pytest.raises(InputError, match="disagree on the truth"):
        compare(BASE, run_of([1], [1], ids=[1]), common=True)


def test_only_settings_that_differ_are_listed_and_paths_stay_out():
    base, new = changed(1, 1)
    base = replace(
        base, about={"name": "a", "seed": 1, "settings": {"lr": 0.1, "data": "/home/ann/a", "flip": True}}
    )
    new = replace(new, about={"name": "b", "seed": 1, "settings": {"lr": 0.1000001, "data": "/home/ann/b"}})
    assert compare(base, new).settings == {
        "settings.lr": ("0.1", "0.1000001"),
        "settings.data": ("not shown", "differs, not shown"),
        "settings.flip": ("yes", None),
    }


def test_training_rows_and_incomplete_runs_are_labelled():
    results = compare(run_of([0], [0], split="train"), run_of([0], [0], split="train", complete=False))
    assert results.on_training_rows and not results.complete
    assert (
        "training rows" in results.comparisons[0].verdict and "incomplete" in results.comparisons[0].verdict
    )


def test_text_comes_from_whichever_run_has_it_unless_images_are_off():
    text = {"text": pa.chunked_array([["third", "second", "first"]])}
    new = run_of([2, 1, 0], [2, 1, 0], ids=[3, 2, 1], rows=text)
    assert [row.text for row in only(BASE, new).fixed_rows] == ["third"]
    assert [row.text for row in only(BASE, new, images=False).fixed_rows] == [None]


def test_cifar10_augmentation(data_dir):
    runs = (data_dir / "runs" / name for name in ("cifar10-plain", "cifar10-augmented"))
    (found,) = evalkit.compare(*runs, no_images=True).to_dict()["comparisons"]
    assert (found["n"], found["fixed"], found["broken"]) == (10_000, 479, 270)
    assert found["accuracy_change"]["value"] == pytest.approx(0.0209)
    assert f"{found['p_value']:.3g}" == "1.57e-14"


def test_imagenet(published):
    files = (published / f"imagenet_{name}.csv" for name in ("resnet34", "senet154"))
    (found,) = evalkit.compare(*files, classes=published / "imagenet_classes.txt").to_dict()["comparisons"]
    assert found["accuracy_change"]["value"] == pytest.approx(0.81224 - 0.75112)
    assert (found["outcome"], len(found["per_class"])) == ("better", 1000)


def test_auc_changes_keep_their_error_rate_when_classes_are_tiny():
    rng, target = np.random.default_rng(0), np.arange(21) % 3
    logits = rng.normal(size=(100, 2, 21, 3)) + 1.5 * np.eye(3)[target]
    changes = [
        only(*(run_of(target, logits=one) for one in pair)).metrics["macro_roc_auc"].change for pair in logits
    ]
    assert sum(change.p_value < 0.05 for change in changes) <= 9
