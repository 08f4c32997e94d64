"""How often the intervals of score and regression metrics cover the truth, and findings fire on noise."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache

import numpy as np
from common import print_table
from scipy.special import ndtri

from evalkit import evaluate
from evalkit.analysis.calibration import calibration
from evalkit.analysis.ranking import standings
from evalkit.analysis.settings import Settings
from evalkit.metrics.calibration import BinnedGaps
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.metric import measure
from evalkit.metrics.regression import regression_metrics
from evalkit.metrics.score_metrics import SCORE_METRICS
from evalkit.runs.blocks import Matrix
from evalkit.runs.run import Rows, Run
from evalkit.tasks.classification import CLASSIFICATION

TRIALS = 2000
type Trial = Callable[[np.random.Generator, int], bool | None]  # None when there is no interval to judge


def auc(truth: float, positives: float) -> Trial:
    def trial(rng: np.random.Generator, n: int) -> bool | None:
        target = (rng.random(n) < positives).astype(int)
        score = rng.standard_normal(n) + target * np.sqrt(2) * ndtri(truth)
        found = standings(np.column_stack([-score, score]), target, "ranking")[1].roc_auc_estimate()
        return None if np.isnan(found.low) else found.low <= truth <= found.high

    return trial


def regression(metric: str, truth: float, laplace: bool = False) -> Trial:
    def trial(rng: np.random.Generator, n: int) -> bool:
        target = rng.normal(0, 2, n)
        error = rng.laplace(0, 0.5**0.5, n) if laplace else rng.standard_normal(n)
        found = regression_metrics(target + error, target)[metric]
        return found.low <= truth <= found.high

    return trial


def log_loss(rng: np.random.Generator, n: int) -> bool:
    """A calibrated binary model with uniform probabilities has a log loss of exactly a half."""
    score = rng.random(n)
    found = evaluate(scores=score, target=rng.random(n) < score, depth="metrics").results.metrics["log_loss"]
    return found.low <= 0.5 <= found.high


@cache
def population(k: int) -> Mapping[str, Estimate]:
    return ranked(np.random.default_rng(0), 4_000_000 // k, k)


def ranked(rng: np.random.Generator, n: int, k: int) -> Mapping[str, Estimate]:
    """The metrics of a calibrated model, whose ECE is 0."""
    target = rng.integers(0, k, n).astype(np.int32)
    logits = 2.5 * (rng.standard_normal((n, k)) + 2.5 * np.eye(k)[target])
    rows = Rows("test", target, scores=Matrix.of(logits))
    run = Run("model", "classification", tuple(map(str, range(k))), rows, score_kind="logits")
    return measure(SCORE_METRICS, CLASSIFICATION.rows(run, Settings()))


def ranked_rows(k: int, sizes: tuple[int, ...]) -> Iterator[list[str]]:
    truths = {name: population(k)[name].value for name in ("macro_roc_auc", "macro_average_precision")} | {
        "ece": 0
    }
    found = {n: [ranked(np.random.default_rng([n, i]), n, k) for i in range(TRIALS // 2)] for n in sizes}
    for name, truth in truths.items():
        shares = (np.mean([one[name].low <= truth <= one[name].high for one in found[n]]) for n in sizes)
        yield [f"`{name}`, {k} classes", *(f"{share:.1%}" for share in shares)]


def overconfident(rng: np.random.Generator, n: int) -> bool:
    confidence = rng.beta(5, 1, n)
    found = BinnedGaps(confidence, rng.random(n) < confidence**2, 15).ece()
    return found.low <= 5 / 6 - 5 / 7 <= found.high


def miscalibrated(rng: np.random.Generator, n: int) -> bool:
    confidence = rng.beta(5, 1, n)
    return calibration(confidence, rng.random(n) < confidence).miscalibrated


def class_finding(rng: np.random.Generator, n: int) -> bool:
    target = rng.integers(0, 10, n)
    predicted = (target + (rng.random(n) < 0.2) * rng.integers(1, 10, n)) % 10
    return bool(evaluate(predicted=predicted, target=target, depth="findings").results.findings)


ROWS: dict[str, Trial] = {
    "Covers an AUC of 0.8, half positive": auc(0.8, 0.5),
    "Covers an AUC of 0.98, a tenth positive": auc(0.98, 0.1),
    "Covers the log loss": log_loss,
    "Covers the MSE, normal errors": regression("mse", 1),
    "Covers the MSE, Laplace errors": regression("mse", 1, laplace=True),
    "Covers the MAE": regression("mae", (2 / np.pi) ** 0.5),
    "Covers R²": regression("r2", 0.75),
    "Covers the bias": regression("bias", 0),
    "Covers the ECE of an overconfident model": overconfident,
    "Calls a calibrated model miscalibrated": miscalibrated,
    "Any finding when errors are spread evenly": class_finding,
}


def rows() -> Iterator[list[str]]:
    for name, trial in ROWS.items():
        cells = []
        for n in (100, 1000, 10_000):
            rng = np.random.default_rng(n)
            judged = [outcome for _ in range(TRIALS) if (outcome := trial(rng, n)) is not None]
            note = "" if len(judged) == TRIALS else f" of the {len(judged):,} with an interval"
            cells.append(f"{np.mean(judged):.1%}{note}" if judged else "no interval")
        yield [name, *cells]


if __name__ == "__main__":
    print_table(["", "100 rows", "1,000", "10,000"], rows())
    print_table(["Covers", "100 rows", "1,000"], ranked_rows(10, (100, 1000)))
    print_table(["Covers", "1,000 rows"], ranked_rows(100, (1000,)))
