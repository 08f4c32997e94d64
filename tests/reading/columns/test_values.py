"""What the values of scores and predictions say, wherever in the file they lie."""

import numpy as np
import pandas as pd
import pytest
from read_helpers import pairs, read, scores, write
from sklearn.metrics import roc_auc_score

from evalkit import evaluate
from evalkit.errors import InputError
from evalkit.reading.columns import scanning
from evalkit.reading.tables import parquet
from evalkit.runs.blocks import ArraySource, Matrix


def model(sizes, seed=0):
    """Labels sorted by class, and a good model's probabilities."""
    true = np.repeat(np.arange(len(sizes)), sizes)
    odds = np.exp(
        np.random.default_rng(seed).normal(size=(len(true), len(sizes))) + 3 * np.eye(len(sizes))[true]
    )
    return true, odds / odds.sum(axis=1, keepdims=True)


def metric(source, name, **options):
    return evaluate(source, **options).to_dict()["metrics"][name]["value"]


@pytest.mark.parametrize("order", ["sorted", "reversed", "shuffled"])
@pytest.mark.parametrize(
    ("sizes", "names", "saved"),
    [
        ([4000, 500, 500], ["cat", "dog", "fox"], ["cat", "fox", "dog"]),
        ([1500, 60, 0, 2, 1200, 90], list("uvwxyz"), list("uzwxyv")),
    ],
)
def test_columns_in_another_order_are_asked_about_in_any_order_of_rows(sizes, names, saved, order):
    true, probs = model(sizes)
    frame = pd.DataFrame({"label": true} | {f"prob_{name}": probs[:, names.index(name)] for name in saved})
    frame = {"sorted": frame, "reversed": frame[::-1], "shuffled": frame.sample(frac=1, random_state=0)}[
        order
    ]
    with pytest.raises(InputError, match="another order") as raised:
        read(frame)
    assert raised.value.advice[0].options == {"classes": ",".join(names)}
    assert read(frame[["label", *(f"prob_{name}" for name in names)]]).classes == tuple(names)


def test_scores_that_stay_on_disk_are_sampled_throughout(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "IN_MEMORY", 0)
    true, probs = model([5900, 50, 50])
    frame = pd.DataFrame({"label": true, "p_a": probs[:, 0], "p_c": probs[:, 2], "p_b": probs[:, 1]})
    frame.to_parquet(tmp_path / "p.parquet", row_group_size=50)
    with pytest.raises(InputError, match="--classes a,b,c"):
        read(tmp_path / "p.parquet")


def test_a_sample_of_a_large_matrix_reads_few_blocks_and_meets_every_class():
    true, probs = model([9980, 10, 10])
    matrix = Matrix(tuple(map(ArraySource, np.split(probs, 1000))), 3)
    rows, top = scanning.sample_top_columns(matrix, true)
    assert len(rows) <= 180
    assert set(true[rows]) == {0, 1, 2}
    assert np.array_equal(top, probs[rows].argmax(axis=1))


def test_first_rows_that_look_like_top_k_or_an_echo_prove_nothing():
    true, probs = model([1500, 1500, 1500])
    is_falling = (np.diff(probs) <= 0).all(axis=1)
    probs = np.concatenate([np.tile(probs[is_falling][0], (1200, 1)), probs])
    true = np.concatenate([np.zeros(1200, int), true])
    run = read(pd.DataFrame({"label": true, "fold": np.arange(len(true)) % 3, "probs": list(probs)}))
    assert len(run.rows) == 5700


def test_first_rows_that_sum_to_100_prove_nothing():
    votes = np.array([[60.0, 40.0]] * 1100 + [[5.0, 7.0]])
    assert np.array_equal(scores(read({"target": [0] * 1101, "scores": votes}).rows), votes)


def test_labels_counted_from_one_are_found_after_many_rows():
    true = np.concatenate([np.full(100_000, 2), np.tile([1, 2, 3], 40_000)])
    predicted = np.concatenate([true[:100_000], true[100_000:] - 1])
    with pytest.raises(InputError, match="number the classes differently"):
        read({"target": true, "predicted": predicted})


def test_probabilities_under_a_header_of_logits(tmp_path):
    text = "label,logit_0,logit_1,logit_2 / 0,.9,.05,.05 / 1,.1,.8,.1 / 2,.05,.05,.9"
    file = write(tmp_path / "p.csv", text + " / 0,.7,.2,.1 / 1,.2,.7,.1 / 2,.3,.1,.6")
    assert metric(file, "log_loss") == pytest.approx(0.2763, abs=1e-4)
    assert read(file, score_kind="logits").score_kind == "logits"


