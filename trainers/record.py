"""Write a trained model's run: predictions, pictures, history, facts and a first card."""

import platform
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from evalkit import RunWriter
from evalkit.files import write_atomic

from .data import Data, DataSplit, to_bytes
from .learner import Blueprint
from .loop import batches
from .recipes import RECIPES
from .settings import DESCRIPTIONS

type Predict = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray | None]]

# Each part is logged and flushed at once. Left to the writer's clock, a run's files would differ each time.
PART_PIXELS = 2**24


def record(
    folder: Path,
    blueprint: Blueprint,
    data: Data,
    predict: Predict,
    history: list[dict[str, float]],
    facts: dict[str, Any],
) -> None:
    """Replace the run in `folder`. This is the only place where a model meets the test split."""
    score_kind = "ranking" if blueprint.settings.model == "svm" else "logits"
    kind: dict[str, Any] = {"score_kind": score_kind} if data.classes else {"task": "regression"}
    about = {"name": _name(blueprint), "dataset": data.name, **kind}
    # Predicting comes first, so that the old run stays whole if it fails or is interrupted.
    predictions = [
        (name, part, *_predicted(part, predict))
        for name, split in (("val", data.val), ("test", data.test))
        for part in batches(split, f"Predicting {name}", PART_PIXELS)
    ]
    with RunWriter(folder, data.classes or None, overwrite=True, distributed=False, **about) as run:
        run.describe(**_common_facts(blueprint, data, predict))
        run.describe(**facts)
        for row in history:
            run.log_epoch(**row)
        for part in batches(data.train, "Noting the training pictures", PART_PIXELS):
            run.log_reference(part.target, ids=part.ids, images=to_bytes(part.images, data.preprocessing))
            run.flush()
        for name, part, outputs, embeddings in predictions:
            run.log(
                outputs,
                part.target,
                split=name,
                ids=part.ids,
                images=to_bytes(part.images, data.preprocessing),
                embeddings=embeddings,
                metadata=part.metadata or None,
            )
            run.flush()
    if not (card := folder / "card.yaml").exists():
        text = yaml.safe_dump(RECIPES[blueprint.recipe].card, sort_keys=False, allow_unicode=True)
        write_atomic(card, text.encode("utf-8"))


def _predicted(part: DataSplit, predict: Predict) -> tuple[np.ndarray, np.ndarray | None]:
    outputs, embeddings = zip(*(predict(batch.images) for batch in batches(part)), strict=True)
    return np.concatenate(outputs), None if embeddings[0] is None else np.concatenate(embeddings)


def _name(blueprint: Blueprint) -> str:
    """The recipe, the model and what differs from its defaults: it tells runs apart in a comparison."""
    settings = blueprint.settings
    defaults = RECIPES[blueprint.recipe].settings({"model": settings.model})
    changes = [
        f"{name.replace('_', ' ')} {str(value).lower()}"
        for name, value in vars(settings).items()
        if value != getattr(defaults, name) and name != "weight_decay"
    ]
    return f"{blueprint.recipe} {settings.model}" + (f" ({', '.join(changes)})" if changes else "")


def _common_facts(blueprint: Blueprint, data: Data, predict: Predict) -> dict[str, Any]:
    libraries = ["numpy", "scikit-learn"] + ([] if blueprint.recipe == "digits" else ["torch", "torchvision"])
    versions = {"python": platform.python_version(), "evalkit": version("classifier-evalkit")}
    facts: dict[str, Any] = {
        "model": DESCRIPTIONS[blueprint.settings.model],
        "settings": blueprint.settings.facts(),
        "preprocessing": data.preprocessing.facts(),
        "versions": versions | {library: version(library) for library in libraries},
    }
    if data.probes:
        outputs = predict(np.stack(list(data.probes.values())))[0].clip(0, 1).tolist()
        pairs = zip(data.probes, outputs, strict=True)
        facts["probes"] = [{"input": name, "output": round(output, 4)} for name, output in pairs]
    return facts
