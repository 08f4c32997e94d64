"""Pictures of unusual sizes, depths, modes and places."""

import io
from pathlib import PurePosixPath, PureWindowsPath

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from read_helpers import read

from evalkit import RunWriter
from evalkit.runs.images import codec, pictures
from evalkit.writing.pictures import path_prefix

RED = (204, 51, 0)


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def first_pixels(run):
    return [image.getpixel((0, 0)) for image in run.rows.pictures.load(np.arange(len(run.rows)))]


def test_only_a_jpeg_may_pass_pillows_limit(monkeypatch):
    files = {kind: encoded(Image.new("L", (400, 200), 99), kind) for kind in ("JPEG", "PNG")}
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10_000)
    small, size = codec.decode(files["JPEG"], 32)
    assert (small.getpixel((0, 0)), size) == (99, (400, 200))
    assert codec.decode(files["PNG"], 32) is None and Image.MAX_IMAGE_PIXELS == 10_000
    monkeypatch.setattr("evalkit.pictures.MOST_JPEG_PIXELS", 20_000)
    assert codec.decode(files["JPEG"], 32) is None


@pytest.mark.parametrize("kind", ["PNG", "WEBP"])
def test_damaged_exif_data_are_ignored(tmp_path, kind):
    file = encoded(Image.new("RGB", (8, 4), RED), kind, exif=b"Exif\0\0garbage!", lossless=True)
    with RunWriter(tmp_path / "run", classes=2) as writer:
        writer.log([0, 1], [0, 1], images=[Image.open(io.BytesIO(file)), file])
    assert first_pixels(read(tmp_path / "run")) == [RED, RED]


@pytest.mark.parametrize(
    ("peak", "dtype", "kind"),
    [(4095, "u2", "PNG"), (4095, "i4", "TIFF"), (1.02, "f4", "TIFF"), (3.5, "f4", "TIFF")],
)
def test_deep_pictures_are_not_black(peak, dtype, kind):
    values = np.array([[0, peak * 0.4, peak]], dtype)
    from_file, _ = codec.decode(encoded(Image.fromarray(values), kind), 8)
    (from_array,) = pictures.from_array(values[None]).load([0])
    assert np.asarray(from_file).tolist() == np.asarray(from_array).tolist() == [[0, 102, 255]]


@pytest.mark.parametrize("mode", ["P", "CMYK", "RGBA", "LA"])
@pytest.mark.parametrize("sizes", [(4, 4), (4, 9)])
def test_pillow_images_in_memory_keep_their_colours(mode, sizes):
    images = [Image.new("RGB", (size, 5), RED).convert(mode) for size in sizes]
    expected = images[0].convert("L" if mode == "LA" else "RGB").getpixel((0, 0))
    columns = {"target": [0, 1], "predicted": [0, 1], "images": images}
    for source in (columns, pd.DataFrame(columns)):
        assert first_pixels(read(source)) == [expected, expected]


@pytest.mark.parametrize(
    ("run", "given", "resolved", "prefix"),
    [
        ("C:/runs/a", "Z:/data", "//nas/share/data", "Z:/data/"),
        ("//nas/share/runs/a", "Z:/data", "//nas/share/data", "../../data/"),
        ("C:/runs/a", "D:/link", "c:/runs/a/data", "data/"),
        ("/runs/a", "/link", "/runs/a", ""),
    ],
)
def test_a_mapped_drive_keeps_its_letter(run, given, resolved, prefix):
    kind = PureWindowsPath if ":" in given else PurePosixPath
    assert path_prefix(*map(kind, (run, given, resolved))) == prefix
