"""A language model's answers, and the files that hold them."""

import json

import numpy as np
import pytest
from read_helpers import pairs, read, scores

from evalkit.errors import InputError


def answered(target, answers, **options):
    run = read({"label": target, "response": answers}, **options)
    return [run.classes[k] for k in run.rows.predicted]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("C", "C"),
        ("c#.", "C#"),
        (' "Go!" ', "Go"),
        ("“go”.\n", "Go"),
        ("「猫」。", "猫"),
        ("STRASSE", "Straße"),
        ("us", "us"),
        ("US", "US"),
        ("Us", "(no answer)"),
        ("C++", "(no answer)"),
        ("It is Go", "(no answer)"),
        ("[1, 2]", "(no answer)"),
        ("Go " * 5000, "(no answer)"),
        ("", "(no answer)"),
        (None, "(no answer)"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_an_answer_is_matched_by_the_rule_alone(answer, expected):
    target = ["C", "C#", "Go", "猫", "Straße", "us", "US"]
    assert answered(target, [answer, *target[1:]], free_text=True) == [expected, *target[1:]]


def test_several_respellings_turn_the_matching_on():
    target, answers = ["yes", "no", "yes", "no"], ["Yes.", "NO", "maybe", None]
    assert answered(target, answers) == ["yes", "no", "(no answer)", "(no answer)"]
    assert read({"label": target, "response": answers}).rows.answers.to_pylist() == answers
    with pytest.raises(InputError, match="no label is in both"):
        answered(target, answers, free_text=False)


def test_a_class_that_is_only_predicted_stays_a_class_by_default():
    assert answered(["cat", "dog", "dog"], ["cat", "dog", "fox"]) == ["cat", "dog", "fox"]


def test_answers_name_listed_classes_whose_labels_are_numbers():
    found = answered([0, 1, 1], ["Bad.", "fair", "1"], classes=["bad", "good", "fair"], free_text=True)
    assert found == ["bad", "fair", "(no answer)"]


def test_answers_that_never_match_are_the_wrong_column():
    with pytest.raises(InputError, match="no label is in both"):
        answered([0, 1], ["bad", "good"], free_text=True)


def test_a_list_of_questions(tmp_path):
    rows = [("A", "A"), ("B", None), ("C", "A"), ("B", "B")]
    records = [
        {"question": f"q{i}", "answer": a, "category": "x", "pred": p} for i, (a, p) in enumerate(rows)
    ]
    (file := tmp_path / "q.json").write_text(json.dumps(records))
    with pytest.raises(InputError, match="--free-text"):
        read(file)
    run = read(file, free_text=True)
    assert pairs(run) == "A>A B>(no answer) C>A B>B"
    assert run.rows.text.to_pylist() == ["q0", "q1", "q2", "q3"]


def sample(number, target, requests, responses, **more):
    arguments = {f"gen_args_{i}": {"arg_0": one, "arg_1": other} for i, (one, other) in enumerate(requests)}
    doc = {"question": "?", "subject": "law", "answer": target, "choices": ["x"]}
    known = {"doc_id": number, "doc": doc, "target": str(target), "arguments": arguments, "filter": "none"}
    return known | {"resps": [[one] for one in responses], "filtered_resps": responses} | more


def choice(number, target, choices, likelihoods, **more):
    requests = [(f"Q{number}", f" {text}") for text in choices]
    return sample(number, target, requests, [[str(value), "False"] for value in likelihoods], **more)


def harness(tmp_path, samples, **options):
    (file := tmp_path / "samples.jsonl").write_text("".join(json.dumps(one) + "\n" for one in samples))
    return read(file, **options)


def test_harness_generations(tmp_path):
    rows = [("yes", " Yes."), ("no", "[invalid]"), ("no", "yes")]
    run = harness(tmp_path, [sample(i, t, [(f"Q{i}", {"until": []})], [a]) for i, (t, a) in enumerate(rows)])
    assert pairs(run) == "yes>yes no>(no answer) no>yes"
    assert (run.rows.text.to_pylist(), list(run.rows.metadata)) == (["Q0", "Q1", "Q2"], ["subject"])


def test_harness_filters_are_not_pooled(tmp_path):
    samples = [
        sample(i, "ab"[i % 3 > 0], [("Q", {})], [answer], filter=name)
        for name, answer in (("strict", "a"), ("flexible", "b"))
        for i in range(6)
    ]
    with pytest.raises(InputError, match="--where filter="):
        harness(tmp_path, samples)
    assert pairs(harness(tmp_path, samples, where="filter=strict")) == "a>a b>a b>a a>a b>a b>a"


def test_harness_choices_of_unequal_number(tmp_path):
    run = harness(tmp_path, [choice(0, 2, "ABC", [-3, -2, -1], acc=1), choice(1, 0, "AB", [-2, -1], acc=0)])
    assert (pairs(run), run.score_kind) == ("C>C A>B", "logits")
    assert np.array_equal(scores(run.rows), [[-3, -2, -1], [-2, -1, -np.inf]])


def test_harness_targets_that_are_the_choices_own_numbers(tmp_path):
    samples = [choice(0, 1, "123", [-1, -2, -3], acc=1), choice(1, 2, "123", [-3, -2, -1], acc=0)]
    assert pairs(harness(tmp_path, samples, labels="names")) == "1>1 2>3"


def test_harness_choices_that_differ_by_question(tmp_path):
    samples = [choice(0, "sun", ["sun", "ice"], [-1, -2]), choice(1, "up", ["down", "up"], [-1, -2])]
    assert pairs(harness(tmp_path, samples)) == "choice 1>choice 1 choice 2>choice 1"


def test_harness_prompts_that_differ_by_choice(tmp_path):
    samples = [choice(i, "won.", ["won."] * 2, [-1, -2], acc=acc) for i, acc in enumerate((1, 0))]
    assert pairs(harness(tmp_path, samples)) == "choice 1>choice 1 choice 2>choice 1"


def test_harness_scores_without_the_prompt_are_no_choices(tmp_path):
    requests = [("Q", " a"), ("Q", " b"), ("", " a"), ("", " b")]
    responses = [[value, False] for value in (-5, -4, -1, -2)]
    assert pairs(harness(tmp_path, [sample(i, i, requests, responses) for i in range(2)])) == "a>b b>b"


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        ([choice(i, "x", ["x"], [-1]) for i in range(2)], "one continuation"),
        ([choice(i, [0, 1], "ABC", [-1, -2, -3]) for i in range(2)], "neither the number nor the text"),
        ([choice(0, 0, "AB", [-1, -2]), {"doc_id": 1}], "not all of that form"),
    ],
)
def test_harness_files_that_hold_no_classification(tmp_path, samples, cause):
    with pytest.raises(InputError, match=cause):
        harness(tmp_path, samples)
