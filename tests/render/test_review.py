"""Reviewing labels in the browser: by keyboard, in the list of marks, and over several rounds."""

import pytest
from browsing import download, find, mark, square, tab_beside
from pages import animals
from playwright.sync_api import expect

from evalkit import evaluate


def tabs_to(page, name, most):
    for _ in range(most):
        page.keyboard.press("Tab")
        if page.locator(f"[data-test={name}]:focus").count():
            return
    pytest.fail(f"{name} is more than {most} Tabs away")


def test_a_whole_review_takes_a_few_keys(visit, tmp_path):
    page = visit("animals")
    square(page, 0, 1).press("Enter")
    tabs_to(page, "example", 9)
    for key in ("ArrowRight", "Enter", "p", "ArrowRight", "d", "ArrowRight", "p", "u", "l", "c", "Escape"):
        page.keyboard.press(key)
    expect(find(page, "gallery", "example").nth(3)).to_be_focused()
    expect(find(page, "marked")).to_have_text("2 labels corrected, 1 row dropped")
    page.keyboard.press("Escape")
    expect(square(page, 0, 1)).to_be_focused()
    find(page, "gallery", "example").nth(3).focus()
    tabs_to(page, "download", 3)
    assert [(line[1], line[3]) for line in download(page, tmp_path)[1:]] == [
        ("bee", ""),
        ("", "yes"),
        ("cow", ""),
    ]
    results = evaluate(**animals(), corrections=tmp_path / "corrections.csv").results
    assert results.metrics["accuracy"].value == pytest.approx(171 / 207)
    assert results.ledger.sentence.endswith("1 row dropped in review.")


def test_a_corrected_report_lists_its_corrections_and_undoes_them(visit, tmp_path):
    page = visit("animals")
    kept, undone = mark(page, 0, 1)
    find(page, "gallery", "example").nth(2).click()
    dropped = page.locator("#viewer [data-field=id]").inner_text()
    find(page, "drop").click()
    page.keyboard.press("Escape")
    download(page, tmp_path)
    expect(find(page, "usage")).to_contain_text("--corrections corrections.csv")

    html = evaluate(**animals(), corrections=tmp_path / "corrections.csv").to_html()
    again = tab_beside(page, html, tmp_path / "again.html")
    expect(find(again, "corrected")).to_contain_text("2 corrected labels and 1 dropped row")
    expect(find(again, "download")).to_be_hidden()
    assert set(find(again, "applied").locator("tbody th").all_inner_texts()) == {kept, undone, dropped}
    find(again, "list-applied").click()
    for name in (undone, dropped):
        again.get_by_role("button", name=f"Undo {name}", exact=True).click()
    with again.expect_download() as saving:
        assert [line[0] for line in download(again, tmp_path, "download-listed")[1:]] == [kept]
    assert saving.value.suggested_filename == "corrections-2.csv"
    expect(find(again, "usage")).to_contain_text("--corrections corrections-2.csv")

    html = evaluate(**animals(), corrections=tmp_path / "corrections.csv").to_html()
    expect(find(tab_beside(page, html, tmp_path / "third.html"), "download")).to_be_hidden()
