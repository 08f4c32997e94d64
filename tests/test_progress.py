import io
import sys
import time

import pytest

from evalkit import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def wait_for(text, screen):
    deadline = time.monotonic() + 30
    while text not in screen.getvalue():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_terminal_sees_the_innermost_stage_and_then_a_clean_line(monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    with progress.stage("Reading"):
        wait_for("Reading...", screen)
        for i in progress.track(range(4), "Scoring", 4):
            if i == 2:
                wait_for("Scoring [############            ] 50%", screen)
    assert screen.getvalue().split("\r")[-2].isspace()


@pytest.mark.parametrize(("screen", "patience"), [(io.StringIO(), 0), (Terminal(), 60)])
def test_pipes_and_quick_work_show_nothing(monkeypatch, screen, patience):
    monkeypatch.setattr(progress, "PATIENCE", patience)
    monkeypatch.setattr(sys, "stderr", screen)
    assert list(progress.track("ab", "Scoring", 2)) == ["a", "b"]
    assert screen.getvalue() == ""
