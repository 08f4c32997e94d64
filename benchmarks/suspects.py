"""How well find_suspects and cleanlab's find_label_issues find wrong labels, as Markdown.

python benchmarks/suspects.py PUBLISHED DATA

PUBLISHED holds the published predictions. DATA holds the unpacked runs, CIFAR-10 and Fashion-MNIST.
"""

import argparse
import os
import pickle
import timeit
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import softmax
from sklearn.datasets import load_digits, make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier

from evalkit.analysis.suspects import find_suspects

DRAWS = 10  # of the random labels in the main trials
RATES = (0.01, 0.05, 0.2, 0.4)
LEARNERS = {
    "logistic regression": LogisticRegression(max_iter=100),
    "random forest": RandomForestClassifier(30, random_state=0),
    "15 neighbours": KNeighborsClassifier(15),
    "small network": MLPClassifier((48,), max_iter=30, learning_rate_init=0.005, random_state=0),
}


def cleanlab(given: np.ndarray, probs: np.ndarray) -> np.ndarray:
    from cleanlab.filter import find_label_issues

    return np.flatnonzero(find_label_issues(given, probs.astype(float), n_jobs=1))


def evalkit(given: np.ndarray, probs: np.ndarray) -> np.ndarray:
    return find_suspects(given, probs).rows


def both(true: np.ndarray, given: np.ndarray, probs: np.ndarray) -> np.ndarray:
    """F1, precision, recall and the share of rows flagged: a row for evalkit, then one for cleanlab."""
    wrong, figures = given != true, []
    for rows in (evalkit(given, probs), cleanlab(given, probs)):
        hits, flags, flips = wrong[rows].sum(), len(rows), max(wrong.sum(), 1)
        figures.append([2 * hits / (flags + flips), hits / max(flags, 1), hits / flips, flags / len(true)])
    return np.array(figures)


def flip(true: np.ndarray, rate: float, paired: bool = False, seed: int = 1) -> np.ndarray:
    """Flip to any other class or, if `paired`, always to the next. With two classes, paired is one way."""
    rng, k = np.random.default_rng(seed), true.max() + 1
    other = (true + (1 if paired else rng.integers(1, k, len(true)))) % k
    chosen = rng.random(len(true)) < rate
    return np.where(chosen & (true == 0) if paired and k == 2 else chosen, other, true)


def vote(votes: np.ndarray, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).multinomial(1, votes / votes.sum(axis=1, keepdims=True)).argmax(axis=1)


