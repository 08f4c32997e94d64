"""Runs of each format version must open in every later release."""

from pathlib import Path

import numpy as np
import pytest
from fixtures.write_runs import picture, write_runs

from evalkit.analysis.leaks import find_leaks
from evalkit.reading.read import read_run
from evalkit.runs import layout
from evalkit.runs.images.survey import survey


@pytest.fixture(scope="module", params=["kept", "written now"])
def runs(request, tmp_path_factory):
    if request.param == "kept":
        return Path(__file__).parents[1] / "fixtures"
    folder = tmp_path_factory.mktemp("runs")
    write_runs(folder)
    return folder


def test_the_run_around_the_rows(runs):
    run = read_run(runs / "format-1")
    assert (run.name, run.task, run.score_kind, run.complete) == ("fixture", "classification", "logits", True)
    assert run.classes == ("ant", "bee", "猫")
    assert (run.about["dataset"], run.about["kept_epoch"], run.about["settings"]) == (
        "patterns",
        2,
        {"rate": 0.5},
    )
    assert run.card == {"summary": "Synthetic patterns.", "tags": ["no", "007"]}
    history = {name: values.tolist() for name, values in run.history.items()}
    assert history == {"epoch": [1, 2], "train_loss": [1, 0.5], "val_loss": [2, 1]}
    assert any("2 passes" in note for note in run.notes)


def test_the_rows_of_two_ranks(runs):
    run = read_run(runs / "format-1")
    rows, everyone = run.rows, np.arange(5)
    assert (rows.split, rows.ids.to_pylist()) == ("test", [0, 2, 4, 1, 3])
    assert rows.target.tolist() == [0, 2, 1, 1, 0]
    assert np.array_equal(rows.scores.take(everyone), np.eye(3)[[1, 2, 1, 1, 0]] * 4)
    assert rows.embeddings.take(everyone)[1].tolist() == [2, -2]
    assert {name: column.to_pylist() for name, column in rows.metadata.items()} == {
        "camera": ["day", "day", "day", "day", None],
        "lux": [0, 1, 2, 0.5, 1.5],
        "odd": [False, False, False, True, True],
    }
    assert np.array_equal(run.validation.scores.take(everyone), rows.scores.take(everyone) / 2)


def test_pictures_of_every_kind(runs):
    pictures = read_run(runs / "format-1").rows.pictures
    colour, thumbnail, _, grey, file = pictures.load(range(5))
    assert np.array_equal(colour, picture(0))
    assert np.abs(np.asarray(thumbnail, float) - picture(2, 128)).mean() < 4
    assert np.array_equal(grey, picture(1)[..., 0])
    assert np.array_equal(file, picture(3))
    assert pictures.names([4]) == ["pictures/3.png"]


def test_stored_fingerprints_match_those_made_today(runs):
    run = read_run(runs / "format-1")
    assert np.bincount(run.references[0].target).tolist() == [3, 2]
    leaks = find_leaks(run, {"test": survey(run.rows.pictures)})
    assert [(pair.first.id, pair.second.id, pair.identical) for pair in leaks.shared_examples] == [
        ("4", "t0", True)
    ]


def test_one_binary_score(runs):
    run = read_run(runs / "format-1-binary")
    assert (run.classes, run.positive, run.threshold) == (("ok", "defect"), 1, 0.25)
    assert (run.rows.target.tolist(), run.rows.predicted.tolist()) == ([0, 0, 1], [0, 1, 1])


def test_text_labels_without_classes(runs):
    run = read_run(runs / "format-1-text")
    assert run.classes == ("ash", "elm", "oak")
    assert (run.rows.target.tolist(), run.rows.predicted.tolist()) == ([2, 1], [2, 0])
    assert run.references[0].target.tolist() == [1, 2, 2]


def test_regression_with_unscaled_pixels(runs):
    run = read_run(runs / "format-1-regression")
    assert (run.task, run.rows.target.tolist(), run.rows.predicted.tolist()) == (
        "regression",
        [0.25, 3],
        [0.5, 2],
    )
    assert np.array(run.rows.pictures.load([0, 1])).tolist() == [[[51, 102]], [[0, 255]]]


def test_a_declared_group(runs):
    run = read_run(runs / "format-2-groups")
    assert (run.about["format_version"], layout.declared_group(run.about)) == (2, "ward")
    assert run.rows.metadata["ward"].to_pylist() == ["a", "a", "b", "c"]
    assert run.rows.text.to_pylist() == ["no cough", "fever", "tired", None]


def test_multilabel_runs(runs):
    run = read_run(runs / "format-2-multilabel")
    sets = run.rows.label_sets
    assert (run.about["format_version"], run.task, run.threshold) == (2, "multilabel", 0.25)
    assert sets.true.named(run.classes) == [("sun", "wind"), ()]
    assert sets.unknown.named(run.classes) == [(), ("rain",)]
    assert run.rows.scores.head().tolist() == [[0.75, 0.125, 0.5], [0.25, 0.5, 0.5]]
    assert len(run.references[0].target) == 2
    decided = read_run(runs / "format-2-multilabel-decisions")
    assert decided.rows.label_sets.predicted.named(decided.classes) == [("0",), ("0", "1")]
