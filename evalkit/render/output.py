"""Save outputs so that they agree with each other, without losing anything of the user's.

A manifest in the output folder lists the digest and name of everything that evalkit has written there. A
file with a listed digest may be replaced; any other was written or edited by someone else, and stays. The
manifest only grows, and does so before each write, so a kill cannot confuse it.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

lazy from filelock import FileLock

from evalkit.errors import InputError
from evalkit.files import atomic, digest, sync, write_atomic

MANIFEST = ".evalkit-written"
LOCK = ".evalkit-lock"
OPTIONS = ".evalkit-options.json"
LOCK_TIMEOUT = 60  # seconds to wait for another process that is saving into the folder
CARD = "model_card.md"
METRICS = "metrics.json"
# Files that belong to an output but do not come with it every time. Replacing the output outdates them.
COMPANIONS = {CARD: "*.svg", METRICS: OPTIONS, "errors.csv": "duplicates.csv"}


@dataclass(frozen=True)
class Saved:
    paths: Mapping[str, Path]  # where each output went, by the name that it would normally have

    @property
    def notes(self) -> list[str]:
        """A sentence for each file that was kept."""
        notes = []
        for name, path in self.paths.items():
            if path.name != name:
                subject = "was edited or is not evalkit's"
                if name.endswith(".svg"):
                    subject = "was edited or belongs to an edited card"
                notes.append(f"Kept {name}, which {subject}; the new one is {path.name}.")
        return notes


def save_files(folder: Path, files: Mapping[str, str], *, metrics: str | None = None) -> Saved:
    """Write `files` into `folder` as UTF-8, and remove the unedited outputs that they outdate.

    None is put in place until all are written, and one process saves into a folder at a time. To save only
    part of a report, give the text of its metrics.json as `metrics`: a folder that holds a report with
    other figures is then refused.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / LOCK, timeout=LOCK_TIMEOUT):
            output = OutputFolder(folder)
            if metrics is not None:
                output.check_same_report(_encoded(metrics))
            return output.save(files)
    except OSError as error:
        reason = "a file has that name" if isinstance(error, FileExistsError) else error.strerror or error
        raise InputError(f"Cannot write to {folder}: {reason}. Choose another folder with -o.") from error


def save_new(path: Path, text: str) -> None:
    """Write a file for the user to edit, unless there is one already."""
    if path.exists():
        raise InputError(f"{path} already exists. Edit it, or move it away to start again.")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(path, text.encode("utf-8"))


class OutputFolder:
    """A folder of outputs, as it is while its lock is held."""

    def __init__(self, path: Path) -> None:
        self.path = path
        manifest = path / MANIFEST
        self.entries = manifest.read_text("utf-8", "replace").splitlines() if manifest.exists() else []
        self.digests = {entry.partition(" ")[0] for entry in self.entries}
        self.files = [file for file in path.iterdir() if file.is_file()]
        edited = [card for card in self._versions(CARD) if not self._is_unedited(card)]
        self.edited_cards = "\n".join(card.read_text("utf-8", "replace") for card in edited)

    def check_same_report(self, metrics: bytes) -> None:
        reports = [file.read_bytes() for file in self._versions(METRICS) if self._is_unedited(file)]
        if reports and metrics not in reports:
            raise InputError(
                f"{self.path} holds a report made from other predictions or with other options, and this "
                "card would disagree with it. Give the flags that the report was given, make both again "
                "with `evalkit report`, or choose another folder with -o."
            )

    def save(self, files: Mapping[str, str]) -> Saved:
        contents = {name: _encoded(text) for name, text in files.items() if name != CARD}
        paths = {name: self._place(name, content) for name, content in contents.items()}
        if CARD in files:
            contents[CARD] = _encoded(_relinked(files[CARD], paths))
            paths[CARD] = self._place(CARD, contents[CARD])
        outdated = set(self._outdated(files)) - set(paths.values())
        with ExitStack() as pending:
            for name, content in contents.items():
                scratch = pending.enter_context(atomic(paths[name], like=self.path / name))
                scratch.write_bytes(content)
                sync(scratch)
            entries = [_entry(paths[name], content) for name, content in contents.items()]
            with (self.path / MANIFEST).open("a", encoding="utf-8") as manifest:
                manifest.writelines(f"\n{entry}" for entry in entries if entry not in self.entries)
        for file in outdated:
            file.unlink(missing_ok=True)
        return Saved(paths)

    def _place(self, name: str, content: bytes) -> Path:
        """The first of name.ext, name.new.ext, name.new2.ext, ... that holds nothing of the user's."""
        usual = self.path / name
        beside = (usual.with_stem(f"{usual.stem}.new{i if i > 1 else ''}") for i in count(1))
        return next(path for path in chain([usual], beside) if self._can_take(path, content))

    def _can_take(self, path: Path, content: bytes) -> bool:
        if path.is_symlink() or path.is_dir():
            return False
        if path.exists() and path.read_bytes() == content:
            return True
        return not self._is_in_edited_card(path) and (not path.exists() or self._is_unedited(path))

    def _outdated(self, names: Collection[str]) -> Iterator[Path]:
        """The unedited files that an earlier save of these outputs left."""
        patterns = [*names, *(COMPANIONS[name] for name in names if name in COMPANIONS)]
        for file in chain.from_iterable(map(self._versions, patterns)):
            # The name must be listed too, since a copy that the user made has a listed digest.
            is_ours = not file.is_symlink() and _entry(file, file.read_bytes()) in self.entries
            if is_ours and not self._is_in_edited_card(file):
                yield file

    def _versions(self, pattern: str) -> list[Path]:
        """The files whose names match, with or without .new, .new2, ... before the extension."""
        return [file for file in self.files if Path(re.sub(r"\.new\d*(?=\.)", "", file.name)).match(pattern)]

    def _is_unedited(self, file: Path) -> bool:
        return digest(file.read_bytes()) in self.digests

    def _is_in_edited_card(self, path: Path) -> bool:
        return path.suffix == ".svg" and path.name in self.edited_cards


def _relinked(card: str, paths: Mapping[str, Path]) -> str:
    """The card, pointing to its figures under the names that they are saved as."""
    for name, path in paths.items():
        if path.suffix == ".svg":
            card = card.replace(name, path.name)
    return card


def _entry(path: Path, content: bytes) -> str:
    return f"{digest(content)} {path.name}"


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")
