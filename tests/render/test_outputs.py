"""What must hold for every output of a run at once: privacy, honest wording and readable figures."""

import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from pages import Page, altered, results_of

from evalkit import compare, evaluate
from evalkit.analysis.leaks import Leaks
from evalkit.errors import InputError
from evalkit.formatting import stretch
from evalkit.render.page import render_page

LABELS = {"target": [0, 1, 1, 0], "predicted": [0, 1, 0, 0]}


def folder(path, about=None, history=None):
    pd.DataFrame(LABELS).to_csv(path / "predictions.csv", index=False)
    (path / "run.json").write_text(json.dumps(about or {}))
    if history:
        (path / "history.csv").write_text(history)
    return path


def test_run_json_gives_away_no_path_address_or_secret(tmp_path):
    about = {"name": "/home/someone/runs/a", "settings": {"db": "sql://someone:x@h/a", "to": "someone@a.org"}}
    run = folder(tmp_path, about)
    for document in (evaluate(run), compare(run, LABELS)):
        assert not any("someone" in text for text in (repr(document), *document.files().values()))


def test_only_a_weak_patient_is_named_and_never_on_the_card():
    rng = np.random.default_rng(0)
    target, patient = rng.integers(0, 2, 2000), rng.integers(0, 40, 2000)
    wrong = rng.random(2000) < np.where(patient == 7, 0.8, 0.1)
    metadata = {"code": [f"PAT{i}" for i in patient], "camera": rng.choice(["day", "night"], 2000)}
    evaluation = evaluate(target=target, predicted=target ^ wrong, metadata=metadata)
    files = evaluation.files()
    assert evaluation.results.gallery.columns == ("camera",)
    assert set(re.findall(r"PAT\d+", files["report.html"])) == {"PAT7"}
    assert "PAT" not in files["model_card.md"] and "weaker for some values of code" in files["model_card.md"]


def test_odd_facts_read_as_words(tmp_path):
    about = {"model": {"depth": 3}, "settings": {"clip": float("nan"), "steps": [None], "note": "x" * 5000}}
    card = evaluate(folder(tmp_path, about)).card_files()["model_card.md"]
    assert "**Model:** depth 3" in card and "clip n/a; steps n/a" in card and "x" * 501 not in card


def test_the_card_draws_the_loss_even_if_it_diverged(tmp_path):
    history = "epoch,train_loss,val_loss\n1,2,2\n2,1e30,1\n3,1.7e308,-1.7e308\n"
    files = evaluate(folder(tmp_path, {"kept_epoch": 1}, history)).files()
    assert "(training_loss.svg)" in files["model_card.md"]
    texts = set(ElementTree.fromstring(files["training_loss.svg"]).itertext())
    assert texts >= {"Loss", "train", "val", "kept: 1", "1e+30"}


def test_values_far_from_zero_keep_the_digits_that_differ():
    assert stretch(37.77121, 37.77484) == "37.7712 to 37.7748"
    assert stretch(2.5, 2.5) == "2.500"
    html = evaluate(target=[2001.25, 2001.5], predicted=[2001.37, 2001.5], task="regression").to_html()
    assert "0 2,001.25 2,001.37" in Page(html)["example"]


def test_samples_and_unreadable_pictures_are_owned_up_to():
    results = results_of("animals")
    leaks = Leaks(("test", "val"), (), 0, (), (), unreadable=3)
    page = Page(render_page(altered(results, leaks=leaks, suspects=replace(results.suspects, sample=50_000))))
    assert "No row here is in val." in page["checked"] and "3 rows had no readable picture" in page["checked"]
    assert "a sample of 50,000" in page["suspects-sample"]


def test_a_binary_run_leads_with_its_positive_class_and_threshold():
    table = {"target": ["defect", "ok", "ok", "ok"], "score": [0.8, 0.4, 0.3, 0.1]}
    files = evaluate(table, positive="defect", threshold=0.3).files()
    said = Page(files["report.html"])["positive"]
    assert re.search(r"defect.* 0\.3 ?\. Of the rows given that answer, 50\.0% belong", said)
    assert "“defect” when its probability for that class is above 0.3." in files["model_card.md"]


@pytest.mark.parametrize("name", ["card/ethics.md", "report/header.html", "charts/matrix_file.svg"])
@pytest.mark.parametrize("fault", ["{{ nope }}", "{% if %}", "{{ 1 / 0 }}"])
def test_a_fault_in_a_user_s_template_names_its_line(tmp_path, name, fault):
    (tmp_path / name).parent.mkdir()
    (tmp_path / name).write_text(f"Fine\n{fault}\n")
    with pytest.raises(InputError, match=f"{(tmp_path / name).name}, line 2"):
        evaluate(LABELS, templates=tmp_path).files()


def test_templates_that_replace_nothing_are_refused(tmp_path):
    (tmp_path / "ethics.md").write_text("In the wrong folder")
    with pytest.raises(InputError, match=r"card/ethics\.md"):
        evaluate(LABELS, templates=tmp_path).files()
