import io
import zlib

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from evalkit.runs.images.pictures import from_array, from_column
from evalkit.runs.images.survey import CHECKSUM, COLOUR, GREY, costly, survey


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def test_traits_by_hand():
    stripes, halves = [[0, 255, 0, 255]] * 2, [[0, 0, 255, 255]] * 2
    traits = survey(from_array(np.array([stripes, halves, [[51] * 4] * 2], np.uint8))).traits
    assert traits["brightness"] == pytest.approx([0.5, 0.5, 0.2])
    assert traits["contrast"] == pytest.approx([0.5, 0.5, 0])
    assert traits["sharpness"] == pytest.approx(np.sqrt([6 / 10, 2 / 10, 0]))
    assert traits["size"].tolist() == [4, 4, 4]


def test_the_fingerprint_is_what_the_format_says():
    pixels = np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)
    (found,) = survey(from_array(pixels[None])).hashes
    grey = np.kron(pixels @ [0.299, 0.587, 0.114], np.ones((12, 12))).reshape(12, 20, 12, 30).mean((1, 3))
    red, green, blue = pixels.reshape(2, 10, 2, 15, 3).mean((1, 3)).reshape(4, 3).T
    assert np.abs(found[GREY] - grey.ravel()).max() < 1
    assert np.abs(found[COLOUR] - (128 + np.stack([red - green, blue - green], 1).ravel() / 2)).max() <= 0.5
    assert found[CHECKSUM].tobytes() == zlib.crc32(pixels.tobytes()).to_bytes(4, "little")
    assert len(found) == 156


@pytest.mark.parametrize("shape", [(7, 9), (32, 32, 3), (100, 200, 3)])
def test_files_and_arrays_agree_and_unreadable_rows_are_marked(tmp_path, shape):
    pixels = np.random.default_rng(0).integers(256, size=(20, *shape), dtype=np.uint8)
    files = survey(from_column(pa.array([b"junk", *map(png, pixels), png(pixels[0, :5])]), tmp_path))
    arrays = survey(from_array(pixels))
    assert files.readable.tolist() == [False] + [True] * 21
    assert not files.hashes[0].any()
    assert np.array_equal(files.hashes[1:-1], arrays.hashes)
    assert np.array_equal(survey(from_array(pixels[3:4])).hashes[0], arrays.hashes[3])
    for name, values in files.traits.items():
        assert np.isnan(values[0])
        assert values[1:-1] == pytest.approx(arrays.traits[name])
    assert arrays.traits["size"][0] == max(shape[:2])


def test_many_or_large_files_are_costly_and_arrays_are_not(tmp_path):
    Image.new("RGB", (32, 32)).save(tmp_path / "small.png")
    Image.new("RGB", (1000, 1000)).save(tmp_path / "large.jpg")
    assert not costly(from_array(np.broadcast_to(np.uint8(0), (60_000, 32, 32, 3))))
    assert not costly(from_column(pa.array(["small.png"] * 1000), tmp_path))
    assert costly(from_column(pa.array(["small.png"] * 50_000), tmp_path))
    assert costly(from_column(pa.array(["large.jpg"] * 1000), tmp_path))
