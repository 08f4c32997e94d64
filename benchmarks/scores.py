"""How often the intervals of score and regression metrics cover the truth, and findings fire on noise."""

from collections.abc import Callable, Iterator

import numpy as np
from common import print_table
from scipy.special import ndtri

from evalkit import evaluate
from evalkit.analysis.calibration import calibration
from evalkit.analysis.ranking import standings
from evalkit.metrics.regression import regression_metrics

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
