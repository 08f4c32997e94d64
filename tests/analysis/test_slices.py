import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from evalkit.analysis import slices
from evalkit.analysis.slices import breakdown, find_slices
from evalkit.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")


def world(n=10_000, seed=0):
    rng = np.random.default_rng(seed)
    table = {
        "camera": rng.choice(["day", "night", "dusk", "dawn", "indoor"], n),
        "site": rng.integers(0, 10, n),
        "width": rng.random(n),
    }
    return rng, table, rng.integers(0, 10, n)


def errors(rng, inside, rate=0.4):
    return rng.random(len(inside)) < np.where(inside, rate, 0.08)


def names(result):
    return [found.description for found in result.found]


def test_figures_of_a_slice():
    rng, table, target = world()
    inside = table["camera"] == "night"
    wrong, confidence = errors(rng, inside), rng.random(len(target))
    result = find_slices(wrong, table, target=target, confidence=confidence)
    (found,) = result.found
    assert (found.description, found.columns, found.n) == ("camera = night", ("camera",), inside.sum())
    interval = binomtest(int(wrong[inside].sum()), found.n).proportion_ci(method="wilson")
    assert (found.error.low, found.error.high) == pytest.approx(tuple(interval))
    assert (found.error.value, found.rest) == pytest.approx((wrong[inside].mean(), wrong[~inside].mean()))
    assert found.expected == pytest.approx(pd.Series(wrong).groupby(target).transform("mean")[inside].mean())
    assert found.share == pytest.approx(wrong[inside].sum() / wrong.sum())
    assert found.examples == tuple(np.argsort(-confidence * (wrong & inside))[:8])
    assert not found.shareable and 0 < found.p_adjusted < 1e-50
    assert result.columns == ("camera", "site", "width") and result.sample is None and result.tried > 400


def test_pure_noise_rarely_gives_a_slice():
    alarms = 0
    for seed in range(200):
        rng, table, target = world(1000, seed)
        alarms += bool(find_slices(rng.random(1000) < 0.08, table, target=target).found)
    assert alarms <= 10


def test_a_planted_pair_is_nearly_always_found():
    hits = 0
    for seed in range(50):
        rng, table, target = world(seed=seed)
        wrong = errors(rng, (table["camera"] == "night") & (table["site"] == 3), 0.24)
        hits += names(find_slices(wrong, table, target=target)) == ["camera = night and site = 3"]
    assert hits >= 45


