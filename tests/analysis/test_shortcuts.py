"""Shortcuts from saved predictions alone."""

import subprocess
import sys

import numpy as np
import pytest
from marked import CLASSES, CORNER, marked_pictures

from evalkit import RunWriter, evaluate
from evalkit.analysis.shortcuts.scan import SHARES, Scan, likelihood_ratio
from evalkit.analysis.shortcuts.traits import QUALITIES, regions
from evalkit.runs.images.pictures import from_array
from evalkit.runs.images.survey import survey

PICTURES, TARGET, IS_MARKED = marked_pictures()
RANDOM = np.random.default_rng(1).random(len(TARGET))
PREDICTED = np.where(IS_MARKED & (RANDOM < 0.7), 1, np.where(RANDOM > 0.95, (TARGET + 1) % 3, TARGET))


def evaluated(pictures=PICTURES, target=TARGET, predicted=PREDICTED, **options):
    return evaluate(target=target, predicted=predicted, images=pictures, classes=CLASSES, **options)


def test_a_corner_mark_is_the_first_finding_and_its_figures_are_plain_counts():
    evaluation = evaluated()
    (found,) = evaluation.to_dict()["shortcuts"]
    marked, others = (TARGET != 1) & IS_MARKED, (TARGET != 1) & ~IS_MARKED
    assert (found["description"], found["predicted"]) == ("a bright bottom-right corner", "middle")
    assert found["box"] == pytest.approx([20 / 24, 20 / 24, 1, 1]) and "confirmed" not in found
    assert (found["n"], found["rate"]) == (marked.sum(), pytest.approx((PREDICTED[marked] == 1).mean()))
    assert found["elsewhere"] == pytest.approx((PREDICTED[others] == 1).mean())
    finding = evaluation.results.findings[0]
    assert finding.code == "shortcut" and "This is a lead" in finding.text
    assert evaluation.rows(finding="shortcut")["id"].tolist() == np.flatnonzero(marked).tolist()
    assert evaluation.table("shortcuts")["predicted"].tolist() == ["middle"]


@pytest.mark.parametrize(
    ("where", "colour", "opacity", "description", "box"),
    [
        (np.s_[10:14, 10:14], (255, 0, 0), 1, "a red patch in the centre", (10, 10, 14, 14)),
        (np.s_[:2], (0, 0, 255), 1, "a blue band across the top", (0, 0, 24, 2)),
        (np.s_[:, 20:22], (0, 0, 0), 1, "a dark band down the right", (20, 0, 22, 24)),
        (
            np.pad(np.zeros((20, 20), bool), 2, constant_values=True),
            (255, 255, 0),
            1,
            "a yellow border",
            (0, 0, 24, 24),
        ),
        (np.s_[:], (0, 255, 0), 0.2, "a green look all over", (0, 0, 24, 24)),
    ],
)
def test_marks_of_each_kind_are_named_and_placed(where, colour, opacity, description, box):
    pictures = np.random.default_rng(0).integers(80, 170, (len(TARGET), 24, 24, 3), np.uint8)
    for row in np.flatnonzero(IS_MARKED):
        pictures[row][where] = pictures[row][where] * (1 - opacity) + np.array(colour) * opacity
    found = evaluated(pictures).results.shortcuts[0]
    assert (found.description, found.box) == (description, pytest.approx(np.array(box) / 24))


def test_two_marks_are_two_shortcuts():
    pictures, is_second = PICTURES.copy(), ~IS_MARKED & (RANDOM < 0.08)
    pictures[is_second, :4, :4] = 255
    found = evaluated(pictures, predicted=np.where(is_second, 2, PREDICTED)).results.shortcuts
    assert {(one.description, one.predicted) for one in found} == {
        ("a bright bottom-right corner", 1),
        ("a bright top-left corner", 2),
    }


def test_a_trait_of_a_class_that_is_often_wrong_is_no_shortcut():
    predicted = np.where((TARGET == 0) & (RANDOM < 0.8), 1, TARGET)
    assert not evaluated(predicted=predicted).results.shortcuts


