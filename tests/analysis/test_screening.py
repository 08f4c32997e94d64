import numpy as np
import pytest
from scipy.special import softmax

from evalkit.analysis.slices import find_slices

pytestmark = pytest.mark.filterwarnings("error")

N = 3000
RNG = np.random.default_rng(0)
TARGET = RNG.integers(0, 4, N)
PROBS = softmax(2.5 * (RNG.normal(size=(N, 4)) + 2.5 * np.eye(4)[TARGET]), axis=1)
PREDICTED, CONFIDENCE = PROBS.argmax(axis=1), PROBS.max(axis=1)
WRONG = PREDICTED != TARGET
GROUP = RNG.integers(0, 30, N)


def reason(name, column, loss=WRONG, **outcome):
    outcome = outcome or {"target": TARGET, "predicted": PREDICTED, "confidence": CONFIDENCE}
    result = find_slices(loss, {name: column}, **outcome)
    assert (name in result.columns) != bool(result.left_out)
    return dict(result.left_out).get(name, "")


def repeated(*texts):
    return [texts[i % len(texts)].format(i) for i in GROUP]


@pytest.mark.parametrize(
    "name", ["correct", "is_correct", "Loss", "absError", "residual", "top1_prob", "y_pred", "prob_cat"]
)
def test_names_of_outcomes(name):
    assert "outcome" in reason(name, GROUP)


@pytest.mark.parametrize(
    "name", ["name", "patientName", "E-mail", "phone_number", "file_name", "home address"]
)
def test_names_of_identifiers(name):
    assert "identifier" in reason(name, GROUP % 5)


@pytest.mark.parametrize(
    "name", ["hearing_loss", "credit_score", "target_market", "camera_name", "phone_model", "entropy", "宽度"]
)
def test_innocent_names(name):
    assert not reason(name, GROUP)


@pytest.mark.parametrize(
    ("column", "copied"),
    [
        (~WRONG, "right"),
        (np.where(WRONG, np.where(TARGET > 1, "over", "under"), "fine"), "right"),
        (np.where(WRONG, RNG.random(N), np.nan), "right"),
        (-np.log(PROBS[np.arange(N), TARGET]), "right"),
        ((PROBS[np.arange(N), TARGET, None] < PROBS).sum(axis=1), "right"),
        (CONFIDENCE * 100, "confidence"),
        (CONFIDENCE.round(2), "confidence"),
        (-(PROBS * np.log(PROBS)).sum(axis=1), "confidence"),
        *((PROBS[:, k], "confidence") for k in range(4)),
        (np.array(list("wxyz"))[TARGET], "target"),
        (np.array(list("wxyz"))[PREDICTED], "prediction"),
        (PREDICTED < 2, "prediction"),
    ],
)
def test_copies_of_a_classifier_s_outcome(column, copied):
    assert copied in reason("extra", column)


def test_copies_of_a_regressor_s_outcome():
    target = RNG.uniform(5, 10, N)
    residual = RNG.normal(0, 0.5, N)

    def why(column):
        return reason("extra", column, residual**2, target=target, predicted=target + residual)

    for column in (residual, np.abs(residual), residual / target, np.abs(residual) > 0.8):
        assert why(column) == "it restates the error"
    assert why(np.log(target)) == "it restates the target"
    assert why(target + residual) == "it restates the prediction"
    assert not why(target + RNG.normal(0, 0.3, N))


def test_a_real_cause_of_every_error_is_still_a_slice():
    rng = np.random.default_rng(0)
    blur, target = rng.random(100_000), rng.integers(0, 3, 100_000)
    wrong = (blur > 0.99) & (rng.random(100_000) < 0.6)
    for column in (blur, blur > 0.99):
        assert find_slices(wrong, {"blur": column}, target=target).found[0].share == pytest.approx(
            1, abs=0.05
        )
    offset = (rng.normal(size=N) + 20 * (GROUP == 3)) ** 2
    assert find_slices(offset, {"broken": GROUP == 3}, target=rng.random(N)).found[0].n == (GROUP == 3).sum()


@pytest.mark.parametrize(
    ("column", "content"),
    [
        (repeated("user{}@example.org"), "e-mail"),
        (["north"] * (N - 1) + ["ask kim@example.org"], "e-mail"),
        (repeated("/srv/scans/{}"), "paths"),
        (repeated("C:\\scans\\{}"), "paths"),
        (repeated("scans/{}.png"), "paths"),
        (repeated("https://example.org/{}"), "links"),
        (repeated("+44 20 7946 00{:02}"), "phone"),
        (repeated("(202) 555-01{:02}"), "phone"),
        (repeated("077009000{:02}"), "phone"),
        (2025550100 + GROUP, "phone"),
        (repeated("192.0.2.{}"), "network"),
        (repeated("Maria Example", "Jan van Sample", "Test, Wei"), "names"),
        (repeated("Dr. Quux", "Dr Vance", "locum"), "names"),
        ([f"Zq{chr(97 + i % 26)} Xy{chr(97 + i // 26)}" for i in GROUP], "names"),
        (repeated("the lens was wet on visit number {}"), "free text"),
        ([f"k{i}" for i in range(N)], "every value"),
        (np.arange(N) * 7, "every value"),
    ],
)
def test_identifiers_by_content(column, content):
    assert content in reason("extra", column)


@pytest.mark.parametrize(
    "column",
    [
        repeated("New York", "San Jose", "Cape Town", "Oslo"),
        repeated("San Jose", "Sofia", "Santa Maria", "Lima"),
        repeated("North Wing", "East Wing", "West Wing"),
        repeated("image/png", "image/jpeg", "n/a"),
        repeated("1.2.{}"),
        repeated("2024-01-10", "2024-02-11"),
        repeated("18-25", "26-40", "640x480", "img@2x"),
        RNG.random(N),
        TARGET // 2,
    ],
)
def test_innocent_content(column):
    assert not reason("extra", column)


def test_sizes_may_all_differ():
    assert not reason("file_size", RNG.permutation(N) * 1000)


@pytest.mark.parametrize(
    ("name", "values", "left_out"),
    [
        ("reviewer", ("kmueller", "tjones"), True),
        ("created_by", ("kmueller", "tjones"), True),
        ("customer", ("Zbigniew Quux", "Xiomara Vance"), True),
        ("customer", ("retail", "business"), False),
        ("annotator", ("A", "rater_b", "R17"), False),
        ("city", ("New York", "San Diego"), False),
        ("city", ("San Jose", "Sofia", "Oslo"), False),
        ("patientTown", [f"Port {letter}aria" for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ"], False),
        ("department", ("Internal Medicine", "Intensive Care", "General Surgery"), False),
        ("clinician", ("Maria", "John"), True),
        ("site_manager", ("Zbigniew Quux", "none"), True),
        ("seen_by", ("Zbigniew Quux", "Xiomara Vance"), True),
        ("sender", ("human", "robot"), False),
    ],
)
def test_a_header_about_people_gives_away_their_names(name, values, left_out):
    assert ("people's names" in reason(name, repeated(*values))) == left_out
