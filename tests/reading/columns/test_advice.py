"""Every question about columns and values, with each piece of its advice followed to the figure."""

import shlex

import numpy as np
import pandas as pd
import pytest
from read_helpers import read, scores, write

from evalkit.errors import InputError


def rows(header, *counted):
    """A table in the form that `write` takes, from pairs of a count and a row."""
    return " / ".join([header, *(row for count, row in counted for _ in range(count))])


def outcome(run):
    """The accuracy, or for regression the mean absolute error; and what else was read."""
    found = run.rows
    if run.task == "regression":
        return f"error {np.mean(abs(found.target - found.predicted)):.3g}"
    predicted = scores(found).argmax(axis=1) if found.predicted is None else found.predicted
    extra = " with scores" if found.scores is not None else ""
    return f"{np.mean(predicted == found.target):.3g}{extra}"


# The table, the options given, words of the question, and the outcome of each piece of advice.
QUESTIONS = [
    # Which columns?
    (
        "Kelas,Prediksi Kelas / elm,elm v2 / oak,oak v2 / oak,elm v2 / yew,yew v2",
        {},
        "no column looks like the true labels",
        {"--target Kelas --predicted 'Prediksi Kelas'": "0.75"},
    ),
    (
        "site,echo,pred,key / n,a,a,a / s,b,b,b / n,a,a,b / s,c,c,c",
        {},
        "no column looks like the true labels",
        {"--target key --predicted pred": "0.75"},
    ),
    (
        "copy,gold,reply / a,a,a / b,b,b / c,c,a / c,c,c / b,b,b",
        {},
        "no column looks like the predictions",
        {"--target gold --predicted reply": "0.8"},
    ),
    (
        "label,reply / a,a / b,b / c, / c,c / b,a",
        {},
        "no column looks like the predictions",
        {"--target label --predicted reply --free-text": "0.6"},
    ),
    (
        "category,reply,best_prob,prob_sums / a,a,.8,.7 / b,b,.8,.6 / c,a,.5,.7 / c,c,.9,.7",
        {},
        "no column looks like the predictions",
        {"--target category --predicted reply": "0.75"},
    ),
    (
        "actual,rooms,mine / 1.5,30,1 / 2.5,50,3 / 4.5,90,4 / 8.5,170,8",
        {},
        "no column looks like the predictions",
        {"--target actual --predicted mine": "error 0.5"},
    ),
    (
        "label,reply,score / a,a,.9 / b,b,.8 / c,a,.5 / c,c,.7",
        {},
        "needs two classes",
        {"--target label --predicted reply": "0.75"},
    ),
    ("label,score / 1,1.5 / 2,2 / 3,3 / 7,7.5", {}, "needs two classes", {"--task regression": "error 0.25"}),
    (
        "label,target,pred / a,b,a / b,b,b / c,c,c / a,a,a / b,c,a",
        {},
        "could each be the true labels",
        {"--target target --predicted pred": "0.6", "--target label --predicted pred": "0.8"},
    ),
    (
        "true_label,label / a,a / b,b / c,c / c,a",
        {},
        "could each be the true labels",
        {"--target true_label --predicted label": "0.75"},
    ),
    (
        "label,gold,p_a,p_b / a,a,.9,.1 / b,a,.2,.8 / b,b,.6,.4 / a,b,.7,.3",
        {},
        "could each be the true labels",
        {"--target label": "0.75 with scores"},
    ),
    (
        "label,pred_a,pred_b,pred_c / x,x,x,y / y,y,x, / y,y,y,y / x,x,x,x",
        {},
        "could each be the predictions",
        {"--predicted pred_b": "0.75", "--predicted pred_c --free-text": "0.5"},
    ),
    (
        "true_label,label,score / 0,1,.9 / 1,1,.7 / 0,0,.8 / 1,1,.6",
        {"target": "true_label"},
        "could be the predictions, or other true labels",
        {"--predicted label": "0.75 with scores", "--drop label": "0.5 with scores"},
    ),
    (
        "true_idx,true_label,pred_idx,pred_label / 0,a,1,a / 1,b,0,b / 1,b,1,a / 0,a,1,a",
        {},
        "but 'a' in the truth",
        {"--target true_label --predicted pred_label": "0.75"},
    ),
    (
        "a_true,a_pred,b_true,b_pred / 1.5,1.25,7.5,8",
        {},
        "several outputs",
        {
            "--target a_true --predicted a_pred": "error 0.25",
            "--target b_true --predicted b_pred": "error 0.5",
        },
    ),
    (
        "key,category,pred / A,art,A / B,art,B / C,law,A / C,law,C / B,law,",
        {},
        "no label is in both",
        {"--target key --predicted pred --free-text": "0.6"},
    ),
    (
        "Label,coded,prediction / ill,1,1 / well,0,0 / well,0,1 / ill,1,1",
        {},
        "no label is in both",
        {"--target coded --predicted prediction": "0.75"},
    ),
    (
        "category,key,pred,p_a,p_b / art,a,a,.9,.1 / law,b,b,.2,.8 / law,b,a,.6,.4 / art,a,a,.7,.3",
        {},
        "not among the 2 classes",
        {"--target key --predicted pred": "0.75 with scores"},
    ),
    ("label,pred / a,a / b, / b,b / a,a", {}, "blank", {"--free-text": "0.75"}),
    (
        "best,species,p_a,p_b / a,a,.9,.1 / b,b,.2,.8 / a,b,.6,.4 / a,a,.7,.3",
        {},
        "no column looks like the true labels",
        {"--target species": "0.75 with scores"},
    ),
    (
        'label,gold,probs / 0,0,"[.9,.1]" / 1,1,"[.2,.8]" / 0,1,"[.6,.4]" / 0,0,"[.7,.3]"',
        {},
        "could each be the true labels",
        {"--target gold": "0.75 with scores"},
    ),
    (
        "died,risk / 0,.1 / 1,.9 / 1,.4 / 0,.2",
        {},
        "no column looks like the true labels",
        {"--target died --predicted risk": "0.75 with scores"},
    ),
    # Which scores?
    (
        "label,prob_lr,prob_rf / 0,.1,.7 / 1,.6,.9",
        {},
        "could each be the score",
        {"--scores prob_lr": "1 with scores", "--scores prob_rf": "0.5 with scores"},
    ),
    (
        "label,prob_lr,prob_rf / ham,.1,.7 / spam,.6,.9",
        {},
        "could each be the score",
        {
            "--scores prob_lr --positive ham": "0 with scores",
            "--scores prob_lr --positive spam": "1 with scores",
            "--scores prob_rf --positive ham": "0.5 with scores",
            "--scores prob_rf --positive spam": "0.5 with scores",
        },
    ),
    (
        "label,pred,conf,certainty / a,a,.9,.8 / b,c,.5,.4",
        {},
        "could each be the confidence",
        {"--confidence conf": "0.5", "--confidence certainty": "0.5"},
    ),
    (
        'label,probs,scores / 0,"[.9,.1]","[.4,.6]" / 1,"[.2,.8]","[.3,.7]"',
        {},
        "could each be the scores",
        {"--scores probs": "1 with scores", "--scores scores": "0.5 with scores"},
    ),
    (
        "label,p_a,p_b,score_a,score_b / a,.9,.1,.4,.6 / b,.2,.8,.3,.7",
        {},
        "could each be the scores",
        {"--scores 'p_*'": "1 with scores", "--scores 'score_*'": "0.5 with scores"},
    ),
    (
        "label,cat,dog,blur / cat,.9,.3,.5 / dog,.2,.6,.7",
        {},
        "could be further classes",
        {"--scores cat,dog": "1 with scores", "--scores cat,dog,blur": "0.5 with scores"},
    ),
    (
        "label,pred,score / 0,0,.6 / 1,1,.9 / 0,1,.8 / 1,1,.7",
        {},
        "could be either",
        {
            "--scores score --positive 1": "0.75 with scores",
            "--confidence score": "0.75 with scores",
            "--drop score": "0.75",
        },
    ),
    (
        "label,pred,score / 0,0,4 / 1,1,-2 / 0,1,-1 / 1,1,-3",
        {},
        "fits neither",
        {"--scores score --positive 0 --score-kind ranking": "0.75 with scores", "--drop score": "0.75"},
    ),
    (
        "label,score / 0,-3 / 1,7 / 1,-1 / 0,-2",
        {},
        "not a probability",
        {"--score-kind logits": "0.75 with scores", "--score-kind ranking --threshold 0": "0.75 with scores"},
    ),
    (
        "label,score / 0,300 / 1,800 / 1,400 / 0,500",
        {},
        "not a probability",
        {
            "--score-kind logits": "0.5 with scores",
            "--score-kind ranking --threshold 550.0": "0.75 with scores",
        },
    ),
    ("label,prob / 0,.2 / 1,.4", {"threshold": 30}, "outside 0..1", {"--threshold 0.3": "1 with scores"}),
    (
        "label,score / ham,.1 / spam,.7 / spam,.4 / ham,.2",
        {},
        "one class's score",
        {"--positive ham": "0.25 with scores", "--positive spam": "0.75 with scores"},
    ),
    (
        "label,score / ham,.1 / spam,.7",
        {"positive": "egg"},
        "must name one of two",
        {"--positive ham": "0 with scores", "--positive spam": "1 with scores"},
    ),
    (
        "label,prob_spam / ham,.1 / spam,.7",
        {"positive": "ham"},
        "is the score of 'spam'",
        {"--positive spam": "1 with scores"},
    ),
    (
        "label,p_a,p_b / a,.8,.2 / b,.6,.4",
        {"threshold": 0.3},
        "needs a positive class",
        {"--positive a": "0.5 with scores", "--positive b": "1 with scores"},
    ),
    (
        "label,p_0,p_1 / 0,.9,.2 / 1,.9,.4",
        {"threshold": 0.3},
        "needs one score",
        {"--scores p_1": "1 with scores"},
    ),
    ("label,pred,confidence / a,a,.9 / b,a,1.7", {}, "expected a confidence", {"--drop confidence": "0.5"}),
    (
        "label,pred,best_prob,mean_prob / a,a,.9,.8 / b,c,.5,.4 / c,c,.6,.4 / c,c,.7,.4",
        {},
        "could each be the confidence",
        {"--confidence best_prob": "0.75", "--confidence mean_prob": "0.75"},
    ),
    # Which classes?
    (
        "Label,prediction,probability / ill,1,.9 / well,0,.1 / well,1,.6 / ill,1,.7",
        {},
        "no label is in both",
        {"--classes well,ill": "0.75 with scores"},
    ),
    (
        "label,pred / oak,0 / elm,1 / ash,2 / elm,1 / oak,0 / ash,1",
        {},
        "no label is in both",
        {"--classes oak,elm,ash": "0.833"},
    ),
    ("label,pred / 10,11 / 20,22", {}, "no label is in both", {"--task regression": "error 1.5"}),
    (
        'label,probs / oak,"[.8,.2]" / elm,"[.1,.9]" / oak,"[.6,.4]" / oak,"[.4,.6]"',
        {},
        "in the order of the scores",
        {"--classes oak,elm": "0.75 with scores"},
    ),
    (
        'label,probs / 1,"[.8,.1,.1]" / 3,"[.1,.1,.8]" / 2,"[.1,.1,.8]" / 2,"[.1,.8,.1]"',
        {},
        "start at 1",
        {"--classes 1,2,3": "0.75 with scores"},
    ),
    ("label,pred / a,a / b,c", {"classes": "a,b"}, "not among", {"--classes a,b,c": "0.5"}),
    (
        "label,p_a,p_b / a,.8,.2 / b,.6,.4",
        {"classes": "a,b,c"},
        "score columns are for",
        {"--classes a,b": "0.5 with scores"},
    ),
    (
        "actual,p_1,p_2,p_3 / 1,.8,.1,.1 / 2,.1,.8,.1",
        {},
        "or positions among",
        {"--labels names": "1 with scores", "--labels positions": "0 with scores"},
    ),
    (
        "label,pred / -1,0 / 1,1 / 0,0 / 0,1",
        {},
        "could be a class or mean",
        {"--classes=-1,0,1": "0.5", "--classes 0,1": "0.667"},
    ),
    (
        "label,pred / 1,0 / 2,1 / 3,2 / 2,2",
        {},
        "number the classes differently",
        {"--classes 0,1,2,3": "0.25"},
    ),
    (
        "label,pred / Cat,cat / Cat,cat / dog,dog / dog,cat",
        {},
        "spell a label differently",
        {"--classes Cat,dog": "0.75", "--classes Cat,cat,dog": "0.25"},
    ),
    # Which task?
    (
        "label,pred / 1.5,1.5 / 2,2 / 1.5,2 / 2.5,2.5",
        {},
        "classes or measurements",
        {"--task classification": "0.75", "--task regression": "error 0.125"},
    ),
    (
        "y_test,y_pred / 810,800 / 1020,1040 / 1333,1333",
        {},
        "seldom agree",
        {"--task classification": "0.333", "--task regression": "error 10"},
    ),
    (
        "y_true,y_pred / 2,2.5 / 1,-3.5",
        {},
        "one score for two classes",
        {
            "--score-kind logits --positive 2": "1 with scores",
            "--score-kind ranking --positive 2": "1 with scores",
            "--task regression": "error 2.5",
        },
    ),
    ("y_true,y_pred / 1,.9 / 0,.3 / 2,.5", {}, "more than two classes", {"--task regression": "error 0.633"}),
    (
        rows("y,pred", (10, ".3,0"), (5, ".4,1"), (5, ".9,1")),
        {},
        "only 0 and 1",
        {"--target pred --predicted y": "0.75 with scores", "--task regression": "error 0.325"},
    ),
    (
        rows("y,pred", *((1, f"{i}.5,{i}") for i in range(1001))),
        {"task": "classification"},
        "different fractions",
        {"--task regression": "error 0.5"},
    ),
    # The values speak against the plain reading.
    (
        rows("truth,prob", (15, "0,.9"), (5, "1,.6"), (10, "1,.2")),
        {},
        "clearly lower",
        {"--positive 0": "0.833 with scores", "--positive 1": "0.167 with scores"},
    ),
    (
        rows("y_score,y_true", (950, ".99,no"), (50, ".7,yes")),
        {},
        "clearly lower",
        {"--positive no": "0.95 with scores", "--positive yes": "0.05 with scores"},
    ),
    (
        rows("category,digit,pred", (9, "0,0,0"), (9, "1,0,0"), (9, "0,1,1"), (9, "1,1,1"), (4, "0,0,1")),
        {},
        "digit far better",
        {"--target digit": "0.9"},
    ),
    (
        rows("class,sick,prob", (9, "0,0,.1"), (9, "1,0,.2"), (9, "0,1,.9"), (9, "1,1,.8"), (4, "0,0,.7")),
        {},
        "sick far better",
        {"--target sick --scores prob": "0.9 with scores"},
    ),
    (
        rows("churn,Label,Score", (12, "0,0,.1"), (4, "1,1,.8"), (4, "1,0,.3")),
        {},
        "always agrees",
        {"--target churn --predicted Label": "0.8 with scores"},
    ),
    (
        rows("churn,label,score", (12, "0,0,.9"), (4, "1,1,.8"), (4, "1,0,.6")),
        {},
        "never under 0.5",
        {"--target churn --predicted label": "0.8 with scores"},
    ),
    (
        rows("label,p_c,p_a,p_b", (40, "0,.1,.8,.1"), (20, "1,.1,.1,.8"), (15, "2,.8,.1,.1"), (5, "2,0,1,0")),
        {},
        "another order",
        {"--classes a,b,c": "0.938 with scores"},
    ),
    (
        rows("label,pred,scores", (12, '1,1,"[.6,.3,.1]"'), (8, '0,2,"[.5,.3,.2]"')),
        {},
        "top-k",
        {"--drop scores": "0.6"},
    ),
]


