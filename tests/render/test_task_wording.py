"""What the card, the page and the terminal say of two classes, groups, labels, answers and recipes."""

import re

import numpy as np
import pytest
import yaml
from grouped import patients, scored
from pages import Page, labels

from evalkit import compare, evaluate


def card_of(evaluation):
    return " ".join(evaluation.card_files()["model_card.md"].split())


def screening(counts=((80, 10), (2, 8))):
    target, predicted = labels(counts)
    return {
        "id": np.arange(len(target)),
        "target": target,
        "predicted": predicted,
        "classes": ["well", "ill"],
    }


def test_a_card_leads_with_the_positive_classs_recall_and_precision():
    evaluation = evaluate(screening())
    card = card_of(evaluation)
    assert (
        card.index("**Recall 80.0%**") < card.index("**precision 44.4%**") < card.index("Accuracy is 88.0%")
    )
    assert "for “ill” on 100 rows." in card and "| Specificity | 88.9% |" in card
    metadata = yaml.safe_load(evaluation.card_files()["model_card.md"].split("---")[1])
    first = metadata["model-index"][0]["results"][0]["metrics"][0]
    assert first == {"type": "recall", "name": "Recall for ill", "value": 0.8}
    assert "Of the rows given that answer, 44.4% belong to it" in Page(evaluation.to_html())["positive"]


def test_a_class_that_is_never_given_has_no_precision_to_lead_with():
    evaluation = evaluate(screening([[90, 0], [10, 0]]))
    assert "**precision" not in card_of(evaluation)
    assert "No row is given that answer" in Page(evaluation.to_html())["positive"]


def test_a_cards_summary_says_what_grouped_rows_are_worth():
    summary = card_of(evaluate(patients())).partition("## Model details")[0]
    assert "These are 3,000 rows from 100 patients, worth about" in summary


def test_a_card_does_not_clear_slices_that_it_could_not_test():
    card = card_of(evaluate(patients(count=3).assign(camera=np.arange(90) % 2)))
    assert "The groups were too few to test any" in card and "stood out" not in card


def test_the_card_and_the_slider_say_how_a_threshold_was_chosen():
    crossed = evaluate(scored(), choose_threshold="f1")
    assert "for f1. That choice was made on these rows, so the figures are cross-fitted" in card_of(crossed)
    assert "cross-fitted" in Page(crossed.to_html())["threshold"]
    held_out = evaluate(scored().assign(split=["val"] * 500 + ["test"] * 1500), choose_threshold="f1")
    assert "for f1. That choice was made on the 500 rows of the val split" in card_of(held_out)
    assert "cross-fitted" not in Page(held_out.to_html())["threshold"]


def test_the_slider_says_that_a_threshold_on_logits_has_other_units():
    frame = scored()
    logits = frame.assign(logit=np.log(frame["score"] / (1 - frame["score"]))).drop(columns="score")
    assert "log-odds" in Page(evaluate(logits).to_html())["threshold"]
    assert "log-odds" not in Page(evaluate(frame).to_html())["threshold"]


def test_a_weighted_matrix_says_which_figures_count_rows():
    frame = scored()
    assert "weighted" in Page(evaluate(frame.assign(sample_weight=1 + frame["id"] % 3)).to_html())
    assert "weighted" not in Page(evaluate(frame).to_html())


def test_a_gap_between_shares_is_in_points_with_its_interval_in_every_output():
    sites = [labels(counts) for counts in ([[90, 10], [5, 45]], [[90, 10], [25, 25]])]
    target, predicted = np.concatenate(sites, axis=1)
    evaluation = evaluate(
        {"target": target, "predicted": predicted, "site": np.repeat(["a", "b"], 150)}, by="site"
    )
    gap = evaluation.results.breakdowns[0].gaps["recall"].size
    interval = f"{100 * gap.low:.1f} to {100 * gap.high:.1f}"
    assert f"40.0 points ({interval})" in str(evaluation)
    assert f"| Recall | b | a | 40.0 points ({interval}) |" in card_of(evaluation)
    assert f"Recall b a 40.0 points {interval}" in Page(evaluation.to_html())["gaps"]


