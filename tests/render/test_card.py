import html
import re
from dataclasses import replace

import numpy as np
import pytest
import yaml
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from pages import altered
from paired_runs import analysed, noisy_logits, run_of

import evalkit
from evalkit.analysis.base import Finding
from evalkit.analysis.results import Corrections
from evalkit.analysis.slices import Breakdown, Level, Slice, Slices
from evalkit.errors import InputError
from evalkit.metrics.estimate import Estimate
from evalkit.render.card import card_files, card_form, card_html
from evalkit.render.card_answers import QUESTIONS

SECTIONS = [
    "Model details",
    "Intended use",
    "Factors",
    "Metrics",
    "Evaluation data",
    "Training data",
    "Quantitative analyses",
    "Ethical considerations",
    "Caveats and recommendations",
]
NAMES = ["<unk>", "R&D", '12" pipe', "</script>", "a|b", "=1+1", "[bold]", "$5_to_$10", "_silence_", "*猫*"]
TARGET, LOGITS = noisy_logits(300, 10, [2])
ERROR = Estimate(0.4, 0.3, 0.5)


@pytest.fixture(scope="module")
def results():
    return analysed(run_of(TARGET, logits=LOGITS, classes=NAMES, about={"dataset": "My set"}))


def card(results, **fields):
    return card_files(altered(results, **fields))["model_card.md"]


def loaded(text, folder):
    (folder / "README.md").write_text(text, encoding="utf-8")
    return ModelCard.load(folder / "README.md").data


def slices(*described):
    found = (
        Slice(text, ("c",), 50, ERROR, 0.1, 0.1, 0.5, 0.001, (), shareable, np.arange(50))
        for text, shareable in described
    )
    return Slices(tuple(found), 10, ("camera",), (), ())


def test_nine_sections_in_both_forms_and_none_is_empty(results):
    text, fragment = card(results), card_html(results)
    assert re.findall(r"^## (.*)\n\n(?!#)", text, re.MULTILINE) == SECTIONS
    assert re.findall("<h4>(.*)</h4>", fragment) == SECTIONS
    assert not re.search(r"<h[12]|<img| id=|model-index", fragment)


def test_every_figure_shown_is_among_the_files(results):
    files = card_files(results)
    assert set(re.findall(r"!\[.*\]\((.*)\)", files.pop("model_card.md"))) == set(files) != set()


def test_the_hub_reads_the_same_numbers_back(results, tmp_path):
    answers = {
        "name": "run: 3",
        "tags": ["no", "007", "1e3"],
        "license": "Apache 2.0",
        "dataset_id": "me/set",
    }
    metrics = {**results.metrics, "accuracy": Estimate(np.float64(0.75)), "mcc": Estimate(np.nan)}
    text = card(results, card=answers, metrics=metrics, slices=slices(("a = 1", True), ("a = 2", True)))
    data = loaded(text, tmp_path)
    overall = {
        found.metric_type: found.metric_value for found in data.eval_results if not found.dataset_config
    }
    assert overall == {name: estimate.value for name, estimate in metrics.items() if name != "mcc"}
    assert [found.dataset_config for found in data.eval_results[-2:]] == ["a = 1", "a = 2"]
    assert (data.model_name, data.tags, data.license) == ("run: 3", ["no", "007", "1e3"], "apache-2.0")
    first = data.eval_results[0]
    assert (first.dataset_type, first.dataset_name, first.dataset_split) == ("me/set", "My set", "test")
    assert "'1e3'" in text


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("Internal use only", "internal-use-only"),
        ("GPL-2.0+", "gpl-2.0-or-later"),
        ("ACME_internal", "acme-internal"),
        ("Propriétaire", "proprietaire"),
        ("专有", None),
    ],
)
def test_a_licence_that_the_hub_does_not_list_is_other(results, tmp_path, given, name):
    data = loaded(card(results, card={"license": given}), tmp_path)
    assert (data.license, data.license_name) == ("other", name)


