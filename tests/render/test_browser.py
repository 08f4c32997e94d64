"""The report in Chromium. Every test also fails on a console error or a request."""

from dataclasses import replace

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from browsing import download, find, mark, rows_shown, square, tab_beside
from pages import ANIMALS, AWKWARD, RUNS, animals, awkward, binary, html_of, pixels, results_of
from PIL import Image
from playwright.sync_api import expect

from evalkit import evaluate
from evalkit.analysis.results import Corrections
from evalkit.render.page import render_page
from evalkit.runs.ledger import Correction


def test_a_cell_shows_its_own_pictures_beside_correct_ones(visit):
    page, run = visit("animals"), animals()
    target, predicted = run["target"], run["probs"].argmax(1)
    square(page, 0, 1).click()
    expect(find(page, "selection")).to_have_text("ant → bee")
    expect(find(page, "count")).to_have_text("Showing 24 of 30")
    find(page, "more").click()
    expect(find(page, "count")).to_have_text("Showing 30 of 30")
    assert sorted(rows_shown(page)) == np.flatnonzero((target == 0) & (predicted == 1)).tolist()
    correct = rows_shown(page, "#gallery-correct img")
    assert target[correct].tolist() == predicted[correct].tolist() == [0] * 4 + [1] * 4

    find(page, "clear").click()
    rows = rows_shown(page)
    for field, labels in (("true", target), ("predicted", predicted)):
        captions = page.locator(f"#gallery-list [data-field={field}]").all_inner_texts()
        assert captions == [ANIMALS[label] for label in labels[rows]]


def test_classes_pairs_findings_and_sections_all_filter_the_gallery(visit):
    page = visit("animals")
    for link, count in [
        (".matrix th a[data-true='1']", "5 of 5"),
        (".matrix th a[data-predicted='0']", "6 of 6"),
        (".matrix a[data-true='2'][data-predicted='2']", "4 of 40"),
        ("[data-test=pairs] a:text('ant → cow')", "2 of 2"),
        ("[data-test=class-table] th a:text('cow')", "1 of 1"),
        ("[data-code=weak-class] a", "24 of 32"),
        ("[data-test=slice-table] a:text('camera = night')", " of 38"),
        ("[data-test=breakdown] a:text('day')", "0 of 0"),
    ]:
        page.locator(link).click()
        expect(find(page, "count")).to_contain_text(count)
        expect(find(page, "count")).to_be_in_viewport()


def test_suspects_keep_their_rank_in_the_gallery(visit):
    page, suspects = visit("awkward"), results_of("awkward").suspects
    page.get_by_role("link", name="Review them in the gallery").click()
    assert page.locator("#gallery-list [data-field=id]").all_inner_texts() == list(suspects.ids[:24]) != []
    expect(find(page, "count")).to_contain_text(f"of {len(suspects.rows)}")


