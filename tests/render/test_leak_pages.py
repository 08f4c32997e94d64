"""Duplicates, side by side on the page and all of them in a file."""

import csv
import io

import numpy as np
import pytest
from browsing import find
from pages import pixels
from PIL import Image
from playwright.sync_api import expect

from evalkit import RunWriter, evaluate

COPIES = 30


@pytest.fixture
def pictures(tmp_path):
    """40 training pictures, and 40 test pictures of which the first 30 are JPEG copies of those."""
    coarse = np.random.default_rng(0).integers(30, 225, (50, 5, 5, 1), np.uint8) + np.uint8([20, 0, 10])
    scenes = [Image.fromarray(one).resize((48, 48), Image.Resampling.BICUBIC) for one in coarse]
    for i in range(40):
        scenes[i].save(tmp_path / f"train{i}.png")
        scenes[i if i < COPIES else i + 10].save(tmp_path / f"test{i}.jpg", quality=95)
    return [tmp_path / f"train{i}.png" for i in range(40)], [tmp_path / f"test{i}.jpg" for i in range(40)]


def from_table(folder, train, test):
    lines = [f"{path.name},train,a," for path in train] + [
        f"{path.name},test,a,{'ab'[i % 2]}" for i, path in enumerate(test)
    ]
    (folder / "all.csv").write_text("\n".join(["path,split,label,prediction", *lines]))
    return folder / "all.csv"


def from_writer(folder, train, test, as_pixels=False):
    with RunWriter(folder / "run", ["a", "b"]) as run:
        run.log_reference([0] * 40, **{"images": [*map(read, train)]} if as_pixels else {"paths": train})
        run.log([0, 1] * 20, [0] * 40, paths=test)
    return folder / "run"


def read(path):
    with Image.open(path) as image:
        return np.asarray(image)


@pytest.mark.parametrize("make", [from_table, from_writer])
def test_every_pair_is_in_a_file_by_name_and_opens_side_by_side(visit, tmp_path, pictures, make):
    files = evaluate(make(tmp_path, *pictures)).files()
    pairs = [(line["id"], line["copy_id"]) for line in csv.DictReader(io.StringIO(files["duplicates.csv"]))]
    assert pairs == [(f"test{i}.jpg", f"train{i}.png") for i in range(COPIES)]
    page = visit(html=files["report.html"])
    find(page, "checked").get_by_role("link", name="30 rows").click()
    expect(find(page, "count")).to_have_text("Showing 24 of 30")
    find(page, "gallery", "example").nth(20).click()
    expect(page.locator("#viewer .twin")).to_contain_text("train train20.png")
    assert (
        np.abs(pixels(page.locator("#viewer .twin img").get_attribute("src")) - read(pictures[0][20])).mean()
        < 3
    )


def test_a_copy_that_was_logged_as_pixels_shows_as_a_sketch(tmp_path, pictures):
    twin = evaluate(from_writer(tmp_path, *pictures, as_pixels=True)).results.leaks.shared_examples[0].second
    small = read(pictures[0][0]).reshape(12, 4, 12, 4, 3).mean(axis=(1, 3))
    assert twin.is_sketch and np.abs(pixels(twin.picture) - small).max() < 4
