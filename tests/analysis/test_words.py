"""Words as slices."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hypergeom

from evalkit import evaluate
from evalkit.analysis.slices import word_slices
from evalkit.analysis.words.phrases import frequent_phrases, phrase_words, rows_with, tokenise
from evalkit.analysis.words.search import hypergeometric_log_tail

N = 2000
RANDOM = np.random.default_rng(0)
TARGET, LUCK, HAS = RANDOM.integers(3, size=N), RANDOM.random(N), RANDOM.random(N) < 0.05
FILLER = [" ".join(f"w{i}" for i in RANDOM.integers(60, size=8)) for _ in range(N)]
CLASSES = ["bad", "fine", "good"]


def evaluated(texts, wrong, **options):
    predicted = np.where(wrong, (TARGET + 1) % 3, TARGET)
    return evaluate(target=TARGET, predicted=predicted, text=list(texts), classes=CLASSES, **options)


def with_phrase(phrase, filler=FILLER, has=HAS):
    return [text + phrase * bool(own) for text, own in zip(filler, has, strict=True)]


def descriptions(evaluation):
    return [part["description"] for part in evaluation.to_dict()["slices"]]


def test_tokens_by_hand():
    tokens = tokenise(pa.array(["Don’t 'go',  ÉCOLE-1😀", None, "", "要退款 ไม่ดี नमस्ते"]))
    words = [tokens.words[code].as_py() if code >= 0 else "." for code in tokens.codes]
    assert " ".join(words) == "don't . go . école . 1 😀 要 退 款 ไ ม่ ดี नमस्ते"
    assert tokens.rows.tolist() == [0] * 8 + [3] * 7


@given(st.lists(st.none() | st.text("abAB ,\n", max_size=12), min_size=1, max_size=12))
def test_the_index_agrees_with_a_regular_expression(texts):
    expected = {}
    for row, text in enumerate(texts):
        for clause in (text or "").lower().split(","):
            words = re.findall(r"\w+", clause)
            for phrase in {*zip(words), *zip(words, words[1:], strict=False)}:  # noqa: RUF007
                expected.setdefault(phrase, set()).add(row)
    column = pa.array(texts, pa.string())
    tokens = tokenise(column)
    found = {
        phrase_words(tokens, phrases, phrase): set(phrases.rows[phrases.phrases == phrase].tolist())
        for phrases in frequent_phrases(tokens, 2)
        for phrase in range(len(phrases.starts))
    }
    assert found == {phrase: rows for phrase, rows in expected.items() if len(rows) >= 2}
    assert all(set(rows_with(column, phrase).tolist()) == rows for phrase, rows in expected.items())


def test_the_tail_is_fishers():
    seen, n, errors, rows = np.array(
        [[8, 8, 30, 100], [47, 92, 826, 3972], [5200, 10**4, 5 * 10**4, 10**5], [3, 9, 3, 10]]
    ).T
    expected = hypergeom.logsf(seen - 1, rows, errors, n)
    assert hypergeometric_log_tail(seen, n, errors, rows) == pytest.approx(expected, rel=1e-6)


def test_a_word_is_a_slice_with_plain_counts():
    wrong = np.where(HAS, 0.7, 0.1) > LUCK
    evaluation = evaluated(with_phrase(", Refund!"), wrong)
    (found,) = evaluation.to_dict()["slices"]
    assert (found["description"], found["n"]) == ("text has “refund”", HAS.sum())
    assert (found["error_rate"], found["elsewhere"]) == pytest.approx((wrong[HAS].mean(), wrong[~HAS].mean()))
    assert evaluation.rows(slice=0)["id"].tolist() == np.flatnonzero(HAS).tolist()


def test_a_word_that_harms_one_class_is_measured_within_it():
    wrong, own = np.where(HAS & (TARGET == 0), 0.9, 0.1) > LUCK, TARGET == 0
    evaluation = evaluated(with_phrase(" great"), wrong)
    (found,) = evaluation.to_dict()["slices"]
    assert (found["description"], found["n"]) == ("true = bad and text has “great”", (HAS & own).sum())
    assert found["elsewhere"] == pytest.approx(wrong[own & ~HAS].mean())
    assert found["share_of_errors"] == pytest.approx(wrong[own & HAS].sum() / wrong.sum())
    assert any("“bad” texts with “great”" in finding.text for finding in evaluation.results.findings)


def test_a_pair_is_found_where_its_words_alone_are_harmless():
    filler = [text + (" not w1", " bad w2")[i % 2] for i, text in enumerate(FILLER)]
    assert descriptions(evaluated(with_phrase(" not bad", filler), np.where(HAS, 0.7, 0.1) > LUCK)) == [
        "text has “not bad”"
    ]


@pytest.mark.parametrize(
    ("letters", "word"), [("的一是不了人我在有他退款", "退款"), ("กขคงจมนยรลวอเ", "ยกเลิก")]
)
def test_scripts_without_spaces(letters, word):
    filler = ["".join(row) for row in np.random.default_rng(0).choice(list(letters[:-2]), (N, 12))]
    filler = [letters[-1 - i % 2] + text for i, text in enumerate(filler)]
    found = evaluated(with_phrase(word, filler), np.where(HAS, 0.7, 0.1) > LUCK).results.slices.found[0]
    assert found.phrase in word and len(found.phrase) > 1 and found.n == pytest.approx(HAS.sum(), abs=3)


def test_a_word_of_a_weak_class_or_of_long_texts_is_no_slice():
    assert not descriptions(
        evaluated(with_phrase(" dull", has=TARGET == 0), np.where(TARGET == 0, 0.6, 0.1) > LUCK)
    )
    is_long, random = np.arange(N) % 4 == 0, np.random.default_rng(1)
    texts = [" ".join(f"w{i}" for i in random.integers(150, size=60 if own else 4)) for own in is_long]
    assert not descriptions(evaluated(texts, np.where(is_long, 0.6, 0.1) > LUCK))


def test_shuffled_errors_give_none():
    shuffles = (np.random.default_rng(seed).permutation(LUCK) < 0.2 for seed in range(20))
    assert not any(
        descriptions(evaluated(with_phrase(" rare"), wrong, depth="findings")) for wrong in shuffles
    )


def test_the_pet_word_of_two_authors_is_no_slice():
    author = np.arange(N) // 40
    texts, wrong = (
        with_phrase(" innit", has=author < 2),
        np.where((author < 2) | (author % 6 == 3), 0.9, 0.05) > LUCK,
    )
    assert descriptions(evaluated(texts, wrong)) == ["text has “innit”"]
    assert not any(
        "innit" in one for one in descriptions(evaluated(texts, wrong, metadata={"speaker": author}))
    )


def test_figures_use_every_row_when_a_sample_is_searched(monkeypatch):
    monkeypatch.setattr(word_slices, "SAMPLE_BYTES", 30_000)
    data = evaluated(with_phrase(" refund"), np.where(HAS, 0.9, 0.1) > LUCK).to_dict()
    assert data["slices"][0]["n"] == HAS.sum() and data["samples"]["words"] < N / 1.5


def test_a_regression_has_words_too():
    noise = np.random.default_rng(1).normal(size=N) * np.where(HAS, 4, 1)
    assert descriptions(evaluate(target=LUCK, predicted=LUCK + noise, text=with_phrase(" odd"))) == [
        "text has “odd”"
    ]


@pytest.mark.parametrize("texts", [[""] * N, ["?!"] * N, ["same"] * N, [None] * (N - 1) + ["one"]])
def test_texts_without_words_to_compare(texts):
    assert not descriptions(evaluated(texts, LUCK < 0.2))


def test_the_card_quotes_a_word_only_if_asked_and_no_images_leaves_it_out(tmp_path):
    wrong = np.where(HAS, 0.7, 0.1) > LUCK
    frame = pd.DataFrame(
        {"target": TARGET, "predicted": (TARGET + wrong) % 3, "review": with_phrase(" zanzibar")}
    )
    frame.to_csv(tmp_path / "a.csv", index=False)
    assert "zanzibar" not in "".join(evaluate(tmp_path / "a.csv").card_files().values())
    assert "zanzibar" not in "".join(evaluate(tmp_path / "a.csv", no_images=True).files().values())
    (tmp_path / "card.yaml").write_text("publish_columns: [text]")
    assert "zanzibar" in evaluate(tmp_path / "a.csv").card_files()["model_card.md"]


def test_real_tweets(published):
    evaluation = evaluate(published / "tweet_sentiment.parquet")
    assert descriptions(evaluation)[0] == "true = negative and text has “kim”"
    assert any("negative" in one and "note" in one for one in descriptions(evaluation))
    rows = evaluation.rows(true="negative")
    assert (
        evaluation.results.slices.found[0].n
        == rows["text"].str.contains(r"(?i)(?<![^\W_])(?<!\w')kim(?![^\W_]|['’]\w)").sum()
    )


def test_several_labels_a_row_have_words_and_no_shortcuts():
    target = np.eye(3, dtype=int)[TARGET] | (LUCK < 0.3)[:, None]
    flipped = np.random.default_rng(1).random(target.shape) < np.where(HAS, 0.6, 0.05)[:, None]
    pictures = np.random.default_rng(2).integers(256, size=(N, 6, 6), dtype=np.uint8)
    given = {"text": with_phrase(" odd"), "images": pictures, "embeddings": np.c_[HAS * 9.0, LUCK / 100]}
    evaluation = evaluate(target=target, predicted=target ^ flipped, task="multilabel", **given)
    assert "text has “odd”" in descriptions(evaluation) and not evaluation.results.shortcuts
    assert evaluation.results.slices.found[0].portrait.words[0].description == "odd" and evaluation.files()
