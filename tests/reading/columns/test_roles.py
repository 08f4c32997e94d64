"""Headers and labels as public prediction files have them: the right rows, or a question."""

import numpy as np
import pytest
from read_helpers import pairs, read, scores, write

from evalkit.errors import InputError

# The file, the options, and each row as true>predicted.
READ = [
    ("age,predicted_age / 20,21.5 / 31,30.2 / 45,44", {}, "20>21.5 31>30.2 45>44"),
    ("true_score,pred_score / 2.5,2.1 / 3,3.3", {}, "2.5>2.1 3>3.3"),
    ("actual_count,predicted_count / 2,2.1 / 3,3.3 / 7,6.1", {}, "2>2.1 3>3.3 7>6.1"),
    ("Actual (kg),Predicted (kg),Error / 1.5,1.4,.1", {}, "1.5>1.4"),
    ("y,yhat,yhat_lower,yhat_upper / 1.5,1.4,.1,3", {}, "1.5>1.4"),
    (
        "y_test,y_pred / 810,800 / 1020,1040 / 1333,1313",
        {"task": "regression"},
        "810>800 1020>1040 1333>1313",
    ),
    ("label,pred / 1.5,1.5 / 2,1.50", {"task": "classification"}, "1.5>1.5 2>1.50"),
    ("text,sentiment,predicted_sentiment / hi,pos,pos / yo,neg,pos", {}, "pos>pos neg>pos"),
    ("correct_label,answer_pred,is_correct / a,a,1 / b,a,0", {}, "a>a b>a"),
    ("YTest,YPred / a,a / b,a", {}, "a>a b>a"),
    ("references,predictions / a,a / b,a", {}, "a>a b>a"),
    ("Label,Scored Labels / a,a / b,a", {}, "a>a b>a"),
    ("Measured (kW),Predicted (kW) / 1.5,1.4", {}, "1.5>1.4"),
    ("Species,Site,Predicted / oak,x,oak / elm,y,oak", {}, "oak>oak elm>oak"),
    ("targs,preds / TensorCategory(1),1 / TensorCategory(0),1", {}, "1>1 0>1"),
    ("label,prob_pos,prob_neg / 1,.9,.1 / 0,.2,.8", {}, "pos>pos neg>neg"),
    ("label,prob_negative / 1,.1 / 0,.8", {}, "1>1 0>0"),
    ("label,logprob / 1,-.1 / 0,-2", {}, "1>1 0>0"),
    ("label,probs / a,\"{'a': 0.9, 'b': 0.1}\" / b,\"{'b': 0.4, 'a': 0.6}\"", {}, "a>a b>a"),
    ("is_valid,label,pred / False,a,a / True,b,a", {"split": "valid"}, "b>a"),
    ("label,pred / a,a / b,a / Accuracy,0.5 / Macro F1,0.33", {}, "a>a b>a"),
    ("y,yhat / " + "1.5,2 / " * 10 + "15,20", {}, " ".join(["1.5>2"] * 10)),
    ("label,category,pred / a,x,a / b,y,a", {}, "a>a b>a"),
    ("label,label_text,pred / 0,cat,0 / 1,dog,2 / 2,fox,2", {}, "cat>cat dog>fox fox>fox"),
    ("true_idx,true_label,pred_label / 1,dog,cat / 0,cat,cat", {}, "dog>cat cat>cat"),
    ('label,label_name,probs / 1,dog,"[.9,.1]" / 0,cat,"[.2,.8]"', {}, "dog>cat cat>dog"),
    ("label,top1,top1_prob,top2,top2_prob / a,a,.8,b,.1 / b,c,.5,b,.4", {}, "a>a b>c"),
    ("label,pred_0,pred_1 / 0,.9,.1 / 1,.7,.3", {}, "0>0 1>0"),
    ("label,prob_1,prob_0 / 0,.1,.9 / 1,.3,.7", {}, "0>0 1>0"),
    ("label,prob_00,prob_01 / 0,.9,.1 / 1,.7,.3", {}, "0>0 1>0"),
    ("label,0,1,2 / 0,.8,.1,.1 / 1,.1,.1,.8", {}, "0>0 1>2"),
    ("label,cat,dog,fox,age / cat,.8,.1,.1,3 / dog,.1,.2,.7,5", {}, "cat>cat dog>fox"),
    ("label,cat,dog,fox / 0,.8,.1,.1 / 1,.1,.1,.8", {}, "cat>cat dog>fox"),
    ("label,cat_prob,dog_prob,max_prob / cat,.8,.2,.8 / dog,.6,.4,.6", {}, "cat>cat dog>cat"),
    ("LABEL,PROB_CLASS_CAT,PROB_CLASS_BIG_DOG / cat,.8,.2 / big dog,.6,.4", {}, "cat>cat big dog>cat"),
    ("label,P(cat),P(dog) / cat,80,20 / dog,60,40", {}, "cat>cat dog>cat"),
    ("truth,.pred_class,.pred_a,.pred_b / a,a,.9,.1 / b,a,.6,.4", {}, "a>a b>a"),
    ("label,logit_a,logit_b,prob_a,prob_b / a,2,0,.88,.12 / b,0,2,.12,.88", {}, "a>a b>b"),
    (
        "label,Class_1,Class_2,Class_3 / Class_1,.8,.1,.1 / Class_2,.1,.2,.7",
        {},
        "Class_1>Class_1 Class_2>Class_3",
    ),
    (
        "label,prob_class_0,prob_class_1 / class_0,.8,.2 / class_1,.6,.4",
        {},
        "class_0>class_0 class_1>class_0",
    ),
    ("label,prob_x,prob_y,prob_z / 0,.99,.005,.005 / 1,.005,.005,.99", {}, "x>x y>z"),
    ("label,cat,file,fox / 0,.99,.005,.005 / 1,.005,.005,.99", {}, "cat>cat file>fox"),
    ("label,p_0,p_1,correct_pred / 0,.9,.1,1 / 1,.9,.1,0", {}, "0>0 1>0"),
    ("class,prediction,time,prediction_time / a,b,1.5,2.5", {"classes": "a,b"}, "a>b"),
    ("mode,label,pred / train,a,a / test,b,a / test,b,b", {}, "b>a b>b"),
    ("label,pred / 1E+01,１０ / 1E5,10", {}, "10>10 1E5>10"),
    ("label,x1,x2 / 0,.3,.9 / 1,.1,.4", {"scores": "x1,x2"}, "x1>x2 x2>x2"),
    ("label,m_a,m_b / a,.3,.9 / b,.1,.4", {"scores": "m_*"}, "a>b b>b"),
    ("true_cat,true_dog,pred_cat,pred_dog / 1,0,.8,.2 / 0,1,.6,.4", {}, "cat>cat dog>cat"),
    ('label,probs / "[0,1]","[.9,.1]" / "[1,0]","[.9,.1]"', {}, "1>0 0>0"),
    ("label,pred,prob_0,prob_1,prob_2 / b,b,.8,.1,.1 / a,a,.1,.8,.1 / c,a,.1,.8,.1", {}, "b>b a>a c>a"),
    ("label,prob_b,prob_a / 0,.1,.9 / 1,.2,.8", {"classes": "a,b"}, "a>a b>a"),
    ("actual,p_1,p_2,p_3 / 1,.8,.1,.1 / 3,.1,.8,.1", {"classes": "a,b,c"}, "a>a c>b"),
    ("actual,p_1,p_2,p_3 / 1,.8,.1,.1 / 2,.1,.8,.1", {"labels": "positions"}, "2>1 3>2"),
    ('label,probs / 1,"[.8,.1,.1]" / 3,"[.1,.8,.1]"', {"classes": "1,2,3"}, "1>1 3>2"),
    ("label,pred / 0,1 / 2,2", {"classes": "crane,jay,crane"}, "crane>jay crane (2)>crane (2)"),
    ("label,pred / 0,LABEL_0 / 1,LABEL_0", {}, "0>0 1>0"),
    ("label,pred / 1,True / 0,TRUE / 0,false", {}, "1>1 0>1 0>0"),
    ("true,pred / True,True / False,True", {}, "True>True False>True"),
    ("label,pred / 1.000000000000000000e+00,[1] / np.int64(2),1", {}, "1>1 2>1"),
    ("label,pred / b'a',['a'] / café , cafe\u0301", {}, "a>a café>café"),
    ("label,pred / 0,0 / -1,1 / 1,1 / 2,1 / ,2 / NA,2", {}, "0>0 1>1 2>1"),
    ("label,pred / -1,1 / 1,1", {}, "-1>1 1>1"),
    ("label,pred / -1,0 / 1,1 / 0,0", {"classes": "0,1"}, "1>1 0>0"),
    ("label,pred / pos,POS / neg,POS", {"classes": "neg,pos"}, "pos>pos neg>pos"),
    ("label,pred / a|b,a|b / <unk>,=1+1", {}, "a|b>a|b <unk>>=1+1"),
    ("label,score / ham,.1 / spam,.4 / spam,.7", {"positive": "spam"}, "ham>ham spam>ham spam>spam"),
    ("label,prob_ham / ham,.1 / spam,.4 / spam,.7", {}, "ham>spam spam>spam spam>ham"),
    ("label,prob_0 / 0,.9 / 1,.6 / 1,.3", {}, "0>0 1>0 1>1"),
    ("y_true,y_score / 0,.2 / 1,.4", {"threshold": 0.3}, "0>0 1>1"),
    ("y_true,y_score / 0,.2 / 1,.9", {"classes": "ok,bad"}, "ok>ok bad>bad"),
    ("y_true,y_score / 1,.2 / 1,.9", {}, "1>0 1>1"),
    ("y_true,p_0,p_1 / 0,.8,.2 / 1,.6,.4", {"threshold": 0.3}, "0>0 1>1"),
    ("y_true,pred,pred_label / 0,.2,0 / 1,.4,1", {}, "0>0 1>1"),
    ("label,logit / 0,-3 / 1,.2", {}, "0>0 1>1"),
    ("label,score / 0,-3 / 1,.2", {"score_kind": "ranking"}, "0>0 1>1"),
    ("label,pred,sample_weight / a,a,2", {"drop": "sample_weight"}, "a>a"),
    ("split,label,pred / train,a,a / Val,b,a / val,b,b", {}, "b>a b>b"),
    ("set,label,pred / train,a,a / test,b,a", {"split": "TRAIN"}, "a>a"),
    ("epoch,label,pred / 1,a,b / 1,b,b / 2,a,a / 2,b,a", {}, "a>a b>a"),
    ("epoch,label,pred / 1,a,b / 2,b,b / 3,a,a", {}, "a>b b>b a>a"),
]

