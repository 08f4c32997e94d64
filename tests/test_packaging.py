"""The package as users install it: without extras, away from the checkout or inside it."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# -S keeps the editable install's hooks out. Dependencies come from PYTHONPATH, and torch is barred.
WITHOUT_TORCH = """
import sys

class Barred:
    def find_spec(name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Barred)
from evalkit.cli import main
main()
"""


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for folder in ("evalkit", "templates", "trainers"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    built = run(sys.executable, "-m", "build", "--wheel", "--no-isolation", source)
    assert built.returncode == 0, built.stderr
    return next((source / "dist").glob("*.whl"))


@pytest.fixture(scope="module")
def evalkit(wheel, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    shutil.unpack_archive(wheel, site, "zip")
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), sysconfig.get_path("purelib")])}
    return lambda *args, cwd: run(sys.executable, "-S", "-c", WITHOUT_TORCH, *args, cwd=cwd, env=env)


def test_the_wheel_adds_one_name_and_holds_every_file(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {name.split("/")[0] for name in names if "dist-info" not in name} == {"evalkit"}
    sources = (path for folder in ("templates", "trainers") for path in (ROOT / folder).rglob("*.*"))
    wanted = {f"evalkit/{path.relative_to(ROOT).as_posix()}" for path in sources if path.suffix != ".pyc"}
    modules = {path.relative_to(ROOT).as_posix() for path in (ROOT / "evalkit").rglob("*.py")}
    assert wanted | modules | {"evalkit/py.typed"} <= names


def test_the_demo_runs_beside_a_users_own_modules(evalkit, tmp_path):
    for name in ("trainers.py", "templates.py"):
        (tmp_path / name).write_text("raise SystemExit('imported by mistake')")
    done = evalkit("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    assert len(list(tmp_path.glob("runs/*/report/report.html"))) == 1


def test_python_started_in_the_checkout_finds_templates_and_trainers(evalkit, tmp_path):
    done = evalkit("train", "digits", "--epochs", 1, "-o", tmp_path / "run", cwd=ROOT)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "run" / "report" / "report.html").is_file()
