"""The three recipes of docs/architecture.md: a new metric, analysis or task is a value and a line in a list."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from pages import Page

from evalkit import check, compare, evaluate, templates
from evalkit.analysis.base import Analysis, Finding, Section
from evalkit.metrics.metric import Metric
from evalkit.tasks import TASKS
from evalkit.tasks.classification import CLASSIFICATION

TARGET = np.random.default_rng(0).integers(5, size=400)
NEAR = {"target": TARGET, "predicted": np.where(np.arange(400) % 4, TARGET, abs(TARGET - 1))}
FAR = {"target": TARGET, "predicted": np.where(np.arange(400) % 4, TARGET, (TARGET + 2) % 5)}


def is_far(rows):
    return np.abs(rows.predicted - rows.target) > 1


FAR_MISSES = Metric(
    "far_misses",
    "Far misses",
    "The share of rows that are more than one class off.",
    better="lower",
    compute=lambda rows: rows.sampling.proportion(is_far(rows)),
    paired=lambda pair: pair.change(is_far),
)


@dataclass(frozen=True)
class Overshoots:
    count: int


def overshoot_findings(found, context):
    rows = np.flatnonzero(context.rows.predicted > context.rows.target)
    yield Finding("overshoots", f"{found.count} rows are graded too high.", "overshoots", rows=rows)


OVERSHOOTS = Analysis(
    "overshoots",
    lambda context: Overshoots(int(np.sum(context.rows.predicted > context.rows.target))),
    section=Section("overshoots", "Overshoots"),
    findings=overshoot_findings,
)


def test_a_new_metric_reaches_every_output(monkeypatch):
    monkeypatch.setitem(
        TASKS, "classification", replace(CLASSIFICATION, metrics=(*CLASSIFICATION.metrics, FAR_MISSES))
    )
    evaluation = evaluate(FAR)
    assert evaluation.summary()["far_misses"] == 0.25
    assert all(
        "Far misses" in text
        for text in (str(evaluation), evaluation.to_html(), evaluation.files()["model_card.md"])
    )
    assert compare(FAR, NEAR).to_dict()["comparisons"][0]["metrics"]["far_misses"]["outcome"] == "better"
    assert not check(FAR, maximum={"far_misses": 0.1})


def test_a_new_analysis_reaches_every_output(monkeypatch, tmp_path):
    monkeypatch.setitem(
        TASKS, "classification", replace(CLASSIFICATION, analyses=(*CLASSIFICATION.analyses, OVERSHOOTS))
    )
    (tmp_path / "report").mkdir()
    (tmp_path / "report" / "overshoots.html").write_text("<p>{{ results.overshoots.count }} too high</p>")
    monkeypatch.setattr(templates, "__path__", [*templates.__path__, tmp_path])
    evaluation, count = evaluate(NEAR), np.sum(NEAR["predicted"] > TARGET)
    files = evaluation.files()
    assert evaluation.to_dict()["overshoots"] == {"count": count}
    assert Page(files["report.html"])["overshoots"] == f"{count} too high"
    assert len(evaluation.rows(finding="overshoots")) == files["errors.csv"].count("overshoots") == count
    assert "graded too high" in files["model_card.md"]


def test_a_new_task_reaches_every_output(monkeypatch):
    graded = replace(
        CLASSIFICATION,
        name="graded",
        metrics=(*CLASSIFICATION.metrics, FAR_MISSES),
        tested=FAR_MISSES,
        wording=replace(CLASSIFICATION.wording, description="grading into {classes}"),
    )
    monkeypatch.setitem(TASKS, "graded", graded)
    files = evaluate(FAR, task="graded").files()
    assert '"task": "graded"' in files["metrics.json"] and "grading into 5 classes" in files["model_card.md"]
    assert "is better than" in compare(FAR, NEAR, task="graded").to_html()
    assert (check(FAR, against=NEAR).passed, check(FAR, against=NEAR, task="graded").passed) == (True, False)


def test_a_metric_must_say_which_way_is_better():
    with pytest.raises(TypeError, match="better"):
        Metric("name", "Title", "Meaning.", compute=len)