# The file, and what the message must say.
ASKED = [
    ("y_test,y_pred / 810,800 / 1020,1040 / 1333,1313", "--task"),
    ("label,pred / 1.5,1.5 / 2,2 / 1.5,2 / 2.5,2.5", "--task"),
    ("y_true,y_pred / 1,2.1 / 0,-3.3", "--score-kind"),
    ("y_true,y_pred / 1,.9 / 0,.3 / 2,.5", "--task"),
    ("label,score / 0,-3 / 1,7", "--score-kind"),
    ("label,score / ham,.1 / spam,.7", "--positive"),
    ("label,score / 1,.1 / 2,.7", "--positive"),
    ("label,score / a,.1 / b,.7 / c,.2", "two classes"),
    ("label,pred,score / 0,0,.6 / 1,1,.9", "could be either.*--confidence"),
    ("label,pred,score / 0,0,.9 / 1,1,.3 / 1,0,.1", "neither.*--confidence"),
    ("label,prob_lr,prob_rf / 0,.1,.2 / 1,.6,.9", "prob_lr, prob_rf"),
    ("label,score_1,score_2 / 0,.1,.2 / 1,.6,.9", "--scores"),
    ("label,pred_1,pred_2 / 0,0,1 / 1,1,1", "pred_1, pred_2"),
    ("baseline,prediction / a,a / b,b", "--target"),
    ("is_train,label,pred / 1,a,a / 0,b,a", "--split test"),
    ("y,pred" + " / .3,0 / .4,1" * 10, "only 0 and 1"),
    ("label,pred,pred_old / a,a,b / b,b,b", "pred, pred_old"),
    ("label,target,pred / a,b,a / b,b,b", "--target"),
    ("label,cat,dog,blur / cat,.9,.3,.5 / dog,.2,.6,.7", "blur could be further classes"),
    ("a_true,a_pred,b_true,b_pred / 1.5,1.2,7,8", "several outputs"),
    ("a_true,a_pred,b_true,b_pred / 1,1,0,1", "--task multilabel"),
    ("label,pred / \"['a', 'b']\",a / b,b", "--task multilabel"),
    ('label,probs / "[.7,.3]","[.9,.1]"', "Soft targets"),
    ("label,pred / -1,0 / 1,1 / 0,0", "--classes=-1,0,1"),
    ("label,pred / 1,0 / 2,1 / 3,2 / 3,1", "from 1 and from 0"),
    ("label,pred / -1,0 / 1,1", "--classes"),
    ("label,pred / Cat,cat / Cat,cat / dog,dog", "spell a label differently"),
    ('label,probs / 1,"[.8,.1,.1]" / 3,"[.1,.1,.8]"', "start at 1.*--classes 1,2,3"),
    ('label,probs / a,"[.8,.2]" / b,"[.1,.9]"', "--classes"),
    ('label,probs / 0,"[.8,.2]" / 1,"[.1,.8,.1]"', "data row 2: expected 2 values"),
    ("label,probs / 0,[0.1 0.2 ... 0.3]", "shortened"),
    ("actual,p_1,p_2,p_3 / 1,.8,.1,.1 / 2,.1,.8,.1", "--labels names or --labels positions"),
    ("label,prob_a,prob_b / a,.8,.2 / c,.1,.9 / b,.1,.9", "'c' \\(first in data row 2"),
    ("label,pred / 0,0 / 1, / 2,2", "pred is blank.* data row 2"),
    ("label,pred / 0,0 / 1,NaN / 2,2", "pred is blank.* data row 2"),
    ("label,pred / a,a / b,#REF!", "spreadsheet error"),
    ("label,pred / -100,0 / ,1", "no row has a label"),
    ("label,pred,confidence / a,a,.9 / b,b,1.7", "data row 2.*1.7"),
    ("label,pred,confidence / a,a,.9 / b,b,", "confidence is blank.*--drop"),
    ("y_true,y_pred / 1.5,1.2 / 2.5,inf", "data row 2"),
    ("y_true,y_pred / 1.5,1.2 / 2.5,about 3 / 3,4", "data row 2: expected a number"),
    ("y_true,y_pred / 1.5,1e300", "too large"),
    ("label,pred / 1,1 / inf,0", "no class number"),
    ("split,label,pred / 0,a,b / 1,b,b", "--split"),
    ("id,label,pred / 1,a,a / 1,b,a", "'1' repeat"),
]


