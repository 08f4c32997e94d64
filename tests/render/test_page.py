"""The report as it is without scripts: its numbers, its data and its size."""

import math
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from pages import AWKWARD, RUNS, Page, altered, animals, html_of, number_in, results_of

from evalkit import evaluate
from evalkit.analysis.base import Finding
from evalkit.analysis.leaks import Duplicate, Leaks, Twin
from evalkit.analysis.results import Corrections
from evalkit.analysis.training import Training
from evalkit.metrics.estimate import Estimate
from evalkit.render.page import render_page
from evalkit.render.plots import standalone_charts


@pytest.mark.parametrize("name", RUNS)
def test_every_link_resolves_and_nothing_points_outside(name):
    page = Page(html_of(name))
    ids = [attributes["id"] for _, attributes in page.elements if "id" in attributes]
    assert len(ids) == len(set(ids))
    for _, attributes in page.elements:
        for target in filter(None, map(attributes.get, ("href", "src"))):
            assert target.startswith("data:") or target.removeprefix("#") in ids
        assert attributes.get("data-set", "") in ("", *page.data["sets"])
    policy = next(attributes["content"] for _, attributes in page.elements if "http-equiv" in attributes)
    assert policy.startswith("default-src 'none'")
    assert re.search(r"script-src 'sha256-[^']+';", policy)


def test_the_numbers_are_in_the_markup():
    page = Page(html_of("animals"))
    assert "81.7% Accuracy 75.9% to 86.4%" in page["metric-accuracy"]  # 170 of 208
    assert "38 of the 208 are wrong" in page["baseline"]
    assert "49.0%" in page["baseline"]
    assert "ant → bee 30 29.4%" in page["pairs"]
    assert re.search(r"ant 102 92\.1% .{14} 68\.6%", page["class-table"])
    assert page["count"] == "Showing 24 of 38"
    assert "probabilities" in page["score-kind"]


def test_five_findings_lead_and_the_rest_are_folded():
    findings = tuple(Finding("imbalance", f"Finding {i}.", "data") for i in range(7))
    page = Page(render_page(replace(results_of("binary"), findings=findings)))
    assert re.findall(r"Finding (\d)", page["findings"]) == list("01234")
    assert "2 lesser findings Finding 5." in page["overview"]


def test_each_picture_is_embedded_once_and_belongs_to_its_row():
    html = html_of("animals")
    uris = re.findall(r"data:image/[\w;,+/=]+", html)
    page = Page(html)
    assert len(uris) == len(set(uris)) == 208
    pictures = dict(enumerate(page.data["pictures"]))
    pictures |= {int(a["data-picture"]): a["src"] for tag, a in page.elements if tag == "img" and "src" in a}
    numbers = page.data["details"]["picture"]["values"]
    assert [f"row-{number_in(pictures[number])}" for number in numbers] == page.data["table"]["id"]


def test_identifiers_in_the_metadata_stay_out():
    assert "night" in html_of("animals")
    assert "example.org" not in html_of("animals")


@pytest.mark.parametrize(("name", "private"), [("animals", "data:image"), ("awkward", "Passage")])
def test_no_images_leaves_out_pictures_and_text(name, private):
    given = RUNS[name]()
    assert private in html_of(name)
    assert private not in evaluate(**given, no_images=True).to_html()


def test_the_same_input_gives_the_same_bytes():
    assert evaluate(**animals()).to_html() == html_of("animals")


def test_doubts_about_the_run_are_stated_and_only_then():
    doubts = {"incomplete", "training-rows", "corrected"}
    assert not any(name in Page(html_of("binary")) for name in doubts)
    results = results_of("binary")
    corrections = Corrections(2, {"accuracy": Estimate(0.83, 0.74, 0.89)})
    changes = {"complete": False, "on_training_rows": True, "corrections": corrections}
    page = Page(render_page(altered(results, notes=("3 repeats count once.",), roles="y is true", **changes)))
    assert all(name in page for name in doubts)
    assert "3 repeats count once. Columns used — y is true" in page["notes"]
    assert "Accuracy 83.0% 74.0% to 89.0% 85.0%" in page["corrections"]


def test_what_did_not_run_is_listed_and_has_no_section():
    page = Page(html_of("perfect"))
    assert not any(name in page for name in ("calibration", "suspects", "leaks", "slices", "training"))
    assert "Calibration Needs a confidence column" in page["skipped"]
    assert "no-mistakes" in page


def test_many_classes_get_groups_with_an_other_row_in_place_of_the_matrix():
    html = html_of("many")
    page = Page(html)
    assert page["weakest"].split("taken for ")[1].startswith("class 0 ")
    assert "class 0, class 1, class 2 18 mistakes among them" in page["group"]
    groups = html.count('data-test="group"')
    assert html.count('data-test="matrix"') == groups == html.count(">all others<") / 2


