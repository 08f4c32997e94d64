"""Several labels a row, from the metrics to every output."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from evalkit import InputError, RunWriter, check, compare, evaluate
from evalkit.metrics import multilabel_ranking

NAMES = ["sun", "rain", "wind"]
TRUE = [[1, 0, 1], [0, 1, 0], [1, 1, 0], [0, 0, 0]]
GIVEN = [[1, 1, 0], [0, 1, 0], [1, 0, 0], [0, 0, 1]]


def draw(seed, n=600, k=5, skill=2.5):
    """Targets, which depend on the seed alone, and probabilities."""
    target = np.random.default_rng(seed).random((n, k)) < np.linspace(0.1, 0.4, k)
    noise = np.random.default_rng([seed, int(10 * skill)]).normal(size=(n, k))
    return target.astype(int), 1 / (1 + np.exp(-(skill * (target - 0.6) + noise)))


@given(st.integers(0, 10**6), st.integers(2, 40), st.integers(2, 6), st.booleans(), st.booleans())
def test_every_metric_agrees_with_scikit_learn(seed, n, k, is_weighted, has_ties):
    rng = np.random.default_rng(seed)
    target = rng.random((n, k)) < rng.choice([0, 0.1, 0.5, 1], k)  # with labels that no row has, or all
    target[:2, 0] = [True, False]
    scores = rng.random((n, k)).round(1 if has_ties else 12)
    weight = rng.random(n) + 0.1 if is_weighted else np.ones(n)
    metadata = {"sample_weight": weight} if is_weighted else {}
    found = evaluate(target=target, probs=scores, metadata=metadata, task="multilabel", depth="metrics")
    predicted, options = scores > 0.5, {"sample_weight": weight, "zero_division": 0}
    expected = {
        "sample_f1": metrics.f1_score(target, predicted, average="samples", **options),
        "subset_accuracy": metrics.accuracy_score(target, predicted, sample_weight=weight),
        "hamming_loss": metrics.hamming_loss(target, predicted, sample_weight=weight),
    }
    defined = target.any(axis=0) & ~target.all(axis=0)
    for average in ("micro", "macro"):
        rates = metrics.precision_recall_fscore_support(target, predicted, average=average, **options)
        expected |= dict(
            zip([f"{average}_{name}" for name in ("precision", "recall", "f1")], rates, strict=False)
        )
    for name, score in (
        ("roc_auc", metrics.roc_auc_score),
        ("average_precision", metrics.average_precision_score),
    ):
        each = [score(target[:, j], scores[:, j], sample_weight=weight) for j in np.flatnonzero(defined)]
        expected[f"macro_{name}"] = np.mean(each)
        expected[f"micro_{name}"] = score(target, scores, average="micro", sample_weight=weight)
        assert found.table("classes")[name][defined].tolist() == pytest.approx(each)
    summary = {"micro_precision": 0} | found.summary()  # which leaves out what is undefined
    assert {name: summary[name] for name in expected} == pytest.approx(expected)


def test_unknown_cells_are_left_out_alone_in_any_blocks(monkeypatch):
    monkeypatch.setattr(multilabel_ranking, "SORTED_CELLS", 700)
    target, scores = draw(0)
    known = np.random.default_rng(1).random(target.shape) > 0.2
    found = evaluate(
        target=np.where(known, target, -1), probs=np.where(known, scores, np.nan), depth="metrics"
    )
    each = [(target[known[:, j], j], scores[known[:, j], j]) for j in range(5)]
    expected = {
        "micro_f1": metrics.f1_score(target[known], scores[known] > 0.5),
        "macro_f1": np.mean([metrics.f1_score(true, own > 0.5) for true, own in each]),
        "hamming_loss": np.mean(target[known] != (scores[known] > 0.5)),
        "micro_roc_auc": metrics.roc_auc_score(target[known], scores[known]),
        "macro_average_precision": np.mean([metrics.average_precision_score(*one) for one in each]),
    }
    assert {name: found.summary()[name] for name in expected} == pytest.approx(expected)
    assert found.to_dict()["unknown_labels"] == np.count_nonzero(~known[known.any(axis=1)])


def test_a_small_case_in_every_output():
    found = evaluate(target=TRUE, predicted=GIVEN, classes=NAMES)
    data = found.to_dict()
    assert data["metrics"]["micro_f1"]["value"] == 0.6
    assert data["baseline"] == pytest.approx(8 / 13)  # always sun and rain
    assert data["confused_pairs"] == [{"true": "wind", "predicted": "rain", "count": 1, "rate": 1.0}]
    assert [(one["missed"], one["extra"]) for one in data["per_class"]] == [(0, 0), (1, 1), (1, 1)]
    assert found.rows()["true"].tolist() == [["sun", "wind"], ["rain"], ["sun", "rain"], []]
    assert found.rows(true="rain").index.tolist() == [1, 2]
    assert found.rows(true="sun", wrong=True).empty
    assert found.rows(true="wind", predicted="rain").index.tolist() == [0]
    assert found.rows(true="sun", predicted="rain").empty
    lines = [line[:3] for line in csv.reader(io.StringIO(found.files()["errors.csv"]))]
    assert lines[1:] == [["0", "sun; wind", "sun; rain"], ["2", "sun; rain", "sun"], ["3", "(none)", "wind"]]
    assert "any number of these labels: sun, rain, wind" in found.files()["model_card.md"]


def test_kinds_of_score():
    target, probs = draw(0)
    expected = evaluate(target=target, probs=probs, depth="metrics").summary()
    for given_as in ({"scores": np.log(probs / (1 - probs))}, {"scores": 100 * probs, "threshold": 50}):
        assert evaluate(target=target, depth="metrics", **given_as).summary() == pytest.approx(expected, 1e-4)
    with pytest.raises(InputError, match="--threshold 50"):
        evaluate(target=target, scores=100 * probs)
    probs[7, 1] = np.nan
    with pytest.raises(InputError, match=r"1 row has a missing.* for 1; by position \(from 0\): 7"):
        evaluate(target=target, probs=probs)


def test_planted_faults_are_found():
    target, probs = draw(0, n=3000, k=6, skill=6)
    swapped = np.flatnonzero((target[:, 5] == 1) & (target[:, 0] == 0))[:200]
    probs[swapped, 5], probs[swapped, 0] = 0.1, 0.55
    erased = np.flatnonzero(target[:, 3])[:40]
    target[erased, 3] = 0
    found = evaluate(target=target, probs=probs)
    assert set(swapped) <= set(found.rows(finding="confused-pair").index)
    flagged = found.table("suspects").query("label == '3'")["id"].astype(int)
    assert np.isin(erased, flagged).mean() > 0.9
    assert np.isin(flagged[:30], erased).all()


def test_labels_that_the_model_ties_together():
    target, probs = draw(0, n=3000, skill=5)
    assert evaluate(target=target, probs=probs).to_dict()["label_pairings"] == []
    probs[:, 1] = np.maximum(probs[:, 1], probs[:, 0])
    (pair,) = evaluate(target=target, probs=probs).to_dict()["label_pairings"]
    assert (pair["first"], pair["second"], round(pair["given"])) == ("0", "1", (probs[:, 0] > 0.5).sum())


def test_thresholds_are_chosen_on_the_validation_split():
    target, probs = draw(0, n=1000)
    probs = probs ** np.arange(1, 6)
    split = np.repeat(["val", "test"], 500)
    found = evaluate(target=target, probs=probs, metadata={"split": split}, choose_threshold="f1")
    thresholds = found.table("classes")["threshold"].to_numpy()
    for j, threshold in enumerate(thresholds):
        precision, recall, _ = metrics.precision_recall_curve(target[:500, j], probs[:500, j])
        best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-9))
        assert metrics.f1_score(target[:500, j], probs[:500, j] > threshold) == pytest.approx(best)
    expected = metrics.f1_score(target[500:], probs[500:] > thresholds, average="macro")
    assert found.summary()["macro_f1"] == pytest.approx(expected)
    assert "its own threshold, chosen for f1" in found.files()["model_card.md"]


def test_cross_fitted_thresholds_gain_nothing_from_noise():
    rng = np.random.default_rng(0)
    target, probs = rng.random((100, 60)) < 0.05, rng.random((100, 60))
    found = evaluate(target=target, probs=probs, choose_threshold="f1", depth="metrics")
    fitted = probs > found.table("classes")["threshold"].to_numpy()
    assert found.to_dict()["threshold_choice"]["cross_fitted"]
    assert (
        found.summary()["macro_f1"]
        < 0.12
        < 0.16
        < metrics.f1_score(target, fitted, average="macro", zero_division=0)
    )


def test_slices_and_levels():
    target, probs = draw(0, n=2000, skill=4)
    site = np.random.default_rng(5).choice(list("abcd"), 2000)
    probs[site == "c"] = draw(0, n=2000, skill=1)[1][site == "c"]
    found = evaluate(target=target, probs=probs, metadata={"site": site}, by="site")
    assert found.rows(slice=0)["site"].unique().tolist() == ["c"]
    level = found.table("breakdowns").set_index("value").loc["c"]
    own = target[site == "c"], probs[site == "c"]
    assert level["micro_f1"] == pytest.approx(metrics.f1_score(own[0], own[1] > 0.5, average="micro"))
    assert level["macro_roc_auc"] == pytest.approx(metrics.roc_auc_score(*own))


def test_copies_of_a_row_add_no_certainty():
    target, probs = draw(0, n=200)
    once = evaluate(target=target, probs=probs, depth="metrics").results.metrics
    rows = np.repeat(np.arange(200), 6)
    copied = {
        "target": target[rows],
        "probs": probs[rows],
        "metadata": {"patient_id": rows},
        "depth": "metrics",
    }
    for name, estimate in evaluate(**copied).results.metrics.items():
        assert estimate.high - estimate.low == pytest.approx(once[name].high - once[name].low, rel=0.25), name
    assert evaluate(**copied, per_group=True).summary()["macro_f1"] == pytest.approx(once["macro_f1"].value)


def as_frame(target, probs, order):
    names = [f"t{j}" for j in range(target.shape[1])]
    sides = pd.DataFrame(target, columns=names), pd.DataFrame(probs, columns=names).add_suffix("_prob")
    return pd.concat([side.iloc[:, order] for side in sides], axis=1).assign(id=range(len(target)))


def test_compare_and_check_line_up_rows_and_labels():
    target, probs = draw(0, skill=4)
    worse = probs.copy()
    worse[:, 3] = draw(0, skill=0.5)[1][:, 3]
    base, new = as_frame(target, probs, [0, 1, 2, 3, 4]), as_frame(target, worse, [3, 1, 4, 0, 2])[::-1]
    comparison = compare(base, new)
    (entry,) = comparison.to_dict()["comparisons"]
    errors = [((one > 0.5) != target).sum(axis=1) for one in (probs, worse)]
    assert (entry["outcome"], entry["broken"]) == ("worse", np.count_nonzero(errors[1] > errors[0]))
    assert [one["name"] for one in entry["per_class"] if one["outcome"] == "worse"] == ["t3"]
    assert "t3" in comparison.to_html()
    assert not check(new, against=base).passed
    assert check(base, minimum={"macro_f1": 0.8, "recall[t3]": 0.8}).passed
    assert not check(new, minimum={"recall[t3]": 0.8}).passed
    with pytest.raises(InputError, match="disagree on the truth of"):
        compare(base, new.assign(t0=1 - new["t0"]))


def test_corrections_give_a_row_its_labels(tmp_path):
    (file := tmp_path / "c.csv").write_text("id,label\n0,rain;sun\n1,(none)\n3,wind\n")
    found = evaluate(
        target=np.array(TRUE) - np.eye(4, 3, -3, int), predicted=GIVEN, classes=NAMES, corrections=file
    )
    assert found.rows()["true"].tolist() == [["sun", "rain"], [], ["sun", "rain"], ["wind"]]
    assert (found.results.corrections.changed, found.to_dict()["unknown_labels"]) == (3, 1)


def test_a_written_run_equals_its_arrays(tmp_path):
    target, probs = draw(0, n=90)
    target[3, 1] = -1
    with RunWriter(tmp_path / "run", task="multilabel") as run:
        run.log(probs[0], target[0])
        run.log(probs[1:], target[1:])
        for bad, cause in (
            ((probs[:, :3], target[:, :3]), "5 classes"),
            ((target, probs), "Expected 0 or 1"),
        ):
            with pytest.raises(InputError, match=cause):
                run.log(*bad)
    assert evaluate(tmp_path / "run").summary() == evaluate(target=target, probs=probs).summary()


def test_jamendo_gives_its_published_figures(published):
    scored, decided = (
        evaluate(published / f"jamendo_moods{end}.npz", depth="metrics") for end in ("", "_decided")
    )
    names = ("macro_roc_auc", "micro_roc_auc", "macro_average_precision", "micro_average_precision")
    assert [round(scored.summary()[name], 6) for name in names] == [0.725821, 0.775029, 0.107734, 0.140913]
    assert [round(decided.summary()[name], 6) for name in ("macro_f1", "micro_f1")] == [0.165694, 0.177133]
    auc = scored.results.metrics["micro_roc_auc"]
    assert scored.to_dict()["groups"]["column"] == "artist_id"
    assert 0.012 < (auc.high - auc.low) / 4 < 0.025  # 0.003 if the rows were independent
