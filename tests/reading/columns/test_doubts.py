"""Tables that would give a believable wrong number, and the flag that settles each."""

import numpy as np
import pandas as pd
import pytest
from read_helpers import read

from evalkit.errors import InputError

RANDOM = np.random.default_rng(0)
TRUE = RANDOM.integers(0, 3, 200)
PROBS = RANDOM.dirichlet([1, 1, 1], 200) * 0.6 + 0.4 * np.eye(3)[TRUE]
TOP = PROBS.argmax(axis=1)
FLAG, SCORE = (TRUE == 1).astype(int), PROBS[:, 1]
SAID = (SCORE > 0.5).astype(int)

# The columns, what the message says, and options with which they are read.
DOUBTFUL = [
    (
        {"label": SAID, "score": np.maximum(SCORE, 1 - SCORE)},
        "never under 0.5",
        {"target": "label", "positive": "1"},
    ),
    (
        {"churn": FLAG, "Label": SAID, "Score": SCORE},
        "always agrees",
        {"target": "churn", "predicted": "Label"},
    ),
    ({"category": TRUE[::-1] % 2, "digit": TRUE, "pred": TOP}, "digit far better", {"target": "digit"}),
    ({"class": TRUE[::-1], "digit": TRUE, "probs": list(PROBS)}, "digit far better", {"target": "digit"}),
    ({"label": FLAG, "y_score": 1 - SCORE}, "--positive 0", {"positive": "0"}),
    ({"label": FLAG, "prob_real": 1 - SCORE}, "--positive 0", {"positive": "0"}),
    ({"label": FLAG, "prob_spam": SCORE, "prob_ham": 1 - SCORE}, "--classes", {"classes": "ham,spam"}),
    (
        {"label": TRUE, "c": PROBS[:, 2], "a": PROBS[:, 0], "b": PROBS[:, 1]},
        "--classes",
        {"classes": "a,b,c"},
    ),
    ({"label": TRUE, "pred": TOP, "scores": list(-np.sort(-PROBS))}, "top-k", {"drop": "scores"}),
    ({"target": FLAG, "pred_0": SCORE, "pred_1": SCORE**1.1}, "pred_0, pred_1", {"predicted": "pred_0"}),
    (
        {"model": ["a"] * 200 + ["b"] * 200, "label": [*TRUE, *TRUE], "pred": [*TOP, *TRUE]},
        "each value of model",
        {"repeats": "pool"},
    ),
    (
        {"Prediction": [0, 1, 0, 1], "Reference": [0, 0, 1, 1], "Freq": [9, 1, 2, 8]},
        "count",
        {"drop": "Freq"},
    ),
]

PLAIN = [
    {"label": SAID, "score": SCORE},
    {"label": FLAG, "prob_spam": SCORE},
    {"label": FLAG, "prob_1": 1 - SCORE},
    {"label": FLAG, "pred": 1 - SAID, "y_score": 1 - SCORE},
    {"label": FLAG, "prob_spam": RANDOM.random(200)},
    {"label": TRUE, "pred": TRUE * 0, "probs": [[0.5, 0.3, 0.2]] * 200},
    {"model": ["a"] * 100 + ["b"] * 100, "label": ([0] * 50 + [1] * 50) * 2, "pred": SAID},
    {"label": TRUE, "pred": TOP, "count": TRUE + 1},
    {"category": TRUE, "pred": TOP, "bert": TOP},
    {"category": TRUE, "pred": TRUE * 0, "fold": TRUE * 0},
    {"category": TRUE, "pred": TRUE[::-1], "fold": np.arange(200) % 3},
]


@pytest.mark.parametrize(("columns", "message", "options"), DOUBTFUL)
def test_a_doubtful_table_is_asked_about(columns, message, options):
    frame = pd.DataFrame(columns)
    with pytest.raises(InputError, match=message):
        read(frame)
    assert len(read(frame, **options).rows) == len(frame)


@pytest.mark.parametrize("columns", PLAIN)
def test_a_perfect_or_useless_model_is_not(columns):
    assert len(read(pd.DataFrame(columns)).rows) == 200


def test_shuffled_text_is_not_joined_by_position(tmp_path):
    frame = pd.DataFrame({"text": [f"line {i}" for i in range(200)], "label": TRUE})
    frame[::-1].to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match="--id text"):
        read(frame, truth=tmp_path / "t.csv")
    rows = read(frame, truth=tmp_path / "t.csv", id="text").rows
    assert np.array_equal(rows.target, rows.predicted)


def test_measurements_declared_to_be_classes_are_refused():
    values = RANDOM.random(2000)
    with pytest.raises(InputError, match="different fractions"):
        read({"target": values, "predicted": values}, task="classification")