def test_leaks_and_training_are_drawn():
    results = results_of("animals")
    picture = next(iter(results.gallery.examples.values())).picture
    twins = Duplicate(Twin("test", "row-1", "ant", picture), Twin("train", "77", "bee", None), False)
    leaks = Leaks(("test", "train"), (("train", 1),), 0, (twins,), ())
    training = Training((1.0, 2.0, 3.0), {"loss": {"train": (3, 2, 1), "val": (3, math.nan, 2.5)}}, 2.0)
    html = render_page(altered(results, leaks=leaks, training=training))
    page = Page(html)
    assert "Checked test against train" in page["checked"]
    assert "1 row here is also in train" in page["checked"]
    assert page["twins"] == "ant test row-1 bee train 77 nearly the same"
    assert html.count(picture) == 1
    assert "kept: 2" in page["training"]


@pytest.mark.parametrize("template", ["report/classes.html", "parts/viewer.html", "styles/theme.css"])
def test_any_one_template_can_be_replaced(tmp_path, template):
    (tmp_path / template).parent.mkdir()
    (tmp_path / template).write_text("/* our own */", encoding="utf-8")
    html = render_page(results_of("perfect"), tmp_path)
    assert "/* our own */" in html
    assert "100.0%" in Page(html)["metric-accuracy"]


def test_the_cards_charts_are_svg_files_that_show_names_as_typed():
    charts = standalone_charts(results_of("awkward"))
    assert set(charts) == {"confusion_matrix.svg", "reliability.svg"}
    texts = {name: set(ElementTree.fromstring(svg).itertext()) for name, svg in charts.items()}
    assert texts["confusion_matrix.svg"] >= {*AWKWARD, "True", "Predicted"}
    assert "Confidence" in texts["reliability.svg"]
    assert set(standalone_charts(results_of("many"))) == {"reliability.svg"}
    (svg,) = standalone_charts(results_of("regression")).values()
    assert "Predicted" in ElementTree.fromstring(svg).itertext()


@pytest.mark.parametrize(
    "given",
    [
        {"target": [0], "predicted": [0]},
        {"target": [0], "probs": [[0.2, 0.8]]},
        {"target": [0, 0, 1], "probs": [[0.8, 0.1, 0.1]] * 3},
        {"target": [0, 1, 1], "logits": [[0, -math.inf], [0, -math.inf], [1, 2]]},
        {"target": [0, 1, 1], "scores": [[5, -3], [2, 1], [-7, 40]], "score_kind": "ranking"},
        {"target": [2.5], "predicted": [2.5], "task": "regression"},
        {"target": [1e12, 3e12, 2e12], "predicted": [1e12, 2e12, -1e-9], "task": "regression"},
    ],
)
def test_degenerate_runs_render_without_undefined_numbers_showing(given):
    page = Page(evaluate(**given).to_html())
    assert not re.search(r"\b(nan|inf|None(?! of))\b", " ".join(map(page.__getitem__, ("overview", "about"))))
    assert not any("nan" in attributes.get("d", "") for _, attributes in page.elements)


def noisy(n, k):
    random = np.random.default_rng(0)
    target = random.integers(k, size=n)
    predicted = np.where(random.random(n) < 0.8, target, random.integers(k, size=n))
    return evaluate(target=target, predicted=predicted, confidence=random.uniform(0.3, 1, n), classes=k)


def test_size_stops_following_the_rows_at_the_limit():
    small, large = (len(noisy(n, 10).to_html()) for n in (200_000, 1_000_000))
    assert large < 1.1 * small < 3_500_000


def test_size_is_bounded_at_very_many_classes_and_the_cap_is_stated():
    html = noisy(100_000, 100_000).to_html()
    assert len(html) < 3_500_000
    assert "weakest 1,000 of 100,000 classes" in Page(html)["class-cap"]


def test_a_thousand_classes_with_photographs_stay_within_ten_megabytes():
    random = np.random.default_rng(0)
    target, predicted = random.integers(1000, size=(2, 1500))
    predicted[:400] = target[:400]
    # Noise compresses worse than any photograph.
    images = random.integers(256, size=(1500, 128, 128, 3), dtype=np.uint8)
    html = evaluate(target=target, predicted=predicted, images=images, classes=1000).to_html()
    assert 1_000_000 < len(html.encode()) < 10_000_000


def test_cifar_holds_every_mistake_within_three_megabytes(data_dir):
    html = evaluate(data_dir / "runs" / "cifar10-augmented").to_html()
    page = Page(html)
    assert len(html.encode()) < 3_000_000
    assert page.data["table"]["id"]["length"] == 10_000
    assert len(page.data["details"]["picture"]["values"]) > 800
    assert page["pairs"].split("true class ")[1].startswith("cat → dog 82 ")
