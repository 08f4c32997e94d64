import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from browsing import download, find, square
from paired_runs import changed, noisy_logits, run_of

import evalkit
from evalkit.analysis.settings import Settings
from evalkit.comparison.entrants import Entrant
from evalkit.comparison.runs import compare_runs
from evalkit.render.comparison import comparison_dict, comparison_text
from evalkit.render.comparison_page import render_comparison
from evalkit.runs.images import pictures

NAMES = ["</script><b>", "R&D", "猫"]


def pictured_runs():
    target, *logits = noisy_logits(300, 3, [1, 2.5])
    shown = {
        "pictures": pictures.from_array(np.random.default_rng(0).integers(256, size=(300, 4, 5), dtype="u1"))
    }
    return [
        run_of(
            target,
            logits=scores,
            classes=NAMES,
            name=name,
            rows=rows,
            about={"settings": {"<rate>": epochs}},
            history={"epoch": np.arange(epochs) + 1.0, "val_loss": np.linspace(1, 0.5, epochs)},
        )
        for scores, name, rows, epochs in zip(
            logits, ["<i>old", "new & 'x'"], [None, shown], [3, 5], strict=True
        )
    ]


def compare(base, *new, **settings):
    return compare_runs(Entrant.of(base), list(map(Entrant.of, new)), Settings(**settings))


def test_json_is_strict_and_has_the_promised_keys():
    data = json.loads(json.dumps(comparison_dict(compare(*changed(30, 5, classes="abc"))), allow_nan=False))
    (found,) = data["comparisons"]
    assert (found["n"], found["fixed"], found["broken"], found["outcome"]) == (205, 30, 5, "better")
    assert found["accuracy_change"]["low"] < found["accuracy_change"]["value"] == pytest.approx(25 / 205)
    assert 2 * found["p_value"] == found["p_adjusted"] == found["tests"]["accuracy"] < 1e-4
    assert [(entry["name"], entry["outcome"]) for entry in found["per_class"]] == [
        ("a", "better"),
        ("b", "unclear"),
    ]
    assert found["changed_pairs"] == [{"true": "a", "predicted": "b", "base": 50, "new": 25}]


def test_text_has_the_verdict_and_the_classes_that_changed_without_control_codes():
    text = comparison_text(compare(*changed(5, 30, classes=["[bold]\x1b[2J", "b"], name="x\x1b")))
    assert "is worse than base" in text and "5 fixed and 30 broken" in text and "-12.20 points" in text
    assert "[bold]" in text and "\x1b" not in text


def test_no_images_leaves_pictures_out_and_the_bytes_repeat():
    runs = pictured_runs()
    assert render_comparison(compare(*runs)) == render_comparison(compare(*runs))
    assert "data:image" in render_comparison(compare(*runs))
    assert "data:image" not in render_comparison(compare(*runs, images=False))


def test_many_classes_get_pairs_in_place_of_the_matrix_and_the_cap_is_stated():
    target = np.arange(2500)
    classes = [f"c{i}" for i in target]
    page = render_comparison(
        compare(*(run_of(target, said, classes=classes) for said in (target, target[::-1])))
    )
    assert 'data-test="matrix"' not in page and 'data-test="pairs"' in page
    assert "2,000 most changed of 2,500" in page and "Showing 24 of 2,500" in page


def test_regression():
    target = np.arange(40.0)
    results = compare(*(run_of(target, target * factor, classes=()) for factor in (1.2, 1.1)))
    assert comparison_dict(results)["comparisons"][0]["mse_change"]["high"] < 0
    page = render_comparison(results)
    assert "Where it got better" in page and 'id="classes"' not in page and "is better than" in page


def test_a_template_can_be_overridden(tmp_path):
    (tmp_path / "compare").mkdir()
    (tmp_path / "compare" / "settings.html").write_text("Ours: {{ results.base.name }}")
    assert "Ours: &lt;i&gt;old" in render_comparison(compare(*pictured_runs()), tmp_path)


def test_in_a_browser(browser, tmp_path):
    base, new = pictured_runs()
    results = compare(base, new, replace(base, name="again", history={}))
    one = results.comparisons[0]
    file = tmp_path / "comparison.html"
    file.write_text(render_comparison(results), encoding="utf-8")
    page, trouble = browser.new_page(viewport={"width": 390, "height": 800}), []
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on(
        "request", lambda request: request.url.startswith(("data:", "file:")) or trouble.append(request.url)
    )
    page.goto(file.as_uri())

    assert page.locator("[data-test=sentence]").all_inner_texts() == [c.verdict for c in results.comparisons]
    assert page.locator("[data-test=ruling] h2").all_inner_texts() == ["Better", "No clear difference"]
    assert page.locator("[data-test=fixed-count] .value").first.inner_text() == str(one.fixed)
    assert page.locator("#settings tbody tr > *").all_inner_texts() == ["<rate>", "3", "5", "3"]
    assert page.locator("#training .legend span").all_inner_texts() == ["<i>old", "new & 'x'"]
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    table = page.locator("[data-test=class-table]").first
    table.get_by_role("button", name="Fixed").click()
    by_fixed = sorted(one.classes, key=lambda entry: (entry.fixed, entry.fixed - entry.broken))
    assert table.locator("tbody th").all_inner_texts() == [NAMES[entry.position] for entry in by_fixed]
    diagonal = [f"#confusions [data-test=matrix] tbody tr:nth-child({i + 1}) td >> nth={i}" for i in range(3)]
    gains = [f"+{entry.fixed - entry.broken}" for entry in one.classes]
    assert [page.locator(square).inner_text() for square in diagonal] == gains

    page.locator("#fixed [data-test=example]").first.click()
    viewer, row = page.locator("[data-test=viewer]"), one.fixed_rows[0]
    assert viewer.locator("img").get_attribute("src") == row.picture
    assert f"Base predicted\n{NAMES[row.base]}" in viewer.inner_text()
    page.keyboard.press("Escape")

    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        violations = Axe().run(page).response["violations"]
        assert [found["id"] for found in violations] == []
    assert trouble == []
    page.close()


def test_each_count_opens_its_rows_and_the_file_has_them_all(visit, tmp_path):
    target, base, new = np.random.default_rng(0).integers(3, size=(3, 900))
    ids = np.array([f"row-{i}" for i in range(900)])
    runs = [{"id": ids, "target": target, "predicted": predicted} for predicted in (base, new)]
    runs[1] = {name: values[::-1] for name, values in runs[1].items()}
    files = evalkit.compare(*runs).files()
    broken, fixed = (base == target) & (new != target), (base != target) & (new == target)
    lines = list(csv.DictReader(io.StringIO(files["changes.csv"])))
    assert {line["id"]: (line["change"], int(line["base"]), int(line["new"])) for line in lines} == {
        ids[i]: ("broken" if broken[i] else "fixed" if fixed[i] else "other", base[i], new[i])
        for i in np.flatnonzero(base != new)
    }
    assert lines[0]["change"] == "broken"

    page = visit(html=files["comparison.html"])
    for link, expected in [
        (find(page, "fixed-count").locator("a"), fixed),
        (page.locator("#classes a[data-true='2'][data-show=broken]"), broken & (target == 2)),
        (page.locator("#classes th a[data-true='1']"), (target == 1) & (base != new)),
        (square(page, 0, 2), (target == 0) & ((base == 2) != (new == 2))),
    ]:
        link.click()
        assert {line[0] for line in download(page, tmp_path, "download-rows")[1:]} == set(ids[expected])
