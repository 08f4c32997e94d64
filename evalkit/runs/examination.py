"""What was learnt from a live model, as a run stores it: one NPZ file that older readers pass over.

It holds what the model answered, row by row, and no statistic, so that a report can allow for groups and
corrections. Rows are known by their ids as text, and classes by their positions. See docs/causes.md.
"""

import hashlib
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

import numpy as np

from evalkit.errors import listing
from evalkit.files import atomic
from evalkit.runs import layout
from evalkit.runs.layout import EXAMINATION
from evalkit.runs.ledger import SetAside

if TYPE_CHECKING:
    from evalkit.runs.run import Run

_DIGESTED = 1 << 18  # bytes from the start of each part, where its labels and scores are


@dataclass(frozen=True)
class SaliencyMaps:
    """Maps of M mistakes, and a deletion test on T of them."""

    method: str
    ids: np.ndarray
    maps: np.ndarray  # (M, H, W) uint8, each spanning its whole picture
    tested_ids: np.ndarray
    drop: np.ndarray  # (T,) the fall in the prediction's log-odds when what the map marks is removed
    random_drop: np.ndarray  # and when as much is removed elsewhere


@dataclass(frozen=True)
class PaintTrial:
    """One suspected shortcut, painted out of mistakes that have it and into rows that lack it."""

    predicted: int
    quality: str
    cells: np.ndarray  # (12, 12) booleans
    fooled_ids: np.ndarray
    painted_out: np.ndarray  # (2, F) predictions after the edit, and after the control edit
    clean_ids: np.ndarray
    painted_in: np.ndarray  # (2, C) likewise


@dataclass(frozen=True)
class PerturbedPredictions:
    names: np.ndarray  # (P,) of the perturbations
    ids: np.ndarray
    original: np.ndarray  # (N,)
    predicted: np.ndarray  # (P, N)


@dataclass(frozen=True)
class NearestRows:
    """For N rows, the nearest few of T training rows."""

    ids: np.ndarray
    nearest: np.ndarray  # (N, few) positions among the T, nearest first
    distances: np.ndarray
    training_ids: np.ndarray
    training_labels: np.ndarray
    picture_bytes: np.ndarray  # the T thumbnails' files, end to end; most are empty
    picture_ends: np.ndarray


@dataclass(frozen=True)
class Examination:
    split: str
    unreadable: tuple[str, ...] = ()  # pictures that the model was not given
    notes: tuple[str, ...] = ()
    saliency: SaliencyMaps | None = None
    trials: tuple[PaintTrial, ...] = ()
    robustness: PerturbedPredictions | None = None
    neighbours: NearestRows | None = None


_PARTS = {"saliency": SaliencyMaps, "robustness": PerturbedPredictions, "neighbours": NearestRows}


def save_examination(folder: Path, examination: Examination) -> None:
    """Write it beside the predictions that are in `folder` now, to which alone it applies."""
    arrays: dict[str, Any] = {
        "predictions": _predictions_digest(folder),
        "split": examination.split,
        "unreadable": np.array(examination.unreadable, str),
        "notes": np.array(examination.notes, str),
        "trials": len(examination.trials),
    }
    parts = {name: getattr(examination, name) for name in _PARTS}
    parts |= {f"trial-{i}": trial for i, trial in enumerate(examination.trials)}
    for name, part in parts.items():
        if part is not None:
            arrays |= {f"{name}/{key}": value for key, value in vars(part).items()}
    with atomic(folder / EXAMINATION) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def with_examination(run: Run, folder: Path) -> Run:
    """`run`, with what `folder` holds about its reported split. A file left by an earlier run is ignored."""
    if not (folder / EXAMINATION).is_file():
        return run
    try:
        with (folder / EXAMINATION).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            if arrays["predictions"] != _predictions_digest(folder) or arrays["split"] != run.rows.split:
                return run
            examination = _examination(arrays)
    except BadZipFile, EOFError, KeyError, TypeError, ValueError, zlib.error:
        return replace(
            run, notes=(*run.notes, f"{EXAMINATION} is damaged, so nothing in it is used. Copy it again.")
        )
    notes, set_aside = (*run.notes, *examination.notes), run.set_aside
    if examination.unreadable:
        notes += (f"These pictures could not be read: {listing(examination.unreadable, most=3)}.",)
        set_aside += (SetAside(len(examination.unreadable), "with an unreadable picture"),)
    return replace(run, examination=examination, notes=notes, set_aside=set_aside)


def _examination(arrays: Mapping[str, np.ndarray]) -> Examination:
    present = {key.partition("/")[0] for key in arrays}
    return Examination(
        split=str(arrays["split"]),
        unreadable=tuple(arrays["unreadable"].tolist()),
        notes=tuple(arrays["notes"].tolist()),
        trials=tuple(_part(PaintTrial, f"trial-{i}", arrays) for i in range(int(arrays["trials"]))),
        **{name: _part(kind, name, arrays) for name, kind in _PARTS.items() if name in present},
    )


def _part(kind: Any, name: str, arrays: Mapping[str, np.ndarray]) -> Any:
    values = (arrays[f"{name}/{field.name}"] for field in fields(kind))
    return kind(*(value if value.ndim else value.item() for value in values))


def _predictions_digest(folder: Path) -> str:
    """Tells these predictions from those that may later overwrite them, without reading them all."""
    digest = hashlib.sha256()
    for path in layout.parts_in(folder / layout.PREDICTIONS).values():
        with path.open("rb") as file:
            digest.update(b"%d " % path.stat().st_size + file.read(_DIGESTED))
    return digest.hexdigest()
