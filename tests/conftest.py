"""Fixtures for real data and the browser, and the rule that CI skips nothing but GPU tests."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

SHARED = Path(__file__).parents[2] / "shared"
A_DAY = 24 * 3600  # seconds

os.environ["DO_NOT_TRACK"] = "1"
# Tests run side by side, and pools of threads that spin while waiting for a busy core are many times slower.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Mirrors of the Hugging Face Hub may ask for a timeout of decades, which overflows epoll in the Hub's client.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", "0")) > A_DAY:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(A_DAY)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"only GPU tests may skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def published():
    """The folder of predictions that others published."""
    if not SHARED.is_dir():
        pytest.skip("needs the real data in ../shared")
    return SHARED / "data" / "published"


@pytest.fixture(scope="session")
def data_dir(published):
    """The unpacked data sets, with the sample runs under runs/. Read-only: write to tmp_path."""
    folder = Path(os.environ.get("EVALKIT_TEST_DATA", Path.home() / ".cache" / "evalkit"))
    if not (folder / "runs" / "noisy-mnist").is_dir():
        subprocess.run([sys.executable, published.parent / "unpack.py", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def browser():
    """The system's Chromium, driven by Playwright."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("needs Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-quic"]
        )
        yield chromium
        chromium.close()


@pytest.fixture
def cli(capfd):
    """Run the command line in this process: ``cli("metrics", path)`` gives (exit code, stdout, stderr)."""
    from evalkit.cli import main

    def run(*args):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(arg) for arg in args])
        sys.stdout.flush()
        out, err = capfd.readouterr()
        assert "Error: unexpected" not in err  # a crash has the exit code of a refusal
        return stop.value.code, out, err

    return run
