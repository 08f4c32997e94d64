import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import binomtest
from sklearn import metrics

from evalkit.metrics import rates
from evalkit.metrics.counts import Cells

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]

ROWS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4), st.floats(0.01, 10)), min_size=1, max_size=30)


def sample(n, k, seed=0):
    rng = np.random.default_rng(seed)
    target = rng.integers(0, k, n)
    return target, np.where(rng.random(n) < 0.6, target, rng.integers(0, k, n))


@pytest.mark.parametrize(("n", "k"), [(12, 9), (300, 2), (300, 12)])
@pytest.mark.parametrize("weighted", [False, True])
def test_figures_agree_with_scikit_learn(n, k, weighted):
    y, p = sample(n, k)
    w = np.random.default_rng(1).random(n) if weighted else None
    cells = Cells.of(y, p, k, w)
    expected = {
        "accuracy": metrics.accuracy_score(y, p, sample_weight=w),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, p, sample_weight=w),
        "macro_iou": metrics.jaccard_score(y, p, average="macro", sample_weight=w),
        "mcc": metrics.matthews_corrcoef(y, p, sample_weight=w),
        "kappa": metrics.cohen_kappa_score(y, p, sample_weight=w),
    }
    for average in "macro", "micro", "weighted":
        figures = metrics.precision_recall_fscore_support(y, p, average=average, sample_weight=w)
        expected |= {f"{average}_{name}": figures[i] for i, name in enumerate(["precision", "recall", "f1"])}
    assert {name: estimate.value for name, estimate in rates.overall(cells).items()} == pytest.approx(
        expected
    )

    (tn, fp), (fn, tp) = metrics.multilabel_confusion_matrix(
        y, p, labels=range(k), sample_weight=w
    ).transpose(1, 2, 0)
    with np.errstate(invalid="ignore"):
        expected = [
            tp / (tp + fp),
            tp / (tp + fn),
            2 * tp / (2 * tp + fp + fn),
            (tp + tn) / (tp + tn + fp + fn),
        ]
        expected += [tn / (tn + fp), tp / (tp + fp + fn)]
    assert_allclose([value for value, _, _ in rates.per_class(cells).values()], expected)


def test_an_ignored_class_agrees_with_leaving_its_label_out():
    y, p = sample(200, 4)
    y, p = y[y > 0], p[y > 0]
    ours = rates.averages(*Cells.of(y, p, 4).margins, ignored=0)
    for average in "macro", "micro", "weighted":
        assert ours[f"{average}_f1"] == pytest.approx(
            metrics.f1_score(y, p, labels=[1, 2, 3], average=average)
        )


def test_averages_take_a_resample_axis():
    each = [Cells.of(*sample(40, 6, seed), 6).margins for seed in range(3)]
    for name, values in rates.averages(*np.stack(each, 1)).items():
        assert_allclose(values, [rates.averages(*margins)[name] for margins in each])


def test_billions_of_rows_do_not_overflow():
    small = Cells.of(*sample(100, 3), 3)
    large = Cells(3, small.true, small.predicted, small.count * 10**9)
    for name, estimate in rates.overall(large).items():
        assert estimate.value == pytest.approx(rates.overall(small)[name].value)
        assert 0 < estimate.high - estimate.low < 1e-4


def test_proportions_get_wilson_intervals():
    cells = Cells.of(*sample(90, 3), 3)
    hits, support, _ = cells.margins
    accuracy, (_, low, high) = rates.overall(cells)["accuracy"], rates.per_class(cells)["recall"]
    assert_allclose([accuracy.low, accuracy.high], binomtest(hits.sum(), 90).proportion_ci(method="wilson"))
    assert_allclose([low[1], high[1]], binomtest(hits[1], support[1]).proportion_ci(method="wilson"))


@pytest.mark.parametrize("ignored", [None, 5])
def test_the_jackknife_matches_leaving_each_row_out(ignored, monkeypatch):
    monkeypatch.setattr(rates, "_BLOCK", 4)
    y, p = sample(20, 7)
    y[y == ignored] = 0
    cells = Cells.of(y, p, 7)
    values = rates.averages(*cells.margins, ignored)
    without = [Cells.of(np.delete(y, row), np.delete(p, row), 7).margins for row in range(20)]
    left = rates.averages(*np.stack(without, 1), ignored)
    for name, (variance, bias) in rates._jackknife(cells, ignored, values).items():
        assert variance == pytest.approx(19**2 / 20 * left[name].var())
        assert bias == pytest.approx(19 * (left[name].mean() - values[name]), abs=1e-12)