def clean_models(published: Path, data: Path) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The true classes and probabilities of models that were trained on clean labels."""
    models = {}
    for name in ("cifar10-augmented", "cifar10-plain"):
        run = np.load(data / "runs" / name / "predictions.npz")
        test = np.flatnonzero(run["split"] == "test")
        test = test[np.argsort(run["id"][test])]
        models[name] = run["target"][test], softmax(run["logits"][test].astype(float), axis=1)
    for name in ("cifar10_crossval", "imdb_crossval"):
        file = np.load(published / f"{name}.npz")
        models[name] = file["target"].astype(int), file["probs"].clip(0, 1)
    file = np.load(published / "cifar100_wideresnet.npz")
    return models | {"cifar100_wideresnet": (file["ground_truth"], file["predictions"])}


def trials(published: Path, models: dict[str, tuple[np.ndarray, np.ndarray]]) -> Iterator[list[str]]:
    def row(name: str, figures: np.ndarray) -> list[str]:
        return [name, *(f"{value:.3f}" for value in figures[:, :3].ravel())]

    def drawn(name: str, labels: Iterable[np.ndarray]) -> np.ndarray:
        true, probs = models[name]
        return np.mean([both(true, given, probs) for given in labels], axis=0)

    noisy, votes = np.load(published / "cifar10_noise20.npz"), np.load(published / "cifar10h_votes.npy")
    voted = [vote(votes.astype(float), seed) for seed in range(DRAWS)]
    flips = [flip(models["cifar10-augmented"][0], 0.05, seed=seed) for seed in range(DRAWS)]
    clean = np.load(published / "cifar10_noise20_clean_labels.npy")
    main = {
        "cifar10_noise20": both(clean, noisy["target"].astype(int), noisy["probs"]),
        "cifar10-augmented, one human vote": drawn("cifar10-augmented", voted),
        "cifar10-augmented, 5% flipped": drawn("cifar10-augmented", flips),
    }
    yield from (row(name, figures) for name, figures in main.items())
    yield row("**Mean of these three**", np.mean(list(main.values()), axis=0))
    for name in ("cifar10-plain", "cifar10_crossval"):
        yield row(f"{name}, one human vote", drawn(name, voted))


def cell(figures: np.ndarray, clean: bool = False) -> str:
    return " / ".join(f"{share:.1%}" if clean else f"{f1:.2f}" for f1, _, _, share in figures)


def flipped_afterwards(models: dict[str, tuple[np.ndarray, np.ndarray]]) -> Iterator[list[str]]:
    for name, (true, probs) in models.items():
        labels = (flip(true, rate, paired) for paired in (False, True) for rate in RATES)
        yield [name, cell(both(true, true, probs), True), *(cell(both(true, y, probs)) for y in labels)]


def fashion_mnist(data: Path) -> tuple[np.ndarray, np.ndarray]:
    raw = data / "FashionMNIST" / "raw"
    pixels = np.fromfile(raw / "t10k-images-idx3-ubyte", np.uint8, offset=16).reshape(-1, 784)
    classes = np.fromfile(raw / "t10k-labels-idx1-ubyte", np.uint8, offset=8).astype(int)
    return pixels / np.float32(255), classes


def trained_on_flips(data: Path) -> Iterator[list[str]]:
    pixels, classes = (part[5000:] for part in fashion_mnist(data))
    digits = load_digits()
    sets = {
        "digits": (digits.data / 16, digits.target),
        "Fashion-MNIST": (PCA(30, random_state=0).fit_transform(pixels), classes),
    }
    for name, (inputs, true) in sets.items():
        labels = [true, *(flip(true, rate, paired) for paired in (False, True) for rate in RATES)]
        for learner, model in LEARNERS.items():
            held_out = (cross_val_predict(model, inputs, y, cv=3, method="predict_proba") for y in labels)
            cells = (cell(both(true, y, p), y is true) for y, p in zip(labels, held_out, strict=True))
            yield [f"{name}, {learner}", *cells]


def small_cifar10(data: Path, *batches: str) -> tuple[np.ndarray, np.ndarray]:
    """The images of these batches, reduced to 8 × 8 and flattened, and their classes."""
    images, classes = [], []
    for name in batches:
        batch = pickle.loads((data / "cifar-10-batches-py" / name).read_bytes(), encoding="bytes")
        images.append(batch[b"data"].reshape(-1, 3, 8, 4, 8, 4).mean(axis=(3, 5), dtype=np.float32))
        classes += batch[b"labels"]
    return np.concatenate(images).reshape(-1, 192) / 64 - 2, np.array(classes)


def weak_models(data: Path) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    train, train_classes = small_cifar10(data, "data_batch_1", "data_batch_2", "data_batch_3")
    test, true = small_cifar10(data, "test_batch")
    pca = PCA(60, random_state=0).fit(train)
    learners = {
        "naive Bayes": GaussianNB(),
        "logistic regression": LogisticRegression(max_iter=50),
        "small network": MLPClassifier((256,), max_iter=12, random_state=0),
    }
    models = {}
    for name, learner in learners.items():
        learner.fit(pca.transform(train), train_classes)
        models[f"CIFAR-10, {name}"] = true, learner.predict_proba(pca.transform(test))
    logits = np.log(models["CIFAR-10, small network"][1] + 1e-30)
    for factor in (0.3, 3):
        models[f"The same, logits × {factor}"] = true, softmax(factor * logits, axis=1)
    return models


def rare_classes(data: Path) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """One class of Fashion-MNIST against the rest, thinned to 2% of the rows."""
    pixels, classes = fashion_mnist(data)
    inputs = PCA(30, random_state=0).fit_transform(pixels)
    models = {}
    for name, position in {"shirts": 6, "coats": 4, "bags": 8}.items():
        kept = (classes != position) | (np.cumsum(classes == position) <= 184)
        true = (classes[kept] == position).astype(int)
        probs = cross_val_predict(LogisticRegression(), inputs[kept], true, cv=3, method="predict_proba")
        models[f"2% {name}, logistic regression"] = true, probs
    return models


def largest_share(rows: np.ndarray, given: np.ndarray) -> float:
    """The largest share of any class's labels that these rows make up."""
    support = np.bincount(given)
    return float((np.bincount(given[rows], minlength=len(support)) / np.maximum(support, 1)).max())