@pytest.mark.parametrize(("text", "options", "wanted"), READ)
def test_reads(tmp_path, text, options, wanted):
    assert pairs(read(write(tmp_path / "p.csv", text), **options)) == wanted


@pytest.mark.parametrize(("text", "message"), ASKED)
def test_asks(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"^p\.csv: .*{message}"):
        read(write(tmp_path / "p.csv", text))


def test_a_label_column_beside_the_truth_is_not_overlooked(tmp_path):
    file = write(tmp_path / "p.csv", "true_label,label,score / 0,1,.9 / 1,1,.7 / 0,0,.8")
    with pytest.raises(InputError, match="--predicted label"):
        read(file, target="true_label")
    assert read(file, target="true_label", predicted="label").rows.confidence.tolist() == [0.9, 0.7, 0.8]


def test_the_roles_are_stated_and_the_rest_is_metadata(tmp_path):
    text = "uid,Review,Gold,Pred,Conf,zip,age,ok / a,Fine.,x,x,92,007,31,True / b,Bad.,y,x,55.5,010,,False"
    run = read(write(tmp_path / "p.csv", text))
    assert run.roles == "truth: Gold; prediction: Pred; top-1 confidence: Conf; id: uid; text: Review"
    assert run.rows.confidence.tolist() == [0.92, 0.555]
    assert run.rows.text.to_pylist() == ["Fine.", "Bad."]
    metadata = {name: column.to_pylist() for name, column in run.rows.metadata.items()}
    assert metadata == {"zip": ["007", "010"], "age": [31, None], "ok": [True, False]}