def test_the_metadata_holds_only_language_codes(results, tmp_path):
    text = card(results, card={"language": ["English", "en-US", "zh_CN", "FR, en"]})
    data = loaded(text, tmp_path)
    assert (data.language, data.language_bcp47) == (["en", "zh", "fr"], ["en-US", "zh-CN"])
    assert "**Language:** English, en-US" in text


def test_nothing_is_invented_and_gaps_are_listed_once(results):
    text = card(results, card={"summary": "Sorts parts.", "license": None})
    assert list(yaml.safe_load(text.split("---\n")[1])) == ["model-index"]
    assert text.count("Not stated") == 1 and "Licence" not in text and "None" not in text
    assert "authors, contact, license, intended_use" in text and "summary" not in text
    assert "Not stated" not in card(results, card=dict.fromkeys(QUESTIONS, "x"))


def test_every_answer_and_class_shows_as_typed(results):
    unprinted = ("tags", "dataset_id", "publish_columns", "publish_settings")
    answers = {key: f"<{key}> *a* | $b$ _c_" for key in QUESTIONS if key not in unprinted}
    results = altered(results, card=answers)
    on_github = MarkdownIt().enable("table").render(card(results).split("---\n", 2)[2])
    for shown in (on_github, card_html(results)):
        assert all(html.escape(answer) in shown for answer in answers.values())
        assert all(f"<td>{html.escape(name)}</td>" in shown for name in NAMES)


@pytest.mark.parametrize(
    ("fields", "label"),
    [({"on_training_rows": True}, "Measured on training rows"), ({"complete": False}, "Incomplete run")],
)
def test_doubtful_results_are_labelled_and_stay_out_of_the_metadata(results, tmp_path, fields, label):
    text = card(results, **fields)
    assert label in text and label in card_html(altered(results, **fields))
    assert not loaded(text, tmp_path).eval_results


def test_corrected_labels_are_declared(results, tmp_path):
    text = card(results, corrections=Corrections(3, {"accuracy": Estimate(0.5)}))
    assert "3 labels changed" in text and "50.0%" in text
    assert {found.dataset_config for found in loaded(text, tmp_path).eval_results} == {"corrected labels"}


def test_values_of_many_valued_columns_stay_out(results):
    text = card(
        results,
        slices=slices(("patient = Secret", False), ("camera = night", True)),
        breakdowns=[
            Breakdown(name.lower(), (Level(name, 5, ERROR, {}, (), 2, np.arange(5)),), {}, name == "Site")
            for name in ("Secret", "Site")
        ],
        findings=[Finding("weak-slice", "Secret is bad.", "slices", shareable=False)],
        notes=("Row Secret has no label.",),
    )
    assert "Secret" not in text and "camera = night" in text and "| Site |" in text


def test_a_cluster_stays_off_the_card(results):
    (found,) = slices(("embedding cluster = 16", True)).found
    clustered = replace(slices(), found=(replace(found, columns=("embedding cluster",)),))
    finding = Finding("weak-cluster", "The rows where embedding cluster = 16 are bad.", "slices")
    text = card(results, slices=clustered, findings=[finding])
    assert "cluster" not in text


def test_recorded_facts_fill_themselves_in(results):
    about = {
        "model": "A small network",
        "parameters": 50282,
        "seed": 0,
        "settings": {"batch_size": 128, "optimizer": {"lr": 0.002}},
        "preprocessing": {"mean": [0.5, 0.25]},
        "versions": {"torch": "2.9"},
        "probes": [{"input": "a blank picture", "output": 0.02}],
    }
    text = card(results, about=about)
    facts = [
        "A small network",
        "50,282",
        "**Seed:** 0",
        "batch size 128; optimizer.lr 0.002",
        "mean 0.5, 0.25",
    ]
    assert all(fact in text for fact in [*facts, "torch 2.9", "| a blank picture | 0.02 |"])


def test_facts_of_any_shape_do_not_break_it(results):
    about = {
        "parameters": "11M",
        "settings": ["a", "b"],
        "preprocessing": "resize",
        "probes": 3,
        "dataset": 7,
    }
    assert "**Preprocessing:** resize" in card(results, about=about)


