from dataclasses import replace

import pytest
from markdown_it import MarkdownIt
from paired_runs import changed, run_of

from evalkit.analysis.settings import Settings
from evalkit.comparison.entrants import Entrant
from evalkit.comparison.gates import check_run
from evalkit.errors import InputError
from evalkit.render.gates import gates_table

# Accuracy 0.8; recall 0.75, 1 and undefined.
RUN = run_of([0, 0, 0, 0, 1], [0, 0, 0, 1, 1], classes=["a[0]=b|c", "dog", "unseen"])


def check(run=RUN, minimum=None, maximum=None, against=None, **options):
    return check_run(
        Entrant.of(run), Settings(), minimum or {}, maximum or {}, against and Entrant.of(against), **options
    )


@pytest.mark.parametrize(
    ("minimum", "maximum", "passed"),
    [
        ({"accuracy": 0.8}, {"accuracy": 0.8}, True),
        ({"accuracy": 0.8000001}, {}, False),
        ({}, {"accuracy": 0.79}, False),
        ({"recall[a[0]=b|c]": 0.75, "precision[dog]": 0.5}, {}, True),
        ({"recall[a[0]=b|c]": 0.76, "accuracy": 0}, {}, False),
        ({"recall[unseen]": 0}, {}, False),
        ({}, {"recall[unseen]": 1}, False),
    ],
)
def test_limits_compare_the_value(minimum, maximum, passed):
    gates = check(RUN, minimum, maximum)
    assert gates.passed is bool(gates) is passed
    assert ("FAIL" in gates_table(gates)) != passed


def test_rounding_in_an_average_does_not_fail_it():
    target = [k for k in range(3) for _ in range(10)]
    run = run_of(target, [k if i % 10 < 7 else (k + 1) % 3 for i, k in enumerate(target)])
    assert check(run, {"macro_recall": 0.7}, {"macro_recall": 0.7}).passed


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({}, "nothing to check"),
        ({"minimum": {"acuracy": 0.5}}, "no metric 'acuracy'.*accuracy, balanced_accuracy"),
        ({"maximum": {"ece": 0.5}}, "no metric 'ece'"),
        ({"minimum": {"recall": 0.5}}, r"for one class, as in recall\["),
        ({"minimum": {"mcc[dog]": 0.5}}, "no metric"),
        ({"minimum": {"recall[dogs]": 0.5}}, "no class 'dogs'. It has 'dog'"),
        ({"minimum": {"accuracy": float("nan")}}, "must be a number"),
        ({"minimum": {"accuracy": "90%"}}, "must be a number"),
        ({"maximum": {"accuracy": 5}}, "give 0.05"),
    ],
)
def test_bad_gates_are_bad_input(limits, message):
    with pytest.raises(InputError, match=message):
        check(**limits)


@pytest.mark.parametrize(("fixed", "broken", "passed"), [(30, 2, True), (5, 8, True), (2, 30, False)])
def test_against_fails_only_on_a_significant_drop(fixed, broken, passed):
    base, new = changed(fixed, broken)
    gates = check(new, against=base)
    assert gates.passed is passed
    assert gates_table(gates).startswith("### Passed" if passed else "### Failed")


def test_for_regression_a_drop_is_a_larger_error():
    target = range(30)
    good, bad = (run_of(target, [i + size * (1 + i % 3) for i in target], classes=()) for size in (1, 2))
    assert check(good, maximum={"mae": 2}, against=bad).passed
    assert not check(bad, against=good).passed


def test_an_incomplete_run_or_base_never_passes():
    base, new = changed(30, 2)
    assert not check(replace(new, complete=False), {"accuracy": 0}).passed
    gates = check(new, against=replace(base, complete=False))
    assert not gates.passed and "| **FAIL** | base has a prediction for every row" in gates_table(gates)


def test_table_shows_names_as_typed_and_enough_digits():
    text = gates_table(check(RUN, {"recall[a[0]=b|c]": 0.5, "f1[dog]": 0.66667, "f1[unseen]": 0}))
    html = MarkdownIt().enable("table").render(text)
    assert "<td>recall[a[0]=b|c] at least 0.5</td>" in html
    assert ">0.666667<" in html and ">undefined<" in html


def test_table_says_when_the_rows_are_training_rows():
    assert "training rows" in gates_table(check(run_of([0], [0], split="train"), {"accuracy": 1}))
