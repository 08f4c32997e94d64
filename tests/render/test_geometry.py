import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.analysis.ranking import Curve, Ranking
from evalkit.analysis.regression import regression
from evalkit.analysis.training import Training
from evalkit.matrices import confusion_grid, difference_grid
from evalkit.render import plots
from evalkit.render.geometry import Axis, Line, line_chart


def points(path):
    return [tuple(map(float, point.split())) for point in path[1:].split("L")]


def test_points_land_on_their_ticks():
    chart = line_chart("", [Line("a", [0, 5, 10], [0, 1, 0.4])], Axis("x"), Axis("y", percent=True))
    assert [label for _, label in chart.y.ticks] == ["0%", "20%", "40%", "60%", "80%", "100%"]
    x, y = chart.x, chart.y
    expected = [x.start, y.start, (x.start + x.end) / 2, y.end, x.end, y.start + 0.4 * (y.end - y.start)]
    assert sum(points(chart.series[0].path), ()) == pytest.approx(expected, abs=0.06)
    assert y.end < y.start  # larger values are higher up


@given(st.lists(st.floats(-1e15, 1e15) | st.just(math.nan), min_size=1, max_size=6))
def test_any_values_give_distinct_ticks_that_span_them(values):
    chart = line_chart("", [Line("", range(len(values)), values)], Axis("", whole=True), Axis(""))
    labels = [label for _, label in chart.y.ticks]
    assert 2 <= len(labels) == len(set(labels)) <= 9
    slack = 1e-6 * (chart.y.high - chart.y.low)
    assert all(chart.y.low - slack <= v <= chart.y.high + slack for v in values if not math.isnan(v))
    assert "nan" not in chart.series[0].path


def test_a_single_epoch_is_drawn_as_a_dot():
    (chart,) = plots.training_curves(Training((1.0,), {"loss": {"train": (0.5,)}}, 1.0))
    assert len(chart.series[0].dots) == 1
    assert chart.marks == ((1.0, "kept: 1"),)


def test_a_long_history_is_thinned_without_losing_its_spike():
    loss = [1.0] * 50_000
    loss[31_337] = 9.0
    (chart,) = plots.training_curves(Training(tuple(range(50_000)), {"loss": {"": tuple(loss)}}, None))
    drawn = points(chart.series[0].path)
    assert len(drawn) < 500
    assert min(y for _, y in drawn) == chart.y.place(9)


def test_operating_points_by_hand():
    some, nothing = plots.threshold_view(Ranking(2, (), Curve(1, [1.0, 0.5], [0, 3], [0, 2], 4, 6))).steps
    assert nothing["precision"] == "n/a"
    assert [some[name] for name in ("found", "missed", "alarms", "passed")] == ["3", "1", "2", "4"]
    assert [some[name] for name in ("precision", "recall", "f1", "accuracy")] == [
        "60.0%",
        "75.0%",
        "66.7%",
        "70.0%",
    ]


def test_tied_scores_draw_a_flat_precision_curve():
    chart = plots.precision_recall([Curve(0, (0.3,), (1,), (4,), 1, 4)], ["a"])
    assert {y for _, y in points(chart.series[0].path)} == {chart.y.place(0.2)}


def test_squares_hold_counts_and_both_shares_and_shade_only_errors():
    (hit, miss), (empty, _) = confusion_grid([[1, 2], [0, 1]], ["a", "b"]).rows
    assert hit.texts == ("1", "33.3", "100")
    assert (miss.true, miss.predicted, miss.texts) == (0, 1, ("2", "66.7", "66.7"))
    assert (hit.shades, miss.shades, empty.css) == ((0, 0, 0), (1, 1, 1), "empty")


def test_a_share_never_rounds_to_none_or_all():
    hit, miss = confusion_grid([[99_999, 1], [0, 1]], ["a", "b"]).rows[0]
    assert (hit.texts[1], miss.texts[1]) == (">99.9", "<0.1")


def test_a_cropped_matrix_keeps_the_other_classes():
    grid = confusion_grid([[1, 0, 2], [0, 1, 0], [0, 0, 0]], ["a", "b", "c"], shown=[0, 1])
    assert grid.labels == ("a", "b", "all others")
    assert [square.texts[1] for square in grid.rows[0] if square.count] == ["33", "67"]


def test_differences_are_signed_and_judged_by_their_place():
    rows = difference_grid([[3, -3], [1, -1]], ["a", "b"]).rows
    assert [(square.texts[0], square.css) for row in rows for square in row] == [
        ("+3", "better"),
        ("−3", "better"),
        ("+1", "worse"),
        ("−1", "worse"),
    ]


def test_one_wild_value_is_left_off_the_scale_and_named():
    loss = (350.0, 0.9, 0.7, 0.6, 0.5, 0.45, 0.4)
    (chart,) = plots.training_curves(Training(tuple(range(7)), {"loss": {"train": loss}}, None))
    assert (chart.y.high, chart.note) == (pytest.approx(0.9), "1 value is off the scale, at 350.")
    (usual,) = plots.training_curves(Training(tuple(range(7)), {"loss": {"train": (2.3, *loss[1:])}}, None))
    assert usual.y.high >= 2.3 and not usual.note


def test_long_labels_are_cut_where_they_are_alike():
    names = [f"card_payment_issue_{end}" for end in ("refund", "reversed", "fee")] + ["cash"]
    grid = confusion_grid(np.eye(4), names)
    assert grid.shortened_labels(16) == ["card_paym…refund", "card_pa…reversed", "card_payment…fee", "cash"]


def test_bands_are_drawn_at_their_median_and_one_mansion_shrinks_nothing():
    target = np.append(np.linspace(100, 500, 399), 50_000)
    fit = regression(target + 10, np.minimum(target, 40_000))
    assert (
        fit.extent == (100, 510) and plots.predicted_against_true(fit).note == "1 row lies far off the scale."
    )
    assert plots.error_along_range(fit).lines[0].x[-1] == pytest.approx(np.median(target[-40:]))


def test_a_dot_off_the_scale_is_not_drawn_at_its_edge():
    line = Line("", range(10), [1, 2, 3, 4, 5, 6, 7, 8, 9, 900], style="dots")
    chart = line_chart("", [line], Axis(""), Axis("", wild_share=0.1))
    assert [dot[0] for dot in chart.series[0].dots] == chart.x.places(range(9)).tolist()
    assert chart.note == "1 value is off the scale, at 900."


def test_every_step_of_the_slider_flags_other_rows():
    curve = Curve(
        1, [1.0, 0.9, 0.5, 0.1, 0.01, 0.001, 0.0], [0, 0, 0, 0, 1, 1, 2], [0, 0, 0, 0, 0, 0, 3], 2, 3
    )
    view = plots.threshold_view(Ranking(2, (), curve, 0.5, levels=np.array([3, 1, 1, 1, 1])))
    assert [(step["threshold"], step["found"]) for step in view.steps] == [
        ("0", "2"),
        ("0.001", "1"),
        ("0.5", "0"),
    ]
    assert (view.current, view.levels.tolist()) == (2, [2, 1, 1, 1, 1])
