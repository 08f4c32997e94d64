import io
import sys

import pytest

from evalkit import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_terminal_sees_the_stage_and_the_bar_and_then_a_clean_line(monkeypatch):
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    with progress.stage("Reading"):
        assert list(progress.track(range(4), "Scoring", 4)) == [0, 1, 2, 3]
    assert "Reading..." in screen.getvalue() and "Scoring:" in screen.getvalue()
    assert screen.getvalue().split("\r")[-2].isspace()


@pytest.mark.parametrize(("screen", "delay"), [(io.StringIO(), 0), (Terminal(), 60)])
def test_pipes_and_quick_work_show_no_bar(monkeypatch, screen, delay):
    monkeypatch.setattr(progress, "DELAY", delay)
    monkeypatch.setattr(sys, "stderr", screen)
    assert list(progress.track("ab", "Scoring", 2)) == ["a", "b"]
    assert screen.getvalue() == ""
