"""The drawing page, served by the real command and driven in a browser."""

import re
import socket
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from evalkit.trainers.draw import create_app, serve
from PIL import Image, ImageDraw
from playwright.sync_api import expect

from evalkit import InputError

SEVEN = [(90, 60), (220, 60), (140, 270)]


@contextmanager
def drawing_page(browser, run, **options):
    command = [sys.executable, "-m", "evalkit", "draw", run]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        browser.new_page(**options) as page,
    ):
        try:
            page.goto(re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0])
            yield page
        finally:
            server.terminate()


def part(page, name):
    return page.locator(f"[data-test={name}]").first


def answer(page, name):
    page.wait_for_selector("[data-test=answer][aria-busy=false]")
    return part(page, name).inner_text()


def draw(page, *strokes):
    box = part(page, "canvas").bounding_box()
    for (x, y), *rest in strokes:
        page.mouse.move(box["x"] + x, box["y"] + y)
        page.mouse.down()
        for x, y in rest:
            page.mouse.move(box["x"] + x, box["y"] + y, steps=3)
        page.mouse.up()


def test_a_drawn_seven_reads_as_seven_and_a_chosen_file_is_read(browser, digits_run, tmp_path):
    zero = Image.new("L", (90, 90))
    ImageDraw.Draw(zero).ellipse((25, 10, 65, 80), outline=255, width=6)
    zero.save(tmp_path / "zero.png")
    (tmp_path / "notes.png").write_text("no picture", "utf-8")
    with drawing_page(browser, digits_run) as page:
        draw(page, SEVEN)
        assert answer(page, "label") == "7"
        part(page, "clear").click()
        assert page.locator("[data-test=label]").count() == 0
        part(page, "file").set_input_files(tmp_path / "zero.png")
        assert answer(page, "label") == "0"
        part(page, "file").set_input_files(tmp_path / "notes.png")
        assert "not a picture" in answer(page, "message")


def test_a_clean_digit_outscores_scattered_dots(browser, noisy_run):
    with drawing_page(browser, noisy_run) as page:
        draw(page, SEVEN)
        digit = float(answer(page, "share").rstrip("%"))
        part(page, "clear").click()
        draw(page, *np.random.default_rng(0).integers(20, 300, (20, 1, 2)).tolist())
        assert digit > float(answer(page, "share").rstrip("%")) + 20


def test_a_speck_changes_nothing_and_a_blank_is_no_digit(browser, digits_run, tmp_path):
    Image.new("L", (90, 90), 255).save(tmp_path / "blank.png")
    with drawing_page(browser, digits_run) as page:
        draw(page, SEVEN)
        clean = answer(page, "answer")
        draw(page, [(300, 300)])
        assert answer(page, "answer") == clean
        part(page, "file").set_input_files(tmp_path / "blank.png")
        assert answer(page, "message") == "The picture is blank."


def test_on_a_small_phone_one_finger_draws_and_the_answer_is_in_view(browser, digits_run):
    phone = {"viewport": {"width": 320, "height": 568}, "has_touch": True, "is_mobile": True}
    with drawing_page(browser, digits_run, **phone) as page:
        box, touches = part(page, "canvas").bounding_box(), page.context.new_cdp_session(page)

        def touch(kind, *points):
            placed = [{"x": box["x"] + x, "y": box["y"] + y, "id": i} for i, (x, y) in enumerate(points)]
            touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": placed})

        touch("touchStart", SEVEN[0])
        touch("touchStart", SEVEN[0], (20, 20))
        touch("touchMove", SEVEN[1], (20, 150))
        touch("touchMove", SEVEN[2], (20, 270))
        touch("touchEnd")
        assert answer(page, "label") == "7"
        for name in ("label", "canvas", "clear"):
            expect(part(page, name)).to_be_in_viewport(ratio=1)
        part(page, "clear").tap()
        assert page.locator("[data-test=label]").count() == 0


def test_the_server_answers_only_to_its_own_name_and_small_files(digits_run):
    client = create_app(digits_run).test_client()
    assert client.get("/").status_code == 200
    assert client.get("/", headers={"Host": "elsewhere.example"}).status_code == 400
    assert client.post("/predict", data=bytes(33 * 2**20)).status_code == 413


def test_a_busy_port_is_explained(digits_run):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="in use"):
        serve(digits_run, taken.getsockname()[1])
