"""Reading several labels a row, as people save them."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from evalkit.errors import InputError
from tests.read_helpers import read, scores, write

NAMES = ["Edema", "Pleural Effusion", "p_wave"]
TRUE = np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0], [1, 1, 0]])
SCORES = np.array([[0.9, 0.2, 0.4], [0.1, 0.6, 0.3], [0.2, 0.7, 0.1], [0.8, 0.9, 0.7]])
GIVEN = (SCORES > 0.5).astype(int)


def tags(flags):
    return [[name for name, flag in zip(NAMES, row, strict=True) if flag] for row in flags]


def numbers(flags):
    return [np.flatnonzero(row).tolist() for row in flags]


def wide(values, form="{}"):
    return pd.DataFrame(values, columns=[form.format(name) for name in NAMES])


def joined(flags, separator):
    return [separator.join(row) for row in tags(flags)]


def assert_read(run, has_scores, has_decisions):
    order = [run.classes.index(name) for name in NAMES]
    sets = run.rows.label_sets
    assert (run.task, len(run.classes)) == ("multilabel", 3)
    assert np.array_equal(sets.true.mask()[:, order], TRUE)
    assert (run.rows.scores is not None, sets.predicted is not None) == (has_scores, has_decisions)
    assert not has_scores or np.allclose(scores(run.rows)[:, order], SCORES)
    assert not has_decisions or np.array_equal(sets.predicted.mask()[:, order], GIVEN)


def frame(*parts, **columns):
    return pd.concat([*parts, pd.DataFrame(columns)], axis=1)


DICTS = [dict(zip(NAMES, row, strict=True)) for row in SCORES.tolist()]
RANKED = [sorted(row, key=row.get, reverse=True) for row in DICTS]
TABLES = {
    "pairs": (frame(wide(TRUE), wide(GIVEN, "{}_pred")), {}, False, True),
    "scores under pred": (
        frame(wide(SCORES, "pred_{}").iloc[:, ::-1], wide(TRUE, "true_{}")),
        {},
        True,
        False,
    ),
    "bare outputs": (frame(wide(TRUE == 1, "{}_gt"), wide(SCORES)), {}, True, False),
    "triples": (
        frame(wide(TRUE), wide(GIVEN, "{}_pred"), wide(SCORES, "{}_prob"), wide(SCORES - 3, "{}_logit")),
        {},
        True,
        True,
    ),
    "yes and no": (frame(wide(np.where(TRUE, "Yes", "no")), wide(SCORES, "P({})")), {}, True, False),
    "minus one": (frame(wide(2 * TRUE - 1), wide(2 * GIVEN - 1, "{}_pred")), {}, False, True),
    "lists": (frame(labels=tags(TRUE), predictions=tags(GIVEN)), {}, False, True),
    "numbers": (frame(labels=numbers(TRUE), preds=numbers(GIVEN)), {"classes": NAMES}, False, True),
    "flag lists": (
        frame(target=(TRUE == 1).tolist(), probs=SCORES.tolist()),
        {"classes": NAMES},
        True,
        False,
    ),
    "tags beside scores": (frame(wide(SCORES, "prob_{}"), labels=tags(TRUE)), {}, True, False),
    "tags beside bare scores": (frame(wide(SCORES), tags=joined(TRUE, "|")), {}, True, False),
    "semicolons": (frame(genres=joined(TRUE, "; "), genres_pred=joined(GIVEN, ";")), {}, False, True),
    "commas": (frame(label=joined(TRUE, ", "), pred=joined(GIVEN, ",")), {"task": "multilabel"}, False, True),
    "dicts": (frame(true_tags=tags(TRUE), tag_probabilities=DICTS), {}, True, False),
    "records": (
        frame(gold=tags(TRUE), pred=[[{"label": k, "score": v} for k, v in row.items()] for row in DICTS]),
        {},
        True,
        False,
    ),
    "ranked": (
        frame(gold=tags(TRUE), labels=RANKED, scores=np.sort(SCORES)[:, ::-1].tolist()),
        {},
        True,
        False,
    ),
    "named by flags": (
        frame(wide(TRUE, "a {}"), wide(SCORES, "b {}")),
        {"target": "a *", "scores": "b *", "classes": NAMES},
        True,
        False,
    ),
}


@pytest.mark.parametrize("saved", ["frame", "csv", "parquet", "jsonl"])
@pytest.mark.parametrize("form", TABLES)
def test_forms_of_one_table(tmp_path, form, saved):
    table, options, has_scores, has_decisions = TABLES[form]
    source = table.assign(age=[30, 41, 52, 63], smoker=[0, 1, 1, 0])
    file = tmp_path / f"p.{saved}"
    if saved == "csv":
        source.to_csv(file, index=False)
    elif saved == "parquet":
        source.to_parquet(file)
    elif saved == "jsonl":
        source.to_json(file, orient="records", lines=True)
    run = read(source if saved == "frame" else file, **options)
    assert_read(run, has_scores, has_decisions)
    assert list(run.rows.metadata) == ["age", "smoker"]


@pytest.mark.parametrize(
    ("target", "predicted", "has_scores"),
    [
        (TRUE, SCORES, True),
        (TRUE.astype(np.float32), GIVEN.astype(float), False),
        (TRUE == 1, GIVEN.astype(np.uint8), False),
        (scipy.sparse.csr_array(TRUE), scipy.sparse.csr_matrix(GIVEN), False),
        (list(map(set, tags(TRUE))), list(map(tuple, tags(GIVEN))), False),
        (tags(TRUE), SCORES, True),
        (np.array([[0, 2], [-1, -1], [1, -1], [1, 0]]), SCORES, True),
    ],
)
def test_arrays(target, predicted, has_scores):
    is_padded = getattr(target, "shape", None) == (4, 2)
    run = read(
        {"target": target, "predicted": predicted}, classes=NAMES, task="multilabel" if is_padded else None
    )
    assert_read(run, has_scores, not has_scores)


def test_frames_are_lined_up_by_their_headers():
    assert_read(
        read({"target": wide(TRUE).iloc[:, ::-1], "probs": wide(SCORES).iloc[:, [1, 2, 0]]}), True, False
    )


@pytest.mark.parametrize("outputs", ["array", "csv", "headless", "tags"])
def test_a_file_of_labels(tmp_path, outputs):
    truth = frame(wide(TRUE), id=[7, 8, 9, 10], sex=list("FMFM"), age=[30, 41, 52, 63])
    file = tmp_path / ("p.npy" if outputs == "array" else "p.csv")
    if outputs == "array":
        np.save(file, SCORES)
    elif outputs == "headless":
        np.savetxt(file, SCORES, delimiter=",")
    else:
        table = wide(SCORES).iloc[:, ::-1] if outputs == "csv" else frame(tags=joined(GIVEN, ";"))
        table.assign(id=truth["id"]).to_csv(file, index=False)
        truth = truth[::-1]
    truth.to_csv(tmp_path / "t.csv", index=False)
    run = read(file, truth=tmp_path / "t.csv")
    assert_read(run, outputs != "tags", outputs == "tags")
    assert run.rows.metadata["sex"].to_pylist() == list("FMFM")


def test_a_file_of_labels_brings_its_groups_and_names_what_is_not_scored(tmp_path):
    frame(wide(TRUE), id=[7, 8, 9, 10], patient_id=[1, 1, 2, 3]).to_csv(tmp_path / "t.csv", index=False)
    run = read(frame(wide(SCORES).iloc[:, :2], id=[7, 8, 9, 10]), truth=tmp_path / "t.csv")
    assert (run.classes, list(run.rows.metadata)) == (tuple(NAMES[:2]), ["patient_id"])
    assert any(note.startswith("p_wave could be labels too") for note in run.notes)


def test_unknown_cells_are_left_out_alone(tmp_path):
    run = read(write(tmp_path / "p.csv", "a,b,a_pred,b_pred / 1,-1,1,1 / ,0,,1 / 1,1,0,1 / ,-1,1,1"))
    sets = run.rows.label_sets
    assert sets.unknown.named("ab") == [("b",), ("a",), ()]
    assert sets.predicted.named("ab") == [("a",), ("b",), ("b",)]
    assert [(entry.count, entry.reason) for entry in run.set_aside] == [(1, "without a label")]


@pytest.mark.parametrize("width", [3, 300])
def test_scores_of_only_some_labels(tmp_path, width):
    rows = [{"labels": [f"t{i}", "x"], "scores": {f"t{i}": 0.75, "x": 0.25}} for i in range(width)]
    (file := tmp_path / "p.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run = read(file)
    assert {name: p for name, p in zip(run.classes, scores(run.rows)[1], strict=True) if p} == rows[1][
        "scores"
    ]
    assert any("lowest score" in note for note in run.notes)


@pytest.mark.parametrize(
    "text",
    [
        "a,b,a_pred,b_pred / 1,0,.9,.4 / 0,1,.6,.3",
        "label,pred / animal|dog,animal|cat / animal|cat,animal|cat / tree|oak,tree|oak",
        "label,pred,male,male_pred,old,old_pred / a,a,1,1,1,0 / b,a,0,0,0,1",
    ],
)
def test_single_labels_stay_single(tmp_path, text):
    assert read(write(tmp_path / "p.csv", text)).task == "classification"


def test_rows_with_one_label_or_none_are_a_question(tmp_path):
    file = write(tmp_path / "p.csv", "a,b,a_pred,b_pred / 1,0,.9,.1 / 0,1,.6,.4 / 0,0,.5,.5")
    with pytest.raises(InputError, match="--task multilabel") as raised:
        read(file)
    runs = [read(file, **advice.options) for advice in raised.value.advice]
    assert [(run.task, len(run.rows)) for run in runs] == [("multilabel", 3), ("classification", 2)]


def test_a_listed_class_is_not_split(tmp_path):
    file = write(tmp_path / "p.csv", "label,pred / a;b,a / a,a / b,b")
    assert (read(file).classes, read(file, classes="a,a;b,b").classes) == (("a", "b"), ("a", "a;b", "b"))


def test_tags_joined_by_spaces_are_a_question(tmp_path):
    file = write(tmp_path / "p.csv", "label,pred / haze road,haze / road,road water / water haze,water")
    with pytest.raises(InputError, match="--task multilabel"):
        read(file)
    assert read(file, task="multilabel").classes == ("haze", "road", "water")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b,c,a_pred,b_pred,c_pred / 1,1,2,1,1,1 / 0,1,0,0,0,0", "column c, data row 1: expected 0 or 1"),
        ("a,b,a_pred,b_pred / 1,1,1,0 / ,1,0,1", "only 1 and blanks"),
        ("a,b,a_pred,b_pred / 1,1,1,0 / 0,1,,1", "blank, NaN or infinite in data row 2"),
        ('labels,scores / a;b,"[0.2, 0.9]" / b,"[0.1, 0.8]"', "--classes"),
        ("labels,p_a,p_b / a;b,.2,.9 / b;c,.1,.8", "'c' .first in data row 2., not among"),
        ("labels,pred / a;b,0;1 / b,1", "no label is in both"),
        ("labels,pred_a,note / a;b,.5,x / b,.25,y", "no columns look like the predictions"),
    ],
)
def test_refusals_name_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(write(tmp_path / "p.csv", text))


def test_the_labels_of_tokens_are_no_sets():
    rows = [["O", "O", "PER"], ["O", "LOC", "O", "O"]]
    with pytest.raises(InputError, match="tokens"):
        read({"target": rows, "predicted": rows}, task="multilabel")


def test_a_tag_that_each_side_spells_its_own_way_is_a_question():
    frame = pd.DataFrame({"labels": tags(TRUE) * 3, "predictions": tags(GIVEN) * 3})
    frame["predictions"] = [[tag.replace("Edema", "edema") for tag in row] for row in frame["predictions"]]
    with pytest.raises(InputError, match=r"spell a label differently.*--classes"):
        read(frame)
    given = read(frame, classes=NAMES).rows.label_sets.predicted
    assert np.array_equal(given.mask(), np.tile(GIVEN, (3, 1)))


def test_tags_that_each_have_a_place_of_their_own_are_still_tags():
    cells = [f"genre{a};instrument{b};mood{c}" for a, b, c in np.ndindex(5, 5, 5)]
    run = read(pd.DataFrame({"labels": cells, "predictions": cells[::-1]}))
    assert (run.task, len(run.classes)) == ("multilabel", 15)
    paths = [f"order{a}|family{a}{b}|species{a}{b}{c}" for a, b, c in np.ndindex(5, 5, 5)]
    run = read(pd.DataFrame({"labels": paths, "predictions": paths}))
    assert (run.task, len(run.classes)) == ("classification", 125)