@pytest.mark.parametrize(
    ("text", "given", "question", "outcomes"), QUESTIONS, ids=[row[2] for row in QUESTIONS]
)
def test_advice_leads_to_the_figure(tmp_path, text, given, question, outcomes):
    file = write(tmp_path / "p.csv", text)
    with pytest.raises(InputError, match=question) as raised:
        read(file, **given)
    followed = {}
    for advice in raised.value.advice:
        assert shlex.join(advice.arguments()) in str(raised.value)
        followed[str(advice)] = outcome(read(file, **given | advice.options))
    assert followed == outcomes


@pytest.mark.parametrize(
    "text",
    [
        "gold,echo / a,a / b,b / c,c",
        "gold,doc.label / 0,0 / 1,1 / 2,2",
        "first,second / a,a / b,b / c,c",
        "echo,pred / a,a / b,b / c,c",
    ],
)
def test_a_copy_is_never_offered(tmp_path, text):
    with pytest.raises(InputError, match="no column looks like") as raised:
        read(write(tmp_path / "p.csv", text))
    assert raised.value.advice == []


def test_an_evaluation_harness_log(tmp_path):
    truth = [0, 1] * 5
    replies = ["0", "1"] * 4 + ["1", "Hard to tell."]
    frame = pd.DataFrame(
        {
            "doc": [{"label": label} for label in truth],
            "target": map(str, truth),
            "resps": [[[reply]] for reply in replies],
            "filtered_resps": [[reply] for reply in replies],
            "exact_match": [1.0] * 8 + [0.0] * 2,
        }
    )
    frame.to_json(file := tmp_path / "samples.jsonl", orient="records", lines=True)
    assert outcome(read(file)) == outcome(read(file, free_text=True)) == "0.8"