def unclear_cases(models: dict[str, tuple[np.ndarray, np.ndarray]]) -> Iterator[list[str]]:
    for name, (true, probs) in models.items():
        lists = evalkit(true, probs), cleanlab(true, probs)
        yield [
            name,
            f"{(probs.argmax(axis=1) == true).mean():.0%}",
            " / ".join(f"{len(rows) / len(true):.1%}" for rows in lists),
            " / ".join(f"{largest_share(rows, true):.1%}" for rows in lists),
            *(cell(both(true, flip(true, rate), probs)) for rate in RATES[:3]),
        ]


def simulated_problems(count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """True classes and held-out probabilities, for random sizes, class balances, overlaps and learners."""
    learners = [*LEARNERS.values(), GaussianNB()]
    for seed in range(200, 200 + count):  # lower seeds were looked at while designing the method
        rng = np.random.default_rng(seed)
        n_classes, n_rows = int(rng.choice([2, 3, 6, 20])), int(rng.choice([2000, 8000]))
        weights = np.geomspace(1, rng.choice([1, 0.2, 0.03]), n_classes)
        inputs, true = make_classification(
            3000 + n_rows,
            n_informative=10,
            n_classes=n_classes,
            weights=weights / weights.sum(),
            class_sep=rng.uniform(0.5, 2.5),
            flip_y=0,
            random_state=seed,
        )
        learner = learners[seed % len(learners)].fit(inputs[:3000], true[:3000])
        yield true[3000:], learner.predict_proba(inputs[3000:])


def simulated(count: int = 100) -> Iterator[list[str]]:
    """evalkit alone, grouped by the model's accuracy."""
    figures = []
    for true, probs in simulated_problems(count):
        rows = evalkit(true, probs)
        f1s = []
        for rate in RATES[:3]:
            given = flip(true, rate)
            wrong, flagged = given != true, evalkit(given, probs)
            f1s.append(2 * wrong[flagged].sum() / (len(flagged) + wrong.sum()))
        accuracy = (probs.argmax(axis=1) == true).mean()
        figures.append([accuracy, len(rows) / len(true) < 0.05, largest_share(rows, true) < 0.05, *f1s])
    results = np.array(figures)
    for low, high in ((0, 0.6), (0.6, 0.8), (0.8, 1)):
        group = results[(results[:, 0] > low) & (results[:, 0] <= high)]
        counts = [len(group), *group[:, 1:3].sum(axis=0)]
        yield [
            f"{low:.0%} to {high:.0%}",
            *(f"{value:.0f}" for value in counts),
            *(f"{f1:.2f}" for f1 in group[:, 3:].mean(axis=0)),
        ]


def timings() -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    for n, k in ((10_000, 10), (50_000, 1000)):
        true, logits = np.arange(n) % k, rng.standard_normal((n, k), np.float32)
        logits[np.arange(n), true] += 4
        given, probs, seconds = flip(true, 0.05), softmax(4 * logits, axis=1), []
        for method in (evalkit, cleanlab):
            runs = timeit.repeat(partial(method, given, probs), number=1, repeat=5 if k < 100 else 2)
            seconds.append(f"{min(runs):.3f}")
        yield [f"{n:,} × {k:,}", *seconds]


def table(headings: list[str], rows: Iterable[list[str]]) -> None:
    print("| " + " | ".join(headings) + " |\n|---|" + "---:|" * (len(headings) - 1))
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("published", type=Path)
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    os.environ["DO_NOT_TRACK"] = "1"
    warnings.simplefilter("ignore", ConvergenceWarning)
    models = clean_models(arguments.published, arguments.data)
    measures = [
        f"{tool} {name}" for tool in ("evalkit", "cleanlab") for name in ("F1", "precision", "recall")
    ]
    table(["Trial", *measures], trials(arguments.published, models))
    noises = ["No flips", *(f"{rate:.0%} {how}" for how in ("uniform", "paired") for rate in RATES)]
    table(["Trained on clean labels", *noises], flipped_afterwards(models))
    table(["Trained on the flipped labels", *noises], trained_on_flips(arguments.data))
    uniform = noises[1:4]
    table(
        ["Model", "Accuracy", "No flips: of all rows", "No flips: most of one class", *uniform],
        unclear_cases(weak_models(arguments.data) | rare_classes(arguments.data)),
    )
    table(["Accuracy", "Problems", "Under 5% of rows", "Under 5% of every class", *uniform], simulated())
    table(["Scores", "evalkit, s", "cleanlab, s"], timings())


if __name__ == "__main__":
    main()
