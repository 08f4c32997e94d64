"""Nearest training rows, and the portraits of clusters."""

import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

from evalkit import InputError, RunWriter, evaluate
from evalkit.analysis.neighbours import NearestSearch


def test_blocks_give_what_scikit_learn_does_far_from_the_origin():
    random = np.random.default_rng(0)
    queries, points = 1e4 + random.normal(size=(40, 6)), 1e4 + random.normal(size=(300, 6))
    search = NearestSearch(queries)
    for block in np.split(points, [2, 3, 150]):
        search.add(block)
    distances, positions = (
        NearestNeighbors(n_neighbors=5, algorithm="kd_tree").fit(points).kneighbors(queries)
    )
    assert search.result()[0].tolist() == positions.tolist()
    assert search.result()[1] == pytest.approx(distances, abs=1e-4)


def test_few_rows_and_rows_that_are_not_finite():
    search = NearestSearch(np.array([[0.0], [np.nan]]))
    search.add(np.array([[3.0], [np.nan], [1.0]]))
    assert search.result()[0].tolist() == [[2, 0, -1, -1, -1], [-1] * 5]


def test_a_training_split_with_embeddings_gives_any_row_its_neighbours(tmp_path):
    with RunWriter(tmp_path, ["a", "b"]) as run:
        texts = [f"known {i}" for i in range(7)]
        labels, points = [0, 0, 0, 1, 1, 1, 1], [[3 * i, 4 * i] for i in range(7)]
        run.log(labels, labels, split="train", ids=range(10, 17), embeddings=points, text=texts)
        run.log([1, 0], [0, 0], ids=[0, 1], embeddings=[[18, 24], [0, 0]], text=["new", "other"])
    evaluation = evaluate(tmp_path)
    assert evaluation.neighbours(0).to_dict("list") == {
        "id": [16, 15, 14, 13, 12],
        "label": list("bbbba"),
        "distance": [0, 5, 10, 15, 20],
    }
    assert evaluation.neighbours(1)["id"][0] == 10 and "known 6" in evaluation.to_html()
    assert (evaluation.results.neighbours.with_predicted, evaluation.results.neighbours.with_true) == (
        0.8,
        0.2,
    )
    private = evaluate(tmp_path, no_images=True)
    assert "known 6" not in private.to_html()
    for call, message in ((private.neighbours, "no neighbours"), (evaluation.saliency, "no saliency maps")):
        with pytest.raises(InputError, match=message):
            call(0)
    with pytest.raises(InputError, match="not among"):
        evaluation.neighbours(99)


def test_a_cluster_says_what_sets_it_apart_and_pairs_its_mistakes_with_right_rows():
    random, n = np.random.default_rng(0), 1500
    inside = np.arange(n) < 100
    target = np.where(inside & (random.random(n) < 0.6), 2, random.integers(4, size=n))
    wrong = random.random(n) < np.where(inside, 0.6, 0.05)
    points = random.normal(size=(n, 8)) * np.where(inside, 0.1, 1)[:, None] + 20 * inside[:, None]
    is_night, has_word = (random.random(n) < np.where(inside, 0.7, 0.15) for _ in range(2))
    given = {
        "target": target,
        "predicted": (target + wrong) % 4,
        "embeddings": points,
        "text": ["the fog" if own else "the road" for own in has_word],
        "metadata": {"camera": np.where(is_night, "night", "day"), "noise": random.random(n)},
    }
    evaluation = evaluate(**given)
    portrait = evaluation.results.slices.found[0].portrait
    found = [*portrait.classes, *portrait.conditions, *portrait.words]
    assert [one.description for one in found] == ["2", "camera = night", "fog"]
    for one, fits in zip(found, (target == 2, is_night, has_word), strict=True):
        assert (one.share, one.elsewhere) == pytest.approx((fits[inside].mean(), fits[~inside].mean()))
    mistake, right = portrait.pairs[0]
    candidates = np.flatnonzero(~wrong & (target == target[mistake]))
    assert inside[mistake] and wrong[mistake] and len(portrait.pairs) == 4
    assert right == candidates[np.linalg.norm(points[candidates] - points[mistake], axis=1).argmin()]
    assert any(portrait.summary in finding.text for finding in evaluation.results.findings)
    assert "camera = night" in evaluation.to_html() and "fog" not in "".join(evaluation.card_files().values())
    assert not evaluate(**given, no_images=True).results.slices.found[0].portrait.words
