import pytest
from pages import html_of


@pytest.fixture
def visit(browser, tmp_path):
    """Opens one of the sample runs by name, or else the page given as `html`.

    The test fails on a console error or a request.
    """
    contexts, faults = [], []

    def open_page(name="page", fragment="", html=None, **options):
        file = tmp_path / f"{name}.html"
        file.write_text(html or html_of(name), encoding="utf-8")
        contexts.append(browser.new_context(**{"viewport": {"width": 1280, "height": 800}} | options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: r.url.startswith((file.as_uri(), "blob:")) or faults.append(r.url))
        page.goto(file.as_uri() + fragment)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []
