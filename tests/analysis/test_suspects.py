import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from pages import altered
from scipy.special import logsumexp, softmax

from evalkit import evaluate
from evalkit.analysis.suspects import find, find_suspects
from evalkit.analysis.suspects.candidates import POWERS, read_candidates
from evalkit.errors import InputError
from evalkit.render.page import render_page
from evalkit.runs.blocks import ArraySource, Matrix


def calibrated(n=4000, k=10, lead=3.5, seed=0):
    """True classes, and the exact logits of a model that sees them through Gaussian noise."""
    rng = np.random.default_rng(seed)
    true = rng.integers(0, k, n)
    signal = rng.standard_normal((n, k), np.float32)
    signal[np.arange(n), true] += lead
    return true, signal * np.float32(lead)


def flipped(true, k, rate, seed=1):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(len(true)) < rate, (true + rng.integers(1, k, len(true))) % k, true)


def f1(found, wrong):
    return 2 * wrong[found.rows].sum() / (len(found.rows) + wrong.sum())


def test_a_class_without_rows():
    found = find_suspects([0] * 5 + [1] * 5, [[0.9, 0.05, 0.05]] * 4 + [[0.05, 0.9, 0.05]] * 6)
    assert (found.rows.tolist(), found.given.tolist(), found.suggested.tolist()) == ([4], [0], [1])


@pytest.mark.parametrize("k", [2, 3, 10, 200])
@pytest.mark.parametrize("rate", [0.03, 0.3])
def test_nearly_as_good_as_knowing_the_noise(k, rate):
    true, logits = calibrated(k=k, lead=4)
    given = flipped(true, k, rate)
    own = softmax(logits.astype(float), axis=1)[np.arange(len(true)), given]
    flips = (1 - own) * rate / (k - 1)
    ideal, wrong = flips > own * (1 - rate), given != true
    best = 2 * (ideal & wrong).sum() / (ideal.sum() + wrong.sum())
    assert f1(find_suspects(given, logits, "logits"), wrong) > best - 0.04


def test_a_model_that_has_learnt_the_flips():
    true, logits = calibrated()
    given = np.where(np.random.default_rng(1).random(len(true)) < 0.3, (true + 1) % 10, true)
    clean = softmax(logits, axis=1)
    assert f1(find_suspects(given, 0.7 * clean + 0.3 * np.roll(clean, 1, axis=1)), given != true) > 0.85


@pytest.mark.parametrize("temperature", [0.3, 1, 3])
def test_clean_labels_get_few_flags_however_confident_the_model(temperature):
    true, logits = calibrated(lead=3)
    assert (logits.argmax(axis=1) != true).mean() > 0.08
    assert len(find_suspects(true, logits / temperature, "logits").rows) < 0.01 * len(true)


@pytest.mark.parametrize("k", [2, 10])
def test_a_model_that_guesses_accuses_no_label(k):
    true, logits = calibrated(k=k)
    found = find_suspects(true[::-1], logits, "logits")
    assert not len(found.rows) and found.unclear == tuple(range(k))


def largest_share(found, given):
    return (np.bincount(found.given, minlength=given.max() + 1) / np.bincount(given)).max()


def rare_class(n, share, lead, overlooked=0.0):
    """Two classes and a calibrated model, to which `overlooked` of the rare class look like the other."""
    rng = np.random.default_rng(0)
    true = (rng.random(n) < share).astype(int)
    looks_rare = true * (rng.random(n) >= overlooked)
    logit = lead * (rng.standard_normal(n) + lead * (looks_rare - 0.5)) + np.log(share)
    return true, np.column_stack([np.zeros(n), logit])


@pytest.mark.parametrize(("n", "k", "lead"), [(10_000, 10, 1), (3000, 4, 0.7), (6000, 50, 1.5)])
@pytest.mark.parametrize("temperature", [0.3, 1, 3])
def test_a_weak_model_gets_a_short_list(n, k, lead, temperature):
    true, logits = calibrated(n, k, lead)
    found = find_suspects(true, logits / temperature, "logits")
    assert 0 < largest_share(found, true) < 0.05
    assert len(found.unclear) > k / 2
    assert np.median(found.score) < 0.5 and (np.diff(found.score) <= 0).all()


def test_a_weak_model_with_no_degrees_of_confidence_gets_a_short_list():
    true, logits = calibrated(lead=1.5)
    found = find_suspects(true, np.eye(10)[logits.argmax(axis=1)])
    assert largest_share(found, true) < 0.05 and len(found.unclear) == 10


def test_a_model_that_barely_beats_guessing_does_not_accuse_most_labels():
    true, logits = calibrated(n=1000, k=20, lead=0.6)
    found = find_suspects(true, logits, "logits")
    assert len(found.rows) < 0.05 * len(true) and len(found.unclear) > 10


def test_a_short_list_holds_the_strongest_suspects():
    true, logits = calibrated(lead=1.5)
    given = flipped(true, 10, 0.2)
    found = find_suspects(given, logits, "logits")
    assert found.unclear and (given != true)[found.rows].mean() > 0.7


@pytest.mark.parametrize(("n", "share", "lead"), [(20_000, 0.02, 2.5), (5000, 0.06, 5)])
def test_rare_rows_that_the_model_overlooks_are_not_blamed_on_the_labels(n, share, lead):
    true, logits = rare_class(n, share, lead, overlooked=0.3)
    found = find_suspects(true, logits, "logits")
    assert 0 < largest_share(found, true) < 0.05 and found.unclear == (1,)


@pytest.mark.parametrize(("lead", "rate"), [(5, 0.05), (2, 0.2)])
def test_plain_noise_is_found_in_a_rare_class(lead, rate):
    true, logits = rare_class(10_000, 0.02, lead)
    given = flipped(true, 2, rate)
    found = find_suspects(given, logits, "logits")
    assert f1(found, given != true) > 0.9 and not found.unclear


def test_one_noisy_class_is_listed_in_full():
    true, logits = calibrated(lead=4)
    given = np.where((true == 2) & (np.arange(len(true)) % 4 == 0), 5, true)
    found = find_suspects(given, logits, "logits")
    assert f1(found, given != true) > 0.9 and not found.unclear


def test_the_page_names_the_unclear_classes():
    true, logits = rare_class(3000, 0.05, lead=4, overlooked=0.3)
    results = evaluate(logits=logits, target=true, classes=["honest", "fraud"]).results
    assert "In 1 class (fraud), wrong labels cannot be told apart" in " ".join(render_page(results).split())
    clear = altered(results, suspects=replace(results.suspects, unclear=()))
    assert "suspects-unclear" not in render_page(clear)


def test_a_class_that_the_model_cannot_predict_is_not_blamed_on_the_labels():
    true, logits = calibrated()
    logits[:, 3] = -50
    given = np.where(true == 3, 3, flipped(true, 10, 0.05))
    found = find_suspects(given, logits, "logits")
    assert 3 not in found.given and 3 in found.unclear
    assert f1(found, (given != true) & (given != 3)) > 0.8


def test_one_stray_label_of_an_unpredicted_class_is_flagged():
    true, logits = calibrated(k=3)
    logits = np.pad(logits, ((0, 0), (0, 1)), constant_values=-50)
    given = flipped(true, 3, 0.05)
    given[0] = 3
    assert 0 in find_suspects(given, logits, "logits").rows


def test_most_labels_may_be_wrong():
    true, logits = calibrated()
    given = flipped(true, 10, 0.7)
    assert f1(find_suspects(given, logits, "logits"), given != true) > 0.95


def test_suspects_are_disagreements_in_order():
    true, logits = calibrated()
    given = flipped(true, 10, 0.1)
    found = find_suspects(given, logits, "logits")
    assert (np.diff(found.score) <= 0).all() and found.score[-1] > 0 and found.score[0] <= 1
    assert (found.given == given[found.rows]).all() and (found.given != found.suggested).all()
    assert (found.suggested == logits[found.rows].argmax(axis=1)).all()
    assert found.sample is None


def test_row_order_and_form_of_scores_do_not_matter():
    true, logits = calibrated()
    given = flipped(true, 10, 0.1)
    rows = set(find_suspects(given, logits, "logits").rows)
    order = np.argsort(given, kind="stable")
    assert set(order[find_suspects(given[order], logits[order] + 50, "logits").rows]) == rows
    frame = pd.DataFrame(softmax(logits.astype(float), axis=1))
    assert set(find_suspects(pd.Series(given, dtype=float), frame).rows) == rows


@dataclass
class Counted:
    array: np.ndarray
    reads: int = 0

    def __len__(self):
        return len(self.array)

    def pieces(self):
        self.reads += 1
        yield from np.array_split(self.array, 7)


class Pickling(ThreadPoolExecutor):
    def submit(self, *task):
        return super().submit(*pickle.loads(pickle.dumps(task)))


