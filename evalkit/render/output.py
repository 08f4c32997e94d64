"""Save outputs without losing anything of the user's.

A ledger in the output folder lists a digest of everything that evalkit has written there. A file whose
digest is in the ledger may be replaced; any other was written or edited by someone else, and stays. The
ledger only grows, and does so before each write, so a kill or a second report at once cannot confuse it.
"""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from evalkit.errors import InputError
from evalkit.files import atomic, digest, sync, write_atomic

LEDGER = ".evalkit-written"


@dataclass(frozen=True)
class Saved:
    paths: Mapping[str, Path]  # where each output went, by the name that it would normally have

    @property
    def notes(self) -> list[str]:
        """A sentence for each file that was kept."""
        return [
            f"Kept {name}, which was edited or is not evalkit's; the new one is {path.name}."
            for name, path in self.paths.items()
            if path.name != name
        ]


def save_files(folder: Path, files: Mapping[str, str]) -> Saved:
    """Write `files` into `folder` as UTF-8. None is put in place until all are written."""
    contents = {name: text.encode("utf-8", "backslashreplace") for name, text in files.items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        paths = {name: _place(folder / name, content) for name, content in contents.items()}
        with ExitStack() as pending:
            for name, content in contents.items():
                scratch = pending.enter_context(atomic(paths[name]))
                scratch.write_bytes(content)
                sync(scratch)
            known = _ledger(folder)
            fresh = [written for written in map(digest, contents.values()) if written not in known]
            with (folder / LEDGER).open("a") as ledger:
                ledger.write("".join(f"\n{written}" for written in fresh))
    except OSError as error:
        reason = "a file has that name" if isinstance(error, FileExistsError) else error.strerror or error
        raise InputError(f"Cannot write to {folder}: {reason}. Choose another folder with -o.") from error
    return Saved(paths)


def save_new(path: Path, text: str) -> None:
    """Write a file for the user to edit, unless there is one already."""
    if path.exists():
        raise InputError(f"{path} already exists. Edit it, or move it away to start again.")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(path, text.encode("utf-8"))


def _place(path: Path, content: bytes) -> Path:
    """`path`, or else the first of name.new.ext, name.new2.ext, ... that holds nothing of the user's."""
    beside = (path.with_stem(f"{path.stem}.new{i if i > 1 else ''}") for i in count(1))
    return next(place for place in chain([path], beside) if _replaceable(place, content))


def _replaceable(path: Path, content: bytes) -> bool:
    if path.is_symlink() or path.is_dir():
        return False
    return not path.exists() or digest(path.read_bytes()) in (digest(content), *_ledger(path.parent))


def _ledger(folder: Path) -> list[str]:
    return (folder / LEDGER).read_text(errors="replace").split() if (folder / LEDGER).exists() else []