@pytest.mark.parametrize(
    ("spare", "cells"),
    [
        ("prob_lr,prob_rf", [".1,.7", ".6,.9", ".2,.2", ".3,.4"]),
        ("conf,certainty", [".1,.7", ".6,.9", ".2,.2", ".3,.4"]),
        ("p_a,p_b,score_a,score_b", [".9,.1,.4,.6"] * 4),
        ("a,b,blur", [".9,.3,.5"] * 4),
        ("score", [".9", ".4", ".3", ".8"]),
        ("confidence", [".9", "1.7", ".3", ".8"]),
        ("confidence", [".9", "", ".3", ".8"]),
        ("probs", ['"[.2,.3,.5]"'] * 4),
        ("prob_x,prob_y,prob_z", [".2,.3,.5"] * 4),
        ("label,pred", ["b,b", "a,a", "a,b", "b,b"]),
    ],
)
def test_spare_columns_block_nothing_once_the_roles_are_named(tmp_path, spare, cells):
    lines = [f"{pair},{cell}" for pair, cell in zip(["a,a", "b,b", "b,a", "a,a"], cells, strict=True)]
    file = write(tmp_path / "p.csv", " / ".join([f"key,reply,{spare}", *lines]))
    run = read(file, target="key", predicted="reply")
    assert (outcome(run), run.classes, run.rows.confidence) == ("0.75", ("a", "b"), None)
