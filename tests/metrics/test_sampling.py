import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from evalkit.metrics.calibration import BinnedGaps
from evalkit.metrics.groups import Groups
from evalkit.metrics.intervals import student
from evalkit.metrics.ranking import one_vs_rest
from evalkit.metrics.sampling import INDEPENDENT, Sampling
from evalkit.metrics.scores import Keys
from evalkit.metrics.thresholds import ThresholdRule, threshold_between
from evalkit.runs.blocks import Matrix


def grouped(codes, values, weights=None, **options):
    return Sampling(weights, Groups.of(codes, values - values.mean(), weights, **options))


def test_students_quantile():
    freedom = np.geomspace(1, 1e6, 500)
    assert student(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-8)


def test_equal_groups_give_the_t_interval_of_their_means():
    means = np.linspace(-1, 1, 20)
    codes = np.repeat(np.arange(20), 7)
    found = grouped(codes, means[codes]).mean(means[codes] + 5)
    low, high = stats.ttest_1samp(means + 5, 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx((low, high), abs=1e-4)


def test_copies_of_a_row_are_worth_that_row():
    hits = np.arange(60) % 4 > 0
    codes = np.repeat(np.arange(60), 25)
    sampling = grouped(codes, ~hits[codes] * 1.0)
    assert sampling.proportion(hits[codes]) == INDEPENDENT.proportion(hits)
    assert sampling.design_effect(hits[codes]) == pytest.approx(25, rel=0.02)


def test_groups_of_one_row_change_nothing():
    hits = np.random.default_rng(0).random(300) < 0.9
    assert grouped(np.arange(300), ~hits * 1.0).proportion(hits) == INDEPENDENT.proportion(hits)


def test_folding_thousands_of_groups_into_units_keeps_the_width():
    rng, codes = np.random.default_rng(0), np.repeat(np.arange(20_000), 5)
    wrong = rng.random(len(codes)) < rng.beta(0.4, 3.6, 20_000)[codes]
    folded, whole = (grouped(codes, wrong * 1.0, most=most).proportion(wrong) for most in (4096, 20_000))
    assert folded.high - folded.low == pytest.approx(whole.high - whole.low, rel=0.05)


@pytest.mark.parametrize(("count", "inequality"), [(30, 0), (100, 1)])
def test_shares_cover_and_equal_models_are_seldom_told_apart(count, inequality):
    rng, covered, differ = np.random.default_rng(0), 0, 0
    for _ in range(300):
        codes = np.repeat(np.arange(count), np.ceil(15 * rng.lognormal(0, inequality, count)).astype(int))
        base, new = (rng.random(len(codes)) < rng.beta(0.4, 3.6, count)[codes] for _ in range(2))
        sampling = grouped(codes, base * 1.0)
        found = sampling.proportion(base)
        covered += found.low <= 0.1 <= found.high
        differ += sampling.paired(base, new).p < 0.05
    assert covered >= 276 and differ <= 21


def test_a_perfect_score_on_few_patients_is_not_taken_for_certainty():
    codes = np.repeat(np.arange(20), 500)
    found = grouped(codes, np.zeros(len(codes))).proportion(np.ones(len(codes), bool))
    assert 0.8 < found.low < 0.97


@pytest.mark.parametrize("seed", range(5))
def test_influence_is_the_derivative_of_scikit_learns_figures(seed):
    rng = np.random.default_rng(seed)
    target, weights = np.arange(30) % 2, rng.uniform(0.5, 2, 30)
    score = np.round(target + rng.standard_normal(30), 0 if seed % 2 else 6)
    scores, keys = np.column_stack([-score, score]), Keys("ranking")
    one = one_vs_rest(Matrix.of(scores), target, keys.own(scores, target), keys, weights)[0][1]

    def figures(w):
        scorers = metrics.roc_auc_score, metrics.average_precision_score
        return np.array([scorer(target, score, sample_weight=w) for scorer in scorers])

    slopes = np.array(
        [(figures(weights + 1e-6 * np.eye(30)[i]) - figures(weights)) / 1e-6 for i in range(30)]
    )
    assert pytest.approx(slopes[target == 0], abs=1e-5) == one.negative_influence(score[target == 0]).T
    by_score = np.flatnonzero(target)[score[target == 1].argsort()]
    assert pytest.approx(slopes[by_score], abs=1e-5) == one.positive_influence().T


@pytest.mark.parametrize(("power", "truth"), [(1, 0), (2, 5 / 6 - 5 / 7)])
def test_the_ece_interval_covers_also_for_a_calibrated_model(power, truth):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(100):
        confidence = rng.beta(5, 1, 400)
        found = BinnedGaps(confidence, rng.random(400) < confidence**power, 15).ece()
        covered += found.low <= truth <= found.high
    assert covered >= 92


@pytest.mark.parametrize("rule", ["f1", "recall>=0.8", "precision >= 0.7", "cost:fp=1,fn=4"])
@pytest.mark.parametrize("seed", range(4))
def test_a_rule_picks_the_best_of_all_thresholds(rule, seed):
    rng = np.random.default_rng(seed)
    positive, weights = rng.random(80) < 0.3, rng.uniform(0.5, 2, 80)
    score = np.round(2 * positive + rng.standard_normal(80), 1).astype(np.float32)

    def merit(threshold):
        (_, alarms), (missed, found) = metrics.confusion_matrix(
            positive, score > threshold, sample_weight=weights
        )
        return {
            "f": 2 * found / (2 * found + alarms + missed),
            "r": -alarms if found >= 0.8 * (found + missed) else -np.inf,
            "p": found if found >= 0.7 * (found + alarms) else -np.inf,
            "c": -4 * missed - alarms,
        }[rule[0]]

    chosen = ThresholdRule.parse(rule).choose(score, positive, weights)
    assert merit(chosen) == pytest.approx(max(map(merit, [-99, *np.unique(score)])))


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("below", "above"), [(0, 1e-30), (-np.inf, 0), (-np.inf, -3), (0.5, np.inf), (0.1, 0.10000001), (-1, 1)]
)
def test_a_threshold_separates_its_two_scores(kind, below, above):
    assert kind(below) <= kind(threshold_between(kind(below), kind(above))) < kind(above)
