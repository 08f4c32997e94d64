import io

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from evalkit import RunWriter
from evalkit.analysis.leaks.copies import find_copies
from evalkit.analysis.leaks.finder import EXAMPLES, find_leaks
from evalkit.reading.read import read_run
from evalkit.runs.images.pictures import from_array
from evalkit.runs.images.survey import survey
from evalkit.runs.run import Reference, Rows, Run
from evalkit.tasks.regression import REGRESSION


def scenes(n, side=32):
    """Smooth, distinct colour pictures."""
    coarse = np.random.default_rng(0).integers(256, size=(n, 5, 5, 3), dtype=np.uint8)
    return np.array([Image.fromarray(pixels).resize((side, side)) for pixels in coarse])


def jpeg(pictures, quality=85):
    files = [io.BytesIO() for _ in pictures]
    for pixels, file in zip(pictures, files, strict=True):
        Image.fromarray(pixels).save(file, "JPEG", quality=quality)
    return np.array([Image.open(file) for file in files])


def rows(split, pictures, target=None):
    target = np.zeros(len(pictures), int) if target is None else np.array(target)
    return Rows(split, target, pictures=from_array(np.asarray(pictures)))


def leaks_of(run, **options):
    return find_leaks(run, {one.split: survey(one.pictures) for one in (run.rows, *run.others)}, **options)


def leaks(test, *others, references=(), **options):
    return leaks_of(Run("run", "classification", ("a", "b", "c"), test, others, references), **options)


def pairs(examples):
    return [(one.first.id, one.second.split, one.second.id, one.identical) for one in examples]


def test_identical_reencoded_and_resized_copies_are_found():
    own = scenes(60)
    larger = [Image.fromarray(own[7]).resize((90, 90))]
    train = np.concatenate([own[30:], own[[2, 2]], jpeg(own[[2, 5]])])
    found = leaks(
        rows("test", own[:20]), rows("train", train), rows("val", larger), rows("other", own[20:30])
    )
    assert found.checked == ("test", "train", "val", "other")
    assert found.shared == (("train", 2), ("val", 1))
    assert pairs(found.shared_examples) == [
        ("2", "train", "30", True),
        ("5", "train", "33", False),
        ("7", "val", "0", False),
    ]
    assert found.shared_examples[0].second.picture == from_array(own).data_uris([2])[0]
    assert found.conflicts == 0


def test_conflicts_count_rows_and_show_each_pair_once():
    own = scenes(10)
    test = rows("test", [own[0], own[0], own[1], own[1], own[2], own[3]], [0, 1, 2, 2, 1, 1])
    found = leaks(test, rows("val", [own[2], *jpeg(own[2:4])], [1, 2, 1]), pictures=False)
    assert found.conflicts == 3
    assert pairs(found.conflict_examples) == [("0", "test", "1", True), ("4", "val", "1", False)]
    assert [(one.first.label, one.second.label) for one in found.conflict_examples] == [
        ("a", "b"),
        ("b", "c"),
    ]
    assert found.conflict_examples[0].first.picture is None


def test_regression_values_conflict_only_when_they_are_far_apart():
    test = rows(None, scenes(2)[[0, 0, 1, 1]], [0.5, 0.501, 0.0, 1.0])
    found = leaks_of(Run("run", "regression", (), test), tolerance=REGRESSION.conflict_gap(test.target))
    assert (found.checked, found.conflicts) == ((None,), 2)
    assert found.conflict_examples[0].second.label == "1"


def test_every_leak_is_counted_though_few_are_shown():
    own = scenes(300)
    found = leaks(rows("test", own), rows("train", own[::-1]))
    assert found.shared == (("train", 300),)
    assert len(found.shared_examples) == EXAMPLES


def test_only_references_with_fingerprints_count_as_checked():
    own = scenes(4)
    known = survey(from_array(own[2:])).hashes
    known[1] = 0
    references = (Reference("train", np.zeros(2, int), hashes=known), Reference("extra", np.zeros(2, int)))
    found = leaks(rows("test", own[:3]), references=references)
    assert (found.checked, found.shared) == (("test", "train"), (("train", 1),))
    assert found.shared_examples[0].second.picture == found.shared_examples[0].first.picture is not None
    assert found.unreadable == 1


@pytest.mark.parametrize("side", [32, 200])
def test_a_written_run_matches_its_reference_exactly(tmp_path, side):
    own = (scenes(6, side).transpose(0, 3, 1, 2) / 255 - 0.5) / 0.25
    with RunWriter(tmp_path, 2, mean=0.5, std=0.25) as run:
        run.log_reference([0] * 4, images=own[:4], ids=list("abcd"))
        run.log([0] * 3, [0] * 3, images=own[3:])
    assert pairs(leaks_of(read_run(tmp_path)).shared_examples) == [("0", "train", "d", True)]


def test_a_reference_still_matches_after_the_pixel_range_widens(tmp_path):
    own = scenes(6) / 255
    own[5] = own[5] * 2 - 0.5
    with RunWriter(tmp_path, 2) as run:
        run.log_reference([0] * 4, images=own[:4])
        run.log([0] * 3, [0] * 3, images=own[3:])
    assert leaks_of(read_run(tmp_path)).shared == (("train", 1),)


def test_blank_pictures_and_lone_specks_match_nothing():
    blank = np.zeros((4, 28, 28), np.uint8)
    blank[1], blank[2, 0, 0], blank[3, 9, 9] = 255, 255, 255
    found = leaks(rows("test", blank, [0, 1, 2, 0]), rows("train", blank))
    assert (found.shared, found.conflicts) == ((), 0)


def test_a_defect_a_tint_or_a_dimming_makes_another_picture():
    (part,) = scenes(1, 96) // 2 + 60
    marked, tinted = part.copy(), (part + np.array([24, -12, 0])).astype(np.uint8)
    marked[40:44, 40:44] = 0
    assert leaks(rows("test", [part]), rows("train", [marked, tinted, part - 10])).shared == ()


def test_shots_from_a_fixed_camera_are_not_copies_unless_identical():
    shots = (scenes(1) // 2 + 60 + np.random.default_rng(0).integers(-6, 7, (200, 32, 32, 3))).astype(
        np.uint8
    )
    assert leaks(rows("test", shots[:101]), rows("train", shots[100:])).shared == (("train", 1),)


def test_no_two_digits_are_paired():
    digits = load_digits()
    found = leaks(rows("test", digits.images[:900]), rows("train", digits.images[900:]))
    assert found.shared == ()


def test_mnist_has_no_false_pair_and_its_jpeg_copies_are_found(data_dir):
    raw = data_dir / "MNIST" / "raw"
    test, train = (
        np.fromfile(raw / f"{name}-images-idx3-ubyte", np.uint8, offset=16).reshape(-1, 28, 28)
        for name in ("t10k", "train")
    )
    prints = survey(from_array(np.concatenate([test, jpeg(test[:300], 75), train]))).hashes
    copies = find_copies(prints, len(test))
    planted = set(zip(copies.group[:300], copies.group[10_000:10_300], strict=True))
    found = set(zip(*copies.near, strict=True))
    assert len(found & planted) >= 285
    assert found <= planted | {(b, a) for a, b in planted}
