"""What the outputs give away, and what they own up to."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from evalkit.trainers.data import Preprocessing
from pages import Page
from paired_runs import analysed, run_of

from evalkit import InputError, check, compare, evaluate
from evalkit.analysis.settings import Settings
from evalkit.comparison.entrants import Entrant
from evalkit.comparison.gates import check_run
from evalkit.comparison.runs import compare_runs
from evalkit.render.card import card_files
from evalkit.render.comparison import comparison_dict, comparison_text
from evalkit.render.comparison_page import render_comparison
from evalkit.render.gates import gates_table
from evalkit.render.page import render_page
from evalkit.render.terminal import summary_text
from evalkit.runs.ledger import SetAside
from evalkit.runs.masking import masked

LABELS = {"target": [0, 1, 1, 0], "predicted": [0, 1, 0, 0]}


def folder(path, about=None, card="", table=LABELS):
    path.mkdir(exist_ok=True)
    lines = [table, *zip(*table.values(), strict=True)]
    (path / "predictions.csv").write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    (path / "run.json").write_text(json.dumps(about or {}))
    (path / "card.yaml").write_text(card)
    return path


def weak_in_first(column, values, n=1500):
    """A table whose errors are mostly where `column` has the first of `values`."""
    rng = np.random.default_rng(0)
    target, group = rng.integers(0, 2, n), rng.integers(0, len(values), n)
    wrong = rng.random(n) < np.where(group == 0, 0.5, 0.05)
    return {"target": target, "predicted": target ^ wrong, column: np.array(values)[group]}


def test_unlisted_settings_reach_no_output(tmp_path):
    def about(mark):
        hidden = {"db_pass": f"hush{mark}", "argv": ["--api-key", f"hush{mark}"], "same": "hush"}
        return {"created_by": f"hush{mark}", "settings": hidden | {"lr": mark / 10, "note": f"try {mark}"}}

    base, new = (folder(tmp_path / f"run{i}", about(i), "publish_settings: [note]") for i in (1, 2))
    comparison = compare(base, new)
    for document in (evaluate(base), comparison):
        assert not any("hush" in text for text in (repr(document), *document.files().values()))
    assert "lr 0.1; note try 1" in evaluate(base).card_files()["model_card.md"]
    settings = comparison.to_dict()["settings"]
    assert settings["settings.db_pass"] == ["not shown", "differs, not shown"]
    assert settings["settings.note"] == ["try 1", "try 2"] and "settings.same" not in settings


def test_what_the_trainers_record_is_shown(tmp_path):
    settings = {
        "optimizer": "adamw",
        "schedule": "one-cycle",
        "variant": "both",
        "augmentation": "crop, flip",
    }
    preprocessing = Preprocessing(28, (0.5,), (0.5,), ink="light").facts()
    about = {"model": "A network", "parameters": 4_700_000, "seed": 20240101, "kept_epoch": 3}
    about |= {"settings": settings, "preprocessing": preprocessing, "versions": {"scikit-learn": "1.9.1"}}
    about |= {"probes": [{"input": "a blank picture", "output": 0.02}]}
    assert evaluate(folder(tmp_path, about)).results.about == about


@pytest.mark.parametrize(
    ("column", "values"), [("city", ["San Jose", "Sofia", "Oslo"]), ("desk", [4417, 5210, 6001, 7320])]
)
def test_the_card_quotes_a_column_only_when_it_is_named(tmp_path, column, values):
    table, weak = weak_in_first(column, values), f"{column} = {values[0]}"
    files = evaluate(table).files()
    assert weak in files["report.html"] and weak in files["metrics.json"]
    assert weak not in files["model_card.md"] and f"some values of {column}" in files["model_card.md"]
    for named in (
        evaluate(table, by=column),
        evaluate(folder(tmp_path, {}, f"publish_columns: {column}", table)),
    ):
        assert f"config: {weak}" in named.card_files()["model_card.md"]


def test_a_flag_is_safe_by_its_type():
    assert "blurred = true" in evaluate(weak_in_first("blurred", [True, False])).card_files()["model_card.md"]


def test_a_breakdown_by_patient_needs_card_yaml_too(tmp_path):
    table = weak_in_first("patient", ["P17", "P18", "P19"])
    assert "P17" not in evaluate(table, by="patient").card_files()["model_card.md"]
    listed = evaluate(folder(tmp_path, {}, "publish_columns: [patient]", table), by="patient")
    assert "| P17 |" in listed.card_files()["model_card.md"]


@pytest.mark.parametrize("column", ["clinician", "sender", "attending", "patient_name"])
def test_people_s_names_reach_no_output(column):
    files = evaluate(weak_in_first(column, [f"Given{c} Family{c}" for c in "abcdefgh"])).files()
    assert not any("Familya" in text for text in files.values())


def test_no_page_holds_an_e_mail_id():
    rng = np.random.default_rng(0)
    ids = [f"user{i}@corp.example" for i in range(120)]
    target, images = rng.integers(0, 3, 120), rng.integers(0, 256, (120, 8, 8, 3), np.uint8)
    images[1], target[:2] = images[0], (0, 1)
    logits = 6 * np.eye(3)[np.roll(target, 1) * (np.arange(120) < 9) + target * (np.arange(120) >= 9)]
    table = {"id": ids, "target": target, "logits": logits + rng.normal(size=(120, 3)), "images": images}
    evaluation = evaluate(table)
    results = replace(evaluation.results, notes=(f"{ids[5]} has no label.",))
    assert results.leaks.conflict_examples and results.suspects.examples
    other = table | {"logits": rng.normal(size=(120, 3))}
    for page in (render_page(results), compare(table, other).to_html()):
        assert "corp.example" not in page and any(masked(name) in page for name in ids)
    assert ids[1] in evaluation.files()["errors.csv"]


@pytest.mark.parametrize("control", ["\x1bc", "\x9b2J", "\u202e", "\x07"])
def test_control_characters_are_spelt_out(tmp_path, control):
    card = (
        f"summary: {json.dumps(control)}\ncitation: {json.dumps('a' + control)}\ntags: {json.dumps(control)}"
    )
    run = folder(tmp_path, {"name": f"x{control}y", "dataset": control}, card)
    evaluation = evaluate(run)
    table = gates_table(check(run, minimum={"accuracy": 0.1}, against=run))
    for text in (repr(evaluation), repr(compare(run, run)), table, evaluation.card_files()["model_card.md"]):
        assert control not in text and repr(control)[1:-1] in text


def test_rows_set_aside_and_an_incomplete_run_are_stated():
    set_aside = (SetAside(1990, "without a prediction"), SetAside(1, "of other splits"))
    run = run_of([0, 1, 1], logits=np.eye(3), set_aside=set_aside, complete=False)
    account = (
        "Scored 3 of the 1,994 rows read. Set aside: 1,990 rows without a prediction; 1 row of other splits."
    )

    def outputs(results):
        return (
            summary_text(results),
            render_page(results).split("<main")[0].split("<header")[1],
            card_files(results)["model_card.md"],
        )

    for text in outputs(analysed(run)):
        assert account in text and "ncomplete" in text and "stopped" not in text
    for text in outputs(analysed(replace(run, set_aside=(), complete=True))):
        assert "Set aside" not in text and "ncomplete" not in text
    assert "The scores were read as logits." in summary_text(analysed(run))


def test_a_comparison_and_a_check_account_for_each_run_s_rows():
    base = run_of([0, 1, 1, 0], [0, 1, 0, 0], ids=list("wxyz"), name="old")
    new = run_of([0, 1, 1], [0, 1, 1], ids=list("wxy"), set_aside=(SetAside(7, "without a label"),))
    base, new = Entrant.of(base), Entrant.of(new)
    compared = compare_runs(base, [new], Settings(), True)
    table = gates_table(check_run(new, Settings(), {}, {}, base, True))
    for text in (comparison_text(compared), render_comparison(compared), table):
        assert "old: Scored 3 of the 4 rows read. Set aside: 1 row that another run lacks." in text
        assert "Scored 3 of the 10 rows read. Set aside: 7 rows without a label." in text
    assert comparison_dict(compared)["comparisons"][0]["rows"]["read"] == 10


@pytest.mark.parametrize("depth", ["metrics", "findings"])
def test_a_page_without_examples_says_nothing_untrue(depth):
    evaluation = evaluate(LABELS, depth=depth)
    page = evaluation.to_html()
    assert "1 of the 4 is wrong" in " ".join(Page(page)["baseline"].split())
    assert "makes no mistake" not in page and "every mistake" not in Page(page)["contents"]
    assert ("No findings were looked for" in page) == (depth == "metrics")
    regression = evaluate(target=[1.5, 2.5, 3.1], predicted=[1.2, 2.0, 3.3], depth=depth).to_html()
    assert "makes no mistake" not in regression and Page(regression)["count"] == "Showing 0 of 3"
    with pytest.raises(InputError, match="without depth"):
        evaluation.files()


def test_errors_csv_is_marked_as_utf_8_where_excel_would_misread_it():
    def start(name):
        return evaluate(target=[name, "b"], predicted=["b", "b"]).files()["errors.csv"].encode()

    assert start("café").startswith(b"\xef\xbb\xbfid,") and start("cafe").startswith(b"id,")


@pytest.mark.parametrize("length", [0, 18, 40, 200])
def test_a_template_cache_cut_short_is_made_again(tmp_path, monkeypatch, length):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    gates = check(LABELS, minimum={"accuracy": 0.1})
    table = gates_table(gates)
    (cached,) = Path(tmp_path).rglob("*.cache")
    cached.write_bytes(cached.read_bytes()[:length])
    assert gates_table(gates) == table


def test_a_wide_table_gives_a_small_page():
    rng = np.random.default_rng(1)
    noise = {f"x{i}": rng.integers(0, 3, 900) for i in range(150)}
    evaluation = evaluate(noise | weak_in_first("last", ["a", "b", "c"], 900))
    columns = evaluation.results.gallery.columns
    assert len(columns) == 30 and "last" in columns
    assert "and 111 more" in Page(evaluation.to_html())["searched"]


def test_a_masked_id_can_be_corrected(tmp_path):
    table = LABELS | {"id": [f"{name}@corp.example" for name in "abcd"]}
    mistake = Page(evaluate(table).to_html()).data["table"]["id"][0]
    (tmp_path / "corrections.csv").write_text(f"id,label\n{mistake},0\n")
    corrected = evaluate(table, corrections=tmp_path / "corrections.csv")
    assert corrected.results.metrics["accuracy"].value == 1 and "corp.example" not in corrected.to_html()
