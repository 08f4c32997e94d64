import io

import matplotlib
import numpy as np
import pytest
from matplotlib import font_manager
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from evalkit import InputError, MetricLogger


def drawn(m, **options):
    ax = Figure().subplots()
    assert m.plot(ax, **options) is ax
    return ax, ax.images[0].get_array().filled(np.nan)


def ticks(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.fixture
def m():
    m = MetricLogger(["a", "b"])
    m.log([0, 1, 1, 1], [0, 0, 0, 1])
    return m


@pytest.mark.parametrize(
    ("normalize", "expected"),
    [(None, [[1, 2], [0, 1]]), ("true", [[1 / 3, 2 / 3], [0, 1]]), ("predicted", [[1, 2 / 3], [0, 1 / 3]])],
)
def test_normalising_follows_the_classes_on_either_axis(m, normalize, expected):
    ax, values = drawn(m, normalize=normalize)
    assert_allclose(values, expected)
    assert (ax.get_ylabel(), ax.get_xlabel()) == ("True class", "Predicted class")
    ax, values = drawn(m, normalize=normalize, truth_axis="x")
    assert_allclose(values.T, expected)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("True class", "Predicted class")


def test_numbers_sit_in_their_cells(m):
    assert {text.get_position(): text.get_text() for text in drawn(m)[0].texts} == {
        (0, 0): "1",
        (1, 0): "2",
        (1, 1): "1",
    }


def test_cropping_hides_no_error():
    m = MetricLogger()
    m.log(list("accb"), list("aaab"))
    ax, values = drawn(m, classes=["a", "b"], normalize="true")
    assert ticks(ax) == ["a", "b", "other (1)"]
    assert_allclose(values[0], [1 / 3, 0, 2 / 3])


def test_many_classes_show_the_most_confused():
    m = MetricLogger(100_000)
    m.log([99_999, 5], [70_000, 5])
    ax, values = drawn(m)
    assert values.shape == (31, 31)
    assert values[ticks(ax).index("70000"), ticks(ax).index("99999")] == 1


def test_names_are_drawn_as_typed():
    m = MetricLogger(["$5_to_$10", "_silence_"])
    m.log([0], [1])
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        drawn(m)[0].figure.savefig(svg, format="svg")
    assert svg.getvalue().count(">$5_to_$10<") == svg.getvalue().count(">_silence_<") == 2


def test_characters_that_the_usual_font_lacks_come_from_another():
    script_g = "ℊ"  # not in DejaVu Sans, but in the STIX fonts that Matplotlib also ships
    m = MetricLogger([script_g, "b"])
    families = drawn(m)[0].get_yticklabels()[0].get_fontfamily()
    fonts = [font_manager.findfont(font_manager.FontProperties(family=[family])) for family in families]
    assert [ord(script_g) in font_manager.get_font(font).get_charmap() for font in fonts] == [False, True]


def test_without_an_axes_it_makes_a_figure(m):
    matplotlib.use("agg")
    import matplotlib.pyplot as plt

    assert m.plot().figure is plt.gcf()
    plt.close()


@pytest.mark.parametrize(
    "options", [{"normalize": "all"}, {"truth_axis": "z"}, {"classes": ["c"]}, {"classes": []}]
)
def test_bad_options(m, options):
    with pytest.raises(InputError):
        m.plot(**options)


def test_long_names_leave_room_for_the_matrix():
    matplotlib.use("agg")
    import matplotlib.pyplot as plt

    m = MetricLogger([f"{'a long name ' * 10}{number}" for number in range(6)])
    ax = m.plot()
    ax.figure.draw_without_rendering()
    plt.close()
    assert len(set(ticks(ax))) == 6
    assert ax.bbox.width / ax.figure.dpi > 2.5
    assert ax.yaxis.label.get_window_extent().x0 >= 0