@given(ROWS, st.booleans())
def test_intervals_hold_their_value_and_have_width(rows, weighted):
    y, p, w = map(np.array, zip(*rows, strict=True))
    cells = Cells.of(y, p, 6, w if weighted else None)
    estimates = {name: np.array([[e.value], [e.low], [e.high]]) for name, e in rates.overall(cells).items()}
    for name, (value, low, high) in (estimates | rates.per_class(cells)).items():
        bounded = ~np.isnan(low)
        assert name in ("mcc", "kappa") or (bounded == ~np.isnan(value)).all()
        assert ((low <= value) & (value <= high) & (low < high) & (high <= 1))[bounded].all(), name


@pytest.mark.parametrize("weight", [None, 0.1])
def test_a_perfect_score_is_still_uncertain(weight):
    y = np.arange(100) % 10
    for estimate in rates.overall(Cells.of(y, y, 10, weight and np.full(100, weight))).values():
        assert estimate.value == pytest.approx(1) == estimate.high
        assert 0.95 < estimate.low < 0.97


def test_a_rare_class_widens_a_perfect_macro_average():
    y = np.arange(1000) < 5
    assert rates.overall(Cells.of(y, y, 2))["macro_recall"].low < 0.85


def test_a_constant_prediction_has_no_mcc_and_a_kappa_without_bounds():
    overall = rates.overall(Cells.of(np.arange(50) % 2, np.zeros(50, int), 2))
    assert overall["kappa"].value == 0
    assert np.isnan([overall["mcc"].value, overall["kappa"].low]).all()


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_equal_weights_change_no_interval(scale):
    y, p = sample(60, 8)
    plain, weighted = Cells.of(y, p, 8), Cells.of(y, p, 8, np.full(60, scale))
    for name, estimate in rates.overall(plain).items():
        assert vars(rates.overall(weighted)[name]) == pytest.approx(vars(estimate))
    assert_allclose(*(list(rates.per_class(cells).values()) for cells in (plain, weighted)))


def plain_macro_f1(matrices):
    totals = matrices.sum(-1) + matrices.sum(-2)
    return (2 * matrices.diagonal(0, -2, -1) / np.maximum(totals, 1e-12)).sum(-1) / (totals > 0).sum(-1)


@pytest.mark.parametrize(
    ("n", "accuracy", "imbalance"), [(2000, 0.9, 1), (360, 0.98, 1), (100, 0.98, 1), (500, 0.9, 50)]
)
def test_macro_f1_covers_and_is_not_much_wider_than_the_bootstrap(n, accuracy, imbalance):
    rng = np.random.default_rng(0)
    population = np.geomspace(imbalance, 1, 10)[:, None] * np.where(np.eye(10), accuracy, (1 - accuracy) / 9)
    population /= population.sum()
    tables = rng.multinomial(n, population.ravel(), 600)
    bounds = [rates.overall(Cells.at(np.flatnonzero(t), 10, t[t > 0]))["macro_f1"] for t in tables]
    truth = plain_macro_f1(population)
    assert np.mean([bound.low <= truth <= bound.high for bound in bounds]) >= 0.93
    resampled = plain_macro_f1(rng.multinomial(n, tables[:50] / n, (200, 50)).reshape(200, 50, 10, 10))
    bootstrap = np.ptp(np.quantile(resampled, [0.025, 0.975], axis=0), axis=0).mean()
    assert np.mean([bound.high - bound.low for bound in bounds[:50]]) <= 1.5 * bootstrap


def test_macro_f1_covers_when_few_rows_a_class_bias_it():
    # Every class has precision and recall 0.6 + 0.4 / k in the population.
    bounds = [rates.overall(Cells.of(*sample(5000, 1000, seed), 1000))["macro_f1"] for seed in range(40)]
    assert np.mean([bound.value for bound in bounds]) < 0.58
    assert np.mean([bound.low <= 0.6004 <= bound.high for bound in bounds]) >= 0.9


def test_published_imagenet_figures(published):
    table = pd.read_csv(published / "imagenet_resnet34.csv")
    overall = rates.overall(Cells.of(table["true_label"].to_numpy(), table["pred_label"].to_numpy(), 1000))
    assert_allclose([overall["accuracy"].value, overall["macro_f1"].value], [0.75112, 0.74796], atol=5e-6)
