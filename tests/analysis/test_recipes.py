"""Which metric decides, seeds of a recipe, and the leaderboard."""

import numpy as np
import pytest
from grouped import patients, scored
from pages import Page

from evalkit import InputError, check, compare


def model(error, seed=0, n=4000):
    return patients(1, n, 0, error, model=seed, classes=3).drop(columns="patient_id")


def first(*sources, **options):
    return compare(*sources, depth="findings", **options).to_dict()["comparisons"][0]


def test_a_model_that_never_finds_the_rare_class_is_mixed_and_fails():
    old = scored(4000, 0.1)
    old = old.assign(pred=(old["score"] > 0.07) * 1).drop(columns="score")
    never = old.assign(pred=0)
    found = first(old, never)
    assert found["outcome"] == "mixed" and "balanced accuracy" in found["verdict"]
    assert not check(never, against=old).passed and not check(old, against=never).passed
    assert first(old, never, metric="accuracy")["outcome"] == "better"
    assert first(old, never, metric="recall")["outcome"] == "worse"
    assert "Mixed" in Page(compare(old, never).to_html())["ruling"]
    with pytest.raises(InputError, match=r"no metric 'auc'.*'recall'"):
        compare(old, never, metric="auc")


def test_every_change_has_an_interval():
    found = first(scored(), scored(skill=3, model=1), metric="average_precision")
    assert found["outcome"] == "better"
    assert all(
        one["change"]["low"] <= one["change"]["value"] <= one["change"]["high"]
        for one in found["metrics"].values()
    )


def test_two_runs_are_judged_as_two_models_and_two_folders_as_recipes(tmp_path):
    for recipe, errors in (("A", (0.08, 0.13, 0.1)), ("B", (0.12, 0.07, 0.09)), ("C", (0.3, 0.31, 0.29))):
        for i, error in enumerate(errors):
            (tmp_path / recipe / f"s{i}").mkdir(parents=True)
            model(error, ord(recipe) * 9 + i).to_csv(
                tmp_path / recipe / f"s{i}" / "predictions.csv", index=False
            )
    single = first(tmp_path / "A" / "s0", tmp_path / "B" / "s0")
    assert single["verdict"].startswith("B/s0 is worse than A/s0") and "these two models" in single["verdict"]
    comparison = compare(tmp_path / "A", tmp_path / "B")
    (found,) = comparison.to_dict()["comparisons"]
    assert (found["name"], found["outcome"], found["seeds"]) == ("B", "unclear", {"base": 3, "new": 3})
    assert found["metrics"]["accuracy"]["base"] == pytest.approx(1 - 0.31 / 3, abs=0.01)
    assert "luck of training" in comparison.to_html()
    assert first(tmp_path / "A", tmp_path / "C")["outcome"] == "worse"
    assert (
        check(tmp_path / "B", against=tmp_path / "A").passed
        and not check(tmp_path / "C", against=tmp_path / "A").passed
    )


def test_one_seed_is_too_few():
    base, new = [model(0.1, 1), model(0.1, 2)], [model(0.2, 3)]
    found = first(base, new)
    assert found["outcome"] == "unclear" and "too few seeds" in found["verdict"]
    assert not check(new, against=base).passed


def test_a_run_against_itself_gets_two_names():
    assert [run.name for run in compare(model(0.1), model(0.1)).results.runs] == [
        "predictions (base)",
        "predictions (new)",
    ]


def test_twenty_runs_fit_on_one_screen():
    errors = [0.2, *np.linspace(0.1, 0.102, 4), *np.linspace(0.16, 0.3, 15)]
    runs = [model(error, seed).sample(frac=1, random_state=seed) for seed, error in enumerate(errors)]
    comparison = compare(*runs)
    board = comparison.to_dict()["leaderboard"]
    assert [one["value"] for one in board] == sorted((one["value"] for one in board), reverse=True)
    assert {one["name"] for one in board if one["tied_with_best"]} == {
        f"predictions (new {i})" for i in range(1, 5)
    }
    assert len(repr(comparison).splitlines()) <= 24
    page = comparison.to_html()
    assert page.count('data-test="ruling"') == 1 and "tied with best" in Page(page)["leaderboard"]
