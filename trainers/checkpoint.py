"""Checkpoints: NPZ files of plain arrays and one JSON note, so that reading one executes nothing."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from evalkit import InputError
from evalkit.files import atomic

from .data import Preprocessing
from .learner import Arrays, Blueprint
from .settings import TrainingSettings

BEST = Path("model", "best.npz")
LAST = Path("model", "last.npz")
EXPORT = Path("model", "model.pt2")
DAMAGE = (
    AttributeError,
    BadZipFile,
    EOFError,
    LookupError,
    MemoryError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


@dataclass
class Checkpoint:
    """`arrays` holds "weights" and, while training is unfinished, also "moments" and "best".

    `export_digest` is that of the program exported with these weights, by which it is told from a user's own.
    """

    blueprint: Blueprint
    arrays: dict[str, Arrays] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)
    fingerprint: str = ""
    export_digest: str = ""

    def save(self, path: Path) -> None:
        about = {
            "blueprint": asdict(self.blueprint),
            "history": self.history,
            "fingerprint": self.fingerprint,
            "export_digest": self.export_digest,
        }
        flat: dict[str, Any] = {"about": json.dumps(about)}
        for group, arrays in self.arrays.items():
            flat |= {f"{group}/{name}": value for name, value in arrays.items()}
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez(file, **flat)

    @classmethod
    def load(cls, path: Path) -> Checkpoint:
        with reading(path), path.open("rb") as file, np.load(file, allow_pickle=False) as flat:
            about = json.loads(flat["about"].item())
            arrays: dict[str, Arrays] = {}
            for key in set(flat.files) - {"about"}:
                group, name = key.split("/", 1)
                arrays.setdefault(group, {})[name] = flat[key]
            blueprint = _blueprint(**about["blueprint"])
            return cls(
                blueprint, arrays, about["history"], about["fingerprint"], about.get("export_digest", "")
            )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report whatever shows that `path` is no sound checkpoint as one InputError."""
    try:
        yield
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is no checkpoint of this evalkit's. Copy it again, or train anew."
        ) from error


def _blueprint(
    recipe: str, settings: dict[str, Any], classes: list[str], preprocessing: dict[str, Any]
) -> Blueprint:
    return Blueprint(
        recipe, TrainingSettings(**_tuples(settings)), classes, Preprocessing(**_tuples(preprocessing))
    )


def _tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
