"""Which rows count: every row is scored or set aside, and a doubt is a question whose advice works."""

import os

import numpy as np
import pandas as pd
import pytest
from read_helpers import read, write

from evalkit import InputError, RunWriter, check, evaluate


def table(n=200, skill=0.7, seed=0, labels=None, **columns):
    random = np.random.default_rng(seed)
    labels = np.random.default_rng(n).integers(0, 4, n) if labels is None else labels
    predicted = np.where(random.random(len(labels)) < skill, labels, (labels + 1) % 4)
    return pd.DataFrame({"label": labels, "pred": predicted, **columns})


def stacked(*frames):
    return pd.concat(frames, ignore_index=True)


def shuffled(frame):
    return frame.sample(frac=1, random_state=0).reset_index(drop=True)


def figure(frame):
    """The number of rows, and how many are right."""
    return len(frame), int((frame.label == frame.pred).sum())


def scored(source, **options):
    rows = read(source, **options).rows
    return len(rows), int((rows.target == rows.predicted).sum())


def reasons(run):
    return {entry.reason: entry.count for entry in run.set_aside}


def answers(source, match, **options):
    """The figure that each piece of advice leads to, by its flags."""
    with pytest.raises(InputError, match=match) as caught:
        read(source, **options)
    return {str(advice): scored(source, **options | advice.options) for advice in caught.value.advice}


def test_each_row_is_set_aside_once_with_its_reason(tmp_path):
    text = "split,site,label,pred / test,a,x,x / test,a,,x / test,b,x,y / train,a,x,x / val,a,y,y / ,a,x,x"
    run = read(write(tmp_path / "p.csv", text), where="site=a")
    assert (run.ledger.read, run.ledger.scored) == (6, 1)
    assert reasons(run) == {
        "with another value of site": 1,
        "without a split": 1,
        "in other splits": 2,
        "without a label": 1,
    }
    assert run.roles.endswith("split: split; filter: site")


@pytest.mark.parametrize(
    ("where", "count"),
    [
        ("rate=0.10", 3),
        (["rate=0.1", "Tuned=true"], 2),
        (["rate=0.1", "rate=1e-5"], 4),
        ({"rate": np.float32(0.1), "tuned": False}, 1),
        ({"zip": "007"}, 1),
        ({"zip": [7, None]}, 3),
        ("zip=a=b", 1),
        ({"label": 0}, 2),
    ],
)
def test_where(tmp_path, where, count):
    frame = table(
        labels=np.array([0, 1, 0, 1, 1]),
        rate=np.float32([0.1, 0.1, 0.1, 1e-5, 2]),
        tuned=[True, True, False, True, False],
        zip=["007", "7", "7", None, "a=b"],
    )
    frame.to_csv(tmp_path / "p.csv", index=False)
    assert scored(frame, where=where)[0] == scored(tmp_path / "p.csv", where=where)[0] == count


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("site", "COL=VALUE"),
        ("site!=a", "COL=VALUE"),
        (3, "COL=VALUE"),
        ("town=a", "not a column"),
        ("site=c", "values are a, b"),
        (["site=a", "arm=y"], "no row meets"),
    ],
)
def test_where_that_cannot_apply(where, message):
    with pytest.raises(InputError, match=message):
        read(table(2, site=["a", "b"], arm=["x", "y"]), where=where)


@pytest.mark.parametrize("subject", ["subject_id", "record_id", "filename", "night"])
def test_an_epoch_that_is_a_window_drops_nothing(subject):
    frame = table(600, epoch=np.tile(np.arange(50), 12), **{subject: np.repeat(list("abcdefghijkl"), 50)})
    frame.loc[frame.epoch > 45, "label"] = 0
    for variant in (frame, shuffled(frame), frame.sort_values("epoch", ignore_index=True)):
        assert scored(variant) == figure(frame)


@pytest.mark.parametrize("name", ["patient_id", "filename", "id"])
def test_windows_that_share_their_recordings_label_are_asked_about(name):
    frame = table(labels=np.repeat([0, 1, 1, 2, 3, 0], 30), epoch=np.tile(np.arange(30), 6))
    frame[name] = np.repeat(list("abcdef"), 30)
    assert answers(frame, "epoch")["--repeats pool"] == figure(frame)


def test_an_id_that_names_a_subject_does_not_make_its_windows_passes():
    frame = table(600, epoch=np.repeat(np.arange(20), 30), id=np.tile(np.arange(30), 20))
    assert answers(frame, "column id") == {"--repeats pool": figure(frame)}


