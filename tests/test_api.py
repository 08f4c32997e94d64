import numpy as np
import pandas as pd
import pytest

from evalkit import InputError, RunWriter, evaluate
from evalkit.runs.ledger import Correction

TARGET, PREDICTED = [0, 0, 0, 1], [0, 1, 1, 1]


def test_rows_are_true_classes_in_every_form():
    frame = pd.DataFrame({"subject": TARGET, "answer": PREDICTED})
    for evaluation in (
        evaluate(predicted=PREDICTED, target=TARGET),
        evaluate(frame, target="subject", predicted="answer"),
    ):
        data = evaluation.to_dict()
        assert data["cells"] == [[0, 0, 1], [0, 1, 2], [1, 1, 1]]
        assert [row["precision"]["value"] for row in data["per_class"]] == pytest.approx([1, 1 / 3])
        assert [row["recall"]["value"] for row in data["per_class"]] == pytest.approx([1 / 3, 1])


def test_labels_alone_say_what_is_left_out():
    data = evaluate(predicted=PREDICTED, target=TARGET).to_dict()
    assert not {"ece", "log_loss", "macro_roc_auc"} & data["metrics"].keys()
    assert {"Calibration", "Label suspects"} <= {skipped["section"] for skipped in data["skipped"]}


def test_training_rows_get_no_suspects():
    frame = pd.DataFrame(
        {"split": "train", "target": [0] * 50 + [1] * 50, "probs": [[0.99, 0.01]] * 51 + [[0.01, 0.99]] * 49}
    )
    data = evaluate(frame).to_dict()
    assert data["on_training_rows"] and data["label_suspects"] == []
    assert any("not held out" in skipped["reason"] for skipped in data["skipped"])


def test_metadata_arrays_give_a_breakdown():
    (table,) = evaluate(
        predicted=PREDICTED, target=TARGET, metadata={"site": list("aabb")}, by="site"
    ).results.breakdowns
    assert {level.value: level.error.value for level in table.levels} == {"a": 0.5, "b": 0.5}


def test_it_shows_itself():
    evaluation = evaluate(predicted=PREDICTED, target=TARGET)
    assert "Accuracy" in repr(evaluation)
    assert evaluation._repr_html_().startswith("<iframe")


def test_saving_warns_when_a_file_is_kept(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.warns(UserWarning, match="report.new.html"):
        saved = evaluate(predicted=np.array([1.5, 2.5]), target=np.array([1.25, 2.0])).save(tmp_path)
    assert saved.paths["report.html"].name == "report.new.html"


def test_mistaken_calls():
    with pytest.raises(InputError, match="target"):
        evaluate(predicted=PREDICTED)
    with pytest.raises(TypeError, match="clases"):
        evaluate(predicted=PREDICTED, target=TARGET, clases=["a", "b"])


def test_a_second_round_of_review_keeps_the_first(tmp_path):
    (tmp_path / "fixes.csv").write_text("id,label\n1,1\n3,1\n")
    results = evaluate(predicted=PREDICTED, target=TARGET, corrections=tmp_path / "fixes.csv").results
    assert results.corrections.labels == (Correction(id="1", label="1", original="0", row=1),)


def test_an_epoch_column_does_not_cut_a_written_run(tmp_path):
    with RunWriter(tmp_path) as run:
        run.log([0, 1, 1, 0], [0, 1, 0, 1], metadata={"epoch": [1, 1, 2, 2]})
    assert evaluate(tmp_path).results.n == 4


def test_a_sample_is_stated(monkeypatch):
    monkeypatch.setattr("evalkit.analysis.suspects.find.SAMPLE", 100)
    target = np.arange(300) % 3
    assert evaluate(logits=np.eye(3)[target] * 3, target=target).to_dict()["samples"] == {
        "label_suspects": 100
    }
