"""Groups, weights and folds, through the functions that users call."""

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from grouped import patients, scored
from pages import Page
from sklearn import metrics

from evalkit import InputError, RunWriter, check, compare, evaluate


def data(source, **options):
    return evaluate(source, depth="findings", **options).to_dict()


def width(found, name="accuracy"):
    return found["metrics"][name]["high"] - found["metrics"][name]["low"]


def codes(found):
    return [finding["code"] for finding in found["findings"]]


def test_every_output_says_what_the_rows_are_worth():
    evaluation = evaluate(patients(correlation=0.2))
    groups = evaluation.to_dict()["groups"]
    assert (groups["column"], groups["count"]) == ("patient_id", 100) and 4 < groups["design_effect"] < 10
    worth = round(3000 / groups["design_effect"], -1)
    phrase = f"3,000 rows from 100 patients, worth about {worth:.0f} independent rows"
    files = evaluation.files()
    assert phrase in repr(evaluation) and phrase in Page(files["report.html"])["byline"]
    assert "100 patients" in files["model_card.md"]


def test_every_interval_widens_and_no_value_moves():
    frame = scored(3000)
    frame = frame.iloc[np.repeat(np.arange(300), 10)].assign(
        id=range(3000), subject=np.repeat(np.arange(300), 10)
    )
    grouped, plain = data(frame), data(frame, no_group=True)
    assert "groups" not in plain
    for name, estimate in plain["metrics"].items():
        assert grouped["metrics"][name]["value"] == pytest.approx(estimate["value"])
        assert width(grouped, name) > 1.7 * width(plain, name), name


def test_regression_intervals_allow_for_groups():
    rng, group = np.random.default_rng(0), np.repeat(np.arange(40), 25)
    truth = rng.normal(0, 3, 1000)
    frame = {"target": truth, "predicted": truth + rng.standard_normal(40)[group], "speaker": group}
    assert all(
        width(data(frame), name) > 3 * width(data(frame, no_group=True), name)
        for name in ("mse", "bias", "r2")
    )


@pytest.mark.parametrize(
    "column", ["PatientID", "patientid", "subject", "Speaker", "video", "anon_user_id", "artist_id"]
)
def test_a_column_is_the_group_by_its_name(column):
    assert data(patients(40, 5, correlation=0, column=column))["groups"]["column"] == column


@pytest.mark.parametrize("column", ["patient_age", "video_length", "site", "code"])
def test_other_columns_are_not_when_errors_do_not_cluster(column):
    assert "groups" not in data(patients(40, 30, correlation=0, column=column))


def test_a_column_is_the_group_when_errors_cluster_in_it():
    frame = patients(column="患者")
    assert data(frame)["groups"]["column"] == "患者"
    assert "100 groups by 患者" in repr(evaluate(frame, depth="metrics"))
    assert "groups" not in data(patients(6, 500, column="site"))


def test_a_trend_is_a_slice_and_not_a_group():
    frame = patients(60, 200, correlation=0, error=np.linspace(0.02, 0.3, 60)).drop(columns="patient_id")
    found = data(frame.assign(age=np.repeat(np.arange(20, 80), 200)))
    assert "groups" not in found and "age" in found["slices"][0]["description"]


def test_school_subjects_and_the_speakers_to_tell_apart_are_no_groups():
    frame = patients(4, 100, classes=4).drop(columns="patient_id")
    assert "groups" not in data(frame.assign(subject=np.repeat(["maths", "art", "law", "music"], 100)))
    assert "groups" not in data(frame.assign(speaker=frame["label"] + 100))


def test_a_value_for_each_subject_leaves_them_groups():
    subject = np.arange(200) // 10
    frame = {"subject_id": subject, "target": 20 + subject * 1.37, "predicted": 20 + np.arange(200) / 7}
    assert data(frame)["groups"]["count"] == 20
    assert evaluate(frame, per_group=True).rows()["predicted"][0] == pytest.approx(20 + 4.5 / 7)


def test_one_heavy_row_is_worth_about_one():
    frame = scored(200).assign(sample_weight=np.where(np.arange(200) == 0, 1e6, 1))
    assert data(frame)["weights"]["effective_rows"] < 1.1