def test_blocks_change_nothing_and_are_read_once(monkeypatch):
    monkeypatch.setattr(find, "SAMPLE", 1500)
    monkeypatch.setattr(find, "CHUNK_ROWS", 100)
    true, logits = calibrated(k=600, lead=5)
    given = flipped(true, 600, 0.1)
    whole = find_suspects(given, logits, "logits")
    assert whole.sample == 1500 and f1(whole, given != true) > 0.9
    source = Counted(logits)
    with Pickling(2) as executor:
        parts = Matrix(tuple(map(ArraySource, np.array_split(logits, 13))), 600, executor)
        for scores in (Matrix((source,), 600), parts):
            found = find_suspects(given, scores, "logits")
            assert np.array_equal(found.rows, whole.rows) and np.array_equal(found.score, whole.score)
    assert source.reads == 1


def test_candidates_and_the_other_classes_weigh_as_the_whole_row():
    true, logits = calibrated(n=50, k=40, lead=2)
    found = read_candidates(true, Matrix.of(logits), "logits", np.ones(50, bool))
    for power in POWERS:
        logit, count = found.other_classes(power)
        total = logsumexp(np.vstack([power * found.logits, power * logit + count]), axis=0)
        exact = logsumexp(power * (logits - logits.max(axis=1, keepdims=True)), axis=1)
        np.testing.assert_allclose(total, exact, atol=0.02)


@pytest.mark.filterwarnings("error")
def test_zeros_masks_and_saturation():
    true, logits = calibrated(lead=5)
    given = flipped(true, 10, 0.1)
    probs = softmax(logits, axis=1)
    for scores, kind in [
        (probs.astype(np.float16), "probs"),
        (probs.round(2), "probs"),
        (np.eye(10, dtype=int)[true], "probs"),
        (np.where(probs < 1e-6, -np.inf, logits), "logits"),
        (logits * 1000, "logits"),
    ]:
        assert f1(find_suspects(given, scores, kind), given != true) > 0.95


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("target", "scores"),
    [([0], [[0.9, 0.1]]), ([0, 1, 1], np.eye(2)[[0, 1, 1]]), ([0, 1, 2, 3] * 50, np.full((200, 4), 0.25))],
)
def test_nothing_to_flag(target, scores):
    found = find_suspects(target, scores)
    assert len(found.rows) == len(found.given) == len(found.suggested) == len(found.score) == 0


@pytest.mark.parametrize(
    ("target", "scores", "kind", "message"),
    [
        ([0, 1], [[0.5, 0.5]], "probs", "Expected 2 rows in scores, got 1"),
        ([0, 2], np.eye(2), "probs", "from 0 to 1.*got 2. Check rows 1"),
        ([0, 0.5], np.eye(2), "probs", "got 0.5"),
        (["a", "b"], np.eye(2), "probs", "positions from 0"),
        ([], np.empty((0, 2)), "probs", "one value an example"),
        ([0, 1], [0.2, 0.9], "probs", "a row of numbers"),
        ([0, 1], [[0.2], [0.9]], "probs", "stack 1 - p and p"),
        ([0, 1], [[1, 0], [0.1, np.nan]], "probs", "NaN or infinite in rows 1"),
        ([0, 1], [[3, -1], [0, 2]], "probs", "kind='logits'"),
        ([0, 1], np.eye(2), "ranking", "'probs' or 'logits'"),
    ],
)
def test_bad_input(target, scores, kind, message):
    with pytest.raises(InputError, match=message):
        find_suspects(target, scores, kind)


def test_beats_cleanlab_on_real_models(published, data_dir):
    noisy = np.load(published / "cifar10_noise20.npz")
    wrong = noisy["target"] != np.load(published / "cifar10_noise20_clean_labels.npy")
    scores = [f1(find_suspects(noisy["target"], noisy["probs"]), wrong)]
    run = np.load(data_dir / "runs" / "cifar10-augmented" / "predictions.npz")
    test = run["split"] == "test"
    true, logits = run["target"][test], run["logits"][test]
    votes = np.load(published / "cifar10h_votes.npy")[run["id"][test]].astype(float)
    voted = np.random.default_rng(0).multinomial(1, votes / votes.sum(axis=1, keepdims=True)).argmax(axis=1)
    scores += [f1(find_suspects(y, logits, "logits"), y != true) for y in (voted, flipped(true, 10, 0.05))]
    gains = np.array(scores) - [0.767, 0.62, 0.70]
    assert gains.min() > 0 and gains.mean() >= 0.08
    assert 0 < len(find_suspects(true, logits, "logits").rows) < 100


def test_very_many_classes():
    true, logits = calibrated(n=60, k=100_000, lead=8)
    given = true.copy()
    given[7] = (given[7] + 1) % 100_000
    assert find_suspects(given, logits, "logits").rows.tolist() == [7]