def test_the_terminal_gives_a_regressions_gap_in_rmse():
    target = np.arange(40) + 0.5
    rows = {"target": target, "predicted": target + np.repeat([1, 4], 20), "site": np.repeat(["a", "b"], 20)}
    (line,) = (line for line in str(evaluate(rows, by="site")).splitlines() if line.startswith("largest gap"))
    assert [cell.split()[0] for cell in re.split(" {2,}", line)[1:]] == ["3.00"] * 3  # RMSE, MAE and bias


def test_no_answer_is_not_listed_as_a_class():
    evaluation = evaluate({"label": list("abcabc"), "response": ["A.", "B", "c", "pass", "b", "c"]})
    card, page = card_of(evaluation), Page(evaluation.to_html())
    assert "**Rows in each class:** 2 " in card
    assert "Nothing is known" not in card and "| (no answer) | 0" not in card
    assert (
        "(no answer)" not in page["balance"] and "n/a" not in page["class-table"] and "class-cap" not in page
    )
    assert not any(line.startswith("(no answer)") for line in str(evaluation).splitlines())


def test_labels_are_not_called_classes():
    evaluation = evaluate(
        target=[[1, 0, 1], [0, 1, 0], [1, 1, 0]], predicted=[[1, 0, 0], [1, 0, 0], [1, 1, 0]]
    )
    page = Page(evaluation.to_html())
    assert all("3 labels" in text for text in (page["byline"], str(evaluation), card_of(evaluation)))
    assert "2 of the 3 have a label missed or wrongly given" in page["baseline"]


def test_a_card_says_that_classes_are_ordered():
    assert "ordered classes: 0, 1, 2." in card_of(
        evaluate(target=[0, 1, 2], predicted=[0, 2, 2], ordinal=True)
    )


def test_a_mixed_verdict_draws_both_changes_and_lists_the_positive_class_early():
    old = screening([[750, 150], [10, 90]])
    comparison = compare(old, old | {"predicted": np.zeros(1000, int)})
    page = Page(comparison.to_html())
    assert page["change"].startswith("Accuracy +6.00 points")
    assert page["other-change"].startswith("Balanced accuracy -36.67 points")
    for text in (page["metric-table"], str(comparison)):
        assert text.index("Recall") < text.index("Macro")
    assert "other-change" not in Page(compare(old, old | {"predicted": old["target"]}).to_html())


def test_a_leaderboard_draws_its_runs_on_one_scale():
    page = Page(compare(*(scored(skill=skill) for skill in (1, 2, 3)), metric="roc_auc").to_html())
    best, _, worst = [one["style"] for _, one in page.elements if one.get("class") == "track"][:3]
    assert "--to:100.0%" in best and "--from:0.0%" in worst


@pytest.mark.parametrize(("seeds", "claim"), [(2, "are not tested"), (1, "is marked only if it stands")])
def test_the_classes_of_recipes_are_said_to_be_untested(seeds, claim):
    sides = [[scored(model=2 * side + seed) for seed in range(seeds)] for side in (0, 1)]
    comparison = compare(*(runs if seeds > 1 else runs[0] for runs in sides))
    assert claim in Page(comparison.to_html())["classes"]


def test_too_few_groups_do_not_clear_a_model():
    frame = patients(count=3, correlation=0).assign(camera=np.arange(90) % 2)
    evaluation = evaluate(frame, by="camera")
    page = Page(evaluation.to_html())
    assert "not-tested" in page and "no-findings" not in page
    assert "gap's range" not in page["slices"] + card_of(evaluation)


def test_a_regressions_verdict_draws_its_change_in_the_targets_units():
    target, errors = np.arange(40) + 0.5, np.tile([1, 7], 20)
    comparison = compare(*({"target": target, "predicted": target + size * errors} for size in (2, 1)))
    assert Page(comparison.to_html())["change"].startswith("RMSE -5.00")