def test_predictions_shuffled_within_classes_give_none():
    random, predicted = np.random.default_rng(0), PREDICTED.copy()
    for _ in range(10):
        for label in range(3):
            predicted[label == TARGET] = random.permutation(predicted[label == TARGET])
        assert not evaluated(predicted=predicted, depth="findings").results.shortcuts


def test_frames_of_two_videos_are_no_shortcut():
    video = np.arange(600) // 20
    pictures, target, _ = marked_pictures(30, share=0)
    pictures[:2, *CORNER], target[:] = 255, 0
    predicted = np.where((video < 2) | (video % 7 == 3), 1, 0)
    given = {"pictures": pictures[video], "target": target[video], "predicted": predicted}
    assert evaluated(**given).results.shortcuts
    assert not evaluated(**given, metadata={"video": video}).results.shortcuts


@pytest.mark.parametrize("with_predictions", [False, True])
def test_training_pictures_say_how_much_more_the_class_has_it(tmp_path, with_predictions):
    pictures, target, _ = marked_pictures(200, share=0, seed=1)
    is_taught = np.arange(200) % np.where(target == 1, 2, 10) == 0
    pictures[is_taught, *CORNER] = 255
    with RunWriter(tmp_path, CLASSES) as run:
        run.log(PREDICTED, TARGET, images=PICTURES)
        if with_predictions:
            run.log(target, target, images=pictures, split="train")
        else:
            run.log_reference(target, images=pictures)
    shares = {"in_class": is_taught[target == 1].mean(), "elsewhere": is_taught[target != 1].mean()}
    assert evaluate(tmp_path).to_dict()["shortcuts"][0]["training"] == pytest.approx(shares)


def test_the_scan_finds_the_trait_that_counting_each_would():
    sketches = survey(from_array(PICTURES)).sketches
    scan = Scan(sketches, TARGET, PREDICTED)
    assert scan.classes[0] == 1 and scan.tests == len(scan.classes) * len(SHARES) * len(QUALITIES) * len(
        regions()
    )
    given = (PREDICTED == 1) & (TARGET != 1)
    chance = np.array([given[label == TARGET].mean() for label in range(3)])[TARGET]
    members = next(scan.leads(1)).holds(sketches)
    found, planted = (
        likelihood_ratio(given[rows].sum(), chance[rows].sum(), given.sum()) for rows in (members, IS_MARKED)
    )
    assert found >= planted > 30


def test_a_sketch_by_hand():
    picture = np.zeros((1, 12, 12, 3), np.uint8)
    picture[0, 0, 0] = 200, 100, 0
    sketch = survey(from_array(picture)).sketches[0]
    grey = round(0.299 * 200 + 0.587 * 100)  # and it steps down to black twice: across and down
    assert sketch[:, 0].tolist() == [grey, 128 + 50, 128 - 50, 2 * grey]
    assert (sketch[:, 1:] == np.array([[0], [128], [128], [0]])).all()


def test_the_search_loads_no_torch(tmp_path):
    with RunWriter(tmp_path, CLASSES) as run:
        run.log(PREDICTED, TARGET, images=PICTURES, text=["some words"] * len(TARGET))
    code = (
        f"import sys, evalkit; e = evalkit.evaluate({str(tmp_path)!r}); e.files(); assert e.results.shortcuts;"
        "assert not {'torch', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_what_a_shortcut_explains_is_not_blamed_on_the_labels():
    predicted = np.where(IS_MARKED, 1, TARGET)
    flipped = np.flatnonzero(~IS_MARKED & (TARGET == 0))[:5]
    predicted[flipped] = 2
    probs = np.eye(3)[predicted] * 0.97 + 0.01
    evaluation = evaluate(target=TARGET, probs=probs, images=PICTURES, classes=CLASSES)
    assert evaluation.results.findings[0].code == "shortcut"
    assert set(evaluation.results.suspects.rows) == set(flipped)
