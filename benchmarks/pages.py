"""The report in Chromium: its size, the time until it answers, and later clicks. Usage: pages.py PUBLISHED DATA"""

import shutil
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import print_table, scratch
from playwright.sync_api import Browser, sync_playwright

import evalkit
from evalkit.documents import Evaluation

OPENINGS = 5
ROWS = 200_000
# From the click until the frame that shows its result has been drawn, in milliseconds.
CLICK = """async (selector) => {
  const targets = [...document.querySelectorAll(selector)].filter((one) => !one.closest("[hidden]"));
  if (!targets.length) return null;
  const start = performance.now();
  targets[targets.length >> 1].click();
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return { took: performance.now() - start, since_opening: performance.now() };
}"""
FIRST = "[data-test=pairs] a, [data-test=bands] a"
LATER = {
    "a class": "#class-table th a",
    "a pair or band": FIRST,
    "a slice": "[data-test=slice-table] th a",
    "Clear": "#gallery-clear",
    "Show more": "#gallery-more",
    "All": "[data-test=show-all]",
    "Filter": "#gallery-filter",
    "an example": "#gallery-list button",
    "the next example": "[data-step='1']",
    "a mark": "#review-accept",
    "Close": "#viewer-close",
    "a heading that sorts": "#class-table thead button",
    "Swap axes": "[data-swap]",
    "the theme": "#theme",
}


def large(task: str) -> Evaluation:
    random = np.random.default_rng(0)
    site = random.choice([f"site {i}" for i in range(12)], ROWS)
    noise = np.where(site == "site 3", 2.0, 1.0)
    given = {"ids": random.permutation(ROWS) * 37 + 10**9, "metadata": {"site": site}, "by": ["site"]}
    if task == "regression":
        target = random.lognormal(size=ROWS)
        return evalkit.evaluate(target=target, predicted=target + random.normal(0, noise), task=task, **given)
    target = random.integers(10, size=ROWS)
    logits = 3 * np.eye(10)[target] + random.normal(0, noise[:, None], (ROWS, 10))
    return evalkit.evaluate(target=target, logits=logits, **given)


def measure(browser: Browser, file: Path) -> tuple[float, dict[str, float]]:
    """Medians, in milliseconds: from opening the file to the first click's answer, and each later click."""
    firsts, later = [], {}
    for _ in range(OPENINGS):
        with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
            page = context.new_page()
            page.goto(file.as_uri())
            firsts.append(page.evaluate(CLICK, FIRST)["since_opening"])
            for name, selector in LATER.items():
                if name == "a heading that sorts":  # as a reader would, who has the table in view
                    page.evaluate("document.querySelector('#classes')?.scrollIntoView()")
                page.wait_for_timeout(100)
                if click := page.evaluate(CLICK, selector):
                    later.setdefault(name, []).append(click["took"])
    return statistics.median(firsts), {name: statistics.median(times) for name, times in later.items()}


def rows(browser: Browser, published: Path, data: Path) -> Iterator[list[str]]:
    imagenet = published / "imagenet_senet154.csv"
    works = {
        "ImageNet, 50,000 x 1,000": (
            lambda: evalkit.evaluate(imagenet, classes=published / "imagenet_classes.txt"),
            "2 MB, 1 s, 100 ms",
        ),
        "200,000 x 10": (lambda: large("classification"), "8 MB, 2 s"),
        "200,000, regression": (lambda: large("regression"), "8 MB, 2 s"),
        "CIFAR-10 with pictures": (lambda: evalkit.evaluate(data / "runs" / "cifar10-augmented"), "1.82 MB"),
    }
    for work, (evaluate, target) in works.items():
        with scratch() as folder:
            file = Path(folder) / "report.html"
            file.write_text(evaluate().to_html(), encoding="utf-8")
            size, (first, later) = file.stat().st_size, measure(browser, file)
        slowest = sorted(later, key=later.__getitem__, reverse=True)[:3]
        yield [
            work,
            f"{size / 1e6:.2f} MB",
            f"{first / 1000:.2f} s",
            f"{statistics.median(later.values()):.0f} ms",
            ", ".join(f"{later[name]:.0f} ms ({name})" for name in slowest),
            target,
        ]


if __name__ == "__main__":
    with sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        chromium = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        headings = ["Page", "Size", "Opening to first answer", "A later click", "The slowest", "Target"]
        print_table(headings, rows(chromium, Path(sys.argv[1]), Path(sys.argv[2])))
