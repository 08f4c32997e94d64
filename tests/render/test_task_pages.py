"""The pages of multi-label, ordinal, hierarchical and free-text runs, in a browser."""

import numpy as np
import pytest
from browsing import download, find, square

from evalkit import compare, evaluate

NAMES = ["sun", "rain; heavy", "<wind>", "fog"]


def tagged(noise=1.0):
    rng = np.random.default_rng(0)
    target = rng.random((300, 4)) < 0.3
    logits = 3.5 * (target - 0.5) + noise * rng.normal(size=target.shape)
    target[7], logits[7] = [1, 0, 0, 0], [3, -3, 9, -3]  # <wind> is missing
    return {"id": np.arange(300), "target": target, "logits": logits, "classes": NAMES}


def listed(page, tmp_path):
    """The ids of all the rows selected."""
    with page.expect_download() as saving:
        page.locator("#gallery-download").click()
    saving.value.save_as(tmp_path / "rows.csv")
    return sorted(
        int(line.split(",")[0].strip('"')) for line in (tmp_path / "rows.csv").read_text().splitlines()[1:]
    )


def test_selections_of_labels_are_the_rows_in_python(visit, tmp_path):
    found = evaluate(tagged(noise=2))
    page = visit(html=found.to_html())
    labels = find(page, "class-table")
    for link, wanted in (
        (square(page, 0, 3), {"true": "sun", "predicted": "fog"}),
        (square(page, 2, 2), {"true": "<wind>", "predicted": "<wind>"}),
        (labels.locator("th a[data-true='1']"), {"true": NAMES[1]}),
        (labels.locator("td a[data-true='1']:not([data-predicted])"), {"true": NAMES[1], "wrong": True}),
        (labels.locator("td a[data-predicted='3']:not([data-true])"), {"predicted": "fog", "wrong": True}),
    ):
        link.click()
        assert listed(page, tmp_path) == found.rows(**wanted)["id"].tolist()
    assert page.locator("#gallery-title").inner_text() == "Wrongly given fog"
    assert find(page, "label-curve").count() == 4


def test_a_missing_label_is_fixed_in_review(visit, tmp_path):
    page = visit(html=evaluate(tagged()).to_html())
    find(page, "suspects", "example").first.click()
    find(page, "add-label").click()
    for label in ("rain; heavy", "sun"):  # adds the one, and removes the other
        find(page, "relabel").select_option(label=label)
    page.locator("#viewer-close").click()
    assert download(page, tmp_path)[1][:2] == ["7", "rain, heavy; <wind>"]
    corrected = evaluate(tagged(), corrections=tmp_path / "corrections.csv")
    assert corrected.rows()["true"][7] == ["rain; heavy", "<wind>"]
    assert find(visit(html=corrected.to_html()), "corrected").is_visible()


def test_a_comparison_shows_sets_of_labels(visit):
    page = visit(html=compare(tagged(), tagged(noise=2)).to_html())
    shown = page.locator("#gallery-list [data-field=true]").all_text_contents()
    assert {name for text in shown for name in text.split("; ")} <= {
        "sun",
        "rain, heavy",
        "<wind>",
        "fog",
        "(none)",
    }
    assert any("; " in text for text in shown)


@pytest.mark.parametrize("swap", ["", "&swap=1"])
def test_the_matrix_of_a_hierarchy_folds(visit, tmp_path, swap):
    tree = {"animal": {"pet": ["cat", "dog"], "wild": ["fox"]}, "plant": ["oak"]}
    rows = {
        "target": ["cat", "cat", "dog", "fox", "oak", "oak"],
        "predicted": ["dog", "fox", "oak", "fox", "oak", None],
    }
    page = visit(
        fragment="#at=confusions" + swap, html=evaluate(rows, hierarchy=tree, free_text=True).to_html()
    )
    matrix = find(page, "tree")

    def headings():
        return matrix.locator("tbody th a").all_inner_texts()

    assert headings() == ["animal", "plant", "(no answer)"]
    matrix.get_by_title("True animal, predicted animal: 3").click()
    assert listed(page, tmp_path) == [0, 1, 3]
    for parent in ("animal", "pet"):
        matrix.get_by_role("button", name=parent).click()
    matrix.get_by_title("True cat, predicted wild: 1").click()
    page.reload()
    assert (headings(), listed(page, tmp_path)) == (["cat", "dog", "wild", "plant", "(no answer)"], [1])
    assert page.locator("#gallery-title").inner_text() == "True: cat · Predicted: wild"
    matrix.get_by_role("button", name="animal").click()
    assert headings() == ["animal", "plant", "(no answer)"]


def test_far_misses_lead_the_gallery(visit):
    found = evaluate(
        target=[0, 1, 4, 2], predicted=[1, 1, 0, 4], confidence=[0.99, 0.9, 0.4, 0.5], ordinal=True
    )
    page = visit(html=found.to_html())
    ids = page.locator("#gallery-list [data-field=id]")
    assert ids.all_inner_texts() == ["2", "3", "0"]
    page.locator("#gallery-sort").select_option("confident")
    assert ids.all_inner_texts() == ["0", "3", "2"]


def test_an_answer_leads_to_its_rows(visit, tmp_path):
    rows = {"label": ["yes", "no"] * 3, "response": ["Yes.", "NO", "<b>No idea", "no", "<b>No idea", None]}
    page = visit(html=evaluate(rows).to_html())
    find(page, "unanswered").locator("a").first.click()
    assert listed(page, tmp_path) == [2, 4]
    find(page, "gallery", "example").first.click()
    assert "<b>No idea" in page.locator("#viewer-facts").inner_text()


def test_twenty_parents_fit_beside_the_gallery_which_stays_there_as_they_unfold(visit):
    tree = {f"the parent number {i}": [f"class {3 * i + j}" for j in range(3)] for i in range(20)}
    names = np.array([name for children in tree.values() for name in children])
    found = evaluate({"target": np.tile(names, 2), "predicted": [*names, *np.roll(names, 1)]}, hierarchy=tree)
    page = visit(html=found.to_html())
    assert page.locator("#tree .scroll").evaluate("box => box.scrollWidth - box.clientWidth") == 0
    for _ in range(8):
        page.locator("#tree .fold[aria-expanded=false]").first.click()
    matrix = find(page, "tree").bounding_box()
    assert find(page, "gallery").bounding_box()["x"] > matrix["x"] + matrix["width"]
