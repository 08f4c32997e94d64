import base64
import io
import socket
import struct
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, PngImagePlugin
from sklearn.datasets import load_sample_images

from evalkit import InputError
from evalkit.runs.images import codec, stores
from evalkit.runs.images.pictures import from_array, from_column, from_parquet


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def flat(level):
    return encoded(Image.new("L", (4, 4), level))


def levels(pictures, rows):
    return [image and image.getpixel((0, 0)) for image in pictures.load(rows)]


def first(pictures):
    return np.asarray(pictures.load([0])[0])


def from_uri(uri):
    return base64.b64decode(uri.partition(",")[2])


def test_normalised_pixels():
    values = np.array([[[-2, -0.996, 2]], [[0, 0, 1]]])
    assert first(from_array(values, mean=0.5, std=0.25)).tolist() == [[0, 64, 255]]
    assert np.asarray(from_array(values).subset([1]).load([0])[0]).tolist() == [[128, 128, 191]]
    with pytest.raises(InputError, match="1 channel"):
        from_array(values, mean=[0.5] * 3, std=[0.25] * 3).load([0])


@pytest.mark.parametrize(
    ("values", "dtype", "shown"),
    [
        ([0, 0.2, 0.4], np.float16, [0, 51, 102]),
        ([0, 50, 200], np.float64, [0, 50, 200]),
        ([0, 50, 200], np.int64, [0, 50, 200]),
        ([0, 4, 16], np.float64, [0, 64, 255]),
        ([0, 16448, 32896, 65535], np.uint16, [0, 64, 128, 255]),
        ([0, 1], bool, [0, 255]),
        ([np.nan, np.inf, 0.2], np.float32, [0, 255, 51]),
        ([0, 0], np.float32, [0, 0]),
    ],
)
def test_scales(values, dtype, shown):
    assert first(from_array(np.array([[values]], dtype))).tolist() == [shown]


def test_channels_first_or_last():
    red = np.zeros((1, 3, 4, 5), np.uint8)
    red[:, 0] = 255
    for array in (red, red.transpose(0, 2, 3, 1)):
        (image,) = from_array(array).load([0])
        assert (image.size, image.getcolors()) == ((5, 4), [(20, (255, 0, 0))])
    with pytest.raises(InputError, match="layout"):
        from_array(red[..., :3])
    assert from_array(red[..., :3], layout="CHW").load([0])[0].size == (3, 4)


@pytest.mark.parametrize("shape", [(1, 2), (1, 1, 2), (1, 2, 1)])
def test_grey_is_never_false_colour(shape):
    assert first(from_array(np.array([0, 255], np.uint8).reshape(1, *shape))).tolist() == [[0, 255]]


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bit_files(tmp_path, kind):
    file = encoded(Image.fromarray(np.array([[0, 16448, 32896, 65535]], np.uint16)), kind)
    assert first(from_column(pa.array([file]), tmp_path)).tolist() == [[0, 64, 128, 255]]


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("P", "GIF"), ("CMYK", "JPEG"), ("RGB", "WEBP"), ("RGB", "BMP"), ("RGBA", "PNG"), ("RGB", "PPM")],
)
def test_other_modes_and_formats(tmp_path, mode, kind):
    file = encoded(Image.new("RGB", (8, 8), "red").convert(mode), kind)
    assert np.abs(first(from_column(pa.array([file]), tmp_path)) - np.array([255, 0, 0])).max() <= 3


def test_transparency_shows_white(tmp_path):
    ink = np.array([[[0, 0, 0, 0], [0, 0, 0, 255]]], np.uint8)
    files = from_column(pa.array([encoded(Image.fromarray(ink))]), tmp_path)
    for pictures in (files, from_array(ink[None], layout="HWC")):
        assert first(pictures).tolist() == [[[255] * 3, [0] * 3]]


def test_exif_rotation_is_applied_and_no_metadata_survives(tmp_path):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x013B: "secret"})
    text = PngImagePlugin.PngInfo()
    text.add_text("Author", "secret")
    image = Image.new("L", (40, 20))
    image.paste(255, (0, 0, 20, 20))
    files = [
        encoded(image.convert("RGB"), "JPEG", exif=exif, comment="secret", icc_profile=b"secret"),
        encoded(image, exif=exif, pnginfo=text, icc_profile=b"secret"),
    ]
    pictures = from_column(pa.array(files), tmp_path)
    assert pictures.describe() == "20 × 40 colour pictures"
    for file in map(from_uri, pictures.data_uris([0, 1])):
        shown = Image.open(io.BytesIO(file))
        assert shown.size == (20, 40)
        assert shown.convert("L").getpixel((10, 5)) > 250
        assert b"secret" not in file
        assert not {"exif", "icc_profile", "comment"} & shown.info.keys()


def test_whatever_is_not_a_picture_gets_a_placeholder(tmp_path):
    (tmp_path / "good.png").write_bytes(flat(7))
    (tmp_path / "cut.png").write_bytes(flat(7)[:45])
    (tmp_path / "notes.png").write_text("private")
    (tmp_path / "folder.png").mkdir()
    paths = ["cut.png", "notes.png", "folder.png", "absent.png", "", None, "nul\0.png", "good.png"]
    pictures = from_column(pa.array(paths), tmp_path)
    assert levels(pictures, range(8)) == [None] * 7 + [7]
    assert [uri is None for uri in pictures.data_uris([7, 0])] == [False, True]


