"""Each kind of selection in the browser, against `Evaluation.rows`."""

from functools import cache

import numpy as np
import pytest
from browsing import download, find, square
from pages import animals, awkward, regression
from playwright.sync_api import expect

from evalkit import evaluate
from evalkit.analysis import example_table, gallery


@cache
def large():
    random = np.random.default_rng(0)
    target = random.integers(4, size=6000)
    site = random.choice(["north", "south", "east"], 6000)
    is_wrong = random.random(6000) < np.where(site == "east", 0.6, 0.2)
    return evaluate(
        target=target,
        predicted=np.where(is_wrong, (target + random.integers(1, 4, 6000)) % 4, target),
        confidence=random.uniform(0.3, 1, 6000),
        ids=random.permutation(6000) * 1_000_003 - 7,
        classes=["ant", "bee", "Crème", "dog"],
        metadata={"site": site},
        by=["site"],
    )


def listed(page, folder):
    """The ids of the whole selection, from its download."""
    header, *lines = download(page, folder, "download-rows")
    expect(find(page, "count")).to_contain_text(f"of {len(lines):,}")
    return [line[header.index("id")] for line in lines]


def ids_drawn(page):
    return page.locator("#gallery-list [data-field=id]").all_inner_texts()


def test_every_kind_of_selection_has_the_rows_that_python_gives(visit, tmp_path):
    rows = large().rows
    page = visit(html=large().to_html())
    codes = [finding.code for finding in large().results.findings]
    for fragment, expected in {
        "show=wrong": rows(wrong=True),
        "show=all": rows(),
        "show=right": rows(wrong=False),
        "true=1&predicted=3": rows(true="bee", predicted="dog"),
        "true=1&predicted=1": rows(true="bee", predicted="bee"),
        "true=0": rows(true="ant", wrong=True),
        "predicted=3&show=all": rows(predicted="dog"),
        "set=slice-0": rows(slice=0, wrong=True),
        "set=slice-0&true=3&show=all": rows(slice=0, true="dog"),
        "set=level-0-1&show=all": rows().query("site == 'north'"),
        f"set=finding-{codes.index('weak-slice')}&show=all": rows(finding="weak-slice"),
        "set=slice-0,level-0-0&q=CREME": rows(slice=0, wrong=True).query(
            "'Crème' in true or 'Crème' in predicted"
        ),
    }.items():
        page.goto(f"{page.url.partition('#')[0]}#{fragment}")
        assert sorted(listed(page, tmp_path)) == sorted(map(str, expected["id"])) != [], fragment
        expect(find(page, "count")).to_be_in_viewport()


def test_filters_combine_and_each_can_be_removed(visit):
    page = visit(html=large().to_html())
    page.locator("[data-test=slice-table] tbody th a").first.click()
    find(page, "filter").click()
    find(page, "filter-true").focus()
    find(page, "filter-true").select_option("1")
    mistakes = large().rows(slice=0, true="bee", wrong=True)
    expect(find(page, "count")).to_have_text(f"Showing 24 of {len(mistakes)}")
    taken = mistakes["predicted"].value_counts().head(3)
    assert find(page, "tally").locator("button").all_inner_texts() == [f"{k} {n}" for k, n in taken.items()]
    page.reload()
    find(page, "chips").get_by_role("button", name="site = east").click()
    expect(find(page, "selection")).to_have_text("bee → any other class")
    page.go_back()
    expect(find(page, "count")).to_have_text(f"Showing 24 of {len(mistakes)}")


def test_any_place_can_be_reached_with_few_rows_drawn_and_survives_a_reload(visit):
    page = visit(html=large().to_html())
    worst = list(map(str, large().rows(wrong=True).sort_values("confidence", ascending=False)["id"]))
    for _ in range(6):
        find(page, "more").click()
    expect(page.locator(":focus")).to_have_text(worst[264])
    page.reload()
    assert ids_drawn(page) == worst[72:312]
    find(page, "earlier").click()
    assert ids_drawn(page) == worst[24:264]
    find(page, "place").fill("99999")
    find(page, "place").press("Enter")
    expect(page.locator(":focus")).to_have_text(worst[-1])


