"""List a user's pictures: one folder a class, with or without split folders above them."""

from collections.abc import Iterable
from pathlib import Path

from evalkit.errors import InputError
from evalkit.files import PICTURE_SUFFIXES

SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(("val", "valid", "validation", "dev"), "val")
UNSUPPORTED = (".heic", ".heif")  # pictures all the same, so passing over them would lose data unseen
LAYOUT = "Lay the pictures out as DIR/CLASS/picture.jpg, or as DIR/train/CLASS/ beside val/ and test/."

type Files = list[tuple[Path, str]]  # each picture with its class


def split_folders(root: Path) -> dict[str, Path]:
    """The folders of `root` that are splits, as "train", "val" and "test"; none if it holds class folders."""
    folders = _subfolders(root)
    names = [SPLITS.get(folder.name.lower()) for folder in folders]
    # Beside other classes, a "train" folder that holds no class folders is the class of railway trains.
    above_classes = [
        name for name, folder in zip(names, folders, strict=True) if name and _subfolders(folder)
    ]
    if not above_classes and not (names and all(names)):
        return {}
    if None in names or len(set(names)) < len(names):
        found = ", ".join(folder.name for folder in folders[:8])
        raise InputError(f"{root} has split folders, but they are {found}. {LAYOUT}")
    return {SPLITS[folder.name.lower()]: folder for folder in folders}


def list_pictures(folder: Path) -> Files:
    """Every picture in the class folders of `folder`, at any depth, in the order of their names."""

    def pictures(paths: Iterable[Path]) -> list[Path]:
        found = (
            path
            for path in paths
            if path.suffix.lower() in PICTURE_SUFFIXES + UNSUPPORTED and not path.is_dir()
        )
        return sorted((path for path in found if _visible(path.relative_to(folder))), key=Path.as_posix)

    if loose := pictures(folder.iterdir()):
        raise InputError(f"{loose[0]} is in no class folder. {LAYOUT}")
    files = [(path, label.name) for label in _subfolders(folder) for path in pictures(label.rglob("*"))]
    if not files:
        raise InputError(f"{folder} holds no pictures. {LAYOUT}")
    return files


def _visible(path: Path) -> bool:
    return not any(part.startswith(".") or part == "__MACOSX" for part in path.parts)


def _subfolders(folder: Path) -> list[Path]:
    found = (path for path in folder.iterdir() if path.is_dir() and _visible(Path(path.name)))
    return sorted(found, key=lambda path: path.name)
