"""How often a planted shortcut is found, confirmed and pointed at, and how often a shortcut or word is imagined."""

import argparse
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from common import print_table
from planted import DATA_SETS, KINDS, Trial, as_input, make_trial

import evalkit
from evalkit.analysis.shortcuts.search import find_suspects
from evalkit.analysis.words.search import search_words
from evalkit.metrics.rows import RowTable
from evalkit.metrics.sampling import INDEPENDENT
from evalkit.reading.read import read_run
from evalkit.runs.images.pictures import from_array
from evalkit.runs.images.survey import SIDE, survey

PLANTED = 32
CLEAN = (0, 1, 2, 3, 8, 9, 10, 11)  # added to the first seed: each data set and head, twice
SHUFFLES = 3  # of each network's predictions
WORD_SHUFFLES = 100


@dataclass(frozen=True)
class Outcome:
    is_first: bool
    is_confirmed: bool
    has_passed: bool  # whether the maps passed their deletion test
    peaks: list[bool]  # for each fooled picture with a map, whether its peak is on the mark


def share_inside(box: np.ndarray, other: np.ndarray) -> float:
    sides = np.minimum(box[2:], other[2:]) - np.maximum(box[:2], other[:2])
    return sides.clip(0).prod() / (box[2:] - box[:2]).prod()


def is_in_place(found: tuple[float, ...], planted: tuple[float, ...]) -> bool:
    """The box holds half of the mark's, and half of it is within one cell of the mark's."""
    box, mark = np.array(found), np.array(planted)
    return share_inside(mark, box) >= 0.5 and share_inside(box, mark + np.array([-1, -1, 1, 1]) / SIDE) >= 0.5


@torch.no_grad()
def predictions(trial: Trial, pictures: np.ndarray) -> np.ndarray:
    return torch.cat([trial.network(batch) for batch in as_input(pictures).split(250)]).argmax(dim=1).numpy()


def outcome(trial: Trial, evaluation: evalkit.Evaluation) -> Outcome:
    results, target = evaluation.results, trial.test[1]
    first = results.shortcuts[0] if results.shortcuts else None
    is_first = bool(first and first.predicted == trial.favoured and is_in_place(first.box, trial.mark.box))
    rows = np.array(
        [row for row in results.saliency.maps if trial.is_marked[row] and target[row] != trial.favoured], int
    )
    peaks = []
    if len(rows):
        with_mark, without = (
            predictions(trial, pictures[rows]) for pictures in (trial.test[0], trial.unmarked)
        )
        fooled = rows[(with_mark == trial.favoured) & (without != trial.favoured)]
        peaks = [bool(trial.mark.opacity.flat[evaluation.saliency(row).argmax()]) for row in fooled]
    return Outcome(is_first, is_first and bool(first.confirmed), results.saliency.passed, peaks)


def shuffled(values: np.ndarray, target: np.ndarray, random: np.random.Generator) -> np.ndarray:
    values = values.copy()
    for label in np.unique(target):
        values[target == label] = random.permutation(values[target == label])
    return values


def false_shortcuts(trial: Trial, predicted: np.ndarray, random: np.random.Generator) -> list[bool]:
    found, target = survey(from_array(trial.test[0])), trial.test[1]
    shuffles = (shuffled(predicted, target, random) for _ in range(SHUFFLES))
    return [bool(find_suspects(RowTable(target, one, one != target), found)) for one in shuffles]


def false_words(file: Path, random: np.random.Generator) -> list[bool]:
    rows = read_run(file).rows
    wrong = evalkit.evaluate(file, depth="metrics").rows()["wrong"].to_numpy(float)
    shuffles = (shuffled(wrong, rows.target, random) for _ in range(WORD_SHUFFLES))
    return [
        bool(search_words(rows.text, one, rows.target, INDEPENDENT, by_class=True)[0]) for one in shuffles
    ]


def of(hits: list[bool]) -> str:
    return f"{sum(hits):,} of {len(hits):,}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("published", type=Path)
    parser.add_argument(
        "--seed", type=int, default=3000, help="the first; the method was tuned on lower ones"
    )
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the trained networks")
    given = parser.parse_args()
    torch.set_num_threads(1)
    random, nulls = np.random.default_rng(0), []

    def evaluated(seed: int, planted: bool) -> tuple[Trial, evalkit.Evaluation]:
        trial = make_trial(seed, given.data, planted, given.keep)
        evaluation = evalkit.evaluate_model(
            trial.network, (as_input(trial.test[0]), trial.test[1]), device="cpu"
        )
        nulls.extend(false_shortcuts(trial, evaluation.rows()["predicted"].astype(int).to_numpy(), random))
        return trial, evaluation

    outcomes = defaultdict(list)
    for seed in range(given.seed, given.seed + PLANTED):
        trial, evaluation = evaluated(seed, planted=True)
        found = outcome(trial, evaluation)
        for key in ((trial.data_set, trial.mark.kind), ("both", "all")):
            outcomes[key].append(found)
    print_table(
        ["Data", "Mark", "First, with its class and place", "Confirmed", "Maps pass", "Peak on the mark"],
        (
            [
                *key,
                *(
                    of([getattr(one, name) for one in outcomes[key]])
                    for name in ("is_first", "is_confirmed", "has_passed")
                ),
                of([peak for one in outcomes[key] for peak in one.peaks]) if key[1] == "patch" else "",
            ]
            for key in [*((name, kind) for name in DATA_SETS for kind in KINDS), ("both", "all")]
        ),
    )

    def described(results: object) -> str:
        verdicts = {None: "", True: ", confirmed", False: ", not confirmed"}
        found = [
            f"{one.description}: {results.classes[one.predicted]}, {one.rate:.0%}{verdicts[one.confirmed]}"
            for one in results.shortcuts
        ]
        return "; ".join(found) or "none"

    clean = (evaluated(given.seed + offset, planted=False) for offset in CLEAN)
    models = [(f"{trial.data_set}, small", evaluation) for trial, evaluation in clean]
    models += [
        (name, evalkit.evaluate(given.data / "runs" / name))
        for name in ("cifar10-augmented", "cifar10-plain")
    ]
    print_table(
        ["Clean model", "Accuracy", "Shortcuts"],
        ([name, f"{one.summary()['accuracy']:.2f}", described(one.results)] for name, one in models),
    )
    words = false_words(given.published / "tweet_sentiment.parquet", random)
    print_table(
        ["Shuffled within true classes", "Any found"], [["Shortcuts", of(nulls)], ["Words", of(words)]]
    )


if __name__ == "__main__":
    main()