@pytest.mark.parametrize(
    ("text", "options", "kind", "columns"),
    [
        ("y,prob / 0,.25 / 1,.75", {}, "probs", [[0.75, 0.25], [0.25, 0.75]]),
        ("y,prob / 0,25 / 1,75", {}, "probs", [[0.75, 0.25], [0.25, 0.75]]),
        ("y,prob / defect,.75 / ok,.25", {"positive": "defect"}, "probs", [[0.75, 0.25], [0.25, 0.75]]),
        ("y,logit / 0,.2 / 1,.3", {}, "logits", [[0, 0.2], [0, 0.3]]),
        ("y,score / 0,-2 / 1,3", {"score_kind": "ranking"}, "ranking", [[2, -2], [-3, 3]]),
        ("y,p_0,p_1 / 0,75,25 / 1,25,75", {}, None, [[0.75, 0.25], [0.25, 0.75]]),
        ("y,p_0,p_1 / 0,75%,25% / 1,25%,75%", {}, None, [[0.75, 0.25], [0.25, 0.75]]),
    ],
)
def test_scores(tmp_path, text, options, kind, columns):
    run = read(write(tmp_path / "p.csv", text), **options)
    assert (run.score_kind, scores(run.rows).tolist()) == (kind, columns)


def test_stray_spellings_and_missing_labels_are_named(tmp_path):
    run = read(write(tmp_path / "p.csv", "label,pred / cat,cat / ,cat / Cat,cat / cat,dog"))
    assert run.classes == ("Cat", "cat", "dog")
    assert "'Cat' (1 time) beside 'cat'" in run.notes[0]
    assert run.notes[1] == "Left out 1 row without a label, of 4: data row 2."
    assert run.rows.names(np.arange(3)) == ["0", "2", "3"]


