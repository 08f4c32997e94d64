"""Time --by with intervals beside fairlearn's bootstrap, and a grouped report beside an ungrouped one."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import EVALKIT, cost, fastest, predictions, print_table
from fairlearn.metrics import MetricFrame, false_positive_rate
from sklearn.metrics import precision_score, recall_score

from evalkit import evaluate


def by_level(n: int = 50_000) -> list[str]:
    """fairlearn is spared the AUC, which evalkit gives too."""
    rng = np.random.default_rng(0)
    target = (rng.random(n) < 0.2).astype(int)
    score = 1 / (1 + np.exp(1 - 2 * target - rng.standard_normal(n)))
    frame = pd.DataFrame({"label": target, "score": score, "ethnicity": rng.choice(list("ABCDE"), n)})
    ours = fastest(lambda: evaluate(frame, by="ethnicity", depth="findings"))
    theirs = fastest(
        lambda: (
            MetricFrame(
                metrics={"recall": recall_score, "precision": precision_score, "alarms": false_positive_rate},
                y_true=target,
                y_pred=(score > 0.5).astype(int),
                sensitive_features=frame["ethnicity"],
                n_boot=100,
                ci_quantiles=[0.025, 0.975],
                random_state=0,
            ).by_group_ci
        ),
        repeats=1,
    )
    return [
        f"`--by` on {n:,} rows",
        f"{ours:.2f} s",
        f"fairlearn {theirs:.0f} s",
        f"{theirs / ours:.0f}x faster",
    ]


def grouped_report(n: int = 1_000_000, k: int = 10) -> list[str]:
    probs, target = predictions(n, k)
    frame = pd.DataFrame(probs, columns=[f"prob_{i}" for i in range(k)])
    frame = frame.assign(label=target, patient_id=np.arange(n) // 30, site=np.arange(n) // 30 % 7)
    with tempfile.TemporaryDirectory() as folder:
        frame.to_parquet(path := Path(folder) / "p.parquet")
        grouped, plain = (cost([*EVALKIT, "report", path, *flags], 5) for flags in ([], ["--no-group"]))
    return [
        f"Grouped report, {n:,} x {k}",
        f"{grouped.seconds:.2f} s, {grouped.megabytes:.0f} MB",
        f"ungrouped {plain.seconds:.2f} s, {plain.megabytes:.0f} MB",
        f"{grouped.seconds / plain.seconds:.2f} times as long",
    ]


if __name__ == "__main__":
    print_table(["Work", "evalkit", "Beside", "Ratio"], (row() for row in (grouped_report, by_level)))
