"""One folder's outputs agree with each other, and keep what the user did to them."""

import json
import os
import re
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evalkit import evaluate
from evalkit.render.output import OPTIONS, save_files


def scored(path, seed=0, n=80):
    rng = np.random.default_rng(seed)
    columns = {"target": rng.integers(0, 2, n), "score": rng.random(n), "site": rng.choice(["x", "y"], n)}
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


def contents(folder):
    return {path.name: path.read_text("utf-8") for path in folder.glob("[!.]*")}


def figures(card):
    """The text of each figure that a card links to."""
    names = re.findall(r"\]\((.+\.svg)\)", card.read_text("utf-8"))
    assert names
    return [card.with_name(name).read_text("utf-8") for name in names]


def edit(path):
    path.write_bytes(path.read_bytes() + b"\n<!-- mine -->")


@pytest.fixture
def out(cli, tmp_path):
    """The report folder of week.csv, which has new predictions since."""
    cli("report", scored(tmp_path / "week.csv"))
    scored(tmp_path / "week.csv", seed=1)
    return tmp_path / "week-report"


def fresh_figures(cli, tmp_path):
    cli("card", tmp_path / "week.csv", "-o", tmp_path / "fresh")
    return figures(tmp_path / "fresh" / "model_card.md")


def test_each_edited_card_keeps_its_own_figures(cli, out, tmp_path):
    wanted = {}
    for seed, name in enumerate(["model_card.md", "model_card.new.md"], 2):
        wanted[name] = figures(out / name)
        edit(out / name)
        assert "Kept model_card.md" in cli("report", scored(tmp_path / "week.csv", seed))[2]
    wanted["model_card.new2.md"] = fresh_figures(cli, tmp_path)
    assert {name: figures(out / name) for name in wanted} == wanted


def test_a_new_card_does_not_show_an_edited_figure(cli, out, tmp_path):
    edit(out / "reliability.svg")
    cli("report", tmp_path / "week.csv")
    assert figures(out / "model_card.md") == fresh_figures(cli, tmp_path)
    assert "mine" in contents(out)["reliability.svg"]


def test_outdated_outputs_go_and_the_users_copies_stay(cli, out, tmp_path):
    edit(out / "model_card.md")
    cli("report", tmp_path / "week.csv", "--by", "site")
    (out / "model_card.md").unlink()
    (out / "for_slides.svg").write_bytes((out / "reliability.svg").read_bytes())
    labels_only = evaluate(target=list("aab"), predicted=list("abb"))
    labels_only.save(out)
    assert contents(out).keys() == {*labels_only.files(), "for_slides.svg"}
    assert not (out / OPTIONS).exists()


@pytest.mark.parametrize("flags", [["--threshold", "0.2", "--by", "site"], ["--bins", "4", "--no-images"]])
def test_a_card_follows_the_options_of_the_report_beside_it(cli, out, tmp_path, flags):
    cli("report", tmp_path / "week.csv", *flags)
    before = contents(out)
    code, _, err = cli("card", tmp_path / "week.csv")
    assert (code, contents(out)) == (0, before)
    assert " ".join(flags[:2]) in err


@pytest.mark.parametrize(("seed", "flags"), [(1, []), (0, ["--threshold", "0.9"])])
def test_a_card_that_would_disagree_with_the_report_is_refused(cli, out, tmp_path, seed, flags):
    before = contents(out)
    file = scored(tmp_path / "week.csv", seed)
    code, _, err = cli("card", file, *flags)
    assert (code, contents(out)) == (2, before)
    assert "evalkit report" in err
    assert cli("report", file, *flags)[0] == cli("card", file, *flags)[0] == 0


def test_a_card_takes_no_path_from_its_folder(cli, tmp_path):
    (tmp_path / OPTIONS).write_text(json.dumps({"templates": "elsewhere", "bins": 3}))
    code, _, err = cli("card", scored(tmp_path / "week.csv"), "-o", tmp_path)
    assert code == 0 and "Using --bins 3, as" in err


def test_a_second_save_waits_until_the_first_is_whole(tmp_path, monkeypatch):
    halfway, second_done = threading.Event(), threading.Event()
    replace = Path.replace

    def pause_once(scratch, path):
        replace(scratch, path)
        if not halfway.is_set():
            halfway.set()
            second_done.wait(0.5)

    monkeypatch.setattr(Path, "replace", pause_once)
    with ThreadPoolExecutor(1) as thread:
        first = thread.submit(save_files, tmp_path, {"a.txt": "first a", "b.txt": "first b"})
        assert halfway.wait(10)
        save_files(tmp_path, {"a.txt": "second a", "b.txt": "second b"})
        second_done.set()
    assert first.result().notes == []
    assert contents(tmp_path) == {"a.txt": "second a", "b.txt": "second b"}


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
@pytest.mark.parametrize("mode", [0o600, 0o440, 0o664])
def test_outputs_keep_their_permissions(cli, out, tmp_path, mode):
    edit(out / "model_card.md")
    for name in ("report.html", "model_card.md"):
        (out / name).chmod(mode)
    assert cli("report", tmp_path / "week.csv")[0] == 0
    assert {stat.S_IMODE((out / name).stat().st_mode) for name in ("report.html", "model_card.new.md")} == {
        mode
    }