def test_the_group_that_widens_most_is_taken():
    frame = patients(correlation=0.2)
    assert data(frame.assign(video_id=frame["id"] // 5))["groups"]["column"] == "patient_id"


@pytest.mark.parametrize("options", [{}, {"group": "store"}])
def test_one_bad_store_is_reported_either_way(options):
    frame = patients(30, 400, correlation=0, error=np.where(np.arange(30) == 17, 0.32, 0.08), classes=3)
    found = data(frame.drop(columns="patient_id").assign(store=100 + frame["id"] // 400), **options)
    assert ("groups" in found) == bool(options)
    assert [part["description"] for part in found["slices"]] == ["store = 117"]


def test_attributes_of_patients_make_no_false_slices_and_a_real_one_is_found():
    def slices(seed, error):
        frame = patients(150, 20, 0.17, error, seed, classes=3)
        own = frame["id"] // 20
        sex = np.random.default_rng(seed).choice(["F", "M"], 150)[own]
        return [part["description"] for part in data(frame.assign(site=own % 5, sex=sex))["slices"]]

    assert sum(bool(slices(seed, 0.1)) for seed in range(20)) <= 2
    assert (
        sum("site = 2" in slices(seed, np.where(np.arange(150) % 5 == 2, 0.3, 0.1)) for seed in range(10))
        >= 7
    )


def test_too_few_groups_give_no_interval_and_say_so():
    frame = scored(600).assign(patient_id=np.arange(600) % 3, site=np.arange(600) % 2)
    evaluation = evaluate(frame, by="site")
    assert all(estimate["low"] is None for estimate in evaluation.to_dict()["metrics"].values())
    assert (
        "too few" in repr(evaluation) and "--no-group" in Page(evaluation.files()["report.html"])["sampling"]
    )


def test_row_order_and_blank_groups():
    frame = patients().astype({"patient_id": float})
    frame.loc[:29, "patient_id"] = np.nan
    found, shuffled = data(frame), data(frame.sample(frac=1, random_state=0))
    assert found["groups"]["count"] == 99 + 30
    assert width(shuffled, "macro_f1") == pytest.approx(width(found, "macro_f1"))


def test_another_executor_gives_the_same_numbers():
    frame = scored().assign(patient_id=np.arange(2000) // 10, sample_weight=np.arange(2000) % 3 + 1)
    with ProcessPoolExecutor(1) as pool:
        assert data(frame, executor=pool) == data(frame)


def test_a_declared_group_is_used_and_checked_against_training(tmp_path):
    frame = patients(40, 10, column="herd")
    with RunWriter(tmp_path / "run", classes=2, group="herd") as run:
        for split, part in (("train", frame[:120]), ("test", frame[100:])):
            run.log(
                part["pred"].values, part["label"].values, split=split, metadata={"herd": part["herd"].values}
            )
    evaluation = evaluate(tmp_path / "run")
    assert evaluation.to_dict()["groups"]["count"] == 30
    assert evaluation.results.findings[0].text.startswith(
        "2 of the 30 groups by herd are also in the train split"
    )
    assert len(evaluation.rows(finding="leak")) == 20


def test_training_rows_without_predictions_are_checked_too(tmp_path):
    frame = patients(40, 10).assign(split=np.where(np.arange(400) < 105, "train", "test"))
    frame["pred"] = frame["pred"].where(frame["split"] == "test")
    frame.to_csv(tmp_path / "p.csv", index=False)
    assert data(tmp_path / "p.csv")["findings"][0]["text"].startswith(
        "1 of the 30 patients is also in the train"
    )


def test_patients_in_several_folds_are_a_leak():
    frame = patients()
    assert "leak" not in codes(data(frame.assign(fold=frame["patient_id"] % 5)))
    assert (
        "100 of the 100 patients are in more than one fold"
        in data(frame.assign(fold=frame["id"] % 5))["findings"][0]["text"]
    )


def test_one_prediction_a_group():
    frame = pd.DataFrame(
        {
            "patient_id": list("aaabbbcc"),
            "label": [1, 1, 1, 0, 0, 0, 1, 1],
            "score": [0.9, 0.4, 0.4, 0.6, 0.6, 0.1, 0.2, 0.6],
            "frame": range(8),
            "site": list("xxxyyyxx"),
        }
    )
    evaluation = evaluate(frame, per_group=True)
    rows = evaluation.rows()
    assert rows[["id", "predicted", "site"]].values.tolist() == [
        ["a", "1", "x"],
        ["b", "0", "y"],
        ["c", "0", "x"],
    ]
    assert "frame" not in rows and evaluation.to_dict()["rows"]["read"] == 8
    votes = frame.assign(pred=(frame["score"] > 0.5) * 1).drop(columns="score")
    assert evaluate(votes, per_group=True).rows()["predicted"].tolist() == ["0", "1", "0"]
    with pytest.raises(InputError, match="varies within 1 value of patient_id"):
        evaluate(frame.assign(label=[1, 0, 1, 0, 0, 0, 1, 1]), per_group=True)
    with pytest.raises(InputError, match="--group site"):
        evaluate(frame.drop(columns=["patient_id", "frame"]), per_group=True)


def test_groups_pair_up_in_any_order():
    base = scored(400).assign(patient_id=lambda frame: frame["label"] * 100 + frame["id"] % 20)
    new = base.assign(score=base["score"] ** 0.3).sample(frac=1, random_state=0).drop(columns="patient_id")
    found = compare(base, new, per_group=True, depth="findings").to_dict()["comparisons"][0]
    means = base.assign(new=base["score"] ** 0.3).groupby("patient_id").mean()
    assert found["n"] == len(means)
    assert found["metrics"]["accuracy"]["new"] == pytest.approx(
        ((means["new"] > 0.5) == means["label"]).mean()
    )


# Weights


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("seed", range(3))
def test_weighted_metrics_agree_with_scikit_learn(k, seed):
    rng = np.random.default_rng(seed)
    target, w = rng.integers(0, k, 300), rng.lognormal(0, 1, 300) * (rng.random(300) < 0.9)
    probs = (
        rng.integers(1, 9, (300, k))
        + 4.0 * np.eye(k)[target]
        + rng.random((300, k)) * (seed > 0)
        + np.arange(k) / 9
    )
    probs /= probs.sum(axis=1, keepdims=True)
    predicted, hot, by = probs.argmax(axis=1), np.eye(k)[target], {"sample_weight": w}
    expected = {
        "accuracy": metrics.accuracy_score(target, predicted, **by),
        "balanced_accuracy": metrics.balanced_accuracy_score(target, predicted, **by),
        "mcc": metrics.matthews_corrcoef(target, predicted, **by),
        "kappa": metrics.cohen_kappa_score(target, predicted, **by),
        "macro_iou": metrics.jaccard_score(target, predicted, average="macro", **by),
        "log_loss": metrics.log_loss(target, probs, **by),
        "brier": metrics.brier_score_loss(target, probs, **by),
        "macro_roc_auc": metrics.roc_auc_score(hot, probs, **by),
        "macro_average_precision": metrics.average_precision_score(hot, probs, **by),
    }
    for name, scorer in (("precision", metrics.precision_score), ("f1", metrics.f1_score)):
        for average in ("macro", "weighted"):
            expected[f"{average}_{name}"] = scorer(target, predicted, average=average, **by)
        expected |= {name: scorer(target, predicted, **by)} if k == 2 else {}
    if k == 2:
        expected["roc_auc"] = metrics.roc_auc_score(target, probs[:, 1], **by)
        expected["average_precision"] = metrics.average_precision_score(target, probs[:, 1], **by)
    else:
        expected["top_2_accuracy"] = metrics.top_k_accuracy_score(target, probs, **by)
    found = data({"target": target, "probs": probs, "sample_weight": w})
    assert {name: found["metrics"][name]["value"] for name in expected} == pytest.approx(expected)
    assert found["rows"]["set_aside"] == [{"count": int((w == 0).sum()), "reason": "with a weight of 0"}]


def test_whole_weights_give_the_values_of_repeated_rows_and_wider_intervals():
    frame = scored(300, 0.3).assign(w=np.arange(300) % 4 + 1)
    repeated = frame.loc[frame.index.repeat(frame["w"])].drop(columns="id").reset_index(drop=True)
    weighted, plain = data(frame, weight="w"), data(repeated, repeats="pool")
    for name, estimate in plain["metrics"].items():
        assert weighted["metrics"][name]["value"] == pytest.approx(estimate["value"]), name
    assert weighted["baseline"] == pytest.approx(plain["baseline"]) and width(weighted) > 1.4 * width(plain)
    assert width(data(frame.assign(w=frame["w"] * 1e200), weight="w")) == pytest.approx(width(weighted))


def test_weighted_regression_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    target, w = rng.normal(5, 2, 200), rng.random(200)
    predicted = target + rng.standard_normal(200)
    found = data({"target": target, "predicted": predicted, "sample_weight": w})["metrics"]
    for name, scorer in (
        ("mse", metrics.mean_squared_error),
        ("mae", metrics.mean_absolute_error),
        ("r2", metrics.r2_score),
    ):
        assert found[name]["value"] == pytest.approx(scorer(target, predicted, sample_weight=w))


@pytest.mark.parametrize("bad", ["-1", "", "inf", "heavy"])
def test_a_bad_weight_names_its_row(tmp_path, bad):
    (tmp_path / "p.csv").write_text(f"id,label,pred,sample_weight\nr1,a,a,1.5\nr2,b,a,{bad}\nr3,b,b,2\n")
    with pytest.raises(InputError, match=r"sample_weight, 1 row has .* id: r2\.") as error:
        evaluate(tmp_path / "p.csv")
    assert evaluate(tmp_path / "p.csv", **error.value.advice[0].options).results.n == 3


def test_a_column_called_weight_is_metadata():
    assert "weights" not in data(scored(200).assign(weight=np.arange(200) + 40.5))


def test_runs_share_one_set_of_weights():
    base, new = scored(model=0).assign(sample_weight=np.arange(2000) % 5), scored(model=1)[::-1]
    found = compare(base, new, depth="findings").to_dict()["comparisons"][0]["metrics"]["recall"]
    expected = metrics.recall_score(
        base["label"], new["score"][::-1] > 0.5, sample_weight=base["sample_weight"]
    )
    assert found["new"] == pytest.approx(expected)
    assert found["change"]["value"] == pytest.approx(found["new"] - found["base"])
    with pytest.raises(InputError, match="different weights"):
        compare(base.assign(sample_weight=1 + base["id"] % 2), new.assign(sample_weight=1 + new["id"] % 3))


# Folds


def test_each_fold_stands_beside_the_pooled_figures():
    frame = scored().assign(fold=np.arange(2000) % 4)
    evaluation = evaluate(frame)
    found = evaluation.to_dict()
    each = [metrics.roc_auc_score(part["label"], part["score"]) for _, part in frame.groupby("fold")]
    assert found["folds"]["roc_auc"]["values"] == pytest.approx(each)
    assert found["folds"]["roc_auc"]["sd"] == pytest.approx(np.std(each, ddof=1))
    assert "folds-disagree" not in codes(found) and len(evaluation.table("folds")) == 4
    assert "Mean of the folds" in Page(evaluation.to_html())["fold-table"]


def test_folds_on_different_scales_are_a_finding():
    frame = scored().assign(cv=np.arange(2000) % 4)
    frame["score"] = frame["score"] ** np.array([1, 1, 1, 12])[frame["cv"]]
    assert "folds-disagree" in codes(data(frame, fold="cv"))


@pytest.mark.parametrize("flag", ["group", "weight", "fold", "by"])
def test_an_unknown_column_gets_the_known_ones(flag):
    with pytest.raises(InputError, match=f"--{flag} nope.*patient_id"):
        evaluate(patients(5, 5), **{flag: "nope"})


# Comparisons


def test_equal_models_on_grouped_rows_are_not_told_apart():
    def outcomes(**options):
        pairs = ([patients(40, 50, seed=seed, model=model) for model in (0, 1)] for seed in range(20))
        return [compare(*pair, depth="metrics", **options).results.comparisons[0].outcome for pair in pairs]

    assert outcomes().count("unclear") >= 18 > outcomes(no_group=True).count("unclear") + 2


def test_with_too_few_groups_a_gate_goes_by_the_values():
    base, new = patients(3, 200, 0, 0.1), patients(3, 200, 0, 0.15, model=1)
    gates = check(new, against=base)
    assert (
        gates.against.comparisons[0].outcome == "unclear"
        and "too few groups" in gates.against.comparisons[0].verdict
    )
    assert not gates.passed and check(base, against=new).passed and check(base, against=base).passed


def test_format_2_fixture_has_its_groups():
    assert "groups" in data(Path(__file__).parents[1] / "fixtures" / "format-2-groups")
