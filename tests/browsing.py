"""Steps that the browser tests share."""

import csv
import io

from pages import number_in


def find(page, *names):
    return page.locator(" ".join(f"[data-test={name}]" for name in names))


def square(page, true, predicted):
    return page.locator(f".matrix a[data-true='{true}'][data-predicted='{predicted}']")


def rows_shown(page, selector="#gallery-list img"):
    """The rows whose pictures are on show, read from their pixels."""
    return list(map(number_in, page.locator(selector).evaluate_all("all => all.map(image => image.src)")))


def download(page, folder, button="download"):
    """The lines of the CSV that a button gives, which is saved as corrections.csv."""
    with page.expect_download() as saving:
        find(page, button).click()
    saving.value.save_as(folder / "corrections.csv")
    return list(csv.reader(io.StringIO((folder / "corrections.csv").read_bytes().decode("utf-8-sig"))))


def mark(page, *places):
    """Accept the prediction for the examples at these places in the gallery, and give their ids."""
    ids = []
    for place in places:
        find(page, "gallery", "example").nth(place).click()
        ids.append(page.locator("#viewer [data-field=id]").inner_text())
        find(page, "accept").click()
        page.locator("#viewer-close").click()
    return ids


def tab_beside(page, html, file):
    """Another page in the same browser, and so with the same storage."""
    file.write_text(html, encoding="utf-8")
    tab = page.context.new_page()
    tab.goto(file.as_uri())
    return tab
