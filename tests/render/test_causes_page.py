"""Shortcuts, saliency, neighbours, robustness and words, on the page and in the card."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from browsing import find
from marked import CLASSES, CORNER, as_dataset, fooled_network, marked_pictures
from playwright.sync_api import expect

import evalkit
from evalkit import InputError, evaluate
from evalkit.render.page import render_page

PICTURES, TARGET, IS_MARKED = marked_pictures(300, share=0.25)
FOOLED = np.flatnonzero(IS_MARKED & (TARGET != 1))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    pytest.importorskip("torch")
    pictures, target, _ = marked_pictures(90, share=0, seed=1)
    pictures[target == 1, *CORNER] = 255
    folder = tmp_path_factory.mktemp("examined")
    data, train = as_dataset(PICTURES, TARGET), as_dataset(pictures, target)
    evalkit.evaluate_model(fooled_network(), data, train=train, classes=CLASSES, run=folder)
    return folder


evaluated = cache(evaluate)


def test_a_map_and_neighbours_in_python(run):
    evaluation = evaluated(run)
    saliency = evaluation.saliency(FOOLED[0])
    assert saliency.shape == (24, 24) and saliency[CORNER].max() == 1 and saliency.min() >= 0
    right = np.flatnonzero(~IS_MARKED & (TARGET == 2))[0]
    with pytest.raises(InputError, match="200 most confident mistakes"):
        evaluation.saliency(right)
    nearest = evaluation.neighbours(right)
    assert nearest["label"].tolist() == ["right"] * 5 and nearest["distance"].is_monotonic_increasing
    assert (marked_pictures(90, share=0, seed=1)[1][nearest["id"]] == 2).all()


def test_the_card_has_the_shortcut_and_robustness(run):
    card = evaluated(run).card_files()["model_card.md"]
    assert f"| a bright bottom-right corner | middle | {len(FOOLED)} | 100.0% | 0.0% | confirmed |" in card
    assert "| Left-right flip |" in card


def test_no_images_keeps_the_figures_and_drops_maps_and_neighbours(run):
    evaluation = evaluate(run, no_images=True)
    html = evaluation.to_html()
    assert "data:image/png" not in html and "bright bottom-right corner" in html and "Left-right flip" in html
    assert evaluation.results.saliency is None and evaluation.results.neighbours is None


def test_the_overlay_can_be_switched_off_and_the_viewer_shows_box_and_neighbours(visit, run):
    page = visit(html=evaluated(run).to_html())
    find(page, "shortcut").get_by_role("link", name="See these mistakes").click()
    expect(find(page, "count")).to_contain_text(f"of {len(FOOLED)}")
    expect(page.locator("#gallery-list .overlay.box").first).to_be_visible()
    find(page, "gallery", "example").first.click()
    expect(page.locator("#viewer .overlay.map")).to_be_visible()
    expect(page.locator("#viewer .nearest img")).to_have_count(5)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#viewer .overlay")).to_have_count(2)
    find(page, "viewer", "saliency-switch").uncheck()
    expect(page.locator("#viewer .overlay.map")).to_be_hidden()
    assert Axe().run(page, "#viewer").response["violations"] == []
    page.keyboard.press("Escape")
    expect(find(page, "salient", "saliency-switch")).not_to_be_checked()
    assert Axe().run(page, "#causes").response["violations"] == []


def test_a_box_follows_a_picture_that_is_not_square(visit):
    wide = np.repeat(PICTURES, 2, axis=2)
    page = visit(
        html=evaluate(target=TARGET, predicted=np.where(IS_MARKED, 1, TARGET), images=wide).to_html()
    )
    frame = find(page, "shortcut").locator(".frame").first
    expect(frame.locator(".overlay")).to_have_attribute("style", "width: 100%; height: 50%;")


def test_maps_that_failed_their_test_say_so_and_start_switched_off(visit, run):
    results = evaluated(run).results
    failed = replace(
        results, analyses=results.analyses | {"saliency": replace(results.saliency, passed=False)}
    )
    page = visit(html=render_page(failed))
    expect(find(page, "deletion-test")).to_contain_text("did not pass")
    expect(page.locator(".salient .overlay.map").first).to_be_hidden()


@pytest.mark.parametrize(
    ("text", "other", "marks"),
    [("skim Kim's milk, KIM!", "skim kim's milk", ["KIM"]), ("我要退款了", "我要退了款", ["退款"])],
)
def test_a_word_is_marked_where_it_is_whole(visit, text, other, marks):
    texts = [text if own else other for own in IS_MARKED]
    evaluation = evaluate(target=TARGET, predicted=np.where(IS_MARKED, (TARGET + 1) % 3, TARGET), text=texts)
    page = visit(html=evaluation.to_html(), fragment="#set=slice-0")
    marked = find(page, "gallery", "example").first.locator("mark").all_inner_texts()
    assert len(marked) == 1 and marks[0] in marked[0]