def test_it_stays_short_at_a_thousand_classes():
    target = np.repeat(np.arange(1000), 5)
    predicted = np.where(target == 777, 3, target)
    text = card(analysed(run_of(target, predicted, classes=[f"class {i}" for i in range(1000)])))
    assert len(text) < 7000
    assert re.search(r"weakest of 1,000 classes.*\n\n.*\n.*\n\| class 777 \|", text)


def test_regression(tmp_path):
    results = analysed(run_of(LOGITS[:, 0], LOGITS[:, 0] + LOGITS[:, 1] / 9, classes=()))
    text = card(results)
    assert re.findall("^## (.*)", text, re.MULTILINE) == SECTIONS and "accuracy" not in text.lower()
    read = {found.metric_type: found.metric_value for found in loaded(text, tmp_path).eval_results}
    assert read["mse"] == results.metrics["mse"].value


def test_an_unknown_key_is_named_and_left_out(results):
    text = card(results, card={"licence": "mit"})
    assert "unknown key “licence”, which is left out. Did you mean license?" in text
    assert "license: mit" not in text


@pytest.mark.parametrize("line", ["caveats:\n  - Note: this", "license: [a, b]", "summary: {a: b}"])
def test_a_malformed_answer_is_refused(tmp_path, line):
    (tmp_path / "predictions.csv").write_text("target,predicted\na,a\nb,a\n")
    (tmp_path / "card.yaml").write_text(line)
    with pytest.raises(InputError, match=f"card.yaml, {line.split(':')[0]} must be"):
        evalkit.evaluate(tmp_path).card_files()


def test_the_blank_form_has_every_key_and_changes_nothing(results):
    form = yaml.safe_load(card_form(altered(results, name="two\nlines: x")))
    assert list(form) == list(QUESTIONS)
    assert card(results, card=form) == card(results)


def test_card_yaml_is_read_as_typed(tmp_path):
    (tmp_path / "predictions.csv").write_text("target,predicted\na,a\nb,a\n")
    (tmp_path / "card.yaml").write_text("name: 1.10\nlanguage: no\ntags: [no, 007]\nsummary:\n")
    data = loaded(evalkit.evaluate(tmp_path).card_files()["model_card.md"], tmp_path)
    assert (data.model_name, data.language, data.tags) == ("1.10", ["no"], ["no", "007"])


def test_one_template_overrides_both_forms(results, tmp_path):
    (tmp_path / "card").mkdir()
    (tmp_path / "card" / "ethics.md").write_text("## Ethics of {{ results.classes[0] }}\n")
    assert "## Ethics of &lt;unk>" in card_files(results, tmp_path)["model_card.md"]
    assert "<h4>Ethics of &lt;unk&gt;</h4>" in card_html(results, tmp_path)
    assert "<h4>Factors</h4>" in card_html(results, tmp_path)


def test_card_yaml_keeps_its_links_its_hashes_and_its_data_set(tmp_path):
    (tmp_path / "p.csv").write_text("label,prediction\na,a\nb,a\n")
    (tmp_path / "card.yaml").write_text(
        "summary: Ranked #1 in [our *study*](https://example.org/a_(b)) of [x](y)  # a comment\n"
        "dataset: Shop reviews\n"
        "license: mit # a comment\n"
        "caveats:\n  - #2 on tweets\n  - It counts the # of words\n"
    )
    evaluation = evalkit.evaluate(tmp_path / "p.csv")
    text = evaluation.card_files()["model_card.md"]
    shown = MarkdownIt().render(text)
    assert 'Ranked #1 in <a href="https://example.org/a_(b)">our *study*</a> of [x](y)</p>' in shown
    assert "<li>#2 on tweets</li>" in shown and "a # began a comment in caveats" in shown
    assert "a comment in license" not in shown and ModelCard(text).data.license == "mit"
    assert ModelCard(text).data.eval_results[0].dataset_name == "Shop reviews"
    assert "our *study* (https://example.org/a_(b))" in evaluation.to_html()
