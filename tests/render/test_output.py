import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from evalkit import InputError
from evalkit.render.output import LOCK, MANIFEST, save_files, save_new


def held(folder):
    return {
        path.name: path.read_text("utf-8") for path in folder.iterdir() if path.name not in (LOCK, MANIFEST)
    }


def test_its_own_files_are_replaced(tmp_path):
    save_files(tmp_path, {"card.md": "one"})
    assert save_files(tmp_path, {"card.md": "猫"}).notes == []
    assert held(tmp_path) == {"card.md": "猫"}


def test_a_file_that_it_did_not_write_is_kept(tmp_path):
    (tmp_path / "errors.csv").write_text("mine")
    (note,) = save_files(tmp_path, {"errors.csv": "ours"}).notes
    assert "errors.new.csv" in note
    assert held(tmp_path) == {"errors.csv": "mine", "errors.new.csv": "ours"}


def test_edits_survive_any_number_of_reports(tmp_path):
    save_files(tmp_path, {"card.md": "one"})
    (tmp_path / "card.md").write_text("edited")
    save_files(tmp_path, {"card.md": "two"})
    save_files(tmp_path, {"card.md": "three"})
    assert held(tmp_path) == {"card.md": "edited", "card.new.md": "three"}
    (tmp_path / "card.new.md").write_text("edited too")
    save_files(tmp_path, {"card.md": "four"})
    assert held(tmp_path) == {"card.md": "edited", "card.new.md": "edited too", "card.new2.md": "four"}


def test_a_full_disk_changes_nothing(tmp_path, monkeypatch):
    save_files(tmp_path, {"a.txt": "old a", "b.txt": "old b"})
    calls = []

    def fsync(descriptor):
        calls.append(descriptor)
        if len(calls) == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(InputError, match=r"No space left.*-o"):
        save_files(tmp_path, {"a.txt": "new a", "b.txt": "new b"})
    assert held(tmp_path) == {"a.txt": "old a", "b.txt": "old b"}


def test_writers_at_once_leave_one_whole_file(tmp_path):
    versions = [str(i) * 100_000 for i in range(8)]
    with ThreadPoolExecutor(8) as threads:
        saved = list(threads.map(lambda text: save_files(tmp_path, {"page.html": text}), versions * 4))
    assert not any(one.notes for one in saved)
    assert held(tmp_path) in [{"page.html": text} for text in versions]


def test_a_form_is_never_written_over(tmp_path):
    save_new(tmp_path / "card.yaml", "first")
    with pytest.raises(InputError, match="already exists"):
        save_new(tmp_path / "card.yaml", "second")
    assert held(tmp_path) == {"card.yaml": "first"}