def test_a_header_states_the_kind_unless_every_row_sums_to_one():
    true, probs = model([700, 700])
    assert read({"target": true, "logits": probs.astype(np.float16)}).score_kind is None
    assert read({"target": true, "logits": np.log(probs)}).score_kind == "logits"
    assert read({"target": true, "logits": np.vstack([probs[:-1], [0.9, 0.8]])}).score_kind == "logits"
    assert read({"target": true, "scores": np.log(probs)}).score_kind is None
    assert read({"target": true, "decision_function": np.log(probs)}).score_kind == "ranking"
    assert read({"target": true, "logit": probs[:, 1]}).score_kind == "probs"
    assert read({"target": true, "logit": np.log(probs[:, 1] / probs[:, 0])}).score_kind == "logits"


def test_two_classes_and_a_confidence_give_the_score(tmp_path):
    text = "target,prediction_label,prediction_score / 1,1,.9 / 0,0,.8 / 1,0,.6 / 0,1,.7 / 1,1,.8 / 0,0,.9"
    assert metric(write(tmp_path / "p.csv", text), "macro_roc_auc") == pytest.approx(8 / 9)
    true, probs = model([300, 40], seed=1)
    names = np.array(["ok", "bad"])
    frame = pd.DataFrame({"conf": probs.max(1) * 100, "pred": names[probs.argmax(1)], "gold": names[true]})
    assert metric(frame, "macro_roc_auc") == pytest.approx(roc_auc_score(true, probs[:, 1]))


def test_a_confidence_under_a_half_gives_no_score(tmp_path):
    run = read(write(tmp_path / "p.csv", "label,pred,confidence / a,a,.3 / b,b,.9 / a,b,.2"))
    assert run.rows.scores is None


RANKED = pd.DataFrame(
    {
        "gold": ["elm", "oak", "yew", "oak"],
        "labels": [
            ["elm", "oak", "yew"],
            ["oak", "yew", "elm"],
            ["yew", "elm", "oak"],
            ["yew", "oak", "elm"],
        ],
        "scores": [[0.6, 0.3, 0.1], [0.7, 0.2, 0.1], [0.5, 0.3, 0.2], [0.8, 0.15, 0.05]],
    }
)


@pytest.mark.parametrize("form", ["frame", "jsonl", "csv", "parquet"])
@pytest.mark.parametrize("options", [{}, {"target": "gold"}, {"predicted": "labels"}, {"scores": "scores"}])
def test_ranked_lists_give_each_class_its_own_score(tmp_path, form, options):
    RANKED.to_json(tmp_path / "p.jsonl", orient="records", lines=True)
    RANKED.to_csv(tmp_path / "p.csv", index=False)
    RANKED.to_parquet(tmp_path / "p.parquet")
    run = read(RANKED if form == "frame" else tmp_path / f"p.{form}", **options)
    assert pairs(run) == "elm>elm oak>oak yew>yew oak>yew"
    assert scores(run.rows)[1].tolist() == [0.1, 0.7, 0.2]


def test_the_best_few_give_a_prediction_and_its_confidence():
    top = np.array([[7, 2, 1], [3, 7, 0], [2, 9, 4]])
    run = read(pd.DataFrame({"y_true": [7, 7, 2], "top_indices": list(top), "probs": RANKED["scores"][:3]}))
    assert pairs(run) == "7>7 7>3 2>2"
    assert run.rows.confidence.tolist() == [0.6, 0.7, 0.5]


@pytest.mark.parametrize(
    ("text", "options", "wanted"),
    [
        ("label,pred / a,Answer: a / b,Answer: b / b,Answer: a", {}, "a>a b>b b>a"),
        ("label,pred / 0,c_1 / 1,c_2 / 2,c_2", {"classes": "c_1,c_2,c_3"}, "c_1>c_1 c_2>c_2 c_3>c_2"),
        ("Label,label_numeric,prediction / ill,1,1 / well,0,1", {}, "ill>ill well>ill"),
    ],
)
def test_one_label_in_two_forms(tmp_path, text, options, wanted):
    assert pairs(read(write(tmp_path / "p.csv", text), **options)) == wanted


def test_blank_answers_are_wrong_with_free_text(tmp_path):
    run = read(write(tmp_path / "p.csv", "label,pred,conf / z,z,.9 / a,, / a,a,.8 / ,,"), free_text=True)
    assert pairs(run) == "z>z a>(no answer) a>a"
    assert (run.classes, run.no_answer) == (("a", "z", "(no answer)"), 2)


def test_blanks_outside_the_scored_rows_are_no_answers(tmp_path):
    file = write(tmp_path / "p.csv", "split,label,pred / train,a, / train,b, / test,a,a / test,b,a / test,,")
    for options in ({}, {"free_text": True}):
        run = read(file, **options)
        assert (pairs(run), run.classes, run.no_answer) == ("a>a b>a", ("a", "b"), None)


def test_scores_are_left_out_beside_blank_answers(tmp_path):
    run = read(write(tmp_path / "p.csv", "label,pred,p_a,p_b / a,a,.9,.1 / b,,,"), free_text=True)
    assert (pairs(run), run.rows.scores) == ("a>a b>(no answer)", None)
    assert "scores are not used" in run.notes[0]