def test_a_hard_class_is_no_slice():
    rng, table, target = world()
    table |= {"outdoors": (target < 2) ^ (rng.random(len(target)) < 0.1), "family": target // 2}
    assert not find_slices(errors(rng, target < 2), table, target=target).found


def test_one_weakness_is_listed_once_and_two_twice():
    rng, table, target = world()
    night = table["camera"] == "night"
    table["dark"] = night ^ (rng.random(len(night)) < 0.01)
    assert names(find_slices(errors(rng, night), table, target=target)) == ["camera = night"]
    wrong = errors(rng, night | (table["width"] < 0.1))
    assert names(find_slices(wrong, table, target=target)) == ["camera = night", "width < 0.1"]


def test_a_refinement_is_listed_when_it_is_worse_still():
    rng, table, target = world()
    night = table["camera"] == "night"
    wrong = errors(rng, night, np.where(table["site"] == 3, 0.8, 0.3))
    assert set(names(find_slices(wrong, table, target=target))) == {
        "camera = night",
        "camera = night and site = 3",
    }


def test_a_slight_difference_is_no_slice_and_hides_none():
    rng, table, target = world(200_000)
    rate = np.where(table["width"] < 0.5, 0.34, 0.3) + 0.2 * (table["width"] > 0.99)
    assert names(find_slices(rng.random(len(rate)) < rate, table, target=target)) == ["width ≥ 0.99"]


@pytest.mark.parametrize(
    ("column", "description"),
    [
        (lambda inside, x: inside, "c = true"),
        (lambda inside, x: np.where(inside, np.nan, x), "c is missing"),
        (lambda inside, x: [None if i else "a" for i in inside], "c is missing"),
        (lambda inside, x: pd.Series(np.where(inside, None, x > 0.5), dtype="boolean"), "c is missing"),
        (lambda inside, x: pd.Categorical(np.where(inside, "<b>", "猫")), "c = <b>"),
        (lambda inside, x: pa.array(np.where(inside, 17, x * 40).astype(int)), "c = 17"),
        (lambda inside, x: [7 if i else "x" for i in inside], "c = 7"),
        (lambda inside, x: np.where(inside, 2**60 + 1, 2**60), None),
        (lambda inside, x: np.where(inside, 0.7, 0.1).astype(np.float32), "c = 0.7"),
        (lambda inside, x: np.where(inside, x + 1, 0) * 1e-9, "c ≥ 1e-09"),
        (lambda inside, x: np.where(inside, -x - 5, -x), "c < -"),
        (
            lambda inside, x: np.datetime64("2024-03-01") + np.where(inside, 0, -1 - x * 300).astype("m8[D]"),
            "c ≥ 2024-0",
        ),
        (lambda inside, x: np.where(inside, "2024-03-01 10:00", "2024-01-01 09:30"), "c = 2024-03-01"),
    ],
)
def test_kinds_of_column(column, description):
    rng, table, target = world(3000)
    inside = np.arange(3000) < 300
    result = find_slices(errors(rng, inside, 0.6), {"c": column(inside, table["width"])}, target=target)
    if description is None:
        assert result.left_out == (("c", "it holds phone or account numbers"),)
    else:
        (found,) = result.found
        assert found.description.startswith(description) and found.n == pytest.approx(300, rel=0.25)


@pytest.mark.parametrize("seed", range(5))
def test_a_description_selects_exactly_the_rows_counted(seed):
    rng, _, target = world(seed=seed)
    frame = pd.DataFrame({"a": rng.lognormal(3, 2, 10_000), "b": rng.normal(size=10_000).round(1)})
    wrong = errors(rng, ((frame.a > 70) & (frame.b < -0.4)) | frame.b.between(0.3, 0.8))
    result = find_slices(wrong, frame, target=target)
    assert result.found
    for found in result.found:
        rows = frame.eval(found.description.replace("≥", ">=").replace("≤", "<="))
        assert (found.n, found.error.value) == (rows.sum(), wrong[rows].mean())


def test_tables_of_every_kind_agree():
    rng, table, target = world(2000)
    wrong = errors(rng, table["site"] == 3)
    plain = find_slices(wrong, table, target=target)
    assert names(plain) == ["site = 3"]
    assert find_slices(wrong.astype(int), pd.DataFrame(table), target=pd.Series(target)) == plain
    assert find_slices(wrong.tolist(), pa.table(table), target=[f"class {i}" for i in target]) == plain


def test_a_patient_is_searched_but_not_shareable():
    rng, _, target = world()
    patient = rng.integers(0, 100, len(target))
    for column in ({"patient_id": patient}, {"batch": np.char.add("P", patient.astype(str))}):
        (found,) = find_slices(errors(rng, patient == 42, 0.6), column, target=target).found
        assert found.description.endswith("42") and not found.shareable


def test_a_pair_among_hundreds_of_columns():
    rng, table, target = world(5000)
    table = {f"x{i}": rng.integers(0, 4, 5000) for i in range(200)} | table
    wrong = errors(rng, (table["x150"] == 1) & (table["camera"] == "dusk"))
    (found,) = find_slices(wrong, table, target=target).found
    assert set(found.columns) == {"x150", "camera"}


def test_a_sample_is_searched_but_figures_are_exact(monkeypatch):
    monkeypatch.setattr(slices.finder, "SAMPLE", 3000)
    rng, table, target = world(30_000)
    table["camera"][-1] = "aerial"  # sorts first, and is not in the sample
    inside = (table["camera"] == "night") & (table["width"] >= 0.5)
    wrong = errors(rng, inside, 0.6)
    result = find_slices(wrong, table, target=target)
    (found,) = result.found
    assert result.sample == 3000 and found.columns == ("camera", "width")
    inside = (table["camera"] == "night") & (table["width"] >= float(found.description.split()[-1]))
    assert (found.n, found.error.value) == (inside.sum(), wrong[inside].mean())


def test_traits_and_clusters():
    rng, table, target = world(3000)
    blob = np.arange(3000) < 90
    embeddings = rng.normal(size=(3000, 16)) + 8 * blob[:, None] + 1000
    embeddings[-1] = np.nan
    traits = {"width": rng.random(3000), "size": np.full(3000, 32.0)}
    wrong = errors(rng, blob | (traits["width"] < 0.1), 0.7)
    result = find_slices(wrong, table, target=target, traits=traits, embeddings=embeddings)
    assert result.derived == ("width (derived)", "embedding cluster")
    assert {found.columns for found in result.found} == {("width (derived)",), ("embedding cluster",)}
    assert all(found.shareable for found in result.found)


def test_regression_ignores_an_outlier_and_the_size_of_the_target():
    rng, table, _ = world(3000)
    target = rng.lognormal(size=3000)
    table["rooms"] = target * rng.lognormal(0, 0.3, 3000)
    loss = (target * rng.normal(size=3000)) ** 2
    loss[0] = 1e6
    assert not find_slices(loss, table, target=target).found


def test_regression_finds_a_slice():
    rng, table, _ = world(3000)
    inside = table["site"] == 3
    loss = np.where(inside, 4, 1) * rng.standard_t(5, 3000) ** 2
    (found,) = find_slices(loss, table, target=rng.random(3000)).found
    assert found.description == "site = 3" and found.error.value == pytest.approx(loss[inside].mean())
    assert found.examples[0] == (loss * inside).argmax()


def test_noisy_mnist(data_dir):
    run = dict(np.load(data_dir / "runs" / "noisy-mnist" / "predictions.npz"))
    traits = {"brightness": run["images"].mean(axis=(1, 2)), "contrast": run["images"].std(axis=(1, 2))}
    loss, metadata = (run["predicted"] - run["target"]) ** 2, {name: run[name] for name in ("digit", "noise")}
    first = find_slices(loss, metadata, target=run["target"], traits=traits).found[0]
    assert first.description == "noise = removed"
    assert (first.error.value, first.rest) == pytest.approx((0.00402, 0.00074), abs=5e-6)


@pytest.mark.parametrize("n", [1, 2, 7, 100])
@pytest.mark.parametrize("value", [False, True, 0.0, 2.5])
def test_nothing_to_find(n, value):
    _, table, target = world(n)
    table |= {"empty": [None] * n, "lists": [[1, 2]] * n}
    assert not find_slices(np.full(n, value), table, target=target, embeddings=np.zeros((n, 3))).found
    assert find_slices(np.full(n, value), None, target=target).tried == 0


@pytest.mark.parametrize(
    ("loss", "metadata", "target", "message"),
    [
        ([True, False], {"a": [1]}, [0, 1], "Expected 2 rows in the column 'a', got 1"),
        ([True, False], {}, [0], "Expected 2 rows"),
        ([True, False], [[1], [2]], [0, 1], "a dict of columns"),
        ([True, False], pd.DataFrame([[1, 2]] * 2, columns=["a", "a"]), [0, 1], "Two columns"),
        ([True, False], {}, ["a", None], "target is .* in rows 1"),
        ([0.5, np.nan], {}, [0, 1], "loss is .* in rows 1"),
        ([0.5, -1], {}, [0, 1], "negative in row 1"),
        ([], {}, [], "one value an example"),
    ],
)
def test_bad_input(loss, metadata, target, message):
    with pytest.raises(InputError, match=message):
        find_slices(loss, metadata, target=target)


def test_no_heavy_imports():
    code = """
import sys, numpy as np, pyarrow as pa
from evalkit.analysis.slices import find_slices
from evalkit.analysis.suspects import find_suspects
from evalkit.runs.arrow import from_strings
rows = np.arange(1000)
camera = pa.chunked_array([from_strings(["a", "b", None, "b"] * 250)])
assert find_slices(rows % 8 == 0, {"camera": camera}, target=rows % 3, embeddings=np.eye(5)[rows % 5]).found
find_suspects(rows % 3, np.eye(3)[rows % 2])
print(*{"pandas", "scipy", "sklearn"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""


def levels(table):
    return [(level.value, level.n, level.error.value) for level in table.levels]


def test_breakdown_by_value():
    table = breakdown([True, False, True, True, False], "camera", ["b", "b", "a", None, " "])
    assert levels(table) == [("a", 1, 1), ("b", 2, 0.5), ("(missing)", 2, 0.5)]
    assert table.levels[1].examples == (0,) and table.shareable
    assert levels(breakdown([1.0, 3.0, 8.0], "k", [10, 10, 2])) == [("2", 1, 8), ("10", 2, 2)]
    assert levels(breakdown([True], "k", [None])) == [("(missing)", 1, 1)]


def test_breakdown_by_range():
    table = breakdown(np.arange(1000) < 100, "age", np.arange(1000) / 10)
    assert levels(table)[:2] == [("age < 10", 100, 1), ("10 ≤ age < 20", 100, 0)]
    assert levels(table)[9:] == [("age ≥ 90", 100, 0)]


def test_breakdown_of_many_values_keeps_every_row_and_no_path():
    table = breakdown(np.arange(600) % 7 == 0, "source", [f"/data/ann/s{i % 300}" for i in range(600)])
    assert len(table.levels) == 201 and levels(table)[-1][:2] == ("(100 more)", 200)
    assert table.levels[0].value == "s0" and not table.shareable


CELLS = [
    st.floats(min_value=-1e300, max_value=1e300) | st.sampled_from([np.nan, np.inf]),
    st.floats(width=32),
    st.integers(-(2**63), 2**63 - 1),
    st.integers(0, 30),
    st.booleans(),
    st.text(max_size=3),
    st.dates(),
]


@given(st.one_of([st.lists(cell | st.none(), min_size=20, max_size=60) for cell in CELLS]), st.booleans())
def test_any_column_is_searched_or_left_out_and_breaks_down_whole(column, regression):
    n = len(column)
    loss = np.arange(n) % 3 * 0.5 if regression else np.arange(n) % 3 == 0
    result = find_slices(loss, {"a": column, "b": column[::-1]}, target=np.arange(n) % 2)
    assert len(result.columns) + len(result.left_out) == 2
    table = breakdown(loss, "a", column)
    assert sum(level.n for level in table.levels) == n
    assert sum(level.n * level.error.value for level in table.levels) == pytest.approx(loss.sum())