@pytest.mark.parametrize("key", [{}, {"id": range(200)}, {"path": [f"{i}.png" for i in range(200)]}])
def test_the_last_training_epoch_counts(key):
    epochs = [shuffled(table(skill=epoch / 10, epoch=epoch, **key)) for epoch in (1, 2, 9)]
    assert scored(stacked(*epochs)) == figure(epochs[-1])
    assert reasons(read(stacked(*epochs))) == {"in earlier epochs or passes": 400}
    cut_short = stacked(*epochs)[:-70]
    assert answers(cut_short, "epoch")["--where epoch=2"] == figure(epochs[1])


@pytest.mark.parametrize(
    ("name", "values", "kept"),
    [
        ("stage", ["build", "test", "deploy"], None),
        ("Phase", ["design", "dev", "launch", "review"], None),
        ("phase", ["train", "test", "predict"], "test"),
        ("mode", ["train", "val", "val_ood"], "val"),
    ],
)
def test_a_split_is_known_by_all_its_values(name, values, kept):
    frame = table(1200, **{name: np.repeat(values, 1200 // len(values))})
    assert scored(frame) == figure(frame if kept is None else frame[frame[name] == kept])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("stage", ["dev", "test", "prod"]),
        ("dataset", ["external", "test"]),
        ("use", ["other", "train", "test"]),
    ],
)
def test_a_column_that_may_hold_splits_is_asked_about(name, values):
    frame = table(300, **{name: np.resize(values, 300)})
    test = figure(frame[frame[name] == "test"])
    assert answers(frame, name) == {"--split test": test, f"--drop {name}": figure(frame)}
    assert scored(frame, where={name: "test"}) == test


def test_flags_mark_splits():
    part = np.arange(200) % 5
    frame = table()
    test = figure(frame[part == 0])
    assert scored(frame.assign(in_test_set=part == 0)) == test
    assert scored(frame.assign(InTrainingSet=np.where(part, "yes", "no")), split="test") == test
    assert scored(frame.assign(train_mask=part > 1, val_mask=part == 1, test_mask=part == 0)) == test
    assert scored(frame.assign(is_test=part == 0), where="is_test=1") == test
    assert scored(frame.assign(valid=part == 0)) == figure(frame)
    assert answers(frame.assign(is_train=part > 0), "is_train") == {
        "--split test": test,
        "--drop is_train": figure(frame),
    }


@pytest.mark.parametrize("name", ["id", "sample_id", "uuid", "filename", "PassengerId", None])
def test_appended_rows_are_asked_about(name):
    key = {name: [f"r{i}" for i in range(200)]} if name else {}
    old, new = table(skill=0.5, **key), table(skill=0.9, **key)
    assert answers(stacked(old, new), name or "labels") == {
        "--repeats last": figure(new),
        "--repeats pool": figure(stacked(old, new)),
    }
    assert answers(stacked(old[:80], new), "more than once")["--repeats last"] == figure(new)


def test_a_grid_of_settings_is_named():
    settings = [(rate, depth) for rate in (0.01, 0.3) for depth in (2, 8)]
    grid = stacked(*(table(seed=d, skill=0.5 + r, rowIndex=range(200), cp=r, depth=d) for r, d in settings))
    one = figure(grid[(grid.cp == 0.3) & (grid.depth == 8)])
    assert answers(grid, "rowIndex.*cp, depth")["--where cp=0.3 --where depth=8"] == one
    assert answers(shuffled(grid), "rowIndex", where="cp=0.3").keys() & {"--repeats last"} == set()
    assert one in answers(grid.drop(columns="rowIndex"), "cp, depth").values()


def test_groups_and_designs_are_no_repeats():
    labels = table(50).label.to_numpy()
    for frame in (
        table(labels=np.tile(labels, 2), patient_id=np.tile(np.arange(50), 2), id=range(100)),
        table(labels=np.tile(labels, 2), patient_id=np.tile(np.arange(50), 2), visit=np.repeat([1, 2], 50)),
        table(labels=np.repeat(labels, 2), lesion_id=np.repeat(np.arange(50), 2)),
        table(150, image_id=np.repeat(np.arange(50), 3)),
        table(labels=np.tile(labels, 3), subject=np.repeat(list("abc"), 50)),
        table(labels=np.tile(np.sort(labels), 3), index=np.tile(np.arange(50), 3)),
        table(labels=np.arange(400) % 4),
    ):
        assert scored(frame) == figure(frame)


@pytest.mark.parametrize("name", ["id", "path", "File Name", "scan"])
def test_file_names_are_ids(name):
    frame = table(**{name: [f"/home/ann/data/{i}.jpg" for i in range(200)]})
    assert read(shuffled(frame)).rows.names([0]) == [shuffled(frame)[name][0].rpartition("/")[2]]
    worse = frame.assign(pred=np.where(np.arange(200) % 8, frame.pred, (frame.label + 2) % 4))
    assert not check(shuffled(worse).sort_values("label"), against=frame.sort_values("label")).passed


def test_a_url_gives_an_id_without_its_key():
    frame = table(2, image=[f"https://me:secret@example.org/a/{i}.png?token=secret" for i in range(2)])
    assert read(frame).rows.names([0, 1]) == ["0.png", "1.png"]


def test_a_frames_index_is_the_id():
    frame = pd.DataFrame({"y_true": [0, 1, 0, 1], "y_pred": [0, 1, 1, 1]}, index=[30, 2, 11, 0])
    assert evaluate(frame).files()["errors.csv"].splitlines()[1].startswith("11,")
    assert read(frame.assign(path=list("abcd"))).rows.names([2]) == ["c"]


def log_passes(folder, passes, inputs):
    """Log each frame as one more pass. Its index says which examples it holds."""
    pixels = np.random.default_rng(0).integers(0, 255, (200, 8, 8), np.uint8)
    with RunWriter(folder, classes=4) as writer:
        for frame in passes:
            given = {
                "images": {"images": pixels[frame.index]},
                "paths": {"paths": [folder / f"{i}.png" for i in frame.index]},
                "text": {"metadata": {"text": [f"Sentence {i}" for i in frame.index]}},
                "corrupted": {"images": pixels[frame.index] // (1 + figure(frame)[1] % 7)},
            }
            writer.log(frame.pred.to_numpy(), frame.label.to_numpy(), **given.get(inputs, {}))
    return folder


PASSES = {
    "whole": [table(skill=skill) for skill in (0.3, 0.6, 0.9)],
    "after a sanity check": [table(skill=0.3)[:64], table()],
    "after a short sanity check": [table(skill=0.3)[:16], table()],
    "shuffled": [table(skill=0.3 * i).sample(frac=1, random_state=i) for i in (1, 2, 3)],
    "sorted": [table(skill=skill).sort_values("label") for skill in (0.3, 0.9)],
}


@pytest.mark.parametrize("inputs", ["images", "paths", "text"])
@pytest.mark.parametrize("kind", PASSES)
def test_the_last_pass_counts_where_the_inputs_come_again(tmp_path, kind, inputs):
    assert scored(log_passes(tmp_path, PASSES[kind], inputs)) == figure(PASSES[kind][-1])


def test_a_sanity_check_within_one_class_is_known_by_its_pictures(tmp_path):
    whole = table().sort_values("label")
    assert scored(log_passes(tmp_path, [whole[:16], whole], "images")) == figure(whole)


@pytest.mark.parametrize("inputs", [None, "corrupted"])
@pytest.mark.parametrize("kind", PASSES)
def test_passes_that_only_the_labels_show_are_asked_about(tmp_path, kind, inputs):
    assert answers(log_passes(tmp_path, PASSES[kind], inputs), "end_pass") == {
        "--repeats last": figure(PASSES[kind][-1]),
        "--repeats pool": figure(stacked(*PASSES[kind])),
    }


def test_labels_without_a_prediction_make_a_run_incomplete(tmp_path):
    frame = table(id=range(200), split=np.repeat(["train", "test"], 100), site=np.resize([1, 2], 200))
    truth = tmp_path / "truth.csv"
    frame.drop(columns="pred").to_csv(truth, index=False)
    predictions = frame[["id", "pred"]][100:].reset_index(drop=True)
    assert read(predictions, truth=truth).complete
    assert read(predictions[::2], truth=truth, where="site=1").complete
    for common_rows in (False, True):
        run = read(predictions[:10], truth=truth, common_rows=common_rows)
        assert (run.complete, reasons(run)) == (common_rows, {"with a label but no prediction": 90})
        assert "90 labels without a prediction" in run.notes[0]
        gates = check(predictions[:10], truth=truth, common_rows=common_rows, minimum={"accuracy": 0.1})
        assert gates.passed == common_rows
    models = stacked(predictions.assign(model="a"), predictions[:30].assign(model="b"))
    assert read(models, truth=truth, where="model=a").complete
    assert not read(models, truth=truth, where="model=b").complete


def test_the_truth_file_names_the_only_split_that_was_predicted(tmp_path):
    truth = write(tmp_path / "t.csv", "id,label,is_test / 1,a,0 / 2,b,1")
    run = read(write(tmp_path / "p.csv", "id,pred / 2,b"), truth=truth, split="test")
    assert (run.rows.split, run.complete) == ("test", True)


def test_a_blank_label_needs_no_prediction(tmp_path):
    truth = write(tmp_path / "t.csv", "id,label / 1,a / 2,")
    assert read(write(tmp_path / "p.csv", "id,pred / 1,a"), truth=truth).complete


def generated(random):
    """A table, its rows that should be scored, and whether a question about them would be fair."""
    n = int(random.integers(60, 400))
    examples = table(labels=random.integers(0, 4, n))
    key = random.choice(["id", "sample_id", "uuid", "path", "", ""])
    if key:
        examples[key] = [f"{i}.png" if key == "path" else i for i in random.permutation(n) * 3]
    extras = {
        "stage": random.choice(["build", "test", "deploy"], n),
        "patient_id": random.integers(0, n // 4, n),
        "phase": random.choice(["day", "night"], n),
        "valid": random.random(n) < 0.9,
    }
    examples = examples.assign(**{name: values for name, values in extras.items() if random.random() < 0.4})
    copies = int(random.choice([1, 1, 2, 3]))
    marker = random.choice(["epoch", "epoch", "model", "lr", ""]) if copies > 1 else ""
    if marker != "epoch" and random.random() < 0.3:
        examples["epoch"] = np.arange(n) % 17
    parts = []
    for i in range(copies):
        part = examples.assign(pred=table(labels=examples.label, skill=0.3 + 0.2 * i, seed=i).pred)
        parts.append(part.assign(**{marker: i}) if marker else part)
    frame, wanted = stacked(*parts), parts[-1]
    if random.random() < 0.5:
        name = random.choice(["split", "set", "mode"])
        training = parts[0][:40].assign(pred=parts[0].label[:40], **{name: "train"})
        frame = stacked(training, frame.assign(**{name: "test"}))
    can_shuffle = copies == 1 or marker == "epoch" or (key and marker)  # else nothing would mark the copies
    if can_shuffle and random.random() < 0.5:
        frame = frame.iloc[random.permutation(len(frame))].reset_index(drop=True)
    return frame[random.permutation(frame.columns)], [wanted, *parts], copies > 1


def test_any_table_gives_the_right_figure_or_a_question_that_leads_to_it(tmp_path):
    asked = 0
    for seed in range(int(os.environ.get("EVALKIT_TEST_TABLES", "150"))):
        frame, (last, *copies), may_ask = generated(np.random.default_rng(seed))
        source = frame
        if seed % 2:
            frame.to_csv(source := tmp_path / "p.csv", index=seed % 4 == 1)
        try:
            assert scored(source) == figure(last), seed
            assert read(source).ledger.read == len(frame)
        except InputError:
            assert may_ask, seed
            asked += 1
            found = answers(source, "more than once")
            assert found.pop("--repeats pool") == figure(stacked(*copies)), seed
            assert found
            for flags, result in found.items():
                assert result in map(figure, [last] if flags == "--repeats last" else copies), seed
    assert asked


def test_each_ranks_last_pass_counts(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    passes = [table(skill=0.3)[:64], table()]
    writers = []
    for rank in (0, 1):
        monkeypatch.setenv("RANK", str(rank))
        writers.append(RunWriter(tmp_path, classes=4))
        for frame in passes:
            own = frame[rank::2]
            writers[-1].log(own.pred.to_numpy(), own.label.to_numpy())
    for writer in writers:
        writer.close()
    assert answers(tmp_path, "2 passes")["--repeats last"] == figure(passes[-1])


@pytest.mark.parametrize(("rows", "classes"), [(1000, 3), (997, 10), (64, 2), (500, 7)])
def test_labels_that_take_turns_are_no_passes(rows, classes):
    target = np.arange(rows) % classes
    assert evaluate(target=target, predicted=np.roll(target, 1), depth="metrics").results.n == rows
