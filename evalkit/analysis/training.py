"""Training curves, and what they say about overfitting and stopping early."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalkit.analysis.base import Analysis, Columns, Finding, Section, Skipped, no_keys
from evalkit.analysis.context import Context
from evalkit.formatting import number, percent
from evalkit.runs.run import TRAINING_SPLITS, VALIDATION_SPLITS

SPLITS = dict.fromkeys(TRAINING_SPLITS, "train") | {"test": "test"}
SPLITS |= dict.fromkeys((*VALIDATION_SPLITS, "eval"), "val")
FEWEST_EPOCHS = 3
DIVERGED = 1e100  # a value past this is as good as infinite, and would overflow a chart's axis


@dataclass(frozen=True)
class Training:
    epochs: tuple[float, ...]
    # By quantity, then split: {"loss": {"train": (...), "val": (...)}}. A column with no split is under "".
    series: Mapping[str, Mapping[str, tuple[float, ...]]]
    kept: float | None  # the epoch whose weights were kept, when the run says


def training(history: Mapping[str, np.ndarray], kept: Any = None) -> Training | None:
    """Group history columns such as `train_loss`, `loss/val` and Keras's `val_loss` beside `loss`."""
    series: dict[str, dict[str, tuple[float, ...]]] = {}
    for column, values in history.items():
        sound = np.abs(values) < DIVERGED
        if column != "epoch" and sound.any():
            quantity, split = _named(column)
            if split in series.get(quantity, {}):
                quantity, split = column, ""
            series.setdefault(quantity, {})[split] = tuple(np.where(sound, values, np.nan).tolist())
    for splits in series.values():
        if splits.keys() == {"", "val"}:
            splits["train"] = splits.pop("")
    if not series:
        return None
    epochs = tuple(history["epoch"].tolist())
    ordered = {quantity: dict(sorted(splits.items())) for quantity, splits in series.items()}
    return Training(epochs, ordered, float(kept) if kept in epochs else None)


def _named(column: str) -> tuple[str, str]:
    words = re.split(r"[\s_/.-]+", column.strip().lower())
    split = next((word for word in words if word in SPLITS), None)
    rest = [word for word in words if word != split]
    if not rest:
        return column, ""
    quantity = " ".join(rest)
    return "accuracy" if quantity == "acc" else quantity, SPLITS[split] if split else ""


def training_findings(curves: Training) -> Iterator[Finding]:
    loss = curves.series.get("loss", {})
    if "val" not in loss:
        return
    known = np.flatnonzero(np.isfinite(loss["val"]))
    if len(known) < FEWEST_EPOCHS:
        return
    epochs, val = np.array(curves.epochs)[known], np.array(loss["val"])[known]
    kept = int(np.flatnonzero(epochs == curves.kept)[-1]) if curves.kept in epochs else len(epochs) - 1
    accuracy = curves.series.get("accuracy", {})
    shares = [accuracy[split][known[kept]] for split in ("train", "val") if split in accuracy]
    if "train" in loss:
        train = np.array(loss["train"])[known]
        if text := _overfitting(epochs[: kept + 1], train[: kept + 1], val[: kept + 1], shares):
            yield Finding("overfitting", text, "training", priority=80)
            return
    recent = max(len(val) // 10, 1)
    if 0 < val[-1] < 0.97 * val[:-recent].min() and kept == len(val) - 1:
        yield Finding(
            "still-improving",
            f"Training stopped at epoch {epochs[-1]:g} with validation loss still falling, from "
            f"{number(val[-recent - 1], 3)} at epoch {epochs[-recent - 1]:g} to {number(val[-1], 3)}; "
            "more epochs may help.",
            "training",
            priority=140,
        )


def _overfitting(
    epochs: np.ndarray, train: np.ndarray, val: np.ndarray, accuracies: list[float]
) -> str | None:
    """Judged at the last epoch given, which is the one whose weights were kept."""
    best = int(val.argmin())
    # Two epochs must agree, since one may be a spike.
    if val[best] > 0 and val[-2:].min() > 1.15 * val[best] and train[-1] < train[best]:
        return (
            f"The model overfits: validation loss rose from {number(val[best], 3)} at epoch {epochs[best]:g} to "
            f"{number(val[-1], 3)} at epoch {epochs[-1]:g}, while training loss kept falling."
        )
    if not 0 <= 3 * train[-1] < val[-1]:
        return None
    if len(accuracies) == 2:
        seen, unseen = np.array(accuracies) / (100 if max(accuracies) > 1 else 1)
        if seen - unseen >= 0.05:
            return (
                f"The model overfits: at epoch {epochs[-1]:g} it gets {percent(seen)} of training rows right, "
                f"but {percent(unseen)} of validation rows."
            )
        return None
    earlier = 2 * len(val) // 3 - 1
    if train[-1] < train[earlier] / 2 and val[-1] > 0.9 * val[earlier]:
        return (
            f"The model overfits: after epoch {epochs[earlier]:g} training loss fell to {number(train[-1], 3)}, "
            f"but validation loss stayed near {number(val[-1], 3)}."
        )
    return None


def _run(context: Context) -> Training | Skipped:
    curves = training(context.run.history, context.run.about.get("kept_epoch"))
    return curves or Skipped(
        "Training curves", "Needs history.csv in the run's folder, as RunWriter.log_epoch writes it."
    )


def _table(curves: Training, _: object) -> Columns:
    columns = {"epoch": curves.epochs}
    for quantity, splits in curves.series.items():
        columns |= {
            f"{split} {quantity}".strip().replace(" ", "_"): values for split, values in splits.items()
        }
    return columns


TRAINING = Analysis(
    "training",
    _run,
    section=Section("training", "Training"),
    findings=lambda curves, _: training_findings(curves),
    to_json=no_keys,
    tables={"training": _table},
    is_cheap=True,
)