def test_postscript_is_never_handed_to_an_interpreter(monkeypatch):
    file = encoded(Image.new("L", (4, 4)), "EPS")
    started = []
    monkeypatch.setattr("PIL.EpsImagePlugin.Ghostscript", lambda *given: started.append(given))
    assert codec.decode(file, 128) is None
    assert not started


def test_a_huge_picture_is_not_decoded(tmp_path, monkeypatch, recwarn):
    header = b"IHDR" + struct.pack(">II", 10_000, 10_000) + flat(0)[24:29]
    huge = flat(0)[:12] + header + struct.pack(">I", zlib.crc32(header)) + flat(0)[33:]
    pictures = from_column(pa.array([{"bytes": huge, "path": "huge.png"}]), tmp_path)
    decoded = []
    monkeypatch.setattr(codec, "thumbnail", lambda *given: decoded.append(given))
    assert pictures.load([0]) == [None]
    assert not decoded
    assert not recwarn


def test_urls_are_never_fetched(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.png?key=secret"
        pictures = from_column(pa.array([url]), tmp_path)
        assert (pictures.load([0]), pictures.names([0])) == ([None], ["a.png"])
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_names_hide_folders_outside_the_run(tmp_path):
    paths = ["cat/1.png", "/home/me/2.png", "C:\\Users\\me\\3.png", "../../home/me/4.png", "~me/5.png", None]
    names = from_column(pa.array(paths), tmp_path).names([5, 4, 3, 2, 1, 0, 0])
    assert names == [None, "5.png", "4.png", "3.png", "2.png", "cat/1.png", "cat/1.png"]


def test_paths_from_windows_absolute_ones_and_those_without_a_suffix(tmp_path):
    (tmp_path / "cat").mkdir()
    (tmp_path / "cat" / "1").write_bytes(flat(5))
    column = pa.array(["cat\\1", str(tmp_path / "cat" / "1")]).dictionary_encode()
    assert levels(from_column(column, tmp_path), [0, 1]) == [5, 5]


@pytest.mark.parametrize(
    "values",
    [["Photo 1"], ["a.wav"], [1], [None], [b"text"], [{"bytes": b"RIFF", "path": "a.wav"}], [{"x": 1}]],
)
def test_other_columns_are_not_pictures(tmp_path, values):
    (tmp_path / "a.wav").write_bytes(b"RIFF")
    assert from_column(pa.array(values), tmp_path) is None


def test_parquet_rows_come_from_any_file_in_any_order(tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "_ROWS", 1)  # so that a row group takes several reads
    (tmp_path / "20.png").write_bytes(flat(20))
    images = [{"bytes": flat(i), "path": f"{i}.png"} for i in range(20)] + [{"path": "20.png"}, None]
    files = [tmp_path / name for name in ("without.parquet", "with.parquet")]
    pq.write_table(pa.table({"x": [1, 2]}), files[0])
    pq.write_table(pa.table({"image": images}), files[1], row_group_size=12)
    pictures = from_parquet([*files, *files], "image", tmp_path)
    expected = [None, None, *range(21), None] * 2
    rows = np.random.default_rng(0).integers(48, size=40)
    assert len(pictures) == 48
    assert levels(pictures, rows) == [expected[row] for row in rows]
    assert pictures.names(rows) == [None if expected[row] is None else f"{expected[row]}.png" for row in rows]
    assert levels(pictures.subset([3, 9, 40]).subset([1, 2]), [1, 0]) == [14, 7]
    assert (pictures.load([]), pictures.names([])) == ([], [])
    assert from_parquet(files, "x", tmp_path) is None


def test_raw_files_of_one_length_but_two_shapes_are_not_confused(tmp_path):
    files = [encoded(Image.new("L", size), "PPM") for size in ((2, 3), (3, 2))]
    pictures = from_column(pa.array(files), tmp_path)
    assert [image.size for image in pictures.load([0, 1])] == [(2, 3), (3, 2)]
    assert pictures.describe() == "grey pictures of several sizes"


def test_tiny_grey_pictures_are_embedded_exactly():
    pixels = np.random.default_rng(0).integers(256, size=(1, 28, 28), dtype=np.uint8)
    assert np.array_equal(Image.open(io.BytesIO(from_uri(from_array(pixels).data_uris([0])[0]))), pixels[0])


def test_photographs_take_a_few_kilobytes():
    pictures = from_array(np.array(load_sample_images().images))
    assert pictures.describe() == "640 × 427 colour pictures"
    for uri in pictures.data_uris([0, 1]):
        assert Image.open(io.BytesIO(from_uri(uri))).size == (128, 85)
        assert len(uri) < 6000


def test_cifar_pictures_are_small_and_faithful(data_dir):
    pixels = np.load(data_dir / "runs" / "cifar10-augmented" / "predictions.npz")["images"][:1100]
    uris = from_array(pixels).data_uris(range(1100))
    shown = np.array([Image.open(io.BytesIO(from_uri(uri))) for uri in uris], float)
    assert sum(map(len, uris)) < 1_800_000
    assert np.abs(shown - pixels).mean() < 2.5