def test_whole_number_measurements_are_not_taken_for_classes():
    random = np.random.default_rng(0)
    ages = random.integers(18, 90, 2000)
    with pytest.raises(InputError, match="--task"):
        read({"y_true": ages, "y_pred": ages + random.integers(-6, 7, 2000)})
    weak = np.where(random.random(2000) < 0.2, ages, random.integers(18, 90, 2000))
    assert read({"y_true": ages, "y_pred": weak}).task == "classification"


def test_ids_taken_for_labels_are_refused():
    with pytest.raises(InputError, match="--task"):
        read({"target": np.arange(50_000), "predicted": np.arange(50_000) % 10})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.txt", "b\r\na, or so\r\n"),
        ("c.txt", "0: b\n1: a, or so"),
        ("c.json", '["b", "a, or so"]'),
        ("c.json", '{"a, or so": 1, "b": 0}'),
        ("c.json", '{"id2label": {"1": "a, or so", "0": "b"}}'),
    ],
)
def test_class_files(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read({"target": [0], "predicted": [1]}, classes=str(tmp_path / name)).classes == ("b", "a, or so")


@pytest.mark.parametrize(
    "options",
    [
        {"task": "ranking"},
        {"threshold": float("nan")},
        {"drop": "x"},
        {"split": "val"},
        {"positive": "z"},
        {"target": "y"},
    ],
)
def test_options_that_cannot_apply_are_refused(options):
    with pytest.raises(InputError, match=f"--{next(iter(options))}"):
        read({"target": ["a", "b"], "predicted": ["a", "a"]}, **options)


def test_rows_without_a_split_are_counted(tmp_path):
    run = read(write(tmp_path / "p.csv", "split,label,pred / test,a,a / ,b,a"))
    assert (pairs(run), run.notes) == ("a>a", ("Left out 1 row without a split: data row 2.",))


def test_weights_groups_and_folds_stay_metadata(tmp_path):
    file = write(tmp_path / "p.csv", "label,pred,sample_weight,id,score,split / a,a,2,7,.5,x / b,a,1,7,.2,y")
    run = read(file, group="id", weight="score", fold="split")
    assert list(run.rows.metadata) == ["sample_weight", "id", "score", "split"]
    assert (len(run.rows), run.rows.scores, run.rows.ids) == (2, None, None)


def test_weights_and_groups_come_with_the_truth(tmp_path):
    truth = write(tmp_path / "t.csv", "id,kind,sample_weight,ward / 2,b,3,10 / 1,a,5,11")
    run = read(write(tmp_path / "p.csv", "id,pred / 1,a / 2,a"), truth=truth, group="ward")
    metadata = {name: column.to_pylist() for name, column in run.rows.metadata.items()}
    assert metadata == {"sample_weight": [5, 3], "ward": [11, 10]}
