"""The docs' Python examples run, and their links lead somewhere."""

import doctest
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import evalkit

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("reports/README.md")])
EXAMPLE = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
EXAMPLES = {
    page.name: code for page in PAGES if (code := "\n".join(EXAMPLE.findall(page.read_text("utf-8"))))
}
PRELUDE = """import warnings
warnings.filterwarnings("ignore", module="lightning")  # its tips on loggers and workers
warnings.filterwarnings("ignore", "type .* has multiple Py_tp_repr")  # a compiled library under transformers
"""
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted(ROOT.glob("evalkit/**/*.py"))
    if ">>> " in path.read_text()
]


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, tmp_path):
    for library in ("torch", "lightning", "transformers"):
        if library in EXAMPLES[page]:
            pytest.importorskip(library)
    (tmp_path / "example.py").write_text(PRELUDE + EXAMPLES[page], "utf-8")
    done = subprocess.run(
        [sys.executable, "-W", "error", "example.py"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_examples_in_docstrings_give_what_they_say(module):
    outcome = doctest.testmod(import_module(module), extraglobs={"evaluate": evalkit.evaluate, "np": np})
    assert outcome.attempted and not outcome.failed