def test_cifars_picture_files_match_their_captions(visit, data_dir):
    folder = data_dir / "runs" / "cifar10-image-files"
    page = visit(html=evaluate(folder).to_html(), fragment="#true=3&predicted=5")
    expect(find(page, "selection")).to_have_text("cat → dog")
    expect(find(page, "count")).to_have_text("Showing 24 of 82")
    find(page, "gallery", "example").nth(5).click()
    facts = dict(
        zip(*(page.locator(f"#viewer {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True)
    )
    assert (facts["True"], facts["Predicted"]) == ("cat", "dog")
    file = page.locator("#viewer [data-field=id]").inner_text()
    shown = pixels(page.locator("#viewer img").get_attribute("src"))
    assert np.abs(shown - np.asarray(Image.open(folder / file))).mean() < 6  # encoding may be lossy


def test_views_and_swapped_axes(visit):
    page = visit("animals")
    for view, text in (("truth", "29.4"), ("prediction", "33.3"), ("counts", "30")):
        find(page, f"view-{view}").click()
        assert square(page, 0, 1).inner_text() == text
    first_row = page.locator(".matrix tbody tr").first
    assert first_row.inner_text().split() == ["ant", "70", "30", "2", "68.6%"]
    find(page, "swap").click()
    assert first_row.inner_text().split() == ["ant", "70", "5", "1", "92.1%"]
    assert page.locator(".matrix .across").text_content() == "True"
    assert page.locator(".matrix thead th").last.text_content() == "Precision"
    first_row.locator("td a").nth(1).click()
    expect(find(page, "selection")).to_have_text("bee → ant")


def test_sorting_and_searching_the_gallery(visit):
    page, run = visit("animals"), animals()
    ranked = np.sort(run["probs"])
    wrong = np.flatnonzero(run["target"] != run["probs"].argmax(1))
    own = run["probs"][np.arange(len(ranked)), run["target"]]
    for order, key in (
        ("close", ranked[:, -1] - ranked[:, -2]),
        ("loss", own),
        ("confident", -ranked[:, -1]),
    ):
        find(page, "sort").select_option(order)
        assert rows_shown(page) == wrong[np.argsort(key[wrong])][:24].tolist()
    find(page, "search").fill(f"ROW-{wrong[0]}")
    assert rows_shown(page)[0] == wrong[0]
    find(page, "search").fill("no such id")
    expect(find(page, "count")).to_have_text("Showing 0 of 0 found")


def test_the_selection_survives_the_menu_a_reload_and_back(visit):
    page = visit("animals")
    square(page, 1, 0).click()
    find(page, "view-truth").click()
    find(page, "sort").select_option("loss")
    page.get_by_role("link", name="Calibration", exact=True).click()
    shared = visit("animals", "#" + page.url.partition("#")[2])
    expect(find(shared, "selection")).to_have_text("bee → ant")
    expect(find(shared, "sort")).to_have_value("loss")
    expect(find(shared, "calibration-verdict")).to_be_in_viewport()
    assert square(shared, 1, 0).inner_text() == "7.7"
    page.go_back()
    page.go_back()
    expect(find(page, "selection")).to_have_text("All mistakes")


def test_a_mangled_address_shows_everything(visit):
    page = visit("animals", "#true=99&predicted=constructor&set=toString&sort=x&view=%&at=]")
    expect(find(page, "count")).to_have_text("Showing 24 of 38")


def test_the_keyboard_reaches_a_cell_and_its_larger_view(visit):
    page, run = visit("animals"), animals()
    find(page, "swap").focus()
    for key in ("Tab", "ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(find(page, "selection")).to_have_text("ant → bee")
    row = rows_shown(page)[1]
    first = find(page, "gallery", "example").first
    first.press("Enter")
    page.keyboard.press("ArrowRight")
    viewer = find(page, "viewer")
    expect(viewer.locator("h2")).to_have_text(f"Example row-{row}")
    assert rows_shown(page, "#viewer img") == [row]
    assert find(page, "top").inner_text().split()[:2] == ["bee", f"{run['probs'][row, 1]:.1%}"]
    expect(viewer).to_contain_text("cameranight")
    expect(viewer.locator("img")).to_have_css("image-rendering", "pixelated")
    page.keyboard.press("Escape")
    expect(find(page, "gallery", "example").nth(1)).to_be_focused()


def test_corrections_download_and_read_back(visit, tmp_path):
    page = visit("awkward", "#true=4&predicted=5")
    find(page, "gallery", "example").first.click()
    find(page, "accept").click()
    page.keyboard.press("ArrowRight")
    find(page, "relabel").select_option("猫 → ł")
    find(page, "relabel").select_option("-1")
    page.keyboard.press("Escape")
    page.reload()
    expect(find(page, "marked")).to_have_text("2 labels corrected")
    header, *rows = download(page, tmp_path)
    assert header == ["id", "label", "made_for"]
    assert [label for _, label, _ in rows] == ["'=1+1", "-1"]
    assert all(id.startswith("'=") for id, _, _ in rows)
    corrected = evaluate(**awkward(), corrections=tmp_path / "corrections.csv").results
    assert corrected.corrections.changed == 2
    assert corrected.metrics["accuracy"].value == pytest.approx(65 / 96)

    page.once("dialog", lambda dialog: dialog.accept())
    find(page, "discard").click()
    expect(find(page, "download")).to_be_hidden()


def test_a_second_round_of_review_keeps_the_first(visit, tmp_path):
    results = results_of("binary")
    page = visit(
        html=render_page(
            replace(
                results, corrections=Corrections(1, results.metrics, (Correction("=old", "ok", "defect"),))
            )
        )
    )
    find(page, "gallery", "example").first.click()
    find(page, "accept").click()
    page.keyboard.press("Escape")
    _, old, new = download(page, tmp_path)
    worst = results.gallery.examples[results.gallery.mistakes[0]]
    assert (old[:2], new[:2]) == (["'=old", "ok"], [worst.id, results.classes[worst.predicted]])


def test_names_and_text_show_as_typed(visit):
    page = visit("awkward")
    assert page.locator(".matrix tbody th a").all_inner_texts() == AWKWARD
    assert sorted(page.locator("[data-test=class-table] tbody th").all_inner_texts()) == sorted(AWKWARD)
    find(page, "search").fill("passage 1")
    find(page, "gallery", "example").first.click()
    expect(page.locator("#viewer .passage")).to_contain_text("</i> & </script> more")
    assert sorted(find(page, "relabel").locator("option").all_text_contents()) == sorted(AWKWARD)
    assert page.locator("unk, img, .passage i, .excerpt i").count() == 0


def test_many_classes_sort_search_and_link_their_groups(visit):
    page = visit("many")
    names = page.locator("[data-test=class-table] tbody tr:visible th")
    for _ in range(2):
        find(page, "class-table").get_by_role("button", name="Rows").click()
    assert names.all_inner_texts()[:3] == ["class 0", "class 1", "class 20"]
    find(page, "class-search").fill("CLASS 39")
    assert names.all_inner_texts() == ["class 39"]
    square(page, 1, 2).click()
    expect(find(page, "count")).to_have_text("Showing 5 of 5")


def test_the_slider_counts_and_opens_the_rows_of_each_threshold(visit, tmp_path):
    page, run = visit("binary"), binary()
    shown = find(page, "threshold").locator("[data-field=found], [data-field=alarms]")
    assert shown.all_inner_texts() == ["35", "10"]
    find(page, "slider").fill(str(int(find(page, "slider").get_attribute("max")) * 3 // 4))
    page.reload()
    threshold = float(find(page, "threshold").locator("[data-field=threshold]").inner_text())
    is_flagged, is_positive = run["probs"][:, 1] > threshold, run["target"] == 1
    assert shown.all_inner_texts() == [str(np.sum(is_flagged & side)) for side in (is_positive, ~is_positive)]
    find(page, "threshold").locator("[data-field=missed]").click()
    _, *lines = download(page, tmp_path, "download-rows")
    assert sorted(int(line[0]) for line in lines) == np.flatnonzero(is_positive & ~is_flagged).tolist()
    assert len(lines) > 5
    assert all(float(line[3]) == pytest.approx(run["probs"][int(line[0]), 0], abs=1e-6) for line in lines)
    square(page, 1, 0).click()
    expect(find(page, "count")).to_have_text("Showing 5 of 5")


def test_regression_sorts_its_errors_and_offers_no_review(visit):
    page, run = visit("regression"), RUNS["regression"]()
    error = run["predicted"] - run["target"]
    assert rows_shown(page) == np.argsort(-abs(error))[:24].tolist()
    find(page, "sort").select_option("under")
    assert rows_shown(page)[0] == error.argmin()
    assert find(page, "relabel").count() == 0


def test_an_unreadable_picture_is_a_marked_gap(visit):
    results = results_of("animals")
    row = results.gallery.mistakes[0]
    examples = {**results.gallery.examples, row: replace(results.gallery.examples[row], picture=None)}
    page = visit(
        html=render_page(replace(results, gallery=replace(results.gallery, examples=examples, unreadable=1)))
    )
    expect(page.locator("#gallery-list [data-absent=unreadable]")).to_have_count(1)
    expect(find(page, "unreadable")).to_have_text("1 picture could not be read.")


def test_without_scripts_the_numbers_and_pictures_show_and_the_controls_do_not(visit):
    page = visit("animals", java_script_enabled=False)
    assert square(page, 0, 1).inner_text() == "30"
    assert page.locator("#gallery-list img[src]").count() == 24
    assert page.locator("input:visible, select:visible, .controls:visible").count() == 0


@pytest.mark.parametrize(("name", "many"), [("animals", 5), ("awkward", 2)])
def test_two_tabs_keep_each_others_marks(visit, tmp_path, name, many):
    first = visit(name)
    second = tab_beside(first, html_of(name), tmp_path / "copy.html")
    ids = mark(first, *range(many)) + mark(second, many)
    for tab in (first, second):
        expect(find(tab, "marked")).to_have_text(f"{many + 1} labels corrected")
    assert [row[0].lstrip("'") for row in download(first, tmp_path)[1:]] == ids
    expect(find(second, "not-downloaded")).to_have_text("All downloaded")


@pytest.mark.parametrize(("name", "before", "after"), [("animals", 4, 2), ("binary", 1, 3)])
def test_marks_made_after_a_download_survive_the_corrected_report(visit, tmp_path, name, before, after):
    page = visit(name)
    old = mark(page, *range(before))
    download(page, tmp_path)
    new = mark(page, *range(before, before + after))
    waiting = f"{after} not yet downloaded: {', '.join(new)}"
    expect(find(page, "not-downloaded")).to_have_text(waiting)

    options = {"corrections": tmp_path / "corrections.csv", "no_images": True}
    again = tab_beside(page, evaluate(**RUNS[name](), **options).to_html(), tmp_path / "again.html")
    expect(find(again, "marked")).to_have_text(f"{after} labels corrected")
    expect(find(again, "not-downloaded")).to_have_text(waiting)
    assert [row[0] for row in download(again, tmp_path)[1:]] == sorted(old, key=row_number) + new
    assert evaluate(**RUNS[name](), **options).results.corrections.changed == before + after


def row_number(name):
    return int(name.removeprefix("row-"))


def test_undoing_a_downloaded_mark_asks_for_another_download(visit, tmp_path):
    page = visit("animals")
    (name,) = mark(page, 0)
    download(page, tmp_path)
    mark(page, 0)
    expect(find(page, "not-downloaded")).to_have_text(f"1 not yet downloaded: {name}")
    assert download(page, tmp_path) == [["id", "label", "made_for"]]
    expect(find(page, "download")).to_be_hidden()


def test_a_label_edited_in_the_downloaded_file_outranks_its_mark(visit, tmp_path):
    run = {"target": list("abcabc"), "predicted": list("bbcabb")}
    page = visit(html=evaluate(**run).to_html())
    mark(page, 0)
    download(page, tmp_path)
    file = tmp_path / "corrections.csv"
    file.write_bytes(file.read_bytes().replace(b'"0","b"', b'"0","c"'))
    again = tab_beside(page, evaluate(**run, corrections=file).to_html(), tmp_path / "again.html")
    mark(again, 1)
    assert [row[:2] for row in download(again, tmp_path)[1:]] == [["0", "c"], ["5", "b"]]


@pytest.mark.parametrize(
    "other", [{"predicted": list("ccabbc")}, {"target": list("abcabb")}], ids=["model", "labels"]
)
def test_two_runs_never_share_marks(visit, tmp_path, other):
    run = {"target": list("abcabc"), "predicted": list("bcabbc")}
    page = visit(html=evaluate(**run).to_html())
    mark(page, 0)
    expect(find(page, "download")).to_be_visible()
    tab = tab_beside(page, evaluate(**run | other).to_html(), tmp_path / "other.html")
    expect(find(tab, "download")).to_be_hidden()


def test_a_notebooks_frame_warns_before_losing_marks_and_can_discard_them(visit):
    page = visit(html=evaluate(**binary())._repr_html_())
    frame = page.frame_locator("iframe")
    mark(frame, 0)
    expect(find(frame, "not-stored")).to_be_visible()
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    assert asked.value.type == "beforeunload"
    asked.value.dismiss()
    page.once("dialog", lambda dialog: dialog.accept())
    find(frame, "discard").click()
    expect(find(frame, "download")).to_be_hidden()


@pytest.mark.parametrize(("name", "under"), [("animals", "#review-accept"), ("awkward", "#viewer-close")])
def test_a_double_click_only_opens_the_example(visit, name, under):
    page = visit(name)
    example = find(page, "gallery", "example").first
    example.click()
    box = page.locator(under).bounding_box()
    page.keyboard.press("Escape")
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    placed = f"position: fixed; z-index: 9; left: {x - 20}px; top: {y - 10}px; width: 200px"
    example.evaluate("(example, placed) => example.style = placed", placed)
    page.mouse.dblclick(x, y)
    expect(find(page, "viewer")).to_be_visible()
    expect(find(page, "download")).to_be_hidden()
    find(page, "accept").click()
    expect(find(page, "marked")).to_have_text("1 label corrected")


def test_it_works_inside_a_notebooks_frame(visit):
    frame = visit(html=evaluate(**binary())._repr_html_()).frame_locator("iframe")
    square(frame, 1, 0).click()
    expect(find(frame, "count")).to_have_text("Showing 5 of 5")


def test_the_theme_follows_the_system_until_switched_and_prints_light(visit):
    page = visit("perfect", color_scheme="dark")
    dark_ink, light_ink = "rgb(31, 29, 26)", "rgb(235, 232, 226)"
    for ink in (dark_ink, light_ink):
        expect(page.locator("h1")).not_to_have_css("color", ink)
        find(page, "theme").click()
        expect(page.locator("h1")).to_have_css("color", ink)
    page.emulate_media(media="print")
    expect(page.locator("h1")).to_have_css("color", dark_ink)


@pytest.mark.parametrize("name", RUNS)
def test_a_phone_never_scrolls_sideways(visit, name):
    page = visit(name, viewport={"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def violations(page, part=None):
    found = Axe().run(page, part).response["violations"]
    return [(violation["id"], violation["nodes"][0]["html"]) for violation in found]


@pytest.mark.parametrize(
    ("name", "scheme"),
    [("animals", "light"), ("many", "dark"), ("binary", "dark"), ("regression", "light")],
)
def test_no_accessibility_violation(visit, name, scheme):
    page = visit(name, "#true=0&predicted=1", color_scheme=scheme)
    if name == "regression":  # the smallest page, as checking contrast is slow
        page.locator("details").evaluate_all("all => all.forEach(details => details.open = true)")
    assert violations(page) == []
    find(page, "gallery", "example").first.click()
    assert violations(page, "#viewer") == []


def test_right_to_left_names_leave_the_arrow_pointing_from_truth_to_prediction(visit):
    truth, guess = "سلبي", "إيجابي"
    page = visit(html=evaluate(target=[truth, truth, guess], predicted=[guess, truth, guess]).to_html())
    find(page, "pairs").locator("a").click()
    for place in (find(page, "pairs"), find(page, "selection")):
        left, right = (place.get_by_text(name, exact=True).bounding_box()["x"] for name in (truth, guess))
        assert left < right


def test_on_a_phone_names_that_begin_alike_differ_and_stay_in_view(visit):
    names = [f"card_payment_issue_{end}" for end in ["refund", "reversed", "fee", "fraud", *"abcdefgh"]]
    html = evaluate(target=names * 2, predicted=names + names[::-1]).to_html()
    page = visit(html=html, fragment="#confusions", viewport={"width": 360, "height": 740})
    page.locator(".matrix .scroll").evaluate("box => box.scrollLeft = 1000")
    for end in ("refund", "reversed"):
        shown = page.locator(".matrix tbody th").get_by_text(end, exact=True)
        expect(shown).to_be_in_viewport(ratio=0.99)
        assert shown.evaluate("span => span.scrollWidth <= span.clientWidth + 1")


def test_a_page_without_its_rows_counts_none(visit):
    page = visit(html=evaluate(**binary(), depth="findings").to_html(), fragment="#true=0&threshold=0.2")
    expect(find(page, "no-examples")).to_be_visible()
    expect(find(page, "show-wrong")).to_be_hidden()
