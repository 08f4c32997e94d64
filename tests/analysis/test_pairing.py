"""Pairing by position needs confirming, and one wild row hides no change."""

import numpy as np
import pytest

from evalkit import InputError, check, compare


def outcome(base, new, **options):
    return compare(base, new, depth="metrics", **options).to_dict()["comparisons"][0]


def sorted_pair(n=2000, k=4, broken=25, seed=0):
    """Sorted by class. The new model is the old one with some rows broken."""
    rng = np.random.default_rng(seed)
    target = np.sort(rng.integers(k, size=n))
    old = np.where(rng.random(n) < 0.85, target, (target + 1) % k)
    new = old.copy()
    rows = rng.choice(np.flatnonzero(old == target), broken, replace=False)
    new[rows] = (target[rows] + 1) % k
    return target, old, new, np.lexsort((rng.random(n), target))


@pytest.mark.parametrize(("n", "k"), [(2000, 4), (300, 2), (5000, 100)])
def test_sorted_rows_in_another_order_are_not_paired(n, k):
    target, old, new, order = sorted_pair(n, k)
    base = {"target": target, "predicted": old}
    found = outcome(base, {"target": target, "predicted": new})
    assert (found["fixed"], found["broken"]) == (0, 25)
    with pytest.raises(InputError, match="cannot be paired"):
        outcome(base, {"target": target, "predicted": new[order]})


def test_each_file_sorted_by_its_own_outcome_is_not_paired():
    target, old, new, _ = sorted_pair()
    runs = [
        {"target": target, "predicted": said[np.lexsort((said != target, target))]} for said in (old, new)
    ]
    with pytest.raises(InputError, match="cannot be paired"):
        outcome(*runs)


@pytest.mark.parametrize("column", ["text", "age", "images", "row_count", None])
def test_a_shared_column_or_the_users_word_confirms_the_order(column):
    target, old, new, order = sorted_pair(200)
    rng = np.random.default_rng(1)
    columns = {
        "text": [f"sentence {i}" for i in order],
        "age": rng.integers(20, 80, 200),
        "images": rng.integers(255, size=(200, 8, 8), dtype=np.uint8),
        "row_count": np.arange(200),
    }
    shared = {column: columns[column]} if column else {}
    runs = [{"target": target, "predicted": said, **shared} for said in (old, new[order])]
    options = {}
    if column in ("row_count", None):
        with pytest.raises(InputError) as refusal:
            outcome(*runs)
        options = refusal.value.advice[0].options
    assert outcome(*runs, **options)["fixed"] == np.sum((old != target) & (new[order] == target))


@pytest.mark.parametrize(("n", "wild"), [(5000, [9999]), (200, [-1e6, 4e5]), (60, [500])])
def test_wild_predictions_do_not_hide_a_worse_model(n, wild):
    rng = np.random.default_rng(0)
    target, error = rng.normal(50, 10, n), rng.normal(size=n)
    worse = target + 3 * error
    worse[: len(wild)] = wild
    old, new = ({"target": target, "predicted": said} for said in (target + error, worse))
    assert not check(new, against=old).passed
    for runs, expected in (((old, new), "worse"), ((new, old), "better")):
        metrics = outcome(*runs)["metrics"]
        for name in ("mse", "rmse", "mae"):
            change = metrics[name]["change"]
            assert metrics[name]["outcome"] == expected
            assert -metrics[name]["base"] <= change["low"] <= change["value"] <= change["high"]
        assert metrics["r2"]["base"] + metrics["r2"]["change"]["high"] <= 1 + 1e-6


@pytest.mark.parametrize(
    ("before", "after", "expected"), [(0, 5, "worse"), (-4, -1, "better"), (-2, 2, "shifted")]
)
def test_a_certain_change_in_bias_is_not_unclear(before, after, expected):
    target = np.random.default_rng(0).normal(size=400)
    noisy = target + np.tile([-0.5, 0.5], 200)
    runs = [{"target": target, "predicted": noisy + bias} for bias in (before, after)]
    assert outcome(*runs)["metrics"]["bias"]["outcome"] == expected
