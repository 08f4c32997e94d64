import io
import pickle
import re
import shutil

import numpy as np
import pytest
from evalkit.trainers.data import Preprocessing, to_bytes
from evalkit.trainers.pictures import open_picture, prepare
from evalkit.trainers.predict import predict
from evalkit.trainers.recipes import DIGITS, RECIPES
from PIL import Image, ImageDraw, ImageOps

from evalkit import InputError, evaluate

SEVEN = "..#####.\n.....##.\n.....#..\n..#####.\n...##...\n...##...\n...#....\n..##....\n"


def seven(size=(300, 200), at=(0, 0), width=4, ink="black", paper="white", mode="RGB"):
    picture = Image.new(mode, size, paper)
    points = [(at[0] + x, at[1] + y) for x, y in ((20, 20), (80, 20), (42, 120))]
    ImageDraw.Draw(picture).line(points, ink, width, joint="curve")
    return picture


def reopened(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return open_picture(file, "picture")


def test_the_test_pictures_as_files_get_the_runs_own_accuracy(digits_run, tmp_path):
    data = DIGITS.load(None, DIGITS.settings({}))
    paths = [tmp_path / f"{row}.png" for row in range(360)]
    for path, image in zip(paths, to_bytes(data.test.images, data.preprocessing), strict=True):
        Image.fromarray(image[..., 0]).save(path)
    lines = predict(digits_run, paths)
    assert re.fullmatch(r".*0\.png: \d \([\d.]+%\), \d \([\d.]+%\), \d \([\d.]+%\)", lines[0])
    read = [int(line.rsplit(": ")[-1][0]) for line in lines]
    expected = evaluate(digits_run).to_dict()["metrics"]["accuracy"]["value"]
    assert np.mean(read == data.test.target) == pytest.approx(expected)


@pytest.mark.parametrize(
    "picture",
    [
        seven(),
        seven(width=14),
        seven(size=(1200, 900), at=(900, 700), width=2),
        seven(ink="white", paper="black"),
        seven(ink="navy", paper=(150, 140, 130)),
        seven(paper=(0, 0, 0, 0), mode="RGBA"),
    ],
    ids=["plain", "marker", "small in a corner", "chalk", "dim paper", "transparent"],
)
def test_a_seven_reads_as_seven_in_any_ink_and_size(picture, digits_run, tmp_path):
    picture.save(tmp_path / "seven.png")
    assert ": 7 (" in predict(digits_run, [tmp_path / "seven.png"])[0]


@pytest.mark.parametrize("text", [SEVEN, "\ufeff" + SEVEN.replace("\n", " \r\n") + "\r\n", " ".join(SEVEN)])
def test_a_text_drawing(text, digits_run, tmp_path):
    (tmp_path / "seven").write_bytes(text.encode())
    assert ": 7 (" in predict(digits_run, [tmp_path / "seven"])[0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("short.txt", SEVEN[9:], "expected 8 rows.* found 7"),
        ("wide.txt", SEVEN.replace(".....#..", ".....#..."), "row 3"),
        ("letters.txt", SEVEN.replace("#", "x"), "row 1"),
        ("empty.png", "", "empty.png: it is damaged, or not a picture"),
        ("missing.png", None, "missing.png: no such file"),
    ],
)
def test_bad_inputs_are_named(name, content, message, digits_run, tmp_path):
    if content is not None:
        (tmp_path / name).write_text(content, "utf-8")
    with pytest.raises(InputError, match=message):
        predict(digits_run, [tmp_path / name])


def test_a_folder_without_a_model_is_explained(tmp_path):
    with pytest.raises(InputError, match="predictions alone"):
        predict(tmp_path, [])


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("damage", ["pickle", "object array", "cut short", "wrong shape"])
def test_a_bad_checkpoint_is_refused_and_runs_nothing(damage, digits_run, tmp_path):
    best, trace = shutil.copytree(digits_run, tmp_path / "run") / "model" / "best.npz", tmp_path / "trace"
    if damage == "pickle":
        best.write_bytes(pickle.dumps(Touch(trace)))
    elif damage == "cut short":
        best.write_bytes(best.read_bytes()[:999])
    else:
        with np.load(best) as stored:
            arrays = dict(stored)
        np.savez(
            best, **arrays | {"weights/w1": np.array([Touch(trace) if damage == "object array" else 1.0])}
        )
    with pytest.raises(InputError, match="damaged"):
        predict(tmp_path / "run", [])
    assert not trace.exists()


def test_exif_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert reopened(Image.new("RGB", (40, 20)), "JPEG", exif=exif).size == (20, 40)


@pytest.mark.parametrize(
    ("values", "kind", "format"),
    [
        ([0, 16448, 32896, 65535], np.uint16, "PNG"),
        ([0, 64, 128, 255], np.int32, "TIFF"),
        ([0, 0.25, 0.5, 1], np.float32, "TIFF"),
        ([0, 64, 128, 255], np.float32, "TIFF"),
    ],
)
def test_pictures_of_any_depth_give_the_same_bytes(values, kind, format):
    picture = reopened(Image.fromarray(np.array([values], kind)), format)
    assert np.asarray(picture)[0, :, 0].tolist() == [0, 64, 128, 255]


def test_a_photograph_gives_its_central_square():
    picture = ImageOps.expand(Image.new("RGB", (70, 64), "red"), (40, 0), "blue")
    assert (prepare(picture, Preprocessing(32, (0.5,) * 3, (0.5,) * 3)) == [255, 0, 0]).all()


@pytest.mark.parametrize("name", ["fashion-mnist", "noisy-mnist"])
def test_a_data_sets_own_pictures_pass_unchanged(name, data_dir):
    pytest.importorskip("torchvision")
    data = RECIPES[name].load(data_dir, RECIPES[name].settings({})).subset(2000)
    prepared = [prepare(Image.fromarray(image[..., 0]), data.preprocessing) for image in data.test.images]
    assert (np.stack(prepared) == data.test.images).all()


def test_a_clean_digit_scores_high_in_either_polarity(noisy_run, tmp_path):
    seven().save(tmp_path / "pen.png")
    seven(ink="white", paper="black").save(tmp_path / "chalk.png")
    lines = predict(noisy_run, [tmp_path / "pen.png", tmp_path / "chalk.png"])
    pen, chalk = (float(line.split("digit probability ")[1]) for line in lines)
    assert 0.7 < pen == chalk <= 1
