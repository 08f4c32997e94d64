"""A user's own pictures: one folder a class, with or without split folders above them."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from evalkit import InputError
from evalkit.models.folders import LAYOUT, Files, list_pictures, split_folders
from evalkit.progress import track

from .data import Data, DataSplit, Preprocessing, sample_rows
from .pictures import open_picture, prepare
from .settings import TrainingSettings

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
HELD_OUT = 0.15
MOST_BYTES = 4 * 2**30


def read_folder(root: Path | None, settings: TrainingSettings) -> Data:
    """Decode the pictures under `root`. A missing validation or test split is cut from the training one."""
    if root is None or not root.is_dir():
        problem = f"{root} is not a folder" if root else "The folder recipe needs --data DIR"
        raise InputError(f"{problem}. {LAYOUT}")
    folders = split_folders(root) or {"train": root}
    if "train" not in folders:
        found = ", ".join(folder.name for folder in folders.values())
        raise InputError(f"{root} has split folders, but they are {found}. {LAYOUT}")
    files = {name: list_pictures(folder) for name, folder in folders.items()}
    classes = _classes(files, root)
    preprocessing = Preprocessing(_side(files["train"]), IMAGENET_MEAN, IMAGENET_STD)
    _check_size(files.values(), preprocessing, root)
    splits = {name: _decode(listed, root, classes, preprocessing) for name, listed in files.items()}
    splits |= _cut(splits["train"], [name for name in ("test", "val") if name not in splits], classes)
    return Data(root.resolve().name, classes, preprocessing, splits["train"], splits["val"], splits["test"])


def _classes(files: dict[str, Files], root: Path) -> list[str]:
    classes = {label for _, label in files["train"]}
    if len(classes) < 2:
        raise InputError(f"{root} has one class, {classes.pop()!r}, and a classifier needs two. {LAYOUT}")
    for listed in files.values():
        if stray := next(((path, label) for path, label in listed if label not in classes), None):
            raise InputError(
                f"{stray[0]} is of class {stray[1]!r}, which has no training pictures. "
                "Add some, or give the class the same folder name in every split."
            )
    return sorted(classes)


def _side(files: Files) -> int:
    """224 as in pretraining, or less for small pictures, which gain only cost from being blown up."""
    sample = (files[row][0] for row in sample_rows(len(files), 25))
    typical = np.median([min(open_picture(path, str(path)).size) for path in sample])
    return int(np.clip(32 * np.ceil(typical / 32), 96, 224))


def _check_size(files: Iterable[Files], preprocessing: Preprocessing, root: Path) -> None:
    total, most = sum(map(len, files)), MOST_BYTES // (3 * preprocessing.size**2)
    if total > most:
        raise InputError(
            f"{root} holds {total:,} pictures, but this trainer keeps them in memory and takes {most:,} at "
            "this size. Train on fewer, or in your own loop with evalkit.RunWriter."
        )


def _decode(files: Files, root: Path, classes: list[str], preprocessing: Preprocessing) -> DataSplit:
    images = np.empty((len(files), preprocessing.size, preprocessing.size, 3), np.uint8)
    for row, (path, _) in enumerate(track(files, "Reading pictures", len(files))):
        images[row] = prepare(open_picture(path, str(path)), preprocessing)
    target = np.searchsorted(classes, [label for _, label in files])
    return DataSplit(images, target, np.array([path.relative_to(root).as_posix() for path, _ in files]))


def _cut(rows: DataSplit, wanted: list[str], classes: list[str]) -> dict[str, DataSplit]:
    """Move a share of each class into each `wanted` split.

    Pictures go by a hash of their pixels, so that copies of one picture stay on the same side.
    """
    if not wanted:
        return {}
    hashes = np.array([hashlib.sha256(image).hexdigest() for image in rows.images])
    distinct, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    place = np.full(len(distinct), len(wanted))
    for label, name in enumerate(classes):
        members = np.flatnonzero(rows.target[first] == label)
        if len(members) <= len(wanted):
            raise InputError(
                f"Class {name!r} needs {len(wanted) + 1} different pictures to fill every split, "
                f"but has {len(members)}. Add some, or remove its folder."
            )
        share = max(1, round(HELD_OUT * len(members)))
        place[members] = np.minimum(np.arange(len(members)) // share, len(wanted))
    return {name: rows[place[group] == number] for number, name in enumerate([*wanted, "train"])}