def test_back_closes_the_viewer_and_a_link_has_its_own_address(visit):
    page = visit("animals")
    assert square(page, 0, 1).get_attribute("href") == "#true=0&predicted=1"
    square(page, 0, 1).click()
    find(page, "gallery", "example").nth(2).click()
    title = find(page, "viewer").locator("h2").inner_text()
    page.reload()
    expect(find(page, "viewer").locator("h2")).to_have_text(title)
    page.go_back()
    expect(find(page, "viewer")).to_be_hidden()
    expect(find(page, "selection")).to_have_text("ant → bee")
    find(page, "gallery", "example").first.click()
    page.keyboard.press("Escape")
    page.go_back()
    expect(find(page, "selection")).to_have_text("All mistakes")


def test_a_long_text_is_found_by_its_end_and_those_left_out_are_counted(visit, monkeypatch):
    monkeypatch.setattr(example_table, "TEXT_BYTES", 7000)
    texts = [f"{'filler words ' * 160}Straße au CAFÉ {i}." for i in range(5)]
    page = visit(html=evaluate(target=[0, 1, 0, 1, 0], predicted=[1, 0, 1, 0, 1], text=texts).to_html())
    find(page, "search").fill("strasse au cafe")
    expect(find(page, "count")).to_have_text("Showing 3 of 3 found")
    expect(find(page, "held")).to_have_text("2 texts did not fit on this page and could not be searched.")
    assert page.locator("#gallery-list mark").all_inner_texts() == ["Straße au CAFÉ"] * 3
    find(page, "gallery", "example").first.click()
    expect(page.locator(".passage")).to_have_text(texts[0])
    expect(page.locator(".passage mark")).to_be_in_viewport()


def test_past_the_limit_mistakes_come_first_and_the_page_says_so(visit, monkeypatch):
    monkeypatch.setattr(gallery, "MOST_ROWS", 1500)
    page = visit(html=evaluate(target=[0] * 3000 + [1] * 1200, predicted=[0] * 4200).to_html())
    expect(find(page, "count")).to_have_text("Showing 24 of 1,200")
    expect(find(page, "held")).to_contain_text("of the 4,200 rows, all mistakes first")


def test_a_row_without_its_picture_says_so(visit, monkeypatch):
    monkeypatch.setattr(gallery, "SMALL_RUN", 0)
    page = visit(html=evaluate(**animals()).to_html(), fragment="#true=2&predicted=2")
    expect(page.locator("#gallery-list [data-absent='not on this page']")).to_have_count(20)


def test_the_download_keeps_text_as_text(visit, tmp_path):
    header, *lines = download(visit("awkward", "#true=5"), tmp_path, "download-rows")
    rows = evaluate(**awkward()).rows(true="=1+1", wrong=True).sort_values("confidence", ascending=False)
    assert header[:5] == ["id", "true", "predicted", "confidence", "text"]
    assert [[*line[:3], line[4]] for line in lines] == [
        [f"'{row.id}", "'=1+1", "[bold]", row.text] for row in rows.itertuples()
    ]
    assert [float(line[3]) for line in lines] == pytest.approx(list(rows["confidence"]), rel=1e-6)


def test_a_band_opens_as_many_rows_as_it_counts(visit):
    page = visit("regression", "#set=band-2")
    band = evaluate(**regression()).results.regression.bands[2]
    expect(find(page, "count")).to_have_text(f"Showing {band.n} of {band.n}")


@pytest.mark.parametrize(
    "given",
    [
        {
            "target": [2001.25, 1e-9, 3e13, -0.5, 0.99996, 428_639.5, 12.5, 0, 1.00005],
            "predicted": [2001.37, 0, 1e13, -0.50001, 7, 428_000.25, 0.125, -1e-7, 1234.5],
            "task": "regression",
        },
        {
            "target": [0] * 7,
            "predicted": [1] * 7,
            "confidence": [1, 1 - 1e-8, 0.9996, 0.5, 0.0625, 1e-5, 0],
        },
    ],
)
def test_scripts_write_figures_as_python_does(visit, given):
    html = evaluate(**given).to_html()
    with_scripts, without = (visit(html=html, java_script_enabled=on) for on in (True, False))
    fields = "#gallery-list [data-field]"
    assert with_scripts.locator(fields).all_inner_texts() == without.locator(fields).all_inner_texts()
